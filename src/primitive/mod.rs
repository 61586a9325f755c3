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

use crate::error::Result;

/// As [`crate::runtime::parallel`], passing on the first failure.
#[inline]
fn try_parallel(parts: usize, body: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let failure = std::sync::OnceLock::new();
    crate::runtime::parallel(parts, |part| {
        if let Err(error) = body(part) {
            failure.get_or_init(|| error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}
