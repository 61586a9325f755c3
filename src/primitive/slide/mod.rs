//! Slides a window over whole images: the plan that pooling and depthwise convolution share.
//!
//! Vectors lie across channels. A thread takes one box of channels and pixels at a time, and a tensor whose channels
//! are not adjacent, or whose type is costly to load, passes through a buffer of the size of a box.

mod call;
mod cost;
mod execution;
mod line;
mod planar;
mod separable;
mod tile;
mod tiling;
mod traffic;
mod view;

pub use execution::Sweep;
pub use line::Line;
pub use view::{View, image_view, is_regular, step};

use super::multiples::least_common_multiple;
use super::{Planner, Slot};
use crate::kernel::window::{AXES, Arithmetic, COLUMNS, DEPTH, DESTINATION, Formula, INPUT, MEMBERS, OPERANDS};
use crate::kernel::window::{Operation, ROWS, SOURCE, TAP, WEIGHTS};
use crate::memory::DataType;
use crate::runtime::{DETERMINISTIC_THREADS, Isa, Target};
use std::ops::Range;
use tile::{Columns, Shape};
use tiling::{Tiling, Work, capacities};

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
    /// By the kernel's axes.
    interiors: [Range<usize>; AXES],
    /// What the kernels read and write.
    views: Vec<View>,
    /// For a view that is a buffer, the tensor that it is copied from or to.
    outer: Vec<Option<View>>,
    /// Whether the source, and the destination, is a buffer that another pass shares.
    shared: [bool; 2],
    shape: Shape,
    /// Each vector of the source is its first lane in all.
    is_source_broadcast: bool,
    /// For tiles of one row and, if the shape has more, of those.
    columns: Vec<Columns>,
    /// For [`Operation::Correlate`]: on each axis, a tap that meets every output.
    counted_taps: Option<[usize; AXES]>,
    /// For each axis of the kernel, that of the image: the same, or with the one that is unrolled exchanged.
    axes: [usize; AXES],
    /// As in [`crate::kernel::window::Window`].
    lead: Option<isize>,
}

pub struct Slide {
    isa: Isa,
    passes: Vec<Pass>,
    tiling: Tiling,
    batch: usize,
    parts: usize,
    packed_weights: Slot,
    /// Each group of channels ends next to the rows of another part.
    shares_strides: bool,
    /// The results would leave the caches anyway.
    is_large: bool,
}

/// Whether this is a small sum over a volume, which MKL-DNN's tests hold to the rounding of a plain loop over its taps.
fn keeps_order(formula: &Formula, lines: &[Line; AXES]) -> bool {
    let taps: f64 = lines.iter().map(|line| line.axis.kernel as f64).product();
    formula.operation == Operation::Sum && !lines[DEPTH].reversed && lines[DEPTH].axis.kernel > 1 && taps <= 27.0
}

/// Whether windows may share partial results: between passes, or between the outputs of a tile.
fn may_share_terms(formula: &Formula, lines: &[Line; AXES]) -> bool {
    !formula.operation.has_factors() && formula.along.is_none() && !keeps_order(formula, lines)
}

/// The first output's first tap, if that is inside the image for all the others too.
fn tap_of_every_output(line: &Line) -> Option<usize> {
    let (axis, tap) = (&line.axis, line.run(0).at[TAP] as usize);
    (axis.stride == 0 || tap < axis.kernel && axis.outputs_inside(tap).len() == line.outputs()).then_some(tap)
}

impl Pass {
    fn new(formula: Formula, lines: [Line; AXES], views: Vec<View>, shared: [bool; 2]) -> Self {
        let (outer, shape) = (vec![None; views.len()], Shape::default());
        let taps = formula.operation.correlates().then(|| lines.each_ref().map(tap_of_every_output));
        let counted_taps = taps.filter(|taps| !taps.contains(&None)).map(|taps| taps.map(Option::unwrap_or_default));
        // A window of one column shares its inputs only with those above and below it.
        let mut axes = [MEMBERS, DEPTH, ROWS, COLUMNS];
        if let Some(axis) = (DEPTH..AXES)
            .rfind(|&axis| lines[axis].axis.kernel > 1)
            .filter(|_| !formula.operation.correlates() && formula.along.is_none())
        {
            axes.swap(axis, COLUMNS);
        }
        let interiors = axes.map(|axis| lines[axis].interior());
        Self {
            formula,
            lines,
            interiors,
            views,
            outer,
            shared,
            shape,
            is_source_broadcast: false,
            columns: Vec::new(),
            counted_taps,
            axes,
            lead: None,
        }
    }

