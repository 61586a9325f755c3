//! Generates one pass over a tile's elements, in the order of memory.
//!
//! The innermost loops work on a strip: one row that lies along the vectors, or a few vectors across the rows. Its
//! totals and its rows' values stay in registers. Between strips they wait on the stack, one float for each lane of
//! the tile's line: its rows end to end.

use std::cell::RefCell;

use super::lanes::Uses;
use super::shape::Arrangement::{Across, Along};
use super::walk::{Strides, Walk};
use super::{Extra, Fold, Lanes, Shape, Tile, Value};
use crate::jit::{Address, Operand, Relation, Source, Vector};
use crate::memory::DataType::F32;

/// Steps that one of several strips takes before the next has its turn, at most. They are all read at once.
const SHORT_TURN: usize = 12;
/// Steps after which a strip's totals are set aside in any case, which keeps rounding errors small.
const LONG_TURN: usize = 512;
/// Lanes that a row along the vectors leaves its total in, and the columns of one transposition.
const QUARTER: usize = 4;

/// A loop over a reduced axis, in steps of so many elements.
type Level = (usize, usize);

impl Shape {
    /// Whether every lane of a strip counts towards some row.
    pub(super) fn folds_lanes(&self) -> bool {
        !matches!(self.arrangement, Across { copies: 1, .. })
    }

    /// Floats that an array has for each row.
    fn width(&self) -> usize {
        match self.arrangement {
            Along { .. } => QUARTER,
            Across { width, .. } => width,
        }
    }

    fn copies(&self) -> usize {
        if let Across { copies, .. } = self.arrangement { copies } else { 1 }
    }

    fn line(&self) -> usize {
        self.rows.extent * self.width() * self.copies()
    }
}

struct Sweep<'s, 'a> {
    tile: &'s Tile<'a>,
    shape: &'s Shape,
    walk: Walk<'a>,
    body: &'s dyn Fn(&Lanes<'_, 'a>),
    folds: &'s [Fold],
    /// Each fold's array.
    lines: Vec<Address>,
    /// The values that the body reads, and their arrays.
    values: Vec<(Value, Address)>,
    /// Of the reduced axes, with the transposed tensors on the stack.
    strides: Vec<Vec<isize>>,
    lane_strides: Vec<isize>,
    /// Registers that the body takes.
    temporaries: usize,
}

/// The registers of a strip: for each of its vectors the totals, and for some the values.
struct Strip<'a> {
    lanes: usize,
    totals: Vec<RefCell<Vec<Vector<'a>>>>,
    values: Vec<(Value, usize, Vector<'a>)>,
}

impl<'a> Tile<'a> {
    pub(super) fn emit_sweep(&self, folds: &[Fold], results: &[Value], body: &dyn Fn(&Lanes<'_, 'a>)) {
        let (asm, shape) = (self.asm, self.shape);
        let uses = RefCell::<Uses>::default();
        let registers = asm.rehearse(|| {
            let totals = &RefCell::new(folds.iter().map(|_| asm.undefined()).collect());
            let (walk, values) = (&self.walk([]), &|Value(array)| Source::Memory(array));
            let (tile, uses, count) = (self, &uses, asm.lanes());
            body(&Lanes { tile, walk, uses, is_sweep: true, first: 0, count, values, folds, totals });
        });
        let Uses { tensors, stored, values } = uses.take();
        let (turned, direct): (Vec<usize>, _) = tensors.iter().partition(|tensor| shape.transposed.contains(tensor));
        let buffers: Vec<_> = turned.iter().map(|&tensor| self.buffer(tensor, !stored.contains(&tensor))).collect();
        let is_spread = matches!(shape.arrangement, Across { width, copies } if width * copies > 1);
        let values = values.into_iter().map(|value| (value, if is_spread { self.spread(value) } else { value.0 }));
        let line = |result: &Value| if shape.line() == shape.rows.extent { result.0 } else { self.array(shape.line()) };
        let lines: Vec<Address> = results.iter().map(line).collect();
        let mut strides: Vec<Vec<isize>> = shape.reduced.iter().map(|axis| axis.strides.clone()).collect();
        let mut lane_strides = shape.lane_strides.clone();
        let values: Vec<_> = values.collect();
        let mut walk = self.walk(direct);
        for (&tensor, &buffer) in turned.iter().zip(&buffers) {
            (strides[0][tensor], lane_strides[tensor]) = (self.buffer_stride() as isize, 1);
            walk.add(tensor, asm.pointer(buffer), F32.size());
        }
        let temporaries = registers - folds.len();
        Sweep {
            tile: self,
            shape,
            walk,
            body,
            folds,
            lines: lines.clone(),
            values,
            strides,
            lane_strides,
            temporaries,
        }
        .emit();
        for (&tensor, &buffer) in turned.iter().zip(&buffers).filter(|(tensor, _)| stored.contains(tensor)) {
            self.transpose(tensor, buffer, false);
        }
        for ((&fold, &line), result) in folds.iter().zip(&lines).zip(results).filter(|((_, line), to)| **line != to.0) {
            self.collect(fold, line, *result);
        }
    }

