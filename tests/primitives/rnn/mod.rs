//! Recurrent layers in inference and training.

mod reference;

use crate::support::{Random, Tensor, Tolerance, execute, plan, sweep, targets};
use dnnl::error::Error;
use dnnl::memory::DataType::{self, *};
use dnnl::memory::EltwiseAlgorithm::{Exp, Logistic, Relu, Tanh};
use dnnl::memory::{
    Argument, Attributes, Eltwise, Float, MemoryDesc, PerArgument, Propagation, RnnDataQuantization,
    RnnWeightsQuantization,
};
use dnnl::primitive::Description;
use dnnl::primitive::reorder::Reorder;
use dnnl::primitive::rnn::*;
use dnnl::runtime::{Isa, Target};
use reference::{Reference, flat, weight_scale};

const RESULTS: [Argument; 3] = [DESTINATION, DESTINATION_STATE, DESTINATION_CELL];
const MATRICES: [Argument; 3] = [WEIGHTS, STATE_WEIGHTS, PROJECTION];

fn layout(random: &mut Random, dims: &[usize], data_type: DataType) -> MemoryDesc {
    match random.below(6) {
        0 if !dims.contains(&0) => random.layout(dims, data_type),
        0..3 => MemoryDesc::plain(dims, data_type).unwrap(),
        _ => MemoryDesc::any(dims, data_type).unwrap(),
    }
}

/// `types` are those of the data and of the weights.
fn problem(random: &mut Random, propagation: Propagation, types: [DataType; 2]) -> Rnn {
    use Direction::*;
    let cell = match random.below(8) {
        0 => Cell::Vanilla(Eltwise::new(random.pick(&[Relu, Tanh, Logistic]), random.pick(&[0.0, -0.25]), 0.0)),
        1..4 => Cell::Lstm,
        _ => Cell::Gru { is_linear: random.one_in(2), has_attention: random.one_in(2) },
    };
    let direction = random.pick(&[LeftToRight, LeftToRight, RightToLeft, Concatenated, Summed]);
    // Sizes that cross a boundary are large on one side only, to keep the reference quick.
    let (layers, steps, batch, widest) = match random.below(16) {
        0 => (1, random.size(0..=1), random.size(0..=2), 20),
        1 | 2 => (random.size(1..=2), random.size(50..=110), 1, 7),
        3 | 4 => (1, random.size(1..=3), random.size(9..=110), 7),
        5..9 => (1, random.size(1..=2), random.size(1..=2), 150),
        _ => (random.size(1..=3), random.size(1..=4), random.size(1..=7), 20),
    };
    let mut channels =
        || if random.one_in(4) { widest / 16 * 16 + 1 - usize::from(widest > 16) } else { random.size(1..=widest) };
    let (hidden, projected, first, loose) = (channels(), channels(), channels().min(40), channels());
    let is_projected = cell == Cell::Lstm && random.one_in(3);
    let outputs = if is_projected { projected } else { hidden };
    let inputs = if layers > 1 { outputs } else { first };
    let carried = if steps == 1 && !matches!(cell, Cell::Gru { .. }) { loose } else { outputs };
    let each = |dims: &[usize]| [&[layers, direction.count()], dims].concat();
    let [data, weights] = types;
    let is_lstm = cell == Cell::Lstm;
    let mut state_type = || if data.is_integer() { random.pick(&[data, F32]) } else { data };
    let (states, rest) =
        ([state_type(), state_type()], if data.is_integer() { F32 } else { random.pick(&[data, F32]) });
    let shapes = [
        (SOURCE, vec![steps, batch, inputs], data, true),
        (SOURCE_STATE, each(&[batch, carried]), states[0], !random.one_in(3)),
        (SOURCE_CELL, each(&[batch, hidden]), rest, is_lstm && !random.one_in(3)),
        (ATTENTION, vec![steps, batch, 1], rest, matches!(cell, Cell::Gru { has_attention: true, .. })),
        (WEIGHTS, each(&[inputs, cell.gates(), hidden]), weights, true),
        (STATE_WEIGHTS, each(&[carried, cell.gates(), hidden]), weights, true),
        (PEEPHOLE, each(&[3, hidden]), F32, is_lstm && random.one_in(2)),
        (PROJECTION, each(&[hidden, outputs]), weights, is_projected),
        (BIAS, each(&[cell.sums(), hidden]), rest, !random.one_in(5)),
        (DESTINATION, vec![steps, batch, outputs << usize::from(direction == Concatenated)], states[1], true),
        (DESTINATION_STATE, each(&[batch, outputs]), states[0], !random.one_in(3)),
        (DESTINATION_CELL, each(&[batch, hidden]), rest, is_lstm && !random.one_in(3)),
    ];
    let mut tensors = PerArgument::default();
    for (argument, dims, data_type, _) in shapes.into_iter().filter(|shape| shape.3) {
        tensors.set(argument, layout(random, &dims, data_type));
    }
    Rnn { propagation, cell, direction, tensors, overwrites: false }
}

