//! Planning, caching, argument checks and nesting, through a scalar primitive that exists only here.

use crate::support::{Chain, Operands, Tensor, Tolerance, execute, plan, positions, sweep};
use dnnl::error::{Error, Result};
use dnnl::memory::{
    Argument, Attributes, DataType, Eltwise, EltwiseAlgorithm, MemoryDesc, PostOp, Quantization, RUNTIME,
};
use dnnl::primitive::*;
use dnnl::runtime::{Target, parallel};
use std::sync::Arc;

const SOURCE: Argument = Argument::SOURCE;
const DESTINATION: Argument = Argument::DESTINATION;

/// Copies f32 elements times one scale, by way of scratch memory.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Scale {
    source: MemoryDesc,
    destination: MemoryDesc,
    takes_runtime_shapes: bool,
}

#[derive(Clone)]
struct ScalePlan {
    source: Slot,
    destination: Slot,
    scale: Slot,
    staging: Slot,
    parts: usize,
}

impl Problem for Scale {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        planner.kind(Kind::Reorder, Default::default());
        planner.algorithm("eltwise_linear");
        planner.property(Property::Strides, self.source.strides());
        planner.accept(self.takes_runtime_shapes.then_some(Feature::RuntimeShapes));
        let (source, destination) =
            (planner.input(SOURCE, &self.source), planner.output(DESTINATION, &self.destination));
        planner.zero_padding(destination);
        let (scale, parts) = (planner.scales(SOURCE, self.source.dims())?, planner.target.threads);
        Ok(Box::new(ScalePlan { source, destination, scale, staging: planner.scratch_each(parts, 4), parts }))
    }
}

impl Plan for ScalePlan {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new(self.clone()))
    }
}

impl Operation for ScalePlan {
    fn execute(&self, run: &Execution) -> Result<()> {
        parallel(self.parts, |part| {
            let staging = run.part(self.staging, part).cast::<f32>();
            assert_eq!(staging as usize % 64, 0);
            for position in positions(run.desc(self.source).dims()).skip(part).step_by(self.parts) {
                let offset = |slot| run.desc(slot).offset_of(&position) - run.desc(slot).offset();
                let element = |slot| run.pointer(slot).cast::<f32>().wrapping_add(offset(slot));
                // SAFETY: the tests give both tensors one shape, and the parts have different positions.
                unsafe {
                    *staging = *element(self.source) * run.pointer(self.scale).cast::<f32>().as_ref().unwrap_or(&1.0);
                    *element(self.destination) = *staging;
                }
            }
        });
        Ok(())
    }
}

/// Two nested copies, with a row-major tensor between them.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Relay(Scale);

#[derive(Clone)]
struct RelayPlan([Nested; 2], [Slot; 3]);

impl Problem for Relay {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let (Scale { source, destination, .. }, none) = (&self.0, Attributes::default());
        let middle = plain(source.dims());
        let slots =
            [planner.input(SOURCE, source), planner.scratch(middle.size()), planner.output(DESTINATION, destination)];
        let steps = [planner.nest(scale(source, &middle), &none)?, planner.nest(scale(&middle, destination), &none)?];
        Ok(Box::new(RelayPlan(steps, slots)))
    }
}

impl Plan for RelayPlan {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new(self.clone()))
    }
}

impl Operation for RelayPlan {
    fn execute(&self, run: &Execution) -> Result<()> {
        self.0.iter().zip(self.1.windows(2)).try_for_each(|(step, slots)| {
            // SAFETY: the slots were declared with the step's descriptors.
            unsafe { step.run(run, &[(SOURCE, run.pointer(slots[0])), (DESTINATION, run.pointer(slots[1]))]) }
        })
    }
}

fn scale(source: &MemoryDesc, destination: &MemoryDesc) -> Scale {
    Scale { source: source.clone(), destination: destination.clone(), takes_runtime_shapes: false }
}

fn plain(dims: &[usize]) -> MemoryDesc {
    MemoryDesc::plain(dims, DataType::F32).unwrap()
}

fn scaled() -> Attributes {
    let mut attributes = Attributes::default();
    attributes.scales.set(SOURCE, Quantization::new(0, DataType::F32));
    attributes
}

