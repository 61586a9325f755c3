//! Kernels for tensors of single bits, eight to a byte from the lowest: their products, and making them from floats.

use crate::jit::{Address, Asm, Bits, Comparison, Generator, Scalar, Vector};
use crate::memory::DataType;
use crate::runtime::Isa;

/// The most rows in a tile: each takes a general register.
pub const MOST_ROWS: usize = 6;
/// Bytes of weights after which a byte that counts their mismatches could overflow.
const BYTES_COUNTED: usize = 31;
/// Tables are 16 bytes apart, and a staged nibble is its table's offset divided by this.
const TABLE_SCALE: usize = 8;
/// The staged nibble whose table is all zeros.
const UNCOUNTED: u8 = 32;

/// How the bits that differ between a row and a column are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Counting {
    /// A nibble of the row picks the table of its distances to all nibbles, in which a vector of the columns' nibbles
    /// is looked up. That takes no exclusive or, and a column is one byte wide.
    Tables,
    /// Exclusive or and population count on 32 bits of each column.
    Words,
}

impl Counting {
    pub fn best(isa: Isa) -> Self {
        if isa.counts_bits() { Self::Words } else { Self::Tables }
    }

    /// Adjacent bytes of a column that one step takes. A staged row has twice as many.
    pub fn step_bytes(self) -> usize {
        if self == Self::Words { 4 } else { 1 }
    }

    /// Columns whose steps lie side by side, for so many in all.
    pub fn panel(self, isa: Isa, columns: usize) -> usize {
        let (width, most) = (4 * isa.lanes() / self.step_bytes(), if self == Self::Words { 4 } else { 2 });
        let work = |vectors: usize| columns.div_ceil(vectors * width) * (2 * vectors + 1);
        (1..=most).min_by_key(|&vectors| work(vectors)).unwrap_or(1) * width
    }

    /// Writes whole steps of a row as the kernel reads them.
    #[inline]
    pub fn stage(self, bits: &[u8], staged: &mut [u8]) {
        match self {
            Self::Tables => staged.as_chunks_mut().0.iter_mut().zip(bits).for_each(|(pair, byte)| {
                *pair = [(byte & 15) * 2, (byte >> 4) * 2];
            }),
            Self::Words => staged.as_chunks_mut().0.iter_mut().zip(bits.as_chunks().0).for_each(|(pair, &word)| {
                *pair = (u64::from(u32::from_le_bytes(word)) | u64::MAX << 32).to_le_bytes();
            }),
        }
    }

    /// The byte that fills staged steps which count for nothing.
    pub fn uncounted(self) -> u8 {
        if self == Self::Words { 0 } else { UNCOUNTED }
    }
}

/// One row of a tile.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Row {
    pub staged: usize,
    pub output: usize,
    /// The bits that count.
    pub total: i32,
}

/// `output[row, column] = total[row] - 2 * mismatches`, in f32, for a panel of columns.
///
/// The arguments are the [`Row`]s, the number of tiles, the panel, a table of each segment's bytes from the start of
/// a staged row, and the bytes to add to each row's two addresses.
#[derive(Clone, Debug, Hash)]
pub struct BitProduct {
    pub counting: Counting,
    pub rows: usize,
    pub panel: usize,
    /// Those of the panel that are computed.
    pub columns: usize,
    pub segments: usize,
    /// In a segment; at most [`BYTES_COUNTED`].
    pub steps: usize,
}

