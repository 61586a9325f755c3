//! The MKL-DNN release that this library stands in for.

pub const MKLDNN_VERSION_MAJOR: i32 = 0;
pub const MKLDNN_VERSION_MINOR: i32 = 21;
pub const MKLDNN_VERSION_PATCH: i32 = 5;
