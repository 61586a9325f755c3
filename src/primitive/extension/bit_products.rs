//! The sums of a binary convolution.
//!
//! Pixels whose windows have the same taps inside the image are multiplied together, and skip the other taps. The
//! image is read in place if its pixels are whole steps, and is otherwise staged first. Padding that counts is staged
//! with it.

use std::ops::Range;

use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::bits::{BitProduct, Counting};
use crate::primitive::conversion::Conversions;
use crate::primitive::convolution::Shape;
use crate::primitive::fusion::Tensor;
use crate::primitive::geometry::Axis;
use crate::primitive::{Execution, Operation, Plan, Planner, Slot};
use crate::runtime::{Isa, heap, parallel, share};

/// The most steps to unroll.
const LONGEST_SEGMENT: usize = 8;

#[derive(Clone)]
pub struct Products {
    isa: Isa,
    shape: Shape,
    /// What lies outside the image: -1, 0 or 1.
    padding: i32,
    conversions: Conversions,
    source: Slot,
    weights: Tensor,
    sums: Slot,
    /// What the kernel reads: the source itself, or scratch memory.
    staged: Slot,
    /// The window over that.
    axes: [Axis; 3],
    /// Bytes of one group's channels in whole steps, before staging.
    depth: usize,
    product: BitProduct,
    parts: usize,
}

impl Products {
    /// The weights have the blocks that [`Counting`] calls for. The source and the sums have the channels last.
    pub fn new(
        planner: &mut Planner,
        shape: Shape,
        padding: i32,
        conversions: Conversions,
        weights: Tensor,
        [source, sums]: [Slot; 2],
    ) -> Self {
        let (isa, counting) = (planner.target.isa, Counting::best(planner.target.isa));
        let pixels = shape.batch * shape.axes.iter().map(|axis| axis.output).product::<usize>();
        let depth = shape.in_channels.div_ceil(8).next_multiple_of(counting.step_bytes());
        let pixel_steps = depth / counting.step_bytes();
        let steps = (1..=LONGEST_SEGMENT).rfind(|&steps| pixel_steps.is_multiple_of(steps)).unwrap_or(1);
        let [rows, columns] = counting.tile(isa, shape.out_channels);
        let vectors = pixels as f64 * (shape.groups * shape.out_channels.next_multiple_of(columns)) as f64;
        let parts = planner.target.threads_for(vectors / (4 * isa.lanes()) as f64 * (shape.taps() * depth + 8) as f64);
        let axes = shape.axes.map(|axis| match (axis.output - 1) * axis.stride + axis.reach() {
            reached if padding != 0 && (axis.padding > 0 || reached > axis.input) => {
                Axis { input: reached, padding: 0, ..axis }
            }
            _ => axis,
        });
        let staged = if counting.expansion() == 1 && shape.in_channels == 8 * depth && axes == shape.axes {
            source
        } else {
            let pixel_bytes = shape.groups * counting.expansion() * depth;
            planner.scratch(axes.iter().map(|axis| axis.input).fold(shape.batch * pixel_bytes, usize::saturating_mul))
        };
        let (outputs, strides) = (weights.desc.blocks()[0].0, weights.desc.strides());
        let product = BitProduct { counting, rows, columns, steps, pitches: [strides[outputs + 1], strides[outputs]] };
        Self { isa, shape, padding, conversions, source, weights, sums, staged, axes, depth, product, parts }
    }

    /// Staged bytes from one pixel to the next along each axis, the batch first.
    fn strides(&self) -> [usize; 4] {
        let pixel_bytes = self.shape.groups * self.product.counting.expansion() * self.depth;
        std::array::from_fn(|first| self.axes[first..].iter().map(|axis| axis.input).product::<usize>() * pixel_bytes)
    }