/// Executes on tensors of ones, or on no buffer for a descriptor marked `false`. A refusal must leave them all alone.
fn accepts(descriptor: &Arc<Descriptor>, arguments: &[(Argument, MemoryDesc, bool)]) -> bool {
    let values = |argument| if argument == DESTINATION { 5.0 } else { 1.0 };
    let tensors: Vec<_> =
        arguments.iter().map(|(argument, desc, _)| Tensor::from_fn(desc, |_| values(*argument))).collect();
    let find = |wanted| {
        let index = arguments.iter().position(|(argument, ..)| *argument == wanted)?;
        let buffer = if arguments[index].2 { tensors[index].bytes.pointer() } else { std::ptr::null_mut() };
        Some(Given::new(&tensors[index].desc, buffer))
    };
    // SAFETY: each buffer is null or spans its descriptor.
    let outcome = unsafe { Primitive::new(descriptor.clone()).unwrap().execute(find) };
    if let Err(error) = &outcome {
        assert!(matches!(error, Error::Invalid(_)));
        for ((argument, ..), tensor) in arguments.iter().zip(&tensors) {
            tensor.assert_matches(Tolerance::EXACT, |_| values(*argument));
        }
    }
    outcome.is_ok()
}

#[test]
fn slots_find_tensors_scales_and_scratch_directly_and_when_nested() {
    sweep(100, |random, target| {
        let dims: Vec<_> = (0..random.size(1..=4)).map(|_| random.size(1..=9)).collect();
        let problem = scale(&random.layout(&dims, DataType::F32), &random.layout(&dims, DataType::F32));
        let source = Tensor::from_fn(&problem.source, |_| random.real(-9.0, 9.0));
        for descriptor in
            [plan(&problem, &scaled(), target), plan(&Relay(problem.clone()), &Attributes::default(), target)]
        {
            let (descriptor, destination) = (descriptor.unwrap(), Tensor::new(&problem.destination));
            let operands = Operands::random(random, &descriptor);
            execute(&descriptor, operands.and([(SOURCE, &source), (DESTINATION, &destination)]));
            destination.assert_matches(Tolerance::EXACT, |position| operands.dequantize(SOURCE, &source, position));
        }
    });
}

#[test]
fn padding_is_zeroed_and_elements_are_kept_in_every_width() {
    sweep(200, |random, _| {
        let dims: Vec<_> = (0..random.size(1..=3)).map(|_| random.size(1..=19)).collect();
        let data_type = random.pick(&[DataType::S4, DataType::S8, DataType::F32]);
        let mut tensor = Tensor::new(&random.layout(&dims, data_type));
        positions(&dims).for_each(|position| tensor.set(&position, -3.0));
        // SAFETY: the buffer spans the descriptor.
        unsafe { tensor.desc.zero_padding(tensor.bytes.pointer()) };
        tensor.assert_tidy();
        tensor.assert_matches(Tolerance::EXACT, |_| -3.0);
    });
}

#[test]
fn execution_refuses_harmful_arguments_and_takes_harmless_ones() {
    let desc = plain(&[1, 4, 6]);
    let descriptor = plan(&scale(&desc, &desc), &scaled(), Target::current()).unwrap();
    let (scales, scratchpad) = (Argument::scales(SOURCE), Argument::SCRATCHPAD);
    let right =
        [SOURCE, DESTINATION, scales, scratchpad].map(|argument| (argument, descriptor.desc(argument).clone(), true));
    let accepts_with =
        |argument, desc: MemoryDesc| accepts(&descriptor, &[&[(argument, desc, true)], &right[..]].concat());
    assert!(accepts(&descriptor, &right));
    for index in 0..right.len() {
        assert!(!accepts(&descriptor, &[&right[..index], &right[index + 1..]].concat()), "missing {index}");
        let mut without_buffer = right.clone();
        without_buffer[index].2 = false;
        assert!(!accepts(&descriptor, &without_buffer), "no buffer {index}");
    }
    for argument in [SOURCE, DESTINATION] {
        assert!(!accepts_with(argument, MemoryDesc::ZERO));
        assert!(!accepts_with(argument, plain(&[1, 4, 5])));
        assert!(!accepts_with(argument, desc.with_type(DataType::S32)));
        assert!(!accepts_with(argument, MemoryDesc::channels_last(desc.dims(), DataType::F32).unwrap()));
        assert!(accepts_with(argument, plain(&[24])));
        assert!(accepts_with(argument, plain(&[2, 4, 6])));
        assert!(accepts_with(argument, plain(&[2, 4, 6]).submemory(&[1, 4, 6], &[1, 0, 0]).unwrap()));
        assert!(accepts_with(
            argument,
            MemoryDesc::with_strides(desc.dims(), DataType::F32, Some(&[1, 6, 1])).unwrap()
        ));
    }
    assert!(accepts_with(Argument(-1), plain(&[3])));
    assert!(accepts_with(scales, plain(&[1, 1])));
    assert!(accepts_with(scales, MemoryDesc::host_scalar(DataType::F32).unwrap()));
    assert!(!accepts_with(scales, plain(&[1]).with_type(DataType::Bf16)));
    assert!(accepts_with(scratchpad, plain(&[2, descriptor.scratch_bytes])));
    assert!(!accepts_with(scratchpad, plain(&[descriptor.scratch_bytes - 1]).with_type(DataType::U8)));
}

