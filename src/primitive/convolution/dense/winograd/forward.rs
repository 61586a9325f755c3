//! A correlation by Winograd's method.
//!
//! A thread takes a block of tiles to the points. For each panel of output channels it then takes the weights to the
//! points, multiplies, and interpolates the products into the output. The weights keep their ordinary layout, so they
//! take no more room than for the direct method and suit both.

use std::ops::Range;

use super::tiler::images;
use super::{Filter, Scheme, Tiler, evenly, transposed};
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::gemm::{Call, Gemm, Product, RowRun, Stream, Tiles, Walk, unrolled};
use crate::kernel::transform::{Access, Transform};
use crate::memory::{DataType, Float, MemoryDesc};
use crate::primitive::convolution::dense::cost::tiled_cycles;
use crate::primitive::convolution::dense::grid::{Grid, Piece};
use crate::primitive::convolution::dense::plan::Setup;
use crate::primitive::convolution::dense::program::{Invocation, channel_offset};
use crate::primitive::convolution::dense::staging::{Slab, Source, Stager, View, odd_lines};
use crate::primitive::convolution::dense::sweep::{self, HEIGHT, Pixel, Sweep, WIDTH, combinations, dot, locate};
use crate::primitive::convolution::dense::weights;
use crate::primitive::convolution::{Correlation, weights_axis};
use crate::primitive::{Execution, Operation, Plan, Planner, Slot};
use crate::runtime::{Isa, Target, parallel};

/// Along an axis, up to so many, a saving on the last one repays more kernels.
const FEW_TILES: usize = 6;
/// The most tiles in a block. Small blocks stay in the cache, but each reads the weights again.
const BLOCK_TILES: usize = 64;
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
        let widest = isa.registers() / 8 * isa.lanes();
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
                2 * tiles <= BLOCK_TILES && 9 * inputs * columns * F32 > target.l2_bytes / 2 && columns == 64;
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
            Self { scheme, columns, cycles }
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
        // Threads that split the channels all transform the image, and those that split the image the weights.
        let (tiles, groups) = (scheme.tiles(&setup.sweeps), setup.job.shape.groups);
        let repeated = |bands: usize| {
            let blocks = (tiles * groups).div_ceil(BLOCK_TILES).max(parts / bands);
            (bands * tiles * groups) as f64 * scheme.transform_cycles()
                + (2 * blocks * scheme.points() * outputs) as f64
        };
        let bands = Grid::best_bands(parts, panels, repeated);
        let sizes = sweep::block_sizes(&sweeps, 1, 0, |sizes| sizes.iter().product::<usize>() <= BLOCK_TILES);
        let grid = Grid::balanced(&sweeps, sizes, [groups, panels, bands], parts, 0.02);

        let (sizes, points) = (grid.sizes(), scheme.points());
        let staged = View::by_pixel(&sweeps, sizes, Slab { groups: 1, channels: inputs }, DataType::F32, 1);
        let image = View::by_point(sizes, Slab { groups: 1, channels: inputs.next_multiple_of(isa.lanes()) }, points);
        let products = View::by_point(sizes, Slab { groups: 1, channels: columns }, points);
        let point_bytes = odd_lines(inputs * columns * F32);
        // Transformed weights are kept for the next block only while they stay near the core.
        let keeps_weights = groups == 1
            && panels.is_multiple_of(bands)
            && grid.blocks() * bands > parts
            && panels / bands * points * point_bytes <= target.l2_bytes * 8;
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

/// The kernels for a number of like vectors in a panel.
struct Strip {
    first_column: usize,
    vectors: usize,
    /// For each row of points, which is multiplied before the next is made so that it is still in the cache.
    weights: Vec<Kernel>,
    /// By whether the tile is cut short in height, and in width.
    outputs: [[Option<Kernel>; 2]; 2],
}

/// The kernels for a panel of one width.
struct Panel {
    strips: Vec<Strip>,
    /// For each class of block; by whether the point is infinity along the height, and along the width.
    products: Vec<[[Vec<Invocation>; 2]; 2]>,
}

