//! Layouts and attributes: plain data that describes tensors and what to do with them.

mod argument;
mod attributes;
mod data_type;
mod desc;
mod layout;
mod operation;
mod padding;
mod tag;
mod view;

pub use argument::{Argument, Propagation};
pub use attributes::{
    Accumulation, Attributes, Dropout, FpMath, MAX_POST_OPS, PerArgument, PostOp, Quantization, QuantizationMode,
    RnnDataQuantization, RnnWeightsQuantization, Rounding, ScratchpadMode,
};
pub use data_type::DataType;
pub use desc::{Dims, Encoding, Format, MAX_BLOCKS, MAX_ELEMENTS, MAX_RANK, MemoryDesc, RUNTIME, Sparse};
pub use operation::{BinaryAlgorithm, Eltwise, EltwiseAlgorithm, Float};
