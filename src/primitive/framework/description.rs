//! All that can be asked about a planned primitive.

use super::arguments::Parameter;
use crate::memory::{Argument, Attributes, MAX_RANK, MemoryDesc, Propagation};

/// In the order of the C API's numbers, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Undefined,
    Reorder,
    Shuffle,
    Concat,
    Sum,
    Convolution,
    Deconvolution,
    Eltwise,
    Lrn,
    BatchNormalization,
    InnerProduct,
    Rnn,
    Gemm,
    Binary,
    Matmul,
    Resampling,
    Pooling,
    Reduction,
    Prelu,
    Softmax,
    LayerNormalization,
    GroupNormalization,
    /// This and those after it are not oneDNN's.
    Binarization = 0x100,
    BinaryConvolution,
    DeformableConvolution,
    RoiPooling,
}

/// A parameter of a problem that callers can read back, with the Rust type to give it in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    /// `&str`: oneDNN's name without `dnnl_`, such as `convolution_direct`.
    Algorithm,
    /// `&str`, as for `Algorithm`.
    Cell,
    /// `&str`, as for `Algorithm`.
    Activation,
    /// `&str`, as for `Algorithm`.
    Direction,
    /// `&[usize]` or `&[isize]`, one for each spatial axis.
    Strides,
    /// As for `Strides`; 0 is dense.
    Dilations,
    /// As for `Strides`.
    PaddingBefore,
    /// As for `Strides`.
    PaddingAfter,
    /// As for `Strides`.
    Kernel,
    /// `&[f32]`.
    Factors,
    /// `f32`.
    Alpha,
    /// `f32`.
    Beta,
    /// `f32`.
    Epsilon,
    /// `f32`: LRN's constant term.
    Shift,
    /// `f32`: the order of a reduction's norm.
    Power,
    /// `usize`.
    Axis,
    /// `usize`.
    Flags,
    /// `usize`.
    LocalSize,
    /// `usize`.
    GroupSize,
}

/// Lists have a place for every axis, because C callers take them for arrays of that length.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Name(&'static str),
    Integer(usize),
    Real(f32),
    Integers([i64; MAX_RANK]),
    Reals([f32; MAX_RANK]),
}

impl From<&'static str> for Value {
    fn from(name: &'static str) -> Self {
        Self::Name(name)
    }
}

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        Self::Integer(value)
    }
}

impl From<f32> for Value {
    fn from(value: f32) -> Self {
        Self::Real(value)
    }
}

impl From<&[usize]> for Value {
    fn from(values: &[usize]) -> Self {
        Self::Integers(std::array::from_fn(|axis| values.get(axis).map_or(0, |&value| value as i64)))
    }
}

impl From<&[isize]> for Value {
    fn from(values: &[isize]) -> Self {
        Self::Integers(std::array::from_fn(|axis| values.get(axis).map_or(0, |&value| value as i64)))
    }
}

impl From<&[f32]> for Value {
    fn from(values: &[f32]) -> Self {
        Self::Reals(std::array::from_fn(|axis| values.get(axis).copied().unwrap_or(0.0)))
    }
}

#[derive(Default)]
pub struct Description {
    pub kind: Kind,
    pub propagation: Propagation,
    pub implementation: std::ffi::CString,
    /// The caller's attributes, with `any` resolved.
    pub attributes: Attributes,
    /// With room to align it.
    pub scratch_bytes: usize,
    /// The zero descriptor unless the caller must pass a scratchpad.
    pub(super) scratchpad: MemoryDesc,
    pub(super) parameters: Vec<Parameter>,
    pub(super) properties: Vec<(Property, Value)>,
    pub(super) problem_text: Option<Box<dyn Fn() -> String + Send + Sync>>,
}

static ABSENT: MemoryDesc = MemoryDesc::ZERO;

impl Description {
    /// The resolved descriptor of an argument, or the zero descriptor if the primitive takes none.
    pub fn desc(&self, argument: Argument) -> &MemoryDesc {
        match self.parameters.iter().find(|parameter| parameter.argument == argument) {
            Some(parameter) => &parameter.desc,
            None if argument == Argument::SCRATCHPAD => &self.scratchpad,
            None => &ABSENT,
        }
    }

    pub fn is_array(&self, argument: Argument) -> bool {
        self.parameters.iter().any(|parameter| parameter.argument == argument && parameter.is_array)
    }

    pub fn inputs(&self) -> impl Iterator<Item = Argument> {
        self.parameters.iter().filter(|parameter| !parameter.is_output).map(|parameter| parameter.argument)
    }

    pub fn outputs(&self) -> impl Iterator<Item = Argument> {
        self.parameters.iter().filter(|parameter| parameter.is_output).map(|parameter| parameter.argument)
    }

    pub fn property(&self, property: Property) -> Option<&Value> {
        self.properties.iter().rfind(|entry| entry.0 == property).map(|entry| &entry.1)
    }

    pub(super) fn outputs_are_empty(&self) -> bool {
        self.parameters.iter().all(|parameter| !parameter.is_output || parameter.desc.is_empty())
    }
}
