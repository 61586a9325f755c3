//! The memory descriptor and the ways to make one.

use std::hash::{Hash, Hasher};

use arrayvec::ArrayVec;

use super::DataType;
use crate::error::Result;
use crate::{ensure, invalid};

pub const MAX_RANK: usize = 12;
/// The most inner blocks in a layout.
pub const MAX_BLOCKS: usize = 6;
/// The most elements that a tensor may hold or span. Its size in bits then fits an `isize`.
pub const MAX_ELEMENTS: usize = 1 << 56;
/// A dimension, stride or size that is known only at execution.
pub const RUNTIME: usize = i64::MIN as usize;

/// One value for each axis.
pub type Dims = ArrayVec<usize, MAX_RANK>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Format {
    /// The zero descriptor, which stands for an absent tensor.
    #[default]
    Undefined,
    /// The primitive chooses the layout.
    Any,
    /// Strides around dense inner blocks.
    Blocked,
    /// One element that its memory object holds by value.
    HostScalar,
    Sparse(Sparse),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// Buffers: values, column indices, row pointers.
    Csr,
    /// Buffers: values, then the indices along each axis.
    Coo,
    /// The primitive chooses the encoding.
    Packed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sparse {
    pub encoding: Encoding,
    pub nonzeros: usize,
    pub index_type: DataType,
    pub pointer_type: DataType,
}

/// A tensor's shape, element type and place in memory.
///
/// `==` compares every field; [`Self::equivalent`] and [`Self::same_layout`] overlook what moves no element.
// C callers take a pointer to any array here as one to twelve values, so the short ones come first.
// Unused entries are zero.
#[derive(Clone, Default)]
#[repr(C)]
pub struct MemoryDesc {
    /// `blocks` again, in the form that C queries point to.
    block_columns: [[usize; MAX_BLOCKS]; 2],
    blocks: [(usize, usize); MAX_BLOCKS],
    pub(super) dims: [usize; MAX_RANK],
    pub(super) padded_dims: [usize; MAX_RANK],
    pub(super) strides: [usize; MAX_RANK],
    pub(super) offset: usize,
    pub(super) format: Format,
    rank: u8,
    block_count: u8,
    data_type: DataType,
}

/// The product of two sizes within [`MAX_ELEMENTS`]; it is a run-time value if either is.
fn multiply(left: usize, right: usize) -> Result<usize> {
    if left == RUNTIME || right == RUNTIME {
        return Ok(RUNTIME);
    }
    let product = left.checked_mul(right).filter(|&product| product <= MAX_ELEMENTS);
    product.ok_or_else(|| invalid!("a dimension or stride is negative, or the tensor spans over 2^56 elements"))
}

/// Refuses sizes whose known, non-zero members multiply to more than [`MAX_ELEMENTS`].
fn check_volume(sizes: &[usize]) -> Result<()> {
    sizes.iter().filter(|&&size| size != RUNTIME).try_fold(1, |volume, &size| multiply(volume, size.max(1))).map(drop)
}

pub(super) fn is_permutation(axes: &[usize], rank: usize) -> bool {
    axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis))
}

impl MemoryDesc {
    /// The descriptor of an absent tensor.
    pub const ZERO: Self = Self {
        block_columns: [[0; MAX_BLOCKS]; 2],
        blocks: [(0, 0); MAX_BLOCKS],
        dims: [0; MAX_RANK],
        padded_dims: [0; MAX_RANK],
        strides: [0; MAX_RANK],
        offset: 0,
        format: Format::Undefined,
        rank: 0,
        block_count: 0,
        data_type: DataType::Undefined,
    };

    /// A descriptor with a shape and no strides yet. Without axes it is the zero descriptor.
    pub(super) fn shaped(dims: &[usize], data_type: DataType, format: Format) -> Result<Self> {
        let rank = dims.len();
        if rank == 0 {
            return Ok(Self::ZERO);
        }
        ensure!(rank <= MAX_RANK, "{rank} axes are more than {MAX_RANK}");
        ensure!(data_type != DataType::Undefined, "the data type is undefined");
        check_volume(dims)?;
        let mut desc = Self { rank: rank as u8, data_type, format, ..Self::ZERO };
        desc.dims[..rank].copy_from_slice(dims);
        desc.padded_dims = desc.dims;
        Ok(desc)
    }

