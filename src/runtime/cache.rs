//! A bounded cache that threads share.

use super::fork;
use crate::error::Result;
use crossbeam::utils::Backoff;
use lru::LruCache;
use rustc_hash::FxBuildHasher;
use std::borrow::Borrow;
use std::cell::{Cell, UnsafeCell};
use std::hash::Hash;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Drops the least recently used entries to stay within a number of entries and of bytes.
pub struct Cache<K, V> {
    /// The fork generation of the thread that holds the lock, or zero.
    holder: AtomicUsize,
    contents: UnsafeCell<Option<Contents<K, V>>>,
    max_entries: AtomicUsize,
    max_bytes: usize,
}

struct Contents<K, V> {
    entries: LruCache<K, (V, usize), FxBuildHasher>,
    bytes: usize,
}

// SAFETY: the contents are reached only under the lock.
unsafe impl<K: Send, V: Send> Sync for Cache<K, V> {}

thread_local! {
    static BYTES_CACHED: Cell<usize> = const { Cell::new(0) };
}

/// A running total over all caches. A value that keeps entries of other caches alive can be charged for them by
/// reading this before and after it is made.
pub fn bytes_cached_by_this_thread() -> usize {
    BYTES_CACHED.get()
}

impl<K: Hash + Eq + Clone, V: Clone> Cache<K, V> {
    pub const fn new(max_entries: usize, max_bytes: usize) -> Self {
        let (holder, max_entries) = (AtomicUsize::new(0), AtomicUsize::new(max_entries));
        Self { holder, contents: UnsafeCell::new(None), max_entries, max_bytes }
    }

    /// The cached value, or else the one that `make` returns with its size in bytes.
    /// `make` runs unlocked, so it may use the cache, and racing threads may each run it.
    pub fn get_or_insert(&self, key: &K, make: impl FnOnce() -> Result<(V, usize)>) -> Result<V> {
        if let Some(value) = self.get(key) {
            return Ok(value);
        }
        let (value, bytes) = make()?;
        self.insert(key.clone(), value.clone(), bytes);
        Ok(value)
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.locked(|contents| contents.entries.get(key).map(|(value, _)| value.clone()))
    }

    /// Adds or replaces an entry.
    pub fn insert(&self, key: K, value: V, bytes: usize) {
        BYTES_CACHED.set(BYTES_CACHED.get() + bytes);
        if bytes <= self.max_bytes {
            self.locked(|contents| {
                let replaced = contents.entries.put(key, (value, bytes));
                contents.bytes = contents.bytes + bytes - replaced.as_ref().map_or(0, |(_, bytes)| *bytes);
                replaced
            });
            self.trim();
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
            let full = contents.entries.len() > self.max_entries.load(Relaxed) || contents.bytes > self.max_bytes;
            full.then(|| contents.entries.pop_lru())?.inspect(|(_, (_, bytes))| contents.bytes -= bytes)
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
        let empty = || Contents { entries: LruCache::unbounded_with_hasher(FxBuildHasher), bytes: 0 };
        body(contents.get_or_insert_with(empty))
    }
}
