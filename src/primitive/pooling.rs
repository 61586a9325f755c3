//! Max and average pooling, forward and backward.

use super::conversion::Conversions;
use super::fusion::{Fusion, Tensor};
use super::geometry::{self, Axis, SPATIAL_AXES, Window, as_volume};
use super::reduction::{Reduction, ReductionAlgorithm};
use super::slide::{self, Job, Line, Slide, Sweep, View};
use super::{Execution, Kind, NoWork, Operation, Plan, Planner, Property, try_parallel};
use crate::error::Result;
use crate::kernel::window::{self, Arithmetic, COLUMNS, DEPTH, Formula, INPUT, OPERANDS, OUTPUT, TAP};
use crate::memory::{Argument, DataType, Dims, MemoryDesc, PostOp, Propagation};
use crate::runtime::{heap, raises_invalid};
use crate::{ensure, ensure_served};
use std::sync::{Arc, OnceLock};

/// The most taps in a window, so that an s32 can number them.
const MOST_TAPS: usize = 1 << 31;
/// Along an axis whose averages have a table of their divisors.
const MOST_DIVISORS: usize = 1 << 26;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algorithm {
    Maximum,
    /// Divides by the taps of the whole window.
    AverageWithPadding,
    /// Divides by the taps inside the image.
    AverageWithoutPadding,
}

/// Going backward, the images stand for their gradients.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pooling {
    pub propagation: Propagation,
    pub algorithm: Algorithm,
    pub source: MemoryDesc,
    pub destination: MemoryDesc,
    pub kernel: Dims,
    pub window: Window,
    /// Going backward, the forward primitive's destination and workspace, or zero descriptors.
    pub hint: [MemoryDesc; 2],
}

impl super::Problem for Pooling {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let (axes, forward) = (self.axes()?, self.propagation.is_forward());
        self.describe(planner, axes);
        let like = |image: &MemoryDesc, others: [&MemoryDesc; 2]| match others.iter().find(|other| other.is_strided()) {
            _ if !image.is_any() => Ok(image.clone()),
            Some(other) => image.like(other),
            None => MemoryDesc::channels_last(image.dims(), image.data_type()),
        };
        let source = like(&self.source, [&self.destination, &self.hint[0]])?;
        let destination = like(&self.destination, [&source; 2])?;
        let workspace = self.workspace(&destination)?;
        let (input, workspace, output) = match forward {
            true => (
                planner.tensor_input(Argument::SOURCE, &source),
                planner.tensor_output(Argument::WORKSPACE, &workspace),
                planner.tensor_output(Argument::DESTINATION, &destination),
            ),
            false => (
                planner.tensor_input(Argument::DIFF_DESTINATION, &destination),
                planner.tensor_input(Argument::WORKSPACE, &workspace),
                planner.tensor_output(Argument::DIFF_SOURCE, &source),
            ),
        };
        let mut fusion = Fusion::new(output.desc.dims());
        if forward {
            let has_sum = planner.attributes.post_ops.iter().any(|post_op| matches!(post_op, PostOp::Sum { .. }));
            ensure_served!(!has_sum, "pooling takes no sum post-op");
            fusion.post_ops(planner, &output)?;
        }
        if planner.outputs_are_empty() {
            return Ok(Box::new(NoWork));
        } else if let Some(algorithm) = self.as_reduction(&axes).filter(|_| !workspace.slot.is_present()) {
            let reduction = Reduction { algorithm, source, destination, ..Reduction::default() };
            return reduction.plan_totals(planner, [input, output], fusion);
        }

