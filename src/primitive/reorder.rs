//! A copy into another layout or type.

use super::fusion::{Fusion, Tensor, masked_dims};
use super::nest::{Indexing, Nest, View};
use super::{Descriptor, Execution, Feature, Given, Kind, Operation, Plan, Planner, Primitive, Problem, Slot};
use crate::error::Result;
use crate::kernel::epilogue::{Epilogue, Step};
use crate::memory::{Argument, Attributes, BinaryAlgorithm, MemoryDesc, Propagation, Quantization, ScratchpadMode};
use crate::runtime::Target;
use crate::{ensure, ensure_served};

const SOURCE: Argument = Argument::SOURCE;
const DESTINATION: Argument = Argument::DESTINATION;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Reorder {
    pub source: MemoryDesc,
    pub destination: MemoryDesc,
}

/// The operands of an epilogue and its steps so far.
struct Steps<'a> {
    dims: &'a [usize],
    views: Vec<View>,
    epilogue: Epilogue,
}

impl Steps<'_> {
    /// Combines the result with scales or zero points, if there are any.
    fn combine(&mut self, algorithm: BinaryAlgorithm, slot: Slot, shape: Option<&Quantization>) -> Result<()> {
        let Some(shape) = shape else { return Ok(()) };
        let mut dims = masked_dims(self.dims, shape.mask);
        let groups = || (0..self.dims.len()).rev().zip(shape.groups.iter().rev());
        let groups: Vec<_> = groups().filter(|&(axis, _)| dims[axis] != 1).collect();
        groups.iter().for_each(|&(axis, size)| dims[axis] /= size);
        let view = View::from(Tensor { slot, desc: MemoryDesc::plain(&dims, shape.data_type)? });
        let varying = groups.into_iter().filter(|&(axis, _)| dims[axis] != 1);
        self.epilogue.0.push(Step::Binary(algorithm, self.views.len()));
        self.views.push(varying.fold(view, |view, (axis, &size)| view.with(axis, Indexing::Grouped(size))));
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
        let mut fusion = Fusion::new(dims);
        if self.source.has_runtime_values() || self.destination.has_runtime_values() {
            planner.accept([Feature::SumPostOp]);
            let arguments = [SOURCE, DESTINATION].into_iter().zip([source.slot, destination.slot]);
            let arguments = arguments.chain([SOURCE, DESTINATION].map(Argument::scales).into_iter().zip(scales));
            let arguments =
                arguments.chain([SOURCE, DESTINATION].map(Argument::zero_points).into_iter().zip(zero_points));
            let attributes = Attributes { scratchpad_mode: ScratchpadMode::Library, ..attributes.clone() };
            return Ok(Box::new(Deferred { target: planner.target, attributes, arguments: arguments.collect() }));
        }
        fusion.post_ops(planner, &destination)?;
        ensure_served!(fusion.epilogue.0.iter().all(|step| matches!(step, Step::Sum { .. })), "a reorder only sums");

        let views = fusion.operands.into_iter().map(View::from).collect();
        let mut steps = Steps { dims, views, epilogue: Epilogue::default() };
        steps.combine(BinaryAlgorithm::Subtract, zero_points[0], attributes.zero_points(SOURCE))?;
        steps.combine(BinaryAlgorithm::Multiply, scales[0], attributes.scales(SOURCE))?;
        steps.epilogue.0.extend(fusion.epilogue.0);
        steps.combine(BinaryAlgorithm::Divide, scales[1], attributes.scales(DESTINATION))?;
        steps.combine(BinaryAlgorithm::Add, zero_points[1], attributes.zero_points(DESTINATION))?;

        let mut nest = Nest::new(planner);
        steps.views.splice(..0, [destination.clone().into(), source.into()]);
        nest.add(planner, dims, steps.views, &steps.epilogue)?;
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
