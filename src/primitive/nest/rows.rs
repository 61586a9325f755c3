//! Plans formulas over the rows of whole tensors, shares their tiles between threads, and runs them.

use arrayvec::ArrayVec;

use super::view::{Piece, cut};
use super::{Indexing, Nest, View};
use crate::ensure_served;
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::reduce::{Axis, Cover, Extra, Formula, LEADER, Outline, generate, volume};
use crate::memory::{DataType, Dims, MemoryDesc};
use crate::primitive::conversion::Conversions;
use crate::primitive::fusion::{MOST_TENSORS, Tensor};
use crate::primitive::{Execution, NoWork, Operation, Plan, Planner, Slot};
use crate::runtime::{DETERMINISTIC_THREADS, Target, bandwidth, parallel, share};

impl View {
    /// For a tensor with one element for each box of `row` elements.
    pub fn of_rows(tensor: Tensor, row: &[usize]) -> Self {
        let grouped = |view: Self, (axis, &size): (usize, &usize)| match view.axes[axis] {
            Indexing::Shifted(_) if size > 1 => view.with(axis, Indexing::Grouped(size)),
            _ => view,
        };
        row.iter().enumerate().fold(tensor.into(), grouped)
    }
}

/// The kept and the reduced loops of a piece whose last tensor counts the rows.
fn separate(piece: &Piece) -> (Vec<Axis>, Vec<Axis>) {
    let (mut kept, mut reduced) = (Vec::new(), Vec::new());
    for each in &piece.loops {
        let mut axis = Axis { extent: each.extent.unwrap_or(0), strides: each.strides.clone() };
        if axis.strides.pop() == Some(0) { &mut reduced } else { &mut kept }.push(axis);
    }
    (kept, reduced)
}

/// Pieces that cover `dims`, unless blocks would cut some row apart.
fn whole_rows(dims: &[usize], row: &[usize], views: &[View]) -> Result<Option<Vec<Piece>>> {
    let counts: Dims = dims.iter().zip(row).map(|(&extent, &size)| extent / size).collect();
    let desc = MemoryDesc::with_order(&counts, DataType::F32, &views[LEADER].tensor.desc.order(), &[])?;
    let pieces = cut(dims, &[views, &[View::of_rows(Tensor { slot: Slot::ABSENT, desc }, row)]].concat())?;
    let is_whole = |piece: &Piece| volume(&separate(piece).1) == row.iter().product();
    Ok(pieces.iter().all(is_whole).then_some(pieces))
}

/// The axis along which a tensor's elements are closest.
fn finest(desc: &MemoryDesc) -> Option<usize> {
    let outer = || desc.order().into_iter().rfind(|&axis| desc.dims()[axis] > 1);
    desc.blocks().last().map(|block| block.0).or_else(outer)
}

