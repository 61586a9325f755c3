//! The batch-reduce GEMM: `output[row, column] = epilogue(sum over taps and depth of left[row] * right[column])`.
//!
//! A tile of rows by columns stays in registers. Each step of the depth broadcasts 32 bits of `left` for every row and
//! loads 32 bits of `right` for every column. Rows may be anywhere in memory, since a [`Tiles`] table lists them, so
//! a row can be a pixel, an output channel or a row of a matrix. Taps are pairs of offsets into the two inputs.

mod generator;
mod product;
pub mod thin;
mod tiles;

pub use tiles::{Offsets, RowRun, Tap, Tiles};

use super::epilogue::Epilogue;
use crate::jit::{Kernel, WORD};
use crate::memory::{DataType, MAX_POST_OPS};
use crate::runtime::{Isa, LINE_BYTES};

/// The most rows in a tile: each takes a general register.
pub const MAX_ROWS: usize = 8;
/// The output, two operands for each post-op, and bias, scales and zero points.
pub const MAX_STREAMS: usize = 1 + 2 * MAX_POST_OPS + 7;

/// Cycles to start and end a tile, besides its epilogue.
pub const TILE_CYCLES: f64 = 14.0;
/// Cycles for one call of a kernel.
pub const CALL_CYCLES: f64 = 55.0;

/// What one step multiplies and adds in each lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Product {
    /// An f32 of `left` by a value of `right`, converted on loading.
    #[default]
    Float,
    Bf16Pairs,
    /// Two s16 of `left` by two s8 or s16 of `right`, exactly, into an s32.
    WordPairs,
    /// Four s16 of `left` by four s8 of `right`, exactly, into an s32.
    WordQuads,
    /// Four u8 of `left` by four s8 of `right`, into an s32. Without VNNI, pairs of products must fit 16 bits.
    ByteQuads,
}

impl Product {
    /// The fastest exact product for these types. `shifted` says that zero points are subtracted from `left`.
    pub fn choose(isa: Isa, left: DataType, right: DataType, shifted: bool) -> Self {
        match (left, right) {
            (DataType::U8, DataType::S8) if isa >= Isa::Avx512Vnni && !shifted => Self::ByteQuads,
            (DataType::U8 | DataType::S8, _) if right.is_integer() => Self::WordPairs,
            (DataType::Bf16, DataType::Bf16) if isa >= Isa::Avx512Bf16 => Self::Bf16Pairs,
            _ => Self::Float,
        }
    }

    pub fn left_type(self) -> DataType {
        match self {
            Self::Float => DataType::F32,
            Self::Bf16Pairs => DataType::Bf16,
            Self::WordPairs | Self::WordQuads => DataType::S16,
            Self::ByteQuads => DataType::U8,
        }
    }

    /// Adjacent elements of the depth that one step takes.
    pub fn pack(self) -> usize {
        if self == Self::WordQuads { 4 } else { 4 / self.left_type().size() }
    }

    /// The most rows that fit in registers beside `vectors` vectors of columns; 0 if none does.
    pub fn most_rows(self, isa: Isa, vectors: usize) -> usize {
        let unfused = isa == Isa::Sse41 || self.is_integer() && isa < Isa::Avx512Vnni;
        let fits = |rows: usize| rows * vectors + rows.min(vectors) + 1 + usize::from(unfused) <= isa.registers();
        (1..=MAX_ROWS).take_while(|&rows| fits(rows)).count()
    }

    /// Cycles for one step of a tile, on a core with two multipliers and two load ports.
    pub fn step_cycles(self, rows: usize, vectors: usize) -> f64 {
        let latency = if matches!(self, Self::WordPairs | Self::WordQuads) { 1.0 } else { 4.0 };
        let (products, loads) = ((rows * vectors) as f64, (rows + vectors) as f64);
        // Loads that just keep up with the multipliers still stall them now and then.
        (products / 2.0).max(loads / 2.0).max(latency) + 0.04 * loads
    }
}

/// The steps to unroll for a depth of `steps`: enough to hide the loop, and if possible with none left over.
pub fn unrolled(steps: usize) -> usize {
    match steps {
        ..=9 => steps.max(1),
        _ => (4..=7).find(|&block| steps.is_multiple_of(block)).unwrap_or(4),
    }
}

/// Bytes that an input moves from one step of the depth to the next, and from one block of steps to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Walk {
    pub step: usize,
    pub block: usize,
}

impl Walk {
    pub fn even(step: usize, steps_in_block: usize) -> Self {
        Self { step, block: step * steps_in_block }
    }

    /// The [`Gemm::lines_ahead`] with which so many tiles cover this walk. More than two would hold up the products.
    pub fn lines_for_each(self, tiles: usize) -> usize {
        self.block.div_ceil(LINE_BYTES * tiles).min(2)
    }
}

/// Whether tiles can use lines faster than the processor fetches them unasked. With vectors narrower than a line they
/// cannot, and asking for lines that come in order only holds them up.
pub fn outruns_fetching(isa: Isa) -> bool {
    isa.lanes() * size_of::<f32>() >= LINE_BYTES
}

