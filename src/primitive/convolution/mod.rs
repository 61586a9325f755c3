//! Convolution and deconvolution in every direction.
//!
//! This module validates a problem and restates it as one of two jobs, which the methods below it plan: a
//! [`Correlation`] that makes an image, or a [`WeightGradient`].

mod dense;
mod depthwise;
mod fused;
mod job;

pub(super) use fused::follower;
pub use job::{Correlation, Pass, Shape, WeightGradient, WeightsLayout, weights_axis};

use super::fusion::{Fusion, Tensor};
use super::geometry::{self, Window, as_volume};
use super::reorder::Reorder;
use super::{Feature, Kind, NoWork, Plan, Planner, Slot};
use crate::error::Result;
use crate::memory::{Argument, Attributes, BinaryAlgorithm, DataType, Dims, MemoryDesc, Propagation, Rounding};
use crate::runtime::Isa;
use crate::runtime::settings::{self, Setting};
use crate::{ensure, ensure_served};
use std::ops::Range;

/// Plans list the tiles of channels, the taps, and the phases of a stride that spreads its input.
const MOST_CHANNELS: usize = 1 << 24;
const MOST_TAPS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Algorithm {
    #[default]
    Direct,
    Winograd,
    Auto,
}

/// Non-zero if the owner of the program lets `direct` mean `auto`.
static DIRECT_MEANS_AUTO: Setting = Setting::new(|| {
    let choice = |word: &str| ["direct", "auto"].iter().position(|known| *known == word);
    settings::read_exactly("OXIDNN_CONVOLUTION", "auto or direct", choice).unwrap_or(0)
});

/// Each tensor stands for its gradient in the directions that read or write that instead.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub propagation: Propagation,
    /// A deconvolution: the window slides over the destination rather than the source.
    pub transposed: bool,
    pub algorithm: Algorithm,
    pub source: MemoryDesc,
    pub weights: MemoryDesc,
    pub bias: MemoryDesc,
    pub destination: MemoryDesc,
    pub window: Window,
}

/// The arguments and post-ops that belong to one convolution. A primitive with a depthwise post-op has two.
struct Layer {
    /// `None` for the image between two layers.
    input: Option<Argument>,
    output: Option<Argument>,
    weights: Argument,
    bias: Argument,
    /// Whose scales and zero points the input has.
    input_quantization: Argument,
    output_quantization: Argument,
    post_ops: Range<usize>,
}

impl Layer {
    fn forward(attributes: &Attributes) -> Self {
        Self {
            input: Some(Argument::SOURCE),
            output: Some(Argument::DESTINATION),
            weights: Argument::WEIGHTS,
            bias: Argument::BIAS,
            input_quantization: Argument::SOURCE,
            output_quantization: Argument::DESTINATION,
            post_ops: 0..attributes.post_ops.len(),
        }
    }
}

/// What `any` means for an image: the layout of the convolution's other image, or else channels last.
pub fn preferred_layout(image: &MemoryDesc, other: &MemoryDesc) -> Result<MemoryDesc> {
    match (image.is_any(), other.is_strided() && other.dims()[1] > 4) {
        (false, _) => Ok(image.clone()),
        (true, true) => image.like(other),
        (true, false) => MemoryDesc::channels_last(image.dims(), image.data_type()),
    }
}

impl super::Problem for Problem {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let shape = self.shape()?;
        let is_three_by_three =
            shape.axes[1..].iter().all(|axis| (axis.kernel, axis.stride, axis.spacing) == (3, 1, 1));
        ensure_served!(
            self.algorithm != Algorithm::Winograd
                || self.source.data_type() != DataType::F32
                || is_three_by_three && self.source.rank() == 4 && shape.groups == 1,
            "the Winograd algorithm takes a dense 3x3 kernel with no stride and no groups; auto takes any"
        );
        self.describe(planner, shape);
        let [source, destination] = self.resolve_images(&shape, planner.target.isa)?;
        let bias = self.bias.or_plain()?;
        let (tensors, forward) = ([source, destination, bias], Layer::forward(planner.attributes));
        let layer = match (self.propagation, fused::position(&planner.attributes.post_ops)) {
            (Propagation::BackwardWeights, _) => return self.plan_gradient(planner, shape, tensors),
            (propagation, _) if !propagation.is_forward() => {
                Layer { input: Some(Argument::DIFF_DESTINATION), output: Some(Argument::DIFF_SOURCE), ..forward }
            }
            (_, Some(index)) => return fused::plan(self, planner, shape, tensors, index),
            (_, None) => forward,
        };
        let job = self.correlation(planner, shape, &layer, tensors)?;
        if planner.outputs_are_empty() { Ok(Box::new(NoWork)) } else { job.plan(planner) }
    }
}

impl Problem {
    fn is_grouped(&self) -> bool {
        self.weights.rank() > self.source.rank()
    }

