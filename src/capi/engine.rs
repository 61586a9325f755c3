//! Engines and streams. Neither has state, so each handle names one shared object.

use std::ffi::c_uint;

use super::*;
use crate::ensure;

/// The processor.
pub struct Engine(#[expect(dead_code, reason = "gives the object an address of its own")] u8);

/// Execution is synchronous, so there is no queue.
pub struct Stream(#[expect(dead_code, reason = "gives the object an address of its own")] u8);

static ENGINE: Engine = Engine(0);
static STREAM: Stream = Stream(0);

impl Engine {
    pub fn handle() -> *mut Self {
        (&raw const ENGINE).cast_mut()
    }
}

/// Returns 1 for the CPU and 0 for any other kind.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_engine_get_count(kind: dnnl_engine_kind_t) -> usize {
    (kind == dnnl_engine_kind_t::dnnl_cpu).into()
}

/// Creates an engine. The only one is CPU 0, which stands for all cores.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_engine_create(
    engine: *mut *mut Engine,
    kind: dnnl_engine_kind_t,
    index: usize,
) -> dnnl_status_t {
    let find = || {
        ensure!(index < dnnl_engine_get_count(kind), "the only engine is CPU 0");
        Ok(Engine::handle())
    };
    // SAFETY: the caller's contract.
    unsafe { answer(engine, find) }
}

/// Reports `dnnl_cpu`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_engine_get_kind(engine: *mut Engine, kind: *mut dnnl_engine_kind_t) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(kind, || borrow(engine).and(Ok(dnnl_engine_kind_t::dnnl_cpu))) }
}

/// Releases an engine. Objects made on it stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_engine_destroy(_engine: *mut Engine) -> dnnl_status_t {
    dnnl_status_t::dnnl_success
}

/// Creates a stream, which any number of threads may share. `flags` holds `dnnl_stream_flags_t` values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_stream_create(
    stream: *mut *mut Stream,
    engine: *mut Engine,
    flags: c_uint,
) -> dnnl_status_t {
    let known = dnnl_stream_flags_t::dnnl_stream_in_order.0 | dnnl_stream_flags_t::dnnl_stream_out_of_order.0;
    // SAFETY: the caller's contract.
    unsafe {
        answer(stream, || {
            ensure!(flags & !known == 0, "unknown stream flags {flags:#x}");
            borrow(engine).and(Ok((&raw const STREAM).cast_mut()))
        })
    }
}

/// Reports a stream's engine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_stream_get_engine(stream: *const Stream, engine: *mut *mut Engine) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(engine, || borrow(stream).and(Ok(Engine::handle()))) }
}

/// Returns at once: a primitive has finished when its execution returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_stream_wait(stream: *mut Stream) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe { borrow(stream) }.map(drop))
}

/// Releases a stream.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_stream_destroy(_stream: *mut Stream) -> dnnl_status_t {
    dnnl_status_t::dnnl_success
}
