//! Products of 8-bit integers, four to an instruction, and of bf16, two: of as many taps, or channels of a group.
//!
//! A record first packs its weights, in the order in which tiles use them. The instruction for integers wants unsigned
//! inputs, so signed ones are raised by 128. That shift and the zero point stand in for the padding, and the sums start
//! from minus their products.

use super::bundles::{Bundling, Held};
use super::cursor::{Cursor, Spot};
use super::tile::{Grid, indices};
use super::{DEPTH, INPUT, MEMBERS, OPERANDS, Operation, SOURCE, Span, TAP, WEIGHTS, argument};
use crate::jit::{Address, Bits, Operand, Scalar, Source, Vector};
use crate::memory::DataType;

const VECTOR_BYTES: usize = 64;

pub struct Packed<'c, 'a> {
    cursor: &'c Cursor<'a>,
    /// Bytes in an element.
    size: usize,
    bundling: Bundling,
    /// For each place of each set of weights, its tap and member.
    patterns: Vec<Vec<Option<(isize, isize)>>>,
    /// What stands for zero, as [`Self::load`] gives it.
    padding: Option<Address>,
    /// For each vector, what the sums start from. Empty if there is no shift.
    starts: Vec<Address>,
}

impl<'c, 'a> Packed<'c, 'a> {
    /// Emits the packing of the weights.
    pub fn new(cursor: &'c Cursor<'a>) -> Self {
        let (asm, size) = (cursor.asm, cursor.window.tensors[SOURCE].data_type.size());
        let bundling = Bundling::new(&cursor.band.spans, 4 / size);
        let (patterns, covering): (Vec<Vec<_>>, _) = match cursor.window.formula.mixing {
            Some(mixing) => {
                let members =
                    |first: usize, tap| (first..first + 4 / size).map(|member| Some((tap, member as isize))).collect();
                let taps = indices(cursor.band.spans.iter().flat_map(|span| &span.terms), TAP);
                let firsts = (0..mixing.width).step_by(4 / size);
                (firsts.flat_map(|first| taps.iter().map(move |&tap| members(first, tap))).collect(), usize::MAX)
            }
            None => {
                let patterns = bundling.patterns().into_iter();
                (patterns.map(|taps| taps.iter().map(|tap| Some(((*tap)?, 0))).collect()).collect(), bundling.count())
            }
        };
        let mut packed = Self { cursor, size, bundling, patterns, padding: None, starts: Vec::new() };
        let order = packed.order();
        packed.padding = packed.shift(&order).map(Vector::set_aside);
        let shifts = packed.padding.map(|shift| packed.zip_all(&[Source::Memory(shift); 4])).unwrap_or_default();
        let corrections: Vec<Vector> = shifts.iter().map(|_| asm.zero()).collect();
        let step = cursor.window.tensors[WEIGHTS].steps[MEMBERS][TAP];
        packed.each_iteration(&mut |to| {
            for (index, pattern) in packed.patterns.iter().enumerate() {
                let load = |(tap, member)| packed.load(WEIGHTS, 0, [0, tap, 0], member * step, &order);
                let places: Vec<_> = pattern.iter().map(|place| place.map_or_else(|| asm.zero(), load)).collect();
                for (vector, weights) in
                    packed.zip_all(&places.iter().map(|place| place.source(asm)).collect::<Vec<_>>()).iter().enumerate()
                {
                    weights.save(packed.weights(to, index, vector));
                    if let Some(correction) = corrections.get(vector).filter(|_| index < covering) {
                        correction.add_quad_products(&shifts[vector], weights);
                    }
                }
            }
        });
        packed.starts = corrections.into_iter().map(|sum| asm.zero().integer_subtract(sum).set_aside()).collect();
        packed
    }

