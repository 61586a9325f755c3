//! The operations that OpenVINO added.

use super::convolution::ensure_joined;
use super::*;
use crate::capi::oxidnn_operations::binary_padding;

/// Describes `x * weights + bias` for each channel, or PReLU with the weights for slopes. The bias may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_depthwise_forward_desc_init(
    desc: *mut mkldnn_depthwise_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    alg_kind: mkldnn_alg_kind_t,
    src_desc: *const mkldnn_memory_desc_t,
    dst_desc: *const mkldnn_memory_desc_t,
    weights_desc: *const mkldnn_memory_desc_t,
    bias_desc: *const mkldnn_memory_desc_t,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        planned(desc, || {
            Ok(mkldnn_depthwise_desc_t {
                primitive_kind: Kind::mkldnn_depthwise,
                prop_kind: prop_kind.forward()?,
                alg_kind,
                src_desc: tensor(src_desc),
                dst_desc: tensor(dst_desc),
                weights_desc: tensor(weights_desc),
                bias_desc: tensor(bias_desc),
            })
        })
    }
}

/// Describes turning floats into bits. Each channel has a threshold among the weights, and 32 bits of mask: all ones
/// set the bit above the threshold, and all zeros set it otherwise.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_binarization_forward_desc_init(
    desc: *mut mkldnn_binarization_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    alg_kind: mkldnn_alg_kind_t,
    src_desc: *const mkldnn_memory_desc_t,
    dst_desc: *const mkldnn_memory_desc_t,
    weights_desc: *const mkldnn_memory_desc_t,
    output_mask_desc: *const mkldnn_memory_desc_t,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        planned(desc, || {
            Ok(mkldnn_binarization_desc_t {
                primitive_kind: Kind::mkldnn_binarization,
                prop_kind: prop_kind.forward()?,
                alg_kind,
                src_desc: tensor(src_desc),
                dst_desc: tensor(dst_desc),
                weights_desc: tensor(weights_desc),
                output_mask_desc: tensor(output_mask_desc),
            })
        })
    }
}

/// Describes a convolution of bits over an image that is padded with `pad_value`: -1, 0 or 1. The destination is f32,
/// or bits if the last post-op is a binarization. `dilates` and `padding_r` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_dilated_binary_convolution_forward_desc_init(
    desc: *mut mkldnn_binary_convolution_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    alg_kind: mkldnn_alg_kind_t,
    src_desc: *const mkldnn_memory_desc_t,
    weights_desc: *const mkldnn_memory_desc_t,
    dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    dilates: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    pad_value: f32,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        answer(desc, || {
            let [src_desc, weights_desc, dst_desc] = [src_desc, weights_desc, dst_desc].map(|desc| tensor(desc));
            let window @ (strides, dilates, padding) = window([strides, dilates, padding_l, padding_r], &src_desc)?;
            ensure_joined([&src_desc, &weights_desc, &Desc::default(), &dst_desc], &window, false)?;
            alg_kind.ensure_one_of(&[mkldnn_alg_kind_t::mkldnn_binary_convolution_direct])?;
            binary_padding(pad_value)?;
            Ok(mkldnn_binary_convolution_desc_t {
                primitive_kind: Kind::mkldnn_binary_convolution,
                prop_kind: prop_kind.forward()?,
                alg_kind,
                src_desc,
                weights_desc,
                dst_desc,
                strides,
                dilates,
                padding,
                accum_data_type: mkldnn_data_type_t::mkldnn_s32,
                pad_value,
            })
        })
    }
}

/// Describes a convolution in two spatial axes whose taps are shifted. The sources are the image, the offsets and, if
/// `num_inputs` is 3, a mask of factors. `mkldnn_deformable_convolution_fade` samples the image's edge as torchvision
/// does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_deformable_convolution_forward_desc_init(
    desc: *mut mkldnn_deformable_convolution_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    alg_kind: mkldnn_alg_kind_t,
    src_descs: *mut mkldnn_memory_desc_t,
    num_inputs: c_int,
    weights_desc: *const mkldnn_memory_desc_t,
    bias_desc: *const mkldnn_memory_desc_t,
    dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    dilates: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    padding_kind: mkldnn_padding_kind_t,
    deformable_group: c_int,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        planned(desc, || {
            let (strides, dilates, padding) = window([strides, dilates, padding_l, padding_r], &tensor(dst_desc))?;
            Ok(mkldnn_deformable_convolution_desc_t {
                primitive_kind: Kind::mkldnn_deformable_convolution,
                prop_kind: prop_kind.forward()?,
                alg_kind,
                src_descs,
                num_src: num_inputs,
                weights_desc: tensor(weights_desc),
                bias_desc: tensor(bias_desc),
                dst_desc: tensor(dst_desc),
                strides,
                dilates,
                padding,
                padding_kind: zeros(padding_kind)?,
                accum_data_type: mkldnn_data_type_t::mkldnn_f32,
                deformable_group,
            })
        })
    }
}

/// Describes the pooling of regions. The sources are the image and rows of an image's index, left, top, right and
/// bottom. An index of -1 ends the list; with any other that names no image, execution fails and writes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_roi_pooling_forward_desc_init(
    desc: *mut mkldnn_roi_pooling_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    alg_kind: mkldnn_alg_kind_t,
    src_descs: *mut mkldnn_memory_desc_t,
    num_inputs: c_int,
    dst_desc: *const mkldnn_memory_desc_t,
    pooled_h: c_int,
    pooled_w: c_int,
    spatial_scale: f64,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        planned(desc, || {
            Ok(mkldnn_roi_pooling_desc_t {
                primitive_kind: Kind::mkldnn_roi_pooling,
                prop_kind: prop_kind.forward()?,
                src_desc: src_descs,
                dst_desc: tensor(dst_desc),
                pooled_h,
                pooled_w,
                spatial_scale,
                num_src: num_inputs,
                alg_kind,
            })
        })
    }
}
