//! Questions about a primitive descriptor. Answers that are pointers belong to it.

use std::ffi::{c_int, c_void};

use super::descriptor::Subject;
use super::*;
use crate::invalid;

type Query = mkldnn_query_t;
type Kind = mkldnn_primitive_kind_t;

enum Answer {
    Pointer(*const c_void),
    Integer(c_int),
    Bytes(i64),
    /// The primitive has no such tensor.
    Absent,
}

/// Whether `what` asks for the descriptor of an operation of this kind: `query_<kind>_d`.
fn asks_for(what: Query, kind: Kind) -> bool {
    what.short_name().and_then(|name| name.strip_prefix("query_")?.strip_suffix("_d")) == kind.short_name()
}

impl LegacyDescriptor {
    fn answer(&self, what: Query, index: c_int) -> Result<Answer> {
        let (recipe, index) = (&self.recipe, index as usize);
        let memory = |found: Option<&Arc<Self>>| {
            found.map_or(Answer::Absent, |found| Answer::Pointer(Arc::as_ptr(found).cast()))
        };
        let is_own = what == Query::mkldnn_query_op_d || asks_for(what, self.kind);
        Ok(match (what, &self.subject) {
            (Query::mkldnn_query_engine, _) => Answer::Pointer(LegacyEngine::handle().cast()),
            (Query::mkldnn_query_primitive_kind, _) => Answer::Integer(self.kind.0 as c_int),
            (Query::mkldnn_query_num_of_inputs_s32, _) => Answer::Integer(recipe.inputs.len() as c_int),
            (Query::mkldnn_query_num_of_outputs_s32, _) => Answer::Integer(self.output_count() as c_int),
            (Query::mkldnn_query_memory_consumption_s64, _) => {
                let scratch = recipe.steps.iter().map(|step| step.descriptor.scratch_bytes).max();
                Answer::Bytes((recipe.temporary_bytes + scratch.unwrap_or(0)) as i64)
            }
            (Query::mkldnn_query_impl_info_str, _) => {
                let step = recipe.steps.get(recipe.main_step);
                Answer::Pointer(step.map_or(c"memory", |step| &step.descriptor.implementation).as_ptr().cast())
            }
            (Query::mkldnn_query_input_pd, _) => memory(recipe.inputs.get(index)),
            (Query::mkldnn_query_output_pd, _) => memory(recipe.outputs.get(index)),
            (_, Subject::Memory(layout)) if is_own => Answer::Pointer((&raw const layout.desc).cast()),
            (_, Subject::Operation(operation)) if is_own => Answer::Pointer(operation.as_c()),
            _ => match Role::try_from(what) {
                Ok(role) => memory(recipe.tensor(role, index)),
                Err(_) if what.name().is_some() => return Err(unserved(format!("query {} of this primitive", what.0))),
                Err(_) => return Err(invalid!("{} is not a query", what.0)),
            },
        })
    }

    /// A view has no output of its own to be bound, though its result can be an input.
    pub(super) fn output_count(&self) -> usize {
        if self.kind == Kind::mkldnn_view { 0 } else { self.recipe.outputs.len() }
    }
}

/// Writes the answer to a query, whose name ends in its type: `s32`, `s64`, `str`, `d` for a pointer to an operation's
/// or memory's descriptor, or `pd` for a memory's primitive descriptor. An absent tensor gives `mkldnn_not_required`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_desc_query(
    primitive_desc: *const LegacyDescriptor,
    what: mkldnn_query_t,
    index: c_int,
    result: *mut c_void,
) -> mkldnn_status_t {
    let mut is_absent = false;
    // SAFETY: the caller's contract: `result` has the type that the query names.
    let outcome = status(|| unsafe {
        out_slot(result.cast::<u8>())?;
        match borrow(primitive_desc)?.answer(what, index)? {
            Answer::Pointer(pointer) => result.cast::<*const c_void>().write(pointer),
            Answer::Integer(value) => result.cast::<c_int>().write(value),
            Answer::Bytes(value) => result.cast::<i64>().write(value),
            Answer::Absent => is_absent = true,
        }
        Ok(())
    });
    if is_absent { mkldnn_status_t::mkldnn_not_required } else { outcome }
}

/// Returns the descriptor of a memory, or null for any other primitive descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_desc_query_memory_d(
    primitive_desc: *const LegacyDescriptor,
) -> *const mkldnn_memory_desc_t {
    // SAFETY: the caller's contract.
    match unsafe { primitive_desc.as_ref() } {
        Some(LegacyDescriptor { subject: Subject::Memory(layout), .. }) => &layout.desc,
        _ => std::ptr::null(),
    }
}

/// Returns the answer to a query that ends in `pd`, or null if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_desc_query_pd(
    primitive_desc: *const LegacyDescriptor,
    what: mkldnn_query_t,
    index: c_int,
) -> *const LegacyDescriptor {
    // SAFETY: the caller's contract.
    match boundary::boundary_or(Answer::Absent, || unsafe { borrow(primitive_desc) }?.answer(what, index)) {
        Answer::Pointer(pointer) if what > Query::mkldnn_query_some_pd => pointer.cast(),
        _ => std::ptr::null(),
    }
}

/// Returns the answer to a query that ends in `s32`, or 0 if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_desc_query_s32(
    primitive_desc: *const LegacyDescriptor,
    what: mkldnn_query_t,
    index: c_int,
) -> c_int {
    // SAFETY: the caller's contract.
    match boundary::boundary_or(Answer::Absent, || unsafe { borrow(primitive_desc) }?.answer(what, index)) {
        Answer::Integer(value) if what != Query::mkldnn_query_primitive_kind => value,
        _ => 0,
    }
}
