//! Deformable convolution. The taps of a block of pixels are sampled into an image in which no two windows overlap,
//! and an ordinary convolution runs on that.

use super::{neighbours, or_channels_last, read_float};
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::sample::{Neighbours, Point, Sampler};
use crate::memory::{Argument, Attributes, DataType, Dims, MemoryDesc, Propagation};
use crate::primitive::conversion::Conversions;
use crate::primitive::convolution::{self, Algorithm, Shape};
use crate::primitive::fusion::Tensor;
use crate::primitive::geometry::{Axis, Spatial, Window};
use crate::primitive::{
    Execution, Feature, Kind, Nested, NoWork, Operation, Plan, Planner, Problem, Slot, try_parallel,
};
use crate::runtime::{Isa, share};
use crate::{ensure, ensure_served};

/// A multiple of the rows of the GEMM's tiles.
const PIXEL_GRAIN: usize = 6;
/// The most pixels in a block. Each block reads all the weights, which costs more than samples that leave the cache.
const BLOCK_PIXELS: usize = 192;
/// The most scratch memory for the samples of a block.
const MOST_SAMPLE_BYTES: usize = 4 << 20;

/// What a sample near the edge of the image is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Border {
    /// Zero before the first pixel, and the last pixel for one more.
    Clamp,
    /// The image is surrounded by zeros.
    Fade,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DeformableConvolution {
    pub source: MemoryDesc,
    /// For each deformable group and tap, a plane of vertical shifts and one of horizontal shifts.
    pub offsets: MemoryDesc,
    /// Optional: for each deformable group and tap, a plane of factors.
    pub mask: MemoryDesc,
    pub weights: MemoryDesc,
    pub bias: MemoryDesc,
    pub destination: MemoryDesc,
    pub window: Window,
    pub deformable_groups: usize,
    pub border: Border,
}

#[derive(Clone)]
struct Blocks {
    isa: Isa,
    shape: Shape,
    border: Border,
    deformable_groups: usize,
    conversions: Conversions,
    source: Tensor,
    offsets: Tensor,
    mask: Tensor,
    weights: Slot,
    bias: Slot,
    destination: Tensor,
    /// Pixels in a whole block.
    pixels: usize,
    /// For a whole block and for an image's last.
    convolutions: [Nested; 2],
    points: Slot,
    samples: Slot,
    parts: usize,
}

impl DeformableConvolution {
    fn plain(&self) -> convolution::Problem {
        let Self { source, weights, bias, destination, window, .. } = self.clone();
        let (propagation, algorithm) = (Propagation::ForwardInference, Algorithm::Direct);
        convolution::Problem { propagation, transposed: false, algorithm, source, weights, bias, destination, window }
    }

    /// The convolution of the samples of so many pixels, which it writes with the strides of `destination`.
    fn of_samples(
        &self,
        pixels: usize,
        weights: &MemoryDesc,
        destination: &MemoryDesc,
    ) -> Result<convolution::Problem> {
        let kernel = &weights.dims()[weights.rank() - 2..];
        let source =
            MemoryDesc::channels_last(&[1, self.source.dims()[1], pixels * kernel[0], kernel[1]], DataType::F32)?;
        let (dims, strides) = ([1, destination.dims()[1], pixels, 1], destination.strides());
        let strides = [strides[0], strides[1], pixel_stride(destination), pixel_stride(destination)];
        let destination = MemoryDesc::with_layout(&dims, destination.data_type(), &strides, destination.blocks(), 0)?;
        let (strides, zeros) = (kernel.iter().map(|&taps| taps as isize).collect(), Spatial::from_iter([0, 0]));
        let window = Window { strides, dilations: zeros.clone(), padding_before: zeros.clone(), padding_after: zeros };
        let bias = self.bias.or_plain()?.without_offset();
        Ok(convolution::Problem {
            source,
            weights: weights.without_offset(),
            bias,
            destination,
            window,
            ..self.plain()
        })
    }
}

