//! A sparse matrix applied along one axis: each output is a weighted sum of a few inputs.
//!
//! A row holds the axis's positions, each a run of adjacent elements. Vectors lie along a run, or else
//! along the row, and then each term permutes a window of the input.

use std::ops::Range;

use super::epilogue::Epilogue;
use super::map::bytes;
use crate::error::Result;
use crate::jit::{Address, Asm, Comparison, Generator, Kernel, Scalar, Vector, lane_selector};
use crate::memory::DataType;
use crate::runtime::{Isa, heap};

/// Sums in progress that share each term's weights.
const SUMS: usize = 4;
/// The most terms that are written out instead of looped over.
const UNROLLED_TERMS: usize = 8;

/// An input and its weight.
pub type Tap = (usize, f32);

/// For each output, its taps by rising input.
#[derive(Clone, Debug, Default)]
pub struct Taps {
    pub inputs: usize,
    taps: Vec<Tap>,
    /// Where each output's taps end.
    ends: Vec<usize>,
}

impl Taps {
    pub fn new<T: IntoIterator<Item = Tap>>(inputs: usize, outputs: impl IntoIterator<Item = T>) -> Self {
        let mut matrix = Self { inputs, ..Self::default() };
        for taps in outputs {
            matrix.taps.extend(taps);
            matrix.ends.push(matrix.taps.len());
        }
        matrix
    }

    pub fn outputs(&self) -> usize {
        self.ends.len()
    }

    /// The taps and the outputs, each of which takes an entry in a table.
    pub fn size(&self) -> usize {
        self.taps.len() + self.ends.len()
    }

    /// The taps of these outputs, one after another.
    pub fn of(&self, outputs: Range<usize>) -> &[Tap] {
        let start = |output: usize| output.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.taps[start(outputs.start)..start(outputs.end)]
    }

    /// Whether each output is one input. Then a blend within f32 keeps every bit.
    pub fn selects(&self) -> bool {
        self.each().all(|taps| matches!(taps, [(_, 1.0)]))
    }

    fn each(&self) -> impl Iterator<Item = &[Tap]> {
        (0..self.outputs()).map(|output| self.of(output..output + 1))
    }

    /// With the inputs and outputs exchanged, and the taps that then coincide joined.
    pub fn transposed(&self) -> Self {
        let mut columns: Vec<Vec<Tap>> = vec![Vec::new(); self.inputs];
        for (output, taps) in self.each().enumerate() {
            for same in taps.chunk_by(|left, right| left.0 == right.0) {
                columns[same[0].0].push((output, same.iter().map(|tap| tap.1).sum()));
            }
        }
        Self::new(self.outputs(), columns)
    }

    /// This axis and one inside it, as one.
    pub fn around(&self, inner: &Self) -> Self {
        let join = |&(far, weight): &Tap, &(near, factor): &Tap| (far * inner.inputs + near, weight * factor);
        let pairs = self.each().flat_map(|outer| inner.each().map(move |inner| (outer, inner)));
        let taps = pairs.map(|(outer, inner)| outer.iter().flat_map(|far| inner.iter().map(|near| join(far, near))));
        Self::new(self.inputs * inner.inputs, taps)
    }
}

/// The kernel's arguments are the input, the output, the table, the number of rows and the number of outputs. If it
/// mixes rows, the bytes to the second row and the weights of both follow.
///
/// The table has an entry for each output, or each vector of a permuted row: a count, and that many terms. A term is a
/// byte offset into the input's row and a weight, or else an offset, a vector of selectors and a vector of weights.
/// Counts, offsets and lone weights take eight bytes.
#[derive(Hash)]
struct Program {
    types: [DataType; 2],
    /// Elements in a row of the input and of the output.
    lengths: [usize; 2],
    /// `None` if terms permute.
    run: Option<usize>,
    /// `None` if it varies.
    terms: Option<usize>,
    /// Whether some lane of some term has no tap, so that an infinity there must not meet the zero weight.
    has_holes: bool,
    /// As [`Taps::selects`].
    selects: bool,
    mixes_rows: bool,
    epilogue: Epilogue,
}

