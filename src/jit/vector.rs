//! Vector registers and lane-wise arithmetic.
//!
//! Operations take their first operand by value and reuse its register, or by reference (`&x + &y`, `x.copy()`) and
//! take a new one. The second operand may be a register, a number for every lane, or a whole vector in memory.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Shl, Shr, Sub};

use iced_x86::Register;

use super::assembler::{Address, Asm, Raw, class};
use super::opcode::{self, Opcode};
use crate::memory::DataType;
use crate::runtime::Isa;

/// A vector register of [`Asm::lanes`] 32-bit lanes.
pub struct Vector<'a> {
    pub(super) asm: &'a Asm,
    number: u8,
}

impl Drop for Vector<'_> {
    fn drop(&mut self) {
        self.asm.release(self.number);
    }
}

/// The same bit pattern in every lane.
#[derive(Clone, Copy)]
pub struct Bits(pub u32);

/// Where an operand's lanes come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Register(u8),
    Memory(Address),
}

/// What an instruction can read: a [`Vector`], an `f32`, [`Bits`], or the [`Address`] of a whole vector.
pub trait Operand {
    fn source(&self, asm: &Asm) -> Source;
}

impl Operand for Source {
    fn source(&self, _: &Asm) -> Source {
        *self
    }
}

impl Operand for Vector<'_> {
    fn source(&self, _: &Asm) -> Source {
        Source::Register(self.number)
    }
}

impl Operand for Address {
    fn source(&self, _: &Asm) -> Source {
        Source::Memory(*self)
    }
}

impl Operand for Bits {
    fn source(&self, asm: &Asm) -> Source {
        Source::Memory(asm.constant(&[self.0; 16][..asm.isa().lanes()]))
    }
}

impl Operand for f32 {
    fn source(&self, asm: &Asm) -> Source {
        Bits(self.to_bits()).source(asm)
    }
}

impl<T: Operand + ?Sized> Operand for &T {
    fn source(&self, asm: &Asm) -> Source {
        (**self).source(asm)
    }
}

/// Comparisons of floats. Those that begin with `Not`, and `Unordered`, hold when either side is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Less,
    LessOrEqual,
    Unordered,
    NotEqual,
    NotLess,
    NotLessOrEqual,
    GreaterOrEqual = 13,
    Greater = 14,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    NearestEven,
    Down,
}

/// A truth value for each lane: a mask register on AVX-512, a vector elsewhere.
pub struct Condition<'a> {
    pub(super) asm: &'a Asm,
    pub(super) bit: u8,
}

impl Drop for Condition<'_> {
    fn drop(&mut self) {
        self.asm.release(self.bit);
    }
}

impl Condition<'_> {
    pub(super) fn mask(&self) -> Register {
        Register::K0 + u32::from(self.bit - 48)
    }

    pub(super) fn vector(&self) -> Source {
        Source::Register(self.bit)
    }
}

impl Asm {
    pub(super) fn has_masks(&self) -> bool {
        self.isa() >= Isa::Avx512
    }

    /// `source` as an instruction's operand of `lanes` lanes, or of 128 bits if that is more.
    pub(super) fn sized(&self, source: &impl Operand, lanes: usize) -> Raw {
        let first = [Register::XMM0, Register::YMM0, Register::ZMM0][lanes / 8];
        match source.source(self) {
            Source::Register(number) => Raw::Register(first + u32::from(number)),
            Source::Memory(address) => Raw::Memory(address),
        }
    }

    pub(super) fn raw(&self, source: &impl Operand) -> Raw {
        self.sized(source, self.lanes())
    }

    pub(super) fn instruction(&self, opcode: Opcode, operands: &[Raw]) {
        self.emit(opcode.code(self.isa(), self.lanes()), operands);
    }

    /// As [`Asm::instruction`], where every operand is a whole vector.
    fn lanewise(&self, opcode: Opcode, operands: &[Raw]) {
        self.instruction(opcode, operands);
        let is_constant = |operand: &Raw| matches!(operand, Raw::Memory(address) if address.is_constant());
        operands.iter().position(is_constant).into_iter().for_each(|operand| self.mark_constant(operand));
    }

