//! The input image as the GEMM reads it: in place, or a block at a time in a tile of scratch memory.
//!
//! A staged tile has the product's type, its zero points subtracted, and zeros where the image has padding, so the
//! GEMM needs no code for edges.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::sweep::{PIXEL_AXES, Pixel, Sweep, WIDTH, digits};
use crate::error::Result;
use crate::kernel::epilogue::{Epilogue, Step};
use crate::kernel::map::{Loop, Map};
use crate::memory::{BinaryAlgorithm, DataType, MemoryDesc};
use crate::primitive::geometry::steps_inside;
use crate::runtime::Isa;

const LINE: usize = 64;

/// Room for `bytes` that, when repeated, spreads over all the sets of a cache.
pub fn odd_lines(bytes: usize) -> usize {
    (bytes.div_ceil(LINE) | 1).saturating_mul(LINE)
}

/// What is staged together: `groups` groups of `channels` channels.
#[derive(Clone, Copy, Debug)]
pub struct Slab {
    pub groups: usize,
    pub channels: usize,
}

/// Where the GEMM finds a block of the image, in bytes from the lowest offsets of its first position.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// From input to input or, along an unfolded axis, from position to position.
    pub pitch: Pixel<usize>,
    /// An unfolded axis holds all positions for one offset, then for the next: this far on. Elsewhere it is 0.
    unfolded: Pixel<usize>,
    pub channel: usize,
    pub group: usize,
    /// Of a staged tile.
    pub bytes: usize,
}

impl View {
    pub fn in_place(strides: Pixel<usize>, data_type: DataType) -> Self {
        Self { pitch: strides.map(|stride| stride * data_type.size()), ..Self::default() }
    }

    /// A tile in which each pixel's channels are adjacent, in whole steps of `pack`.
    pub fn by_pixel(sweeps: &Pixel<Sweep>, sizes: Pixel<usize>, slab: Slab, data_type: DataType, pack: usize) -> Self {
        let group = data_type.bytes(slab.channels.next_multiple_of(pack));
        let mut pixel = group * slab.groups;
        // Pixels a power of two apart would crowd into a few sets of the cache.
        if pixel.is_multiple_of(8 * LINE) {
            pixel += LINE;
        }
        Self { channel: data_type.size(), group, ..Self::pixels(sweeps, sizes, [false; PIXEL_AXES], pixel) }
    }

    /// An f32 tile with a plane for each channel. Positions are adjacent along the axes in `unfold`.
    pub fn by_channel(sweeps: &Pixel<Sweep>, sizes: Pixel<usize>, slab: Slab, unfold: Pixel<bool>) -> Self {
        let plane = Self::pixels(sweeps, sizes, unfold, size_of::<f32>());
        let channel = odd_lines(plane.bytes);
        let group = channel.saturating_mul(slab.channels);
        // A vector at the last position is read whole.
        Self { channel, group, bytes: group.saturating_mul(slab.groups).saturating_add(LINE), ..plane }
    }

    /// An f32 tile of positions with adjacent channels for each of Winograd's points, which count as groups.
    pub fn by_point(sizes: Pixel<usize>, channels: usize, points: usize) -> Self {
        let slab = Slab { groups: 1, channels };
        let point = Self::by_pixel(&sizes.map(Sweep::pointwise), sizes, slab, DataType::F32, 1);
        Self { group: odd_lines(point.bytes), bytes: points * odd_lines(point.bytes), ..point }
    }

    fn pixels(sweeps: &Pixel<Sweep>, sizes: Pixel<usize>, mut unfold: Pixel<bool>, pixel: usize) -> Self {
        let mut view = Self { bytes: pixel, ..Self::default() };
        for (axis, sweep) in sweeps.iter().enumerate().rev() {
            // Where strides or dilations leave most inputs unread, unfolding takes less room.
            unfold[axis] |= sweep.span(sizes[axis]) > sizes[axis] * sweep.offsets.len();
            view.pitch[axis] = view.bytes;
            view.bytes = view.bytes.saturating_mul(if unfold[axis] { sizes[axis] } else { sweep.span(sizes[axis]) });
        }
        for axis in (0..PIXEL_AXES).rev().filter(|&axis| unfold[axis]) {
            view.unfolded[axis] = view.bytes.max(1);
            view.bytes = view.bytes.saturating_mul(sweeps[axis].offsets.len());
        }
        view
    }

