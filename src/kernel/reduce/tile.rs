//! The rows that a formula works on at one time, and the arithmetic between its sweeps.

use std::cell::{Cell, RefCell};

use super::lanes::Uses;
use super::shape::Arrangement;
use super::walk::{Strides, Walk};
use super::{Extra, Fold, Lanes, MOST_FOLDS, Shape};
use crate::jit::{Address, Asm, Source, Vector};
use crate::memory::DataType;

/// An f32 for each row of the tile, on the stack.
#[derive(Clone, Copy, PartialEq)]
pub struct Value(pub(super) Address);

pub struct Tile<'a> {
    pub(super) asm: &'a Asm,
    pub(super) shape: &'a Shape,
    /// For rows in slices, the one sweep that this kernel makes. It finds the results of earlier ones in the partials.
    pub(super) stage: Option<usize>,
    /// The words that point to the tile in each tensor.
    pub(super) bases: Vec<Address>,
    /// The transposed tensors that are on the stack.
    pub(super) turned: RefCell<Vec<(usize, Address)>>,
    /// The tensor that the code being emitted writes past the caches.
    pub(super) streamed: Cell<Option<usize>>,
    /// Calls of [`Self::fold`] so far.
    folded: Cell<usize>,
}

impl<'a> Tile<'a> {
    /// Emits the loop over tiles.
    pub(super) fn each(asm: &'a Asm, shape: &'a Shape, stage: Option<usize>, formula: impl FnOnce(&Self)) {
        let moves = |tensor: usize| shape.tile_strides[tensor] != 0;
        let base =
            |tensor| if moves(tensor) { asm.variable(asm.argument(1 + tensor)) } else { asm.argument(1 + tensor) };
        let bases = (0..shape.types.len()).map(base).collect();
        let tile = Self {
            asm,
            shape,
            stage,
            bases,
            turned: RefCell::default(),
            streamed: Cell::new(None),
            folded: Cell::new(0),
        };
        asm.count_down(asm.variable(asm.argument(0)), || {
            formula(&tile);
            for (tensor, &base) in tile.bases.iter().enumerate() {
                asm.advance(base, shape.tile_strides[tensor] * shape.types[tensor].size() as isize);
            }
        });
        shape.streamed.inspect(|_| asm.fence());
    }

    pub(super) fn base(&self, extra: Extra) -> Address {
        self.bases[self.shape.extra(extra)]
    }

    /// Elements in a row.
    pub fn count(&self) -> usize {
        self.shape.count
    }

    pub fn data_type(&self, tensor: usize) -> DataType {
        self.shape.types[tensor]
    }

    pub fn has(&self, tensor: usize) -> bool {
        self.data_type(tensor) != DataType::Undefined
    }

    /// Whether a tensor has one value for each row, to be read in [`Self::each_row`].
    pub fn is_constant(&self, tensor: usize) -> bool {
        let is_packed = matches!(self.shape.arrangement, Arrangement::Across { width: 2.., .. });
        self.shape.reduced.iter().all(|axis| axis.strides[tensor] == 0)
            && !(is_packed && self.shape.lane_strides[tensor] != 0)
    }

    /// Where to read a tensor after a first sweep has used [`Lanes::load_for`]: the stash, if that costs less.
    pub fn reread(&self, tensor: usize) -> usize {
        let is_near = matches!(self.shape.arrangement, Arrangement::Along { outer: 0 });
        let is_plain = self.data_type(tensor) == DataType::F32 && self.shape.lane_strides[tensor] == 1;
        self.stash().filter(|_| !(is_near && is_plain || self.shape.transposed.contains(&tensor))).unwrap_or(tensor)
    }

    /// A tensor in which one sweep can leave its elements for the next, if the cache has room for it.
    pub fn stash(&self) -> Option<usize> {
        Some(self.shape.extra(Extra::Stash)).filter(|&stash| self.has(stash))
    }

    /// Stack memory for so many floats, which whole vectors may overrun.
    pub(super) fn array(&self, floats: usize) -> Address {
        self.asm.stack(4 * (floats + self.asm.isa().lanes()))
    }

    pub(super) fn new_value(&self) -> Value {
        Value(self.array(self.shape.rows.extent))
    }

