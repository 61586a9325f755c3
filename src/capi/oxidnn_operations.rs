//! Operations that oneDNN lacks. Their descriptors go to `dnnl_primitive_create` like any other.

use std::ffi::c_int;

use super::*;
use crate::error::Result;
use crate::memory::{Attributes, MemoryDesc};
use crate::primitive::Descriptor;
use crate::primitive::extension::*;
use crate::{ensure, invalid};

/// The shifts of a deformable convolution's taps.
pub const OXIDNN_ARG_OFFSETS: c_int = 2;
/// The factors of a deformable convolution's taps.
pub const OXIDNN_ARG_MASK: c_int = 3;
/// The regions that are pooled.
pub const OXIDNN_ARG_ROIS: c_int = 2;
/// A binarization's f32 threshold for each channel.
pub const OXIDNN_ARG_THRESHOLDS: c_int = 34;
/// A binarization's s32 for each channel: -1 sets the bit above the threshold, and 0 sets it otherwise.
pub const OXIDNN_ARG_OUTPUT_MASK: c_int = 35;

c_enums! {
    /// How a deformable convolution samples the edge of the image.
    #[repr(C)]
    pub enum oxidnn_border_t {
        /// As OpenVINO and MXNet: zero before the first pixel, and the last pixel for one more.
        oxidnn_border_clamp = 0,
        /// As torchvision: the image is surrounded by zeros.
        oxidnn_border_fade = 1,
    }

    /// How a region of interest is pooled.
    #[repr(C)]
    pub enum oxidnn_roi_algorithm_t {
        /// The maximum of each bin, or 0 if it is empty. Coordinates times the spatial scale are pixels.
        oxidnn_roi_max = 0,
        /// One interpolated sample for each output. Coordinates are fractions of the image.
        oxidnn_roi_bilinear = 1,
    }
}

c_conversions! {
    "border": oxidnn_border_t = Border { oxidnn_border_clamp = Clamp, oxidnn_border_fade = Fade }
}

/// The padding of a binary convolution as an integer.
pub(super) fn binary_padding(value: f32) -> Result<i32> {
    ensure!([-1.0, 0.0, 1.0].contains(&value), "a padding of {value} is not -1, 0 or 1");
    Ok(value as i32)
}

/// Describes turning each element into a bit by `OXIDNN_ARG_THRESHOLDS` and `OXIDNN_ARG_OUTPUT_MASK`.
///
/// A tensor of bits is u8, with eight channels in each element along axis 1, the first in the lowest bit. A set bit
/// stands for +1 and a clear one for -1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxidnn_binarization_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    src_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            Ok(Binarization { source: tensor(src_desc)?, destination: tensor(dst_desc)?, has_thresholds: true })
        })
    }
}

/// Describes a convolution of bits, of which the source has `channels` in each pixel, over an image that is padded
/// with `pad_value`: -1, 0 or 1. The weights pack the input channels of each group, with the spare bits clear.
///
/// If `binarize` is not 0, a binarization follows the post-ops and the destination is bits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxidnn_binary_convolution_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    channels: dnnl_dim_t,
    src_desc: *const MemoryDesc,
    weights_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    strides: *const dnnl_dim_t,
    dilates: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    pad_value: f32,
    binarize: c_int,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let (source, weights, destination) = (tensor(src_desc)?, tensor(weights_desc)?, tensor(dst_desc)?);
            let window = window([strides, dilates, padding_l, padding_r], &source)?;
            let (channels, padding, binarizes) = (channels as usize, binary_padding(pad_value)?, binarize != 0);
            Ok(BinaryConvolution { channels, source, weights, destination, window, padding, binarizes })
        })
    }
}

/// Describes a convolution in two spatial axes whose taps are shifted. For each deformable group and tap, the offsets
/// have a plane of vertical shifts and one of horizontal shifts, and the mask a plane of factors. The mask and the
/// bias may be null. It takes eltwise post-ops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxidnn_deformable_convolution_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    src_desc: *const MemoryDesc,
    offsets_desc: *const MemoryDesc,
    mask_desc: *const MemoryDesc,
    weights_desc: *const MemoryDesc,
    bias_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    strides: *const dnnl_dim_t,
    dilates: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    deformable_groups: dnnl_dim_t,
    border: oxidnn_border_t,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            Ok(DeformableConvolution {
                source: tensor(src_desc)?,
                offsets: tensor(offsets_desc)?,
                mask: optional_tensor(mask_desc)?,
                weights: tensor(weights_desc)?,
                bias: optional_tensor(bias_desc)?,
                destination: tensor(dst_desc)?,
                window: window([strides, dilates, padding_l, padding_r], borrow(src_desc)?)?,
                deformable_groups: deformable_groups as usize,
                border: border.try_into()?,
            })
        })
    }
}

/// Describes the pooling of regions to the destination's height and width. Each row of `OXIDNN_ARG_ROIS` is an image's
/// index, left, top, right and bottom. An index of -1 ends the list, and the remaining outputs are zero. With any
/// other index that names no image, execution fails and writes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxidnn_roi_pooling_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    algorithm: oxidnn_roi_algorithm_t,
    src_desc: *const MemoryDesc,
    rois_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    spatial_scale: f64,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let sampling = match algorithm {
                oxidnn_roi_algorithm_t::oxidnn_roi_max => RegionSampling::Maximum(spatial_scale.to_bits()),
                oxidnn_roi_algorithm_t::oxidnn_roi_bilinear => RegionSampling::Bilinear,
                _ => return Err(invalid!("{} is not an algorithm of ROI pooling", algorithm.0)),
            };
            let (source, regions, destination) = (tensor(src_desc)?, tensor(rois_desc)?, tensor(dst_desc)?);
            Ok(RegionPooling { sampling, source, regions, destination })
        })
    }
}
