//! Kernels for tensors of single bits, eight to a byte from the lowest: their products, and making them from floats.

use crate::jit::{Address, Asm, Bits, Comparison, Generator, Relation, Scalar, Vector, WORD};
use crate::memory::DataType;
use crate::runtime::Isa;

/// Bytes of weights after which a byte that counts their mismatches could overflow.
const BYTES_COUNTED: usize = 31;
/// Tables are 16 bytes apart, and a staged nibble is its table's offset divided by this.
const TABLE_SCALE: usize = 8;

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

    /// Adjacent bytes of a column that one step takes.
    pub fn step_bytes(self) -> usize {
        if self == Self::Words { 4 } else { 1 }
    }

    /// Bytes that a staged row has for each byte of bits.
    pub fn expansion(self) -> usize {
        if self == Self::Words { 1 } else { 2 }
    }

    /// Columns whose steps fill a vector.
    pub fn width(self, isa: Isa) -> usize {
        4 * isa.lanes() / self.step_bytes()
    }

    /// The rows and the columns of a tile, for so many columns in all.
    pub fn tile(self, isa: Isa, columns: usize) -> [usize; 2] {
        let (width, rows, most) = if self == Self::Words { (self.width(isa), 4, 4) } else { (self.width(isa), 6, 2) };
        let work = |vectors: usize| columns.div_ceil(vectors * width) * (2 * vectors + 1);
        [rows, (1..=most).min_by_key(|&vectors| work(vectors)).unwrap_or(1) * width]
    }

    /// Writes whole steps of a row as the kernel reads them.
    #[inline]
    pub fn stage(self, bits: &[u8], staged: &mut [u8]) {
        match self {
            Self::Tables => staged.as_chunks_mut().0.iter_mut().zip(bits).for_each(|(pair, byte)| {
                *pair = [(byte & 15) * 2, (byte >> 4) * 2];
            }),
            Self::Words => staged.copy_from_slice(bits),
        }
    }
}

/// `output[row, column] = total - 2 * mismatches`, in f32, for a panel of columns.
///
/// The arguments are the rows, the number of tiles, the staged bits, the output, the panel, the segments, their
/// number, and `total`. A row is a pair of byte offsets, into the bits and the output. So is a segment, into the
/// row and the panel.
#[derive(Clone, Debug, Hash)]
pub struct BitProduct {
    pub counting: Counting,
    pub rows: usize,
    pub columns: usize,
    /// In a segment; at most [`BYTES_COUNTED`].
    pub steps: usize,
    /// Bytes of the panel from step to step, and from one vector of columns to the next.
    pub pitches: [usize; 2],
}

/// Bytes of a row's or a segment's offsets.
const PAIR_BYTES: usize = 2 * WORD;

impl Generator for BitProduct {
    fn emit<'a>(&self, asm: &'a Asm) {
        let tile = asm.variable(asm.argument(0));
        asm.count_down(asm.variable(asm.argument(1)), || {
            let field = |row: usize, index: usize| {
                let value = asm.scalar(tile);
                asm.set(&value, value.at(row * PAIR_BYTES + index * WORD));
                asm.advance(&value, asm.argument(2 + index));
                value
            };
            let finish = |mismatches: &dyn Fn(usize) -> Vector<'a>| {
                let (total, vectors) =
                    (asm.broadcast(DataType::S32, asm.argument(7)), self.columns.div_ceil(asm.lanes()));
                for row in 0..self.rows {
                    let output = field(row, 1);
                    for (vector, first) in (0..self.columns).step_by(asm.lanes()).enumerate() {
                        let result = mismatches(row * vectors + vector).into_float().mul_add(-2.0, &total);
                        result.store(DataType::F32, output.at(4 * first), asm.lanes().min(self.columns - first));
                    }
                }
            };
            let rows = (0..self.rows).map(|row| field(row, 0)).collect();
            let walk = Walk { product: self.clone(), asm, rows, table: asm.scalar(asm.argument(5)) };
            match self.counting {
                Counting::Tables => {
                    let sums = walk.by_tables();
                    finish(&|index| asm.vector(sums[index]));
                }
                Counting::Words => {
                    let sums = walk.by_words();
                    finish(&|index| sums[index].copy());
                }
            }
            asm.advance(tile, self.rows * PAIR_BYTES);
        });
    }
}

/// The way of one tile through the depth.
struct Walk<'a> {
    product: BitProduct,
    asm: &'a Asm,
    rows: Vec<Scalar<'a>>,
    table: Scalar<'a>,
}

impl<'a> Walk<'a> {
    /// Calls `segment` for each of `count`, with where each row's bits start and where the panel's do.
    fn segments(&self, count: &Scalar, segment: impl Fn(&[Address], Address)) {
        let asm = self.asm;
        asm.when(count, Relation::Greater, 0, || {
            asm.count_down(count, || {
                let [offset, weights] = [0, WORD].map(|field| asm.scalar(self.table.at(field)));
                asm.advance(&weights, asm.argument(4));
                segment(&self.rows.iter().map(|row| row.indexed(&offset, 1)).collect::<Vec<_>>(), weights.at(0));
                asm.advance(&self.table, PAIR_BYTES);
            });
        });
    }

