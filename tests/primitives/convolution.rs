//! Convolution and deconvolution in every direction, against the definition.

use crate::support::{Chain, Operands, Random, Tensor, Tolerance, execute, plan, positions, sweep};
use dnnl::memory::{Argument, Attributes, DataType, DataType::*, MemoryDesc, Propagation, Quantization};
use dnnl::primitive::convolution::{Algorithm, Problem};
use dnnl::primitive::geometry::Window;
use dnnl::runtime::Target;

/// One spatial axis of the underlying forward convolution.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub input: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    /// Down to minus the stride, which leaves inputs unread.
    pub after: isize,
}

impl Extent {
    /// A window that fits an image of up to `largest` pixels.
    pub fn random(random: &mut Random, largest: usize, kernels: &[usize]) -> Self {
        let (kernel, stride) = (random.pick(kernels), random.pick(&[1, 1, 1, 2, 2, 3]));
        let dilation = random.pick(&[0, 0, 0, 1, 4]);
        let reach = (kernel - 1) * (dilation + 1) + 1;
        let mut padding = || if random.one_in(4) { random.size(0..=reach + 1) } else { (reach - 1) / 2 };
        let (before, after) = (padding(), padding());
        let input = random.size(1..=largest).max(reach.saturating_sub(before + after));
        match after == 0 && random.one_in(6) {
            true => Self { input: input + stride, kernel, stride, dilation, before, after: -(stride as isize) },
            false => Self { input, kernel, stride, dilation, before, after: after as isize },
        }
    }

    pub fn window(extents: &[Self]) -> Window {
        let list = |value: fn(&Self) -> usize| extents.iter().map(|extent| value(extent) as isize).collect();
        Window {
            strides: list(|extent| extent.stride),
            dilations: list(|extent| extent.dilation),
            padding_before: list(|extent| extent.before),
            padding_after: extents.iter().map(|extent| extent.after).collect(),
        }
    }

    /// The input under a tap, unless that is padding.
    pub fn place(&self, output: usize, tap: usize) -> Option<usize> {
        (output * self.stride + tap * (self.dilation + 1)).checked_sub(self.before).filter(|&place| place < self.input)
    }

    pub fn output(&self) -> usize {
        let padded = (self.input + self.before).strict_add_signed(self.after);
        (padded - (self.kernel - 1) * (self.dilation + 1) - 1) / self.stride + 1
    }
}

/// The channels are those of one group of the caller's source and destination.
#[derive(Clone, Debug)]
pub struct Case {
    pub batch: usize,
    pub groups: usize,
    pub channels: [usize; 2],
    pub extents: Vec<Extent>,
    pub transposed: bool,
    pub algorithm: Algorithm,
}

impl Case {
    fn random(random: &mut Random) -> Self {
        let largest: &[usize] = random.pick(&[&[70][..], &[9, 12], &[9, 12], &[3, 36], &[3, 4, 5]]);
        let kernels: &[usize] = random.pick(&[&[1][..], &[3], &[1, 2, 3], &[1, 2, 3, 5]]);
        let extents: Vec<_> = largest.iter().map(|&largest| Extent::random(random, largest, kernels)).collect();
        let groups = random.pick(&[1, 1, 1, 1, 2, 3, 8]);
        let taps: usize = extents.iter().map(|extent| extent.kernel).product();
        let most = 4000 / (taps * groups);
        let first = random.pick(&[1, 2, 3, 4, 8, 13, 16, 24, 40, 64, 130]);
        let mut channels = [first, random.pick(&[1, 3, 4, 7, 8, 16, 19, 32, 48, 70]).min(most.div_ceil(first))];
        random.shuffle(&mut channels);
        let (batch, transposed) = (random.pick(&[1, 1, 2, 3]), random.one_in(4));
        Self { batch, groups, channels, extents, transposed, algorithm: Algorithm::Direct }
    }

    /// The dimensions of the source, the weights and the destination.
    pub fn dims(&self) -> [Vec<usize>; 3] {
        let image = |side: usize| {
            let is_input = (side == 0) != self.transposed;
            let spatial = self.extents.iter().map(|extent| if is_input { extent.input } else { extent.output() });
            [self.batch, self.groups * self.channels[side]].into_iter().chain(spatial).collect()
        };
        let leading = [self.groups, self.channels[1], self.channels[0]].into_iter().skip((self.groups == 1).into());
        [image(0), leading.chain(self.extents.iter().map(|extent| extent.kernel)).collect(), image(1)]
    }

