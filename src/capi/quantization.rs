//! The attributes that describe scales and zero points.

use std::ffi::c_int;
use std::ptr::null;

use super::*;
use crate::error::Result;
use crate::memory::{Argument, Attributes, DataType, Float, Quantization, RnnDataQuantization, RnnWeightsQuantization};
use crate::{ensure, invalid};

fn checked_mask(mask: c_int) -> Result<u32> {
    mask.try_into().map_err(|_| invalid!("the mask {mask} is negative"))
}

unsafe fn quantization(
    mask: c_int,
    group_count: c_int,
    groups: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    is_on_host: c_int,
) -> Result<Quantization> {
    // SAFETY: the caller's contract.
    let groups = unsafe { borrow_dims(groups, group_count)? }.to_vec();
    ensure!(groups.iter().all(|&group| group as isize > 0), "a group's size is not positive");
    let host_scalar = is_on_host != 0;
    ensure!(!host_scalar || (mask == 0 && groups.is_empty()), "a host scalar has no mask or groups");
    Ok(Quantization { groups, host_scalar, ..Quantization::new(checked_mask(mask)?, data_type.try_into()?) })
}

/// Gives argument `arg` f32 scales, one for each index of the axes whose bits are set in `mask`.
/// They are passed at execution as `DNNL_ARG_ATTR_SCALES | arg`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_scales_mask(
    attr: *mut Attributes,
    arg: c_int,
    mask: c_int,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { dnnl_primitive_attr_set_scales(attr, arg, mask, 0, null(), dnnl_data_type_t::dnnl_f32) }
}

/// Sets scales of any floating-point type, each shared by a group of `group_dims` elements along the last axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_scales(
    attr: *mut Attributes,
    arg: c_int,
    mask: c_int,
    group_ndims: c_int,
    group_dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { dnnl_primitive_attr_set_scales_v2(attr, arg, mask, group_ndims, group_dims, data_type, 0) }
}

/// Sets scales, which with `is_on_host` are one host scalar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_scales_v2(
    attr: *mut Attributes,
    arg: c_int,
    mask: c_int,
    ndims: c_int,
    group_dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    is_on_host: c_int,
) -> dnnl_status_t {
    let mode = dnnl_quantization_mode_t::dnnl_quantization_mode_static_sazp;
    // SAFETY: the caller's contract.
    unsafe { dnnl_primitive_attr_set_scales_v3(attr, arg, mask, ndims, group_dims, data_type, is_on_host, mode) }
}

/// Sets scales, which in a dynamic mode the primitive computes and writes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_scales_v3(
    attr: *mut Attributes,
    arg: c_int,
    mask: c_int,
    ndims: c_int,
    group_dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    is_on_host: c_int,
    qmode: dnnl_quantization_mode_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        update(attr, |attr| {
            let scales = quantization(mask, ndims, group_dims, data_type, is_on_host)?;
            let single = matches!(
                arg & !DNNL_ARG_ATTR_POST_OP_DW,
                DNNL_ARG_SRC_0..=DNNL_ARG_SRC_2 | DNNL_ARG_WEIGHTS | DNNL_ARG_DST
            );
            ensure!(
                single || (DNNL_ARG_MULTIPLE_SRC..DNNL_ARG_MULTIPLE_DST).contains(&arg),
                "argument {arg} has no scales"
            );
            let valid = matches!(scales.data_type.bits(), 8..=32) && !scales.data_type.is_integer();
            ensure!(valid, "scales cannot be {:?}", scales.data_type);
            attr.scales.set(Argument(arg), Quantization { mode: qmode.try_into()?, ..scales });
            Ok(())
        })
    }
}

/// Gives argument `arg` s32 zero points, one for each index of the axes whose bits are set in `mask`.
/// They are passed at execution as `DNNL_ARG_ATTR_ZERO_POINTS | arg`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_zero_points_mask(
    attr: *mut Attributes,
    arg: c_int,
    mask: c_int,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { dnnl_primitive_attr_set_zero_points(attr, arg, mask, 0, null(), dnnl_data_type_t::dnnl_s32) }
}

/// Sets zero points of any integer type, each shared by a group of `group_dims` elements along the last axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_zero_points(
    attr: *mut Attributes,
    arg: c_int,
    mask: c_int,
    group_ndims: c_int,
    group_dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { dnnl_primitive_attr_set_zero_points_v2(attr, arg, mask, group_ndims, group_dims, data_type, 0) }
}

