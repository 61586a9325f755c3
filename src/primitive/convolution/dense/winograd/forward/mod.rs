//! A correlation by Winograd's method.
//!
//! A thread takes a block of tiles to the points. For each panel of output channels it then takes the weights to the
//! points, multiplies, and interpolates the products into the output. The weights keep their ordinary layout, so they
//! take no more room than for the direct method and suit both.

mod execution;
mod kernels;

use crate::error::Result;
use crate::kernel::gemm::Product;
use crate::memory::{DataType, MemoryDesc};
use crate::primitive::convolution::dense::cost::tiled_cycles;
use crate::primitive::convolution::dense::grid::Grid;
use crate::primitive::convolution::dense::plan::Setup;
use crate::primitive::convolution::dense::staging::{Slab, View};
use crate::primitive::convolution::dense::sweep::{self, Pixel, Sweep};
use crate::primitive::convolution::dense::weights;
use crate::primitive::convolution::dense::winograd::Scheme;
use crate::primitive::convolution::weights_axis;
use crate::primitive::{Plan, Planner, Slot};
use crate::runtime::{Isa, Target, bandwidth, odd_lines};

/// The most tiles in a block. Small blocks stay in the cache, but each reads the weights again.
const BLOCK_TILES: usize = 64;
/// To take a vector of weights to one point.
const WEIGHT_CYCLES: f64 = 4.0;
const F32: usize = size_of::<f32>();

#[derive(Clone, Copy)]
pub struct Choice {
    scheme: Scheme,
    /// Output channels in a panel.
    columns: usize,
    /// Of the whole job, on one core.
    pub cycles: f64,
}

/// Whether a panel of `columns` channels is a run of like vectors, wherever it starts.
fn suits_panels(desc: &MemoryDesc, axis: usize, isa: Isa, columns: usize) -> bool {
    let block = desc.block(axis);
    desc.pieces(axis).len() <= 2 && (isa.lanes().is_multiple_of(block) || block.is_multiple_of(columns))
}

impl Choice {
    /// The fastest scheme, if any applies.
    pub fn best(target: Target, Setup { job, sweeps, product, .. }: &Setup) -> Option<Self> {
        let (isa, (inputs, outputs)) = (target.isa, job.channels());
        let panel = job.weights.desc.block(weights_axis::OUT);
        let widest = weights::widest_panel(isa);
        let columns = if panel > isa.lanes() && widest.is_multiple_of(panel) { panel } else { widest };
        let (is_shared, lanes) = (job.shape.groups > 1, isa.lanes());
        let starts_on_blocks =
            |desc: &MemoryDesc, channels: usize| !is_shared || channels.is_multiple_of(desc.block(1));
        let applies = *product == Product::Float
            && inputs > 0
            && starts_on_blocks(&job.input.desc, inputs)
            && job.streams().all(|stream| {
                stream.desc.dims()[1] == 1
                    || starts_on_blocks(&stream.desc, outputs) && suits_panels(&stream.desc, 1, isa, columns)
            });
        let estimate = |scheme: Scheme| {
            let (points, tiles) = (scheme.points(), scheme.tiles(sweeps));
            // With few tiles the time goes on the weights, so a panel of them should stay in the cache.
            let is_narrow =
                2 * tiles <= BLOCK_TILES && 9 * inputs * columns * F32 > target.l2_bytes / 2 && columns >= 4 * lanes;
            let columns = if is_narrow { columns / 2 } else { columns };
            let blocks = tiles.div_ceil(BLOCK_TILES);
            let sizes = [tiles.div_ceil(blocks), outputs, columns];
            let products = tiled_cycles(isa, Product::Float, sizes, inputs as f64).0;
            let weights = 2.0 * (inputs * outputs.div_ceil(lanes)) as f64;
            let transforms =
                (tiles * (inputs.div_ceil(lanes) + outputs.div_ceil(lanes))) as f64 * scheme.transform_cycles();
            let finish = (job.fusion.epilogue.cost() * job.output.desc.elements() / lanes) as f64 / 2.0;
            let cycles =
                job.shape.groups as f64 * ((blocks * points) as f64 * (products + weights) + transforms) + finish;
            // In a network the weights come from memory, and only the direct method multiplies while they arrive.
            let waiting = job.weights.desc.size() as f64 / bandwidth::MEMORY;
            Self { scheme, columns, cycles: cycles + waiting }
        };
        let schemes = Scheme::candidates(job.algorithm, sweeps).filter(|_| applies);
        schemes.map(estimate).min_by(|left, right| left.cycles.total_cmp(&right.cycles))
    }

