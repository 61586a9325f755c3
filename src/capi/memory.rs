//! Memory objects: a descriptor and the buffers it describes.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use super::*;
use crate::error::Result;
use crate::memory::{Encoding, Format, MemoryDesc};
use crate::runtime::Buffer;
use crate::{ensure, invalid};

/// `DNNL_MEMORY_ALLOCATE`.
const ALLOCATE: *mut c_void = std::ptr::without_provenance_mut(usize::MAX);

/// A sparse matrix has the most.
const MAX_BUFFERS: usize = 3;

pub struct Memory {
    desc: MemoryDesc,
    handles: [*mut u8; MAX_BUFFERS],
    /// Kept when a handle is replaced, since the caller may set it back.
    owned: Vec<Buffer>,
}

impl Memory {
    /// Takes one handle for each of the descriptor's buffers.
    pub fn new(desc: &MemoryDesc, handles: &[*mut c_void]) -> Result<Self> {
        let packed = matches!(desc.format(), Format::Sparse(sparse) if sparse.encoding == Encoding::Packed);
        ensure!(!desc.is_any() && !packed, "a memory object needs a layout; ask the primitive descriptor for it");
        ensure!(!desc.has_runtime_values(), "a memory object needs known dimensions and strides");
        ensure!(handles.len() == desc.buffers(), "{} handles for {} buffers", handles.len(), desc.buffers());
        let mut memory = Self { desc: desc.clone(), handles: [null_mut(); MAX_BUFFERS], owned: Vec::new() };
        for (index, &handle) in handles.iter().enumerate() {
            memory.handles[index] = if handle == ALLOCATE { memory.allocate(index)? } else { handle.cast() };
        }
        Ok(memory)
    }

    fn allocate(&mut self, index: usize) -> Result<*mut u8> {
        let bytes = self.desc.buffer_size(index).max(if index == 0 { self.desc.span() } else { 0 });
        if bytes == 0 {
            return Ok(null_mut());
        }
        let buffer = Buffer::new(bytes)?;
        let pointer = buffer.pointer();
        self.owned.push(buffer);
        // SAFETY: a tensor with padding has one buffer, and this one covers its span.
        unsafe { self.desc.zero_padding(pointer) };
        Ok(pointer)
    }

    pub fn desc(&self) -> &MemoryDesc {
        &self.desc
    }

    /// The start of a buffer, before the descriptor's offset; null if there is none. A host scalar has one too.
    pub fn handle(&self, index: usize) -> *mut u8 {
        self.handles.get(index).copied().unwrap_or(null_mut())
    }

    /// Checks the index of a buffer that the caller may see and replace.
    fn handle_index(&self, index: c_int) -> Result<usize> {
        ensure!(self.desc.format() != Format::HostScalar, "a host scalar has no handle");
        self.buffer_index(index)
    }

    fn buffer_index(&self, index: c_int) -> Result<usize> {
        let found = usize::try_from(index).ok().filter(|&index| index < self.desc.buffers());
        found.ok_or_else(|| invalid!("the memory object has no buffer {index}"))
    }

    /// Copies a host scalar's value.
    ///
    /// # Safety
    /// Each pointer is null or valid for one element.
    unsafe fn copy_scalar(&self, from: *const u8, to: *mut u8) -> Result<()> {
        ensure!(self.desc.format() == Format::HostScalar, "the descriptor is not a host scalar's");
        ensure!(!from.is_null() && !to.is_null(), "null pointer to a scalar");
        // SAFETY: the caller's contract.
        unsafe { to.copy_from(from, self.desc.size()) };
        Ok(())
    }
}

/// Creates a memory object over `handle`: the caller's buffer, `DNNL_MEMORY_ALLOCATE` for one that the object owns,
/// or `DNNL_MEMORY_NONE` for none yet. The descriptor is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_create(
    memory: *mut *mut Memory,
    memory_desc: *const MemoryDesc,
    engine: *mut Engine,
    mut handle: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the caller's contract, and one handle.
    unsafe { dnnl_memory_create_v2(memory, memory_desc, engine, 1, &raw mut handle) }
}

/// Creates a memory object with one handle for each buffer of its descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_create_v2(
    memory: *mut *mut Memory,
    memory_desc: *const MemoryDesc,
    engine: *mut Engine,
    nhandles: c_int,
    handles: *mut *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        create(memory, || {
            borrow(engine)?;
            let desc = borrow_or_zero(memory_desc);
            ensure!(desc.format() != Format::HostScalar, "use dnnl_memory_create_host_scalar for a host scalar");
            Memory::new(desc, borrow_slice(handles, nhandles)?)
        })
    }
}

