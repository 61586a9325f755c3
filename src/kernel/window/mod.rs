//! The sliding window: each output combines the inputs under its taps, channel by channel.
//!
//! A kernel knows nothing of strides, dilation or padding. It loops over as many taps as each record says, and along a
//! row it is given the terms of each tile with those in the padding left out. The same tiles therefore serve
//! convolution and pooling in both directions.

mod along;
mod bundles;
mod cursor;
mod finish;
mod overlap;
mod packed;
mod registers;
mod tile;

use crate::jit::{Asm, Generator};
use crate::kernel::epilogue::Epilogue;
use crate::memory::DataType;
use crate::runtime::Isa;
use cursor::Cursor;
use packed::Packed;
pub use packed::input_registers;
use registers::Registers;

/// The places of a kernel's tensors. Operand `n` of a formula is tensor `OPERANDS + n`.
pub const SOURCE: usize = 0;
pub const DESTINATION: usize = 1;
pub const WEIGHTS: usize = 2;
pub const OPERANDS: usize = 3;

/// The axes of a window. The members are the channels of one group of a grouped convolution.
pub const MEMBERS: usize = 0;
pub const DEPTH: usize = 1;
pub const ROWS: usize = 2;
pub const COLUMNS: usize = 3;
pub const AXES: usize = 4;

/// Along one axis, a number for the input, the tap and the output.
pub type Position = [isize; 3];
pub const INPUT: usize = 0;
pub const TAP: usize = 1;
pub const OUTPUT: usize = 2;

pub const MOST_SPANS: usize = 8;

/// The words that a kernel receives.
pub mod argument {
    /// For each of [`super::Window::groups`], how many there are.
    pub const GROUPS: usize = 0;
    /// The first record, and then the end of the last.
    pub const RECORDS: usize = 2;
    /// Room for [`super::Formula::packed_bytes`].
    pub const PACKED_WEIGHTS: usize = 4;
    /// 1 to go down the rows, and -1 to go up.
    pub const DIRECTION: usize = 5;
    /// For each tensor, its address at the first group.
    pub const POINTERS: usize = 6;
}

/// The words that describe rows with the same taps.
pub mod record {
    /// Which of [`super::Window::bands`] covers them.
    pub const BAND: usize = 0;
    /// At least one.
    pub const ROW_TILES: usize = 1;
    /// The bits that a maximum starts from.
    pub const FLOOR: usize = 2;
    /// For each axis, the iterations of its loop over taps.
    pub const TAPS: usize = 3;
    /// For each span, its tiles.
    pub const COLUMN_TILES: usize = TAPS + super::AXES;
    /// For each tensor, the bytes from its address to the first tile's origin.
    pub const OFFSETS: usize = COLUMN_TILES + super::MOST_SPANS;
}

/// The number of a tap is the address of its weight, which is never read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Operation {
    /// The sum of `(source - zero_points) * weights`.
    Products { zero_points: Option<usize> },
    #[default]
    Sum,
    /// With `indices`, that operand receives the number of the first tap that holds the maximum.
    Maximum { indices: Option<usize> },
    /// The sum of the inputs whose `indices` equal the number of their tap.
    Route { indices: usize },
    /// Adds `source * destination` over all tiles to the f32 weights, and the destination alone to `totals`.
    Correlate { totals: usize },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    /// A maximum may lose a NaN, but then raises the processor's flag for an invalid operation.
    #[default]
    Float,
    /// A maximum keeps a NaN, at three times the cost.
    CarefulFloat,
    Integer,
    /// Products of 8-bit integers, four taps or members at a time. Needs VNNI, 16 lanes, and zero points of the
    /// source's type; with [`Mixing`], only one.
    Quads,
    /// Products of bf16, two members at a time. Needs bf16 instructions, 16 lanes and [`Mixing`].
    Pairs,
    /// The maximum of 8-bit integers, four to a lane.
    Bytes,
}

/// Each lane takes its input from every lane of its group in turn, as the loop over members goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mixing {
    /// Lanes in a group.
    pub width: usize,
    /// The operand that has, for each member, the selectors of its lanes.
    pub selectors: usize,
}

/// The lanes are f32 pixels of a row rather than channels. Only the inputs inside the image are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Along {
    pub pitch: Pitch,
    /// The operand that lies as a row of the source does, and is zero outside the image. It multiplies each input of a
    /// sum that has multipliers.
    pub inside: usize,
}

/// How a row's inputs go with its lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pitch {
    One,
    Two,
    /// Two lanes take each input, with adjacent taps. For each member, the operand names every lane's input, or the
    /// last one, which is zero. Needs 16 lanes.
    Half {
        selectors: usize,
        starts_odd: bool,
    },
}

impl Pitch {
    /// How many vectors of inputs make one vector of outputs.
    pub fn vectors(self) -> usize {
        1 + usize::from(self == Self::Two)
    }
}

/// What a window computes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Formula {
    pub operation: Operation,
    pub arithmetic: Arithmetic,
    /// The sums are whole numbers, which nothing may round before they are complete.
    pub keeps_whole_numbers: bool,
    /// For groups of several channels within a vector.
    pub mixing: Option<Mixing>,
    pub along: Option<Along>,
    /// Operands that multiply each input of a sum.
    pub multipliers: Vec<usize>,
    /// Operands whose product divides each result, before the epilogue.
    pub divisors: Vec<usize>,
    pub epilogue: Epilogue,
    /// The bits of the maximum of no inputs.
    pub lowest: u32,
    /// For a sum or a maximum: outputs share what their windows have in common. A tile holds a register for each input.
    pub overlaps: bool,
}

