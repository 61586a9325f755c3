//! Products of 8-bit integers, four taps to an instruction.
//!
//! Each lane of a ring holds the last four inputs of its channel. An output puts in those that it is the first to
//! need, over older ones, and takes the weights rotated to match. The instruction wants unsigned inputs, so signed ones
//! are raised by 128. That shift and the zero point stand in for the padding, and their products are subtracted last.

use super::cursor::{Cursor, Spot};
use super::tile::indices;
use super::{INPUT, OPERANDS, OUTPUT, Operation, SOURCE, Span, TAP, WEIGHTS};
use crate::jit::{Bits, BytePlaces, Vector};
use crate::memory::DataType;

/// What a place of a ring holds.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    Nothing,
    Padding,
    Input(isize),
}

/// An output, the place of its first tap in the ring, and what it must put in first.
struct Turn {
    output: isize,
    rotation: usize,
    insertions: Vec<(usize, Held)>,
}

/// Orders the outputs so that each finds as many of its inputs in the ring as can be.
fn turns(span: &Span, taps: &[isize]) -> Vec<Turn> {
    let mut wanted: Vec<_> = span.outputs.iter().map(|&output| (output, [Held::Padding; 4])).collect();
    for term in &span.terms {
        if let (Ok(output), Ok(tap)) = (span.outputs.binary_search(&term[OUTPUT]), taps.binary_search(&term[TAP])) {
            wanted[output].1[tap] = Held::Input(term[INPUT]);
        }
    }
    let (mut ring, mut turns) = ([Held::Nothing; 4], Vec::new());
    loop {
        let missing = |&(index, rotation): &(usize, usize)| {
            let places = (0..taps.len()).zip(wanted[index].1).map(move |(tap, held)| ((tap + rotation) % 4, held));
            places.filter(move |&(place, held)| ring[place] != held)
        };
        let choices = (0..wanted.len()).flat_map(|index| (0..4).map(move |rotation| (index, rotation)));
        let Some(choice) = choices.min_by_key(|choice| missing(choice).count()) else { return turns };
        let insertions: Vec<_> = missing(&choice).collect();
        insertions.iter().for_each(|&(place, held)| ring[place] = held);
        turns.push(Turn { output: wanted.remove(choice.0).0, rotation: choice.1, insertions });
    }
}

pub struct Quads<'c, 'a> {
    cursor: &'c Cursor<'a>,
    places: BytePlaces<'a>,
    /// For each vector, the sum of the shift's products. Empty if there is no shift.
    corrections: Vec<Vector<'a>>,
}

impl<'c, 'a> Quads<'c, 'a> {
    pub fn new(cursor: &'c Cursor<'a>) -> Self {
        let mut quads = Self { cursor, places: cursor.asm.byte_places(), corrections: Vec::new() };
        if quads.is_signed() || quads.zero_points().is_some() {
            quads.corrections = (0..cursor.vectors()).map(|_| cursor.asm.zero()).collect();
        }
        quads
    }

    fn is_signed(&self) -> bool {
        self.cursor.window.tensors[SOURCE].data_type == DataType::S8
    }

    fn zero_points(&self) -> Option<usize> {
        let Operation::Products { zero_points } = self.cursor.window.formula.operation else { return None };
        zero_points.map(|operand| OPERANDS + operand)
    }

    fn unsigned(&self, bytes: Vector<'a>) -> Vector<'a> {
        if self.is_signed() { bytes ^ Bits(0x8080_8080) } else { bytes }
    }

    /// In every byte of a lane, what stands for zero.
    fn shift(&self, vector: usize) -> Vector<'a> {
        let load = |tensor| self.cursor.load(tensor, Spot { vector, ..Spot::default() }, true);
        let spread = |values: Vector<'a>| values.shuffle_bytes(std::array::from_fn(|byte| byte as u8 & !3));
        self.unsigned(self.zero_points().map(load).map_or_else(|| self.cursor.asm.zero(), spread))
    }

    fn load(&self, tensor: usize, spot: Spot) -> Vector<'a> {
        let cursor = self.cursor;
        cursor.with_address(tensor, spot, |address| cursor.asm.load_for_insertion(address, cursor.lanes(spot.vector)))
    }

    /// Takes in the terms of one iteration of the loops over taps.
    pub fn take_terms<'s>(&self, span: &Span, sum: &dyn Fn(Spot) -> &'s Vector<'a>)
    where
        'a: 's,
    {
        let (asm, taps) = (self.cursor.asm, indices(&span.terms, TAP));
        for taps in taps.chunks(taps.len().div_ceil(taps.len().div_ceil(4).max(1)).max(1)) {
            let turns = turns(span, taps);
            for vector in 0..self.cursor.vectors() {
                let weights = asm.zero();
                for (place, &tap) in taps.iter().enumerate() {
                    self.places.insert(
                        &weights,
                        place,
                        &self.load(WEIGHTS, Spot { vector, row: 0, column: [0, tap, 0] }),
                    );
                }
                if let Some(correction) = self.corrections.get(vector) {
                    correction.add_quad_products(&self.shift(vector), &weights);
                }
                let rotations = [weights.rotated(24), weights.rotated(16), weights.rotated(8), weights];
                let rings: Vec<Vector> = (0..self.cursor.window.rows).map(|_| asm.zero()).collect();
                for (turn, (row, ring)) in
                    turns.iter().flat_map(|turn| std::iter::repeat(turn).zip(rings.iter().enumerate()))
                {
                    for &(place, held) in &turn.insertions {
                        let Held::Input(input) = held else {
                            self.places.fill(ring, place, &self.shift(vector));
                            continue;
                        };
                        let input = self.load(SOURCE, Spot { vector, row, column: [input, 0, 0] });
                        self.places.insert(ring, place, &self.unsigned(input));
                    }
                    let sum = sum(Spot { vector, row, column: [0, 0, turn.output] });
                    sum.add_quad_products(ring, &rotations[3 - turn.rotation]);
                }
            }
        }
    }

    /// Subtracts the shift's products from a complete sum.
    pub fn correct(&self, spot: Spot, sum: &Vector) {
        if let Some(correction) = self.corrections.get(spot.vector) {
            sum.modify(|sum| sum.integer_subtract(correction));
        }
    }
}
