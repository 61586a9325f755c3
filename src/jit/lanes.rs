//! Moving values between lanes. A quarter is 128 bits: four lanes, whatever the vector's width.

use iced_x86::Code;

use super::assembler::{Asm, Raw};
use super::opcode;
use super::vector::{Operand, Vector};
use crate::runtime::Isa;

fn selector(lanes: [u8; 4]) -> u8 {
    lanes.iter().rev().fold(0, |bits, lane| bits << 2 | lane)
}

/// What names a lane to [`Vector::select_lanes`].
pub fn lane_selector(isa: Isa, lane: usize) -> u32 {
    if isa == Isa::Sse41 { 0x0302_0100 + 0x0404_0404 * lane as u32 } else { lane as u32 }
}

impl Asm {
    /// In each quarter, two of `low`'s lanes and then two of `high`'s.
    pub fn shuffle_two(&self, low: &Vector, high: impl Operand, lanes: [u8; 4]) -> Vector<'_> {
        let result = self.undefined();
        self.operate(opcode::SHUFFLE, result.source(self), low.source(self), high.source(self), Some(selector(lanes)));
        result
    }

    /// In each quarter, lanes of `even` and `odd` by turns: from their lower halves, then from their upper halves.
    pub fn zip<'a>(&'a self, even: Vector<'a>, odd: Vector<'a>) -> [Vector<'a>; 2] {
        let low = self.combine(opcode::ZIP_LOW, &even, &odd);
        even.update(opcode::ZIP_HIGH, odd);
        [low, even]
    }

    /// As one result of [`Asm::zip`], for elements of one byte or of two.
    pub fn zip_small(&self, size: usize, upper: bool, even: impl Operand, odd: impl Operand) -> Vector<'_> {
        use opcode::{ZIP_HIGH_BYTES, ZIP_HIGH_HALVES, ZIP_LOW_BYTES, ZIP_LOW_HALVES};
        let opcodes = [[ZIP_LOW_BYTES, ZIP_HIGH_BYTES], [ZIP_LOW_HALVES, ZIP_HIGH_HALVES]];
        self.combine(opcodes[size - 1][usize::from(upper)], even, odd)
    }

    /// Transposes the 4 x 4 matrix in each quarter, with one spare register.
    pub fn transpose_quarters<'a>(&'a self, [a, b, c, d]: [Vector<'a>; 4]) -> [Vector<'a>; 4] {
        let ([low_ac, high_ac], [low_bd, high_bd]) = (self.zip(a, c), self.zip(b, d));
        let ([first, second], [third, fourth]) = (self.zip(low_ac, low_bd), self.zip(high_ac, high_bd));
        [first, second, third, fourth]
    }
}

impl<'a> Vector<'a> {
    /// Rearranges the lanes of each quarter.
    pub fn shuffle(self, lanes: [u8; 4]) -> Self {
        let this = self.asm.raw(&self);
        self.asm.instruction(opcode::SHUFFLE_ONE, &[this, this, Raw::Byte(selector(lanes))]);
        self
    }

    /// The even lanes of this vector and then of `next`, in an order that [`Vector::in_order`] puts right.
    pub fn even_lanes(self, next: Self) -> Self {
        self.asm.shuffle_two(&self, next, [0, 2, 0, 2])
    }

    pub fn in_order(self) -> Self {
        let half = self.asm.lanes() as u32 / 2;
        let place = |lane: u32| lane % half / 2 * 4 + lane / half * 2 + lane % 2;
        if half == 2 { self } else { self.permute(&(0..2 * half).map(place).collect::<Vec<_>>()) }
    }

    /// Rearranges the bytes of each quarter; an index of 128 or more gives zero.
    pub fn shuffle_bytes(self, bytes: [u8; 16]) -> Self {
        let words: Vec<u32> = bytes.repeat(4).as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        self.update(opcode::SHUFFLE_BYTES, self.asm.constant(&words));
        self
    }

    /// Lane `i` takes lane `lanes[i]`, from anywhere in the vector.
    pub fn permute(self, lanes: &[u32]) -> Self {
        let asm = self.asm;
        match asm.lanes() {
            4 => self.shuffle(std::array::from_fn(|lane| lanes[lane] as u8)),
            _ => self.select_lanes(&asm.vector(asm.constant(lanes))),
        }
    }

