//! Filling one of the four bytes of each lane, in vectors of 16 lanes.

use iced_x86::Code;

use super::assembler::{Address, Asm, Raw};
use super::opcode::{self, Opcode};
use super::vector::{Condition, Vector};

/// The registers that address each place in a lane.
pub struct BytePlaces<'a> {
    masks: [Condition<'a>; 4],
    /// Sends byte `i` of a quarter to lane `i`.
    order: Vector<'a>,
}

impl Asm {
    pub fn byte_places(&self) -> BytePlaces<'_> {
        let masks = [0, 1, 2, 3].map(|place| {
            let condition = self.condition();
            self.set_mask(condition.mask(), 0x1111_1111_1111_1111 << place);
            condition
        });
        let order: [u32; 16] = std::array::from_fn(|lane| 0x0101_0101 * lane as u32);
        BytePlaces { masks, order: self.vector(self.constant(&order)) }
    }

    /// Up to 16 bytes, for [`BytePlaces::insert`]. Unless that can reach across quarters, they are in each.
    pub fn load_for_insertion(&self, address: Address, bytes: usize) -> Vector<'_> {
        if self.isa().permutes_bytes() {
            return self.load_bytes(address, bytes);
        }
        if bytes < 16 {
            let value = self.load_bytes(address, bytes);
            let this = self.raw(&value);
            self.emit(Code::EVEX_Vshufi32x4_zmm_k1z_zmm_zmmm512b32_imm8, &[this, this, this, Raw::Byte(0)]);
            return value;
        }
        let value = self.undefined();
        self.emit(Code::EVEX_Vbroadcasti32x4_zmm_k1z_m128, &[self.raw(&value), Raw::Memory(address)]);
        value
    }
}

impl BytePlaces<'_> {
    fn merge(&self, opcode: Opcode, place: usize, operands: &[&Vector]) {
        let asm = self.order.asm;
        let operands: Vec<Raw> = operands.iter().map(|operand| asm.raw(operand)).collect();
        asm.emit_masked(opcode.code(asm.isa(), asm.lanes()), &operands, self.masks[place].mask(), false);
    }

    /// Puts `bytes`, from [`Asm::load_for_insertion`], at one place of `target`, a lane each.
    pub fn insert(&self, target: &Vector, place: usize, bytes: &Vector) {
        match target.asm.isa().permutes_bytes() {
            true => self.merge(opcode::PERMUTE_BYTES, place, &[target, &self.order, bytes]),
            false => self.merge(opcode::SHUFFLE_BYTES, place, &[target, bytes, &self.order]),
        }
    }

    /// Copies one place of each lane of `value` to `target`.
    pub fn fill(&self, target: &Vector, place: usize, value: &Vector) {
        self.merge(opcode::LOAD_BYTES, place, &[target, value]);
    }
}

impl Vector<'_> {
    /// A new vector with the bits of each lane rotated to the left.
    pub fn rotated(&self, bits: u32) -> Self {
        self.shifted_copy(opcode::ROTATE_LEFT, bits)
    }
}
