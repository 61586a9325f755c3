//! Chains of post-ops. In the functions that report a step's parameters, any result may be null.

use std::ffi::c_int;

use super::*;
use crate::error::{Error, Result};
use crate::memory::{BinaryAlgorithm, DataType, Float, MAX_POST_OPS, MemoryDesc, PostOp};
use crate::{ensure, invalid};

/// cbindgen:ignore
pub type PostOps = Vec<PostOp>;

/// The body of an entry point that adds a step.
pub(super) unsafe fn append(chain: *mut PostOps, step: impl FnOnce() -> Result<PostOp>) -> dnnl_status_t {
    boundary(|| {
        let step = step()?;
        // SAFETY: the caller's contract.
        let chain = unsafe { borrow_mut(chain)? };
        // oneDNN's status for a chain that is full.
        (chain.len() < MAX_POST_OPS).then(|| chain.push(step)).ok_or(Error::OutOfMemory)
    })
}

unsafe fn step<'a>(chain: *const PostOps, index: c_int) -> Result<&'a PostOp> {
    // SAFETY: the caller's contract.
    unsafe { borrow(chain)? }.get(index as usize).ok_or_else(|| invalid!("there is no post-op {index}"))
}

/// Creates an empty chain. It takes up to 32 steps, which run in order before the result is stored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_create(post_ops: *mut *mut PostOps) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { create(post_ops, || Ok(PostOps::new())) }
}

/// Copies a chain.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_clone(
    post_ops: *mut *mut PostOps,
    existing_post_ops: *const PostOps,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { create(post_ops, || borrow(existing_post_ops).cloned()) }
}

/// Frees a chain that the caller created or cloned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_destroy(post_ops: *mut PostOps) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { destroy(post_ops) }
}

/// Returns the number of steps, or -1 for a null chain.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_len(post_ops: *const PostOps) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { post_ops.as_ref() }.map_or(-1, |chain| chain.len() as c_int)
}

/// Returns the kind of a step, or `dnnl_undefined_primitive` if there is none at `index`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_get_kind(post_ops: *const PostOps, index: c_int) -> dnnl_primitive_kind_t {
    // SAFETY: the caller's contract.
    match unsafe { step(post_ops, index) } {
        Ok(PostOp::Sum { .. }) => dnnl_primitive_kind_t::dnnl_sum,
        Ok(PostOp::Eltwise(_)) => dnnl_primitive_kind_t::dnnl_eltwise,
        Ok(PostOp::Binary { .. }) => dnnl_primitive_kind_t::dnnl_binary,
        Ok(PostOp::Prelu { .. }) => dnnl_primitive_kind_t::dnnl_prelu,
        Ok(PostOp::Depthwise { .. }) => dnnl_primitive_kind_t::dnnl_convolution,
        Err(_) => dnnl_primitive_kind_t::dnnl_undefined_primitive,
    }
}

/// Adds `scale * (destination - zero_point)`, reading the destination as `data_type` unless that is undefined.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_append_sum(
    post_ops: *mut PostOps,
    scale: f32,
    zero_point: i32,
    data_type: dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        append(post_ops, || Ok(PostOp::Sum { scale: Float(scale), zero_point, data_type: data_type.try_into()? }))
    }
}

/// Reports the parameters of a sum.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_get_params_sum(
    post_ops: *const PostOps,
    index: c_int,
    scale: *mut f32,
    zero_point: *mut i32,
    data_type: *mut dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe {
        let &PostOp::Sum { scale: factor, zero_point: shift, data_type: read_as } = step(post_ops, index)? else {
            return Err(invalid!("post-op {index} is not a sum"));
        };
        write_optional(scale, factor.0);
        write_optional(zero_point, shift);
        write_optional(data_type, read_as.into());
        Ok(())
    })
}

/// Applies a function of one value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_append_eltwise(
    post_ops: *mut PostOps,
    alg_kind: dnnl_alg_kind_t,
    alpha: f32,
    beta: f32,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { append(post_ops, || alg_kind.eltwise(alpha, beta).map(PostOp::Eltwise)) }
}

/// Reports the parameters of an eltwise step.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_get_params_eltwise(
    post_ops: *const PostOps,
    index: c_int,
    alg_kind: *mut dnnl_alg_kind_t,
    alpha: *mut f32,
    beta: *mut f32,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe {
        let &PostOp::Eltwise(eltwise) = step(post_ops, index)? else {
            return Err(invalid!("post-op {index} is not an eltwise"));
        };
        write_optional(alg_kind, eltwise.into());
        write_optional(alpha, eltwise.alpha.0);
        write_optional(beta, eltwise.beta.0);
        Ok(())
    })
}

