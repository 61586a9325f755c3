//! What follows from a descriptor: sizes, offsets and likeness.

use std::cmp::Reverse;

use arrayvec::ArrayVec;

use super::{DataType, Dims, Encoding, Format, MAX_BLOCKS, MemoryDesc, RUNTIME};

/// The product of sizes: [`RUNTIME`] if one is unknown, and 0 if there are none.
fn volume(sizes: &[usize]) -> usize {
    if sizes.contains(&RUNTIME) { RUNTIME } else { sizes.iter().product::<usize>() * usize::from(!sizes.is_empty()) }
}

impl MemoryDesc {
    /// Whether this is the descriptor of an absent tensor.
    pub fn is_zero(&self) -> bool {
        self.rank() == 0
    }

    pub fn is_any(&self) -> bool {
        self.format == Format::Any
    }

    /// Whether strides and blocks place the elements: not absent, `any` or sparse.
    pub fn is_strided(&self) -> bool {
        matches!(self.format, Format::Blocked | Format::HostScalar)
    }

    /// Whether strides alone place the elements. There may be gaps.
    pub fn is_plain(&self) -> bool {
        self.is_strided() && self.blocks().is_empty()
    }

    /// Whether the elements and their padding fill a range of memory, each place once.
    pub fn is_dense(&self) -> bool {
        self.is_strided() && !self.has_runtime_values() && !self.overlaps() && self.reach() == self.padded_elements()
    }

    /// Whether the tensor is absent or has a dimension of zero.
    pub fn is_empty(&self) -> bool {
        self.is_zero() || self.dims().contains(&0)
    }

    pub fn has_runtime_values(&self) -> bool {
        self.dims().contains(&RUNTIME) || self.strides().contains(&RUNTIME)
    }

    pub fn has_padding(&self) -> bool {
        !self.blocks().is_empty() && self.dims() != self.padded_dims()
    }

    /// Whether several elements share a place, so that the tensor cannot be written.
    pub fn overlaps(&self) -> bool {
        let repeats = |axis| self.strides[axis] == 0 && self.outer_extent(axis) > 1;
        self.is_strided() && !self.is_empty() && (0..self.rank()).any(repeats)
    }

    /// Whether each axis that moves steps over all of those inside it.
    pub(super) fn axes_nest(&self) -> bool {
        let mut reach = self.block_elements();
        let moves = |&axis: &usize| self.strides[axis] != 0 && self.outer_extent(axis) > 1;
        self.order().into_iter().rev().filter(moves).all(|axis| {
            let nests = self.strides[axis] >= reach;
            reach += self.strides[axis] * (self.outer_extent(axis) - 1);
            nests
        })
    }

    /// Elements without padding: 0 for the zero descriptor, [`RUNTIME`] if unknown.
    pub fn elements(&self) -> usize {
        volume(self.dims())
    }

    pub fn padded_elements(&self) -> usize {
        volume(self.padded_dims())
    }

    /// The product of the inner blocks on an axis.
    pub fn block(&self, axis: usize) -> usize {
        self.blocks().iter().filter(|block| block.0 == axis).map(|block| block.1).product()
    }

    /// The product of all inner blocks.
    pub fn block_elements(&self) -> usize {
        self.blocks().iter().map(|block| block.1).product()
    }

    /// How many times an axis takes its stride.
    pub fn outer_extent(&self, axis: usize) -> usize {
        match self.padded_dims[axis] {
            extent if extent == RUNTIME || self.blocks().is_empty() => extent,
            extent => extent / self.block(axis),
        }
    }

    /// The axes by falling stride. Where strides tie, an axis that never moves counts as the inner one.
    pub fn order(&self) -> Dims {
        let mut order: Dims = (0..self.rank()).collect();
        order.sort_unstable_by_key(|&axis| (Reverse(self.strides[axis]), self.outer_extent(axis) <= 1, axis));
        order
    }

    /// Places from the first element to the last, both included. Needs known dimensions and strides.
    pub(super) fn reach(&self) -> usize {
        if self.is_empty() {
            return 0;
        }
        let last_block: usize = (0..self.rank()).map(|axis| (self.outer_extent(axis) - 1) * self.strides[axis]).sum();
        last_block + self.block_elements()
    }

