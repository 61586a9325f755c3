//! Operations whose result has the shape and layout of their source: eltwise, depthwise, softmax and shuffle.

use super::super::layout::sizes;
use super::super::post_ops::DEPTHWISE_ALGORITHMS;
use super::super::recipe::Extras;
use super::*;
use crate::memory::{Argument, BinaryAlgorithm, EltwiseAlgorithm, MemoryDesc, Propagation};
use crate::primitive::elementwise::{Binary, EltwiseBackward, EltwiseForward, PreluForward};
use crate::primitive::rearrange::Shuffle;
use crate::primitive::softmax::{SoftmaxAlgorithm, SoftmaxBackward, SoftmaxForward};

/// A tensor's descriptor and the places of the arguments that have been declared with it.
pub(super) type Declared = (MemoryDesc, Vec<(Argument, Place)>);

impl Recipe {
    /// Declares a source and a destination that are laid out alike.
    pub(super) fn through(&mut self, data: &Desc) -> Result<Declared> {
        ensure_present([data])?;
        let data = data.or_plain()?;
        let (source, destination) = (self.input(Role::Source, &data)?, self.output(Role::Destination, &data)?);
        Ok((source.desc, vec![(Argument::SOURCE, source.place), (Argument::DESTINATION, destination.place)]))
    }

    /// Declares the gradients of a destination and a source that are laid out alike, by default as `model` is.
    pub(super) fn back_through(&mut self, gradient: &Desc, model: &Desc) -> Result<Declared> {
        ensure_present([gradient])?;
        let gradient = gradient.or_like(model)?;
        let (incoming, outgoing) =
            (self.input(Role::DiffDestination, &gradient)?, self.output(Role::DiffSource, &gradient)?);
        Ok((incoming.desc, vec![(Argument::DIFF_DESTINATION, incoming.place), (Argument::DIFF_SOURCE, outgoing.place)]))
    }

    /// Declares a tensor of the forward pass and then [`Self::back_through`]. Gives that tensor's descriptor first.
    pub(super) fn back_with(&mut self, role: Role, data: &Desc, gradient: &Desc) -> Result<(MemoryDesc, Declared)> {
        ensure_present([data])?;
        let data = data.or_like(&self.hinted(role))?;
        let (kept, (gradient, mut places)) = (self.input(role, &data)?, self.back_through(gradient, &data)?);
        places.push((if role == Role::Source { Argument::SOURCE } else { Argument::DESTINATION }, kept.place));
        Ok((kept.desc, (gradient, places)))
    }
}

impl Operation for mkldnn_eltwise_desc_t {
    fn translate(&self, recipe: &mut Recipe) -> Result<()> {
        let propagation = self.prop_kind.forward_or(&[Propagation::BackwardData])?;
        let function = self.alg_kind.eltwise(self.alpha, self.beta)?;
        if propagation.is_forward() {
            let (data, places) = recipe.through(&self.data_desc)?;
            let extras = recipe.all_extras(&data)?;
            return recipe.step(
                &EltwiseForward { propagation, function, source: data.clone(), destination: data },
                extras,
                &places,
            );
        }
        ensure!(function.algorithm != EltwiseAlgorithm::Not, "`not` has no derivative");
        let (data, (gradient, places)) = recipe.back_with(Role::Source, &self.data_desc, &self.diff_data_desc)?;
        let problem = EltwiseBackward { function, data, diff_source: gradient.clone(), diff_destination: gradient };
        recipe.step(&problem, recipe.all_extras(&problem.diff_source)?, &places)
    }
}

impl Operation for mkldnn_depthwise_desc_t {
    fn translate(&self, recipe: &mut Recipe) -> Result<()> {
        let propagation = self.prop_kind.forward_or(&[])?;
        self.alg_kind.ensure_one_of(&DEPTHWISE_ALGORITHMS)?;
        ensure_present([&self.src_desc, &self.dst_desc, &self.weights_desc])?;
        let image = self.src_desc.or_like(&self.dst_desc)?;
        let source = recipe.input(Role::Source, &image)?;
        let destination = recipe.output(Role::Destination, &self.dst_desc.or_like(&image)?)?;
        let mut array = |desc: &Desc| {
            let Operand { place, desc } = recipe.input(Role::Weights, &desc.or_plain()?)?;
            if desc.is_zero() {
                return Ok(None);
            }
            ensure!(Some(desc.dims()) == source.desc.dims().get(1..2), "{desc:?} is not a value for each channel");
            let axes: Vec<_> = (0..image.rank()).map(|axis| (axis == 1).then_some(0)).collect();
            Ok(Some(Operand { place, desc: desc.select_axes(&axes)? }))
        };
        let (weights, bias) = (array(&self.weights_desc)?.unwrap_or_default(), array(&self.bias_desc)?);
        let ends = [(Argument::SOURCE, source.place), (Argument::DESTINATION, destination.place)];
        let (mut extras, source, destination) = (Extras::default(), source.desc, destination.desc);
        if self.alg_kind == Algorithm::mkldnn_depthwise_prelu {
            let problem = PreluForward { propagation, source, slopes: weights.desc, destination };
            let places = [ends[0], ends[1], (Argument::WEIGHTS, weights.place)];
            return recipe.step(&problem, recipe.all_extras(&problem.destination)?, &places);
        }
        bias.into_iter().for_each(|bias| extras.combine(BinaryAlgorithm::Add, bias));
        recipe.extend(&mut extras, &destination, true, &recipe.attributes.post_ops.0)?;
        let (algorithm, condition) = (BinaryAlgorithm::Multiply, MemoryDesc::ZERO);
        let problem = Binary { algorithm, left: source, right: weights.desc, condition, destination };
        recipe.step(&problem, extras, &[ends[0], ends[1], (Argument::SOURCE_1, weights.place)])
    }
}

impl Operation for mkldnn_softmax_desc_t {
    fn translate(&self, recipe: &mut Recipe) -> Result<()> {
        let propagation = self.prop_kind.forward_or(&[Propagation::BackwardData])?;
        let (algorithm, axis) = (SoftmaxAlgorithm::Plain, self.softmax_axis as usize);
        if propagation.is_forward() {
            let (data, places) = recipe.through(&self.data_desc)?;
            let problem = SoftmaxForward { propagation, algorithm, axis, source: data.clone(), destination: data };
            return recipe.step(&problem, recipe.all_extras(&problem.destination)?, &places);
        }
        let (destination, (gradient, places)) =
            recipe.back_with(Role::Destination, &self.data_desc, &self.diff_desc)?;
        let problem =
            SoftmaxBackward { algorithm, axis, destination, diff_source: gradient.clone(), diff_destination: gradient };
        recipe.step(&problem, recipe.all_extras(&problem.diff_source)?, &places)
    }
}

impl Operation for mkldnn_shuffle_desc_t {
    fn translate(&self, recipe: &mut Recipe) -> Result<()> {
        let propagation = self.prop_kind.forward_or(&[Propagation::BackwardData])?;
        let (data, places) = match propagation.is_forward() {
            true => recipe.through(&self.data_desc)?,
            false => recipe.back_through(&self.data_desc, &recipe.hinted(Role::Destination))?,
        };
        let (axis, group_size) = (sizes(&[self.axis])?[0], sizes(&[self.group_size])?[0]);
        let problem = Shuffle { propagation, axis, group_size, input: data.clone(), output: data };
        recipe.step(&problem, recipe.all_extras(&problem.output)?, &places)
    }
}
