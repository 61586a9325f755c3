//! A product of tensors in any layouts, and the passes over whole tensors that bring it within the kernels' reach.

use super::execution::Schedule;
use super::method::{self, Method};
use super::packed;
use super::shape::{COLUMNS, DEPTH, Factor, Matrix, ROWS, Shape};
use crate::error::Result;
use crate::kernel::epilogue::{Epilogue, Step};
use crate::kernel::gemm::{MAX_STREAMS, Product};
use crate::memory::{DataType, Dims, Eltwise, EltwiseAlgorithm, FpMath, MemoryDesc};
use crate::primitive::fusion::{Fusion, Tensor};
use crate::primitive::nest::{Indexing, Nest, View};
use crate::primitive::{NoWork, Plan, Planner};

/// `output = epilogue(left * right)`. All tensors have one rank, and the last two axes are the matrices'.
pub struct Job {
    pub left: Factor<View>,
    pub right: Factor<View>,
    pub output: Tensor,
    pub fusion: Fusion,
}

/// Writes `epilogue(inputs)` to scratch memory described by `wanted`.
pub fn computed(
    planner: &mut Planner,
    nest: &mut Nest,
    wanted: MemoryDesc,
    mut inputs: Vec<View>,
    epilogue: &Epilogue,
) -> Result<View> {
    let result = planner.tensor_scratch(wanted);
    inputs.insert(0, result.clone().into());
    nest.add(planner, result.desc.dims(), inputs, epilogue)?;
    nest.zero_padding(planner, &result)?;
    Ok(result.into())
}

/// A tensor of `dims` that `nest` fills with `value`.
pub fn constant(planner: &mut Planner, nest: &mut Nest, dims: &[usize], value: f32) -> Result<View> {
    let add = Step::Eltwise(Eltwise::new(EltwiseAlgorithm::Linear, 1.0, value));
    computed(
        planner,
        nest,
        MemoryDesc::plain(dims, DataType::F32)?,
        vec![View::zeros(DataType::F32)?],
        &Epilogue(vec![add]),
    )
}

/// Gives scales or zero points whole bytes, and no groups but along the axis `depth` of a tensor of `dims`.
pub fn expand(
    planner: &mut Planner,
    nest: &mut Nest,
    array: &mut View,
    dims: &[usize],
    depth: Option<usize>,
) -> Result<()> {
    let (mut wanted, data_type) = (array.tensor.desc.dims().to_vec(), array.tensor.desc.data_type());
    let is_grouped = |&axis: &usize| Some(axis) != depth && matches!(array.axes[axis], Indexing::Grouped(_));
    (0..dims.len()).filter(is_grouped).for_each(|axis| wanted[axis] = dims[axis]);
    if wanted != array.tensor.desc.dims() || data_type.bits() < 8 {
        let wanted = MemoryDesc::plain(&wanted, if data_type.bits() < 8 { DataType::S8 } else { data_type })?;
        let grouped = depth.map(|axis| (axis, array.axes[axis])).filter(|kept| matches!(kept.1, Indexing::Grouped(_)));
        let source = grouped.iter().fold(array.clone(), |view, kept| view.with(kept.0, Indexing::Shifted(0)));
        let result = computed(planner, nest, wanted, vec![source], &Epilogue::default())?;
        *array = grouped.into_iter().fold(result, |view, (axis, indexing)| view.with(axis, indexing));
    }
    Ok(())
}

/// Whether a factor's values have a layout that [`Matrix`] describes and kernels walk.
fn is_regular(desc: &MemoryDesc, is_right: bool) -> bool {
    let (rank, is_narrow) = (desc.rank(), desc.data_type().bits() < 8);
    let moving = || (0..rank).filter(|&axis| desc.outer_extent(axis) > 1);
    let is_even = |axis: usize| desc.strides()[axis].is_multiple_of(2);
    let is_paired = |axis: usize| axis + 2 >= rank && desc.strides()[axis] == 1 && desc.dims()[axis].is_multiple_of(2);
    match *desc.blocks() {
        [] if is_narrow => {
            is_right
                && !desc.dims()[rank - 2..].contains(&1)
                && moving().any(is_paired)
                && moving().all(|axis| is_paired(axis) || is_even(axis))
        }
        [] => true,
        [(columns, 4 | 8 | 16 | 32 | 48 | 64)] => is_right && columns == rank - 1 && !is_narrow,
        [(columns, 4 | 8 | 16 | 32 | 48 | 64), (depth, 2 | 4 | 8)] => {
            is_right && (depth, columns) == (rank - 2, rank - 1) && moving().all(is_even)
        }
        _ => false,
    }
}

/// Whether the groups of a factor's scales and zero points fit one inside the other.
fn groups_nest(factor: &Factor<View>, depth_axis: usize) -> bool {
    let group = |array: &Option<View>| match array.as_ref().map(|array| array.axes[depth_axis]) {
        Some(Indexing::Grouped(size)) => size,
        _ => 1,
    };
    let (first, second) = (group(&factor.scales), group(&factor.zero_points));
    first.is_multiple_of(second) || second.is_multiple_of(first)
}

impl Job {
    pub fn new(left: Tensor, right: Tensor, output: Tensor) -> Self {
        let fusion = Fusion::new(output.desc.dims());
        Self { left: Factor::of(left.into()), right: Factor::of(right.into()), output, fusion }
    }

    fn depth(&self) -> usize {
        self.left.values.tensor.desc.dims()[self.output.desc.rank() - 1]
    }

