//! Steps that follow a primitive's own operation. Arrays are borrowed, and read at each execution.

use std::ffi::c_int;

use arrayvec::ArrayVec;

use super::*;
use crate::{ensure, invalid};

type Algorithm = mkldnn_alg_kind_t;

#[derive(Clone, Default)]
pub struct LegacyPostOps(pub(super) ArrayVec<Entry, 4>);

/// Arrays are kept as their addresses.
#[derive(Clone, Copy)]
pub(super) enum Entry {
    Sum { scale: f32 },
    Eltwise { scale: f32, algorithm: Algorithm, alpha: f32, beta: f32 },
    Depthwise { algorithm: Algorithm, weights: usize, biases: usize },
    Binarization { thresholds: usize, masks: usize },
    Convolution(DepthwiseConvolution),
}

#[derive(Clone, Copy)]
pub(super) struct DepthwiseConvolution {
    /// The height and width of the tensor that it reads.
    pub input: [c_int; 2],
    pub kernel: [c_int; 2],
    pub strides: [c_int; 2],
    pub input_type: mkldnn_data_type_t,
    pub weights: usize,
    pub biases: usize,
}

pub(super) const DEPTHWISE_ALGORITHMS: [Algorithm; 2] =
    [Algorithm::mkldnn_depthwise_scale_shift, Algorithm::mkldnn_depthwise_prelu];

/// # Safety
/// As for [`update`].
unsafe fn append(post_ops: *mut LegacyPostOps, entry: impl FnOnce() -> Result<Entry>) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { update(post_ops, |list| list.0.try_push(entry()?).map_err(|_| Error::OutOfMemory)) }
}

/// # Safety
/// As for [`borrow`].
unsafe fn entry(post_ops: *const LegacyPostOps, index: c_int) -> Result<Entry> {
    // SAFETY: the caller's contract.
    let list = &unsafe { borrow(post_ops) }?.0;
    list.get(index as usize).copied().ok_or_else(|| invalid!("there is no post-op {index}"))
}

fn other_kind(index: c_int) -> Result<()> {
    Err(invalid!("post-op {index} is of another kind"))
}

fn address(array: *const f32) -> Result<usize> {
    ensure!(!array.is_null(), "a post-op's array is null");
    Ok(array as usize)
}

/// Creates an empty list, which can hold four post-ops. A fifth gives `mkldnn_out_of_memory`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_post_ops_create(post_ops: *mut *mut LegacyPostOps) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { boundary::create(post_ops, || Ok(LegacyPostOps::default())) }.into()
}

/// Releases post-ops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_post_ops_destroy(post_ops: *mut LegacyPostOps) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { boundary::destroy(post_ops) }.into()
}

/// Returns the number of post-ops, or 0 for null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_post_ops_len(post_ops: *const LegacyPostOps) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { post_ops.as_ref() }.map_or(0, |list| list.0.len() as c_int)
}

/// Returns the kind of a post-op, or `mkldnn_undefined_primitive` if there is none at `index`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_post_ops_get_kind(
    post_ops: *const LegacyPostOps,
    index: c_int,
) -> mkldnn_primitive_kind_t {
    type Kind = mkldnn_primitive_kind_t;
    boundary::boundary_or(Kind::mkldnn_undefined_primitive, || {
        // SAFETY: the caller's contract.
        Ok(match unsafe { entry(post_ops, index) }? {
            Entry::Sum { .. } => Kind::mkldnn_sum,
            Entry::Eltwise { .. } => Kind::mkldnn_eltwise,
            Entry::Depthwise { .. } => Kind::mkldnn_depthwise,
            Entry::Binarization { .. } => Kind::mkldnn_binarization,
            Entry::Convolution(_) => Kind::mkldnn_convolution,
        })
    })
}

/// Appends adding `scale` times what the destination held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_post_ops_append_sum(post_ops: *mut LegacyPostOps, scale: f32) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { append(post_ops, || Ok(Entry::Sum { scale })) }
}

/// Reports the scale of a sum.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_post_ops_get_params_sum(
    post_ops: *const LegacyPostOps,
    index: c_int,
    scale: *mut f32,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    status(|| unsafe {
        let Entry::Sum { scale: own } = entry(post_ops, index)? else { return other_kind(index) };
        out_slot(scale)?.write(own);
        Ok(())
    })
}

/// Appends a function of each element, whose result is multiplied by `scale`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_post_ops_append_eltwise(
    post_ops: *mut LegacyPostOps,
    scale: f32,
    alg: mkldnn_alg_kind_t,
    alpha: f32,
    beta: f32,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        append(post_ops, || alg.eltwise(alpha, beta).and(Ok(Entry::Eltwise { scale, algorithm: alg, alpha, beta })))
    }
}

/// Reports the parameters of a function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_post_ops_get_params_eltwise(
    post_ops: *const LegacyPostOps,
    index: c_int,
    scale: *mut f32,
    alg: *mut mkldnn_alg_kind_t,
    alpha: *mut f32,
    beta: *mut f32,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    status(|| unsafe {
        let slots = (out_slot(scale)?, out_slot(alg)?, out_slot(alpha)?, out_slot(beta)?);
        let Entry::Eltwise { scale, algorithm, alpha, beta } = entry(post_ops, index)? else {
            return other_kind(index);
        };
        slots.0.write(scale);
        slots.1.write(algorithm);
        slots.2.write(alpha);
        slots.3.write(beta);
        Ok(())
    })
}

