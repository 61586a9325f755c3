//! Convolution with vectors across the groups: depthwise, with or without a channel multiplier, or with groups so
//! narrow that several fill a vector.

mod gradient;
mod single;

pub use gradient::plan_gradient;
pub use single::{is_single, plan_single, single_gradient_width};

use super::{Correlation, Pass, Shape, WeightsLayout, weights_axis};
use crate::error::Result;
use crate::jit::lane_selector;
use crate::kernel::window::{self, AXES, Arithmetic, Formula, INPUT, MEMBERS, Mixing, OPERANDS, OUTPUT, TAP, WEIGHTS};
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

/// The lanes that one group takes, if the groups fill a vector better than the channels of one group do.
pub fn width(shape: &Shape, isa: Isa, weights: DataType) -> Option<usize> {
    let (least, most) = (shape.in_channels.min(shape.out_channels), shape.in_channels.max(shape.out_channels));
    // A GEMM one vector wide waits for its loads, so it wins only where it alone multiplies integers in pairs.
    let widest = isa.lanes() / if weights.is_integer() && isa < Isa::Avx512Vnni { 2 } else { 1 };
    let is_narrow = least == most && most.is_power_of_two() && most <= widest && shape.groups * most >= 8;
    let is_depthwise = least == 1 && most <= shape.groups.min(8);
    (shape.groups > 1 && (is_narrow || is_depthwise)).then_some(least)
}

pub fn weights_layout(width: usize, isa: Isa) -> WeightsLayout {
    let blocks = [(weights_axis::GROUP, isa.lanes() / width), (weights_axis::OUT, width)];
    WeightsLayout { order: [0, 1, 2, 3, 4, 5], blocks: blocks.into_iter().filter(|block| block.1 > 1).collect() }
}

/// For groups of `width` lanes, adds their table to `views`.
fn mixing(isa: Isa, width: usize, views: &mut Vec<View>) -> Option<Mixing> {
    let selector = |index: usize| {
        let (member, lane) = (index / isa.lanes(), index % isa.lanes());
        f32::from_bits(lane_selector(isa, lane / width * width + member))
    };
    (width > 1).then(|| {
        let mut table = View::table((0..width * isa.lanes()).map(selector).collect(), MEMBERS, TAP);
        table.steps[MEMBERS][TAP] *= isa.lanes() as isize;
        views.push(table);
        Mixing { width, selectors: views.len() - 1 - OPERANDS }
    })
}

/// The window's axes, with `members` inputs and outputs in a group.
fn lines(shape: &Shape, members: (usize, usize), reversed: bool) -> [Line; AXES] {
    let [depth, rows, columns] = shape.axes.map(|axis| Line { axis, reversed });
    [Line::complete(members.0, members.1), depth, rows, columns]
}

pub fn plan(job: Correlation, width: usize, planner: &mut Planner) -> Result<Box<dyn Plan>> {
    planner.implementation("depthwise");
    let (isa, mut conversions) = (planner.target.isa, Conversions::default());
    // To the window, each output channel of a narrow group is a group, which finds all its inputs in one place.
    let members = (job.channels().0, job.channels().1 / width);
    let Correlation { shape, pass, input, mut zero_points, mut weights, output, fusion, .. } = job;
    let WeightsLayout { order, blocks } = weights_layout(width, isa);
    if weights.desc.blocks() != blocks && (width > 1 || !is_regular(&weights.desc, weights_axis::GROUP, 1)) {
        let wanted = MemoryDesc::with_order(weights.desc.dims(), weights.desc.data_type(), &order, &blocks)?;
        conversions.input(planner, &mut weights, wanted)?;
    }
    let mut weights_view = View::weights(&weights);
    if width > 1 {
        (weights_view.block_bits, weights_view.steps[MEMBERS][OUTPUT]) = (isa.lanes().ilog2(), 0);
    }
    // Products of 8-bit integers are summed as floats, which is faster, as long as no sum can be rounded.
    let (source_type, is_int8) = (input.desc.data_type(), input.desc.data_type().is_integer());
    let margin = (EXACT_SUM / LARGEST_BYTES[0] / (shape.taps() * members.0)) as i64 - LARGEST_BYTES[1] as i64;

    let mut view = |tensor, side, is_written| {
        let members = if side == INPUT { members.0 / width } else { members.1 };
        image_view(planner, &mut conversions, tensor, (side, members), is_written)
    };
    let mut views = vec![view(input, INPUT, false)?, view(output, OUTPUT, true)?, weights_view];
    for operand in fusion.operands {
        views.push(view(operand, OUTPUT, false)?);
    }
    let operation =
        window::Operation::Products { zero_points: zero_points.is_some().then_some(views.len() - OPERANDS) };
    views.extend(zero_points.clone().map(|tensor| view(tensor, INPUT, false)).transpose()?);
    let (channels, mixing) = (shape.groups * width, mixing(isa, width, &mut views));
    let fills_vectors = channels > 8 && views[..2].iter().all(|view| view.block() != 8);
    // Taps share an instruction only if every output has them all.
    let has_neighbours = shape.axes[2].kernel > 1 && (pass == Pass::Gather || shape.axes[2].stride == 1);
    let has_quads = isa >= Isa::Avx512Vnni
        && (width == 1 && has_neighbours || width >= 4 && zero_points.iter().all(|tensor| tensor.desc.elements() == 1));
    // Which taps pair up depends on the tiles, and those on the threads.
    let has_pairs = isa >= Isa::Avx512Bf16
        && views[WEIGHTS].data_type == DataType::Bf16
        && (width > 1 || has_neighbours && !planner.attributes.deterministic);
    let (arithmetic, exact_zero_points) = match source_type {
        DataType::Bf16 if has_pairs && fills_vectors => (Arithmetic::Pairs, 0..=0),
        DataType::U8 | DataType::S8 if has_quads && fills_vectors => {
            (Arithmetic::Quads, if source_type == DataType::U8 { 0..=255 } else { -128..=127 })
        }
        _ if is_int8 && margin < 0 => (Arithmetic::Integer, i64::MIN..=i64::MAX),
        _ => (Arithmetic::Float, -margin..=margin),
    };
    let formula = Formula {
        operation,
        arithmetic,
        mixing,
        epilogue: fusion.epilogue,
        keeps_whole_numbers: is_int8,
        ..Formula::default()
    };
    let lines = lines(&shape, members, pass == Pass::Scatter);
    let mut job = Job { formula, batch: shape.batch, channels, lines, views };
    if width == 1 && job.suits_rows(isa) {
        if !weights.desc.is_plain() || weights.desc.data_type() != DataType::F32 {
            let wanted = MemoryDesc::with_order(weights.desc.dims(), DataType::F32, &[1, 2, 3, 4, 5, 0], &[])?;
            conversions.input(planner, &mut weights, wanted)?;
        }
        job.views[WEIGHTS] = View::weights(&weights);
        job = job.along_rows(isa);
    }
    let slide = Arc::new(job.plan(planner));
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
