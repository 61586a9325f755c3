//! Streams: lists of primitives that run in order on the calling thread.

use std::ffi::c_int;

use super::*;
use crate::ensure;

type Kind = mkldnn_stream_kind_t;

pub struct LegacyStream {
    kind: Kind,
    primitives: Vec<Arc<LegacyPrimitive>>,
    /// How many of them have run since they were submitted or rerun.
    done: usize,
    /// Whether a wait has ended submissions.
    is_closed: bool,
    /// Whether a wait has followed the latest submission or rerun.
    is_idle: bool,
}

impl LegacyStream {
    /// Runs the primitives that are due. One that fails is reported, and the rest are skipped.
    ///
    /// # Safety
    /// As for [`LegacyPrimitive::execute`]; `failed` is null or writable.
    unsafe fn catch_up(&mut self, failed: *mut *mut LegacyPrimitive) -> Result<()> {
        let due = &self.primitives[std::mem::replace(&mut self.done, self.primitives.len())..];
        // SAFETY: the caller's contract.
        let outcome = due.iter().try_for_each(|primitive| unsafe {
            primitive.execute().inspect_err(|_| write_optional(failed, Arc::as_ptr(primitive).cast_mut()))
        });
        if self.kind == Kind::mkldnn_eager_nostore {
            self.primitives.clear();
            self.done = 0;
        }
        outcome
    }

    /// # Safety
    /// As for [`Self::catch_up`].
    unsafe fn start(&mut self, failed: *mut *mut LegacyPrimitive) -> Result<()> {
        self.is_idle = false;
        // SAFETY: the caller's contract.
        if self.kind == Kind::mkldnn_lazy { Ok(()) } else { unsafe { self.catch_up(failed) } }
    }
}

/// Creates a stream. An `mkldnn_eager_nostore` one keeps no primitives, so it has none to rerun.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_stream_create(
    stream: *mut *mut LegacyStream,
    stream_kind: mkldnn_stream_kind_t,
) -> mkldnn_status_t {
    let make = || {
        ensure!(stream_kind != Kind::mkldnn_any_stream && stream_kind.name().is_some(), "a stream is eager or lazy");
        Ok(LegacyStream { kind: stream_kind, primitives: Vec::new(), done: 0, is_closed: false, is_idle: false })
    };
    // SAFETY: the caller's contract.
    unsafe { boundary::create(stream, make) }.into()
}

/// Appends `n` primitives, which an eager stream runs at once. It must come before the first wait. If a primitive
/// fails, it is written to `error_primitive`, unless that is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_stream_submit(
    stream: *mut LegacyStream,
    n: usize,
    primitives: *mut *mut LegacyPrimitive,
    error_primitive: *mut *mut LegacyPrimitive,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract, which covers the buffers of its memories.
    status(|| unsafe {
        let (stream, primitives) = (borrow_mut(stream)?, borrow_slice(primitives, n)?);
        ensure!(!stream.is_closed, "a stream takes no more primitives after a wait");
        ensure!(!primitives.contains(&std::ptr::null_mut()), "a primitive is null");
        stream.primitives.try_reserve(n).map_err(|_| Error::OutOfMemory)?;
        stream.primitives.extend(primitives.iter().flat_map(|&primitive| another_reference(primitive)));
        stream.start(error_primitive)
    })
}

/// Runs what a lazy stream holds. It always returns with the work done, whatever `block` says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_stream_wait(
    stream: *mut LegacyStream,
    _block: c_int,
    error_primitive: *mut *mut LegacyPrimitive,
) -> mkldnn_status_t {
    // SAFETY: as for a submission.
    status(|| unsafe {
        let stream = borrow_mut(stream)?;
        (stream.is_closed, stream.is_idle) = (stream.kind != Kind::mkldnn_eager_nostore, true);
        stream.catch_up(error_primitive)
    })
}

/// Submits all of a stream's primitives again. It must follow a wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_stream_rerun(
    stream: *mut LegacyStream,
    error_primitive: *mut *mut LegacyPrimitive,
) -> mkldnn_status_t {
    // SAFETY: as for a submission.
    status(|| unsafe {
        let stream = borrow_mut(stream)?;
        ensure!(stream.is_idle, "a stream can be rerun only after a wait");
        stream.done = 0;
        stream.start(error_primitive)
    })
}

/// Releases a stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_stream_destroy(stream: *mut LegacyStream) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { boundary::destroy(stream) }.into()
}
