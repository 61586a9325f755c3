//! Convolution and deconvolution.

use super::*;
use crate::error::Result;
use crate::invalid;
use crate::memory::{Attributes, MemoryDesc, Propagation};
use crate::primitive::convolution::{Algorithm, Problem};
use crate::primitive::{Descriptor, Kind};

/// Tensors are the source, weights, bias and destination, or their gradients.
///
/// # Safety
/// Each pointer is null or valid.
unsafe fn problem(
    (kind, hint_fwd_pd): (Kind, *const Descriptor),
    (propagation, algorithm): (Propagation, dnnl_alg_kind_t),
    [source, weights, bias, destination]: [*const MemoryDesc; 4],
    lists: [*const dnnl_dim_t; 4],
) -> Result<Problem> {
    let algorithm = match (kind, algorithm) {
        (Kind::Convolution, dnnl_alg_kind_t::dnnl_convolution_auto) => Algorithm::Auto,
        (Kind::Convolution, dnnl_alg_kind_t::dnnl_convolution_direct)
        | (Kind::Deconvolution, dnnl_alg_kind_t::dnnl_deconvolution_direct) => Algorithm::Direct,
        (Kind::Convolution, dnnl_alg_kind_t::dnnl_convolution_winograd)
        | (Kind::Deconvolution, dnnl_alg_kind_t::dnnl_deconvolution_winograd) => Algorithm::Winograd,
        _ => return Err(invalid!("{algorithm:?} is not an algorithm of {kind:?}")),
    };
    // SAFETY: the caller's contract.
    unsafe {
        hint(hint_fwd_pd, kind)?;
        let (source, weights, destination) = (tensor(source)?, tensor(weights)?, tensor(destination)?);
        let (bias, window, transposed) = (optional_tensor(bias)?, window(lists, &source)?, kind == Kind::Deconvolution);
        Ok(Problem { propagation, transposed, algorithm, source, weights, bias, destination, window })
    }
}

/// Describes a convolution in one to three spatial axes. Weights with one more axis than the source have groups.
/// The bias and `dilates`, which counts the pixels skipped between taps, may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_convolution_forward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    alg_kind: dnnl_alg_kind_t,
    src_desc: *const MemoryDesc,
    weights_desc: *const MemoryDesc,
    bias_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    strides: *const dnnl_dim_t,
    dilates: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    attr: *const Attributes,
) -> dnnl_status_t {
    let tensors = [src_desc, weights_desc, bias_desc, dst_desc];
    let (kind, lists) = ((Kind::Convolution, std::ptr::null()), [strides, dilates, padding_l, padding_r]);
    // SAFETY: the caller's contract.
    unsafe { describe(primitive_desc, engine, attr, || problem(kind, (forward(prop_kind)?, alg_kind), tensors, lists)) }
}

/// Describes the gradient of a convolution's source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_convolution_backward_data_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    alg_kind: dnnl_alg_kind_t,
    diff_src_desc: *const MemoryDesc,
    weights_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    strides: *const dnnl_dim_t,
    dilates: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    let tensors = [diff_src_desc, weights_desc, std::ptr::null(), diff_dst_desc];
    let (kind, lists) = ((Kind::Convolution, hint_fwd_pd), [strides, dilates, padding_l, padding_r]);
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || problem(kind, (Propagation::BackwardData, alg_kind), tensors, lists))
    }
}

/// Describes the gradients of a convolution's weights and, unless its descriptor is null, bias.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_convolution_backward_weights_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    alg_kind: dnnl_alg_kind_t,
    src_desc: *const MemoryDesc,
    diff_weights_desc: *const MemoryDesc,
    diff_bias_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    strides: *const dnnl_dim_t,
    dilates: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    let tensors = [src_desc, diff_weights_desc, diff_bias_desc, diff_dst_desc];
    let (kind, lists) = ((Kind::Convolution, hint_fwd_pd), [strides, dilates, padding_l, padding_r]);
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            problem(kind, (Propagation::BackwardWeights, alg_kind), tensors, lists)
        })
    }
}

/// Describes a transposed convolution, whose window slides over the destination.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_deconvolution_forward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    alg_kind: dnnl_alg_kind_t,
    src_desc: *const MemoryDesc,
    weights_desc: *const MemoryDesc,
    bias_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    strides: *const dnnl_dim_t,
    dilates: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    attr: *const Attributes,
) -> dnnl_status_t {
    let tensors = [src_desc, weights_desc, bias_desc, dst_desc];
    let (kind, lists) = ((Kind::Deconvolution, std::ptr::null()), [strides, dilates, padding_l, padding_r]);
    // SAFETY: the caller's contract.
    unsafe { describe(primitive_desc, engine, attr, || problem(kind, (forward(prop_kind)?, alg_kind), tensors, lists)) }
}

/// Describes the gradient of a deconvolution's source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_deconvolution_backward_data_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    alg_kind: dnnl_alg_kind_t,
    diff_src_desc: *const MemoryDesc,
    weights_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    strides: *const dnnl_dim_t,
    dilates: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    let tensors = [diff_src_desc, weights_desc, std::ptr::null(), diff_dst_desc];
    let (kind, lists) = ((Kind::Deconvolution, hint_fwd_pd), [strides, dilates, padding_l, padding_r]);
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || problem(kind, (Propagation::BackwardData, alg_kind), tensors, lists))
    }
}

/// Describes the gradients of a deconvolution's weights and, unless its descriptor is null, bias.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_deconvolution_backward_weights_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    alg_kind: dnnl_alg_kind_t,
    src_desc: *const MemoryDesc,
    diff_weights_desc: *const MemoryDesc,
    diff_bias_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    strides: *const dnnl_dim_t,
    dilates: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    let tensors = [src_desc, diff_weights_desc, diff_bias_desc, diff_dst_desc];
    let (kind, lists) = ((Kind::Deconvolution, hint_fwd_pd), [strides, dilates, padding_l, padding_r]);
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            problem(kind, (Propagation::BackwardWeights, alg_kind), tensors, lists)
        })
    }
}
