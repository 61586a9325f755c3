//! Our own threads, for hosts without OpenMP.
//!
//! A job travels to each worker and back in one cache line. The caller takes back any job that has not been started
//! when its own is done, so it never waits for a worker that is asleep or has no processor. The threads are never
//! joined: the library is linked to stay mapped after `dlclose`.

use super::settings::{self, Setting};
use super::threads::{Job, fetch_frames};
use super::{affinity, fork, openmp};
use crossbeam::sync::{Parker, Unparker};
use crossbeam::utils::CachePadded;
use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicUsize, fence};
use std::time::{Duration, Instant};

pub const MAX_THREADS: usize = 1024;
/// Long enough to bridge the host's work between two layers of a network.
const SPIN_TIME: Duration = Duration::from_micros(500);
/// Some tens of microseconds.
const SPINS_PER_YIELD: usize = 1024;

/// Threads, the caller's included.
pub static SIZE: Setting = Setting::new(|| {
    // The later numbers of a list are for nested teams.
    let outermost = |list: &str| settings::number(list.split(',').next()?).filter(|&threads| threads > 0);
    settings::read_exactly("OMP_NUM_THREADS", "a positive number", outermost)
        .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
        .min(MAX_THREADS)
});

struct Pool {
    /// The fork generation of the caller that is using the pool, or zero.
    holder: AtomicUsize,
    team: UnsafeCell<Team>,
}

// SAFETY: only the holder reaches the team.
unsafe impl Sync for Pool {}

static POOL: CachePadded<Pool> = CachePadded::new(Pool { holder: AtomicUsize::new(0), team: UnsafeCell::new(NO_TEAM) });

struct Team {
    /// The fork generation in which the workers exist.
    generation: usize,
    workers: Vec<(Arc<Worker>, Unparker)>,
    /// The system has refused a thread, so we make do with those we have.
    is_complete: bool,
}

const NO_TEAM: Team = Team { generation: 0, workers: Vec::new(), is_complete: false };

#[derive(Default)]
struct Worker {
    mailbox: CachePadded<Mailbox>,
    parked: CachePadded<AtomicBool>,
}

#[derive(Default)]
struct Mailbox {
    state: AtomicU32,
    /// For [`fetch_frames`], which need not wait until the job is won.
    stack: AtomicUsize,
    /// Where the caller ran when it last posted.
    processor: AtomicI32,
    /// With the number of threads that share it. The caller's while `EMPTY`, the worker's while `TAKEN`.
    job: UnsafeCell<Option<(Job<'static>, usize)>>,
}

const EMPTY: u32 = 0;
const POSTED: u32 = 1;
const TAKEN: u32 = 2;

// SAFETY: `state` gives the job to one thread at a time.
unsafe impl Sync for Mailbox {}

impl Mailbox {
    /// Wins a posted job, which the worker and the caller race for.
    fn claim(&self, state: u32) -> bool {
        self.state.load(Relaxed) == POSTED && self.state.compare_exchange(POSTED, state, Acquire, Relaxed).is_ok()
    }
}

/// Runs a job on up to `threads` threads, or on the caller alone if the pool is in use.
pub(super) fn run(job: Job, threads: usize) {
    let generation = fork::generation();
    if threads == 1 || POOL.holder.swap(generation, Acquire) == generation {
        return job.run(0, 1);
    }
    // SAFETY: this thread is the holder.
    let team = unsafe { &mut *POOL.team.get() };
    if team.generation != generation {
        std::mem::forget(std::mem::replace(team, Team { generation, ..NO_TEAM }));
    }
    while team.workers.len() + 1 < threads && !team.is_complete {
        team.add_worker();
    }
    let was_idle = team.run(job, threads.min(team.workers.len() + 1));
    POOL.holder.store(0, Release);
    if was_idle {
        // The host may have spent the pause loading a runtime.
        openmp::detect();
    }
}

impl Team {
    #[cold]
    fn add_worker(&mut self) {
        let (worker, parker, thread) = (Arc::new(Worker::default()), Parker::new(), self.workers.len() + 1);
        let handle = (worker.clone(), parker.unparker().clone());
        match spawn(move || worker.serve(thread, &parker)) {
            true => self.workers.push(handle),
            false => self.is_complete = true,
        }
    }

