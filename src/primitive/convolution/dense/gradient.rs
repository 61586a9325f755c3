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
use super::winograd::{self, Filter, Interpolation, Scheme, Tiler};
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::gemm::{Call, Gemm, Product, RowRun, Stream, Tap, Tiles, Walk, unrolled};
use crate::kernel::transform::Matrix;
use crate::memory::{Argument, Attributes, DataType};
use crate::primitive::conversion::Conversions;
use crate::primitive::convolution::{Algorithm, Pass, WeightGradient, weights_axis};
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
    /// As in [`Source`].
    twin: Option<usize>,
    /// What the GEMM reads, and with which sweeps.
    view: View,
    read: Pixel<Sweep>,
    staged: Slot,
    /// For Winograd's method, the block before it is taken to the points.
    tiles: Option<(View, Slot)>,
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
    product: Product,
    weights: Tensor,
    /// The reduction, from the first slot to the second.
    bias: Option<(Nested, [Slot; 2])>,
    /// In a full register tile.
    columns: usize,
    /// For Winograd's method, whose `weights` are the sums at the points.
    interpolation: Option<Interpolation>,
    /// Groups that are staged together, or else Winograd's points.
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
    // A step of bf16 products takes the same pixel from both halves of the batch.
    let product = Product::choose(isa, images[0].0.desc.data_type(), images[1].0.desc.data_type(), false);
    let product =
        if shape.batch.is_multiple_of(2) && job.algorithm != Algorithm::Winograd { product } else { Product::Float };
    let batch = shape.batch / product.pack();
    let pixels = images[1].0.desc.elements() / images[1].0.desc.dims()[1] / product.pack();
    let tiling = |rows: usize, columns: usize, steps: usize| {
        // Tiles that cut the weights' panels need more kernels.
        let ragged = |tile: usize| if tile < columns && !tile.is_power_of_two() { 1.03 } else { 1.0 };
        let cycles = |tile| tiled_cycles(isa, Product::Float, [rows, columns, tile], steps as f64).0 * ragged(tile);
        tile_widths(isa, columns)
            .map(|tile| (cycles(tile), tile))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .unwrap_or_default()
    };
    let (inputs, outputs) = (shape.in_channels, shape.out_channels);
    // Without strides either image may slide, and the one with few channels should.
    let tilings =
        [(inputs, outputs), (outputs, inputs)].map(|(rows, columns)| tiling(rows * shape.taps(), columns, pixels));
    let swaps = shape.axes.iter().all(|axis| axis.stride == 1) && 1.3 * tilings[1].0 < tilings[0].0;
    let (mut cycles, mut columns) = tilings[usize::from(swaps)];
    images.rotate_left(swaps.into());

    let mut conversions = Conversions::default();
    for (image, _, channels) in &mut images {
        if !has_pixel_strides(&image.desc) || shape.groups > 1 && !channels.is_multiple_of(image.desc.block(1)) {
            conversions.channels_last(planner, image)?;
        }
    }
    let mut strides = images.each_ref().map(|(image, ..)| pixel_strides(&image.desc));
    let twins = strides.map(|strides| (product.pack() > 1).then_some(batch * strides[0]));
    let pass = if swaps { Pass::Scatter } else { Pass::Gather };
    let sliding = sweep::joined(batch, shape.axes.each_ref().map(|axis| Sweep::whole(axis, pass)), &mut strides);
    let mut sweeps = [sliding.clone(), sliding.each_ref().map(|sweep| Sweep::pointwise(sweep.outputs))];

    let estimate = |scheme: Scheme| {
        let (tiles, [ins, outs]) = (scheme.tiles(&sliding), [inputs, outputs].map(|count| count.div_ceil(isa.lanes())));
        let (products, columns) = tiling(inputs, outputs, tiles);
        let transforms = (2 * tiles * (ins + outs) + 3 * inputs * outs) as f64 * scheme.transform_cycles();
        (scheme, scheme.points() as f64 * products + transforms, columns)
    };
    let schemes = Scheme::candidates(job.algorithm, &sliding)
        .filter(|_| !swaps && pixels > 0 && product == Product::Float)
        .map(estimate);
    let best = schemes.min_by(|left, right| left.1.total_cmp(&right.1));
    let mut interpolation = None;
    if let Some(best) = best.filter(|best| job.algorithm == Algorithm::Winograd || best.1 < 0.9 * cycles) {
        winograd::announce(planner);
        (cycles, columns, sweeps) = (best.1, best.2, sweeps.each_ref().map(|sweeps| best.0.tiled(sweeps)));
        interpolation = Some(Interpolation::new(planner, &mut conversions, best.0, job.weights.clone())?);
    }
    let points = interpolation.as_ref().map(|interpolation| interpolation.scheme.points());

    // Taps reuse a block, so it may be larger than one whose channels must stay in the cache. Sizes ignore
    // the threads, as they set the sums' order.
    let most_pixels = match points {
        Some(_) => 96,
        None if shape.taps() == 1 => 128,
        None => target.l2_bytes / 1280,
    };
    let sizes = sweep::block_sizes(&sweeps[0], 8, 3, |sizes| sizes.iter().product::<usize>() <= most_pixels).next();
    let sizes = sizes.expect("some block size is offered");
    let blocks = std::array::from_fn(|axis| Blocks::new(&sweeps[0][axis], sizes[axis]));
    let sides = std::array::from_fn(|side| {
        let (image, axis, channels) = images[side].clone();
        let (sweeps, strides) = (sweeps[side].clone(), strides[side]);
        let read = sweeps.clone().map(|sweep| if points.is_some() { Sweep::pointwise(sweep.outputs) } else { sweep });
        let (view, staged) = Default::default();
        Side {
            image,
            axis,
            channels,
            band: channels,
            sweeps,
            strides,
            twin: twins[side],
            view,
            read,
            staged,
            tiles: None,
        }
    });
    let mut plan = GradientPlan {
        target,
        conversions,
        sides,
        product,
        weights: interpolation.as_ref().map_or(job.weights, |interpolation| interpolation.sums.clone()),
        interpolation,
        bias,
        columns,
        slab_groups: 1,
        cells: [0; 3],
        blocks,
        parts: target.threads_for(cycles * shape.groups as f64),
        sharers: 1,
        partials: Slot::ABSENT,
    };
    let taps = if points.is_some() { 1 } else { shape.taps() };
    plan.divide(shape.groups, taps, points, planner.attributes.deterministic);
    for (index, side) in plan.sides.iter_mut().enumerate() {
        let band = Slab { groups: 1, channels: side.band };
        // Planes a vector wide keep the GEMM's walk along the pixels within few pages and cache lines.
        let plane = if index == 1 && points.is_none() { columns.next_multiple_of(isa.lanes()) } else { isa.lanes() };
        let vectors = Slab { groups: side.band.div_ceil(plane), channels: plane };
        let slab = Slab { groups: plan.slab_groups, ..band };
        // A vector at the last pixel is read whole.
        let mut reserve = |view: &View| planner.scratch_each(plan.parts, view.bytes.saturating_add(4 * isa.lanes()));
        side.view = if let Some(points) = points {
            let tiles = View::by_pixel(&side.sweeps, sizes, band, DataType::F32, 1);
            side.tiles = Some((tiles.clone(), reserve(&tiles)));
            View::by_point(sizes, vectors, points)
        } else if index == 0 && side.image.desc.offset_along(1, 1) > 1 {
            View::by_channel(&side.sweeps, sizes, slab, [false; PIXEL_AXES])
        } else {
            let planes = if slab.groups > 1 || side.band < isa.lanes() { slab } else { vectors };
            View::by_group(&side.sweeps, sizes, planes, DataType::F32, 1)
        };
        side.staged = reserve(&side.view);
    }
    let vectors = plan.sides[1].band.div_ceil(columns) * columns.div_ceil(isa.lanes());
    let cell_bytes = plan.slab_groups * plan.sides[0].band * taps * vectors * isa.lanes() * 4;
    let sets = if plan.sharers == 1 { plan.parts } else { plan.sharers * plan.cells.iter().product::<usize>() };
    plan.partials = planner.scratch_each(sets, cell_bytes);
    Ok(Box::new(plan))
}