    pub fn plan(self, mut setup: Setup, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let (target, isa, (inputs, outputs)) = (planner.target, planner.target.isa, setup.job.channels());
        let (Self { scheme, columns, .. }, given) = (self, &setup.job.weights.desc);
        super::announce(planner);
        if !weights::has_vectors(given, isa, Product::Float)
            || !suits_panels(given, weights_axis::OUT, isa, columns)
            || weights::fixed_block(given, weights_axis::IN, 1).is_some()
        {
            let layout = weights::packed_layout(isa, Product::Float, outputs);
            let blocks = [(weights_axis::OUT, columns)];
            let wanted = MemoryDesc::with_order(given.dims(), DataType::F32, &layout.order, &blocks)?;
            setup.conversions.input(planner, &mut setup.job.weights, wanted)?;
        }
        let (sweeps, parts) = (scheme.tiled(&setup.sweeps), target.threads_for(self.cycles));
        let panels = outputs.div_ceil(columns);
        let (tiles, groups) = (scheme.tiles(&setup.sweeps), setup.job.shape.groups);
        // Transforming the weights again for each block is cheaper than a trip through the shared cache.
        let point_bytes = odd_lines(inputs * columns * F32);
        let can_keep = |bands: usize| {
            groups == 1
                && panels.is_multiple_of(bands)
                && panels / bands * scheme.points() * point_bytes <= 2 * target.l2_bytes
        };
        // Threads that split the channels all transform the image, and each block takes all its weights.
        let overhead = |grid: &Grid, _| {
            let (blocks, vectors) =
                (grid.blocks() as f64, (scheme.points() * inputs * outputs.div_ceil(isa.lanes())) as f64);
            let made = if can_keep(grid.bands) { blocks.min((parts / grid.bands) as f64) } else { blocks };
            let is_near = scheme.points() * point_bytes * panels <= grid.bands * target.l2_bytes / 2;
            let weights = vectors * (made * WEIGHT_CYCLES + blocks * if is_near { 0.3 } else { 1.0 });
            let image = (grid.bands * tiles * groups * inputs.div_ceil(isa.lanes())) as f64 * scheme.transform_cycles();
            (image + weights) / self.cycles
        };
        let grid = |bands: usize| {
            let sizes = sweep::block_sizes(&sweeps, 1, 0, |sizes| sizes.iter().product::<usize>() <= BLOCK_TILES);
            Grid::balanced(&sweeps, sizes, [groups, panels, bands], [outputs, columns], parts, overhead)
        };
        let grid = grid(Grid::best_bands(parts, panels, |bands| grid(bands).1)).0;
        let bands = grid.bands;

        let (sizes, points) = (grid.sizes(), scheme.points());
        let staged = View::by_pixel(&sweeps, sizes, Slab { groups: 1, channels: inputs }, DataType::F32, 1);
        let image = View::by_point(sizes, Slab { groups: 1, channels: inputs.next_multiple_of(isa.lanes()) }, points);
        let products = View::by_point(sizes, Slab { groups: 1, channels: columns }, points);
        let keeps_weights = can_keep(bands) && grid.blocks() * bands > parts;
        let span = if image.bytes <= target.l2_bytes { 1 } else { 2 * target.l2_bytes / products.bytes };
        let span = span.clamp(1, panels.div_ceil(bands));
        let kept_points = if keeps_weights { panels / bands * points } else { scheme.0[1].points() };
        let bytes = [staged.bytes + isa.lanes() * F32, image.bytes, kept_points * point_bytes, span * products.bytes];
        let scratch = bytes.map(|bytes| planner.scratch_each(parts, bytes));
        let views = [staged, image, products];
        Ok(Box::new(WinogradPlan {
            isa,
            setup,
            choice: self,
            sweeps,
            grid,
            views,
            point_bytes,
            keeps_weights,
            span,
            scratch,
        }))
    }
}

#[derive(Clone)]
struct WinogradPlan {
    isa: Isa,
    setup: Setup,
    choice: Choice,
    /// From tile to tile.
    sweeps: Pixel<Sweep>,
    grid: Grid,
    /// The staged block, the block at the points, and a panel of products.
    views: [View; 3],
    /// From point to point in a panel of transformed weights.
    point_bytes: usize,
    keeps_weights: bool,
    /// Panels that use a row of the image's points while it is in the cache.
    span: usize,
    /// The staged block, the block at the points, the weights at the points, and the products.
    scratch: [Slot; 4],
}
