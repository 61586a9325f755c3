//! A tensor as a window reaches it: where it lies, or through a thread's buffer that holds the part in use.

use crate::error::Result;
use crate::kernel::map::{Axis, Copy};
use crate::kernel::window::{self, AXES, DEPTH, INPUT, MEMBERS, OUTPUT, Position, TAP, distance};
use crate::memory::{DataType, MemoryDesc};
use crate::primitive::conversion::Conversions;
use crate::primitive::fusion::Tensor;
use crate::primitive::{Execution, Planner, Slot};
use crate::runtime::{Isa, spread};
use arrayvec::ArrayVec;
use std::ops::Range;
use std::sync::Arc;

/// Distances are in bytes. The channels that vectors lie across are a convolution's groups.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// Each part has its own region of a scratch slot.
    pub slot: Slot,
    /// Stands in for the slot.
    pub table: Option<Arc<[f32]>>,
    pub data_type: DataType,
    /// From the slot or the table to where the first element is, or would be.
    pub start: isize,
    pub batch_step: isize,
    /// The logarithm of the channels in a block, which are adjacent.
    pub block_bits: u32,
    pub block_step: isize,
    pub steps: [Position; AXES],
}

/// For each axis and side, a range of indices.
pub type Region = [[Range<usize>; 3]; AXES];

/// Whether a view can describe a tensor whose channels are on `axis`, in groups of `members`.
pub fn is_regular(desc: &MemoryDesc, axis: usize, members: usize) -> bool {
    match *desc.blocks() {
        [] => true,
        [(blocked, size)] => blocked == axis && size.is_power_of_two() && members == 1,
        _ => false,
    }
}

/// A tensor of (batch, channel, depth, height, width) that is indexed on `side`, with `members` channels in a group.
/// One that is not regular passes through scratch memory whole.
pub fn image_view(
    planner: &mut Planner,
    conversions: &mut Conversions,
    mut tensor: Tensor,
    (side, members): (usize, usize),
    is_written: bool,
) -> Result<View> {
    if !is_regular(&tensor.desc, 1, members) {
        let wanted = MemoryDesc::channels_last(tensor.desc.dims(), tensor.desc.data_type())?;
        let convert = if is_written { Conversions::output } else { Conversions::input };
        convert(conversions, planner, &mut tensor, wanted)?;
    }
    let mut view = View { batch_step: step(&tensor.desc, 0), ..View::new(&tensor, 1, side) };
    if members > 1 {
        view.steps[MEMBERS][side] = view.block_step;
        view.block_step *= members as isize;
    }
    Ok(view)
}

/// Bytes from one index to the next, or zero along an axis of one element.
pub fn step(desc: &MemoryDesc, axis: usize) -> isize {
    if desc.dims()[axis] > 1 { (desc.strides()[axis] * desc.data_type().size()) as isize } else { 0 }
}

impl View {
    /// A regular tensor whose vectors lie along the axis `channels`, and whose last three axes are indexed on `side`.
    pub fn new(tensor: &Tensor, channels: usize, side: usize) -> Self {
        let desc = &tensor.desc;
        let block_bits = if desc.dims()[channels] > 1 { desc.block(channels).ilog2() } else { 0 };
        let (slot, data_type, block_step) = (tensor.slot, desc.data_type(), step(desc, channels));
        let mut view = Self { slot, data_type, block_bits, block_step, ..Self::default() };
        (DEPTH..AXES).for_each(|axis| view.steps[axis][side] = step(desc, desc.rank() + axis - AXES));
        view
    }

    /// A regular tensor of (group, output, input, depth, height, width).
    pub fn weights(tensor: &Tensor) -> Self {
        let mut view = Self::new(tensor, 0, TAP);
        view.steps[MEMBERS] = [0, step(&tensor.desc, 2), step(&tensor.desc, 1)];
        view
    }

    /// A value for each index along one axis, or one for all.
    pub fn table(values: Arc<[f32]>, axis: usize, side: usize) -> Self {
        let mut steps = [[0; 3]; AXES];
        steps[axis][side] = if values.len() > 1 { size_of::<f32>() as isize } else { 0 };
        Self { table: Some(values), data_type: DataType::F32, steps, ..Self::default() }
    }

    pub fn block(&self) -> usize {
        1 << self.block_bits
    }

    pub fn lane_step(&self) -> isize {
        if self.block_bits == 0 { self.block_step } else { self.data_type.size() as isize }
    }

    pub fn has_adjacent_channels(&self) -> bool {
        self.lane_step() == self.data_type.size() as isize
    }

    /// Whether it varies from pixel to pixel.
    pub fn is_spatial(&self) -> bool {
        self.steps[DEPTH..].iter().any(|steps| steps[INPUT] != 0 || steps[OUTPUT] != 0)
    }

    #[inline]
    pub fn channel(&self, channel: usize) -> isize {
        let within = (channel & (self.block() - 1)) * self.data_type.size();
        (channel >> self.block_bits) as isize * self.block_step + within as isize
    }

    /// The address of a channel's first pixel.
    #[inline]
    pub fn address(&self, run: &Execution, part: usize, batch: usize, channel: usize) -> isize {
        let start = self.table.as_ref().map_or(run.part(self.slot, part) as isize, |table| table.as_ptr() as isize);
        start + self.start + batch as isize * self.batch_step + self.channel(channel)
    }

