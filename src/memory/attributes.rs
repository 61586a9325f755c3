//! What a primitive does besides its own operation.

use super::{Argument, BinaryAlgorithm, DataType, Eltwise, Float, MemoryDesc};
use crate::runtime::settings::{self, Setting};

/// The longest chain of post-ops.
pub const MAX_POST_OPS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes {
    pub scratchpad_mode: ScratchpadMode,
    pub fpmath: FpMath,
    /// Only reported back: integer weights may always meet floating-point activations.
    pub fpmath_applies_to_integers: bool,
    /// Only reported back: sums are always f32 or s32.
    pub accumulation: Accumulation,
    /// The bits of the result may not depend on the number of threads.
    pub deterministic: bool,
    /// How the destination or a gradient is rounded.
    pub rounding: PerArgument<Rounding>,
    pub dropout: Option<Box<Dropout>>,
    pub scales: PerArgument<Quantization>,
    pub zero_points: PerArgument<Quantization>,
    /// Sums over groups of the source, which a caller may offer for the weights' zero points. None are read.
    pub precomputed_reductions: PerArgument<Quantization>,
    pub rnn_data: Option<RnnDataQuantization>,
    pub rnn_weights: Option<RnnWeightsQuantization>,
    pub rnn_projection: Option<RnnWeightsQuantization>,
    pub post_ops: Vec<PostOp>,
}

impl Attributes {
    pub fn scales(&self, argument: Argument) -> Option<&Quantization> {
        self.scales.get(argument)
    }

    pub fn zero_points(&self, argument: Argument) -> Option<&Quantization> {
        self.zero_points.get(argument)
    }

    pub fn rounding(&self, argument: Argument) -> Rounding {
        self.rounding.get(argument).copied().unwrap_or_default()
    }
}

/// A small map, kept sorted so that the order of the settings does not affect equality.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PerArgument<T>(Vec<(Argument, T)>);

impl<T> Default for PerArgument<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> PerArgument<T> {
    pub fn get(&self, argument: Argument) -> Option<&T> {
        self.iter().find(|entry| entry.0 == argument).map(|entry| entry.1)
    }

    pub fn set(&mut self, argument: Argument, value: T) {
        self.remove(argument);
        self.0.insert(self.0.partition_point(|entry| entry.0 < argument), (argument, value));
    }

    pub fn remove(&mut self, argument: Argument) {
        self.0.retain(|entry| entry.0 != argument);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Argument, &T)> {
        self.0.iter().map(|(argument, value)| (*argument, value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Who provides a primitive's temporary memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ScratchpadMode {
    #[default]
    Library,
    User,
}

/// The narrowest type in which f32 inputs may be multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FpMath {
    Strict,
    Bf16,
    F16,
    Tf32,
    Any,
}

static DEFAULT_FPMATH: Setting = Setting::new(|| {
    let named = |word: &str| FpMath::ALL.iter().position(|mode| format!("{mode:?}").eq_ignore_ascii_case(word));
    settings::read("DEFAULT_FPMATH_MODE", "STRICT, BF16, F16, TF32 or ANY", named).unwrap_or(FpMath::Strict as usize)
});

impl FpMath {
    const ALL: [Self; 5] = [Self::Strict, Self::Bf16, Self::F16, Self::Tf32, Self::Any];

    /// Makes this the mode of attributes created from now on.
    pub fn make_default(self) {
        DEFAULT_FPMATH.set(self as usize);
    }
}

impl Default for FpMath {
    /// The process's mode: strict unless its owner chose another.
    fn default() -> Self {
        Self::ALL[DEFAULT_FPMATH.get()]
    }
}

/// The type in which sums may be kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Accumulation {
    #[default]
    Strict,
    Relaxed,
    Any,
    S32,
    F32,
    F16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Rounding {
    /// As the floating-point control register says.
    #[default]
    Environment,
    Stochastic,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dropout {
    /// The zero descriptor if the mask is not stored.
    pub mask: MemoryDesc,
    pub seed_type: DataType,
    pub use_offset: bool,
    /// Probability, seed and offset arrive as host scalars.
    pub use_host_scalars: bool,
}

/// Where scales come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum QuantizationMode {
    /// The caller passes them.
    #[default]
    Static,
    /// The primitive writes them: powers of two, as in the microscaling formats.
    DynamicMx,
    /// The primitive writes them, in a floating-point type.
    DynamicFp,
}

/// The shape of a tensor's scales or zero points. Their values arrive at execution.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Quantization {
    /// Bit `i` is set if the values vary along axis `i`.
    pub mask: u32,
    /// How many elements share a value along each of the last axes; empty for one each.
    pub groups: Vec<usize>,
    pub data_type: DataType,
    pub host_scalar: bool,
    pub mode: QuantizationMode,
}

impl Quantization {
    /// One value for each index of the axes in `mask`.
    pub fn new(mask: u32, data_type: DataType) -> Self {
        Self { mask, data_type, ..Self::default() }
    }
}

/// Quantized states are `scale * value + shift`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RnnDataQuantization {
    pub scale: Float,
    pub shift: Float,
}

impl RnnDataQuantization {
    /// The scale and the shift, which change nothing unless they were given.
    pub fn scale_and_shift(given: Option<Self>) -> (f32, f32) {
        given.map_or((1.0, 0.0), |data| (data.scale.0, data.shift.0))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RnnWeightsQuantization {
    pub mask: u32,
    pub scales: Vec<Float>,
}

/// A step applied to a primitive's result before it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::large_enum_variant, reason = "chains are short, and a box would cost an allocation at each copy")]
pub enum PostOp {
    /// Adds `scale * (destination - zero_point)`, reading the destination as `data_type` unless that is undefined.
    Sum { scale: Float, zero_point: i32, data_type: DataType },
    /// Applies a function of one value.
    Eltwise(Eltwise),
    /// Combines the result with a broadcast tensor. `condition` is the third input of a select.
    Binary { algorithm: BinaryAlgorithm, operand: MemoryDesc, condition: Option<MemoryDesc> },
    /// Scales negative values by f32 slopes that vary along the axes in `mask`.
    Prelu { mask: u32 },
    /// Feeds the result to a square depthwise convolution with `padding` before the first row and column.
    Depthwise {
        weights_type: DataType,
        bias_type: DataType,
        destination_type: DataType,
        kernel: usize,
        stride: usize,
        padding: usize,
    },
}

impl PostOp {
    /// Adds `scale` times what the destination held.
    pub fn sum(scale: f32) -> Self {
        Self::Sum { scale: Float(scale), zero_point: 0, data_type: DataType::Undefined }
    }
}
