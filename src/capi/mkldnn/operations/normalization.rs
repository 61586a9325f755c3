//! Batch and local response normalisation.

use super::*;
use crate::memory::{Argument, DataType, Float, MemoryDesc, Propagation};
use crate::primitive::normalization::{Flags, LocalResponse, Normalization, Scope};

type Flag = mkldnn_batch_normalization_flag_t;

impl Operation for mkldnn_lrn_desc_t {
    fn translate(&self, recipe: &mut Recipe) -> Result<()> {
        let propagation = self.prop_kind.forward_or(&[Propagation::BackwardData])?;
        let (source, (destination, places)) = match propagation.is_forward() {
            true => recipe.through(&self.data_desc).map(|declared| (declared.0.clone(), declared))?,
            false => recipe.back_with(Role::Source, &self.data_desc, &self.diff_data_desc)?,
        };
        if propagation != Propagation::ForwardInference {
            // Callers ask for a workspace whenever they train. It is not counted, so they may also leave it out.
            recipe.list(Role::Workspace, &Desc::new(&[1], mkldnn_data_type_t::mkldnn_f32, Format::mkldnn_x)?)?;
        }
        let problem = LocalResponse {
            propagation,
            neighbours: self.alg_kind.try_into()?,
            size: self.local_size as usize,
            alpha: Float(self.lrn_alpha),
            beta: Float(self.lrn_beta),
            shift: Float(self.lrn_k),
            diff_source: if propagation.is_forward() { MemoryDesc::ZERO } else { destination.clone() },
            source,
            destination,
        };
        recipe.step(&problem, recipe.all_extras(&problem.destination)?, &places)
    }
}

impl mkldnn_batch_normalization_desc_t {
    fn has(&self, flag: Flag) -> bool {
        self.flags & flag.0 != 0
    }

    /// The descriptors of the mean or the variance, and of the scales and shifts.
    pub(in super::super) fn small_tensors(data: &Desc) -> Result<[Desc; 2]> {
        ensure!(data.rank() >= 2, "a normalisation needs two axes or more");
        let (channels, floats) = (data.shape()?[1], mkldnn_data_type_t::mkldnn_f32);
        Ok([Desc::new(&[channels], floats, Format::mkldnn_x)?, Desc::new(&[2, channels], floats, Format::mkldnn_nc)?])
    }

    fn core_flags(&self) -> Result<Flags> {
        let pairs = [
            (Flag::mkldnn_use_global_stats, Flags::GIVEN_STATISTICS),
            (Flag::mkldnn_use_scaleshift, Flags::SCALE | Flags::SHIFT),
            (Flag::mkldnn_fuse_bn_relu, Flags::RELU),
        ];
        let unknown = pairs.iter().fold(self.flags, |rest, pair| rest & !pair.0.0);
        ensure!(unknown == 0, "batch normalisation has no flags {unknown:#x}");
        Ok(Flags(pairs.iter().filter(|pair| self.has(pair.0)).map(|pair| pair.1).sum()))
    }
}

impl Operation for mkldnn_batch_normalization_desc_t {
    fn translate(&self, recipe: &mut Recipe) -> Result<()> {
        let propagation = self.prop_kind.forward_or(&[Propagation::Backward, Propagation::BackwardData])?;
        ensure_present([&self.data_desc])?;
        let (is_forward, [statistic, pair]) = (propagation.is_forward(), Self::small_tensors(&self.data_desc)?);
        let data = self.data_desc.or_like(&recipe.hinted(Role::Source))?;
        let source = recipe.input(Role::Source, &data)?;
        let mut places = vec![(Argument::SOURCE, source.place)];
        if is_forward {
            places.push((Argument::DESTINATION, recipe.output(Role::Destination, &data)?.place));
        }
        let is_given = !is_forward || self.has(Flag::mkldnn_use_global_stats);
        if is_given || propagation == Propagation::ForwardTraining {
            let role = if is_given { Role::Source } else { Role::Destination };
            for argument in [Argument::MEAN, Argument::VARIANCE] {
                places.push((argument, recipe.place(role, &statistic, !is_given)?));
            }
        }
        let (gradient, gradients) = match is_forward {
            true => Default::default(),
            false => recipe.back_through(&self.diff_data_desc, &data)?,
        };
        places.extend(gradients);
        let parameters = [
            (Role::Weights, [Argument::SCALE, Argument::SHIFT], true),
            (Role::DiffWeights, [Argument::DIFF_SCALE, Argument::DIFF_SHIFT], propagation == Propagation::Backward),
        ];
        for (role, [scales, shifts], is_bound) in parameters {
            if is_bound && self.has(Flag::mkldnn_use_scaleshift) {
                let place = recipe.place(role, &pair, role == Role::DiffWeights)?;
                places.extend([(scales, place), (shifts, place.advanced(statistic.size()?))]);
            } else {
                recipe.list(role, &pair)?;
            }
        }
        let problem = Normalization {
            scope: Scope::Batch { workspace: recipe.hinted(Role::Workspace).to_core()? },
            propagation,
            flags: self.core_flags()?,
            epsilon: Float(self.batch_norm_epsilon),
            destination: if is_forward { source.desc.clone() } else { gradient.clone() },
            source: source.desc,
            diff_source: gradient,
            parameter_types: [DataType::F32; 2],
        };
        recipe.step(&problem, recipe.all_extras(&problem.destination)?, &places)?;
        recipe.workspace(is_forward)
    }
}
