//! Element-wise operations, which serve as primitives and as post-ops.

/// An `f32` compared by its bits, so that it can be part of a cache key.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Float(pub f32);

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Float {}

impl std::hash::Hash for Float {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EltwiseAlgorithm {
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
    /// This and those after it are MKL-DNN's alone.
    Floor,
    /// 1 for zero, and otherwise 0.
    Not,
    /// Zero, and so is its slope, unless the argument is positive.
    PositiveSqrt,
}

/// A function of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Eltwise {
    pub algorithm: EltwiseAlgorithm,
    pub alpha: Float,
    pub beta: Float,
    /// The derivative is computed from the function's result rather than from its argument.
    pub derive_from_result: bool,
}

impl Eltwise {
    pub fn new(algorithm: EltwiseAlgorithm, alpha: f32, beta: f32) -> Self {
        Self { algorithm, alpha: Float(alpha), beta: Float(beta), derive_from_result: false }
    }

    /// The algorithm as queries and verbose lines give it.
    pub const fn name(&self) -> &'static str {
        use EltwiseAlgorithm::*;
        match self.algorithm {
            ClipV2 if self.derive_from_result => "eltwise_clip_v2_use_dst_for_bwd",
            Elu if self.derive_from_result => "eltwise_elu_use_dst_for_bwd",
            Exp if self.derive_from_result => "eltwise_exp_use_dst_for_bwd",
            Logistic if self.derive_from_result => "eltwise_logistic_use_dst_for_bwd",
            Relu if self.derive_from_result => "eltwise_relu_use_dst_for_bwd",
            Sqrt if self.derive_from_result => "eltwise_sqrt_use_dst_for_bwd",
            Tanh if self.derive_from_result => "eltwise_tanh_use_dst_for_bwd",
            Abs => "eltwise_abs",
            Clip => "eltwise_clip",
            ClipV2 => "eltwise_clip_v2",
            Elu => "eltwise_elu",
            Exp => "eltwise_exp",
            GeluErf => "eltwise_gelu_erf",
            GeluTanh => "eltwise_gelu_tanh",
            HardSigmoid => "eltwise_hardsigmoid",
            HardSwish => "eltwise_hardswish",
            Linear => "eltwise_linear",
            Log => "eltwise_log",
            Logistic => "eltwise_logistic",
            Mish => "eltwise_mish",
            Pow => "eltwise_pow",
            Relu => "eltwise_relu",
            Round => "eltwise_round",
            SoftRelu => "eltwise_soft_relu",
            Sqrt | PositiveSqrt => "eltwise_sqrt",
            Square => "eltwise_square",
            Swish => "eltwise_swish",
            Tanh => "eltwise_tanh",
            Floor => "eltwise_floor",
            Not => "eltwise_not",
        }
    }
}

/// A function of two values, or of three for `Select`. Comparisons give 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryAlgorithm {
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
}

impl BinaryAlgorithm {
    /// The algorithm as queries and verbose lines give it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Add => "binary_add",
            Self::Subtract => "binary_sub",
            Self::Multiply => "binary_mul",
            Self::Divide => "binary_div",
            Self::Maximum => "binary_max",
            Self::Minimum => "binary_min",
            Self::GreaterOrEqual => "binary_ge",
            Self::Greater => "binary_gt",
            Self::LessOrEqual => "binary_le",
            Self::Less => "binary_lt",
            Self::Equal => "binary_eq",
            Self::NotEqual => "binary_ne",
            Self::Select => "binary_select",
        }
    }
}
