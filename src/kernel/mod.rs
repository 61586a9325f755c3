//! Kernel generators, each written once for every vector width and data type.

pub mod bits;
pub mod blend;
pub mod cell;
pub mod epilogue;
pub mod gemm;
pub mod map;
pub mod noise;
pub mod reduce;
pub mod sample;
pub mod streaming;
pub mod transform;
pub mod window;
