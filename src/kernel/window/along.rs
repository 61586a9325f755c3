//! Inputs whose lanes are pixels of a row, some of which may lie outside the image.

use super::cursor::{Cursor, Spot};
use super::{Along, OPERANDS, Operation, SOURCE};
use crate::jit::{Comparison, Condition, Vector};

/// What reading one vector of a tile's rows takes, for one tap.
pub struct Reader<'c, 'a> {
    cursor: &'c Cursor<'a>,
    /// For each vector that the lanes' inputs span.
    inside: Vec<Condition<'a>>,
    /// What the other lanes hold, if not zero.
    outside: Option<Vector<'a>>,
}

impl<'c, 'a> Reader<'c, 'a> {
    pub fn new(cursor: &'c Cursor<'a>, along: Along, vector: usize) -> Self {
        let (asm, spot) = (cursor.asm, Spot { vector, ..Spot::default() });
        let load = |part: usize| {
            cursor.with_address(OPERANDS + along.inside, spot, |at| asm.vector(at + 4 * part * asm.lanes()))
        };
        let inside = (0..along.stride).map(|part| load(part).compare(Comparison::NotEqual, 0.0)).collect();
        let is_maximum = matches!(cursor.window.formula.operation, Operation::Maximum { .. });
        Self { cursor, inside, outside: is_maximum.then(|| asm.vector(f32::NEG_INFINITY)) }
    }

    /// With a stride of 2 the lanes are out of order, until [`in_order`] is applied to what they make.
    pub fn load(&self, spot: Spot) -> Vector<'a> {
        let asm = self.cursor.asm;
        let parts = self.inside.iter().enumerate().map(|(part, inside)| {
            let load = |at| asm.load_where(inside, at + 4 * part * asm.lanes(), self.outside.as_ref());
            self.cursor.with_address(SOURCE, spot, load)
        });
        parts.reduce(|low, high| asm.shuffle_two(&low, high, [0, 2, 0, 2])).expect("a stride is not zero")
    }
}

pub fn in_order<'a>(cursor: &Cursor, result: Vector<'a>) -> Vector<'a> {
    let half = cursor.asm.lanes() as u32 / 2;
    let place = |lane: u32| lane % half / 2 * 4 + lane / half * 2 + lane % 2;
    match cursor.window.formula.along {
        Some(Along { stride: 2, .. }) => result.permute(&(0..2 * half).map(place).collect::<Vec<_>>()),
        _ => result,
    }
}
