//! Chooses how rows meet the lanes, how many make a tile, and how threads share them.

use super::shape::{Arrangement, LINE, Slices};
use super::{Axis, Extra, LEADER, Outline, Shape, volume};
use crate::jit::is_costly;
use crate::memory::DataType;
use crate::runtime::Target;

/// The most floats that a tile keeps on the stack for one value or one transposed tensor.
const WIDEST: usize = 1024;
/// Adjacent elements that are enough for the processor to read ahead.
const LONG_RUN: usize = 1024;
/// Rows that lie along the vectors and still share the arithmetic between sweeps.
const MOST_LONG_ROWS: usize = 16;
/// Steps along the outer reduced axes that repay gathering a packed tile's results.
const PACKING_STEPS: usize = 8;
const WIDEST_PACKED_ROW: usize = 64;
/// Elements that a lane adds up before rounding errors call for another slice.
const LONGEST_CHAIN: usize = 1 << 16;
const MOST_SLICES: usize = 256;

/// Tiles of one shape.
pub struct Cover {
    pub shape: Shape,
    /// Elements to the first tile.
    pub offsets: Vec<isize>,
    /// Over the tiles and their slices, outermost first. The kernel runs the last.
    pub loops: Vec<Axis>,
    pub stash_floats: usize,
    pub partial_floats: usize,
}

/// `kept` holds the kept axes but for `rows`, the finest.
struct Chooser<'a> {
    target: Target,
    outline: Outline,
    types: &'a [DataType],
    kept: Vec<Axis>,
    rows: Axis,
    reduced: Vec<Axis>,
}

impl Cover {
    /// Covers the rows that `kept` counts and `reduced` spans, each in the leader's order, with all the threads.
    pub fn choose(
        target: Target,
        outline: Outline,
        types: &[DataType],
        mut kept: Vec<Axis>,
        mut reduced: Vec<Axis>,
    ) -> Vec<Self> {
        let types = [types, &[DataType::F32; Extra::COUNT]].concat();
        kept.iter_mut().chain(&mut reduced).for_each(|axis| axis.strides.resize(types.len(), 0));
        let rows = kept.pop().unwrap_or_else(|| Axis { extent: 1, strides: vec![0; types.len()] });
        let chooser = Chooser { target, outline, types: &types, kept, rows, reduced };
        let shape = chooser.arrange();
        let (rows, slices) = chooser.share(&shape);
        let (tiles, rest) = (chooser.rows.extent / rows, chooser.rows.extent % rows);
        let runs = [(0, rows, tiles), (tiles * rows, rest, usize::from(rest > 0))].into_iter().filter(|run| run.2 > 0);
        runs.map(|(first, rows, tiles)| chooser.cover(shape.clone(), first, rows, tiles, slices)).collect()
    }

    pub fn is_sliced(&self) -> bool {
        self.shape.slices.is_some()
    }
}

