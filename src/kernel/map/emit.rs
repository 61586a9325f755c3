//! Generates a map. The kernel's arguments point to the tensors' addresses, to the given extents and to the table.

use std::cell::RefCell;
use std::ops::Range;

use super::tile::{Block, COLUMNS, FAR_BITS, Level, MOST_LINES, Tile, offsets};
use super::words::Fields;
use super::{DESTINATION, FIRST_OPERAND, SOURCE, bytes};
use crate::jit::{Address, Asm, Bits, Generator, Relation, Scalar, Variable, Vector, WORD, Word};
use crate::kernel::epilogue::Epilogue;
use crate::memory::DataType;
use crate::runtime::LINE_BYTES;

#[derive(Clone, Copy, Hash)]
pub enum Count {
    Fixed(usize),
    /// An index into the extents of the call.
    Given(usize),
    /// An index into the table.
    Table(usize),
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Stride {
    /// In elements.
    Fixed(isize),
    /// An index into the table, which holds bytes.
    Table(usize),
}

#[derive(Clone, Hash)]
pub struct Program {
    pub types: Vec<DataType>,
    pub loops: Vec<(Count, Vec<Stride>)>,
    pub tile: Tile,
    pub epilogue: Epilogue,
    /// As in [`super::Share`], for every extent that is not fixed.
    pub grain: usize,
    pub rest: usize,
    pub streams: bool,
    pub fields: Option<Fields>,
}

/// A tensor's elements for one vector, as offsets from its pointer.
type Lanes = Vec<isize>;

struct Emitter<'a> {
    asm: &'a Asm,
    program: &'a Program,
    pointers: &'a [Variable<'a>],
    /// Room for a staged block.
    block: Option<Address>,
    /// Vectors that wait on the stack, converted and in order.
    staged: RefCell<Vec<(usize, Lanes, Address)>>,
    /// Whether values pass through f32, rather than staying integers or bit patterns.
    converts: bool,
}

/// For each axis, the elements that the enclosing levels leave to the code being emitted, if they are known.
type Counts = Vec<Option<usize>>;

impl Generator for Program {
    fn emit(&self, asm: &Asm) {
        let addresses = asm.scalar(asm.argument(0));
        let pointers: Vec<_> =
            (0..self.types.len()).map(|tensor| Variable::new(asm, addresses.at(WORD * tensor), 5)).collect();
        drop(addresses);
        let (to, from) = (self.types[DESTINATION], self.types[SOURCE]);
        let saturates = to.is_integer() && from.is_integer() && (to.bits() == 8 || to.bits() > from.bits().max(8));
        let converts = !self.epilogue.0.is_empty() || to != from && !saturates && self.fields.is_none();
        let fixed = |(count, _): &(Count, _)| if let Count::Fixed(count) = *count { Some(count) } else { None };
        let block = self.tile.block.filter(|block| block.is_staged).map(|_| asm.stack(MOST_LINES * LINE_BYTES));
        let emitter = Emitter { asm, program: self, pointers: &pointers, block, staged: RefCell::default(), converts };
        emitter.nest(&self.tile.levels, &self.loops.iter().map(fixed).collect(), false);
        if self.streams {
            asm.fence();
        }
    }
}

impl<'a> Emitter<'a> {
    /// Uses a word of the array that is the kernel's argument `array`.
    fn with_word<T>(&self, array: usize, index: usize, body: impl FnOnce(Address) -> T) -> T {
        body(self.asm.scalar(self.asm.argument(array)).at(WORD * index))
    }

    fn with_extent<T>(&self, axis: usize, body: impl FnOnce(Word) -> T) -> T {
        match self.program.loops[axis].0 {
            Count::Fixed(count) => body(count.into()),
            Count::Given(index) => self.with_word(1, index, |word| body(word.into())),
            Count::Table(index) => self.with_word(2, index, |word| body(word.into())),
        }
    }

    /// Moves every pointer along an axis; a stride from the table is only ever taken once.
    fn advance(&self, axis: usize, count: isize) {
        for (tensor, pointer) in self.pointers.iter().enumerate() {
            match self.program.loops[axis].1[tensor] {
                Stride::Fixed(stride) => {
                    self.asm.advance(pointer.word(), bytes(self.program.types[tensor], stride * count));
                }
                Stride::Table(index) => self.with_word(2, index, |stride| self.asm.advance(pointer.word(), stride)),
            }
        }
    }