/// A tensor that the end of a tile reads or writes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stream {
    pub data_type: DataType,
    /// Which of the table's [`Offsets`] places its rows, from 1; `None` if all rows are the same.
    pub row_map: Option<usize>,
    /// Elements from the start of a row to each column.
    pub columns: Vec<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Gemm {
    pub product: Product,
    pub rows: usize,
    pub columns: usize,
    /// Steps that are unrolled.
    pub block: usize,
    pub left: Walk,
    pub right: Walk,
    pub right_type: DataType,
    /// Bytes from the start of a step to each vector of columns.
    pub right_vectors: Vec<usize>,
    /// Whole vectors of `right` may be read, past the last column.
    pub right_is_padded: bool,
    /// Without taps, the inputs are read at their pointers.
    pub has_taps: bool,
    /// A row that does not need one of its tile's taps reads [`Call::zeros`] instead.
    pub has_zeros: bool,
    /// The depth need not be a whole number of blocks.
    pub has_tail: bool,
    /// Bytes by which the rows of `left`, a step long at least, fall short of a last step. That is not counted in
    /// [`Call::depth`], and is taken by the call that does not suspend.
    pub shortfall: usize,
    /// The depth is one block, whatever [`Call::depth`] says.
    pub is_one_block: bool,
    /// Sums may start from, and end in, [`Call::partials`].
    pub has_partials: bool,
    /// Lines to fetch with each block, [`Call::ahead`] bytes beyond it. Each tile takes the lines after the last one's.
    pub lines_ahead: usize,
    /// As `lines_ahead`, with each step, from the end of its columns on: those of the batch's next member.
    pub lines_across: usize,
    /// The rows of each tile are adjacent in the output, which is written a few rows at a time.
    pub rows_adjoin: bool,
    /// Fetch a tile's output while its sums are computed.
    pub fetches_output: bool,
    /// Integer sums stay so while it adds s32 operands, and to the end if the output is s32 too.
    pub epilogue: Epilogue,
    /// The output, whose row map is 1, and then the epilogue's operands.
    pub streams: Vec<Stream>,
    /// Bytes that `left`, `right` and each stream move for each member of [`Call::batch`]; empty for no batch.
    pub batch_steps: Vec<usize>,
}

/// A kernel's arguments.
#[repr(C)]
pub struct Call {
    tiles: *const isize,
    tiles_end: *const isize,
    taps: *const Tap,
    /// Bytes from a tap to its absences.
    absences: usize,
    pub left: *const u8,
    pub right: *const u8,
    /// As long as a row of `left`.
    pub zeros: *const u8,
    /// Steps.
    pub depth: usize,
    /// How often to go through the tiles, at least once, if the kernel has [`Gemm::batch_steps`].
    pub batch: usize,
    /// Room for the whole vectors of every tile, in order.
    pub partials: *mut u8,
    /// How many sets of partial sums to start from: usually 0 or 1.
    pub resume: usize,
    /// Bytes between those sets.
    pub partials_stride: usize,
    /// If not 0, the sums are left in the first set of `partials` and the output is not touched.
    pub suspend: usize,
    /// Bytes from `right` to that of a later call, which need not be valid.
    pub ahead: isize,
    /// For each of [`Gemm::streams`].
    pub streams: [*mut u8; MAX_STREAMS],
}

impl Default for Call {
    fn default() -> Self {
        // SAFETY: every field is an integer or a raw pointer.
        unsafe { std::mem::zeroed() }
    }
}

impl Call {
    /// Computes every tile of `tiles`.
    ///
    /// # Safety
    /// `kernel` comes from a [`Gemm`] of `tiles.rows` rows, and every address that the two describe is valid.
    #[inline]
    pub unsafe fn run(&mut self, kernel: &Kernel, tiles: &Tiles) {
        self.taps = tiles.taps.as_ptr();
        self.absences = tiles.absences.as_ptr().addr().wrapping_sub(self.taps.addr());
        // SAFETY: the caller's contract.
        unsafe { self.run_records(kernel, &tiles.records) }
    }

    /// Computes `count` tiles, at least one, of a table from [`Tiles::line`], however many that was made for.
    /// All have the same `taps`, if the kernel takes any.
    ///
    /// # Safety
    /// As for [`Self::run`].
    #[inline]
    pub unsafe fn run_line(&mut self, kernel: &Kernel, tiles: &Tiles, count: usize, taps: &[Tap]) {
        let mut record = arrayvec::ArrayVec::<isize, { tiles::record::step(MAX_ROWS, 1 + MAX_STREAMS) }>::new();
        record.try_extend_from_slice(&tiles.records).expect("a line is one record");
        (record[tiles::record::REPEATS], record[tiles::record::TAPS_END]) =
            (count as isize, size_of_val(taps) as isize);
        self.taps = taps.as_ptr();
        // SAFETY: the caller's contract.
        unsafe { self.run_records(kernel, &record) }
    }

    /// # Safety
    /// As for [`Self::run`], with the taps in place.
    #[inline]
    unsafe fn run_records(&mut self, kernel: &Kernel, records: &[isize]) {
        std::ops::Range { start: self.tiles, end: self.tiles_end } = records.as_ptr_range();
        let words = size_of::<Self>() / WORD;
        // SAFETY: the caller's contract; `Self` is an array of words.
        unsafe { kernel.run(std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), words)) }
    }
}