impl WinogradPlan {
    /// Outputs that the last tile along the height, and along the width, has if it is cut short.
    fn remainders(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.setup.sweeps[HEIGHT + axis].outputs % self.choice.scheme.0[axis].outputs)
    }

    /// Orders what goes with the rows, the columns and the vectors of a block as the loops that write it.
    fn in_output_order(&self, mut loops: [usize; 3]) -> [usize; 3] {
        // Stepping along the channels, the processor would fetch on into those of another thread.
        loops.rotate_right(usize::from(self.grid.bands > 1));
        loops
    }

    /// `factors` make one row of points from the rows of the kernel.
    fn weights_kernel(&self, lanes: usize, factors: &[Float]) -> Result<Kernel> {
        let (Choice { scheme, columns, .. }, weights) = (self.choice, &self.setup.job.weights.desc);
        let taps = |axis: usize| {
            let taps = self.setup.sweeps[axis].phases[0].iter();
            taps.map(move |tap| weights.offset_along(weights_axis::IN + axis, tap.index))
        };
        let (factors, rows) = factors.iter().zip(taps(HEIGHT)).filter(|(factor, _)| factor.0 != 0.0).unzip();
        let steps = [(weights_axis::IN, 1), (weights_axis::OUT, self.isa.lanes())]
            .map(|(axis, by)| weights.offset_along(axis, by));
        let access = |data_type, places, [input, vector]: [usize; 2]| Access {
            data_type,
            places,
            lanes: evenly(lanes, 1),
            steps: [0, input, vector],
        };
        let tensors = vec![
            access(DataType::F32, scheme.places(self.point_bytes / F32), [columns, self.isa.lanes()]),
            access(weights.data_type(), [rows, taps(WIDTH).collect()], steps),
        ];
        let matrices = [vec![factors], scheme.0[1].of_weights()];
        Kernel::new(self.isa, &Transform::new(matrices, tensors))
    }

    /// `size` is that of the part of the tile that lies inside the image.
    fn output_kernel(&self, lanes: usize, size: [usize; 2]) -> Result<Kernel> {
        let (Setup { job, strides, .. }, scheme, products) = (&self.setup, self.choice.scheme, &self.views[2]);
        let access = |(stream, strides): (&MemoryDesc, &Pixel<usize>)| Access {
            data_type: stream.data_type(),
            places: [0, 1].map(|axis| evenly(size[axis], strides[HEIGHT + axis])),
            lanes: (0..lanes).map(|lane| channel_offset(stream, lane)).collect(),
            steps: [
                strides[HEIGHT] * scheme.0[0].outputs,
                strides[WIDTH] * scheme.0[1].outputs,
                channel_offset(stream, self.isa.lanes()),
            ],
        };
        let mut tensors: Vec<Access> =
            job.streams().map(|stream| &stream.desc).zip(&strides[1..]).map(access).collect();
        let steps = [products.pitch[HEIGHT] / F32, products.pitch[WIDTH] / F32, self.isa.lanes()];
        let places = scheme.places(products.point / F32);
        tensors.insert(1, Access { data_type: DataType::F32, places, lanes: evenly(lanes, 1), steps });
        tensors.iter_mut().for_each(|tensor| tensor.steps = self.in_output_order(tensor.steps));
        let matrices = [0, 1].map(|axis| transposed(scheme.0[axis].of_outputs())[..size[axis]].to_vec());
        Kernel::new(self.isa, &Transform { matrices, epilogue: job.fusion.epilogue.clone(), tensors })
    }

    fn strip(&self, first_column: usize, vectors: usize, lanes: usize) -> Result<Strip> {
        let sizes = [self.choice.scheme.0.map(|filter| filter.outputs), self.remainders()];
        let output = |height: usize, width: usize| {
            let size = [sizes[height][0], sizes[width][1]];
            (!size.contains(&0)).then(|| self.output_kernel(lanes, size)).transpose()
        };
        let outputs = [[output(0, 0)?, output(0, 1)?], [output(1, 0)?, output(1, 1)?]];
        let weights =
            self.choice.scheme.0[0].of_weights().into_iter().map(|factors| self.weights_kernel(lanes, &factors));
        Ok(Strip { first_column, vectors, weights: weights.collect::<Result<_>>()?, outputs })
    }

    /// The point at infinity adds only to a tile's last output, so a tile that is cut short does without it.
    fn products(&self, block: Pixel<&Range<usize>>, columns: usize, is_infinite: [bool; 2]) -> Result<Vec<Invocation>> {
        let ([_, image, products], inputs) = (&self.views, self.setup.job.channels().0);
        let mut tiles = block.map(|range| (0..range.len()).collect::<Vec<_>>());
        for axis in [HEIGHT, WIDTH].into_iter().filter(|axis| is_infinite[axis - HEIGHT]) {
            let (count, is_short) = (self.sweeps[axis].positions(), self.remainders()[axis - HEIGHT] > 0);
            tiles[axis].pop_if(|_| is_short && block[axis].end == count && count <= FEW_TILES);
        }
        let row = |tile: Pixel<&usize>| {
            let tile = tile.map(|&index| index);
            [dot(tile, image.pitch) as isize, (dot(tile, products.pitch) / F32) as isize]
        };
        let (vectors, steps) = (columns.div_ceil(self.isa.lanes()), unrolled(inputs));
        let runs = RowRun::join(combinations(&tiles).map(row), ());
        let tables = Tiles::cover(&runs, Product::Float.most_rows(self.isa, vectors), |(), ()| (), |()| Vec::new());
        let columns = columns.next_multiple_of(weights::lanes_for(self.isa, columns));
        let stream = Stream { data_type: DataType::F32, row_map: Some(1), columns: evenly(columns, 1) };
        let gemm = Gemm {
            columns,
            block: steps,
            left: Walk::even(F32, steps),
            right: Walk::even(self.choice.columns * F32, steps),
            right_type: DataType::F32,
            right_vectors: evenly(vectors, self.isa.lanes() * F32),
            right_is_padded: true,
            has_tail: !inputs.is_multiple_of(steps),
            streams: vec![stream],
            ..Gemm::default()
        };
        Invocation::all(self.isa, gemm, tables)
    }

    fn panel(&self, columns: usize) -> Result<Panel> {
        let (lanes, examples) = (self.isa.lanes(), self.grid.blocks.map(|blocks| blocks.examples()));
        let strips = [(0, columns / lanes, lanes), (columns / lanes * lanes, 1, columns % lanes)];
        let strips = strips.into_iter().filter(|strip| strip.1 * strip.2 > 0);
        let products = |block| {
            let of = |height, width| self.products(block, columns, [height, width]);
            Ok([[of(false, false)?, of(false, true)?], [of(true, false)?, of(true, true)?]])
        };
        Ok(Panel {
            strips: strips.map(|(first, vectors, lanes)| self.strip(first, vectors, lanes)).collect::<Result<_>>()?,
            products: combinations(&examples).map(products).collect::<Result<_>>()?,
        })
    }
}