    /// Bytes from the start of the buffer to the end of the last element: all that a kernel may touch.
    pub fn span(&self) -> usize {
        match self.size() {
            size if size == 0 || size == RUNTIME || !self.is_strided() => size,
            _ => self.data_type().bytes(self.offset + self.reach()),
        }
    }

    /// Bytes of the first buffer, with the gap after the last row and without the offset; [`RUNTIME`] if unknown.
    pub fn size(&self) -> usize {
        self.buffer_size(0)
    }

    /// How many buffers hold the tensor.
    pub fn buffers(&self) -> usize {
        match self.format {
            Format::Sparse(sparse) if sparse.encoding == Encoding::Coo => 1 + self.rank(),
            Format::Sparse(_) => 3,
            _ => 1,
        }
    }

    pub fn buffer_type(&self, index: usize) -> DataType {
        match self.format {
            _ if index >= self.buffers() => DataType::Undefined,
            Format::Sparse(sparse) if sparse.encoding == Encoding::Csr && index == 2 => sparse.pointer_type,
            Format::Sparse(sparse) if index > 0 => sparse.index_type,
            _ => self.data_type(),
        }
    }

    pub fn buffer_size(&self, index: usize) -> usize {
        match self.format {
            _ if self.is_empty() || self.is_any() || index >= self.buffers() => 0,
            _ if self.has_runtime_values() => RUNTIME,
            Format::Sparse(sparse) => self.buffer_type(index).bytes(match (sparse.encoding, index) {
                (Encoding::Packed, _) => 0,
                (Encoding::Csr, 2) => self.dims[0] + 1,
                _ => sparse.nonzeros,
            }),
            _ => {
                let moving = (0..self.rank()).filter(|&axis| self.outer_extent(axis) > 1);
                let lengths = moving.map(|axis| self.outer_extent(axis) * self.strides[axis]);
                self.data_type().bytes(lengths.fold(self.reach(), usize::max))
            }
        }
    }

    /// An axis as nested loops of (extent, stride), outermost first. The extents multiply to its padded dimension.
    pub fn pieces(&self, axis: usize) -> ArrayVec<(usize, usize), { MAX_BLOCKS + 1 }> {
        let mut pieces = ArrayVec::new();
        pieces.push((self.outer_extent(axis), self.strides[axis]));
        let mut stride = self.block_elements();
        for &(block_axis, size) in self.blocks() {
            stride /= size;
            if block_axis == axis {
                pieces.push((size, stride));
            }
        }
        pieces
    }

    /// Elements that `index` along one axis adds to [`Self::offset`].
    pub fn offset_along(&self, axis: usize, mut index: usize) -> usize {
        let (mut offset, mut stride) = (0, 1);
        for &(block_axis, size) in self.blocks().iter().rev() {
            if block_axis == axis {
                offset += index % size * stride;
                index /= size;
            }
            stride *= size;
        }
        offset + index * self.strides[axis]
    }

    /// Elements from the start of the buffer to the one at `position`.
    pub fn offset_of(&self, position: &[usize]) -> usize {
        self.offset + position.iter().enumerate().map(|(axis, &index)| self.offset_along(axis, index)).sum::<usize>()
    }

    /// Whether both have one shape and put each element equally far from their first. Types and offsets may differ.
    pub fn same_layout(&self, other: &Self) -> bool {
        self.is_strided() && other.is_strided() && self.agrees(other, |axis| self.outer_extent(axis))
    }

    /// Equality as the C API defines it: the stride of an axis of one element does not count.
    pub fn equivalent(&self, other: &Self) -> bool {
        (self.data_type(), self.format, self.offset) == (other.data_type(), other.format, other.offset)
            && self.agrees(other, |axis| self.padded_dims[axis])
    }

    fn agrees(&self, other: &Self, extent: impl Fn(usize) -> usize) -> bool {
        self.dims() == other.dims()
            && self.blocks() == other.blocks()
            && (0..self.rank()).all(|axis| self.strides[axis] == other.strides[axis] || extent(axis) == 1)
    }
}
