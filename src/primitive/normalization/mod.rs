//! Batch, layer and group normalisation, which differ only in the elements that share their statistics.

mod formulas;
mod local;
mod pieces;

use super::elementwise::ensure_same_shape;
use super::fusion::{Fusion, Tensor, masked_dims};
use super::nest::{Nest, View, resolved, rows};
use super::{Kind, Plan, Planner, Problem, Property};
use crate::error::Result;
use crate::kernel::epilogue::{Epilogue, Step};
use crate::memory::{Argument, DataType, Dims, Eltwise, EltwiseAlgorithm, Float, MemoryDesc, Propagation};
use crate::{ensure, ensure_served};
use formulas::{Backward, Forward, ParameterGradients};
pub use local::{LocalResponse, Neighbours};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// Each index along axis 1. Backward with ReLU, `workspace` is the forward primitive's, or zero if unknown.
    Batch { workspace: MemoryDesc },
    /// Each row along the last axis. `statistics` is their layout, or zero to follow the source.
    Layer { statistics: MemoryDesc },
    /// Each of so many groups of channels, in each image.
    Group(usize),
}

/// The bits of the C API's flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Flags(pub u32);

impl Flags {
    /// The statistics are inputs, and constants to the gradient.
    pub const GIVEN_STATISTICS: u32 = 1;
    pub const SCALE: u32 = 2;
    pub const SHIFT: u32 = 4;
    pub const RELU: u32 = 8;
    /// Adds a second source before the ReLU.
    pub const ADD_RELU: u32 = 16;
    /// Takes the mean to be zero.
    pub const RMS: u32 = 32;

