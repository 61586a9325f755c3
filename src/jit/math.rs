//! Elementary functions. The coefficients are minimax fits; `docs/numerics.md` gives the errors.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::opcode;
use super::vector::{Bits, Comparison, Operand, Vector};
use crate::runtime::Isa;

/// The bound on the argument of the `bounded` functions. `exp` of its negative is exactly zero.
pub(super) const SATURATION: f32 = 88.0;

/// `(exp(r) - 1) / r` for `|r| <= ln(2) / 2`, from the constant term up.
const EXP: [f32; 5] = [0.999_999_7, 0.499_991_5, 0.166_676_37, 0.041_897_975, 0.008_290_306];
/// `ln(2)` as a sum whose first term has so few bits that its products with exponents are exact.
const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
const EXPONENT_BIAS: u32 = 127;
const MANTISSA_BITS: u32 = 23;

impl Vector<'_> {
    pub fn square(self) -> Self {
        self.update(opcode::MULTIPLY, &self);
        self
    }

    pub fn reciprocal(self) -> Self {
        self.asm.vector(1.0) / self
    }

    /// `self * factor`, which takes no instruction if that is 1.
    pub fn scaled(self, factor: f32) -> Self {
        if factor == 1.0 { self } else { self * factor }
    }

    /// As [`Vector::min`], into a new register.
    pub(super) fn lesser(&self, other: impl Operand) -> Self {
        self.asm.combine(opcode::MINIMUM, self, other)
    }

    /// The polynomial with these coefficients, from the constant term up.
    pub(super) fn polynomial(&self, coefficients: &[f32]) -> Self {
        let (&leading, rest) = coefficients.split_last().expect("a polynomial has a term");
        rest.iter().rev().fold(self.asm.vector(leading), |sum, &coefficient| sum.mul_add(self, coefficient))
    }

    /// Writes `rate * self` as `n * ln(2) + rate * r` and gives `2^(n + offset)` and `r`. The power is zero at
    /// `2^-127` and infinite at `2^128`, and must not pass either.
    fn split_exponent(self, rate: f32, offset: i32) -> (Self, Self) {
        // A sum of this size is rounded to a whole number, whose low bits are then a biased exponent.
        let shifter = ((3 << 22) + EXPONENT_BIAS as i32 + offset) as f32;
        let shifted = self.asm.vector(rate * LOG2_E).mul_add(&self, shifter);
        let exponent = &shifted - shifter;
        let parts: &[f32] = if self.asm.isa() == Isa::Sse41 { &LN_2_PARTS } else { &[LN_2] };
        parts.iter().for_each(|part| self.subtract_product(&exponent, part / rate));
        (shifted << MANTISSA_BITS, self)
    }

    /// Results below 2e-38 are zero.
    pub fn exp(self) -> Self {
        // Half the power and twice the polynomial, because `2^128` times a number below 1 is finite.
        let (power, rest) = self.at_least(0.5 - SATURATION).at_most(89.0).split_exponent(1.0, -1);
        rest.polynomial(&EXP.map(|coefficient| 2.0 * coefficient)).mul_add(rest, 2.0) * power
    }

    /// [`Vector::exp`] of at most 88, in one instruction less.
    pub fn exp_without_overflow(self) -> Self {
        self.at_least(-SATURATION).bounded_exp()
    }

    pub(super) fn bounded_exp(self) -> Self {
        let (power, rest) = self.split_exponent(1.0, 0);
        rest.polynomial(&EXP).mul_add(rest, 1.0) * power
    }

    /// `exp(self) - 1`, for a bounded argument.
    pub(super) fn exp_minus_one(self) -> Self {
        let (power, rest) = self.split_exponent(1.0, 0);
        (rest.polynomial(&EXP) * rest).mul_add(&power, &power - 1.0)
    }

    /// `exp(-self)` as `power * above / below`. Whoever divides anyway saves half of the polynomial.
    fn inverse_exp_fraction(self) -> (Self, Self, Self) {
        // exp(r) = (r^2 + CONSTANT + LINEAR r) / (r^2 + CONSTANT - LINEAR r)
        const CONSTANT: f32 = 12.030_12;
        const LINEAR: f32 = 6.015_022_5;
        let (power, rest) = self.split_exponent(-1.0, 0);
        let above = (&rest - LINEAR).mul_add(&rest, CONSTANT);
        (power, above, (&rest + LINEAR).mul_add(rest, CONSTANT))
    }

    /// Two numbers in the ratio of `1 - logistic(self)` to `logistic(self)`, for a bounded argument.
    pub(super) fn logistic_odds(self) -> (Self, Self) {
        let (power, above, below) = self.inverse_exp_fraction();
        (above * power, below)
    }

    pub(super) fn bounded_logistic(self) -> Self {
        let (power, above, below) = self.inverse_exp_fraction();
        let total = above.mul_add(power, &below);
        below / total
    }

    pub fn logistic(self) -> Self {
        self.at_least(-SATURATION).at_most(SATURATION).bounded_logistic()
    }

    /// By the addition formula, from `tanh(n * ln(2) / 2) = (2^n - 1) / (2^n + 1)`. Those sums are exact, which keeps
    /// results near 1 good enough to take the slope from.
    pub fn tanh(self) -> Self {
        /// From here on the result is 1.
        const END: f32 = 10.0;
        /// `tanh(r) / r` in `r^2`, for `|r| <= ln(2) / 4`.
        const SERIES: [f32; 3] = [1.0, -0.333_312_4, 0.131_077];
        let (power, rest) = self.at_least(-END).at_most(END).split_exponent(2.0, 0);
        let small = (&rest * &rest).polynomial(&SERIES) * rest;
        let (less, more) = (&power - 1.0, power + 1.0);
        let numerator = small.copy().mul_add(&more, &less);
        numerator / small.mul_add(less, more)
    }

    /// `log(1 + self)`, from -1/2 to 1.
    pub(super) fn log_one_plus(self) -> Self {
        /// `2 atanh(s) / s` in `s^2`, for `|s| <= 1/3`.
        const SERIES: [f32; 5] = [2.0, 0.666_664_1, 0.400_217, 0.279_991_42, 0.280_244_53];
        let denominator = &self + 2.0;
        let s = self / denominator;
        (&s * &s).polynomial(&SERIES) * s
    }

    pub fn log(self) -> Self {
        // Subnormals are made normal first.
        let is_small = self.compare(Comparison::Less, f32::MIN_POSITIVE);
        let normal = self.copy().replace_where(&is_small, &self * (1 << MANTISSA_BITS) as f32);
        let correction = self.asm.vector(MANTISSA_BITS as f32).keep_where(&{ is_small });
        // The mantissa is taken between sqrt(1/2) and sqrt(2).
        let exponent = normal.copy().integer_subtract(FRAC_1_SQRT_2).shift_right_signed(MANTISSA_BITS);
        let mantissa = normal.integer_subtract(exponent.copy() << MANTISSA_BITS);
        let exponent = exponent.into_float() - correction;
        let result = exponent.mul_add(LN_2, (mantissa - 1.0).log_one_plus());
        let result = result.replace_where(&self.compare(Comparison::NotLess, f32::INFINITY), &self);
        let result = result.replace_where(&self.compare(Comparison::Equal, 0.0), f32::NEG_INFINITY);
        result.all_ones_where(&self.compare(Comparison::Less, 0.0))
    }

    /// `self ^ -0.75` for a positive number, with one use of the divider. Infinity counts as the largest number.
    pub fn inverse_three_quarter_power(self) -> Self {
        let root = self.at_most(f32::MAX).sqrt();
        let estimate = root.copy().unary(opcode::ESTIMATE_INVERSE_ROOT);
        let square = &estimate * &estimate;
        // The result is `estimate^3 * (1 + excess)^(-3/2)`.
        let (cube, excess) = (estimate * &square, root.mul_add(square, -1.0));
        excess.polynomial(&[1.0, -1.5, 1.875]) * cube
    }

    /// A negative number has a power only if the exponent is whole.
    pub fn power(self, exponent: f32) -> Self {
        /// Up to this exponent, products beat a logarithm for speed and for accuracy.
        const MOST_FACTORS: f32 = 16.0;
        let asm = self.asm;
        match exponent {
            0.0 => asm.vector(1.0),
            0.5 => self.sqrt(),
            1.0 => self,
            _ if exponent.abs() <= MOST_FACTORS && (2.0 * exponent).fract() == 0.0 => match exponent % 2.0 {
                _ if exponent < 0.0 => self.power(-exponent).reciprocal(),
                _ if exponent.fract() != 0.0 => self.copy().power(exponent.trunc()) * self.sqrt(),
                0.0 => self.square().power(exponent / 2.0),
                _ => self.copy().power(exponent - 1.0) * self,
            },
            _ if exponent.fract() != 0.0 => (self.log() * exponent).exp(),
            _ => {
                let sign = &self & Bits(u32::from(exponent % 2.0 != 0.0) << 31);
                (self.abs().log() * exponent).exp() | sign
            }
        }
    }
}
