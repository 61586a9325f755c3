//! Products of matrices.
//!
//! A problem becomes a [`Job`] on tensors, and that a shape of strides. A cost model picks the method, which says
//! whether blocks run on the tiled or the thin kernels.

pub mod blas;
mod blocking;
mod dynamic_scales;
mod execution;
pub mod inner_product;
mod job;
mod method;
pub mod micro_kernel;
mod shape;
mod sparse;
mod staging;
mod thin;
mod tiled;

use super::fusion::{Fusion, Tensor};
use super::nest::{Indexing, Nest, View};
use super::{Feature, Kind, Plan, Planner, Problem};
use crate::error::Result;
use crate::kernel::gemm::Product;
use crate::memory::{
    Argument, Attributes, BinaryAlgorithm, DataType, Encoding, Format, MemoryDesc, Propagation, QuantizationMode,
};
use crate::runtime::Isa;
use crate::{ensure, ensure_served};
pub(super) use job::Job;

/// `destination = source * weights + bias`, over the last two axes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Matmul {
    pub source: MemoryDesc,
    pub weights: MemoryDesc,
    pub bias: MemoryDesc,
    pub destination: MemoryDesc,
}

/// The order of axes in which each matrix of a batch lies column by column.
fn by_columns(rank: usize) -> Vec<usize> {
    (0..rank - 2).chain([rank - 1, rank - 2]).collect()
}

/// Weights in panels as wide as a tile, each column with `pack` adjacent elements of the depth.
fn packed(isa: Isa, dims: &[usize], data_type: DataType, pack: usize) -> Result<MemoryDesc> {
    let rank = dims.len();
    let width = dims[rank - 1].next_multiple_of(isa.lanes()).clamp(isa.lanes(), isa.lanes() * isa.registers() / 8);
    let blocks = [(rank - 1, width), (rank - 2, pack)];
    MemoryDesc::with_order(dims, data_type, &by_columns(rank), if pack > 1 { &blocks } else { &blocks[..1] })
}

/// What `any` stands for in weights. The rows of the source do not matter, so that packed weights serve every batch.
fn best_weights(isa: Isa, attributes: &Attributes, source: DataType, weights: &MemoryDesc) -> Result<MemoryDesc> {
    let (dims, data_type, rank) = (weights.dims(), weights.data_type(), weights.rank());
    if dims[rank - 1] < 4 && data_type.bits() >= 8 {
        return MemoryDesc::with_order(dims, data_type, &by_columns(rank), &[]);
    }
    let scales_depth = |of, axis: usize| attributes.scales(of).is_some_and(|shape| shape.mask >> axis & 1 == 1);
    let is_exact = !scales_depth(Argument::SOURCE, rank - 1) && !scales_depth(Argument::WEIGHTS, rank - 2);
    let source_shifts = attributes.zero_points(Argument::SOURCE).is_some_and(|shape| shape.mask != 0);
    let has_shifts = source_shifts || attributes.zero_points(Argument::WEIGHTS).is_some();
    let product = match source.is_integer() && data_type.is_integer() {
        _ if !is_exact => Product::Float,
        true => method::integer_product(isa, source, data_type, has_shifts),
        false => Product::choose(isa, source, data_type, false),
    };
    packed(isa, dims, data_type, if data_type.bits() == 4 { 8 } else { product.pack() })
}

fn check_types<'a>(descs: impl IntoIterator<Item = &'a MemoryDesc>) -> Result<()> {
    descs.into_iter().try_for_each(|desc| {
        ensure_served!(desc.data_type().bits() <= 32, "a matrix product on {:?}", desc.data_type());
        Ok(())
    })
}

impl Matmul {
    /// Declares the arguments of a problem with run-time values, which is planned when it is executed.
    fn defer(&self, planner: &mut Planner, destination: &Tensor) -> Result<Box<dyn Plan>> {
        for (of, desc) in [
            (Argument::SOURCE, &self.source),
            (Argument::WEIGHTS, &self.weights),
            (Argument::DESTINATION, &self.destination),
        ] {
            planner.scales(of, desc.dims())?;
            planner.zero_points(of, desc.dims())?;
        }
        planner.accept([Feature::RuntimeShapes]);
        Fusion::new(self.destination.dims()).post_ops(planner, destination)?;
        Ok(planner.defer(|desc| Self {
            source: desc(Argument::SOURCE),
            weights: desc(Argument::WEIGHTS),
            bias: desc(Argument::BIAS),
            destination: desc(Argument::DESTINATION),
        }))
    }

