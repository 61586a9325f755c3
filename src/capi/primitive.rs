//! Primitives and their descriptors. A descriptor's handle is a counted reference into the primitive cache.

use std::ffi::c_int;
use std::sync::Arc;

use super::*;
use crate::error::Error;
use crate::memory::{Argument, Attributes};
use crate::primitive::{Descriptor, Given, Primitive, relayout};

fn no_cache_blobs() -> Error {
    Error::Unimplemented("cache blobs are for GPU engines".into())
}

/// Returns `dnnl_last_impl_reached`: each problem has one implementation.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_primitive_desc_next_impl(primitive_desc: *mut Descriptor) -> dnnl_status_t {
    if primitive_desc.is_null() { dnnl_status_t::dnnl_invalid_arguments } else { dnnl_status_t::dnnl_last_impl_reached }
}

/// Makes another handle to a primitive descriptor, to be destroyed separately.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_desc_clone(
    primitive_desc: *mut *mut Descriptor,
    existing_primitive_desc: *const Descriptor,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(primitive_desc, || Ok(Arc::into_raw(another_reference(existing_primitive_desc)?).cast_mut())) }
}

/// Reports the attributes, with the layouts of post-op operands resolved. They belong to the primitive descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_desc_get_attr(
    primitive_desc: *const Descriptor,
    attr: *mut *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(attr, || Ok(std::ptr::from_ref(&borrow(primitive_desc)?.attributes))) }
}

/// Releases a primitive descriptor. Primitives made from it stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_desc_destroy(primitive_desc: *mut Descriptor) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { release(primitive_desc) }
}

/// Creates a primitive, generating the kernels that are not cached.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_create(
    primitive: *mut *mut Primitive,
    primitive_desc: *const Descriptor,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { create(primitive, || Primitive::new(another_reference(primitive_desc)?)) }
}

/// Returns `dnnl_unimplemented`: cache blobs are for GPU engines.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_create_from_cache_blob(
    primitive: *mut *mut Primitive,
    primitive_desc: *const Descriptor,
    size: usize,
    cache_blob: *const u8,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        create(primitive, || borrow(primitive_desc).and(borrow_slice(cache_blob, size)).and(Err(no_cache_blobs())))
    }
}

/// Returns `dnnl_unimplemented`: cache blobs are for GPU engines.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_get_cache_blob(
    primitive: *const Primitive,
    size: *mut usize,
    _cache_blob: *mut u8,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(size, || borrow(primitive).and(Err(no_cache_blobs()))) }
}

/// Runs a primitive to its end. Any number of threads may run one primitive at once.
///
/// Nothing is written unless every argument that the primitive needs has a buffer, the type it was made for, and
/// either the layout it was made for or other dimensions and enough bytes. The destination alone may have another
/// layout, and is then written through a copy. Other arguments are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_execute(
    primitive: *const Primitive,
    stream: *mut Stream,
    nargs: c_int,
    args: *const dnnl_exec_arg_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract, which covers the buffers of its memory objects.
    boundary(|| unsafe {
        let (primitive, _, arguments) = (borrow(primitive)?, borrow(stream)?, borrow_slice(args, nargs)?);
        // A closure takes an attribute only as an argument.
        let find = std::convert::identity(
            #[inline(always)]
            |Argument(wanted)| {
                let memory =
                    arguments.iter().filter(|entry| entry.arg == wanted).find_map(|entry| entry.memory.as_ref())?;
                Some(Given { desc: memory.desc(), buffers: std::array::from_fn(|index| memory.handle(index)) })
            },
        );
        primitive.execute(find).or_else(|refusal| relayout::retry(primitive, &find, refusal))
    })
}

/// Reports a primitive's descriptor, which belongs to the primitive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_get_primitive_desc(
    primitive: *const Primitive,
    primitive_desc: *mut *const Descriptor,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(primitive_desc, || Ok(Arc::as_ptr(borrow(primitive)?.descriptor()))) }
}

/// Releases a primitive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_destroy(primitive: *mut Primitive) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { destroy(primitive) }
}
