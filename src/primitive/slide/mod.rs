//! Slides a window over whole images: the plan that pooling and depthwise convolution share.
//!
//! Vectors lie across channels. A thread takes one box of channels and pixels at a time, and a tensor whose channels
//! are not adjacent, or whose type is costly to load, passes through a buffer of the size of a box.

mod execution;
mod line;
mod tile;
mod tiling;
mod view;

pub use execution::Sweep;
pub use line::Line;
pub use view::{View, image_view, is_regular};

use super::{Planner, Slot};
use crate::jit::is_costly;
use crate::kernel::window::{AXES, Arithmetic, COLUMNS, DEPTH, DESTINATION, Formula, INPUT, MEMBERS, OPERANDS, OUTPUT};
use crate::kernel::window::{Operation, SOURCE, WEIGHTS};
use crate::memory::DataType;
use crate::runtime::{Isa, Target};
use std::ops::Range;
use tile::{Columns, Shape};
use tiling::{Tiling, Work, capacities};

/// The parts whose sums are kept apart when the result may not depend on the number of threads.
const DETERMINISTIC_PARTS: usize = 16;

/// What to compute.
pub struct Job {
    pub formula: Formula,
    pub batch: usize,
    pub channels: usize,
    pub lines: [Line; AXES],
    /// In the kernel's order.
    pub views: Vec<View>,
}

/// One run of kernels over a box.
#[derive(Clone)]
struct Pass {
    formula: Formula,
    lines: [Line; AXES],
    interiors: [Range<usize>; AXES],
    /// What the kernels read and write.
    views: Vec<View>,
    /// For a view that is a buffer, the tensor that it is copied from or to.
    outer: Vec<Option<View>>,
    /// Whether the source, and the destination, is a buffer that another pass shares.
    shared: [bool; 2],
    shape: Shape,
    /// For tiles of one row and, if the shape has more, of those.
    columns: Vec<Columns>,
    /// For [`Operation::Correlate`]: on each axis, a tap that meets every output.
    counted_taps: Option<[usize; AXES]>,
    /// As in [`crate::kernel::window::Window`].
    fetched: Vec<usize>,
}

pub struct Slide {
    isa: Isa,
    passes: Vec<Pass>,
    tiling: Tiling,
    batch: usize,
    parts: usize,
}

impl Pass {
    fn new(formula: Formula, lines: [Line; AXES], views: Vec<View>, shared: [bool; 2]) -> Self {
        let (outer, shape) = (vec![None; views.len()], Shape { lanes: 0, vectors: 1, rows: 1 });
        let covering = |line: &Line| {
            let inside = line.run(0).at[1] as usize;
            (line.axis.stride == 0
                || inside < line.axis.kernel && line.axis.outputs_inside(inside).len() == line.outputs())
            .then_some(inside)
        };
        let counted_taps = formula.operation.correlates().then(|| lines.each_ref().map(covering));
        let counted_taps =
            counted_taps.filter(|taps| !taps.contains(&None)).map(|taps| taps.map(Option::unwrap_or_default));
        let interiors = lines.each_ref().map(Line::interior);
        Self {
            formula,
            lines,
            interiors,
            views,
            outer,
            shared,
            shape,
            columns: Vec::new(),
            counted_taps,
            fetched: Vec::new(),
        }
    }

    fn is_buffer(&self, tensor: usize) -> bool {
        self.outer[tensor].is_some() || self.shared.get(tensor) == Some(&true)
    }

    fn is_written(&self, tensor: usize) -> bool {
        match self.formula.operation {
            Operation::Correlate { .. } => false,
            Operation::Maximum { indices: Some(operand) } if tensor == OPERANDS + operand => true,
            _ => tensor == DESTINATION,
        }
    }

    /// Sends the tensors that kernels cannot use as they are through buffers.
    fn stage(&mut self, isa: Isa, lanes: usize, channels: usize) {
        for index in 0..self.views.len() {
            let view = &self.views[index];
            let is_in_loop =
                index == SOURCE || index == if self.formula.operation.correlates() { DESTINATION } else { WEIGHTS };
            // Only arithmetic on whole lanes can load one value for all channels.
            let is_narrow = self.formula.arithmetic == Arithmetic::Bytes || self.formula.arithmetic.is_packed();
            let is_broadcast = view.lane_step() == 0 && !(is_narrow && is_in_loop);
            let is_spread = channels > 1 && !is_broadcast && !view.has_adjacent_channels();
            // Every member reads the source again, which pixels that share a few sets of the cache do not last for.
            let pitch = view.steps[COLUMNS][INPUT] * self.lines[COLUMNS].advance()[INPUT];
            let is_reread = self.formula.mixing.is_some() && !self.formula.operation.correlates();
            let is_crowded = is_reread && pitch != 0 && pitch % 2048 == 0 && !self.formula.arithmetic.is_packed();
            let is_unfit = (2..lanes).contains(&view.block())
                || is_spread && (index < OPERANDS || view.is_spatial())
                || index == SOURCE && is_crowded
                || is_in_loop && is_costly(isa, view.data_type);
            if view.slot.is_present() && !self.is_buffer(index) && is_unfit {
                let is_kept = match self.formula.arithmetic {
                    Arithmetic::Bytes => true,
                    Arithmetic::Quads | Arithmetic::Pairs if index == SOURCE || index == WEIGHTS => true,
                    _ => view.data_type == DataType::S32,
                };
                let data_type = if is_kept { view.data_type } else { DataType::F32 };
                let buffer = view.buffer(data_type, lanes, &[[1; 3]; AXES]).0;
                self.outer[index] = Some(std::mem::replace(&mut self.views[index], buffer));
            }
        }
    }
}

