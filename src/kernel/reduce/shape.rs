//! A tile's geometry, from which its kernel follows.

use super::{Extra, MOST_FOLDS, Outline};
use crate::memory::DataType;
use crate::runtime::LINE_BYTES;
use Arrangement::{Across, Along};

/// Floats in a cache line.
pub const LINE: usize = LINE_BYTES / size_of::<f32>();
/// Lanes that a row along the vectors leaves its total in, and the columns of one transposition.
pub const QUARTER: usize = 4;

#[derive(Clone, Debug, Hash)]
pub struct Axis {
    pub extent: usize,
    /// In elements, for each tensor and, within a [`super::Cover`], each [`Extra`].
    pub strides: Vec<isize>,
}

pub fn volume(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.extent).product()
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Arrangement {
    /// A vector holds elements of one row. The first `outer` reduced axes run around the rows.
    Along { outer: usize },
    /// A vector holds several rows: `width` elements of each, end to end, for `copies` steps of the last reduced axis.
    Across { width: usize, copies: usize },
}

/// The rows are cut along a reduced axis, into `count` slices of `length` steps but for the last.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Slices {
    pub axis: usize,
    pub length: usize,
    pub count: usize,
}

#[derive(Clone, Debug, Hash)]
pub struct Shape {
    /// Of the tensors and the extras; undefined for one that is absent.
    pub types: Vec<DataType>,
    pub(super) outline: Outline,
    pub(super) arrangement: Arrangement,
    /// The rows of one tile.
    pub(super) rows: Axis,
    /// Outermost first, without the axis that makes an arrangement's `width`.
    pub(super) reduced: Vec<Axis>,
    /// From one lane to the next.
    pub(super) lane_strides: Vec<isize>,
    /// From one tile to the next.
    pub(super) tile_strides: Vec<isize>,
    /// The tensors whose short rows are turned, on the stack, to lie across the vectors.
    pub(super) transposed: Vec<usize>,
    /// The inputs whose next tile, and the outputs whose current one, is worth asking for early.
    pub(super) prefetched: Vec<usize>,
    /// An output that would not stay in the caches, and whose runs start on a line if the first does.
    pub(super) streamed: Option<usize>,
    /// Vectors in one step of a sweep.
    pub(super) unroll: usize,
    /// Elements in a row.
    pub(super) count: usize,
    pub(super) slices: Option<Slices>,
}

impl Shape {
    pub fn extra(&self, extra: Extra) -> usize {
        self.types.len() - Extra::COUNT + extra as usize
    }

    /// Floats that one fold of one slice leaves in the partials.
    pub(super) fn partial_floats(&self) -> usize {
        self.rows.extent.next_multiple_of(LINE)
    }

    pub(super) fn slice_floats(&self) -> usize {
        self.partial_floats() * MOST_FOLDS * self.outline.folds
    }

    pub(super) fn is_copied(&self) -> bool {
        self.copies() > 1
    }

    /// Whether every lane of a strip counts towards some row.
    pub(super) fn folds_lanes(&self) -> bool {
        !matches!(self.arrangement, Across { copies: 1, .. })
    }

    /// Floats that an array has for each row.
    pub(super) fn width(&self) -> usize {
        match self.arrangement {
            Along { .. } => QUARTER,
            Across { width, .. } => width,
        }
    }

    pub(super) fn copies(&self) -> usize {
        if let Across { copies, .. } = self.arrangement { copies } else { 1 }
    }

    /// Floats in an array that has a place for each lane of a step: the rows end to end.
    pub(super) fn line(&self) -> usize {
        self.rows.extent * self.width() * self.copies()
    }
}
