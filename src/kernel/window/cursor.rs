//! A kernel's pointers: moving them through loops, and reading and writing vectors at them.

use super::{
    Arithmetic, COLUMNS, INPUT, OUTPUT, Position, ROWS, SOURCE, Span, Tensor, WEIGHTS, Window, argument, distance,
};
use crate::jit::{Address, Asm, Bits, Relation, Scalar, Variable, Vector, Word};
use crate::memory::DataType;
use arrayvec::ArrayVec;

/// General registers left for counters and for pointers that live on the stack.
const SPARE_SCALARS: usize = 8;

/// A vector's place in a tile.
#[derive(Clone, Copy, Default)]
pub struct Spot {
    pub vector: usize,
    pub row: usize,
    pub column: Position,
}

/// The bytes by which a loop moves a tensor's pointer.
type Step<'s> = &'s dyn Fn(&Tensor) -> isize;

/// A pointer that runs through the rows after a call's own, as fast as the tiles use those up.
pub struct Stream<'a> {
    pointer: Scalar<'a>,
    tensor: usize,
}

impl Stream<'_> {
    pub fn fetch(&self, asm: &Asm, window: &Window, span: &Span) {
        let strides = if self.tensor == SOURCE {
            span.advance[INPUT] / span.advance[OUTPUT] * window.row_advance[INPUT]
        } else {
            1
        };
        let bytes =
            window.tensors[self.tensor].data_type.bytes(window.channels * span.outputs.len()) * strides as usize;
        // Bounds the code where a vast stride skips nearly all of the bytes.
        (0..bytes.min(16 << 10)).step_by(64).for_each(|line| asm.prefetch_far(self.pointer.at(line)));
        asm.advance(&self.pointer, bytes);
    }
}

pub struct Cursor<'a> {
    pub asm: &'a Asm,
    pub window: &'a Window,
    pointers: Vec<Variable<'a>>,
}

impl<'a> Cursor<'a> {
    pub fn new(asm: &'a Asm, window: &'a Window) -> Self {
        let pointer = |index| Variable::new(asm, asm.argument(argument::POINTERS + index), SPARE_SCALARS);
        Self { asm, window, pointers: (0..window.tensors.len()).map(pointer).collect() }
    }

    fn each(&self) -> impl Iterator<Item = (&Tensor, Word)> {
        self.window.tensors.iter().zip(self.pointers.iter().map(Variable::word))
    }

    /// Runs `body` as often as the argument `count` says, perhaps never, and moves the pointers after each run.
    pub fn advance(&self, count: usize, step: Step, body: &mut dyn FnMut()) {
        let counter = Variable::new(self.asm, self.asm.argument(count), 3);
        self.asm.when(counter.word(), Relation::Greater, 0, || {
            self.asm.count_down(counter.word(), || {
                body();
                self.each().for_each(|(tensor, pointer)| self.asm.advance(pointer, step(tensor)));
            });
        });
    }

    /// Runs `body`, then puts back the pointers for which `step` is not zero.
    pub fn returning(&self, step: Step, body: &mut dyn FnMut()) {
        let moving = self.each().filter(|(tensor, _)| step(tensor) != 0);
        let saved: Vec<_> = moving.map(|(_, pointer)| (pointer, self.asm.variable(pointer))).collect();
        body();
        saved.into_iter().for_each(|(pointer, slot)| self.asm.set(pointer, slot));
    }

    /// As [`Self::advance`], ending where it began.
    pub fn walk(&self, count: usize, step: Step, body: &mut dyn FnMut()) {
        self.returning(step, &mut || self.advance(count, step, body));
    }

