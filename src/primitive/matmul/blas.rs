//! The BLAS-like products: `output = alpha * left * right + beta * output`, on row-major matrices.

use super::Matmul;
use crate::ensure;
use crate::error::Result;
use crate::memory::{Argument, Attributes, DataType, FpMath, MemoryDesc, PostOp, Quantization};
use crate::primitive::{Descriptor, Given, Primitive};
use crate::runtime::{Buffer, Target, parallel, share};

/// A matrix that the caller owns.
pub struct Operand {
    pub desc: MemoryDesc,
    pub pointer: *mut u8,
}

/// `pitch` counts elements between rows or, if the matrix is stored transposed, between columns.
pub fn matrix(data_type: DataType, dims: [usize; 2], pitch: usize, is_transposed: bool) -> Result<MemoryDesc> {
    let (length, strides) = if is_transposed { (dims[0], [1, pitch]) } else { (dims[1], [pitch, 1]) };
    ensure!(pitch >= length.max(1), "a leading dimension of {pitch} is less than a line of {length}");
    let desc = MemoryDesc::with_strides(&dims, data_type, Some(&strides))?;
    ensure!(!desc.has_runtime_values(), "a dimension is negative");
    Ok(desc)
}

impl Operand {
    /// See [`matrix`].
    pub fn new<T>(
        pointer: *const T,
        data_type: DataType,
        dims: [usize; 2],
        pitch: usize,
        is_transposed: bool,
    ) -> Result<Self> {
        Ok(Self { desc: matrix(data_type, dims, pitch, is_transposed)?, pointer: pointer.cast_mut().cast() })
    }

    fn scalar<T>(value: &T, data_type: DataType) -> Result<Self> {
        Self::new(value, data_type, [1, 1], 1, false)
    }
}

/// # Safety
/// Each operand is null or valid, and nothing else uses the output.
unsafe fn multiply(
    target: Target,
    [left, right, output]: [&Operand; 3],
    mut attributes: Attributes,
    more: &[(Argument, Operand)],
) -> Result<()> {
    attributes.fpmath = FpMath::Strict;
    let [source, weights, destination] = [left, right, output].map(|operand| operand.desc.clone());
    let problem = Matmul { source, weights, bias: MemoryDesc::ZERO, destination };
    let primitive = Primitive::new(Descriptor::new(&problem, &attributes, target)?)?;
    let own = [(Argument::SOURCE, left), (Argument::WEIGHTS, right), (Argument::DESTINATION, output)];
    let find = |wanted| {
        let (_, operand) =
            own.into_iter().chain(more.iter().map(|(of, operand)| (*of, operand))).find(|each| each.0 == wanted)?;
        Some(Given::new(&operand.desc, operand.pointer))
    };
    // SAFETY: the caller's contract.
    unsafe { primitive.execute(find) }
}

/// As in BLAS, the inputs are not read if `alpha` is zero, nor the output if `beta` is.
///
/// # Safety
/// Each operand is null or valid, and nothing else uses the output.
pub unsafe fn floats(target: Target, [mut left, mut right, output]: [Operand; 3], alpha: f32, beta: f32) -> Result<()> {
    let mut attributes = Attributes::default();
    if alpha == 0.0 {
        left.desc = MemoryDesc::plain(&[left.desc.dims()[0], 0], DataType::F32)?;
        right.desc = MemoryDesc::plain(&[0, right.desc.dims()[1]], DataType::F32)?;
    } else if alpha != 1.0 {
        attributes.scales.set(Argument::WEIGHTS, Quantization::new(0, DataType::F32));
    }
    if beta != 0.0 {
        attributes.post_ops.push(PostOp::sum(beta));
    }
    let scale = (Argument::scales(Argument::WEIGHTS), Operand::scalar(&alpha, DataType::F32)?);
    // SAFETY: the caller's contract.
    unsafe { multiply(target, [&left, &right, &output], attributes, &[scale]) }
}

