//! The inner product in each direction, as a product of tensors that are flattened to matrices.

use super::job::{Job, constant};
use super::{best_weights, check_types};
use crate::ensure;
use crate::error::Result;
use crate::kernel::epilogue::Epilogue;
use crate::memory::{Argument, BinaryAlgorithm, Dims, MemoryDesc, Propagation};
use crate::primitive::fusion::Tensor;
use crate::primitive::nest::Nest;
use crate::primitive::{Kind, Plan, Planner, Problem};

/// In a backward direction, some of the tensors are the gradients of those that they are named for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct InnerProduct {
    pub propagation: Propagation,
    pub source: MemoryDesc,
    pub weights: MemoryDesc,
    pub bias: MemoryDesc,
    pub destination: MemoryDesc,
}

/// The order of all axes but the first, outermost first, in which they become one.
struct Flattening(Dims);

impl Flattening {
    fn of(desc: &MemoryDesc) -> Self {
        Self(desc.order().into_iter().filter(|&axis| axis != 0).collect())
    }

    /// The tensor as a matrix with its first axis for rows, if it is one.
    fn matrix(&self, desc: &MemoryDesc) -> Option<MemoryDesc> {
        let axes: Vec<Option<usize>> = [0].iter().chain(&self.0).copied().map(Some).collect();
        let dims = [desc.dims()[0], desc.dims()[1..].iter().product()];
        if desc.rank() == 2 { Some(desc.clone()) } else { desc.select_axes(&axes).ok()?.reshape(&dims).ok() }
    }

    /// The layout of `desc` whose matrix is row-major.
    fn plain(&self, desc: &MemoryDesc) -> Result<MemoryDesc> {
        MemoryDesc::with_order(desc.dims(), desc.data_type(), &[&[0], &self.0[..]].concat(), &[])
    }

    /// The layout of `desc` whose matrix is `matrix`, or else the plain one.
    fn like(&self, desc: &MemoryDesc, matrix: &MemoryDesc) -> Result<MemoryDesc> {
        let innermost = self.0.iter().copied().rfind(|&axis| desc.dims()[axis] > 1).unwrap_or(1);
        let blocks: Vec<_> = matrix.blocks().iter().map(|&(axis, size)| (axis * innermost, size)).collect();
        let layout = MemoryDesc::with_order(desc.dims(), desc.data_type(), &self.plain(desc)?.order(), &blocks)?;
        if self.matrix(&layout).is_some() { Ok(layout) } else { self.plain(desc) }
    }

    /// The tensor's matrix, or else that of a copy which `nest` makes or, for an output, takes.
    fn flatten(&self, planner: &mut Planner, nest: &mut Nest, tensor: Tensor, is_output: bool) -> Result<Tensor> {
        if let Some(desc) = self.matrix(&tensor.desc) {
            return Ok(Tensor { desc, ..tensor });
        }
        let desc = self.plain(&tensor.desc)?;
        let copy = planner.tensor_scratch(desc);
        let (to, from) = if is_output { (&tensor, &copy) } else { (&copy, &tensor) };
        nest.add(planner, to.desc.dims(), vec![to.clone().into(), from.clone().into()], &Epilogue::default())?;
        nest.zero_padding(planner, to)?;
        let dims = [copy.desc.dims()[0], copy.desc.dims()[1..].iter().product()];
        Ok(Tensor { desc: MemoryDesc::plain(&dims, copy.desc.data_type())?, ..copy })
    }
}

fn transposed(tensor: Tensor) -> Result<Tensor> {
    Ok(Tensor { desc: tensor.desc.permute(&[1, 0])?, ..tensor })
}

impl InnerProduct {
    fn check(&self) -> Result<()> {
        let Self { source, weights, bias, destination, .. } = self;
        ensure!(
            source.rank() >= 2 && source.rank() == weights.rank(),
            "the source and the weights need one rank, of two or more"
        );
        let (batch, outputs) = (source.dims()[0], weights.dims()[0]);
        let agree = source.dims()[1..] == weights.dims()[1..] && destination.dims() == [batch, outputs];
        ensure!(agree, "{source:?} times {weights:?} is not {destination:?}");
        ensure!(bias.is_zero() || bias.dims() == [outputs], "the bias {bias:?} does not fit {destination:?}");
        check_types([source, weights, bias, destination])
    }