    /// Starts at the tile in these tensors.
    pub(super) fn walk(&self, tensors: impl IntoIterator<Item = usize>) -> Walk<'a> {
        let mut walk = Walk::new(self.asm);
        for tensor in tensors {
            walk.add(tensor, self.asm.scalar(self.bases[tensor]), self.data_type(tensor).size());
        }
        walk
    }

    /// Emits `body` for each vector of rows, telling it their number.
    pub(super) fn along_rows(&self, walk: &Walk, body: &dyn Fn(usize)) {
        let (asm, rows) = (self.asm, &self.shape.rows);
        let is_along = matches!(self.shape.arrangement, Arrangement::Along { .. });
        let lanes = asm.isa().lanes();
        walk.along(Strides(&rows.strides, 1), rows.extent, lanes, &|count| {
            asm.narrowed(if is_along { count } else { lanes }, || body(count));
        });
    }

    fn is_past_stage(&self) -> bool {
        self.stage.is_some_and(|stage| self.folded.get() > stage)
    }

    /// Computes values for each row, from earlier ones and from tensors that are constant along the rows.
    pub fn each_row<const N: usize>(&self, body: impl Fn(&Lanes<'_, 'a>) -> [Vector<'a>; N]) -> [Value; N] {
        let results = [(); N].map(|()| self.new_value());
        self.rows_into(&results, &|lanes| body(lanes).into());
        results
    }

    /// Writes a value to a tensor that is constant along the rows, unless that is absent.
    pub fn store(&self, tensor: usize, value: Value) {
        self.each_row(|row| {
            row.store(tensor, row.vector(value));
            []
        });
    }

    fn rows_into(&self, results: &[Value], body: &dyn Fn(&Lanes<'_, 'a>) -> Vec<Vector<'a>>) {
        if self.is_past_stage() {
            return;
        }
        let uses = RefCell::<Uses>::default();
        let emit = |walk: &Walk<'a>, count| {
            let values = |Value(array)| Source::Memory(walk.in_array(array, 1));
            let (tile, uses, totals) = (self, &uses, &RefCell::default());
            let lanes =
                Lanes { tile, walk, uses, is_sweep: false, first: 0, count, values: &values, folds: &[], totals };
            body(&lanes).iter().zip(results).for_each(|(vector, result)| vector.save(walk.in_array(result.0, 1)));
        };
        self.asm.rehearse(|| emit(&self.walk([]), 1));
        let walk = self.walk(uses.take().tensors);
        self.along_rows(&walk, &|count| emit(&walk, count));
    }

    /// Sweeps over every element, and gives what `body` folds for each row.
    pub fn fold<const N: usize>(&self, folds: [Fold; N], body: impl Fn(&Lanes<'_, 'a>)) -> [Value; N] {
        const { assert!(N <= MOST_FOLDS) };
        let results = [(); N].map(|()| self.new_value());
        self.fold_into(&folds, &results, &body);
        results
    }

    /// Sweeps over every element, after the last fold.
    pub fn sweep(&self, body: impl Fn(&Lanes<'_, 'a>)) {
        if !self.is_past_stage() && self.count() > 0 {
            self.emit_sweep(&[], &[], &body);
        }
    }

    fn fold_into(&self, folds: &[Fold], results: &[Value], body: &dyn Fn(&Lanes<'_, 'a>)) {
        let number = self.folded.get();
        match self.stage {
            _ if self.count() == 0 => {
                self.rows_into(results, &|_| folds.iter().map(|fold| fold.start(self.asm)).collect());
            }
            None => self.emit_sweep(folds, results, body),
            Some(stage) if number < stage => self.read_partials(folds, results),
            Some(stage) if number == stage => {
                self.emit_sweep(folds, results, body);
                self.write_partials(results);
            }
            Some(_) => {}
        }
        self.folded.set(number + 1);
    }

    /// Bytes from a slice's partials to those of one result of the current fold.
    fn partial_offset(&self, index: usize) -> usize {
        4 * self.shape.partial_floats() * (MOST_FOLDS * self.folded.get() + index)
    }

    fn write_partials(&self, results: &[Value]) {
        let own = self.shape.extra(Extra::OwnPartials);
        let walk = self.walk([own]);
        self.along_rows(&walk, &|_| {
            for (index, result) in results.iter().enumerate() {
                let vector = self.asm.vector(walk.in_array(result.0, 1));
                walk.at(own, |partials| vector.save(partials + self.partial_offset(index)));
            }
        });
    }

    fn read_partials(&self, folds: &[Fold], results: &[Value]) {
        let (asm, all) = (self.asm, self.shape.extra(Extra::Partials));
        let walk = self.walk([all]);
        self.along_rows(&walk, &|_| {
            for (index, (fold, result)) in folds.iter().zip(results).enumerate() {
                let mut total = Some(fold.start(asm));
                let slice = walk.at(all, |partials| asm.pointer(partials + self.partial_offset(index)));
                asm.repeat(self.shape.slices.map_or(0, |slices| slices.count), || {
                    total = total.take().map(|total| fold.apply(total, slice.at(0)));
                    asm.advance(&slice, 4 * self.shape.slice_floats());
                });
                total.inspect(|total| total.save(walk.in_array(result.0, 1)));
            }
        });
    }
}
