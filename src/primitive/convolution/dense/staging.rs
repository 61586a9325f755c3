//! The input image as the GEMM reads it: in place, or a block at a time in a tile of scratch memory.
//!
//! A staged tile has the product's type, its zero points subtracted, and zeros where the image has padding, so the
//! GEMM needs no code for edges. An s8 image that is staged as u8 is raised by 128.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::sweep::{HEIGHT, PIXEL_AXES, Pixel, Sweep, WIDTH, digits, dot};
use crate::error::Result;
use crate::kernel::epilogue::{Epilogue, Step};
use crate::kernel::map::{Loop, Map};
use crate::memory::{BinaryAlgorithm, DataType, Eltwise, EltwiseAlgorithm, MemoryDesc};
use crate::primitive::Slot;
use crate::primitive::fusion::Tensor;
use crate::primitive::geometry::steps_inside;
use crate::primitive::nest::{Piece, cut};
use crate::runtime::{Isa, LINE_BYTES, odd_lines, spread};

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
    /// From each run of `group_channels` channels to the next.
    group: usize,
    group_channels: usize,
    /// From one of Winograd's points to the next.
    pub point: usize,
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
        let view = Self::pixels(sweeps, sizes, [false; PIXEL_AXES], spread(group * slab.groups));
        Self { channel: data_type.size(), group, group_channels: slab.channels, ..view }
    }

    /// A tile with a plane for each group of `slab`, laid out as by [`Self::by_pixel`].
    pub fn by_group(sweeps: &Pixel<Sweep>, sizes: Pixel<usize>, slab: Slab, data_type: DataType, pack: usize) -> Self {
        let plane = Self::by_pixel(sweeps, sizes, Slab { groups: 1, ..slab }, data_type, pack);
        let group = odd_lines(plane.bytes);
        Self { group, bytes: group.saturating_mul(slab.groups), ..plane }
    }

    /// An f32 tile with a plane for each channel. Positions are adjacent along the axes in `unfold`.
    pub fn by_channel(sweeps: &Pixel<Sweep>, sizes: Pixel<usize>, slab: Slab, unfold: Pixel<bool>) -> Self {
        let plane = Self::pixels(sweeps, sizes, unfold, size_of::<f32>());
        let channel = odd_lines(plane.bytes);
        let group = channel.saturating_mul(slab.channels);
        // A vector at the last position is read whole.
        let bytes = group.saturating_mul(slab.groups).saturating_add(LINE_BYTES);
        Self { channel, group, group_channels: slab.channels, bytes, ..plane }
    }

    /// An f32 tile of positions for each of Winograd's points, laid out as by [`Self::by_group`].
    pub fn by_point(sizes: Pixel<usize>, slab: Slab, points: usize) -> Self {
        let view = Self::by_group(&sizes.map(Sweep::pointwise), sizes, slab, DataType::F32, 1);
        Self { point: odd_lines(view.bytes), bytes: points * odd_lines(view.bytes), ..view }
    }

    /// Bytes to a channel of the slab in a staged tile.
    pub fn offset(&self, channel: usize) -> usize {
        channel / self.group_channels.max(1) * self.group + channel % self.group_channels.max(1) * self.channel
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

/// What a [`Stager`] copies.
pub struct Source<'a> {
    pub image: &'a MemoryDesc,
    pub strides: Pixel<usize>,
    pub zero_points: Option<&'a MemoryDesc>,
    pub slab: Slab,
    /// For bf16 that is staged in pairs: the elements from each to the one that shares its word.
    pub twin: Option<usize>,
}

/// Fills staged tiles.
pub struct Stager {
    view: View,
    sweeps: Pixel<Sweep>,
    /// Bytes from input to input in the image.
    strides: Pixel<usize>,
    /// Each copies some of the channels, from these bytes into the tile, the image and the zero points.
    copies: Vec<(Map, [usize; 3])>,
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
        let Source { image, strides, zero_points, slab, twin } = *source;
        let types = [staged, image.data_type(), zero_points.map_or(DataType::S32, MemoryDesc::data_type)];
        let tensors = 2 + usize::from(zero_points.is_some());
        let along = |extent: Option<usize>, strides: [usize; 3]| Loop {
            extent,
            strides: strides[..tensors].iter().map(|&stride| stride as isize).collect(),
        };
        let (size, total) = (staged.size(), slab.groups * slab.channels);
        let is_even = total <= view.group_channels || view.group == view.channel * view.group_channels;
        // A step of the GEMM takes up to four elements of less than 32 bits.
        let has_gaps = size < 4 && !view.group_channels.is_multiple_of(4);
        let tile = match is_even {
            true => MemoryDesc::with_layout(&[total], staged, &[view.channel / size], &[], 0)?,
            false => MemoryDesc::with_layout(&[total], staged, &[view.group / size], &[(0, view.group_channels)], 0)?,
        };
        let channels_of = |desc: &MemoryDesc| desc.select_axes(&[Some(1)]);
        let descs = [Ok(tile), channels_of(image)].into_iter().chain(zero_points.map(channels_of));
        let views = descs.map(|desc| Ok(Tensor { slot: Slot::ABSENT, desc: desc? }.into()));
        let mut pieces = if total == 0 { Vec::new() } else { cut(&[total], &views.collect::<Result<Vec<_>>>()?)? };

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
        if let (Some((WIDTH, pixel)), [Piece { loops, .. }]) = (pixel_loops.last_mut(), &mut pieces[..])
            && let [Loop { strides, .. }] = &loops[..]
            && strides.iter().zip(*pixel).all(|(&channel, pixel)| channel as usize * total == pixel)
        {
            (*pixel, *loops) = (pixel.map(|stride| stride / total), Vec::new());
            given.last_mut().into_iter().for_each(|given| given.1 = total);
        }

