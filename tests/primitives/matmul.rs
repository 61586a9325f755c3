//! Matmul and the inner product.

use crate::support::*;
use dnnl::error::Error;
use dnnl::memory::DataType::{self, *};
use dnnl::memory::{
    Argument, Attributes, BinaryAlgorithm, Float, FpMath, MemoryDesc, PostOp, Propagation, Quantization,
    QuantizationMode, RUNTIME,
};
use dnnl::primitive::Primitive;
use dnnl::primitive::matmul::Matmul;
use dnnl::primitive::matmul::inner_product::InnerProduct;
use dnnl::primitive::reorder::Reorder;
use dnnl::runtime::{Isa, Target};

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

fn random_problem(random: &mut Random, types: &[[DataType; 3]], is_quantized: bool) -> (Matmul, Attributes) {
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
    attributes.fpmath = random.pick(&[FpMath::Strict, FpMath::Strict, FpMath::Bf16]);
    (problem, attributes)
}

const FLOATS: &[[DataType; 3]] =
    &[[F32; 3], [F32; 3], [F32; 3], [Bf16; 3], [Bf16, Bf16, F32], [F16; 3], [F8E4M3, F8E5M2, F16], [F4E2M1; 3]];
const INTEGERS: &[[DataType; 3]] =
    &[[U8, S8, S32], [S8, S8, S32], [U8, S8, U8], [S8, S8, F32], [U8, U8, S32], [S8, S4, F32], [U8, U4, S32]];
const MIXED: &[[DataType; 3]] = &[
    [F32, S4, F32],
    [Bf16, U4, F32],
    [Bf16, S8, Bf16],
    [F16, U8, F32],
    [Bf16, F8E4M3, F32],
    [F16, F4E2M1, F32],
    [F32; 3],
];

fn check_random(types: &[[DataType; 3]], is_quantized: bool) {
    sweep(150, |random, target| {
        let (problem, attributes) = random_problem(random, types, is_quantized);
        check(random, target, &problem, &attributes);
    });
}

#[test]
fn floats_multiply() {
    check_random(FLOATS, false);
}

#[test]
fn integers_multiply_exactly() {
    check_random(INTEGERS, true);
}

#[test]
fn quantized_weights_multiply_floats() {
    check_random(MIXED, true);
}

#[test]
fn tiles_fit_the_registers_of_processors_that_are_not_at_hand() {
    let mut random = Random::new(0);
    for _ in 0..cases(600) {
        let (types, isa) = (random.pick(&[FLOATS, INTEGERS, MIXED]), random.pick(&Isa::ALL[2..]));
        let (problem, attributes) = random_problem(&mut random, types, types != FLOATS);
        let descriptor = plan(&problem, &attributes, Target { isa, ..targets()[0] }).unwrap();
        assert_eq!(Primitive::new(descriptor.clone()).err(), None, "{}", descriptor.text());
    }
}

#[test]
fn a_sum_reads_a_destination_that_a_reorder_filled_as_another_type() {
    let (target, problem) = (targets()[0], plain([U8, S8, S8], [1, 1, 1]));
    let (value, output) = (Tensor::from_fn(&problem.source, |_| 200.0), Tensor::new(&problem.destination));
    let fill = Reorder { source: problem.source.clone(), destination: problem.source.clone() };
    execute(&plan(&fill, &Attributes::default(), target).unwrap(), [(SOURCE, &value), (DESTINATION, &output)]);
    let post_ops = vec![PostOp::Sum { scale: Float(1.5), zero_point: 0, data_type: U8 }];
    let descriptor = plan(&problem, &Attributes { post_ops, ..Attributes::default() }, target).unwrap();
    execute(
        &descriptor,
        [(SOURCE, &value), (WEIGHTS, &Tensor::from_fn(&problem.weights, |_| -1.0)), (DESTINATION, &output)],
    );
    assert_eq!(output.values(), [100.0]);
}

