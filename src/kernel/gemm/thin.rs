//! The product of a few rows by a matrix that is read once, where it lies, and unpacked in registers.
//!
//! The work is a grid of cells: a tile of columns by a stretch of the depth. Each cell adds its sums, times its scales,
//! to a table of totals, which the caller clears before and passes through an epilogue afterwards.

use std::ops::Range;

use super::Product;
use crate::jit::{Address, Asm, Generator, Scalar, Vector};
use crate::memory::DataType;
use crate::runtime::{Isa, LINE_BYTES};

/// Words of each column that one transposition yields.
const TRANSPOSED_WORDS: usize = 4;

/// The kernel's arguments: five pointers, and the number of tiles, which is not zero.
pub const LEFT: usize = 0;
pub const RIGHT: usize = 1;
pub const SCALES: usize = 2;
pub const ZERO_POINTS: usize = 3;
pub const TOTALS: usize = 4;
pub const TILES: usize = 5;

/// How `right` lies in memory, and so what a vector of it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// Columns are adjacent, one in each lane.
    Across,
    /// As `Across`, with 32 bits of the depth for each column.
    Words,
    /// The depth is adjacent, and is transposed into `Words` on loading.
    Transposed,
    /// The depth is adjacent and runs along the lanes.
    Along,
}

/// Scales or zero points.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Array {
    pub data_type: DataType,
    /// Elements from column to column and from cell to cell.
    pub strides: [usize; 2],
}

#[derive(Clone, Debug, Hash)]
pub struct Thin {
    pub order: Order,
    /// `Float` unless the order is `Along`.
    pub product: Product,
    pub rows: usize,
    /// Bytes between rows of `left`, whose depth is adjacent.
    pub left_pitch: usize,
    pub right_type: DataType,
    /// Bytes from the start of a tile to each of its columns.
    pub columns: Vec<usize>,
    /// Bytes that `right` moves from tile to tile, and with each [`Order::unit`] of the depth.
    pub right_steps: [usize; 2],
    pub depth: usize,
    /// The depth of a cell: a multiple of the unit, or all of it.
    pub cell: usize,
    /// Whether a tile goes through the whole depth before the next one starts.
    pub depth_first: bool,
    /// Bytes beyond each line of `right` to fetch, unless it is transposed; 0 for none.
    pub ahead: usize,
    pub scales: Option<Array>,
    pub zero_points: Option<Array>,
    /// Totals are s32. Cells must then be short enough for their sums to be exact in f32.
    pub has_integer_totals: bool,
    /// Bytes between rows of totals, which have room for whole vectors.
    pub totals_pitch: usize,
}

/// Independent sums that keep the multipliers busy, as far as the registers allow.
fn chains(isa: Isa) -> usize {
    isa.registers() / 4
}

impl Order {
    /// The least elements of the depth that a kernel can step by.
    pub fn unit(self, data_type: DataType) -> usize {
        if matches!(self, Self::Words | Self::Transposed) { 32 / data_type.bits() } else { 1 }
    }

    /// The columns of the widest tile that fits in registers beside `rows` rows; 0 if none does.
    pub fn most_columns(self, isa: Isa, product: Product, rows: usize, is_costly: bool) -> usize {
        if self == Self::Along {
            return (1..=4 * usize::from(!is_costly))
                .rfind(|&columns| product.most_rows(isa, columns) >= rows)
                .unwrap_or(0);
        }
        let spare = if is_costly { 7 } else { 1 + usize::from(isa == Isa::Sse41 || self == Self::Across) };
        let words = usize::from(self != Self::Across);
        let registers =
            |vectors: usize| (rows * vectors).max(chains(isa)) + words * vectors + rows.min(vectors) + spare;
        let widest = match self {
            // Each column is a stream of its own, and caches and prefetchers follow only so many.
            Self::Transposed => 16 / isa.lanes(),
            Self::Words => 4,
            _ => 8,
        };
        isa.lanes()
            * [8, 4, 2, 1].into_iter().find(|&each| each <= widest && registers(each) <= isa.registers()).unwrap_or(0)
    }
}

struct Emitter<'a> {
    thin: &'a Thin,
    asm: &'a Asm,
    pointers: [Scalar<'a>; 5],
    /// Vectors of sums for each row.
    vectors: usize,
}

impl Generator for Thin {
    fn emit(&self, asm: &Asm) {
        let pointers = std::array::from_fn(|index| asm.scalar(asm.argument(index)));
        let (lanes, per_vector) = match self.order {
            Order::Along => (self.depth.div_ceil(self.product.pack()), 1),
            _ => (self.columns.len(), asm.lanes()),
        };
        let emitter = Emitter { thin: self, asm, pointers, vectors: self.columns.len().div_ceil(per_vector) };
        asm.narrowed(lanes, || match self.depth_first {
            true => emitter.tiles(|| emitter.restoring(|| emitter.cells(|depth| emitter.cell(depth)))),
            false => emitter.cells(|depth| emitter.restoring(|| emitter.tiles(|| emitter.cell(depth)))),
        });
    }
}

