//! A primitive that runs as a step of another.

use super::execution::Bound;
use super::{Descriptor, Execution, Slot};
use crate::ensure;
use crate::error::Result;
use crate::memory::{Argument, MemoryDesc};
use std::sync::Arc;

/// Made by [`super::Planner::nest`]. A plan clones it into its operation, by which time it has been built.
#[derive(Clone)]
pub struct Nested {
    pub(super) descriptor: Arc<Descriptor>,
    pub(super) scratch: Slot,
}

impl Nested {
    /// The resolved descriptor of one of its arguments.
    pub fn desc(&self, argument: Argument) -> &MemoryDesc {
        self.descriptor.desc(argument)
    }

    pub fn descriptor(&self) -> &Descriptor {
        &self.descriptor
    }

    /// Runs on pointers to first elements, as [`Execution::pointer`] gives them. Unused ones are ignored.
    ///
    /// # Safety
    /// `parent` runs the primitive that nested this one, and each pointer is valid for [`Self::desc`].
    pub unsafe fn run(&self, parent: &Execution, arguments: &[(Argument, *mut u8)]) -> Result<()> {
        // SAFETY: the caller's contract; every nested primitive has a part 0.
        unsafe { self.run_part(parent, 0, arguments) }
    }

    /// Runs with the scratch memory of one of the parts given to [`super::Planner::nest_each`].
    ///
    /// # Safety
    /// As for [`Self::run`], and no other thread runs this part.
    pub unsafe fn run_part(&self, parent: &Execution, part: usize, arguments: &[(Argument, *mut u8)]) -> Result<()> {
        self.descriptor.with_tensors(
            |parameter| Some(arguments.iter().find(|pair| pair.0 == parameter.argument && !pair.1.is_null())?.1),
            |parameter| {
                ensure!(parameter.desc.is_empty(), "a step lacks {:?}", parameter.argument);
                Ok(Bound::new(&parameter.desc, std::ptr::null_mut()))
            },
            |tensors| self.descriptor.run(tensors, parent.part(self.scratch, part)),
        )
    }
}
