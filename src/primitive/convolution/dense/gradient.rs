//! The gradient of the weights as a GEMM whose depth is the pixels.
//!
//! One image, the sliding one, gives the rows: a tap and a channel each. The other gives vectors of channels. Both are
//! staged a block of pixels at a time, and the sums wait in scratch memory between blocks.

use std::ops::Range;

use super::cost::{tile_widths, tiled_cycles};
use super::program::Invocation;
use super::staging::{Slab, Source, Stager, View};
use super::sweep::{
    self, Blocks, PIXEL_AXES, Pixel, Sweep, WIDTH, combinations, digits, dot, has_pixel_strides, pixel_strides,
};
use crate::error::Result;
use crate::kernel::gemm::{Call, Gemm, Product, RowRun, Stream, Tap, Tiles, Walk, unrolled};
use crate::memory::{Argument, Attributes, DataType};
use crate::primitive::conversion::Conversions;
use crate::primitive::convolution::{Pass, WeightGradient, weights_axis};
use crate::primitive::fusion::Tensor;
use crate::primitive::reduction::Reduction;
use crate::primitive::{Execution, Nested, Operation, Plan, Planner, Slot};
use crate::runtime::{Target, parallel, share};

/// One of the two images.
#[derive(Clone)]
struct Side {
    image: Tensor,
    /// Its channels' axis in the weights.
    axis: usize,
    /// In a group.
    channels: usize,
    /// Channels that are staged together.
    band: usize,
    sweeps: Pixel<Sweep>,
    strides: Pixel<usize>,
    view: View,
    staged: Slot,
}

impl Side {
    /// The channels in a band of each class: only the last can be shorter.
    fn band_sizes(&self) -> impl Iterator<Item = usize> {
        [self.band, self.channels % self.band].into_iter().filter(|&size| size > 0)
    }

    fn band_class(&self, band: usize) -> usize {
        usize::from((band + 1) * self.band > self.channels)
    }
}

#[derive(Clone)]
struct GradientPlan {
    target: Target,
    conversions: Conversions,
    /// The sliding image, and then the one that gives vectors.
    sides: [Side; 2],
    weights: Tensor,
    /// The reduction, from the first slot to the second.
    bias: Option<(Nested, [Slot; 2])>,
    /// In a full register tile.
    columns: usize,
    /// Groups that are staged together.
    slab_groups: usize,
    /// A cell is a band of each side, in one slab of groups.
    cells: [usize; 3],
    blocks: Pixel<Blocks>,
    parts: usize,
    /// Parts that share each cell's pixels, and whose sums are added afterwards; 0 if there are no pixels.
    sharers: usize,
    partials: Slot,
}

