//! What all primitives share: describing, caching, checking and running.

mod arguments;
mod deferred;
mod description;
mod descriptor;
mod execution;
mod feature;
mod nested;
mod planner;
mod steps;
mod text;

pub use arguments::Given;
pub use description::{Description, Kind, Property, Value};
pub use descriptor::{CACHE_CAPACITY, Descriptor, Primitive, set_cache_capacity};
pub use execution::{Execution, Slot};
pub use feature::Feature;
pub use nested::Nested;
pub use planner::Planner;
pub use text::dims_text;

use crate::error::Result;
use std::hash::Hash;

/// What to compute, as the caller put it. With the attributes and the target, it is the primitive cache's key.
pub trait Problem: Clone + Eq + Hash + Send + Sync + 'static {
    /// Validates, resolves `any`, tells the planner the tensors and decides how to compute. Generates no code.
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>>;
}

pub trait Plan: Send + Sync {
    /// Generates the kernels.
    fn build(&self) -> Result<Box<dyn Operation>>;
}

/// Many threads may execute one operation at once, so all that it writes is in its outputs and scratch slots.
pub trait Operation: Send + Sync {
    /// The arguments have been checked, and some output has elements.
    fn execute(&self, run: &Execution) -> Result<()>;
}

impl Plan for Vec<Box<dyn Plan>> {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new(self.iter().map(|plan| plan.build()).collect::<Result<Vec<_>>>()?))
    }
}

impl Operation for Vec<Box<dyn Operation>> {
    fn execute(&self, run: &Execution) -> Result<()> {
        self.iter().try_for_each(|operation| operation.execute(run))
    }
}

/// The plan to return early when [`Planner::outputs_are_empty`], before dividing by a dimension.
pub struct NoWork;

impl Plan for NoWork {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new(Self))
    }
}

impl Operation for NoWork {
    fn execute(&self, _: &Execution) -> Result<()> {
        Ok(())
    }
}