#[test]
fn run_time_shapes_must_agree_with_what_was_known() {
    let open = plain(&[RUNTIME, 3]);
    let problem = Scale { takes_runtime_shapes: true, ..scale(&open, &open) };
    let descriptor = Descriptor::new(&problem, &Attributes::default(), Target::current()).unwrap();
    let takes = |desc: MemoryDesc| accepts(&descriptor, &[(SOURCE, desc.clone(), true), (DESTINATION, desc, true)]);
    assert!(takes(plain(&[5, 3])) && takes(plain(&[0, 3])));
    assert!(!takes(plain(&[5, 4])) && !takes(plain(&[15])));
    assert!(!takes(MemoryDesc::with_tag(&[5, 3], DataType::F32, "ba").unwrap()));
}

#[test]
fn empty_outputs_need_no_arguments() {
    let empty = plain(&[0, 3]);
    assert!(accepts(&plan(&scale(&empty, &empty), &scaled(), Target::current()).unwrap(), &[]));
}

#[test]
fn planning_refuses_what_the_primitive_did_not_accept() {
    let (desc, none) = (plain(&[2, 3]), Attributes::default());
    let refusal =
        |destination: &MemoryDesc, attributes| plan(&scale(&desc, destination), attributes, Target::current()).err();
    let relu = PostOp::Eltwise(Eltwise::new(EltwiseAlgorithm::Relu, 0.0, 0.0));
    let with_relu = Attributes { post_ops: vec![relu], ..none.clone() };
    assert!(matches!(refusal(&desc, &with_relu), Some(Error::Unimplemented(reason)) if reason.contains("Eltwise")));
    assert!(matches!(refusal(&plain(&[RUNTIME, 3]), &none), Some(Error::Unimplemented(_))));
    assert!(matches!(refusal(&MemoryDesc::any(&[2, 3], DataType::F32).unwrap(), &none), Some(Error::Invalid(_))));
    let repeated = MemoryDesc::with_strides(&[2, 3], DataType::F32, Some(&[0, 1])).unwrap();
    assert!(matches!(refusal(&repeated, &none), Some(Error::Invalid(_))));
}

#[test]
fn the_cache_tells_problems_attributes_and_targets_apart() {
    let (problem, target) = (scale(&plain(&[77]), &plain(&[77])), Target::current());
    let planned = || plan(&problem, &scaled(), target).unwrap();
    // Other tests fill the cache meanwhile, so any one entry may be evicted.
    assert!((0..10).any(|_| Arc::ptr_eq(&planned(), &planned())));
    let first = planned();
    let others = [
        plan(&scale(&plain(&[78]), &plain(&[78])), &scaled(), target),
        plan(&problem, &Attributes::default(), target),
        plan(&problem, &scaled(), Target { threads: target.threads + 1, ..target }),
    ];
    assert!(others.iter().all(|other| !Arc::ptr_eq(&first, other.as_ref().unwrap())));
    let unscaled = plan(&problem, &Attributes::default(), target).unwrap();
    assert!(!Arc::ptr_eq(&unscaled, &plan(&Relay(problem), &Attributes::default(), target).unwrap()));
}

#[test]
fn the_verbose_text_has_each_field() {
    let blocked = MemoryDesc::with_tag(&[2, 3, 4], DataType::F32, "aBc8b").unwrap();
    let target = Target::current();
    let text = plan(&scale(&plain(&[2, 3, 4]), &blocked), &scaled(), target).unwrap().text();
    let tensors = "src:f32::blocked:abc::f0 dst:f32:p:blocked:aBc8b::f0";
    let attributes = "attr-scratchpad:user attr-scales:src:0:f32";
    assert_eq!(text, format!("jit:{},undef,{tensors},{attributes},alg:eltwise_linear,2x3x4", target.isa.name()));
}

