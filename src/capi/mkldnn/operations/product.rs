//! What convolution and the inner product share: a source, weights, a bias and a destination in three directions.

use super::*;
use crate::memory::{Argument, Propagation};

/// Those four tensors, or the gradients that stand for them, among the fields of a descriptor in their order.
pub(in super::super) fn in_use<T>(fields: [T; 8], propagation: Propagation) -> [T; 4] {
    let [source, diff_source, weights, diff_weights, bias, diff_bias, destination, diff_destination] = fields;
    match propagation {
        Propagation::BackwardData => [diff_source, weights, bias, diff_destination],
        Propagation::BackwardWeights => [source, diff_weights, diff_bias, diff_destination],
        _ => [source, weights, bias, destination],
    }
}

/// The fields that [`in_use`] takes, each borrowed as the first tokens say.
macro_rules! fields {
    ($desc:expr, $($borrow:tt)+) => {[
        $($borrow)+ $desc.src_desc, $($borrow)+ $desc.diff_src_desc, $($borrow)+ $desc.weights_desc,
        $($borrow)+ $desc.diff_weights_desc, $($borrow)+ $desc.bias_desc, $($borrow)+ $desc.diff_bias_desc,
        $($borrow)+ $desc.dst_desc, $($borrow)+ $desc.diff_dst_desc,
    ]};
}
pub(in super::super) use fields;

impl Recipe {
    /// Declares the four tensors in the order in which they are bound.
    pub(super) fn declare_product(
        &mut self,
        propagation: Propagation,
        descs: &[Desc; 4],
    ) -> Result<Vec<(Argument, Place)>> {
        let [source, weights, bias, destination] = descs;
        let tensors: &[_] = match propagation {
            Propagation::BackwardData => &[
                (Argument::DIFF_DESTINATION, Role::DiffDestination, destination, false),
                (Argument::WEIGHTS, Role::Weights, weights, false),
                (Argument::DIFF_SOURCE, Role::DiffSource, source, true),
            ],
            Propagation::BackwardWeights => &[
                (Argument::SOURCE, Role::Source, source, false),
                (Argument::DIFF_DESTINATION, Role::DiffDestination, destination, false),
                (Argument::DIFF_WEIGHTS, Role::DiffWeights, weights, true),
                (Argument::DIFF_BIAS, Role::DiffWeights, bias, true),
            ],
            _ => &[
                (Argument::SOURCE, Role::Source, source, false),
                (Argument::WEIGHTS, Role::Weights, weights, false),
                (Argument::BIAS, Role::Weights, bias, false),
                (Argument::DESTINATION, Role::Destination, destination, true),
            ],
        };
        let present = tensors.iter().filter(|tensor| !tensor.2.is_absent());
        present.map(|&(argument, role, desc, is_output)| Ok((argument, self.place(role, desc, is_output)?))).collect()
    }
}
