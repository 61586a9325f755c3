//! How a correlation is cut into blocks that fit the caches, and shared between threads.

use std::ops::Range;

use super::cost::{self, Orientation};
use super::staging::{Slab, View, can_stage};
use super::sweep::{self, Blocks, HEIGHT, PIXEL_AXES, Pixel, Sweep, WIDTH, digits, has_pixel_strides, pixel_strides};
use super::weights;
use crate::error::Result;
use crate::kernel::gemm::{Product, Walk, unrolled};
use crate::memory::{DataType, MemoryDesc};
use crate::primitive::conversion::Conversions;
use crate::primitive::convolution::{Correlation, weights_axis};
use crate::primitive::{Plan, Planner, Slot};
use crate::runtime::{Target, share};

/// The most pixels in a block, which bounds its tables.
const MOST_PIXELS: usize = 2048;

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

/// Work is numbered by band of channel tiles, then by block of the image, then by tile within the band.
#[derive(Clone, Debug)]
pub struct Grid {
    pub blocks: Pixel<Blocks>,
    pub slabs: usize,
    /// Channel tiles in a slab.
    pub tiles: usize,
    pub bands: usize,
}

/// Some channel tiles of one block of one slab.
pub struct Piece {
    pub slab: usize,
    pub block: Pixel<usize>,
    pub tiles: Range<usize>,
}

impl Grid {
    fn counts(&self) -> [usize; 5] {
        let [batch, depth, height, width] = self.blocks.map(|blocks| blocks.count);
        [batch, self.slabs, depth, height, width]
    }

    fn blocks(&self) -> usize {
        self.counts().iter().product()
    }

    /// The piece that starts at `unit`, and ends with its block or at `end`.
    pub fn piece(&self, unit: usize, end: usize) -> Piece {
        let blocks = self.blocks();
        let mut bands = (0..self.bands).map(|band| share(self.tiles, self.bands, band));
        let band = bands.find(|band| unit < band.end * blocks).unwrap_or(0..self.tiles);
        let within = unit - band.start * blocks;
        let [batch, slab, depth, height, width] = digits(within / band.len(), self.counts());
        let first = band.start + within % band.len();
        Piece { slab, block: [batch, depth, height, width], tiles: first..band.end.min(first + end - unit) }
    }

    /// The share of all work that comes before `unit`, as blocks differ in size.
    fn share_before(&self, unit: usize) -> f64 {
        let piece = self.piece(unit, usize::MAX / 2);
        let band =
            (0..self.bands).map(|band| share(self.tiles, self.bands, band)).find(|band| band.end == piece.tiles.end);
        let band = band.unwrap_or(0..self.tiles);
        let pixel = |axis: usize| (self.blocks[axis].range(piece.block[axis]), self.blocks[axis].positions);
        let tile = piece.tiles.start - band.start;
        let levels = [
            (band.clone(), self.tiles),
            pixel(0),
            (piece.slab..piece.slab + 1, self.slabs),
            pixel(1),
            pixel(2),
            pixel(3),
            (tile..tile, band.len()),
        ];
        levels
            .iter()
            .rev()
            .fold(0.0, |inner, (range, total)| (range.start as f64 + inner * range.len() as f64) / *total as f64)
    }

    /// Where each of `parts` equal shares starts, and then the end; and the longest share.
    fn cuts(&self, parts: usize) -> (Vec<usize>, f64) {
        let units = self.blocks() * self.tiles;
        let before = |unit: usize| if unit == units { 1.0 } else { self.share_before(unit) };
        let cut = |part: usize| {
            let (wanted, mut low, mut high) = (part as f64 / parts as f64, 0, units);
            while high - low > 1 {
                let middle = low.midpoint(high);
                *(if before(middle) < wanted { &mut low } else { &mut high }) = middle;
            }
            if wanted - before(low) < before(high) - wanted { low } else { high }
        };
        let cuts: Vec<usize> = [0].into_iter().chain((1..parts).map(cut)).chain([units]).collect();
        let longest = cuts.windows(2).map(|pair| before(pair[1]) - before(pair[0])).fold(0.0, f64::max);
        (cuts, longest)
    }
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
    pub cuts: Vec<usize>,
    /// Absent if the image is read in place.
    pub staged: Slot,
    pub partials: Slot,
}