        let raise =
            (types[..2] == [DataType::U8, DataType::S8]).then(|| Eltwise::new(EltwiseAlgorithm::Linear, 1.0, 128.0));
        let subtract = zero_points.map(|_| Step::Binary(BinaryAlgorithm::Subtract, 0));
        let epilogue = Epilogue(raise.map(Step::Eltwise).into_iter().chain(subtract).collect());
        let copy = |piece: Piece| {
            let mut loops: Vec<Loop> = pixel_loops.iter().map(|&(_, strides)| along(None, strides)).collect();
            for channels in piece.loops {
                // Each loop goes outside those with shorter strides in the image, so that it is read in order.
                let place =
                    loops.iter().position(|inner| inner.strides[1] < channels.strides[1] && view.channel > size);
                loops.insert(place.unwrap_or(loops.len()), channels);
            }
            let mut stored = types;
            if let Some(twin) = twin {
                stored[0] = DataType::Bf16;
                loops.iter_mut().for_each(|each| each.strides[0] *= 2);
                loops.push(along(Some(2), [1, twin, 0]));
            }
            let start =
                |tensor: usize| piece.offsets.get(tensor).map_or(0, |&offset| types[tensor].bytes(offset as usize));
            Ok((Map::new(isa, &stored[..tensors], &loops, &epilogue)?, std::array::from_fn(start)))
        };
        let copies = pieces.into_iter().map(copy).collect::<Result<_>>()?;
        let strides = strides.map(|stride| types[1].bytes(stride));
        Ok(Self { view: view.clone(), sweeps: sweeps.clone(), strides, copies, given, has_gaps })
    }

    /// Visits bytes of the tile, among them all that a block's copies leave out and the GEMM reads.
    fn gaps(&self, block: &Pixel<Range<usize>>, mut visit: impl FnMut(Range<usize>)) {
        let view = &self.view;
        let is_one_plane = view.bytes < 2 * view.pitch[0] * block[0].len();
        if self.has_gaps || view.unfolded != [0; PIXEL_AXES] || view.pitch[WIDTH] < LINE_BYTES || !is_one_plane {
            return visit(0..view.bytes);
        }
        let inside: Pixel<Range<usize>> = std::array::from_fn(|axis| {
            let sweep = &self.sweeps[axis];
            let first = (block[axis].start * sweep.stride) as isize + sweep.offsets[0];
            steps_inside(first, 1, sweep.span(block[axis].len()), sweep.inputs)
        });
        let (counts, mut end) = ([0, 1, HEIGHT].map(|axis| inside[axis].len()), 0);
        for row in (0..counts.iter().product()).map(|index| digits(index, counts)) {
            let start = dot(std::array::from_fn(|axis| inside[axis].start + row.get(axis).unwrap_or(&0)), view.pitch);
            visit(end..start);
            end = start + inside[WIDTH].len() * view.pitch[WIDTH];
        }
        visit(end..view.bytes);
    }

    /// Stages a block. `padding` is the byte to pad it with, or `None` if the tile holds a block of the same class.
    ///
    /// # Safety
    /// `tile` has room for the view; `image` and `zero_points` point to the slab's first channel.
    pub unsafe fn fill(
        &self,
        block: &Pixel<Range<usize>>,
        [tile, image, zero_points]: [*mut u8; 3],
        padding: Option<u8>,
    ) {
        let (view, sweeps) = (&self.view, &self.sweeps);
        let is_interior = |axis: usize| {
            let interior = sweeps[axis].interior();
            interior.start <= block[axis].start && block[axis].end <= interior.end
        };
        if let Some(byte) = padding.filter(|_| self.has_gaps || !(0..PIXEL_AXES).all(is_interior)) {
            // SAFETY: the caller's contract; the gaps lie inside the view.
            self.gaps(block, |gap| unsafe { tile.add(gap.start).write_bytes(byte, gap.len()) });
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
