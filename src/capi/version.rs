//! The library's version.

use std::ffi::c_char;

use super::*;

pub(super) const OWN_NAME: *const c_char = concat!("oxidnn-", env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast();

/// Returns the oneDNN release that this library stands in for. The result is static.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_version() -> *const dnnl_version_t {
    const {
        &dnnl_version_t {
            major: DNNL_VERSION_MAJOR,
            minor: DNNL_VERSION_MINOR,
            patch: DNNL_VERSION_PATCH,
            hash: OWN_NAME,
            cpu_runtime: DNNL_CPU_RUNTIME,
            gpu_runtime: DNNL_GPU_RUNTIME,
        }
    }
}