    pub fn start(&self, vector: usize) -> Option<Vector<'a>> {
        self.starts.get(vector).map(|&start| self.cursor.asm.vector(start))
    }

    /// Takes in all terms of a tile.
    pub fn take(&self, span: &Span, sums: &Grid<'a>) {
        match self.cursor.window.formula.mixing {
            Some(mixing) => self.each_iteration(&mut |weights| self.take_members(span, mixing.width, weights, sums)),
            None => {
                let order = self.order();
                self.each_iteration(&mut |weights| self.take_taps(span, &order, weights, sums));
            }
        }
    }

    /// Emits `body` inside the loops over taps, with a pointer to that iteration's packed weights.
    fn each_iteration(&self, body: &mut dyn FnMut(&Scalar)) {
        let (cursor, asm) = (self.cursor, self.cursor.asm);
        let pointer = asm.scalar(asm.argument(argument::PACKED_WEIGHTS));
        cursor.repeat_taps(if cursor.window.formula.mixing.is_some() { DEPTH } else { MEMBERS }, &mut || {
            body(&pointer);
            asm.advance(&pointer, self.patterns.len() * cursor.vectors() * VECTOR_BYTES);
        });
    }

    fn weights(&self, pointer: &Scalar, pattern: usize, vector: usize) -> Address {
        pointer.at((pattern * self.cursor.vectors() + vector) * VECTOR_BYTES)
    }

    /// Zips work within quarters, so each quarter is first given four channels of every vector.
    fn order(&self) -> Vector<'a> {
        let word = |lane: usize| (lane % 4 / self.size * 4 + lane / 4) * self.size + lane % self.size;
        self.cursor.asm.vector(self.cursor.asm.constant(&std::array::from_fn::<_, 16, _>(|lane| word(lane) as u32)))
    }

    /// All the group's channels, `further` bytes on from a place in the tile, in the [`Self::order`].
    fn load(&self, tensor: usize, row: usize, column: [isize; 3], further: isize, order: &Vector) -> Vector<'a> {
        let (cursor, spot) = (self.cursor, Spot { vector: 0, row, column });
        let vectors = cursor.window.tensors[tensor].vectors.iter().zip(0..cursor.vectors());
        let pieces = |start: Address| {
            vectors.map(move |(at, vector)| (start.offset(further + at), self.size * cursor.lanes(vector)))
        };
        cursor.with_address(tensor, spot, |start| cursor.asm.load_pieces(pieces(start))).select_lanes(order)
    }

    fn unsigned(&self, bytes: Vector<'a>) -> Vector<'a> {
        if self.cursor.window.tensors[SOURCE].data_type == DataType::S8 { bytes ^ Bits(0x8080_8080) } else { bytes }
    }

    /// What stands for zero, if it is not zero.
    fn shift(&self, order: &Vector) -> Option<Vector<'a>> {
        let (cursor, asm) = (self.cursor, self.cursor.asm);
        let Operation::Products { zero_points: Some(operand) } = cursor.window.formula.operation else {
            return (cursor.window.tensors[SOURCE].data_type == DataType::S8).then(|| self.unsigned(asm.zero()));
        };
        let bytes = asm.stack(VECTOR_BYTES);
        for vector in 0..cursor.vectors() {
            let values = cursor.load(OPERANDS + operand, Spot { vector, ..Spot::default() }, true);
            values.store_integers(cursor.window.tensors[SOURCE].data_type, bytes + 16 * vector, 16);
        }
        Some(self.unsigned(asm.vector(bytes).select_lanes(order)))
    }

    /// Two places side by side: for bf16 each vector's lanes, and for bytes those of every two vectors.
    fn couple(&self, first: Source, second: Source) -> Vec<Vector<'a>> {
        let halves = 0..self.cursor.vectors().div_ceil(2 / self.size);
        halves.map(|half| self.cursor.asm.zip_small(self.size, half > 0, first, second)).collect()
    }

    /// One vector's lanes, from the couples of four bytes.
    fn quad(&self, [first, second]: [&[Vector]; 2], vector: usize) -> Vector<'a> {
        self.cursor.asm.zip_small(2, vector % 2 == 1, &first[vector / 2], &second[vector / 2])
    }

    /// For each vector, the places of a bundle side by side in each lane.
    fn zip_all(&self, places: &[Source]) -> Vec<Vector<'a>> {
        let first = self.couple(places[0], places[1]);
        let [_, _, third, fourth] = *places else { return first };
        let second = self.couple(third, fourth);
        (0..self.cursor.vectors()).map(|vector| self.quad([&first, &second], vector)).collect()
    }

    fn multiply(&self, sum: &Vector, inputs: &Vector, weights: impl Operand) {
        if self.size == 1 { sum.add_quad_products(inputs, weights) } else { sum.add_bf16_products(inputs, weights) }
    }

    /// Takes in all members of groups of `width` channels, for one iteration of the other loops over taps.
    fn take_members(&self, span: &Span, width: usize, pointer: &Scalar, sums: &Grid<'a>) {
        let (cursor, asm, size) = (self.cursor, self.cursor.asm, self.size);
        let (taps, firsts) = (indices(&span.terms, TAP), (0..width).step_by(4 / size));
        for (first, vector) in firsts.flat_map(|first| (0..cursor.vectors()).map(move |vector| (first, vector))) {
            let words: [u32; 16] = std::array::from_fn(|lane| ((lane / width * width + first) * size / 4) as u32);
            let selectors = asm.vector(asm.constant(&words));
            let patterns = self.patterns.iter().map(|pattern| pattern[0]).enumerate();
            let patterns =
                patterns.filter_map(|(index, place)| Some((index, place.filter(|place| place.1 == first as isize)?.0)));
            let patterns: Vec<_> = patterns.filter(|(_, tap)| self.padding.is_some() || taps.contains(tap)).collect();
            for patterns in patterns.chunks(4) {
                let load = |&(index, tap)| (tap, asm.vector(self.weights(pointer, index, vector)));
                let weights: Vec<(isize, Vector)> = patterns.iter().map(load).collect();
                let weight = |tap| weights.iter().find(|weight| weight.0 == tap).map(|weight| &weight.1);
                let terms = || span.terms.iter().filter(|term| weight(term[TAP]).is_some());
                for row in 0..cursor.band.rows {
                    for input in indices(terms(), INPUT) {
                        let load = |address| asm.load_bytes(address, size * cursor.lanes(vector));
                        let bytes = cursor.with_address(SOURCE, Spot { vector, row, column: [input, 0, 0] }, load);
                        let members = self.unsigned(bytes).select_lanes(&selectors);
                        for (&column, weights) in terms()
                            .filter(|term| term[INPUT] == input)
                            .filter_map(|term| Some((term, weight(term[TAP])?)))
                        {
                            self.multiply(sums.at(Spot { vector, row, column }), &members, weights);
                        }
                    }
                    for (shift, (tap, weights)) in self.padding.iter().cycle().zip(&weights) {
                        let is_padding = |output| !span.terms.iter().any(|term| term[TAP..] == [*tap, output]);
                        for &output in span.outputs.iter().filter(|&&output| is_padding(output)) {
                            let sum = sums.at(Spot { vector, row, column: [0, 0, output] });
                            self.multiply(sum, &asm.broadcast_bytes(*shift, 4), weights);
                        }
                    }
                }
            }
        }
    }

    /// Takes in the terms of one iteration of the loops over taps.
    fn take_taps(&self, span: &Span, order: &Vector, pointer: &Scalar, sums: &Grid<'a>) {
        let (cursor, asm) = (self.cursor, self.cursor.asm);
        let mut bundles = self.bundling.bundles(span, if self.size == 1 { Held::Anything } else { Held::Padding });
        bundles
            .retain(|bundle| self.padding.is_some() || bundle.places.iter().any(|held| matches!(held, Held::Input(_))));
        // The weights that are used most stay in the registers that the inputs leave.
        let mut used: Vec<usize> = bundles.iter().flat_map(|bundle| &bundle.uses).map(|used| used.1).collect();
        used.sort_unstable();
        let mut reused: Vec<_> =
            used.chunk_by(|a, b| a == b).filter(|uses| uses.len() * cursor.band.rows > 1).collect();
        reused.sort_by_key(|uses| std::cmp::Reverse(uses.len()));
        let reused = reused.iter().flat_map(|uses| (0..cursor.vectors()).map(|vector| (uses[0], vector)));
        let room = asm.free_vectors().saturating_sub(input_registers(self.size, cursor.vectors()) - 1);
        let load = |key: (usize, usize)| (key, asm.vector(self.weights(pointer, key.0, key.1)));
        let held: Vec<_> = reused.take(room).map(load).collect();
        let weights = |key: (usize, usize)| match held.iter().find(|held| held.0 == key) {
            Some((_, weights)) => weights.source(asm),
            None => Source::Memory(self.weights(pointer, key.0, key.1)),
        };
        for row in 0..cursor.band.rows {
            let load = |held: Held| match (held, self.padding) {
                (Held::Input(input), _) => self.unsigned(self.load(SOURCE, row, [input, 0, 0], 0, order)),
                (Held::Padding, Some(shift)) => asm.vector(shift),
                _ => asm.zero(),
            };
            // What the last bundle was made of: inputs for bf16, and couples for bytes.
            let mut parts: Vec<(&[Held], Vec<Vector>)> = Vec::new();
            for bundle in &bundles {
                let wanted: Vec<&[Held]> = bundle.places.chunks(2 / self.size).collect();
                let serves = |part: &[Held], wanted: &[Held]| {
                    part.iter().zip(wanted).all(|(own, other)| own == other || *other == Held::Anything)
                };
                let kept = [0, 1].map(|half| parts.iter().map(|part| part.0).find(|part| serves(part, wanted[half])));
                parts.retain(|part| kept.contains(&Some(part.0)));
                let [first, second] = [0, 1].map(|half| {
                    parts.iter().position(|part| serves(part.0, wanted[half])).unwrap_or_else(|| {
                        let inputs: Vec<Vector> = wanted[half].iter().copied().map(load).collect();
                        let made = if let [first, second] = &inputs[..] {
                            self.couple(first.source(asm), second.source(asm))
                        } else {
                            inputs
                        };
                        parts.push((wanted[half], made));
                        parts.len() - 1
                    })
                });
                for vector in 0..cursor.vectors() {
                    let inputs = match self.size {
                        1 => self.quad([&parts[first].1, &parts[second].1], vector),
                        _ => asm.zip_small(2, vector > 0, &parts[first].1[0], &parts[second].1[0]),
                    };
                    for &(output, pattern) in &bundle.uses {
                        self.multiply(
                            sums.at(Spot { vector, row, column: [0, 0, output] }),
                            &inputs,
                            weights((pattern, vector)),
                        );
                    }
                }
            }
        }
    }
}

/// Vector registers that bundles of inputs take, for elements of `size` bytes.
pub fn input_registers(size: usize, vectors: usize) -> usize {
    // The order, two inputs, and for bytes two couples. One more is for a bundle, or for a piece of an input.
    3 + if size == 1 { 2 * vectors.div_ceil(2) } else { 1 }
}