    /// The flattening, and the source and the weights with `any` resolved. The weights lead, being the larger.
    fn layouts(&self, planner: &Planner) -> Result<(Flattening, [MemoryDesc; 2])> {
        let given = [&self.weights, &self.source].into_iter().find(|desc| !desc.is_any());
        let flattening = Flattening::of(&given.unwrap_or(&self.source).or_plain()?);
        let source = if self.source.is_any() { flattening.plain(&self.source)? } else { self.source.clone() };
        let weights = match self.weights.is_any() {
            // Training reads the weights in both orders and updates them, and plain ones serve all three.
            true if self.propagation == Propagation::ForwardInference => {
                let (dims, data_type) = (self.weights.dims(), self.weights.data_type());
                let matrix = MemoryDesc::any(&[dims[1..].iter().product(), dims[0]], data_type)?;
                let best = best_weights(planner.target.isa, planner.attributes, source.data_type(), &matrix)?;
                flattening.like(&self.weights, &best.permute(&[1, 0])?)?
            }
            true => flattening.plain(&self.weights)?,
            false => self.weights.clone(),
        };
        Ok((flattening, [source, weights]))
    }
}

impl Problem for InnerProduct {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        use Argument as A;
        self.check()?;
        planner.kind(Kind::InnerProduct, self.propagation);
        let (flattening, [source, weights]) = self.layouts(planner)?;
        let (bias, destination) = (self.bias.or_plain()?, self.destination.or_plain()?);
        let (mut before, mut after) = (Nest::new(planner), Nest::new(planner));
        let mut matrix = |planner: &mut Planner, argument: Argument, desc: &MemoryDesc| match argument {
            A::DIFF_SOURCE | A::DIFF_WEIGHTS => {
                let tensor = planner.tensor_output(argument, desc);
                flattening.flatten(planner, &mut after, tensor, true)
            }
            _ => {
                let tensor = planner.tensor_input(argument, desc);
                flattening.flatten(planner, &mut before, tensor, false)
            }
        };
        let row = |bias: Tensor| bias.desc.select_axes(&[None, Some(0)]).map(|desc| Tensor { desc, ..bias });
        let mut plans: Vec<Box<dyn Plan>> = Vec::new();
        let job = match self.propagation {
            Propagation::BackwardData => {
                let gradient = matrix(planner, A::DIFF_DESTINATION, &destination)?;
                Job::new(gradient, matrix(planner, A::WEIGHTS, &weights)?, matrix(planner, A::DIFF_SOURCE, &source)?)
            }
            Propagation::BackwardWeights => {
                let (source, gradient) =
                    (matrix(planner, A::SOURCE, &source)?, matrix(planner, A::DIFF_DESTINATION, &destination)?);
                let job = Job::new(transposed(gradient.clone())?, source, matrix(planner, A::DIFF_WEIGHTS, &weights)?);
                if !bias.is_zero() {
                    let sums = row(planner.tensor_output(A::DIFF_BIAS, &bias))?;
                    plans.push(sum_rows(planner, gradient, sums)?);
                }
                job
            }
            _ => {
                let (source, weights) = (matrix(planner, A::SOURCE, &source)?, matrix(planner, A::WEIGHTS, &weights)?);
                let bias = planner.tensor_input(A::BIAS, &bias);
                let mut job =
                    Job::new(source, transposed(weights)?, planner.tensor_output(A::DESTINATION, &destination));
                job.fusion.scale_whole(planner, A::SOURCE, None)?;
                if let Some(shape) = planner.attributes.scales(A::WEIGHTS) {
                    crate::ensure_served!(
                        shape.mask <= 1 && shape.groups.is_empty(),
                        "weights' scales vary only by output"
                    );
                    let slot = planner.scales(A::WEIGHTS, self.weights.dims())?;
                    job.fusion.combine_array(BinaryAlgorithm::Multiply, slot, shape.data_type, shape.mask << 1)?;
                }
                if bias.slot.is_present() {
                    let bias = row(bias)?;
                    job.fusion.combine(BinaryAlgorithm::Add, bias.slot, bias.desc)?;
                }
                job.fusion.post_ops(planner, &job.output)?;
                job.fusion.quantize(planner)?;
                job
            }
        };
        let product = job.plan(planner, before)?;
        if plans.is_empty() && after.is_empty() {
            return Ok(product);
        }
        plans.extend([product, Box::new(after)]);
        Ok(Box::new(plans))
    }
}

/// The sum of a matrix's rows, as its product with a row of ones.
fn sum_rows(planner: &mut Planner, matrix: Tensor, sums: Tensor) -> Result<Box<dyn Plan>> {
    let mut before = Nest::new(planner);
    let ones = constant(planner, &mut before, &[1, matrix.desc.dims()[0]], 1.0)?;
    Job::new(ones.tensor, matrix, sums).plan(planner, before)
}
