//! A problem whose shapes arrive at execution, and which is planned then. The primitive cache keeps the result.

use super::{Descriptor, Execution, Feature, Given, Operation, Plan, Planner, Primitive, Problem, Slot};
use crate::error::Result;
use crate::memory::{Argument, Attributes, MemoryDesc, PostOp, ScratchpadMode};
use crate::runtime::Target;

/// Makes a problem from the descriptors that its arguments have at execution.
pub type Restate<P> = fn(&dyn Fn(Argument) -> MemoryDesc) -> P;

#[derive(Clone)]
struct Deferred<P> {
    target: Target,
    attributes: Attributes,
    /// In the order of their slots.
    arguments: Vec<Argument>,
    restate: Restate<P>,
}

impl Planner<'_> {
    /// The plan of a problem with run-time values, all of whose tensors have been declared.
    pub fn defer<P: Problem>(&mut self, restate: Restate<P>) -> Box<dyn Plan> {
        self.accept([Feature::RuntimeShapes]);
        let attributes = Attributes { scratchpad_mode: ScratchpadMode::Library, ..self.reported_attributes().clone() };
        let arguments = self.description.parameters.iter().map(|parameter| parameter.argument).collect();
        Box::new(Deferred { target: self.target, attributes, arguments, restate })
    }
}

impl<P: Problem> Plan for Deferred<P> {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new(self.clone()))
    }
}

impl<P: Problem> Operation for Deferred<P> {
    fn execute(&self, run: &Execution) -> Result<()> {
        let index = |wanted| self.arguments.iter().position(|&argument| argument == wanted);
        let descs: Vec<_> =
            (0..self.arguments.len()).map(|index| run.desc(Slot::tensor(index)).without_offset()).collect();
        let desc = |argument| index(argument).map_or(MemoryDesc::ZERO, |index| descs[index].clone());
        let mut attributes = self.attributes.clone();
        for (position, post_op) in attributes.post_ops.iter_mut().enumerate() {
            if let PostOp::Binary { operand, condition, .. } = post_op {
                *operand = desc(Argument::post_op(position, Argument::SOURCE_1));
                condition.iter_mut().for_each(|own| *own = desc(Argument::post_op(position, Argument::SOURCE_2)));
            }
        }
        let primitive = Primitive::new(Descriptor::new(&(self.restate)(&desc), &attributes, self.target)?)?;
        let find = |wanted| index(wanted).map(|index| Given::new(&descs[index], run.pointer(Slot::tensor(index))));
        // SAFETY: these are the caller's tensors, each from its first element.
        unsafe { primitive.execute(find) }
    }
}