/// Creates a memory object that holds a copy of one value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_create_host_scalar(
    memory: *mut *mut Memory,
    memory_desc: *const MemoryDesc,
    scalar_ptr: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        create(memory, || {
            let scalar = Memory::new(borrow(memory_desc)?, &[ALLOCATE])?;
            scalar.copy_scalar(scalar_ptr.cast(), scalar.handle(0))?;
            Ok(scalar)
        })
    }
}

/// Copies a host scalar's value out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_get_host_scalar_value(memory: *const Memory, value: *mut c_void) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe { borrow(memory).and_then(|memory| memory.copy_scalar(memory.handle(0), value.cast())) })
}

/// Replaces a host scalar's value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_set_host_scalar_value(memory: *mut Memory, value: *const c_void) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe { borrow(memory).and_then(|memory| memory.copy_scalar(value.cast(), memory.handle(0))) })
}

/// Lends the object's descriptor, which lives as long as the object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_get_memory_desc(
    memory: *const Memory,
    memory_desc: *mut *const MemoryDesc,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(memory_desc, || Ok(&raw const borrow(memory)?.desc)) }
}

/// Reports the object's engine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_get_engine(memory: *const Memory, engine: *mut *mut Engine) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(engine, || borrow(memory).and(Ok(Engine::handle()))) }
}

/// Reports the address of the first buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_get_data_handle(memory: *const Memory, handle: *mut *mut c_void) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { dnnl_memory_get_data_handle_v2(memory, handle, 0) }
}

/// Reports the address of buffer `index`. A null object has a null buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_get_data_handle_v2(
    memory: *const Memory,
    handle: *mut *mut c_void,
    index: c_int,
) -> dnnl_status_t {
    let find = |memory: &Memory| Ok(memory.handle(memory.handle_index(index)?).cast());
    // SAFETY: the caller's contract.
    unsafe { answer(handle, || memory.as_ref().map_or(Ok(null_mut()), find)) }
}

/// Points the object at another first buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_set_data_handle(memory: *mut Memory, handle: *mut c_void) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { dnnl_memory_set_data_handle_v2(memory, handle, 0) }
}

/// Replaces buffer `index` with one that the caller owns. Its contents, padding included, stay as they are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_set_data_handle_v2(
    memory: *mut Memory,
    handle: *mut c_void,
    index: c_int,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the caller's contract.
        let memory = unsafe { borrow_mut(memory)? };
        ensure!(handle != ALLOCATE, "a buffer is allocated only when its memory object is created");
        memory.handles[memory.handle_index(index)?] = handle.cast();
        Ok(())
    })
}

/// Reports the address of the first buffer: nothing needs mapping on the CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_map_data(memory: *const Memory, mapped_ptr: *mut *mut c_void) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { dnnl_memory_map_data_v2(memory, mapped_ptr, 0) }
}

/// Reports the address of buffer `index`, or null if it has no bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_map_data_v2(
    memory: *const Memory,
    mapped_ptr: *mut *mut c_void,
    index: c_int,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        answer(mapped_ptr, || {
            let memory = borrow(memory)?;
            let index = memory.buffer_index(index)?;
            Ok(if memory.desc.buffer_size(index) == 0 { null_mut() } else { memory.handle(index).cast() })
        })
    }
}

/// Ends a mapping of the first buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_unmap_data(memory: *const Memory, mapped_ptr: *mut c_void) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { dnnl_memory_unmap_data_v2(memory, mapped_ptr, 0) }
}

/// Ends a mapping of buffer `index`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_unmap_data_v2(
    memory: *const Memory,
    _mapped_ptr: *mut c_void,
    index: c_int,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe { borrow(memory) }?.buffer_index(index).map(drop))
}

/// Frees a memory object and the buffers that it allocated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_destroy(memory: *mut Memory) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { destroy(memory) }
}

/// Writes zero to the padding of a blocked tensor.
///
/// cbindgen:ignore
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_impl_zero_pad(memory: *const Memory, _stream: *mut Stream) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the caller's contract.
        let memory = unsafe { borrow(memory)? };
        if !memory.handle(0).is_null() {
            // SAFETY: a memory object's buffer covers its descriptor.
            unsafe { memory.desc.zero_padding(memory.handle(0)) };
        }
        Ok(())
    })
}
