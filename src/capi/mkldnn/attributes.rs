//! What a primitive does besides its own operation.

use std::ffi::c_int;

use super::*;
use crate::ensure;
use crate::memory::{Float, RnnDataQuantization, RnnWeightsQuantization};

#[derive(Clone)]
pub struct LegacyAttributes {
    pub(super) rounding: mkldnn_round_mode_t,
    /// Bit `i` is set if the scales vary along axis `i` of the destination.
    pub(super) mask: c_int,
    pub(super) scales: Arc<[f32]>,
    pub(super) post_ops: LegacyPostOps,
    pub(super) rnn_data: Option<RnnDataQuantization>,
    pub(super) rnn_weights: Option<RnnWeightsQuantization>,
}

impl Default for LegacyAttributes {
    fn default() -> Self {
        Self {
            rounding: mkldnn_round_mode_t::mkldnn_round_nearest,
            mask: 0,
            scales: Arc::new([1.0]),
            post_ops: LegacyPostOps::default(),
            rnn_data: None,
            rnn_weights: None,
        }
    }
}

impl LegacyAttributes {
    pub(super) fn has_scales(&self) -> bool {
        self.scales.iter().any(|&scale| scale != 1.0)
    }
}

/// # Safety
/// As for [`borrow_slice`].
unsafe fn some_scales<'a>(scales: *const f32, count: c_int, mask: c_int) -> Result<&'a [f32]> {
    ensure!(count > 0 && mask >= 0, "{count} scales with the mask {mask}");
    // SAFETY: the caller's contract.
    unsafe { borrow_slice(scales, count) }
}

/// Creates attributes that change nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_attr_create(attr: *mut *mut LegacyAttributes) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { boundary::create(attr, || Ok(LegacyAttributes::default())) }.into()
}

/// Copies attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_attr_clone(
    attr: *mut *mut LegacyAttributes,
    existing_attr: *const LegacyAttributes,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { boundary::create(attr, || borrow(existing_attr).cloned()) }.into()
}

/// Releases attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_attr_destroy(attr: *mut LegacyAttributes) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { boundary::destroy(attr) }.into()
}

/// Reports how results become integers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_attr_get_int_output_round_mode(
    attr: *const LegacyAttributes,
    round_mode: *mut mkldnn_round_mode_t,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(round_mode, || Ok(borrow(attr)?.rounding)) }
}

/// Sets how results become integers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_attr_set_int_output_round_mode(
    attr: *mut LegacyAttributes,
    round_mode: mkldnn_round_mode_t,
) -> mkldnn_status_t {
    let set = |attributes: &mut LegacyAttributes| {
        ensure!(round_mode.name().is_some(), "{} is not a rounding mode", round_mode.0);
        attributes.rounding = round_mode;
        Ok(())
    };
    // SAFETY: the caller's contract.
    unsafe { update(attr, set) }
}

/// Reports the output scales, which belong to the attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_attr_get_output_scales(
    attr: *const LegacyAttributes,
    count: *mut c_int,
    mask: *mut c_int,
    scales: *mut *const f32,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    status(|| unsafe {
        let (attributes, count, mask, scales) = (borrow(attr)?, out_slot(count)?, out_slot(mask)?, out_slot(scales)?);
        count.write(attributes.scales.len() as c_int);
        mask.write(attributes.mask);
        scales.write(attributes.scales.as_ptr());
        Ok(())
    })
}

/// Copies factors for the result, which apply after the bias and before the post-ops. They vary along the axes of the
/// destination that are in `mask`. A convolution of floats ignores them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_attr_set_output_scales(
    attr: *mut LegacyAttributes,
    count: c_int,
    mask: c_int,
    scales: *const f32,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        update(attr, |attributes| {
            (attributes.scales, attributes.mask) = (some_scales(scales, count, mask)?.into(), mask);
            Ok(())
        })
    }
}

/// Reports the post-ops, which belong to the attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_attr_get_post_ops(
    attr: *const LegacyAttributes,
    post_ops: *mut *const LegacyPostOps,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(post_ops, || Ok(std::ptr::from_ref(&borrow(attr)?.post_ops))) }
}

/// Copies post-ops into attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_attr_set_post_ops(
    attr: *mut LegacyAttributes,
    post_ops: *const LegacyPostOps,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract. The post-ops may be the attributes' own, so they are copied first.
    status(|| unsafe {
        let copy = borrow(post_ops)?.clone();
        borrow_mut(attr)?.post_ops = copy;
        Ok(())
    })
}

/// Says that a recurrent layer's u8 states are `scale * value + shift`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_attr_set_rnn_data_qparams(
    attr: *mut LegacyAttributes,
    scale: f32,
    shift: f32,
) -> mkldnn_status_t {
    let set = |attributes: &mut LegacyAttributes| {
        attributes.rnn_data = Some(RnnDataQuantization { scale: Float(scale), shift: Float(shift) });
        Ok(())
    };
    // SAFETY: the caller's contract.
    unsafe { update(attr, set) }
}

/// Says that a recurrent layer's s8 weights are `scale * value`: with one scale if `mask` is 0, and otherwise with
/// one for each gate and output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_attr_set_rnn_weights_qparams(
    attr: *mut LegacyAttributes,
    count: c_int,
    mask: c_int,
    weights_scales: *const f32,
) -> mkldnn_status_t {
    const GATES_AND_OUTPUTS: u32 = 0b11000;
    // SAFETY: the caller's contract.
    unsafe {
        update(attr, |attributes| {
            let given = some_scales(weights_scales, count, mask)?;
            let (mask, scales) = if mask == 0 { (0, &given[..1]) } else { (GATES_AND_OUTPUTS, given) };
            let scales = scales.iter().copied().map(Float).collect();
            attributes.rnn_weights = Some(RnnWeightsQuantization { mask, scales });
            Ok(())
        })
    }
}
