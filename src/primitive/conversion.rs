//! Whole tensors that pass through scratch memory, in a layout or type that a kernel can use.

use super::fusion::Tensor;
use super::reorder::Reorder;
use super::{Execution, Nested, Planner, Slot};
use crate::error::Result;
use crate::memory::{Argument, Attributes, MemoryDesc};

#[derive(Clone)]
struct Conversion {
    reorder: Nested,
    from: Slot,
    to: Slot,
}

/// The reorders before and after an operation's own work.
#[derive(Clone, Default)]
pub struct Conversions {
    before: Vec<Conversion>,
    after: Vec<Conversion>,
}

impl Conversion {
    fn new(planner: &mut Planner, from: &Tensor, to: &Tensor) -> Result<Self> {
        let problem = Reorder { source: from.desc.clone(), destination: to.desc.clone() };
        Ok(Self { reorder: planner.nest(problem, &Attributes::default())?, from: from.slot, to: to.slot })
    }

    fn run(&self, run: &Execution) -> Result<()> {
        let arguments = [(Argument::SOURCE, run.pointer(self.from)), (Argument::DESTINATION, run.pointer(self.to))];
        // SAFETY: the reorder was planned for the descriptors of these slots.
        unsafe { self.reorder.run(run, &arguments) }
    }
}

/// Makes `tensor` stand for scratch memory described by `wanted`, and returns what it stood for.
fn redirect(planner: &mut Planner, tensor: &mut Tensor, wanted: MemoryDesc) -> Tensor {
    std::mem::replace(tensor, planner.tensor_scratch(wanted))
}

impl Conversions {
    /// Replaces `tensor` by a copy described by `wanted`, which is made before the work.
    pub fn input(&mut self, planner: &mut Planner, tensor: &mut Tensor, wanted: MemoryDesc) -> Result<()> {
        let given = redirect(planner, tensor, wanted);
        self.before.push(Conversion::new(planner, &given, tensor)?);
        Ok(())
    }

    /// As [`Self::input`], into the same type with the channels last.
    pub fn channels_last(&mut self, planner: &mut Planner, tensor: &mut Tensor) -> Result<()> {
        let wanted = MemoryDesc::channels_last(tensor.desc.dims(), tensor.desc.data_type())?;
        self.input(planner, tensor, wanted)
    }

    /// Replaces `tensor` by one described by `wanted`, which is copied into it, padding included, after the work.
    pub fn output(&mut self, planner: &mut Planner, tensor: &mut Tensor, wanted: MemoryDesc) -> Result<()> {
        let given = redirect(planner, tensor, wanted);
        self.copy_after(planner, tensor, &given)
    }

    /// Copies one tensor into another after the work, and before the copies that were asked for earlier.
    pub fn copy_after(&mut self, planner: &mut Planner, from: &Tensor, to: &Tensor) -> Result<()> {
        self.after.insert(0, Conversion::new(planner, from, to)?);
        Ok(())
    }

    #[inline]
    pub fn around(&self, run: &Execution, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.before.iter().try_for_each(|conversion| conversion.run(run))?;
        work()?;
        self.after.iter().try_for_each(|conversion| conversion.run(run))
    }
}
