//! Convolution as a batch-reduce GEMM.

use super::{Correlation, WeightGradient, WeightsLayout};
use crate::error::{Error, Result};
use crate::primitive::{Plan, Planner};
use crate::runtime::Isa;

pub fn weights_layout(_: &Correlation, _: Isa) -> WeightsLayout {
    WeightsLayout { order: [0, 1, 2, 3, 4, 5], blocks: Vec::new() }
}

pub fn gradient_layout(_: &WeightGradient, _: Isa) -> WeightsLayout {
    WeightsLayout { order: [0, 1, 2, 3, 4, 5], blocks: Vec::new() }
}

pub fn plan(_: Correlation, _: &mut Planner) -> Result<Box<dyn Plan>> {
    Err(Error::Unimplemented("dense convolution".into()))
}

pub fn plan_gradient(_: WeightGradient, _: &mut Planner) -> Result<Box<dyn Plan>> {
    Err(Error::Unimplemented("dense weight gradient".into()))
}