/// The plan of a formula over `dims`, whose rows are boxes of `row` elements. The views are the formula's tensors.
pub fn rows(
    planner: &mut Planner,
    formula: impl Formula,
    dims: &[usize],
    row: &[usize],
    mut views: Vec<View>,
) -> Result<Box<dyn Plan>> {
    let outline = formula.outline();
    let is_served = |view: &View| matches!(view.tensor.desc.data_type().bits(), 0 | 8..=32);
    ensure_served!(views.iter().all(is_served), "this primitive takes no types of 4 or 64 bits");
    let has_rows = dims.iter().zip(row).all(|(&extent, &size)| extent > 0 || size == 0);
    // The planner refuses `any` when it finishes.
    if !has_rows || views.iter().any(|view| view.tensor.desc.is_any()) {
        return Ok(Box::new(NoWork));
    }
    let is_empty = row.contains(&0);
    let [dims, row]: [Dims; 2] = [dims, row].map(|sizes| sizes.iter().map(|&size| size.max(1)).collect());
    let mut rows = Rows { formula, target: planner.target, conversions: Conversions::default(), jobs: Vec::new() };
    let is_cut_apart = whole_rows(&dims, &row, &views)?.is_none();
    let mut padding = Nest::new(planner);
    for index in 0..views.len() {
        let (leader, tensor) = (views[LEADER].tensor.desc.clone(), &mut views[index].tensor);
        let desc = &tensor.desc;
        let wanted = match () {
            _ if desc.dims() == leader.dims() && finest(desc) != finest(&leader) => Some(desc.like(&leader)?),
            _ if is_cut_apart && !desc.blocks().is_empty() => {
                Some(MemoryDesc::channels_last(desc.dims(), desc.data_type())?)
            }
            _ => None,
        };
        match (wanted, outline.outputs.contains(&index)) {
            (Some(wanted), true) => rows.conversions.output(planner, tensor, wanted)?,
            (Some(wanted), false) => rows.conversions.input(planner, tensor, wanted)?,
            (None, true) => padding.zero_padding(planner, tensor)?,
            (None, false) => {}
        }
    }
    let pieces = whole_rows(&dims, &row, &views)?.ok_or_else(|| crate::invalid!("the rows do not tile {dims:?}"))?;
    for piece in pieces {
        let (kept, mut reduced) = separate(&piece);
        reduced.extend(is_empty.then(|| Axis { extent: 0, strides: vec![0; views.len()] }));
        rows.add(planner, &views, &piece.offsets, kept, reduced);
    }
    if outline.outputs.iter().any(|&index| views[index].tensor.desc.has_padding()) {
        planner.prelude(Box::new(padding));
    }
    Ok(Box::new(rows))
}

struct Rows<F> {
    formula: F,
    target: Target,
    conversions: Conversions,
    jobs: Vec<(Cover, Tiles)>,
}

/// Where tiles of one shape are.
#[derive(Clone)]
struct Tiles {
    parts: usize,
    /// Each tensor and extra, and the bytes to the first tile.
    starts: Vec<(Slot, isize)>,
    /// The extents and byte strides of the loops, innermost first.
    loops: Vec<(usize, Vec<isize>)>,
}

/// What one thread takes for these rows.
fn cycles(target: Target, outline: Outline, types: &[DataType], kept: &[Axis], reduced: &[Axis]) -> f64 {
    let elements = volume(kept) as f64 * volume(reduced) as f64;
    let is_whole = |tensor: &usize| kept.iter().chain(reduced).all(|axis| axis.strides[*tensor] != 0);
    let bytes: usize = (0..types.len()).filter(is_whole).map(|tensor| types[tensor].size()).sum();
    elements * (bytes as f64 / bandwidth::LAST_CACHE).max(outline.cost as f64 / 2.0 / target.isa.lanes() as f64)
}

impl<F: Formula> Rows<F> {
    fn add(&mut self, planner: &mut Planner, views: &[View], offsets: &[isize], kept: Vec<Axis>, reduced: Vec<Axis>) {
        let outline = self.formula.outline();
        let data_type = |desc: &MemoryDesc| if desc.is_empty() { DataType::Undefined } else { desc.data_type() };
        let types: Vec<DataType> = views.iter().map(|view| data_type(&view.tensor.desc)).collect();
        let cycles = cycles(self.target, outline, &types, &kept, &reduced);
        let threads = if planner.attributes.deterministic { DETERMINISTIC_THREADS } else { self.target.threads };
        let choose = |cycles: f64| {
            let threads = Target { threads, ..self.target }.threads_for(cycles);
            (threads, Cover::choose(Target { threads, ..self.target }, outline, &types, kept.clone(), reduced.clone()))
        };
        let (mut threads, mut covers) = choose(cycles);
        if covers.iter().any(Cover::is_sliced) {
            (threads, covers) = choose(cycles / (outline.folds + 1) as f64);
        }
        let parts = threads.min(self.target.threads);
        for cover in covers {
            let in_bytes = |offsets: &[isize]| -> Vec<isize> {
                offsets.iter().zip(&cover.shape.types).map(|(offset, each)| offset * each.size() as isize).collect()
            };
            let (stash, partials) =
                (planner.scratch_each(parts, 4 * cover.stash_floats), planner.scratch(4 * cover.partial_floats));
            let extras: [Slot; Extra::COUNT] = [stash, partials, partials, Slot::ABSENT];
            let slots = views.iter().map(|view| view.tensor.slot).chain(extras);
            let mut first = cover.offsets.clone();
            first.iter_mut().zip(&offsets[..views.len()]).for_each(|(first, offset)| *first += offset);
            let loops = cover.loops.iter().rev().map(|axis| (axis.extent, in_bytes(&axis.strides))).collect();
            let tiles = Tiles { parts, starts: slots.zip(in_bytes(&first)).collect(), loops };
            self.jobs.push((cover, tiles));
        }
    }
}

