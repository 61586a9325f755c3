//! Convolution and deconvolution. `any` always becomes a format that has a name.

use super::product::{fields, in_use};
use super::tail::Tail;
use super::*;
use crate::capi::target;
use crate::memory::{Argument, MemoryDesc, Propagation};
use crate::primitive::convolution::{self, Problem};

/// An image with no more channels than this would be mostly padding in blocks.
const FEW_CHANNELS: usize = 4;

/// Chooses the formats of one convolution.
pub(in super::super) struct Formats {
    spatial_axes: usize,
    /// Zero if the weights have no axis for them.
    groups: usize,
    /// Of each group.
    outputs: usize,
    inputs: usize,
    weights_type: mkldnn_data_type_t,
    /// Channels in a block, or none for formats without blocks.
    block: Option<usize>,
}

impl Formats {
    pub fn new(source: &Desc, weights: &Desc, recipe: &Recipe) -> Result<Self> {
        let (spatial_axes, dims) = (spatial_axes(source)?, weights.shape()?);
        let (groups, outputs, inputs) = match dims[..dims.len().saturating_sub(spatial_axes)] {
            [outputs, inputs] => (0, outputs, inputs),
            [groups, outputs, inputs] => (groups, outputs, inputs),
            _ => return Err(invalid!("the weights' rank does not suit the source's")),
        };
        let block = (!recipe.avoids_padding).then_some(target()?.isa.lanes().max(8));
        Ok(Self { spatial_axes, groups, outputs, inputs, weights_type: weights.data_type, block })
    }

    pub fn ensure_channels(&self, source: &Desc, destination: &Desc) -> Result<()> {
        let expected = [self.inputs, self.outputs].map(|channels| channels * self.groups.max(1));
        let agree = source.rank() == destination.rank()
            && [source, destination].map(|image| image.dims[1] as usize) == expected;
        ensure!(agree, "the weights join {} channels to {}, which the images do not have", expected[0], expected[1]);
        Ok(())
    }

    fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.outputs == 1 && self.inputs == 1
    }

    /// The format of an image with so many channels in each group, beside the convolution's other image.
    fn image(&self, image: &Desc, channels: usize, other: &Desc) -> Result<Desc> {
        let has_whole_blocks = |block: &usize| {
            self.groups <= 1 || self.is_depthwise() || [self.inputs, self.outputs].map(|count| count % block) == [0; 2]
        };
        let other_leads = !other.is_any() && other.dims[1] as usize > FEW_CHANNELS;
        match self.block.filter(has_whole_blocks) {
            _ if other_leads && (self.block.is_some() || other.elements()?.is_plain()) => image.or_like(other),
            _ if self.weights_type.is_integer() => image.or_spelled("n*c"),
            Some(_) if self.groups <= 1 && channels <= FEW_CHANNELS => image.or_plain(),
            Some(block) => image.or_spelled(&format!("nC*{block}c")),
            None => image.or_spelled("n*c"),
        }
    }

    /// The format of weights from which vectors of output channels are loaded or, if `is_transposed`, of input channels.
    ///
    /// Inference reads each block of outputs from start to end. Training keeps MKL-DNN's square blocks.
    pub fn weights(&self, weights: &Desc, is_transposed: bool, propagation: Propagation) -> Result<Desc> {
        let g = if self.groups > 0 { "g" } else { "" };
        let (is_integer, is_bf16) =
            (self.weights_type.is_integer(), self.weights_type == mkldnn_data_type_t::mkldnn_bf16);
        let blocked = self.block.map(|block| match is_transposed {
            _ if self.is_depthwise() => format!("Goi*{block}g"),
            _ if is_integer => format!("{g}OI*4i16o4i"),
            true if is_bf16 => format!("{g}OI*8o16i2o"),
            true => format!("{g}OI*{block}o{block}i"),
            false if is_bf16 => format!("{g}OI*8i16o2i"),
            false if self.inputs <= FEW_CHANNELS || propagation == Propagation::ForwardInference => {
                format!("{g}O*i{block}o")
            }
            false => format!("{g}OI*{block}i{block}o"),
        });
        let unblocked = (!is_transposed).then(|| format!("*i{g}o"));
        let mut patterns = blocked.into_iter().chain(unblocked).chain([format!("{g}oi*")]);
        weights.or_format(patterns.find_map(|pattern| Format::spelled(&pattern, self.spatial_axes)))
    }
}

