//! The sliding window: each output combines the inputs under its taps, channel by channel.
//!
//! A kernel knows nothing of strides, dilation or padding. It loops over as many taps as each call says, and along a
//! row it is given the terms of each tile with those in the padding left out. The same tiles therefore serve
//! convolution and pooling in both directions.

mod cursor;
mod finish;
mod packed;
mod tile;

use crate::jit::{Asm, Generator};
use crate::kernel::epilogue::Epilogue;
use crate::memory::DataType;
use crate::runtime::Isa;
use cursor::Cursor;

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
    /// Groups of channels: at least one.
    pub const GROUPS: usize = 0;
    /// At least one.
    pub const ROW_TILES: usize = 1;
    /// The bits that a maximum starts from.
    pub const FLOOR: usize = 2;
    /// For each axis, the iterations of its loop over taps.
    pub const TAPS: usize = 3;
    /// For each span, its tiles.
    pub const COLUMN_TILES: usize = TAPS + super::AXES;
    /// For each tensor, its address at the first group and the first tile's origin.
    pub const POINTERS: usize = COLUMN_TILES + super::MOST_SPANS;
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

/// What a window computes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Formula {
    pub operation: Operation,
    pub arithmetic: Arithmetic,
    /// The sums are whole numbers, which nothing may round before they are complete.
    pub keeps_whole_numbers: bool,
    /// For groups of several channels within a vector.
    pub mixing: Option<Mixing>,
    /// Operands that multiply each input of a sum.
    pub multipliers: Vec<usize>,
    /// Operands whose product divides each result, before the epilogue.
    pub divisors: Vec<usize>,
    pub epilogue: Epilogue,
    /// The bits of the maximum of no inputs.
    pub lowest: u32,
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
    pub lane_step: isize,
    /// From the start of a group to each of its vectors.
    pub vectors: Vec<isize>,
    pub group_step: isize,
    pub steps: [Position; AXES],
}

/// Loops over tiles of rows, tiles of columns and groups of channels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub formula: Formula,
    pub tensors: Vec<Tensor>,
    /// Channels in a vector.
    pub lanes: usize,
    /// Channels in a group.
    pub channels: usize,
    /// For each axis whose taps are looped over, the move from one tap to the next.
    pub tap_steps: [Option<Position>; AXES],
    /// Rows in a tile.
    pub rows: usize,
    /// From one row of a tile to the next.
    pub row_step: Position,
    /// From one tile of rows to the next.
    pub row_advance: Position,
    /// The loop over groups is outside those over tiles, rather than inside.
    pub groups_outside: bool,
    /// From left to right.
    pub spans: Vec<Span>,
    /// Tensors with channels last whose next rows [`Operation::Correlate`] fetches, in the order of their addresses.
    pub fetched: Vec<usize>,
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
    /// Vector registers that taking in one input needs, besides the sums and the factors.
    pub fn working_registers(&self, isa: Isa) -> usize {
        let for_product = usize::from(isa == Isa::Sse41 || self.arithmetic == Arithmetic::Integer);
        let for_product = for_product + usize::from(self.mixing.is_some());
        match self.operation {
            Operation::Products { zero_points } => 1 + for_product + usize::from(zero_points.is_some()),
            Operation::Correlate { .. } => 1 + for_product,
            Operation::Sum | Operation::Maximum { indices: None } => 2,
            Operation::Maximum { .. } | Operation::Route { .. } => 3,
        }
    }
}

impl Generator for Window {
    fn emit(&self, asm: &Asm) {
        let cursor = Cursor::new(asm, self);
        let groups = |body: &mut dyn FnMut()| cursor.walk(argument::GROUPS, &|tensor| tensor.group_step, body);
        let image = |tile: &mut dyn FnMut(&Span)| {
            let row_advance = |tensor: &Tensor| distance(tensor.steps[ROWS], self.row_advance);
            cursor.walk(argument::ROW_TILES, &row_advance, &mut || {
                cursor.returning(&|tensor| tensor.steps[COLUMNS][INPUT] | tensor.steps[COLUMNS][OUTPUT], &mut || {
                    for (index, span) in self.spans.iter().enumerate() {
                        let advance = |tensor: &Tensor| distance(tensor.steps[COLUMNS], span.advance);
                        cursor.advance(argument::COLUMN_TILES + index, &advance, &mut || tile(span));
                    }
                });
            });
        };
        let words = if self.formula.arithmetic == Arithmetic::Bytes { self.lanes / 4 } else { self.lanes };
        asm.narrowed(words, || match self.formula.operation {
            Operation::Correlate { totals } => {
                let streams: Vec<_> = self.fetched.iter().map(|&tensor| cursor.stream(tensor)).collect();
                let image = |tile: &mut dyn FnMut(&Span)| {
                    image(&mut |span| {
                        streams.iter().for_each(|stream| stream.fetch(asm, self, span));
                        tile(span);
                    });
                };
                groups(&mut || tile::correlate(&cursor, totals, image));
            }
            _ if self.groups_outside => groups(&mut || image(&mut |span| tile::combine(&cursor, span))),
            _ => image(&mut |span| groups(&mut || tile::combine(&cursor, span))),
        });
    }
}
