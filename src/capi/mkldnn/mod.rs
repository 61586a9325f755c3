//! The C API of MKL-DNN 0.21 and of OpenVINO's fork of it.
//!
//! The descriptor of an operation becomes a [`Recipe`]: primitives of the core, and where each finds its arguments
//! among the memories that the caller binds by position.

mod attributes;
mod convert;
mod descriptor;
mod format;
mod gemm;
mod initializers;
mod layout;
mod memory;
mod names;
mod operations;
mod post_ops;
mod primitive;
mod query;
mod recipe;
mod service;
mod stream;
pub mod types;

use std::sync::Arc;

use attributes::LegacyAttributes;
use descriptor::LegacyDescriptor;
use post_ops::LegacyPostOps;
use primitive::LegacyPrimitive;
use recipe::{Operand, Place, Recipe, Role};
use service::LegacyEngine;
use types::*;

use super::boundary::{self, another_reference, borrow, borrow_mut, borrow_slice, out_slot, write_optional};
use crate::error::{Error, Result};

/// As [`boundary::boundary`].
fn status(body: impl FnOnce() -> Result<()>) -> mkldnn_status_t {
    boundary::boundary(body).into()
}

/// # Safety
/// As for [`boundary::answer`].
unsafe fn answer<T>(out: *mut T, body: impl FnOnce() -> Result<T>) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { boundary::answer(out, body) }.into()
}

/// # Safety
/// As for [`boundary::update`].
unsafe fn update<T>(object: *mut T, change: impl FnOnce(&mut T) -> Result<()>) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { boundary::update(object, change) }.into()
}

/// # Safety
/// As for [`boundary::hand_out`].
unsafe fn hand_out<T>(out: *mut *mut T, body: impl FnOnce() -> Result<Arc<T>>) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { boundary::hand_out(out, body) }.into()
}

fn unserved(what: impl Into<String>) -> Error {
    Error::Unimplemented(what.into())
}
