//! Recurrent layers.
//!
//! States and biases may be null, which stands for zeros going in and for no result coming out. A backward primitive
//! takes the workspace of a forward one for training.

pub mod backward;
pub mod forward;

use std::ffi::c_uint;

use super::*;
use crate::ensure;
use crate::error::Result;
use crate::memory::{Argument, Attributes, MemoryDesc, PerArgument};
use crate::primitive::rnn::*;
use crate::primitive::{Descriptor, Kind};

/// What all the entry points take besides their tensors.
struct Request {
    out: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    direction: dnnl_rnn_direction_t,
    flags: c_uint,
    attr: *const Attributes,
}

/// The descriptors of the gradients, in the order of their tensors, and the hint.
type Backward<'a> = Option<(&'a [*const MemoryDesc], *const Descriptor)>;

/// The arguments of a cell in the order of its entry points.
#[rustfmt::skip]
fn arguments(cell: Cell) -> &'static [Argument] {
    match cell {
        Cell::Lstm => &[
            SOURCE, SOURCE_STATE, SOURCE_CELL, WEIGHTS, STATE_WEIGHTS, PEEPHOLE, PROJECTION, BIAS,
            DESTINATION, DESTINATION_STATE, DESTINATION_CELL,
        ],
        Cell::Gru { has_attention: true, .. } => {
            &[SOURCE, SOURCE_STATE, ATTENTION, WEIGHTS, STATE_WEIGHTS, BIAS, DESTINATION, DESTINATION_STATE]
        }
        _ => &[SOURCE, SOURCE_STATE, WEIGHTS, STATE_WEIGHTS, BIAS, DESTINATION, DESTINATION_STATE],
    }
}

impl Request {
    /// # Safety
    /// Each pointer is null or valid.
    unsafe fn describe(self, cell: Result<Cell>, descs: &[*const MemoryDesc], backward: Backward) -> dnnl_status_t {
        // SAFETY: the caller's contract.
        unsafe {
            describe(self.out, self.engine, self.attr, || {
                let (cell, propagation) = (cell?, self.prop_kind.try_into()?);
                let (gradients, forward_hint) = backward.unwrap_or((&[], std::ptr::null()));
                hint(forward_hint, Kind::Rnn)?;
                ensure!(forward(self.prop_kind).is_ok() == backward.is_none(), "{propagation:?} is the wrong way");
                let overwrites = self.flags == dnnl_rnn_flags_t::dnnl_rnn_flags_diff_weights_overwrite.0;
                ensure!(overwrites || self.flags == 0, "{} is not a set of RNN flags", self.flags);
                let (roles, mut tensors) = (arguments(cell).iter().copied(), PerArgument::default());
                for (argument, &desc) in roles.clone().zip(descs).chain(roles.map(gradient).zip(gradients)) {
                    let desc = optional_tensor(desc)?;
                    if !desc.is_zero() {
                        tensors.set(argument, desc);
                    }
                }
                Ok(Rnn { propagation, cell, direction: self.direction.try_into()?, tensors, overwrites })
            })
        }
    }
}
