//! Convolution as a batch-reduce GEMM, for any job.

mod cost;
mod execution;
mod gradient;
mod grid;
mod plan;
mod program;
mod staging;
mod sweep;
mod weights;
mod winograd;

pub use gradient::plan as plan_gradient;
pub use plan::plan;

use super::{Correlation, WeightGradient, WeightsLayout};
use crate::kernel::gemm::Product;
use crate::runtime::Isa;

fn product(job: &Correlation, isa: Isa) -> Product {
    Product::choose(isa, job.input.desc.data_type(), job.weights.desc.data_type(), job.zero_points.is_some())
}

pub fn weights_layout(job: &Correlation, isa: Isa) -> WeightsLayout {
    weights::packed_layout(isa, product(job, isa), job.channels().1)
}

pub fn gradient_layout(job: &WeightGradient, isa: Isa) -> WeightsLayout {
    weights::packed_layout(isa, Product::Float, job.shape.out_channels)
}
