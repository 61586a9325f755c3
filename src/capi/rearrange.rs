//! Reorder, concatenation, sum and shuffle.

use std::ffi::c_int;

use super::*;
use crate::error::Result;
use crate::memory::{Attributes, Float, MemoryDesc, Propagation};
use crate::primitive::rearrange::{Concat, MOST_SOURCES, Shuffle, Sum};
use crate::primitive::reorder::Reorder;
use crate::primitive::{Descriptor, Kind};
use crate::{ensure, invalid};

fn non_negative(value: impl TryInto<usize>, name: &str) -> Result<usize> {
    value.try_into().map_err(|_| invalid!("{name} is negative"))
}

/// # Safety
/// `descs` is null or holds `count` pointers, each null or valid.
unsafe fn sources(descs: *const *const MemoryDesc, count: c_int) -> Result<Vec<MemoryDesc>> {
    ensure!((1..=MOST_SOURCES as c_int).contains(&count), "{count} sources, not 1 to {MOST_SOURCES}");
    // SAFETY: the caller's contract.
    unsafe { borrow_slice(descs, count as usize)?.iter().map(|&desc| tensor(desc)).collect() }
}

/// Describes a copy into another layout or data type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_reorder_primitive_desc_create(
    reorder_primitive_desc: *mut *mut Descriptor,
    src_desc: *const MemoryDesc,
    src_engine: *mut Engine,
    dst_desc: *const MemoryDesc,
    dst_engine: *mut Engine,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(reorder_primitive_desc, src_engine, attr, || {
            borrow(dst_engine)?;
            let (source, destination) = (borrow(src_desc)?.clone(), borrow(dst_desc)?.clone());
            ensure_addressable(&source).and(ensure_addressable(&destination))?;
            Ok(Reorder { source, destination })
        })
    }
}

/// Describes `n` tensors joined along an axis. A null `dst_desc` takes its type and layout from the sources.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_concat_primitive_desc_create(
    concat_primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    dst_desc: *const MemoryDesc,
    n: c_int,
    concat_dimension: c_int,
    src_descs: *const *const MemoryDesc,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(concat_primitive_desc, engine, attr, || {
            let axis = non_negative(concat_dimension, "the axis")?;
            Ok(Concat { axis, sources: sources(src_descs, n)?, destination: optional_tensor(dst_desc)? })
        })
    }
}

/// Describes the sum of `n` tensors, each times its scale. A null `dst_desc` takes its type and layout from the sources.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_sum_primitive_desc_create(
    sum_primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    dst_desc: *const MemoryDesc,
    n: c_int,
    scales: *const f32,
    src_descs: *const *const MemoryDesc,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(sum_primitive_desc, engine, attr, || {
            let sources = sources(src_descs, n)?;
            let terms = borrow_slice(scales, sources.len())?.iter().copied().map(Float).zip(sources).collect();
            Ok(Sum { terms, destination: optional_tensor(dst_desc)? })
        })
    }
}

/// Describes the transposition of an axis that is read as a matrix with rows of `group_size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_shuffle_forward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    src_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    axis: c_int,
    group_size: dnnl_dim_t,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let (axis, group_size) = (non_negative(axis, "the axis")?, non_negative(group_size, "the group size")?);
            let (input, output) = (tensor(src_desc)?, tensor(dst_desc)?);
            Ok(Shuffle { propagation: forward(prop_kind)?, axis, group_size, input, output })
        })
    }
}

/// Describes the gradient of a shuffle, which is its inverse.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_shuffle_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    diff_src_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    axis: c_int,
    group_size: dnnl_dim_t,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let (axis, group_size) = (non_negative(axis, "the axis")?, non_negative(group_size, "the group size")?);
            let output = tensor(diff_src_desc)?;
            let input = incoming_gradient(diff_dst_desc, hinted_layout(hint_fwd_pd, Kind::Shuffle)?, &output)?;
            Ok(Shuffle { propagation: Propagation::BackwardData, axis, group_size, input, output })
        })
    }
}
