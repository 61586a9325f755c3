//! Formulas that sweep over rows, fold each row into a few values, and go on from those.
//!
//! A row is the set of elements that differ only along the reduced axes, wherever they lie in memory. A [`Formula`] is
//! written once against a [`Tile`] of rows, and serves rows along the vectors, across them, or shared between threads.

mod arrays;
mod cover;
mod lanes;
mod shape;
mod sweep;
mod tile;
mod walk;

use std::hash::Hash;

use crate::error::Result;
use crate::jit::{Asm, Bits, Generator, Kernel, Operand, Vector};
use crate::runtime::Isa;
pub use cover::Cover;
pub use lanes::Lanes;
pub use shape::{Axis, Shape, volume};
pub use tile::{Tile, Value};

/// The tensor whose order in memory the loops follow.
pub const LEADER: usize = 0;
/// The most values that one sweep folds.
const MOST_FOLDS: usize = 2;

/// What a kernel addresses besides a formula's tensors, numbered from the last of those on.
#[derive(Clone, Copy)]
pub enum Extra {
    /// A thread's own memory, with an f32 for each element of a tile.
    Stash,
    /// What the first slice of a tile's rows folded to. Those of the other slices follow.
    Partials,
    /// The same for this slice.
    OwnPartials,
    /// Not an address but the number of this slice, in steps of four.
    Slice,
}

impl Extra {
    pub const COUNT: usize = 4;
}

/// What planning needs to know of a formula.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Outline {
    /// Calls of [`Tile::fold`].
    pub folds: usize,
    /// Whether a [`Tile::sweep`] follows them.
    pub sweeps: bool,
    /// Whether it would use a stash.
    pub stashes: bool,
    /// The tensors that it writes.
    pub outputs: &'static [usize],
    /// The tensors before the epilogue's operands. A sweep reads none of these that is constant along the rows.
    pub own_tensors: usize,
    /// Vector instructions for each vector of elements, roughly.
    pub cost: usize,
}

pub trait Formula: Clone + Hash + Send + Sync + 'static {
    fn outline(&self) -> Outline;

    fn emit<'a>(&self, tile: &Tile<'a>);
}

/// A way to combine the elements of a row, in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum,
    IntegerSum,
    Product,
    /// A maximum that may lose a NaN.
    Greatest,
    Maximum,
    Minimum,
}

impl Fold {
    fn identity(self) -> Bits {
        Bits(f32::to_bits(match self {
            Self::Sum | Self::IntegerSum => 0.0,
            Self::Product => 1.0,
            Self::Greatest | Self::Maximum => f32::NEG_INFINITY,
            Self::Minimum => f32::INFINITY,
        }))
    }

    /// Whether it takes several instructions, so that interleaved streams cannot share a total.
    fn watches_nan(self) -> bool {
        matches!(self, Self::Maximum | Self::Minimum)
    }

    fn start(self, asm: &Asm) -> Vector<'_> {
        if self.identity().0 == 0 { asm.zero() } else { asm.vector(self.identity()) }
    }

    /// The result is in `total`'s register.
    fn apply(self, total: Vector<'_>, value: impl Operand) -> Vector<'_> {
        match self {
            Self::Sum => total + value,
            Self::IntegerSum => total.integer_add(value),
            Self::Product => total * value,
            Self::Greatest => total.max(value),
            Self::Maximum => total.max_or_nan(value),
            Self::Minimum => total.min_or_nan(value),
        }
    }
}

#[derive(Hash)]
struct Program<F> {
    formula: F,
    shape: Shape,
    stage: Option<usize>,
}

impl<F: Formula> Generator for Program<F> {
    fn emit(&self, asm: &Asm) {
        Tile::each(asm, &self.shape, self.stage, |tile| self.formula.emit(tile));
    }
}

/// Generates a formula for a run of tiles. The kernel's arguments are the number of tiles, at least one, and then the
/// address of the first tile in each tensor and each [`Extra`].
///
/// Rows that are cut into slices need a kernel for each `stage` from 0 to [`Outline::folds`], run in turn.
pub fn generate(isa: Isa, formula: &impl Formula, shape: &Shape, stage: Option<usize>) -> Result<Kernel> {
    Kernel::new(isa, &Program { formula: formula.clone(), shape: shape.clone(), stage })
}
