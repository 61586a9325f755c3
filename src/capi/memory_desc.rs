//! Memory descriptors.

use std::ffi::{CStr, c_char, c_int, c_void};

use super::*;
use crate::error::{Error, Result};
use crate::memory::{DataType, Dims, Encoding, Format, MAX_RANK, MemoryDesc, Sparse};
use crate::{ensure, invalid};

/// Creates a dense descriptor in a named layout, or with `dnnl_format_tag_any` one whose layout a primitive chooses.
/// With no axes it is the zero descriptor, which stands for an absent tensor. A tensor may span 2^56 elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_with_tag(
    memory_desc: *mut *mut MemoryDesc,
    ndims: c_int,
    dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    tag: dnnl_format_tag_t,
) -> dnnl_status_t {
    let describe = |dims: &[usize]| match tag {
        _ if dims.is_empty() => Ok(MemoryDesc::ZERO),
        dnnl_format_tag_t::dnnl_format_tag_undef => Ok(MemoryDesc::ZERO),
        dnnl_format_tag_t::dnnl_format_tag_any => MemoryDesc::any(dims, data_type.try_into()?),
        _ => MemoryDesc::with_tag(dims, data_type.try_into()?, tag.letters()?),
    };
    // SAFETY: the caller's contract.
    unsafe { create(memory_desc, || describe(borrow_dims(dims, ndims)?)) }
}

/// Creates a dense descriptor from a layout's letters, such as `aBcd16b`.
///
/// cbindgen:ignore
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_with_string_tag(
    memory_desc: *mut *mut MemoryDesc,
    ndims: c_int,
    dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    tag: *const c_char,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        create(memory_desc, || {
            borrow(tag)?;
            match (borrow_dims(dims, ndims)?, &*CStr::from_ptr(tag).to_string_lossy()) {
                ([], _) => Ok(MemoryDesc::ZERO),
                (dims, "any") => MemoryDesc::any(dims, data_type.try_into()?),
                (dims, letters) => MemoryDesc::with_tag(dims, data_type.try_into()?, letters),
            }
        })
    }
}

/// Creates a descriptor from strides in elements, or a row-major one if `strides` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_with_strides(
    memory_desc: *mut *mut MemoryDesc,
    ndims: c_int,
    dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    strides: *const dnnl_dim_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        create(memory_desc, || {
            let strides = (!strides.is_null()).then(|| borrow_dims(strides, ndims)).transpose()?;
            MemoryDesc::with_strides(borrow_dims(dims, ndims)?, data_type.try_into()?, strides)
        })
    }
}

/// `types` are those of the values, the indices and the row pointers.
unsafe fn create_sparse(
    out: *mut *mut MemoryDesc,
    rank: c_int,
    dims: *const dnnl_dim_t,
    encoding: Encoding,
    nonzeros: dnnl_dim_t,
    types: [dnnl_data_type_t; 3],
) -> dnnl_status_t {
    let describe = |dims| {
        let [values, indices, pointers] = types.map(DataType::try_from);
        let sparse = Sparse { encoding, nonzeros: nonzeros as usize, index_type: indices?, pointer_type: pointers? };
        MemoryDesc::sparse(dims, values?, sparse)
    };
    // SAFETY: the caller's contract.
    unsafe { create(out, || describe(borrow_dims(dims, rank)?)) }
}

const NO_TYPE: dnnl_data_type_t = dnnl_data_type_t::dnnl_data_type_undef;

/// Describes a sparse matrix by rows. Its buffers hold `nnz` values, their columns, and where each row starts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_with_csr_encoding(
    memory_desc: *mut *mut MemoryDesc,
    ndims: c_int,
    dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    nnz: dnnl_dim_t,
    indices_dt: dnnl_data_type_t,
    pointers_dt: dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { create_sparse(memory_desc, ndims, dims, Encoding::Csr, nnz, [data_type, indices_dt, pointers_dt]) }
}

