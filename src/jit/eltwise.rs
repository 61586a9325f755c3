//! The element-wise algorithms and their derivatives. None takes a jump, so all can be interleaved.

use std::f64::consts::FRAC_2_PI;

use super::math::SATURATION;
use super::vector::{Bits, Comparison, Rounding, Vector};
use crate::memory::{BinaryAlgorithm, Eltwise, EltwiseAlgorithm};

/// From here on mish is its argument to the last bit, and `exp(x)^4` is still finite.
const MISH_IS_LINEAR: f32 = 20.0;
/// From here on the logistic factor of the tanh form of GELU is 0 or 1.
const GELU_TANH_SATURATION: f32 = 10.0;

/// The tanh form of GELU is `x * logistic(x * (linear + cubic * x^2))`.
fn gelu_tanh_coefficients() -> (f32, f32) {
    let linear = 2.0 * FRAC_2_PI.sqrt();
    (linear as f32, (0.044715 * linear) as f32)
}

impl<'a> Vector<'a> {
    pub fn eltwise(self, function: &Eltwise) -> Self {
        use EltwiseAlgorithm::*;
        let (asm, alpha, beta) = (self.asm, function.alpha.0, function.beta.0);
        match function.algorithm {
            Abs => self.abs(),
            Clip | ClipV2 => self.at_least(alpha).at_most(beta),
            Elu => {
                let negative = self.lesser(0.0).max(-SATURATION).exp_minus_one();
                negative.scaled(alpha) + self.at_least(0.0)
            }
            Exp => self.exp(),
            GeluErf => self.gelu_erf(),
            GeluTanh => {
                let (linear, cubic) = gelu_tanh_coefficients();
                let x = self.at_least(-GELU_TANH_SATURATION);
                let argument = (&x * &x).mul_add(cubic, linear) * &x;
                argument.min(SATURATION).bounded_logistic() * x
            }
            HardSigmoid => self.mul_add(alpha, beta).at_least(0.0).at_most(1.0),
            HardSwish => {
                let gate = asm.vector(alpha).mul_add(&self, beta).at_least(0.0).at_most(1.0);
                gate * self.finite_against(alpha)
            }
            Linear if beta == 0.0 => self.scaled(alpha),
            Linear => self.mul_add(alpha, beta),
            Log => self.log(),
            Logistic => self.logistic(),
            Mish => {
                // tanh(log(1 + e)) = n / (n + 2), where n = e * (e + 2).
                let x = self.at_least(-SATURATION);
                let e = x.lesser(MISH_IS_LINEAR).bounded_exp();
                let n = (&e + 2.0) * e;
                let denominator = &n + 2.0;
                n / denominator * x
            }
            Pow => self.power(beta).scaled(alpha),
            Relu if alpha == 0.0 => asm.zero().max(self),
            Relu if alpha > 0.0 && alpha <= 1.0 => (&self * alpha).max(self),
            Relu => self.prelu(asm.vector(alpha)),
            Round => self.round(Rounding::NearestEven),
            SoftRelu => {
                let decay = (self.copy().scaled(alpha) | -0.0).max(-SATURATION).bounded_exp();
                let ramp = if alpha < 0.0 { self.at_most(0.0) } else { self.at_least(0.0) };
                decay.log_one_plus().mul_add(alpha.recip(), ramp)
            }
            Sqrt => self.sqrt(),
            Square => self.square(),
            Swish if alpha == 0.0 => self * 0.5,
            Swish if alpha == 1.0 => {
                let x = self.at_least(-SATURATION);
                x.lesser(SATURATION).bounded_logistic() * x
            }
            Swish => (&self * alpha).logistic() * self.finite_against(alpha),
            Tanh => self.tanh(),
            Floor => self.round(Rounding::Down),
            Not => self.binary(BinaryAlgorithm::Equal, asm.zero()),
            PositiveSqrt => self.max(0.0).sqrt(),
        }
    }

