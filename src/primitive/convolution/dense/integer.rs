//! Chooses, at each execution, the fastest product of 8-bit integers that is exact for the data at hand.
//!
//! Products of bytes take an unsigned image. A signed one is raised by 128; that shift and the zero point are put in
//! the padding, and their own correlation is subtracted from every sum. Without VNNI those products also saturate,
//! unless the image or the weights keep to seven bits. Products of 16-bit words take whatever is left.

use std::arch::x86_64::{__m128i, _mm_add_epi8, _mm_loadu_si128, _mm_max_epu8, _mm_set1_epi8};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::plan::plan as plan_with;
use super::weights;
use crate::error::Result;
use crate::kernel::epilogue::Step;
use crate::kernel::gemm::Product;
use crate::memory::{BinaryAlgorithm, DataType, MemoryDesc};
use crate::primitive::conversion::Conversions;
use crate::primitive::convolution::{Correlation, Pass, Shape};
use crate::primitive::fusion::Tensor;
use crate::primitive::geometry::Axis;
use crate::primitive::{Execution, Operation, Plan, Planner, Slot};
use crate::runtime::{Isa, Target, parallel, share};

/// `T` is a plan, and then an operation.
struct Alternatives<T> {
    facts: Facts,
    bytes: T,
    words: Option<T>,
    /// Correlates [`Facts::shifts`] with the weights.
    correction: Option<T>,
}

#[derive(Clone)]
struct Facts {
    target: Target,
    conversions: Conversions,
    input: Tensor,
    weights: Tensor,
    zero_point: Option<Tensor>,
    /// An image under one window, in scratch memory, that is the shift throughout.
    shifts: Option<Tensor>,
}

pub fn plan(mut job: Correlation, planner: &mut Planner) -> Result<Box<dyn Plan>> {
    let (target, (inputs, outputs)) = (planner.target, job.channels());
    let is_shifted = job.input.desc.data_type() == DataType::S8 || job.zero_points.is_some();
    let has_vnni = target.isa >= Isa::Avx512Vnni;
    let is_one_s32 = |tensor: &Tensor| tensor.desc.elements() == 1 && tensor.desc.data_type() == DataType::S32;
    let taps_differ = job.pass == Pass::Scatter && job.shape.axes.iter().any(|axis| axis.stride > 1);
    if !job.zero_points.iter().all(is_one_s32) || is_shifted && taps_differ || job.input.desc.is_empty() {
        return plan_with(job, Product::WordQuads, Slot::ABSENT, planner);
    }
    if has_vnni && !is_shifted {
        return plan_with(job, Product::ByteQuads, Slot::ABSENT, planner);
    }
    let mut conversions = Conversions::default();
    weights::make_vectors(planner, &mut conversions, &mut job.weights, Product::ByteQuads)?;
    let needs_words = !has_vnni || job.zero_points.is_some();
    let words = needs_words.then(|| plan_with(job.clone(), Product::WordQuads, Slot::ABSENT, planner)).transpose()?;
    let (input, weights, zero_point) = (job.input.clone(), job.weights.clone(), job.zero_points.take());

    let (mut shifts, mut correction) = (None, None);
    if is_shifted {
        let (groups, [depth, height, width]) = (job.shape.groups, job.shape.axes.map(|axis| axis.kernel));
        let mut scratch = |dims: [usize; 5], data_type| {
            MemoryDesc::channels_last(&dims, data_type).map(|desc| planner.tensor_scratch(desc))
        };
        let input = scratch([1, groups * inputs, depth, height, width], DataType::U8)?;
        let output = scratch([1, groups * outputs, 1, 1, 1], DataType::S32)?;
        job.fusion.epilogue.0.insert(0, Step::Binary(BinaryAlgorithm::Subtract, job.fusion.operands.len()));
        job.fusion.operands.push(output.clone());
        let axes = [depth, height, width].map(|kernel| Axis { input: kernel, kernel, ..Axis::UNIT });
        let shape = Shape { batch: 1, groups, in_channels: inputs, out_channels: outputs, axes };
        shifts = Some(input.clone());
        let sums = Correlation { shape, input, weights: weights.clone(), output, ..Correlation::default() };
        correction = Some(plan_with(sums, Product::ByteQuads, Slot::ABSENT, planner)?);
    }
    let padding = shifts.as_ref().map_or(Slot::ABSENT, |shifts| shifts.slot);
    let bytes = plan_with(job, Product::ByteQuads, padding, planner)?;
    let facts = Facts { target, conversions, input, weights, zero_point, shifts };
    Ok(Box::new(Alternatives { facts, bytes, words, correction }))
}

