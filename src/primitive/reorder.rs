//! A copy into another layout or type.

use super::fusion::Fusion;
use super::nest::{Nest, View};
use super::rnn::quantize_in_reorder;
use super::{Feature, Kind, Plan, Planner, Problem, Slot};
use crate::error::Result;
use crate::kernel::epilogue::Step;
use crate::kernel::map::FIRST_OPERAND;
use crate::memory::{Argument, BinaryAlgorithm, MemoryDesc, PostOp, Propagation, Quantization};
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
    /// The operands that are scales or zero points, by number.
    arrays: Vec<(usize, View)>,
}

impl Steps<'_> {
    /// Combines the result with scales or zero points, if there are any.
    fn combine(&mut self, algorithm: BinaryAlgorithm, slot: Slot, shape: Option<&Quantization>) -> Result<()> {
        let Some(shape) = shape else { return Ok(()) };
        let (view, operand) = (View::quantization(slot, shape, self.dims)?, self.fusion.operands.len());
        self.fusion.operands.push(view.tensor.clone());
        self.arrays.push((operand, view));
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
        let source = planner.tensor_input(SOURCE, &self.source);
        let destination = planner.tensor_output(DESTINATION, &self.destination);
        // This is how callers fill a destination for a sum post-op that reads it as another type.
        planner.allow_retyping(destination.slot);
        let scales = [planner.scales(SOURCE, dims)?, planner.scales(DESTINATION, dims)?];
        let zero_points = [planner.zero_points(SOURCE, dims)?, planner.zero_points(DESTINATION, dims)?];
        if self.source.has_runtime_values() || self.destination.has_runtime_values() {
            planner.accept([Feature::SumPostOp]);
            return Ok(planner.defer(|desc| Self { source: desc(SOURCE), destination: desc(DESTINATION) }));
        }
        let is_served = |post_op: &PostOp| match post_op {
            PostOp::Eltwise(function) => function.algorithm == crate::memory::EltwiseAlgorithm::Floor,
            _ => matches!(post_op, PostOp::Sum { .. }),
        };
        ensure_served!(attributes.post_ops.iter().all(is_served), "a reorder takes no post-op but a sum");
        let mut steps = Steps { dims, fusion: Fusion::new(dims), arrays: Vec::new() };
        steps.combine(BinaryAlgorithm::Subtract, zero_points[0], attributes.zero_points(SOURCE))?;
        steps.combine(BinaryAlgorithm::Multiply, scales[0], attributes.scales(SOURCE))?;
        steps.fusion.post_ops(planner, &destination)?;
        steps.combine(BinaryAlgorithm::Divide, scales[1], attributes.scales(DESTINATION))?;
        steps.combine(BinaryAlgorithm::Add, zero_points[1], attributes.zero_points(DESTINATION))?;
        quantize_in_reorder(planner, &mut steps.fusion, &self.source, &self.destination)?;
        steps.fusion.round(planner, DESTINATION, &destination)?;

        let Steps { fusion, arrays, .. } = steps;
        let mut views: Vec<View> =
            [destination.clone(), source].into_iter().chain(fusion.operands).map(View::from).collect();
        arrays.into_iter().for_each(|(operand, view)| views[FIRST_OPERAND + operand] = view);
        let mut nest = Nest::new(planner);
        nest.add(planner, dims, views, &fusion.epilogue)?;
        nest.zero_padding(planner, &destination)?;
        Ok(Box::new(nest))
    }
}