    /// The slope of `function` at this argument or, with `derive_from_result`, where it has this result.
    pub fn derivative(self, function: &Eltwise) -> Self {
        use Comparison::{Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
        use EltwiseAlgorithm::*;
        let (asm, alpha, beta) = (self.asm, function.alpha.0, function.beta.0);
        let between = |x: &Self, low: f32, upper: Comparison, high: f32, slope: Self| {
            slope.keep_where(&x.compare(Greater, low)).keep_where(&x.compare(upper, high))
        };
        match (function.algorithm, function.derive_from_result) {
            (Abs, _) => (&self & -0.0 | 1.0).keep_where(&self.compare(NotEqual, 0.0)),
            (Clip, _) => between(&self, alpha, LessOrEqual, beta, asm.vector(1.0)),
            (ClipV2, _) => between(&self, alpha, Less, beta, asm.vector(1.0)),
            (Elu, from_result) => {
                let is_positive = self.compare(Greater, 0.0);
                let negative = if from_result { self + alpha } else { self.exp().scaled(alpha) };
                negative.replace_where(&is_positive, 1.0)
            }
            (Exp, true) => self,
            (Exp, false) => self.exp(),
            (GeluErf, _) => self.gelu_erf_slope(),
            (GeluTanh, _) => {
                let (linear, cubic) = gelu_tanh_coefficients();
                let x = self.at_least(-GELU_TANH_SATURATION).at_most(GELU_TANH_SATURATION);
                let square = &x * &x;
                let growth = square.copy().mul_add(3.0 * cubic, linear) * &x;
                (square.mul_add(cubic, linear) * x).gated_slope(growth)
            }
            (HardSigmoid, _) => between(&self.mul_add(alpha, beta), 0.0, Less, 1.0, asm.vector(alpha)),
            (HardSwish, _) => {
                let product = self * alpha;
                let gate = &product + beta;
                let slope = (product + &gate).keep_where(&gate.compare(Greater, 0.0));
                slope.replace_where(&gate.compare(GreaterOrEqual, 1.0), 1.0)
            }
            (Linear, _) => asm.vector(alpha),
            (Log, _) => self.reciprocal(),
            (Logistic, true) => (asm.vector(1.0) - &self) * self,
            // The slope is even, and on the negative side nothing cancels.
            (Logistic, false) => {
                (self | -0.0).logistic().derivative(&Eltwise { derive_from_result: true, ..*function })
            }
            (Mish, _) => self.mish_slope(),
            (Pow, _) if beta == 0.0 => asm.zero(),
            (Pow, _) => self.power(beta - 1.0).scaled(alpha * beta),
            (Relu, _) => asm.vector(alpha).replace_where(&self.compare(Greater, 0.0), 1.0),
            (Floor | Not | Round, _) => asm.zero(),
            (PositiveSqrt, _) => {
                let is_positive = self.compare(Greater, 0.0);
                (asm.vector(0.5) / self.sqrt()).keep_where(&is_positive)
            }
            (SoftRelu, _) => self.scaled(alpha).logistic(),
            (Sqrt, from_result) => asm.vector(0.5) / if from_result { self } else { self.sqrt() },
            (Square, _) => self * 2.0,
            (Swish, _) => {
                let x = self.scaled(alpha).at_least(-SATURATION).at_most(SATURATION);
                x.copy().gated_slope(x)
            }
            (Tanh, true) => (asm.vector(1.0) - &self) * (self + 1.0),
            (Tanh, false) => (self * 2.0).derivative(&Eltwise::new(Logistic, 0.0, 0.0)) * 4.0,
        }
    }

    /// Makes the infinity on the other side from `slope` finite, so that a closed gate gives zero there.
    fn finite_against(self, slope: f32) -> Self {
        if slope < 0.0 { self.min(f32::MAX) } else { self.max(f32::MIN) }
    }

    /// The slope of `x * logistic(z)`, from a bounded `z` and `growth = x * dz/dx`.
    fn gated_slope(self, growth: Self) -> Self {
        let (closed, open) = self.logistic_odds();
        let total = &closed + &open;
        // Where `closed` overflows, the gate is shut and the slope is zero.
        let shut = (closed / &total).min(1.0);
        shut.mul_add(growth, 1.0) * (open / total)
    }

    /// `max(x, 0) - |x| * tail(|x|)`, where the normal distribution's tail is `((END - |x|) / polynomial)^8`.
    fn gelu_erf(self) -> Self {
        const END: f32 = 8.525546;
        const DENOMINATOR: [f32; 6] =
            [9.297_175, -0.163_279_31, 0.307_553_15, 0.031_594_48, -1.461_166_1e-3, 1.279_093_5e-3];
        let distance = (&self & Bits(!0 >> 1)).min(END);
        let ramp = self.at_least(0.0);
        let root = (&distance - END) / distance.polynomial(&DENOMINATOR);
        ramp.subtract_product(&distance, root.square().square().square());
        ramp
    }

    /// At `-a` the slope is `exp(-a^2 / 2) * (ROOT - a) * rational(a)`, and at `a` it is one less that.
    fn gelu_erf_slope(self) -> Self {
        const END: f32 = 13.25;
        /// As a sum, since the slope is all error near it otherwise.
        const ROOT: [f32; 2] = [0.751_791_54, -1.211_444_9e-8];
        const NUMERATOR: [f32; 5] = [0.665_078, 0.750_191_7, 0.374_652_6, 0.094_344_735, 0.010_224_826];
        const DENOMINATOR: [f32; 5] = [1.0, 1.393_588_2, 0.786_787_75, 0.217_227_31, 0.025_629_656];
        let is_positive = self.compare(Comparison::Greater, 0.0);
        let a = self.abs().at_most(END);
        let rational = a.polynomial(&NUMERATOR) / a.polynomial(&DENOMINATOR);
        let slope = (a.asm.vector(ROOT[0]) - &a + ROOT[1]) * rational * (a.square() * -0.5).bounded_exp();
        let mirrored = slope.asm.vector(1.0) - &slope;
        slope.replace_where(&is_positive, mirrored)
    }

    /// `e * (e^3 + 4 e^2 + (4 x + 6) e + 4 (x + 1)) / (e^2 + 2 e + 2)^2`, where `e = exp(x)`.
    fn mish_slope(self) -> Self {
        let x = self.at_least(-SATURATION).at_most(MISH_IS_LINEAR);
        let e = x.copy().bounded_exp();
        let constant = (x + 1.0) * 4.0;
        let numerator = (&e + 4.0).mul_add(&e, &constant + 2.0).mul_add(&e, constant) * &e;
        numerator / (&e + 2.0).mul_add(e, 2.0).square()
    }

    /// `self` where it is positive, `self * slope` elsewhere.
    pub fn prelu(self, slope: Self) -> Self {
        let is_positive = self.compare(Comparison::Greater, 0.0);
        (slope * &self).replace_where(&is_positive, self)
    }

    /// Any algorithm of two operands.
    pub fn binary(self, algorithm: BinaryAlgorithm, other: Self) -> Self {
        let comparison = match algorithm {
            BinaryAlgorithm::Add => return self + other,
            BinaryAlgorithm::Subtract => return self - other,
            BinaryAlgorithm::Multiply => return self * other,
            BinaryAlgorithm::Divide => return self / other,
            BinaryAlgorithm::Maximum => return self.max_or_nan(other),
            BinaryAlgorithm::Minimum => return self.min_or_nan(other),
            BinaryAlgorithm::GreaterOrEqual => Comparison::GreaterOrEqual,
            BinaryAlgorithm::Greater => Comparison::Greater,
            BinaryAlgorithm::LessOrEqual => Comparison::LessOrEqual,
            BinaryAlgorithm::Less => Comparison::Less,
            BinaryAlgorithm::Equal => Comparison::Equal,
            BinaryAlgorithm::NotEqual => Comparison::NotEqual,
            BinaryAlgorithm::Select => {
                self.asm.fail("select has three operands");
                return self;
            }
        };
        let holds = self.compare(comparison, other);
        self.assign(1.0);
        self.keep_where(&holds)
    }
}
