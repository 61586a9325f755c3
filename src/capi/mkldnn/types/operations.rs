//! Descriptors of operations. Callers may read, copy and fill them. A tensor that is not used has no axes.

use std::ffi::{c_int, c_uint};

use super::*;

/// A convolution in any direction.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_convolution_desc_t {
    pub primitive_kind: mkldnn_primitive_kind_t,
    pub prop_kind: mkldnn_prop_kind_t,
    pub alg_kind: mkldnn_alg_kind_t,
    pub src_desc: mkldnn_memory_desc_t,
    pub diff_src_desc: mkldnn_memory_desc_t,
    pub weights_desc: mkldnn_memory_desc_t,
    pub diff_weights_desc: mkldnn_memory_desc_t,
    pub bias_desc: mkldnn_memory_desc_t,
    pub diff_bias_desc: mkldnn_memory_desc_t,
    pub dst_desc: mkldnn_memory_desc_t,
    pub diff_dst_desc: mkldnn_memory_desc_t,
    pub strides: mkldnn_dims_t,
    /// Pixels skipped between taps.
    pub dilates: mkldnn_dims_t,
    /// Before and after the image.
    pub padding: [mkldnn_dims_t; 2],
    pub padding_kind: mkldnn_padding_kind_t,
    pub accum_data_type: mkldnn_data_type_t,
}

/// A transposed convolution in any direction.
pub type mkldnn_deconvolution_desc_t = mkldnn_convolution_desc_t;

/// The transposition of an axis that is read as a matrix.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_shuffle_desc_t {
    pub primitive_kind: mkldnn_primitive_kind_t,
    pub prop_kind: mkldnn_prop_kind_t,
    pub data_desc: mkldnn_memory_desc_t,
    pub axis: c_int,
    pub group_size: c_int,
}

/// A function of each element.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_eltwise_desc_t {
    pub primitive_kind: mkldnn_primitive_kind_t,
    pub prop_kind: mkldnn_prop_kind_t,
    pub alg_kind: mkldnn_alg_kind_t,
    pub data_desc: mkldnn_memory_desc_t,
    pub diff_data_desc: mkldnn_memory_desc_t,
    pub alpha: f32,
    pub beta: f32,
}

/// Softmax along one axis.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_softmax_desc_t {
    pub primitive_kind: mkldnn_primitive_kind_t,
    pub prop_kind: mkldnn_prop_kind_t,
    pub data_desc: mkldnn_memory_desc_t,
    pub diff_desc: mkldnn_memory_desc_t,
    pub softmax_axis: c_int,
}

/// Max or average pooling.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_pooling_desc_t {
    pub primitive_kind: mkldnn_primitive_kind_t,
    pub prop_kind: mkldnn_prop_kind_t,
    pub alg_kind: mkldnn_alg_kind_t,
    pub src_desc: mkldnn_memory_desc_t,
    pub diff_src_desc: mkldnn_memory_desc_t,
    pub dst_desc: mkldnn_memory_desc_t,
    pub diff_dst_desc: mkldnn_memory_desc_t,
    pub strides: mkldnn_dims_t,
    pub kernel: mkldnn_dims_t,
    pub padding: [mkldnn_dims_t; 2],
    pub padding_kind: mkldnn_padding_kind_t,
    pub accum_data_type: mkldnn_data_type_t,
}

/// Local response normalisation.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_lrn_desc_t {
    pub primitive_kind: mkldnn_primitive_kind_t,
    pub prop_kind: mkldnn_prop_kind_t,
    pub alg_kind: mkldnn_alg_kind_t,
    pub data_desc: mkldnn_memory_desc_t,
    pub diff_data_desc: mkldnn_memory_desc_t,
    pub local_size: c_int,
    pub lrn_alpha: f32,
    pub lrn_beta: f32,
    pub lrn_k: f32,
}

/// Batch normalisation.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_batch_normalization_desc_t {
    pub primitive_kind: mkldnn_primitive_kind_t,
    pub prop_kind: mkldnn_prop_kind_t,
    pub data_desc: mkldnn_memory_desc_t,
    pub diff_data_desc: mkldnn_memory_desc_t,
    /// A row of scales and a row of shifts.
    pub data_scaleshift_desc: mkldnn_memory_desc_t,
    pub diff_data_scaleshift_desc: mkldnn_memory_desc_t,
    pub mean_desc: mkldnn_memory_desc_t,
    pub variance_desc: mkldnn_memory_desc_t,
    pub batch_norm_epsilon: f32,
    pub flags: c_uint,
}

/// A fully connected layer.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_inner_product_desc_t {
    pub primitive_kind: mkldnn_primitive_kind_t,
    pub prop_kind: mkldnn_prop_kind_t,
    pub src_desc: mkldnn_memory_desc_t,
    pub diff_src_desc: mkldnn_memory_desc_t,
    pub weights_desc: mkldnn_memory_desc_t,
    pub diff_weights_desc: mkldnn_memory_desc_t,
    pub bias_desc: mkldnn_memory_desc_t,
    pub diff_bias_desc: mkldnn_memory_desc_t,
    pub dst_desc: mkldnn_memory_desc_t,
    pub diff_dst_desc: mkldnn_memory_desc_t,
    pub accum_data_type: mkldnn_data_type_t,
}