    /// Where a step of a vector of columns is.
    fn column(&self, weights: Address, step: usize, vector: usize) -> Address {
        weights + step * self.product.pitches[0] + vector * self.product.pitches[1]
    }

    fn by_words(self) -> Vec<Vector<'a>> {
        let (asm, steps, vectors) = (self.asm, self.product.steps, self.product.columns.div_ceil(self.asm.lanes()));
        let sums: Vec<_> = (0..self.rows.len() * vectors).map(|_| asm.zero()).collect();
        self.segments(&asm.scalar(asm.argument(6)), |rows, weights| {
            for step in 0..steps {
                let columns: Vec<_> =
                    (0..vectors).map(|vector| asm.vector(self.column(weights, step, vector))).collect();
                for (&row, sums) in rows.iter().zip(sums.chunks(vectors)) {
                    let bits = asm.broadcast_bytes(row + 4 * step, 4);
                    sums.iter()
                        .zip(&columns)
                        .for_each(|(sum, column)| sum.accumulate_integers((&bits ^ column).count_bits()));
                }
            }
        });
        sums
    }

    /// Counts in bytes, which are added now and then to vectors of s32 on the stack.
    fn by_tables(self) -> Vec<Address> {
        let (asm, &BitProduct { columns, steps, .. }) = (self.asm, &self.product);
        let (lanes, width) = (asm.lanes(), 4 * asm.lanes());
        let distance = |index: u32| ((index / 16) ^ (index % 16)).count_ones() as u8;
        let words: Vec<u32> =
            (0..64).map(|word| u32::from_le_bytes([0, 1, 2, 3].map(|i| distance(4 * word + i)))).collect();
        let (tables, nibble) = (asm.pointer(asm.constant(&words)), asm.scalar(0));
        let (vectors, wide_vectors) = (columns.div_ceil(width), columns.div_ceil(lanes));
        let sums: Vec<_> = (0..self.rows.len() * wide_vectors).map(|_| asm.stack(width)).collect();
        sums.iter().for_each(|&sum| asm.zero().save(sum));
        let (spilled, remaining, longest) =
            (asm.stack(self.rows.len() * vectors * width), asm.variable(asm.argument(6)), BYTES_COUNTED / steps);
        let top = asm.label();
        asm.bind(top);
        let count = asm.scalar(remaining);
        asm.when(&count, Relation::Greater, longest, || asm.set(&count, longest));
        asm.retreat(remaining, &count);
        let counts: Vec<_> = (0..self.rows.len() * vectors).map(|_| asm.zero()).collect();
        self.segments(&count, |rows, weights| {
            for (step, half) in (0..2 * steps).map(|index| (index / 2, index % 2)) {
                let load = |vector: usize| asm.vector(self.column(weights, step, vector));
                let nibbles = |bytes: Vector<'a>| if half == 0 { bytes } else { bytes >> 4 } & Bits(0x0f0f_0f0f);
                let columns: Vec<_> = (0..vectors).map(load).map(nibbles).collect();
                for (&row, counts) in rows.iter().zip(counts.chunks(vectors)) {
                    nibble.load_byte(row + 2 * step + half);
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
            asm.load_integers(DataType::U8, bytes, lanes).integer_add(sum).save(sum);
        }
        asm.jump_if(remaining, Relation::Greater, 0, top);
        sums
    }
}

/// Turns rows of floats into rows of bits, whose spare bits are clear.
///
/// The arguments are the floats, the bytes, the number of rows, a threshold for each column, and a row of bits to
/// invert, with three bytes to spare. A bit says that the float is above its threshold.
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
        /// The processor's own prefetching stops at the end of a page.
        const AHEAD_BYTES: usize = 4096;
        let [floats, bytes, rows] = [0, 1, 2].map(|index| asm.scalar(asm.argument(index)));
        asm.count_down(&rows, || {
            let [thresholds, flips] = [3, 4].map(|index| asm.scalar(asm.argument(index)));
            let signs = |first: usize, end: usize| {
                // The lanes that are not loaded hold zero, and zero is not above it.
                let load =
                    |pointer: &Scalar| asm.load(DataType::F32, pointer.at(4 * first), asm.lanes().min(end - first));
                let threshold = if self.has_thresholds { load(&thresholds) } else { asm.zero() };
                if first.is_multiple_of(16) {
                    asm.prefetch(floats.at(4 * first + AHEAD_BYTES));
                }
                load(&floats).compare(Comparison::Greater, threshold).bits()
            };
            let stretch = |columns: usize| {
                for first in (0..columns).step_by(asm.lanes().max(8)) {
                    let bits = signs(first, columns);
                    if asm.lanes() == 4 && first + 4 < columns {
                        let upper = signs(first + 4, columns);
                        upper.multiply(16);
                        asm.advance(&bits, &upper);
                    }
                    if self.has_thresholds {
                        bits.flip(flips.at(first / 8));
                    }
                    bits.store_bytes(bytes.at(first / 8), asm.lanes().min(columns - first).div_ceil(8));
                }
                [&floats, &thresholds].into_iter().for_each(|pointer| asm.advance(pointer, 4 * columns));
                [&bytes, &flips].into_iter().for_each(|pointer| asm.advance(pointer, columns.div_ceil(8)));
            };
            asm.repeat(self.columns / UNROLLED, || stretch(UNROLLED));
            stretch(self.columns % UNROLLED);
        });
    }
}
