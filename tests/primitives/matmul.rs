//! Matmul and the inner product.

use crate::support::*;
use dnnl::error::Error;
use dnnl::memory::DataType::{self, *};
use dnnl::memory::{Argument, Attributes, MemoryDesc, Propagation, Quantization};
use dnnl::primitive::matmul::Matmul;
use dnnl::primitive::matmul::inner_product::InnerProduct;
use dnnl::runtime::Target;

const SOURCE: Argument = Argument::SOURCE;
const WEIGHTS: Argument = Argument::WEIGHTS;
const BIAS: Argument = Argument::BIAS;
const DESTINATION: Argument = Argument::DESTINATION;

/// Whole numbers: all that a byte holds if `is_wide`, and otherwise few enough for exact sums in f32.
fn filled(random: &mut Random, desc: &MemoryDesc, is_wide: bool) -> Tensor {
    let range = match desc.data_type() {
        U8 if is_wide => 0..=255,
        S8 if is_wide => -128..=127,
        U8 | U4 => 0..=15,
        S8 | S4 => -8..=7,
        _ => -3..=3,
    };
    Tensor::from_fn(desc, |_| random.integer(range.clone()))
}

fn matrix_layout(random: &mut Random, dims: &[usize], data_type: DataType) -> MemoryDesc {
    let mut order: Vec<usize> = (0..dims.len()).collect();
    match random.below(8) {
        0 => return random.layout(dims, data_type),
        1 | 2 => return MemoryDesc::any(dims, data_type).unwrap(),
        3..=5 => order.swap(dims.len() - 2, dims.len() - 1),
        _ => {}
    }
    MemoryDesc::with_order(dims, data_type, &order, &[]).unwrap()
}

/// `depth` is the axis of the tensor that is summed over.
fn quantization(random: &mut Random, dims: &[usize], depth: usize, data_type: DataType, group: usize) -> Quantization {
    let (rank, other) = (dims.len(), 2 * dims.len() - 3 - depth);
    let mask = random.pick(&[0, 1 << other, 1 << other, 3 << (rank - 2), 3 << (rank - 2), (1 << rank) - 1]);
    let mut groups = vec![1; rank];
    groups[depth] = random.pick(&[group, group, group, group, 1, dims[depth].max(1)]);
    groups[other] = if random.one_in(6) && dims[other].is_multiple_of(2) { 2 } else { 1 };
    Quantization { groups: groups.split_off(rank - 2), ..Quantization::new(mask, data_type) }
}

fn check(random: &mut Random, target: Target, problem: &Matmul, attributes: &Attributes) {
    let descriptor = plan(problem, attributes, target).unwrap();
    let is_wide =
        problem.destination.data_type() == S32 && attributes.post_ops.is_empty() && attributes.scales.is_empty();
    let [source, weights, bias, destination] =
        [SOURCE, WEIGHTS, BIAS, DESTINATION].map(|of| filled(random, descriptor.desc(of), is_wide));
    let (operands, previous) = (Operands::random(random, &descriptor), destination.copy_at(Edge::End));
    execute(
        &descriptor,
        operands.and([(SOURCE, &source), (WEIGHTS, &weights), (BIAS, &bias), (DESTINATION, &destination)]),
    );

    let real = |of, tensor: &Tensor| {
        positions(tensor.desc.dims()).map(|at| operands.dequantize(of, tensor, &at)).collect::<Vec<_>>()
    };
    let (left, right, rank) = (real(SOURCE, &source), real(WEIGHTS, &weights), source.desc.rank());
    let (depth, columns) = (weights.desc.dims()[rank - 2], weights.desc.dims()[rank - 1]);
    let tolerance = if is_wide { Tolerance::EXACT } else { Tolerance::of(1e-5) };
    destination.assert_matches(tolerance, |at| {
        let start =
            |dims: &[usize], axes: usize| (0..axes).fold(0, |index, axis| index * dims[axis] + at[axis] % dims[axis]);
        let (row, matrix) = (start(source.desc.dims(), rank - 1) * depth, start(weights.desc.dims(), rank - 2) * depth);
        let sum: f64 = (0..depth).map(|k| left[row + k] * right[(matrix + k) * columns + at[rank - 1]]).sum();
        operands.finish(at, sum + if bias.desc.is_zero() { 0.0 } else { bias.broadcast(at) }, previous.get(at))
    });
}

