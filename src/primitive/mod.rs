//! Primitives: a problem says what to compute, a plan how, and an operation runs it.

pub mod conversion;
pub mod convolution;
pub mod elementwise;
pub mod extension;
mod framework;
pub mod fusion;
pub mod geometry;
pub mod matmul;
mod multiples;
pub mod nest;
pub mod normalization;
pub mod pooling;
pub mod prelu;
mod random;
pub mod rearrange;
pub mod reduction;
pub mod relayout;
pub mod reorder;
pub mod resampling;
pub mod rnn;
pub mod slide;
pub mod softmax;

pub use framework::*;