pub fn plan(job: WeightGradient, planner: &mut Planner) -> Result<Box<dyn Plan>> {
    let (target, isa, shape) = (planner.target, planner.target.isa, job.shape);
    planner.implementation("brgemm");
    planner.zero_padding(job.weights.slot);
    let summed = if job.bias_sums_input { &job.input } else { &job.output };
    let sum = || {
        let destination = job.bias.desc.select_axes(&[None, Some(0), None, None, None])?;
        let problem = Reduction { source: summed.desc.clone(), destination, ..Reduction::default() };
        Ok((planner.nest(problem, &Attributes::default())?, [summed.slot, job.bias.slot]))
    };
    let bias = job.bias.slot.is_present().then(sum).transpose()?;
    let mut images =
        [(job.input, weights_axis::IN, shape.in_channels), (job.output, weights_axis::OUT, shape.out_channels)];
    let pixels = images[1].0.desc.elements() / images[1].0.desc.dims()[1];
    let tiling = |sliding: usize, other: usize| {
        let cycles = |tile| tiled_cycles(isa, Product::Float, [sliding * shape.taps(), other, tile], pixels as f64).0;
        tile_widths(isa, other).map(|tile| (cycles(tile), tile)).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
    };
    // Without strides either image may slide, and the one with few channels should.
    let tilings = [tiling(shape.in_channels, shape.out_channels), tiling(shape.out_channels, shape.in_channels)];
    let swaps = shape.axes.iter().all(|axis| axis.stride == 1) && 1.3 * tilings[1].0 < tilings[0].0;
    let (cycles, columns) = tilings[usize::from(swaps)];
    images.rotate_left(swaps.into());

    let mut conversions = Conversions::default();
    for (image, _, channels) in &mut images {
        if !has_pixel_strides(&image.desc)
            || image.desc.blocks().len() > 1
            || shape.groups > 1 && !channels.is_multiple_of(image.desc.block(1))
        {
            conversions.channels_last(planner, image)?;
        }
    }
    let mut strides = images.each_ref().map(|(image, ..)| pixel_strides(&image.desc));
    let pass = if swaps { Pass::Scatter } else { Pass::Gather };
    let sliding = sweep::joined(shape.batch, shape.axes.each_ref().map(|axis| Sweep::whole(axis, pass)), &mut strides);
    let sweeps = [sliding.clone(), sliding.each_ref().map(|sweep| Sweep::pointwise(sweep.outputs))];
    // A block's vectors are read again for every tile of rows. Sizes ignore the threads, as they set the sums' order.
    let most_pixels = (target.l1_bytes * super::plan::tune("W", 4) / 8 / (4 * columns.max(16))).max(96);
    let sizes = sweep::block_sizes(&sliding, 8, 3, |sizes| sizes.iter().product::<usize>() <= most_pixels).next();
    let sizes = sizes.expect("some block size is offered");
    let sides = std::array::from_fn(|side| {
        let (image, axis, channels) = images[side].clone();
        let (sweeps, strides) = (sweeps[side].clone(), strides[side]);
        Side { image, axis, channels, band: channels, sweeps, strides, view: View::default(), staged: Slot::ABSENT }
    });
    let mut plan = GradientPlan {
        target,
        conversions,
        sides,
        weights: job.weights,
        bias,
        columns,
        slab_groups: 1,
        cells: [0; 3],
        blocks: std::array::from_fn(|axis| Blocks::new(&sliding[axis], sizes[axis])),
        parts: target.threads_for(cycles * shape.groups as f64),
        sharers: 1,
        partials: Slot::ABSENT,
    };
    plan.divide(shape.groups, shape.taps(), planner.attributes.deterministic);
    for (index, side) in plan.sides.iter_mut().enumerate() {
        let slab = Slab { groups: plan.slab_groups, channels: side.band };
        side.view = match index == 0 && side.image.desc.offset_along(1, 1) > 1 {
            true => View::by_channel(&side.sweeps, sizes, slab, [false; PIXEL_AXES]),
            false => View::by_pixel(&side.sweeps, sizes, slab, DataType::F32, 1),
        };
        // A vector at the last pixel is read whole.
        side.staged = planner.scratch_each(plan.parts, side.view.bytes.saturating_add(4 * isa.lanes()));
    }
    let vectors = plan.sides[1].band.div_ceil(columns) * columns.div_ceil(isa.lanes());
    let cell_bytes = plan.slab_groups * plan.sides[0].band * shape.taps() * vectors * isa.lanes() * 4;
    let sets = if plan.sharers == 1 { plan.parts } else { plan.sharers * plan.cells.iter().product::<usize>() };
    plan.partials = planner.scratch_each(sets, cell_bytes);
    Ok(Box::new(plan))
}

impl GradientPlan {
    fn block_counts(&self) -> Pixel<usize> {
        self.blocks.map(|blocks| blocks.count)
    }

