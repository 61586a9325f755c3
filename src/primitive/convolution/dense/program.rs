//! The kernel calls that compute one channel tile of one block, for each class of either.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::cost::Orientation;
use super::plan::DensePlan;
use super::sweep::{HEIGHT, PIXEL_AXES, Pixel, WIDTH, combinations, dot, union};
use super::weights::lanes_for;
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::gemm::{Call, Gemm, RowRun, Stream, Tap, Tiles, outruns_fetching};
use crate::memory::MemoryDesc;
use crate::primitive::convolution::weights_axis;
use crate::runtime::{Isa, LINE_BYTES, heap};

/// The taps that a tile uses along each axis; empty if it sees only padding.
type TapBox = Pixel<Range<usize>>;

pub struct Invocation {
    kernel: Kernel,
    tiles: Tiles,
    /// Bytes of partial sums that it keeps.
    partials: usize,
    /// Bytes of each block of a later call's vectors that it fetches.
    fetched: usize,
}

impl Invocation {
    /// A kernel for each table. `gemm` lacks only its rows.
    pub fn all(isa: Isa, mut gemm: Gemm, tables: impl IntoIterator<Item = Tiles>) -> Result<Vec<Self>> {
        // A plan has these for every class of block, of channels and of phase.
        heap::check()?;
        let row_bytes = gemm.columns.next_multiple_of(lanes_for(isa, gemm.columns)) * 4;
        let invocation = |tiles: Tiles| {
            gemm.rows = tiles.rows;
            let (partials, fetched) =
                (tiles.count * tiles.rows * row_bytes, tiles.count * gemm.lines_ahead * LINE_BYTES);
            Ok(Self { kernel: Kernel::new(isa, &gemm)?, partials, fetched, tiles })
        };
        tables.into_iter().map(invocation).collect()
    }

    /// Leaves `call.partials` past their sums, and `call.ahead` past what they have fetched.
    ///
    /// # Safety
    /// As for [`Call::run`].
    #[inline]
    pub unsafe fn run_all(invocations: &[Self], call: &mut Call) {
        for invocation in invocations {
            // SAFETY: the caller's contract.
            unsafe { call.run(&invocation.kernel, &invocation.tiles) };
            call.partials = call.partials.wrapping_add(invocation.partials);
            call.ahead = call.ahead.wrapping_add_unsigned(invocation.fetched);
        }
    }
}

/// Invocations that go through the depth together, a chunk at a time.
pub struct Stage {
    pub invocations: Arc<[Invocation]>,
    /// Bytes from the block's start in the image, and then in each stream.
    pub offsets: SmallVec<usize, 3>,
    /// Tiles of pixels that follow each other, if pixels are columns.
    pub batch: usize,
}

pub struct Builder<'a> {
    pub plan: &'a DensePlan,
    /// The output and the epilogue's operands.
    pub streams: Vec<&'a MemoryDesc>,
}

/// Elements from the start of a stream to an output channel.
pub fn channel_offset(stream: &MemoryDesc, channel: usize) -> usize {
    if stream.dims()[1] == 1 { 0 } else { stream.offset_along(1, channel) }
}

/// Gives equal items equal numbers, from 1, and none to those that are all zeros but for the first item.
fn row_maps<T: PartialEq + AsRef<[usize]>>(items: Vec<T>) -> (Vec<Option<usize>>, Vec<T>) {
    let mut distinct = Vec::new();
    let mut number = |item: T| match distinct.iter().position(|known| *known == item) {
        _ if !distinct.is_empty() && item.as_ref().iter().all(|&offset| offset == 0) => None,
        Some(index) => Some(index + 1),
        None => {
            distinct.push(item);
            Some(distinct.len())
        }
    };
    (items.into_iter().map(&mut number).collect(), distinct)
}

/// The cells of a row-major grid, clockwise from the outside in.
fn spiral(rows: usize, columns: usize) -> Vec<usize> {
    let mut cells: Vec<usize> = (0..rows * columns).collect();
    cells.sort_by_key(|&cell| {
        let (row, column) = (cell / columns, cell % columns);
        let ring = row.min(column).min(rows - 1 - row).min(columns - 1 - column);
        let is_first_half = row == ring || column == columns - 1 - ring;
        (ring, if is_first_half { row + column } else { 2 * (rows + columns) - row - column })
    });
    cells
}

