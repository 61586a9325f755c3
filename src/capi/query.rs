//! Questions to a primitive descriptor.

use std::ffi::{c_int, c_void};

use super::*;
use crate::error::{Error, Result};
use crate::memory::{Argument, MemoryDesc};
use crate::primitive::{Description, Descriptor, Property, Value};
use crate::{ensure, invalid};

type Query = dnnl_query_t;

enum Reply {
    /// An `int`, an enum or the bits of a `float`.
    Narrow(u32),
    Wide(usize),
    Pointer(*const c_void),
}

fn pointer<T>(to: *const T) -> Reply {
    Reply::Pointer(to.cast())
}

/// Writes the answer to `what` to `result`, in the type that the query's name gives. A pointer in it stays valid as
/// long as the primitive descriptor. Returns `dnnl_unimplemented` for a parameter that the primitive does not have.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_desc_query(
    primitive_desc: *const Descriptor,
    what: dnnl_query_t,
    index: c_int,
    result: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe {
        ensure!(!result.is_null(), "null pointer for the result");
        match reply(borrow(primitive_desc)?, what, index)? {
            Reply::Narrow(value) => result.cast::<u32>().write(value),
            Reply::Wide(value) => result.cast::<usize>().write(value),
            Reply::Pointer(value) => result.cast::<*const c_void>().write(value),
        }
        Ok(())
    })
}

/// Returns a tensor's descriptor, the zero descriptor if the primitive has no such tensor, or null on an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_desc_query_md(
    primitive_desc: *const Descriptor,
    what: dnnl_query_t,
    index: c_int,
) -> *const MemoryDesc {
    boundary_or(std::ptr::null(), || {
        // SAFETY: the caller's contract.
        let description = unsafe { borrow(primitive_desc) }?;
        let argument =
            argument(description, what, index).ok_or_else(|| invalid!("query {} names no tensor", what.0))?;
        Ok(std::ptr::from_ref(description.desc(argument)))
    })
}

/// Returns the number of inputs or of outputs, or 0 on an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_desc_query_s32(
    primitive_desc: *const Descriptor,
    what: dnnl_query_t,
    index: c_int,
) -> c_int {
    let mut count: c_int = 0;
    if matches!(what, Query::dnnl_query_num_of_inputs_s32 | Query::dnnl_query_num_of_outputs_s32) {
        // SAFETY: the caller's contract; both queries write an `int`.
        unsafe { dnnl_primitive_desc_query(primitive_desc, what, index, (&raw mut count).cast()) };
    }
    count
}

fn reply(description: &Description, what: Query, index: c_int) -> Result<Reply> {
    if let Some(argument) = argument(description, what, index) {
        return Ok(pointer(description.desc(argument)));
    }
    let is_counted = |argument: &Argument| argument.0 & (DNNL_ARG_ATTR_SCALES | DNNL_ARG_ATTR_ZERO_POINTS) == 0;
    Ok(match what {
        Query::dnnl_query_engine
        | Query::dnnl_query_scratchpad_engine
        | Query::dnnl_query_reorder_src_engine
        | Query::dnnl_query_reorder_dst_engine => pointer(Engine::handle()),
        Query::dnnl_query_primitive_kind => Reply::Narrow(description.kind as u32),
        Query::dnnl_query_prop_kind => Reply::Narrow(dnnl_prop_kind_t::from(description.propagation).0),
        Query::dnnl_query_num_of_inputs_s32 => Reply::Narrow(description.inputs().filter(is_counted).count() as u32),
        Query::dnnl_query_num_of_outputs_s32 => Reply::Narrow(description.outputs().filter(is_counted).count() as u32),
        Query::dnnl_query_memory_consumption_s64 => {
            Reply::Wide(description.scratch_bytes - description.desc(Argument::SCRATCHPAD).size())
        }
        Query::dnnl_query_impl_info_str => pointer(description.implementation.as_ptr()),
        Query::dnnl_query_cache_blob_id_size_s64 => Reply::Wide(0),
        Query::dnnl_query_cache_blob_id => Reply::Pointer(std::ptr::null()),
        _ => property(what)
            .and_then(|property| property_reply(property, description.property(property)?))
            .ok_or_else(|| Error::Unimplemented(format!("{:?} has no answer to query {}", description.kind, what.0)))?,
    })
}

