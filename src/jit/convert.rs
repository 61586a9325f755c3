//! Loads and stores that convert between a tensor's data type and 32-bit lanes.
//!
//! Each touches exactly the elements that it is given, and unused lanes load as zero bits before conversion. Elements
//! of four bits are moved in pairs that fill a byte.

use super::assembler::{Address, Asm, Raw};
use super::opcode::{self, Opcode};
use super::transfer::{Run, runs};
use super::vector::{Bits, Comparison, Operand, Vector};
use crate::memory::DataType;
use crate::runtime::Isa;

/// A binary float narrower than f32.
struct SmallFloat {
    exponent_bits: u32,
    mantissa_bits: u32,
    /// The magnitude that values too large are stored as.
    overflow: u32,
    /// The magnitude that NaN is stored as; `None` if every code is a number.
    nan: Option<u32>,
}

impl SmallFloat {
    fn of(data_type: DataType) -> Option<Self> {
        let (exponent_bits, mantissa_bits, overflow, nan) = match data_type {
            DataType::F16 => (5, 10, 0x7c00, Some(0x7e00)),
            DataType::F8E5M2 => (5, 2, 0x7c, Some(0x7e)),
            DataType::F8E4M3 => (4, 3, 0x7f, Some(0x7f)),
            DataType::F4E2M1 => (2, 1, 7, None),
            DataType::F4E3M0 => (3, 0, 7, None),
            _ => return None,
        };
        Some(Self { exponent_bits, mantissa_bits, overflow, nan })
    }

    fn sign_bit(&self) -> u32 {
        self.exponent_bits + self.mantissa_bits
    }

    /// What turns this format's exponent into f32's, in place.
    fn rebias(&self) -> u32 {
        (128 - (1 << (self.exponent_bits - 1))) << 23
    }

    fn least_normal(&self) -> f32 {
        f32::from_bits(self.rebias() + (1 << 23))
    }

    fn decode<'a>(&self, code: Vector<'a>) -> Vector<'a> {
        let magnitude = &code & Bits((1 << self.sign_bit()) - 1);
        let sign = (code ^ &magnitude) << (31 - self.sign_bit());
        let mut value = (magnitude.copy() << (23 - self.mantissa_bits)).integer_add(Bits(self.rebias()));
        if let Some(nan) = self.nan {
            let special = magnitude.integer_greater(Bits(self.overflow - 1));
            // A format whose only special value is NaN has no infinity to keep.
            let exponent = if nan == self.overflow { 0x7fc0_0000 } else { 0x7f80_0000 };
            value = value | sign.asm.vector(Bits(exponent)).keep_where(&special);
        }
        let is_normal = magnitude.integer_greater(Bits((1 << self.mantissa_bits) - 1));
        let subnormal = magnitude.into_float() * (self.least_normal() / (1 << self.mantissa_bits) as f32);
        subnormal.replace_where(&is_normal, value) | sign
    }

    fn encode<'a>(&self, value: Vector<'a>) -> Vector<'a> {
        let dropped = 23 - self.mantissa_bits;
        let magnitude = value.copy().abs();
        let sign = (value ^ &magnitude) >> (31 - self.sign_bit());
        let rebiased = magnitude.copy().integer_subtract(Bits(self.rebias()));
        let normal = round_off(rebiased, dropped).integer_min(Bits(self.overflow));
        // Adding a float whose last place is the subnormal step rounds to that step.
        let shifter = self.least_normal() * (1 << dropped) as f32;
        let subnormal = (&magnitude + shifter).integer_subtract(shifter);
        let mut code = normal.replace_where(&magnitude.compare(Comparison::Less, self.least_normal()), subnormal);
        if let Some(nan) = self.nan {
            code = code.replace_where(&magnitude.compare(Comparison::Unordered, &magnitude), Bits(nan));
        }
        code | sign
    }
}

/// Shifts `bits` bits out of each lane, rounding to nearest even.
fn round_off(value: Vector, bits: u32) -> Vector {
    let odd = (value.copy() >> bits) & Bits(1);
    value.integer_add(odd).integer_add(Bits((1 << (bits - 1)) - 1)) >> bits
}

/// Whether moving `data_type` takes more than two spare registers.
pub fn is_costly(isa: Isa, data_type: DataType) -> bool {
    match data_type {
        DataType::F16 => isa == Isa::Sse41,
        DataType::E8M0 => true,
        _ => SmallFloat::of(data_type).is_some(),
    }
}

impl Asm {
    /// A constant whose first `lanes` lanes have every bit set.
    pub fn first_lanes_mask(&self, lanes: usize) -> Address {
        self.constant(&(0..self.lanes()).map(|lane| if lane < lanes { !0 } else { 0 }).collect::<Vec<u32>>())
    }

