//! Turns bias, scales, zero points and post-ops into an epilogue and the tensors that it reads.

use super::reorder::Reorder;
use super::{Feature, Planner, Slot};
use crate::error::Result;
use crate::kernel::epilogue::{Epilogue, Step};
use crate::memory::{
    Argument, Attributes, BinaryAlgorithm, DataType, Dims, Format, MAX_POST_OPS, MemoryDesc, PostOp, Quantization,
    RUNTIME,
};
use crate::{ensure, ensure_served};
use std::ops::Range;

/// In one kernel: two for each post-op, and room for a primitive's own.
pub const MOST_TENSORS: usize = 2 * MAX_POST_OPS + 16;

/// Where a tensor is found at execution, and how to walk it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tensor {
    pub slot: Slot,
    pub desc: MemoryDesc,
}

impl Tensor {
    /// The element at `offset` from the first.
    #[inline]
    pub fn at(&self, run: &super::Execution, offset: usize) -> *mut u8 {
        run.pointer(self.slot).wrapping_add(self.desc.data_type().bytes(offset))
    }
}

impl Planner<'_> {
    /// As [`Self::input`], keeping the descriptor.
    pub fn tensor_input(&mut self, argument: Argument, desc: &MemoryDesc) -> Tensor {
        Tensor { slot: self.input(argument, desc), desc: desc.clone() }
    }

    /// As [`Self::output`], keeping the descriptor.
    pub fn tensor_output(&mut self, argument: Argument, desc: &MemoryDesc) -> Tensor {
        Tensor { slot: self.output(argument, desc), desc: desc.clone() }
    }

    /// As [`Self::scratch`], with room for `desc`.
    pub fn tensor_scratch(&mut self, desc: MemoryDesc) -> Tensor {
        Tensor { slot: self.scratch(desc.size()), desc }
    }

    /// An input whose elements kernels can address: itself, or a copy of a 4-bit one that a prelude makes in f32.
    fn in_whole_bytes(&mut self, input: Tensor) -> Result<Tensor> {
        let desc = &input.desc;
        if desc.data_type().bits() != 4 || desc.has_runtime_values() {
            return Ok(input);
        }
        let wide = self.tensor_scratch(desc.like(desc)?.with_type(DataType::F32));
        let arguments = [(Argument::SOURCE, input.slot), (Argument::DESTINATION, wide.slot)];
        let reorder = Reorder { source: input.desc, destination: wide.desc.clone() };
        let widening = self.invoke(reorder, &Attributes::default(), &arguments)?;
        self.prelude(widening);
        Ok(wide)
    }
}

/// An epilogue under construction. Each operand has the result's rank, and one element where it is broadcast.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fusion {
    pub epilogue: Epilogue,
    pub operands: Vec<Tensor>,
    dims: Dims,
}

/// `dims` along the axes in `mask`, and 1 elsewhere.
pub fn masked_dims(dims: &[usize], mask: u32) -> Dims {
    dims.iter().enumerate().map(|(axis, &extent)| if mask >> axis & 1 == 1 { extent } else { 1 }).collect()
}

impl Fusion {
    /// An empty epilogue for a result of these dimensions.
    pub fn new(dims: &[usize]) -> Self {
        Self { dims: dims.iter().copied().collect(), ..Self::default() }
    }

    /// The source's scale, dropout, the post-ops and the destination's scales, as softmax and normalisations take them.
    pub fn of_result(planner: &mut Planner, destination: &Tensor) -> Result<Self> {
        let mut fusion = Self::new(destination.desc.dims());
        fusion.scale_whole(planner, Argument::SOURCE, None)?;
        fusion.dropout(planner, destination)?;
        fusion.post_ops(planner, destination)?;
        fusion.quantize(planner)?;
        Ok(fusion)
    }

    /// Adds an operand and returns its number.
    pub fn operand(&mut self, slot: Slot, desc: MemoryDesc) -> Result<usize> {
        let fits = |(&own, &full): (&usize, &usize)| own == 1 || own == full || own == RUNTIME || full == RUNTIME;
        let broadcasts = desc.rank() == self.dims.len() && desc.dims().iter().zip(&self.dims).all(fits);
        ensure!(broadcasts, "an operand of {:?} does not broadcast to {:?}", desc.dims(), self.dims);
        ensure_served!(desc.data_type().bits() <= 32, "an operand of type {:?}", desc.data_type());
        self.operands.push(Tensor { slot, desc });
        Ok(self.operands.len() - 1)
    }

    /// Adds `result = algorithm(result, tensor)`, unless the tensor is absent.
    pub fn combine(&mut self, algorithm: BinaryAlgorithm, slot: Slot, desc: MemoryDesc) -> Result<()> {
        if slot.is_present() {
            let operand = self.operand(slot, desc)?;
            self.epilogue.0.push(Step::Binary(algorithm, operand));
        }
        Ok(())
    }

    /// As [`Self::combine`], with a row-major array that varies along the result's axes in `mask`.
    pub fn combine_array(
        &mut self,
        algorithm: BinaryAlgorithm,
        slot: Slot,
        data_type: DataType,
        mask: u32,
    ) -> Result<()> {
        self.combine(algorithm, slot, MemoryDesc::plain(&masked_dims(&self.dims, mask), data_type)?)
    }

    fn combine_quantization(
        &mut self,
        planner: &mut Planner,
        algorithm: BinaryAlgorithm,
        slot: Slot,
        shape: Option<&Quantization>,
    ) -> Result<()> {
        let Some(shape) = shape else { return Ok(()) };
        ensure_served!(shape.groups.iter().all(|&group| group == 1), "scales or zero points in groups");
        let desc = MemoryDesc::plain(&masked_dims(&self.dims, shape.mask), shape.data_type)?;
        let Tensor { slot, desc } = planner.in_whole_bytes(Tensor { slot, desc })?;
        self.combine(algorithm, slot, desc)
    }