    /// `target = left op right`, in three operands or, on SSE, in two.
    pub(super) fn operate(&self, opcode: Opcode, target: Source, left: Source, right: Source, immediate: Option<u8>) {
        let sse = self.isa() == Isa::Sse41;
        // SSE faults on unaligned memory operands, and overwrites `target` before it reads `right`.
        let unaligned = matches!(right, Source::Memory(address) if !address.is_constant());
        if sse && (unaligned || right == target && left != target) {
            return self.operate(opcode, target, left, self.vector(right).source(self), immediate);
        }
        let in_memory = matches!(left, Source::Memory(_));
        if in_memory && right == target {
            return self.operate(opcode, target, self.vector(left).source(self), right, immediate);
        }
        let left = if sse || in_memory { self.copy_into(target, left) } else { left };
        let operands = [self.raw(&target), self.raw(&left), self.raw(&right), Raw::Byte(immediate.unwrap_or(0))];
        self.lanewise(opcode, &operands[sse.into()..3 + usize::from(immediate.is_some())]);
    }

    fn copy_into(&self, target: Source, value: Source) -> Source {
        match value {
            _ if value == target => {}
            Source::Register(_) => self.instruction(opcode::COPY, &[self.raw(&target), self.raw(&value)]),
            Source::Memory(_) => self.lanewise(opcode::LOAD, &[self.raw(&target), self.raw(&value)]),
        }
        target
    }

    /// A register with unspecified contents.
    pub fn undefined(&self) -> Vector<'_> {
        Vector { asm: self, number: self.take(class::VECTOR) }
    }

    /// A register that holds `value`.
    pub fn vector(&self, value: impl Operand) -> Vector<'_> {
        let vector = self.undefined();
        vector.assign(value);
        vector
    }

    pub fn zero(&self) -> Vector<'_> {
        let vector = self.undefined();
        vector.clear();
        vector
    }

    pub(super) fn combine(&self, opcode: Opcode, left: impl Operand, right: impl Operand) -> Vector<'_> {
        let result = self.undefined();
        self.operate(opcode, result.source(self), left.source(self), right.source(self), None);
        result
    }

    pub(super) fn condition(&self) -> Condition<'_> {
        Condition { asm: self, bit: self.take(if self.has_masks() { class::MASK } else { class::VECTOR }) }
    }

    fn test(&self, opcode: Opcode, left: &Vector, right: Source, immediate: Option<u8>) -> Condition<'_> {
        let condition = self.condition();
        if self.has_masks() {
            let mask = Raw::Register(condition.mask());
            let operands = [mask, self.raw(left), self.raw(&right), Raw::Byte(immediate.unwrap_or(0))];
            self.lanewise(opcode, &operands[..3 + usize::from(immediate.is_some())]);
        } else {
            self.operate(opcode, condition.vector(), left.source(self), right, immediate);
        }
        condition
    }
}

/// Defines `fn name(self, other) -> Self`, which works in place.
macro_rules! in_place {
    ($($(#[$doc:meta])* $name:ident = $opcode:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(self, other: impl Operand) -> Self {
            self.update(opcode::$opcode, other);
            self
        }
    )*};
}

