//! Concatenation, sum and shuffle.

use crate::elementwise::{filled, output};
use crate::reorder::shape;
use crate::support::{Operands, Tensor, Tolerance, execute, plan, sweep};
use dnnl::capi::engine::{dnnl_engine_create, dnnl_engine_destroy};
use dnnl::capi::primitive::dnnl_primitive_desc_destroy;
use dnnl::capi::rearrange::dnnl_shuffle_backward_primitive_desc_create;
use dnnl::capi::{dnnl_engine_kind_t, dnnl_status_t};
use dnnl::memory::{Argument, Attributes, DataType::F32, Float, MemoryDesc, Propagation, Quantization};
use dnnl::primitive::rearrange::{Concat, Shuffle, Sum};
use std::ptr::{null, null_mut};

const DESTINATION: Argument = Argument::DESTINATION;

fn arguments<'a>(sources: &'a [Tensor], destination: &'a Tensor) -> impl Iterator<Item = (Argument, &'a Tensor)> {
    (0..).map(Argument::multiple_source).zip(sources).chain([(DESTINATION, destination)])
}

#[test]
fn concat_joins_any_layouts() {
    sweep(120, |random, target| {
        let mut dims = shape(random);
        let (axis, mut attributes) = (random.below(dims.len()), Attributes::default());
        let extents: Vec<usize> = (0..random.size(1..=4)).map(|_| random.pick(&[0, 1, 3, 8, 16, 21])).collect();
        let mut sources = Vec::new();
        for (index, &extent) in extents.iter().enumerate() {
            dims[axis] = extent;
            let empty = || Tensor::new(&MemoryDesc::plain(&dims, F32).unwrap());
            sources.push(if extent == 0 { empty() } else { filled(random, &dims) });
            if random.one_in(5) {
                attributes.scales.set(Argument::multiple_source(index), Quantization::new(0, F32));
            }
        }
        dims[axis] = extents.iter().sum();
        let destination = if random.one_in(4) || dims[axis] == 0 { MemoryDesc::ZERO } else { output(random, &dims) };
        let problem = Concat { axis, sources: sources.iter().map(|source| source.desc.clone()).collect(), destination };
        let descriptor = plan(&problem, &attributes, target).unwrap();
        let (destination, operands) =
            (Tensor::new(descriptor.desc(DESTINATION)), Operands::random(random, &descriptor));
        execute(&descriptor, operands.and(arguments(&sources, &destination)));
        destination.assert_matches(Tolerance::EXACT, |at| {
            let (mut at, mut index) = (at.to_vec(), 0);
            while at[axis] >= extents[index] {
                at[axis] -= extents[index];
                index += 1;
            }
            operands.dequantize(Argument::multiple_source(index), &sources[index], &at)
        });
    });
}

#[test]
fn sum_takes_any_number_of_terms() {
    sweep(60, |random, target| {
        let count = random.pick(&[1, 2, 2, 3, 5, 18, 40]);
        let dims = if count > 5 { vec![2, random.size(1..=20), 3] } else { shape(random) };
        let sources: Vec<Tensor> = (0..count).map(|_| filled(random, &dims)).collect();
        let terms = sources.iter().map(|source| (Float(random.pick(&[1.0, 0.5, -2.0])), source.desc.clone())).collect();
        let problem = Sum { terms, destination: output(random, &dims) };
        let descriptor = plan(&problem, &Attributes::default(), target).unwrap();
        let destination = Tensor::new(descriptor.desc(DESTINATION));
        execute(&descriptor, arguments(&sources, &destination));
        destination.assert_matches(Tolerance::EXACT, |at| {
            sources.iter().zip(&problem.terms).map(|(source, term)| source.get(at) * f64::from(term.0.0)).sum()
        });
    });
}

#[test]
fn shuffle_transposes_an_axis_and_backward_undoes_it() {
    sweep(80, |random, target| {
        let mut dims = shape(random);
        let (axis, group_size, groups) = (random.below(dims.len()), random.size(1..=6), random.size(1..=8));
        dims[axis] = group_size * groups;
        let source = filled(random, &dims);
        let run = |propagation, roles: [Argument; 2], input: &Tensor| {
            let output = MemoryDesc::any(&dims, input.desc.data_type()).unwrap();
            let problem = Shuffle { propagation, axis, group_size, input: input.desc.clone(), output };
            let descriptor = plan(&problem, &Attributes::default(), target).unwrap();
            let output = Tensor::new(descriptor.desc(roles[1]));
            execute(&descriptor, [(roles[0], input), (roles[1], &output)]);
            output
        };
        let shuffled = run(Propagation::ForwardTraining, [Argument::SOURCE, DESTINATION], &source);
        shuffled.assert_matches(Tolerance::EXACT, |at| {
            let mut at = at.to_vec();
            at[axis] = at[axis] % groups * group_size + at[axis] / groups;
            source.get(&at)
        });
        let restored = run(Propagation::BackwardData, [Argument::DIFF_DESTINATION, Argument::DIFF_SOURCE], &shuffled);
        restored.assert_matches(Tolerance::EXACT, |at| source.get(at));
    });
}

#[test]
fn a_backward_shuffle_without_a_hint_or_a_layout_is_row_major() {
    let (open, mut engine, mut descriptor) = (MemoryDesc::any(&[2, 6, 3], F32).unwrap(), null_mut(), null_mut());
    // SAFETY: each pointer is valid or may be null, and the objects are used only until they are destroyed.
    unsafe {
        dnnl_engine_create(&mut engine, dnnl_engine_kind_t::dnnl_cpu, 0);
        let status =
            dnnl_shuffle_backward_primitive_desc_create(&mut descriptor, engine, &open, &open, 1, 2, null(), null());
        assert!(status == dnnl_status_t::dnnl_success);
        assert_eq!(*(&*descriptor).desc(Argument::DIFF_DESTINATION), MemoryDesc::plain(open.dims(), F32).unwrap());
        dnnl_primitive_desc_destroy(descriptor);
        dnnl_engine_destroy(engine);
    }
}
