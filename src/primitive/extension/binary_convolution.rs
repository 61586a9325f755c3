//! Convolution of bits that stand for +1 and -1.

use super::binarization::{binarize, ensure_bits_of};
use super::bit_products::Products;
use super::depthwise_step::DepthwiseStep;
use super::{or_channels_last, unless_channels_last};
use crate::ensure;
use crate::error::Result;
use crate::kernel::bits::Counting;
use crate::memory::{Argument, DataType, Dims, MemoryDesc, PostOp, Propagation};
use crate::primitive::conversion::Conversions;
use crate::primitive::convolution::Shape;
use crate::primitive::fusion::Fusion;
use crate::primitive::geometry::Window;
use crate::primitive::nest::map;
use crate::primitive::{Kind, Plan, Planner, Problem};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct BinaryConvolution {
    /// Of the source, in bits.
    pub channels: usize,
    pub source: MemoryDesc,
    /// As a convolution's, with the input channels of each group packed into bytes whose spare bits are clear.
    pub weights: MemoryDesc,
    /// The final result, after any depthwise post-op. Bits if `binarizes`.
    pub destination: MemoryDesc,
    pub window: Window,
    /// What lies outside the image: -1, 0 or 1.
    pub padding: i32,
    /// The result goes through a [`super::Binarization`] after the post-ops.
    pub binarizes: bool,
}

impl BinaryConvolution {
    /// With the dimensions of the sums, and those of the result before any binarization. A depthwise post-op makes
    /// them differ.
    fn shape(&self, is_followed: bool) -> Result<(Shape, [Dims; 2])> {
        let (source, rank) = (self.source.dims(), self.source.rank());
        ensure!((3..=5).contains(&rank) && self.destination.rank() == rank, "the images need 3 to 5 axes alike");
        ensure!([rank, rank + 1].contains(&self.weights.rank()), "the weights' rank does not suit the source's");
        ensure!((-1..=1).contains(&self.padding), "the padding is not -1, 0 or 1");
        let (groups, weights) = self.weights.dims().split_at(self.weights.rank() - rank);
        let groups = groups.first().copied().unwrap_or(1);
        let in_channels = self.channels.checked_div(groups).unwrap_or(0);
        let channels_agree = in_channels > 0
            && in_channels * groups == self.channels
            && [source[1], weights[1]] == [self.channels, in_channels].map(|bits| bits.div_ceil(8));
        ensure!(channels_agree, "{:?} and {:?} do not hold {} channels", self.source, self.weights, self.channels);
        ensure!([&self.source, &self.weights].map(MemoryDesc::data_type) == [DataType::U8; 2], "bits are held in u8");
        let mut result: Dims = self.destination.dims().iter().copied().collect();
        (result[0], result[1]) = (source[0], groups * weights[0]);
        if self.binarizes {
            ensure_bits_of(&result, &self.destination)?;
        } else {
            ensure!(self.destination.dims() == &result[..], "the result is {result:?}, not {:?}", self.destination);
        }
        let mut sums = result.clone();
        if is_followed {
            sums.truncate(2);
            sums.extend(self.window.outputs(&source[2..], &weights[2..]));
        }
        let axes = self.window.axes(&source[2..], &sums[2..], &weights[2..])?;
        let shape = Shape { batch: source[0], groups, in_channels, out_channels: weights[0], axes };
        crate::ensure_served!(shape.taps().saturating_mul(in_channels) < 1 << 24, "sums of 2^24 bits or more");
        // These bound the tables of pixels and taps.
        let pixels = axes.iter().fold(1, |pixels: usize, axis| pixels.saturating_mul(axis.output));
        let is_listable = [pixels, result[1], self.channels].iter().all(|&size| size <= 1 << 24);
        crate::ensure_served!(is_listable, "a binary convolution has over 2^24 channels or pixels in an image");
        crate::ensure_served!(shape.taps() <= 1 << 10, "a binary convolution has over 1,024 taps");
        Ok((shape, [sums, result]))
    }
}

impl Problem for BinaryConvolution {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let (post_ops, isa) = (&planner.attributes.post_ops, planner.target.isa);
        let depthwise = post_ops.iter().position(|post_op| matches!(post_op, PostOp::Depthwise { .. }));
        let (shape, [dims, result]) = self.shape(depthwise.is_some())?;
        let own_post_ops = depthwise.unwrap_or(post_ops.len());
        let summed = if self.binarizes { post_ops.len() } else { depthwise.unwrap_or(0) };
        let has_sum = post_ops[..summed].iter().any(|post_op| matches!(post_op, PostOp::Sum { .. }));
        ensure!(!has_sum, "a sum cannot precede a binarization or a depthwise post-op");
        planner.kind(Kind::BinaryConvolution, Propagation::ForwardInference);
        self.window.describe(planner);
        let (counting, outputs, rank) = (Counting::best(isa), self.weights.rank() - dims.len(), self.weights.rank());
        let order: Dims = (0..rank).filter(|&axis| axis != outputs + 1).chain([outputs + 1]).collect();
        let blocks = [(outputs, counting.width(isa)), (outputs + 1, counting.step_bytes())];
        let blocks = &blocks[..if counting.step_bytes() > 1 { 2 } else { 1 }];
        let packed = MemoryDesc::with_order(self.weights.dims(), DataType::U8, &order, blocks)?;

        let mut source = planner.tensor_input(Argument::SOURCE, &or_channels_last(&self.source)?);
        let mut weights =
            planner.tensor_input(Argument::WEIGHTS, if self.weights.is_any() { &packed } else { &self.weights });
        let destination = planner.tensor_output(Argument::DESTINATION, &or_channels_last(&self.destination)?);
        let floats = |planner: &mut Planner, dims: &[usize]| {
            MemoryDesc::channels_last(dims, DataType::F32).map(|desc| planner.tensor_scratch(desc))
        };
        let is_last = !self.binarizes && depthwise.is_none();
        let is_direct =
            is_last && post_ops.is_empty() && unless_channels_last(&destination.desc, DataType::F32)?.is_none();
        let sums = if is_direct { destination.clone() } else { floats(planner, &dims)? };
        let mut numbers = if is_last { destination.clone() } else { sums.clone() };
        let mut fusion = Fusion::new(&dims);
        fusion.some_post_ops(planner, &numbers, 0..own_post_ops)?;

        let mut steps: Vec<Box<dyn Plan>> = Vec::new();
        if !sums.desc.is_empty() {
            let mut conversions = Conversions::default();
            conversions.pixels(planner, &mut source, DataType::U8)?;
            if weights.desc.blocks() != blocks {
                conversions.input(planner, &mut weights, packed)?;
            }
            steps.push(Box::new(Products::new(
                planner,
                shape,
                self.padding,
                conversions,
                weights,
                [source.slot, sums.slot],
            )));
        }
        if is_last && !is_direct || own_post_ops > 0 {
            steps.push(map(planner, numbers.clone(), sums.into(), fusion)?);
        }
        if let Some(index) = depthwise {
            let next = if self.binarizes { floats(planner, &result)? } else { destination.clone() };
            steps.push(Box::new(DepthwiseStep::new(planner, index, &numbers, &next)?));
            numbers = next;
        }
        if self.binarizes {
            steps.push(binarize(planner, numbers, destination, true)?);
        }
        Ok(Box::new(steps))
    }
}