    /// Applies a widening instruction to `runs`, from memory if they fill its operand of `bytes` bytes.
    fn widen(&self, opcode: Opcode, bytes: usize, runs: &[Run]) -> Vector<'_> {
        let (result, source) = match *runs {
            [Run { position: 0, address, bytes: found }] if found == bytes => (self.undefined(), Raw::Memory(address)),
            _ => {
                let packed = self.load_runs(runs);
                let source = self.sized(&packed, bytes / 4);
                (packed, source)
            }
        };
        self.instruction(opcode, &[self.raw(&result), source]);
        result
    }

    /// Integers as s32, and floats as their bits.
    pub(super) fn load_codes(&self, data_type: DataType, runs: &[Run]) -> Vector<'_> {
        let lanes = self.lanes();
        match (data_type, data_type.bits()) {
            (_, 32) => self.load_runs(runs),
            (DataType::S16, _) => self.widen(opcode::FROM_S16, 2 * lanes, runs),
            (_, 16) => self.widen(opcode::FROM_U16, 2 * lanes, runs),
            (DataType::S8, _) => self.widen(opcode::FROM_S8, lanes, runs),
            (_, 8) => self.widen(opcode::FROM_U8, lanes, runs),
            (_, 4) => {
                let nibbles = self.load_runs(runs);
                self.narrowed(4, || nibbles.update(opcode::ZIP_LOW_BYTES, nibbles.copy() >> 4));
                self.instruction(opcode::FROM_U8, &[self.raw(&nibbles), self.sized(&nibbles, 4)]);
                if data_type == DataType::S4 { (nibbles << 28).shift_right_signed(28) } else { nibbles & Bits(15) }
            }
            _ => {
                self.fail("no vector conversion for this data type");
                self.undefined()
            }
        }
    }

    pub(super) fn load_floats(&self, data_type: DataType, runs: &[Run]) -> Vector<'_> {
        if data_type == DataType::F16 && self.isa() > Isa::Sse41 {
            return self.widen(opcode::FROM_F16, 2 * self.lanes(), runs);
        }
        self.load_codes(data_type, runs).decode(data_type)
    }

    /// `lanes` adjacent elements, as f32.
    pub fn load(&self, data_type: DataType, address: Address, lanes: usize) -> Vector<'_> {
        self.load_floats(data_type, &[Run { position: 0, address, bytes: data_type.bytes(lanes) }])
    }

    /// `lanes` adjacent elements in 32-bit lanes: integers as s32, and floats as their bits.
    pub fn load_integers(&self, data_type: DataType, address: Address, lanes: usize) -> Vector<'_> {
        self.load_codes(data_type, &[Run { position: 0, address, bytes: data_type.bytes(lanes) }])
    }

    /// A pair of adjacent s8 for each of `lanes` lanes, as pairs of s16.
    pub fn load_byte_pairs(&self, address: Address, lanes: usize) -> Vector<'_> {
        self.widen(opcode::HALVES_FROM_S8, 2 * self.lanes(), &[Run { position: 0, address, bytes: 2 * lanes }])
    }

    /// One element in every lane, as f32.
    pub fn broadcast(&self, data_type: DataType, address: Address) -> Vector<'_> {
        match data_type {
            DataType::F32 => self.broadcast_bytes(address, 4),
            DataType::S32 => self.broadcast_bytes(address, 4).into_float(),
            DataType::Bf16 => self.broadcast_bytes(address, 2) << 16,
            _ => self.narrowed(4, || self.load(data_type, address, 1)).spread(),
        }
    }

    /// An element for each lane, as f32, by the best means: a load, a broadcast, or piece by piece.
    pub fn gather(&self, data_type: DataType, lanes: &[Address]) -> Vector<'_> {
        if data_type.bytes(lanes.len()) > data_type.size() && lanes.iter().all(|&lane| lane == lanes[0]) {
            return self.broadcast(data_type, lanes[0]);
        }
        self.load_floats(data_type, &lane_runs(data_type, lanes.iter().copied().map(Some)))
    }

    /// As [`Asm::gather`], giving what [`Asm::load_integers`] gives.
    pub fn gather_integers(&self, data_type: DataType, lanes: &[Address]) -> Vector<'_> {
        self.load_codes(data_type, &lane_runs(data_type, lanes.iter().copied().map(Some)))
    }
}

/// Lanes of four bits come in pairs, which name the same byte.
pub(super) fn lane_runs(data_type: DataType, lanes: impl Iterator<Item = Option<Address>>) -> Vec<Run> {
    runs(data_type.size(), lanes.step_by(if data_type.bits() == 4 { 2 } else { 1 }))
}

