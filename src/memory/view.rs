//! Other descriptors of the same memory: a part, another shape, another axis order.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::desc::is_permutation;
use super::{Dims, Format, MAX_BLOCKS, MAX_RANK, MemoryDesc, RUNTIME};
use crate::error::Result;
use crate::{ensure, ensure_served};

impl MemoryDesc {
    /// The box of `dims` that starts at `offsets`. It must hold whole blocks, except at the parent's far edge.
    pub fn submemory(&self, dims: &[usize], offsets: &[usize]) -> Result<Self> {
        ensure!(!self.is_zero(), "the parent is the zero descriptor");
        ensure!(dims.len() == self.rank() && offsets.len() == self.rank(), "the part's rank is not its parent's");
        let known = !self.has_runtime_values() && !dims.contains(&RUNTIME) && !offsets.contains(&RUNTIME);
        ensure_served!(known, "a part of a tensor has no run-time values");
        for (axis, (&dim, &offset)) in dims.iter().zip(offsets).enumerate() {
            ensure!(offset.saturating_add(dim) <= self.dims[axis], "the part leaves its parent on axis {axis}");
        }
        ensure_served!(self.format == Format::Blocked, "only a tensor with strides has parts");
        let mut part = self.clone();
        for (axis, (&dim, &offset)) in dims.iter().zip(offsets).enumerate() {
            let block = self.block(axis);
            let whole = offset % block == 0 && (dim % block == 0 || offset + dim == self.dims[axis]);
            ensure_served!(whole, "the part splits a block on axis {axis}");
            part.dims[axis] = dim;
            part.padded_dims[axis] = dim.next_multiple_of(block);
            part.offset += self.offset_along(axis, offset);
        }
        part.checked()
    }

    /// The same memory with axis `i` renamed `permutation[i]`.
    pub fn permute(&self, permutation: &[usize]) -> Result<Self> {
        ensure!(matches!(self.format, Format::Any | Format::Blocked), "only a dense tensor's axes can be permuted");
        ensure!(!self.has_runtime_values(), "a tensor with run-time values cannot be permuted");
        ensure!(is_permutation(permutation, self.rank()), "{permutation:?} does not name each axis once");
        let mut permuted = self.clone();
        for (from, &to) in permutation.iter().enumerate() {
            permuted.dims[to] = self.dims[from];
            permuted.padded_dims[to] = self.padded_dims[from];
            permuted.strides[to] = self.strides[from];
        }
        permuted.with_blocks_of(self, permutation)
    }

    /// The same memory with axis `i` taken from axis `sources[i]`, or new and of one element. An axis that is left
    /// out must have one element and no block.
    pub fn select_axes(&self, sources: &[Option<usize>]) -> Result<Self> {
        let dims: Dims = sources.iter().map(|source| source.map_or(1, |axis| self.dims[axis])).collect();
        let mut selected = Self::shaped(&dims, self.data_type(), self.format)?;
        let mut renamed = [0; MAX_RANK];
        selected.offset = self.offset;
        for (to, &source) in sources.iter().enumerate() {
            if let Some(from) = source {
                (selected.padded_dims[to], selected.strides[to]) = (self.padded_dims[from], self.strides[from]);
                renamed[from] = to;
            }
        }
        selected.with_blocks_of(self, &renamed)
    }

    /// The same memory and row-major sequence of elements in another shape.
    pub fn reshape(&self, dims: &[usize]) -> Result<Self> {
        ensure!(matches!(self.format, Format::Any | Format::Blocked), "only a dense tensor can be reshaped");
        ensure!(!self.has_runtime_values() && !dims.contains(&RUNTIME), "run-time values cannot be reshaped");
        let mut reshaped = Self::shaped(dims, self.data_type(), self.format)?;
        ensure!(!dims.is_empty() && reshaped.elements() == self.elements(), "{:?} cannot become {dims:?}", self.dims());
        if self.is_any() {
            return Ok(reshaped);
        }
        reshaped.offset = self.offset;
        let mut renamed: Dims = (0..self.rank()).map(|_| usize::MAX).collect();
        let (mut old_end, mut new_end) = (self.rank(), dims.len());
        // The stride of an added axis, which never moves: that of the next axis out in a dense layout.
        let mut stride = self.block_elements();
        while old_end > 0 || new_end > 0 {
            let (old, new) = last_group(&self.dims()[..old_end], &dims[..new_end]);
            (old_end, new_end) = (old.start, new.start);
            let mut block = 1;
            if let Some(inner) = old.clone().last() {
                self.check_joinable(old.clone(), new.len())?;
                block = self.block(inner);
                if new.is_empty() {
                    continue;
                }
                renamed[inner] = new.end - 1;
                stride = self.strides[inner];
                ensure_served!(
                    new.len() == 1 || dims[new.end - 1].is_multiple_of(block),
                    "the new shape splits a block"
                );
            }
            for axis in new.rev() {
                reshaped.strides[axis] = stride;
                stride = stride.saturating_mul(dims[axis].div_ceil(std::mem::replace(&mut block, 1)).max(1));
            }
        }
        reshaped.with_blocks_of(self, &renamed)?.checked()
    }

    /// Refuses a run of axes that cannot be redrawn as `count` others.
    fn check_joinable(&self, axes: Range<usize>, count: usize) -> Result<()> {
        if axes.len() == 1 && count == 1 {
            return Ok(());
        }
        ensure!(axes.clone().all(|axis| self.dims[axis] == self.padded_dims[axis]), "a padded axis must stay as it is");
        let moving: Dims = axes.clone().filter(|&axis| self.dims[axis] != 1).collect();
        for pair @ &[outer, inner] in moving.array_windows() {
            let adjacent = self.strides[outer] == self.strides[inner] * self.outer_extent(inner).max(1);
            ensure!(adjacent && self.block(outer) == 1, "axes {pair:?} are not adjacent in memory");
        }
        Ok(())
    }

    /// Takes over the blocks of `old`, whose axis `i` is `renamed[i]` here. Blocks of one go with their axis.
    fn with_blocks_of(mut self, old: &Self, renamed: &[usize]) -> Result<Self> {
        let blocks = old.blocks().iter().map(|&(axis, size)| (renamed[axis], size));
        let blocks: ArrayVec<_, MAX_BLOCKS> = blocks.filter(|block| block.0 < self.rank()).collect();
        self.set_blocks(&blocks)?;
        Ok(self)
    }
}

/// The shortest tails of two shapes of one volume that again have one volume. An axis of one may stand alone.
fn last_group(old: &[usize], new: &[usize]) -> (Range<usize>, Range<usize>) {
    let (mut old_start, mut new_start) = (old.len(), new.len());
    match (old.last(), new.last()) {
        (Some(left), Some(right)) if left == right => (old_start, new_start) = (old_start - 1, new_start - 1),
        (Some(1), _) => old_start -= 1,
        (_, Some(1)) => new_start -= 1,
        // A zero hides how the other axes pair up, so all that are left form one group.
        _ if old.contains(&0) || new.contains(&0) || old.is_empty() || new.is_empty() => {
            (old_start, new_start) = (0, 0);
        }
        _ => {
            let volume = |dims: &[usize]| dims.iter().product::<usize>();
            (old_start, new_start) = (old_start - 1, new_start - 1);
            loop {
                match volume(&old[old_start..]).cmp(&volume(&new[new_start..])) {
                    std::cmp::Ordering::Less if old_start > 0 => old_start -= 1,
                    std::cmp::Ordering::Greater if new_start > 0 => new_start -= 1,
                    _ => break,
                }
            }
        }
    }
    (old_start..old.len(), new_start..new.len())
}
