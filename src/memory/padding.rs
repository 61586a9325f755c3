//! Clearing the places that blocks add to a tensor.

use std::ops::Range;

use super::MemoryDesc;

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
            let loops: Vec<_> = others.map(|other| self.pieces(other)[0]).collect();
            let last_block = self.offset + (self.outer_extent(axis) - 1) * self.strides[axis];
            visit(&loops, last_block, &|block| {
                for run in &runs {
                    // SAFETY: the run lies in a block of the tensor, which is within its span.
                    unsafe { clear_bits(buffer, (block + run.start) * bits..(block + run.end) * bits) }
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

fn visit(loops: &[(usize, usize)], offset: usize, body: &impl Fn(usize)) {
    match loops {
        [] => body(offset),
        [(extent, stride), inner @ ..] => (0..*extent).for_each(|index| visit(inner, offset + index * stride, body)),
    }
}

/// Clears whole nibbles; the low one of a byte comes first.
///
/// # Safety
/// The bytes that hold `bits` are writable.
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
