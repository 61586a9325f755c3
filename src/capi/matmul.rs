//! Matmul and the inner product.

use super::*;
use crate::memory::{Attributes, MemoryDesc, Propagation};
use crate::primitive::matmul::Matmul;
use crate::primitive::matmul::inner_product::InnerProduct;
use crate::primitive::{Descriptor, Kind};

/// Describes `dst = src * weights + bias` over the last two axes. The other axes are a batch, along which the inputs
/// may be broadcast. `bias_desc` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_matmul_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    src_desc: *const MemoryDesc,
    weights_desc: *const MemoryDesc,
    bias_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let [source, weights, bias, destination] =
                [src_desc, weights_desc, bias_desc, dst_desc].map(|desc| borrow_or_zero(desc).clone());
            Ok(Matmul { source, weights, bias, destination })
        })
    }
}

/// # Safety
/// Each of the source, weights, bias and destination is null or valid.
unsafe fn inner_product(propagation: Propagation, descs: [*const MemoryDesc; 4]) -> crate::error::Result<InnerProduct> {
    // SAFETY: the caller's contract.
    unsafe {
        let (source, weights, bias) = (tensor(descs[0])?, tensor(descs[1])?, optional_tensor(descs[2])?);
        Ok(InnerProduct { propagation, source, weights, bias, destination: tensor(descs[3])? })
    }
}

/// Describes a fully connected layer: each item of the source's batch times each output's weights. `bias_desc` may be
/// null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_inner_product_forward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    src_desc: *const MemoryDesc,
    weights_desc: *const MemoryDesc,
    bias_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    attr: *const Attributes,
) -> dnnl_status_t {
    let descs = [src_desc, weights_desc, bias_desc, dst_desc];
    // SAFETY: the caller's contract.
    unsafe { describe(primitive_desc, engine, attr, || inner_product(forward(prop_kind)?, descs)) }
}

/// Describes the gradient of an inner product's source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_inner_product_backward_data_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    diff_src_desc: *const MemoryDesc,
    weights_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            hint(hint_fwd_pd, Kind::InnerProduct)?;
            inner_product(Propagation::BackwardData, [diff_src_desc, weights_desc, std::ptr::null(), diff_dst_desc])
        })
    }
}

/// Describes the gradients of an inner product's weights and, unless `diff_bias_desc` is null, of its bias.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_inner_product_backward_weights_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    src_desc: *const MemoryDesc,
    diff_weights_desc: *const MemoryDesc,
    diff_bias_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            hint(hint_fwd_pd, Kind::InnerProduct)?;
            inner_product(Propagation::BackwardWeights, [src_desc, diff_weights_desc, diff_bias_desc, diff_dst_desc])
        })
    }
}
