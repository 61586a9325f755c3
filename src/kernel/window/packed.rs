//! Products of 8-bit integers, four to an instruction, and of bf16, two: of as many taps, or channels of a group.
//!
//! For taps, each lane of a ring holds the last four inputs of its channel. An output puts in those that it is the first to
//! need, over older ones, and takes the weights rotated to match. The instruction wants unsigned inputs, so signed ones
//! are raised by 128. That shift and the zero point stand in for the padding, and their products are subtracted last.

use super::cursor::{Cursor, Spot};
use super::tile::{Grid, indices};
use super::{INPUT, MEMBERS, OPERANDS, OUTPUT, Operation, SOURCE, Span, TAP, WEIGHTS};
use crate::jit::{Address, Bits, BytePlaces, Vector};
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

pub struct Packed<'c, 'a> {
    cursor: &'c Cursor<'a>,
    places: BytePlaces<'a>,
    /// For each vector, the sum of the shift's products. Empty if there is no shift.
    corrections: Vec<Vector<'a>>,
}

impl<'c, 'a> Packed<'c, 'a> {
    pub fn new(cursor: &'c Cursor<'a>) -> Self {
        let mut packed = Self { cursor, places: cursor.asm.byte_places(), corrections: Vec::new() };
        if packed.is_signed() || packed.zero_points().is_some() {
            packed.corrections = (0..cursor.vectors()).map(|_| cursor.asm.zero()).collect();
        }
        packed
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

    /// The bytes that lie `further` on from a spot.
    fn load(&self, tensor: usize, spot: Spot, further: isize) -> Vector<'a> {
        let load = |address: Address| {
            self.cursor.asm.load_for_insertion(address.offset(further), self.cursor.lanes(spot.vector))
        };
        self.cursor.with_address(tensor, spot, load)
    }

    /// Up to four weights in each lane, from the (tap, member) pairs. They are counted for the correction.
    fn weights(&self, vector: usize, places: impl Iterator<Item = (isize, isize)>) -> Vector<'a> {
        let (weights, step) = (self.cursor.asm.zero(), self.cursor.window.tensors[WEIGHTS].steps[MEMBERS][TAP]);
        for (place, (tap, member)) in places.enumerate() {
            let spot = Spot { vector, row: 0, column: [0, tap, 0] };
            self.places.insert(&weights, place, &self.load(WEIGHTS, spot, member * step));
        }
        if let Some(correction) = self.corrections.get(vector) {
            correction.add_quad_products(&self.shift(vector), &weights);
        }
        weights
    }

    /// The weights of a tap for the members from `first` on that share a lane.
    fn weights_of_members(&self, vector: usize, tap: isize, first: isize) -> Vector<'a> {
        let (cursor, spot) = (self.cursor, Spot { vector, row: 0, column: [0, tap, 0] });
        if cursor.window.formula.arithmetic.is_integer() {
            return self.weights(vector, (first..first + 4).map(|member| (tap, member)));
        }
        let step = cursor.window.tensors[WEIGHTS].steps[MEMBERS][TAP];
        let load = |at: Address, member| {
            cursor.asm.load_integers(DataType::Bf16, at.offset(member * step), cursor.lanes(vector))
        };
        cursor.with_address(WEIGHTS, spot, |at| load(at, first) | load(at, first + 1) << 16)
    }

    /// Takes in all members of groups of `width` channels, for one iteration of the other loops over taps.
    pub fn take_members(&self, span: &Span, width: usize, sums: &Grid<'a>) {
        let (cursor, asm, taps) = (self.cursor, self.cursor.asm, indices(&span.terms, TAP));
        let size = cursor.window.tensors[SOURCE].data_type.size();
        let multiply = |sum: &Vector, inputs: &Vector, weights: &Vector| match size {
            1 => sum.add_quad_products(inputs, weights),
            _ => sum.add_bf16_products(inputs, weights),
        };
        let firsts = (0..width).step_by(4 / size);
        for (first, vector) in firsts.flat_map(|first| (0..cursor.vectors()).map(move |vector| (first, vector))) {
            let words: [u32; 16] = std::array::from_fn(|lane| ((lane / width * width + first) * size / 4) as u32);
            let selectors = asm.vector(asm.constant(&words));
            for taps in taps.chunks(4) {
                let weights = |&tap: &isize| self.weights_of_members(vector, tap, first as isize);
                let weights: Vec<Vector> = taps.iter().map(weights).collect();
                let terms = || {
                    span.terms.iter().filter_map(|term| Some((*term, &weights[taps.binary_search(&term[TAP]).ok()?])))
                };
                let inputs = indices(span.terms.iter().filter(|term| taps.contains(&term[TAP])), INPUT);
                for row in 0..cursor.window.rows {
                    for &input in &inputs {
                        let load = |address| asm.load_bytes(address, size * cursor.lanes(vector));
                        let bytes = cursor.with_address(SOURCE, Spot { vector, row, column: [input, 0, 0] }, load);
                        let members = self.unsigned(bytes).select_lanes(&selectors);
                        for (column, weights) in terms().filter(|(term, _)| term[INPUT] == input) {
                            multiply(sums.at(Spot { vector, row, column }), &members, weights);
                        }
                    }
                    for (&tap, weights) in taps.iter().zip(&weights).filter(|_| !self.corrections.is_empty()) {
                        let is_padding = |output| !span.terms.iter().any(|term| term[TAP..] == [tap, output]);
                        for &output in span.outputs.iter().filter(|&&output| is_padding(output)) {
                            let sum = sums.at(Spot { vector, row, column: [0, tap, output] });
                            sum.add_quad_products(&self.shift(vector), weights);
                        }
                    }
                }
            }
        }
    }

    /// Takes in the terms of one iteration of the loops over taps.
    pub fn take_taps(&self, span: &Span, sums: &Grid<'a>) {
        let (asm, taps) = (self.cursor.asm, indices(&span.terms, TAP));
        for taps in taps.chunks(taps.len().div_ceil(taps.len().div_ceil(4).max(1)).max(1)) {
            let turns = turns(span, taps);
            for vector in 0..self.cursor.vectors() {
                let weights = self.weights(vector, taps.iter().map(|&tap| (tap, 0)));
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
                        let input = self.load(SOURCE, Spot { vector, row, column: [input, 0, 0] }, 0);
                        self.places.insert(ring, place, &self.unsigned(input));
                    }
                    let sum = sums.at(Spot { vector, row, column: [0, 0, turn.output] });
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