/// Sets zero points, which with `is_on_host` are one host scalar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_zero_points_v2(
    attr: *mut Attributes,
    arg: c_int,
    mask: c_int,
    ndims: c_int,
    group_dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    is_on_host: c_int,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        update(attr, |attr| {
            let points = quantization(mask, ndims, group_dims, data_type, is_on_host)?;
            let known = matches!(arg, DNNL_ARG_SRC_0..=DNNL_ARG_SRC_2 | DNNL_ARG_WEIGHTS | DNNL_ARG_DST);
            ensure!(known, "argument {arg} has no zero points");
            let valid = points.data_type.is_integer() && points.data_type.bits() <= 32;
            ensure!(valid, "zero points cannot be {:?}", points.data_type);
            attr.zero_points.set(Argument(arg), points);
            Ok(())
        })
    }
}

/// Announces s32 sums over groups of the source, passed as `DNNL_ARG_ATTR_PRECOMPUTED_REDUCTIONS | DNNL_ARG_SRC`.
/// A matmul accepts them and does not read them, since it subtracts the weights' zero points before it multiplies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_precomputed_reductions(
    attr: *mut Attributes,
    arg: c_int,
    mask: c_int,
    group_ndims: c_int,
    group_dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        update(attr, |attr| {
            let sums = quantization(mask, group_ndims, group_dims, data_type, 0)?;
            ensure!(
                arg == DNNL_ARG_SRC && sums.data_type == DataType::S32,
                "precomputed reductions are the source's, in s32"
            );
            attr.precomputed_reductions.set(Argument(arg), sums);
            Ok(())
        })
    }
}

/// States that a recurrent primitive's integer data is `scale * value + shift`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_rnn_data_qparams(
    attr: *mut Attributes,
    scale: f32,
    shift: f32,
) -> dnnl_status_t {
    let change = |attr: &mut Attributes| {
        attr.rnn_data = Some(RnnDataQuantization { scale: Float(scale), shift: Float(shift) });
        Ok(())
    };
    // SAFETY: the caller's contract.
    unsafe { update(attr, change) }
}

/// Reports the scale and shift of recurrent data. Either result may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_rnn_data_qparams(
    attr: *const Attributes,
    scale: *mut f32,
    shift: *mut f32,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe {
        let data = RnnDataQuantization::scale_and_shift(borrow(attr)?.rnn_data);
        write_optional(scale, data.0);
        write_optional(shift, data.1);
        Ok(())
    })
}

unsafe fn read_weight_scales(count: dnnl_dim_t, mask: c_int, scales: *const f32) -> Result<RnnWeightsQuantization> {
    ensure!(count > 0, "{count} scales");
    // SAFETY: the caller's contract; a `Float` is an `f32`.
    let scales = unsafe { borrow_slice(scales.cast::<Float>(), count)? };
    Ok(RnnWeightsQuantization { mask: checked_mask(mask)?, scales: scales.to_vec() })
}

unsafe fn write_weight_scales(
    weights: &Option<RnnWeightsQuantization>,
    count: *mut dnnl_dim_t,
    mask: *mut c_int,
    scales: *mut *const f32,
) {
    let (bits, values) = weights.as_ref().map_or((0, &[Float(1.0)][..]), |weights| (weights.mask, &weights.scales));
    // SAFETY: the caller's contract.
    unsafe {
        write_optional(count, values.len() as dnnl_dim_t);
        write_optional(mask, bits as c_int);
        write_optional(scales, values.as_ptr().cast());
    }
}

/// Copies the `count` scales of a recurrent primitive's weights, which vary along the axes in `mask`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_rnn_weights_qparams(
    attr: *mut Attributes,
    count: dnnl_dim_t,
    mask: c_int,
    scales: *const f32,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { update(attr, |attr| read_weight_scales(count, mask, scales).map(|read| attr.rnn_weights = Some(read))) }
}

/// Lends the scales of recurrent weights. Any result may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_rnn_weights_qparams(
    attr: *const Attributes,
    count: *mut dnnl_dim_t,
    mask: *mut c_int,
    scales: *mut *const f32,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe { borrow(attr).map(|attr| write_weight_scales(&attr.rnn_weights, count, mask, scales)) })
}

/// Copies the `count` scales of an LSTM's projection weights, which vary along the axes in `mask`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_rnn_weights_projection_qparams(
    attr: *mut Attributes,
    count: dnnl_dim_t,
    mask: c_int,
    scales: *const f32,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { update(attr, |attr| read_weight_scales(count, mask, scales).map(|read| attr.rnn_projection = Some(read))) }
}

/// Lends the scales of projection weights. Any result may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_rnn_weights_projection_qparams(
    attr: *const Attributes,
    count: *mut dnnl_dim_t,
    mask: *mut c_int,
    scales: *mut *const f32,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe { borrow(attr).map(|attr| write_weight_scales(&attr.rnn_projection, count, mask, scales)) })
}
