//! The C entry points: they check pointers, convert and forward.
//!
//! One contract covers them all: each pointer is null or valid for what its type and the function's comment say,
//! and an object is not changed or destroyed while another call uses it.

#![allow(non_camel_case_types, non_upper_case_globals, clippy::missing_safety_doc)]

#[macro_use]
mod macros;

pub mod attributes;
pub mod blob;
pub mod boundary;
pub mod convolution;
pub mod describe;
pub mod elementwise;
pub mod engine;
pub mod gemm;
pub mod matmul;
pub mod memory;
pub mod memory_desc;
pub mod mkldnn;
pub mod names;
pub mod normalization;
pub mod oxidnn_calls;
pub mod oxidnn_operations;
pub mod pooling;
pub mod post_ops;
pub mod primitive;
pub mod quantization;
pub mod query;
pub mod rearrange;
pub mod reduction;
pub mod resampling;
pub mod rnn;
pub mod settings;
pub mod types;
pub mod ukernel;
mod underlinked;
mod unserved;
pub mod version;

pub use boundary::*;
pub use describe::*;
pub use engine::{Engine, Stream};
pub use memory::Memory;
pub use post_ops::PostOps;
pub use types::*;