    /// Stages adjacent pixels. `packed` has room for one with its groups in whole steps.
    fn stage(&self, bits: &[u8], packed: &mut [u8], staged: &mut [u8]) {
        let (Shape { groups, in_channels, .. }, counting) = (self.shape, self.product.counting);
        if in_channels == 8 * self.depth {
            return counting.stage(bits, staged);
        }
        let pixels = bits.chunks((groups * in_channels).div_ceil(8));
        for (bits, staged) in pixels.zip(staged.chunks_mut(counting.expansion() * packed.len())) {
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

    /// The pixels in a box of outputs, all of which have a box of taps inside the image.
    fn class(&self, outputs: [&Range<usize>; 3], taps: [&Range<usize>; 3]) -> Class {
        let (&Shape { groups, in_channels, out_channels, .. }, strides) = (&self.shape, self.strides());
        let row = |[z, y, x]: [usize; 3]| {
            let along =
                |(axis, output): (usize, usize)| self.axes[axis].position(output, 0) * strides[1 + axis] as isize;
            let pixel = (z * self.axes[1].output + y) * self.axes[2].output + x;
            [[z, y, x].into_iter().enumerate().map(along).sum::<isize>() as usize, pixel * groups * out_channels * 4]
        };
        let (BitProduct { counting, steps, pitches, .. }, weights) = (&self.product, &self.weights.desc);
        let tap_strides = &weights.strides()[weights.blocks()[0].0 + 2..];
        let segments = |tap: [usize; 3]| {
            let bits: usize = (0..3).map(|axis| tap[axis] * self.axes[axis].spacing * strides[1 + axis]).sum();
            let panel: usize = tap.iter().rev().zip(tap_strides.iter().rev()).map(|(tap, stride)| tap * stride).sum();
            let firsts = (0..self.depth / counting.step_bytes()).step_by(*steps);
            firsts.map(move |step| {
                [bits + step * counting.step_bytes() * counting.expansion(), panel + step * pitches[0]]
            })
        };
        let (rows, segments) = (points(outputs).map(row).collect(), points(taps).flat_map(segments).collect());
        Class { rows, segments, total: in_channels * points(taps).count() }
    }
}

/// The points of a box, in row-major order.
fn points([depths, rows, columns]: [&Range<usize>; 3]) -> impl Iterator<Item = [usize; 3]> {
    depths.clone().flat_map(move |z| rows.clone().flat_map(move |y| columns.clone().map(move |x| [z, y, x])))
}

/// Runs of outputs, each with the taps that all of its outputs have inside the image.
fn runs(axis: Axis) -> Vec<[Range<usize>; 2]> {
    let mut runs: Vec<[Range<usize>; 2]> = Vec::new();
    for output in 0..axis.output {
        match runs.last_mut() {
            Some([outputs, taps]) if *taps == axis.taps_inside(output) => outputs.end += 1,
            _ => runs.push([output..output + 1, axis.taps_inside(output)]),
        }
    }
    runs
}

/// Pixels of one image that share their taps, as [`BitProduct`] takes them.
struct Class {
    rows: Vec<[usize; 2]>,
    segments: Vec<[usize; 2]>,
    /// The bits that count.
    total: usize,
}

struct Convolver {
    plan: Products,
    /// For a whole panel and for the last: the kernel of whole tiles, and that of single rows.
    kernels: [[Kernel; 2]; 2],
    classes: Vec<Class>,
    /// A staged pixel of the padding.
    outside: Vec<u8>,
}

impl Plan for Products {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let (Shape { groups, in_channels, out_channels, .. }, product) = (self.shape, &self.product);
        let kernel = |rows, columns| Kernel::new(self.isa, &BitProduct { rows, columns, ..product.clone() });
        let pair = |columns| Ok([kernel(product.rows, columns)?, kernel(1, columns)?]);
        let kernels: [Result<_>; 2] =
            [product.columns.min(out_channels), (out_channels - 1) % product.columns + 1].map(pair);
        let [whole, last] = kernels;
        let runs = self.axes.map(runs);
        let pixels: usize = self.axes.iter().map(|axis| axis.output).product();
        let taps: usize = runs.iter().map(|runs| runs.iter().map(|run| run[1].len()).sum::<usize>()).product();
        let segments = taps * (self.depth / product.counting.step_bytes() / product.steps);
        heap::ensure_room(pixels + segments + self.strides()[3] / 8, 3 * size_of::<[usize; 2]>())?;
        let mut outside = vec![0; self.strides()[3]];
        let bits = vec![if self.padding > 0 { 0xff } else { 0 }; (groups * in_channels).div_ceil(8)];
        self.stage(&bits, &mut vec![0; groups * self.depth], &mut outside);
        let class = |indices: [usize; 3]| {
            let [outputs, taps] = [0, 1].map(|side| [0, 1, 2].map(|axis| &runs[axis][indices[axis]][side]));
            self.class(outputs, taps)
        };
        let classes = points(runs.each_ref().map(|runs| 0..runs.len()).each_ref()).map(class).collect();
        Ok(Box::new(Convolver { plan: self.clone(), kernels: [whole?, last?], classes, outside }))
    }
}

impl Convolver {
    fn stage_rows(&self, run: &Execution, part: usize) {
        let (plan, [depths, heights, widths]) = (&self.plan, self.plan.axes.map(|axis| axis.input));
        let ([depth, height, width], strides) = (plan.shape.axes, plan.strides());
        let pixel_bytes = (plan.shape.groups * plan.shape.in_channels).div_ceil(8);
        let mut packed = vec![0; plan.shape.groups * plan.depth];
        let before = [0, 1, 2].map(|axis| plan.shape.axes[axis].padding - plan.axes[axis].padding);
        let inside = |axis: usize, index: usize| {
            index.checked_sub(before[axis]).filter(|&index| index < plan.shape.axes[axis].input)
        };
        for row in share(plan.shape.batch * depths * heights, plan.parts, part) {
            let first = inside(0, row / heights % depths)
                .zip(inside(1, row % heights))
                .map(|(z, y)| ((row / heights / depths * depth.input + z) * height.input + y) * width.input);
            let before = before[2].min(widths);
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
                    std::slice::from_raw_parts(run.pointer(plan.source).add(first * pixel_bytes), count * pixel_bytes)
                };
                plan.stage(bits, &mut packed, middle);
            }
        }
    }

    fn multiply(&self, run: &Execution, part: usize) {
        let (plan, &BitProduct { counting, rows: height, columns, pitches, .. }) = (&self.plan, &self.plan.product);
        let Shape { batch, groups, out_channels, axes, .. } = plan.shape;
        let (panels, image_bytes) = (out_channels.div_ceil(columns), plan.strides()[0]);
        let result_bytes = axes.iter().map(|axis| axis.output).product::<usize>() * groups * out_channels * 4;
        // Parts take whole panels of whole images if that is fair, and otherwise a share of each.
        let items = batch * groups * panels;
        let sharers = if items.is_multiple_of(plan.parts) || items >= 16 * plan.parts { 1 } else { plan.parts };
        for item in if sharers == 1 { share(items, plan.parts, part) } else { 0..items } {
            let (image, group, first) = (item / panels / groups, item / panels % groups, item % panels * columns);
            let bits =
                run.pointer(plan.staged) as usize + image * image_bytes + group * counting.expansion() * plan.depth;
            let output = run.pointer(plan.sums) as usize + image * result_bytes + (group * out_channels + first) * 4;
            let weights = plan
                .weights
                .at(run, group * plan.weights.desc.strides()[0] + first / counting.width(plan.isa) * pitches[1]);
            let kernels = &self.kernels[usize::from(first + columns > out_channels)];
            for (index, Class { rows, segments, total }) in self.classes.iter().enumerate() {
                let rows = &rows[share(rows.len(), sharers, (part + index) % sharers)];
                let (tiled, single) = rows.split_at(rows.len() - rows.len() % height);
                for (kernel, rows, tiles) in
                    [(&kernels[0], tiled, tiled.len() / height), (&kernels[1], single, single.len())]
                {
                    let [rows, table] = [rows, segments].map(|pairs| pairs.as_ptr() as usize);
                    if tiles > 0 {
                        // SAFETY: the segments of these rows lie in the image, and no other part has this panel of them.
                        unsafe {
                            kernel.run(&[rows, tiles, bits, output, weights as usize, table, segments.len(), *total])
                        };
                    }
                }
            }
        }
    }
}

impl Operation for Convolver {
    fn execute(&self, run: &Execution) -> Result<()> {
        self.plan.conversions.around(run, || {
            if self.plan.staged != self.plan.source {
                parallel(self.plan.parts, |part| self.stage_rows(run, part));
            }
            parallel(self.plan.parts, |part| self.multiply(run, part));
            Ok(())
        })
    }
}
