//! Convolution with a depthwise post-op, against the two layers one after the other.

use crate::convolution::{Case, Extent, row_major};
use crate::support::{Chain, Operands, Random, Tensor, Tolerance, execute, plan, positions, scalar, sweep, targets};
use dnnl::error::Error;
use dnnl::memory::{Argument, Attributes, DataType, DataType::*, Eltwise, EltwiseAlgorithm, Float, MemoryDesc};
use dnnl::memory::{BinaryAlgorithm, PostOp, Propagation, Quantization};
use dnnl::primitive::convolution::Algorithm;
use dnnl::runtime::Target;

const WEIGHTS: Argument = Argument::depthwise(Argument::WEIGHTS);
const BIAS: Argument = Argument::depthwise(Argument::BIAS);
const DESTINATION: Argument = Argument::depthwise(Argument::DESTINATION);

fn first_layer(random: &mut Random) -> Case {
    let is_pointwise = !random.one_in(4);
    let mut extent = |largest| match is_pointwise {
        true => Extent { input: random.size(1..=largest), kernel: 1, stride: 1, dilation: 0, before: 0, after: 0 },
        false => Extent::random(random, largest, &[1, 2, 3]),
    };
    let (extents, groups) = (vec![extent(24), extent(9)], random.pick(&[1, 1, 1, 1, 1, 3]));
    let channels = [random.pick(&[1, 3, 8, 19]), random.pick(&[1, 5, 16, 17, 48, 130usize]).div_ceil(groups)];
    Case { batch: random.pick(&[1, 1, 2]), groups, channels, extents, transposed: false, algorithm: Algorithm::Direct }
}

/// The layer that a post-op makes of an image of these dimensions.
fn second_layer(dims: &[usize], [kernel, stride, before]: [usize; 3]) -> Case {
    let after = |input: usize| ((input.div_ceil(stride) - 1) * stride + kernel).saturating_sub(input + before);
    let extent = |&input: &usize| Extent { input, kernel, stride, dilation: 0, before, after: after(input) as isize };
    let (batch, groups, extents) = (dims[0], dims[1], dims[2..].iter().map(extent).collect());
    Case { batch, groups, channels: [1, 1], extents, transposed: false, algorithm: Algorithm::Direct }
}

fn depthwise([weights_type, bias_type, destination_type]: [DataType; 3], window: [usize; 3]) -> PostOp {
    let [kernel, stride, padding] = window;
    PostOp::Depthwise { weights_type, bias_type, destination_type, kernel, stride, padding }
}

/// Post-ops with exact results, so that the image between the layers has one right value.
fn exact_post_ops(random: &mut Random, dims: &[usize]) -> Vec<PostOp> {
    let shape = random.pick(&[[dims[0], dims[1], dims[2], dims[3]], [1, dims[1], 1, 1], [1, 1, dims[2], 1]]);
    let binary =
        PostOp::Binary { algorithm: BinaryAlgorithm::Add, operand: random.layout(&shape, F32), condition: None };
    let all = [binary, PostOp::Eltwise(Eltwise::new(EltwiseAlgorithm::Relu, 0.5, 0.0))];
    all.into_iter().filter(|_| random.one_in(2)).collect()
}

