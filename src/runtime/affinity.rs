//! Keeps a worker off its caller's processor. Linux often wakes it there, and takes tens of milliseconds to move it.

use libc::{CPU_CLR, CPU_COUNT, CPU_SETSIZE, cpu_set_t, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// Where this thread is running.
#[inline]
pub fn processor() -> i32 {
    // SAFETY: the call has no arguments.
    unsafe { sched_getcpu() }
}

/// Moves this thread to another processor, if there is one for each of `threads` threads. It may come back later.
pub fn leave_processor(threads: usize) {
    let (current, size) = (processor(), size_of::<cpu_set_t>());
    // SAFETY: a set is an array of bits, of the size that is passed, and `current` is checked to be one of them.
    unsafe {
        let mut allowed: cpu_set_t = std::mem::zeroed();
        let has_room = sched_getaffinity(0, size, &mut allowed) == 0 && CPU_COUNT(&allowed) as usize >= threads.max(2);
        if has_room && (0..CPU_SETSIZE).contains(&current) {
            let mut others = allowed;
            CPU_CLR(current as usize, &mut others);
            sched_setaffinity(0, size, &others);
            sched_setaffinity(0, size, &allowed);
        }
    }
}