    /// Multiplies by the scales of `of`, if it has any; their mask counts the result's axes.
    pub fn scale(&mut self, planner: &mut Planner, of: Argument) -> Result<()> {
        let (slot, attributes) = (planner.scales(of, &self.dims)?, planner.attributes);
        self.combine_quantization(planner, BinaryAlgorithm::Multiply, slot, attributes.scales(of))
    }

    /// Multiplies an operand, or else the result, by the one scale of `of`, if it has one.
    pub fn scale_whole(&mut self, planner: &mut Planner, of: Argument, operand: Option<usize>) -> Result<()> {
        let Some(shape) = planner.attributes.scales(of) else { return Ok(()) };
        ensure_served!(shape.mask == 0, "argument {} takes one scale only", of.0);
        let desc = MemoryDesc::plain(&masked_dims(&self.dims, 0), shape.data_type)?;
        let scale = self.operand(planner.scales(of, &self.dims)?, desc)?;
        let on_result = Step::Binary(BinaryAlgorithm::Multiply, scale);
        self.epilogue.0.push(operand.map_or(on_result, |operand| Step::ScaleOperand { operand, scale }));
        Ok(())
    }

    /// Divides by the destination's scales and adds its zero points, as the last steps.
    pub fn quantize(&mut self, planner: &mut Planner) -> Result<()> {
        self.quantize_as(planner, Argument::DESTINATION)
    }

    /// As [`Self::quantize`], with the scales and zero points of `of`.
    pub fn quantize_as(&mut self, planner: &mut Planner, of: Argument) -> Result<()> {
        let attributes = planner.attributes;
        let (scales, zero_points) = (planner.scales(of, &self.dims)?, planner.zero_points(of, &self.dims)?);
        self.combine_quantization(planner, BinaryAlgorithm::Divide, scales, attributes.scales(of))?;
        if let Some(step) = self.epilogue.0.last_mut().filter(|_| scales.is_present()) {
            *step = Step::Unscale(self.operands.len() - 1);
        }
        self.combine_quantization(planner, BinaryAlgorithm::Add, zero_points, attributes.zero_points(of))
    }

    /// Accepts and adds all post-ops. `destination` is what a sum reads.
    pub fn post_ops(&mut self, planner: &mut Planner, destination: &Tensor) -> Result<()> {
        self.some_post_ops(planner, destination, 0..planner.attributes.post_ops.len())
    }

    /// As [`Self::post_ops`], for those at `indices` in the chain.
    pub fn some_post_ops(&mut self, planner: &mut Planner, destination: &Tensor, indices: Range<usize>) -> Result<()> {
        planner.accept(Feature::POST_OPS);
        for index in indices {
            let mut post_op = planner.attributes.post_ops[index].clone();
            let step = self.step(planner, destination, index, &mut post_op)?;
            self.epilogue.0.push(step);
            planner.reported_attributes().post_ops[index] = post_op;
        }
        Ok(())
    }

    /// Declares a post-op's tensors, and resolves `any` in them.
    fn step(
        &mut self,
        planner: &mut Planner,
        destination: &Tensor,
        index: usize,
        post_op: &mut PostOp,
    ) -> Result<Step> {
        let mut input = |fusion: &mut Self, of: Argument, desc: &mut MemoryDesc| {
            if desc.is_any() {
                let is_whole = desc.dims() == destination.desc.dims();
                *desc = desc.like(if is_whole { &destination.desc } else { &MemoryDesc::ZERO })?;
            }
            // The planner would refuse these too, but only after the plan has computed with their strides.
            let is_known = !desc.has_runtime_values() || planner.accepts(Feature::RuntimeShapes);
            ensure_served!(is_known && !matches!(desc.format(), Format::Sparse(_)), "an operand of {desc:?}");
            let given = planner.tensor_input(Argument::post_op(index, of), desc);
            let Tensor { slot, desc } = planner.in_whole_bytes(given)?;
            fusion.operand(slot, desc)
        };
        Ok(match post_op {
            PostOp::Eltwise(function) => Step::Eltwise(*function),
            PostOp::Binary { operand, condition: Some(condition), algorithm: BinaryAlgorithm::Select } => {
                Step::Select {
                    other: input(self, Argument::SOURCE_1, operand)?,
                    condition: input(self, Argument::SOURCE_2, condition)?,
                }
            }
            PostOp::Binary { algorithm, operand, .. } => {
                Step::Binary(*algorithm, input(self, Argument::SOURCE_1, operand)?)
            }
            &mut PostOp::Sum { scale, zero_point, data_type } => {
                let stored = destination.desc.data_type();
                let data_type = if data_type == DataType::Undefined { stored } else { data_type };
                ensure_served!(data_type.bits() == stored.bits(), "a sum cannot read {stored:?} as {data_type:?}");
                Step::Sum {
                    operand: self.operand(destination.slot, destination.desc.with_type(data_type))?,
                    scale,
                    zero_point,
                }
            }
            &mut PostOp::Prelu { mask } => {
                let (argument, shape) =
                    (Argument::post_op(index, Argument::WEIGHTS), Quantization::new(mask, DataType::F32));
                let slot = planner.quantization(Feature::PreluPostOp, argument, Some(&shape), &self.dims)?;
                Step::Prelu(
                    self.operand(slot, MemoryDesc::channels_last(&masked_dims(&self.dims, mask), DataType::F32)?)?,
                )
            }
            PostOp::Depthwise { .. } => {
                return Err(crate::error::Error::Unimplemented("a depthwise post-op here".into()));
            }
        })
    }
}