/// Whether a convolution reads these weights in place, so that no block packs them again.
fn has_vectors(weights: &MemoryDesc, isa: Isa) -> bool {
    let (outputs, inputs) = (weights.rank() - 4, weights.rank() - 3);
    let is_whole = |(axis, size): (usize, usize)| axis == outputs && size.is_multiple_of(isa.lanes());
    weights.data_type() == DataType::F32
        && match *weights.blocks() {
            [inner] => is_whole(inner),
            [(outer, _), inner] => outer == inputs && is_whole(inner),
            _ => false,
        }
}

/// Elements from pixel to pixel of an image whose rows follow each other.
fn pixel_stride(image: &MemoryDesc) -> usize {
    image.strides()[if image.dims()[3] > 1 { 3 } else { 2 }]
}

impl Problem for DeformableConvolution {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        ensure!(self.source.rank() == 4, "deformable convolution has two spatial axes");
        let (shape, target, to) = (self.plain().shape()?, planner.target, self.destination.dims());
        let (channels, groups) = (self.source.dims()[1], self.deformable_groups);
        let divides = (1..=channels).contains(&groups) && channels.is_multiple_of(groups);
        ensure!(divides, "{groups} deformable groups do not divide {channels} channels");
        let planes =
            |count: usize| Dims::from_iter([to[0], (count * groups).saturating_mul(shape.taps()), to[2], to[3]]);
        ensure!(self.offsets.dims() == &planes(2)[..], "the offsets are {:?}, not {:?}", self.offsets, planes(2));
        ensure!(self.mask.is_zero() || self.mask.dims() == &planes(1)[..], "the mask is not {:?}", planes(1));
        ensure_served!(!self.weights.data_type().is_integer(), "deformable convolution with integer weights");
        planner.kind(Kind::DeformableConvolution, Propagation::ForwardInference);
        planner.accept([Feature::EltwisePostOp]);
        self.window.describe(planner);

        let mut source = planner.tensor_input(Argument::SOURCE, &or_channels_last(&self.source)?);
        let mut offsets = planner.tensor_input(Argument::SOURCE_1, &self.offsets.or_plain()?);
        let mut mask = planner.tensor_input(Argument::SOURCE_2, &self.mask.or_plain()?);
        let mut destination = planner.tensor_output(Argument::DESTINATION, &or_channels_last(&self.destination)?);
        let bias = planner.input(Argument::BIAS, &self.bias.or_plain()?);
        let floats = MemoryDesc::channels_last(to, DataType::F32)?;
        let probe = self.of_samples(1, &MemoryDesc::any(self.weights.dims(), self.weights.data_type())?, &floats)?;
        let packed = crate::primitive::Descriptor::new(&probe, &Attributes::default(), target)?;
        let packed = packed.desc(Argument::WEIGHTS);
        let mut weights =
            planner.tensor_input(Argument::WEIGHTS, if self.weights.is_any() { packed } else { &self.weights });
        if planner.outputs_are_empty() {
            return Ok(Box::new(NoWork));
        }

        let mut conversions = Conversions::default();
        conversions.pixels(planner, &mut source, DataType::F32)?;
        conversions.floats(planner, &mut offsets)?;
        conversions.floats(planner, &mut mask)?;
        if !weights.desc.same_layout(packed) && !has_vectors(&weights.desc, target.isa) {
            conversions.input(planner, &mut weights, packed.clone())?;
        }
        let (desc, strides) = (&destination.desc, destination.desc.strides());
        let rows_follow = to[2] == 1 || to[3] == 1 || strides[2] == to[3] * strides[3];
        if !rows_follow || desc.blocks().iter().any(|block| block.0 != 1) {
            conversions.output(planner, &mut destination, floats)?;
        }