/// Describes a sparse matrix by coordinates. Its buffers hold `nnz` values, then their indices along each axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_with_coo_encoding(
    memory_desc: *mut *mut MemoryDesc,
    ndims: c_int,
    dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    nnz: dnnl_dim_t,
    indices_dt: dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { create_sparse(memory_desc, ndims, dims, Encoding::Coo, nnz, [data_type, indices_dt, NO_TYPE]) }
}

/// Describes a sparse tensor whose encoding a primitive chooses. No memory object can be made from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_with_packed_encoding(
    memory_desc: *mut *mut MemoryDesc,
    ndims: c_int,
    dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    nnz: dnnl_dim_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { create_sparse(memory_desc, ndims, dims, Encoding::Packed, nnz, [data_type, NO_TYPE, NO_TYPE]) }
}

/// Describes one value that its memory object holds by copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_host_scalar(
    memory_desc: *mut *mut MemoryDesc,
    data_type: dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { create(memory_desc, || MemoryDesc::host_scalar(data_type.try_into()?)) }
}

/// Describes the box of `dims` at `offsets` in a parent, whose buffer it shares. The box may not split a block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_submemory(
    memory_desc: *mut *mut MemoryDesc,
    parent_memory_desc: *const MemoryDesc,
    dims: *const dnnl_dim_t,
    offsets: *const dnnl_dim_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        create(memory_desc, || {
            let parent = borrow(parent_memory_desc)?;
            parent.submemory(borrow_dims(dims, parent.rank())?, borrow_dims(offsets, parent.rank())?)
        })
    }
}

/// Describes the same memory in another shape. Axes that are joined or split must be adjacent in memory and unpadded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_reshape(
    out_memory_desc: *mut *mut MemoryDesc,
    in_memory_desc: *const MemoryDesc,
    ndims: c_int,
    dims: *const dnnl_dim_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { create(out_memory_desc, || borrow(in_memory_desc)?.reshape(borrow_dims(dims, ndims)?)) }
}

/// Describes the same memory with axis `i` renamed `permutation[i]`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_permute_axes(
    out_memory_desc: *mut *mut MemoryDesc,
    in_memory_desc: *const MemoryDesc,
    permutation: *const c_int,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        create(out_memory_desc, || {
            let desc = borrow(in_memory_desc)?;
            desc.permute(&borrow_slice(permutation, desc.rank())?.iter().map(|&axis| axis as usize).collect::<Dims>())
        })
    }
}

/// Copies a descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_clone(
    memory_desc: *mut *mut MemoryDesc,
    existing_memory_desc: *const MemoryDesc,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { create(memory_desc, || borrow(existing_memory_desc).cloned()) }
}

/// Frees a descriptor that the caller created or cloned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_destroy(memory_desc: *mut MemoryDesc) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { destroy(memory_desc) }
}

/// Changes the type of a descriptor's elements.
///
/// cbindgen:ignore
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_set_data_type(
    memory_desc: *mut MemoryDesc,
    data_type: dnnl_data_type_t,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the caller's contract.
        let desc = unsafe { borrow_mut(memory_desc)? };
        ensure!(desc.is_zero() || data_type != NO_TYPE, "the data type is undefined");
        *desc = desc.with_type(data_type.try_into()?);
        Ok(())
    })
}

/// Returns 1 if two descriptors are equal and 0 if not. The stride of an axis of one element does not count.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_equal(lhs: *const MemoryDesc, rhs: *const MemoryDesc) -> c_int {
    // SAFETY: the caller's contract.
    let both = unsafe { lhs.as_ref().zip(rhs.as_ref()) };
    (lhs == rhs || both.is_some_and(|(left, right)| left.equivalent(right))).into()
}