    /// Bytes from the first pixel to the one at `at`.
    #[inline]
    pub fn offset(&self, at: &[Position; AXES]) -> isize {
        self.steps.iter().zip(at).fold(0, |sum, (&steps, &at)| sum.wrapping_add(distance(steps, at)))
    }

    /// As a kernel sees it, with groups of `group` channels in vectors of `lanes`.
    pub fn tensor(&self, lanes: usize, group: usize, axes: [usize; AXES]) -> window::Tensor {
        let vectors = (0..group).step_by(lanes).map(|channel| self.channel(channel)).collect();
        let (data_type, steps) = (self.data_type, axes.map(|axis| self.steps[axis]));
        window::Tensor {
            data_type,
            is_padded: self.block() == lanes,
            lane_step: self.lane_step(),
            vectors,
            group_step: self.channel(group),
            steps,
        }
    }

    /// The (axis, side) pairs that it varies along, innermost first.
    fn dimensions(&self) -> impl Iterator<Item = (usize, usize)> {
        let all = (0..AXES).rev().flat_map(|axis| [INPUT, TAP, OUTPUT].map(|side| (axis, side)));
        all.filter(|&(axis, side)| self.steps[axis][side] != 0)
    }

    /// The pixels that it has in a region of these extents.
    pub fn pixels(&self, extents: &[[usize; 3]; AXES]) -> usize {
        self.dimensions().fold(1, |pixels, (axis, side)| pixels.saturating_mul(extents[axis][side]))
    }

    /// A dense buffer, channels last, that varies along the same dimensions; and its size.
    pub fn buffer(&self, data_type: DataType, channels: usize, extents: &[[usize; 3]; AXES]) -> (Self, usize) {
        let mut buffer = Self { data_type, block_step: data_type.size() as isize, ..Self::default() };
        let mut bytes = spread(data_type.bytes(channels));
        for (axis, side) in self.dimensions() {
            buffer.steps[axis][side] = bytes as isize;
            bytes = bytes.saturating_mul(extents[axis][side].max(1));
        }
        (buffer, bytes)
    }

    /// As [`Self::buffer`], with a plane for each `group` channels.
    pub fn planes(&self, group: usize, channels: usize, extents: &[[usize; 3]; AXES]) -> (Self, usize) {
        let (plane, bytes) = self.buffer(self.data_type, group, extents);
        (
            Self { block_bits: group.ilog2(), block_step: bytes as isize, ..plane },
            bytes.saturating_mul(channels.div_ceil(group)),
        )
    }
}

/// The copy of a region between a tensor and its buffer.
pub struct Transfer {
    copy: Copy,
    /// For each extent that is given at run time: its axis and side, and the pixels that go with each index.
    extents: ArrayVec<(usize, usize, usize), AXES>,
}

impl Transfer {
    /// Copies `channels` channels and the padding of their last block. `most` are the largest extents of a region,
    /// which it always has along the axes that are `whole`.
    pub fn new(
        isa: Isa,
        [from, to]: [&View; 2],
        channels: usize,
        whole: [bool; AXES],
        most: &[[usize; 3]; AXES],
    ) -> Result<Self> {
        let axis = |extent, steps: [isize; 2]| {
            let [from_stride, to_stride] = [0, 1].map(|end| steps[end] / [from, to][end].data_type.size() as isize);
            Axis { extent, from_stride, to_stride }
        };
        let block = from.block().max(to.block());
        let mut axes = vec![axis(Some(block.min(channels)), [from, to].map(View::lane_step))];
        axes.push(axis(Some(channels.div_ceil(block)), [from, to].map(|view| view.channel(block))));
        let mut extents = ArrayVec::new();
        for (index, (dimension, side)) in from.dimensions().enumerate() {
            let (extent, steps) = (most[dimension][side], [from, to].map(|view| view.steps[dimension][side]));
            let is_whole = extent > 0 && whole[dimension];
            let (mut next, mut inner) = (axis(Some(extent), steps), 1);
            // Short rows that lie end to end are copied as one.
            if let Some(&last @ Axis { extent: Some(count), from_stride, to_stride }) =
                axes.last().filter(|_| index > 0)
                && [next.from_stride, next.to_stride] == [from_stride, to_stride].map(|stride| stride * count as isize)
            {
                axes.pop();
                (next, inner) = (Axis { extent: Some(count * extent), ..last }, count);
            }
            if !is_whole && side != TAP {
                next.extent = None;
                extents.insert(0, (dimension, side, inner));
            }
            axes.push(next);
        }
        axes.reverse();
        Ok(Self { copy: Copy::new(isa, from.data_type, to.data_type, &axes)?, extents })
    }

    /// # Safety
    /// Both addresses are those of the region's first pixel, and valid for all of it.
    pub unsafe fn run(&self, [from, to]: [isize; 2], region: &Region) {
        let extents = self.extents.iter().map(|&(axis, side, inner)| region[axis][side].len() * inner);
        // SAFETY: the caller's contract.
        unsafe { self.copy.run(from as *const u8, to as *mut u8, &extents.collect::<ArrayVec<_, AXES>>()) };
    }
}