#[test]
fn scales_have_no_descriptor_to_query() {
    use dnnl::capi::{dnnl_query_t, query::dnnl_primitive_desc_query_md};
    let mut attributes = Attributes::default();
    attributes.scales.set(WEIGHTS, Quantization::new(2, F32));
    let descriptor = plan(&plain([F32; 3], [2, 3, 4]), &attributes, targets()[0]).unwrap();
    // SAFETY: the descriptor is alive, and owns the answers.
    let rank = |of: Argument| unsafe {
        (*dnnl_primitive_desc_query_md(&*descriptor, dnnl_query_t::dnnl_query_exec_arg_md, of.0)).rank()
    };
    assert_eq!([WEIGHTS, Argument::scales(WEIGHTS)].map(rank), [2, 0]);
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

#[test]
fn shapes_may_arrive_at_execution() {
    let open = |dims: &[usize]| MemoryDesc::plain(dims, F32).unwrap();
    let problem = Matmul {
        source: open(&[RUNTIME, 5]),
        weights: open(&[5, RUNTIME]),
        bias: MemoryDesc::ZERO,
        destination: open(&[RUNTIME; 2]),
    };
    let add = PostOp::Binary { algorithm: BinaryAlgorithm::Add, operand: open(&[1, RUNTIME]), condition: None };
    let descriptor =
        plan(&problem, &Attributes { post_ops: vec![add], ..Attributes::default() }, targets()[0]).unwrap();
    for (rows, columns) in [(1, 7), (13, 20)] {
        let mut random = Random::new(1);
        let [source, weights, operand, destination] = [[rows, 5], [5, columns], [1, columns], [rows, columns]]
            .map(|dims| filled(&mut random, &open(&dims), false));
        let operand_argument = Argument::post_op(0, Argument::SOURCE_1);
        execute(
            &descriptor,
            [(SOURCE, &source), (WEIGHTS, &weights), (operand_argument, &operand), (DESTINATION, &destination)],
        );
        destination.assert_matches(Tolerance::EXACT, |at| {
            (0..5).map(|k| source.get(&[at[0], k]) * weights.get(&[k, at[1]])).sum::<f64>() + operand.broadcast(at)
        });
    }
}

#[test]
fn the_destination_computes_its_own_scales() {
    for (mode, scale_type, group) in
        [(QuantizationMode::DynamicMx, E8M0, 32), (QuantizationMode::DynamicFp, F8E4M3, 16)]
    {
        let (mut random, mut attributes) = (Random::new(1), Attributes::default());
        attributes
            .scales
            .set(DESTINATION, Quantization { groups: vec![1, group], mode, ..Quantization::new(3, scale_type) });
        let descriptor = plan(&plain([F32, F32, F4E2M1], [3, 9, 64]), &attributes, targets()[0]).unwrap();
        let arguments = [SOURCE, WEIGHTS, DESTINATION, Argument::scales(DESTINATION)];
        let tensors = arguments.map(|of| filled(&mut random, descriptor.desc(of), false));
        execute(&descriptor, arguments.into_iter().zip(&tensors));
        let [source, weights, destination, scales] = &tensors;
        let result =
            |index: usize| (0..9).map(|k| source.get(&[index / 64, k]) * weights.get(&[k, index % 64])).sum::<f64>();
        scales.assert_matches(Tolerance::EXACT, |at| {
            (0..group).map(|member| result(at[0] * group + member).abs()).fold(0.0, f64::max)
                / if group == 32 { 4.0 } else { 6.0 }
        });
        destination.assert_matches(Tolerance::EXACT, |at| {
            result(at[0] * 64 + at[1]) / scales.get(&[(at[0] * 64 + at[1]) / group])
        });
    }
}

#[test]
fn blas_products_follow_their_flags() {
    use dnnl::capi::dnnl_status_t as Status;
    use dnnl::capi::gemm::{dnnl_gemm_s8s8s32, dnnl_sgemm};
    let mut random = Random::new(1);
    for _ in 0..cases(40) {
        let ([m, n, k], flags) = (
            [(); 3].map(|()| random.size(0..=20)),
            [b"NT", b"nt", b"FC", b"RR"].map(|pair| random.pick(pair) as std::ffi::c_char),
        );
        let (alpha, beta, mode) =
            (random.pick(&[1.0, 1.0, 0.0, -2.0]), random.pick(&[0.0, 1.0, 3.0]), random.pick(&flags[2..]));
        let [a, b, c] = [(); 3].map(|()| (0..21 * 21).map(|_| random.integer(-128..=127) as i8).collect::<Vec<_>>());
        let at = |matrix: &[i8], flag: std::ffi::c_char, row: usize, column: usize| {
            i32::from(matrix[if flag as u8 & 31 == b'T' & 31 { column * 21 + row } else { row * 21 + column }])
        };
        let expected = |index: usize, [ao, bo]: [i32; 2], offset: i32| {
            let (row, column, before) = (index / 21, index % 21, i32::from(c[index]));
            let sum: i32 = (0..k).map(|k| (at(&a, flags[0], row, k) - ao) * (at(&b, flags[1], k, column) - bo)).sum();
            if row < m && column < n { alpha as i32 * sum + beta as i32 * before + offset } else { before }
        };
        let [left, right, mut floats] =
            [&a, &b, &c].map(|matrix| matrix.iter().map(|&value| f32::from(value)).collect::<Vec<_>>());
        let (mut integers, offsets): (Vec<i32>, Vec<i32>) =
            (c.iter().map(|&value| value.into()).collect(), (1 << 25..).take(21).collect());
        let [m, n, k] = [m, n, k].map(|size| size as i64);
        // SAFETY: every matrix has 21 rows of 21 elements.
        unsafe {
            let mut sgemm = |flag, pitch| {
                dnnl_sgemm(
                    flag,
                    flags[1],
                    m,
                    n,
                    k,
                    alpha,
                    left.as_ptr(),
                    21,
                    right.as_ptr(),
                    21,
                    beta,
                    floats.as_mut_ptr(),
                    pitch,
                )
            };
            assert_eq!([sgemm(b'X' as _, 21), sgemm(flags[0], n - 1)], [Status::dnnl_invalid_arguments; 2]);
            assert_eq!(sgemm(flags[0], 21), Status::dnnl_success);
            let (a, b, c) = (a.as_ptr(), b.as_ptr(), integers.as_mut_ptr());
            let status = dnnl_gemm_s8s8s32(
                flags[0],
                flags[1],
                mode,
                m,
                n,
                k,
                alpha,
                a,
                21,
                -5,
                b,
                21,
                3,
                beta,
                c,
                21,
                offsets.as_ptr(),
            );
            assert_eq!(status, Status::dnnl_success);
        }
        for index in 0..21 * 21 {
            let offset =
                offsets[[0, index / 21, index % 21][b"FCR".iter().position(|&each| each == mode as u8).unwrap()]];
            assert_eq!(
                (floats[index] as i32, integers[index]),
                (expected(index, [0, 0], 0), expected(index, [-5, 3], offset))
            );
        }
    }
}
