//! Chooses the shape of the register tile, and which way round the GEMM runs, by estimated cycles.

use super::plan::MOST_PIXELS;
use super::sweep::{HEIGHT, Pixel, Sweep, WIDTH};
use super::weights::{self, lanes_for};
use crate::kernel::gemm::{CALL_CYCLES, Product, TILE_CYCLES, Tiles};
use crate::primitive::convolution::{Correlation, depthwise, weights_axis};
use crate::runtime::{Isa, Target};

/// Cycles for each weight that must be converted before the kernel can read it.
const CONVERSION_CYCLES: f64 = 1.0;
const MOST_VECTORS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Orientation {
    /// Rows are pixels, and vectors run along the output channels.
    Channels,
    /// Rows are output channels, and vectors run along a row of pixels.
    Row,
    /// As `Row`, but the image is unfolded so that vectors run on into the next row.
    Plane,
}

#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub orientation: Orientation,
    /// In a full tile.
    pub columns: usize,
    /// Of the whole job, on one core.
    pub cycles: f64,
}

/// Cycles for the depth of `rows` by `columns` sums in tiles of `tile` columns, and how many vectors of sums they are.
pub fn tiled_cycles(isa: Isa, product: Product, [rows, columns, tile]: [usize; 3], steps: f64) -> (f64, f64) {
    let (mut cycles, mut sums) = (0.0, 0.0);
    for (width, repeats) in [(tile, columns / tile), (columns % tile, 1)].into_iter().filter(|part| part.0 > 0) {
        let vectors = width.div_ceil(isa.lanes());
        let each = |(height, tiles): (usize, usize)| {
            tiles as f64 * (steps * product.step_cycles(height, vectors) + TILE_CYCLES)
        };
        cycles += repeats as f64
            * (Tiles::heights(rows, product.most_rows(isa, vectors)).map(each).iter().sum::<f64>() + CALL_CYCLES);
        sums += (repeats * vectors * rows) as f64;
    }
    (cycles, sums)
}

/// The widths of tile that are worth a look for `columns` columns.
pub fn tile_widths(isa: Isa, columns: usize) -> impl Iterator<Item = usize> {
    (1..=columns.div_ceil(isa.lanes()).min(MOST_VECTORS)).map(move |vectors| columns.min(vectors * isa.lanes()))
}