impl<'a> Emitter<'a> {
    /// Moves the pointers along one axis of the arrays, by `count` of their elements.
    fn advance(&self, [left, right, totals]: [usize; 3], axis: usize, count: usize) {
        let step = |array: Option<Array>| array.map_or(0, |array| array.data_type.bytes(array.strides[axis] * count));
        let steps = [left, right, step(self.thin.scales), step(self.thin.zero_points), totals];
        self.pointers.iter().zip(steps).for_each(|(pointer, step)| self.asm.advance(pointer, step));
    }

    fn restoring(&self, body: impl FnOnce()) {
        let saved = self.pointers.each_ref().map(|pointer| self.asm.variable(pointer));
        body();
        self.pointers.iter().zip(saved).for_each(|(pointer, saved)| self.asm.set(pointer, saved));
    }

    fn tiles(&self, body: impl Fn()) {
        let columns = self.thin.columns.len();
        self.asm.count_down(&self.asm.scalar(self.asm.argument(TILES)), || {
            body();
            self.advance([0, self.thin.right_steps[0], 4 * columns], 0, columns);
        });
    }

    /// The bytes that `depth` elements take in `left` and in `right`.
    fn distances(&self, depth: usize) -> [usize; 2] {
        let thin = self.thin;
        [thin.product.left_type().bytes(depth), depth / thin.order.unit(thin.right_type) * thin.right_steps[1]]
    }

    fn cells(&self, body: impl Fn(usize)) {
        let (thin, [left, right]) = (self.thin, self.distances(self.thin.cell));
        self.asm.repeat(thin.depth / thin.cell, || {
            body(thin.cell);
            self.advance([left, right, 0], 1, 1);
        });
        if let rest @ 1.. = thin.depth % thin.cell {
            body(rest);
        }
    }

    /// The columns in one of the tile's vectors.
    fn columns(&self, vector: usize) -> Range<usize> {
        let count = if self.thin.order == Order::Along { 1 } else { self.asm.lanes() };
        vector * count..self.thin.columns.len().min((vector + 1) * count)
    }

