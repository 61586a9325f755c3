//! Convolution of bits that stand for +1 and -1. The image is staged whole, with its padding, and then multiplied.

use super::binarization::{binarize, ensure_bits_of};
use super::{or_channels_last, unless_channels_last};
use crate::ensure;
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::bits::{BitProduct, Counting, MOST_ROWS, Row};
use crate::memory::{Argument, DataType, Dims, MemoryDesc, Propagation};
use crate::primitive::conversion::Conversions;
use crate::primitive::convolution::Shape;
use crate::primitive::fusion::{Fusion, Tensor};
use crate::primitive::geometry::{Axis, Window};
use crate::primitive::nest::map;
use crate::primitive::{Execution, Kind, NoWork, Operation, Plan, Planner, Problem, Slot};
use crate::runtime::{Isa, parallel, share};

/// Tiles that go through a panel of weights together.
const BLOCK_TILES: usize = 16;
/// The most steps to unroll.
const LONGEST_SEGMENT: usize = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct BinaryConvolution {
    /// Of the source, in bits.
    pub channels: usize,
    pub source: MemoryDesc,
    /// As a convolution's, with the input channels of each group packed into bytes whose spare bits are clear.
    pub weights: MemoryDesc,
    /// Bits if `binarizes`.
    pub destination: MemoryDesc,
    pub window: Window,
    /// What lies outside the image: -1, 0 or 1.
    pub padding: i32,
    /// The result goes through a [`super::Binarization`] after the post-ops.
    pub binarizes: bool,
}

impl BinaryConvolution {
    /// With the dimensions of the result before any binarization.
    fn shape(&self) -> Result<(Shape, Dims)> {
        let (source, rank) = (self.source.dims(), self.source.rank());
        ensure!((3..=5).contains(&rank) && self.destination.rank() == rank, "the images need 3 to 5 axes alike");
        ensure!([rank, rank + 1].contains(&self.weights.rank()), "the weights' rank does not suit the source's");
        ensure!((-1..=1).contains(&self.padding), "the padding is not -1, 0 or 1");
        let (groups, weights) = self.weights.dims().split_at(self.weights.rank() - rank);
        let groups = groups.first().copied().unwrap_or(1);
        let in_channels = self.channels.checked_div(groups).unwrap_or(0);
        let channels_agree = in_channels > 0
            && in_channels * groups == self.channels
            && [source[1], weights[1]] == [self.channels, in_channels].map(|bits| bits.div_ceil(8));
        ensure!(channels_agree, "{:?} and {:?} do not hold {} channels", self.source, self.weights, self.channels);
        ensure!([&self.source, &self.weights].map(MemoryDesc::data_type) == [DataType::U8; 2], "bits are held in u8");
        let mut result: Dims = self.destination.dims().iter().copied().collect();
        (result[0], result[1]) = (source[0], groups * weights[0]);
        if self.binarizes {
            ensure_bits_of(&result, &self.destination)?;
        } else {
            ensure!(self.destination.dims() == &result[..], "the result is {result:?}, not {:?}", self.destination);
        }
        let axes = self.window.axes(&source[2..], &result[2..], &weights[2..])?;
        let shape = Shape { batch: source[0], groups, in_channels, out_channels: weights[0], axes };
        crate::ensure_served!(shape.taps().saturating_mul(in_channels) < 1 << 24, "sums of 2^24 bits or more");
        let is_listable = result[1..].iter().chain([&self.channels]).all(|&size| size <= 1 << 24);
        crate::ensure_served!(is_listable, "a binary convolution has over 2^24 channels or results along an axis");
        Ok((shape, result))
    }
}

impl Problem for BinaryConvolution {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let ((shape, result), target) = (self.shape()?, planner.target);
        planner.kind(Kind::BinaryConvolution, Propagation::ForwardInference);
        self.window.describe(planner);
        let counting = Counting::best(target.isa);
        let panel = counting.panel(target.isa, shape.out_channels);
        let (outputs, rank) = (self.weights.rank() - result.len(), self.weights.rank());
        let order: Dims = (0..rank).filter(|&axis| axis != outputs + 1).chain([outputs + 1]).collect();
        let blocks = [(outputs, panel), (outputs + 1, counting.step_bytes())];
        let blocks = &blocks[..if counting.step_bytes() > 1 { 2 } else { 1 }];
        let packed = MemoryDesc::with_order(self.weights.dims(), DataType::U8, &order, blocks)?;

