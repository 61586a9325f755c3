//! The last step of a weight gradient by Winograd's method: from the sums at the points to the taps.

use super::{Filter, Scheme, evenly, transposed};
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::transform::{Access, Transform};
use crate::memory::{DataType, MemoryDesc};
use crate::primitive::conversion::Conversions;
use crate::primitive::convolution::dense::weights::fixed_block;
use crate::primitive::convolution::weights_axis::{DEPTH, GROUP, HEIGHT, IN, OUT, WIDTH};
use crate::primitive::fusion::Tensor;
use crate::primitive::{Execution, Planner};
use crate::runtime::{Isa, parallel, share};

#[derive(Clone)]
pub struct Interpolation {
    isa: Isa,
    pub scheme: Scheme,
    /// Weights of one tap, in scratch memory, with a group for each point of each group.
    pub sums: Tensor,
    weights: Tensor,
}

impl Interpolation {
    pub fn new(
        planner: &mut Planner,
        conversions: &mut Conversions,
        scheme: Scheme,
        mut weights: Tensor,
    ) -> Result<Self> {
        let (isa, given) = (planner.target.isa, &weights.desc);
        let in_vectors = |dims: &[usize]| {
            MemoryDesc::with_order(dims, DataType::F32, &[GROUP, OUT, DEPTH, HEIGHT, WIDTH, IN], &[(OUT, isa.lanes())])
        };
        let desc = in_vectors(&[given.dims()[GROUP] * scheme.points(), given.dims()[OUT], given.dims()[IN], 1, 1, 1])?;
        let has_vectors = matches!(given.blocks(), [(OUT, block)] if block.is_multiple_of(isa.lanes()));
        if !has_vectors || fixed_block(given, IN, 1).is_some() {
            let wanted = in_vectors(given.dims())?;
            conversions.output(planner, &mut weights, wanted)?;
        }
        Ok(Self { isa, scheme, sums: planner.tensor_scratch(desc), weights })
    }

    pub fn kernel(&self) -> Result<Kernel> {
        let (sums, weights) = (&self.sums.desc, &self.weights.desc);
        let access = |desc: &MemoryDesc, places| Access {
            data_type: desc.data_type(),
            places,
            lanes: evenly(self.isa.lanes(), 1),
            steps: [0, 0, desc.offset_along(IN, 1)],
        };
        let taps = [HEIGHT, WIDTH].map(|axis| evenly(weights.dims()[axis], weights.offset_along(axis, 1)));
        let tensors = vec![access(weights, taps), access(sums, self.scheme.places(sums.offset_along(GROUP, 1)))];
        let matrices = self.scheme.0.map(Filter::of_weights).map(transposed);
        Kernel::new(self.isa, &Transform::new(matrices, tensors))
    }

    /// Writes whole vectors, so the weights' padding is left for the caller to zero.
    pub fn run(&self, run: &Execution, kernel: &Kernel, parts: usize) {
        let (dims, lanes) = (self.weights.desc.dims(), self.isa.lanes());
        let vectors = dims[OUT].div_ceil(lanes);
        parallel(parts, |part| {
            for index in share(dims[GROUP] * vectors, parts, part) {
                let at = |(tensor, groups): (&Tensor, usize)| {
                    let (group, channel) = (index / vectors * groups, index % vectors * lanes);
                    tensor.at(run, tensor.desc.offset_along(GROUP, group) + tensor.desc.offset_along(OUT, channel))
                };
                let tensors = [(&self.weights, 1), (&self.sums, self.scheme.points())].map(at);
                // SAFETY: both tensors are padded to whole vectors, and each vector belongs to one part.
                unsafe { Transform::run(kernel, [1, 1, dims[IN]], tensors) };
            }
        });
    }
}