        let mut conversions = Conversions::default();
        let mut view = |tensor: &Tensor, side, is_written| {
            let tensor = Tensor { desc: as_volume(&tensor.desc)?, ..*tensor };
            slide::image_view(planner, &mut conversions, tensor, (side, 1), is_written)
        };
        let mut views = vec![view(&input, INPUT, false)?, view(&output, OUTPUT, true)?, View::default()];
        for operand in &fusion.operands {
            views.push(view(operand, OUTPUT, false)?);
        }
        let mut formula = Formula { epilogue: fusion.epilogue, ..Formula::default() };
        let indices = workspace.slot.is_present().then_some(views.len() - OPERANDS);
        if indices.is_some() {
            views.push(view(&workspace, if forward { OUTPUT } else { INPUT }, forward)?);
            (DEPTH..=COLUMNS).for_each(|axis| {
                views[window::WEIGHTS].steps[axis][TAP] = axes[axis..].iter().map(|axis| axis.kernel as isize).product()
            });
        }
        let (input_type, is_plain) = (input.desc.data_type(), views.len() == OPERANDS && formula.epilogue.0.is_empty());
        let is_maximum = self.algorithm == Algorithm::Maximum;
        // A window that holds nothing gives the destination's lowest value, which the source's type may lack.
        let gives_foreign_lowest = is_maximum && output.desc.data_type() != input_type && axes.iter().any(may_be_empty);
        formula.arithmetic = match input_type {
            _ if !forward || gives_foreign_lowest => Arithmetic::Float,
            DataType::U8 | DataType::S8 if is_maximum && is_plain && output.desc.data_type() == input_type => {
                Arithmetic::Bytes
            }
            DataType::U8 | DataType::S8 if self.taps() < 1 << 23 => Arithmetic::Integer,
            _ if input_type.is_integer() && is_maximum => Arithmetic::Integer,
            _ => Arithmetic::Float,
        };
        formula.lowest =
            lowest(if gives_foreign_lowest { output.desc.data_type() } else { input_type }, formula.arithmetic);
        match indices {
            Some(indices) if !forward => formula.operation = window::Operation::Route { indices },
            _ if is_maximum => formula.operation = window::Operation::Maximum { indices },
            _ => {
                let (first, tables) = (views.len() - OPERANDS, self.count_tables(&axes)?);
                *(if forward { &mut formula.divisors } else { &mut formula.multipliers }) =
                    (first..first + tables.len()).collect();
                views.extend(tables);
            }
        }
        let [depth, rows, columns] = axes.map(|axis| Line { axis, reversed: !forward });
        let may_lose_nan = forward && is_maximum && formula.arithmetic == Arithmetic::Float;
        let (batch, channels, lines) =
            (source.dims()[0], source.dims()[1], [Line::complete(1, 1), depth, rows, columns]);
        let (job, isa) = (Job { formula, batch, channels, lines, views }, planner.target.isa);
        let slide = Arc::new(if job.suits_rows(isa) { job.along_rows(isa) } else { job }.plan(planner));
        Ok(Box::new(PoolingPlan { slide, conversions, may_lose_nan }))
    }
}

/// Whether a window can lie in the padding, or step over the image.
fn may_be_empty(axis: &Axis) -> bool {
    let is_empty = |output| axis.taps_inside(output).is_empty();
    is_empty(0) || is_empty(axis.output - 1) || axis.spacing > axis.input
}

/// The bits of the least finite value of a type, as the arithmetic holds it.
fn lowest(data_type: DataType, arithmetic: Arithmetic) -> u32 {
    match data_type {
        DataType::U8 => 0,
        DataType::S8 if arithmetic == Arithmetic::Bytes => 0x8080_8080,
        DataType::S8 if arithmetic == Arithmetic::Integer => i8::MIN as u32,
        DataType::S32 if arithmetic == Arithmetic::Integer => i32::MIN as u32,
        DataType::Bf16 => half::bf16::MIN.to_f32().to_bits(),
        DataType::F16 => half::f16::MIN.to_f32().to_bits(),
        DataType::F8E5M2 => (-57344_f32).to_bits(),
        DataType::F8E4M3 => (-448_f32).to_bits(),
        _ => f32::MIN.to_bits(),
    }
}

impl Pooling {
    fn taps(&self) -> usize {
        self.kernel.iter().fold(1, |taps, &size| taps.saturating_mul(size))
    }

    fn axes(&self) -> Result<[Axis; SPATIAL_AXES]> {
        let (source, destination) = (self.source.dims(), self.destination.dims());
        ensure!((3..=5).contains(&source.len()), "an image needs one to three spatial axes");
        ensure!(destination.starts_with(&source[..2]), "source and destination differ in batch or channels");
        for data_type in [self.source.data_type(), self.destination.data_type()] {
            let is_served = (8..=32).contains(&data_type.bits()) && data_type != DataType::E8M0;
            ensure_served!(
                is_served && (self.propagation.is_forward() || !data_type.is_integer()),
                "pooling of {data_type:?}"
            );
        }
        let axes = self.window.axes(&source[2..], &destination[2..], &self.kernel)?;
        ensure!(self.taps() <= MOST_TAPS, "a window has over 2^31 taps");
        Ok(axes)
    }

    /// The reduction that this is, if its one window is the whole image.
    fn as_reduction(&self, axes: &[Axis; SPATIAL_AXES]) -> Option<ReductionAlgorithm> {
        let is_whole = |axis: &Axis| (axis.output, axis.padding, axis.spacing, axis.kernel) == (1, 0, 1, axis.input);
        // A reduction compares in f32.
        let is_exact = self.source.data_type() != DataType::S32;
        let algorithm = match self.algorithm {
            Algorithm::Maximum => ReductionAlgorithm::Maximum,
            _ => ReductionAlgorithm::Mean,
        };
        (self.propagation.is_forward() && is_exact && axes.iter().all(is_whole)).then_some(algorithm)
    }

