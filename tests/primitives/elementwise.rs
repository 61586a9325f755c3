//! Eltwise, binary and forward PReLU. The functions' own errors are tested in `math`.

use crate::reorder::shape;
use crate::support::{Chain, Edge, Operands, Random, Tensor, Tolerance, execute, formulas, plan, sweep};
use dnnl::memory::{
    Argument, Attributes, BinaryAlgorithm, DataType, DataType::*, Eltwise, EltwiseAlgorithm::*, MemoryDesc,
    Propagation, Quantization,
};
use dnnl::primitive::elementwise::{Binary, EltwiseBackward, EltwiseForward, PreluForward};

const SOURCE: Argument = Argument::SOURCE;
const DESTINATION: Argument = Argument::DESTINATION;
const TYPES: [DataType; 8] = [F32, F32, F32, Bf16, F16, S32, S8, U8];

/// Small whole numbers other than zero, in any type and layout.
pub fn filled(random: &mut Random, dims: &[usize]) -> Tensor {
    let data_type = random.pick(&TYPES);
    let values = &[-4.0, -2.0, -1.0, 1.0, 2.0, 4.0, 8.0][if data_type == U8 { 3 } else { 0 }..];
    Tensor::from_fn(&random.layout(dims, data_type), |_| random.pick(values))
}

/// An output, whose layout is as often open as not.
pub fn output(random: &mut Random, dims: &[usize]) -> MemoryDesc {
    let data_type = random.pick(&TYPES);
    if random.one_in(2) { MemoryDesc::any(dims, data_type).unwrap() } else { random.layout(dims, data_type) }
}

fn some_axes(random: &mut Random, dims: &[usize]) -> Vec<usize> {
    dims.iter().map(|&dim| if random.one_in(2) { 1 } else { dim }).collect()
}

#[test]
fn eltwise_forward_with_post_ops_and_in_place() {
    sweep(150, |random, target| {
        let (dims, in_place) = (shape(random), random.one_in(3));
        let source = filled(random, &dims);
        let function = Eltwise::new(random.pick(&[Relu, Linear, Tanh, Swish, GeluErf, Logistic]), 0.5, 1.0);
        let destination = if in_place { source.desc.clone() } else { output(random, &dims) };
        let propagation = Propagation::ForwardInference;
        let problem = EltwiseForward { propagation, function, source: source.desc.clone(), destination };
        let post_ops = Chain { sum: false, prelu: true, exact_input: false }.random(random, &dims);
        let descriptor = plan(&problem, &Attributes { post_ops, ..Attributes::default() }, target).unwrap();
        let destination = if in_place { source.copy_at(Edge::End) } else { Tensor::new(descriptor.desc(DESTINATION)) };
        let operands = Operands::random(random, &descriptor);
        let input = if in_place { &destination } else { &source };
        execute(&descriptor, operands.and([(SOURCE, input), (DESTINATION, &destination)]));
        destination.assert_matches(Tolerance::of(2e-5), |at| {
            operands.finish(at, formulas::eltwise(&function, source.get(at)), 0.0)
        });
    });
}

#[test]
fn eltwise_backward_multiplies_by_the_slope() {
    sweep(80, |random, target| {
        let dims = shape(random);
        let (data, incoming) = (filled(random, &dims), filled(random, &dims));
        let (function, role, slope): (_, _, fn(f64) -> f64) = match random.below(3) {
            0 => (Eltwise::new(Relu, 0.25, 0.0), SOURCE, |x| if x > 0.0 { 1.0 } else { 0.25 }),
            1 => (Eltwise::new(Square, 0.0, 0.0), SOURCE, |x| 2.0 * x),
            _ => (Eltwise { derive_from_result: true, ..Eltwise::new(Tanh, 0.0, 0.0) }, DESTINATION, |y| 1.0 - y * y),
        };
        let (diff_source, diff_destination) = (output(random, &dims), incoming.desc.clone());
        let problem = EltwiseBackward { function, data: data.desc.clone(), diff_source, diff_destination };
        let descriptor = plan(&problem, &Attributes::default(), target).unwrap();
        let outgoing = Tensor::new(descriptor.desc(Argument::DIFF_SOURCE));
        execute(
            &descriptor,
            [(role, &data), (Argument::DIFF_DESTINATION, &incoming), (Argument::DIFF_SOURCE, &outgoing)],
        );
        outgoing.assert_matches(Tolerance::EXACT, |at| slope(data.get(at)) * incoming.get(at));
    });
}

