//! Nearest and linear resampling. Either direction is a sparse matrix for each spatial axis: one pass blends whole rows
//! and another blends within them, a band of rows at a time.

use std::ops::Range;
use std::sync::Arc;

use super::fusion::{Fusion, Tensor};
use super::geometry::SPATIAL_AXES;
use super::nest::{map, resolved};
use super::{Execution, Kind, NoWork, Operation, Plan, Planner, Problem, Property, Slot};
use crate::error::Result;
use crate::kernel::blend::{Blend, Method, Tap, Taps};
use crate::kernel::epilogue::Epilogue;
use crate::memory::{Argument, DataType, Dims, MemoryDesc, Propagation};
use crate::runtime::{Isa, heap, parallel, share};
use crate::{ensure, ensure_served};

/// The most taps in a table: of a row's outputs, or of the rows of an image.
const MOST_TAPS: usize = 1 << 26;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Interpolation {
    Nearest,
    Linear,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Resampling {
    pub propagation: Propagation,
    pub interpolation: Interpolation,
    /// Backward, the gradient of the destination.
    pub input: MemoryDesc,
    pub output: MemoryDesc,
}

impl Interpolation {
    /// The centre of output `o` lies at `(o + 1/2) * inputs / outputs - 1/2`, or at the nearest end. Frameworks round
    /// that to f32, so the weights do too while that keeps nine bits of them.
    fn taps(self, inputs: usize, outputs: usize) -> Taps {
        let doubled = |output: usize| (2 * output + 1) * inputs;
        let neighbours = |output| -> [Tap; 2] {
            let exact = doubled(output) as f64 / (2 * outputs) as f64;
            let rounded = if inputs <= 1 << 14 { f64::from(exact as f32) } else { exact };
            let place = (rounded - 0.5).clamp(0.0, (inputs - 1) as f64);
            let (left, past) = (place as usize, place.fract());
            // Two halves keep the count even, and unlike a zero weight they leave an infinity as it is.
            if past == 0.0 { [(left, 0.5); 2] } else { [(left, (1.0 - past) as f32), (left + 1, past as f32)] }
        };
        match self {
            Self::Linear if inputs != outputs => Taps::new(inputs, (0..outputs).map(neighbours)),
            _ => Taps::new(inputs, (0..outputs).map(|output| [(doubled(output) / (2 * outputs), 1.0)])),
        }
    }
}

/// A layout in which the spatial axes are adjacent and in order: that of both tensors if they have one.
fn working_layout(input: &MemoryDesc, output: &MemoryDesc) -> Result<MemoryDesc> {
    let (dims, order) = (input.dims(), (0..input.rank()).collect::<Dims>());
    let blocks = if input.blocks().iter().all(|block| block.0 < 2) { input.blocks() } else { &[] };
    let last = MemoryDesc::channels_last(dims, DataType::F32)?;
    let first = MemoryDesc::with_order(dims, DataType::F32, &order, blocks)?;
    let fits = |layout| [input, output].iter().filter(|desc| has_layout(desc, layout)).count();
    Ok(if fits(&first) > fits(&last) { first } else { last })
}

fn has_layout(desc: &MemoryDesc, layout: &MemoryDesc) -> bool {
    desc.like(layout).is_ok_and(|dense| dense.same_layout(desc))
}

/// Scratch memory for `tensor`'s elements in f32.
fn stand_in(planner: &mut Planner, tensor: &Tensor, layout: &MemoryDesc) -> Result<Tensor> {
    Ok(planner.tensor_scratch(tensor.desc.like(layout)?.with_type(DataType::F32)))
}

impl Problem for Resampling {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let (from, to, is_forward) = (self.input.dims(), self.output.dims(), self.propagation.is_forward());
        let agree = (3..=2 + SPATIAL_AXES).contains(&from.len()) && from.len() == to.len() && from[..2] == to[..2];
        ensure!(agree && self.input.is_empty() == self.output.is_empty(), "cannot resample {from:?} to {to:?}");
        planner.kind(Kind::Resampling, self.propagation);
        let is_linear = self.interpolation == Interpolation::Linear;
        planner.algorithm(if is_linear { "resampling_linear" } else { "resampling_nearest" });
        let (source, destination, arguments) = match is_forward {
            true => (from, to, [Argument::SOURCE, Argument::DESTINATION]),
            false => (to, from, [Argument::DIFF_DESTINATION, Argument::DIFF_SOURCE]),
        };
        let factors: Vec<f32> = (2..from.len()).map(|axis| destination[axis] as f32 / source[axis] as f32).collect();
        planner.property(Property::Factors, &factors[..]);
        let mut input = planner.tensor_input(arguments[0], &self.input);
        let output = planner.tensor_output(arguments[1], &resolved(&self.output, &self.input)?);
        let mut fusion = Fusion::new(to);
        if is_forward {
            fusion.post_ops(planner, &output)?;
        }
        if planner.outputs_are_empty() || self.input.is_any() {
            return Ok(Box::new(NoWork));
        }
        let layout = working_layout(&input.desc, &output.desc)?;
        let is_direct = |desc| has_layout(desc, &layout) && (8..=32).contains(&MemoryDesc::data_type(desc).bits());
        let (reads_directly, writes_directly) = (is_direct(&self.input), is_direct(&output.desc));
        if !reads_directly {
            let staged = stand_in(planner, &input, &layout)?;
            let copy = map(planner, staged.clone(), std::mem::replace(&mut input, staged).into(), Fusion::new(from))?;
            planner.prelude(copy);
        }
        if writes_directly && fusion.operands.is_empty() {
            if !fusion.epilogue.0.is_empty() {
                planner.zero_padding(output.slot);
            }
            return Ok(Box::new(Passes::new(planner, self, &layout, [input, output], fusion.epilogue)?));
        }
        let staged = stand_in(planner, &output, &layout)?;
        let passes = Passes::new(planner, self, &layout, [input, staged.clone()], Epilogue::default())?;
        planner.prelude(Box::new(passes));
        map(planner, output, staged.into(), fusion)
    }
}