/// A tile along a row.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// Each input that a tap brings to an output, counted from the tile's origin.
    pub terms: Vec<Position>,
    /// Those without terms included.
    pub outputs: Vec<isize>,
    /// From this tile's origin to the next one's.
    pub advance: Position,
}

/// Distances are in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    pub data_type: DataType,
    /// A last vector is whole, and its lanes without a channel are written as zero.
    pub is_padded: bool,
    pub lane_step: isize,
    /// From the start of a group to each of its vectors.
    pub vectors: Vec<isize>,
    pub group_step: isize,
    pub steps: [Position; AXES],
}

/// Tiles of one height.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Band {
    /// For each axis whose taps are looped over, the move from one tap to the next.
    pub tap_steps: [Option<Position>; AXES],
    /// Rows in a tile.
    pub rows: usize,
    /// From one tile of rows to the next.
    pub row_advance: Position,
    /// From left to right.
    pub spans: Vec<Span>,
}

/// Loops over groups of channels, records, tiles of rows and tiles of columns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub formula: Formula,
    pub tensors: Vec<Tensor>,
    /// Channels in a vector.
    pub lanes: usize,
    /// Channels in a whole group, and in the one after those. Either may be none.
    pub groups: [usize; 2],
    /// From one row of a tile to the next.
    pub row_step: Position,
    pub bands: Vec<Band>,
    /// Whole vectors of the f32 destination are aligned, and are written past the caches.
    pub streams: bool,
    /// Each tile prefetches the inputs that lie so many bytes on from its own.
    pub lead: Option<isize>,
}

/// The bytes that a move adds to an address.
#[inline]
pub fn distance(steps: Position, along: Position) -> isize {
    (0..3).fold(0, |sum: isize, side| sum.wrapping_add(steps[side].wrapping_mul(along[side])))
}

impl Operation {
    /// Whether each tap has a weight or a number, which a kernel keeps in a register while it needs it.
    pub fn has_factors(self) -> bool {
        !matches!(self, Self::Sum | Self::Maximum { indices: None })
    }

    pub fn correlates(self) -> bool {
        matches!(self, Self::Correlate { .. })
    }
}

impl Arithmetic {
    /// Whether inputs and weights are multiplied in their own types, several to a lane.
    pub fn is_packed(self) -> bool {
        matches!(self, Self::Quads | Self::Pairs)
    }

    /// Whether the sums are s32.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Integer | Self::Quads)
    }
}

impl Formula {
    /// Room for the weights of a group, of so many vectors and taps, in the form that the products take.
    pub fn packed_bytes(&self, vectors: usize, taps: usize) -> usize {
        // A tap is in two bundles at most.
        usize::from(self.arithmetic.is_packed()) * 2 * taps * vectors * 64
    }

    /// Vector registers that taking in one input needs, besides the sums and the factors.
    pub fn working_registers(&self, isa: Isa) -> usize {
        let for_product = usize::from(isa == Isa::Sse41 || self.arithmetic == Arithmetic::Integer);
        let for_product = for_product + usize::from(self.mixing.is_some());
        match self.operation {
            _ if self.along.is_some() => {
                4 + 2 * usize::from(isa < Isa::Avx512 || matches!(self.operation, Operation::Route { .. }))
            }
            Operation::Products { zero_points } => 1 + for_product + usize::from(zero_points.is_some()),
            Operation::Correlate { .. } => 1 + for_product,
            Operation::Sum | Operation::Maximum { indices: None } => 2,
            Operation::Maximum { .. } | Operation::Route { .. } => 3,
        }
    }
}

impl Generator for Window {
    fn emit(&self, asm: &Asm) {
        let registers = Registers::new(asm, self);
        let words = if self.formula.arithmetic == Arithmetic::Bytes { self.lanes / 4 } else { self.lanes };
        for (kind, &channels) in self.groups.iter().enumerate().filter(|(_, channels)| **channels > 0) {
            let band = |band| rows(&Cursor { asm, window: self, band, channels, registers: &registers });
            registers.advance(asm.argument(argument::GROUPS + kind), &|tensor| tensor.group_step, &mut || {
                asm.narrowed(words, || registers.each_record(band));
            });
        }
        if self.streams {
            asm.fence();
        }
    }
}

/// Emits the loops over the tiles of a record.
fn rows(cursor: &Cursor) {
    let Cursor { window, band, registers, .. } = *cursor;
    let image = |tile: &mut dyn FnMut(&Span)| {
        let row_advance = |tensor: &Tensor| distance(tensor.steps[ROWS], band.row_advance);
        registers.each_row(&row_advance, &mut || {
            registers.returning(&|tensor| tensor.steps[COLUMNS][INPUT] | tensor.steps[COLUMNS][OUTPUT], &mut || {
                for (index, span) in band.spans.iter().enumerate() {
                    let advance = |tensor: &Tensor| distance(tensor.steps[COLUMNS], span.advance);
                    registers.advance(registers.word(record::COLUMN_TILES + index), &advance, &mut || tile(span));
                }
            });
        });
    };
    if let Operation::Correlate { totals } = window.formula.operation {
        return tile::correlate(cursor, totals, image);
    }
    let packed = window.formula.arithmetic.is_packed().then(|| Packed::new(cursor));
    image(&mut |span| {
        window.lead.inspect(|&lead| cursor.prefetch(span, lead));
        tile::combine(cursor, span, packed.as_ref());
    });
}