impl Vector<'_> {
    /// What [`Asm::load_codes`] gives, as f32.
    pub(super) fn decode(self, data_type: DataType) -> Self {
        match (data_type, SmallFloat::of(data_type)) {
            (_, Some(format)) => format.decode(self),
            (DataType::F32, _) => self,
            (DataType::Bf16, _) => self << 16,
            (DataType::E8M0, _) => {
                let is_nan = self.integer_equal(Bits(255));
                // Code 0 is 2^-127, a subnormal.
                (self << 23).integer_max(Bits(1 << 22)).all_ones_where(&is_nan)
            }
            _ => self.into_float(),
        }
    }

    /// Of the elements that fill each lane, the one at `index`, as f32 in a new vector.
    pub fn field(&self, data_type: DataType, index: usize) -> Self {
        let bits = data_type.bits() as u32;
        let (below, above) = (index as u32 * bits, 32 - (index as u32 + 1) * bits);
        if bits == 4 && self.asm.lanes() == 16 {
            let value = |code: u32| match data_type {
                DataType::U4 => code as f32,
                DataType::S4 => ((code << 28) as i32 >> 28) as f32,
                DataType::F4E2M1 => {
                    [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][code as usize % 8] * [1.0, -1.0][code as usize / 8]
                }
                _ => [0.0, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0][code as usize % 8] * [1.0, -1.0][code as usize / 8],
            };
            return self
                .shifted_copy(opcode::SHIFT_RIGHT, below)
                .look_up(std::array::from_fn(|code| value(code as u32)));
        }
        let mask = Bits(u32::MAX >> (32 - bits));
        let codes = match (matches!(data_type, DataType::S4 | DataType::S8), below, above) {
            (true, _, 0) => self.shifted_copy(opcode::SHIFT_RIGHT_SIGNED, below),
            (true, ..) => self.shifted_copy(opcode::SHIFT_LEFT, above).shift_right_signed(32 - bits),
            (false, 0, _) => self & mask,
            (false, _, 0) => self.shifted_copy(opcode::SHIFT_RIGHT, below),
            (false, ..) => self.shifted_copy(opcode::SHIFT_RIGHT, below) & mask,
        };
        codes.decode(data_type)
    }

    /// Applies a narrowing instruction, whose result takes `bytes` bytes.
    fn narrow(&self, opcode: Opcode, bytes: usize, immediate: Option<u8>) {
        let operands = [self.asm.sized(self, bytes / 4), self.asm.raw(self), Raw::Byte(immediate.unwrap_or(0))];
        self.asm.instruction(opcode, &operands[..2 + usize::from(immediate.is_some())]);
    }

    /// Packs all lanes into 16-bit halves of the first quarter, with saturation. For AVX2 and below.
    fn pack(&self, opcode: Opcode) {
        let upper = (self.asm.lanes() == 8).then(|| self.quarter(1));
        self.asm.narrowed(4, || self.update(opcode, upper.as_ref().unwrap_or(self)));
    }

    /// Stores what [`Asm::load_codes`] gives; 8-bit integers saturate.
    pub(super) fn store_codes(mut self, data_type: DataType, runs: &[Run]) {
        let (asm, lanes) = (self.asm, self.asm.lanes());
        let signed = matches!(data_type, DataType::S8 | DataType::S16);
        match (data_type.bits(), asm.has_masks()) {
            (32, _) => {}
            (16, true) => self.narrow(opcode::NARROW_TO_16, 2 * lanes, None),
            (16, false) => self.pack(if signed { opcode::PACK_TO_S16 } else { opcode::PACK_TO_U16 }),
            (8, true) if signed => self.narrow(opcode::NARROW_TO_S8, lanes, None),
            (8, true) => {
                self = self.integer_max(Bits(0));
                self.narrow(opcode::NARROW_TO_U8, lanes, None);
            }
            (8, false) => {
                self.pack(opcode::PACK_TO_S16);
                asm.narrowed(4, || self.update(if signed { opcode::PACK_TO_S8 } else { opcode::PACK_TO_U8 }, &self));
            }
            (4, masks) => {
                self = self & Bits(15);
                if masks {
                    self.narrow(opcode::NARROW_TO_U8, lanes, None);
                } else {
                    self.pack(opcode::PACK_TO_S16);
                    asm.narrowed(4, || self.update(opcode::PACK_TO_U8, &self));
                }
                let even_bytes = std::array::from_fn(|byte| 2 * byte as u8);
                self = asm.narrowed(4, || ((self.copy() >> 4) | self).shuffle_bytes(even_bytes));
            }
            _ => asm.fail("no vector conversion for this data type"),
        }
        asm.store_runs(&self, runs);
    }

    pub(super) fn store_floats(mut self, data_type: DataType, runs: &[Run]) {
        /// Rounds to nearest even whatever the caller's mode.
        const NEAREST_EVEN: u8 = 0;
        let (asm, bytes) = (self.asm, 2 * self.asm.lanes());
        match data_type {
            DataType::F16 if asm.isa() > Isa::Sse41 => self.narrow(opcode::TO_F16, bytes, Some(NEAREST_EVEN)),
            DataType::Bf16 if asm.isa() >= Isa::Avx512Bf16 => self.narrow(opcode::TO_BF16, bytes, None),
            // What is too high converts to `u32::MAX`, which then saturates.
            DataType::U8 if asm.has_masks() => {
                self = self.max(asm.zero()).unary(opcode::TO_UNSIGNED);
                self.narrow(opcode::NARROW_TO_U8, bytes / 2, None);
            }
            _ => return self.encode(data_type).store_codes(data_type, runs),
        }
        asm.store_runs(&self, runs);
    }

    /// From f32 to what [`Vector::store_integers`] takes.
    pub fn encode(self, data_type: DataType) -> Self {
        /// The largest f32 below 2^31.
        const LARGEST_S32: f32 = 2_147_483_520.0;
        match (data_type, SmallFloat::of(data_type)) {
            (_, Some(format)) => format.encode(self),
            (DataType::F32, _) => self,
            (DataType::Bf16, _) => {
                // Rounding could carry a NaN's payload into its exponent and sign.
                let is_nan = self.compare(Comparison::Unordered, &self);
                round_off(self.replace_where(&{ is_nan }, f32::NAN), 16)
            }
            (DataType::E8M0, _) => (self >> 23) & Bits(255),
            (DataType::S4, _) => self.max(-8.0).min(7.0).into_integer(),
            (DataType::U4, _) => self.max(0.0).min(15.0).into_integer(),
            (DataType::S16, _) => self.max(-32768.0).min(32767.0).into_integer(),
            // What is too low, or NaN, converts to `i32::MIN`, which then saturates.
            _ => self.at_most(LARGEST_S32).into_integer(),
        }
    }

    /// Writes the first `lanes` floats as adjacent elements, rounded to nearest even; integers saturate.
    pub fn store(self, data_type: DataType, address: Address, lanes: usize) {
        self.store_floats(data_type, &[Run { position: 0, address, bytes: data_type.bytes(lanes) }]);
    }

    /// The reverse of [`Asm::load_integers`].
    pub fn store_integers(self, data_type: DataType, address: Address, lanes: usize) {
        self.store_codes(data_type, &[Run { position: 0, address, bytes: data_type.bytes(lanes) }]);
    }

    /// The reverse of [`Asm::gather`].
    pub fn scatter(self, data_type: DataType, lanes: &[Address]) {
        self.store_floats(data_type, &lane_runs(data_type, lanes.iter().copied().map(Some)));
    }

    /// The reverse of [`Asm::gather_integers`].
    pub fn scatter_integers(self, data_type: DataType, lanes: &[Address]) {
        self.store_codes(data_type, &lane_runs(data_type, lanes.iter().copied().map(Some)));
    }

    /// Adds `noise`, 16 random bits in an integer, to the bits that a float of type `to` lacks, and cuts those off. As
    /// in oneDNN, an 8-bit result saturates and is zero below the normal range.
    pub fn dithered(self, noise: Self, to: DataType) -> Self {
        let format = SmallFloat::of(to);
        let dropped = (1 << (23 - format.as_ref().map_or(7, |format| format.mantissa_bits))) - 1;
        let mut result = (noise & Bits(dropped & 0xffff)).integer_add(&self) & Bits(!dropped);
        if let Some(format) = format.filter(|_| to.bits() == 8) {
            let largest = f32::from_bits(((format.overflow - 1) << (23 - format.mantissa_bits)) + format.rebias());
            let is_normal = result.copy().abs().compare(Comparison::NotLess, format.least_normal());
            result = result.keep_where(&is_normal).max(-largest).min(largest);
        }
        result.all_ones_where(&self.compare(Comparison::Unordered, &self))
    }

    /// Keeps the first `lanes` lanes and replaces the rest with `filler`'s.
    pub fn first_lanes(self, lanes: usize, filler: impl Operand) -> Self {
        if lanes >= self.asm.lanes() {
            return self;
        }
        let keep = self.asm.first_lanes_mask(lanes);
        ((self ^ &filler) & keep) ^ filler
    }

    /// Of each lane's four s8, the first and third, or else the second and fourth, as a pair of s16.
    pub fn alternate_bytes(self, odd: bool) -> Self {
        let value = if odd { self } else { self.shifted(opcode::HALVES_SHIFT_LEFT, 8) };
        value.shifted(opcode::HALVES_SHIFT_RIGHT_SIGNED, 8)
    }
}
