//! Generates one pass over a tile's elements, in the order of memory.
//!
//! The innermost loops work on a strip: one row that lies along the vectors, or a few vectors across the rows. Its
//! totals and its rows' values stay in registers. Between strips they wait on the stack, one float for each lane of
//! the tile's line: its rows end to end.

use std::cell::RefCell;

use super::lanes::Uses;
use super::shape::Arrangement::{Across, Along};
use super::shape::{QUARTER, Slices};
use super::walk::{Strides, Walk};
use super::{Extra, Fold, Lanes, Shape, Tile, Value};
use crate::jit::{Address, Operand, Relation, Source, Vector, Word};
use crate::memory::DataType::F32;
use crate::runtime::LINE_BYTES;

/// Steps that one of several strips takes before the next has its turn, at most. They are all read at once.
const SHORT_TURN: usize = 12;
/// Steps after which a strip's totals are set aside in any case, which keeps rounding errors small.
const LONG_TURN: usize = 128;
const PAGE_BYTES: usize = 4096;

/// A loop over a reduced axis, in steps of so many elements.
type Level = (usize, usize);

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
    /// The tensors that the body writes.
    stored: &'s [usize],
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
            stored: &stored,
            temporaries,
        }
        .emit(shape.streamed.filter(|tensor| stored.contains(tensor)));
        for (&tensor, &buffer) in turned.iter().zip(&buffers).filter(|(tensor, _)| stored.contains(tensor)) {
            self.transpose(tensor, buffer, false);
        }
        for ((&fold, &line), result) in folds.iter().zip(&lines).zip(results).filter(|((_, line), to)| **line != to.0) {
            self.collect(fold, line, *result);
        }
    }
}

