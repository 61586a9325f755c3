//! Sums, products, extremes and norms over any axes.

use super::fusion::{Fusion, Tensor};
use super::nest::{View, rows};
use super::{Kind, Plan, Planner, Problem, Property};
use crate::ensure;
use crate::error::Result;
use crate::kernel::epilogue::Epilogue;
use crate::kernel::reduce::{Fold, Formula, Outline, Tile};
use crate::memory::{Argument, DataType, Dims, Float, MemoryDesc, Propagation};

/// A norm sums the `power`s of the magnitudes, and then raises that to at least `epsilon` or adds `epsilon` to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ReductionAlgorithm {
    Maximum,
    Minimum,
    #[default]
    Sum,
    Product,
    Mean,
    NormAtLeast,
    NormPlus,
    /// Without the root.
    PowersAtLeast,
    PowersPlus,
}

/// The default is a sum.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Reduction {
    pub algorithm: ReductionAlgorithm,
    pub source: MemoryDesc,
    /// Has one element along each axis that is reduced.
    pub destination: MemoryDesc,
    pub power: Float,
    pub epsilon: Float,
}

use ReductionAlgorithm::*;

impl ReductionAlgorithm {
    fn name(self) -> &'static str {
        match self {
            Maximum => "reduction_max",
            Minimum => "reduction_min",
            Sum => "reduction_sum",
            Product => "reduction_mul",
            Mean => "reduction_mean",
            NormAtLeast => "reduction_norm_lp_max",
            NormPlus => "reduction_norm_lp_sum",
            PowersAtLeast => "reduction_norm_lp_power_p_max",
            PowersPlus => "reduction_norm_lp_power_p_sum",
        }
    }

    fn is_norm(self) -> bool {
        matches!(self, NormAtLeast | NormPlus | PowersAtLeast | PowersPlus)
    }
}

/// The shape of the elements of `whole` that go with one element of `kept`.
pub(super) fn reduced_box(whole: &[usize], kept: &[usize]) -> Result<Dims> {
    let fits = whole.len() == kept.len() && whole.iter().zip(kept).all(|(&whole, &kept)| kept == whole || kept == 1);
    ensure!(fits, "{kept:?} does not broadcast to {whole:?}");
    Ok(whole.iter().zip(kept).map(|(&whole, &kept)| if kept == whole { 1 } else { whole }).collect())
}

impl Problem for Reduction {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let (algorithm, power, epsilon, dims) = (self.algorithm, self.power, self.epsilon, self.destination.dims());
        let row = reduced_box(self.source.dims(), dims)?;
        ensure!(!algorithm.is_norm() || (1.0..f32::INFINITY).contains(&power.0), "no norm has the order {}", power.0);
        planner.kind(Kind::Reduction, Propagation::Undefined);
        planner.algorithm(algorithm.name());
        planner.property(Property::Power, power.0);
        planner.property(Property::Epsilon, epsilon.0);
        let mut destination = self.destination.clone();
        if destination.is_any() && self.source.is_strided() {
            let blocks: Vec<_> = self.source.blocks().iter().copied().filter(|block| row[block.0] == 1).collect();
            destination = MemoryDesc::with_order(dims, destination.data_type(), &self.source.order(), &blocks)?;
        }
        let source = planner.tensor_input(Argument::SOURCE, &self.source);
        let destination = planner.tensor_output(Argument::DESTINATION, &destination);
        let mut fusion = Fusion::new(dims);
        fusion.post_ops(planner, &destination)?;
        self.plan_totals(planner, [source, destination], fusion)
    }
}

impl Reduction {
    /// Plans for a source and a destination that are declared, with these dimensions.
    pub(super) fn plan_totals(
        &self,
        planner: &mut Planner,
        tensors: [Tensor; 2],
        fusion: Fusion,
    ) -> Result<Box<dyn Plan>> {
        let (&Self { algorithm, power, epsilon, .. }, whole) = (self, self.source.dims());
        let row = reduced_box(whole, self.destination.dims())?;
        let views = tensors.into_iter().chain(fusion.operands).map(View::from).collect();
        rows(planner, Total { algorithm, power, epsilon, epilogue: fusion.epilogue }, whole, &row, views)
    }
}

const SOURCE: usize = 0;
const DESTINATION: usize = 1;

#[derive(Clone, Hash)]
struct Total {
    algorithm: ReductionAlgorithm,
    power: Float,
    epsilon: Float,
    epilogue: Epilogue,
}

impl Formula for Total {
    fn outline(&self) -> Outline {
        let cost = if self.algorithm.is_norm() && self.power.0 > 2.0 { 20 } else { 2 };
        Outline { folds: 1, outputs: &[DESTINATION], own_tensors: 2, cost, ..Outline::default() }
    }

    fn emit<'a>(&self, tile: &Tile<'a>) {
        /// The counts of bytes whose sum is better off in 32-bit integers than in floats, and fits them.
        const INTEGER_COUNTS: std::ops::RangeInclusive<usize> = 64..=1 << 23;
        let (algorithm, Float(power), Float(epsilon)) = (self.algorithm, self.power, self.epsilon);
        let is_bytes = matches!(tile.data_type(SOURCE), DataType::S8 | DataType::U8);
        let fold = match algorithm {
            Maximum => Fold::Maximum,
            Minimum => Fold::Minimum,
            Product => Fold::Product,
            Sum | Mean if is_bytes && INTEGER_COUNTS.contains(&tile.count()) => Fold::IntegerSum,
            _ => Fold::Sum,
        };
        let [total] = tile.fold([fold], |lanes| match power {
            _ if fold == Fold::IntegerSum => lanes.fold(0, lanes.load_integers(SOURCE)),
            _ if !algorithm.is_norm() => lanes.fold(0, lanes.load(SOURCE)),
            2.0 => lanes.add_square(0, lanes.load(SOURCE)),
            _ => lanes.fold(0, lanes.load(SOURCE).abs().power(power)),
        });
        tile.each_row(|row| {
            let total = row.vector(total);
            let is_whole =
                algorithm == Sum && self.epilogue.0.is_empty() && tile.data_type(DESTINATION) == DataType::S32;
            let total = match fold {
                Fold::IntegerSum if is_whole => {
                    row.store_integers(DESTINATION, total);
                    return [];
                }
                Fold::IntegerSum => total.into_float(),
                _ => total,
            };
            let result = match algorithm {
                Maximum | Minimum | Sum | Product => total,
                Mean => total / tile.count() as f32,
                NormAtLeast => total.at_least(epsilon).power(power.recip()),
                NormPlus => (total + epsilon).power(power.recip()),
                PowersAtLeast => total.at_least(epsilon),
                PowersPlus => total + epsilon,
            };
            row.store(DESTINATION, row.finish(&self.epilogue, result));
            []
        });
    }
}
