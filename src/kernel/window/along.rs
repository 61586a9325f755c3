//! Inputs whose lanes are pixels of a row, some of which may lie outside the image.

use super::cursor::{Cursor, Spot};
use super::{Along, OPERANDS, Operation, Pitch, SOURCE};
use crate::jit::{Comparison, Condition, Vector};

/// What reading one vector of a tile's rows takes, for one member.
pub struct Reader<'c, 'a> {
    cursor: &'c Cursor<'a>,
    along: Along,
    /// For each vector that the lanes' inputs span.
    inside: Vec<Condition<'a>>,
    /// What the other lanes hold, if not zero.
    outside: Option<Vector<'a>>,
    selectors: Option<Vector<'a>>,
}

impl<'c, 'a> Reader<'c, 'a> {
    pub fn new(cursor: &'c Cursor<'a>, along: Along, vector: usize) -> Self {
        let (asm, spot) = (cursor.asm, Spot { vector, ..Spot::default() });
        let load = |operand: usize, part: usize| {
            cursor.with_address(OPERANDS + operand, spot, |at| asm.vector(at + 4 * part * asm.lanes()))
        };
        let selectors = if let Pitch::Half { selectors, .. } = along.pitch { Some(load(selectors, 0)) } else { None };
        let lanes = asm.lanes() - usize::from(selectors.is_some());
        let inside = |part| load(along.inside, part).first_lanes(lanes, 0.0).compare(Comparison::NotEqual, 0.0);
        let inside = (0..along.pitch.vectors()).map(inside).collect();
        let is_maximum = matches!(cursor.window.formula.operation, Operation::Maximum { .. });
        Self { cursor, along, inside, outside: is_maximum.then(|| asm.vector(f32::NEG_INFINITY)), selectors }
    }

    /// A tensor that lies as the source does, unconverted.
    fn parts(&self, tensor: usize, spot: Spot) -> impl Iterator<Item = Vector<'a>> {
        let (asm, data_type) = (self.cursor.asm, self.cursor.window.tensors[tensor].data_type);
        self.inside.iter().enumerate().map(move |(part, inside)| {
            let load = |at| asm.load_where(inside, data_type, at + 4 * part * asm.lanes(), self.outside.as_ref());
            self.cursor.with_address(tensor, spot, load)
        })
    }

    /// With a pitch of two the lanes are out of order, until [`Vector::in_order`] is applied to what they make.
    pub fn load(&self, spot: Spot) -> Vector<'a> {
        let (cursor, multipliers) = (self.cursor, &self.cursor.window.formula.multipliers);
        let input = self.parts(SOURCE, spot).reduce(Vector::even_lanes).expect("there is a part");
        let factor = |&table: &usize| match table == self.along.inside {
            true => cursor.with_address(OPERANDS + table, spot, |at| cursor.asm.vector(at)),
            false => cursor.load(OPERANDS + table, spot, false),
        };
        let input = multipliers.iter().map(factor).fold(input, |input, factor| input * factor);
        self.selectors.iter().fold(input, Vector::select_lanes)
    }

    /// The numbers of the taps that the inputs came from, less each lane's distance from its member's first tap.
    pub fn load_indices(&self, tensor: usize, spot: Spot) -> Vector<'a> {
        let indices = self.parts(tensor, spot).next().expect("there is a part");
        let Pitch::Half { starts_odd, .. } = self.along.pitch else { return indices };
        let distances: [u32; 16] = std::array::from_fn(|lane| (lane as u32 + u32::from(starts_odd)) % 2);
        self.selectors.iter().fold(indices, Vector::select_lanes).integer_subtract(self.cursor.asm.constant(&distances))
    }
}