    /// Returns whether a worker had to be woken.
    fn run(&self, job: Job, threads: usize) -> bool {
        let workers = &self.workers[..threads - 1];
        // SAFETY: nothing below unwinds, and every mailbox is empty again before the job's borrows end.
        let lent = unsafe { std::mem::transmute::<Job, Job<'static>>(job) };
        let processor = affinity::processor();
        for (worker, _) in workers {
            // SAFETY: mailboxes are empty between jobs.
            unsafe { *worker.mailbox.job.get() = Some((lent, threads)) };
            worker.mailbox.stack.store(job.stack(), Relaxed);
            worker.mailbox.processor.store(processor, Relaxed);
            worker.mailbox.state.store(POSTED, Release);
        }
        // With the fence in `serve`: either we see that a worker parks, or it sees its job.
        fence(SeqCst);
        let mut woke = false;
        for (_, unparker) in workers.iter().filter(|(worker, _)| worker.parked.load(Relaxed)) {
            unparker.unpark();
            woke = true;
        }
        job.run(0, threads);
        let mut took_back = false;
        for (index, (worker, _)) in workers.iter().enumerate().rev() {
            if worker.mailbox.claim(EMPTY) {
                job.run(index + 1, threads);
                took_back = true;
            }
        }
        if took_back {
            // The worker may be waiting for this very processor, and has to run in order to leave it.
            std::thread::yield_now();
        }
        for (worker, _) in workers {
            while !spin_until(|| worker.mailbox.state.load(Acquire) == EMPTY) {
                std::thread::yield_now();
            }
        }
        woke
    }
}

impl Worker {
    fn serve(&self, thread: usize, parker: &Parker) {
        let mut idle_since = None;
        loop {
            if affinity::processor() == self.mailbox.processor.load(Relaxed) {
                affinity::leave_processor(SIZE.get());
            }
            let take = || {
                self.mailbox.state.load(Relaxed) == POSTED && {
                    fetch_frames(self.mailbox.stack.load(Relaxed));
                    self.mailbox.claim(TAKEN)
                }
            };
            if spin_until(take) {
                // SAFETY: the mailbox is taken, and the caller waits until it is empty.
                if let Some((job, threads)) = unsafe { *self.mailbox.job.get() } {
                    job.run(thread, threads);
                }
                self.mailbox.state.store(EMPTY, Release);
                idle_since = None;
            } else if idle_since.get_or_insert_with(Instant::now).elapsed() < SPIN_TIME {
                std::thread::yield_now();
            } else {
                self.parked.store(true, Relaxed);
                fence(SeqCst);
                if self.mailbox.state.load(Relaxed) != POSTED {
                    parker.park();
                }
                self.parked.store(false, Relaxed);
                idle_since = None;
            }
        }
    }
}

/// Returns whether a thread has started. One of Rust's would end the process if `malloc` failed it at its start.
fn spawn<F: FnOnce() + Send + 'static>(body: F) -> bool {
    extern "C" fn start<F: FnOnce()>(body: *mut libc::c_void) -> *mut libc::c_void {
        // SAFETY: the name has under 16 bytes, and the box is this thread's.
        unsafe {
            libc::pthread_setname_np(libc::pthread_self(), c"oxidnn".as_ptr());
            Box::from_raw(body.cast::<F>())();
        }
        std::ptr::null_mut()
    }
    let (body, mut thread) = (Box::into_raw(Box::new(body)), 0);
    // SAFETY: either the new thread or this one takes the box back.
    unsafe {
        let has_started = libc::pthread_create(&mut thread, std::ptr::null(), start::<F>, body.cast()) == 0;
        if !has_started {
            drop(Box::from_raw(body));
        }
        has_started
    }
}

/// Gives up when it is time to let another thread have the processor.
pub(super) fn spin_until(ready: impl Fn() -> bool) -> bool {
    (0..SPINS_PER_YIELD).any(|_| {
        ready() || {
            std::hint::spin_loop();
            false
        }
    })
}
