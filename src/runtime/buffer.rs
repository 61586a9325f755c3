//! Aligned memory whose allocation may fail.

use super::settings::Setting;
use crate::error::{Error, Result};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

/// Uninitialised bytes, aligned to a cache line at least.
#[derive(Debug)]
pub struct Buffer {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the buffer owns its bytes and hands out only raw pointers to them.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub const ALIGNMENT: usize = 64;

    pub fn new(bytes: usize) -> Result<Self> {
        /// Kernels walk many rows at once, which in small pages overflows the address translation caches.
        const HUGE_PAGE: usize = 2 << 20;
        let is_large = bytes >= 2 * HUGE_PAGE;
        let alignment = if is_large { HUGE_PAGE } else { Self::ALIGNMENT };
        let layout = Layout::from_size_align(bytes.max(1), alignment).map_err(|_| Error::OutOfMemory)?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { System.alloc(layout) }).ok_or(Error::OutOfMemory)?;
        if is_large {
            // SAFETY: advice on pages of our own, which the system may ignore.
            unsafe { libc::madvise(start.as_ptr().cast(), bytes - bytes % HUGE_PAGE, libc::MADV_HUGEPAGE) };
        }
        Ok(Self { start, layout })
    }

    pub fn pointer(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `new` allocated this block with this layout.
        unsafe { System.dealloc(self.pointer(), self.layout) }
    }
}

thread_local! {
    static SCRATCH: Cell<ManuallyDrop<Option<Buffer>>> = const { Cell::new(ManuallyDrop::new(None)) };
}

fn replace_scratch(buffer: Option<Buffer>) -> Option<Buffer> {
    ManuallyDrop::into_inner(SCRATCH.replace(ManuallyDrop::new(buffer)))
}

/// Whether the thread will free its scratch memory when it ends. Unlike a destructor of [`SCRATCH`], this may fail.
#[cold]
fn frees_scratch() -> bool {
    extern "C" fn free(_: *mut libc::c_void) {
        replace_scratch(None);
    }
    static KEY: Setting = Setting::new(|| {
        let mut key = libc::pthread_key_t::MAX;
        // SAFETY: the library is never unmapped. A failure leaves a key that is refused below.
        unsafe { libc::pthread_key_create(&mut key, Some(free)) };
        key as usize
    });
    // SAFETY: the value is never read.
    unsafe { libc::pthread_setspecific(KEY.get() as _, std::ptr::dangling()) == 0 }
}

/// A larger block is freed after use, so that one outsized problem does not weigh on a thread for good.
const MAX_KEPT_BYTES: usize = 256 << 20;

/// Lends `body` aligned bytes that the calling thread keeps for its next call. Calls may nest.
pub fn with_scratch<T>(bytes: usize, body: impl FnOnce(*mut u8) -> Result<T>) -> Result<T> {
    let kept = replace_scratch(None).filter(|kept| kept.layout.size() >= bytes);
    let keeps = kept.is_some() || bytes <= MAX_KEPT_BYTES && frees_scratch();
    let buffer = kept.map_or_else(|| Buffer::new(bytes), Ok)?;
    let outcome = body(buffer.pointer());
    if keeps {
        replace_scratch(Some(buffer));
    }
    outcome
}