    /// Chooses the cells, and how many parts share one, by the estimated cycles of the slowest part.
    fn divide(&mut self, groups: usize, taps: usize, deterministic: bool) {
        /// For each element that is staged, and for each partial sum that goes to another core.
        const STAGING_CYCLES: f64 = 0.4;
        const SHARING_CYCLES: f64 = 1.0;
        let (parts, blocks) = (self.parts, self.block_counts().iter().product::<usize>());
        let block_pixels: usize = self.blocks.iter().map(|blocks| blocks.size).product();
        let widest = (self.target.l2_bytes / 4 / (4 * block_pixels)).min((1 << 12) / taps);
        let bands = |side: usize, least: usize| {
            let Side { image, axis, channels, .. } = &self.sides[side];
            let blocks = [image.desc.block(1), self.weights.desc.block(*axis)];
            let granule = (1..).map(|times| times * least).find(|size| blocks.iter().all(|block| size % block == 0));
            let granule = granule.unwrap_or(*channels);
            let fewest = channels.div_ceil(widest.max(granule));
            let size = |count: usize| channels.div_ceil(count).next_multiple_of(granule).min(*channels);
            let mut sizes: Vec<usize> = (fewest..fewest + parts).map(size).collect();
            sizes.dedup();
            sizes
        };
        let (row_bands, column_bands) = (bands(0, 1), bands(1, self.columns));
        let channels = self.sides.each_ref().map(|side| side.channels);
        // Narrow groups are staged together, so that whole cache lines are read.
        let together = (1..=groups.min(64 / channels[0].max(channels[1]))).rfind(|&count| groups.is_multiple_of(count));
        let mut best = f64::INFINITY;
        for bands in row_bands.iter().flat_map(|&rows| column_bands.iter().map(move |&columns| [rows, columns])) {
            for slab_groups in [together.filter(|_| bands == channels).unwrap_or(1), 1] {
                let cells = [groups / slab_groups, channels[0].div_ceil(bands[0]), channels[1].div_ceil(bands[1])];
                let sums = (slab_groups * bands[0] * bands[1] * taps) as f64;
                let staged = bands.map(|band| (slab_groups * band).max(16)).iter().sum::<usize>() as f64;
                let block =
                    block_pixels as f64 * (sums / (2 * self.target.isa.lanes()) as f64 + STAGING_CYCLES * staged);
                let most_sharers = if deterministic { 1 } else { parts.min(blocks).max(1) };
                for sharers in (1..=most_sharers).filter(|&sharers| parts.is_multiple_of(sharers)) {
                    let sharing = if sharers > 1 { SHARING_CYCLES * sums } else { 0.0 };
                    let each = blocks.div_ceil(sharers) as f64 * block + sharing;
                    let cycles = cells.iter().product::<usize>().div_ceil(parts / sharers) as f64 * each;
                    if cycles < best {
                        (best, self.cells, self.slab_groups) = (cycles, cells, slab_groups);
                        (self.sides[0].band, self.sides[1].band, self.sharers) =
                            (bands[0], bands[1], sharers.min(blocks));
                    }
                }
            }
        }
    }

    fn weight(&self, axis: usize, index: usize) -> usize {
        self.weights.desc.offset_along(axis, index)
    }

