//! The element-wise functions in `f64`, straight from their definitions. NaN propagates.

use dnnl::memory::{BinaryAlgorithm, Eltwise, EltwiseAlgorithm};
use std::f64::consts::{FRAC_2_PI, SQRT_2};

unsafe extern "C" {
    safe fn erfc(x: f64) -> f64;
}

pub const ELTWISE_ALGORITHMS: [EltwiseAlgorithm; 21] = {
    use EltwiseAlgorithm::*;
    [
        Abs,
        Clip,
        ClipV2,
        Elu,
        Exp,
        GeluErf,
        GeluTanh,
        HardSigmoid,
        HardSwish,
        Linear,
        Log,
        Logistic,
        Mish,
        Pow,
        Relu,
        Round,
        SoftRelu,
        Sqrt,
        Square,
        Swish,
        Tanh,
    ]
};

pub const BINARY_ALGORITHMS: [BinaryAlgorithm; 13] = {
    use BinaryAlgorithm::*;
    [
        Add,
        Subtract,
        Multiply,
        Divide,
        Maximum,
        Minimum,
        GreaterOrEqual,
        Greater,
        LessOrEqual,
        Less,
        Equal,
        NotEqual,
        Select,
    ]
};

pub fn eltwise(function: &Eltwise, x: f64) -> f64 {
    use EltwiseAlgorithm::*;
    let (alpha, beta) = (f64::from(function.alpha.0), f64::from(function.beta.0));
    let logistic = |x: f64| 1.0 / (1.0 + (-x).exp());
    let soft_plus = |x: f64| if x > 700.0 { x } else { x.exp().ln_1p() };
    match function.algorithm {
        Abs => x.abs(),
        Clip | ClipV2 => x.clamp(alpha, beta),
        Elu | Relu if x > 0.0 => x,
        Elu => alpha * x.exp_m1(),
        Exp => x.exp(),
        GeluErf => 0.5 * x * erfc(-x / SQRT_2),
        GeluTanh => x * logistic(2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))),
        HardSigmoid => (alpha * x + beta).clamp(0.0, 1.0),
        HardSwish => x * (alpha * x + beta).clamp(0.0, 1.0),
        Linear => alpha * x + beta,
        Log => x.ln(),
        Logistic => logistic(x),
        Mish => x * soft_plus(x).tanh(),
        Pow => alpha * x.powf(beta),
        Relu if alpha == 0.0 && !x.is_nan() => 0.0,
        Relu => alpha * x,
        Round => x.round_ties_even(),
        SoftRelu => soft_plus(alpha * x) / alpha,
        Sqrt => x.sqrt(),
        Square => x * x,
        Swish => x * logistic(alpha * x),
        Tanh => x.tanh(),
        Floor => x.floor(),
        Not => (x == 0.0).into(),
        PositiveSqrt => x.max(0.0).sqrt(),
    }
}

/// Only `Select` looks at the condition.
pub fn binary(algorithm: BinaryAlgorithm, left: f64, right: f64, condition: f64) -> f64 {
    use BinaryAlgorithm::*;
    match algorithm {
        Add => left + right,
        Subtract => left - right,
        Multiply => left * right,
        Divide => left / right,
        Maximum | Minimum if left.is_nan() || right.is_nan() => f64::NAN,
        Maximum => left.max(right),
        Minimum => left.min(right),
        GreaterOrEqual => (left >= right).into(),
        Greater => (left > right).into(),
        LessOrEqual => (left <= right).into(),
        Less => (left < right).into(),
        Equal => (left == right).into(),
        NotEqual => (left != right).into(),
        Select if condition != 0.0 => left,
        Select => right,
    }
}