    /// `types` are those of the source, the weights and the destination.
    pub fn problem(&self, random: &mut Random, propagation: Propagation, types: [DataType; 3]) -> Problem {
        let dims = self.dims();
        // Some methods take only images that are both planar, or both without blocks.
        let shared =
            random.one_in(3).then(|| random.pick(&[MemoryDesc::plain, MemoryDesc::plain, MemoryDesc::channels_last]));
        let [source, weights, destination] = std::array::from_fn(|index| match random.below(8) {
            _ if index != 1 && shared.is_some() => shared.unwrap()(&dims[index], types[index]).unwrap(),
            0 => random.layout(&dims[index], types[index]),
            1..=3 => MemoryDesc::any(&dims[index], types[index]).unwrap(),
            4 | 5 if index == 1 => MemoryDesc::any(&dims[index], types[index]).unwrap(),
            _ => random.common_layout(&dims[index], types[index]),
        });
        let has_bias = propagation != Propagation::BackwardData && !random.one_in(3);
        let bias = MemoryDesc::any(&dims[2][1..2], if types[1] == Bf16 { random.pick(&[F32, Bf16]) } else { F32 });
        let window = Extent::window(&self.extents);
        let (transposed, algorithm) = (self.transposed, self.algorithm);
        let bias = if has_bias { bias.unwrap() } else { MemoryDesc::ZERO };
        Problem { propagation, transposed, algorithm, source, weights, bias, destination, window }
    }

    /// The tensor at `wanted` among the source, weights and destination, from the other two. All are row-major.
    pub fn reference(&self, mut tensors: [Vec<f64>; 3], wanted: usize) -> Vec<f64> {
        let dims = self.dims();
        tensors[wanted] = vec![0.0; dims[wanted].iter().product()];
        let sizes = |size: fn(&Extent) -> usize| self.extents.iter().map(size).collect::<Vec<_>>();
        let (inputs, outputs, kernel) = (sizes(|e| e.input), sizes(Extent::output), sizes(|e| e.kernel));
        let [source_plane, destination_plane] = [0, 2].map(|side| dims[side][2..].iter().product::<usize>());
        let mut products = Vec::new();
        for (output_index, output) in positions(&outputs).enumerate() {
            for (tap_index, tap) in positions(&kernel).enumerate() {
                let input = self.extents.iter().enumerate().map(|(axis, extent)| extent.place(output[axis], tap[axis]));
                if let Some(input) = input.collect::<Option<Vec<_>>>() {
                    let mut pixels = [row_major(&input, &inputs), tap_index, output_index];
                    pixels.swap(0, if self.transposed { 2 } else { 0 });
                    products.push(pixels);
                }
            }
        }
        let ([sources, destinations], taps) = (self.channels, kernel.iter().product::<usize>());
        for at in positions(&[self.batch, self.groups, destinations, sources]) {
            let (image, filter) = (at[0] * self.groups + at[1], (at[1] * destinations + at[2]) * sources + at[3]);
            let starts = [
                (image * sources + at[3]) * source_plane,
                filter * taps,
                (image * destinations + at[2]) * destination_plane,
            ];
            for pixels in &products {
                let value = |side: usize| tensors[side % 3][starts[side % 3] + pixels[side % 3]];
                let product = value(wanted + 1) * value(wanted + 2);
                tensors[wanted][starts[wanted] + pixels[wanted]] += product;
            }
        }
        std::mem::take(&mut tensors[wanted])
    }

