//! The assembler: scoped registers, typed loads and stores, vector maths.
//!
//! A generator is written once, against [`Asm`], for every vector width. Registers are values that return to their
//! pool when dropped. The first failure, such as an empty pool, is kept and reported when the kernel is finished, so
//! that emitting code needs no error handling. Nothing outside this module knows an encoding.

mod assembler;
mod bits;
mod code;
mod convert;
mod eltwise;
mod encode;
mod interleave;
mod lanes;
mod math;
mod opcode;
mod scalar;
mod transfer;
mod transpose;
mod vector;

pub use assembler::{Address, Asm, WORD};
pub use code::{Generator, Kernel, together};
pub use convert::is_costly;
pub use lanes::lane_selector;
pub use scalar::{Label, Relation, Scalar, Variable, Word};
pub use vector::{Bits, Comparison, Condition, Operand, Rounding, Source, Vector};