    pub fn stream(&self, tensor: usize) -> Stream<'a> {
        let along = |step| distance(self.window.tensors[tensor].steps[ROWS], step);
        let pointer = self.asm.scalar(self.asm.argument(argument::ROW_TILES));
        pointer.multiply(along(self.window.row_advance));
        self.asm.advance(&pointer, along(self.window.row_step) * (self.window.rows as isize - 1));
        self.asm.advance(&pointer, self.pointers[tensor].word());
        Stream { pointer, tensor }
    }

    /// Vectors in a group.
    pub fn vectors(&self) -> usize {
        self.window.channels.div_ceil(self.window.lanes)
    }

    /// Channels in a vector.
    pub fn lanes(&self, vector: usize) -> usize {
        self.window.lanes.min(self.window.channels - vector * self.window.lanes)
    }

    /// Bytes from a tensor's pointer to a spot.
    pub fn offset(&self, tensor: usize, spot: Spot) -> isize {
        let Tensor { vectors, steps, .. } = &self.window.tensors[tensor];
        let row = distance(steps[ROWS], self.window.row_step).wrapping_mul(spot.row as isize);
        row.wrapping_add(distance(steps[COLUMNS], spot.column)).wrapping_add(vectors[spot.vector])
    }

    pub fn with_address<T>(&self, tensor: usize, spot: Spot, body: impl FnOnce(Address) -> T) -> T {
        match &self.pointers[tensor] {
            Variable::Register(register) => body(register.at(0).offset(self.offset(tensor, spot))),
            Variable::Stack(slot) => body(self.asm.scalar(*slot).at(0).offset(self.offset(tensor, spot))),
        }
    }

    /// Where a spot's vector is, if an instruction can read it as it lies.
    pub fn in_place(&self, tensor: usize, spot: Spot) -> Option<Address> {
        let Tensor { data_type, lane_step, .. } = self.window.tensors[tensor];
        let is_ready = match self.window.formula.arithmetic {
            Arithmetic::Float | Arithmetic::CarefulFloat | Arithmetic::Pairs => data_type == DataType::F32,
            Arithmetic::Integer | Arithmetic::Quads => data_type == DataType::S32,
            Arithmetic::Bytes => true,
        };
        let is_whole = lane_step as usize * self.lanes(spot.vector) == 4 * self.asm.lanes();
        let is_held = matches!(self.pointers[tensor], Variable::Register(_));
        let fits = is_ready && is_whole && is_held && lane_step as usize == data_type.size();
        fits.then(|| self.with_address(tensor, spot, |address| address))
    }

    /// A tensor's values as f32, or else as s32.
    pub fn load(&self, tensor: usize, spot: Spot, integer: bool) -> Vector<'a> {
        let (asm, lanes) = (self.asm, self.lanes(spot.vector));
        let Tensor { data_type, lane_step, .. } = self.window.tensors[tensor];
        if integer && !data_type.is_integer() {
            return self.load(tensor, spot, false).into_integer();
        }
        self.with_address(tensor, spot, |address| {
            let each = || (0..lanes as isize).map(|lane| address.offset(lane * lane_step)).collect::<ArrayVec<_, 16>>();
            match (lane_step as usize == data_type.size(), integer) {
                _ if self.window.formula.arithmetic == Arithmetic::Bytes => asm.load_bytes(address, lanes),
                (true, true) => asm.load_integers(data_type, address, lanes),
                (true, false) => asm.load(data_type, address, lanes),
                (false, true) => asm.gather_integers(data_type, &each()),
                (false, false) if lane_step == 0 => asm.broadcast(data_type, address),
                (false, false) => asm.gather(data_type, &each()),
            }
        })
    }

    /// As [`Self::load`]. Nothing else would fetch the next group's weights in time.
    pub fn load_weights(&self, spot: Spot, integer: bool) -> Vector<'a> {
        let next = self.window.tensors[WEIGHTS].group_step;
        self.with_address(WEIGHTS, spot, |address| self.asm.prefetch(address.offset(next)));
        self.load(WEIGHTS, spot, integer)
    }

    /// Stores f32, or else s32, in a tensor whose channels are adjacent.
    pub fn store(&self, tensor: usize, spot: Spot, value: Vector<'a>, integer: bool) {
        let (data_type, lanes) = (self.window.tensors[tensor].data_type, self.lanes(spot.vector));
        self.with_address(tensor, spot, |address| match integer {
            _ if self.window.formula.arithmetic == Arithmetic::Bytes => value.store_bytes(address, lanes),
            true if data_type.is_integer() => value.store_integers(data_type, address, lanes),
            true => value.into_float().store(data_type, address, lanes),
            false => value.store(data_type, address, lanes),
        });
    }

    /// Saves the weights' pointer, from which [`Self::tap_number`] counts.
    pub fn first_tap_number(&self) -> Address {
        self.asm.variable(self.pointers[WEIGHTS].word())
    }

    pub fn tap_number(&self, first: Address, spot: Spot) -> Vector<'a> {
        let number = self.asm.broadcast_bytes(first, 4);
        match self.offset(WEIGHTS, spot) {
            0 => number,
            offset => number.integer_add(Bits(offset as u32)),
        }
    }
}