fn property(what: Query) -> Option<Property> {
    Some(match what {
        Query::dnnl_query_alg_kind => Property::Algorithm,
        Query::dnnl_query_cell_kind => Property::Cell,
        Query::dnnl_query_activation_kind => Property::Activation,
        Query::dnnl_query_direction => Property::Direction,
        Query::dnnl_query_strides => Property::Strides,
        Query::dnnl_query_dilations => Property::Dilations,
        Query::dnnl_query_padding_l => Property::PaddingBefore,
        Query::dnnl_query_padding_r => Property::PaddingAfter,
        Query::dnnl_query_kernel => Property::Kernel,
        Query::dnnl_query_factors => Property::Factors,
        Query::dnnl_query_alpha_f32 => Property::Alpha,
        Query::dnnl_query_beta_f32 => Property::Beta,
        Query::dnnl_query_epsilon_f32 => Property::Epsilon,
        Query::dnnl_query_k_f32 => Property::Shift,
        Query::dnnl_query_p_f32 => Property::Power,
        Query::dnnl_query_axis_s32 => Property::Axis,
        Query::dnnl_query_flags => Property::Flags,
        Query::dnnl_query_local_size_s64 => Property::LocalSize,
        Query::dnnl_query_group_size_s64 => Property::GroupSize,
        _ => return None,
    })
}

fn property_reply(property: Property, value: &Value) -> Option<Reply> {
    Some(match (property, value) {
        (Property::Direction, Value::Name(name)) => Reply::Narrow(dnnl_rnn_direction_t::named(name)?.0),
        (_, Value::Name(name)) => Reply::Narrow(dnnl_alg_kind_t::named(name)?.0),
        (Property::LocalSize | Property::GroupSize, Value::Integer(value)) => Reply::Wide(*value),
        (_, Value::Integer(value)) => Reply::Narrow(*value as u32),
        (_, Value::Real(value)) => Reply::Narrow(value.to_bits()),
        (_, Value::Integers(values)) => pointer(values),
        (_, Value::Reals(values)) => pointer(values),
    })
}

/// The argument that a query for a memory descriptor means, which may be one that the primitive does not take.
fn argument(description: &Description, what: Query, index: c_int) -> Option<Argument> {
    use Argument as A;
    const NONE: A = A(DNNL_ARG_UNDEF);
    let position = usize::try_from(index).unwrap_or(usize::MAX);
    let is_taken = |argument: &A| !description.desc(*argument).is_zero();
    let at = |arguments: &[A]| arguments.get(position).copied();
    // Weights are numbered without gaps for the absent ones.
    let nth_taken = |arguments: [A; 7]| arguments.into_iter().filter(is_taken).nth(position);
    let statistic = at(&[NONE, A::MEAN, A::VARIANCE]);
    let argument = match what {
        // Callers describe the values of attributes themselves, and take the zero descriptor to say so.
        Query::dnnl_query_exec_arg_md => Some(A(index)).filter(|argument| {
            let is_scalar = [A::DROPOUT_PROBABILITY, A::DROPOUT_SEED, A::DROPOUT_OFFSET].contains(argument);
            !is_scalar && !description.is_array(*argument)
        }),
        Query::dnnl_query_src_md => {
            let listed = (position < description.inputs().count()).then(|| A::multiple_source(position));
            let candidates = [listed, at(&[A::SOURCE, A::SOURCE_1, A::SOURCE_2, A::SOURCE_3]), statistic];
            description.inputs().find(|&input| candidates.contains(&Some(input)))
        }
        Query::dnnl_query_dst_md => {
            let own = at(&[A::DESTINATION, A::DESTINATION_1, A::DESTINATION_2]).filter(is_taken);
            own.or_else(|| description.outputs().find(|&output| Some(output) == statistic))
        }
        Query::dnnl_query_diff_src_md => at(&[A::DIFF_SOURCE, A::DIFF_SOURCE_1, A::DIFF_SOURCE_2, A::DIFF_SOURCE_3]),
        Query::dnnl_query_diff_dst_md => at(&[A::DIFF_DESTINATION, A::DIFF_DESTINATION_1, A::DIFF_DESTINATION_2]),
        Query::dnnl_query_weights_md => {
            nth_taken([A::WEIGHTS, A::WEIGHTS_1, A::WEIGHTS_2, A::WEIGHTS_3, A::BIAS, A::SCALE, A::SHIFT])
        }
        Query::dnnl_query_diff_weights_md => nth_taken([
            A::DIFF_WEIGHTS,
            A::DIFF_WEIGHTS_1,
            A::DIFF_WEIGHTS_2,
            A::DIFF_WEIGHTS_3,
            A::DIFF_BIAS,
            A::DIFF_SCALE,
            A::DIFF_SHIFT,
        ]),
        Query::dnnl_query_workspace_md => at(&[A::WORKSPACE]),
        Query::dnnl_query_scratchpad_md => at(&[A::SCRATCHPAD]),
        _ => return None,
    };
    Some(argument.unwrap_or(NONE))
}
