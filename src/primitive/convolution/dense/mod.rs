//! Convolution as a batch-reduce GEMM, for any job.

mod cost;
mod execution;
mod gradient;
mod grid;
mod integer;
mod phases;
mod plan;
mod pointwise;
mod program;
mod staging;
mod sweep;
mod weights;
mod winograd;

pub use gradient::plan as plan_gradient;

use super::{Correlation, WeightGradient, WeightsLayout};
use crate::error::Result;
use crate::kernel::gemm::Product;
use crate::primitive::nest::Nest;
use crate::primitive::{Plan, Planner, Slot};
use crate::runtime::Isa;

/// For integers, one of several products that read the same weights.
fn product(job: &Correlation, isa: Isa) -> Product {
    let (input, weights) = (job.input.desc.data_type(), job.weights.desc.data_type());
    if weights.is_integer() { Product::ByteQuads } else { Product::choose(isa, input, weights, false) }
}

pub fn plan(mut job: Correlation, planner: &mut Planner) -> Result<Box<dyn Plan>> {
    if let Some(product) = pointwise::as_product(&job) {
        return product.plan(planner, Nest::new(planner));
    }
    phases::fold(&mut job)?;
    match product(&job, planner.target.isa) {
        Product::ByteQuads => integer::plan(job, planner),
        product => plan::plan(job, product, Slot::ABSENT, planner),
    }
}

pub fn weights_layout(job: &Correlation, isa: Isa) -> WeightsLayout {
    phases::weights_layout(job, isa).unwrap_or_else(|| weights::packed_layout(isa, product(job, isa), job.channels().1))
}

pub fn gradient_layout(job: &WeightGradient, isa: Isa) -> WeightsLayout {
    weights::packed_layout(isa, Product::Float, job.shape.out_channels)
}