    /// Bytes from position to position.
    pub fn position_steps(&self, sweeps: &Pixel<Sweep>) -> Pixel<usize> {
        std::array::from_fn(|axis| self.pitch[axis] * if self.unfolded[axis] > 0 { 1 } else { sweeps[axis].stride })
    }

    /// Bytes from a position to what a tap with this offset reads.
    pub fn tap(&self, sweeps: &Pixel<Sweep>, axis: usize, offset: isize) -> usize {
        let offsets = &sweeps[axis].offsets;
        match self.unfolded[axis] {
            0 => offset.abs_diff(offsets[0]) * self.pitch[axis],
            stride => offsets.partition_point(|&lower| lower < offset) * stride,
        }
    }
}

/// Whether slabs of the image's channels can be staged into steps of `pack`, given that they start on its blocks.
pub fn can_stage(image: &MemoryDesc, groups: usize, channels: usize, pack: usize) -> bool {
    match image.blocks() {
        [] => true,
        [(1, _)] => groups == 1 || channels.is_multiple_of(pack),
        _ => false,
    }
}

/// What a [`Stager`] copies.
pub struct Source<'a> {
    pub image: &'a MemoryDesc,
    pub strides: Pixel<usize>,
    pub zero_points: Option<&'a MemoryDesc>,
    pub slab: Slab,
}

/// Fills staged tiles.
pub struct Stager {
    view: View,
    sweeps: Pixel<Sweep>,
    /// Bytes from input to input in the image.
    strides: Pixel<usize>,
    /// Each copies some of the channels, from these bytes into the tile, the image and the zero points.
    copies: ArrayVec<(Map, [usize; 3]), 2>,
    /// The axes whose extents the copies are given, and what those are multiplied by.
    given: ArrayVec<(usize, usize), PIXEL_AXES>,
    /// The tile has lanes that no copy writes.
    has_gaps: bool,
}

impl Stager {
    pub fn new(
        isa: Isa,
        source: &Source,
        sweeps: &Pixel<Sweep>,
        sizes: Pixel<usize>,
        view: &View,
        staged: DataType,
    ) -> Result<Self> {
        let Source { image, strides, zero_points, slab } = *source;
        let types = [staged, image.data_type(), zero_points.map_or(DataType::S32, MemoryDesc::data_type)];
        let tensors = 2 + usize::from(zero_points.is_some());
        let shift = zero_points.map_or(0, |desc| usize::from(desc.dims()[1] > 1));
        let along = |extent: Option<usize>, strides: [usize; 3]| Loop {
            extent,
            strides: strides[..tensors].iter().map(|&stride| stride as isize).collect(),
        };
        let (channel, total) = (view.channel / staged.size(), slab.groups * slab.channels);
        let has_gaps = view.group != view.channel * slab.channels;
        let steps = |channels: usize| [channels * channel, image.offset_along(1, channels), channels * shift];
        // (extent, strides) of the loops over channels, for each copy, and the channel that it starts at.
        let mut parts = match image.block(1) {
            1 if has_gaps => {
                let [_, group, group_shift] = steps(slab.channels);
                vec![(
                    vec![(slab.groups, [view.group / staged.size(), group, group_shift]), (slab.channels, steps(1))],
                    0,
                )]
            }
            1 => vec![(vec![(total, steps(1))], 0)],
            block => vec![
                (vec![(total / block, steps(block)), (block, steps(1))], 0),
                (vec![(total % block, steps(1))], total / block * block),
            ],
        };
        parts.retain(|(loops, _)| loops.iter().all(|&(extent, _)| extent > 0));

        let mut pixel_loops: Vec<(usize, [usize; 3])> = Vec::new();
        for (axis, sweep) in sweeps.iter().enumerate() {
            let is_unfolded = view.unfolded[axis] > 0;
            if (if is_unfolded { sizes[axis] } else { sweep.span(sizes[axis]) }) > 1 {
                let stride = strides[axis] * if is_unfolded { sweep.stride } else { 1 };
                pixel_loops.push((axis, [view.pitch[axis] / staged.size(), stride, 0]));
            }
        }
        let mut given: ArrayVec<_, PIXEL_AXES> = pixel_loops.iter().map(|&(axis, _)| (axis, 1)).collect();
        // A row whose pixels and channels are all adjacent is one run.
        if let (Some((WIDTH, pixel)), [(loops, _)]) = (pixel_loops.last_mut(), &mut parts[..])
            && let [(channels, step)] = loops[..]
            && step.map(|stride| stride * channels) == *pixel
        {
            (*pixel, *loops) = (step, Vec::new());
            given.last_mut().into_iter().for_each(|given| given.1 = channels);
        }

        let epilogue = Epilogue(zero_points.iter().map(|_| Step::Binary(BinaryAlgorithm::Subtract, 0)).collect());
        let copy = |(channel_loops, first): &(Vec<(usize, [usize; 3])>, usize)| {
            let mut loops: Vec<Loop> = pixel_loops.iter().map(|&(_, strides)| along(None, strides)).collect();
            for &(extent, strides) in channel_loops {
                // Each loop goes outside those with shorter strides in the image, so that it is read in order.
                let place = loops.iter().position(|inner| inner.strides[1] < strides[1] as isize && channel > 1);
                loops.insert(place.unwrap_or(loops.len()), along(Some(extent), strides));
            }
            let starts = std::array::from_fn(|tensor| types[tensor].bytes(steps(*first)[tensor]));
            Ok((Map::new(isa, &types[..tensors], &loops, &epilogue)?, starts))
        };
        let copies = parts.iter().map(copy).collect::<Result<_>>()?;
        let strides = strides.map(|stride| types[1].bytes(stride));
        Ok(Self { view: view.clone(), sweeps: sweeps.clone(), strides, copies, given, has_gaps })
    }

