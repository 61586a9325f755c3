//! `destination = epilogue(source)` over a nest of loops, in which each tensor has its own type and strides.
//!
//! The tensors are numbered: [`DESTINATION`], [`SOURCE`], then the epilogue's operands from [`FIRST_OPERAND`].

mod emit;
mod tile;
mod words;

use std::cmp::Reverse;

use super::epilogue::Epilogue;
use crate::error::Result;
use crate::jit::Kernel;
use crate::memory::DataType;
use crate::runtime::{Isa, LINE_BYTES};
use emit::{Count, Program, Stride};
use tile::Tile;

pub const DESTINATION: usize = 0;
pub const SOURCE: usize = 1;
pub const FIRST_OPERAND: usize = 2;
pub const LINE_BITS: usize = 8 * LINE_BYTES;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    /// `None` if it is given at each call, where it may be zero.
    pub extent: Option<usize>,
    /// In elements, for each tensor; zero broadcasts.
    pub strides: Vec<isize>,
}

/// Drops loops of one iteration, and joins each fixed loop to the one around it where no tensor can tell.
pub fn merged(loops: impl IntoIterator<Item = Loop>) -> Vec<Loop> {
    let mut merged: Vec<Loop> = Vec::new();
    for inner in loops.into_iter().filter(|inner| inner.extent != Some(1)) {
        match (merged.last_mut(), inner.extent) {
            (Some(Loop { extent: Some(outer), strides }), Some(extent))
                if strides.iter().zip(&inner.strides).all(|(&outer, &inner)| outer == inner * extent as isize) =>
            {
                (*outer, *strides) = (*outer * extent, inner.strides);
            }
            _ => merged.push(inner),
        }
    }
    merged
}

/// What a caller may know of its calls, which makes the code shorter or faster.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    pub share: Option<Share>,
    /// Writes past the caches. Needs [`can_stream`], and a destination that starts on a cache line.
    pub streams: bool,
}

/// The one extent that is given at each call is a multiple of `grain`, a power of two, or `rest` more than one.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub grain: usize,
    pub rest: usize,
    pub typical: usize,
}

/// Whether every run of the destination starts on a cache line if the first does, and is long.
pub fn can_stream(destination: DataType, loops: &[Loop]) -> bool {
    let starts_lines =
        |each: &Loop| (each.strides[DESTINATION].unsigned_abs() * destination.bits()).is_multiple_of(LINE_BITS);
    let [outer @ .., inner] = loops else { return false };
    let is_long = inner.extent.is_some_and(|extent| extent * destination.bits() >= 4 * LINE_BITS);
    inner.strides[DESTINATION] == 1 && is_long && outer.iter().all(starts_lines)
}

/// A generated loop nest.
#[derive(Clone)]
pub struct Map {
    kernel: Kernel,
    /// The extents and byte strides of the outer loops. Keeping them out of the code lets problems share it.
    table: Vec<isize>,
}

impl Map {
    /// `loops` run outermost first. Without an epilogue, a copy within one type keeps every bit.
    ///
    /// A tensor of 4-bit elements has one loop of stride 1, whose extent is even unless it is the only loop, and even
    /// strides elsewhere. Among the operands, only the destination's twin may be one.
    pub fn new(isa: Isa, types: &[DataType], loops: &[Loop], epilogue: &Epilogue) -> Result<Self> {
        Self::with_hints(isa, types, loops, epilogue, Hints::default())
    }

    pub fn with_hints(isa: Isa, types: &[DataType], loops: &[Loop], epilogue: &Epilogue, hints: Hints) -> Result<Self> {
        let (mut types, mut loops) = (types.to_vec(), merged(loops.iter().cloned()));
        let fields = (types.len() == FIRST_OPERAND && epilogue.0.is_empty() && !hints.streams)
            .then(|| words::in_words(&mut types, &mut loops))
            .flatten();
        if loops.is_empty() {
            loops.push(Loop { extent: Some(1), strides: vec![1; types.len()] });
        }
        let tile = Tile::choose(isa, &types, &loops, epilogue, hints);
        let innermost = tile.levels.last().map(|level| level.axis);
        let (mut table, mut given) = (Vec::new(), 0..);
        let mut tabulate = |value: isize| {
            table.push(value);
            table.len() - 1
        };
        let mut describe = |(axis, Loop { extent, strides }): (usize, &Loop)| {
            let in_code = tile.spans(axis) || Some(axis) == innermost;
            let count = match *extent {
                None => Count::Given(given.next().unwrap_or_default()),
                Some(extent) if in_code => Count::Fixed(extent),
                Some(extent) => Count::Table(tabulate(extent as isize)),
            };
            let stride = |(&stride, data_type): (&isize, &DataType)| match stride {
                _ if in_code || stride == 0 => Stride::Fixed(stride),
                _ => Stride::Table(tabulate(bytes(*data_type, stride))),
            };
            (count, strides.iter().zip(&types).map(stride).collect())
        };
        let loops = loops.iter().enumerate().map(&mut describe).collect();
        let (grain, rest) = hints.share.map_or((1, 0), |share| (share.grain, share.rest));
        let (epilogue, streams) = (epilogue.clone(), hints.streams);
        let program = Program { types, loops, tile, epilogue, grain, rest, streams, fields };
        Ok(Self { kernel: Kernel::new(isa, &program)?, table })
    }

    /// # Safety
    /// `tensors` holds the address of each tensor's first element, and `extents` a value for each loop without one, in
    /// order. Every element that the loops reach is valid; the destination's are distinct, and alias another tensor's
    /// only in the same iteration.
    #[inline]
    pub unsafe fn run(&self, tensors: &[usize], extents: &[usize]) {
        // SAFETY: the caller's contract, and the table is the one that the kernel was generated for.
        unsafe {
            self.kernel.run(&[tensors.as_ptr() as usize, extents.as_ptr() as usize, self.table.as_ptr() as usize])
        }
    }
}

/// The byte that holds the element at `offset`.
pub fn bytes(data_type: DataType, offset: isize) -> isize {
    (offset * data_type.bits() as isize) >> 3
}

/// One axis of a [`Copy`]. Strides are in elements.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// `None` if it is given at each call, where it may be zero.
    pub extent: Option<usize>,
    pub from_stride: isize,
    pub to_stride: isize,
}

/// A converting copy between two strided layouts.
#[derive(Clone)]
pub struct Copy(Map);

impl Copy {
    /// The axes come in any order, and run in the destination's, but for those with run-time extents, which keep their
    /// order among themselves.
    pub fn new(isa: Isa, from: DataType, to: DataType, axes: &[Axis]) -> Result<Self> {
        let mut sorted = axes.to_vec();
        sorted.sort_by_key(|axis| Reverse(axis.to_stride.abs()));
        let places = sorted.iter_mut().filter(|axis| axis.extent.is_none());
        places.zip(axes.iter().filter(|axis| axis.extent.is_none())).for_each(|(place, axis)| *place = *axis);
        let as_loop = |axis: &Axis| Loop { extent: axis.extent, strides: vec![axis.to_stride, axis.from_stride] };
        Map::new(isa, &[to, from], &sorted.iter().map(as_loop).collect::<Vec<_>>(), &Epilogue::default()).map(Self)
    }

    /// # Safety
    /// As [`Map::run`].
    #[inline]
    pub unsafe fn run(&self, from: *const u8, to: *mut u8, extents: &[usize]) {
        // SAFETY: the caller's contract.
        unsafe { self.0.run(&[to as usize, from as usize], extents) }
    }
}