    /// The kernels for some columns of one group, over `channels` channels of the sliding image.
    fn invocations(&self, block: Pixel<&Range<usize>>, channels: usize, columns: &[usize]) -> Result<Vec<Invocation>> {
        let ([sliding, other], isa) = (&self.sides, self.target.isa);
        let [left, right] = self.sides.each_ref().map(|side| side.view.position_steps(&side.sweeps));
        let taps = sliding.sweeps.each_ref().map(|sweep| sweep.phases[0].clone());
        let mut runs = Vec::new();
        for tap in combinations(&taps) {
            let in_image: usize =
                (0..PIXEL_AXES).map(|axis| sliding.view.tap(&sliding.sweeps, axis, tap[axis].offset)).sum();
            let in_weights: usize =
                (1..PIXEL_AXES).map(|axis| self.weight(weights_axis::IN + axis, tap[axis].index)).sum();
            let row = |channel: usize| {
                let offsets =
                    [in_image + channel * sliding.view.channel, in_weights + self.weight(sliding.axis, channel)];
                offsets.map(|offset| offset as isize)
            };
            // Rows of the image at which the tap meets only padding are skipped.
            let lines: Pixel<_> = std::array::from_fn(|axis| match axis {
                WIDTH => 0..1,
                _ => sliding.sweeps[axis].positions_inside(tap[axis].offset, block[axis]),
            });
            runs.extend(RowRun::join((0..channels).map(row), lines));
        }
        let tap_list = |lines: &Pixel<Range<usize>>| {
            let tap = |line: Pixel<&usize>| {
                let [left, right] = [left, right].map(|steps| dot(line.map(|&index| index), steps) as isize);
                Tap { left, right }
            };
            combinations(&lines.clone().map(Vec::from_iter)).map(tap).collect()
        };
        let vectors = columns.len().div_ceil(isa.lanes());
        let width = block[WIDTH].len();
        let steps = unrolled(width);
        let gemm = Gemm {
            columns: columns.len(),
            block: steps,
            left: Walk::even(left[WIDTH], steps),
            right: Walk::even(right[WIDTH], steps),
            right_type: DataType::F32,
            right_vectors: (0..vectors).map(|vector| vector * isa.lanes() * other.view.channel).collect(),
            right_is_padded: true,
            has_taps: true,
            has_tail: !width.is_multiple_of(steps),
            has_partials: true,
            streams: vec![Stream {
                data_type: self.weights.desc.data_type(),
                row_map: Some(1),
                columns: columns.to_vec(),
            }],
            ..Gemm::default()
        };
        Invocation::all(isa, gemm, Tiles::cover(&runs, Product::Float.most_rows(isa, vectors), sweep::union, tap_list))
    }
}

struct Gradient {
    plan: GradientPlan,
    /// For each side, and each class of its bands.
    stagers: [Vec<Stager>; 2],
    /// For each class of the vectors' bands: the class of each tile of columns in it.
    tiles: Vec<Vec<usize>>,
    /// For each class of block, of the sliding image's bands, and of tile.
    programs: Vec<Vec<Vec<Vec<Invocation>>>>,
}

impl Plan for GradientPlan {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let ([sliding, other], sizes) = (&self.sides, self.blocks.map(|blocks| blocks.size));
        let stagers = |side: &Side| {
            let stager = |channels| {
                let slab = Slab { groups: self.slab_groups, channels };
                let source = Source { image: &side.image.desc, strides: side.strides, zero_points: None, slab };
                Stager::new(self.target.isa, &source, &side.sweeps, sizes, &side.view, DataType::F32)
            };
            side.band_sizes().map(stager).collect::<Result<Vec<_>>>()
        };
        let mut classes: Vec<Vec<usize>> = Vec::new();
        let mut class = |start: usize, band: usize| {
            let from_start = |column| self.weight(other.axis, column).wrapping_sub(self.weight(other.axis, start));
            let columns: Vec<usize> = (start..band.min(start + self.columns)).map(from_start).collect();
            classes.iter().position(|known| *known == columns).unwrap_or_else(|| {
                classes.push(columns);
                classes.len() - 1
            })
        };
        let tiles =
            other.band_sizes().map(|band| (0..band).step_by(self.columns).map(|start| class(start, band)).collect());
        let tiles = tiles.collect();
        let examples = self.blocks.map(|blocks| if self.sharers == 0 { vec![0..1] } else { blocks.examples() });
        let programs = |block| {
            let of_band = |channels| classes.iter().map(|columns| self.invocations(block, channels, columns)).collect();
            sliding.band_sizes().map(of_band).collect()
        };
        Ok(Box::new(Gradient {
            plan: self.clone(),
            stagers: [stagers(sliding)?, stagers(other)?],
            tiles,
            programs: combinations(&examples).map(programs).collect::<Result<_>>()?,
        }))
    }
}