        let (image, depth) = (to[2] * to[3], channels * shape.taps());
        let work = (to[0] * image) as f64 * depth as f64 * (shape.out_channels + 8) as f64;
        let parts = target.threads_for(work / (2 * target.isa.lanes()) as f64);
        let fewest = image.div_ceil((MOST_SAMPLE_BYTES / (4 * depth)).clamp(PIXEL_GRAIN, BLOCK_PIXELS));
        let blocks = if to[0] * fewest >= 16 * parts { fewest } else { fewest.next_multiple_of(parts.div_ceil(to[0])) };
        let pixels = image.div_ceil(blocks).next_multiple_of(PIXEL_GRAIN).min(image);
        let attributes = Attributes { post_ops: planner.attributes.post_ops.clone(), ..Attributes::default() };
        let mut nest =
            |pixels| planner.nest_each(parts, self.of_samples(pixels, &weights.desc, &destination.desc)?, &attributes);
        Ok(Box::new(Blocks {
            convolutions: [nest(pixels)?, nest((image - 1) % pixels + 1)?],
            points: planner.scratch_each(parts, pixels * shape.taps() * size_of::<Point>()),
            samples: planner.scratch_each(parts, pixels * depth * size_of::<f32>()),
            isa: target.isa,
            border: self.border,
            deformable_groups: groups,
            weights: weights.slot,
            shape,
            conversions,
            source,
            offsets,
            mask,
            bias,
            destination,
            pixels,
            parts,
        }))
    }
}

