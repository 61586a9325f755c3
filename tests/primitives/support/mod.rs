//! What the tests of all primitives share.

pub mod formulas;
mod guarded;
mod operands;
mod random;
mod runner;
pub mod scalar;
mod tensor;

pub use guarded::{Edge, Guarded, UNTOUCHED};
pub use operands::{Chain, Operands};
pub use random::Random;
pub use runner::{cases, execute, plan, sweep, targets};
pub use tensor::{Tensor, Tolerance, positions};
