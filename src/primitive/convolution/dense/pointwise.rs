//! A correlation with one tap and plain weights as a matrix product, which reads or stages such weights in blocks.

use crate::error::Result;
use crate::memory::MemoryDesc;
use crate::primitive::convolution::Correlation;
use crate::primitive::convolution::weights_axis::{IN, OUT};
use crate::primitive::fusion::Tensor;
use crate::primitive::matmul::Job;

/// An image as (batch, pixel, channel), if its pixels are evenly spaced.
fn matrices(image: &Tensor) -> Result<Tensor> {
    let dims = image.desc.dims();
    let desc = image.desc.reshape(&[dims[0], dims[1], dims[2..].iter().product()])?;
    Ok(Tensor { slot: image.slot, desc: desc.permute(&[0, 2, 1])? })
}

/// The product that `job` is, if any.
pub fn as_product(job: &Correlation) -> Option<Job> {
    let is_pointwise = job
        .shape
        .axes
        .iter()
        .all(|axis| (axis.kernel, axis.stride, axis.padding) == (1, 1, 0) && axis.input == axis.output);
    let is_plain = job.zero_points.is_none() && job.tensors().map(|tensor| &tensor.desc).all(MemoryDesc::is_plain);
    let is_whole = |operand: &Tensor| [&[1; 3], &job.output.desc.dims()[2..]].contains(&&operand.desc.dims()[2..]);
    if !(is_pointwise && is_plain && job.shape.groups == 1 && job.fusion.operands.iter().all(is_whole)) {
        return None;
    }
    let weights = Tensor { desc: job.weights.desc.select_axes(&[None, Some(IN), Some(OUT)]).ok()?, ..job.weights };
    let mut product = Job::new(matrices(&job.input).ok()?, weights, matrices(&job.output).ok()?);
    let operands = job.fusion.operands.iter().map(matrices).collect::<Result<_>>().ok()?;
    (product.fusion.epilogue, product.fusion.operands) = (job.fusion.epilogue.clone(), operands);
    Some(product)
}
