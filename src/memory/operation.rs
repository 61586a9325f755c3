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