/// One step of a recurrent layer.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_rnn_cell_desc_t {
    pub cell_kind: mkldnn_alg_kind_t,
    /// Of a vanilla cell.
    pub activation_kind: mkldnn_alg_kind_t,
    pub flags: c_uint,
    /// The slope of a negative ReLU argument.
    pub alpha: f32,
    pub clipping: f32,
}

/// A stack of recurrent layers. An LSTM keeps both of its states in one tensor, the hidden one first.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_rnn_desc_t {
    pub primitive_kind: mkldnn_primitive_kind_t,
    pub prop_kind: mkldnn_prop_kind_t,
    pub cell_desc: mkldnn_rnn_cell_desc_t,
    pub direction: mkldnn_rnn_direction_t,
    pub src_layer_desc: mkldnn_memory_desc_t,
    pub src_iter_desc: mkldnn_memory_desc_t,
    pub weights_layer_desc: mkldnn_memory_desc_t,
    pub weights_iter_desc: mkldnn_memory_desc_t,
    pub bias_desc: mkldnn_memory_desc_t,
    pub dst_layer_desc: mkldnn_memory_desc_t,
    pub dst_iter_desc: mkldnn_memory_desc_t,
    pub diff_src_layer_desc: mkldnn_memory_desc_t,
    pub diff_src_iter_desc: mkldnn_memory_desc_t,
    pub diff_weights_layer_desc: mkldnn_memory_desc_t,
    pub diff_weights_iter_desc: mkldnn_memory_desc_t,
    pub diff_bias_desc: mkldnn_memory_desc_t,
    pub diff_dst_layer_desc: mkldnn_memory_desc_t,
    pub diff_dst_iter_desc: mkldnn_memory_desc_t,
}

/// A scale and a shift, or a PReLU slope, for each channel.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_depthwise_desc_t {
    pub primitive_kind: mkldnn_primitive_kind_t,
    pub prop_kind: mkldnn_prop_kind_t,
    pub alg_kind: mkldnn_alg_kind_t,
    pub src_desc: mkldnn_memory_desc_t,
    pub dst_desc: mkldnn_memory_desc_t,
    pub weights_desc: mkldnn_memory_desc_t,
    pub bias_desc: mkldnn_memory_desc_t,
}

/// Floats to bits, by a threshold for each channel.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_binarization_desc_t {
    pub primitive_kind: mkldnn_primitive_kind_t,
    pub prop_kind: mkldnn_prop_kind_t,
    pub alg_kind: mkldnn_alg_kind_t,
    pub src_desc: mkldnn_memory_desc_t,
    pub dst_desc: mkldnn_memory_desc_t,
    pub weights_desc: mkldnn_memory_desc_t,
    pub output_mask_desc: mkldnn_memory_desc_t,
}

/// A convolution of bits.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_binary_convolution_desc_t {
    pub primitive_kind: mkldnn_primitive_kind_t,
    pub prop_kind: mkldnn_prop_kind_t,
    pub alg_kind: mkldnn_alg_kind_t,
    pub src_desc: mkldnn_memory_desc_t,
    pub weights_desc: mkldnn_memory_desc_t,
    pub dst_desc: mkldnn_memory_desc_t,
    pub strides: mkldnn_dims_t,
    pub dilates: mkldnn_dims_t,
    pub padding: [mkldnn_dims_t; 2],
    pub accum_data_type: mkldnn_data_type_t,
    pub pad_value: f32,
}

/// A convolution whose taps are shifted.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_deformable_convolution_desc_t {
    pub primitive_kind: mkldnn_primitive_kind_t,
    pub prop_kind: mkldnn_prop_kind_t,
    pub alg_kind: mkldnn_alg_kind_t,
    /// The image, the offsets and perhaps the mask, borrowed until a primitive descriptor is made.
    pub src_descs: *mut mkldnn_memory_desc_t,
    pub num_src: c_int,
    pub weights_desc: mkldnn_memory_desc_t,
    pub bias_desc: mkldnn_memory_desc_t,
    pub dst_desc: mkldnn_memory_desc_t,
    pub strides: mkldnn_dims_t,
    pub dilates: mkldnn_dims_t,
    pub padding: [mkldnn_dims_t; 2],
    pub padding_kind: mkldnn_padding_kind_t,
    pub accum_data_type: mkldnn_data_type_t,
    pub deformable_group: c_int,
}

/// Pooling of regions of interest.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_roi_pooling_desc_t {
    pub primitive_kind: mkldnn_primitive_kind_t,
    pub prop_kind: mkldnn_prop_kind_t,
    /// The image and the regions, borrowed until a primitive descriptor is made.
    pub src_desc: *mut mkldnn_memory_desc_t,
    pub dst_desc: mkldnn_memory_desc_t,
    pub pooled_h: c_int,
    pub pooled_w: c_int,
    pub spatial_scale: f64,
    pub num_src: c_int,
    pub alg_kind: mkldnn_alg_kind_t,
}