        let mut source = planner.tensor_input(Argument::SOURCE, &or_channels_last(&self.source)?);
        let mut weights =
            planner.tensor_input(Argument::WEIGHTS, if self.weights.is_any() { &packed } else { &self.weights });
        let destination = planner.tensor_output(Argument::DESTINATION, &or_channels_last(&self.destination)?);
        let floats = MemoryDesc::channels_last(&result, DataType::F32)?;
        let is_direct = planner.attributes.post_ops.is_empty()
            && !self.binarizes
            && unless_channels_last(&destination.desc, DataType::F32)?.is_none();
        let sums =
            if is_direct { destination.clone() } else { Tensor { slot: planner.scratch(floats.size()), desc: floats } };
        let mut fusion = Fusion::new(&result);
        let has_sum = planner.attributes.post_ops.iter().any(|step| matches!(step, crate::memory::PostOp::Sum { .. }));
        ensure!(!(self.binarizes && has_sum), "bits cannot be summed into");
        fusion.post_ops(planner, if self.binarizes { &sums } else { &destination })?;

        let mut steps = Vec::new();
        if !planner.outputs_are_empty() {
            let mut conversions = Conversions::default();
            conversions.pixels(planner, &mut source, DataType::U8)?;
            if !weights.desc.same_layout(&packed) {
                conversions.input(planner, &mut weights, packed)?;
            }
            let slots = [source.slot, weights.slot, sums.slot];
            steps.push(Box::new(Products::new(planner, shape, self.padding, conversions, slots)) as Box<dyn Plan>);
        }
        if self.binarizes {
            if !fusion.epilogue.0.is_empty() {
                steps.push(map(planner, sums.clone(), sums.clone().into(), fusion)?);
            }
            steps.push(binarize(planner, sums, destination, true)?);
        } else if !is_direct {
            steps.push(map(planner, destination, sums.into(), fusion)?);
        }
        Ok(if steps.is_empty() { Box::new(NoWork) } else { Box::new(steps) })
    }
}

#[derive(Clone)]
struct Products {
    isa: Isa,
    shape: Shape,
    padding: i32,
    conversions: Conversions,
    /// The source, the weights and the sums.
    slots: [Slot; 3],
    staged: Slot,
    /// Of the staged image, in pixels.
    extents: [usize; 3],
    /// Bytes of one group's channels in whole steps, before staging.
    depth: usize,
    product: BitProduct,
    pixels: usize,
    /// Runs of pixels, each of which goes through every panel.
    blocks: usize,
    parts: usize,
}

impl Products {
    fn new(planner: &mut Planner, shape: Shape, padding: i32, conversions: Conversions, slots: [Slot; 3]) -> Self {
        let (isa, counting) = (planner.target.isa, Counting::best(planner.target.isa));
        let pixels = shape.batch * shape.axes.iter().map(|axis| axis.output).product::<usize>();
        let depth = shape.in_channels.div_ceil(8).next_multiple_of(counting.step_bytes());
        let (width, pixel_steps) = (shape.axes[2], depth / counting.step_bytes());
        let adjacent = pixel_steps * if shape.groups == 1 && width.spacing == 1 { width.kernel } else { 1 };
        let steps = (1..=LONGEST_SEGMENT).rfind(|&steps| adjacent.is_multiple_of(steps)).unwrap_or(1);
        let rows = (1..=MOST_ROWS).min_by_key(|rows| pixels.div_ceil(*rows) * (4 * rows + 3)).unwrap_or(1);
        let panel = counting.panel(isa, shape.out_channels);
        let segments = shape.taps() * pixel_steps / steps;
        let (tiles, panels) = (pixels.div_ceil(rows), shape.groups * shape.out_channels.div_ceil(panel));
        let vectors = pixels as f64 * (panels * panel) as f64 / (4 * isa.lanes()) as f64;
        let parts = planner.target.threads_for(vectors * (shape.taps() * depth + 8) as f64);
        let fewest = tiles.div_ceil(BLOCK_TILES);
        let blocks = if panels.is_multiple_of(parts) { fewest } else { fewest.next_multiple_of(parts).min(tiles) };
        let extents = shape.axes.map(|axis| (axis.output - 1) * axis.stride + axis.reach());
        let bytes = extents.into_iter().fold(shape.batch * shape.groups * 2 * depth, usize::saturating_mul);
        let product = BitProduct { counting, rows, panel, columns: panel, segments, steps };
        let staged = planner.scratch(bytes);
        Self { isa, shape, padding, conversions, slots, staged, extents, depth, product, pixels, blocks, parts }
    }

