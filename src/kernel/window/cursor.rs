//! Reading and writing the vectors of a tile.

use super::registers::Registers;
use super::{
    AXES, Arithmetic, Band, COLUMNS, DESTINATION, INPUT, Position, ROWS, SOURCE, Span, Tensor, WEIGHTS, Window,
};
use super::{distance, record};
use crate::jit::{Address, Asm, Bits, Variable, Vector};
use crate::memory::DataType;
use crate::runtime::LINE_BYTES;
use arrayvec::ArrayVec;

/// A vector's place in a tile.
#[derive(Clone, Copy, Default)]
pub struct Spot {
    pub vector: usize,
    pub row: usize,
    pub column: Position,
}

pub struct Cursor<'a> {
    pub asm: &'a Asm,
    pub window: &'a Window,
    pub band: &'a Band,
    /// In the group.
    pub channels: usize,
    pub registers: &'a Registers<'a>,
}

impl<'a> Cursor<'a> {
    /// Emits `body` inside the loops over taps along `axis` and those after it.
    pub fn repeat_taps(&self, axis: usize, body: &mut dyn FnMut()) {
        match (axis..AXES).find_map(|axis| Some((axis, self.band.tap_steps[axis]?))) {
            None => body(),
            Some((axis, along)) => {
                let (count, step) = (record::TAPS + axis, |tensor: &Tensor| distance(tensor.steps[axis], along));
                self.registers.walk(self.registers.word(count), &step, &mut || self.repeat_taps(axis + 1, body));
            }
        }
    }

    /// Vectors in a group.
    pub fn vectors(&self) -> usize {
        self.channels.div_ceil(self.window.lanes)
    }

    /// Channels in a vector.
    pub fn lanes(&self, vector: usize) -> usize {
        self.window.lanes.min(self.channels - vector * self.window.lanes)
    }

    /// Bytes from a tensor's pointer to a spot.
    pub fn offset(&self, tensor: usize, spot: Spot) -> isize {
        let Tensor { vectors, steps, .. } = &self.window.tensors[tensor];
        let row = distance(steps[ROWS], self.window.row_step).wrapping_mul(spot.row as isize);
        row.wrapping_add(distance(steps[COLUMNS], spot.column)).wrapping_add(vectors[spot.vector])
    }

    pub fn with_address<T>(&self, tensor: usize, spot: Spot, body: impl FnOnce(Address) -> T) -> T {
        match &self.registers.pointers[tensor] {
            Variable::Register(register) => body(register.at(0).offset(self.offset(tensor, spot))),
            Variable::Stack(slot) => body(self.asm.scalar(*slot).at(0).offset(self.offset(tensor, spot))),
        }
    }

    /// Asks for the inputs between this tile's origin and those of its neighbours, `lead` bytes on from each.
    pub fn prefetch(&self, span: &Span, lead: isize) {
        let vectors_in_line = LINE_BYTES.div_ceil(self.window.lanes * self.window.tensors[SOURCE].data_type.size());
        let (rows, pitch) = (self.band.row_advance[INPUT], self.window.tensors[SOURCE].steps[ROWS][INPUT]);
        for (row, input) in (0..rows).flat_map(|row| (0..span.advance[INPUT]).map(move |input| (row, input))) {
            for vector in (0..self.vectors()).step_by(vectors_in_line) {
                let (spot, bytes) =
                    (Spot { vector, row: 0, column: [input, 0, 0] }, lead.wrapping_add(pitch.wrapping_mul(row)));
                self.with_address(SOURCE, spot, |address| self.asm.prefetch_far(address.offset(bytes)));
            }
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
        let is_held = matches!(self.registers.pointers[tensor], Variable::Register(_));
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

    /// Stores f32, or else s32, in a tensor whose channels are adjacent.
    pub fn store(&self, tensor: usize, spot: Spot, value: Vector<'a>, integer: bool) {
        let Tensor { data_type, is_padded, .. } = self.window.tensors[tensor];
        let (value, lanes) = match self.lanes(spot.vector) {
            lanes if is_padded && self.window.formula.arithmetic != Arithmetic::Bytes => {
                (value.first_lanes(lanes, 0.0), self.window.lanes)
            }
            lanes => (value, lanes),
        };
        let streams = self.window.streams && tensor == DESTINATION && lanes == self.asm.lanes();
        self.with_address(tensor, spot, |address| match integer {
            _ if self.window.formula.arithmetic == Arithmetic::Bytes => value.store_bytes(address, lanes),
            true if data_type.is_integer() => value.store_integers(data_type, address, lanes),
            true => value.into_float().store(data_type, address, lanes),
            false if streams => value.stream(address),
            false => value.store(data_type, address, lanes),
        });
    }

    /// Saves the weights' pointer, from which [`Self::tap_number`] counts.
    pub fn first_tap_number(&self) -> Address {
        self.asm.variable(self.registers.pointers[WEIGHTS].word())
    }

    pub fn tap_number(&self, first: Address, spot: Spot) -> Vector<'a> {
        let number = self.asm.broadcast_bytes(first, 4);
        match self.offset(WEIGHTS, spot) {
            0 => number,
            offset => number.integer_add(Bits(offset as u32)),
        }
    }
}
