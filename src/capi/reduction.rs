//! Softmax, reductions and backward PReLU.

use std::ffi::c_int;

use super::*;
use crate::memory::{Attributes, Float, MemoryDesc};
use crate::primitive::nest::resolved;
use crate::primitive::prelu::PreluBackward;
use crate::primitive::reduction::{Reduction, ReductionAlgorithm};
use crate::primitive::softmax::{SoftmaxAlgorithm, SoftmaxBackward, SoftmaxForward};
use crate::primitive::{Descriptor, Kind};

c_conversions! {
    "softmax algorithm": dnnl_alg_kind_t = SoftmaxAlgorithm { dnnl_softmax_accurate = Plain, dnnl_softmax_log = Logarithm }
    "reduction algorithm": dnnl_alg_kind_t = ReductionAlgorithm {
        dnnl_reduction_max = Maximum, dnnl_reduction_min = Minimum, dnnl_reduction_sum = Sum,
        dnnl_reduction_mul = Product, dnnl_reduction_mean = Mean, dnnl_reduction_norm_lp_max = NormAtLeast,
        dnnl_reduction_norm_lp_sum = NormPlus, dnnl_reduction_norm_lp_power_p_max = PowersAtLeast,
        dnnl_reduction_norm_lp_power_p_sum = PowersPlus,
    }
}

/// Describes softmax, or its logarithm, along one axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_softmax_forward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    alg_kind: dnnl_alg_kind_t,
    src_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    softmax_axis: c_int,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let (propagation, algorithm, axis) = (forward(prop_kind)?, alg_kind.try_into()?, softmax_axis as usize);
            Ok(SoftmaxForward {
                propagation,
                algorithm,
                axis,
                source: tensor(src_desc)?,
                destination: tensor(dst_desc)?,
            })
        })
    }
}

/// Describes the gradient of softmax, or of its logarithm, from the forward destination.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_softmax_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    alg_kind: dnnl_alg_kind_t,
    diff_src_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    softmax_axis: c_int,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let (algorithm, axis) = (alg_kind.try_into()?, softmax_axis as usize);
            let destination = resolved(&tensor(dst_desc)?, hinted_layout(hint_fwd_pd, Kind::Softmax)?)?;
            let (diff_source, diff_destination) = (tensor(diff_src_desc)?, tensor(diff_dst_desc)?);
            Ok(SoftmaxBackward { algorithm, axis, destination, diff_source, diff_destination })
        })
    }
}

/// Describes the gradients of PReLU's source and slopes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_prelu_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    src_desc: *const MemoryDesc,
    weights_desc: *const MemoryDesc,
    diff_src_desc: *const MemoryDesc,
    diff_weights_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let source = resolved(&tensor(src_desc)?, hinted_layout(hint_fwd_pd, Kind::Prelu)?)?;
            let (slopes, diff_slopes) = (tensor(weights_desc)?, tensor(diff_weights_desc)?);
            let (diff_source, diff_destination) = (tensor(diff_src_desc)?, tensor(diff_dst_desc)?);
            Ok(PreluBackward { source, slopes, diff_source, diff_slopes, diff_destination })
        })
    }
}

/// Describes a reduction along the axes on which the destination has one element. Only the norms use `p`, their order,
/// and `eps`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_reduction_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    alg_kind: dnnl_alg_kind_t,
    src_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    p: f32,
    eps: f32,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let (algorithm, source, destination) = (alg_kind.try_into()?, tensor(src_desc)?, tensor(dst_desc)?);
            Ok(Reduction { algorithm, source, destination, power: Float(p), epsilon: Float(eps) })
        })
    }
}
