//! Conversions between the C enums and Rust's.

use super::*;
use crate::error::{Error, Result};
use crate::memory::{
    Accumulation, BinaryAlgorithm, DataType, Eltwise, EltwiseAlgorithm, Encoding, Format, FpMath, Propagation,
    QuantizationMode, Rounding, ScratchpadMode,
};
use crate::primitive::resampling::Interpolation;
use crate::primitive::rnn::Direction;
use crate::{ensure, invalid};

c_conversions! {
    "data type": dnnl_data_type_t = DataType {
        dnnl_data_type_undef = Undefined, dnnl_f64 = F64, dnnl_f32 = F32, dnnl_f16 = F16, dnnl_bf16 = Bf16,
        dnnl_f8_e5m2 = F8E5M2, dnnl_f8_e4m3 = F8E4M3, dnnl_e8m0 = E8M0, dnnl_f4_e2m1 = F4E2M1, dnnl_f4_e3m0 = F4E3M0,
        dnnl_s64 = S64, dnnl_s32 = S32, dnnl_s8 = S8, dnnl_u8 = U8, dnnl_s4 = S4, dnnl_u4 = U4;
        dnnl_data_type_undef = S16
    }
    "propagation kind": dnnl_prop_kind_t = Propagation {
        dnnl_prop_kind_undef = Undefined, dnnl_forward_training = ForwardTraining,
        dnnl_forward_inference = ForwardInference, dnnl_backward = Backward, dnnl_backward_data = BackwardData,
        dnnl_backward_weights = BackwardWeights, dnnl_backward_bias = BackwardBias,
    }
    "sparse encoding": dnnl_sparse_encoding_t = Encoding { dnnl_csr = Csr, dnnl_coo = Coo, dnnl_packed = Packed }
    "fpmath mode": dnnl_fpmath_mode_t = FpMath {
        dnnl_fpmath_mode_strict = Strict, dnnl_fpmath_mode_bf16 = Bf16, dnnl_fpmath_mode_f16 = F16,
        dnnl_fpmath_mode_tf32 = Tf32, dnnl_fpmath_mode_any = Any,
    }
    "accumulation mode": dnnl_accumulation_mode_t = Accumulation {
        dnnl_accumulation_mode_strict = Strict, dnnl_accumulation_mode_relaxed = Relaxed,
        dnnl_accumulation_mode_any = Any, dnnl_accumulation_mode_s32 = S32, dnnl_accumulation_mode_f32 = F32,
        dnnl_accumulation_mode_f16 = F16,
    }
    "scratchpad mode": dnnl_scratchpad_mode_t = ScratchpadMode {
        dnnl_scratchpad_mode_library = Library, dnnl_scratchpad_mode_user = User,
    }
    "rounding mode": dnnl_rounding_mode_t = Rounding {
        dnnl_rounding_mode_environment = Environment, dnnl_rounding_mode_stochastic = Stochastic,
    }
    "quantization mode": dnnl_quantization_mode_t = QuantizationMode {
        dnnl_quantization_mode_static_sazp = Static, dnnl_quantization_mode_dynamic_mx = DynamicMx,
        dnnl_quantization_mode_dynamic_fp = DynamicFp,
    }
    "eltwise algorithm": dnnl_alg_kind_t = EltwiseAlgorithm {
        dnnl_eltwise_abs = Abs, dnnl_eltwise_clip = Clip, dnnl_eltwise_clip_v2 = ClipV2, dnnl_eltwise_elu = Elu,
        dnnl_eltwise_exp = Exp, dnnl_eltwise_gelu_erf = GeluErf, dnnl_eltwise_gelu_tanh = GeluTanh,
        dnnl_eltwise_hardsigmoid = HardSigmoid, dnnl_eltwise_hardswish = HardSwish, dnnl_eltwise_linear = Linear,
        dnnl_eltwise_log = Log, dnnl_eltwise_logistic = Logistic, dnnl_eltwise_mish = Mish, dnnl_eltwise_pow = Pow,
        dnnl_eltwise_relu = Relu, dnnl_eltwise_round = Round, dnnl_eltwise_soft_relu = SoftRelu,
        dnnl_eltwise_sqrt = Sqrt, dnnl_eltwise_square = Square, dnnl_eltwise_swish = Swish, dnnl_eltwise_tanh = Tanh;
        dnnl_alg_kind_undef = Floor; dnnl_alg_kind_undef = Not; dnnl_eltwise_sqrt = PositiveSqrt
    }
    "resampling algorithm": dnnl_alg_kind_t = Interpolation {
        dnnl_resampling_nearest = Nearest, dnnl_resampling_linear = Linear,
    }
    "direction": dnnl_rnn_direction_t = Direction {
        dnnl_unidirectional_left2right = LeftToRight, dnnl_unidirectional_right2left = RightToLeft,
        dnnl_bidirectional_concat = Concatenated, dnnl_bidirectional_sum = Summed,
    }
    "binary algorithm": dnnl_alg_kind_t = BinaryAlgorithm {
        dnnl_binary_add = Add, dnnl_binary_sub = Subtract, dnnl_binary_mul = Multiply, dnnl_binary_div = Divide,
        dnnl_binary_max = Maximum, dnnl_binary_min = Minimum, dnnl_binary_ge = GreaterOrEqual, dnnl_binary_gt = Greater,
        dnnl_binary_le = LessOrEqual, dnnl_binary_lt = Less, dnnl_binary_eq = Equal, dnnl_binary_ne = NotEqual,
        dnnl_binary_select = Select,
    }
}

