//! Small plans that others are put together from.

use super::{Execution, Nested, Operation, Plan, Planner, Problem, Slot};
use crate::error::Result;
use crate::memory::{Argument, Attributes};
use arrayvec::ArrayVec;
use std::sync::Arc;

#[derive(Clone)]
struct Invocation {
    nested: Nested,
    arguments: ArrayVec<(Argument, Slot), 4>,
}

#[derive(Clone)]
struct Constant {
    slot: Slot,
    bytes: Arc<[u8]>,
}

impl Planner<'_> {
    /// The plan that runs another primitive on up to four slots, each of which holds what `problem` describes.
    pub fn invoke(
        &mut self,
        problem: impl Problem,
        attributes: &Attributes,
        arguments: &[(Argument, Slot)],
    ) -> Result<Box<dyn Plan>> {
        let (nested, arguments) = (self.nest(problem, attributes)?, arguments.iter().copied().collect());
        Ok(Box::new(Invocation { nested, arguments }))
    }

    /// Scratch memory that a prelude fills with `bytes`.
    pub fn constant(&mut self, bytes: impl IntoIterator<Item = u8>) -> Slot {
        let bytes: Arc<[u8]> = bytes.into_iter().collect();
        let slot = self.scratch(bytes.len());
        self.prelude(Box::new(Constant { slot, bytes }));
        slot
    }
}

impl Plan for Invocation {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new(self.clone()))
    }
}

impl Operation for Invocation {
    fn execute(&self, run: &Execution) -> Result<()> {
        let pointers = self.arguments.iter().map(|&(argument, slot)| (argument, run.pointer(slot)));
        // SAFETY: the problem was planned for what these slots hold.
        unsafe { self.nested.run(run, &pointers.collect::<ArrayVec<_, 4>>()) }
    }
}

impl Plan for Constant {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new(self.clone()))
    }
}

impl Operation for Constant {
    fn execute(&self, run: &Execution) -> Result<()> {
        // SAFETY: the slot was reserved for so many bytes.
        unsafe { run.pointer(self.slot).copy_from_nonoverlapping(self.bytes.as_ptr(), self.bytes.len()) };
        Ok(())
    }
}