#[test]
fn binary_broadcasts_either_side() {
    sweep(250, |random, target| {
        let (dims, algorithm) = (shape(random), random.pick(&formulas::BINARY_ALGORITHMS));
        let right_dims = if random.one_in(3) { dims.clone() } else { some_axes(random, &dims) };
        let shrunk = |(&dim, &other): (&usize, &usize)| if dim == other && random.one_in(6) { 1 } else { dim };
        let left_dims: Vec<usize> = dims.iter().zip(&right_dims).map(shrunk).collect();
        let (left, right) = (filled(random, &left_dims), filled(random, &right_dims));
        let condition = Tensor::from_fn(&random.layout(&dims, S8), |_| random.integer(0..=1));
        let mut attributes = Attributes { post_ops: Chain::ALL.random(random, &dims), ..Attributes::default() };
        for of in [SOURCE, Argument::SOURCE_1].into_iter().filter(|_| random.one_in(4)) {
            attributes.scales.set(of, Quantization::new(0, F32));
        }
        let problem = Binary {
            algorithm,
            left: left.desc.clone(),
            right: right.desc.clone(),
            condition: if algorithm == BinaryAlgorithm::Select { condition.desc.clone() } else { MemoryDesc::ZERO },
            destination: output(random, &dims),
        };
        let descriptor = plan(&problem, &attributes, target).unwrap();
        let previous = Tensor::from_fn(descriptor.desc(DESTINATION), |_| random.integer(0..=4));
        let (destination, operands) = (previous.copy_at(Edge::End), Operands::random(random, &descriptor));
        let own = [(SOURCE, &left), (Argument::SOURCE_1, &right), (Argument::SOURCE_2, &condition)];
        execute(&descriptor, operands.and(own.into_iter().chain([(DESTINATION, &destination)])));
        destination.assert_matches(Tolerance::of(2e-5), |at| {
            let [left, right] = [own[0], own[1]].map(|(of, tensor)| tensor.broadcast(at) * operands.scale(of, at));
            operands.finish(at, formulas::binary(algorithm, left, right, condition.get(at)), previous.get(at))
        });
    });
}

#[test]
fn prelu_takes_any_broadcast() {
    sweep(80, |random, target| {
        let dims = shape(random);
        let slope_dims = some_axes(random, &dims);
        let (source, slopes) = (filled(random, &dims), filled(random, &slope_dims));
        let (propagation, destination) = (Propagation::ForwardTraining, output(random, &dims));
        let problem =
            PreluForward { propagation, source: source.desc.clone(), slopes: slopes.desc.clone(), destination };
        let descriptor = plan(&problem, &Attributes::default(), target).unwrap();
        let destination = Tensor::new(descriptor.desc(DESTINATION));
        execute(&descriptor, [(SOURCE, &source), (Argument::WEIGHTS, &slopes), (DESTINATION, &destination)]);
        destination.assert_matches(Tolerance::EXACT, |at| {
            source.get(at).max(0.0) + source.get(at).min(0.0) * slopes.broadcast(at)
        });
    });
}

/// Training takes the slope as `1 - y^2`, which is all error unless `y` is right to the last bits.
#[test]
fn tanh_is_within_three_steps_near_one() {
    sweep(1, |_, target| {
        let desc = MemoryDesc::plain(&[4000], F32).unwrap();
        let source = Tensor::from_fn(&desc, |at| 2.0 + at[0] as f64 / 500.0);
        let (destination, function) = (Tensor::new(&desc), Eltwise::new(Tanh, 0.0, 0.0));
        let propagation = Propagation::ForwardTraining;
        let problem = EltwiseForward { propagation, function, source: desc.clone(), destination: desc };
        execute(
            &plan(&problem, &Attributes::default(), target).unwrap(),
            [(SOURCE, &source), (DESTINATION, &destination)],
        );
        destination.assert_matches(Tolerance { absolute: 1.8e-7, relative: 0.0 }, |at| source.get(at).tanh());
    });
}
