//! A bounded cache that threads share.

use super::{fork, heap};
use crossbeam::utils::Backoff;
use lru::LruCache;
use rustc_hash::FxBuildHasher;
use std::borrow::Borrow;
use std::cell::UnsafeCell;
use std::hash::{BuildHasher, Hash};
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// How many dropped entries are recognised if they come back.
const REMEMBERED: usize = 4096;

/// Drops the least recently used entries to stay within a number of entries and a budget of bytes.
///
/// The budget grows by each dropped entry that comes back. A program that cycles through many entries so ends up with
/// them all, and one that never repeats itself keeps few.
pub struct Cache<K, V> {
    /// The fork generation of the thread that holds the lock, or zero.
    holder: AtomicUsize,
    contents: UnsafeCell<Option<Contents<K, V>>>,
    max_entries: AtomicUsize,
    budgets: RangeInclusive<usize>,
}

struct Contents<K, V> {
    entries: LruCache<K, (V, usize), FxBuildHasher>,
    bytes: usize,
    budget: usize,
    /// The bytes of entries that the budget had no room for, by their keys' hashes.
    dropped: LruCache<u64, usize, FxBuildHasher>,
}

// SAFETY: the contents are reached only under the lock.
unsafe impl<K: Send, V: Send> Sync for Cache<K, V> {}

impl<K: Hash + Eq + Clone, V: Clone> Cache<K, V> {
    pub const fn new(max_entries: usize, budgets: RangeInclusive<usize>) -> Self {
        let (holder, max_entries) = (AtomicUsize::new(0), AtomicUsize::new(max_entries));
        Self { holder, contents: UnsafeCell::new(None), max_entries, budgets }
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.locked(|contents| contents.entries.get(key).map(|(value, _)| value.clone()))
    }

    /// Adds or replaces an entry.
    pub fn insert(&self, key: K, value: V, bytes: usize) {
        let most = *self.budgets.end();
        if bytes <= most && heap::check().is_ok() {
            heap::aside(|| {
                self.locked(|contents| {
                    let missed = contents.dropped.pop(&FxBuildHasher.hash_one(&key)).unwrap_or(0);
                    contents.budget = (contents.budget + missed).max(bytes).min(most);
                    let replaced = contents.entries.put(key, (value, bytes));
                    contents.bytes = contents.bytes + bytes - replaced.as_ref().map_or(0, |(_, bytes)| *bytes);
                    replaced
                });
                self.trim();
            });
        }
    }

    pub fn set_max_entries(&self, max_entries: usize) {
        self.max_entries.store(max_entries, Relaxed);
        self.trim();
    }

    /// The entries held and their bytes.
    pub fn usage(&self) -> (usize, usize) {
        self.locked(|contents| (contents.entries.len(), contents.bytes))
    }

    /// Evicted values are dropped outside the lock, since that may unmap memory.
    fn trim(&self) {
        let evict = |contents: &mut Contents<K, V>| {
            let is_over_budget = contents.bytes > contents.budget;
            let is_full = is_over_budget || contents.entries.len() > self.max_entries.load(Relaxed);
            let (key, (value, bytes)) = is_full.then(|| contents.entries.pop_lru())??;
            contents.bytes -= bytes;
            if is_over_budget {
                contents.dropped.put(FxBuildHasher.hash_one(&key), bytes);
                if contents.dropped.len() > REMEMBERED {
                    contents.dropped.pop_lru();
                }
            }
            Some((key, value))
        };
        while self.locked(evict).is_some() {}
    }

    fn locked<T>(&self, body: impl FnOnce(&mut Contents<K, V>) -> T) -> T {
        struct Unlock<'a>(&'a AtomicUsize);
        impl Drop for Unlock<'_> {
            fn drop(&mut self) {
                self.0.store(0, Release);
            }
        }
        let (generation, backoff) = (fork::generation(), Backoff::new());
        let previous = loop {
            match self.holder.swap(generation, Acquire) {
                holder if holder == generation => backoff.snooze(),
                holder => break holder,
            }
        };
        let _unlock = Unlock(&self.holder);
        // SAFETY: this thread holds the lock.
        let contents = unsafe { &mut *self.contents.get() };
        if previous != 0 {
            // A thread of the parent process was in the middle of a change.
            std::mem::forget(contents.take());
        }
        let empty = || Contents {
            entries: LruCache::unbounded_with_hasher(FxBuildHasher),
            bytes: 0,
            budget: *self.budgets.start(),
            dropped: LruCache::unbounded_with_hasher(FxBuildHasher),
        };
        body(contents.get_or_insert_with(empty))
    }
}