/// Cuts runs where their taps change, but not into fewer rows than make a good tile.
fn stretches(runs: &[RowRun<TapBox>]) -> Vec<&[RowRun<TapBox>]> {
    const FEWEST_ROWS: usize = 4;
    let mut rows = 0;
    let goes_on = |run: &RowRun<TapBox>, next: &RowRun<TapBox>| {
        rows += run.count;
        let ends = run.taps != next.taps && rows >= FEWEST_ROWS;
        rows = if ends { 0 } else { rows };
        !ends
    };
    runs.chunk_by(goes_on).collect()
}

impl Builder<'_> {
    /// `channels` are output channels of the first group that `group` stands for.
    pub fn stages(&self, block: Pixel<&Range<usize>>, group: usize, channels: Range<usize>) -> Result<Vec<Stage>> {
        let plan = self.plan;
        let first = group * plan.job.channels().1 + channels.start;
        let relative = |desc: &MemoryDesc| -> Vec<usize> {
            let origin = channel_offset(desc, first);
            (first..first + channels.len()).map(|channel| channel_offset(desc, channel).wrapping_sub(origin)).collect()
        };
        let by_channel: Vec<Vec<usize>> = self.streams.iter().map(|desc| relative(desc)).collect();
        let weights = &plan.job.weights.desc;
        let weight = |channel: usize| weights.data_type().bytes(weights.offset_along(weights_axis::OUT, channel));
        let weight_rows: Vec<usize> =
            channels.clone().map(|channel| weight(channel).wrapping_sub(weight(channels.start))).collect();

        let mut stages = Vec::new();
        // A long stride leaves most phases without taps, and those of one size have the same kernels.
        let mut idle: Vec<(Pixel<usize>, Arc<[Invocation]>)> = Vec::new();
        let phases = plan.sweeps.each_ref().map(|sweep| (0..sweep.phases.len()).collect::<Vec<_>>());
        for phase in combinations(&phases).map(|phase| phase.map(|&phase| phase)) {
            let counts: Pixel<usize> =
                std::array::from_fn(|axis| plan.sweeps[axis].positions_in(phase[axis], block[axis]));
            if counts.contains(&0) {
                continue;
            }
            if plan.by_channels() {
                let as_rows = || self.pixels_as_rows(block, phase, &by_channel, &weight_rows);
                let is_idle = self.all_taps(phase).iter().any(Range::is_empty);
                let invocations = match idle.iter().find(|known| known.0 == counts) {
                    Some((_, known)) if is_idle => known.clone(),
                    _ if is_idle => idle.push_mut((counts, as_rows()?)).1.clone(),
                    _ => as_rows()?,
                };
                heap::grow(&mut stages, 1)?;
                stages.push(Stage { invocations, offsets: self.offsets(phase, [0; PIXEL_AXES]), batch: 1 });
            } else {
                self.pixels_as_columns(counts, phase, &by_channel, &weight_rows, &mut stages)?;
            }
        }
        Ok(stages)
    }

    /// Elements from position to position in a stream.
    fn position_steps(&self, stream: usize) -> Pixel<usize> {
        let step = |axis: usize| match &self.plan.sweeps[axis] {
            sweep if sweep.positions() > 1 => self.plan.strides[1 + stream][axis] * sweep.period,
            _ => 0,
        };
        std::array::from_fn(step)
    }

    fn offsets(&self, phase: Pixel<usize>, position: Pixel<usize>) -> SmallVec<usize, 3> {
        let plan = self.plan;
        let in_stream = |(stream, desc): (usize, &&MemoryDesc)| {
            desc.data_type().bytes(dot(phase, plan.strides[1 + stream]) + dot(position, self.position_steps(stream)))
        };
        let in_image = dot(position, plan.view.position_steps(&plan.sweeps));
        std::iter::once(in_image).chain(self.streams.iter().enumerate().map(in_stream)).collect()
    }

    fn all_taps(&self, phase: Pixel<usize>) -> Pixel<Range<usize>> {
        std::array::from_fn(|axis| 0..self.plan.sweeps[axis].phases[phase[axis]].len())
    }

    fn tap_list(&self, phase: Pixel<usize>, taps: &TapBox) -> Vec<Tap> {
        let (plan, weights) = (self.plan, &self.plan.job.weights.desc);
        if taps.iter().any(Range::is_empty) {
            return Vec::new();
        }
        let along = |axis: usize| -> Vec<[usize; 2]> {
            if axis == 0 || axis == WIDTH && plan.depth.holds_width {
                return vec![[0, 0]];
            }
            let in_weights = |index| weights.data_type().bytes(weights.offset_along(weights_axis::IN + axis, index));
            let taps = plan.sweeps[axis].phases[phase[axis]][taps[axis].clone()].iter();
            taps.map(|tap| [plan.view.tap(&plan.sweeps, axis, tap.offset), in_weights(tap.index)]).collect()
        };
        let tap = |parts: Pixel<&[usize; 2]>| {
            let [image, weights] = [0, 1].map(|side| parts.iter().map(|part| part[side] as isize).sum());
            if plan.by_channels() { Tap { left: image, right: weights } } else { Tap { left: weights, right: image } }
        };
        combinations(&std::array::from_fn(along)).map(tap).collect()
    }

    /// The kernels for `runs`. `gemm` lacks only what all kernels of the plan share.
    fn invocations(&self, phase: Pixel<usize>, runs: &[RowRun<TapBox>], gemm: Gemm) -> Result<Arc<[Invocation]>> {
        let (plan, depth, isa) = (self.plan, self.plan.depth, self.plan.target.isa);
        let vectors = gemm.columns.div_ceil(isa.lanes());
        // In a small block with a long depth, the taps that tiles across two regions waste repay more kernels.
        let pixels: usize = runs.iter().map(|run| run.count).sum();
        let stretches = if depth.steps >= 64 && pixels <= 400 { stretches(runs) } else { vec![runs] };
        let cover =
            |runs| Tiles::cover(runs, plan.product.most_rows(isa, vectors), union, |taps| self.tap_list(phase, taps));
        let tables = stretches.into_iter().map(cover).collect::<Result<Vec<_>>>()?.into_iter().flatten();
        let tiles = pixels.div_ceil(plan.product.most_rows(isa, vectors));
        let gemm = Gemm {
            lines_ahead: if plan.fetches_weights() { depth.weights.lines_for_each(tiles) } else { 0 },
            product: plan.product,
            block: depth.block,
            has_taps: plan.has_taps(),
            has_zeros: plan.meets_padding() && !plan.staged.is_present(),
            has_tail: !depth.steps.is_multiple_of(depth.block),
            is_one_block: depth.steps == depth.block,
            has_partials: plan.partials.is_present(),
            fetches_output: plan.job.output.desc.size() > plan.target.l2_bytes / 2,
            epilogue: plan.job.fusion.epilogue.clone(),
            ..gemm
        };
        Ok(Invocation::all(isa, gemm, tables)?.into())
    }

    fn streams(&self, row_maps: Vec<Option<usize>>, columns: impl Fn(usize) -> Vec<usize>) -> Vec<Stream> {
        let stream = |(index, row_map): (usize, _)| Stream {
            data_type: self.streams[index].data_type(),
            row_map,
            columns: columns(index),
        };
        row_maps.into_iter().enumerate().map(stream).collect()
    }

    fn pixels_as_rows(
        &self,
        block: Pixel<&Range<usize>>,
        phase: Pixel<usize>,
        by_channel: &[Vec<usize>],
        weight_rows: &[usize],
    ) -> Result<Arc<[Invocation]>> {
        let (plan, weights) = (self.plan, &self.plan.job.weights.desc);
        let (maps, mut steps) = row_maps((0..self.streams.len()).map(|stream| self.position_steps(stream)).collect());
        steps.insert(0, plan.view.position_steps(&plan.sweeps));

        let mut regions: Pixel<_> = std::array::from_fn(|axis| plan.sweeps[axis].regions(phase[axis], block[axis]));
        // Skipping the padding at the ends of long rows saves less than walking them out of order costs.
        let width = &plan.sweeps[WIDTH];
        let is_long = plan.staged.is_present() && width.positions() > 20 * (width.positions() - width.interior().len());
        let is_whole = |&axis: &usize| !plan.skips_padding() || axis == WIDTH && (plan.depth.holds_width || is_long);
        for axis in (0..PIXEL_AXES).filter(is_whole) {
            regions[axis] =
                vec![(0..plan.sweeps[axis].positions_in(phase[axis], block[axis]), self.all_taps(phase)[axis].clone())];
        }
        let boxes: Vec<_> = combinations(&regions).collect();
        // Going round the edges keeps regions with similar taps together, as a tile may span two.
        let order = spiral(regions[HEIGHT].len(), regions[WIDTH].len());
        let mut runs = Vec::new();
        for region in boxes.chunks(order.len()).flat_map(|plane| order.iter().map(|&index| plane[index])) {
            let taps = region.map(|part| part.1.clone());
            let along = (0..PIXEL_AXES).rfind(|&axis| region[axis].0.len() > 1).unwrap_or(WIDTH);
            let starts: Pixel<Vec<usize>> = std::array::from_fn(|axis| {
                region[axis].0.clone().take(if axis == along { 1 } else { usize::MAX }).collect()
            });
            runs.extend(combinations(&starts).map(|start| RowRun {
                count: region[along].0.len(),
                first: steps.iter().map(|&steps| dot(start.map(|&index| index), steps) as isize).collect(),
                step: steps.iter().map(|steps| steps[along] as isize).collect(),
                taps: taps.clone(),
            }));
        }
        let gemm = Gemm {
            columns: weight_rows.len(),
            left: plan.depth.image,
            right: plan.depth.weights,
            right_type: weights.data_type(),
            right_vectors: weight_rows.iter().copied().step_by(plan.target.isa.lanes()).collect(),
            right_is_padded: weights.block(weights_axis::OUT) > 1,
            streams: self.streams(maps, |stream| by_channel[stream].clone()),
            ..Gemm::default()
        };
        self.invocations(phase, &runs, gemm)
    }

    fn pixels_as_columns(
        &self,
        mut counts: Pixel<usize>,
        phase: Pixel<usize>,
        by_channel: &[Vec<usize>],
        weight_rows: &[usize],
        stages: &mut Vec<Stage>,
    ) -> Result<()> {
        let (plan, lanes) = (self.plan, self.plan.target.isa.lanes());
        let (maps, distinct) = row_maps(by_channel.iter().collect());
        let row = |row: usize| {
            std::iter::once(weight_rows[row])
                .chain(distinct.iter().map(|map| map[row]))
                .map(|offset| offset as isize)
                .collect::<Vec<_>>()
        };
        let runs = RowRun::join((0..weight_rows.len()).map(row), self.all_taps(phase));
        let row_tiles =
            weight_rows.len().div_ceil(plan.product.most_rows(plan.target.isa, plan.columns.div_ceil(lanes)));
        let fetches = !plan.staged.is_present() && outruns_fetching(plan.target.isa);
        let kernels = |columns: usize| {
            let in_stream = |(stream, desc): (usize, &&MemoryDesc)| {
                desc.data_type().bytes(plan.columns * self.position_steps(stream)[WIDTH])
            };
            let in_streams = self.streams.iter().enumerate().map(in_stream);
            let gemm = Gemm {
                columns,
                left: plan.depth.weights,
                right: plan.depth.image,
                right_type: plan.product.left_type(),
                right_vectors: (0..columns).step_by(lanes).map(|column| column * size_of::<f32>()).collect(),
                right_is_padded: plan.staged.is_present(),
                lines_across: if fetches { (4 * columns).div_ceil(LINE_BYTES * row_tiles) } else { 0 },
                rows_adjoin: self.position_steps(0)[WIDTH] > 1
                    && by_channel[0].iter().copied().eq(0..weight_rows.len()),
                batch_steps: [0, plan.columns * size_of::<f32>()].into_iter().chain(in_streams).collect(),
                streams: self.streams(maps.clone(), |stream| {
                    (0..columns).map(|column| column * self.position_steps(stream)[WIDTH]).collect()
                }),
                ..Gemm::default()
            };
            self.invocations(phase, &runs, gemm)
        };

        let width = std::mem::replace(&mut counts[WIDTH], 1);
        let line =
            width * if plan.orientation == Orientation::Plane { std::mem::replace(&mut counts[HEIGHT], 1) } else { 1 };
        // Partial sums have room for one tile of pixels.
        let most = if plan.partials.is_present() { 1 } else { usize::MAX };
        let (whole, rest) = (line / plan.columns, line % plan.columns);
        for (tiles, columns) in [(0..whole, plan.columns), (whole..whole + rest.min(1), rest)] {
            let Some(invocations) = (!tiles.is_empty()).then(|| kernels(columns)).transpose()? else { continue };
            for start in combinations(&counts.map(|count| (0..count).collect())) {
                for tile in tiles.clone().step_by(most) {
                    let (mut position, column) = (start.map(|&index| index), tile * plan.columns);
                    (position[HEIGHT], position[WIDTH]) = (position[HEIGHT] + column / width, column % width);
                    let (offsets, batch) = (self.offsets(phase, position), most.min(tiles.end - tile));
                    heap::grow(stages, 1)?;
                    stages.push(Stage { invocations: invocations.clone(), offsets, batch });
                }
            }
        }
        Ok(())
    }
}
