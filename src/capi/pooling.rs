//! Pooling.

use super::*;
use crate::error::Result;
use crate::memory::{Argument, Attributes, MemoryDesc, Propagation};
use crate::primitive::pooling::{Algorithm, Pooling};
use crate::primitive::{Descriptor, Kind};

c_conversions! {
    "pooling algorithm": dnnl_alg_kind_t = Algorithm {
        dnnl_pooling_max = Maximum, dnnl_pooling_avg_include_padding = AverageWithPadding,
        dnnl_pooling_avg_exclude_padding = AverageWithoutPadding,
    }
}

/// Images are the source and the destination, or their gradients.
///
/// # Safety
/// Each pointer is null or valid.
unsafe fn problem(
    (propagation, algorithm): (Propagation, dnnl_alg_kind_t),
    [source, destination]: [*const MemoryDesc; 2],
    (kernel, lists): (*const dnnl_dim_t, [*const dnnl_dim_t; 4]),
    forward: *const Descriptor,
) -> Result<Pooling> {
    // SAFETY: the caller's contract.
    unsafe {
        let (source, destination, forward) = (tensor(source)?, tensor(destination)?, hint(forward, Kind::Pooling)?);
        let (window, kernel) = (window(lists, &source)?, spatial(kernel, &source)?);
        let hinted = |argument| forward.map_or(MemoryDesc::ZERO, |forward| forward.desc(argument).clone());
        let hint = [Argument::DESTINATION, Argument::WORKSPACE].map(hinted);
        Ok(Pooling { propagation, algorithm: algorithm.try_into()?, source, destination, kernel, window, hint })
    }
}

/// Describes pooling in one to three spatial axes. `dilation` counts the pixels skipped between taps, and may be
/// null. Max pooling for training also writes a workspace.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_pooling_forward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    alg_kind: dnnl_alg_kind_t,
    src_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    strides: *const dnnl_dim_t,
    kernel: *const dnnl_dim_t,
    dilation: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    attr: *const Attributes,
) -> dnnl_status_t {
    let (images, window) = ([src_desc, dst_desc], (kernel, [strides, dilation, padding_l, padding_r]));
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            problem((forward(prop_kind)?, alg_kind), images, window, std::ptr::null())
        })
    }
}

/// Describes the gradient of a pooling's source. Max pooling reads the workspace that `hint_fwd_pd` writes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_pooling_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    alg_kind: dnnl_alg_kind_t,
    diff_src_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    strides: *const dnnl_dim_t,
    kernel: *const dnnl_dim_t,
    dilation: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    let (images, window) = ([diff_src_desc, diff_dst_desc], (kernel, [strides, dilation, padding_l, padding_r]));
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            problem((Propagation::BackwardData, alg_kind), images, window, hint_fwd_pd)
        })
    }
}