/// What an integer product subtracts from its inputs and adds to its output.
pub struct Offsets<'a> {
    pub inputs: [i32; 2],
    pub output: &'a [i32],
    /// Places in `output` from row to row and from column to column.
    pub strides: [usize; 2],
}

/// # Safety
/// As for [`floats`].
pub unsafe fn integers(
    target: Target,
    [left, right, output]: [Operand; 3],
    alpha: f32,
    beta: f32,
    offsets: &Offsets,
) -> Result<()> {
    let &[rows, columns] = output.desc.dims().first_chunk().expect("a matrix");
    ensure!(!output.pointer.is_null() || output.desc.is_empty(), "the output is null");
    let (mut attributes, mut zero_points) = (Attributes::default(), Vec::new());
    for (of, offset) in
        [Argument::SOURCE, Argument::WEIGHTS].into_iter().zip(&offsets.inputs).filter(|pair| *pair.1 != 0)
    {
        attributes.zero_points.set(of, Quantization::new(0, DataType::S32));
        zero_points.push((Argument::zero_points(of), Operand::scalar(offset, DataType::S32)?));
    }
    // With `beta`, the output is still to be read when the sums are there.
    let room = (beta != 0.0).then(|| Buffer::new(4 * output.desc.elements())).transpose()?;
    let apart = room
        .as_ref()
        .map(|room| Operand::new(room.pointer(), DataType::S32, [rows, columns], columns.max(1), false))
        .transpose()?;
    let sums = apart.as_ref().unwrap_or(&output);
    // SAFETY: the caller's contract.
    unsafe { multiply(target, [&left, &right, sums], attributes, &zero_points) }?;
    if alpha == 1.0 && beta == 0.0 && offsets.output.iter().all(|&offset| offset == 0) {
        return Ok(());
    }
    // An epilogue works in f32, which does not hold every s32.
    let matrices = [sums, &output];
    // SAFETY: the caller's contract.
    unsafe {
        match (alpha, beta) {
            (1.0, 0.0) => combine(target, matrices, offsets, |sum, _, offset| sum.wrapping_add(offset)),
            (1.0, 1.0) => {
                combine(target, matrices, offsets, |sum, before, offset| sum.wrapping_add(before).wrapping_add(offset))
            }
            _ => combine(target, matrices, offsets, |sum, before, offset| {
                let exact = f64::from(alpha) * f64::from(sum) + f64::from(beta) * f64::from(before) + f64::from(offset);
                exact.round_ties_even() as i32
            }),
        }
    }
    Ok(())
}

/// Replaces each element of the second s32 matrix by a function of the first's, its own and its offset.
///
/// # Safety
/// Both are valid, and nothing else uses them.
unsafe fn combine(
    target: Target,
    matrices: [&Operand; 2],
    offsets: &Offsets,
    function: impl Fn(i32, i32, i32) -> i32 + Sync,
) {
    let (dims, starts) =
        (matrices[0].desc.dims(), matrices.map(|matrix| (matrix.pointer as usize, matrix.desc.strides()[0])));
    let parts = target.threads_for((dims[0] * dims[1]) as f64);
    parallel(parts, |part| {
        for row in share(dims[0], parts, part).filter(|_| dims[1] > 0) {
            let [sums, output] = starts.map(|(start, pitch)| (start as *mut i32).wrapping_add(row * pitch));
            // SAFETY: both matrices have this element, and no other part has this row.
            let update = |(column, &offset): (usize, &i32)| unsafe {
                let (sum, before) = (sums.add(column).read_unaligned(), output.add(column).read_unaligned());
                output.add(column).write_unaligned(function(sum, before, offset));
            };
            match (&offsets.output[row * offsets.strides[0]..], offsets.strides[1]) {
                (own, 0) => std::iter::repeat_n(&own[0], dims[1]).enumerate().for_each(update),
                (own, _) => own.iter().enumerate().for_each(update),
            }
        }
    });
}