/// Where a shifted tap falls: the pixel before it, and how far past that. Far places and NaN give no fraction in 0..=1.
#[inline(always)]
fn locate(axis: &Axis, output: usize, tap: usize, shift: f32) -> (isize, f32) {
    /// The floats near this one are the whole numbers, and their low bits count them.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    let place = (tap * axis.spacing) as i32 as f32 + shift;
    let nearest = (place + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    let whole = nearest.wrapping_sub((place < nearest as f32).into());
    (axis.position(output, 0) + whole as isize, place - whole as f32)
}

impl Border {
    /// The pixels around a place, if any is in the image.
    fn neighbours(self, (index, fraction): (isize, f32), size: usize, pitch: usize) -> Option<Neighbours> {
        let last = size as isize - 1;
        match self {
            _ if !(0.0..=1.0).contains(&fraction) || last < 0 => None,
            Self::Fade if index == -1 && fraction > 0.0 => Some([(0, 0.5 * fraction); 2]),
            Self::Fade if index == last => Some([(last as usize * pitch, 0.5 * (1.0 - fraction)); 2]),
            _ => (0..=last).contains(&index).then(|| neighbours(index as usize, fraction, size, pitch)),
        }
    }
}

/// One plane of the offsets or the mask.
#[derive(Clone, Copy)]
struct Plane {
    first: *const u8,
    strides: [usize; 2],
}

impl Plane {
    fn new(run: &Execution, tensor: &Tensor, image: usize, plane: usize) -> Option<Self> {
        let &[image_stride, plane_stride, row_stride, pixel_stride] = tensor.desc.strides() else { return None };
        Some(Self {
            first: tensor.at(run, image * image_stride + plane * plane_stride),
            strides: [row_stride, pixel_stride],
        })
    }

    #[inline(always)]
    fn read(plane: Option<Self>, y: usize, x: usize) -> f32 {
        // SAFETY: the tensor is f32 with strides alone, and has a value for each output pixel.
        plane.map_or(1.0, |Self { first, strides }| unsafe { read_float(first, y * strides[0] + x * strides[1]) })
    }
}

impl Blocks {
    /// Lists the points of one deformable group for some pixels of an image.
    fn list(&self, run: &Execution, [image, group, first]: [usize; 3], points: &mut [Point]) {
        let ([_, height, width], taps) = (self.shape.axes, self.shape.taps());
        let pixel_pitch = 4 * self.source.desc.dims()[1];
        let row_pitch = width.input * pixel_pitch;
        let is_between = |(index, fraction): (isize, f32), size: usize| {
            ((index as usize) < size.saturating_sub(1)) & (fraction > 0.0) & (fraction < 1.0)
        };
        let between = |(index, fraction): (isize, f32), pitch: usize| {
            [(index as usize * pitch, 1.0 - fraction), ((index as usize + 1) * pitch, fraction)]
        };
        for tap in 0..taps {
            let (plane, row, column) = (group * taps + tap, tap / width.kernel, tap % width.kernel);
            let [downs, rights] = [0, 1].map(|axis| Plane::new(run, &self.offsets, image, 2 * plane + axis));
            let factors = Plane::new(run, &self.mask, image, plane);
            let (mut y, mut x) = (first / width.output, first % width.output);
            for point in points[tap..].iter_mut().step_by(taps) {
                let down = locate(&height, y, row, Plane::read(downs, y, x));
                let right = locate(&width, x, column, Plane::read(rights, y, x));
                let found = if is_between(down, height.input) & is_between(right, width.input) {
                    Some((between(down, row_pitch), between(right, pixel_pitch)))
                } else {
                    let rows = self.border.neighbours(down, height.input, row_pitch);
                    rows.zip(self.border.neighbours(right, width.input, pixel_pitch))
                };
                let factor = Plane::read(factors, y, x);
                *point = found.map_or(Point::NOWHERE, |([upper, lower], columns)| {
                    Point::between([(upper.0, upper.1 * factor), (lower.0, lower.1 * factor)], columns)
                });
                (y, x) = if x + 1 == width.output { (y + 1, 0) } else { (y, x + 1) };
            }
        }
    }

    fn convolve(&self, kernel: &Kernel, run: &Execution, part: usize) -> Result<()> {
        let (image_pixels, group_bytes) =
            (self.shape.axes[1].output * self.shape.axes[2].output, 4 * self.sampler().channels);
        let (blocks, samples) = (image_pixels.div_ceil(self.pixels), run.part(self.samples, part));
        share(self.shape.batch * blocks, self.parts, part).try_for_each(|block| {
            let (image, first) = (block / blocks, block % blocks * self.pixels);
            let pixels = self.pixels.min(image_pixels - first);
            let source = self.source.at(run, image * self.source.desc.strides()[0]) as usize;
            let start = image * self.destination.desc.strides()[0] + first * pixel_stride(&self.destination.desc);
            let arguments = [
                (Argument::SOURCE, samples),
                (Argument::WEIGHTS, run.pointer(self.weights)),
                (Argument::BIAS, run.pointer(self.bias)),
                (Argument::DESTINATION, self.destination.at(run, start)),
            ];
            // SAFETY: the points lie in the image, and the scratch memory and the block are this part's own.
            unsafe {
                let points =
                    std::slice::from_raw_parts_mut(run.part(self.points, part).cast(), pixels * self.shape.taps());
                for group in 0..self.deformable_groups {
                    self.list(run, [image, group, first], points);
                    let [from, to] = [source, samples as usize].map(|start| start + group * group_bytes);
                    kernel.run(&[from, to, points.as_ptr() as usize, points.len()]);
                }
                self.convolutions[usize::from(pixels < self.pixels)].run_part(run, part, &arguments)
            }
        })
    }

    fn sampler(&self) -> Sampler {
        let channels = self.source.desc.dims()[1];
        Sampler {
            channels: channels / self.deformable_groups,
            output_pitch: 4 * channels,
            image_pitches: None,
            streams: false,
        }
    }
}

impl Plan for Blocks {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new((self.clone(), Kernel::new(self.isa, &self.sampler())?)))
    }
}

impl Operation for (Blocks, Kernel) {
    fn execute(&self, run: &Execution) -> Result<()> {
        let (plan, kernel) = self;
        plan.conversions.around(run, || try_parallel(plan.parts, |part| plan.convolve(kernel, run, part)))
    }
}
