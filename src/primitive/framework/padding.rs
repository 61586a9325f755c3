//! Zeroes the elements that round a blocked tensor's dimensions up to whole blocks.

use crate::memory::MemoryDesc;
use std::ops::Range;

/// Where a tensor's padding lies. All distances are in bits, which serves 4-bit types too.
pub struct Padding(Vec<Face>);

/// The last blocks along one padded axis.
struct Face {
    start: usize,
    /// The (extent, stride) of the other axes, outermost first.
    loops: Vec<(usize, usize)>,
    /// The padding within each block.
    runs: Vec<Range<usize>>,
}

impl Padding {
    pub fn of(desc: &MemoryDesc) -> Self {
        let is_padded = |&axis: &usize| desc.dims()[axis] != desc.padded_dims()[axis];
        let rank = if desc.is_empty() || desc.has_runtime_values() { 0 } else { desc.rank() };
        Self((0..rank).filter(is_padded).map(|axis| Face::of(desc, axis)).collect())
    }

    /// # Safety
    /// The pointer is the first element of a writable tensor with the descriptor given to [`Self::of`].
    pub unsafe fn zero(&self, first_element: *mut u8) {
        for face in &self.0 {
            // SAFETY: the caller's contract.
            unsafe { face.zero(first_element, face.start, &face.loops) };
        }
    }
}

impl Face {
    fn of(desc: &MemoryDesc, axis: usize) -> Self {
        let bits = desc.data_type().bits();
        let step = |axis: usize| (desc.outer_extent(axis), desc.strides()[axis] * bits);
        let mut runs = Vec::new();
        add_runs(&mut runs, desc.blocks(), axis, desc.dims()[axis] % desc.block(axis), 0..desc.block_elements() * bits);
        let loops = desc.order().into_iter().filter(|&other| other != axis).map(step).collect();
        Self { start: (step(axis).0 - 1) * step(axis).1, loops, runs }
    }

    /// # Safety
    /// `loops` reach only this face's blocks from `start`.
    unsafe fn zero(&self, base: *mut u8, start: usize, loops: &[(usize, usize)]) {
        // SAFETY: the runs lie within the blocks.
        unsafe {
            if let [(extent, stride), inner @ ..] = loops {
                return (0..*extent).for_each(|index| self.zero(base, start + index * stride, inner));
            }
            for run in &self.runs {
                let (first, end) = (start + run.start, start + run.end);
                if first % 8 != 0 {
                    *base.add(first / 8) &= 0x0f;
                }
                base.add(first.div_ceil(8)).write_bytes(0, end / 8 - first.div_ceil(8));
                if end % 8 != 0 {
                    *base.add(end / 8) &= 0xf0;
                }
            }
        }
    }
}

/// Adds the parts of `span`, which `blocks` divide, where the index along `axis` is `kept` or more.
fn add_runs(runs: &mut Vec<Range<usize>>, blocks: &[(usize, usize)], axis: usize, kept: usize, span: Range<usize>) {
    let extent: usize = blocks.iter().filter(|block| block.0 == axis).map(|block| block.1).product();
    match (blocks, runs.last_mut()) {
        (_, Some(last)) if kept == 0 && last.end == span.start => last.end = span.end,
        _ if kept == 0 => runs.push(span),
        ([(block_axis, size), inner @ ..], _) if kept < extent => {
            let (length, passed) = (span.len() / size, if *block_axis == axis { extent / size } else { 0 });
            for (index, start) in span.step_by(length).enumerate() {
                add_runs(runs, inner, axis, kept.saturating_sub(index * passed), start..start + length);
            }
        }
        _ => {}
    }
}