/// Weights shrink with their depth, so that no error grows from step to step.
fn fill(random: &mut Random, argument: Argument, desc: &MemoryDesc) -> Tensor {
    let bound = if MATRICES.contains(&argument) { (desc.dims()[2] as f64).sqrt().recip() } else { 1.0 };
    Tensor::from_fn(desc, |_| match desc.data_type() {
        U8 => random.integer(0..=255),
        S8 => random.integer(-128..=127),
        _ if argument == ATTENTION => random.real(0.0, 1.0),
        _ => random.real(-bound, bound),
    })
}

fn listed(tensors: &[(Argument, Tensor)]) -> impl Iterator<Item = (Argument, &Tensor)> {
    tensors.iter().map(|(argument, tensor)| (*argument, tensor))
}

fn inputs(random: &mut Random, description: &Description) -> Vec<(Argument, Tensor)> {
    description.inputs().map(|argument| (argument, fill(random, argument, description.desc(argument)))).collect()
}

/// With bf16 instructions, states are rounded between steps.
fn float_tolerance(problem: &Rnn, target: Target) -> f64 {
    let is_bf16 = [SOURCE, WEIGHTS].iter().all(|&argument| problem.tensors.get(argument).unwrap().data_type() == Bf16);
    if is_bf16 && target.isa == Isa::Avx512Bf16 { 2e-2 } else { 1e-5 }
}

/// Runs a forward problem, checks its results, and returns the reference with the workspace.
fn check_forward<'a>(
    random: &mut Random,
    problem: &'a Rnn,
    attributes: &'a Attributes,
    target: Target,
) -> (Reference<'a>, Vec<(Argument, Tensor)>) {
    let descriptor = plan(problem, attributes, target).unwrap();
    let mut tensors = inputs(random, &descriptor);
    let reference = Reference::new(problem, attributes, &tensors);
    tensors.extend(descriptor.outputs().map(|argument| (argument, Tensor::new(descriptor.desc(argument)))));
    execute(&descriptor, listed(&tensors));
    for (argument, tensor) in listed(&tensors).filter(|(argument, _)| RESULTS.contains(argument)) {
        let (mut scale, mut shift) = reference.coding();
        let mut error = if reference.has_tie { 4.0 / scale } else { float_tolerance(problem, target) };
        match tensor.desc.data_type().is_integer() {
            true if argument == DESTINATION && problem.direction == Direction::Summed => {
                (shift, error) = (2.0 * shift, error * scale)
            }
            true => error *= scale,
            false => (scale, shift) = (1.0, 0.0),
        }
        let tolerance = Tolerance { absolute: error, relative: float_tolerance(problem, target) };
        let nodes = &reference.nodes[&argument];
        tensor.assert_matches(tolerance, |at| reference.value(nodes[flat(tensor.desc.dims(), at)]) * scale + shift);
    }
    (reference, tensors)
}

fn float_types(random: &mut Random) -> [DataType; 2] {
    random.pick(&[[F32; 2], [F32; 2], [F32; 2], [Bf16; 2], [Bf16; 2], [F16; 2], [F32, Bf16]])
}