    /// Sets the inner blocks and pads each axis to a whole number of them.
    pub(super) fn set_blocks(&mut self, blocks: &[(usize, usize)]) -> Result<()> {
        ensure!(blocks.len() <= MAX_BLOCKS, "more than {MAX_BLOCKS} inner blocks");
        for (index, &(axis, size)) in blocks.iter().enumerate() {
            ensure!(axis < self.rank() && (1..=MAX_ELEMENTS).contains(&size), "no block of {size} on axis {axis}");
            self.blocks[index] = (axis, size);
            (self.block_columns[0][index], self.block_columns[1][index]) = (axis, size);
        }
        self.block_count = blocks.len() as u8;
        check_volume(self.block_columns().1)?;
        for &(axis, _) in blocks {
            if self.dims[axis] != RUNTIME {
                self.padded_dims[axis] = self.dims[axis].next_multiple_of(self.block(axis));
            }
        }
        check_volume(self.padded_dims())
    }

    /// Refuses strides and offsets that reach past [`MAX_ELEMENTS`].
    pub(super) fn checked(self) -> Result<Self> {
        for (axis, &stride) in self.strides().iter().enumerate() {
            multiply(stride, 1)?;
            multiply(stride, self.outer_extent(axis))?;
        }
        ensure!(self.has_runtime_values() || self.offset + self.reach() <= MAX_ELEMENTS, "over 2^56 elements spanned");
        Ok(self)
    }

    /// A tensor whose layout the primitive chooses.
    pub fn any(dims: &[usize], data_type: DataType) -> Result<Self> {
        ensure!(!dims.contains(&RUNTIME), "a tensor with run-time dimensions needs a layout");
        Self::shaped(dims, data_type, Format::Any)
    }

    /// A dense layout: the axes in `outer_order`, outermost first, around `blocks` of (axis, size), outermost first.
    pub fn with_order(
        dims: &[usize],
        data_type: DataType,
        outer_order: &[usize],
        blocks: &[(usize, usize)],
    ) -> Result<Self> {
        let mut desc = Self::shaped(dims, data_type, Format::Blocked)?;
        ensure!(is_permutation(outer_order, dims.len()), "the layout does not name each of {} axes once", dims.len());
        desc.set_blocks(blocks)?;
        let mut stride = desc.block_elements();
        for &axis in outer_order.iter().rev() {
            desc.strides[axis] = stride;
            stride = multiply(stride, desc.outer_extent(axis).max(1))?;
        }
        Ok(desc)
    }

    /// Row-major.
    pub fn plain(dims: &[usize], data_type: DataType) -> Result<Self> {
        Self::with_order(dims, data_type, &(0..dims.len()).take(MAX_RANK).collect::<Dims>(), &[])
    }

    /// Row-major but for axis 1, which is innermost.
    pub fn channels_last(dims: &[usize], data_type: DataType) -> Result<Self> {
        let mut order: Dims = (0..dims.len()).take(MAX_RANK).collect();
        if let Some(rest @ [_, ..]) = order.get_mut(1..) {
            rest.rotate_left(1);
        }
        Self::with_order(dims, data_type, &order, &[])
    }

    /// Strides are in elements; `None` is row-major. Elements may coincide only through a stride of zero.
    pub fn with_strides(dims: &[usize], data_type: DataType, strides: Option<&[usize]>) -> Result<Self> {
        strides
            .map_or_else(|| Self::plain(dims, data_type), |strides| Self::with_layout(dims, data_type, strides, &[], 0))
    }

    /// Any layout, from the values of [`Self::strides`], [`Self::blocks`] and [`Self::offset`].
    pub fn with_layout(
        dims: &[usize],
        data_type: DataType,
        strides: &[usize],
        blocks: &[(usize, usize)],
        offset: usize,
    ) -> Result<Self> {
        let mut desc = Self::shaped(dims, data_type, Format::Blocked)?;
        ensure!(strides.len() == dims.len(), "{} strides for {} axes", strides.len(), dims.len());
        ensure!(offset <= if desc.is_zero() { 0 } else { MAX_ELEMENTS }, "the offset is out of range");
        desc.strides[..dims.len()].copy_from_slice(strides);
        desc.offset = offset;
        desc.set_blocks(blocks)?;
        let desc = desc.checked()?;
        let nested = desc.has_runtime_values() || desc.is_empty() || desc.axes_nest();
        ensure!(nested, "strides {strides:?} make the axes of {dims:?} overlap");
        Ok(desc)
    }

