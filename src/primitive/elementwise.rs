//! Primitives that compute each element from the inputs at the same position: eltwise, binary and PReLU.

use super::fusion::Fusion;
use super::nest::{map, resolved};
use super::{Kind, Plan, Planner, Problem, Property};
use crate::ensure;
use crate::error::Result;
use crate::kernel::epilogue::Step;
use crate::memory::{Argument, BinaryAlgorithm, Eltwise, EltwiseAlgorithm, MemoryDesc, Propagation};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct EltwiseForward {
    pub propagation: Propagation,
    pub function: Eltwise,
    pub source: MemoryDesc,
    pub destination: MemoryDesc,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct EltwiseBackward {
    pub function: Eltwise,
    /// The forward source or, if the function says so, the forward destination.
    pub data: MemoryDesc,
    pub diff_source: MemoryDesc,
    pub diff_destination: MemoryDesc,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Binary {
    pub algorithm: BinaryAlgorithm,
    pub left: MemoryDesc,
    pub right: MemoryDesc,
    /// Only for a select.
    pub condition: MemoryDesc,
    pub destination: MemoryDesc,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PreluForward {
    pub propagation: Propagation,
    pub source: MemoryDesc,
    pub slopes: MemoryDesc,
    pub destination: MemoryDesc,
}

pub(super) fn ensure_same_shape(first: &MemoryDesc, second: &MemoryDesc) -> Result<()> {
    ensure!(first.dims() == second.dims(), "the shapes {:?} and {:?} differ", first.dims(), second.dims());
    Ok(())
}

fn describe_function(planner: &mut Planner, propagation: Propagation, function: &Eltwise) {
    planner.kind(Kind::Eltwise, propagation);
    planner.algorithm(function.name());
    planner.property(Property::Alpha, function.alpha.0);
    planner.property(Property::Beta, function.beta.0);
}

impl Problem for EltwiseForward {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        ensure_same_shape(&self.source, &self.destination)?;
        describe_function(planner, self.propagation, &self.function);
        let source = planner.tensor_input(Argument::SOURCE, &self.source);
        let destination = planner.tensor_output(Argument::DESTINATION, &resolved(&self.destination, &self.source)?);
        let mut fusion = Fusion::new(self.source.dims());
        fusion.epilogue.0.push(Step::Eltwise(self.function));
        fusion.dropout(planner, &destination)?;
        fusion.post_ops(planner, &destination)?;
        map(planner, destination, source.into(), fusion)
    }
}

impl Problem for EltwiseBackward {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        ensure_same_shape(&self.data, &self.diff_source)?;
        ensure_same_shape(&self.data, &self.diff_destination)?;
        ensure!(self.function.algorithm != EltwiseAlgorithm::Round, "rounding has no derivative");
        describe_function(planner, Propagation::BackwardData, &self.function);
        let role = if self.function.derive_from_result { Argument::DESTINATION } else { Argument::SOURCE };
        let data = planner.tensor_input(role, &self.data);
        let incoming = planner.tensor_input(Argument::DIFF_DESTINATION, &resolved(&self.diff_destination, &self.data)?);
        let outgoing = planner.tensor_output(Argument::DIFF_SOURCE, &resolved(&self.diff_source, &self.data)?);
        let mut fusion = Fusion::new(self.data.dims());
        fusion.epilogue.0.push(Step::Derivative(self.function));
        fusion.combine(BinaryAlgorithm::Multiply, incoming.slot, incoming.desc)?;
        fusion.round(planner, Argument::DIFF_SOURCE, &outgoing)?;
        map(planner, outgoing, data.into(), fusion)
    }
}

impl Problem for Binary {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let (left, right, dims) = (self.left.dims(), self.right.dims(), self.destination.dims());
        let joined = left.iter().zip(right).map(|(&left, &right)| if left == 1 { right } else { left });
        let broadcasts = left.len() == right.len() && joined.eq(dims.iter().copied());
        ensure!(broadcasts, "the shapes {left:?} and {right:?} do not broadcast to {dims:?}");
        planner.kind(Kind::Binary, Propagation::Undefined);
        planner.algorithm(self.algorithm.name());
        let left = planner.tensor_input(Argument::SOURCE, &self.left);
        let right = planner.tensor_input(Argument::SOURCE_1, &resolved(&self.right, &self.left)?);
        let mut fusion = Fusion::new(dims);
        let other = fusion.operand(right.slot, right.desc)?;
        fusion.scale_whole(planner, Argument::SOURCE, None)?;
        fusion.scale_whole(planner, Argument::SOURCE_1, Some(other))?;
        let step = if self.algorithm == BinaryAlgorithm::Select {
            let condition = planner.tensor_input(Argument::SOURCE_2, &resolved(&self.condition, &self.left)?);
            Step::Select { other, condition: fusion.operand(condition.slot, condition.desc)? }
        } else {
            Step::Binary(self.algorithm, other)
        };
        fusion.epilogue.0.push(step);
        let destination = planner.tensor_output(Argument::DESTINATION, &resolved(&self.destination, &self.left)?);
        fusion.post_ops(planner, &destination)?;
        map(planner, destination, left.into(), fusion)
    }
}

impl Problem for PreluForward {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        ensure_same_shape(&self.source, &self.destination)?;
        planner.kind(Kind::Prelu, self.propagation);
        let source = planner.tensor_input(Argument::SOURCE, &self.source);
        let slopes = planner.tensor_input(Argument::WEIGHTS, &resolved(&self.slopes, &self.source)?);
        let destination = planner.tensor_output(Argument::DESTINATION, &resolved(&self.destination, &self.source)?);
        let mut fusion = Fusion::new(self.source.dims());
        let slopes = fusion.operand(slopes.slot, slopes.desc)?;
        fusion.epilogue.0.push(Step::Prelu(slopes));
        map(planner, destination, source.into(), fusion)
    }
}
