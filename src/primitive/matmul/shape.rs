//! A product reduced to sizes and strides.

use crate::kernel::epilogue::{Epilogue, Step};
use crate::kernel::map::{Loop, merged};
use crate::memory::{DataType, Dims};
use crate::primitive::nest::{Indexing, View};
use crate::primitive::{Execution, Slot};

pub const ROWS: usize = 0;
pub const COLUMNS: usize = 1;
pub const DEPTH: usize = 2;
/// A row, a column and a depth.
pub type Position = [usize; 3];

/// Where an index along one axis leads, in elements: `outer` for each block and `inner` within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub block: usize,
    pub inner: usize,
    pub outer: usize,
}

impl Axis {
    pub const FIXED: Self = Self::even(0);
    pub const ADJACENT: Self = Self::even(1);

    pub const fn even(stride: usize) -> Self {
        Self { block: 1, inner: 0, outer: stride }
    }

    pub const fn blocked(block: usize, inner: usize, outer: usize) -> Self {
        if block == 1 { Self::even(outer) } else { Self { block, inner, outer } }
    }

    #[inline]
    pub fn offset(self, index: usize) -> usize {
        if self.block == 1 {
            index * self.outer
        } else {
            index / self.block * self.outer + index % self.block * self.inner
        }
    }
}

/// A tensor along the axes of the product.
#[derive(Clone, Debug)]
pub struct Matrix {
    pub slot: Slot,
    pub data_type: DataType,
    pub axes: [Axis; 3],
    /// Elements, for each of [`Shape::batch`].
    pub batch: Dims,
}

impl Matrix {
    /// `last` names the tensor's last two axes, which alone may have a block, one each.
    pub fn new(view: &View, last: [usize; 2]) -> Self {
        let desc = &view.tensor.desc;
        let axis = |axis: usize| match (view.axes[axis], &desc.pieces(axis)[..]) {
            (_, &[(_, outer), (block, inner)]) => Axis::blocked(block, inner, outer),
            (Indexing::Broadcast, _) => Axis::FIXED,
            (Indexing::Grouped(size), _) => Axis::blocked(size, 0, desc.strides()[axis]),
            _ => Axis::even(desc.strides()[axis]),
        };
        let (mut axes, first) = ([Axis::FIXED; 3], desc.rank() - 2);
        (axes[last[0]], axes[last[1]]) = (axis(first), axis(first + 1));
        Self {
            slot: view.tensor.slot,
            data_type: desc.data_type(),
            axes,
            batch: (0..first).map(|each| axis(each).outer).collect(),
        }
    }

    #[inline]
    pub fn bytes_to(&self, position: Position) -> usize {
        let elements: usize = (0..3).map(|axis| self.axes[axis].offset(position[axis])).sum();
        self.data_type.bytes(elements)
    }

    /// Bytes to `index` along one axis.
    pub fn bytes_along(&self, axis: usize, index: usize) -> usize {
        self.data_type.bytes(self.axes[axis].offset(index))
    }

    #[inline]
    pub fn address(&self, run: &Execution, batch: &[usize], position: Position) -> *mut u8 {
        let start: usize = batch.iter().zip(&self.batch).map(|(index, stride)| index * stride).sum();
        run.pointer(self.slot).wrapping_add(self.data_type.bytes(start) + self.bytes_to(position))
    }
}

/// One side of the product: `(values - zero_points) * scales`.
#[derive(Clone, Debug)]
pub struct Factor<T = Matrix> {
    pub values: T,
    pub zero_points: Option<T>,
    /// Only those that vary along the depth: the epilogue has the others.
    pub scales: Option<T>,
}

impl<T> Factor<T> {
    pub fn of(values: T) -> Self {
        Self { values, zero_points: None, scales: None }
    }

    pub fn map<U>(&self, convert: impl Fn(&T) -> U) -> Factor<U> {
        let [zero_points, scales] = [&self.zero_points, &self.scales].map(|array| array.as_ref().map(&convert));
        Factor { values: convert(&self.values), zero_points, scales }
    }

    pub fn tensors(&self) -> impl Iterator<Item = &T> {
        std::iter::once(&self.values).chain(self.arrays())
    }

    pub fn arrays(&self) -> impl Iterator<Item = &T> {
        self.zero_points.iter().chain(&self.scales)
    }

    pub fn tensors_mut(&mut self) -> impl Iterator<Item = &mut T> {
        std::iter::once(&mut self.values).chain(&mut self.zero_points).chain(&mut self.scales)
    }

    pub fn is_quantized(&self) -> bool {
        self.arrays().next().is_some()
    }

    /// Turns the values into what they stand for, given the arrays as operands.
    pub fn epilogue(&self) -> Epilogue {
        use crate::memory::BinaryAlgorithm::{Multiply, Subtract};
        let steps = self.zero_points.iter().map(|_| Subtract).chain(self.scales.iter().map(|_| Multiply));
        Epilogue(steps.enumerate().map(|(operand, step)| Step::Binary(step, operand)).collect())
    }
}

