//! Where an operation finds its tensors and scratch memory.

use crate::memory::MemoryDesc;
use crate::runtime::Buffer;
use std::ptr::null_mut;

/// A tensor or a region of scratch memory, named at planning and found at execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    index: usize,
    offset: usize,
    /// Bytes from one part's region to the next.
    stride: usize,
}

const SCRATCH: usize = usize::MAX - 1;

impl Slot {
    /// Reads as a null pointer and the zero descriptor.
    pub const ABSENT: Self = Self::tensor(usize::MAX);

    pub(super) const fn tensor(index: usize) -> Self {
        Self { index, offset: 0, stride: 0 }
    }

    pub(super) const fn scratch(offset: usize, stride: usize) -> Self {
        Self { index: SCRATCH, offset, stride }
    }

    /// Out of range unless this is a tensor.
    pub(super) const fn parameter(self) -> usize {
        self.index
    }

    /// What starts so many bytes further on.
    pub const fn advanced(self, bytes: usize) -> Self {
        Self { offset: self.offset.saturating_add(bytes), ..self }
    }

    pub fn is_present(self) -> bool {
        self != Self::ABSENT
    }
}

impl Default for Slot {
    fn default() -> Self {
        Self::ABSENT
    }
}

/// A checked tensor.
pub(super) struct Bound<'a> {
    pub desc: &'a MemoryDesc,
    /// The first points to the first element.
    pub buffers: [*mut u8; 3],
}

impl<'a> Bound<'a> {
    pub fn new(desc: &'a MemoryDesc, first_element: *mut u8) -> Self {
        Self { desc, buffers: [first_element, null_mut(), null_mut()] }
    }
}

/// One run of an operation. Each pointer is valid for what was declared to the planner, and has any alignment.
pub struct Execution<'a> {
    tensors: &'a [Bound<'a>],
    scratch: *mut u8,
}

// SAFETY: an execution only hands out raw pointers; those who write through them keep their parts apart.
unsafe impl Sync for Execution<'_> {}

impl<'a> Execution<'a> {
    pub(super) fn new(tensors: &'a [Bound<'a>], scratchpad: *mut u8) -> Self {
        Self { tensors, scratch: scratchpad.map_addr(|address| address.next_multiple_of(Buffer::ALIGNMENT)) }
    }

    /// A tensor's first element, past its descriptor's offset, or the start of a scratch region.
    #[inline]
    pub fn pointer(&self, slot: Slot) -> *mut u8 {
        match self.tensors.get(slot.index) {
            Some(tensor) => tensor.buffers[0].wrapping_add(slot.offset),
            None if slot.index == SCRATCH => self.scratch.wrapping_add(slot.offset),
            None => null_mut(),
        }
    }

    /// One part's region of a slot from [`super::Planner::scratch_each`]. Any other slot is shared by all parts.
    #[inline]
    pub fn part(&self, slot: Slot, part: usize) -> *mut u8 {
        self.pointer(slot).wrapping_add(part * slot.stride)
    }

    /// A sparse tensor's buffers.
    pub fn buffers(&self, slot: Slot) -> [*mut u8; 3] {
        self.tensors.get(slot.index).map_or([null_mut(); 3], |tensor| tensor.buffers)
    }

    /// A tensor's descriptor, with its run-time values filled in.
    pub fn desc(&self, slot: Slot) -> &MemoryDesc {
        static ABSENT: MemoryDesc = MemoryDesc::ZERO;
        self.tensors.get(slot.index).map_or(&ABSENT, |tensor| tensor.desc)
    }
}