    /// As [`Vector::permute`] at the ISA's full width, with a [`lane_selector`] in each lane of `selectors`.
    pub fn select_lanes(self, selectors: &Vector) -> Self {
        let asm = self.asm;
        let code = match asm.lanes() {
            4 => {
                self.update(opcode::SHUFFLE_BYTES, selectors);
                return self;
            }
            8 if !asm.has_masks() => Code::VEX_Vpermps_ymm_ymm_ymmm256,
            8 => Code::EVEX_Vpermps_ymm_k1z_ymm_ymmm256b32,
            _ => Code::EVEX_Vpermps_zmm_k1z_zmm_zmmm512b32,
        };
        asm.emit(code, &[asm.raw(&self), asm.raw(selectors), asm.raw(&self)]);
        self
    }

    /// The entry of `table` that the low four bits of each lane name. Needs 16 lanes.
    pub(super) fn look_up(self, table: [f32; 16]) -> Self {
        let (asm, table) = (self.asm, self.asm.constant(&table.map(f32::to_bits)));
        asm.emit(Code::EVEX_Vpermps_zmm_k1z_zmm_zmmm512b32, &[asm.raw(&self), asm.raw(&self), Raw::Memory(table)]);
        self
    }

    /// The first lane in every lane.
    pub fn spread(self) -> Self {
        if self.asm.isa() == Isa::Sse41 {
            return self.shuffle([0; 4]);
        }
        self.asm.instruction(opcode::BROADCAST_LANE, &[self.asm.raw(&self), self.asm.sized(&self, 4)]);
        self
    }

    /// The lanes that the instructions for a quarter see, and those instructions: insert, extract.
    fn quarter_codes(&self) -> (usize, Code, Code) {
        if self.asm.has_masks() {
            (16, Code::EVEX_Vinsertf32x4_zmm_k1z_zmm_xmmm128_imm8, Code::EVEX_Vextractf32x4_xmmm128_k1z_zmm_imm8)
        } else {
            (8, Code::VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, Code::VEX_Vextractf128_xmmm128_ymm_imm8)
        }
    }

    pub(super) fn insert_quarter(&self, quarter: usize, value: &impl Operand) {
        let (asm, (lanes, insert, _)) = (self.asm, self.quarter_codes());
        let this = asm.sized(self, lanes);
        asm.emit(insert, &[this, this, asm.sized(value, 4), Raw::Byte(quarter as u8)]);
    }

    pub(super) fn extract_quarter(&self, quarter: usize, target: &impl Operand) {
        let (asm, (lanes, _, extract)) = (self.asm, self.quarter_codes());
        asm.emit(extract, &[asm.sized(target, 4), asm.sized(self, lanes), Raw::Byte(quarter as u8)]);
    }

    /// A quarter of this vector as the first quarter of a new one. Needs AVX2.
    pub fn quarter(&self, quarter: usize) -> Self {
        let result = self.asm.undefined();
        self.extract_quarter(quarter, &result);
        result
    }

    /// A new vector in which each lane `i` holds lane `i ^ distance`; `distance` is a power of two.
    pub fn exchanged(&self, distance: usize) -> Self {
        let asm = self.asm;
        let (code, control) = match (distance, asm.lanes()) {
            (1, _) => return asm.shuffle_two(self, self, [1, 0, 3, 2]),
            (2, _) => return asm.shuffle_two(self, self, [2, 3, 0, 1]),
            (_, 8) if !asm.has_masks() => (Code::VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, 1),
            (_, 8) => (Code::EVEX_Vshuff32x4_ymm_k1z_ymm_ymmm256b32_imm8, 1),
            (4, _) => (Code::EVEX_Vshuff32x4_zmm_k1z_zmm_zmmm512b32_imm8, selector([1, 0, 3, 2])),
            _ => (Code::EVEX_Vshuff32x4_zmm_k1z_zmm_zmmm512b32_imm8, selector([2, 3, 0, 1])),
        };
        let result = asm.undefined();
        asm.emit(code, &[asm.raw(&result), asm.raw(self), asm.raw(self), Raw::Byte(control)]);
        result
    }
}
