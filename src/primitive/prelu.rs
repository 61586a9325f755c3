//! The gradients of PReLU. Its forward pass is element-wise.

use super::elementwise::ensure_same_shape;
use super::nest::{View, resolved, rows};
use super::reduction::reduced_box;
use super::{Kind, Plan, Planner, Problem};
use crate::error::Result;
use crate::jit::{Comparison, Operand, Vector};
use crate::kernel::reduce::{Fold, Formula, Lanes, Outline, Tile};
use crate::memory::{Argument, MemoryDesc, Propagation};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PreluBackward {
    pub source: MemoryDesc,
    pub slopes: MemoryDesc,
    pub diff_source: MemoryDesc,
    pub diff_slopes: MemoryDesc,
    pub diff_destination: MemoryDesc,
}

impl Problem for PreluBackward {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        ensure_same_shape(&self.source, &self.diff_source)?;
        ensure_same_shape(&self.source, &self.diff_destination)?;
        ensure_same_shape(&self.slopes, &self.diff_slopes)?;
        let row = reduced_box(self.source.dims(), self.slopes.dims())?;
        planner.kind(Kind::Prelu, Propagation::Backward);
        let slopes = resolved(&self.slopes, &self.source)?;
        let tensors = [
            planner.tensor_input(Argument::SOURCE, &self.source),
            planner.tensor_input(Argument::WEIGHTS, &slopes),
            planner.tensor_input(Argument::DIFF_DESTINATION, &resolved(&self.diff_destination, &self.source)?),
            planner.tensor_output(Argument::DIFF_SOURCE, &resolved(&self.diff_source, &self.source)?),
            planner.tensor_output(Argument::DIFF_WEIGHTS, &resolved(&self.diff_slopes, &slopes)?),
        ];
        rows(planner, Gradients, self.source.dims(), &row, tensors.map(View::from).into())
    }
}

const SOURCE: usize = 0;
const SLOPES: usize = 1;
const INCOMING: usize = 2;
const OUTGOING: usize = 3;
const DIFF_SLOPES: usize = 4;

#[derive(Clone, Hash)]
struct Gradients;

/// Stores the source's gradient, and gives the two factors of the slope's.
fn pass_back<'a>(lanes: &Lanes<'_, 'a>, slope: impl Operand) -> (Vector<'a>, Vector<'a>) {
    let (source, incoming) = (lanes.load(SOURCE), lanes.load(INCOMING));
    let outgoing = (&incoming * slope).replace_where(&source.compare(Comparison::Greater, 0.0), &incoming);
    lanes.store(OUTGOING, outgoing);
    (source.at_most(0.0), incoming)
}

impl Formula for Gradients {
    fn outline(&self) -> Outline {
        Outline { folds: 1, outputs: &[OUTGOING, DIFF_SLOPES], own_tensors: 5, cost: 8, ..Outline::default() }
    }

    fn emit<'a>(&self, tile: &Tile<'a>) {
        if tile.count() == 1 {
            tile.each_row(|row| {
                let (negative, incoming) = pass_back(row, row.load(SLOPES));
                row.store(DIFF_SLOPES, negative * incoming);
                []
            });
            return;
        }
        let [slope] = tile.each_row(|row| [row.load(SLOPES)]);
        let [total] = tile.fold([Fold::Sum], |lanes| {
            let (negative, incoming) = pass_back(lanes, lanes.get(slope));
            lanes.add_product(0, &negative, incoming);
        });
        tile.store(DIFF_SLOPES, total);
    }
}
