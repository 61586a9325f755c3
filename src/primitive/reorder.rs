//! A copy into another layout or type.

use super::fusion::{Fusion, Tensor, masked_dims};
use super::nest::{Indexing, Nest, View};
use super::{Descriptor, Execution, Feature, Given, Kind, Operation, Plan, Planner, Primitive, Problem, Slot};
use crate::error::Result;
use crate::kernel::epilogue::Step;
use crate::kernel::map::FIRST_OPERAND;
use crate::memory::{
    Argument, Attributes, BinaryAlgorithm, MemoryDesc, PostOp, Propagation, Quantization, ScratchpadMode,
};
use crate::runtime::Target;
use crate::{ensure, ensure_served};

const SOURCE: Argument = Argument::SOURCE;
const DESTINATION: Argument = Argument::DESTINATION;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Reorder {
    pub source: MemoryDesc,
    pub destination: MemoryDesc,
}

/// An epilogue whose scales and zero points may come in groups.
struct Steps<'a> {
    dims: &'a [usize],
    fusion: Fusion,
    /// The operand, the axis and the size of each grouping.
    groups: Vec<(usize, usize, usize)>,
}

impl Steps<'_> {
    /// Combines the result with scales or zero points, if there are any.
    fn combine(&mut self, algorithm: BinaryAlgorithm, slot: Slot, shape: Option<&Quantization>) -> Result<()> {
        let Some(shape) = shape else { return Ok(()) };
        let (mut dims, operand) = (masked_dims(self.dims, shape.mask), self.fusion.operands.len());
        for (axis, &size) in (0..dims.len()).rev().zip(shape.groups.iter().rev()) {
            if dims[axis] != 1 {
                dims[axis] /= size;
                self.groups.push((operand, axis, size));
            }
        }
        self.fusion.operands.push(Tensor { slot, desc: MemoryDesc::plain(&dims, shape.data_type)? });
        self.fusion.epilogue.0.push(Step::Binary(algorithm, operand));
        Ok(())
    }
}

impl Problem for Reorder {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let (dims, attributes) = (self.source.dims(), planner.attributes);
        ensure!(!self.source.is_zero(), "the source is the zero descriptor");
        ensure!(dims == self.destination.dims(), "{:?} cannot be reordered to {:?}", self.source, self.destination);
        planner.kind(Kind::Reorder, Propagation::Undefined);
        planner.accept([Feature::RuntimeShapes]);
        let source = planner.tensor_input(SOURCE, &self.source);
        let destination = planner.tensor_output(DESTINATION, &self.destination);
        let scales = [planner.scales(SOURCE, dims)?, planner.scales(DESTINATION, dims)?];
        let zero_points = [planner.zero_points(SOURCE, dims)?, planner.zero_points(DESTINATION, dims)?];
        if self.source.has_runtime_values() || self.destination.has_runtime_values() {
            planner.accept([Feature::SumPostOp]);
            let arguments = [SOURCE, DESTINATION].into_iter().zip([source.slot, destination.slot]);
            let arguments = arguments.chain([SOURCE, DESTINATION].map(Argument::scales).into_iter().zip(scales));
            let arguments =
                arguments.chain([SOURCE, DESTINATION].map(Argument::zero_points).into_iter().zip(zero_points));
            let attributes = Attributes { scratchpad_mode: ScratchpadMode::Library, ..attributes.clone() };
            return Ok(Box::new(Deferred { target: planner.target, attributes, arguments: arguments.collect() }));
        }
        let only_sums = attributes.post_ops.iter().all(|post_op| matches!(post_op, PostOp::Sum { .. }));
        ensure_served!(only_sums, "a reorder takes no post-op but a sum");
        let mut steps = Steps { dims, fusion: Fusion::new(dims), groups: Vec::new() };
        steps.combine(BinaryAlgorithm::Subtract, zero_points[0], attributes.zero_points(SOURCE))?;
        steps.combine(BinaryAlgorithm::Multiply, scales[0], attributes.scales(SOURCE))?;
        steps.fusion.post_ops(planner, &destination)?;
        steps.combine(BinaryAlgorithm::Divide, scales[1], attributes.scales(DESTINATION))?;
        steps.combine(BinaryAlgorithm::Add, zero_points[1], attributes.zero_points(DESTINATION))?;
        steps.fusion.round(planner, DESTINATION, &destination)?;

        let Steps { fusion, groups, .. } = steps;
        let mut views: Vec<View> =
            [destination.clone(), source].into_iter().chain(fusion.operands).map(View::from).collect();
        for (operand, axis, size) in groups {
            views[FIRST_OPERAND + operand].axes[axis] = Indexing::Grouped(size);
        }
        let mut nest = Nest::new(planner);
        nest.add(planner, dims, views, &fusion.epilogue)?;
        nest.zero_padding(planner, &destination)?;
        Ok(Box::new(nest))
    }
}

/// A reorder whose shape arrives at execution, and is planned then. The primitive cache keeps the result.
#[derive(Clone)]
struct Deferred {
    target: Target,
    attributes: Attributes,
    /// The source and the destination come first.
    arguments: Vec<(Argument, Slot)>,
}

impl Plan for Deferred {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new(self.clone()))
    }
}

impl Operation for Deferred {
    fn execute(&self, run: &Execution) -> Result<()> {
        let descs: Vec<_> = self.arguments.iter().map(|&(_, slot)| run.desc(slot).without_offset()).collect();
        let problem = Reorder { source: descs[0].clone(), destination: descs[1].clone() };
        let primitive = Primitive::new(Descriptor::new(&problem, &self.attributes, self.target)?)?;
        let find = |wanted| {
            let index = self.arguments.iter().position(|&(argument, _)| argument == wanted)?;
            Some(Given::new(&descs[index], run.pointer(self.arguments[index].1)))
        };
        // SAFETY: these are the caller's tensors, each from its first element.
        unsafe { primitive.execute(find) }
    }
}