    fn allowed_algorithm(&self) -> Algorithm {
        if self.algorithm == Algorithm::Direct && DIRECT_MEANS_AUTO.get() != 0 {
            Algorithm::Auto
        } else {
            self.algorithm
        }
    }

    pub(super) fn shape(&self) -> Result<Shape> {
        let (source, destination, rank) = (self.source.dims(), self.destination.dims(), self.source.rank());
        ensure!((3..=5).contains(&rank) && destination.len() == rank, "source and destination need 3 to 5 axes alike");
        ensure!([rank, rank + 1].contains(&self.weights.rank()), "the weights' rank does not suit the source's");
        for desc in [&self.source, &self.weights, &self.bias, &self.destination] {
            ensure_served!(!desc.has_runtime_values(), "convolution takes no run-time dimensions");
            ensure_served!(desc.is_zero() || desc.is_any() || desc.is_strided(), "convolution takes no sparse tensor");
            let holds_numbers = (8..=32).contains(&desc.data_type().bits()) && desc.data_type() != DataType::E8M0;
            ensure_served!(desc.is_zero() || holds_numbers, "convolution of {desc:?}");
        }
        let (groups, weights) = self.weights.dims().split_at(self.is_grouped().into());
        let groups = groups.first().copied().unwrap_or(1);
        let channels_agree = [source[1], destination[1]] == [groups * weights[1], groups * weights[0]];
        ensure!(channels_agree, "weights of {:?} do not join {source:?} to {destination:?}", self.weights.dims());
        ensure!(source[0] == destination[0], "source and destination have different batches");
        ensure!(self.bias.is_zero() || self.bias.dims() == [destination[1]], "the bias needs a value for each channel");
        let (mut images, mut channels) = ([source, destination], [weights[1], weights[0]]);
        if self.transposed {
            images.reverse();
            channels.reverse();
        }
        let axes = self.window.axes(&images[0][2..], &images[1][2..], &weights[2..])?;
        let taps = axes.iter().fold(1, |taps: usize, axis| taps.saturating_mul(axis.kernel));
        ensure_served!(source[1].max(destination[1]) <= MOST_CHANNELS, "a convolution has over 2^24 channels");
        ensure_served!(taps <= MOST_TAPS, "a convolution's kernel has over 2^16 taps");
        Ok(Shape { batch: source[0], groups, in_channels: channels[0], out_channels: channels[1], axes })
    }

    fn describe(&self, planner: &mut Planner, shape: Shape) {
        planner.kind(if self.transposed { Kind::Deconvolution } else { Kind::Convolution }, self.propagation);
        planner.algorithm(match (self.transposed, self.algorithm) {
            (false, Algorithm::Winograd) => "convolution_winograd",
            (false, _) => "convolution_direct",
            (true, Algorithm::Winograd) => "deconvolution_winograd",
            (true, _) => "deconvolution_direct",
        });
        self.window.describe(planner);
        let (inputs, outputs, rank) = (self.source.dims()[1], self.destination.dims()[1], self.source.rank() - 2);
        let (transposed, mut axes) = (self.transposed, shape.axes);
        axes.iter_mut().filter(|_| transposed).for_each(|axis| (axis.input, axis.output) = (axis.output, axis.input));
        let groups = if self.is_grouped() { format!("g{}", shape.groups) } else { String::new() };
        let batch = shape.batch;
        planner.problem_text(move || {
            format!("{groups}mb{batch}_ic{inputs}oc{outputs}{}", geometry::axes_text(&axes, rank))
        });
    }

    /// The source and the destination, with `any` resolved.
    ///
    /// Frameworks that train hold planar images and convert at every layer, which costs less with blocks of channels.
    /// PyTorch, moreover, leaves that to us only for a blocked result, and transposes one with channels last itself.
    fn resolve_images(&self, shape: &Shape, isa: Isa) -> Result<[MemoryDesc; 2]> {
        let (source, destination) = (&self.source, &self.destination);
        let is_training = self.propagation != Propagation::ForwardInference && !source.data_type().is_integer();
        if !(is_training && source.is_any() && destination.is_any()) {
            return Ok([preferred_layout(source, destination)?, preferred_layout(destination, source)?]);
        }
        let splits_blocks =
            shape.groups > 1 && shape.in_channels % 16 == 8 && depthwise::width(shape, isa, DataType::F32).is_none();
        let block = [(1, if splits_blocks { 8 } else { isa.lanes().max(8) })];
        let blocked = |image: &MemoryDesc| {
            let (order, is_narrow) = (Dims::from_iter(0..image.rank()), image.dims()[1] <= 4);
            MemoryDesc::with_order(image.dims(), image.data_type(), &order, if is_narrow { &[] } else { &block })
        };
        Ok([blocked(source)?, blocked(destination)?])
    }