impl GradientPlan {
    fn block_counts(&self) -> Pixel<usize> {
        self.blocks.map(|blocks| blocks.count)
    }

    /// Chooses the cells, and how many parts share one, by the estimated cycles of the slowest part.
    fn divide(&mut self, groups: usize, taps: usize, points: Option<usize>, deterministic: bool) {
        /// For each element that is staged, and for each partial sum that goes to another core.
        const STAGING_CYCLES: f64 = 0.4;
        const SHARING_CYCLES: f64 = 1.0;
        let (parts, blocks) = (self.parts, self.block_counts().iter().product::<usize>());
        let block_pixels: usize = self.blocks.iter().map(|blocks| blocks.size).product();
        let widest = (self.target.l2_bytes / 2 / (4 * block_pixels)).min((1 << 12) / points.unwrap_or(taps));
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
            for real_groups in [together.filter(|_| bands == channels && points.is_none()).unwrap_or(1), 1] {
                let slab_groups = points.unwrap_or(real_groups);
                let cells = [groups / real_groups, channels[0].div_ceil(bands[0]), channels[1].div_ceil(bands[1])];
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

    /// The groups of the images in a slab.
    fn image_groups(&self) -> usize {
        if self.interpolation.is_some() { 1 } else { self.slab_groups }
    }

    fn weight(&self, axis: usize, index: usize) -> usize {
        self.weights.desc.offset_along(axis, index)
    }

    /// The kernels for some columns of one group, over `channels` channels of the sliding image.
    fn invocations(&self, block: Pixel<&Range<usize>>, channels: usize, columns: &[usize]) -> Result<Vec<Invocation>> {
        let ([sliding, other], isa) = (&self.sides, self.target.isa);
        let [left, right] = self.sides.each_ref().map(|side| side.view.position_steps(&side.read));
        let taps = sliding.read.each_ref().map(|sweep| sweep.phases[0].clone());
        let mut runs = Vec::new();
        for tap in combinations(&taps) {
            let in_image: usize =
                (0..PIXEL_AXES).map(|axis| sliding.view.tap(&sliding.read, axis, tap[axis].offset)).sum();
            let in_weights: usize =
                (1..PIXEL_AXES).map(|axis| self.weight(weights_axis::IN + axis, tap[axis].index)).sum();
            let row = |channel: usize| {
                let offsets =
                    [in_image + sliding.view.offset(channel), in_weights + self.weight(sliding.axis, channel)];
                offsets.map(|offset| offset as isize)
            };
            // Rows of the image at which the tap meets only padding are skipped.
            let lines: Pixel<_> = std::array::from_fn(|axis| match axis {
                WIDTH => 0..1,
                _ => sliding.read[axis].positions_inside(tap[axis].offset, block[axis]),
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
            product: self.product,
            columns: columns.len(),
            block: steps,
            left: Walk::even(left[WIDTH], steps),
            right: Walk::even(right[WIDTH], steps),
            right_type: self.product.left_type(),
            right_vectors: (0..vectors).map(|vector| other.view.offset(vector * isa.lanes())).collect(),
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
    stagers: [Vec<(Stager, Option<Tiler>)>; 2],
    interpolation: Option<Kernel>,
    /// For each class of the vectors' bands: the class of each tile of columns in it.
    tiles: Vec<Vec<usize>>,
    /// For each class of block, of the sliding image's bands, and of tile.
    programs: Vec<Vec<Vec<Vec<Invocation>>>>,
}

impl Plan for GradientPlan {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let ([sliding, other], sizes) = (&self.sides, self.blocks.map(|blocks| blocks.size));
        let stagers = |side: &Side, matrix: fn(Filter) -> Matrix| {
            let (isa, staged) = (self.target.isa, side.tiles.as_ref().map_or(&side.view, |tiles| &tiles.0));
            let stager = |channels| {
                let slab = Slab { groups: self.image_groups(), channels };
                let source =
                    Source { image: &side.image.desc, strides: side.strides, zero_points: None, slab, twin: side.twin };
                let tiler = |&Interpolation { scheme, .. }| {
                    Tiler::new(isa, (scheme, scheme.0.map(matrix)), &side.sweeps, [&side.view, staged], channels)
                };
                let tiler = self.interpolation.as_ref().map(tiler).transpose()?;
                Ok((Stager::new(isa, &source, &side.sweeps, sizes, staged, DataType::F32)?, tiler))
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
        let examples = self.blocks.map(|blocks| if self.sharers == 0 { vec![0..1; 1] } else { blocks.examples() });
        let programs = |block| {
            let of_band = |channels| classes.iter().map(|columns| self.invocations(block, channels, columns)).collect();
            sliding.band_sizes().map(of_band).collect()
        };
        Ok(Box::new(Gradient {
            plan: self.clone(),
            stagers: [stagers(sliding, Filter::of_inputs)?, stagers(other, Filter::of_outputs)?],
            interpolation: self.interpolation.as_ref().map(Interpolation::kernel).transpose()?,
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
            if let Some((interpolation, kernel)) = self.plan.interpolation.as_ref().zip(self.interpolation.as_ref()) {
                interpolation.run(run, kernel, parts);
            }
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
            let (block, class) = sweep::locate(&plan.blocks, {
                // Blocks of one class follow each other, which spares zeroing their padding.
                let [depth, height, width, batch] = digits(index, [counts[1], counts[2], counts[3], counts[0]]);
                [batch, depth, height, width]
            });
            let is_new = staged_class.replace(class) != Some(class);
            for ((side, stagers), band) in plan.sides.iter().zip(&self.stagers).zip(bands) {
                let first = slab * plan.image_groups() * side.channels + band * side.band;
                let image = side.image.at(run, side.image.desc.offset_along(1, first));
                let staged = run.part(side.tiles.as_ref().map_or(side.staged, |tiles| tiles.1), part);
                let (stager, tiler) = &stagers[side.band_class(band)];
                // SAFETY: the scratch memory was sized from the views, and the band starts on a block of channels.
                unsafe {
                    stager.fill(&block, [staged, image, std::ptr::null_mut()], is_new.then_some(0));
                    tiler.iter().for_each(|tiler| tiler.run(&block, [run.part(side.staged, part), staged]));
                }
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
            let staged = |side: &Side, channel: usize| {
                let (point, first) = if side.tiles.is_some() { (group, 0) } else { (0, group * side.band) };
                run.part(side.staged, part).wrapping_add(point * side.view.point + side.view.offset(first + channel))
            };
            call.left = staged(sliding, 0);
            for (index, &tile) in self.tiles[other.band_class(columns)].iter().enumerate() {
                call.right = staged(other, index * plan.columns);
                let column = columns * other.band + index * plan.columns;
                call.streams[0] = plan.weights.at(run, first + plan.weight(other.axis, column));
                // SAFETY: the caller's contract; the kernels were built for these classes.
                unsafe { Invocation::run_all(&self.programs[class][sliding.band_class(rows)][tile], call) };
            }
        }
        call.partials = partials;
    }
}
