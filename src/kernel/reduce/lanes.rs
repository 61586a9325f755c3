//! One vector's worth of a formula: of elements in a sweep, or of rows between sweeps.

use std::cell::RefCell;

use super::shape::LINE;
use super::walk::Walk;
use super::{Extra, Fold, Tile, Value};
use crate::jit::{Address, Asm, Bits, Operand, Relation, Source, Vector};
use crate::kernel::epilogue::Epilogue;
use crate::memory::DataType;

/// What a rehearsal finds that a body touches.
#[derive(Default)]
pub struct Uses {
    pub tensors: Vec<usize>,
    pub stored: Vec<usize>,
    pub values: Vec<Value>,
}

fn note<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

/// The lanes past `count` hold junk, which is neither stored nor folded.
pub struct Lanes<'l, 'a> {
    pub(super) tile: &'l Tile<'a>,
    pub(super) walk: &'l Walk<'a>,
    pub(super) uses: &'l RefCell<Uses>,
    pub(super) is_sweep: bool,
    /// Lanes from the cursors to the first of these.
    pub(super) first: usize,
    pub(super) count: usize,
    pub(super) values: &'l dyn Fn(Value) -> Source,
    pub(super) folds: &'l [Fold],
    pub(super) totals: &'l RefCell<Vec<Vector<'a>>>,
}

impl<'a> Lanes<'_, 'a> {
    pub fn asm(&self) -> &'a Asm {
        self.tile.asm
    }

    /// Uses a tensor's type and the address of each lane.
    fn locate<T>(&self, tensor: usize, body: impl FnOnce(DataType, &[Address]) -> T) -> T {
        note(&mut self.uses.borrow_mut().tensors, tensor);
        let shape = self.tile.shape;
        let (data_type, stride, is_padded) = match self.is_sweep {
            true if shape.transposed.contains(&tensor) => (DataType::F32, 1, true),
            true => (shape.types[tensor], shape.lane_strides[tensor], tensor == shape.extra(Extra::Stash)),
            false => (shape.types[tensor], shape.rows.strides[tensor], false),
        };
        let count = if is_padded { self.asm().lanes() } else { self.count };
        self.walk.at(tensor, |start| {
            let address = |lane: usize| start.offset(lane as isize * stride * data_type.size() as isize);
            let lanes: arrayvec::ArrayVec<_, 16> = (self.first..self.first + count).map(address).collect();
            body(data_type, &lanes)
        })
    }

    pub fn load(&self, tensor: usize) -> Vector<'a> {
        self.locate(tensor, |data_type, lanes| self.asm().gather(data_type, lanes))
    }

    /// As [`Self::load`], leaving the values in `later`, which is from [`Tile::reread`].
    pub fn load_for(&self, tensor: usize, later: usize) -> Vector<'a> {
        let value = self.load(tensor);
        if later != tensor {
            self.write(later, |_, lanes| value.save(lanes[0]));
        }
        value
    }

    /// For a tensor of integers whose rows are longer than two vectors.
    pub fn load_integers(&self, tensor: usize) -> Vector<'a> {
        self.locate(tensor, |data_type, lanes| self.asm().gather_integers(data_type, lanes))
    }

    fn write(&self, tensor: usize, scatter: impl FnOnce(DataType, &[Address])) {
        note(&mut self.uses.borrow_mut().stored, tensor);
        let write = || self.locate(tensor, scatter);
        // All the slices of a row work out its results, and the first writes them in the last stage.
        match self.tile.stage.filter(|_| !self.is_sweep) {
            None => write(),
            Some(stage) if stage < self.tile.shape.outline.folds => {}
            Some(_) => self.asm().when(self.tile.base(Extra::Slice), Relation::Equal, 0, write),
        }
    }

    /// Does nothing if the tensor is absent.
    pub fn store(&self, tensor: usize, value: Vector<'a>) {
        if self.tile.streamed.get() == Some(tensor) && self.count == self.asm().lanes() {
            self.write(tensor, |_, lanes| value.stream(lanes[0]));
        } else if self.tile.has(tensor) {
            self.write(tensor, |data_type, lanes| value.scatter(data_type, lanes));
        }
    }

    pub fn store_integers(&self, tensor: usize, value: Vector<'a>) {
        self.write(tensor, |data_type, lanes| value.scatter_integers(data_type, lanes));
    }

    /// Fetches what later sweeps would wait for. It belongs in the slowest sweep.
    pub fn look_ahead(&self) {
        let shape = self.tile.shape;
        for &tensor in &shape.prefetched {
            let size = shape.types[tensor].size();
            let ahead = if shape.outline.outputs.contains(&tensor) { 0 } else { shape.tile_strides[tensor] };
            if (self.first * size).is_multiple_of(4 * LINE) {
                self.locate(tensor, |_, lanes| self.asm().prefetch(lanes[0].offset(ahead * size as isize)));
            }
        }
    }

    /// Applies an epilogue, whose operands follow the formula's own tensors.
    pub fn finish(&self, epilogue: &Epilogue, value: Vector<'a>) -> Vector<'a> {
        epilogue.apply(value, &|operand| self.load(self.tile.shape.outline.own_tensors + operand))
    }

    /// For each lane, its row's value.
    pub fn get(&self, value: Value) -> Source {
        note(&mut self.uses.borrow_mut().values, value);
        (self.values)(value)
    }

    /// As [`Self::get`], in a new register.
    pub fn vector(&self, value: Value) -> Vector<'a> {
        self.asm().vector(self.get(value))
    }

    /// Whether there is junk in lanes that count towards some row.
    fn is_ragged(&self) -> bool {
        self.count < self.asm().lanes() && self.tile.shape.folds_lanes()
    }

    /// Combines `value` into the result at `index` of [`Tile::fold`].
    pub fn fold(&self, index: usize, value: impl Operand) {
        let (asm, fold) = (self.asm(), self.folds[index]);
        let mut totals = self.totals.borrow_mut();
        let total = totals.remove(index);
        let total = match fold.identity() {
            _ if !self.is_ragged() => fold.apply(total, value),
            Bits(0) => fold.apply(total, asm.vector(asm.first_lanes_mask(self.count)) & value),
            identity => fold.apply(total, asm.vector(value).first_lanes(self.count, identity)),
        };
        totals.insert(index, total);
    }

    pub fn add_square(&self, index: usize, value: Vector<'a>) {
        self.add_product(index, &value, &value);
    }

    /// As [`Self::fold`], of a product into a sum.
    pub fn add_product(&self, index: usize, left: &Vector<'a>, right: impl Operand) {
        let total = &self.totals.borrow()[index];
        if self.is_ragged() {
            return total.accumulate((left * right) & self.asm().first_lanes_mask(self.count));
        }
        total.add_product(left, right);
    }
}