    /// The caller's weights, with `any` resolved to `layout`, and a view of them with the axes of [`weights_axis`].
    /// `swapped` says that the caller's input channels are the view's output channels.
    fn resolve_weights(&self, swapped: bool, layout: WeightsLayout) -> Result<[MemoryDesc; 2]> {
        let first = usize::from(self.is_grouped());
        let [depth, height, width] = geometry::spatial_sources(self.weights.rank(), first + 2);
        let channels = if swapped { [first + 1, first] } else { [first, first + 1] }.map(Some);
        let sources = [self.is_grouped().then_some(0), channels[0], channels[1], depth, height, width];
        let weights = if self.weights.is_any() {
            let order: Dims = layout.order.iter().filter_map(|&axis| sources[axis]).collect();
            let blocks: Vec<_> =
                layout.blocks.iter().filter_map(|&(axis, size)| Some((sources[axis]?, size))).collect();
            MemoryDesc::with_order(self.weights.dims(), self.weights.data_type(), &order, &blocks)?
        } else {
            self.weights.clone()
        };
        Ok([weights.select_axes(&sources)?, weights])
    }

    /// Declares a layer's tensors. `tensors` are its source, destination and bias.
    fn correlation(
        &self,
        planner: &mut Planner,
        shape: Shape,
        layer: &Layer,
        tensors: [MemoryDesc; 3],
    ) -> Result<Correlation> {
        let [source, destination, bias] = tensors;
        let forward = self.propagation.is_forward();
        let pass = if forward != self.transposed { Pass::Gather } else { Pass::Scatter };
        let phases =
            shape.axes.iter().fold(1, |phases: usize, axis| phases.saturating_mul(axis.stride.min(axis.input)));
        ensure_served!(pass == Pass::Gather || phases <= MOST_TAPS, "the strides spread a pixel over more than 2^16");
        let (input, output) = if forward { (source, destination) } else { (destination, source) };
        let types = [input.data_type(), self.weights.data_type()];
        let is_int8 = matches!(types, [DataType::U8 | DataType::S8, DataType::S8]);
        ensure_served!(is_int8 || !types.iter().any(|data_type| data_type.is_integer()), "convolution of {types:?}");

        let mut job = Correlation { shape, pass, algorithm: self.allowed_algorithm(), ..Correlation::default() };
        let slot = layer.input.map_or(Slot::ABSENT, |argument| planner.input(argument, &input));
        job.input = Tensor { slot, desc: as_volume(&input)? };
        if let (true, Some(zero_points)) =
            (forward && is_int8, planner.attributes.zero_points(layer.input_quantization))
        {
            ensure_served!(zero_points.mask & !2 == 0, "the source's zero points may vary by channel only");
            ensure_served!(zero_points.data_type.bits() >= 8, "the source's zero points are of a 4-bit type");
            let dims = super::fusion::masked_dims(job.input.desc.dims(), zero_points.mask);
            let slot = planner.zero_points(layer.input_quantization, input.dims())?;
            job.zero_points = Some(Tensor { slot, desc: MemoryDesc::plain(&dims, zero_points.data_type)? });
        }
        job.weights.desc = self.weights.clone();
        let [view, weights] = self.resolve_weights(!forward, job.weights_layout(planner.target.isa))?;
        job.weights = Tensor { slot: planner.input(layer.weights, &weights), desc: view };
        let bias = planner.tensor_input(layer.bias, &bias);
        let slot = layer.output.map_or(Slot::ABSENT, |argument| planner.output(argument, &output));
        let output = Tensor { slot, desc: output };
        job.fusion =
            if forward { self.fusion(planner, layer, &bias, &output)? } else { Fusion::new(output.desc.dims()) };
        if let Some(argument) = layer.output {
            job.fusion.round(planner, argument, &output)?;
        }
        for operand in &mut job.fusion.operands {
            operand.desc = as_volume(&operand.desc)?;
        }
        job.output = Tensor { desc: as_volume(&output.desc)?, ..output };
        Ok(job)
    }

    fn fusion(&self, planner: &mut Planner, layer: &Layer, bias: &Tensor, output: &Tensor) -> Result<Fusion> {
        const CHANNELS: u32 = 2;
        let attributes = planner.attributes;
        let mut fusion = Fusion::new(output.desc.dims());
        // Only a depthwise layer can leave the scale of each input channel until after its sums.
        let varying = if layer.input.is_none() { CHANNELS } else { 0 };
        let input_scales = attributes.scales(layer.input_quantization);
        ensure_served!(input_scales.is_none_or(|scales| scales.mask & !varying == 0), "several source scales");
        fusion.scale(planner, layer.input_quantization)?;
        if let Some(scales) = attributes.scales(layer.weights) {
            // Callers with groups spell "by output channel" as 1 as well as 3.
            ensure_served!(
                scales.mask < 2 << u32::from(self.is_grouped()),
                "weight scales vary by output channel only"
            );
            let slot = planner.scales(layer.weights, &[output.desc.dims()[1], 1])?;
            fusion.combine_array(BinaryAlgorithm::Multiply, slot, scales.data_type, CHANNELS * (scales.mask & 1))?;
        }
        if bias.slot.is_present() {
            let sources: Vec<_> = (0..output.desc.rank()).map(|axis| (axis == 1).then_some(0)).collect();
            fusion.combine(BinaryAlgorithm::Add, bias.slot, bias.desc.select_axes(&sources)?)?;
        }
        fusion.some_post_ops(planner, output, layer.post_ops.clone())?;
        fusion.quantize_as(planner, layer.output_quantization)?;
        Ok(fusion)
    }

