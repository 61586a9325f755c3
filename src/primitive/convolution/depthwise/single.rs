//! A dense correlation into one vector of channels. A GEMM loads an input for each product there, while a window takes
//! more outputs at once and uses each input for several taps.

use super::{DepthwisePlan, lines};
use crate::error::Result;
use crate::kernel::window::{Formula, INPUT, MEMBERS, OUTPUT, Operation, SOURCE, TAP, WEIGHTS};
use crate::memory::DataType;
use crate::primitive::conversion::Conversions;
use crate::primitive::convolution::weights_axis::{IN, OUT};
use crate::primitive::convolution::{Correlation, Pass, Shape};
use crate::primitive::slide::{Job, View, image_view, is_regular, step};
use crate::primitive::{Plan, Planner};
use crate::runtime::{Isa, LINE_BYTES};
use std::sync::Arc;

/// Whether [`plan_single`] takes a job whose weights have adjacent output channels.
pub fn is_single(job: &Correlation, isa: Isa) -> bool {
    let (input, weights, (inputs, outputs)) = (&job.input.desc, &job.weights.desc, job.channels());
    // Each member of the window is an input channel.
    let has_even_channels = (1..=input.block(1)).contains(&inputs) || input.is_plain() && inputs > 0;
    // A tile is a piece of a row, whose pixels must last in the cache while the members go through their lines.
    let pitch = input.data_type().bytes(input.strides()[4]);
    let has_tiles = job.output.desc.dims()[4] >= 8 && !pitch.is_multiple_of(16 * LINE_BYTES);
    job.shape.groups == 1
        && has_tiles
        && outputs <= isa.lanes()
        && [input, weights].iter().all(|desc| desc.data_type() == DataType::F32)
        && has_even_channels
        && is_regular(input, 1, 1)
        && is_regular(weights, OUT, 1)
}

/// As [`super::width`], for a weight gradient between two vectors of channels whose rows are long and have taps.
pub fn single_gradient_width(shape: &Shape, isa: Isa) -> Option<usize> {
    let is_single = (shape.groups, shape.in_channels, shape.out_channels) == (1, isa.lanes(), isa.lanes());
    (is_single && shape.axes[2].kernel >= 3 && shape.axes[2].output >= 24).then_some(isa.lanes())
}

pub fn plan_single(job: Correlation, mut conversions: Conversions, planner: &mut Planner) -> Result<Box<dyn Plan>> {
    planner.implementation("window");
    let ((inputs, outputs), Correlation { shape, pass, input, weights, output, fusion, .. }) = (job.channels(), job);
    let mut view = |tensor, side, is_written| image_view(planner, &mut conversions, tensor, (side, 1), is_written);
    let mut views = vec![view(input, INPUT, false)?, view(output, OUTPUT, true)?, View::new(&weights, OUT, TAP)];
    views[WEIGHTS].steps[MEMBERS][TAP] = step(&weights.desc, IN);
    let source = &mut views[SOURCE];
    (source.steps[MEMBERS][INPUT], source.block_bits, source.block_step) = (source.lane_step(), 0, 0);
    for operand in fusion.operands {
        views.push(view(operand, OUTPUT, false)?);
    }
    let formula = Formula {
        operation: Operation::Products { zero_points: None },
        epilogue: fusion.epilogue,
        ..Formula::default()
    };
    let lines = lines(&shape, (inputs, 1), pass == Pass::Scatter);
    let slide = Arc::new(Job { formula, batch: shape.batch, channels: outputs, lines, views }.plan(planner));
    Ok(Box::new(DepthwisePlan { slide, conversions, zero_points: None, exact_zero_points: 0..=0 }))
}