    /// Floats from one column of a transposed tensor to the next.
    fn buffer_stride(&self) -> usize {
        self.shape.rows.extent.next_multiple_of(self.asm.isa().lanes())
    }

    fn buffer(&self, tensor: usize, is_input: bool) -> Address {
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
    fn transpose(&self, tensor: usize, buffer: Address, is_input: bool) {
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
    fn spread(&self, Value(rows): Value) -> Address {
        let (asm, shape, line) = (self.asm, self.shape, self.array(self.shape.line()));
        let (count, width) = (shape.rows.extent, shape.width());
        // What a store overruns, the next one overwrites.
        if width == 1 {
            for (copy, row) in
                (0..shape.copies()).flat_map(|copy| (0..count).step_by(asm.lanes()).map(move |row| (copy, row)))
            {
                asm.vector(rows + 4 * row).save(line + 4 * (copy * count + row));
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
    fn collect(&self, fold: Fold, line: Address, result: Value) {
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

impl<'a> Sweep<'_, 'a> {
    fn emit(&self) {
        let asm = self.tile.asm;
        let mut extents: Vec<usize> = self.shape.reduced.iter().map(|axis| axis.extent).collect();
        let Some(slices) = self.shape.slices else { return self.emit_for(&extents) };
        let last_length = extents[slices.axis] - (slices.count - 1) * slices.length;
        extents[slices.axis] = slices.length;
        if last_length == slices.length {
            return self.emit_for(&extents);
        }
        let (last, end) = (asm.label(), asm.label());
        asm.jump_if(self.tile.base(Extra::Slice), Relation::Equal, 4 * (slices.count - 1), last);
        self.emit_for(&extents);
        asm.jump(end);
        asm.bind(last);
        self.walk.rewind();
        extents[slices.axis] = last_length;
        self.emit_for(&extents);
        asm.bind(end);
    }

    fn strip_lanes(&self) -> usize {
        self.shape.unroll * self.tile.asm.lanes()
    }

    /// The loops around the strips and those within one, outermost first.
    fn levels(&self, extents: &[usize]) -> (Vec<Level>, Vec<Level>) {
        let (mut outside, mut inside) = (Vec::new(), Vec::new());
        let takes_turns = matches!(self.shape.arrangement, Across { .. }) && self.shape.line() > self.strip_lanes();
        let mut room = if takes_turns && self.shape.transposed.is_empty() { SHORT_TURN } else { LONG_TURN };
        for (axis, &extent) in extents.iter().enumerate().rev() {
            let step = match self.shape.arrangement {
                Along { outer } if axis < outer && self.shape.rows.extent > 1 => {
                    room = 1;
                    1
                }
                _ if axis + 1 < extents.len() => 1,
                Along { .. } if extent < 2 * self.strip_lanes() => extent,
                Along { .. } => self.strip_lanes(),
                Across { copies, .. } => copies,
            };
            let steps = extent.div_ceil(step);
            let turn = if steps <= room {
                steps
            } else {
                (room / 2 + 1..=room).rfind(|turn| steps % turn == 0).unwrap_or(room)
            };
            inside.insert(0, (axis, step));
            if turn < steps {
                outside.insert(0, (axis, turn * step));
            }
            room /= turn;
        }
        (outside, inside)
    }

    /// Emits `body` within `levels`, telling it the elements that they leave along each axis.
    fn nest(&self, levels: &[Level], extents: &[usize], body: &dyn Fn(&[usize])) {
        let Some((&(axis, step), inner)) = levels.split_first() else { return body(extents) };
        self.walk.along(Strides(&self.strides[axis], 0), extents[axis], step, &|count| {
            let mut extents = extents.to_vec();
            extents[axis] = count;
            self.nest(inner, &extents, body);
        });
    }

    fn emit_for(&self, extents: &[usize]) {
        let (asm, shape, walk) = (self.tile.asm, self.shape, &self.walk);
        let (outside, inside) = self.levels(extents);
        let resumes = !outside.is_empty();
        for (fold, &line) in self.folds.iter().zip(&self.lines).filter(|_| resumes) {
            let (identity, place) = (fold.start(asm), asm.pointer(line));
            asm.repeat(shape.line().div_ceil(asm.lanes()), || {
                identity.save(place.at(0));
                asm.advance(&place, 4 * asm.lanes());
            });
        }
        self.nest(&outside, extents, &|extents| {
            let strip = |lanes: usize| {
                let strip = self.open(lanes);
                self.nest(&inside, extents, &|extents| self.step(&strip, extents.last().copied().unwrap_or(1)));
                self.close(strip, resumes);
            };
            match shape.arrangement {
                Along { .. } => walk.along(Strides(&shape.rows.strides, 1), shape.rows.extent, 1, &|_| {
                    strip(self.strip_lanes().min(extents[extents.len() - 1]));
                }),
                Across { .. } => walk.along(Strides(&self.lane_strides, 1), shape.line(), self.strip_lanes(), &strip),
            }
        });
    }

    /// Where a vector of the current strip is in an array.
    fn place(&self, array: Address, vector: usize) -> Address {
        self.walk.in_array(array + 4 * vector * self.tile.asm.lanes(), 1)
    }

    fn open(&self, lanes: usize) -> Strip<'a> {
        let asm = self.tile.asm;
        let vectors = lanes.div_ceil(asm.lanes());
        let totals = (0..vectors).map(|_| RefCell::new(self.folds.iter().map(|fold| fold.start(asm)).collect()));
        let mut strip = Strip { lanes, totals: totals.collect(), values: Vec::new() };
        for &(value, array) in &self.values {
            if let Along { .. } = self.shape.arrangement {
                strip.values.push((value, 0, asm.broadcast(F32, self.place(array, 0))));
            } else if asm.free_vectors() > vectors + self.temporaries + 1 && self.tile.count() > 1 {
                strip.values.extend((0..vectors).map(|vector| (value, vector, asm.vector(self.place(array, vector)))));
            }
        }
        strip
    }

    /// Emits the body for `count` steps of the last reduced axis.
    fn step(&self, strip: &Strip<'a>, count: usize) {
        let (asm, shape, width) = (self.tile.asm, self.shape, self.tile.asm.lanes());
        let (length, is_along) = match shape.arrangement {
            Along { .. } => (count, true),
            Across { copies, .. } => (strip.lanes / copies * count, false),
        };
        let (vectors, uses) = (length.div_ceil(width), &RefCell::default());
        for group in (0..vectors).step_by(shape.unroll) {
            asm.interleave(group..vectors.min(group + shape.unroll), |vector| {
                let own = if is_along { 0 } else { vector };
                let values = &|value: Value| match strip.values.iter().find(|held| (held.0, held.1) == (value, own)) {
                    Some((_, _, register)) => register.source(asm),
                    None => {
                        let array = self.values.iter().find(|entry| entry.0 == value).map_or(value.0, |entry| entry.1);
                        Source::Memory(self.place(array, own))
                    }
                };
                let (tile, walk, folds, totals) = (self.tile, &self.walk, self.folds, &strip.totals[vector - group]);
                let (first, count) = (vector * width, width.min(length - vector * width));
                (self.body)(&Lanes { tile, walk, uses, is_sweep: true, first, count, values, folds, totals });
            });
        }
    }

    /// Sets the strip's totals aside, with those of its earlier turns if it `resumes`.
    fn close(&self, strip: Strip<'a>, resumes: bool) {
        let asm = self.tile.asm;
        drop(strip.values);
        for (&fold, &line) in self.folds.iter().zip(&self.lines) {
            let mut totals: Vec<_> = strip.totals.iter().map(|totals| totals.borrow_mut().remove(0)).collect();
            let save = |total, place| if resumes { fold.apply(total, place) } else { total }.save(place);
            if let Across { .. } = self.shape.arrangement {
                totals.into_iter().enumerate().for_each(|(vector, total)| save(total, self.place(line, vector)));
                continue;
            }
            while totals.len() > 1 {
                let pair = fold.apply(totals.remove(0), totals.remove(0));
                totals.push(pair);
            }
            let halves = [8, 4].into_iter().filter(|&half| half < asm.lanes());
            let total = halves.fold(totals.remove(0), |total, half| {
                let other = total.exchanged(half);
                fold.apply(total, other)
            });
            asm.narrowed(QUARTER, || save(total, self.walk.in_array(line, QUARTER)));
        }
    }
}
