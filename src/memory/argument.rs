//! The roles of a primitive's tensors, and its direction.

/// The number under which a tensor is passed at execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Argument(pub i32);

impl Argument {
    pub const SOURCE: Self = Self(1);
    pub const SOURCE_1: Self = Self(2);
    pub const SOURCE_2: Self = Self(3);
    pub const SOURCE_3: Self = Self(4);
    pub const DESTINATION: Self = Self(17);
    pub const DESTINATION_1: Self = Self(18);
    pub const DESTINATION_2: Self = Self(19);
    pub const WEIGHTS: Self = Self(33);
    pub const WEIGHTS_1: Self = Self(34);
    pub const WEIGHTS_2: Self = Self(35);
    pub const WEIGHTS_3: Self = Self(36);
    pub const BIAS: Self = Self(41);
    pub const MEAN: Self = Self(49);
    pub const VARIANCE: Self = Self(50);
    pub const SCALE: Self = Self(51);
    pub const SHIFT: Self = Self(52);
    pub const WORKSPACE: Self = Self(64);
    pub const SCRATCHPAD: Self = Self(80);
    pub const DIFF_SOURCE: Self = Self(129);
    pub const DIFF_SOURCE_1: Self = Self(130);
    pub const DIFF_SOURCE_2: Self = Self(131);
    pub const DIFF_SOURCE_3: Self = Self(132);
    pub const DIFF_DESTINATION: Self = Self(145);
    pub const DIFF_DESTINATION_1: Self = Self(146);
    pub const DIFF_DESTINATION_2: Self = Self(147);
    pub const DIFF_WEIGHTS: Self = Self(161);
    pub const DIFF_WEIGHTS_1: Self = Self(162);
    pub const DIFF_WEIGHTS_2: Self = Self(163);
    pub const DIFF_WEIGHTS_3: Self = Self(164);
    pub const DIFF_BIAS: Self = Self(169);
    pub const DIFF_SCALE: Self = Self(255);
    pub const DIFF_SHIFT: Self = Self(256);
    pub const DROPOUT_OFFSET: Self = Self(507);
    pub const ROUNDING_SEED: Self = Self(508);
    pub const DROPOUT_MASK: Self = Self(509);
    pub const DROPOUT_PROBABILITY: Self = Self(510);
    pub const DROPOUT_SEED: Self = Self(511);

    /// Input `index` of a sum or a concatenation.
    pub const fn multiple_source(index: usize) -> Self {
        Self(1024 + index as i32)
    }

    pub const fn precomputed_reductions(of: Self) -> Self {
        Self(512 | of.0)
    }

    pub const fn scales(of: Self) -> Self {
        Self(4096 | of.0)
    }

    pub const fn zero_points(of: Self) -> Self {
        Self(8192 | of.0)
    }

    /// A tensor of the fused depthwise convolution.
    pub const fn depthwise(of: Self) -> Self {
        Self(16384 | of.0)
    }

    /// A tensor of post-op `index`: `SOURCE_1` and `SOURCE_2` for a binary one, `WEIGHTS` for PReLU.
    pub const fn post_op(index: usize, of: Self) -> Self {
        Self((32768 * (index as i32 + 1)) | of.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Propagation {
    /// For primitives that have no direction.
    #[default]
    Undefined,
    ForwardTraining,
    ForwardInference,
    /// Gradients of the source and of the parameters.
    Backward,
    BackwardData,
    BackwardWeights,
    BackwardBias,
}

impl Propagation {
    pub const fn is_forward(self) -> bool {
        matches!(self, Self::ForwardTraining | Self::ForwardInference)
    }
}