/// Returns the bytes that a tensor needs: 0 without a layout, `DNNL_RUNTIME_SIZE_VAL` with run-time values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_get_size(memory_desc: *const MemoryDesc) -> usize {
    // SAFETY: the caller's contract.
    unsafe { dnnl_memory_desc_get_size_v2(memory_desc, 0) }
}

/// Returns the bytes of a tensor's buffer `index`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_get_size_v2(memory_desc: *const MemoryDesc, index: c_int) -> usize {
    // SAFETY: the caller's contract.
    boundary_or(0, || Ok(unsafe { borrow_or_zero(memory_desc) }.buffer_size(index as usize)))
}

/// Returns the bytes of one element, rounded up; `SIZE_MAX` for an unknown type.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_data_type_size(data_type: dnnl_data_type_t) -> usize {
    match data_type {
        dnnl_data_type_t::dnnl_boolean => 1,
        NO_TYPE => usize::MAX,
        _ => DataType::try_from(data_type).map_or(usize::MAX, DataType::size),
    }
}

/// Answers a query. An array is lent as a `const dnnl_dims_t *` that lives as long as the descriptor.
/// Where there is no layout, strides are zero and there are no blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_query(
    memory_desc: *const MemoryDesc,
    what: dnnl_query_t,
    result: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { dnnl_memory_desc_query_v2(memory_desc, what, 0, result) }
}

/// Answers a query about buffer `index`, which matters only to the data type of a sparse tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_query_v2(
    memory_desc: *const MemoryDesc,
    what: dnnl_query_t,
    index: c_int,
    result: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the caller's contract, by which `result` has the answer's type.
    boundary(|| unsafe { query(borrow(memory_desc)?, what, index, result) })
}

unsafe fn query(desc: &MemoryDesc, what: dnnl_query_t, index: c_int, result: *mut c_void) -> Result<()> {
    use dnnl_query_t as Query;
    static NO_OFFSETS: [usize; MAX_RANK] = [0; MAX_RANK];
    ensure!(!result.is_null(), "null pointer for the result");
    let sparse = if let Format::Sparse(sparse) = desc.format() { Some(sparse) } else { None };
    // SAFETY: the caller's contract.
    let array = |values: &[usize]| unsafe { write_optional(result.cast(), values.as_ptr()) };
    // SAFETY: the caller's contract; C's enums and `int` have 32 bits.
    let word = |value: u32| unsafe { write_optional(result.cast(), value) };
    // SAFETY: the caller's contract.
    let size = |value: usize| unsafe { write_optional(result.cast(), value) };
    match what {
        Query::dnnl_query_ndims_s32 => word(desc.rank() as u32),
        Query::dnnl_query_dims => array(desc.dims()),
        Query::dnnl_query_padded_dims => array(desc.padded_dims()),
        Query::dnnl_query_padded_offsets => array(&NO_OFFSETS),
        Query::dnnl_query_strides => array(desc.strides()),
        Query::dnnl_query_inner_nblks_s32 => word(desc.blocks().len() as u32),
        Query::dnnl_query_inner_idxs => array(desc.block_columns().0),
        Query::dnnl_query_inner_blks => array(desc.block_columns().1),
        Query::dnnl_query_submemory_offset_s64 => size(desc.offset()),
        Query::dnnl_query_format_kind => word(dnnl_format_kind_t::from(desc.format()).0),
        Query::dnnl_query_num_handles_s32 => word(desc.buffers() as u32),
        Query::dnnl_query_sparse_encoding => {
            word(sparse.map_or(0, |sparse| dnnl_sparse_encoding_t::from(sparse.encoding).0))
        }
        Query::dnnl_query_nnz_s64 => size(sparse.ok_or_else(|| invalid!("the tensor is not sparse"))?.nonzeros),
        Query::dnnl_query_data_type => word(dnnl_data_type_t::from(desc.buffer_type(index as usize)).0),
        _ => return Err(Error::Unimplemented(format!("query {} is not one for a memory descriptor", what.0))),
    }
    Ok(())
}
