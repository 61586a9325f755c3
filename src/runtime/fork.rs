//! Tells a forked child from its parent, whose other threads it does not inherit.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static GENERATION: AtomicUsize = AtomicUsize::new(FIRST_GENERATION);
const FIRST_GENERATION: usize = 1;

/// Runs at load: a host's OpenMP team is lost in a fork even if we have not been called yet.
#[used]
#[unsafe(link_section = ".init_array")]
static WATCH_FORKS: extern "C" fn() = {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }
    extern "C" fn watch() {
        // SAFETY: the handler is async-signal-safe, and the library is never unmapped.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
    watch
};

/// Never zero, and larger in a child than in its parent.
pub fn generation() -> usize {
    GENERATION.load(Relaxed)
}

pub fn is_child() -> bool {
    generation() != FIRST_GENERATION
}