#[test]
fn inference_matches_scalar_code() {
    sweep(100, |random, target| {
        let types = float_types(random);
        let problem = problem(random, Propagation::ForwardInference, types);
        check_forward(random, &problem, &Attributes::default(), target);
    });
}

#[test]
fn training_matches_the_slopes_of_scalar_code() {
    sweep(100, |random, target| {
        let (types, attributes) = (float_types(random), Attributes::default());
        let forward = problem(random, Propagation::ForwardTraining, types);
        let (reference, mut tensors) = check_forward(random, &forward, &attributes, target);
        let mut backward = Rnn { propagation: Propagation::Backward, overwrites: random.one_in(2), ..forward.clone() };
        for (argument, desc) in forward.tensors.iter() {
            backward.tensors.set(gradient(argument), layout(random, desc.dims(), F32));
        }
        let descriptor = plan(&backward, &attributes, target).unwrap();
        for (argument, tensor) in tensors.iter_mut().filter(|(argument, _)| MATRICES.contains(argument)) {
            *tensor = Tensor::from_fn(descriptor.desc(*argument), |at| tensor.get(at));
        }
        let arguments = || forward.tensors.iter().map(|(argument, _)| argument);
        let random_gradient = |of| (gradient(of), fill(random, gradient(of), descriptor.desc(gradient(of))));
        let gradients: Vec<_> = arguments().map(random_gradient).collect();
        let before: Vec<_> = gradients.iter().map(|(_, tensor)| tensor.values()).collect();
        execute(&descriptor, listed(&tensors).chain(listed(&gradients)));

        let seeds = arguments().zip(&before).filter(|(argument, _)| RESULTS.contains(argument));
        let slopes =
            reference.slopes(seeds.flat_map(|(of, values)| reference.nodes[&of].iter().copied().zip(values.clone())));
        for ((of, (_, tensor)), before) in
            arguments().zip(&gradients).zip(&before).filter(|((of, _), _)| !RESULTS.contains(of))
        {
            let accumulates = !backward.overwrites && (WEIGHTS..=BIAS).contains(&of);
            let nodes = &reference.nodes[&of];
            let largest = nodes.iter().fold(1.0_f64, |largest, &node| largest.max(slopes[node].abs()));
            // A rounded state can put a relu's argument on the other side of its corner.
            let is_relu = matches!(forward.cell, Cell::Vanilla(function) if function.algorithm == Relu);
            if is_relu && float_tolerance(&forward, target) > 1e-5 {
                continue;
            }
            tensor.assert_matches(Tolerance::of(float_tolerance(&forward, target) * largest), |at| {
                let index = flat(tensor.desc.dims(), at);
                slopes[nodes[index]] + if accumulates { before[index] } else { 0.0 }
            });
        }
    });
}

fn weight_scales(random: &mut Random, dims: &[usize], typical: f64) -> Option<RnnWeightsQuantization> {
    let mask = random.pick(&[0, (1 << dims.len()) - 8, 1 << (dims.len() - 1)]);
    let count = (0..dims.len()).filter(|axis| mask >> axis & 1 == 1).map(|axis| dims[axis]).product();
    let scales = (0..count).map(|_| Float(random.real(typical, 2.0 * typical) as f32)).collect();
    Some(RnnWeightsQuantization { mask, scales })
}

#[test]
fn quantized_inference_matches_scalar_code() {
    sweep(100, |random, target| {
        let data = random.pick(&[U8, U8, S8]);
        let mut problems = std::iter::repeat_with(|| problem(random, Propagation::ForwardInference, [data, S8]));
        let problem = problems.find(|problem| problem.cell.can_be_quantized()).unwrap();
        let shift = Float(random.pick(&[0.0, 7.25, 20.0]) + if data == U8 && !random.one_in(4) { 100.0 } else { 0.0 });
        let mut scales = |argument| {
            let dims = problem.tensors.get(argument)?.dims();
            weight_scales(random, dims, 128.0 * (dims[2].max(20) as f64).sqrt())
        };
        let (rnn_weights, rnn_projection) = (scales(STATE_WEIGHTS), scales(PROJECTION));
        let rnn_data = Some(RnnDataQuantization { scale: Float(150.0), shift });
        let attributes = Attributes { rnn_data, rnn_weights, rnn_projection, ..Attributes::default() };
        check_forward(random, &problem, &attributes, target);
    });
}

