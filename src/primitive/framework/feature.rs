//! What a primitive is refused unless it says that it takes it.

use super::Description;
use crate::memory::{Argument, Format, PostOp, Rounding};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Scales(Argument),
    ZeroPoints(Argument),
    PrecomputedReductions(Argument),
    StochasticRounding(Argument),
    Dropout,
    RnnQuantization,
    SumPostOp,
    EltwisePostOp,
    BinaryPostOp,
    PreluPostOp,
    DepthwisePostOp,
    /// Dimensions or strides that only [`super::Execution::desc`] knows. The operation must check that its tensors'
    /// shapes agree with each other, and that scales and zero points are long enough for them.
    RuntimeShapes,
    Sparse,
}

impl Feature {
    /// All post-ops but the depthwise convolution.
    pub const POST_OPS: [Self; 4] = [Self::SumPostOp, Self::EltwisePostOp, Self::BinaryPostOp, Self::PreluPostOp];
}

impl Description {
    /// The features that the attributes and tensors call for.
    pub(super) fn features(&self) -> impl Iterator<Item = Feature> {
        let attributes = &self.attributes;
        let stochastic = attributes.rounding.iter().filter(|(_, rounding)| **rounding == Rounding::Stochastic);
        let post_ops = attributes.post_ops.iter().map(|post_op| match post_op {
            PostOp::Sum { .. } => Feature::SumPostOp,
            PostOp::Eltwise(_) => Feature::EltwisePostOp,
            PostOp::Binary { .. } => Feature::BinaryPostOp,
            PostOp::Prelu { .. } => Feature::PreluPostOp,
            PostOp::Depthwise { .. } => Feature::DepthwisePostOp,
        });
        let tensors = self.parameters.iter().filter_map(|parameter| match parameter.desc.format() {
            Format::Sparse(_) => Some(Feature::Sparse),
            _ => parameter.desc.has_runtime_values().then_some(Feature::RuntimeShapes),
        });
        let quantizes_rnn =
            attributes.rnn_data.is_some() || attributes.rnn_weights.is_some() || attributes.rnn_projection.is_some();
        (attributes.scales.iter().map(|(of, _)| Feature::Scales(of)))
            .chain(attributes.zero_points.iter().map(|(of, _)| Feature::ZeroPoints(of)))
            .chain(attributes.precomputed_reductions.iter().map(|(of, _)| Feature::PrecomputedReductions(of)))
            .chain(stochastic.map(|(of, _)| Feature::StochasticRounding(of)))
            .chain(attributes.dropout.iter().map(|_| Feature::Dropout))
            .chain(quantizes_rnn.then_some(Feature::RnnQuantization))
            .chain(post_ops)
            .chain(tensors)
    }
}