fn random_case(random: &mut Random, target: Target, types: &[[DataType; 3]], is_quantized: bool) {
    let [source_type, weights_type, destination_type] = random.pick(types);
    let group = random.pick(&[1, 1, 3, 8, 16, 32]);
    let mut size = |limits: &[usize]| {
        let limit = random.pick(limits);
        random.size(1..=limit)
    };
    let (rows, columns, depth) =
        (size(&[1, 4, 12, 70]), size(&[3, 40, 100, 150]), size(&[8, 70, 300]).next_multiple_of(group));
    let columns = columns.next_multiple_of(random.pick(&[1, 2]));
    let batch: Vec<usize> =
        (0..random.pick(&[0, 0, 1, 2])).map(|_| random.size(1..=if rows * columns > 600 { 2 } else { 3 })).collect();
    let sides: Vec<usize> = batch.iter().map(|_| random.below(3)).collect();
    let dims = |side: usize, last: [usize; 2]| -> Vec<usize> {
        batch.iter().zip(&sides).map(|(&dim, &broadcast)| if broadcast == side { 1 } else { dim }).chain(last).collect()
    };
    let (source, weights, result) = (dims(0, [rows, depth]), dims(1, [depth, columns]), dims(9, [rows, columns]));
    let bias: Vec<usize> = result.iter().map(|&dim| random.pick(&[1, dim])).collect();
    let is_bare = destination_type == S32 && random.one_in(2);
    let problem = Matmul {
        source: if random.one_in(2) {
            MemoryDesc::any(&source, source_type).unwrap()
        } else {
            matrix_layout(random, &source, source_type)
        },
        weights: matrix_layout(random, &weights, weights_type),
        bias: if is_bare || random.one_in(2) { MemoryDesc::ZERO } else { matrix_layout(random, &bias, F32) },
        destination: if random.one_in(2) {
            MemoryDesc::any(&result, destination_type).unwrap()
        } else {
            matrix_layout(random, &result, destination_type)
        },
    };
    let mut attributes = Attributes::default();
    if !is_bare {
        attributes.post_ops = Chain { sum: destination_type.bits() >= 8, ..Chain::ALL }.random(random, &result);
    }
    let rank = result.len();
    for (of, desc, axis) in [(SOURCE, &problem.source, rank - 1), (WEIGHTS, &problem.weights, rank - 2)]
        .into_iter()
        .filter(|_| is_quantized)
    {
        if !is_bare && random.below(3) <= usize::from(of == WEIGHTS) {
            let data_type = random.pick(&[F32, F32, Bf16, F16, E8M0]);
            attributes.scales.set(of, quantization(random, desc.dims(), axis, data_type, group));
        }
        if desc.data_type().is_integer() && random.one_in(3) {
            let data_type = random.pick(&[S32, S8, S4]);
            attributes.zero_points.set(of, quantization(random, desc.dims(), axis, data_type, group));
        }
    }
    if is_quantized && !is_bare && random.one_in(3) {
        attributes.scales.set(DESTINATION, Quantization::new(0, F32));
        attributes.zero_points.set(DESTINATION, Quantization::new(0, S32));
    }
    check(random, target, &problem, &attributes);
}

#[test]
fn floats_multiply() {
    let types =
        [[F32; 3], [F32; 3], [F32; 3], [Bf16; 3], [Bf16, Bf16, F32], [F16; 3], [F8E4M3, F8E5M2, F16], [F4E2M1; 3]];
    sweep(250, |random, target| random_case(random, target, &types, false));
}

#[test]
fn integers_multiply_exactly() {
    let types =
        [[U8, S8, S32], [S8, S8, S32], [U8, S8, U8], [S8, S8, F32], [U8, U8, S32], [S8, S4, F32], [U8, U4, S32]];
    sweep(250, |random, target| random_case(random, target, &types, true));
}

#[test]
fn quantized_weights_multiply_floats() {
    let types = [
        [F32, S4, F32],
        [Bf16, U4, F32],
        [Bf16, S8, Bf16],
        [F16, U8, F32],
        [Bf16, F8E4M3, F32],
        [F16, F4E2M1, F32],
        [F32; 3],
    ];
    sweep(250, |random, target| random_case(random, target, &types, true));
}

fn plain(types: [DataType; 3], [rows, depth, columns]: [usize; 3]) -> Matmul {
    let [source, weights, destination] = [(0, [rows, depth]), (1, [depth, columns]), (2, [rows, columns])]
        .map(|(index, dims)| MemoryDesc::plain(&dims, types[index]).unwrap());
    Matmul { source, weights, bias: MemoryDesc::ZERO, destination }
}