/// Images of rows. Each pair is the input's and the output's.
#[derive(Clone)]
struct Passes {
    isa: Isa,
    slots: [Slot; 2],
    types: [DataType; 2],
    epilogue: Epilogue,
    images: usize,
    /// Rows in an image.
    heights: [usize; 2],
    /// Elements in a row.
    lengths: [usize; 2],
    /// Adjacent elements that are treated alike.
    run: usize,
    /// What blends rows, and what blends the runs within a row. At least one is there.
    across: Option<Arc<Taps>>,
    within: Option<Arc<Taps>>,
    /// Permuting is dear, so it comes first where the input has fewer rows.
    within_first: bool,
    /// Each output row comes straight from one or two input rows.
    is_direct: bool,
    /// Of the blend within a row.
    method: Method,
    /// Rows of the output that pass through scratch memory together.
    band: usize,
    scratch: Slot,
    parts: usize,
}

/// The input rows that a band reads, along one axis.
fn reach(taps: &Taps, band: Range<usize>) -> Range<usize> {
    let taps = taps.of(band);
    taps.first().map_or(0..0, |first| first.0..taps[taps.len() - 1].0 + 1)
}

impl Passes {
    fn new(
        planner: &mut Planner,
        problem: &Resampling,
        layout: &MemoryDesc,
        tensors: [Tensor; 2],
        epilogue: Epilogue,
    ) -> Result<Self> {
        let (target, from, to) = (planner.target, problem.input.dims(), problem.output.dims());
        // The axes that keep their size at either end count as part of the batch or of the runs.
        let last = (2..from.len()).rfind(|&axis| from[axis] != to[axis]).unwrap_or(2);
        let first = (2..last).find(|&axis| from[axis] != to[axis]).unwrap_or(last);
        let (mut run, mut types) = (layout.strides()[last], tensors.each_ref().map(|tensor| tensor.desc.data_type()));
        let batch = layout.padded_elements() / (from[first..=last].iter().product::<usize>() * run);
        let selects = problem.interpolation == Interpolation::Nearest && problem.propagation.is_forward();
        if selects && types[0] == types[1] && epilogue.0.is_empty() && types[0].bytes(run).is_multiple_of(4) {
            (run, types) = (types[0].bytes(run) / 4, [DataType::F32; 2]);
        }
        let permutes = run < target.isa.lanes();
        let taps_along = |axis: usize| 2 * from[axis].max(to[axis]);
        let row_taps = (first..last).map(taps_along).fold(1, usize::saturating_mul);
        let is_tabulable = row_taps.max(taps_along(last) * if permutes { run } else { 1 }) <= MOST_TAPS;
        ensure_served!(is_tabulable, "resampling {from:?} to {to:?} takes over {MOST_TAPS} taps");
        heap::ensure_room(row_taps + taps_along(last), 6 * size_of::<Tap>())?;
        let taps = |axis: usize| match problem.propagation.is_forward() {
            true => problem.interpolation.taps(from[axis], to[axis]),
            false => problem.interpolation.taps(to[axis], from[axis]).transposed(),
        };
        let (images, across, within) = match (first..last).map(taps).reduce(|outer, inner| outer.around(&inner)) {
            None if permutes => (1, None, Some(taps(last))),
            None => (batch, Some(taps(last)), None),
            across => (batch, across, Some(taps(last))),
        };
        let sizes = |taps: &Option<Taps>, absent| taps.as_ref().map_or([absent; 2], |all| [all.inputs, all.outputs()]);
        let (heights, lengths) = (sizes(&across, batch), sizes(&within, 1).map(|positions| positions * run));
        let within_first = permutes && first + 1 == last && heights[0] < heights[1];
        let mixes =
            !selects && run.is_multiple_of(target.isa.lanes()) && first + 1 == last && problem.propagation.is_forward();
        let is_direct = mixes || selects && within.is_some() && !within_first;
        let runs = if mixes { Method::MixedRuns } else { Method::Runs };
        let row_bytes = DataType::F32.bytes(lengths[usize::from(within_first)]);
        let rows = (target.l1_bytes / 4 / row_bytes).max(if permutes { 8 } else { 1 });
        let (band, scratch_rows) = match &across {
            Some(across) if within_first => {
                let band = (rows * heights[1] / heights[0]).min(heights[1]);
                (band, (band..=heights[1]).map(|end| reach(across, end - band..end).len()).max().unwrap_or(0))
            }
            Some(_) if within.is_some() && !is_direct => (rows, rows.min(heights[1])),
            _ => (heights[1], 0),
        };
        let elements = images * (heights[0] * lengths[0] + heights[1] * lengths[1]);
        let parts = target.threads_for(elements as f64 * (2 + epilogue.cost() / 2) as f64 / target.isa.lanes() as f64);
        Ok(Self {
            isa: target.isa,
            slots: tensors.each_ref().map(|tensor| tensor.slot),
            types,
            scratch: planner.scratch_each(parts, scratch_rows * row_bytes),
            epilogue,
            images,
            heights,
            lengths,
            run,
            across: across.map(Arc::new),
            within: within.map(Arc::new),
            within_first,
            is_direct,
            method: if permutes { Method::Permutations } else { runs },
            band,
            parts,
        })
    }
}