    /// Runs one direction on small whole numbers. `error` is the error allowed in a sum.
    pub fn check(
        &self,
        random: &mut Random,
        target: Target,
        propagation: Propagation,
        types: [DataType; 3],
        error: f64,
    ) {
        let problem = self.problem(random, propagation, types);
        let (wanted, arguments) = match propagation {
            Propagation::BackwardData => (0, [Argument::DIFF_SOURCE, Argument::WEIGHTS, Argument::DIFF_DESTINATION]),
            Propagation::BackwardWeights => (1, [Argument::SOURCE, Argument::DIFF_WEIGHTS, Argument::DIFF_DESTINATION]),
            _ => (2, [Argument::SOURCE, Argument::WEIGHTS, Argument::DESTINATION]),
        };
        let attributes =
            if wanted == 2 { self.attributes(random, types[0], error == 0.0) } else { Attributes::default() };
        let descriptor = plan(&problem, &attributes, target).unwrap();
        let mut fill = |desc: &MemoryDesc| {
            let range = match desc.data_type() {
                // Seven bits, or just too much for them, decide between products of bytes and of words.
                U8 => random.pick(&[0..=255, 0..=255, 0..=128, 127..=128, 128..=129]),
                S8 => random.pick(&[-128..=127, -128..=127, -64..=64, -128..=-127, 63..=64, 64..=65]),
                _ => -4..=4,
            };
            Tensor::from_fn(desc, |_| random.integer(range.clone()))
        };
        let mut tensors = arguments.map(|argument| fill(descriptor.desc(argument)));
        let previous = tensors[wanted].values();
        if attributes.post_ops.is_empty() {
            tensors[wanted] = Tensor::new(&tensors[wanted].desc);
        }
        let bias_argument = if wanted == 1 { Argument::DIFF_BIAS } else { Argument::BIAS };
        let bias = (!problem.bias.is_zero()).then(|| fill(descriptor.desc(bias_argument)));
        let operands = Operands::random(random, &descriptor);
        let own = arguments.into_iter().zip(&tensors).chain(bias.iter().map(|bias| (bias_argument, bias)));
        execute(&descriptor, operands.and(own));

        let mut values = tensors.each_ref().map(Tensor::values);
        for (value, at) in values[0].iter_mut().zip(positions(tensors[0].desc.dims())) {
            *value -= operands.zero_point(Argument::SOURCE, &at);
        }
        let (sums, dims) = (self.reference(values, wanted), tensors[wanted].desc.dims());
        // Only post-ops round, and they may do so before terms of this size cancel.
        let largest = sums.iter().fold(1.0, |largest: f64, sum| largest.max(sum.abs()));
        let rounding = if attributes == Attributes::default() && largest < 1e7 { 0.0 } else { 4e-6 };
        let magnification = if attributes.post_ops.is_empty() { 1.0 } else { 16.0 };
        let tolerance = Tolerance { absolute: (rounding + error * magnification) * largest, relative: rounding };
        tensors[wanted].assert_matches(tolerance, |at| {
            let index = row_major(at, dims);
            if wanted != 2 {
                return sums[index];
            }
            let filter = [at[1] / self.channels[1], at[1] % self.channels[1], 0, 0, 0, 0];
            let filter = &filter[(self.groups == 1).into()..][..problem.weights.rank()];
            let scale = operands.scale(Argument::SOURCE, at) * operands.scale(Argument::WEIGHTS, filter);
            let bias = bias.as_ref().map_or(0.0, |bias| bias.get(&at[1..2]));
            operands.finish(at, f64::from(sums[index] as f32) * scale + bias, previous[index])
        });
        if let (1, Some(bias)) = (wanted, &bias) {
            let mut sums = vec![0.0; bias.desc.elements()];
            positions(tensors[2].desc.dims()).for_each(|at| sums[at[1]] += tensors[2].get(&at));
            bias.assert_matches(Tolerance::EXACT, |at| sums[at[0]]);
        }
    }

    fn attributes(&self, random: &mut Random, source: DataType, is_exact: bool) -> Attributes {
        let mut attributes = Attributes::default();
        if random.one_in(2) {
            let exact_input = is_exact && !source.is_integer();
            attributes.post_ops = Chain { exact_input, ..Chain::ALL }.random(random, &self.dims()[2]);
        }
        let by_filter = if self.groups == 1 { 1 } else { 3 };
        for (of, varying) in [(Argument::SOURCE, 0), (Argument::WEIGHTS, by_filter), (Argument::DESTINATION, 2)] {
            if source.is_integer() && random.one_in(2) {
                attributes.scales.set(of, Quantization::new(random.pick(&[0, varying]), F32));
            }
            if source.is_integer() && of != Argument::WEIGHTS && random.one_in(3) {
                attributes.zero_points.set(of, Quantization::new(random.pick(&[0, 2]), S32));
            }
        }
        attributes
    }
}

