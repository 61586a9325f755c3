//! Moves values between a tile's rows and the arrays on the stack that a sweep reads and writes.

use super::shape::QUARTER;
use super::{Fold, Tile, Value};
use crate::jit::{Address, Vector};
use crate::memory::DataType::F32;

impl<'a> Tile<'a> {
    /// Floats from one column of a transposed tensor to the next.
    pub(super) fn buffer_stride(&self) -> usize {
        self.shape.rows.extent.next_multiple_of(self.asm.isa().lanes())
    }

    pub(super) fn buffer(&self, tensor: usize, is_input: bool) -> Address {
        let known = self.turned.borrow().iter().find(|entry| entry.0 == tensor).map(|entry| entry.1);
        known.unwrap_or_else(|| {
            let buffer = self.array(self.count() * self.buffer_stride());
            self.turned.borrow_mut().push((tensor, buffer));
            if is_input {
                self.transpose(tensor, buffer, true);
            }
            buffer
        })
    }

    /// Copies between a tensor's short rows and a buffer that has their columns.
    pub(super) fn transpose(&self, tensor: usize, buffer: Address, is_input: bool) {
        let (asm, data_type, walk) = (self.asm, self.data_type(tensor), self.walk([tensor]));
        let stride = self.shape.rows.strides[tensor] as usize;
        self.along_rows(&walk, &|count| {
            for first in (0..self.count()).step_by(QUARTER) {
                let columns = first..self.count().min(first + QUARTER);
                let places = columns.map(|column| walk.in_array(buffer + 4 * column * self.buffer_stride(), 1));
                walk.at(tensor, |start| {
                    let rows: Vec<_> = (0..count).map(|row| start + data_type.bytes(row * stride + first)).collect();
                    if is_input {
                        let columns = asm.load_transposed(data_type, &rows, places.len(), true);
                        columns.iter().zip(places).for_each(|(column, place)| column.save(place));
                    } else {
                        asm.store_transposed(data_type, &rows, places.map(|place| asm.vector(place)).collect(), true);
                    }
                });
            }
        });
    }

    /// An array that has each row's value in all of the row's lanes.
    pub(super) fn spread(&self, Value(rows): Value) -> Address {
        let (asm, shape, line) = (self.asm, self.shape, self.array(self.shape.line()));
        let (count, width) = (shape.rows.extent, shape.width());
        // What a store overruns, the next one overwrites.
        if width == 1 {
            for copy in (0..shape.copies()).map(|copy| line + 4 * copy * count) {
                (0..count).step_by(asm.lanes()).for_each(|row| asm.vector(rows + 4 * row).save(copy + 4 * row));
            }
            return line;
        }
        let (from, to) = (asm.pointer(rows), asm.pointer(line));
        asm.repeat(count, || {
            let value = asm.broadcast(F32, from.at(0));
            (0..width).step_by(asm.lanes()).for_each(|lane| value.save(to.at(4 * lane)));
            asm.advance(&from, 4);
            asm.advance(&to, 4 * width);
        });
        line
    }

    /// The reverse of [`Self::spread`]: folds each row's lanes.
    pub(super) fn collect(&self, fold: Fold, line: Address, result: Value) {
        let (asm, shape, walk) = (self.asm, self.shape, self.walk([]));
        let (start, width) = (asm.pointer(line), shape.width());
        let join = |total: Vector<'a>, value: Vector<'a>| fold.apply(total, value);
        self.along_rows(&walk, &|count| {
            let columns = |first: usize| {
                let rows: Vec<_> = (0..count).map(|row| start.at(4 * (row * width + first))).collect();
                asm.load_transposed(F32, &rows, QUARTER.min(width - first), false)
            };
            let total = match width {
                1 => (0..shape.copies()).map(|copy| asm.vector(start.at(4 * copy * shape.rows.extent))).reduce(join),
                _ => (0..width).step_by(QUARTER).flat_map(columns).reduce(join),
            };
            total.inspect(|total| total.save(walk.in_array(result.0, 1)));
            asm.advance(&start, 4 * width * count);
        });
    }
}