impl Chooser<'_> {
    fn is_inside_rows(&self, axis: &Axis) -> bool {
        self.rows.extent == 1 || axis.strides[LEADER] < self.rows.strides[LEADER]
    }

    /// Whether a sweep finds every tensor evenly spaced when steps of `outer` follow the whole of `inner` in the lanes.
    fn is_seamless(&self, outer: &Axis, inner: &Axis) -> bool {
        (0..self.types.len()).all(|tensor| {
            let is_constant = || self.reduced.iter().all(|axis| axis.strides[tensor] == 0);
            outer.strides[tensor] == inner.strides[tensor] * inner.extent as isize
                || tensor < self.outline.own_tensors && is_constant()
        })
    }

    /// Those with an element for each of every row's.
    fn whole_tensors(&self) -> impl Iterator<Item = usize> {
        let axes = || self.reduced.iter().chain([&self.rows]).filter(|axis| axis.extent > 1);
        (0..self.types.len() - Extra::COUNT).filter(move |&tensor| axes().all(|axis| axis.strides[tensor] != 0))
    }

    /// The shape of a tile that has all the rows.
    fn arrange(&self) -> Shape {
        let (lanes, rows) = (self.target.isa.lanes(), &self.rows);
        let is_costly = self.types.iter().any(|&each| is_costly(self.target.isa, each));
        let mut shape = Shape {
            types: self.types.to_vec(),
            outline: self.outline,
            arrangement: Arrangement::Across { width: 1, copies: 1 },
            rows: rows.clone(),
            reduced: self.reduced.clone(),
            lane_strides: rows.strides.clone(),
            tile_strides: Vec::new(),
            transposed: Vec::new(),
            prefetched: Vec::new(),
            streamed: None,
            unroll: if is_costly { 2 } else { 4 },
            count: volume(&self.reduced),
            slices: None,
        };
        let Some((last, others)) = self.reduced.split_last().filter(|_| shape.count > 0) else { return shape };
        let outer = self.reduced.iter().filter(|axis| !self.is_inside_rows(axis)).count();
        let is_only_inner = outer == others.len() && rows.extent > 1;
        if outer == self.reduced.len() {
            if self.is_seamless(last, rows) && !self.outline.stashes {
                let most = (shape.unroll * lanes / rows.extent).clamp(1, last.extent);
                let vectors = |copies: usize| (copies * rows.extent).div_ceil(lanes).max(shape.unroll - 1);
                let copies = (1..=most).max_by_key(|&copies| 1000 * copies / vectors(copies)).unwrap_or(1);
                shape.arrangement = Arrangement::Across { width: 1, copies };
            }
        } else if is_only_inner && others.is_empty() && last.extent < 2 * lanes && 2 * rows.extent >= lanes {
            let turns = |&tensor: &usize| last.strides[tensor] == 1 && rows.strides[tensor] > 1;
            shape.transposed = (0..self.types.len()).filter(turns).take(self.outline.own_tensors.min(4)).collect();
        } else if is_only_inner
            && volume(others) >= PACKING_STEPS
            && last.extent <= WIDEST_PACKED_ROW
            && self.is_seamless(rows, last)
        {
            shape.arrangement = Arrangement::Across { width: last.extent, copies: 1 };
            (shape.reduced, shape.lane_strides) = (others.to_vec(), last.strides.clone());
        } else {
            (shape.arrangement, shape.lane_strides) = (Arrangement::Along { outer }, last.strides.clone());
        }
        shape
    }

    /// The most rows in a tile, and the number of them that whole vectors or cache lines hold.
    fn room(&self, shape: &Shape) -> (usize, usize) {
        let bytes: usize = self.whole_tensors().map(|tensor| self.types[tensor].size()).sum();
        let row_bytes = (shape.count * (bytes + if self.outline.stashes { 4 } else { 0 })).max(1);
        let (near, far) = (self.target.l1_bytes / 2 / row_bytes, self.target.l2_bytes / 2 / row_bytes);
        let returns = self.outline.folds + usize::from(self.outline.sweeps) > 1;
        match shape.arrangement {
            Arrangement::Along { .. } if !returns => (MOST_LONG_ROWS, 1),
            Arrangement::Along { outer } => {
                let run = if outer == 0 { 1 } else { LONG_RUN / volume(&shape.reduced[outer..]) };
                (near.max(run.min(far)).clamp(1, MOST_LONG_ROWS), 1)
            }
            Arrangement::Across { .. } if !shape.transposed.is_empty() => (WIDEST / shape.count / LINE * LINE, LINE),
            Arrangement::Across { width, .. } => {
                let unit = LINE >> width.trailing_zeros().min(LINE.ilog2());
                let cached = if 4 * near * width >= LONG_RUN { near } else { far };
                let most = if self.outline.stashes { cached } else { WIDEST };
                ((most.min(WIDEST / width) / unit).max(1) * unit, unit)
            }
        }
    }

    /// The rows in a tile, and the slices of each.
    fn share(&self, shape: &Shape) -> (usize, usize) {
        let (threads, extent, repeats) = (self.target.threads, self.rows.extent, volume(&self.kept));
        let (most, unit) = self.room(shape);
        let least_tiles = extent.div_ceil(most);
        let rows_for = |tiles: usize| extent.div_ceil(tiles).next_multiple_of(unit).min(extent);
        // Percent of the threads' time that is spent working.
        let balance = |items: usize, most_each: usize, total: usize| {
            100 * total as u128 / (items.next_multiple_of(threads) as u128 * most_each as u128)
        };
        let tile_balance = |rows: usize| balance(repeats * extent.div_ceil(rows), rows, repeats * extent);
        let longest = shape.reduced.iter().map(|axis| axis.extent).max().unwrap_or(0);
        let can_slice = shape.transposed.is_empty() && longest >= 4 * threads;
        let chain = match shape.arrangement {
            Arrangement::Across { width, copies } => shape.count / width / copies,
            Arrangement::Along { .. } => 0,
        };
        // Threads that took columns of a tall matrix would fetch each other's lines.
        let is_tall = !self.outline.stashes && chain >= 8 * (1 + self.outline.folds) * threads || shape.is_copied();
        let (rows, tiles, is_balanced) = if can_slice && is_tall {
            (rows_for(least_tiles), repeats, balance(repeats, 1, repeats) >= 75)
        } else {
            let smaller = (most / 2..most.min(extent)).filter(|rows| *rows > 0 && rows.is_multiple_of(unit));
            let choices = (least_tiles..least_tiles + threads.max(4)).map(rows_for).chain(smaller);
            // A last tile of another size costs another kernel.
            let is_even = |rows: usize| extent % rows == 0 && 2 * rows >= most.min(extent);
            let rows = choices.max_by_key(|&rows| (tile_balance(rows).min(90), is_even(rows), rows)).unwrap_or(extent);
            (rows, repeats * (extent / rows), !can_slice || tile_balance(rows) >= 75)
        };
        let for_accuracy = if self.outline.folds > 0 { chain.div_ceil(LONGEST_CHAIN).clamp(1, MOST_SLICES) } else { 1 };
        let for_threads = (1..threads).find(|slices| is_balanced || (tiles * slices).is_multiple_of(threads));
        (rows, for_accuracy.next_multiple_of(for_threads.unwrap_or(threads)))
    }

    /// Cuts the outermost reduced axis that divides evenly enough, or else the longest.
    fn slices(&self, shape: &Shape, wanted: usize) -> Option<Slices> {
        let cut = |axis: usize| {
            let is_along = matches!(shape.arrangement, Arrangement::Along { .. }) && axis + 1 == shape.reduced.len();
            let extent = shape.reduced[axis].extent;
            let length = extent.div_ceil(wanted).next_multiple_of(if is_along { LINE } else { 1 });
            Slices { axis, length, count: extent.div_ceil(length.max(1)) }
        };
        let evenness = |slices: &Slices| (100 * shape.reduced[slices.axis].extent / (slices.length * wanted)).min(90);
        let axes = (0..shape.reduced.len()).rev().filter(|_| wanted > 1 && shape.count > 0);
        axes.map(cut).max_by_key(evenness).filter(|slices| slices.count > 1)
    }

    /// `tiles` tiles of `rows` rows, from row `first` on.
    fn cover(&self, mut shape: Shape, first: usize, rows: usize, tiles: usize, slices: usize) -> Cover {
        let scaled = |axis: &Axis, times: usize| axis.strides.iter().map(|stride| stride * times as isize).collect();
        if rows < self.rows.extent && shape.is_copied() {
            shape.arrangement = Arrangement::Across { width: 1, copies: 1 };
        }
        (shape.rows.extent, shape.slices) = (rows, self.slices(&shape, slices));
        let stash_floats = self.add_stash(&mut shape);
        let mut loops = self.kept.clone();
        loops.push(Axis { extent: tiles, strides: scaled(&self.rows, rows) });
        loops.retain(|axis| axis.extent > 1);
        let mut partial_floats = 0;
        if let Some(Slices { axis, length, count }) = shape.slices {
            let [all, own, number] = [Extra::Partials, Extra::OwnPartials, Extra::Slice].map(|each| shape.extra(each));
            (shape.rows.strides[all], shape.rows.strides[own]) = (1, 1);
            partial_floats = count * shape.slice_floats();
            for each in loops.iter_mut().rev() {
                (each.strides[all], each.strides[own]) = (partial_floats as isize, partial_floats as isize);
                partial_floats *= each.extent;
            }
            let mut strides: Vec<isize> = scaled(&shape.reduced[axis], length);
            (strides[own], strides[number]) = (shape.slice_floats() as isize, 1);
            let place = loops.partition_point(|each| each.strides[LEADER] > strides[LEADER]);
            loops.insert(place, Axis { extent: count, strides });
        }
        if loops.is_empty() {
            loops.push(Axis { extent: 1, strides: vec![0; self.types.len()] });
        }
        shape.tile_strides = loops[loops.len() - 1].strides.clone();
        self.plan_traffic(&mut shape, stash_floats);
        Cover { shape, offsets: scaled(&self.rows, first), loops, stash_floats, partial_floats }
    }

    fn plan_traffic(&self, shape: &mut Shape, stash_floats: usize) {
        let (target, elements) = (self.target, volume(&self.kept) * self.rows.extent * shape.count);
        let in_order = || self.whole_tensors().filter(|&tensor| shape.lane_strides[tensor] == 1);
        let is_along = matches!(shape.arrangement, Arrangement::Along { .. });
        let is_joined = is_along || shape.is_copied() && shape.line().is_multiple_of(LINE);
        let steps = || shape.reduced.iter().rev().skip(is_joined.into()).chain(is_along.then_some(&shape.rows));
        let streams = |&tensor: &usize| {
            self.outline.outputs.contains(&tensor)
                && self.types[tensor] == DataType::F32
                && steps().all(|axis| axis.strides[tensor].unsigned_abs().is_multiple_of(LINE))
        };
        // Without a stash, a formula that wants one may read its output back.
        let is_final = !self.outline.stashes || stash_floats > 0;
        let bytes: usize = in_order().map(|tensor| self.types[tensor].size()).sum();
        // A second input crowds the caches as well.
        let is_large = target.outgrows_caches(elements.saturating_mul(bytes.max(8) / 2), target.threads);
        let streamed = in_order().find(streams).filter(|_| is_final && shape.transposed.is_empty() && is_large);
        let is_far = elements.saturating_mul(bytes) > 4 * target.threads * target.l2_bytes;
        let is_small = shape.rows.extent * shape.count * bytes <= target.l2_bytes / 2;
        if shape.arrangement == (Arrangement::Along { outer: 0 }) && shape.slices.is_none() && is_far && is_small {
            shape.prefetched = in_order().filter(|&tensor| Some(tensor) != streamed).collect();
        }
        shape.streamed = streamed;
    }

    /// Lays out a stash in whole vectors, in the order of a sweep, if the formula wants one and it stays in the cache.
    fn add_stash(&self, shape: &mut Shape) -> usize {
        let (stash, lanes) = (shape.extra(Extra::Stash), self.target.isa.lanes());
        let fits = shape.count.saturating_mul(4 * shape.rows.extent) <= self.target.l2_bytes;
        if !self.outline.stashes || !fits || shape.slices.is_some() {
            shape.types[stash] = DataType::Undefined;
            return 0;
        }
        let (outer, mut floats) = match shape.arrangement {
            Arrangement::Along { outer } => (outer, 1),
            Arrangement::Across { width, .. } => (shape.reduced.len(), width),
        };
        let (outer, inner) = shape.reduced.split_at_mut(outer);
        for axis in inner.iter_mut().rev().chain([&mut shape.rows]).chain(outer.iter_mut().rev()) {
            axis.strides[stash] = floats as isize;
            floats = (floats * axis.extent).next_multiple_of(lanes);
        }
        shape.lane_strides[stash] = 1;
        floats
    }
}