fn check(random: &mut Random, target: Target) {
    let [source, weights, between, last] = match random.below(4) {
        0 => [random.pick(&[U8, S8]), S8, random.pick(&[U8, S8]), random.pick(&[U8, S8, S32, F32])],
        _ => random.pick(&[[F32; 4], [F32; 4], [Bf16; 4], [Bf16, Bf16, Bf16, F32], [F16; 4]]),
    };
    let (first, kernel) = (first_layer(random), random.pick(&[1, 2, 3, 3, 3, 5]));
    let (dims, window) = (first.dims()[2].clone(), [kernel, random.pick(&[1, 1, 2, 3]), random.below(kernel)]);
    let second = second_layer(&dims, window);
    let problem = first.problem(random, Propagation::ForwardInference, [source, weights, between]);

    let mut attributes = Attributes { post_ops: exact_post_ops(random, &dims), ..Attributes::default() };
    let index = attributes.post_ops.len();
    attributes.post_ops.push(depthwise([weights, random.pick(&[F32, Undefined]), last], window));
    attributes.post_ops.extend(Chain { exact_input: false, ..Chain::ALL }.random(random, &second.dims()[2]));
    attributes.deterministic = random.one_in(8);
    if source.is_integer() {
        for (of, varying) in [(Argument::SOURCE, 0), (Argument::DESTINATION, 2), (WEIGHTS, 3), (DESTINATION, 2)] {
            attributes.scales.set(of, Quantization::new(random.pick(&[0, varying]), F32));
        }
        if random.one_in(2) {
            attributes.zero_points.set(Argument::SOURCE, Quantization::new(random.pick(&[0, 2]), S32));
        }
    }
    let descriptor = plan(&problem, &attributes, target).unwrap();
    let arguments = [Argument::SOURCE, Argument::WEIGHTS, Argument::BIAS, WEIGHTS, BIAS, Argument::DESTINATION];
    let tensors = arguments.map(|of| Tensor::from_fn(descriptor.desc(of), |_| random.integer(-3..=3)));
    let [source, weights, bias, filters, second_bias, destination] = &tensors;
    assert_eq!(destination.desc.dims(), second.dims()[2]);
    let (operands, previous) = (Operands::random(random, &descriptor), destination.values());
    execute(&descriptor, operands.and(arguments.into_iter().zip(&tensors).filter(|pair| !pair.1.desc.is_zero())));

    let bias_at = |bias: &Tensor, at: &[usize]| if bias.desc.is_zero() { 0.0 } else { bias.get(&at[1..2]) };
    let inputs = positions(source.desc.dims()).map(|at| operands.dequantize(Argument::SOURCE, source, &at));
    let sums = first.reference([inputs.collect(), weights.values(), Vec::new()], 2);
    let hidden = positions(&dims).zip(sums).map(|(at, sum)| {
        let scale = operands.scale(Argument::DESTINATION, &at);
        scalar::round_to(between, operands.post_ops(0..index, &at, sum + bias_at(bias, &at), 0.0) / scale) * scale
    });
    let sums = second.reference([hidden.collect(), filters.values(), Vec::new()], 2);
    let largest = sums.iter().fold(1.0, |largest: f64, sum| largest.max(sum.abs()));
    destination.assert_matches(Tolerance { absolute: 4e-6 * largest, relative: 4e-6 }, |at| {
        let place = row_major(at, destination.desc.dims());
        let value = sums[place] * operands.scale(WEIGHTS, &[at[1], 0, 0, 0, 0]) + bias_at(second_bias, at);
        let after = index + 1..attributes.post_ops.len();
        operands.post_ops(after, at, value, previous[place]) / operands.scale(DESTINATION, at)
    });
}

#[test]
fn two_layers() {
    sweep(120, check);
}

fn large_layer() -> dnnl::primitive::convolution::Problem {
    let extent = Extent { input: 512, kernel: 1, stride: 1, dilation: 0, before: 0, after: 0 };
    let case = Case { groups: 1, channels: [16, 64], extents: vec![extent; 2], ..second_layer(&[1; 4], [1, 1, 0]) };
    let mut problem = case.problem(&mut Random::new(0), Propagation::ForwardInference, [F32; 3]);
    for desc in [&mut problem.source, &mut problem.destination] {
        *desc = MemoryDesc::any(desc.dims(), F32).unwrap();
    }
    problem
}

#[test]
fn the_image_between_is_never_whole() {
    let attributes = Attributes { post_ops: vec![depthwise([F32; 3], [3, 1, 1])], ..Attributes::default() };
    for target in targets() {
        let descriptor = plan(&large_layer(), &attributes, target).unwrap();
        assert!(descriptor.scratch_bytes < descriptor.desc(Argument::DESTINATION).size() / 16, "{target:?}");
    }
}

#[test]
fn chains_without_a_meaning_are_refused() {
    let (sum, layer) =
        (PostOp::Sum { scale: Float(1.0), zero_point: 0, data_type: Undefined }, depthwise([F32; 3], [3, 1, 1]));
    for post_ops in [vec![sum, layer.clone()], vec![layer.clone(), layer], vec![depthwise([S8, F32, F32], [3, 1, 1])]] {
        let outcome = plan(&large_layer(), &Attributes { post_ops, ..Attributes::default() }, targets()[0]);
        assert!(matches!(outcome, Err(Error::Unimplemented(_))));
    }
}
