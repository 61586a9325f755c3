//! Memories, which are primitives that hold a pointer, and views of their parts.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

use super::layout::sizes;
use super::*;
use crate::ensure;
use crate::memory::{MAX_RANK, MemoryDesc};

/// A checked descriptor.
pub(super) struct Layout {
    pub desc: mkldnn_memory_desc_t,
    /// The same tensor, if it has padding to be cleared.
    padded: Option<MemoryDesc>,
}

impl Layout {
    pub fn new(desc: &mkldnn_memory_desc_t) -> Result<Self> {
        ensure!(!desc.is_any(), "a memory needs a format other than `any`");
        let elements = desc.elements()?;
        crate::capi::ensure_addressable(&elements)?;
        Ok(Self { desc: *desc, padded: (elements.has_padding() && !desc.is_bits()).then_some(elements) })
    }
}

/// Fills the descriptor of a dense tensor. Without axes, or with `mkldnn_format_undef`, it stands for an absent one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_memory_desc_init(
    memory_desc: *mut mkldnn_memory_desc_t,
    ndims: c_int,
    dims: *const c_int,
    data_type: mkldnn_data_type_t,
    format: mkldnn_memory_format_t,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        answer(memory_desc, || {
            if ndims == 0 || format == mkldnn_memory_format_t::mkldnn_format_undef {
                return Ok(mkldnn_memory_desc_t::default());
            }
            ensure!(ndims as usize <= MAX_RANK, "the number of axes is not within 0 to {MAX_RANK}");
            mkldnn_memory_desc_t::new(&sizes(borrow_slice(dims, ndims)?)?, data_type, format)
        })
    }
}

/// Describes a memory. A primitive made from it has no inputs or outputs, and no buffer until one is set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_memory_primitive_desc_create(
    memory_primitive_desc: *mut *mut LegacyDescriptor,
    memory_desc: *const mkldnn_memory_desc_t,
    engine: *mut LegacyEngine,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { hand_out(memory_primitive_desc, || borrow(engine).and(LegacyDescriptor::of_memory(borrow(memory_desc)?))) }
}

/// Describes the box of `dims` that starts at `offsets` in a memory. It must hold whole blocks, except at the far edge.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_view_primitive_desc_create(
    view_primitive_desc: *mut *mut LegacyDescriptor,
    memory_primitive_desc: *const LegacyDescriptor,
    dims: *const c_int,
    offsets: *const c_int,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        hand_out(view_primitive_desc, || {
            let whole = &borrow(memory_primitive_desc)?.memory()?.desc;
            let [dims, offsets] = [dims, offsets].map(|values| sizes(borrow_slice(values, whole.rank())?));
            let part = whole.elements()?.submemory(&dims?, &offsets?)?;
            let part = mkldnn_memory_desc_t::describing(&part, whole.format)?;
            let mut recipe = Recipe::default();
            recipe.place(Role::Source, whole, false)?;
            recipe.place(Role::Destination, &mkldnn_memory_desc_t { data_type: whole.data_type, ..part }, true)?;
            Ok(LegacyDescriptor::of_memories(mkldnn_primitive_kind_t::mkldnn_view, recipe))
        })
    }
}

/// Returns 1 if two memories have one shape, type and layout, whatever their formats are called, and otherwise 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_memory_primitive_desc_equal(
    lhs: *const LegacyDescriptor,
    rhs: *const LegacyDescriptor,
) -> c_int {
    // SAFETY: the caller's contract.
    boundary::boundary_or(0, || unsafe { Ok(borrow(lhs)?.memory()?.desc.equals(&borrow(rhs)?.memory()?.desc).into()) })
}

/// Returns the bytes that a memory's buffer needs, counting a byte for each bit. A view at an offset has 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_memory_primitive_desc_get_size(
    memory_primitive_desc: *const LegacyDescriptor,
) -> usize {
    // SAFETY: the caller's contract.
    boundary::boundary_or(0, || unsafe { borrow(memory_primitive_desc) }?.memory()?.desc.size())
}

/// Reports a memory's buffer; null for a null memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_memory_get_data_handle(
    memory: *const LegacyPrimitive,
    handle: *mut *mut c_void,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        answer(handle, || {
            memory.as_ref().map_or(Ok(std::ptr::null_mut()), |memory| Ok(memory.buffer()?.load(Relaxed).cast()))
        })
    }
}

/// Points a memory to a buffer, and writes zeros to the padding in it. Primitives read the pointer each time they run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_memory_set_data_handle(
    memory: *mut LegacyPrimitive,
    handle: *mut c_void,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract, by which the buffer holds the tensor.
    status(|| unsafe {
        let memory = borrow(memory)?;
        memory.buffer()?.store(handle.cast(), Relaxed);
        if let Some(padded) = memory.descriptor.memory()?.padded.as_ref().filter(|_| !handle.is_null()) {
            padded.zero_padding(handle.cast());
        }
        Ok(())
    })
}

/// Points a memory to a buffer, and writes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_memory_set_data_handle_no_pads_proc(
    memory: *mut LegacyPrimitive,
    handle: *mut c_void,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    status(|| unsafe { borrow(memory) }?.buffer().map(|buffer| buffer.store(handle.cast(), Relaxed)))
}