    fn is_integer(&self) -> bool {
        [&self.left, &self.right]
            .iter()
            .all(|factor| factor.values.tensor.desc.data_type().is_integer() && factor.scales.is_none())
    }

    /// `before` makes some of the job's inputs.
    pub fn plan(mut self, planner: &mut Planner, mut before: Nest) -> Result<Box<dyn Plan>> {
        if self.output.desc.is_empty() {
            return Ok(Box::new(NoWork));
        }
        before.next_stage();
        let mut after = Nest::new(planner);
        let (dims, is_integer) = (self.output.desc.dims().to_vec(), self.is_integer());
        let is_streamed = |tensor: &Tensor| tensor.desc.is_plain() && tensor.desc.data_type().bits() >= 8;
        let fuses = self.fusion.operands.len() < MAX_STREAMS
            && self.fusion.operands.iter().chain([&self.output]).all(is_streamed);
        if self.depth() == 0 || !fuses {
            let desc = MemoryDesc::plain(&dims, if is_integer { DataType::S32 } else { DataType::F32 })?;
            let sums = planner.tensor_scratch(desc);
            let source = if self.depth() == 0 { View::zeros(DataType::F32)? } else { sums.clone().into() };
            let (output, fusion) = (std::mem::replace(&mut self.output, sums), std::mem::take(&mut self.fusion));
            after.add_fused(planner, &dims, output.clone().into(), source, fusion)?;
            after.zero_padding(planner, &output)?;
        }
        if self.depth() == 0 {
            return Ok(Box::new(vec![Box::new(before) as Box<dyn Plan>, Box::new(after)]));
        }
        self.regularize(planner, &mut before, is_integer)?;
        let rounds_to_bf16 = matches!(planner.attributes.fpmath, FpMath::Bf16 | FpMath::Any);
        let choice = method::choose(planner.target, self.shape(is_integer), rounds_to_bf16);
        let (shape, method) = match choice {
            Some(choice) => choice,
            // No kernel and no staging can take the ragged end of the depth, so the weights get padding.
            None => {
                self.repacked(planner, &mut before, if is_integer { Product::WordPairs } else { Product::Float })?
            }
        };
        let product: Box<dyn Plan> = Box::new(Schedule::new(planner, shape, method));
        Ok(if before.is_empty() && after.is_empty() {
            product
        } else {
            Box::new(vec![Box::new(before), product, Box::new(after)])
        })
    }

    /// Converts the factors, scales and zero points that the kernels cannot walk.
    fn regularize(&mut self, planner: &mut Planner, nest: &mut Nest, is_integer: bool) -> Result<()> {
        let rank = self.output.desc.rank();
        for (factor, depth_axis) in [(&mut self.left, rank - 1), (&mut self.right, rank - 2)] {
            let desc = factor.values.tensor.desc.clone();
            if !is_regular(&desc, depth_axis == rank - 2) || !groups_nest(factor, depth_axis) {
                let data_type = match (desc.data_type(), factor.is_quantized()) {
                    (_, true) if is_integer => DataType::S16,
                    (DataType::S4 | DataType::U4, false) => DataType::S8,
                    (own, false) if own.bits() >= 8 => own,
                    _ => DataType::F32,
                };
                Self::convert(planner, nest, factor, MemoryDesc::plain(desc.dims(), data_type)?)?;
            }
            for array in factor.tensors_mut().skip(1) {
                expand(planner, nest, array, desc.dims(), Some(depth_axis))?;
            }
        }
        Ok(())
    }

    /// Replaces a factor by a copy of what it stands for.
    fn convert(planner: &mut Planner, nest: &mut Nest, factor: &mut Factor<View>, wanted: MemoryDesc) -> Result<()> {
        *factor = Factor::of(computed(planner, nest, wanted, factor.tensors().cloned().collect(), &factor.epilogue())?);
        Ok(())
    }

    fn repacked(&mut self, planner: &mut Planner, nest: &mut Nest, product: Product) -> Result<(Shape, Method)> {
        let (data_type, pack) = (product.left_type(), product.pack());
        let wanted = packed(planner.target.isa, self.right.values.tensor.desc.dims(), data_type, pack)?;
        nest.next_stage();
        Self::convert(planner, nest, &mut self.right, wanted)?;
        let left = self.left.values.tensor.desc.dims();
        if self.left.is_quantized() {
            let wanted = MemoryDesc::plain(left, data_type)?;
            Self::convert(planner, nest, &mut self.left, wanted)?;
        }
        Ok(method::choose(planner.target, self.shape(product.is_integer()), false)
            .expect("tiles read these as they are"))
    }

    fn shape(&self, is_integer: bool) -> Shape {
        let (batch, &[rows, columns]) = self.output.desc.dims().split_last_chunk().expect("a matrix has two axes");
        let streams = std::iter::once(&self.output).chain(&self.fusion.operands);
        let shape = Shape {
            batch: batch.iter().copied().collect::<Dims>(),
            sizes: [rows, columns, self.depth()],
            left: self.left.map(|view| Matrix::new(view, [ROWS, DEPTH])),
            right: self.right.map(|view| Matrix::new(view, [DEPTH, COLUMNS])),
            streams: streams.map(|tensor| Matrix::new(&tensor.clone().into(), [ROWS, COLUMNS])).collect(),
            epilogue: self.fusion.epilogue.clone(),
            is_integer,
        };
        shape.simplified()
    }
}
