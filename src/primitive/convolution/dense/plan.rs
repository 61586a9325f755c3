//! How a correlation is cut into blocks that fit the caches, and shared between threads.

use super::cost::{self, Orientation};
use super::grid::Grid;
use super::staging::{Slab, View};
use super::sweep::{self, HEIGHT, PIXEL_AXES, Pixel, Sweep, WIDTH, has_pixel_strides, pixel_strides};
use super::weights;
use super::winograd::Choice;
use crate::error::Result;
use crate::kernel::gemm::{MAX_ROWS, Product, Walk, outruns_fetching, unrolled};
use crate::memory::{DataType, MemoryDesc};
use crate::primitive::conversion::Conversions;
use crate::primitive::convolution::{Algorithm, Correlation, depthwise, weights_axis};
use crate::primitive::{Plan, Planner, Slot};
use crate::runtime::{Target, bandwidth};

/// The most pixels in a block, which bounds its tables.
pub const MOST_PIXELS: usize = 2048;

/// Up to this many steps, a tap costs more to start than skipping the padding along the width saves.
const SHORT_DEPTH: usize = 28;

#[repr(align(64))]
pub struct Zeros(pub [u8; 16384]);
/// The padding of an image that is read in place.
pub static ZEROS: Zeros = Zeros([0; _]);

/// The walk through the input channels.
#[derive(Clone, Copy, Debug, Default)]
pub struct Depth {
    pub steps: usize,
    /// Steps in a block.
    pub block: usize,
    /// Blocks in one call of the kernel.
    pub chunk: usize,
    pub image: Walk,
    pub weights: Walk,
    /// The taps along the width are part of the steps.
    pub holds_width: bool,
}

/// A job whose images all have pixel strides.
#[derive(Clone)]
pub struct Setup {
    pub job: Correlation,
    pub conversions: Conversions,
    pub product: Product,
    pub sweeps: Pixel<Sweep>,
    /// Of the input, the output and the epilogue's operands.
    pub strides: Vec<Pixel<usize>>,
}

#[derive(Clone)]
pub struct DensePlan {
    pub target: Target,
    pub job: Correlation,
    pub conversions: Conversions,
    pub product: Product,
    pub orientation: Orientation,
    /// In a full register tile.
    pub columns: usize,
    /// Output channels in a full channel tile.
    pub tile_channels: usize,
    pub sweeps: Pixel<Sweep>,
    /// Of the input, the output and the epilogue's operands.
    pub strides: Vec<Pixel<usize>>,
    pub slab: Slab,
    pub view: View,
    pub depth: Depth,
    pub grid: Grid,
    /// The byte that padding reads as, if it is not zero; then no tap may be skipped.
    pub padding: Slot,
    /// Absent if the image is read in place.
    pub staged: Slot,
    pub partials: Slot,
}

