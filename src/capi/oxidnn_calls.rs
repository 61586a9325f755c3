//! Calls that oneDNN lacks and that bindings for other languages want.

use std::ffi::{c_char, c_int, c_void};

use super::*;
use crate::primitive::{Given, Primitive};
use crate::runtime::{max_threads, verbose};

/// A tensor's bytes and the `DNNL_ARG_` number of its role.
#[repr(C)]
pub struct oxidnn_buffer_t {
    pub arg: c_int,
    pub data: *mut c_void,
}

/// Runs a primitive on bare buffers, with no memory objects or stream.
///
/// Each buffer must have the size and layout that `dnnl_query_exec_arg_md` reports for its role, which cannot be
/// checked. Sparse tensors and run-time dimensions need `dnnl_primitive_execute`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxidnn_primitive_execute(
    primitive: *const Primitive,
    count: c_int,
    buffers: *const oxidnn_buffer_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe {
        let (primitive, buffers) = (borrow(primitive)?, borrow_slice(buffers, count)?);
        primitive.execute(|argument| {
            let buffer = buffers.iter().find(|buffer| buffer.arg == argument.0)?;
            Some(Given::new(primitive.descriptor().desc(argument), buffer.data.cast()))
        })
    })
}

/// Returns why this thread's latest failed call failed, or an empty string. Its next failure overwrites the text.
#[unsafe(no_mangle)]
pub extern "C" fn oxidnn_last_error() -> *const c_char {
    verbose::last_reason().cast()
}

/// Returns how many threads a primitive that this thread describes now may use.
#[unsafe(no_mangle)]
pub extern "C" fn oxidnn_get_max_threads() -> c_int {
    boundary_or(1, || Ok(max_threads() as c_int))
}