struct Winograd {
    plan: WinogradPlan,
    stager: Stager,
    tiler: Tiler,
    /// A whole one, then perhaps a narrower last one.
    panels: Vec<Panel>,
}

impl Plan for WinogradPlan {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let (Choice { scheme, columns, .. }, job) = (self.choice, &self.setup.job);
        let ((inputs, outputs), [staged, image, _]) = (job.channels(), &self.views);
        let slab = Slab { groups: 1, channels: inputs };
        let source =
            Source { image: &job.input.desc, strides: self.setup.strides[0], zero_points: None, slab, twin: None };
        let widths = [columns.min(outputs), outputs % columns.min(outputs)].into_iter().filter(|&width| width > 0);
        Ok(Box::new(Winograd {
            plan: self.clone(),
            stager: Stager::new(self.isa, &source, &self.sweeps, self.grid.sizes(), staged, DataType::F32)?,
            tiler: Tiler::new(
                self.isa,
                (scheme, scheme.0.map(Filter::of_inputs)),
                &self.sweeps,
                [image, staged],
                inputs,
            )?,
            panels: widths.map(|width| self.panel(width)).collect::<Result<_>>()?,
        }))
    }
}

/// What a part's scratch memory holds.
#[derive(Default)]
struct Held {
    block_class: Option<usize>,
    /// The panels whose transformed weights are kept, each in the place of its number modulo the band's size.
    panels: [Option<usize>; 32],
}

impl Operation for Winograd {
    fn execute(&self, run: &Execution) -> Result<()> {
        self.plan.setup.conversions.around(run, || {
            parallel(self.plan.grid.parts(), |part| {
                let (mut call, mut held) = (Call::default(), Held::default());
                for piece in self.plan.grid.pieces(part) {
                    // SAFETY: the plan placed every piece inside its tensors, and pieces write distinct outputs.
                    unsafe { self.compute(run, part, &piece, &mut call, &mut held) };
                }
            });
            Ok(())
        })
    }
}