impl mkldnn_convolution_desc_t {
    pub(in super::super) fn algorithm(&self) -> Result<convolution::Algorithm> {
        Ok(match (self.primitive_kind == Kind::mkldnn_deconvolution, self.alg_kind) {
            (false, Algorithm::mkldnn_convolution_auto) => convolution::Algorithm::Auto,
            (false, Algorithm::mkldnn_convolution_direct) | (true, Algorithm::mkldnn_deconvolution_direct) => {
                convolution::Algorithm::Direct
            }
            (false, Algorithm::mkldnn_convolution_winograd) | (true, Algorithm::mkldnn_deconvolution_winograd) => {
                convolution::Algorithm::Winograd
            }
            _ => return Err(invalid!("{:#x} is not an algorithm of this operation", self.alg_kind.0)),
        })
    }
}

impl Operation for mkldnn_convolution_desc_t {
    fn translate(&self, recipe: &mut Recipe) -> Result<()> {
        let propagation = self.prop_kind.forward_or(&[Propagation::BackwardData, Propagation::BackwardWeights])?;
        let [source, weights, bias, destination] = in_use(fields!(self, &), propagation);
        ensure_present([source, weights, destination])?;
        let (formats, transposed) =
            (Formats::new(source, weights, recipe)?, self.primitive_kind == Kind::mkldnn_deconvolution);
        let (source, destination) =
            (formats.image(source, formats.inputs, destination)?, formats.image(destination, formats.outputs, source)?);
        let gives_inputs =
            propagation == Propagation::BackwardData || propagation == Propagation::BackwardWeights && transposed;
        let (weights, bias) = (formats.weights(weights, gives_inputs, propagation)?, bias.or_plain()?);
        let mut problem = Problem {
            propagation,
            transposed,
            algorithm: self.algorithm()?,
            source: source.to_core()?,
            weights: weights.to_core()?,
            bias: bias.to_core()?,
            destination: MemoryDesc::ZERO,
            window: window(&source, &self.strides, &self.dilates, &self.padding)?,
        };
        if propagation.is_forward() {
            let places = recipe.declare_product(propagation, &[source, weights, bias, Desc::default()])?;
            let tail = Tail::new(recipe, &destination, source.data_type.is_integer(), &bias)?;
            tail.fit(&mut problem.window, &problem.source, &problem.weights);
            problem.destination = tail.first_result.clone();
            return tail.finish(recipe, &problem, places, 8, false);
        }
        problem.destination = destination.to_core()?;
        let mut places = recipe.declare_product(propagation, &[source, weights, bias, destination])?;
        let is_integer = destination.data_type.is_integer();
        let extras = recipe.extras(&problem.source, is_integer, &recipe.attributes.post_ops.0)?;
        if is_integer && propagation == Propagation::BackwardData {
            // Only a forward pass takes scales, and the gradient of a source is that of the transposed operation.
            let mut axes: Vec<usize> = (0..weights.rank()).collect();
            axes.swap(weights.rank() - source.rank(), weights.rank() - source.rank() + 1);
            let Problem { source, destination, weights, .. } = problem.clone();
            let (propagation, transposed, weights) =
                (Propagation::ForwardInference, !transposed, weights.permute(&axes)?);
            problem = Problem { propagation, transposed, weights, source: destination, destination: source, ..problem };
            places.extend([(Argument::SOURCE, Place::Input(0, 0)), (Argument::DESTINATION, Place::Output(0, 0))]);
        }
        recipe.step(&problem, extras, &places)
    }
}