/// Where a sum's vector is in the input and in the output, in elements, and its lanes there.
type Place = [(isize, usize); 2];

impl Program {
    fn term_bytes(&self, asm: &Asm) -> usize {
        8 + if self.run.is_some() { 8 } else { 8 * asm.lanes() }
    }

    /// Adds the term at `term` to the sums, or starts them with it if there are none.
    fn add_term<'a>(&self, asm: &'a Asm, from: &Scalar, term: Address, places: &[Place], sums: &mut Vec<Vector<'a>>) {
        let start = asm.scalar(term);
        asm.advance(&start, from);
        let (selectors, weights) = match self.run {
            Some(_) => (None, asm.broadcast(DataType::F32, term + 8)),
            None => (Some(asm.vector(term + 8)), asm.vector(term + 8 + 4 * asm.lanes())),
        };
        if !self.mixes_rows {
            return self.add_inputs(&start, selectors, weights, places, sums);
        }
        let of_row = |row: usize| asm.broadcast(DataType::F32, asm.argument(6 + row)) * &weights;
        self.add_inputs(&start, None, of_row(0), places, sums);
        asm.advance(&start, asm.argument(5));
        self.add_inputs(&start, None, of_row(1), places, sums);
    }

    fn add_inputs<'a>(
        &self,
        start: &Scalar,
        selectors: Option<Vector>,
        weights: Vector<'a>,
        places: &[Place],
        sums: &mut Vec<Vector<'a>>,
    ) {
        let (asm, data_type) = (weights.asm(), self.types[0]);
        let is_tap = self.has_holes.then(|| weights.compare(Comparison::NotEqual, 0.0));
        for (index, &[(offset, lanes), _]) in places.iter().enumerate() {
            let address = start.at(0).offset(bytes(data_type, offset));
            let load = || {
                let value = selectors.iter().fold(asm.load(data_type, address, lanes), Vector::select_lanes);
                is_tap.iter().fold(value, Vector::keep_where)
            };
            let is_operand = data_type == DataType::F32 && lanes == asm.lanes() && selectors.is_none();
            match sums.get(index) {
                None if self.selects => sums.push(load()),
                Some(sum) if self.selects => sum.accumulate_integers(load()),
                None => sums.push(if is_operand { &weights * address } else { load() * &weights }),
                Some(sum) if is_operand => sum.add_product(&weights, address),
                Some(sum) => sum.add_product(&weights, load()),
            }
        }
    }

    /// Stores the sums of an entry of the table.
    fn sums(&self, asm: &Asm, [from, to, entry]: [&Scalar; 3], places: &[Place]) {
        let mut sums = Vec::new();
        if let Some(count) = self.terms {
            for term in 0..count {
                self.add_term(asm, from, entry.at(8 + term * self.term_bytes(asm)), places, &mut sums);
            }
        } else {
            sums.extend(places.iter().map(|_| asm.zero()));
            let (count, term) = (asm.scalar(entry.at(0)), asm.pointer(entry.at(8)));
            asm.consume(&count, 1, || {
                self.add_term(asm, from, term.at(0), places, &mut sums);
                asm.advance(&term, self.term_bytes(asm));
            });
        }
        asm.interleave(sums.into_iter().zip(places), |(sum, &[_, (offset, lanes)])| {
            let result = self.epilogue.apply(sum, &|_| unreachable!("a blend has no operands"));
            result.store(self.types[1], to.at(0).offset(bytes(self.types[1], offset)), lanes);
        });
    }

    fn skip_entry(&self, asm: &Asm, entry: &Scalar) {
        if self.terms.is_none() {
            let length = asm.scalar(entry.at(0));
            length.multiply(self.term_bytes(asm));
            asm.advance(entry, &length);
        }
        asm.advance(entry, 8 + self.terms.unwrap_or(0) * self.term_bytes(asm));
    }

    fn row_of_runs(&self, asm: &Asm, [from, to]: [&Scalar; 2], run: usize) {
        let (entry, outputs, width) = (asm.scalar(asm.argument(2)), asm.scalar(asm.argument(4)), asm.lanes());
        let is_light = self.epilogue.is_light_with(asm, self.types);
        let most = width * if is_light { 2 * SUMS } else { SUMS };
        asm.count_down(&outputs, || {
            let moving = (run > most).then(|| asm.scalar(from));
            let stretch = |length: usize| {
                // The last vector overlaps the one before, if there is one.
                let (lanes, last) = (width.min(run), length as isize - width.min(run) as isize);
                let places = (0..length as isize).step_by(width).map(|start| [(start.min(last), lanes); 2]);
                self.sums(asm, [moving.as_ref().unwrap_or(from), to, &entry], &places.collect::<Vec<_>>());
                moving.iter().for_each(|from| asm.advance(from, self.types[0].bytes(length)));
                asm.advance(to, self.types[1].bytes(length));
            };
            asm.repeat(run / most, || stretch(most));
            if let rest @ 1.. = run % most {
                stretch(rest);
            }
            self.skip_entry(asm, &entry);
        });
    }

    fn permuted_rows(&self, asm: &Asm, [from, to]: [&Scalar; 2], rows: usize) {
        let (entry, width, [inputs, outputs]) = (asm.scalar(asm.argument(2)), asm.lanes(), self.lengths);
        let column = |lanes: usize| {
            let places = (0..rows as isize)
                .map(|row| [(row * inputs as isize, width.min(inputs)), (row * outputs as isize, lanes)]);
            self.sums(asm, [from, to, &entry], &places.collect::<Vec<_>>());
            self.skip_entry(asm, &entry);
            asm.advance(to, self.types[1].bytes(lanes));
        };
        asm.repeat(outputs / width, || column(width));
        if let rest @ 1.. = outputs % width {
            column(rest);
        }
        asm.advance(to, self.types[1].bytes((rows - 1) * outputs));
    }
}