pub fn row_major(position: &[usize], dims: &[usize]) -> usize {
    position.iter().zip(dims).fold(0, |index, (place, extent)| index * extent + place)
}

/// The types of the two inputs and of the output.
pub fn float_types(random: &mut Random) -> [DataType; 3] {
    let input = random.pick(&[F32, F32, F32, F32, Bf16, Bf16, F16, F8E4M3]);
    [input, input, random.pick(&[input, F32])]
}

pub fn integer_types(random: &mut Random) -> [DataType; 3] {
    [random.pick(&[U8, S8]), S8, random.pick(&[U8, S8, S32, F32, Bf16])]
}

#[test]
fn forward() {
    sweep(400, |random, target| {
        let types = if random.one_in(3) { integer_types(random) } else { float_types(random) };
        Case::random(random).check(random, target, Propagation::ForwardInference, types, 0.0);
    });
}

#[test]
fn backward_data() {
    sweep(150, |random, target| {
        let [input, weights, output] = float_types(random);
        Case::random(random).check(random, target, Propagation::BackwardData, [output, weights, input], 0.0);
    });
}

#[test]
fn backward_weights() {
    sweep(200, |random, target| {
        let ([input, _, output], mut case) = (float_types(random), Case::random(random));
        case.batch = if random.one_in(20) { 0 } else { case.batch };
        case.check(random, target, Propagation::BackwardWeights, [input, output, input], 0.0);
    });
}

/// A case that Winograd's method applies to.
fn winograd_case(random: &mut Random) -> Case {
    let mut case = Case { algorithm: Algorithm::Auto, ..Case::random(random) };
    let rank = case.extents.len();
    for (axis, extent) in case.extents.iter_mut().enumerate() {
        let kernel = if axis + 2 < rank || rank > 1 && random.one_in(8) { 1 } else { 3 };
        let [before, after] = [(); 2].map(|()| if kernel == 1 { 0 } else { random.pick(&[0, 1, 1, 1, 3]) });
        *extent = Extent { input: extent.input + 2, kernel, stride: 1, dilation: 0, before, after: after as isize };
    }
    case.channels = case.channels.map(|channels| channels + random.pick(&[0, 8, 16]));
    if case.groups == 1 && case.extents.iter().map(|extent| extent.kernel).eq([3, 3]) {
        case.algorithm = Algorithm::Winograd;
    }
    case
}

#[test]
fn winograd() {
    sweep(120, |random, target| {
        let propagation =
            random.pick(&[Propagation::ForwardInference, Propagation::BackwardData, Propagation::BackwardWeights]);
        let (mut case, data_type) = (winograd_case(random), random.pick(&[F32, F32, Bf16]));
        // Only f32 restricts what may be asked for by name.
        case.algorithm = if data_type == F32 { case.algorithm } else { Algorithm::Winograd };
        case.check(random, target, propagation, [data_type; 3], 1e-5);
    });
}

#[test]
fn phases_as_channels() {
    sweep(30, |random, target| {
        let (stride, mut case) = (random.pick(&[8, 24, 64]), Case::random(random));
        let [kernel, before, after] = [2..=3, 0..=1, 0..=1].map(|range| stride * random.size(range));
        let input = stride * random.size(3..=9) + random.pick(&[0, 0, 0, 5]);
        case.extents.truncate(2);
        *case.extents.last_mut().unwrap() =
            Extent { input, kernel, stride, dilation: 0, before, after: after as isize };
        (case.groups, case.channels, case.transposed) = (1, [random.pick(&[1, 5, 18]), 1], true);
        let types = float_types(random);
        case.check(random, target, Propagation::ForwardInference, types, 0.0);
    });
}

/// With so many taps and edges, the padding is multiplied rather than skipped.
#[test]
fn vast_kernels() {
    sweep(3, |random, target| {
        let extent = |input, kernel, padding| Extent {
            input,
            kernel,
            stride: 1,
            dilation: 0,
            before: padding,
            after: padding as isize,
        };
        let (extents, channels) = (vec![extent(5, 2048, 2060), extent(1, 1, 0)], [2, 19]);
        let case = Case { batch: 1, groups: 1, channels, extents, transposed: false, algorithm: Algorithm::Direct };
        for propagation in [Propagation::ForwardInference, Propagation::BackwardWeights] {
            case.check(random, target, propagation, [F32; 3], 0.0);
        }
    });
}
