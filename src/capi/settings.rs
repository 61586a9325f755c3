//! Settings of the whole process. Each overrides its environment variable.

use std::ffi::{c_char, c_int, c_uint};

use super::*;
use crate::error::Error;
use crate::memory::FpMath;
use crate::primitive::{CACHE_CAPACITY, set_cache_capacity};
use crate::runtime::Isa;
use crate::runtime::settings::{self, JIT_DUMP, JIT_PROFILE, Setting};
use crate::runtime::verbose::{self, Topic};
use crate::{ensure, ensure_served, invalid};

/// In the order of [`Isa::ALL`]. Each of oneDNN's levels has the bits of those that it includes.
const LEVELS: [dnnl_cpu_isa_t; 5] = [
    dnnl_cpu_isa_t::dnnl_cpu_isa_sse41,
    dnnl_cpu_isa_t::dnnl_cpu_isa_avx2,
    dnnl_cpu_isa_t::dnnl_cpu_isa_avx512_core,
    dnnl_cpu_isa_t::dnnl_cpu_isa_avx512_core_vnni,
    dnnl_cpu_isa_t::dnnl_cpu_isa_avx512_core_bf16,
];

static ISA_HINTS: Setting = Setting::new(|| {
    let position = |word: &str| ["nohints", "preferymm"].iter().position(|name| *name == word);
    settings::read("CPU_ISA_HINTS", "NO_HINTS or PREFER_YMM", position).unwrap_or(0)
});

/// Uses no instructions beyond `isa`, as `ONEDNN_MAX_CPU_ISA` does. It works once, before any primitive is described.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_max_cpu_isa(isa: dnnl_cpu_isa_t) -> dnnl_status_t {
    boundary(|| {
        ensure!(isa.name().is_some(), "{:#x} is not an ISA", isa.0);
        let is_allowed = |level: &Isa| isa.0 == 0 || LEVELS[*level as usize].0 & !isa.0 == 0;
        Isa::ALL.into_iter().rfind(is_allowed).unwrap_or(Isa::Sse41).set_as_limit()
    })
}

/// Returns the highest level that kernels are generated for: SSE4.1, AVX2, or AVX-512 plain, with VNNI or with bf16.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_get_effective_cpu_isa() -> dnnl_cpu_isa_t {
    boundary_or(dnnl_cpu_isa_t::dnnl_cpu_isa_default, || Ok(LEVELS[Isa::best()? as usize]))
}

/// Records a hint, once. Kernels do not depend on it.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_cpu_isa_hints(isa_hints: dnnl_cpu_isa_hints_t) -> dnnl_status_t {
    boundary(|| {
        ensure!(isa_hints.name().is_some(), "{} is not an ISA hint", isa_hints.0);
        let is_first = ISA_HINTS.set_first(isa_hints.0 as usize);
        is_first.ok_or_else(|| Error::Runtime("ISA hints can be set only once, before use".into()))
    })
}

/// Returns the recorded hint.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_get_cpu_isa_hints() -> dnnl_cpu_isa_hints_t {
    dnnl_cpu_isa_hints_t(ISA_HINTS.get() as u32)
}

/// Prints nothing (0), refusals and executions (1), or creations too (2) on standard output.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_verbose(level: c_int) -> dnnl_status_t {
    boundary(|| {
        ensure!((0..=2).contains(&level), "{level} is not a level of verbosity");
        verbose::set_level(level as usize);
        Ok(())
    })
}

/// Reports whether executions or creations are being printed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_verbose_profiling_enabled(enabled: *mut c_int) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(enabled, || Ok([Topic::Creation, Topic::Execution].into_iter().any(verbose::shows).into())) }
}

/// Reports how many primitives the cache may hold.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_get_primitive_cache_capacity(capacity: *mut c_int) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(capacity, || Ok(CACHE_CAPACITY.get().try_into().unwrap_or(c_int::MAX))) }
}

/// Sets how many primitives the cache may hold; 0 empties and disables it. It also keeps within 128 MiB.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_primitive_cache_capacity(capacity: c_int) -> dnnl_status_t {
    boundary(|| capacity.try_into().map(set_cache_capacity).map_err(|_| invalid!("the capacity is negative")))
}

/// Reports the fpmath mode that new attributes have.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_get_default_fpmath_mode(mode: *mut dnnl_fpmath_mode_t) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(mode, || Ok(FpMath::default().into())) }
}

/// Sets the fpmath mode that new attributes have, as `ONEDNN_DEFAULT_FPMATH_MODE` does.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_default_fpmath_mode(mode: dnnl_fpmath_mode_t) -> dnnl_status_t {
    boundary(|| FpMath::try_from(mode).map(FpMath::make_default))
}

/// Writes each kernel generated from now on to a `dnnl_dump_cpu_*.bin` file in the current directory.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_jit_dump(enable: c_int) -> dnnl_status_t {
    JIT_DUMP.set((enable != 0).into());
    dnnl_status_t::dnnl_success
}

/// With `DNNL_JIT_PROFILE_LINUX_PERFMAP`, lists each kernel generated from now on in `/tmp/perf-PID.map`.
/// The other flags have no effect, and `DNNL_JIT_PROFILE_LINUX_JITDUMP` without that one is `dnnl_unimplemented`.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_jit_profiling_flags(flags: c_uint) -> dnnl_status_t {
    boundary(|| {
        let known = DNNL_JIT_PROFILE_VTUNE | DNNL_JIT_PROFILE_LINUX_PERF | DNNL_JIT_PROFILE_LINUX_JITDUMP_USE_TSC;
        ensure!(flags & !known == 0, "unknown profiling flags {flags:#x}");
        ensure_served!(flags & DNNL_JIT_PROFILE_LINUX_PERF != DNNL_JIT_PROFILE_LINUX_JITDUMP, "{NO_JITDUMP}");
        JIT_PROFILE.set(flags as usize);
        Ok(())
    })
}

const NO_JITDUMP: &str = "perf is served by its map file, not by jitdump files";

/// Returns `dnnl_unimplemented`: perf is served by its map file, not by jitdump files.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_jit_profiling_jitdumpdir(_dir: *const c_char) -> dnnl_status_t {
    boundary(|| Err(Error::Unimplemented(NO_JITDUMP.into())))
}