impl Job {
    /// A sum or a maximum over a large window is taken along one axis at a time, from the columns on.
    fn passes(self) -> Vec<Pass> {
        let Self { formula, lines, views, .. } = self;
        let axes: Vec<usize> = (DEPTH..AXES).rev().filter(|&axis| lines[axis].axis.kernel > 1).collect();
        let (mut apart, mut pixels) = (0.0, lines.iter().map(|line| line.extents()[INPUT] as f64).product::<f64>());
        for line in axes.iter().map(|&axis| &lines[axis]) {
            pixels *= line.outputs() as f64 / line.extents()[INPUT] as f64;
            apart += pixels * (line.density() + 3.0);
        }
        let together: f64 = lines.iter().map(|line| line.outputs() as f64 * line.density()).product();
        if formula.operation.has_factors()
            || axes.len() < 2
            || apart.partial_cmp(&together) != Some(std::cmp::Ordering::Less)
        {
            return vec![Pass::new(formula, lines, views, [false; 2])];
        }
        let data_type = match formula.arithmetic {
            Arithmetic::Bytes => views[SOURCE].data_type,
            Arithmetic::Integer => DataType::S32,
            _ => DataType::F32,
        };
        let buffer = |side: usize| {
            let steps =
                std::array::from_fn(|axis| std::array::from_fn(|other| (axis != MEMBERS && other == side).into()));
            View { data_type, block_step: data_type.size() as isize, steps, ..View::default() }
        };
        let pass = |(index, &axis): (usize, &usize)| {
            let shared = [index > 0, index + 1 < axes.len()];
            // The first pass also sees to the axes whose window is one pixel.
            let is_own = |other: usize| other == axis || !shared[0] && !axes.contains(&other);
            let side = |other: usize| if other > axis || !axes.contains(&other) { OUTPUT } else { INPUT };
            let lines = std::array::from_fn(|other| {
                if is_own(other) { lines[other] } else { Line::identity(lines[other].extents()[side(other)]) }
            });
            let (mut formula, mut views) = (formula.clone(), views.clone());
            if shared[0] {
                (formula.multipliers, views[SOURCE]) = (Vec::new(), buffer(INPUT));
            }
            if shared[1] {
                (formula.divisors, formula.epilogue, views[DESTINATION]) =
                    (Vec::new(), Default::default(), buffer(OUTPUT));
                views[OPERANDS..]
                    .iter_mut()
                    .filter(|view| view.table.is_none())
                    .for_each(|view| *view = View::default());
            }
            Pass::new(formula, lines, views, shared)
        };
        axes.iter().enumerate().map(pass).collect()
    }

