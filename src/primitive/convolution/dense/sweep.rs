//! One axis of a dense convolution in a form that serves both passes, and its division into blocks.

use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::memory::MemoryDesc;
use crate::primitive::convolution::Pass;
use crate::primitive::geometry::{Axis, steps_inside};
use crate::runtime::heap;

/// Batch, depth, height and width.
pub const PIXEL_AXES: usize = 4;
pub const WIDTH: usize = 3;
pub const HEIGHT: usize = 2;
pub type Pixel<T> = [T; PIXEL_AXES];

/// Elements from pixel to pixel in an image; zero where it is broadcast.
pub fn pixel_strides(image: &MemoryDesc) -> Pixel<usize> {
    [0, 2, 3, 4].map(|axis| if image.dims()[axis] == 1 { 0 } else { image.strides()[axis] })
}

/// Whether [`pixel_strides`] places every pixel.
pub fn has_pixel_strides(image: &MemoryDesc) -> bool {
    image.blocks().iter().all(|block| block.0 == 1)
}

pub fn dot(left: Pixel<usize>, right: Pixel<usize>) -> usize {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

/// Every combination of one item from each list, the last list varying fastest.
pub fn combinations<T>(lists: &Pixel<Vec<T>>) -> impl Iterator<Item = Pixel<&T>> {
    let counts = lists.each_ref().map(Vec::len);
    (0..counts.iter().product()).map(move |index| {
        let digits = digits(index, counts);
        std::array::from_fn(|axis| &lists[axis][digits[axis]])
    })
}

/// The least box that holds two others, either of which may be empty.
pub fn union(left: &Pixel<Range<usize>>, right: &Pixel<Range<usize>>) -> Pixel<Range<usize>> {
    match [left, right].map(|ranges| ranges.iter().any(Range::is_empty)) {
        [true, _] => right.clone(),
        [_, true] => left.clone(),
        _ => std::array::from_fn(|axis| left[axis].start.min(right[axis].start)..left[axis].end.max(right[axis].end)),
    }
}

/// `index` in the mixed radix of `counts`, most significant first.
pub fn digits<const N: usize>(mut index: usize, counts: [usize; N]) -> [usize; N] {
    let mut digits = [0; N];
    for axis in (0..N).rev().filter(|&axis| counts[axis] > 1) {
        (digits[axis], index) = (index % counts[axis], index / counts[axis]);
    }
    digits
}

#[derive(Clone, Copy, Debug)]
pub struct SweepTap {
    /// In the weights.
    pub index: usize,
    pub offset: isize,
}

/// Output `position * period + phase` sums the inputs `position * stride + offset` over the taps of its phase.
///
/// A gather has one phase. A scatter of stride `s` is `s` gathers of stride 1, each with a share of the taps.
#[derive(Clone, Debug)]
pub struct Sweep {
    pub inputs: usize,
    pub outputs: usize,
    pub stride: usize,
    pub period: usize,
    /// By rising offset.
    pub phases: Vec<Vec<SweepTap>>,
    /// Of all phases, rising and distinct; at least one.
    pub offsets: Vec<isize>,
}

impl Sweep {
    pub fn pointwise(extent: usize) -> Self {
        Self::whole(&Axis { input: extent, output: extent, ..Axis::UNIT }, Pass::Gather)
    }

    /// Without the taps that only ever meet padding.
    pub fn new(axis: &Axis, pass: Pass) -> Self {
        Self::of_taps(axis, pass, (0..axis.kernel).filter(|&index| !axis.outputs_inside(index).is_empty()))
    }

    /// With every tap. A scatter must have a stride of 1.
    pub fn whole(axis: &Axis, pass: Pass) -> Self {
        Self::of_taps(axis, pass, 0..axis.kernel)
    }

    fn of_taps(axis: &Axis, pass: Pass, taps: impl Iterator<Item = usize>) -> Self {
        let (inputs, outputs, stride, period) = match pass {
            // A stride that is never taken must not overflow the offsets.
            Pass::Gather => (axis.input, axis.output, if axis.output > 1 { axis.stride } else { 1 }, 1),
            Pass::Scatter => (axis.output, axis.input, 1, axis.stride),
        };
        let mut phases = vec![Vec::new(); period.min(outputs).max(1)];
        for index in taps {
            let position = axis.position(0, index);
            let offset = if pass == Pass::Gather { position } else { -position.div_euclid(period as isize) };
            phases[position.rem_euclid(period as isize) as usize].push(SweepTap { index, offset });
        }
        phases.iter_mut().for_each(|taps| taps.sort_by_key(|tap| tap.offset));
        let mut offsets: Vec<isize> = phases.iter().flatten().map(|tap| tap.offset).collect();
        offsets.sort_unstable();
        offsets.dedup();
        offsets.resize(offsets.len().max(1), 0);
        Self { inputs, outputs, stride, period, phases, offsets }
    }

    /// A dense gather of stride 1 with a position for each `size` outputs, and a tap for each input that those read.
    pub fn tiled(&self, size: usize) -> Self {
        let offsets: Vec<isize> = (self.offsets[0]..).take(self.halo() + size).collect();
        let phases = vec![offsets.iter().enumerate().map(|(index, &offset)| SweepTap { index, offset }).collect()];
        Self { outputs: self.outputs.div_ceil(size), stride: self.stride * size, phases, offsets, ..*self }
    }

    pub fn is_pointwise(&self) -> bool {
        self.has_one_tap() && self.stride == 1 && self.inputs == self.outputs && self.offsets == [0]
    }

    pub fn has_one_tap(&self) -> bool {
        self.period == 1 && matches!(self.phases[0][..], [SweepTap { index: 0, .. }])
    }

    pub fn positions(&self) -> usize {
        self.outputs.div_ceil(self.period)
    }

    /// How many of the positions in `block` have an output in `phase`.
    pub fn positions_in(&self, phase: usize, block: &Range<usize>) -> usize {
        block.end.min((self.outputs - phase).div_ceil(self.period)) - block.start
    }

    /// Inputs from the lowest offset to the highest.
    pub fn halo(&self) -> usize {
        self.offsets[self.offsets.len() - 1].abs_diff(self.offsets[0])
    }

    /// Inputs, padding included, that a block of positions spans.
    pub fn span(&self, positions: usize) -> usize {
        (positions - 1).saturating_mul(self.stride).saturating_add(self.halo() + 1)
    }

    /// The positions at which no tap meets padding.
    pub fn interior(&self) -> Range<usize> {
        let inside = |offset: isize| steps_inside(offset, self.stride, self.positions(), self.inputs);
        let start = inside(self.offsets[0]).start;
        start..inside(self.offsets[0] + self.halo() as isize).end.max(start)
    }

    pub fn meets_padding(&self) -> bool {
        self.interior().len() < self.positions()
    }

    /// The positions, counted from the start of `block`, at which a tap with this offset lies inside the image.
    pub fn positions_inside(&self, offset: isize, block: &Range<usize>) -> Range<usize> {
        steps_inside((block.start * self.stride) as isize + offset, self.stride, block.len(), self.inputs)
    }

    /// Which of a phase's taps lie inside the image at `position`.
    pub fn taps_inside(&self, phase: usize, position: usize) -> Range<usize> {
        let origin = (position * self.stride) as isize;
        let below = |bound: isize| self.phases[phase].partition_point(|tap| origin + tap.offset < bound);
        below(0)..below(self.inputs as isize)
    }

    /// Cuts a block into stretches that use the same taps, as (positions counted from the block's start, taps).
    pub fn regions(&self, phase: usize, block: &Range<usize>) -> Vec<(Range<usize>, Range<usize>)> {
        let (interior, count) = (self.interior(), self.positions_in(phase, block));
        let mut regions: Vec<(Range<usize>, Range<usize>)> = Vec::new();
        let mut start = 0;
        while start < count {
            let (position, taps) = (block.start + start, self.taps_inside(phase, block.start + start));
            let end = if interior.contains(&position) { count.min(interior.end - block.start) } else { start + 1 };
            match regions.last_mut() {
                Some(last) if last.1 == taps => last.0.end = end,
                _ => regions.push((start..end, taps)),
            }
            start = end;
        }
        regions
    }

    /// Taps for each output, on average: all of them, or only those inside the image.
    pub fn mean_taps(&self, inside_only: bool) -> f64 {
        let positions = |tap: &SweepTap| match inside_only {
            true => steps_inside(tap.offset, self.stride, self.positions(), self.inputs).len(),
            false => self.positions(),
        };
        self.phases.iter().flatten().map(positions).sum::<usize>() as f64 / self.outputs.max(1) as f64
    }
}

/// The sweeps of a job. Adjacent pointwise axes become one wherever all `strides` allow, which are updated to match.
pub fn joined(batch: usize, [depth, height, width]: [Sweep; 3], strides: &mut [Pixel<usize>]) -> Pixel<Sweep> {
    let mut sweeps = [Sweep::pointwise(batch), depth, height, width];
    let mut inner = WIDTH;
    for outer in (0..WIDTH).rev() {
        let extent = sweeps[inner].outputs;
        let is_linear = |strides: &Pixel<usize>| extent == 1 || strides[outer] == strides[inner] * extent;
        if sweeps[outer].is_pointwise() && sweeps[outer].outputs == 1 {
            continue;
        }
        if !(sweeps[outer].is_pointwise() && sweeps[inner].is_pointwise() && strides.iter().all(is_linear)) {
            inner = outer;
            continue;
        }
        strides.iter_mut().filter(|_| extent == 1).for_each(|strides| strides[inner] = strides[outer]);
        sweeps[inner] = Sweep::pointwise(extent * sweeps[outer].outputs);
        sweeps[outer] = Sweep::pointwise(1);
    }
    sweeps
}

/// An axis cut into blocks of one size, but for the last.
///
/// Blocks of one class meet the padding alike, so that they can share tables: each block near an end is a class of
/// its own, and all others are one class.
#[derive(Clone, Copy, Debug, Default)]
pub struct Blocks {
    pub size: usize,
    pub count: usize,
    pub positions: usize,
    leading: usize,
    ordinary: usize,
}

impl Blocks {
    pub fn new(sweep: &Sweep, size: usize) -> Self {
        let (positions, interior) = (sweep.positions(), sweep.interior());
        let count = positions.div_ceil(size);
        let leading = interior.start.div_ceil(size).min(count);
        let ordinary = (interior.end.min(sweep.outputs / sweep.period) / size).saturating_sub(leading);
        Self { size, count, positions, leading, ordinary }
    }

    pub fn range(&self, block: usize) -> Range<usize> {
        block * self.size..self.positions.min((block + 1) * self.size)
    }

    pub fn class(&self, block: usize) -> usize {
        block - block.saturating_sub(self.leading).min(self.ordinary.saturating_sub(1))
    }

    /// A block of each class, in order.
    pub fn examples(&self) -> Vec<Range<usize>> {
        let repeats = self.leading + 1..self.leading + self.ordinary.max(1);
        (0..repeats.start.min(self.count)).chain(repeats.end..self.count).map(|block| self.range(block)).collect()
    }
}

/// Whether lists of the taps inside the image, for each place near its edges, would take too long to make.
pub fn is_vast(sweeps: &Pixel<Sweep>) -> bool {
    let product = |each: fn(&Sweep) -> usize| sweeps.iter().map(each).fold(1, usize::saturating_mul);
    let taps = product(|sweep| sweep.phases.iter().map(Vec::len).sum());
    taps.saturating_mul(product(|sweep| 1 + sweep.positions() - sweep.interior().len())) > 1 << 22
}

/// What `make` gives for each of the [`combinations`] of `examples`. Unless it looks at the padding, blocks differ only
/// in whether they are the last along each axis, and those that are alike share it.
pub fn for_each_class<T>(
    examples: &Pixel<Vec<Range<usize>>>,
    sees_padding: bool,
    make: impl Fn(Pixel<&Range<usize>>) -> Result<T>,
) -> Result<Vec<Arc<T>>> {
    heap::ensure_room(examples.iter().map(Vec::len).fold(1, usize::saturating_mul), 2 * size_of::<Arc<T>>())?;
    let mut known: Vec<(Pixel<bool>, Arc<T>)> = Vec::new();
    let of_class = |block: Pixel<&Range<usize>>| {
        let is_last = std::array::from_fn(|axis| examples[axis].last() == Some(block[axis]));
        Ok(match known.iter().find(|known| known.0 == is_last) {
            _ if sees_padding => Arc::new(make(block)?),
            Some((_, made)) => made.clone(),
            None => known.push_mut((is_last, Arc::new(make(block)?))).1.clone(),
        })
    };
    combinations(examples).map(of_class).collect()
}

/// A block's positions, and the number of its class among the [`combinations`] of [`Blocks::examples`].
pub fn locate(blocks: &Pixel<Blocks>, block: Pixel<usize>) -> (Pixel<Range<usize>>, usize) {
    let classes = |axis: usize| blocks[axis].class(blocks[axis].count - 1) + 1;
    let class = (0..PIXEL_AXES).fold(0, |class, axis| class * classes(axis) + blocks[axis].class(block[axis]));
    (std::array::from_fn(|axis| blocks[axis].range(block[axis])), class)
}

/// Block sizes that `fit`, or else the least there are, and then ever smaller ones.
///
/// Outer axes shrink first, but to less than `halos` times their halo only when no other can. Along the width, sizes are multiples of `granule`.
pub fn block_sizes(
    sweeps: &Pixel<Sweep>,
    granule: usize,
    halos: usize,
    fit: impl Fn(Pixel<usize>) -> bool,
) -> impl Iterator<Item = Pixel<usize>> {
    let positions = sweeps.each_ref().map(|sweep| sweep.positions().max(1));
    let least = move |axis: usize| if axis == WIDTH { granule.min(positions[axis]) } else { 1 };
    // The next smaller size that cuts the axis evenly.
    let shrunk = move |axis: usize, mut sizes: Pixel<usize>| {
        let (units, size) = (positions[axis].div_ceil(least(axis)), sizes[axis].div_ceil(least(axis)));
        let count = positions[axis].div_ceil(sizes[axis]);
        sizes[axis] = units.div_ceil(count + 1 + count / 16).min(size - 1) * least(axis);
        sizes
    };
    let mut sizes = positions;
    // The halo is staged again for the next block.
    for halo_factor in [halos, 0] {
        for (axis, sweep) in sweeps.iter().enumerate() {
            while sizes[axis] > least(axis).max(halo_factor * sweep.halo() / sweep.stride) && !fit(sizes) {
                sizes = shrunk(axis, sizes);
            }
        }
    }
    std::iter::successors(Some(sizes), move |&sizes| {
        (0..PIXEL_AXES).find(|&axis| sizes[axis] > least(axis)).map(|axis| shrunk(axis, sizes))
    })
}