#[test]
fn reorders_quantize_states_and_weights() {
    sweep(30, |random, target| {
        let kinds = [
            (&[3, 2, 19][..], U8),
            (&[1, 2, 3, 19], U8),
            (&[1, 2, 3, 19], S8),
            (&[1, 2, 5, 4, 19], S8),
            (&[1, 2, 5, 19], S8),
        ];
        let kind = random.below(kinds.len());
        let (dims, data_type) = kinds[kind];
        let order: Vec<usize> = (0..dims.len()).collect();
        let blocks = if kind >= 3 { vec![(dims.len() - 1, 16), (2, 2)] } else { Vec::new() };
        let destination = Tensor::new(&MemoryDesc::with_order(dims, data_type, &order, &blocks).unwrap());
        let source = Tensor::from_fn(&random.layout(dims, F32), |_| random.real(-2.0, 2.0));
        let attributes = Attributes {
            rnn_data: Some(RnnDataQuantization { scale: Float(64.0), shift: Float(30.0) }),
            rnn_weights: weight_scales(random, kinds[3].0, 50.0),
            rnn_projection: weight_scales(random, kinds[4].0, 20.0),
            ..Attributes::default()
        };
        let problem = Reorder { source: source.desc.clone(), destination: destination.desc.clone() };
        execute(&plan(&problem, &attributes, target).unwrap(), [(SOURCE, &source), (DESTINATION, &destination)]);
        destination.assert_matches(Tolerance::of(1e-7), |at| match kind {
            3 => source.get(at) * weight_scale(&attributes.rnn_weights, dims, at),
            4 => source.get(at) * weight_scale(&attributes.rnn_projection, dims, at),
            _ => source.get(at) * 64.0 + 30.0,
        });
    });
}

#[test]
fn inconsistent_problems_are_refused() {
    let mut tensors = PerArgument::default();
    let any = |dims: &[usize]| MemoryDesc::any(dims, F32).unwrap();
    [SOURCE, DESTINATION].into_iter().for_each(|argument| tensors.set(argument, any(&[3, 2, 8])));
    [WEIGHTS, STATE_WEIGHTS].into_iter().for_each(|argument| tensors.set(argument, any(&[2, 1, 8, 4, 8])));
    let (propagation, direction) = (Propagation::ForwardInference, Direction::LeftToRight);
    let valid = Rnn { propagation, cell: Cell::Lstm, direction, tensors, overwrites: false };
    let with = |argument, dims: &[usize]| {
        let mut problem = valid.clone();
        problem.tensors.set(argument, any(dims));
        problem
    };
    let outcome = |problem: &Rnn| plan(problem, &Attributes::default(), targets()[0]).map(drop);
    assert_eq!(outcome(&valid), Ok(()));
    let faulty = [
        with(SOURCE, &[3, 2]),
        with(SOURCE, &[3, 2, 9]),
        with(DESTINATION, &[]),
        with(STATE_WEIGHTS, &[2, 1, 9, 4, 8]),
        with(SOURCE_STATE, &[2, 1, 3, 8]),
        with(BIAS, &[2, 1, 3, 8]),
        with(ATTENTION, &[3, 2, 1]),
        with(PROJECTION, &[2, 1, 8, 4]),
        Rnn { direction: Direction::Summed, ..valid.clone() },
        Rnn { propagation: Propagation::Backward, ..valid.clone() },
        Rnn { cell: Cell::Vanilla(Eltwise::new(Exp, 0.0, 0.0)), ..valid.clone() },
    ];
    for problem in &faulty {
        assert!(matches!(outcome(problem), Err(Error::Invalid(_))), "{problem:?}");
    }
}