/// `padding` is as in [`DensePlan`].
pub fn plan(mut job: Correlation, product: Product, padding: Slot, planner: &mut Planner) -> Result<Box<dyn Plan>> {
    let (target, isa) = (planner.target, planner.target.isa);
    let (inputs, outputs) = job.channels();
    let mut conversions = Conversions::default();
    if !has_pixel_strides(&job.input.desc) {
        conversions.channels_last(planner, &mut job.input)?;
    }
    for operand in job.fusion.operands.iter_mut().filter(|operand| !has_pixel_strides(&operand.desc)) {
        conversions.channels_last(planner, operand)?;
    }
    planner.zero_padding(job.output.slot);
    if !has_pixel_strides(&job.output.desc) {
        let wanted = MemoryDesc::channels_last(job.output.desc.dims(), job.output.desc.data_type())?;
        conversions.output(planner, &mut job.output, wanted)?;
    }
    let images = [&job.input, &job.output].into_iter().chain(&job.fusion.operands);
    let mut strides: Vec<_> = images.map(|image| pixel_strides(&image.desc)).collect();
    let sweep = if padding.is_present() { Sweep::whole } else { Sweep::new };
    let sweeps = sweep::joined(job.shape.batch, job.shape.axes.map(|axis| sweep(&axis, job.pass)), &mut strides);

    let choice = cost::choose(target, product, &job, &sweeps, &strides);
    let setup = Setup { job, conversions, product, sweeps, strides };
    let is_wanted =
        |winograd: &Choice| setup.job.algorithm == Algorithm::Winograd || winograd.cycles < 0.9 * choice.cycles;
    if let Some(winograd) = Choice::best(target, &setup).filter(is_wanted) {
        return winograd.plan(setup, planner);
    }
    let Setup { mut job, mut conversions, sweeps, strides, .. } = setup;
    let by_channels = choice.orientation == Orientation::Channels;
    planner.implementation(if by_channels { "brgemm" } else { "brgemm_planar" });
    if by_channels {
        weights::make_vectors(planner, &mut conversions, &mut job.weights, product)?;
        if depthwise::is_single(&job, isa) {
            return depthwise::plan_single(job, conversions, planner);
        }
    } else if !weights::has_scalars(&job.weights.desc) {
        let wanted = MemoryDesc::plain(job.weights.desc.dims(), DataType::F32)?;
        conversions.input(planner, &mut job.weights, wanted)?;
    }

    let parts = target.threads_for(choice.cycles);
    let tile_rows = product.most_rows(isa, choice.columns.div_ceil(isa.lanes()));
    // Output channels as rows share a block of the image in bands whose weights stay in the cache.
    let planar_rows =
        (target.l2_bytes / 4 / (4 * inputs * job.shape.taps()).max(1) / tile_rows).clamp(4, 32) * tile_rows;
    let tile_channels = if by_channels {
        choice.columns
    } else {
        outputs.div_ceil(outputs.div_ceil(planar_rows)).next_multiple_of(tile_rows)
    };
    let mut plan = DensePlan {
        target,
        conversions,
        product,
        orientation: choice.orientation,
        columns: choice.columns,
        tile_channels,
        slab: slab(&job, by_channels),
        job,
        sweeps,
        strides,
        view: View::default(),
        depth: Depth::default(),
        grid: Grid::default(),
        padding,
        staged: Slot::ABSENT,
        partials: Slot::ABSENT,
    };
    plan.divide(choice.cycles, parts, tile_rows);
    if !plan.reads_in_place() {
        plan.staged = planner.scratch_each(parts, plan.view.bytes);
    }
    plan.depth = plan.depth();
    if plan.depth.chunk * plan.depth.block < plan.depth.steps {
        let rows =
            if by_channels { plan.grid.blocks.iter().map(|blocks| blocks.size).product() } else { tile_channels };
        plan.partials = planner.scratch_each(parts, rows * plan.columns.next_multiple_of(isa.lanes()) * 4);
    }
    Ok(Box::new(plan))
}

/// Enough groups to fill cache lines and blocks of the input's channels, and no more.
fn slab(job: &Correlation, by_channels: bool) -> Slab {
    let (groups, channels, input) = (job.shape.groups, job.channels().0, &job.input.desc);
    let least = if by_channels || input.offset_along(1, 1) == 1 { 64 } else { 1 };
    let suits = |&count: &usize| {
        groups.is_multiple_of(count) && count * channels >= least && (count * channels).is_multiple_of(input.block(1))
    };
    Slab { groups: (1..groups.min(1024)).find(suits).unwrap_or(groups), channels }
}

impl DensePlan {
    pub fn by_channels(&self) -> bool {
        self.orientation == Orientation::Channels
    }

    pub fn has_taps(&self) -> bool {
        !self.sweeps.iter().all(|sweep| sweep.has_one_tap() && !sweep.meets_padding())
    }

    pub fn meets_padding(&self) -> bool {
        self.sweeps.iter().any(Sweep::meets_padding)
    }

    /// Whether each chunk of the weights is fetched while the one before it is used. In a network they come from memory,
    /// and the first tile to read them would wait as long as two others compute. This sets the order of the sums, so it
    /// ignores the threads.
    pub fn fetches_weights(&self) -> bool {
        const FEW_PIXELS: usize = 400;
        let pixels: usize = self.sweeps.iter().map(Sweep::positions).product();
        // Taps start again for each chunk, which takes back part of the gain.
        let most = FEW_PIXELS / self.job.shape.taps().min(3);
        let is_large = self.job.weights.desc.size() > self.target.l2_bytes / 2;
        self.by_channels() && outruns_fetching(self.target.isa) && pixels <= most && is_large
    }

