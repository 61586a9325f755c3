//! Runs the parts of a job on the host's OpenMP team, or else on our own pool.

use super::float_mode::{float_mode, set_float_mode};
use super::{LINE_BYTES, fork, openmp, pool};
use std::any::Any;
use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, PoisonError};

/// The threads that [`parallel`] can use for the calling thread.
pub fn max_threads() -> usize {
    openmp::detect();
    team_size()
}

/// Sizes the calling thread's OpenMP team, or else the pool that all threads share.
pub fn set_max_threads(threads: usize) {
    openmp::detect();
    match openmp::runtime() {
        Some(runtime) => (runtime.set_threads)(threads as _),
        None => pool::SIZE.set(threads.min(pool::MAX_THREADS)),
    }
}

fn team_size() -> usize {
    openmp::runtime().map_or_else(|| pool::SIZE.get(), openmp::Runtime::max_threads)
}

/// Runs `body` once for each part in `0..parts`, and passes on a panic once all threads are done.
///
/// Part `i` goes to thread `i`, modulo the team's size, so that a thread meets its share of a tensor again in the
/// next layer. The caller runs the parts of threads that are busy or late, so no part may wait for another.
#[inline]
pub fn parallel(parts: usize, body: impl Fn(usize) + Sync) {
    match parts {
        0 => {}
        1 => body(0),
        _ => run_on_team(parts, &body),
    }
}

fn run_on_team(parts: usize, body: &(dyn Fn(usize) + Sync)) {
    let panic = Mutex::new(None);
    let job = Job { body, parts, float_mode: float_mode(), panic: &panic };
    match openmp::runtime() {
        Some(runtime) if runtime.is_serial() => job.run(0, 1),
        // libgomp waits for ever for the threads that a fork left behind.
        Some(runtime) if !fork::is_child() => runtime.run(&job),
        _ => pool::run(job, team_size().min(parts)),
    }
    if let Some(payload) = panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        resume_unwind(payload);
    }
}

/// The items of `0..total` that fall to one of `parts` parts. Shares differ by one item at most.
#[inline]
pub fn share(total: usize, parts: usize, part: usize) -> Range<usize> {
    let (each, extra) = (total / parts, total % parts);
    let start = part * each + part.min(extra);
    start..start + each + usize::from(part < extra)
}

/// The size that cuts `total` into the fewest even pieces of at most about `most`, in multiples of `unit`.
pub fn even_size(total: usize, most: usize, unit: usize) -> usize {
    total.div_ceil(total.div_ceil(most.max(unit)).max(1)).max(1).next_multiple_of(unit)
}

#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    body: &'a (dyn Fn(usize) + Sync),
    parts: usize,
    float_mode: u32,
    panic: &'a Mutex<Option<Box<dyn Any + Send>>>,
}

/// Fetches at once the caller's latest stack frames, through which a job finds its arguments. Following the pointers
/// would wait for another core at each of them.
pub(super) fn fetch_frames(stack: usize) {
    const LINES: usize = 16;
    for line in 0..LINES {
        // SAFETY: a prefetch of any address is harmless.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(stack + LINE_BYTES * line)) };
    }
}

impl Job<'_> {
    /// Where the caller's frames start, for [`fetch_frames`].
    pub fn stack(&self) -> usize {
        std::ptr::from_ref(self.body).addr()
    }

    /// Runs the parts of one of `threads` threads in the caller's floating-point mode. Never unwinds.
    pub fn run(&self, thread: usize, threads: usize) {
        let own_mode = float_mode();
        if own_mode != self.float_mode {
            set_float_mode(self.float_mode);
        }
        let mut part = thread;
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            while part < self.parts {
                (self.body)(part);
                part += threads;
            }
        }));
        if own_mode != self.float_mode {
            set_float_mode(own_mode);
        }
        if let Err(payload) = outcome {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
        }
    }
}
