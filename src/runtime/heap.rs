//! The library's allocator, which weighs what caches keep and outlasts a shortage of memory.
//!
//! Rust ends the process when a small allocation fails, so such allocations fall back on a reserve. The call during
//! which memory runs out finishes on the reserve. Later ones are refused until memory is back.

use super::Buffer;
use crate::error::{Error, Result};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// Several times what generating the largest kernel takes. Its pages cost nothing until they are used.
const RESERVE_BYTES: usize = 32 << 20;
const PROBE_BYTES: usize = 1 << 20;
/// A table of this size grows without asking.
const SMALL_BYTES: usize = 64 << 10;
const ONE_BLOCK: u64 = 1 << 32;

static mut RESERVE: [u8; RESERVE_BYTES] = [0; RESERVE_BYTES];
/// The live blocks in the upper half and the bytes handed out in the lower. It starts afresh when none is live.
static USED: AtomicU64 = AtomicU64::new(0);

/// Fails if the reserve is in use and the system still has no memory.
#[inline]
pub fn check() -> Result<()> {
    if USED.load(Relaxed) == 0 { Ok(()) } else { probe(PROBE_BYTES) }
}

/// Comes before a table that may outgrow the reserve, and fails unless the system has the bytes for its making.
pub fn ensure_room(items: usize, bytes_each: usize) -> Result<()> {
    match items.saturating_mul(bytes_each) {
        bytes if bytes > RESERVE_BYTES / 8 => probe(bytes),
        _ => check(),
    }
}

/// Makes room for so many more items in a table whose final size is not known.
pub fn grow<T>(table: &mut Vec<T>, more: usize) -> Result<()> {
    let capacity = 2 * (table.len() + more);
    if table.len() + more > table.capacity() && capacity * size_of::<T>() > SMALL_BYTES {
        ensure_room(capacity, size_of::<T>())?;
    }
    table.reserve(more);
    Ok(())
}

/// Fails unless the system has so many bytes to map, whatever the allocator holds.
pub fn ensure_mapping(bytes: usize) -> Result<()> {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the pages are new, and are given back untouched.
    let is_mapped = unsafe {
        let pages = libc::mmap(null_mut(), bytes, access, kind, -1, 0);
        pages != libc::MAP_FAILED && libc::munmap(pages, bytes) == 0
    };
    is_mapped.ok_or(Error::OutOfMemory)
}

/// The system must also make up for what the reserve has handed out.
#[cold]
fn probe(bytes: usize) -> Result<()> {
    std::hint::black_box(Buffer::new(bytes.saturating_add(USED.load(Relaxed) as u32 as usize))).map(drop)
}

thread_local! {
    /// Bytes that this thread has taken, less those that it has given back. Only differences have a meaning.
    static BALANCE: Cell<isize> = const { Cell::new(0) };
}

/// Counts bytes that do not come from the allocator, such as a kernel's pages.
pub fn count(bytes: isize) {
    BALANCE.set(BALANCE.get().wrapping_add(bytes));
}

/// What `make` returns, and the bytes that it has left allocated.
#[inline(never)]
pub fn weigh<T>(make: impl FnOnce() -> Result<T>) -> Result<(T, usize)> {
    let before = BALANCE.get();
    Ok((make()?, BALANCE.get().wrapping_sub(before).max(0) as usize))
}

/// Runs `body` unseen by [`weigh`], for work on other objects than the one being made.
pub fn aside<T>(body: impl FnOnce() -> T) -> T {
    let (before, value) = (BALANCE.get(), body());
    BALANCE.set(before);
    value
}

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn is_reserved(block: *mut u8) -> bool {
    block.addr().wrapping_sub((&raw const RESERVE).addr()) < RESERVE_BYTES
}

#[cold]
fn take(layout: Layout) -> *mut u8 {
    let bytes = layout.size() + layout.align();
    let claim = |used: u64| (used as u32 as usize + bytes <= RESERVE_BYTES).then(|| used + ONE_BLOCK + bytes as u64);
    USED.try_update(AcqRel, Acquire, claim).map_or(null_mut(), |used| {
        (&raw mut RESERVE)
            .cast::<u8>()
            .map_addr(|start| (start + used as u32 as usize).next_multiple_of(layout.align()))
    })
}

// SAFETY: a block is the system's, or an aligned part of the reserve that is not handed out again while any is live.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's contract.
        let block = unsafe { System.alloc(layout) };
        if block.is_null() { take(layout) } else { block }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's contract, and only the system's blocks are given to it.
        unsafe {
            let resized = if is_reserved(block) { null_mut() } else { System.realloc(block, layout, bytes) };
            if !resized.is_null() {
                count(bytes as isize - layout.size() as isize);
                return resized;
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(bytes, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, bytes.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        if is_reserved(block) {
            USED.update(AcqRel, Acquire, |used| if used < 2 * ONE_BLOCK { 0 } else { used - ONE_BLOCK });
        } else {
            // SAFETY: the caller's contract.
            unsafe { System.dealloc(block, layout) }
        }
    }
}