    /// Moves every pointer back by an axis's whole extent.
    fn rewind(&self, axis: usize) {
        for (tensor, pointer) in self.pointers.iter().enumerate() {
            let (stride, bits) = (self.program.loops[axis].1[tensor], self.program.types[tensor].bits() as isize);
            if stride == Stride::Fixed(0) {
                continue;
            }
            let distance = self.with_extent(axis, |extent| self.asm.scalar(extent));
            match stride {
                Stride::Fixed(stride) if stride * bits % 8 == 0 => distance.multiply(stride * bits / 8),
                Stride::Fixed(_) => distance.shift_right(1),
                Stride::Table(index) => self.with_word(2, index, |stride| distance.multiply(stride)),
            }
            self.asm.retreat(pointer.word(), &distance);
        }
    }

    /// Emits `levels` around the tile. With `restore`, the pointers end where they began.
    fn nest(&self, levels: &[Level], counts: &Counts, restore: bool) {
        match self.program.tile.block {
            Some(block) if block.levels == levels.len() => self.block(block, levels, counts, restore),
            _ => self.level(levels, counts, restore),
        }
    }

    fn block(&self, block: Block, levels: &[Level], counts: &Counts, restore: bool) {
        let (asm, tile, data_type) = (self.asm, &self.program.tile, self.program.types[SOURCE]);
        let rows = self.offsets(SOURCE, &tile.lanes, counts);
        let Some(buffer) = self.block else {
            let ahead: Vec<isize> = rows.iter().map(|row| row + block.ahead).filter(|_| block.ahead != 0).collect();
            self.with_addresses(SOURCE, &ahead, |_, lines| lines.iter().for_each(|&line| asm.prefetch(line)));
            return self.level(levels, counts, restore);
        };
        let (length, width) =
            (data_type.bytes(self.offsets(SOURCE, tile.rows.as_slice(), counts).len()), 4 * asm.lanes());
        let (source, pitch) = (self.pointers[SOURCE].word(), LINE_BYTES);
        let (from, to) = (asm.scalar(source), asm.pointer(buffer));
        asm.repeat(rows.len(), || {
            for (start, length) in (0..length).step_by(width).map(|start| (start, width.min(length - start))) {
                asm.load_bytes(from.at(start), length).save(to.at(start));
            }
            asm.advance(&from, bytes(data_type, rows.get(1).copied().unwrap_or(0)));
            asm.advance(&to, pitch);
        });
        drop((from, to));
        let (mut program, original) = (self.program.clone(), asm.variable(source));
        program.loops[tile.lanes[0]].1[SOURCE] = Stride::Fixed((pitch / data_type.size()) as isize);
        asm.set(source, &asm.pointer(buffer));
        Emitter { program: &program, staged: self.staged.clone(), ..*self }.level(levels, counts, restore);
        asm.set(source, original);
    }

    fn level(&self, levels: &[Level], counts: &Counts, restore: bool) {
        let Some((&Level { axis, step, unit }, inner)) = levels.split_first() else { return self.tile(counts) };
        let asm = self.asm;
        let spare = 3 + inner.len().min(2);
        let with_count = |count| {
            let mut counts = counts.clone();
            counts[axis] = Some(count);
            counts
        };
        let pass = |count| {
            self.nest(inner, &with_count(count), true);
            self.advance(axis, count as isize);
        };
        let passes = |emit_loop: &dyn Fn()| {
            if inner.is_empty() {
                self.stage_invariants(axis, &with_count(step));
            }
            emit_loop();
            self.staged.borrow_mut().clear();
        };
        if let Some(extent) = counts[axis] {
            match extent / step {
                0 => {}
                1 => pass(step),
                // The processor would fetch on along a loop's long strides, into what other threads are writing.
                count @ ..=COLUMNS if step == COLUMNS && self.writes_far_apart(axis) => {
                    (0..count).for_each(|_| pass(step))
                }
                count => passes(&|| asm.count_down(Variable::new(asm, count, spare).word(), || pass(step))),
            }
            if extent % step > 0 {
                self.nest(inner, &with_count(extent % step), restore);
            }
            if restore {
                self.advance(axis, -((extent - extent % step) as isize));
            }
            return;
        }
        let remaining = self.with_extent(axis, |extent| Variable::new(asm, extent, spare - 1));
        // Staging reads an element, which need not exist if the loop never runs.
        let whole_steps = || passes(&|| asm.consume(remaining.word(), step, || pass(step)));
        asm.when(remaining.word(), Relation::GreaterOrEqual, step, whole_steps);
        let Program { grain, rest, .. } = *self.program;
        let least = if grain.is_multiple_of(step) { step } else { unit.min(grain) };
        if unit < step && least < step {
            asm.consume(remaining.word(), unit, || pass(unit));
        }
        let halves = (0..unit.ilog2()).rev().map(|level| 1 << level).filter(|&count| count >= least);
        for count in halves.chain(Some(rest % least).filter(|&count| count > 0)) {
            asm.when(remaining.word(), Relation::GreaterOrEqual, count, || {
                pass(count);
                asm.retreat(remaining.word(), count);
            });
        }
        if restore {
            self.rewind(axis);
        }
    }