struct Resampler {
    plan: Passes,
    across: Option<Blend>,
    within: Option<Blend>,
}

impl Plan for Passes {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let across = self.across.as_deref().filter(|_| !self.is_direct);
        let (is_alone, nothing) = (across.is_none() || self.within.is_none(), Epilogue::default());
        let blend = |taps: Option<&Taps>, run, method, is_first: bool| {
            let (types, epilogue) = match (is_alone, is_first) {
                (true, _) => (self.types, &self.epilogue),
                (_, true) => ([self.types[0], DataType::F32], &nothing),
                (_, false) => ([DataType::F32, self.types[1]], &self.epilogue),
            };
            taps.map(|taps| Blend::new(self.isa, types, taps, run, method, epilogue)).transpose()
        };
        let across = blend(across, self.lengths[usize::from(self.within_first)], Method::Runs, !self.within_first)?;
        let within = blend(self.within.as_deref(), self.run, self.method, self.within_first)?;
        Ok(Box::new(Resampler { plan: self.clone(), across, within }))
    }
}

impl Resampler {
    /// # Safety
    /// `image` is an input image, `to` the output rows `band` of it, and `scratch` this part's own.
    unsafe fn band(&self, image: *const u8, to: *mut u8, scratch: *mut u8, band: Range<usize>) {
        let Passes { types, lengths, run, .. } = self.plan;
        let (input_row, whole) = (|row| image.wrapping_add(types[0].bytes(row * lengths[0])), 0..lengths[1] / run);
        // SAFETY: the caller's contract; scratch memory holds the rows of any band.
        unsafe {
            match (&self.across, &self.within, &self.plan.across) {
                (Some(across), Some(within), Some(taps)) if self.plan.within_first => {
                    let rows = reach(taps, band.clone());
                    within.run(input_row(rows.start), scratch, rows.len(), whole);
                    across.run(scratch.wrapping_sub(DataType::F32.bytes(rows.start * lengths[1])), to, 1, band);
                }
                (Some(across), Some(within), _) => {
                    across.run(image, scratch, 1, band.clone());
                    within.run(scratch, to, band.len(), whole);
                }
                (Some(across), None, _) => across.run(image, to, 1, band),
                (None, Some(within), Some(taps)) => {
                    for (index, row) in band.enumerate() {
                        let taps = taps.of(row..row + 1);
                        let rows = [taps[0], taps[taps.len() - 1]].map(|(row, weight)| (input_row(row), weight));
                        within.run_mixed(rows, to.add(types[1].bytes(index * lengths[1])));
                    }
                }
                (None, within, _) => within.iter().for_each(|it| it.run(input_row(band.start), to, band.len(), 0..1)),
            }
        }
    }
}

impl Operation for Resampler {
    fn execute(&self, run: &Execution) -> Result<()> {
        let Passes { slots, types, images, heights, lengths, band, scratch, parts, .. } = self.plan;
        let row =
            |side: usize, row: usize| run.pointer(slots[side]).wrapping_add(types[side].bytes(row * lengths[side]));
        parallel(parts, |part| {
            let mut rows = share(images * heights[1], parts, part);
            while !rows.is_empty() {
                let (image, first) = (rows.start / heights[1], rows.start % heights[1]);
                let band = first..heights[1].min(first + band.min(rows.len()));
                let to = row(1, rows.start);
                rows.start += band.len();
                // SAFETY: the tensors were checked, and no other part has these rows.
                unsafe { self.band(row(0, image * heights[0]), to, run.part(scratch, part), band) };
            }
        });
        Ok(())
    }
}