    fn array(&self, array: Array, pointer: usize, columns: Range<usize>) -> Vector<'a> {
        let address = |column: usize| self.pointers[pointer].at(array.data_type.bytes(column * array.strides[0]));
        let addresses: Vec<Address> = columns.map(address).collect();
        match self.thin.order {
            Order::Along if pointer == ZERO_POINTS => self.asm.broadcast(array.data_type, addresses[0]),
            _ => self.asm.gather(array.data_type, &addresses),
        }
    }

    fn cell(&self, depth: usize) {
        let (asm, thin) = (self.asm, self.thin);
        let zero_points = |array| {
            (0..self.vectors).map(move |vector| self.array(array, ZERO_POINTS, self.columns(vector)).set_aside())
        };
        let zero_points: Vec<Address> = thin.zero_points.into_iter().flat_map(zero_points).collect();
        let tile = thin.rows * self.vectors;
        let mut sums: Vec<Vector> = (0..tile * (chains(asm.isa()) / tile).max(1)).map(|_| asm.zero()).collect();
        let [left, right] = [LEFT, RIGHT].map(|pointer| asm.scalar(&self.pointers[pointer]));
        let stretch = |depth: usize| match thin.order {
            Order::Along => self.along(&sums, &left, &right, depth, &zero_points),
            _ => self.across(&sums, &left, &right, depth, &zero_points),
        };
        let unrolled = match thin.order {
            Order::Along => 2 * asm.lanes() * thin.product.pack(),
            Order::Transposed => TRANSPOSED_WORDS * thin.order.unit(thin.right_type),
            Order::Across | Order::Words => 8,
        };
        asm.repeat(depth / unrolled, || {
            stretch(unrolled);
            [&left, &right]
                .into_iter()
                .zip(self.distances(unrolled))
                .for_each(|(pointer, bytes)| asm.advance(pointer, bytes));
        });
        if let rest @ 1.. = depth % unrolled {
            stretch(rest);
        }
        for (index, spare) in sums.split_off(tile).into_iter().enumerate() {
            thin.product.accumulate(&sums[index % tile], spare);
        }
        if thin.order == Order::Along {
            sums = (0..thin.rows).map(|_| self.reduce(sums.drain(..self.vectors))).collect();
            return asm.narrowed(4, || self.flush(sums, 0..thin.columns.len()));
        }
        let mut sums: Vec<Option<Vector>> = sums.into_iter().map(Some).collect();
        for vector in 0..self.vectors {
            self.flush(sums[vector..].iter_mut().step_by(self.vectors).filter_map(Option::take), self.columns(vector));
        }
    }

    /// Adds each row's sums for these columns to the totals.
    fn flush(&self, sums: impl IntoIterator<Item = Vector<'a>>, columns: Range<usize>) {
        let thin = self.thin;
        let scale = thin.scales.map(|array| self.array(array, SCALES, columns.clone()));
        for (row, sum) in sums.into_iter().enumerate() {
            let total = self.pointers[TOTALS].at(row * thin.totals_pitch + 4 * columns.start);
            let sum = match &scale {
                // Lanes past the last column belong to the next tile, and a scale may be anything there.
                Some(scale) if thin.order == Order::Along => (sum * scale).first_lanes(columns.len(), 0.0) + total,
                Some(scale) => sum.mul_add(scale, total),
                None if thin.product.is_integer() => sum.integer_add(total),
                None if thin.has_integer_totals => sum.into_integer().integer_add(total),
                None => sum + total,
            };
            sum.save(total);
        }
    }

    /// Adds the products of one step to the set of sums whose turn it is.
    fn multiply(
        &self,
        sums: &[Vector<'a>],
        step: usize,
        left: impl Fn(usize) -> Vector<'a>,
        right: impl Fn(usize) -> Vector<'a>,
    ) {
        let tile = self.thin.rows * self.vectors;
        self.thin.product.outer(&sums[step * tile % sums.len()..][..tile], self.vectors, left, right);
    }

    /// Multiplies `depth` elements with the columns in the lanes.
    fn across(&self, sums: &[Vector<'a>], left: &Scalar, right: &Scalar, depth: usize, zero_points: &[Address]) {
        let (asm, thin) = (self.asm, self.thin);
        let (unit, start) = (thin.order.unit(thin.right_type), |column: usize| right.at(thin.columns[column]));
        let transpose = |vector: usize| {
            let columns: Vec<Address> = self.columns(vector).map(start).collect();
            let words = asm.load_transposed(DataType::S32, &columns, depth / unit, false);
            words.into_iter().map(Vector::set_aside).collect::<Vec<_>>()
        };
        let transposed: Vec<_> = (0..self.vectors).filter(|_| thin.order == Order::Transposed).map(transpose).collect();
        for first in (0..depth).step_by(unit) {
            let address = |vector: usize| start(self.columns(vector).start) + self.distances(first)[1];
            for column in (0..self.vectors).map(|vector| thin.columns[self.columns(vector).start]) {
                let depth = self.distances(first)[1];
                if thin.ahead > 0 && (column + if thin.depth_first { depth } else { 0 }).is_multiple_of(LINE_BYTES) {
                    asm.prefetch_far(right.at(column + depth + thin.ahead));
                }
            }
            let word = |vector: usize| match thin.order {
                Order::Across => None,
                Order::Transposed => Some(asm.vector(transposed[vector][first / unit])),
                _ => Some(asm.load_bytes(address(vector), 4 * self.columns(vector).len())),
            };
            let words: Vec<Option<Vector>> = (0..self.vectors).map(word).collect();
            for step in first..depth.min(first + unit) {
                let broadcast = |row: usize| asm.broadcast_bytes(left.at(row * thin.left_pitch + 4 * step), 4);
                self.multiply(sums, step, broadcast, |vector| {
                    let value = match &words[vector] {
                        Some(word) => word.field(thin.right_type, step - first),
                        None => asm.load(thin.right_type, address(vector), self.columns(vector).len()),
                    };
                    shifted(value, zero_points.get(vector))
                });
            }
        }
    }

    /// Multiplies `depth` elements that lie in the lanes.
    fn along(&self, sums: &[Vector<'a>], left: &Scalar, right: &Scalar, depth: usize, zero_points: &[Address]) {
        let (asm, thin) = (self.asm, self.thin);
        let (pack, steps) = (thin.product.pack(), depth / thin.product.pack());
        // Without masks, a ragged load of more than four lanes would take a register that the tile has not left.
        let (whole, piece) = (steps - steps % asm.lanes(), if asm.isa() < Isa::Avx512 { 4 } else { asm.lanes() });
        let ragged = (whole..steps).step_by(piece).map(|first| (first, piece.min(steps - first)));
        for (turn, (first, lanes)) in
            (0..whole).step_by(asm.lanes()).map(|first| (first, asm.lanes())).chain(ragged).enumerate()
        {
            let [to_left, to_right] = self.distances(first * pack);
            self.multiply(
                sums,
                turn,
                |row| asm.load_bytes(left.at(row * thin.left_pitch + to_left), 4 * lanes),
                |column| {
                    let address = right.at(thin.columns[column] + to_right);
                    if thin.ahead > 0 && to_right.is_multiple_of(LINE_BYTES) {
                        asm.prefetch_far(address + thin.ahead);
                    }
                    shifted(thin.product.load_right(asm, thin.right_type, address, lanes), zero_points.get(column))
                },
            );
        }
    }

    /// The sum of the lanes of each of up to four vectors, in the first lanes.
    fn reduce(&self, mut sums: impl Iterator<Item = Vector<'a>>) -> Vector<'a> {
        let (asm, product) = (self.asm, self.thin.product);
        let [total, others @ ..] =
            asm.transpose_quarters(std::array::from_fn(|_| sums.next().unwrap_or_else(|| asm.zero())));
        others.into_iter().for_each(|other| product.accumulate(&total, other));
        (2..asm.lanes().ilog2()).for_each(|level| product.accumulate(&total, total.exchanged(1 << level)));
        total
    }
}

fn shifted<'a>(value: Vector<'a>, zero_point: Option<&Address>) -> Vector<'a> {
    zero_point.into_iter().fold(value, |value, &zero_point| value - zero_point)
}