#[test]
fn many_threads_empty_sums_and_sums_past_f32() {
    sweep(1, |random, target| {
        for threads in [16, 64] {
            check(random, Target { threads, ..target }, &plain([F32; 3], [50, 200, 130]), &Attributes::default());
        }
        check(random, target, &plain([F32; 3], [3, 0, 5]), &Attributes::default());
        for rows in [1, 9] {
            let problem = plain([U8, U8, S32], [rows, 2001, 17]);
            check(random, target, &problem, &Attributes::default());
        }
    });
}

#[test]
fn shapes_that_do_not_multiply_are_refused() {
    let good = plain([F32; 3], [2, 3, 4]);
    let desc = |dims: &[usize]| MemoryDesc::plain(dims, F32).unwrap();
    for problem in [
        Matmul { source: desc(&[2, 4]), ..good.clone() },
        Matmul { weights: desc(&[1, 3, 4]), ..good.clone() },
        Matmul { bias: desc(&[2, 2]), ..good.clone() },
        Matmul { source: desc(&[2, 2, 3]), weights: desc(&[3, 3, 4]), destination: desc(&[3, 2, 4]), ..good.clone() },
    ] {
        assert!(matches!(plan(&problem, &Attributes::default(), targets()[0]), Err(Error::Invalid(_))));
    }
}

#[test]
fn inner_products_run_in_every_direction() {
    use Propagation::*;
    sweep(120, |random, target| {
        let propagation = random.pick(&[ForwardInference, ForwardTraining, BackwardData, BackwardWeights]);
        let [source_type, weights_type, destination_type] = match random.below(3) {
            0 if propagation.is_forward() => [U8, S8, F32],
            1 => [Bf16; 3],
            _ => [F32; 3],
        };
        let (batch, outputs) = (random.size(0..=20), random.size(1..=40));
        let inner: Vec<usize> =
            [random.size(1..=20)].into_iter().chain((0..random.below(3)).map(|_| random.size(1..=3))).collect();
        let has_bias = propagation != BackwardData && random.one_in(2);
        let mut desc = |first: usize, rest: &[usize], data_type| {
            let dims = [&[first], rest].concat();
            if random.one_in(2) { MemoryDesc::any(&dims, data_type).unwrap() } else { random.layout(&dims, data_type) }
        };
        let (source, weights) = (desc(batch, &inner, source_type), desc(outputs, &inner, weights_type));
        let bias = if has_bias { desc(outputs, &[], F32) } else { MemoryDesc::ZERO };
        let problem =
            InnerProduct { propagation, source, weights, bias, destination: desc(batch, &[outputs], destination_type) };
        let mut attributes = Attributes::default();
        if propagation.is_forward() {
            attributes.post_ops = Chain::ALL.random(random, &[batch, outputs]);
            attributes.scales.set(WEIGHTS, Quantization::new(random.below(2) as u32, F32));
        }
        let descriptor = plan(&problem, &attributes, target).unwrap();
        let arguments = match propagation {
            BackwardData => [Argument::DIFF_SOURCE, WEIGHTS, BIAS, Argument::DIFF_DESTINATION],
            BackwardWeights => [SOURCE, Argument::DIFF_WEIGHTS, Argument::DIFF_BIAS, Argument::DIFF_DESTINATION],
            _ => [SOURCE, WEIGHTS, BIAS, DESTINATION],
        };
        let tensors = arguments.map(|of| filled(random, descriptor.desc(of), false));
        let [source, weights, bias, destination] = &tensors;
        let (operands, previous) = (Operands::random(random, &descriptor), destination.copy_at(Edge::End));
        execute(&descriptor, operands.and(arguments.into_iter().zip(&tensors)));

        let of = |first: usize, rest: &[usize]| [&[first], rest].concat();
        match propagation {
            BackwardData => source.assert_matches(Tolerance::EXACT, |at| {
                (0..outputs).map(|output| destination.get(&[at[0], output]) * weights.get(&of(output, &at[1..]))).sum()
            }),
            BackwardWeights => {
                weights.assert_matches(Tolerance::EXACT, |at| {
                    (0..batch).map(|item| destination.get(&[item, at[0]]) * source.get(&of(item, &at[1..]))).sum()
                });
                bias.assert_matches(Tolerance::EXACT, |at| {
                    (0..batch).map(|item| destination.get(&[item, at[0]])).sum()
                });
            }
            _ => destination.assert_matches(Tolerance::of(1e-5), |at| {
                let term = |rest: &[usize]| {
                    source.get(&of(at[0], rest)) * operands.dequantize(WEIGHTS, weights, &of(at[1], rest))
                };
                let sum: f64 = positions(&inner).map(|rest| term(&rest)).sum();
                operands.finish(at, sum + if has_bias { bias.get(&at[1..]) } else { 0.0 }, previous.get(at))
            }),
        }
    });
}