    /// Whether tiles may leave out the taps that meet only padding.
    pub fn skips_padding(&self) -> bool {
        self.by_channels() && !self.padding.is_present() && !sweep::is_vast(&self.sweeps)
    }

    fn reads_in_place(&self) -> bool {
        let (image, pack, channels) = (&self.job.input.desc, self.product.pack(), self.slab.channels);
        let blocks = [(image, 1), (&self.job.weights.desc, weights_axis::IN)]
            .map(|(desc, axis)| weights::fixed_block(desc, axis, pack));
        if !self.by_channels() {
            let is_planar = image.data_type() == DataType::F32 && image.block(1) == 1 && self.strides[0][WIDTH] == 1;
            return is_planar && self.sweeps.iter().all(Sweep::is_pointwise) && self.orientation == Orientation::Row;
        }
        let skips_padding = self.skips_padding()
            && image.block(1) == 1
            && image.offset_along(1, 1) == 1
            && channels / pack > SHORT_DEPTH / 2
            && image.data_type().bytes(channels) <= ZEROS.0.len();
        image.data_type() == self.product.left_type()
            && self.job.zero_points.is_none()
            && (!self.meets_padding() || skips_padding)
            && (pack == 1 || image.offset_along(1, 1) == 1 && channels.is_multiple_of(pack) && image.block(1).is_multiple_of(pack) == (image.block(1) > 1))
            && (self.job.shape.groups == 1 || channels.is_multiple_of(image.block(1)))
            && !matches!(blocks, [Some(image), Some(weights)] if image != weights)
            // A plane a step is a cache line and a page a step.
            && (channels <= 16 || image.offset_along(1, 1) == 1)
    }

    fn staged_view(&self, sizes: Pixel<usize>) -> View {
        let (sweeps, is_plane) = (&self.sweeps, self.orientation == Orientation::Plane);
        if self.by_channels() {
            return View::by_group(sweeps, sizes, self.slab, self.product.left_type(), self.product.pack());
        }
        let mut unfold = [false; PIXEL_AXES];
        unfold[WIDTH] = is_plane || sweeps[WIDTH].stride > 1;
        unfold[HEIGHT] = is_plane && sweeps[HEIGHT].stride > 1;
        View::by_channel(sweeps, sizes, self.slab, unfold)
    }

    /// Chooses the blocks of the image and each thread's share of them.
    fn divide(&mut self, cycles: f64, parts: usize, tile_rows: usize) {
        let (job, target) = (&self.job, self.target);
        let slabs = job.shape.groups / self.slab.groups;
        let tiles = self.slab.groups * job.channels().1.div_ceil(self.tile_channels);
        let (image_bytes, weights_bytes) = (job.input.desc.size(), job.weights.desc.size());
        // Threads that split the channels all read the image, and threads that split the image all read the weights.
        let (outputs, width) = (job.channels().1, self.tile_channels);
        let cost = |bands: usize, imbalance: f64| {
            let bytes = (weights_bytes / bands.min(parts)) as f64 + (2 * image_bytes / parts) as f64 * bands as f64;
            bytes / bandwidth::LAST_CACHE + cycles * imbalance / parts as f64
        };
        let whole_tiles = |bands: usize| {
            let widest = tiles.div_ceil(bands) as f64 * width.min(outputs) as f64 / (self.slab.groups * outputs) as f64;
            cost(bands, widest.min(1.0) * bands as f64)
        };
        let bands = Grid::best_bands(parts, tiles, whole_tiles);
        // With a band for each tile, a thread's share may end in the middle of one.
        let bands = if tiles > parts && cost(tiles, 1.03) < whole_tiles(bands) { tiles } else { bands };

        // Each block reads its band of weights again, which costs nothing only while they stay in the cache.
        let weights_stay = weights_bytes / slabs / bands <= target.l2_bytes / 2;
        let room = match (weights_stay, self.has_taps()) {
            (true, false) => target.l1_bytes,
            (true, true) => target.l2_bytes / 4,
            (false, _) => target.l2_bytes * if self.by_channels() { 8 } else { 1 } / 2,
        };
        let granule = match self.orientation {
            Orientation::Channels if self.sweeps[WIDTH].positions() < 40 * tile_rows => 1,
            Orientation::Channels => 8 * tile_rows,
            Orientation::Row if self.has_taps() => self.columns,
            Orientation::Row => 8 * self.columns,
            Orientation::Plane => self.sweeps[WIDTH].positions(),
        };
        let fits = |sizes: Pixel<usize>| {
            sizes.iter().product::<usize>() <= MOST_PIXELS && self.staged_view(sizes).bytes <= room
        };
        let sizes = sweep::block_sizes(&self.sweeps, granule, 3, fits);
        self.grid = Grid::balanced(&self.sweeps, sizes, [slabs, tiles, bands], [outputs, width], parts, |_, tries| {
            tries * if weights_stay { 0.005 } else { 0.05 }
        })
        .0;
        self.view = match self.reads_in_place() {
            true => View::in_place(self.strides[0], self.product.left_type()),
            false => self.staged_view(self.grid.sizes()),
        };
    }

