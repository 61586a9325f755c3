//! Reorders between any layouts and types.

use crate::support::{Operands, Random, Tensor, Tolerance, execute, plan, sweep, targets};
use dnnl::error::Error;
use dnnl::memory::{Argument, Attributes, DataType, DataType::*, Float, MemoryDesc, PostOp, Quantization, RUNTIME};
use dnnl::primitive::reorder::Reorder;

const SOURCE: Argument = Argument::SOURCE;
const DESTINATION: Argument = Argument::DESTINATION;
const TYPES: [DataType; 14] = [F32, F32, F32, F32, Bf16, F16, S32, S8, U8, F8E5M2, F8E4M3, S4, U4, F4E2M1];

/// Up to five axes, and now and then enough elements for several threads.
pub fn shape(random: &mut Random) -> Vec<usize> {
    let sizes = [&[1, 3, 8, 16, 17, 24, 32, 70, 130][..], &[1, 2, 3, 4, 16, 19, 48], &[1, 2, 3, 6], &[1, 2], &[1, 3]];
    let mut dims: Vec<usize> = sizes[..random.size(1..=5)].iter().map(|some| random.pick(some)).collect();
    random.shuffle(&mut dims);
    dims
}

fn quantization(random: &mut Random, dims: &[usize], types: &[DataType]) -> Quantization {
    let mut shape = Quantization::new(random.below(1 << dims.len()) as u32, random.pick(types));
    if dims.len() >= 2 && random.one_in(2) {
        let divisor = |&dim: &usize| [16, 8, 3, 2, 1].into_iter().skip(random.below(5)).find(|size| dim % size == 0);
        shape.groups = dims[dims.len() - 2..].iter().filter_map(divisor).collect();
    }
    shape
}

#[test]
fn any_layouts_types_and_attributes() {
    sweep(900, |random, target| {
        let (dims, from, to) = (shape(random), random.pick(&TYPES), random.pick(&TYPES));
        let problem = Reorder { source: random.layout(&dims, from), destination: random.layout(&dims, to) };
        let mut attributes = Attributes::default();
        for of in [SOURCE, DESTINATION] {
            if random.one_in(5) {
                attributes.scales.set(of, quantization(random, &dims, &[F32, Bf16, E8M0]));
            }
            if random.one_in(5) {
                attributes.zero_points.set(of, quantization(random, &dims, &[S32, S8, S4]));
            }
        }
        if random.one_in(5) {
            attributes.post_ops.push(PostOp::Sum { scale: Float(0.5), zero_point: 0, data_type: Undefined });
        }
        let descriptor = plan(&problem, &attributes, target).unwrap();
        let source = Tensor::from_fn(&problem.source, |_| random.integer(-160..=160) / 4.0);
        let previous = Tensor::from_fn(&problem.destination, |_| random.integer(-4..=4));
        let mut destination = Tensor::new(&problem.destination);
        if !attributes.post_ops.is_empty() {
            destination.bytes.copy_from_slice(&previous.bytes);
        }
        let operands = Operands::random(random, &descriptor);
        execute(&descriptor, operands.and([(SOURCE, &source), (DESTINATION, &destination)]));
        destination.assert_matches(Tolerance::EXACT, |at| {
            operands.finish(at, operands.dequantize(SOURCE, &source, at), previous.get(at))
        });
    });
}

#[test]
fn a_change_of_layout_keeps_every_bit() {
    sweep(100, |random, target| {
        let (dims, data_type) = (shape(random), random.pick(&[F64, F32, S32, Bf16, F16, F8E4M3, S8, U8]));
        let (plain, other) = (MemoryDesc::plain(&dims, data_type).unwrap(), random.layout(&dims, data_type));
        let (mut first, middle, last) = (Tensor::new(&plain), Tensor::new(&other), Tensor::new(&plain));
        first.bytes.fill_with(|| random.bits() as u8);
        for (from, to) in [(&first, &middle), (&middle, &last)] {
            let problem = Reorder { source: from.desc.clone(), destination: to.desc.clone() };
            execute(&plan(&problem, &Attributes::default(), target).unwrap(), [(SOURCE, from), (DESTINATION, to)]);
        }
        assert!(*first.bytes == *last.bytes, "through {other:?}");
    });
}

#[test]
fn shapes_may_arrive_at_execution() {
    let open = |data_type| MemoryDesc::with_strides(&[RUNTIME, 5], data_type, Some(&[RUNTIME; 2])).unwrap();
    let problem = Reorder { source: open(F32), destination: open(S8) };
    let descriptor = plan(&problem, &Attributes::default(), targets()[0]).unwrap();
    for rows in [1, 7, 40] {
        let source = Tensor::from_fn(&MemoryDesc::plain(&[rows, 5], F32).unwrap(), |at| (at[0] * 5 + at[1]) as f64);
        let destination = Tensor::new(&MemoryDesc::with_order(&[rows, 5], S8, &[1, 0], &[]).unwrap());
        execute(&descriptor, [(SOURCE, &source), (DESTINATION, &destination)]);
        destination.assert_matches(Tolerance::EXACT, |at| source.get(at));
    }
}

#[test]
fn other_shapes_and_open_layouts_are_invalid() {
    let source = MemoryDesc::plain(&[2, 3], F32).unwrap();
    for destination in [MemoryDesc::plain(&[3, 2], F32), MemoryDesc::any(&[2, 3], F32), Ok(MemoryDesc::ZERO)] {
        let problem = Reorder { source: source.clone(), destination: destination.unwrap() };
        assert!(matches!(plan(&problem, &Attributes::default(), targets()[0]), Err(Error::Invalid(_))));
    }
}