    fn check(&self) -> Result<()> {
        let Self { source, weights, bias, destination } = self;
        let rank = destination.rank();
        let ranks_agree = [source.rank(), weights.rank()] == [rank; 2] && (bias.is_zero() || bias.rank() == rank);
        ensure!(rank >= 2 && ranks_agree, "the tensors of a matmul need one rank, of two or more");
        let [left, right, result] = [source, weights, destination].map(MemoryDesc::dims);
        let broadcasts = |axis: usize| {
            [left[axis], right[axis]].contains(&result[axis])
                && [left[axis], right[axis]].iter().all(|dim| [1, result[axis]].contains(dim))
        };
        let (rows, columns) = (rank - 2, rank - 1);
        let multiplies = [left[rows], left[columns], right[columns]] == [result[rows], right[rows], result[columns]];
        ensure!(multiplies && (0..rows).all(broadcasts), "{source:?} times {weights:?} is not {destination:?}");
        ensure!(
            bias.dims().iter().zip(result).all(|(own, full)| [1, *full].contains(own)),
            "the bias {bias:?} does not fit {destination:?}"
        );
        let is_factor = |desc: &MemoryDesc| !matches!(desc.data_type(), DataType::S32 | DataType::E8M0);
        ensure_served!(is_factor(source) && is_factor(weights), "{source:?} and {weights:?} cannot be multiplied");
        check_types([source, weights, bias, destination])
    }
}

/// Gives a job the scales and zero points of its factors. Scales that the depth does not change join the epilogue.
fn dequantize(planner: &mut Planner, nest: &mut Nest, job: &mut Job) -> Result<()> {
    let (attributes, rank) = (planner.attributes, job.output.desc.rank());
    for (factor, of, depth) in
        [(&mut job.left, Argument::SOURCE, rank - 1), (&mut job.right, Argument::WEIGHTS, rank - 2)]
    {
        let desc = factor.values.tensor.desc.clone();
        if let Some(shape) = attributes.zero_points(of) {
            ensure_served!(desc.data_type().is_integer(), "zero points of {:?} values", desc.data_type());
            factor.zero_points = Some(View::quantization(planner.zero_points(of, desc.dims())?, shape, desc.dims())?);
        }
        let Some(shape) = attributes.scales(of) else { continue };
        ensure_served!(shape.mode == QuantizationMode::Static, "only the destination's scales can be computed");
        let mut scales = View::quantization(planner.scales(of, desc.dims())?, shape, desc.dims())?;
        if matches!(scales.axes[depth], Indexing::Broadcast) {
            job::expand(planner, nest, &mut scales, desc.dims(), None)?;
            job.fusion.combine(BinaryAlgorithm::Multiply, scales.tensor.slot, scales.tensor.desc)?;
        } else {
            factor.scales = Some(scales);
        }
    }
    // The kernels subtract zero points before they multiply, and have no use for sums of the source.
    planner.accept([Feature::PrecomputedReductions(Argument::SOURCE)]);
    Ok(())
}

impl Problem for Matmul {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        self.check()?;
        planner.kind(Kind::Matmul, Propagation::Undefined);
        // The encoding of packed sparse weights is the primitive's to choose, and it chooses a dense one.
        let is_packed = matches!(self.weights.format(), Format::Sparse(sparse) if sparse.encoding == Encoding::Packed);
        let is_sparse = |desc: &MemoryDesc| matches!(desc.format(), Format::Sparse(_));
        if is_sparse(&self.source) || is_sparse(&self.weights) && !is_packed {
            return sparse::plan(self, planner);
        }
        ensure_served!(!is_sparse(&self.bias) && !is_sparse(&self.destination), "only a factor can be sparse");
        let weights = match self.weights.is_any() || is_packed {
            true => best_weights(planner.target.isa, planner.attributes, self.source.data_type(), &self.weights)?,
            false => self.weights.clone(),
        };
        let source = planner.tensor_input(Argument::SOURCE, &self.source.or_plain()?);
        let weights = planner.tensor_input(Argument::WEIGHTS, &weights);
        let bias = planner.tensor_input(Argument::BIAS, &self.bias.or_plain()?);
        let destination = planner.tensor_output(Argument::DESTINATION, &self.destination.or_plain()?);

        if [&self.source, &self.weights, &self.bias, &self.destination].iter().any(|desc| desc.has_runtime_values()) {
            return self.defer(planner, &destination);
        }
        let (mut job, mut before) = (Job::new(source, weights, destination), Nest::new(planner));
        dequantize(planner, &mut before, &mut job)?;
        job.fusion.combine(BinaryAlgorithm::Add, bias.slot, bias.desc)?;
        job.fusion.dropout(planner, &job.output)?;
        job.fusion.post_ops(planner, &job.output)?;
        if let Some(shape) =
            planner.attributes.scales(Argument::DESTINATION).filter(|shape| shape.mode != QuantizationMode::Static)
        {
            let after = dynamic_scales::plan(planner, shape, &mut job.output)?;
            return Ok(Box::new(vec![job.plan(planner, before)?, Box::new(after)]));
        }
        job.fusion.quantize(planner)?;
        job.fusion.round(planner, Argument::DESTINATION, &job.output)?;
        job.plan(planner, before)
    }
}