    fn depth(&self) -> Depth {
        let (image, weights, pack) = (&self.job.input.desc, &self.job.weights.desc, self.product.pack());
        let (in_place, steps) = (!self.staged.is_present(), self.slab.channels.div_ceil(pack));
        let fixed = weights::fixed_block(weights, weights_axis::IN, pack)
            .or(weights::fixed_block(image, 1, pack).filter(|_| in_place));
        let block = fixed.unwrap_or(unrolled(steps));
        let mut depth = Depth {
            steps,
            block,
            chunk: usize::MAX / block,
            weights: weights::walk(weights, weights_axis::IN, pack, block),
            ..Depth::default()
        };
        depth.image =
            if in_place { weights::walk(image, 1, pack, block) } else { Walk::even(self.view.channel * pack, block) };

        let taps = &self.sweeps[WIDTH].phases[0];
        let follows = |(number, tap): (usize, &sweep::SweepTap)| {
            self.view.tap(&self.sweeps, WIDTH, tap.offset) == number * steps * depth.image.step
                && weights.data_type().bytes(weights.offset_along(weights_axis::WIDTH, tap.index))
                    == number * steps * depth.weights.step
        };
        if fixed.is_none()
            && !(in_place && self.meets_padding())
            && self.sweeps[WIDTH].period == 1
            && (1..=SHORT_DEPTH).contains(&(steps * taps.len()))
            && taps.iter().enumerate().all(follows)
        {
            let (steps, block) = (steps * taps.len(), unrolled(steps * taps.len()));
            let [image, weights] = [depth.image, depth.weights].map(|walk| Walk::even(walk.step, block));
            return Depth { steps, block, chunk: steps, image, weights, holds_width: true };
        }

        // The vectors of a chunk are read again for every tile of rows.
        let most_taps =
            self.sweeps.iter().map(|sweep| sweep.phases.iter().map(Vec::len).max().unwrap_or(0)).product::<usize>();
        let lane_bytes = if self.by_channels() { weights.data_type().bytes(pack) } else { size_of::<f32>() };
        let block_bytes = (block * most_taps * self.columns * lane_bytes).max(1);
        // With the taps inside its blocks, as in `OIhw16i16o`, a long chunk is read in pieces that defeat prefetching.
        let is_scattered = most_taps > 1 && depth.weights.block > block * depth.weights.step;
        let room = match self.by_channels() {
            true if is_scattered && weights.size() > self.target.l2_bytes => self.target.l1_bytes * 3 / 4,
            true if self.fetches_weights() => self.target.l2_bytes / if most_taps > 1 { 4 } else { 8 },
            true => self.target.l2_bytes,
            false => self.target.l2_bytes / 4,
        };
        let blocks = steps.div_ceil(block).max(1);
        depth.chunk = blocks.div_ceil((blocks * block_bytes).div_ceil(room));
        if !self.by_channels()
            && most_taps > 1
            && weights.blocks().is_empty()
            && weights.strides()[weights_axis::IN] > 1
        {
            // Every tap reads the same lines of plain weights, which must last from one to the next.
            let lasting = self.target.l1_bytes / 4 / (MAX_ROWS * depth.weights.block).max(1);
            depth.chunk = depth.chunk.min(blocks.div_ceil(blocks.div_ceil(lasting.max(1))));
        }
        depth
    }
}
