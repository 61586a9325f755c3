//! Softmax and its logarithm, along any axis.

use super::elementwise::ensure_same_shape;
use super::fusion::{Fusion, masked_dims};
use super::nest::{View, resolved, rows};
use super::{Kind, Plan, Planner, Problem, Property};
use crate::ensure;
use crate::error::Result;
use crate::kernel::epilogue::Epilogue;
use crate::kernel::reduce::{Fold, Formula, Lanes, Outline, Tile};
use crate::memory::{Argument, DataType, Dims, MemoryDesc, Propagation};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SoftmaxAlgorithm {
    Plain,
    Logarithm,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SoftmaxForward {
    pub propagation: Propagation,
    pub algorithm: SoftmaxAlgorithm,
    pub axis: usize,
    pub source: MemoryDesc,
    pub destination: MemoryDesc,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SoftmaxBackward {
    pub algorithm: SoftmaxAlgorithm,
    pub axis: usize,
    pub destination: MemoryDesc,
    pub diff_source: MemoryDesc,
    pub diff_destination: MemoryDesc,
}

impl SoftmaxAlgorithm {
    /// Describes the primitive, and gives the shape of a row.
    fn describe(self, planner: &mut Planner, propagation: Propagation, dims: &[usize], axis: usize) -> Result<Dims> {
        ensure!(axis < dims.len(), "{dims:?} has no axis {}", axis as isize);
        planner.kind(Kind::Softmax, propagation);
        planner.algorithm(if self == Self::Plain { "softmax_accurate" } else { "softmax_log" });
        planner.property(Property::Axis, axis);
        Ok(masked_dims(dims, 1 << axis))
    }
}

impl Problem for SoftmaxForward {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        ensure_same_shape(&self.source, &self.destination)?;
        let dims = self.source.dims();
        let row = self.algorithm.describe(planner, self.propagation, dims, self.axis)?;
        let source = planner.tensor_input(Argument::SOURCE, &self.source);
        let destination = planner.tensor_output(Argument::DESTINATION, &resolved(&self.destination, &self.source)?);
        let fusion = Fusion::of_result(planner, &destination)?;
        let views = [source, destination].into_iter().chain(fusion.operands).map(View::from).collect();
        rows(planner, Forward { algorithm: self.algorithm, epilogue: fusion.epilogue }, dims, &row, views)
    }
}

impl Problem for SoftmaxBackward {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        ensure_same_shape(&self.destination, &self.diff_source)?;
        ensure_same_shape(&self.destination, &self.diff_destination)?;
        let dims = self.destination.dims();
        let row = self.algorithm.describe(planner, Propagation::BackwardData, dims, self.axis)?;
        let result = planner.tensor_input(Argument::DESTINATION, &resolved(&self.destination, &self.diff_destination)?);
        let incoming =
            planner.tensor_input(Argument::DIFF_DESTINATION, &resolved(&self.diff_destination, &result.desc)?);
        let outgoing = planner.tensor_output(Argument::DIFF_SOURCE, &resolved(&self.diff_source, &incoming.desc)?);
        rows(planner, Backward(self.algorithm), dims, &row, [result, incoming, outgoing].map(View::from).into())
    }
}

#[derive(Clone, Hash)]
struct Forward {
    algorithm: SoftmaxAlgorithm,
    epilogue: Epilogue,
}

impl Forward {
    const SOURCE: usize = 0;
    const DESTINATION: usize = 1;
}

impl Formula for Forward {
    fn outline(&self) -> Outline {
        let (outputs, cost) = (&[Self::DESTINATION], 18 + self.epilogue.cost());
        Outline { folds: 2, sweeps: true, stashes: true, outputs, own_tensors: 2, cost }
    }

    fn emit<'a>(&self, tile: &Tile<'a>) {
        let source = tile.reread(Self::SOURCE);
        let [greatest] = tile.fold([Fold::Greatest], |lanes| lanes.fold(0, lanes.load_for(Self::SOURCE, source)));
        let lowered = |lanes: &Lanes<'_, 'a>| lanes.load(source) - lanes.get(greatest);
        let is_plain = self.algorithm == SoftmaxAlgorithm::Plain;
        let is_spare = tile.data_type(Self::DESTINATION) == DataType::F32 && self.epilogue.0.is_empty();
        let powers = tile.stash().or(is_spare.then_some(Self::DESTINATION)).filter(|_| is_plain);
        let [total] = tile.fold([Fold::Sum], |lanes| {
            lanes.look_ahead();
            let power = lowered(lanes).exp_without_overflow();
            lanes.fold(0, &power);
            powers.inspect(|&powers| lanes.store(powers, power));
        });
        let [norm] =
            tile.each_row(|row| [if is_plain { row.vector(total).reciprocal() } else { row.vector(total).log() }]);
        tile.sweep(|lanes| {
            let result = match powers {
                Some(powers) => lanes.load(powers) * lanes.get(norm),
                None if is_plain => lowered(lanes).exp_without_overflow() * lanes.get(norm),
                None => lowered(lanes) - lanes.get(norm),
            };
            lanes.store(Self::DESTINATION, lanes.finish(&self.epilogue, result));
        });
    }
}

#[derive(Clone, Hash)]
struct Backward(SoftmaxAlgorithm);

impl Backward {
    const RESULT: usize = 0;
    const INCOMING: usize = 1;
    const OUTGOING: usize = 2;
}

impl Formula for Backward {
    fn outline(&self) -> Outline {
        let cost = if self.0 == SoftmaxAlgorithm::Plain { 6 } else { 18 };
        Outline { folds: 1, sweeps: true, stashes: false, outputs: &[Self::OUTGOING], own_tensors: 3, cost }
    }

    fn emit<'a>(&self, tile: &Tile<'a>) {
        let is_plain = self.0 == SoftmaxAlgorithm::Plain;
        let [total] = tile.fold([Fold::Sum], |lanes| match lanes.load(Self::INCOMING) {
            incoming if is_plain => lanes.add_product(0, &incoming, lanes.load(Self::RESULT)),
            incoming => lanes.fold(0, incoming),
        });
        tile.sweep(|lanes| {
            lanes.look_ahead();
            let outgoing = if is_plain {
                (lanes.load(Self::INCOMING) - lanes.get(total)) * lanes.load(Self::RESULT)
            } else {
                let (share, incoming) = (lanes.load(Self::RESULT).exp(), lanes.load(Self::INCOMING));
                incoming.subtract_product(&share, lanes.get(total));
                incoming
            };
            lanes.store(Self::OUTGOING, outgoing);
        });
    }
}