impl<'a> Vector<'a> {
    pub fn asm(&self) -> &'a Asm {
        self.asm
    }

    pub fn copy(&self) -> Self {
        self.asm.vector(self)
    }

    /// Overwrites this register, which is how a value is carried round a loop.
    pub fn assign(&self, value: impl Operand) {
        self.asm.copy_into(self.source(self.asm), value.source(self.asm));
    }

    pub fn clear(&self) {
        self.asm.narrowed(4, || self.update(opcode::XOR, self));
    }

    pub(super) fn update(&self, opcode: Opcode, other: impl Operand) {
        let this = self.source(self.asm);
        self.asm.operate(opcode, this, this, other.source(self.asm), None);
    }

    pub(super) fn unary(self, opcode: Opcode) -> Self {
        self.asm.instruction(opcode, &[self.asm.raw(&self); 2]);
        self
    }

    pub(super) fn shifted(self, opcode: Opcode, bits: u32) -> Self {
        let operands = [self.asm.raw(&self), self.asm.raw(&self), Raw::Byte(bits as u8)];
        self.asm.instruction(opcode, &operands[usize::from(self.asm.isa() == Isa::Sse41)..]);
        self
    }

    pub(super) fn shifted_copy(&self, opcode: Opcode, bits: u32) -> Self {
        if self.asm.isa() == Isa::Sse41 {
            return self.copy().shifted(opcode, bits);
        }
        let result = self.asm.undefined();
        self.asm.instruction(opcode, &[self.asm.raw(&result), self.asm.raw(self), Raw::Byte(bits as u8)]);
        result
    }

    in_place! {
        /// The greater of the two; `other` if either is NaN.
        max = MAXIMUM;
        /// The lesser of the two; `other` if either is NaN.
        min = MINIMUM;
        /// `!self & other`.
        and_not = AND_NOT;
        integer_add = INTEGER_ADD;
        integer_subtract = INTEGER_SUBTRACT;
        integer_multiply = INTEGER_MULTIPLY;
        /// The unsigned product of the even lanes, in each pair of lanes.
        wide_multiply = WIDE_MULTIPLY;
        integer_max = INTEGER_MAXIMUM;
        integer_min = INTEGER_MINIMUM;
    }

    /// At least `bound`; NaN stays NaN.
    pub fn at_least(self, bound: impl Operand) -> Self {
        self.asm.combine(opcode::MAXIMUM, bound, &self)
    }

    /// At most `bound`; NaN stays NaN.
    pub fn at_most(self, bound: impl Operand) -> Self {
        self.asm.combine(opcode::MINIMUM, bound, &self)
    }

    /// The greater of the two; NaN if either is.
    pub fn max_or_nan(self, other: impl Operand) -> Self {
        let is_nan = self.compare(Comparison::Unordered, &other);
        self.max(other).all_ones_where(&is_nan)
    }

    /// The lesser of the two; NaN if either is.
    pub fn min_or_nan(self, other: impl Operand) -> Self {
        let is_nan = self.compare(Comparison::Unordered, &other);
        self.min(other).all_ones_where(&is_nan)
    }

    /// Sets every bit, which makes a NaN, where `condition` holds.
    pub fn all_ones_where(self, condition: &Condition) -> Self {
        if self.asm.has_masks() { self.replace_where(condition, Bits(!0)) } else { self | condition.vector() }
    }

    pub fn abs(self) -> Self {
        self & Bits(!0 >> 1)
    }

    pub fn sqrt(self) -> Self {
        self.unary(opcode::SQUARE_ROOT)
    }

    pub fn round(self, rounding: Rounding) -> Self {
        /// Keeps the inexact flag from being raised.
        const QUIET: u8 = 8;
        let this = self.asm.raw(&self);
        self.asm.instruction(opcode::ROUND, &[this, this, Raw::Byte(QUIET | rounding as u8)]);
        self
    }

    /// Rounds floats to 32-bit integers in the caller's rounding mode; what does not fit becomes `i32::MIN`.
    pub fn into_integer(self) -> Self {
        self.unary(opcode::TO_INTEGER)
    }

    pub fn into_float(self) -> Self {
        self.unary(opcode::TO_FLOAT)
    }

    pub fn shift_right_signed(self, bits: u32) -> Self {
        self.shifted(opcode::SHIFT_RIGHT_SIGNED, bits)
    }

    /// `self * factor + addend`, fused from AVX2 on.
    pub fn mul_add(self, factor: impl Operand, addend: impl Operand) -> Self {
        let asm = self.asm;
        let (this, factor, addend) = (self.source(asm), factor.source(asm), addend.source(asm));
        match (factor, addend) {
            _ if asm.isa() == Isa::Sse41 => return self * factor + addend,
            (Source::Register(_), _) => asm.operate(opcode::MULTIPLY_ADD_213, this, factor, addend, None),
            (_, Source::Register(_)) => asm.operate(opcode::MULTIPLY_ADD_132, this, addend, factor, None),
            _ => return self.mul_add(asm.vector(factor), addend),
        }
        self
    }

    /// `self += value`.
    pub fn accumulate(&self, value: impl Operand) {
        self.update(opcode::ADD, value);
    }

    /// `self += value` where `condition` holds.
    pub fn accumulate_where(&self, condition: Condition, value: &Vector) {
        let (asm, this) = (self.asm, self.asm.raw(self));
        if asm.has_masks() {
            let add = opcode::ADD.code(asm.isa(), asm.lanes());
            return asm.emit_masked(add, &[this, this, asm.raw(value)], condition.mask(), false);
        }
        asm.operate(opcode::AND, condition.vector(), condition.vector(), value.source(asm), None);
        self.accumulate(condition.vector());
    }

    /// `self = max(self, value)` over elements of a type, which lie side by side: s8, u8, s32 or f32.
    pub fn raise(&self, data_type: DataType, value: impl Operand) {
        let opcode = match data_type {
            DataType::S8 => opcode::S8_MAXIMUM,
            DataType::U8 => opcode::U8_MAXIMUM,
            DataType::S32 => opcode::INTEGER_MAXIMUM,
            _ => opcode::MAXIMUM,
        };
        self.update(opcode, value);
    }

    /// Changes this register by operations that take it by value and work in place.
    pub fn modify(&self, change: impl FnOnce(Self) -> Self) {
        let changed = change(Self { asm: self.asm, number: self.number });
        if changed.number != self.number {
            self.asm.fail("a change left its register");
        }
        std::mem::forget(changed);
    }

    /// `self = max(self, value)`, ignoring a `value` of NaN.
    pub fn raise_unless_nan(&self, value: Self) {
        if self.asm.isa() == Isa::Sse41 {
            return self.assign(value.max(self));
        }
        let this = self.source(self.asm);
        self.asm.operate(opcode::MAXIMUM, this, value.source(self.asm), this, None);
    }

    /// `self += value`, as 32-bit integers.
    pub fn accumulate_integers(&self, value: impl Operand) {
        self.update(opcode::INTEGER_ADD, value);
    }

    /// `self += left * right`, fused from AVX2 on; SSE takes a spare register.
    pub fn add_product(&self, left: &Vector, right: impl Operand) {
        if self.asm.isa() == Isa::Sse41 {
            self.accumulate(self.asm.combine(opcode::MULTIPLY, right, left));
        } else {
            self.fused(opcode::MULTIPLY_ADD_231, left, right);
        }
    }

    /// `self -= left * right`.
    pub fn subtract_product(&self, left: &Vector, right: impl Operand) {
        if self.asm.isa() == Isa::Sse41 {
            self.update(opcode::SUBTRACT, self.asm.combine(opcode::MULTIPLY, right, left));
        } else {
            self.fused(opcode::MULTIPLY_SUBTRACT_231, left, right);
        }
    }

    /// Adds to each 32-bit integer the products of a pair of s16; without VNNI this takes a spare register.
    pub fn add_pair_products(&self, left: &Vector, right: impl Operand) {
        if self.asm.isa() >= Isa::Avx512Vnni {
            self.fused(opcode::DOT_PAIRS, left, right);
        } else if self.asm.isa() == Isa::Sse41 {
            self.update(opcode::INTEGER_ADD, self.asm.combine(opcode::MULTIPLY_PAIRS, right, left));
        } else {
            self.update(opcode::INTEGER_ADD, self.asm.combine(opcode::MULTIPLY_PAIRS, left, right));
        }
    }

    /// Adds to each 32-bit integer the products of four u8 and four s8. Without VNNI this takes a spare register,
    /// and the sum of each pair of products saturates at 16 bits.
    pub fn add_quad_products(&self, unsigned: &Vector, signed: impl Operand) {
        if self.asm.isa() >= Isa::Avx512Vnni {
            return self.fused(opcode::DOT_QUADS, unsigned, signed);
        }
        let pairs = self.asm.combine(opcode::MULTIPLY_BYTE_PAIRS, unsigned, signed);
        pairs.update(opcode::MULTIPLY_PAIRS, Bits(0x1_0001));
        self.accumulate_integers(pairs);
    }

    /// Adds to each float the products of a pair of bf16. Needs [`Isa::Avx512Bf16`].
    pub fn add_bf16_products(&self, left: &Vector, right: impl Operand) {
        self.fused(opcode::DOT_BF16, left, right);
    }

    fn fused(&self, opcode: Opcode, left: &Vector, right: impl Operand) {
        self.asm.lanewise(opcode, &[self.asm.raw(self), self.asm.raw(left), self.asm.raw(&right)]);
    }

    pub fn compare(&self, comparison: Comparison, other: impl Operand) -> Condition<'a> {
        let asm = self.asm;
        let mirrored = match comparison {
            Comparison::Greater if asm.isa() == Isa::Sse41 => Comparison::Less,
            Comparison::GreaterOrEqual if asm.isa() == Isa::Sse41 => Comparison::LessOrEqual,
            _ => return asm.test(opcode::COMPARE, self, other.source(asm), Some(comparison as u8)),
        };
        let condition = asm.condition();
        asm.operate(opcode::COMPARE, condition.vector(), other.source(asm), self.source(asm), Some(mirrored as u8));
        condition
    }

    pub fn integer_equal(&self, other: impl Operand) -> Condition<'a> {
        self.asm.test(opcode::INTEGER_EQUAL, self, other.source(self.asm), None)
    }

    pub fn integer_greater(&self, other: impl Operand) -> Condition<'a> {
        self.asm.test(opcode::INTEGER_GREATER, self, other.source(self.asm), None)
    }

    /// `other` where `condition` holds, `self` elsewhere.
    pub fn replace_where(self, condition: &Condition, other: impl Operand) -> Self {
        let asm = self.asm;
        let (blend, this) = (opcode::BLEND.code(asm.isa(), asm.lanes()), asm.raw(&self));
        match asm.isa() {
            Isa::Sse41 => self.update(opcode::XOR, asm.combine(opcode::XOR, other, &self) & condition.vector()),
            Isa::Avx2 => asm.emit(blend, &[this, this, asm.raw(&other), asm.raw(&condition.vector())]),
            _ => asm.emit_masked(blend, &[this, this, asm.raw(&other)], condition.mask(), false),
        }
        self
    }

    /// `self` where `condition` holds, zero elsewhere.
    pub fn keep_where(self, condition: &Condition) -> Self {
        let asm = self.asm;
        if !asm.has_masks() {
            return self & condition.vector();
        }
        asm.emit_masked(opcode::COPY.code(asm.isa(), asm.lanes()), &[asm.raw(&self); 2], condition.mask(), true);
        self
    }
}

macro_rules! operators {
    ($($operator:ident::$method:ident = $opcode:ident;)*) => {$(
        impl<T: Operand> $operator<T> for Vector<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.update(opcode::$opcode, other);
                self
            }
        }

        impl<'a, T: Operand> $operator<T> for &Vector<'a> {
            type Output = Vector<'a>;

            fn $method(self, other: T) -> Vector<'a> {
                self.asm.combine(opcode::$opcode, self, other)
            }
        }
    )*};
}

operators! {
    Add::add = ADD;
    Sub::sub = SUBTRACT;
    Mul::mul = MULTIPLY;
    Div::div = DIVIDE;
    BitAnd::bitand = AND;
    BitOr::bitor = OR;
    BitXor::bitxor = XOR;
}

impl Neg for Vector<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self ^ -0.0
    }
}

impl Shl<u32> for Vector<'_> {
    type Output = Self;

    fn shl(self, bits: u32) -> Self {
        self.shifted(opcode::SHIFT_LEFT, bits)
    }
}

impl Shr<u32> for Vector<'_> {
    type Output = Self;

    fn shr(self, bits: u32) -> Self {
        self.shifted(opcode::SHIFT_RIGHT, bits)
    }
}
