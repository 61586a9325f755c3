//! Cuts an index space into pieces within which every tensor has plain strides.

use std::cmp::Reverse;

use crate::ensure_served;
use crate::error::Result;
use crate::kernel::map::{DESTINATION, Loop, merged};
use crate::memory::{DataType, MAX_RANK, MemoryDesc, Quantization};
use crate::primitive::Slot;
use crate::primitive::fusion::{Tensor, masked_dims};
use crate::primitive::multiples::least_common_multiple;
use crate::runtime::heap;

/// Bounds the indices that are visited to find a pattern, and the pieces that come of it.
const MOST_LISTED: usize = 1 << 20;
const MOST_PIECES: usize = 1 << 14;

/// Which of a tensor's indices along an axis goes with index `i` of the loop.
#[derive(Clone, Copy, Debug)]
pub enum Indexing {
    /// `i + shift`.
    Shifted(usize),
    /// `extent - 1 - i`.
    Reversed(usize),
    /// `i / size`.
    Grouped(usize),
    /// The axis is a row-major matrix, and the loop walks down its columns.
    Transposed { rows: usize, columns: usize },
    /// Always 0.
    Broadcast,
}

/// A tensor as a loop nest sees it.
#[derive(Clone, Debug)]
pub struct View {
    pub tensor: Tensor,
    pub axes: [Indexing; MAX_RANK],
}

impl From<Tensor> for View {
    /// Broadcasts the axes of one element.
    fn from(tensor: Tensor) -> Self {
        let moves = |axis| tensor.desc.dims().get(axis).is_some_and(|&extent| extent != 1);
        let axes = std::array::from_fn(|axis| if moves(axis) { Indexing::Shifted(0) } else { Indexing::Broadcast });
        Self { tensor, axes }
    }
}

impl View {
    /// An absent tensor, which a map reads as zero everywhere.
    pub fn zeros(data_type: DataType) -> Result<Self> {
        Ok(Tensor { slot: Slot::ABSENT, desc: MemoryDesc::plain(&[1], data_type)? }.into())
    }

    /// The scales or zero points in `slot`, as the elements of a tensor of `dims` share them.
    pub fn quantization(slot: Slot, shape: &Quantization, dims: &[usize]) -> Result<Self> {
        let mut dims = masked_dims(dims, shape.mask);
        let groups = (0..dims.len()).rev().zip(shape.groups.iter().rev());
        let groups: Vec<_> = groups.filter(|&(axis, &size)| dims[axis] != 1 && size != 1).collect();
        groups.iter().for_each(|&(axis, size)| dims[axis] /= size);
        let view = Self::from(Tensor { slot, desc: MemoryDesc::plain(&dims, shape.data_type)? });
        let varying = groups.into_iter().filter(|&(axis, _)| dims[axis] != 1);
        Ok(varying.fold(view, |view, (axis, &size)| view.with(axis, Indexing::Grouped(size))))
    }

    pub fn with(mut self, axis: usize, indexing: Indexing) -> Self {
        self.axes[axis] = indexing;
        self
    }

    fn offset(&self, axis: usize, index: usize) -> isize {
        let index = match self.axes[axis] {
            Indexing::Shifted(shift) => index + shift,
            Indexing::Reversed(extent) => extent - 1 - index,
            Indexing::Grouped(size) => index / size,
            Indexing::Transposed { rows, columns } => index % rows * columns + index / rows,
            Indexing::Broadcast => return 0,
        };
        self.tensor.desc.offset_along(axis, index) as isize
    }

    /// A number of indices that moves the tensor equally far from anywhere along the axis.
    fn period(&self, axis: usize) -> usize {
        match self.axes[axis] {
            Indexing::Shifted(_) | Indexing::Reversed(_) => self.tensor.desc.block(axis),
            Indexing::Grouped(size) => size * self.tensor.desc.block(axis),
            Indexing::Transposed { rows, columns } => rows * columns,
            Indexing::Broadcast => 1,
        }
    }
}

/// Fixed loops, outermost first, that start at an offset in each tensor.
#[derive(Clone, Debug)]
pub struct Piece {
    pub offsets: Vec<isize>,
    pub loops: Vec<Loop>,
}

impl Piece {
    fn distance_to(&self, other: &Self) -> impl Iterator<Item = isize> {
        other.offsets.iter().zip(&self.offsets).map(|(other, own)| other - own)
    }

    fn repeated(mut self, extent: usize, strides: Vec<isize>) -> Self {
        self.loops.insert(0, Loop { extent: Some(extent), strides });
        self
    }
}

/// Replaces each run of equal, evenly spaced pieces by a loop, until there are none.
fn rolled_up(pieces: Vec<Piece>) -> Vec<Piece> {
    let (mut rolled, mut rest) = (Vec::new(), &pieces[..]);
    while let [first, others @ ..] = rest {
        let strides: Vec<isize> = first.distance_to(others.first().unwrap_or(first)).collect();
        let continues = |pair: &&[Piece]| {
            pair[0].loops == pair[1].loops && pair[0].distance_to(&pair[1]).eq(strides.iter().copied())
        };
        let extent = 1 + rest.windows(2).take_while(continues).count();
        rolled.push(if extent == 1 { first.clone() } else { first.clone().repeated(extent, strides) });
        rest = &rest[extent..];
    }
    let has_shrunk = rolled.len() < pieces.len();
    drop(pieces);
    if has_shrunk { rolled_up(rolled) } else { rolled }
}

/// Covers one axis: whole periods of all the tensors in one loop, then the rest.
fn cut_axis(axis: usize, extent: usize, views: &[View]) -> Result<Vec<Piece>> {
    let at = |index| Piece { offsets: views.iter().map(|view| view.offset(axis, index)).collect(), loops: Vec::new() };
    let period = views.iter().map(|view| view.period(axis)).fold(1, least_common_multiple);
    ensure_served!(period.min(extent) <= MOST_LISTED, "a shuffled axis, group or block has over 2^20 positions");
    heap::ensure_room(extent.min(period.saturating_mul(2)), 8 * size_of::<Piece>() + 32 * views.len())?;
    let periods = if extent / period > 1 { extent / period } else { 0 };
    let mut pieces = rolled_up((periods * period..extent).map(at).collect());
    if periods > 0 {
        let repeat = |piece: Piece| piece.repeated(periods, at(0).distance_to(&at(period)).collect());
        pieces.splice(..0, rolled_up((0..period).map(at).collect()).into_iter().map(repeat));
    }
    Ok(pieces)
}

/// Pieces that cover `dims` once, each with its loops in the destination's order.
pub fn cut(dims: &[usize], views: &[View]) -> Result<Vec<Piece>> {
    let mut pieces = vec![Piece { offsets: vec![0; views.len()], loops: Vec::new() }];
    for (axis, &extent) in dims.iter().enumerate() {
        let along = cut_axis(axis, extent, views)?;
        ensure_served!(pieces.len() * along.len() <= MOST_PIECES, "the layouts' blocks meet in over 2^14 ways");
        let join = |outer: &Piece, inner: &Piece| Piece {
            offsets: outer.offsets.iter().zip(&inner.offsets).map(|(outer, inner)| outer + inner).collect(),
            loops: [&outer.loops[..], &inner.loops].concat(),
        };
        pieces = pieces.iter().flat_map(|outer| along.iter().map(move |inner| join(outer, inner))).collect();
    }
    for piece in &mut pieces {
        piece.loops.sort_by_key(|each| Reverse(each.strides[DESTINATION].abs()));
        piece.loops = merged(std::mem::take(&mut piece.loops));
    }
    Ok(pieces)
}