    pub fn has(self, any_of: u32) -> bool {
        self.0 & any_of != 0
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Normalization {
    pub scope: Scope,
    pub propagation: Propagation,
    pub flags: Flags,
    pub epsilon: Float,
    pub source: MemoryDesc,
    /// Backward, its gradient.
    pub destination: MemoryDesc,
    /// Only backward.
    pub diff_source: MemoryDesc,
    /// Of the scale and the shift, and then of their gradients.
    pub parameter_types: [DataType; 2],
}

/// How the smaller tensors line up with the source.
struct Geometry {
    /// The elements that share statistics.
    row: Dims,
    statistics: MemoryDesc,
    /// The same memory with its axes where the source has them.
    aligned_statistics: MemoryDesc,
    /// The axis of the scale and the shift.
    channel_axis: usize,
}

impl Normalization {
    fn geometry(&self, planner: &mut Planner) -> Result<Geometry> {
        let (dims, rank) = (self.source.dims(), self.source.rank());
        ensure!(rank >= 2, "a normalisation needs two axes or more");
        let plain = |dims: &[usize]| MemoryDesc::plain(dims, DataType::F32);
        let (kind, optional_flags, channel_axis) = match self.scope {
            Scope::Batch { .. } => (Kind::BatchNormalization, Flags::RELU | Flags::ADD_RELU, 1),
            Scope::Layer { .. } => (Kind::LayerNormalization, Flags::RMS, rank - 1),
            Scope::Group(_) => (Kind::GroupNormalization, 0, 1),
        };
        let known_flags = Flags::GIVEN_STATISTICS | Flags::SCALE | Flags::SHIFT | optional_flags;
        ensure!(!self.flags.has(!known_flags), "{kind:?} has no flags {:#x}", self.flags.0 & !known_flags);
        planner.kind(kind, self.propagation);
        planner.property(Property::Epsilon, self.epsilon.0);
        planner.property(Property::Flags, self.flags.0 as usize);
        let (row, statistics, aligned_statistics) = match &self.scope {
            Scope::Batch { .. } => (masked_dims(dims, !2), plain(&dims[1..2])?, plain(&[1, dims[1]])?),
            Scope::Layer { statistics } => {
                let mut statistics = statistics.clone();
                if statistics.is_zero() {
                    statistics = MemoryDesc::any(&dims[..channel_axis], DataType::F32)?;
                }
                ensure!(statistics.dims() == &dims[..channel_axis], "{statistics:?} are not statistics of {dims:?}");
                ensure_served!(statistics.data_type() == DataType::F32, "statistics that are not f32");
                if statistics.is_any() {
                    let order: Dims = self.source.order().into_iter().filter(|&axis| axis != channel_axis).collect();
                    statistics = MemoryDesc::with_order(statistics.dims(), DataType::F32, &order, &[])?;
                }
                (masked_dims(dims, 1 << channel_axis), statistics.clone(), statistics)
            }
            &Scope::Group(groups) => {
                ensure!(groups > 0 && dims[1] % groups == 0, "{} channels are not {} groups", dims[1], groups as isize);
                planner.property(Property::GroupSize, groups);
                let (mut row, statistics) = (masked_dims(dims, !1), plain(&[dims[0], groups])?);
                row[1] /= groups;
                (row, statistics.clone(), statistics)
            }
        };
        Ok(Geometry { row, statistics, aligned_statistics, channel_axis })
    }
}

/// Declares a problem's tensors.
struct Tensors<'p, 'a> {
    planner: &'p mut Planner<'a>,
    problem: &'p Normalization,
    geometry: Geometry,
}

impl Tensors<'_, '_> {
    /// `desc` is what the caller sees, and `aligned` how the formulas do. An absent tensor is not `wanted`.
    fn declare(&mut self, argument: Argument, wanted: bool, is_output: bool, descs: [&MemoryDesc; 2]) -> Tensor {
        let declare = if is_output { Planner::output } else { Planner::input };
        let tensor = || Tensor { slot: declare(self.planner, argument, descs[0]), desc: descs[1].clone() };
        wanted.then(tensor).unwrap_or_default()
    }

    fn whole(&mut self, argument: Argument, wanted: bool, is_output: bool, desc: &MemoryDesc) -> View {
        self.declare(argument, wanted, is_output, [desc, desc]).into()
    }

    /// The mean and the variance.
    fn statistics(&mut self, wanted: bool, is_output: bool) -> [View; 2] {
        let descs = [self.geometry.statistics.clone(), self.geometry.aligned_statistics.clone()];
        let [mut mean, variance] = [Argument::MEAN, Argument::VARIANCE]
            .map(|argument| self.declare(argument, wanted, is_output, descs.each_ref()));
        if self.problem.flags.has(Flags::RMS) {
            self.planner.ignore(std::mem::take(&mut mean).slot);
        }
        [mean, variance].map(|tensor| View::of_rows(tensor, &self.geometry.row))
    }

    /// The scale, the shift or a gradient of one, if `flag` is set.
    fn parameter(&mut self, argument: Argument, flag: u32, is_gradient: bool) -> Result<View> {
        let (Normalization { source, flags, parameter_types, propagation, .. }, axis) =
            (self.problem, self.geometry.channel_axis);
        if !flags.has(flag) || is_gradient && *propagation != Propagation::Backward {
            return Ok(Tensor::default().into());
        }
        let data_type = parameter_types[usize::from(is_gradient)];
        let given = MemoryDesc::plain(&source.dims()[axis..=axis], data_type)?;
        let aligned = MemoryDesc::plain(&masked_dims(source.dims(), 1 << axis), data_type)?;
        Ok(self.declare(argument, true, is_gradient, [&given, &aligned]).into())
    }

    /// A byte for each element: whether the ReLU passed it.
    fn mask(&mut self, is_output: bool) -> Result<View> {
        let Normalization { scope, source, flags, propagation, .. } = self.problem;
        let wanted = flags.has(Flags::RELU | Flags::ADD_RELU) && *propagation != Propagation::ForwardInference;
        let desc = match scope {
            _ if !wanted => MemoryDesc::ZERO,
            Scope::Batch { workspace } if !workspace.is_zero() => {
                ensure_same_shape(source, workspace)?;
                workspace.clone()
            }
            _ => source.with_type(DataType::U8).like(source)?,
        };
        Ok(self.whole(Argument::WORKSPACE, wanted, is_output, &desc))
    }

    fn forward(mut self) -> Result<Box<dyn Plan>> {
        let Normalization { source, flags, epsilon, propagation, .. } = self.problem;
        let destination = resolved(&self.problem.destination, source)?;
        let is_given = flags.has(Flags::GIVEN_STATISTICS);
        let mut views = vec![
            self.whole(Argument::SOURCE, true, false, source),
            self.whole(Argument::DESTINATION, true, true, &destination),
        ];
        views.extend(self.statistics(is_given || *propagation == Propagation::ForwardTraining, !is_given));
        views.extend([
            self.parameter(Argument::SCALE, Flags::SCALE, false)?,
            self.parameter(Argument::SHIFT, Flags::SHIFT, false)?,
            self.whole(Argument::SOURCE_1, flags.has(Flags::ADD_RELU), false, &destination),
            self.mask(true)?,
        ]);
        let fusion = Fusion::of_result(self.planner, &views[Forward::DESTINATION].tensor)?;
        views.extend(fusion.operands.into_iter().map(View::from));
        let is_layer = matches!(self.problem.scope, Scope::Layer { .. });
        let stashes = is_layer && !is_given && source.data_type() != DataType::F32;
        let formula = Forward { stashes, flags: *flags, epsilon: *epsilon, epilogue: fusion.epilogue };
        rows(self.planner, formula, source.dims(), &self.geometry.row, views)
    }

    fn backward(mut self) -> Result<Box<dyn Plan>> {
        let Normalization { scope, source, flags, epsilon, .. } = self.problem;
        ensure_same_shape(source, &self.problem.diff_source)?;
        let incoming = resolved(&self.problem.destination, source)?;
        let mut views = vec![
            self.whole(Argument::SOURCE, true, false, source),
            self.whole(Argument::DIFF_DESTINATION, true, false, &incoming),
            self.parameter(Argument::DIFF_SCALE, Flags::SCALE, true)?,
            self.parameter(Argument::DIFF_SHIFT, Flags::SHIFT, true)?,
        ];
        views.extend(self.statistics(true, false));
        views.extend([
            self.parameter(Argument::SCALE, Flags::SCALE, false)?,
            self.mask(false)?,
            self.whole(Argument::DIFF_SOURCE, true, true, &resolved(&self.problem.diff_source, source)?),
            self.whole(Argument::DIFF_SOURCE_1, flags.has(Flags::ADD_RELU), true, &incoming),
        ]);
        let gradients = formulas::DIFF_SCALE..=formulas::DIFF_SHIFT;
        let has_gradients = |views: &[View]| views[gradients.clone()].iter().any(|view| view.tensor.slot.is_present());
        // This comes first, since the source's gradient may replace the destination's.
        if has_gradients(&views) && !matches!(scope, Scope::Batch { .. }) {
            self.add_parameter_gradients(views[..=formulas::VARIANCE].to_vec())?;
            views[gradients.clone()].fill(Tensor::default().into());
        }
        let folds = has_gradients(&views) || !flags.has(Flags::GIVEN_STATISTICS);
        let formula = Backward { flags: *flags, epsilon: *epsilon, folds };
        rows(self.planner, formula, source.dims(), &self.geometry.row, views)
    }

    /// For statistics that vary within a channel. They are first written out for each channel that they differ in, with
    /// the variance turned into the factor that normalises.
    fn add_parameter_gradients(&mut self, mut views: Vec<View>) -> Result<()> {
        let (Normalization { source, scope, epsilon, .. }, axis) = (self.problem, self.geometry.channel_axis);
        let dims = masked_dims(source.dims(), if let Scope::Group(_) = scope { 0b11 } else { !(1 << axis) });
        let desc = MemoryDesc::with_order(&dims, DataType::F32, &source.order(), &[])?;
        let to_factor = [(EltwiseAlgorithm::Linear, epsilon.0), (EltwiseAlgorithm::Pow, -0.5)];
        let to_factor = to_factor.map(|(algorithm, beta)| Step::Eltwise(Eltwise::new(algorithm, 1.0, beta)));
        let mut nest = Nest::new(self.planner);
        for (index, epilogue) in [(formulas::MEAN, Vec::new()), (formulas::VARIANCE, to_factor.into())] {
            if views[index].tensor.slot.is_present() {
                let copy = View::from(self.planner.tensor_scratch(desc.clone()));
                let given = std::mem::replace(&mut views[index], copy.clone());
                nest.add(self.planner, &dims, vec![copy, given], &Epilogue(epilogue))?;
            }
        }
        self.planner.prelude(Box::new(nest));
        let sums =
            rows(self.planner, ParameterGradients, source.dims(), &masked_dims(source.dims(), !(1 << axis)), views)?;
        self.planner.prelude(sums);
        Ok(())
    }
}

impl Problem for Normalization {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        ensure_same_shape(&self.source, &self.destination)?;
        let tensors = Tensors { geometry: self.geometry(planner)?, planner, problem: self };
        match self.propagation {
            Propagation::ForwardTraining | Propagation::ForwardInference => tensors.forward(),
            Propagation::Backward | Propagation::BackwardData => tensors.backward(),
            other => Err(crate::invalid!("a normalisation has no propagation {other:?}")),
        }
    }
}