/// Appends a scale and a shift, or a PReLU slope, for each output channel. PReLU needs no `biases`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_post_ops_append_depthwise(
    post_ops: *mut LegacyPostOps,
    alg: mkldnn_alg_kind_t,
    weights: *const f32,
    biases: *const f32,
) -> mkldnn_status_t {
    let entry = || {
        alg.ensure_one_of(&DEPTHWISE_ALGORITHMS)?;
        let biases = if alg == Algorithm::mkldnn_depthwise_prelu { biases as usize } else { address(biases)? };
        Ok(Entry::Depthwise { algorithm: alg, weights: address(weights)?, biases })
    };
    // SAFETY: the caller's contract.
    unsafe { append(post_ops, entry) }
}

/// Reports the parameters of a scale and shift or a PReLU. Any of the results may be declined with null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_post_ops_get_params_depthwise(
    post_ops: *const LegacyPostOps,
    index: c_int,
    alg: *mut mkldnn_alg_kind_t,
    weights: *mut *const f32,
    biases: *mut *const f32,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    status(|| unsafe {
        let Entry::Depthwise { algorithm, weights: factors, biases: shifts } = entry(post_ops, index)? else {
            return other_kind(index);
        };
        write_optional(alg, algorithm);
        write_optional(weights, factors as _);
        write_optional(biases, shifts as _);
        Ok(())
    })
}

/// Appends turning the result of a convolution into bits, as `mkldnn_binarization_forward_desc_init` describes it.
/// It must come last, and not with a sum.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_post_ops_append_binarization(
    post_ops: *mut LegacyPostOps,
    alg: mkldnn_alg_kind_t,
    weights: *const f32,
    output_mask: *const f32,
) -> mkldnn_status_t {
    let entry = || {
        alg.ensure_one_of(&[Algorithm::mkldnn_binarization_depthwise])?;
        Ok(Entry::Binarization { thresholds: address(weights)?, masks: address(output_mask)? })
    };
    // SAFETY: the caller's contract.
    unsafe { append(post_ops, entry) }
}

/// Reports the parameters of a binarization. Any of the results may be declined with null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_post_ops_get_params_binarization(
    post_ops: *const LegacyPostOps,
    index: c_int,
    alg: *mut mkldnn_alg_kind_t,
    weights: *mut *const f32,
    output_mask: *mut *const f32,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    status(|| unsafe {
        let Entry::Binarization { thresholds, masks } = entry(post_ops, index)? else { return other_kind(index) };
        write_optional(alg, Algorithm::mkldnn_binarization_depthwise);
        write_optional(weights, thresholds as _);
        write_optional(output_mask, masks as _);
        Ok(())
    })
}

/// Appends a 3 x 3 depthwise convolution with a padding of 1. The primitive's own convolution then makes a hidden
/// tensor of `in_h` by `in_w` pixels of `in_dt`, f32 or u8, and its destination describes the final one.
///
/// The weights are `Goihw8g`, or `Goihw16g` after a binary convolution with `OhIw16o32i` weights, and are s8 if the
/// hidden tensor is u8. The biases have the type of the primitive's own, or f32.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_post_ops_append_dw_conv(
    post_ops: *mut LegacyPostOps,
    in_h: c_int,
    in_w: c_int,
    ker_h: c_int,
    ker_w: c_int,
    str_h: c_int,
    str_w: c_int,
    in_dt: mkldnn_data_type_t,
    weights: *const f32,
    biases: *const f32,
) -> mkldnn_status_t {
    let entry = || {
        let (input, kernel, strides) = ([in_h, in_w], [ker_h, ker_w], [str_h, str_w]);
        let is_positive = [input, kernel, strides].as_flattened().iter().all(|&size| size > 0);
        ensure!(is_positive, "a size or stride of a depthwise convolution is not positive");
        let (weights, biases) = (address(weights)?, address(biases)?);
        Ok(Entry::Convolution(DepthwiseConvolution { input, kernel, strides, input_type: in_dt, weights, biases }))
    };
    // SAFETY: the caller's contract.
    unsafe { append(post_ops, entry) }
}

/// Reports the parameters of a depthwise convolution. Any of the results may be declined with null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_post_ops_get_params_dw_conv(
    post_ops: *const LegacyPostOps,
    index: c_int,
    in_h: *mut c_int,
    in_w: *mut c_int,
    ker_h: *mut c_int,
    ker_w: *mut c_int,
    str_h: *mut c_int,
    str_w: *mut c_int,
    in_dt: *mut mkldnn_data_type_t,
    weights: *mut *const f32,
    biases: *mut *const f32,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    status(|| unsafe {
        let Entry::Convolution(own) = entry(post_ops, index)? else { return other_kind(index) };
        let sizes = [own.input, own.kernel, own.strides].into_iter().flatten();
        [in_h, in_w, ker_h, ker_w, str_h, str_w]
            .into_iter()
            .zip(sizes)
            .for_each(|(out, size)| write_optional(out, size));
        write_optional(in_dt, own.input_type);
        write_optional(weights, own.weights as _);
        write_optional(biases, own.biases as _);
        Ok(())
    })
}
