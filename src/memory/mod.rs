//! Layouts and attributes: plain data that describes tensors and what to do with them.

mod data_type;
mod operation;

pub use data_type::DataType;
pub use operation::{BinaryAlgorithm, Eltwise, EltwiseAlgorithm, Float};
