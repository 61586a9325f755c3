//! The engine, the version and settings of the whole process.

use std::ffi::{c_int, c_uint};

use super::*;
use crate::capi::{settings, version};
use crate::ensure;
use crate::runtime::{cache_bytes, max_threads};

/// The processor. It has no state, so every handle names this one.
pub struct LegacyEngine(#[expect(dead_code, reason = "gives the object an address of its own")] u8);

impl LegacyEngine {
    pub(super) fn handle() -> *mut Self {
        static ENGINE: LegacyEngine = LegacyEngine(0);
        (&raw const ENGINE).cast_mut()
    }
}

/// Returns 1 for the CPU and 0 for any other kind.
#[unsafe(no_mangle)]
pub extern "C" fn mkldnn_engine_get_count(kind: mkldnn_engine_kind_t) -> usize {
    (kind == mkldnn_engine_kind_t::mkldnn_cpu).into()
}

/// Creates an engine. The only one is CPU 0, which stands for all cores.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_engine_create(
    engine: *mut *mut LegacyEngine,
    kind: mkldnn_engine_kind_t,
    index: usize,
) -> mkldnn_status_t {
    let find = || {
        ensure!(index < mkldnn_engine_get_count(kind), "the only engine is CPU 0");
        Ok(LegacyEngine::handle())
    };
    // SAFETY: the caller's contract.
    unsafe { answer(engine, find) }
}

/// Reports `mkldnn_cpu`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_engine_get_kind(
    engine: *mut LegacyEngine,
    kind: *mut mkldnn_engine_kind_t,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(kind, || borrow(engine).and(Ok(mkldnn_engine_kind_t::mkldnn_cpu))) }
}

/// Releases an engine. Objects made on it stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn mkldnn_engine_destroy(_engine: *mut LegacyEngine) -> mkldnn_status_t {
    mkldnn_status_t::mkldnn_success
}

/// Prints nothing (0), refusals and executions (1), or creations too (2), as MKLDNN_VERBOSE does.
#[unsafe(no_mangle)]
pub extern "C" fn mkldnn_set_verbose(level: c_int) -> mkldnn_status_t {
    settings::dnnl_set_verbose(level).into()
}

/// Writes each kernel that is generated from now on to a file, unless `dump` is 0.
#[unsafe(no_mangle)]
pub extern "C" fn mkldnn_set_jit_dump(dump: c_int) -> mkldnn_status_t {
    settings::dnnl_set_jit_dump(dump).into()
}

/// Returns the MKL-DNN release that this library stands in for. The result is static.
#[unsafe(no_mangle)]
pub extern "C" fn mkldnn_version() -> *const mkldnn_version_t {
    const {
        &mkldnn_version_t {
            major: MKLDNN_VERSION_MAJOR,
            minor: MKLDNN_VERSION_MINOR,
            patch: MKLDNN_VERSION_PATCH,
            hash: version::OWN_NAME,
        }
    }
}

/// Returns the bytes of data cache at level 1, 2 or 3, and otherwise 0: one core's share, or else that of all the
/// cores that primitives use.
#[unsafe(no_mangle)]
pub extern "C" fn mkldnn_get_cache_size(level: c_int, per_core: c_int) -> c_uint {
    const GUESSES: [usize; 3] = [32_000, 512_000, 1_024_000];
    boundary::boundary_or(0, || {
        ensure!((1..=3).contains(&level), "there is no cache at level {level}");
        // Cores share the third level.
        let sharers = if level == 3 { max_threads() } else { 1 };
        let share = cache_bytes(level as u8).map_or(GUESSES[level as usize - 1], |bytes| bytes / sharers);
        Ok(c_uint::try_from(share * if per_core == 0 { max_threads() } else { 1 }).unwrap_or(c_uint::MAX))
    })
}
