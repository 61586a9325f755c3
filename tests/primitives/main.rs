//! Every primitive against a scalar reference, on every available ISA, between guard pages.

pub mod support;

mod assembler;
mod convolution;
mod depthwise;
mod elementwise;
mod extension;
mod framework;
mod fused;
mod map;
mod math;
mod matmul;
mod matmul_apis;
mod normalization;
mod pooling;
mod random;
mod rearrange;
mod reorder;
mod resampling;
mod rnn;
mod rows;