impl Generator for BitProduct {
    fn emit<'a>(&self, asm: &'a Asm) {
        let (tile, row_bytes) = (asm.variable(asm.argument(0)), size_of::<Row>());
        asm.count_down(asm.variable(asm.argument(1)), || {
            let field = |row: usize, offset: usize| {
                let value = asm.scalar(tile);
                asm.set(&value, value.at(row * row_bytes + 8 * offset));
                asm.advance(&value, asm.argument(4 + offset));
                value
            };
            let finish = |row: usize, mismatches: &dyn Fn(usize) -> Vector<'a>| {
                let output = field(row, 1);
                let total = asm.broadcast(DataType::S32, asm.scalar(tile).at(row * row_bytes + 16));
                for (vector, first) in (0..self.columns).step_by(asm.lanes()).enumerate() {
                    let result = mismatches(vector).into_float().mul_add(-2.0, &total);
                    result.store(DataType::F32, output.at(4 * first), asm.lanes().min(self.columns - first));
                }
            };
            let rows = (0..self.rows).map(|row| field(row, 0)).collect();
            let [weights, table] = [2, 3].map(|index| asm.scalar(asm.argument(index)));
            let walk = Walk { product: self.clone(), asm, rows, weights, table };
            match self.counting {
                Counting::Tables => {
                    let (sums, vectors) = (walk.by_tables(), self.columns.div_ceil(asm.lanes()));
                    (0..self.rows).for_each(|row| finish(row, &|vector| asm.vector(sums[row * vectors + vector])));
                }
                Counting::Words => {
                    let sums = walk.by_words();
                    let rows = sums.chunks(sums.len() / self.rows).enumerate();
                    rows.for_each(|(row, sums)| finish(row, &|vector| sums[vector].copy()));
                }
            }
            asm.advance(tile, self.rows * row_bytes);
        });
    }
}

/// The way of one tile through the depth.
struct Walk<'a> {
    product: BitProduct,
    asm: &'a Asm,
    rows: Vec<Scalar<'a>>,
    weights: Scalar<'a>,
    table: Scalar<'a>,
}

impl<'a> Walk<'a> {
    /// Calls `step` with where each row's step is, and where the panel's.
    fn segments(&self, count: usize, step: impl Fn(&[Address], Address)) {
        let (asm, BitProduct { counting, panel, steps, .. }) = (self.asm, &self.product);
        asm.repeat(count, || {
            let (offset, bytes) = (asm.scalar(self.table.at(0)), counting.step_bytes());
            for index in 0..*steps {
                let rows: Vec<_> = self.rows.iter().map(|row| row.indexed(&offset, 1) + 2 * index * bytes).collect();
                step(&rows, self.weights.at(index * panel * bytes));
            }
            asm.advance(&self.weights, steps * panel * bytes);
            asm.advance(&self.table, size_of::<usize>());
        });
    }