/// The functions whose derivative can be taken from their result, under the names that ask for it.
const FROM_RESULT: [(dnnl_alg_kind_t, EltwiseAlgorithm); 7] = [
    (dnnl_alg_kind_t::dnnl_eltwise_relu_use_dst_for_bwd, EltwiseAlgorithm::Relu),
    (dnnl_alg_kind_t::dnnl_eltwise_tanh_use_dst_for_bwd, EltwiseAlgorithm::Tanh),
    (dnnl_alg_kind_t::dnnl_eltwise_elu_use_dst_for_bwd, EltwiseAlgorithm::Elu),
    (dnnl_alg_kind_t::dnnl_eltwise_sqrt_use_dst_for_bwd, EltwiseAlgorithm::Sqrt),
    (dnnl_alg_kind_t::dnnl_eltwise_logistic_use_dst_for_bwd, EltwiseAlgorithm::Logistic),
    (dnnl_alg_kind_t::dnnl_eltwise_exp_use_dst_for_bwd, EltwiseAlgorithm::Exp),
    (dnnl_alg_kind_t::dnnl_eltwise_clip_v2_use_dst_for_bwd, EltwiseAlgorithm::ClipV2),
];

impl dnnl_alg_kind_t {
    /// The function that this algorithm and its parameters name, if they make one.
    pub fn eltwise(self, alpha: f32, beta: f32) -> Result<Eltwise> {
        use EltwiseAlgorithm::{Clip, ClipV2, Elu, Relu};
        let from_result = FROM_RESULT.iter().find(|entry| entry.0 == self).map(|entry| entry.1);
        let algorithm = from_result.map_or_else(|| self.try_into(), Ok)?;
        ensure!(!matches!(algorithm, Clip | ClipV2) || alpha <= beta, "cannot clip to [{alpha}, {beta}]");
        ensure!(!matches!(from_result, Some(Relu | Elu)) || alpha >= 0.0, "alpha {alpha} hides the argument's sign");
        Ok(Eltwise { derive_from_result: from_result.is_some(), ..Eltwise::new(algorithm, alpha, beta) })
    }
}

impl From<Eltwise> for dnnl_alg_kind_t {
    fn from(eltwise: Eltwise) -> Self {
        let from_result = FROM_RESULT.iter().find(|entry| eltwise.derive_from_result && entry.1 == eltwise.algorithm);
        from_result.map_or(eltwise.algorithm.into(), |entry| entry.0)
    }
}

impl dnnl_format_tag_t {
    /// The layout in letter notation, which is the tag's own name.
    pub fn letters(self) -> Result<&'static str> {
        let is_layout = (Self::dnnl_a.0..Self::dnnl_format_tag_last.0).contains(&self.0);
        self.short_name().filter(|_| is_layout).ok_or_else(|| invalid!("{} is not a valid format tag", self.0))
    }
}

impl From<Format> for dnnl_format_kind_t {
    fn from(format: Format) -> Self {
        match format {
            Format::Undefined => Self::dnnl_format_kind_undef,
            Format::Any => Self::dnnl_format_kind_any,
            Format::Blocked => Self::dnnl_blocked,
            Format::HostScalar => Self::dnnl_format_kind_host_scalar,
            Format::Sparse(_) => Self::dnnl_format_kind_sparse,
        }
    }
}

impl From<&Error> for dnnl_status_t {
    fn from(error: &Error) -> Self {
        match error {
            Error::Invalid(_) => Self::dnnl_invalid_arguments,
            Error::Unimplemented(_) => Self::dnnl_unimplemented,
            Error::OutOfMemory => Self::dnnl_out_of_memory,
            Error::Runtime(_) => Self::dnnl_runtime_error,
        }
    }
}
