//! oneDNN's x86 CPU primitives behind oneDNN's C API.
//!
//! Imports point one way: `capi`, `primitive`, `kernel`, `jit`, then `memory` and `runtime`.

pub mod error;

pub mod capi;
pub mod jit;
pub mod kernel;
pub mod memory;
pub mod primitive;
pub mod runtime;