impl Operation for Gradient {
    fn execute(&self, run: &Execution) -> Result<()> {
        let GradientPlan { parts, sharers, partials, .. } = self.plan;
        let cells = self.plan.cells.iter().product();
        if let Some((reduction, slots)) = &self.plan.bias {
            let [from, to] = slots.map(|slot| run.pointer(slot));
            // SAFETY: the reduction was planned for the descriptors of these slots.
            unsafe { reduction.run(run, &[(Argument::SOURCE, from), (Argument::DESTINATION, to)]) }?;
        }
        self.plan.conversions.around(run, || {
            parallel(parts * sharers.min(1), |part| {
                for cell in share(cells, parts / sharers, part / sharers) {
                    let mut call = Call::default();
                    call.partials =
                        run.part(partials, if sharers == 1 { part } else { cell * sharers + part % sharers });
                    // SAFETY: each part has its own staged tiles, and its own sums for the cell.
                    unsafe { self.accumulate(run, part, cell, &mut call) };
                }
            });
            parallel(if sharers == 1 { 0 } else { cells }, |cell| {
                let mut call = Call::default();
                (call.partials, call.resume) = (run.part(partials, cell * sharers), sharers);
                call.partials_stride = run.part(partials, 1).addr() - run.part(partials, 0).addr();
                // SAFETY: with no depth, only the cell's sums are read.
                unsafe { self.multiply(run, 0, cell, 0, &mut call) };
            });
            Ok(())
        })
    }
}

impl Gradient {
    /// Sums a part's share of the pixels. A part that has them all also writes the weights.
    ///
    /// # Safety
    /// `call.partials` has room for a cell, and no other thread uses that or `part`'s scratch memory.
    unsafe fn accumulate(&self, run: &Execution, part: usize, cell: usize, call: &mut Call) {
        let (plan, counts) = (&self.plan, self.plan.block_counts());
        let [slab, bands @ ..] = digits(cell, plan.cells);
        let blocks = share(counts.iter().product(), plan.sharers, part % plan.sharers);
        let mut staged_class = None;
        for index in blocks.clone() {
            let (block, class) = sweep::locate(&plan.blocks, digits(index, counts));
            let is_new = staged_class.replace(class) != Some(class);
            for ((side, stagers), band) in plan.sides.iter().zip(&self.stagers).zip(bands) {
                let first = side.image.desc.offset_along(1, slab * plan.slab_groups * side.channels + band * side.band);
                let image = run.pointer(side.image.slot).wrapping_add(side.image.desc.data_type().bytes(first));
                let pointers = [run.part(side.staged, part), image, std::ptr::null_mut()];
                // SAFETY: the tile was sized from the view, and the band starts on a block of channels.
                unsafe { stagers[side.band_class(band)].fill(&block, pointers, is_new) };
            }
            (call.depth, call.resume) = (block[WIDTH].len(), usize::from(index > blocks.start));
            call.suspend = usize::from(plan.sharers > 1 || index + 1 < blocks.end);
            // SAFETY: the block was just staged.
            unsafe { self.multiply(run, part, cell, class, call) };
        }
    }

    /// # Safety
    /// As for [`Self::accumulate`], and `part` has staged a block of `class` unless the depth is zero.
    unsafe fn multiply(&self, run: &Execution, part: usize, cell: usize, class: usize, call: &mut Call) {
        let (plan, [sliding, other], partials) = (&self.plan, &self.plan.sides, call.partials);
        let [slab, rows, columns] = digits(cell, plan.cells);
        for group in 0..plan.slab_groups {
            let first = plan.weight(weights_axis::GROUP, slab * plan.slab_groups + group)
                + plan.weight(sliding.axis, rows * sliding.band);
            call.left = run.part(sliding.staged, part).wrapping_add(group * sliding.view.group);
            for (index, &tile) in self.tiles[other.band_class(columns)].iter().enumerate() {
                let (column, staged) = (index * plan.columns, run.part(other.staged, part));
                let offset = first + plan.weight(other.axis, columns * other.band + column);
                call.right = staged.wrapping_add(group * other.view.group + column * other.view.channel);
                call.streams[0] =
                    run.pointer(plan.weights.slot).wrapping_add(plan.weights.desc.data_type().bytes(offset));
                // SAFETY: the caller's contract; the kernels were built for these classes.
                unsafe { Invocation::run_all(&self.programs[class][sliding.band_class(rows)][tile], call) };
            }
        }
        call.partials = partials;
    }
}