    /// Stages a block. `is_new` says that the tile does not hold a block of the same class, whose zeros would serve.
    ///
    /// # Safety
    /// `tile` has room for the view; `image` and `zero_points` point to the slab's first channel.
    pub unsafe fn fill(&self, block: &Pixel<Range<usize>>, [tile, image, zero_points]: [*mut u8; 3], is_new: bool) {
        let (view, sweeps) = (&self.view, &self.sweeps);
        let is_interior = |axis: usize| {
            let interior = sweeps[axis].interior();
            interior.start <= block[axis].start && block[axis].end <= interior.end
        };
        if is_new && (self.has_gaps || !(0..PIXEL_AXES).all(is_interior)) {
            // SAFETY: the caller's contract.
            unsafe { tile.write_bytes(0, view.bytes) };
        }
        let copies = std::array::from_fn(|axis| if view.unfolded[axis] > 0 { sweeps[axis].offsets.len() } else { 1 });
        for index in 0..copies.iter().product() {
            let offsets: Pixel<usize> = digits(index, copies);
            let (mut to, mut from, mut extents) = (tile as usize, image as usize, [0; PIXEL_AXES]);
            for (axis, sweep) in sweeps.iter().enumerate() {
                let first = (block[axis].start * sweep.stride) as isize + sweep.offsets[offsets[axis]];
                let (step, count) = match view.unfolded[axis] {
                    0 => (1, sweep.span(block[axis].len())),
                    _ => (sweep.stride, block[axis].len()),
                };
                let inside = steps_inside(first, step, count, sweep.inputs);
                extents[axis] = inside.len();
                to += offsets[axis] * view.unfolded[axis] + inside.start * view.pitch[axis];
                from += (first + (inside.start * step) as isize).clamp(0, sweep.inputs as isize) as usize
                    * self.strides[axis];
            }
            let given: ArrayVec<_, PIXEL_AXES> =
                self.given.iter().map(|&(axis, factor)| extents[axis] * factor).collect();
            for (copy, starts) in self.copies.iter().filter(|_| !extents.contains(&0)) {
                // SAFETY: the extents lie inside both the image and the tile.
                unsafe { copy.run(&[to + starts[0], from + starts[1], zero_points as usize + starts[2]], &given) };
            }
        }
    }
}
