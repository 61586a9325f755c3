//! The gradient of the weights as a GEMM whose depth is the pixels.
//!
//! One image, the sliding one, gives the rows: a tap and a channel each. The other gives vectors of channels. Both are
//! staged a block of pixels at a time, and the sums wait in scratch memory between blocks.

mod execution;

use crate::error::Result;
use crate::kernel::gemm::Product;
use crate::memory::{Attributes, DataType};
use crate::primitive::conversion::Conversions;
use crate::primitive::convolution::dense::cost::{tile_widths, tiled_cycles};
use crate::primitive::convolution::dense::staging::{Slab, View};
use crate::primitive::convolution::dense::sweep::{
    self, Blocks, PIXEL_AXES, Pixel, Sweep, has_pixel_strides, pixel_strides,
};
use crate::primitive::convolution::dense::winograd::{self, Interpolation, Scheme};
use crate::primitive::convolution::{Algorithm, Pass, WeightGradient, weights_axis};
use crate::primitive::fusion::Tensor;
use crate::primitive::reduction::Reduction;
use crate::primitive::{Nested, Plan, Planner, Slot};
use crate::runtime::Target;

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
}
