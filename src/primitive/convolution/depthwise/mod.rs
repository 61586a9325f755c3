//! Convolution with vectors across the groups: depthwise, with or without a channel multiplier.

mod gradient;

pub use gradient::plan_gradient;

use super::{Correlation, Pass, Shape, WeightsLayout, weights_axis};
use crate::error::Result;
use crate::kernel::window::{self, AXES, Arithmetic, Formula, INPUT, OPERANDS, OUTPUT};
use crate::memory::{DataType, MemoryDesc};
use crate::primitive::conversion::Conversions;
use crate::primitive::fusion::Tensor;
use crate::primitive::slide::{Job, Line, Slide, Sweep, View, image_view, is_regular};
use crate::primitive::{Execution, Operation, Plan, Planner};
use crate::runtime::{Isa, parallel};
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

/// An f32 holds every whole number up to this.
const EXACT_SUM: usize = 1 << 24;
/// The largest magnitude of a weight, and the largest value of a source.
const LARGEST_BYTES: [usize; 2] = [128, 255];

/// Whether the groups fill a vector better than the channels of one group do.
pub fn serves(shape: &Shape) -> bool {
    let (least, most) = (shape.in_channels.min(shape.out_channels), shape.in_channels.max(shape.out_channels));
    least == 1 && shape.groups > 1 && most <= shape.groups.min(8)
}

pub fn weights_layout(isa: Isa) -> WeightsLayout {
    WeightsLayout { order: [0, 1, 2, 3, 4, 5], blocks: vec![(weights_axis::GROUP, isa.lanes())] }
}

/// The window's axes, with `members` inputs and outputs in a group.
fn lines(shape: &Shape, members: (usize, usize), reversed: bool) -> [Line; AXES] {
    let [depth, rows, columns] = shape.axes.map(|axis| Line { axis, reversed });
    [Line::complete(members.0, members.1), depth, rows, columns]
}

pub fn plan(job: Correlation, planner: &mut Planner) -> Result<Box<dyn Plan>> {
    planner.implementation("depthwise");
    let (members, mut conversions) = (job.channels(), Conversions::default());
    let Correlation { shape, pass, input, mut zero_points, mut weights, output, fusion, .. } = job;
    if !is_regular(&weights.desc, weights_axis::GROUP, 1) {
        let WeightsLayout { order, blocks } = weights_layout(planner.target.isa);
        let wanted = MemoryDesc::with_order(weights.desc.dims(), weights.desc.data_type(), &order, &blocks)?;
        conversions.input(planner, &mut weights, wanted)?;
    }
    // Products of 8-bit integers are summed as floats, which is faster, as long as no sum can be rounded.
    let (source_type, is_int8) = (input.desc.data_type(), input.desc.data_type().is_integer());
    let margin = (EXACT_SUM / LARGEST_BYTES[0] / (shape.taps() * members.0)) as i64 - LARGEST_BYTES[1] as i64;

    let mut view = |tensor, side, is_written| {
        let members = if side == INPUT { members.0 } else { members.1 };
        image_view(planner, &mut conversions, tensor, (side, members), is_written)
    };
    let mut views = vec![view(input, INPUT, false)?, view(output, OUTPUT, true)?, View::weights(&weights)];
    for operand in fusion.operands {
        views.push(view(operand, OUTPUT, false)?);
    }
    let operation =
        window::Operation::Products { zero_points: zero_points.is_some().then_some(views.len() - OPERANDS) };
    views.extend(zero_points.clone().map(|tensor| view(tensor, INPUT, false)).transpose()?);
    let fills_vectors = shape.groups > 8 && views[..2].iter().all(|view| view.block() != 8);
    let (arithmetic, exact_zero_points) = match source_type {
        DataType::U8 | DataType::S8 if planner.target.isa >= Isa::Avx512Vnni && fills_vectors && 1 > 0 => {
            (Arithmetic::Quads, if source_type == DataType::U8 { 0..=255 } else { -128..=127 })
        }
        _ if is_int8 && margin < 0 => (Arithmetic::Integer, i64::MIN..=i64::MAX),
        _ => (Arithmetic::Float, -margin..=margin),
    };
    let formula = Formula {
        operation,
        arithmetic,
        epilogue: fusion.epilogue,
        keeps_whole_numbers: is_int8,
        ..Formula::default()
    };
    let lines = lines(&shape, members, pass == Pass::Scatter);
    let slide = Arc::new(Job { formula, batch: shape.batch, channels: shape.groups, lines, views }.plan(planner));
    zero_points.take_if(|tensor| tensor.desc.is_empty());
    Ok(Box::new(DepthwisePlan { slide, conversions, zero_points, exact_zero_points }))
}

#[derive(Clone)]
struct DepthwisePlan {
    slide: Arc<Slide>,
    conversions: Conversions,
    zero_points: Option<Tensor>,
    /// Those that the slide's own arithmetic is exact with.
    exact_zero_points: RangeInclusive<i64>,
}

impl DepthwisePlan {
    fn is_exact(&self, run: &Execution) -> bool {
        let Some(Tensor { slot, desc }) = &self.zero_points else { return true };
        // SAFETY: the zero points are an array of this many values, with any alignment.
        let value = |index: usize| unsafe {
            match desc.data_type() {
                DataType::S32 => run.pointer(*slot).cast::<i32>().add(index).read_unaligned().into(),
                DataType::U8 => run.pointer(*slot).add(index).read().into(),
                DataType::S8 => run.pointer(*slot).cast::<i8>().add(index).read().into(),
                _ => i64::MAX,
            }
        };
        (0..desc.elements()).all(|index| self.exact_zero_points.contains(&value(index)))
    }
}

impl Plan for DepthwisePlan {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new(Depthwise { plan: self.clone(), sweep: Sweep::new(&self.slide, None)?, integer: OnceLock::new() }))
    }
}

struct Depthwise {
    plan: DepthwisePlan,
    sweep: Sweep,
    /// Generated when zero points first call for it.
    integer: OnceLock<Result<Sweep>>,
}

impl Operation for Depthwise {
    fn execute(&self, run: &Execution) -> Result<()> {
        let DepthwisePlan { slide, conversions, .. } = &self.plan;
        let sweep = match self.plan.is_exact(run) {
            true => &self.sweep,
            false => self
                .integer
                .get_or_init(|| Sweep::new(slide, Some(Arithmetic::Integer)))
                .as_ref()
                .map_err(Clone::clone)?,
        };
        conversions.around(run, || {
            parallel(slide.parts(), |part| sweep.run_part(run, part));
            Ok(())
        })
    }
}
