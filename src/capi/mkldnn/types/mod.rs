//! The types of MKL-DNN 0.21.

mod enums;
mod operations;
mod version;

use std::ffi::{c_char, c_int, c_void};

pub use enums::*;
pub use operations::*;
pub use version::*;

use super::LegacyPrimitive;

pub const TENSOR_MAX_DIMS: usize = 12;
pub const MKLDNN_RNN_MAX_N_PARTS: usize = 4;

/// The upper half of a float's bits.
pub type mkldnn_bfloat16_t = u16;
/// One value for each axis.
pub type mkldnn_dims_t = [c_int; TENSOR_MAX_DIMS];
/// One distance, in elements, for each axis.
pub type mkldnn_strides_t = [isize; TENSOR_MAX_DIMS];
/// Points to the descriptor of any operation.
pub type mkldnn_op_desc_t = *mut c_void;
/// Points to the descriptor of any operation.
pub type const_mkldnn_op_desc_t = *const c_void;

/// The MKL-DNN release that this library stands in for.
#[repr(C)]
pub struct mkldnn_version_t {
    pub major: c_int,
    pub minor: c_int,
    pub patch: c_int,
    /// This library's own name and version.
    pub hash: *const c_char,
}

/// Where a tensor's elements are. An axis that is split twice, as in `OIhw4i16o4i`, also needs the format's name.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct mkldnn_blocking_desc_t {
    pub block_dims: mkldnn_dims_t,
    /// From block to block, and within a block.
    pub strides: [mkldnn_strides_t; 2],
    /// The dimensions with their padding.
    pub padding_dims: mkldnn_dims_t,
    /// The position of the first element.
    pub offset_padding_to_data: mkldnn_dims_t,
    /// Elements from the start of the buffer to position zero.
    pub offset_padding: isize,
}

/// Transformed weights, which no primitive of this library takes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct mkldnn_wino_desc_t {
    pub wino_format: mkldnn_wino_memory_format_t,
    pub r: c_int,
    pub alpha: c_int,
    pub ic: c_int,
    pub oc: c_int,
    pub ic_block: c_int,
    pub oc_block: c_int,
    pub ic2_block: c_int,
    pub oc2_block: c_int,
    pub adj_scale: f32,
    pub size: usize,
}

/// Packed weights, which no primitive of this library takes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct mkldnn_rnn_packed_desc_t {
    pub format: mkldnn_rnn_packed_memory_format_t,
    pub n_parts: c_int,
    pub n: c_int,
    pub parts: [c_int; MKLDNN_RNN_MAX_N_PARTS],
    pub part_pack_size: [usize; MKLDNN_RNN_MAX_N_PARTS],
    pub offset_compensation: usize,
    pub size: usize,
}

/// The details of a format.
#[derive(Clone, Copy)]
#[repr(C)]
pub union mkldnn_layout_desc_t {
    pub blocking: mkldnn_blocking_desc_t,
    pub wino_desc: mkldnn_wino_desc_t,
    pub rnn_packed_desc: mkldnn_rnn_packed_desc_t,
}

/// A tensor's shape, type and layout. Entries past `ndims` are never read.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct mkldnn_memory_desc_t {
    pub primitive_kind: mkldnn_primitive_kind_t,
    pub ndims: c_int,
    pub dims: mkldnn_dims_t,
    pub data_type: mkldnn_data_type_t,
    pub format: mkldnn_memory_format_t,
    pub layout_desc: mkldnn_layout_desc_t,
}

/// A memory, or an output of another primitive.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct mkldnn_primitive_at_t {
    pub primitive: *const LegacyPrimitive,
    pub output_index: usize,
}