impl<F: Formula> Plan for Rows<F> {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let outline = self.formula.outline();
        let mut stages: Vec<Stage> = Vec::new();
        for (cover, tiles) in &self.jobs {
            for number in 0..=if cover.is_sliced() { outline.folds } else { 0 } {
                let kernel =
                    generate(self.target.isa, &self.formula, &cover.shape, cover.is_sliced().then_some(number))?;
                let mut tiles = tiles.clone();
                if cover.is_sliced() && number == outline.folds && !outline.sweeps {
                    // One slice is enough to fold the partials.
                    let slice = cover.shape.extra(Extra::Slice);
                    tiles.loops.iter_mut().filter(|each| each.1[slice] != 0).for_each(|each| each.0 = 1);
                    tiles.parts = tiles.parts.min(self.target.threads_for(cover.partial_floats as f64 / 4.0));
                }
                stages.resize_with(stages.len().max(number + 1), Stage::default);
                let stage = &mut stages[number];
                let items: usize = tiles.loops.iter().map(|each| each.0).product();
                // Jobs of few tiles go to different threads.
                let first_part = stage.jobs.last().map_or(0, |job| job.first_part + job.items) % tiles.parts;
                stage.parts = stage.parts.max(tiles.parts.min(first_part + items));
                stage.jobs.push(Job { kernel, tiles, items, first_part });
            }
        }
        Ok(Box::new((self.conversions.clone(), stages)))
    }
}

struct Job {
    kernel: Kernel,
    tiles: Tiles,
    items: usize,
    /// The part that takes the first share.
    first_part: usize,
}

#[derive(Default)]
struct Stage {
    parts: usize,
    jobs: Vec<Job>,
}

impl Job {
    #[inline]
    fn run(&self, run: &Execution, part: usize) {
        let Tiles { parts, starts, loops } = &self.tiles;
        let mut items = match *parts {
            parts if part >= parts => return,
            1 => 0..self.items,
            parts => share(self.items, parts, (part + parts - self.first_part) % parts),
        };
        let mut arguments = ArrayVec::<usize, { 1 + MOST_TENSORS + Extra::COUNT }>::new();
        while !items.is_empty() {
            arguments.clear();
            arguments.push(0);
            arguments
                .extend(starts.iter().map(|&(slot, bytes)| (run.pointer(slot) as usize).wrapping_add_signed(bytes)));
            let stash = starts.len() - Extra::COUNT + Extra::Stash as usize;
            arguments[1 + stash] = run.part(starts[stash].0, part) as usize;
            let (mut rest, mut left) = (items.start, loops[0].0);
            for (depth, (extent, strides)) in loops.iter().enumerate().take_while(|_| items.start > 0) {
                let index = rest % extent;
                rest /= extent;
                left -= if depth == 0 { index } else { 0 };
                for (address, stride) in arguments[1..].iter_mut().zip(strides) {
                    *address = address.wrapping_add_signed(index as isize * stride);
                }
            }
            arguments[0] = left.min(items.len());
            // SAFETY: the tiles were cut from the descriptors that the tensors were checked against, no other part
            // has these tiles or this stash, and the earlier stages are done.
            unsafe { self.kernel.run(&arguments) };
            items.start += arguments[0];
        }
    }
}

impl Operation for (Conversions, Vec<Stage>) {
    fn execute(&self, run: &Execution) -> Result<()> {
        let (conversions, stages) = self;
        conversions.around(run, || {
            for stage in stages {
                parallel(stage.parts, |part| stage.jobs.iter().for_each(|job| job.run(run, part)));
            }
            Ok(())
        })
    }
}