    /// Whether an axis is that of a transposition's results, and these go to distant places.
    fn writes_far_apart(&self, axis: usize) -> bool {
        let Program { tile, loops, types, .. } = self.program;
        let is_far = |stride: isize| stride.unsigned_abs() * types[DESTINATION].bits() >= 4 * FAR_BITS;
        tile.transposes()
            && tile.rows == Some(axis)
            && matches!(loops[axis].1[DESTINATION], Stride::Fixed(stride) if is_far(stride))
    }

    /// A tensor's offsets along some of the tile's axes.
    fn offsets(&self, tensor: usize, axes: &[usize], counts: &Counts) -> Vec<isize> {
        offsets(axes.iter().map(|&axis| match (counts[axis], self.program.loops[axis].1[tensor]) {
            (Some(count), Stride::Fixed(stride)) => (count, stride),
            _ => unreachable!("the axes of a tile are in the code"),
        }))
    }

    /// A tensor's part in the tile: for each vector's worth of lanes, the vector in each row.
    fn vectors(&self, tensor: usize, counts: &Counts) -> Vec<Vec<Lanes>> {
        let tile = &self.program.tile;
        let rows = self.offsets(tensor, tile.rows.as_slice(), counts);
        let in_rows = |lanes: &[isize]| rows.iter().map(|row| lanes.iter().map(|lane| row + lane).collect()).collect();
        self.offsets(tensor, &tile.lanes, counts).chunks(self.asm.isa().lanes()).map(in_rows).collect()
    }

    /// Converts and gathers once what a loop along `axis` would read again and again.
    fn stage_invariants(&self, axis: usize, counts: &Counts) {
        let program = self.program;
        let stays = |&tensor: &usize| program.loops[axis].1[tensor] == Stride::Fixed(0) && !program.tile.verbatim;
        for tensor in (SOURCE..program.types.len()).filter(stays) {
            for lanes in self.vectors(tensor, counts).into_iter().flatten() {
                let regular = |step| lanes.array_windows().all(|[lane, next]| next - lane == step);
                let one_move = regular(0) || regular(1) && lanes.len().is_power_of_two();
                let is_cheap = program.types[tensor] == DataType::F32 && one_move;
                if !is_cheap && program.types[tensor].bits() > 4 && self.find_staged(tensor, &lanes).is_none() {
                    self.asm.narrowed(lanes.len(), || self.stage(tensor, &lanes, self.load(tensor, &lanes)));
                }
            }
        }
    }

    fn stage(&self, tensor: usize, lanes: &Lanes, value: Vector) {
        let slot = self.asm.stack(4 * self.asm.lanes());
        value.save(slot);
        self.staged.borrow_mut().push((tensor, lanes.clone(), slot));
    }

    fn find_staged(&self, tensor: usize, lanes: &Lanes) -> Option<Address> {
        self.staged.borrow().iter().find(|entry| entry.0 == tensor && entry.1 == *lanes).map(|entry| entry.2)
    }

    fn with_addresses<T>(&self, tensor: usize, lanes: &[isize], body: impl FnOnce(DataType, &[Address]) -> T) -> T {
        let data_type = self.program.types[tensor];
        let from = |pointer: &Scalar| {
            let addresses: Vec<_> = lanes.iter().map(|&lane| pointer.at(0).offset(bytes(data_type, lane))).collect();
            body(data_type, &addresses)
        };
        match &self.pointers[tensor] {
            Variable::Register(pointer) => from(pointer),
            Variable::Stack(slot) => from(&self.asm.scalar(*slot)),
        }
    }