    fn describe(&self, planner: &mut Planner, axes: [Axis; SPATIAL_AXES]) {
        planner.kind(Kind::Pooling, self.propagation);
        planner.algorithm(match self.algorithm {
            Algorithm::Maximum => "pooling_max",
            Algorithm::AverageWithPadding => "pooling_avg_include_padding",
            Algorithm::AverageWithoutPadding => "pooling_avg_exclude_padding",
        });
        self.window.describe(planner);
        planner.property(Property::Kernel, &self.kernel[..]);
        let (batch, channels, rank) = (self.source.dims()[0], self.source.dims()[1], self.kernel.len());
        planner.problem_text(move || format!("mb{batch}ic{channels}{}", geometry::axes_text(&axes, rank)));
    }

    /// For each output of a maximum that is trained, the number of the tap that it came from.
    fn workspace(&self, destination: &MemoryDesc) -> Result<MemoryDesc> {
        let (dims, given) = (destination.dims(), &self.hint[1]);
        let data_type = if self.taps() <= 256 { DataType::U8 } else { DataType::S32 };
        if self.algorithm != Algorithm::Maximum || self.propagation == Propagation::ForwardInference {
            return Ok(MemoryDesc::ZERO);
        } else if !given.is_zero() {
            ensure!((given.dims(), given.data_type()) == (dims, data_type), "the hint is for another pooling");
            return Ok(given.clone());
        }
        let (width, is_planar) = (self.source.dims()[dims.len() - 1], destination.strides()[dims.len() - 1] == 1);
        match destination.blocks() {
            // Where rows nearly fill vectors, the backward pass has its vectors along them.
            [] if is_planar
                && 4 * width >= 3 * width.next_multiple_of(16)
                && self.source.data_type() == DataType::F32 =>
            {
                MemoryDesc::plain(dims, data_type)
            }
            [] if destination.strides()[1] == 1 || dims[1] < 16 => MemoryDesc::channels_last(dims, data_type),
            [(1, 8)] => MemoryDesc::any(dims, data_type)?.like(destination),
            _ => MemoryDesc::with_order(dims, data_type, &(0..dims.len()).collect::<Dims>(), &[(1, 16)]),
        }
    }

    /// Tables whose product is the number of taps that each average has or, going backward, its reciprocal.
    fn count_tables(&self, axes: &[Axis; SPATIAL_AXES]) -> Result<Vec<View>> {
        let forward = self.propagation.is_forward();
        let varies = |axis: &Axis| {
            self.algorithm == Algorithm::AverageWithoutPadding
                && Line { axis: *axis, reversed: false }.interior().len() < axis.output
        };
        let fits = axes.iter().all(|axis| !varies(axis) || axis.output <= MOST_DIVISORS);
        ensure_served!(fits, "an average that excludes padding has over 2^26 results along an axis");
        heap::ensure_room(axes.iter().filter(|axis| varies(axis)).map(|axis| axis.output).sum(), 3 * size_of::<f32>())?;
        let mut constant: usize = axes.iter().filter(|axis| !varies(axis)).map(|axis| axis.kernel).product();
        let mut table = |axis, counts: &mut dyn Iterator<Item = usize>| {
            let factor = std::mem::replace(&mut constant, 1);
            // A window that holds nothing has a sum of zero, and keeps it.
            let counts = counts.map(|count| (factor * count.max(1)) as f32);
            View::table(
                counts.map(|count| if forward { count } else { count.recip() }).collect(),
                axis,
                if forward { OUTPUT } else { INPUT },
            )
        };
        let varying = (DEPTH..).zip(axes).filter(|(_, axis)| varies(axis));
        let mut tables: Vec<_> = varying
            .map(|(index, axis)| table(index, &mut (0..axis.output).map(|output| axis.taps_inside(output).len())))
            .collect();
        if tables.is_empty() {
            tables.push(table(DEPTH, &mut std::iter::once(1)));
        }
        Ok(tables)
    }
}

#[derive(Clone)]
struct PoolingPlan {
    slide: Arc<Slide>,
    conversions: Conversions,
    may_lose_nan: bool,
}

impl Plan for PoolingPlan {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new(Pool { plan: self.clone(), sweep: Sweep::new(&self.slide, None)?, careful: OnceLock::new() }))
    }
}

struct Pool {
    plan: PoolingPlan,
    sweep: Sweep,
    /// Generated when the first NaN turns up.
    careful: OnceLock<Result<Sweep>>,
}

impl Operation for Pool {
    fn execute(&self, run: &Execution) -> Result<()> {
        let PoolingPlan { slide, conversions, may_lose_nan } = &self.plan;
        conversions.around(run, || {
            try_parallel(slide.parts(), |part| {
                if !may_lose_nan {
                    self.sweep.run_part(run, part);
                } else if raises_invalid(|| self.sweep.run_part(run, part)) {
                    let careful = self.careful.get_or_init(|| Sweep::new(slide, Some(Arithmetic::CarefulFloat)));
                    careful.as_ref().map_err(Clone::clone)?.run_part(run, part);
                }
                Ok(())
            })
        })
    }
}