    pub fn host_scalar(data_type: DataType) -> Result<Self> {
        Ok(Self { format: Format::HostScalar, ..Self::plain(&[1], data_type)? })
    }

    pub fn sparse(dims: &[usize], data_type: DataType, sparse: Sparse) -> Result<Self> {
        ensure!(!dims.contains(&RUNTIME), "a sparse tensor has no run-time dimensions");
        ensure!(sparse.nonzeros <= MAX_ELEMENTS, "the count of non-zero elements is out of range");
        crate::ensure_served!(sparse.encoding == Encoding::Packed || dims.len() <= 2, "sparse tensors have two axes");
        Self::shaped(dims, data_type, Format::Sparse(sparse))
    }

    /// This shape and type, dense, in the axis order and blocks of `other`. Row-major if `other` has no layout.
    pub fn like(&self, other: &Self) -> Result<Self> {
        if other.is_strided() {
            Self::with_order(self.dims(), self.data_type, &other.order(), other.blocks())
        } else {
            Self::plain(self.dims(), self.data_type)
        }
    }

    /// This tensor, row-major if it was `any`.
    pub fn or_plain(&self) -> Result<Self> {
        if self.is_any() { Self::plain(self.dims(), self.data_type) } else { Ok(self.clone()) }
    }

    /// The same layout, counted in elements of another type.
    pub fn with_type(&self, data_type: DataType) -> Self {
        if self.is_zero() { Self::ZERO } else { Self { data_type, ..self.clone() } }
    }

    /// The same tensor in a buffer that starts at its first element.
    pub fn without_offset(&self) -> Self {
        Self { offset: 0, ..self.clone() }
    }

    pub fn rank(&self) -> usize {
        self.rank.into()
    }

    pub fn dims(&self) -> &[usize] {
        &self.dims[..self.rank()]
    }

    /// The dimensions, rounded up to whole blocks.
    pub fn padded_dims(&self) -> &[usize] {
        &self.padded_dims[..self.rank()]
    }

    /// Elements from one block to the next along each axis; zeros where there is no layout.
    pub fn strides(&self) -> &[usize] {
        &self.strides[..self.rank()]
    }

    /// The inner blocks as (axis, size), outermost first.
    pub fn blocks(&self) -> &[(usize, usize)] {
        &self.blocks[..self.block_count.into()]
    }

    /// The axes and the sizes of [`Self::blocks`].
    pub fn block_columns(&self) -> (&[usize], &[usize]) {
        let count = self.block_count.into();
        (&self.block_columns[0][..count], &self.block_columns[1][..count])
    }

    /// Elements from the start of the buffer to the first element.
    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    pub fn format(&self) -> Format {
        self.format
    }
}

impl PartialEq for MemoryDesc {
    /// Every execution compares each of its tensors, so this compares whole arrays, without branches or calls.
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let differ = |left: &[usize], right: &[usize]| left.iter().zip(right).fold(0, |bits, (a, b)| bits | (a ^ b));
        let header = |desc: &Self| (desc.data_type, desc.rank, desc.block_count, desc.offset);
        header(self) == header(other)
            && self.format == other.format
            && differ(&self.dims, &other.dims) | differ(&self.strides, &other.strides) == 0
            && (self.block_count == 0
                || differ(self.block_columns.as_flattened(), other.block_columns.as_flattened()) == 0)
    }
}

impl Eq for MemoryDesc {}

impl Hash for MemoryDesc {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.data_type, self.format, self.offset, self.dims(), self.strides(), self.blocks()).hash(state);
    }
}

impl std::fmt::Debug for MemoryDesc {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:?} {:?} {}", self.data_type, self.dims(), self.tag())?;
        if self.is_strided() && (!self.is_dense() || self.offset != 0) {
            write!(formatter, " strides {:?} offset {}", self.strides(), self.offset)?;
        }
        Ok(())
    }
}