    fn load(&self, tensor: usize, lanes: &Lanes) -> Vector<'a> {
        if let Some(slot) = self.find_staged(tensor, lanes) {
            return self.asm.vector(slot);
        }
        let gather = if self.converts { Asm::gather } else { Asm::gather_integers };
        let load =
            |lanes: &[isize]| self.with_addresses(tensor, lanes, |data_type, lanes| gather(self.asm, data_type, lanes));
        let Some(Fields { count, stride }) = self.program.fields else { return load(lanes) };
        let (bits, is_signed) = (32 / count as u32, matches!(self.program.types[tensor], DataType::S8 | DataType::S16));
        let field = |index: usize| {
            let value = load(&lanes.iter().map(|lane| lane + index as isize * stride).collect::<Lanes>());
            if is_signed && index + 1 < count { value & Bits((1 << bits) - 1) } else { value }
        };
        (1..count).fold(field(0), |word, index| word | field(index) << (index as u32 * bits))
    }

    /// Whether these elements of the destination are one aligned vector that goes past the caches.
    fn streams(&self, lanes: &[isize]) -> bool {
        let width = (32 * self.asm.isa().lanes() / self.program.types[DESTINATION].bits()) as isize;
        self.program.streams && lanes[0] % width == 0 && lanes.iter().copied().eq(lanes[0]..lanes[0] + width)
    }

    fn store(&self, lanes: &Lanes, value: Vector<'a>) {
        if self.program.types[DESTINATION].bits() == 32 && self.streams(lanes) {
            let codes = if self.converts { value.encode(self.program.types[DESTINATION]) } else { value };
            return self.with_addresses(DESTINATION, lanes, |_, lanes| codes.stream(lanes[0]));
        }
        let scatter = if self.converts { Vector::scatter } else { Vector::scatter_integers };
        self.with_addresses(DESTINATION, lanes, |data_type, lanes| scatter(value, data_type, lanes));
    }

    fn tile(&self, counts: &Counts) {
        let (asm, program) = (self.asm, self.program);
        if program.tile.verbatim {
            return self.move_bytes(counts);
        }
        let tensors: Vec<_> = (0..program.types.len()).map(|tensor| self.vectors(tensor, counts)).collect();
        let places = &tensors[DESTINATION];
        let (vectors, rows) = (places.len(), places.first().map_or(0, Vec::len));
        let result = |vector: usize, row: usize, source: Option<Vector<'a>>| {
            let load = |tensor: usize| self.load(tensor, &tensors[tensor][vector][row]);
            program.epilogue.apply(source.unwrap_or_else(|| load(SOURCE)), &|operand| load(FIRST_OPERAND + operand))
        };
        let store = |vector: usize, row: usize, source| {
            let lanes = &places[vector][row];
            asm.narrowed(lanes.len(), || self.store(lanes, result(vector, row, source)));
        };
        // Row by row, since stores to one cache line are cheapest one after another.
        let in_order = |vectors: Range<usize>| {
            (0..rows * vectors.len()).map(move |index| (vectors.start + index % vectors.len(), index / vectors.len()))
        };
        if !program.tile.transposes() || rows == 1 {
            asm.interleave(in_order(0..vectors), |(vector, row)| store(vector, row, None));
            return;
        }
        let (transposed, invariants) = (&program.tile.transposed, self.staged.borrow().len());
        let columns = |tensor: usize, vector: usize| {
            self.with_addresses(tensor, &tensors[tensor][vector][0], |data_type, lanes| {
                asm.load_transposed(data_type, lanes, rows, self.converts)
            })
        };
        let sources = |vector: usize| {
            asm.narrowed(places[vector][0].len(), || {
                for tensor in (FIRST_OPERAND..tensors.len()).filter(|&tensor| transposed[tensor]) {
                    let values = tensors[tensor][vector].iter().zip(columns(tensor, vector));
                    values.for_each(|(lanes, value)| self.stage(tensor, lanes, value));
                }
                if transposed[SOURCE] { columns(SOURCE, vector) } else { Vec::new() }.into_iter()
            })
        };
        let together = if transposed[DESTINATION] || rows > COLUMNS { 1 } else { 2 };
        for group in (0..vectors).step_by(together).map(|first| first..vectors.min(first + together)) {
            let (first, mut sources) = (group.start, group.clone().map(sources).collect::<Vec<_>>());
            if transposed[DESTINATION] {
                asm.narrowed(places[first][0].len(), || {
                    let results = asm.interleave(0..rows, |row| result(first, row, sources[0].next()));
                    self.with_addresses(DESTINATION, &places[first][0], |data_type, lanes| {
                        asm.store_transposed(data_type, lanes, results, self.converts);
                    });
                });
            } else {
                asm.interleave(in_order(group), |(vector, row)| store(vector, row, sources[vector - first].next()));
            }
            self.staged.borrow_mut().truncate(invariants);
        }
    }

    fn move_bytes(&self, counts: &Counts) {
        let (asm, tile, data_type) = (self.asm, &self.program.tile, self.program.types[SOURCE]);
        let axes: Vec<usize> = tile.lanes.iter().copied().chain(tile.rows).collect();
        let [to, from] = [DESTINATION, SOURCE].map(|tensor| self.offsets(tensor, &axes, counts));
        let pairs: Vec<(isize, isize)> = to.into_iter().zip(from).collect();
        let runs = pairs.chunk_by(|left, right| (left.0 + 1, left.1 + 1) == *right);
        asm.interleave(runs.flat_map(|run| run.chunks(32 * asm.lanes() / data_type.bits())), |run| {
            let length = data_type.bytes(run.len());
            let value = self.with_addresses(SOURCE, &[run[0].1], |_, from| asm.load_bytes(from[0], length));
            let streams = self.streams(&run.iter().map(|pair| pair.0).collect::<Lanes>());
            self.with_addresses(DESTINATION, &[run[0].0], |_, to| match streams {
                true => value.stream(to[0]),
                false => value.store_bytes(to[0], length),
            });
        });
    }
}