    pub fn plan(self, planner: &mut Planner) -> Slide {
        let (target, batch, channels, correlates) =
            (planner.target, self.batch, self.channels, self.formula.operation.correlates());
        let widest = target.isa.lanes() * if self.formula.arithmetic == Arithmetic::Bytes { 4 } else { 1 };
        let narrowest = self.formula.mixing.map_or(8, |mixing| mixing.width.max(8));
        let blocks = self.views[..WEIGHTS].iter().map(View::block).filter(|&block| block >= narrowest);
        let lanes = blocks.fold(widest.min(channels.next_power_of_two().max(4)), usize::min);
        let channels_outside = !self.views[SOURCE].has_adjacent_channels() || self.views[SOURCE].block() > 1;
        let mut extents = self.lines.map(|line| line.outputs());
        let members = std::mem::replace(&mut extents[MEMBERS], channels);

        let mut passes = self.passes();
        passes.iter_mut().for_each(|pass| pass.stage(target.isa, lanes, channels));
        let cycles = choose_shapes(&mut passes, target.isa, lanes, channels) / lanes as f64;
        let group = lanes * passes[0].shape.vectors;
        let views = passes.iter().flat_map(|pass| pass.views.iter().chain(pass.outer.iter().flatten()));
        let block = views.map(View::block).fold(group, usize::max);
        // Groups are evenly spaced only if none is a part of a block.
        let splits_blocks = passes.iter().flat_map(|pass| &pass.views).any(|view| view.block() > group);
        let widths = passes.iter().flat_map(|pass| &pass.columns).filter(|columns| !columns.tiles.is_empty());
        let width = widths.fold(1, |unit: usize, columns| {
            (1..).map(|count| count * unit).find(|size| size % columns.width == 0).unwrap_or(unit)
        });
        let units = [if splits_blocks { group } else { block }, 1, 1, width];
        let mut sizes = std::array::from_fn(|dimension| extents[dimension].max(1).next_multiple_of(units[dimension]));
        if splits_blocks {
            sizes[MEMBERS] = units[MEMBERS];
        }

        let total = cycles * (batch * members) as f64 * extents.iter().map(|&extent| extent as f64).product::<f64>();
        let fixed = correlates && planner.attributes.deterministic;
        let threads =
            Target { threads: if fixed { DETERMINISTIC_PARTS } else { target.threads }, ..target }.threads_for(total);
        let mut tiling = Tiling { extents, sizes, channels_outside };
        if total > 0.0 {
            tiling =
                Work { passes: &passes, target: Target { threads, ..target }, batch, cycles }.tiling(tiling, units);
        }
        let parts = threads.min(batch * tiling.boxes()).max(1);

        // A group at a time, a correlation would read its boxes in an order that the processor cannot foresee.
        let is_far = |view: &View| view.block() == 1 && view.batch_step as usize * batch > parts * target.l2_bytes / 2;
        let is_fetched = |&tensor: &usize| !passes[0].is_buffer(tensor) && is_far(&passes[0].views[tensor]);
        if correlates && tiling.channels() >= channels {
            passes[0].fetched = [SOURCE, DESTINATION].into_iter().filter(is_fetched).collect();
        }

        let (mut outputs, mut handed_on) = (tiling.outputs(members), Slot::ABSENT);
        for pass in passes.iter_mut().rev() {
            let most = capacities(&pass.lines, outputs);
            for index in (0..pass.views.len()).rev().filter(|&index| pass.is_buffer(index)).collect::<Vec<_>>() {
                let (buffer, bytes) = pass.views[index].buffer(pass.views[index].data_type, tiling.channels(), &most);
                let slot =
                    if index == DESTINATION && pass.shared[1] { handed_on } else { planner.scratch_each(parts, bytes) };
                pass.views[index] = View { slot, ..buffer };
            }
            (outputs, handed_on) = (most.map(|extents| extents[INPUT]), pass.views[SOURCE].slot);
        }
        Slide { isa: target.isa, passes, tiling, batch, parts }
    }
}

/// Gives all passes tiles of the same number of vectors, and returns their cycles for a vector of outputs.
fn choose_shapes(passes: &mut [Pass], isa: Isa, lanes: usize, channels: usize) -> f64 {
    let candidates = [1, 2, 4, 8].into_iter().filter(|&vectors| vectors == 1 || vectors * lanes < channels + lanes);
    let estimates = candidates.filter_map(|vectors| {
        let shape = Shape { lanes, vectors, rows: 1 };
        let best: Vec<_> = passes.iter().map(|pass| pass.best_rows(isa, shape)).collect::<Option<_>>()?;
        // The last group has fewer vectors to keep the processor busy with.
        let (whole, used) =
            (channels.next_multiple_of(lanes * vectors) as f64, channels.next_multiple_of(lanes) as f64);
        Some((shape, best.iter().map(|best| best.1).sum::<f64>() * (whole + used) / (2.0 * used), best))
    });
    let (shape, cycles, best) =
        estimates.min_by(|left, right| left.1.total_cmp(&right.1)).expect("one vector always fits");
    for (pass, (rows, _)) in passes.iter_mut().zip(best) {
        pass.shape = Shape { rows, ..shape };
        let heights = [1, rows].into_iter().take(rows.min(2));
        pass.columns = heights.map(|rows| pass.columns(isa, Shape { rows, ..shape })).collect();
    }
    cycles
}

impl Slide {
    pub fn parts(&self) -> usize {
        self.parts
    }

    /// Whether [`Operation::Correlate`] sums its totals. It cannot if no tap meets every output.
    pub fn has_totals(&self) -> bool {
        self.passes[0].counted_taps.is_some()
    }

    /// Gives a slot to a tensor that has none, now that the number of parts is known.
    pub fn place(&mut self, tensor: usize, slot: Slot) {
        self.passes[0].views[tensor].slot = slot;
    }
}
