//! The oneDNN release and build that this library stands in for.

pub const DNNL_VERSION_MAJOR: i32 = 3;
pub const DNNL_VERSION_MINOR: i32 = 13;
pub const DNNL_VERSION_PATCH: i32 = 4;

pub const DNNL_RUNTIME_NONE: u32 = 0;
pub const DNNL_RUNTIME_SEQ: u32 = 1;
pub const DNNL_RUNTIME_OMP: u32 = 2;
pub const DNNL_RUNTIME_TBB: u32 = 4;
pub const DNNL_RUNTIME_THREADPOOL: u32 = 8;
pub const DNNL_RUNTIME_OCL: u32 = 256;
pub const DNNL_RUNTIME_SYCL: u32 = 512;
pub const DNNL_RUNTIME_DPCPP: u32 = DNNL_RUNTIME_SYCL;
pub const DNNL_RUNTIME_ZE: u32 = 1024;

pub const DNNL_VENDOR_NONE: u32 = 0;
pub const DNNL_VENDOR_INTEL: u32 = 1;
pub const DNNL_VENDOR_NVIDIA: u32 = 2;
pub const DNNL_VENDOR_AMD: u32 = 4;
pub const DNNL_VENDOR_GENERIC: u32 = 8;

/// Work runs on the program's OpenMP threads if it has any, and on the library's own otherwise.
pub const DNNL_CPU_THREADING_RUNTIME: u32 = DNNL_RUNTIME_OMP;
pub const DNNL_CPU_RUNTIME: u32 = DNNL_RUNTIME_OMP;
pub const DNNL_GPU_RUNTIME: u32 = DNNL_RUNTIME_NONE;
pub const DNNL_GPU_VENDOR: u32 = DNNL_VENDOR_NONE;
pub const DNNL_EXPERIMENTAL_GROUPED_MEMORY: u32 = 0;
