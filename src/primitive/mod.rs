//! Primitives: a problem says what to compute, a plan how, and an operation runs it.

pub mod convolution;
mod framework;
pub mod fusion;
pub mod geometry;

pub use framework::*;