#[test]
fn the_c_entry_points_describe_query_and_run() {
    use dnnl::capi::{engine::*, memory::*, primitive::*, query::*, *};
    use std::ptr::{null, null_mut};
    type Query = dnnl_query_t;
    let (desc, engine) = (plain(&[2, 3]), Engine::handle());
    let (source, destination) = (Tensor::from_fn(&desc, |at| at[1] as f64), Tensor::new(&desc));
    let ok = |status| assert_eq!(status, dnnl_status_t::dnnl_success);
    let (mut descriptor, mut copy, mut primitive, mut stream) = (null_mut(), null_mut(), null_mut(), null_mut());
    // SAFETY: each pointer is null or valid, and no handle is used after its release.
    unsafe {
        let refused = describe(&mut descriptor, engine, null(), || Ok(scale(&tensor(null())?, &desc)));
        assert_eq!((refused, descriptor), (dnnl_status_t::dnnl_invalid_arguments, null_mut()));
        ok(describe(&mut descriptor, engine, null(), || Ok(scale(&tensor(&desc)?, &desc))));
        ok(dnnl_primitive_desc_clone(&mut copy, descriptor));
        ok(dnnl_primitive_desc_destroy(descriptor));

        let query_desc = |what, index| dnnl_primitive_desc_query_md(copy, what, index).as_ref();
        assert_eq!(query_desc(Query::dnnl_query_src_md, 0), Some(&desc));
        assert_eq!(query_desc(Query::dnnl_query_exec_arg_md, DESTINATION.0), Some(&desc));
        assert_eq!(query_desc(Query::dnnl_query_weights_md, -1), Some(&MemoryDesc::ZERO));
        assert_eq!(query_desc(Query::dnnl_query_scratchpad_md, 0), Some(&MemoryDesc::ZERO));
        assert_eq!(query_desc(Query::dnnl_query_engine, 0), None);
        assert_eq!(dnnl_primitive_desc_query_s32(copy, Query::dnnl_query_num_of_inputs_s32, 0), 1);
        let query = |what, result: *mut u8| dnnl_primitive_desc_query(copy, what, 0, result.cast());
        let (mut number, mut strides) = (0_u32, null::<dnnl_dims_t>());
        ok(query(Query::dnnl_query_primitive_kind, (&raw mut number).cast()));
        assert_eq!(number, dnnl_primitive_kind_t::dnnl_reorder.0);
        ok(query(Query::dnnl_query_alg_kind, (&raw mut number).cast()));
        assert_eq!(number, dnnl_alg_kind_t::dnnl_eltwise_linear.0);
        ok(query(Query::dnnl_query_strides, (&raw mut strides).cast()));
        assert_eq!(strides.read()[..2], [3, 1]);
        assert_eq!(query(Query::dnnl_query_axis_s32, (&raw mut number).cast()), dnnl_status_t::dnnl_unimplemented);
        assert_eq!(query(Query::dnnl_query_primitive_kind, null_mut()), dnnl_status_t::dnnl_invalid_arguments);

        ok(dnnl_primitive_create(&mut primitive, copy));
        ok(dnnl_primitive_desc_destroy(copy));
        ok(dnnl_stream_create(&mut stream, engine, 1));
        let arguments = [(SOURCE, &source), (DESTINATION, &destination)].map(|(argument, tensor)| {
            let mut memory = null_mut();
            ok(dnnl_memory_create(&mut memory, &desc, engine, tensor.bytes.pointer().cast()));
            dnnl_exec_arg_t { arg: argument.0, memory }
        });
        for count in [-1, 1] {
            let status = dnnl_primitive_execute(primitive, stream, count, arguments.as_ptr());
            assert_eq!(status, dnnl_status_t::dnnl_invalid_arguments);
        }
        ok(dnnl_primitive_execute(primitive, stream, 2, arguments.as_ptr()));
        ok(dnnl_primitive_destroy(primitive));
        arguments.iter().for_each(|argument| ok(dnnl_memory_destroy(argument.memory)));
    }
    assert_eq!(destination.values(), source.values());
}

#[test]
fn random_chains_have_operands_and_finite_references() {
    sweep(200, |random, target| {
        let dims: Vec<_> = (0..random.size(1..=4)).map(|_| random.size(1..=4)).collect();
        let attributes = Attributes { post_ops: Chain::ALL.random(random, &dims), ..Attributes::default() };
        let operands = Operands::random(random, &plan(&Idle(plain(&dims)), &attributes, target).unwrap());
        assert!(positions(&dims).all(|at| operands.finish(&at, random.integer(-9..=9), 2.0).is_finite()));
    });
}

/// Takes any post-ops and writes nothing.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Idle(MemoryDesc);

impl Problem for Idle {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        planner.accept(Feature::POST_OPS);
        planner.output(DESTINATION, &self.0);
        Ok(Box::new(NoWork))
    }
}
