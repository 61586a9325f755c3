//! How a window slides over an image: the geometry of convolution and pooling.

use super::{Planner, Property};
use crate::ensure;
use crate::error::Result;
use crate::memory::MemoryDesc;
use arrayvec::ArrayVec;
use std::ops::Range;

/// The most spatial axes: depth, height and width.
pub const SPATIAL_AXES: usize = 3;
/// The largest stride, dilation, padding or window reach.
pub const MAX_WINDOW_VALUE: isize = 1 << 31;

/// One value for each spatial axis, as the caller gave it.
pub type Spatial = ArrayVec<isize, SPATIAL_AXES>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Window {
    pub strides: Spatial,
    /// Pixels skipped between taps: 0 is dense.
    pub dilations: Spatial,
    pub padding_before: Spatial,
    pub padding_after: Spatial,
}

/// A validated axis. Output `o` reads, with tap `t`, input `o * stride + t * spacing - padding`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    /// From one tap to the next: 1 is dense.
    pub spacing: usize,
    /// Before the first input.
    pub padding: usize,
}

impl Axis {
    /// The axis that a tensor of lower rank lacks.
    pub const UNIT: Self = Self { input: 1, output: 1, kernel: 1, stride: 1, spacing: 1, padding: 0 };

    /// Inputs from the first tap to the last, both included.
    pub fn reach(&self) -> usize {
        (self.kernel - 1) * self.spacing + 1
    }

    /// The input under a tap, which may lie in the padding.
    pub fn position(&self, output: usize, tap: usize) -> isize {
        (output * self.stride + tap * self.spacing) as isize - self.padding as isize
    }

    /// The taps of an output that lie inside the image.
    pub fn taps_inside(&self, output: usize) -> Range<usize> {
        steps_inside(self.position(output, 0), self.spacing, self.kernel, self.input)
    }

    /// The outputs for which a tap lies inside the image.
    pub fn outputs_inside(&self, tap: usize) -> Range<usize> {
        steps_inside(self.position(0, tap), self.stride, self.output, self.input)
    }
}

/// The `i` in `0..count` for which `start + i * step` is in `0..extent`.
pub fn steps_inside(start: isize, step: usize, count: usize, extent: usize) -> Range<usize> {
    let steps_to = |bound: isize| ((bound - start).max(0) as usize).div_ceil(step).min(count);
    steps_to(0)..steps_to(extent as isize)
}

impl Window {
    /// The outputs that [`Self::axes`] expects along each axis; none where the window is not valid.
    pub fn outputs(&self, input: &[usize], kernel: &[usize]) -> impl Iterator<Item = usize> {
        (0..self.strides.len().min(input.len()).min(kernel.len())).map(move |axis| {
            let padded = input[axis] as i128 + self.padding_before[axis] as i128 + self.padding_after[axis] as i128;
            let reach = (kernel[axis] as i128 - 1) * (self.dilations[axis] as i128 + 1) + 1;
            let steps = (padded - reach).checked_div(self.strides[axis] as i128);
            steps.and_then(|steps| usize::try_from(steps + 1).ok()).unwrap_or(0)
        })
    }

    /// Checks the window against the spatial dimensions of three tensors. Missing axes come first, as units.
    pub fn axes(&self, input: &[usize], output: &[usize], kernel: &[usize]) -> Result<[Axis; SPATIAL_AXES]> {
        let rank = input.len();
        let lists = [&self.strides, &self.dilations, &self.padding_before, &self.padding_after];
        let ranks_agree = output.len() == rank && kernel.len() == rank && lists.iter().all(|list| list.len() == rank);
        ensure!(ranks_agree && rank > 0, "the tensors and the window need the same one to three spatial axes");
        let mut axes = [Axis::UNIT; SPATIAL_AXES];
        for (index, axis) in axes[SPATIAL_AXES - rank..].iter_mut().enumerate() {
            let [stride, dilation, before, after] = lists.map(|list| list[index] as i128);
            let [inputs, outputs, taps] = [input, output, kernel].map(|dims| dims[index] as i128);
            ensure!(stride > 0 && taps > 0, "a stride or a kernel size is not positive");
            ensure!(dilation >= 0 && before >= 0 && after + stride >= 0, "a dilation or padding is negative");
            let reach = (taps - 1).saturating_mul(dilation + 1).saturating_add(1);
            let largest = [stride, dilation, before, after, reach].into_iter().max();
            ensure!(largest <= Some(MAX_WINDOW_VALUE as i128), "a stride, dilation, padding or window is over 2^31");
            let expected = (inputs + before + after - reach) / stride + 1;
            ensure!(
                outputs == expected,
                "spatial axis {index}: the window makes {expected} of {inputs}, not {outputs}"
            );
            *axis = Axis {
                input: input[index],
                output: output[index],
                kernel: kernel[index],
                stride: stride as usize,
                spacing: if taps == 1 { 1 } else { dilation as usize + 1 },
                padding: before as usize,
            };
        }
        Ok(axes)
    }

    /// Makes the window's values available to queries.
    pub fn describe(&self, planner: &mut Planner) {
        planner.property(Property::Strides, &self.strides[..]);
        planner.property(Property::Dilations, &self.dilations[..]);
        planner.property(Property::PaddingBefore, &self.padding_before[..]);
        planner.property(Property::PaddingAfter, &self.padding_after[..]);
    }
}

/// The last `rank` axes as verbose lines show them, such as `_ih7oh7kh3sh1dh0ph1_iw7ow7kw3sw1dw0pw1`.
pub fn axes_text(axes: &[Axis; SPATIAL_AXES], rank: usize) -> String {
    let text = |(&Axis { input, output, kernel, stride, spacing, padding }, name): (&Axis, char)| {
        format!("_i{name}{input}o{name}{output}k{name}{kernel}s{name}{stride}d{name}{}p{name}{padding}", spacing - 1)
    };
    axes.iter().zip(['d', 'h', 'w']).skip(SPATIAL_AXES - rank).map(text).collect()
}

/// Where each spatial axis is in a tensor of `rank` axes that has `leading` others before them.
pub fn spatial_sources(rank: usize, leading: usize) -> [Option<usize>; SPATIAL_AXES] {
    std::array::from_fn(|axis| (rank + axis).checked_sub(SPATIAL_AXES).filter(|&source| source >= leading))
}

/// An image of any rank as (batch, channel, depth, height, width).
pub fn as_volume(desc: &MemoryDesc) -> Result<MemoryDesc> {
    let [depth, height, width] = spatial_sources(desc.rank(), 2);
    desc.select_axes(&[Some(0), Some(1), depth, height, width])
}