    /// Staged bytes from one pixel to the next along each axis, the batch first.
    fn strides(&self) -> [usize; 4] {
        std::array::from_fn(|axis| self.extents[axis..].iter().product::<usize>() * self.shape.groups * 2 * self.depth)
    }

    /// Stages adjacent pixels. `packed` has room for one with its groups in whole steps.
    fn stage(&self, bits: &[u8], packed: &mut [u8], staged: &mut [u8]) {
        let (Shape { groups, in_channels, .. }, counting) = (self.shape, self.product.counting);
        if in_channels == 8 * self.depth {
            return counting.stage(bits, staged);
        }
        let pixels = bits.chunks((groups * in_channels).div_ceil(8));
        for (bits, staged) in pixels.zip(staged.chunks_mut(2 * packed.len())) {
            for (group, packed) in packed.chunks_mut(self.depth).enumerate() {
                for (channel, byte) in (0..in_channels).step_by(8).zip(packed) {
                    let first = group * in_channels + channel;
                    let pair = u16::from_le_bytes([bits[first / 8], *bits.get(first / 8 + 1).unwrap_or(&0)]);
                    *byte = (pair >> (first % 8)) as u8 & 0xff >> (channel + 8).saturating_sub(in_channels);
                }
            }
            counting.stage(packed, staged);
        }
    }
}

struct Convolver {
    plan: Products,
    /// For a whole panel and for the last.
    kernels: [Kernel; 2],
    segments: Vec<usize>,
    /// A staged pixel of the padding.
    outside: Vec<u8>,
    /// For each axis, the taps that count for each output.
    counted: [Vec<usize>; 3],
}

impl Plan for Products {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let (Shape { groups, in_channels, out_channels, axes, .. }, product) = (self.shape, &self.product);
        let kernel = |columns: usize| Kernel::new(self.isa, &BitProduct { columns, ..product.clone() });
        let kernels = [kernel(product.panel.min(out_channels))?, kernel((out_channels - 1) % product.panel + 1)?];
        let (strides, step_bytes) = (self.strides(), product.counting.step_bytes());
        let offset = |segment: usize| {
            let byte = segment * product.steps * step_bytes;
            let (mut tap, mut offset) = (byte / self.depth, 2 * (byte % self.depth));
            for (axis, stride) in axes.iter().zip(&strides[1..]).rev() {
                offset += tap % axis.kernel * axis.spacing * stride;
                tap /= axis.kernel;
            }
            offset
        };
        let mut outside = vec![product.counting.uncounted(); strides[3]];
        if self.padding != 0 {
            let bits = vec![if self.padding > 0 { 0xff } else { 0 }; (groups * in_channels).div_ceil(8)];
            self.stage(&bits, &mut vec![0; groups * self.depth], &mut outside);
        }
        let counted = axes.map(|axis: Axis| {
            let taps = |output| if self.padding == 0 { axis.taps_inside(output).len() } else { axis.kernel };
            (0..axis.output).map(taps).collect()
        });
        let segments = (0..product.segments).map(offset).collect();
        Ok(Box::new(Convolver { plan: self.clone(), kernels, segments, outside, counted }))
    }
}