pub fn plan(mut job: Correlation, planner: &mut Planner) -> Result<Box<dyn Plan>> {
    let (target, isa) = (planner.target, planner.target.isa);
    let (product, (inputs, outputs)) = (super::product(&job, isa), job.channels());
    let mut conversions = Conversions::default();
    if !can_stage(&job.input.desc, job.shape.groups, inputs, product.pack()) {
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
    let sweeps = sweep::joined(job.shape.batch, job.shape.axes.map(|axis| Sweep::new(&axis, job.pass)), &mut strides);

    let choice = cost::choose(isa, product, &job, &sweeps, &strides);
    let by_channels = choice.orientation == Orientation::Channels;
    planner.implementation(if by_channels { "brgemm" } else { "brgemm_planar" });
    let given = &job.weights.desc;
    if !(if by_channels { weights::has_vectors(given, isa, product) } else { weights::has_scalars(given) }) {
        let layout = weights::packed_layout(isa, product, outputs);
        let data_type = if by_channels { weights::vector_type(isa, given.data_type()) } else { DataType::F32 };
        let wanted = MemoryDesc::with_order(given.dims(), data_type, &layout.order, &layout.blocks)?;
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
    let whole = Grid {
        blocks: sweeps.each_ref().map(|sweep| Blocks::new(sweep, sweep.positions())),
        slabs: 1,
        tiles: 1,
        bands: 1,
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
        grid: whole,
        cuts: Vec::new(),
        staged: Slot::ABSENT,
        partials: Slot::ABSENT,
    };
    plan.divide(parts, tile_rows);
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

    fn reads_in_place(&self) -> bool {
        let (image, pack, channels) = (&self.job.input.desc, self.product.pack(), self.slab.channels);
        let blocks = [(image, 1), (&self.job.weights.desc, weights_axis::IN)]
            .map(|(desc, axis)| weights::fixed_block(desc, axis, pack));
        self.by_channels()
            && image.data_type() == self.product.left_type()
            && self.job.zero_points.is_none()
            && !self.sweeps.iter().any(Sweep::meets_padding)
            && (pack == 1 || image.offset_along(1, 1) == 1 && channels.is_multiple_of(pack) && image.block(1).is_multiple_of(pack) == (image.block(1) > 1))
            && (self.job.shape.groups == 1 || channels.is_multiple_of(image.block(1)))
            && !matches!(blocks, [Some(image), Some(weights)] if image != weights)
            // A plane a step is a cache line and a page a step.
            && (channels <= 16 || image.offset_along(1, 1) == 1)
    }

    fn staged_view(&self, sizes: Pixel<usize>) -> View {
        let (sweeps, is_plane) = (&self.sweeps, self.orientation == Orientation::Plane);
        if self.by_channels() {
            return View::by_pixel(sweeps, sizes, self.slab, self.product.left_type(), self.product.pack());
        }
        let mut unfold = [false; PIXEL_AXES];
        unfold[WIDTH] = is_plane || sweeps[WIDTH].stride > 1;
        unfold[HEIGHT] = is_plane && sweeps[HEIGHT].stride > 1;
        View::by_channel(sweeps, sizes, self.slab, unfold)
    }

    /// Chooses the blocks of the image and each thread's share of them.
    fn divide(&mut self, parts: usize, tile_rows: usize) {
        let (job, target) = (&self.job, self.target);
        let slabs = job.shape.groups / self.slab.groups;
        let tiles = self.slab.groups * job.channels().1.div_ceil(self.tile_channels);
        let (image_bytes, weights_bytes) = (job.input.desc.size(), job.weights.desc.size());
        // Threads that split the channels all read the image, and threads that split the image all read the weights.
        let traffic = |&bands: &usize| weights_bytes / bands + 2 * image_bytes / (parts / bands);
        let bands =
            (1..=parts.min(tiles)).filter(|&bands| parts.is_multiple_of(bands)).min_by_key(traffic).unwrap_or(1);

        // Each block reads its band of weights again, which costs nothing only while they stay in the cache.
        let weights_stay = weights_bytes / slabs / bands <= target.l2_bytes / 2;
        let room = match (weights_stay, self.has_taps()) {
            (true, false) => target.l1_bytes * tune("A", 4) / 8,
            (true, true) => target.l2_bytes * tune("B", 4) / 16,
            (false, _) => target.l2_bytes * tune("C", 8) / 16,
        };
        let granule = match self.orientation {
            Orientation::Channels => tune("G", 8) * tile_rows,
            Orientation::Row => 4 * self.columns,
            Orientation::Plane => self.sweeps[WIDTH].positions(),
        };
        let fits = |sizes: Pixel<usize>| {
            sizes.iter().product::<usize>() <= MOST_PIXELS && self.staged_view(sizes).bytes <= room
        };
        let (mut least, mut chosen, mut tries) = (f64::INFINITY, None, 0);
        for sizes in sweep::block_sizes(&self.sweeps, granule, fits) {
            let blocks = std::array::from_fn(|axis| Blocks::new(&self.sweeps[axis], sizes[axis]));
            let grid = Grid { blocks, slabs, tiles, bands };
            let (cuts, longest) = grid.cuts(parts);
            // Smaller blocks share out more evenly, but each has its overheads.
            let time = longest * parts as f64 + 0.005 * tries as f64;
            tries += usize::from(grid.blocks() * tiles >= 2 * parts);
            if time < least {
                (least, chosen) = (time, Some((grid, cuts)));
            }
            if least < 1.005 + 0.005 * tries as f64 || tries > 6 {
                break;
            }
        }
        (self.grid, self.cuts) = chosen.expect("some block size is offered");
        self.view = match self.reads_in_place() {
            true => View::in_place(self.strides[0], self.product.left_type()),
            false => self.staged_view(self.grid.blocks.map(|blocks| blocks.size)),
        };
    }

    fn depth(&self) -> Depth {
        /// The most steps to unroll to spare a loop.
        const LONGEST_BLOCK: usize = 28;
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
            && self.sweeps[WIDTH].period == 1
            && (1..=LONGEST_BLOCK).contains(&(steps * taps.len()))
            && taps.iter().enumerate().all(follows)
        {
            return Depth {
                steps: steps * taps.len(),
                block: steps * taps.len(),
                chunk: 1,
                holds_width: true,
                ..depth
            };
        }

        // The vectors of a chunk are read again for every tile of rows.
        let most_taps =
            self.sweeps.iter().map(|sweep| sweep.phases.iter().map(Vec::len).max().unwrap_or(0)).product::<usize>();
        let lane_bytes = if self.by_channels() { weights.data_type().bytes(pack) } else { size_of::<f32>() };
        let block_bytes = (block * most_taps * self.columns * lane_bytes).max(1);
        let (blocks, room) = (steps.div_ceil(block).max(1), self.target.l1_bytes * tune("D", 32) / 8);
        depth.chunk = blocks.div_ceil((blocks * block_bytes).div_ceil(room));
        depth
    }
}

pub fn tune(name: &str, default: usize) -> usize {
    std::env::var(format!("TUNE_{name}")).map_or(default, |value| value.parse().unwrap())
}
