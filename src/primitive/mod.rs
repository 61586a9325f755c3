//! Primitives: a problem says what to compute, a plan how, and an operation runs it.

mod framework;

pub use framework::*;