impl Plan for Alternatives<Box<dyn Plan>> {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let build = |plan: &Option<Box<dyn Plan>>| plan.as_ref().map(|plan| plan.build()).transpose();
        let (bytes, words, correction) = (self.bytes.build()?, build(&self.words)?, build(&self.correction)?);
        Ok(Box::new(Alternatives { facts: self.facts.clone(), bytes, words, correction }))
    }
}

impl Operation for Alternatives<Box<dyn Operation>> {
    fn execute(&self, run: &Execution) -> Result<()> {
        self.facts.conversions.around(run, || {
            let shift = self.facts.exact_shift(run);
            if let (None, Some(words)) = (shift, &self.words) {
                return words.execute(run);
            }
            if let (Some(shift), Some(shifts), Some(correction)) = (shift, &self.facts.shifts, &self.correction) {
                // SAFETY: scratch memory that was sized from this descriptor.
                unsafe { run.pointer(shifts.slot).write_bytes(shift, shifts.desc.size()) };
                correction.execute(run)?;
            }
            self.bytes.execute(run)
        })
    }
}

impl Facts {
    /// The byte that stands for zero, if products of bytes will be exact.
    fn exact_shift(&self, run: &Execution) -> Option<u8> {
        let is_signed = self.input.desc.data_type() == DataType::S8;
        // SAFETY: the planner was told of one s32.
        let read = |tensor: &Tensor| unsafe { run.pointer(tensor.slot).cast::<i32>().read_unaligned() };
        let shift =
            u8::try_from(i64::from(self.zero_point.as_ref().map_or(0, read)) + 128 * i64::from(is_signed)).ok()?;
        // Two products fit 16 bits if the image is at most 128, or if the weights are within 64 of zero.
        let small_image = || !is_signed && shift <= 128 && self.stays_within_128(run, &self.input, 0);
        let small_weights = || self.stays_within_128(run, &self.weights, 64);
        let is_exact = match self.input.desc.size() < self.weights.desc.size() {
            _ if self.target.isa >= Isa::Avx512Vnni => true,
            true => small_image() || small_weights(),
            false => small_weights() || small_image(),
        };
        is_exact.then_some(shift)
    }

    /// Whether every byte of a tensor without gaps, plus `offset`, is at most 128.
    fn stays_within_128(&self, run: &Execution, tensor: &Tensor, offset: u8) -> bool {
        /// Data that uses all eight bits is mostly found out in its first piece.
        const PIECE: usize = 1024;
        if !tensor.desc.is_dense() {
            return false;
        }
        // SAFETY: a dense input, which nobody writes while it is in use.
        let bytes = unsafe { std::slice::from_raw_parts(run.pointer(tensor.slot), tensor.desc.padded_elements()) };
        let (parts, holds) = (self.target.threads_for(bytes.len() as f64 / 16.0), AtomicBool::new(true));
        parallel(parts, |part| {
            if !bytes[share(bytes.len(), parts, part)].chunks(PIECE).all(|piece| largest(piece, offset) <= 128) {
                holds.store(false, Relaxed);
            }
        });
        holds.into_inner()
    }
}

fn largest(bytes: &[u8], offset: u8) -> u8 {
    let (vectors, rest) = bytes.as_chunks::<16>();
    // SAFETY: every x86-64 processor has SSE2, and each load reads one array.
    let lanes = unsafe {
        let (offset, mut largest) = (_mm_set1_epi8(offset as i8), _mm_set1_epi8(0));
        for vector in vectors {
            largest = _mm_max_epu8(largest, _mm_add_epi8(_mm_loadu_si128(vector.as_ptr().cast()), offset));
        }
        std::mem::transmute::<__m128i, [u8; 16]>(largest)
    };
    rest.iter().map(|byte| byte.wrapping_add(offset)).chain(lanes).max().unwrap_or(0)
}