    /// Along an axis of the kernel.
    #[inline]
    fn line(&self, axis: usize) -> &Line {
        &self.lines[self.axes[axis]]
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

    /// Where one group of floats fills a vector, each member is broadcast from memory rather than picked from its lane.
    fn broadcast_members(&mut self) {
        let fills_vector = self.formula.mixing.is_some_and(|mixing| mixing.width == self.shape.lanes);
        if fills_vector && self.views[SOURCE].data_type == DataType::F32 && !self.formula.keeps_whole_numbers {
            (self.formula.mixing, self.is_source_broadcast) = (None, true);
            self.views[SOURCE].steps[MEMBERS][INPUT] = self.views[SOURCE].lane_step();
        }
    }

    /// Kernels clear the padding of outputs whose blocks are their vectors. The framework does it for the rest.
    fn see_to_padding(&self, planner: &mut Planner) {
        for (index, view) in self.views.iter().enumerate().filter(|&(index, _)| self.is_written(index)) {
            match &self.outer[index] {
                None if view.block() == self.shape.lanes && self.formula.arithmetic != Arithmetic::Bytes => {}
                outer => planner.zero_padding(outer.as_ref().unwrap_or(view).slot),
            }
        }
    }
}

/// Gives each part's buffers their layouts and scratch memory, for the largest box.
fn reserve_buffers(planner: &mut Planner, passes: &mut [Pass], tiling: &Tiling, parts: usize) {
    let (group, members) = (passes[0].shape.lanes * passes[0].shape.vectors, passes[0].lines[MEMBERS].outputs());
    let (mut outputs, mut handed_on) = (tiling.outputs(members), Slot::ABSENT);
    for pass in passes.iter_mut().rev() {
        let most = capacities(&pass.lines, outputs);
        for index in (0..pass.views.len()).rev().filter(|&index| pass.is_buffer(index)).collect::<Vec<_>>() {
            let view = &pass.views[index];
            let (buffer, bytes) = match pass.outer[index] {
                Some(_) => view.buffer(view.data_type, tiling.channels(), &most),
                None => view.planes(group, tiling.channels(), &most),
            };
            let slot =
                if index == DESTINATION && pass.shared[1] { handed_on } else { planner.scratch_each(parts, bytes) };
            pass.views[index] = View { slot, ..buffer };
        }
        (outputs, handed_on) = (most.map(|extents| extents[INPUT]), pass.views[SOURCE].slot);
    }
}

impl Job {
    pub fn plan(self, planner: &mut Planner) -> Slide {
        let (target, batch, channels, correlates) =
            (planner.target, self.batch, self.channels, self.formula.operation.correlates());
        let widest = target.isa.lanes() * if self.formula.arithmetic == Arithmetic::Bytes { 4 } else { 1 };
        let narrowest = self.formula.mixing.map_or(8, |mixing| mixing.width.max(8));
        let blocks = self.views[..WEIGHTS].iter().map(View::block).filter(|&block| block >= narrowest);
        let lanes = blocks.fold(widest.min(channels.next_power_of_two().max(4)), usize::min);
        let is_along = self.formula.along.is_some();
        let channels_outside =
            !is_along && (!self.views[SOURCE].has_adjacent_channels() || self.views[SOURCE].block() > 1);
        let mut extents = self.lines.map(|line| line.outputs());
        let members = std::mem::replace(&mut extents[MEMBERS], channels);

        let mut passes = self.passes();
        passes.iter_mut().for_each(|pass| pass.stage(target, lanes, channels));
        let results = (batch * members) as f64 * extents.iter().map(|&extent| extent as f64).product::<f64>();
        let bytes = (results * passes[0].views[SOURCE].data_type.size() as f64) as usize;
        // The tile sets the order of some sums, so this ignores the threads.
        let is_in_memory = bytes > 8 * target.l2_bytes;
        let cycles = cost::choose_shapes(&mut passes, planner, [lanes, channels], is_in_memory) / lanes as f64;
        let group = lanes * passes[0].shape.vectors;
        let views = passes.iter().flat_map(|pass| pass.views.iter().chain(pass.outer.iter().flatten()));
        let block = views.map(View::block).fold(group, usize::max);
        // Groups are evenly spaced only if none is a part of a block.
        let splits_blocks = passes.iter().flat_map(|pass| &pass.views).any(|view| view.block() > group);
        let mut units = [if splits_blocks { group } else { block }, 1, 1, 1];
        for (pass, columns) in passes.iter().flat_map(|pass| std::iter::repeat(pass).zip(&pass.columns)) {
            let axis = pass.axes[COLUMNS];
            units[axis] = least_common_multiple(units[axis], if columns.tiles.is_empty() { 1 } else { columns.width });
        }
        let mut sizes = std::array::from_fn(|dimension| extents[dimension].max(1).next_multiple_of(units[dimension]));
        if splits_blocks {
            sizes[MEMBERS] = units[MEMBERS];
        }

        let total = cycles * results;
        let fixed = correlates && planner.attributes.deterministic;
        let threads =
            Target { threads: if fixed { DETERMINISTIC_THREADS } else { target.threads }, ..target }.threads_for(total);
        let mut tiling = Tiling { extents, sizes, channels_outside };
        if total > 0.0 {
            tiling =
                Work { passes: &passes, target: Target { threads, ..target }, batch, cycles }.tiling(tiling, units);
        }
        let is_far = bytes / threads > 4 * target.l2_bytes;
        if let ([pass], true) = (&mut passes[..], is_far && !channels_outside && !correlates && !is_along) {
            pass.fetch_ahead(&mut tiling);
        }
        let parts = threads.min(batch * tiling.boxes()).max(1);

        reserve_buffers(planner, &mut passes, &tiling, parts);
        passes[0].broadcast_members();
        passes[passes.len() - 1].see_to_padding(planner);
        let taps = passes[0].lines.iter().map(|line| line.axis.kernel).product();
        let packed_weights = planner.scratch_each(parts, passes[0].formula.packed_bytes(passes[0].shape.vectors, taps));
        Slide {
            isa: target.isa,
            passes,
            tiling,
            batch,
            parts,
            packed_weights,
            shares_strides: !channels_outside && !correlates,
            is_large: target.outgrows_caches((results * size_of::<f32>() as f64) as usize, parts),
        }
    }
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
