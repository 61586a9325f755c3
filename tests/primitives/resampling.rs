//! Resampling in both directions.

use crate::support::{Chain, Edge, Operands, Random, Tensor, Tolerance, execute, plan, positions, sweep, targets};
use dnnl::error::Error;
use dnnl::memory::{Argument, Attributes, DataType::*, Dims, MemoryDesc, PostOp, Propagation};
use dnnl::primitive::resampling::{Interpolation, Resampling};

/// The source elements behind one of the destination, with their weights.
fn taps(interpolation: Interpolation, source: &[usize], destination: &[usize], at: &[usize]) -> Vec<(Dims, f64)> {
    (2..at.len()).fold(vec![(at.iter().copied().collect(), 1.0)], |taps: Vec<(Dims, f64)>, axis| {
        let centre = (at[axis] as f64 + 0.5) * source[axis] as f64 / destination[axis] as f64 - 0.5;
        let along = match interpolation {
            Interpolation::Nearest => vec![(centre.round(), 1.0)],
            Interpolation::Linear => {
                let centre = f64::from((centre + 0.5) as f32) - 0.5;
                vec![(centre.floor(), 1.0 - (centre - centre.floor())), (centre.ceil(), centre - centre.floor())]
            }
        };
        let mut joined = Vec::new();
        for (mut place, weight) in taps {
            for &(index, factor) in along.iter().filter(|tap| tap.1 != 0.0) {
                place[axis] = (index as usize).min(source[axis] - 1);
                joined.push((place.clone(), weight * factor));
            }
        }
        joined
    })
}

fn problem(random: &mut Random, propagation: Propagation) -> Resampling {
    let rank = random.size(3..=5);
    let channels = random.pick(&[1, 2, 3, 8, 16, 17, 70, 150][..if rank == 3 { 8 } else { 6 }]);
    let [mut from, mut to] = [0; 2].map(|_| vec![1 + channels % 2, channels]);
    for _ in 2..rank {
        from.push(random.size(1..=[90, 24, 6][rank - 3]));
        to.push(if random.one_in(5) { from[from.len() - 1] } else { random.size(1..=[90, 24, 6][rank - 3]) });
    }
    let types = [0; 2].map(|_| random.pick(&[F32, F32, F32, F32, Bf16, F16, S32, S8, U8]));
    let input = if random.one_in(4) { random.layout(&from, types[0]) } else { random.common_layout(&from, types[0]) };
    let output = if random.one_in(4) { random.layout(&to, types[1]) } else { MemoryDesc::any(&to, types[1]).unwrap() };
    let interpolation = random.pick(&[Interpolation::Nearest, Interpolation::Linear]);
    Resampling { propagation, interpolation, input, output }
}

#[test]
fn forward_matches_scalar_code() {
    sweep(200, |random, target| {
        let problem = problem(random, Propagation::ForwardInference);
        let (from, to) = (problem.input.dims(), problem.output.dims());
        let chain = Chain { exact_input: false, ..Chain::ALL };
        let post_ops = if random.one_in(3) { chain.random(random, to) } else { Vec::new() };
        let sums = post_ops.iter().any(|post_op| matches!(post_op, PostOp::Sum { .. }));
        let descriptor = plan(&problem, &Attributes { post_ops, ..Attributes::default() }, target).unwrap();
        let source = Tensor::from_fn(&problem.input, |_| random.integer(-8..=8));
        let previous = Tensor::from_fn(descriptor.desc(Argument::DESTINATION), |_| random.integer(0..=4));
        let destination = if sums { previous.copy_at(Edge::End) } else { Tensor::new(&previous.desc) };
        let operands = Operands::random(random, &descriptor);
        execute(&descriptor, operands.and([(Argument::SOURCE, &source), (Argument::DESTINATION, &destination)]));
        destination.assert_matches(Tolerance::of(2e-5), |at| {
            let taps = taps(problem.interpolation, from, to, at);
            operands.finish(at, taps.iter().map(|(place, weight)| source.get(place) * weight).sum(), previous.get(at))
        });
    });
}

#[test]
fn backward_is_the_transpose() {
    sweep(200, |random, target| {
        let problem = problem(random, Propagation::BackwardData);
        let (from, to) = (problem.input.dims(), problem.output.dims());
        let descriptor = plan(&problem, &Attributes::default(), target).unwrap();
        let incoming = Tensor::from_fn(&problem.input, |_| random.integer(-2..=2));
        let outgoing = Tensor::new(descriptor.desc(Argument::DIFF_SOURCE));
        execute(&descriptor, [(Argument::DIFF_DESTINATION, &incoming), (Argument::DIFF_SOURCE, &outgoing)]);
        let mut expected = Tensor::from_fn(&MemoryDesc::plain(to, F64).unwrap(), |_| 0.0);
        for at in positions(from) {
            for (place, weight) in taps(problem.interpolation, to, from, &at) {
                expected.set(&place, expected.get(&place) + weight * incoming.get(&at));
            }
        }
        outgoing.assert_matches(Tolerance::of(1e-5), |at| expected.get(at));
    });
}

#[test]
fn an_infinity_reaches_only_its_neighbours() {
    sweep(40, |random, target| {
        let [from, to] = [0; 2].map(|_| [1, 2, random.size(1..=9), random.size(1..=60)]);
        let (input, output) = (random.common_layout(&from, F32), MemoryDesc::any(&to, F32).unwrap());
        let interpolation = random.pick(&[Interpolation::Nearest, Interpolation::Linear]);
        let problem = Resampling { propagation: Propagation::ForwardInference, interpolation, input, output };
        let descriptor = plan(&problem, &Attributes::default(), target).unwrap();
        let source = Tensor::from_fn(&problem.input, |_| if random.one_in(9) { f64::INFINITY } else { 0.0 });
        let destination = Tensor::new(descriptor.desc(Argument::DESTINATION));
        execute(&descriptor, [(Argument::SOURCE, &source), (Argument::DESTINATION, &destination)]);
        destination.assert_matches(Tolerance::EXACT, |at| {
            taps(interpolation, &from, &to, at).iter().map(|tap| source.get(&tap.0)).sum()
        });
    });
}

#[test]
fn only_spatial_axes_change() {
    for to in [&[1, 3, 4][..], &[1, 2], &[1, 2, 4, 4], &[1, 2, 0]] {
        let (input, output) = (MemoryDesc::plain(&[1, 2, 3], F32).unwrap(), MemoryDesc::any(to, F32).unwrap());
        let (propagation, interpolation) = (Propagation::ForwardTraining, Interpolation::Linear);
        let outcome =
            plan(&Resampling { propagation, interpolation, input, output }, &Attributes::default(), targets()[0]);
        assert!(matches!(outcome, Err(Error::Invalid(_))), "{to:?}");
    }
}