    fn by_words(self) -> Vec<Vector<'a>> {
        let (asm, vectors) = (self.asm, self.product.columns.div_ceil(self.asm.lanes()));
        let sums: Vec<_> = (0..self.rows.len() * vectors).map(|_| asm.zero()).collect();
        self.segments(self.product.segments, |rows, weights| {
            let columns: Vec<_> = (0..vectors).map(|vector| asm.vector(weights + vector * 4 * asm.lanes())).collect();
            for (&row, sums) in rows.iter().zip(sums.chunks(vectors)) {
                let (bits, counts) = (asm.broadcast_bytes(row, 4), asm.load_condition(row + 4));
                for (sum, column) in sums.iter().zip(&columns) {
                    sum.accumulate_integers((&bits ^ column).count_bits_where(&counts));
                }
            }
        });
        sums
    }

    /// Counts in bytes, which are added now and then to vectors of s32 on the stack.
    fn by_tables(self) -> Vec<Address> {
        let (asm, &BitProduct { columns, segments, steps, .. }) = (self.asm, &self.product);
        let (lanes, width) = (asm.lanes(), 4 * asm.lanes());
        let distance = |index: u32| if index < 256 { ((index / 16) ^ (index % 16)).count_ones() as u8 } else { 0 };
        let words: Vec<u32> =
            (0..68).map(|word| u32::from_le_bytes([0, 1, 2, 3].map(|i| distance(4 * word + i)))).collect();
        let (tables, nibble) = (asm.pointer(asm.constant(&words)), asm.scalar(0));
        let (vectors, wide_vectors) = (columns.div_ceil(width), columns.div_ceil(lanes));
        let sums: Vec<_> = (0..self.rows.len() * wide_vectors).map(|_| asm.stack(width)).collect();
        let spilled = asm.stack(self.rows.len() * vectors * width);
        let round = |segments: usize, is_first: bool| {
            let counts: Vec<_> = (0..self.rows.len() * vectors).map(|_| asm.zero()).collect();
            self.segments(segments, |rows, weights| {
                for half in 0..2 {
                    let load = |vector: usize| asm.vector(weights + vector * width);
                    let nibbles = |bytes: Vector<'a>| if half == 0 { bytes } else { bytes >> 4 } & Bits(0x0f0f_0f0f);
                    let columns: Vec<_> = (0..vectors).map(load).map(nibbles).collect();
                    for (&row, counts) in rows.iter().zip(counts.chunks(vectors)) {
                        nibble.load_byte(row + half);
                        let table = asm.broadcast_quarter(tables.indexed(&nibble, TABLE_SCALE));
                        counts
                            .iter()
                            .zip(&columns)
                            .for_each(|(count, column)| count.accumulate_bytes(table.look_up_bytes(column)));
                    }
                }
            });
            counts.into_iter().enumerate().for_each(|(index, count)| count.save(spilled + index * width));
            for (index, &sum) in sums.iter().enumerate() {
                let bytes = spilled + index / wide_vectors * vectors * width + index % wide_vectors * lanes;
                let count = asm.load_integers(DataType::U8, bytes, lanes);
                if is_first { count } else { count.integer_add(sum) }.save(sum);
            }
        };
        let longest = BYTES_COUNTED / steps;
        let later_rounds = (segments - 1) / longest;
        round(segments - later_rounds * longest, true);
        asm.repeat(later_rounds, || round(longest, false));
        sums
    }
}

/// Turns rows of floats into rows of bits, whose spare bits are clear.
///
/// The arguments are the floats, the bytes, the number of rows, and for each column a threshold and a mask. A bit
/// says that the float is above its threshold or, if the mask is zero, that it is not.
#[derive(Clone, Debug, Hash)]
pub struct Threshold {
    pub columns: usize,
    /// Without them, a bit says that the float is above zero.
    pub has_thresholds: bool,
}

impl Generator for Threshold {
    fn emit(&self, asm: &Asm) {
        /// Columns in one turn of the loop.
        const UNROLLED: usize = 64;
        let [floats, bytes, rows] = [0, 1, 2].map(|index| asm.scalar(asm.argument(index)));
        asm.count_down(&rows, || {
            let [thresholds, masks] = [3, 4].map(|index| asm.scalar(asm.argument(index)));
            let signs = |first: usize, end: usize| {
                let lanes = asm.lanes().min(end - first);
                // The lanes that are not loaded hold zero, and zero is not above it.
                let load = |pointer: &Scalar| asm.load(DataType::F32, pointer.at(4 * first), lanes);
                let threshold = if self.has_thresholds { load(&thresholds) } else { asm.zero() };
                let above = asm.vector(-0.0).keep_where(&load(&floats).compare(Comparison::Greater, threshold));
                let flipped = || load(&masks).and_not(asm.first_lanes_mask(lanes));
                if self.has_thresholds { above ^ flipped() } else { above }.signs()
            };
            let stretch = |columns: usize| {
                for first in (0..columns).step_by(asm.lanes().max(8)) {
                    let bits = signs(first, columns);
                    if asm.lanes() == 4 && first + 4 < columns {
                        let upper = signs(first + 4, columns);
                        upper.multiply(16);
                        asm.advance(&bits, &upper);
                    }
                    bits.store_bytes(bytes.at(first / 8), asm.lanes().min(columns - first).div_ceil(8));
                }
                [&floats, &thresholds, &masks].into_iter().for_each(|pointer| asm.advance(pointer, 4 * columns));
                asm.advance(&bytes, columns.div_ceil(8));
            };
            asm.repeat(self.columns / UNROLLED, || stretch(UNROLLED));
            stretch(self.columns % UNROLLED);
        });
    }
}
