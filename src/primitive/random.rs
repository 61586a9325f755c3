//! Dropout and stochastic rounding. A prelude draws the random numbers, and the epilogue reads them as it does any
//! operand. An element's number follows from its row-major position, whatever the layout and the threads.

use super::fusion::{Fusion, Tensor, masked_dims};
use super::nest::{map, resolved};
use super::{Execution, Feature, Operation, Plan, Planner, Slot};
use crate::error::Result;
use crate::kernel::epilogue::Step;
use crate::kernel::noise::{Noise, Stream};
use crate::memory::{Argument, BinaryAlgorithm, DataType, MemoryDesc, Rounding};
use crate::runtime::{Isa, parallel, share};
use crate::{ensure, ensure_served};

/// Vector instructions for a vector of random words, roughly.
const INSTRUCTIONS: usize = 60;

impl Fusion {
    /// Adds the dropout attribute, if it is set. It belongs just before the post-ops.
    pub fn dropout(&mut self, planner: &mut Planner, destination: &Tensor) -> Result<()> {
        let Some(dropout) = planner.attributes.dropout.as_deref() else { return Ok(()) };
        planner.accept([Feature::Dropout]);
        let (dims, mask) = (destination.desc.dims(), resolved(&dropout.mask, &destination.desc)?);
        ensure!(mask.is_zero() || mask.dims() == dims, "the dropout mask is {:?} instead of {dims:?}", mask.dims());
        planner.reported_attributes().dropout.iter_mut().for_each(|reported| reported.mask = mask.clone());
        let mut input = |argument, data_type| -> Result<Slot> {
            let on_host = dropout.use_host_scalars.then(|| MemoryDesc::host_scalar(data_type));
            Ok(planner.input(argument, &on_host.unwrap_or_else(|| MemoryDesc::plain(&[1], data_type))?))
        };
        let probability = input(Argument::DROPOUT_PROBABILITY, DataType::F32)?;
        let seed = input(Argument::DROPOUT_SEED, dropout.seed_type)?;
        let offset = if dropout.use_offset { input(Argument::DROPOUT_OFFSET, DataType::S64)? } else { Slot::ABSENT };
        let (draw, kept) = Draw::new(planner, &destination.desc, DataType::U8, seed)?;
        let factor = planner.scratch(size_of::<f32>());
        planner.prelude(Box::new(Draw { offset, probability, factor, ..draw }));
        if !mask.is_zero() {
            let mask = planner.tensor_output(Argument::DROPOUT_MASK, &mask);
            let copy = map(planner, mask, kept.clone().into(), Self::new(dims))?;
            planner.prelude(copy);
        }
        self.combine(BinaryAlgorithm::Multiply, factor, MemoryDesc::plain(&masked_dims(dims, 0), DataType::F32)?)?;
        let kept = self.operand(kept.slot, kept.desc)?;
        self.epilogue.0.push(Step::Keep(kept));
        Ok(())
    }

    /// Adds stochastic rounding, if the attributes ask it for `of`, which is `output`. It belongs last.
    pub fn round(&mut self, planner: &mut Planner, of: Argument, output: &Tensor) -> Result<()> {
        use DataType::*;
        planner.accept([Feature::StochasticRounding(of)]);
        let to = output.desc.data_type();
        if planner.attributes.rounding(of) != Rounding::Stochastic || to == F32 {
            return Ok(());
        }
        ensure_served!(matches!(to, Bf16 | F16 | F8E5M2 | F8E4M3), "stochastic rounding to {to:?}");
        let seed = planner.input(Argument::ROUNDING_SEED, &MemoryDesc::plain(&[1], S32)?);
        let (draw, noise) = Draw::new(planner, &output.desc, S16, seed)?;
        let stream = if to.bits() == 8 { Stream::Repeating } else { Stream::Independent };
        planner.prelude(Box::new(Draw { stream, ..draw }));
        let noise = self.operand(noise.slot, noise.desc)?;
        self.epilogue.0.push(Step::Dither { noise, to });
        Ok(())
    }
}

/// Fills scratch memory with random words or, given a probability, with a byte for each element that survives.
#[derive(Clone)]
struct Draw {
    isa: Isa,
    blocks: usize,
    parts: usize,
    output: Slot,
    seed: Slot,
    offset: Slot,
    /// For an offset of zero.
    stream: Stream,
    probability: Slot,
    /// Receives what the survivors are multiplied by.
    factor: Slot,
}

impl Draw {
    /// Returns also what it writes: `like`'s shape in `U8` for a mask, or in `S16` for halves of words.
    fn new(planner: &mut Planner, like: &MemoryDesc, data_type: DataType, seed: Slot) -> Result<(Self, Tensor)> {
        ensure_served!(!like.has_runtime_values(), "random numbers for a shape that arrives at execution");
        let (isa, each_word) = (planner.target.isa, data_type.size());
        let blocks = like.elements().div_ceil(each_word * Noise::BLOCK);
        let parts = planner.target.threads_for((blocks * (Noise::BLOCK / isa.lanes() * INSTRUCTIONS / 2)) as f64);
        let output = planner.scratch(data_type.bytes(blocks * Noise::BLOCK * each_word));
        let [offset, probability, factor] = [Slot::ABSENT; 3];
        let draw = Self { isa, blocks, parts, output, seed, offset, stream: Stream::Repeating, probability, factor };
        Ok((draw, Tensor { slot: output, desc: MemoryDesc::plain(like.dims(), data_type)? }))
    }
}

/// The kernels for an offset of zero and for any other.
struct Drawing(Draw, [Noise; 2]);

impl Plan for Draw {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let kernel = |stream| Noise::new(self.isa, stream, self.probability.is_present());
        let other = if self.offset.is_present() { Stream::Independent } else { self.stream };
        Ok(Box::new(Drawing(self.clone(), [kernel(self.stream)?, kernel(other)?])))
    }
}

/// The bits of a tensor of one element, or zero if it is absent.
fn bits(run: &Execution, slot: Slot) -> u64 {
    let mut bits = 0_u64;
    if slot.is_present() {
        // SAFETY: the tensor has an element, and no type is longer than eight bytes.
        unsafe { run.pointer(slot).copy_to((&raw mut bits).cast(), run.desc(slot).data_type().size()) };
    }
    bits
}

impl Operation for Drawing {
    fn execute(&self, run: &Execution) -> Result<()> {
        let Self(draw, kernels) = self;
        let (seed, offset) = (bits(run, draw.seed), bits(run, draw.offset));
        let probability = f32::from_bits(bits(run, draw.probability) as u32);
        ensure!((0.0..=1.0).contains(&probability), "the dropout probability {probability} is not within 0 to 1");
        let mut block_bytes = size_of::<u32>() * Noise::BLOCK;
        if draw.factor.is_present() {
            // SAFETY: the slot is aligned scratch memory for this number.
            unsafe { run.pointer(draw.factor).cast::<f32>().write((1.0 - probability).recip()) };
            block_bytes = Noise::BLOCK;
        }
        let threshold = (f64::from(u32::MAX) * f64::from(probability)) as u32;
        parallel(draw.parts, |part| {
            for block in share(draw.blocks, draw.parts, part) {
                let output = run.pointer(draw.output).wrapping_add(block * block_bytes);
                // SAFETY: the scratch memory holds whole blocks, and no other part has this one.
                unsafe { kernels[usize::from(offset != 0)].run(output, block, seed, offset, threshold) };
            }
        });
        Ok(())
    }
}
