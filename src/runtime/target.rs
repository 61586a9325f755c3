//! The machine that a plan is made for.

use super::processor::{L1_BYTES, L2_BYTES};
use super::{Isa, max_threads, verbose};

/// All that planning may know of the machine, so that a test can plan for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub isa: Isa,
    pub threads: usize,
    /// Of one core's data cache.
    pub l1_bytes: usize,
    pub l2_bytes: usize,
    /// Of the cache that eight cores share.
    pub last_cache_bytes: usize,
}

/// Where results may not depend on the number of threads, sums are cut up as if there were so many.
pub const DETERMINISTIC_THREADS: usize = 16;
/// Assumed, since a virtual machine is told of the whole processor's.
const LAST_CACHE_BYTES: usize = 32 << 20;
/// The least work that repays handing it to another thread and fetching the results back.
const CYCLES_PER_THREAD: f64 = 2500.0;

impl Target {
    /// This machine, with the calling thread's team.
    pub fn current() -> Self {
        verbose::note_use();
        // The C surface refuses a processor without SSE4.1 before it plans.
        let isa = Isa::best().unwrap_or(Isa::Sse41);
        Self {
            isa,
            threads: max_threads(),
            l1_bytes: L1_BYTES.get(),
            l2_bytes: L2_BYTES.get(),
            last_cache_bytes: LAST_CACHE_BYTES,
        }
    }

    /// Whether what so many threads write would leave the last cache anyway, and is better written past it.
    pub fn outgrows_caches(&self, bytes: usize, threads: usize) -> bool {
        // A processor with more cores has more cache.
        bytes >= self.last_cache_bytes / 8 * threads.max(6)
    }

    /// How many threads to use on work that would take one thread this long.
    pub fn threads_for(&self, estimated_cycles: f64) -> usize {
        ((estimated_cycles / CYCLES_PER_THREAD) as usize).clamp(1, self.threads)
    }
}
