//! Buffers between inaccessible pages: no sanitizer sees into generated code.

use std::ops::{Deref, DerefMut};

/// The end of a buffer that touches an inaccessible page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    Start,
    End,
}

const PAGE: usize = 4096;
/// Wide enough to catch an access that is off by a whole row.
const GUARD: usize = 1 << 20;
/// Fills new buffers. It reads as a NaN in every floating-point type that has one, so that a stray read shows.
pub const UNTOUCHED: u8 = 0xff;

pub struct Guarded {
    pages: *mut u8,
    offset: usize,
    len: usize,
}

impl Guarded {
    pub fn new(len: usize, edge: Edge) -> Self {
        let (body, flags) = (len.next_multiple_of(PAGE), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: makes a new mapping, and opens and fills only its middle.
        unsafe {
            let mapping = libc::mmap(std::ptr::null_mut(), body + 2 * GUARD, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(mapping, libc::MAP_FAILED);
            let pages = mapping.cast::<u8>().add(GUARD);
            assert_eq!(libc::mprotect(pages.cast(), body, libc::PROT_READ | libc::PROT_WRITE), 0);
            pages.write_bytes(UNTOUCHED, body);
            Self { pages, offset: if edge == Edge::End { body - len } else { 0 }, len }
        }
    }

    pub fn pointer(&self) -> *mut u8 {
        self.pages.wrapping_add(self.offset)
    }

    /// Whether the accessible bytes at the other edge are as they were.
    pub fn surroundings_are_untouched(&self) -> bool {
        // SAFETY: these are the pages that `new` opened.
        let pages = unsafe { std::slice::from_raw_parts(self.pages, self.len.next_multiple_of(PAGE)) };
        pages[..self.offset].iter().chain(&pages[self.offset + self.len..]).all(|&byte| byte == UNTOUCHED)
    }
}

impl Deref for Guarded {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes lie in the open pages, and are initialised.
        unsafe { std::slice::from_raw_parts(self.pointer(), self.len) }
    }
}

impl DerefMut for Guarded {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(), self.len) }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made.
        unsafe { libc::munmap(self.pages.sub(GUARD).cast(), self.len.next_multiple_of(PAGE) + 2 * GUARD) };
    }
}
