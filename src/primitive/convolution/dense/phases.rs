//! A strided scatter into one channel, such as a vocoder's last layer, as one of stride 1 into a channel for each phase.

use super::super::weights_axis::{DEPTH, GROUP, HEIGHT, IN, OUT, WIDTH};
use super::super::{Correlation, Pass, WeightsLayout};
use super::weights::widest_panel;
use crate::error::Result;
use crate::memory::MemoryDesc;
use crate::primitive::geometry::Axis;
use crate::runtime::Isa;

/// The phases along the width, if they all have the same taps and can fill vectors.
fn phases(job: &Correlation) -> Option<usize> {
    let Axis { kernel, stride, spacing, .. } = job.shape.axes[2];
    let is_single = job.pass == Pass::Scatter && job.shape.groups * job.channels().1 == 1;
    let is_even = spacing == 1 && stride.is_multiple_of(8) && kernel.is_multiple_of(stride);
    (is_single && is_even && !job.weights.desc.data_type().is_integer()).then_some(stride)
}

/// Panels of phases.
pub fn weights_layout(job: &Correlation, isa: Isa) -> Option<WeightsLayout> {
    let panel = widest_panel(isa).min(phases(job)?.isolate_lowest_one());
    Some(WeightsLayout { order: [GROUP, OUT, DEPTH, HEIGHT, WIDTH, IN], blocks: vec![(WIDTH, panel)] })
}

/// `desc` with each run of `phases` along its `last` axis moved to its `channel` axis, which has one element.
fn folded(desc: &MemoryDesc, [channel, last]: [usize; 2], phases: usize) -> Result<MemoryDesc> {
    let (mut dims, mut strides) = (desc.dims().to_vec(), desc.strides().to_vec());
    if dims[last] > 1 {
        (dims[channel], strides[channel]) = (phases, strides[last]);
        (dims[last], strides[last]) = (dims[last] / phases, desc.offset_along(last, phases));
    }
    let blocks: Vec<_> = desc.blocks().iter().map(|&(_, size)| (channel, size)).collect();
    MemoryDesc::with_layout(&dims, desc.data_type(), &strides, &blocks, desc.offset())
}

/// Restates the job, if its tensors allow.
pub fn fold(job: &mut Correlation) -> Result<()> {
    let Some(phases) = phases(job) else { return Ok(()) };
    let axis = job.shape.axes[2];
    let weights_fit = match *job.weights.desc.blocks() {
        [(blocked, size)] => blocked == WIDTH && phases.is_multiple_of(size),
        ref blocks => blocks.is_empty(),
    };
    let is_whole = axis.padding.is_multiple_of(phases) && axis.input.is_multiple_of(phases);
    if weights_fit && is_whole && job.streams().all(|stream| stream.desc.is_plain()) {
        job.weights.desc = folded(&job.weights.desc, [OUT, WIDTH], phases)?;
        for stream in job.fusion.operands.iter_mut().chain([&mut job.output]) {
            stream.desc = folded(&stream.desc, [1, 4], phases)?;
        }
        let [input, kernel, padding] = [axis.input, axis.kernel, axis.padding].map(|count| count / phases);
        (job.shape.in_channels, job.shape.axes[2]) = (phases, Axis { input, kernel, padding, stride: 1, ..axis });
    }
    Ok(())
}