impl<'a> Sweep<'_, 'a> {
    /// Emits `body` twice: told whether the word equals `value`, and run accordingly.
    fn either(&self, word: impl Into<Word>, value: usize, body: &dyn Fn(bool)) {
        let asm = self.tile.asm;
        let (equal, end) = (asm.label(), asm.label());
        asm.jump_if(word, Relation::Equal, value, equal);
        body(false);
        asm.jump(end);
        asm.bind(equal);
        self.walk.rewind();
        body(true);
        asm.bind(end);
    }

    /// `streamed` is a tensor to write past the caches if it turns out to start on a line. The code makes that choice
    /// itself, since one call covers many tiles and they need not be aligned alike.
    fn emit(&self, streamed: Option<usize>) {
        let Some(tensor) = streamed else { return self.emit_slice() };
        let misalignment = self.tile.asm.variable(self.tile.bases[tensor]);
        self.tile.asm.keep_bits(misalignment, LINE_BYTES - 1);
        self.either(misalignment, 0, &|is_aligned| {
            self.tile.streamed.set(streamed.filter(|_| is_aligned));
            self.emit_slice();
        });
        self.tile.streamed.set(None);
    }

    fn emit_slice(&self) {
        let extents = |is_last: bool| {
            let mut extents: Vec<usize> = self.shape.reduced.iter().map(|axis| axis.extent).collect();
            if let Some(Slices { axis, length, count }) = self.shape.slices {
                extents[axis] = if is_last { extents[axis] - (count - 1) * length } else { length };
            }
            extents
        };
        match self.shape.slices {
            Some(Slices { count, .. }) if extents(false) != extents(true) => {
                self.either(self.tile.base(Extra::Slice), 4 * (count - 1), &|is_last| self.emit_for(&extents(is_last)));
            }
            _ => self.emit_for(&extents(false)),
        }
    }

    /// Whether the body is a long chain, whose streams need the registers more than the totals do.
    fn is_heavy(&self) -> bool {
        self.temporaries >= 3 && !self.folds.is_empty() && !self.folds.iter().any(|fold| fold.watches_nan())
    }

    /// Lanes in one step of a strip.
    fn strip_lanes(&self) -> usize {
        let (asm, unroll) = (self.tile.asm, self.shape.unroll);
        asm.lanes()
            * match self.shape.arrangement {
                Along { .. } if self.temporaries == 1 && self.folds.len() == 1 => 2 * unroll,
                Across { copies: 1, .. } if self.is_heavy() && asm.isa().registers() == 16 && self.temporaries == 3 => {
                    2
                }
                _ => unroll,
            }
    }

    /// Steps of the last reduced axis whose vectors are interleaved, for a strip with too few of its own.
    fn depth(&self) -> usize {
        let vectors = self.strip_lanes().min(self.shape.line()).div_ceil(self.tile.asm.lanes());
        if self.is_heavy() { (self.shape.unroll / vectors).max(1) } else { 1 }
    }

    /// Steps after which a load would wait for an earlier store to the same place in another page.
    fn steps_to_alias(&self) -> usize {
        let strides = self.strides.last().unwrap_or(&self.lane_strides);
        let steps = |&tensor: &usize| {
            let bytes = strides[tensor].unsigned_abs() * self.shape.types[tensor].size();
            PAGE_BYTES >> bytes.trailing_zeros().min(PAGE_BYTES.ilog2())
        };
        self.stored.iter().map(steps).min().unwrap_or(usize::MAX)
    }

    /// The loops around the strips and those within one, outermost first.
    fn levels(&self, extents: &[usize]) -> (Vec<Level>, Vec<Level>) {
        let (mut outside, mut inside) = (Vec::new(), Vec::new());
        let takes_turns = matches!(self.shape.arrangement, Across { .. }) && self.shape.line() > self.strip_lanes();
        let mut room = match takes_turns && self.shape.transposed.is_empty() {
            // A stash doubles the streams, and the tile is a narrow part of each.
            true if self.shape.outline.stashes => SHORT_TURN / 3,
            true => self.steps_to_alias().min(SHORT_TURN),
            false => LONG_TURN,
        };
        for (axis, &extent) in extents.iter().enumerate().rev() {
            let step = match self.shape.arrangement {
                Along { outer } if axis < outer && self.shape.rows.extent > 1 => {
                    room = 1;
                    1
                }
                _ if axis + 1 < extents.len() => 1,
                Along { .. } if extent < 2 * self.strip_lanes() => extent,
                Along { .. } => self.strip_lanes(),
                Across { copies: 1, .. } => self.depth(),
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
        let sets = match self.shape.arrangement {
            Along { .. } if self.folds.iter().any(|fold| fold.watches_nan()) => vectors,
            Along { .. } if self.is_heavy() || self.tile.count() < 8 * asm.lanes() => vectors.min(2),
            Along { .. } if self.tile.count() < 32 * asm.lanes() => vectors.min(4),
            _ => vectors,
        };
        let totals = (0..sets).map(|_| RefCell::new(self.folds.iter().map(|fold| fold.start(asm)).collect()));
        let mut strip = Strip { lanes, totals: totals.collect(), values: Vec::new() };
        for &(value, array) in &self.values {
            if let Along { .. } = self.shape.arrangement {
                strip.values.push((value, 0, asm.broadcast(F32, self.place(array, 0))));
            } else if asm.free_vectors() > vectors + self.temporaries * if self.is_heavy() { 4 } else { 1 } + 1
                && self.tile.count() > 1
            {
                strip.values.extend((0..vectors).map(|vector| (value, vector, asm.vector(self.place(array, vector)))));
            }
        }
        strip
    }

    /// Emits the body for `count` steps of the last reduced axis.
    fn step(&self, strip: &Strip<'a>, count: usize) {
        let (asm, shape, width) = (self.tile.asm, self.shape, self.tile.asm.lanes());
        let (length, depth, is_along) = match shape.arrangement {
            Along { .. } => (count, 1, true),
            Across { copies: 1, .. } => (strip.lanes, count, false),
            Across { copies, .. } => (strip.lanes / copies * count, 1, false),
        };
        let (vectors, uses) = (length.div_ceil(width), &RefCell::default());
        let strides = Strides(self.strides.last().unwrap_or(&self.lane_strides), 0);
        let streams = if self.folds.iter().any(|fold| fold.watches_nan()) { strip.totals.len() } else { usize::MAX };
        for group in (0..depth * vectors).step_by(streams) {
            asm.interleave((group..depth * vectors).take(streams), |stream| {
                let (vector, steps) = (stream % vectors, (stream / vectors) as isize);
                self.walk.shift(strides, steps);
                let own = if is_along { 0 } else { vector };
                let values = &|value: Value| match strip.values.iter().find(|held| (held.0, held.1) == (value, own)) {
                    Some((_, _, register)) => register.source(asm),
                    None => {
                        let array = self.values.iter().find(|entry| entry.0 == value).map_or(value.0, |entry| entry.1);
                        Source::Memory(self.place(array, own))
                    }
                };
                let (tile, walk, folds, totals) =
                    (self.tile, &self.walk, self.folds, &strip.totals[vector % strip.totals.len()]);
                let (first, count) = (vector * width, width.min(length - vector * width));
                (self.body)(&Lanes { tile, walk, uses, is_sweep: true, first, count, values, folds, totals });
                self.walk.shift(strides, -steps);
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