impl Generator for Program {
    fn emit(&self, asm: &Asm) {
        let [from, to, rows] = [0, 1, 3].map(|index| asm.scalar(asm.argument(index)));
        for &step in if self.run.is_some() { &[1][..] } else { &[SUMS, 1] } {
            asm.consume(&rows, step, || {
                match self.run {
                    Some(run) => self.row_of_runs(asm, [&from, &to], run),
                    None => self.permuted_rows(asm, [&from, &to], step),
                }
                asm.advance(&from, self.types[0].bytes(step * self.lengths[0]));
            });
        }
    }
}

#[derive(Default)]
struct Table {
    words: Vec<u32>,
    /// Where each entry starts.
    entries: Vec<usize>,
    has_holes: bool,
}

impl Table {
    fn open_entry(&mut self) {
        self.entries.push(self.words.len());
        self.words.extend([0, 0]);
    }

    fn add_term(&mut self, offset: usize, rest: impl IntoIterator<Item = u32>) {
        self.words[self.entries[self.entries.len() - 1]] += 1;
        self.words.extend([offset as u32, (offset >> 32) as u32].into_iter().chain(rest));
    }

    /// Covers the taps of a vector, each a lane's taps and its place in their runs, with windows from left to right.
    fn add_permutations(&mut self, isa: Isa, from: DataType, length: usize, run: usize, lanes: &mut [(&[Tap], usize)]) {
        let next = |&(taps, within): &(&[Tap], usize)| taps.first().map(|tap| (tap.0 * run + within, tap.1));
        let width = isa.lanes();
        while let Some(first) = lanes.iter().filter_map(next).map(|tap| tap.0).min() {
            let (start, mut vectors) = (first.min(length.saturating_sub(width)), [0; 32]);
            for (lane, rest) in lanes.iter_mut().enumerate() {
                let Some((input, weight)) = next(rest).filter(|tap| tap.0 < start + width) else {
                    self.has_holes = true;
                    continue;
                };
                (vectors[lane], vectors[width + lane]) = (lane_selector(isa, input - start), weight.to_bits());
                rest.0 = &rest.0[1..];
            }
            self.add_term(from.bytes(start), vectors.into_iter().take(2 * width));
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Runs,
    /// As `Runs`, on a weighted sum of two rows that is never stored.
    MixedRuns,
    Permutations,
}

pub struct Blend {
    kernel: Kernel,
    table: Table,
}

impl Blend {
    /// `types` are the input's and the output's, of 8 to 32 bits. The epilogue has no operands.
    pub fn new(
        isa: Isa,
        types: [DataType; 2],
        taps: &Taps,
        run: usize,
        method: Method,
        epilogue: &Epilogue,
    ) -> Result<Self> {
        let (lengths, mut table) = ([taps.inputs * run, taps.outputs() * run], Table::default());
        let (permutes, mixes_rows) = (method == Method::Permutations, method == Method::MixedRuns);
        // A permutation serves one tap at worst, and a table takes thrice its size as it grows.
        heap::ensure_room(taps.size(), 3 * if permutes { 24 * run + 8 * isa.lanes() } else { 16 })?;
        if permutes {
            let mut elements: Vec<_> = taps.each().flat_map(|taps| (0..run).map(move |place| (taps, place))).collect();
            for lanes in elements.chunks_mut(isa.lanes()) {
                table.open_entry();
                table.add_permutations(isa, types[0], lengths[0], run, lanes);
            }
        } else {
            for taps in taps.each() {
                table.open_entry();
                taps.iter().for_each(|tap| table.add_term(types[0].bytes(tap.0 * run), [tap.1.to_bits(), 0]));
            }
        }
        let count = table.words[0] as usize;
        let is_uniform = table.entries.iter().all(|&entry| table.words[entry] == table.words[0]);
        let terms = (is_uniform && (1..=UNROLLED_TERMS).contains(&count)).then_some(count);
        let (run, has_holes) = ((!permutes).then_some(run), table.has_holes);
        let program = Program {
            types,
            lengths,
            run,
            terms,
            has_holes,
            selects: taps.selects() && !mixes_rows,
            mixes_rows,
            epilogue: epilogue.clone(),
        };
        Ok(Self { kernel: Kernel::new(isa, &program)?, table })
    }

    /// Writes some `outputs` of each of `rows` adjacent rows, one after another from `to`.
    ///
    /// # Safety
    /// `outputs` is not empty, and is everything if the blend permutes. `from` is where a row's first input would be;
    /// the inputs with a tap are valid, or the whole rows if it permutes.
    pub unsafe fn run(&self, from: *const u8, to: *mut u8, rows: usize, outputs: Range<usize>) {
        let entry = self.table.words[self.table.entries[outputs.start]..].as_ptr();
        // SAFETY: the caller's contract, and the table is the one that the kernel was generated for.
        unsafe { self.kernel.run(&[from as usize, to as usize, entry as usize, rows, outputs.len()]) }
    }

    /// Writes the whole row that comes from one input row with a weight of 1, or from two if the blend mixes them.
    ///
    /// # Safety
    /// The rows are valid.
    pub unsafe fn run_mixed(&self, rows: [(*const u8, f32); 2], to: *mut u8) {
        let [(first, near), (second, far)] = rows.map(|(row, weight)| (row as usize, weight.to_bits() as usize));
        let (table, outputs) = (self.table.words.as_ptr() as usize, self.table.entries.len());
        // SAFETY: as in `run`.
        unsafe { self.kernel.run(&[first, to as usize, table, 1, outputs, second.wrapping_sub(first), near, far]) }
    }
}
