//! Instructions for data of single bits.

use iced_x86::{Code, Register};

use super::assembler::{Address, Asm, Raw};
use super::opcode;
use super::scalar::Scalar;
use super::vector::{Condition, Operand, Vector};

impl Asm {
    /// The 16 bytes at `address` in every quarter.
    pub fn broadcast_quarter(&self, address: Address) -> Vector<'_> {
        let code = match self.lanes() {
            4 => return self.vector(address),
            8 => Code::VEX_Vbroadcastf128_ymm_m128,
            _ => Code::EVEX_Vbroadcastf32x4_zmm_k1z_m128,
        };
        let result = self.undefined();
        self.emit(code, &[self.raw(&result), Raw::Memory(address)]);
        result
    }
}

impl Scalar<'_> {
    /// Replaces the value by the unsigned byte at `address`.
    pub fn load_byte(&self, address: Address) {
        self.asm.emit(Code::Movzx_r32_rm8, &[self.low_half(), Raw::Memory(address)]);
    }

    /// Inverts those of the lowest 32 bits that are set at `address`, and clears the upper 32.
    pub fn flip(&self, address: Address) {
        self.asm.emit(Code::Xor_r32_rm32, &[self.low_half(), Raw::Memory(address)]);
    }

    /// Writes the lowest `count` bytes, one or two.
    pub fn store_bytes(&self, address: Address, count: usize) {
        use Register::{AL, AX};
        let number = self.number();
        // `AH` to `BH` are numbered between `BL` and `SPL`.
        let low_byte = AL + number + if number < 4 { 0 } else { 4 };
        let (code, register) =
            if count == 1 { (Code::Mov_rm8_r8, low_byte) } else { (Code::Mov_rm16_r16, AX + number) };
        self.asm.emit(code, &[Raw::Memory(address), Raw::Register(register)]);
    }

    fn low_half(&self) -> Raw {
        Raw::Register(Register::EAX + self.number())
    }
}

impl<'a> Vector<'a> {
    /// For each byte of `indices`, which is below 16, that byte of this vector's quarter.
    pub fn look_up_bytes(&self, indices: &Self) -> Self {
        self.asm.combine(opcode::SHUFFLE_BYTES, self, indices)
    }

    /// `self += value`, byte by byte.
    pub fn accumulate_bytes(&self, value: impl Operand) {
        self.update(opcode::BYTES_ADD, value);
    }

    /// The number of set bits in each lane. Needs `Isa::counts_bits`.
    pub fn count_bits(self) -> Self {
        self.unary(opcode::COUNT_BITS)
    }
}

impl<'a> Condition<'a> {
    /// The truth of lane `i` in bit `i`.
    pub fn bits(&self) -> Scalar<'a> {
        let (asm, bits) = (self.asm, self.asm.scalar(0));
        let (code, truths) = match asm.lanes() {
            _ if asm.has_masks() => (Code::VEX_Kmovw_r32_kr, self.mask()),
            4 => (Code::Movmskps_r32_xmm, Register::XMM0 + u32::from(self.bit)),
            _ => (Code::VEX_Vmovmskps_r32_ymm, Register::YMM0 + u32::from(self.bit)),
        };
        asm.emit(code, &[bits.low_half(), Raw::Register(truths)]);
        bits
    }
}