/// Feeds the result to a square depthwise convolution, whose tensors are passed with `DNNL_ARG_ATTR_POST_OP_DW` set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_append_dw(
    post_ops: *mut PostOps,
    weights_data_type: dnnl_data_type_t,
    bias_data_type: dnnl_data_type_t,
    dst_data_type: dnnl_data_type_t,
    kernel_size: dnnl_dim_t,
    stride_size: dnnl_dim_t,
    padding_l_size: dnnl_dim_t,
) -> dnnl_status_t {
    let depthwise = || {
        let (weights_type, destination_type) = (weights_data_type.try_into()?, dst_data_type.try_into()?);
        ensure!(![weights_type, destination_type].contains(&DataType::Undefined), "a data type is undefined");
        let valid = stride_size > 0 && (0..kernel_size).contains(&padding_l_size);
        ensure!(valid, "no window has size {kernel_size}, stride {stride_size} and padding {padding_l_size}");
        let [kernel, stride, padding] = [kernel_size, stride_size, padding_l_size].map(|size| size as usize);
        Ok(PostOp::Depthwise {
            weights_type,
            bias_type: bias_data_type.try_into()?,
            destination_type,
            kernel,
            stride,
            padding,
        })
    };
    // SAFETY: the caller's contract.
    unsafe { append(post_ops, depthwise) }
}

/// Reports the parameters of a depthwise convolution.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_get_params_dw(
    post_ops: *const PostOps,
    index: c_int,
    weights_data_type: *mut dnnl_data_type_t,
    bias_data_type: *mut dnnl_data_type_t,
    dst_data_type: *mut dnnl_data_type_t,
    kernel_size: *mut dnnl_dim_t,
    stride_size: *mut dnnl_dim_t,
    padding_l_size: *mut dnnl_dim_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe {
        let &PostOp::Depthwise { weights_type, bias_type, destination_type, kernel, stride, padding } =
            step(post_ops, index)?
        else {
            return Err(invalid!("post-op {index} is not a depthwise convolution"));
        };
        write_optional(weights_data_type, weights_type.into());
        write_optional(bias_data_type, bias_type.into());
        write_optional(dst_data_type, destination_type.into());
        write_optional(kernel_size, kernel as dnnl_dim_t);
        write_optional(stride_size, stride as dnnl_dim_t);
        write_optional(padding_l_size, padding as dnnl_dim_t);
        Ok(())
    })
}

/// Combines the result with a broadcast tensor, passed as `DNNL_ARG_ATTR_MULTIPLE_POST_OP(index) | DNNL_ARG_SRC_1`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_append_binary(
    post_ops: *mut PostOps,
    alg_kind: dnnl_alg_kind_t,
    src1_desc: *const MemoryDesc,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { dnnl_post_ops_append_binary_v2(post_ops, alg_kind, src1_desc, std::ptr::null()) }
}

/// Appends a binary step. `src2_desc` is the condition of `dnnl_binary_select`, and otherwise ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_append_binary_v2(
    post_ops: *mut PostOps,
    alg_kind: dnnl_alg_kind_t,
    src1_desc: *const MemoryDesc,
    src2_desc: *const MemoryDesc,
) -> dnnl_status_t {
    let input = |desc| {
        // SAFETY: the caller's contract.
        let desc: &MemoryDesc = unsafe { borrow(desc)? };
        ensure!(
            !desc.is_zero() && !desc.dims().contains(&crate::memory::RUNTIME),
            "a post-op's input needs known dimensions"
        );
        Ok(desc.clone())
    };
    let binary = || {
        let algorithm = alg_kind.try_into()?;
        let condition = (algorithm == BinaryAlgorithm::Select).then(|| input(src2_desc)).transpose()?;
        Ok(PostOp::Binary { algorithm, operand: input(src1_desc)?, condition })
    };
    // SAFETY: the caller's contract.
    unsafe { append(post_ops, binary) }
}

/// Reports the algorithm of a binary step and lends its operand's descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_get_params_binary(
    post_ops: *const PostOps,
    index: c_int,
    alg_kind: *mut dnnl_alg_kind_t,
    src1_desc: *mut *const MemoryDesc,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { dnnl_post_ops_get_params_binary_v2(post_ops, index, alg_kind, src1_desc, std::ptr::null_mut()) }
}

/// Also lends the descriptor of the condition, which is the zero descriptor if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_get_params_binary_v2(
    post_ops: *const PostOps,
    index: c_int,
    alg_kind: *mut dnnl_alg_kind_t,
    src1_desc: *mut *const MemoryDesc,
    src2_desc: *mut *const MemoryDesc,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe {
        let PostOp::Binary { algorithm, operand, condition } = step(post_ops, index)? else {
            return Err(invalid!("post-op {index} is not a binary"));
        };
        write_optional(alg_kind, (*algorithm).into());
        write_optional(src1_desc, operand);
        write_optional(src2_desc, condition.as_ref().unwrap_or(&MemoryDesc::ZERO));
        Ok(())
    })
}

/// Scales negative results by f32 slopes that vary along the axes in `mask`. They are passed, channels last,
/// as `DNNL_ARG_ATTR_MULTIPLE_POST_OP(index) | DNNL_ARG_WEIGHTS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_append_prelu(post_ops: *mut PostOps, mask: c_int) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { append(post_ops, || Ok(PostOp::Prelu { mask: mask as u32 })) }
}

/// Reports the mask of a PReLU step.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_get_params_prelu(
    post_ops: *const PostOps,
    index: c_int,
    mask: *mut c_int,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe {
        let &PostOp::Prelu { mask: axes } = step(post_ops, index)? else {
            return Err(invalid!("post-op {index} is not a PReLU"));
        };
        write_optional(mask, axes as c_int);
        Ok(())
    })
}
