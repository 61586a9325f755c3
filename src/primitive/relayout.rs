//! Serves a destination that is passed in another layout than the planned one.

use super::reorder::Reorder;
use super::{Descriptor, Given, Primitive};
use crate::error::{Error, Result};
use crate::memory::{Argument, Attributes};
use crate::runtime::{Buffer, Target};

/// Executes again on a copy of the destination, if its layout can be the reason for `refusal`.
///
/// # Safety
/// As for [`Primitive::execute`].
#[cold]
pub unsafe fn retry<'a>(
    primitive: &'a Primitive,
    find: &dyn Fn(Argument) -> Option<Given<'a>>,
    refusal: Error,
) -> Result<()> {
    let planned = primitive.descriptor().desc(Argument::DESTINATION);
    let differs_in_layout = |Given { desc, .. }: &Given| {
        (desc.dims(), desc.data_type()) == (planned.dims(), planned.data_type())
            && [desc, planned].iter().all(|desc| desc.is_strided() && !desc.has_runtime_values())
            && !desc.same_layout(planned)
    };
    let Some(given) = find(Argument::DESTINATION).filter(differs_in_layout) else { return Err(refusal) };
    let buffer = Buffer::new(planned.span())?;
    let copy = Given::new(planned, buffer.pointer());
    let reorder = |from: Given<'a>, to: Given<'a>| {
        let problem = Reorder { source: from.desc.clone(), destination: to.desc.clone() };
        let reorder = Primitive::new(Descriptor::new(&problem, &Attributes::default(), Target::current())?)?;
        // SAFETY: the buffer spans the planned descriptor, and the caller's contract.
        unsafe { reorder.execute(|wanted| Some(if wanted == Argument::SOURCE { from } else { to })) }
    };
    // A sum post-op reads the destination.
    reorder(given, copy)?;
    // SAFETY: as above.
    unsafe { primitive.execute(|wanted| if wanted == Argument::DESTINATION { Some(copy) } else { find(wanted) }) }?;
    reorder(copy, given)
}
