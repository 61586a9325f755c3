//! A convolution whose post-op is a depthwise convolution.
//!
//! The image between the two never exists whole. Each thread goes down a slice of the channels in bands: the first
//! layer fills a ring of rows that stays in the cache, and the second reads it at once. The rows that two bands share
//! move to the ring's start, and rows of zeros stand for the padding, so that most bands run the same kernels.

mod schedule;
mod stage;

use super::{Algorithm, Correlation, Layer, Problem, Shape};
use crate::ensure_served;
use crate::error::Result;
use crate::memory::{Argument, DataType, MemoryDesc, PostOp, Propagation};
use crate::primitive::conversion::Conversions;
use crate::primitive::geometry::{Axis, Window};
use crate::primitive::{Execution, Feature, NoWork, Operation, Plan, Planner, Slot, try_parallel};
use schedule::Schedule;
use stage::{Side, Stage};
use std::sync::Arc;

/// Where the depthwise convolution is among the post-ops, if there is one.
pub fn position(post_ops: &[PostOp]) -> Option<usize> {
    post_ops.iter().position(|post_op| matches!(post_op, PostOp::Depthwise { .. }))
}

/// `tensors` are the first layer's source, destination and bias, and `index` is from [`position`].
pub fn plan(
    problem: &Problem,
    planner: &mut Planner,
    shape: Shape,
    tensors: [MemoryDesc; 3],
    index: usize,
) -> Result<Box<dyn Plan>> {
    let (attributes, between) = (planner.attributes, tensors[1].clone());
    let is_sum = |post_op: &PostOp| matches!(post_op, PostOp::Sum { .. });
    ensure_served!(between.rank() == 4 && !problem.transposed, "a depthwise post-op follows a 2-D convolution only");
    ensure_served!(!attributes.post_ops[..index].iter().any(is_sum), "a sum cannot precede a depthwise post-op");
    ensure_served!(attributes.zero_points(Argument::DESTINATION).is_none(), "a depthwise post-op after zero points");
    planner.accept([Feature::DepthwisePostOp]);

    let layer = Layer { output: None, post_ops: 0..index, ..Layer::forward(attributes) };
    let first = problem.correlation(planner, shape, &layer, tensors)?;

    let follower = Problem { propagation: problem.propagation, ..follower(&between, &attributes.post_ops[index])? };
    let layer = Layer {
        input: None,
        weights: Argument::depthwise(Argument::WEIGHTS),
        bias: Argument::depthwise(Argument::BIAS),
        input_quantization: Argument::DESTINATION,
        output_quantization: Argument::depthwise(Argument::DESTINATION),
        post_ops: index + 1..attributes.post_ops.len(),
        ..Layer::forward(attributes)
    };
    let tensors = [&follower.source, &follower.destination, &follower.bias].map(Clone::clone);
    let second = follower.correlation(planner, follower.shape()?, &layer, tensors)?;
    if planner.outputs_are_empty() { Ok(Box::new(NoWork)) } else { Fused::plan(first, second, planner) }
}

/// The depthwise convolution that `post_op` makes of the image `between`. It has an output at every stride.
pub fn follower(between: &MemoryDesc, post_op: &PostOp) -> Result<Problem> {
    let &PostOp::Depthwise { weights_type, bias_type, destination_type, kernel, stride, padding } = post_op else {
        unreachable!("the post-op was found by its kind");
    };
    let (channels, extents) = (between.dims()[1], &between.dims()[2..]);
    let dims = [between.dims()[0], channels, extents[0].div_ceil(stride), extents[1].div_ceil(stride)];
    let destination = match stride {
        1 => between.with_type(destination_type),
        _ => MemoryDesc::any(&dims, destination_type)?.like(between)?,
    };
    let has_bias = bias_type != DataType::Undefined;
    let both = |value: usize| [value as isize; 2].into_iter().collect();
    let after = |extent: &usize| {
        ((extent.div_ceil(stride) as isize - 1) * stride as isize - *extent as isize)
            .saturating_add((kernel - padding) as isize)
    };
    Ok(Problem {
        propagation: Propagation::ForwardInference,
        transposed: false,
        algorithm: Algorithm::Direct,
        source: between.clone(),
        weights: MemoryDesc::any(&[channels, 1, 1, kernel, kernel], weights_type)?,
        bias: if has_bias { MemoryDesc::plain(&[channels], bias_type)? } else { MemoryDesc::ZERO },
        destination,
        window: Window {
            strides: both(stride),
            dilations: both(0),
            padding_before: both(padding),
            padding_after: extents.iter().map(after).collect(),
        },
    })
}

struct Fused {
    conversions: Conversions,
    schedule: Schedule,
    first: Stage,
    second: Stage,
    ring: Slot,
}

impl Fused {
    fn plan(first: Correlation, mut second: Correlation, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        planner.implementation("fused_depthwise");
        let mut conversions = Conversions::default();
        // The ring holds the padding above and below.
        let rows = second.shape.axes[1];
        second.shape.axes[1] = Axis { input: (rows.output - 1) * rows.stride + rows.reach(), padding: 0, ..rows };
        let mut first = Stage::new(first, Side::Writer, planner, &mut conversions)?;
        let mut second = Stage::new(second, Side::Reader, planner, &mut conversions)?;
        let schedule = Schedule::choose(planner, [&first, &second], rows);
        for band in schedule.examples() {
            first.prepare(planner, &schedule, &band.made())?;
            second.prepare(planner, &schedule, &band.outputs)?;
        }
        let ring = planner.scratch_each(schedule.parts, schedule.ring_bytes());
        Ok(Box::new(Arc::new(Self { conversions, schedule, first, second, ring })))
    }

    fn run_part(&self, run: &Execution, part: usize) -> Result<()> {
        let (ring, mut filled) = (run.part(self.ring, part), 0);
        for band in self.schedule.bands(part) {
            let row_bytes = self.schedule.row_bytes(band.outputs.channels.len());
            let row = |index: usize| ring.wrapping_add(index * row_bytes);
            // SAFETY: the ring is this part's, and was sized for the tallest and widest band. A band keeps rows only
            // if the one before it had the same channels. Each stage was prepared for every shape of band.
            unsafe {
                ring.copy_from(row(filled - band.kept), band.kept * row_bytes);
                for zeros in [band.kept..band.computed.start, band.computed.end..band.height] {
                    row(zeros.start).write_bytes(0, zeros.len() * row_bytes);
                }
                self.first.run(run, part, &band.made(), row(band.computed.start))?;
                self.second.run(run, part, &band.outputs, ring)?;
            }
            filled = band.height;
        }
        Ok(())
    }
}

impl Plan for Arc<Fused> {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new(self.clone()))
    }
}

impl Operation for Arc<Fused> {
    fn execute(&self, run: &Execution) -> Result<()> {
        self.conversions.around(run, || try_parallel(self.schedule.parts, |part| self.run_part(run, part)))
    }
}
