//! Checks the tensors passed at execution against those that were planned for.
//!
//! A tensor must have a buffer and the planned type. With the planned dimensions it must have the planned layout,
//! at any offset. With other dimensions it counts as a reshaped or enclosing tensor: the plan's descriptor addresses
//! its buffer, which must be large enough. Of a workspace or a scratchpad only the size matters.

use super::execution::Bound;
use crate::error::Result;
use crate::memory::{Argument, MemoryDesc, RUNTIME};
use crate::{ensure, ensure_served};

/// A tensor as the caller passes it.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub desc: &'a MemoryDesc,
    /// Only a sparse tensor has more than the first.
    pub buffers: [*mut u8; 3],
}

impl<'a> Given<'a> {
    pub fn new(desc: &'a MemoryDesc, buffer: *mut u8) -> Self {
        Self { desc, buffers: [buffer, std::ptr::null_mut(), std::ptr::null_mut()] }
    }

    /// Bytes that the buffer is known to have.
    fn capacity(&self) -> usize {
        if self.desc.has_runtime_values() { 0 } else { self.desc.size().max(self.desc.span()) }
    }

    /// The start of a buffer that is used as so many bytes.
    pub(super) fn bytes(&self, argument: Argument, needed: usize) -> Result<*mut u8> {
        let capacity = self.capacity();
        ensure!(!self.buffers[0].is_null(), "argument {} has no buffer", argument.0);
        ensure!(capacity >= needed, "argument {} has {capacity} bytes but needs {needed}", argument.0);
        Ok(self.buffers[0])
    }
}

/// A tensor as the plan expects it.
pub(super) struct Parameter {
    pub argument: Argument,
    pub is_output: bool,
    /// Scales or the like: adjacent values, which callers shape as they please.
    pub is_array: bool,
    pub zero_padding: bool,
    /// The tensor passed may have another type of the same size.
    pub may_be_retyped: bool,
    /// Queries report it, but it is neither required nor touched.
    pub is_ignored: bool,
    /// Has elements, one buffer and no run-time values, so that an equal descriptor settles everything.
    is_ordinary: bool,
    offset_bytes: usize,
    pub desc: MemoryDesc,
}

fn offset_bytes(desc: &MemoryDesc) -> usize {
    desc.data_type().bytes(desc.offset())
}

fn starts_on_a_byte(desc: &MemoryDesc) -> bool {
    (desc.offset() * desc.data_type().bits()).is_multiple_of(8)
}

impl Parameter {
    pub fn new(argument: Argument, desc: &MemoryDesc, is_output: bool) -> Self {
        let is_ordinary = desc.is_strided() && !desc.is_empty() && !desc.has_runtime_values();
        let (offset_bytes, desc) = (offset_bytes(desc), desc.clone());
        Self {
            argument,
            is_output,
            is_array: false,
            zero_padding: false,
            may_be_retyped: false,
            is_ignored: false,
            is_ordinary,
            offset_bytes,
            desc,
        }
    }

    pub fn validate(&self) -> Result<()> {
        let (number, desc) = (self.argument.0, &self.desc);
        ensure!(!desc.is_any(), "argument {number} needs a layout, not `any`");
        ensure!(!(self.is_output && desc.overlaps()), "the elements of output {number} overlap: {desc:?}");
        ensure_served!(starts_on_a_byte(desc), "argument {number} starts in the middle of a byte");
        Ok(())
    }

    /// The first element of a tensor that is just as planned.
    #[inline(always)]
    pub fn bind_exact(&self, given: Option<Given>) -> Option<*mut u8> {
        let Given { desc, buffers: [buffer, ..] } = given?;
        (self.is_ordinary && !buffer.is_null() && *desc == self.desc).then(|| buffer.wrapping_add(self.offset_bytes))
    }

    /// Binds any tensor that will do, or gives the reason why it will not.
    pub fn bind<'a>(&'a self, given: Option<Given<'a>>) -> Result<Bound<'a>> {
        let (number, planned) = (self.argument.0, &self.desc);
        if planned.is_empty() || self.is_ignored {
            return Ok(Bound::new(planned, std::ptr::null_mut()));
        }
        let Some(given @ Given { desc, mut buffers }) = given.filter(|given| !given.desc.is_zero()) else {
            return Err(crate::invalid!("argument {number} is missing"));
        };
        let is_opaque = self.argument == Argument::WORKSPACE;
        let is_reshaped = self.is_ordinary && (self.is_array || desc.dims() != planned.dims());
        let (given_type, planned_type) = (desc.data_type(), planned.data_type());
        let fits = (given_type == planned_type || self.may_be_retyped && given_type.bits() == planned_type.bits())
            && starts_on_a_byte(desc)
            && match () {
                _ if self.is_array => desc.is_dense(),
                _ if is_reshaped => desc.is_strided(),
                _ if self.is_ordinary => desc.same_layout(planned),
                _ => self.is_instance(desc),
            };
        ensure!(fits || is_opaque, "argument {number} is {desc:?} but the primitive was made for {planned:?}");
        if self.is_ordinary && (is_reshaped || is_opaque) {
            let offset = if planned.offset() == 0 { offset_bytes(desc) } else { self.offset_bytes };
            let buffer = given.bytes(self.argument, offset + planned.span() - self.offset_bytes)?;
            return Ok(Bound::new(planned, buffer.wrapping_add(offset)));
        }
        let present = |(index, buffer): (usize, &*mut u8)| !buffer.is_null() || desc.buffer_size(index) == 0;
        ensure!(buffers.iter().enumerate().all(present), "argument {number} has no buffer");
        buffers[0] = buffers[0].wrapping_add(offset_bytes(desc));
        Ok(Bound { desc, buffers })
    }

    /// Whether `desc` has all that was known at planning of a sparse tensor or one with run-time values.
    fn is_instance(&self, desc: &MemoryDesc) -> bool {
        let planned = &self.desc;
        let agrees = |planned: usize, given: usize| planned == RUNTIME || planned == given;
        (desc.rank(), desc.format(), desc.blocks()) == (planned.rank(), planned.format(), planned.blocks())
            && !desc.has_runtime_values()
            && !(self.is_output && desc.overlaps())
            && (0..desc.rank()).all(|axis| {
                let moves = desc.dims()[axis] > 1 && !desc.is_empty();
                agrees(planned.dims()[axis], desc.dims()[axis])
                    && (!moves || agrees(planned.strides()[axis], desc.strides()[axis]))
            })
    }
}
