//! Conversions between MKL-DNN's enums and the core's.

use super::*;
use crate::capi::dnnl_status_t;
use crate::memory::{DataType, Eltwise, EltwiseAlgorithm, Propagation};
use crate::primitive::extension::Border;
use crate::primitive::normalization::Neighbours;
use crate::primitive::pooling;
use crate::primitive::rnn::Direction;
use crate::{ensure, invalid};

c_conversions! {
    "propagation kind": mkldnn_prop_kind_t = Propagation {
        mkldnn_prop_kind_undef = Undefined, mkldnn_forward_training = ForwardTraining,
        mkldnn_forward_inference = ForwardInference, mkldnn_backward = Backward, mkldnn_backward_data = BackwardData,
        mkldnn_backward_weights = BackwardWeights, mkldnn_backward_bias = BackwardBias,
    }
    "pooling algorithm": mkldnn_alg_kind_t = pooling::Algorithm {
        mkldnn_pooling_max = Maximum, mkldnn_pooling_avg_include_padding = AverageWithPadding,
        mkldnn_pooling_avg_exclude_padding = AverageWithoutPadding,
    }
    "LRN algorithm": mkldnn_alg_kind_t = Neighbours {
        mkldnn_lrn_across_channels = AcrossChannels, mkldnn_lrn_within_channel = WithinChannel,
    }
    "algorithm of deformable convolution": mkldnn_alg_kind_t = Border {
        mkldnn_deformable_convolution_direct = Clamp, mkldnn_deformable_convolution_fade = Fade,
    }
    "direction": mkldnn_rnn_direction_t = Direction {
        mkldnn_unidirectional_left2right = LeftToRight, mkldnn_unidirectional_right2left = RightToLeft,
        mkldnn_bidirectional_concat = Concatenated, mkldnn_bidirectional_sum = Summed,
    }
    "query for a tensor": mkldnn_query_t = Role {
        mkldnn_query_src_pd = Source, mkldnn_query_diff_src_pd = DiffSource, mkldnn_query_weights_pd = Weights,
        mkldnn_query_diff_weights_pd = DiffWeights, mkldnn_query_dst_pd = Destination,
        mkldnn_query_diff_dst_pd = DiffDestination, mkldnn_query_workspace_pd = Workspace,
    }
}

impl From<dnnl_status_t> for mkldnn_status_t {
    fn from(status: dnnl_status_t) -> Self {
        match status {
            dnnl_status_t::dnnl_success => Self::mkldnn_success,
            dnnl_status_t::dnnl_out_of_memory => Self::mkldnn_out_of_memory,
            dnnl_status_t::dnnl_invalid_arguments => Self::mkldnn_invalid_arguments,
            dnnl_status_t::dnnl_unimplemented => Self::mkldnn_unimplemented,
            _ => Self::mkldnn_runtime_error,
        }
    }
}

/// Bits are described as if each took a byte.
const TYPES: [(mkldnn_data_type_t, DataType); 7] = [
    (mkldnn_data_type_t::mkldnn_f32, DataType::F32),
    (mkldnn_data_type_t::mkldnn_s32, DataType::S32),
    (mkldnn_data_type_t::mkldnn_s16, DataType::S16),
    (mkldnn_data_type_t::mkldnn_s8, DataType::S8),
    (mkldnn_data_type_t::mkldnn_u8, DataType::U8),
    (mkldnn_data_type_t::mkldnn_bf16, DataType::Bf16),
    (mkldnn_data_type_t::mkldnn_bin, DataType::U8),
];

impl mkldnn_data_type_t {
    pub(super) fn to_core(self) -> Result<DataType> {
        let found = TYPES.iter().find(|pair| pair.0 == self);
        found.map(|pair| pair.1).ok_or_else(|| invalid!("{} is not a valid data type", self.0))
    }

    pub(super) fn from_core(data_type: DataType) -> Self {
        TYPES.iter().find(|pair| pair.1 == data_type).map_or(Self::mkldnn_data_type_undef, |pair| pair.0)
    }

    pub(super) fn is_integer(self) -> bool {
        self.to_core().is_ok_and(DataType::is_integer)
    }

    /// The type in which sums of such elements are reported to be kept.
    pub(super) fn accumulator(self) -> Self {
        if self.is_integer() { Self::mkldnn_s32 } else { Self::mkldnn_f32 }
    }
}

impl mkldnn_prop_kind_t {
    pub(super) fn is_forward(self) -> bool {
        Propagation::try_from(self).is_ok_and(Propagation::is_forward)
    }

    /// This kind, which must be a forward one.
    pub(super) fn forward(self) -> Result<Self> {
        ensure!(self.is_forward(), "{} is not a forward propagation", self.0);
        Ok(self)
    }

    /// The core's propagation, which must be a forward one or else one of `backward`.
    pub(super) fn forward_or(self, backward: &[Propagation]) -> Result<Propagation> {
        let propagation = Propagation::try_from(self)?;
        ensure!(propagation.is_forward() || backward.contains(&propagation), "this operation has no {propagation:?}");
        Ok(propagation)
    }
}

impl mkldnn_alg_kind_t {
    /// The function that this algorithm and its parameters name, if they make one.
    pub(super) fn eltwise(self, alpha: f32, beta: f32) -> Result<Eltwise> {
        use EltwiseAlgorithm::*;
        let (algorithm, alpha, beta) = match self {
            Self::mkldnn_eltwise_relu => (Relu, alpha, 0.0),
            Self::mkldnn_eltwise_tanh => (Tanh, 0.0, 0.0),
            Self::mkldnn_eltwise_elu => (Elu, alpha, 0.0),
            Self::mkldnn_eltwise_square => (Square, 0.0, 0.0),
            Self::mkldnn_eltwise_abs => (Abs, 0.0, 0.0),
            Self::mkldnn_eltwise_sqrt => (PositiveSqrt, 0.0, 0.0),
            Self::mkldnn_eltwise_linear => (Linear, alpha, beta),
            Self::mkldnn_eltwise_bounded_relu => (ClipV2, alpha.min(0.0), alpha),
            Self::mkldnn_eltwise_soft_relu => (SoftRelu, 1.0, 0.0),
            Self::mkldnn_eltwise_logistic => (Logistic, 0.0, 0.0),
            Self::mkldnn_eltwise_exp => (Exp, 0.0, 0.0),
            Self::mkldnn_eltwise_gelu => (GeluTanh, 0.0, 0.0),
            Self::mkldnn_eltwise_not => (Not, 0.0, 0.0),
            Self::mkldnn_eltwise_clamp => {
                ensure!(beta <= alpha, "a clamp's alpha, {alpha}, is its upper bound, but is below beta, {beta}");
                (ClipV2, beta, alpha)
            }
            _ => return Err(invalid!("{:#x} is not an eltwise algorithm", self.0)),
        };
        Ok(Eltwise::new(algorithm, alpha, beta))
    }

    /// Refuses any algorithm but these.
    pub(super) fn ensure_one_of(self, known: &[Self]) -> Result<()> {
        ensure!(known.contains(&self), "{:#x} is not an algorithm of this operation", self.0);
        Ok(())
    }
}
