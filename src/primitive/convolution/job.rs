//! A convolution as its methods see it: three spatial axes, a group axis, and every tensor declared.

use super::Algorithm;
use crate::primitive::fusion::{Fusion, Tensor};
use crate::primitive::geometry::{Axis, SPATIAL_AXES};

/// The axes of a job's weights.
pub mod weights_axis {
    pub const GROUP: usize = 0;
    /// The channels of the job's `output` within a group.
    pub const OUT: usize = 1;
    /// The channels of the job's `input` within a group.
    pub const IN: usize = 2;
    pub const DEPTH: usize = 3;
    pub const HEIGHT: usize = 4;
    pub const WIDTH: usize = 5;
}

/// A method's choice for `any` weights, in terms of [`weights_axis`].
pub struct WeightsLayout {
    /// Outermost first.
    pub order: [usize; 6],
    /// (axis, size), outermost first.
    pub blocks: Vec<(usize, usize)>,
}

/// The forward convolution that underlies a job. "In" is the image that the window slides over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub batch: usize,
    pub groups: usize,
    /// Within a group.
    pub in_channels: usize,
    /// Within a group.
    pub out_channels: usize,
    pub axes: [Axis; SPATIAL_AXES],
}

impl Default for Shape {
    fn default() -> Self {
        Self { batch: 0, groups: 0, in_channels: 0, out_channels: 0, axes: [Axis::UNIT; SPATIAL_AXES] }
    }
}

impl Shape {
    pub fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.kernel).product()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Pass {
    /// From the shape's inputs to its outputs: convolution forward, deconvolution backward.
    #[default]
    Gather,
    /// From the shape's outputs to its inputs: convolution backward, deconvolution forward.
    Scatter,
}

/// Makes `output` from `input` and `weights`. Images and operands are (batch, channel, depth, height, width).
///
/// `output` has elements; `input` and `weights` may have none. The method sees to the output's padding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Correlation {
    pub shape: Shape,
    pub pass: Pass,
    pub algorithm: Algorithm,
    pub input: Tensor,
    /// To subtract from an 8-bit `input`: one, or one for each channel.
    pub zero_points: Option<Tensor>,
    pub weights: Tensor,
    pub output: Tensor,
    /// Applies to the sums, converted to f32.
    pub fusion: Fusion,
}

impl Correlation {
    /// The output, and then the epilogue's operands.
    pub fn streams(&self) -> impl Iterator<Item = &Tensor> {
        std::iter::once(&self.output).chain(&self.fusion.operands)
    }

    /// The input, the weights, the output, the operands and the zero points.
    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        [&self.input, &self.weights].into_iter().chain(self.streams()).chain(&self.zero_points)
    }

    /// As [`Self::tensors`].
    pub fn tensors_mut(&mut self) -> impl Iterator<Item = &mut Tensor> {
        let own = [&mut self.input, &mut self.weights, &mut self.output];
        own.into_iter().chain(&mut self.fusion.operands).chain(&mut self.zero_points)
    }

    /// The channels in a group of `input`, and of `output`.
    pub fn channels(&self) -> (usize, usize) {
        match self.pass {
            Pass::Gather => (self.shape.in_channels, self.shape.out_channels),
            Pass::Scatter => (self.shape.out_channels, self.shape.in_channels),
        }
    }
}

/// Makes `weights`, and `bias` if present, from the shape's `input` and `output` images, which may be empty.
#[derive(Clone, Debug, Default)]
pub struct WeightGradient {
    pub shape: Shape,
    pub algorithm: Algorithm,
    pub input: Tensor,
    pub output: Tensor,
    pub weights: Tensor,
    /// One axis: the sums of `output` by channel.
    pub bias: Tensor,
    /// For a deconvolution, the bias sums `input` instead.
    pub bias_sums_input: bool,
}
