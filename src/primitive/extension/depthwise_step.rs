//! A depthwise post-op, and the post-ops after it, as a convolution of a tensor that exists whole.

use crate::ensure_served;
use crate::error::Result;
use crate::memory::{Argument, Attributes};
use crate::primitive::convolution::follower;
use crate::primitive::fusion::Tensor;
use crate::primitive::{Execution, Feature, Nested, Operation, Plan, Planner, Slot};

#[derive(Clone)]
pub struct DepthwiseStep {
    convolution: Nested,
    arguments: Vec<(Argument, Slot)>,
}

impl DepthwiseStep {
    /// Declares the tensors of the post-ops from `index` on.
    pub fn new(planner: &mut Planner, index: usize, source: &Tensor, destination: &Tensor) -> Result<Self> {
        ensure_served!(source.desc.rank() == 4, "a depthwise post-op follows a 2-D convolution only");
        planner.accept(Feature::POST_OPS.into_iter().chain([Feature::DepthwisePostOp]));
        let post_ops = &planner.attributes.post_ops;
        let mut problem = follower(&source.desc, &post_ops[index])?;
        problem.destination = destination.desc.without_offset();
        let attributes = Attributes { post_ops: post_ops[index + 1..].to_vec(), ..Attributes::default() };
        let convolution = planner.nest(problem, &attributes)?;
        let mut arguments = vec![(Argument::SOURCE, source.slot), (Argument::DESTINATION, destination.slot)];
        let own = [Argument::WEIGHTS, Argument::BIAS].map(|of| (of, Argument::depthwise(of)));
        let operands = (0..attributes.post_ops.len()).flat_map(|later| {
            [Argument::SOURCE_1, Argument::SOURCE_2, Argument::WEIGHTS]
                .map(|of| (Argument::post_op(later, of), Argument::post_op(index + 1 + later, of)))
        });
        for (inner, outer) in own.into_iter().chain(operands) {
            arguments.push((inner, planner.input_of(outer, convolution.descriptor(), inner)));
        }
        planner.reported_attributes().post_ops[index + 1..]
            .clone_from_slice(&convolution.descriptor().attributes.post_ops);
        Ok(Self { convolution, arguments })
    }
}

impl Plan for DepthwiseStep {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new(self.clone()))
    }
}

impl Operation for DepthwiseStep {
    fn execute(&self, run: &Execution) -> Result<()> {
        let pointers: Vec<_> = self.arguments.iter().map(|&(argument, slot)| (argument, run.pointer(slot))).collect();
        // SAFETY: each slot was declared as the convolution describes its argument.
        unsafe { self.convolution.run(run, &pointers) }
    }
}