/// `strides` are the pixel strides of the input, the output and the epilogue's operands.
pub fn choose(
    Target { isa, l2_bytes, .. }: Target,
    product: Product,
    job: &Correlation,
    sweeps: &Pixel<Sweep>,
    strides: &[Pixel<usize>],
) -> Choice {
    let (inputs, outputs) = job.channels();
    let (groups, lanes) = (job.shape.groups as f64, isa.lanes() as f64);
    let product_of = |value: &dyn Fn(&Sweep) -> f64| sweeps.iter().map(value).product::<f64>();
    let (positions, phases) =
        (product_of(&|sweep| sweep.positions() as f64), product_of(&|sweep| sweep.phases.len() as f64));
    let streams = || job.streams().map(|tensor| &tensor.desc).zip(&strides[1..]);
    let channels_adjoin = job.input.desc.offset_along(1, 1) == 1;
    let staged_vectors = product_of(&|sweep| sweep.inputs as f64) * groups * inputs as f64 / lanes;

    let estimate = |orientation: Orientation, tile: usize, line: usize| {
        let by_channels = orientation == Orientation::Channels;
        let steps = inputs.div_ceil(product.pack()) as f64 * product_of(&|sweep| sweep.mean_taps(by_channels));
        let (sizes, repeats) = match by_channels {
            true => ([positions as usize, outputs, tile], groups * phases),
            false => ([outputs, line, tile], groups * phases * positions / line as f64),
        };
        let (depth_cycles, sums) = tiled_cycles(isa, product, sizes, steps);
        let access = |(desc, strides): (&crate::memory::MemoryDesc, &Pixel<usize>)| {
            let stride = match by_channels {
                true => desc.offset_along(1, usize::from(desc.dims()[1] > 1)),
                false => strides[WIDTH] * sweeps[WIDTH].period,
            };
            let is_transposed =
                !by_channels && std::ptr::eq(desc, &job.output.desc) && desc.offset_along(1, outputs - 1) < outputs;
            let together = if is_transposed { outputs.min(4) } else { 1 };
            if stride <= 1 { 0.5 } else { 1.2 * lanes_for(isa, tile) as f64 / together as f64 + 0.5 }
        };
        let finish = 0.5 + job.fusion.epilogue.cost() as f64 / 2.0 + streams().map(access).sum::<f64>();
        let copies = match orientation {
            Orientation::Channels => 1.0,
            Orientation::Row if sweeps[WIDTH].stride == 1 => 1.0,
            Orientation::Row => sweeps[WIDTH].offsets.len() as f64,
            Orientation::Plane => {
                (sweeps[WIDTH].offsets.len() * sweeps[HEIGHT].offsets.len().min(sweeps[HEIGHT].stride.pow(2))) as f64
            }
        };
        // Few rows of a deep image fit in a block, and each block stages its halo again.
        let rows =
            l2_bytes as f64 / 4.0 / (copies * (size_of::<f32>() * inputs * sweeps[WIDTH].inputs) as f64).max(1.0);
        let halo = sweeps[HEIGHT].halo() as f64;
        let copies = copies * if by_channels { 1.0 } else { 1.0 + halo / (rows - halo).max(halo).max(1.0) };
        let copy = if by_channels == channels_adjoin && (by_channels || sweeps[WIDTH].stride == 1) {
            1.5
        } else {
            lanes / 2.0
        };
        let is_usable = if by_channels {
            weights::has_vectors(&job.weights.desc, isa, product)
        } else {
            weights::has_scalars(&job.weights.desc)
        };
        let conversion = if is_usable { 0.0 } else { CONVERSION_CYCLES * job.weights.desc.elements() as f64 };
        // A tile that cuts the weights' panels reads them in more streams, and partly twice.
        let panel = job.weights.desc.block(weights_axis::OUT);
        let cuts_panels = by_channels && tile < outputs && !tile.is_multiple_of(panel);
        let depth_cycles =
            if by_channels && depthwise::is_single(job, isa) { steps * sums / 1.9 } else { depth_cycles };
        let depth_cycles = depth_cycles * if cuts_panels { 1.04 } else { 1.0 };
        // The vectors of a long depth come from the second cache, again for each tile of rows.
        let most_rows = product.most_rows(isa, tile.div_ceil(isa.lanes()));
        let is_deep =
            if by_channels { steps > 96.0 && tile > 4 * isa.lanes() } else { inputs > 32 || job.shape.taps() == 1 };
        let depth_cycles =
            depth_cycles + if is_deep { 0.25 * steps * sums / most_rows.min(sizes[0]).max(1) as f64 } else { 0.0 };
        let cycles = repeats * (depth_cycles + sums * finish) + staged_vectors * copies * copy + conversion;
        Choice { orientation, columns: tile, cycles }
    };

    let width = sweeps[WIDTH].positions();
    let rows_adjoin = |strides: &Pixel<usize>| strides[HEIGHT] * sweeps[HEIGHT].period == strides[WIDTH] * width;
    // A plane's blocks are whole rows.
    let has_planes = width <= MOST_PIXELS
        && sweeps[WIDTH].period == 1
        && sweeps[HEIGHT].positions() > 1
        && strides[1..].iter().all(rows_adjoin);
    let lines = [
        (Orientation::Channels, outputs, true),
        (Orientation::Row, width, product == Product::Float),
        (Orientation::Plane, width * sweeps[HEIGHT].positions(), product == Product::Float && has_planes),
    ];
    let choices = lines
        .into_iter()
        .filter(|line| line.2)
        .flat_map(|(orientation, line, _)| tile_widths(isa, line).map(move |tile| (orientation, tile, line)));
    let best = choices
        .map(|(orientation, tile, line)| estimate(orientation, tile, line))
        .min_by(|a, b| a.cycles.total_cmp(&b.cycles));
    best.expect("the output has channels")
}