impl Factor {
    /// The sizes that blocks, groups and `pack` cut the depth into, rising, if each divides the next and the whole.
    pub fn depth_levels(&self, pack: usize, depth: usize) -> Option<Vec<usize>> {
        let mut levels: Vec<usize> = self.tensors().map(|matrix| matrix.axes[DEPTH].block).chain([1, pack]).collect();
        if self.values.data_type.bits() < 8 && self.values.axes[DEPTH] == Axis::ADJACENT {
            // Halves of bytes are only ever moved in runs of an even length that is in the code.
            let least = levels.iter().copied().filter(|&level| level > pack).min();
            levels.push(least.map_or(1 << depth.trailing_zeros().clamp(1, 5), |least| least + least % 2));
        }
        levels.sort_unstable();
        levels.dedup();
        let nests =
            levels.iter().zip(levels.iter().skip(1).chain([&depth])).all(|(&level, next)| next.is_multiple_of(level));
        // A stager can take the ragged end of plain values apart.
        let is_plain = !self.is_quantized() && self.values.axes[DEPTH].block == 1 && self.values.data_type.bits() >= 8;
        (nests || is_plain).then_some(levels)
    }
}

#[derive(Clone, Debug)]
pub struct Shape {
    pub batch: Dims,
    pub sizes: Position,
    pub left: Factor,
    pub right: Factor,
    /// The output, and then the epilogue's operands.
    pub streams: Vec<Matrix>,
    pub epilogue: Epilogue,
    /// Sums are s32, and exact.
    pub is_integer: bool,
}

impl Shape {
    fn matrices_mut(&mut self) -> impl Iterator<Item = &mut Matrix> {
        self.right.tensors_mut().chain(self.left.tensors_mut()).chain(&mut self.streams)
    }

    /// Joins batch axes, and takes for the rows the longest axis along which the right factor stays the same.
    pub fn simplified(mut self) -> Self {
        let extents: Vec<usize> = self.batch.iter().copied().chain([self.sizes[ROWS]]).collect();
        let mut loops: Vec<Loop> =
            extents.iter().map(|&extent| Loop { extent: Some(extent), strides: Vec::new() }).collect();
        for matrix in self.matrices_mut() {
            let strides = matrix.batch.iter().chain([&matrix.axes[ROWS].outer]);
            loops.iter_mut().zip(strides).for_each(|(each, &stride)| each.strides.push(stride as isize));
        }
        let (mut loops, on_right) = (merged(loops), self.right.tensors().count());
        let can_be_rows = |&index: &usize| loops[index].strides[..on_right].iter().all(|&stride| stride == 0);
        let rows = (0..loops.len()).filter(can_be_rows).max_by_key(|&index| loops[index].extent);
        let rows = rows.map(|index| loops.remove(index));
        for (index, matrix) in self.matrices_mut().enumerate() {
            matrix.axes[ROWS] = Axis::even(rows.as_ref().map_or(0, |rows| rows.strides[index] as usize));
            matrix.batch = loops.iter().map(|each| each.strides[index] as usize).collect();
        }
        self.sizes[ROWS] = rows.and_then(|rows| rows.extent).unwrap_or(1);
        self.batch = loops.iter().filter_map(|each| each.extent).collect();
        // An axis of one element is as adjacent as any.
        for (values, outer) in [(&mut self.left.values, ROWS), (&mut self.right.values, COLUMNS)] {
            for axis in [outer, DEPTH].into_iter().filter(|&axis| self.sizes[axis] == 1) {
                if values.axes[axis].block == 1 {
                    values.axes[axis] = Axis::ADJACENT;
                }
            }
        }
        self
    }

    /// The same product with rows and columns exchanged, if the right factor can be a left one.
    pub fn transposed(&self) -> Option<Self> {
        let values = &self.right.values;
        if values.axes.iter().any(|axis| axis.block > 1) || values.data_type.bits() < 8 {
            return None;
        }
        let mut shape = Self { left: self.right.clone(), right: self.left.clone(), ..self.clone() };
        shape.sizes.swap(ROWS, COLUMNS);
        shape.matrices_mut().for_each(|matrix| matrix.axes.swap(ROWS, COLUMNS));
        Some(shape)
    }

    /// Whether the output lies transposed, so that a tile's rows are written together.
    pub fn rows_adjoin(&self) -> bool {
        let output = &self.streams[0];
        output.axes[ROWS] == Axis::ADJACENT && output.axes[COLUMNS].outer > 1 && output.data_type.bits() >= 8
    }

    pub fn batches(&self) -> usize {
        self.batch.iter().product()
    }

    /// Moves a position in the batch on by `count` matrices, no further than the end of the last axis.
    #[inline]
    pub fn advance(&self, position: &mut [usize], mut count: usize) {
        for (index, &extent) in position.iter_mut().zip(&self.batch).rev() {
            (*index, count) = if *index + count == extent { (0, 1) } else { (*index + count, 0) };
        }
    }

    /// The index along each batch axis.
    #[inline]
    pub fn batch_position(&self, mut batch: usize) -> Dims {
        let mut position: Dims = self.batch.iter().copied().collect();
        for index in position.iter_mut().rev() {
            (*index, batch) = (batch % *index, batch / *index);
        }
        position
    }
}