impl Convolver {
    fn stage_rows(&self, run: &Execution, part: usize) {
        let (plan, [depths, heights, widths]) = (&self.plan, self.plan.extents);
        let ([depth, height, width], strides) = (plan.shape.axes, plan.strides());
        let pixel_bytes = (plan.shape.groups * plan.shape.in_channels).div_ceil(8);
        let mut packed = vec![0; plan.shape.groups * plan.depth];
        for row in share(plan.shape.batch * depths * heights, plan.parts, part) {
            let inside = |axis: Axis, index: usize| index.checked_sub(axis.padding).filter(|&index| index < axis.input);
            let first = inside(depth, row / heights % depths)
                .zip(inside(height, row % heights))
                .map(|(z, y)| ((row / heights / depths * depth.input + z) * height.input + y) * width.input);
            let before = width.padding.min(widths);
            let count = first.map_or(0, |_| width.input.min(widths - before));
            // SAFETY: the staged row is this part's own.
            let staged =
                unsafe { std::slice::from_raw_parts_mut(run.pointer(plan.staged).add(row * strides[2]), strides[2]) };
            let (left, rest) = staged.split_at_mut(before * strides[3]);
            let (middle, right) = rest.split_at_mut(count * strides[3]);
            let padding = left.chunks_mut(strides[3]).chain(right.chunks_mut(strides[3]));
            padding.for_each(|pixel| pixel.copy_from_slice(&self.outside));
            if let Some(first) = first.filter(|_| count > 0) {
                // SAFETY: the pixels lie in one row of the source.
                let bits = unsafe {
                    std::slice::from_raw_parts(run.pointer(plan.slots[0]).add(first * pixel_bytes), count * pixel_bytes)
                };
                plan.stage(bits, &mut packed, middle);
            }
        }
    }

    /// Lists the pixels from `first` on. The last one of all is repeated to fill its tile.
    fn list(&self, run: &Execution, first: usize, rows: &mut [Row]) {
        let (plan, strides) = (&self.plan, self.plan.strides());
        let Shape { groups, in_channels, out_channels, axes: [depth, height, width], .. } = plan.shape;
        let (mut line, mut x, mut start) = (first / width.output, first % width.output, None);
        for (index, pixel) in (first..first + rows.len()).enumerate() {
            if pixel >= plan.pixels {
                rows[index] = rows[index - 1];
                continue;
            }
            let (offset, total) = *start.get_or_insert_with(|| {
                let (image, z, y) =
                    (line / height.output / depth.output, line / height.output % depth.output, line % height.output);
                let offset = image * strides[0] + z * depth.stride * strides[1] + y * height.stride * strides[2];
                (offset, in_channels * self.counted[0][z] * self.counted[1][y])
            });
            rows[index] = Row {
                staged: run.pointer(plan.staged) as usize + offset + x * width.stride * strides[3],
                output: run.pointer(plan.slots[2]) as usize + pixel * groups * out_channels * 4,
                total: (total * self.counted[2][x]) as i32,
            };
            x += 1;
            if x == width.output {
                (line, x, start) = (line + 1, 0, None);
            }
        }
    }

    fn multiply(&self, run: &Execution, part: usize) {
        let (plan, &BitProduct { rows, panel, .. }) = (&self.plan, &self.plan.product);
        let Shape { groups, out_channels, .. } = plan.shape;
        let (group_panels, panel_bytes) = (out_channels.div_ceil(panel), panel * plan.shape.taps() * plan.depth);
        let (panels, mut listed, mut list) = (groups * group_panels, None, [Row::default(); BLOCK_TILES * MOST_ROWS]);
        for item in share(plan.blocks * panels, plan.parts, part) {
            let (block, index) = (item / panels, item % panels);
            let tiles = share(plan.pixels.div_ceil(rows), plan.blocks, block);
            if listed.replace(block) != Some(block) {
                self.list(run, tiles.start * rows, &mut list[..tiles.len() * rows]);
            }
            let (group, first) = (index / group_panels, index % group_panels * panel);
            let weights = run.pointer(plan.slots[1]) as usize + index * panel_bytes;
            let (staged, output) = (group * 2 * plan.depth, (group * out_channels + first) * 4);
            let arguments =
                [list.as_ptr() as usize, tiles.len(), weights, self.segments.as_ptr() as usize, staged, output];
            // SAFETY: the rows lie in the staged image, and no other part has this panel of these pixels.
            unsafe { self.kernels[usize::from(first + panel > out_channels)].run(&arguments) };
        }
    }
}

impl Operation for Convolver {
    fn execute(&self, run: &Execution) -> Result<()> {
        self.plan.conversions.around(run, || {
            parallel(self.plan.parts, |part| self.stage_rows(run, part));
            parallel(self.plan.parts, |part| self.multiply(run, part));
            Ok(())
        })
    }
}
