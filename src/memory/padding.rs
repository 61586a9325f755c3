//! Clearing the places that blocks add to a tensor.

use std::ops::Range;

use super::MemoryDesc;
use crate::runtime::{Target, parallel, share};

/// To clear one run of places.
const RUN_CYCLES: f64 = 8.0;

impl MemoryDesc {
    /// Writes zero to every place that pads a block.
    ///
    /// # Safety
    /// `buffer` is writable for [`Self::span`] bytes.
    pub unsafe fn zero_padding(&self, buffer: *mut u8) {
        if !self.has_padding() || self.is_empty() || self.has_runtime_values() {
            return;
        }
        let bits = self.data_type().bits();
        for axis in (0..self.rank()).filter(|&axis| self.dims[axis] != self.padded_dims[axis]) {
            let runs = self.padding_runs(axis);
            let others = self.order().into_iter().filter(|&other| other != axis);
            let loops: Vec<_> = others.map(|other| self.pieces(other)[0]).filter(|piece| piece.0 > 1).collect();
            let last_block = self.offset + (self.outer_extent(axis) - 1) * self.strides[axis];
            let cycles = loops.iter().map(|piece| piece.0 as f64).product::<f64>() * runs.len() as f64 * RUN_CYCLES;
            // Threads may not share a byte.
            let parts = if bits < 8 { 1 } else { Target::current().threads_for(cycles) };
            let ((extent, stride), inner) = outermost(&loops);
            let start = buffer.expose_provenance();
            parallel(parts, |part| {
                for index in share(extent, parts, part) {
                    // SAFETY: each run lies in a block of the tensor, which is within its span and this part's alone.
                    unsafe { clear_runs(start, bits, inner, last_block + index * stride, &runs) };
                }
            });
        }
    }

    /// The places in the last block along `axis` that lie past the axis's end.
    fn padding_runs(&self, axis: usize) -> Vec<Range<usize>> {
        let (pieces, used) = (self.pieces(axis), self.dims[axis] % self.block(axis));
        let index = |place| pieces[1..].iter().fold(0, |index, &(size, stride)| index * size + place / stride % size);
        let mut runs: Vec<Range<usize>> = Vec::new();
        for place in (0..self.block_elements()).filter(|&place| index(place) >= used) {
            match runs.last_mut() {
                Some(run) if run.end == place => run.end += 1,
                _ => runs.push(place..place + 1),
            }
        }
        runs
    }
}

/// The first (extent, stride) loop, or else one that runs once, and the loops inside it.
fn outermost(loops: &[(usize, usize)]) -> ((usize, usize), &[(usize, usize)]) {
    loops.split_first().map_or(((1, 0), &[]), |(&first, inner)| (first, inner))
}

/// Clears `runs` of elements of `bits` bits, from each offset that the (extent, stride) `loops` reach.
///
/// # Safety
/// Those elements are writable, counted from the address `start`.
unsafe fn clear_runs(start: usize, bits: usize, loops: &[(usize, usize)], offset: usize, runs: &[Range<usize>]) {
    let ((extent, stride), inner) = outermost(loops);
    let blocks = (0..extent).map(|index| offset + index * stride);
    // SAFETY: the caller's contract.
    unsafe {
        if !inner.is_empty() {
            return blocks.for_each(|block| clear_runs(start, bits, inner, block, runs));
        }
        for (block, run) in blocks.flat_map(|block| runs.iter().map(move |run| (block, run))) {
            clear_bits(
                std::ptr::with_exposed_provenance_mut(start),
                (block + run.start) * bits..(block + run.end) * bits,
            );
        }
    }
}

/// Clears whole nibbles; the low one of a byte comes first.
///
/// # Safety
/// The bytes that hold `bits` are writable.
#[inline]
unsafe fn clear_bits(buffer: *mut u8, bits: Range<usize>) {
    let (first, end) = (bits.start.div_ceil(8), bits.end / 8);
    // SAFETY: the caller's contract.
    unsafe {
        if !bits.start.is_multiple_of(8) {
            *buffer.add(first - 1) &= 0x0f;
        }
        buffer.add(first).write_bytes(0, end - first);
        if !bits.end.is_multiple_of(8) {
            *buffer.add(end) &= 0xf0;
        }
    }
}
