//! Eltwise, binary and forward PReLU.

use super::*;
use crate::memory::{Attributes, BinaryAlgorithm, MemoryDesc};
use crate::primitive::elementwise::{Binary, EltwiseBackward, EltwiseForward, PreluForward};
use crate::primitive::nest::resolved;
use crate::primitive::{Descriptor, Kind};

/// Describes a function of one value, with parameters `alpha` and `beta`, applied to every element.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_eltwise_forward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    alg_kind: dnnl_alg_kind_t,
    src_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    alpha: f32,
    beta: f32,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let (propagation, function) = (forward(prop_kind)?, alg_kind.eltwise(alpha, beta)?);
            Ok(EltwiseForward { propagation, function, source: tensor(src_desc)?, destination: tensor(dst_desc)? })
        })
    }
}

/// Describes the gradient of an eltwise function. `data_desc` is the forward source or, for the `use_dst_for_bwd`
/// algorithms, the forward destination.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_eltwise_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    alg_kind: dnnl_alg_kind_t,
    diff_src_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    data_desc: *const MemoryDesc,
    alpha: f32,
    beta: f32,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let data = resolved(&tensor(data_desc)?, hinted_layout(hint_fwd_pd, Kind::Eltwise)?)?;
            let (diff_source, diff_destination) = (tensor(diff_src_desc)?, tensor(diff_dst_desc)?);
            Ok(EltwiseBackward { function: alg_kind.eltwise(alpha, beta)?, data, diff_source, diff_destination })
        })
    }
}

/// Describes an operation on two tensors, either of which is broadcast along its axes of one element.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_binary_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    alg_kind: dnnl_alg_kind_t,
    src0_desc: *const MemoryDesc,
    src1_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    attr: *const Attributes,
) -> dnnl_status_t {
    let none = std::ptr::null();
    // SAFETY: the caller's contract.
    unsafe {
        dnnl_binary_primitive_desc_create_v2(
            primitive_desc,
            engine,
            alg_kind,
            src0_desc,
            src1_desc,
            none,
            dst_desc,
            attr,
        )
    }
}

/// As `dnnl_binary_primitive_desc_create`, with the condition of a select in `src2_desc`. Other algorithms ignore it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_binary_primitive_desc_create_v2(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    alg_kind: dnnl_alg_kind_t,
    src0_desc: *const MemoryDesc,
    src1_desc: *const MemoryDesc,
    src2_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let algorithm = alg_kind.try_into()?;
            let condition = if algorithm == BinaryAlgorithm::Select { tensor(src2_desc)? } else { MemoryDesc::ZERO };
            let (left, right, destination) = (tensor(src0_desc)?, tensor(src1_desc)?, tensor(dst_desc)?);
            Ok(Binary { algorithm, left, right, condition, destination })
        })
    }
}

/// Describes a leaky ReLU whose slopes are a tensor, which is broadcast along its axes of one element.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_prelu_forward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    src_desc: *const MemoryDesc,
    weights_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let (source, slopes, destination) = (tensor(src_desc)?, tensor(weights_desc)?, tensor(dst_desc)?);
            Ok(PreluForward { propagation: forward(prop_kind)?, source, slopes, destination })
        })
    }
}
