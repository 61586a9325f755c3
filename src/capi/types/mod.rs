//! The C API's enums, constants and structs, and their Rust counterparts.

mod arguments;
mod config;
mod convert;
mod enums;
mod tags;
mod ukernel;

use std::ffi::{c_char, c_int, c_uint};

pub use arguments::*;
pub use config::*;
pub use enums::*;
pub use tags::*;
pub use ukernel::*;

use super::Memory;

/// The most axes of a tensor.
pub const DNNL_MAX_NDIMS: usize = 12;

pub const DNNL_JIT_PROFILE_NONE: c_uint = 0;
pub const DNNL_JIT_PROFILE_VTUNE: c_uint = 1;
pub const DNNL_JIT_PROFILE_LINUX_PERFMAP: c_uint = 2;
pub const DNNL_JIT_PROFILE_LINUX_JITDUMP: c_uint = 4;
pub const DNNL_JIT_PROFILE_LINUX_JITDUMP_USE_TSC: c_uint = 8;
pub const DNNL_JIT_PROFILE_LINUX_PERF: c_uint = DNNL_JIT_PROFILE_LINUX_JITDUMP | DNNL_JIT_PROFILE_LINUX_PERFMAP;

/// A dimension, stride or offset, in elements.
pub type dnnl_dim_t = i64;
/// One value for each axis.
pub type dnnl_dims_t = [dnnl_dim_t; DNNL_MAX_NDIMS];

/// A tensor and the `DNNL_ARG_` number of its role.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct dnnl_exec_arg_t {
    pub arg: c_int,
    pub memory: *mut Memory,
}

/// The oneDNN release that this library stands in for.
#[repr(C)]
pub struct dnnl_version_t {
    pub major: c_int,
    pub minor: c_int,
    pub patch: c_int,
    /// This library's own name and version.
    pub hash: *const c_char,
    pub cpu_runtime: c_uint,
    pub gpu_runtime: c_uint,
}