impl Winograd {
    /// # Safety
    /// `piece` is of this plan, and no other thread uses `part`'s scratch memory, which `held` describes.
    unsafe fn compute(&self, run: &Execution, part: usize, piece: &Piece, call: &mut Call, held: &mut Held) {
        let (plan, job): (_, &Correlation) = (&self.plan, &self.plan.setup.job);
        let ((inputs, outputs), columns) = (job.channels(), plan.choice.columns);
        let [staged, image, transformed, products] = plan.scratch.map(|slot| run.part(slot, part));
        let (block, class) = locate(&plan.grid.blocks, piece.block);
        let source = job.input.at(run, job.input.desc.offset_along(1, piece.slab * inputs));
        // SAFETY: the scratch memory was sized from the views.
        unsafe {
            self.stager.fill(
                &block,
                [staged, source, std::ptr::null_mut()],
                (held.block_class.replace(class) != Some(class)).then_some(0),
            );
            self.tiler.run(&block, [image, staged]);
        }
        let (points, [_, image_view, products_view]) = (plan.choice.scheme.points(), &plan.views);
        call.depth = inputs;
        let [rows, row_points] = plan.choice.scheme.0.map(Filter::points);
        let panel =
            |index: usize| &self.panels[if (index + 1) * columns > outputs { self.panels.len() - 1 } else { 0 }];
        for start in piece.tiles.clone().step_by(plan.span) {
            let span = start..piece.tiles.end.min(start + plan.span);
            let products = |index: usize| products.wrapping_add((index - start) * products_view.bytes);
            for row in 0..rows {
                for index in span.clone() {
                    let place = index % (plan.grid.tiles / plan.grid.bands);
                    let first_point = if plan.keeps_weights { place * points + row * row_points } else { 0 };
                    let is_kept = plan.keeps_weights && held.panels.get(place) == Some(&Some(index));
                    let right = transformed.wrapping_add(first_point * plan.point_bytes);
                    for strip in panel(index).strips.iter().filter(|_| !is_kept) {
                        let position = [piece.slab, index * columns + strip.first_column];
                        let offset = (0..2).map(|axis| job.weights.desc.offset_along(axis, position[axis])).sum();
                        let tensors = [right.wrapping_add(strip.first_column * F32), job.weights.at(run, offset)];
                        // SAFETY: the strip lies inside the weights, and the row of points inside the scratch memory.
                        unsafe { Transform::run(&strip.weights[row], [1, inputs, strip.vectors], tensors) };
                    }
                    for (column, point) in (row * row_points..).take(row_points).enumerate() {
                        call.left = image.wrapping_add(point * image_view.point);
                        call.right = right.wrapping_add(column * plan.point_bytes);
                        call.streams[0] = products(index).wrapping_add(point * products_view.point);
                        let is_last = [row + 1 == rows, column + 1 == row_points].map(usize::from);
                        // SAFETY: the tables were built for this class of block.
                        unsafe { Invocation::run_all(&panel(index).products[class][is_last[0]][is_last[1]], call) };
                    }
                }
            }
            for index in span {
                if let Some(held) = held.panels.get_mut(index % (plan.grid.tiles / plan.grid.bands)) {
                    *held = Some(index);
                }
                for strip in &panel(index).strips {
                    let channel = piece.slab * outputs + index * columns + strip.first_column;
                    // SAFETY: the products of this block and panel were just made.
                    unsafe {
                        self.interpolate(
                            run,
                            &block,
                            strip,
                            channel,
                            products(index).wrapping_add(strip.first_column * F32),
                        )
                    };
                }
            }
        }
    }

    /// # Safety
    /// `products` holds the strip's for `block`, whose outputs from `channel` on no other thread writes.
    unsafe fn interpolate(
        &self,
        run: &Execution,
        block: &Pixel<Range<usize>>,
        strip: &Strip,
        channel: usize,
        products: *mut u8,
    ) {
        let (plan, Setup { job, strides, sweeps, .. }) = (&self.plan, &self.plan.setup);
        let sizes = [1, 1, plan.choice.scheme.0[0].outputs, plan.choice.scheme.0[1].outputs];
        // The whole tiles, and the one that is cut short.
        let [rows, columns] = [HEIGHT, WIDTH].map(|axis| {
            let whole = block[axis].end.min(sweeps[axis].outputs / sizes[axis]) - block[axis].start;
            [0..whole, whole..block[axis].len()]
        });
        for (rows, kernels) in rows.iter().zip(&strip.outputs).filter(|(rows, _)| !rows.is_empty()) {
            for (columns, kernel) in columns.iter().zip(kernels).filter(|(columns, _)| !columns.is_empty()) {
                let Some(kernel) = kernel else { continue };
                for [batch, depth, ..] in images(block) {
                    let tile = [batch, depth, rows.start, columns.start];
                    let pixel = std::array::from_fn(|axis| (block[axis].start + tile[axis]) * sizes[axis]);
                    let mut streams = job.streams().zip(&strides[1..]).map(|(stream, &strides)| {
                        stream.at(run, dot(pixel, strides) + channel_offset(&stream.desc, channel))
                    });
                    let first = [streams.next(), Some(products.wrapping_add(dot(tile, plan.views[2].pitch)))];
                    let tensors = first.into_iter().flatten().chain(streams);
                    // SAFETY: the caller's contract; the kernel writes only the part of each tile inside the image.
                    unsafe {
                        Transform::run(
                            kernel,
                            plan.in_output_order([rows.len(), columns.len(), strip.vectors]),
                            tensors,
                        )
                    };
                }
            }
        }
    }
}