    fn plan_gradient(&self, planner: &mut Planner, shape: Shape, tensors: [MemoryDesc; 3]) -> Result<Box<dyn Plan>> {
        let [source, destination, bias] = tensors;
        let types = [&source, &destination, &self.weights].map(MemoryDesc::data_type);
        ensure_served!(!types.iter().any(|data_type| data_type.is_integer()), "a weight gradient of {types:?}");
        let mut image = |argument, desc| Ok(Tensor { slot: planner.input(argument, desc), desc: as_volume(desc)? });
        let images: [Result<_>; 2] =
            [image(Argument::SOURCE, &source), image(Argument::DIFF_DESTINATION, &destination)];
        let [source, destination] = images;
        let (input, output) = if self.transposed { (destination?, source?) } else { (source?, destination?) };
        let mut job =
            WeightGradient { shape, algorithm: self.allowed_algorithm(), input, output, ..WeightGradient::default() };
        let [view, weights] = self.resolve_weights(self.transposed, job.weights_layout(planner.target.isa))?;
        job.weights = Tensor { slot: planner.output(Argument::DIFF_WEIGHTS, &weights), desc: view };
        job.bias = Tensor { slot: planner.output(Argument::DIFF_BIAS, &bias), desc: bias };
        job.bias_sums_input = self.transposed;
        planner.accept([Feature::StochasticRounding(Argument::DIFF_WEIGHTS)]);
        if planner.outputs_are_empty() {
            return Ok(Box::new(NoWork));
        } else if planner.attributes.rounding(Argument::DIFF_WEIGHTS) != Rounding::Stochastic
            || types[2] == DataType::F32
        {
            return job.plan(planner);
        }
        // The sums are whole only at the end, so a reorder rounds them.
        let (sums, mut attributes) = (weights.with_type(DataType::F32), Attributes::default());
        attributes.rounding.set(Argument::DESTINATION, Rounding::Stochastic);
        let arguments = [
            (Argument::SOURCE, planner.scratch(sums.span())),
            (Argument::DESTINATION, job.weights.slot),
            (Argument::ROUNDING_SEED, planner.input(Argument::ROUNDING_SEED, &MemoryDesc::plain(&[1], DataType::S32)?)),
        ];
        job.weights = Tensor { slot: arguments[0].1, desc: job.weights.desc.with_type(DataType::F32) };
        let rounding = planner.invoke(Reorder { source: sums, destination: weights }, &attributes, &arguments)?;
        Ok(Box::new(vec![job.plan(planner)?, rounding]))
    }
}

// Each job goes to the first method that serves it. The layout of `any` weights may depend on the ISA, the types and
// the weights' own shape, but not on the batch or the image, so that weights packed once suit every size.
impl Correlation {
    fn weights_layout(&self, isa: Isa) -> WeightsLayout {
        match depthwise::width(&self.shape, isa, self.weights.desc.data_type()) {
            Some(width) => depthwise::weights_layout(width, isa),
            None => dense::weights_layout(self, isa),
        }
    }

    fn plan(self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        match depthwise::width(&self.shape, planner.target.isa, self.weights.desc.data_type()) {
            Some(width) => depthwise::plan(self, width, planner),
            None => dense::plan(self, planner),
        }
    }
}

impl WeightGradient {
    fn weights_layout(&self, isa: Isa) -> WeightsLayout {
        match depthwise::width(&self.shape, isa, DataType::F32) {
            Some(width) => depthwise::weights_layout(width, isa),
            None => dense::gradient_layout(self, isa),
        }
    }

    fn plan(self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let (shape, isa) = (&self.shape, planner.target.isa);
        let is_direct_float = self.algorithm == Algorithm::Direct && self.input.desc.data_type() == DataType::F32;
        let single = depthwise::single_gradient_width(shape, isa).filter(|_| is_direct_float);
        match depthwise::width(shape, isa, DataType::F32).or(single) {
            Some(width) => depthwise::plan_gradient(self, width, planner),
            None => dense::plan_gradient(self, planner),
        }
    }
}
