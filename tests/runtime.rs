//! Threads, the cache and scratch memory.

use dnnl::error::Error;
use dnnl::runtime::{Buffer, Cache, max_threads, parallel, share, with_scratch};
use std::arch::asm;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A test that needs the workers must not find the pool taken by another.
fn pool_to_ourselves() -> MutexGuard<'static, ()> {
    static POOL: Mutex<()> = Mutex::new(());
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

fn each_part_runs_once(parts: usize) -> bool {
    let runs: Vec<_> = (0..parts).map(|_| AtomicUsize::new(0)).collect();
    parallel(parts, |part| _ = runs[part].fetch_add(1, Relaxed));
    runs.iter().all(|count| count.load(Relaxed) == 1)
}

/// Runs `body` on a worker, by keeping the caller from taking the part back.
fn on_worker(body: impl Fn() + Sync) {
    let (started, caller, deadline) = (AtomicBool::new(false), std::thread::current().id(), Duration::from_secs(60));
    parallel(2, |part| {
        let start = Instant::now();
        while part == 0 && max_threads() > 1 && !started.load(Relaxed) && start.elapsed() < deadline {
            std::thread::yield_now();
        }
        if part == 1 {
            started.store(true, Relaxed);
            assert_eq!(std::thread::current().id() == caller, max_threads() == 1);
            body();
        }
    });
}

fn holds_in_child(check: impl FnOnce() -> bool + std::panic::UnwindSafe) -> bool {
    let mut status = -1;
    // SAFETY: the child only runs the check and exits; the alarm ends it if it hangs.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(120);
            libc::_exit((!catch_unwind(check).unwrap_or(false)).into());
        }
        libc::waitpid(child, &mut status, 0);
    }
    status == 0
}

#[test]
fn shares_tile_the_range_evenly() {
    for (total, parts) in (0..40).flat_map(|total| (1..9).map(move |parts| (total, parts))) {
        assert!((0..parts).flat_map(|part| share(total, parts, part)).eq(0..total));
        assert!((0..parts).all(|part| share(total, parts, part).len() <= total.div_ceil(parts)));
    }
}

#[test]
fn parts_run_once_for_concurrent_nested_and_pausing_callers() {
    let _pool = pool_to_ourselves();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (0..5000).for_each(|round| assert!(each_part_runs_once(round % 11))));
        }
    });
    parallel(3, |_| assert!(each_part_runs_once(4)));
    for pause in (0..1000).step_by(20) {
        std::thread::sleep(Duration::from_micros(pause));
        on_worker(|| {});
    }
}

#[test]
fn a_workers_panic_reaches_the_caller_and_leaves_the_pool_working() {
    let _pool = pool_to_ourselves();
    let payload = catch_unwind(|| on_worker(|| std::panic::resume_unwind(Box::new(7_u8)))).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&7_u8));
    on_worker(|| {});
}

#[test]
fn workers_follow_the_callers_float_mode() {
    const DEFAULT: u32 = 0x1f80;
    const FLUSH_AND_TRUNCATE: u32 = DEFAULT | 0xe040;
    let _pool = pool_to_ourselves();
    let current = || {
        let mut mode = 0_u32;
        // SAFETY: writes four bytes to a local.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut mode) };
        mode & !0x3f
    };
    for mode in [DEFAULT, FLUSH_AND_TRUNCATE, DEFAULT] {
        // SAFETY: a valid mode, under which this test does no arithmetic.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &mode) };
        on_worker(|| assert_eq!(current(), mode));
        assert_eq!(current(), mode);
    }
}

#[test]
fn a_child_forked_while_the_pool_and_a_cache_are_in_use_has_both() {
    static CACHE: Cache<usize, usize> = Cache::new(8, 100..=100);
    let _pool = pool_to_ourselves();
    let stop = AtomicBool::new(false);
    on_worker(|| {});
    let held = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(Relaxed) {
                parallel(2, |part| (0..20).for_each(|key| CACHE.insert(key, part, 1)));
            }
        });
        let held = (0..10).all(|_| {
            holds_in_child(|| {
                on_worker(|| {});
                CACHE.insert(99, 3, 1);
                each_part_runs_once(5) && CACHE.get(&99) == Some(3)
            })
        });
        stop.store(true, Relaxed);
        held
    });
    assert!(held);
}

#[test]
fn the_cache_drops_the_least_recently_used_to_stay_in_bounds() {
    let cache = Cache::<u32, u32>::new(3, 100..=100);
    (0..3).for_each(|key| cache.insert(key, key, 10));
    assert_eq!(cache.get(&0), Some(0));
    cache.insert(3, 3, 10);
    assert_eq!((cache.get(&1), cache.get(&0), cache.usage()), (None, Some(0), (3, 30)));
    cache.insert(3, 4, 85);
    assert_eq!((cache.get(&2), cache.get(&3), cache.usage()), (None, Some(4), (2, 95)));
    cache.insert(5, 5, 101);
    assert_eq!((cache.get(&5), cache.usage()), (None, (2, 95)));
    cache.set_max_entries(0);
    assert_eq!(cache.usage(), (0, 0));
}

#[test]
fn the_cache_grows_only_for_entries_that_come_back() {
    let cache = Cache::<u32, u32>::new(1000, 100..=500);
    let misses = |keys: std::ops::Range<u32>| {
        keys.filter(|key| cache.get(key).is_none()).inspect(|&key| cache.insert(key, key, 10)).count()
    };
    assert_eq!((misses(1000..2000), cache.usage()), (1000, (10, 100)));
    assert_eq!([misses(0..30), misses(0..30), misses(0..30)], [30, 20, 0]);
    assert_eq!((misses(1000..2000), cache.usage()), (1000, (50, 500)));
}

#[test]
fn scratch_is_aligned_kept_and_never_lent_twice() {
    let first = with_scratch(1000, Ok).unwrap();
    assert_eq!(first as usize % Buffer::ALIGNMENT, 0);
    let (outer, inner) = with_scratch(10, |outer| Ok((outer, with_scratch(10, Ok)?))).unwrap();
    assert!(outer == first && inner != first);
    assert_eq!(with_scratch(1 << 60, Ok), Err(Error::OutOfMemory));
    assert!(Buffer::new(usize::MAX).is_err());
}
