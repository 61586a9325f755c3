//! The BLAS-like products. A column-major product is the row-major one of the exchanged matrices.

use std::ffi::{c_char, c_int};

use super::*;
use crate::capi::gemm::{input, integers};
use crate::capi::{dnnl_dim_t, target};
use crate::memory::DataType;
use crate::primitive::matmul::blas::{self, Operand};

/// A matrix's first element and type, its leading dimension, and its flag.
type Matrix = (*const u8, DataType, *const c_int, *const c_char);

/// # Safety
/// As for [`borrow`].
unsafe fn number(pointer: *const c_int) -> Result<dnnl_dim_t> {
    // SAFETY: the caller's contract.
    unsafe { borrow(pointer) }.map(|&value| value.into())
}

/// The factors of the row-major product.
///
/// # Safety
/// Each pointer is null or valid.
unsafe fn factors([m, n, k]: [*const c_int; 3], a: Matrix, b: Matrix) -> Result<[Operand; 2]> {
    // SAFETY: the caller's contract.
    let factor = |(first, data_type, pitch, flag): Matrix, rows, columns| unsafe {
        input(first, data_type, [number(rows)?, number(columns)?], number(pitch)?, *borrow(flag)?)
    };
    Ok([factor(b, n, k)?, factor(a, k, m)?])
}

/// # Safety
/// Each pointer is null or valid.
unsafe fn multiply_floats(
    [left, right]: [Operand; 2],
    [alpha, beta]: [*const f32; 2],
    (c, ldc): (*mut f32, *const c_int),
) -> Result<()> {
    let dims = [left.desc.dims()[0], right.desc.dims()[1]];
    // SAFETY: the caller's contract.
    unsafe {
        let output = Operand::new(c, DataType::F32, dims, number(ldc)? as usize, false)?;
        blas::floats(target()?, [left, right, output], *borrow(alpha)?, *borrow(beta)?)
    }
}

/// # Safety
/// Each pointer is null or valid.
unsafe fn multiply_integers(
    [left, right]: [Operand; 2],
    ([alpha, beta], [ao, bo]): ([*const f32; 2], [*const i8; 2]),
    (c, ldc): (*mut i32, *const c_int),
    (offsetc, co): (*const c_char, *const i32),
) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        let exchanged = match (*borrow(offsetc)? as u8).to_ascii_uppercase() {
            b'R' => b'C',
            b'C' => b'R',
            other => other,
        };
        // The core subtracts its offsets.
        let inputs = [(left, -i32::from(*borrow(bo)?)), (right, -i32::from(*borrow(ao)?))];
        integers(inputs, [*borrow(alpha)?, *borrow(beta)?], (c, number(ldc)?), exchanged as c_char, co)
    }
}

/// Computes `c = alpha * a * b + beta * c` on column-major matrices: `a` is `m` by `k` and `b` is `k` by `n`.
/// A flag of 'T' instead of 'N' says that its matrix is stored transposed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_sgemm(
    transa: *const c_char,
    transb: *const c_char,
    m: *const c_int,
    n: *const c_int,
    k: *const c_int,
    alpha: *const f32,
    a: *const f32,
    lda: *const c_int,
    b: *const f32,
    ldb: *const c_int,
    beta: *const f32,
    c: *mut f32,
    ldc: *const c_int,
) -> mkldnn_status_t {
    let (a, b) = ((a.cast(), DataType::F32, lda, transa), (b.cast(), DataType::F32, ldb, transb));
    // SAFETY: the caller's contract.
    status(|| unsafe { multiply_floats(factors([m, n, k], a, b)?, [alpha, beta], (c, ldc)) })
}

/// As `mkldnn_sgemm`, with factors in bf16.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_gemm_bf16bf16f32(
    transa: *const c_char,
    transb: *const c_char,
    m: *const c_int,
    n: *const c_int,
    k: *const c_int,
    alpha: *const f32,
    a: *const mkldnn_bfloat16_t,
    lda: *const c_int,
    b: *const mkldnn_bfloat16_t,
    ldb: *const c_int,
    beta: *const f32,
    c: *mut f32,
    ldc: *const c_int,
) -> mkldnn_status_t {
    let (a, b) = ((a.cast(), DataType::Bf16, lda, transa), (b.cast(), DataType::Bf16, ldb, transb));
    // SAFETY: the caller's contract.
    status(|| unsafe { multiply_floats(factors([m, n, k], a, b)?, [alpha, beta], (c, ldc)) })
}

/// Computes `c = alpha * (a + ao) * (b + bo) + beta * c + co` with exact sums, on matrices as for `mkldnn_sgemm`.
/// `co` holds one value if `offsetc` is 'F', `m` of them if it is 'C' and `n` if it is 'R'.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_gemm_s8u8s32(
    transa: *const c_char,
    transb: *const c_char,
    offsetc: *const c_char,
    m: *const c_int,
    n: *const c_int,
    k: *const c_int,
    alpha: *const f32,
    a: *const i8,
    lda: *const c_int,
    ao: *const i8,
    b: *const u8,
    ldb: *const c_int,
    bo: *const i8,
    beta: *const f32,
    c: *mut i32,
    ldc: *const c_int,
    co: *const i32,
) -> mkldnn_status_t {
    let (a, b) = ((a.cast(), DataType::S8, lda, transa), (b, DataType::U8, ldb, transb));
    // SAFETY: the caller's contract.
    status(|| unsafe {
        multiply_integers(factors([m, n, k], a, b)?, ([alpha, beta], [ao, bo]), (c, ldc), (offsetc, co))
    })
}

/// As `mkldnn_gemm_s8u8s32`, with a signed `b`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_gemm_s8s8s32(
    transa: *const c_char,
    transb: *const c_char,
    offsetc: *const c_char,
    m: *const c_int,
    n: *const c_int,
    k: *const c_int,
    alpha: *const f32,
    a: *const i8,
    lda: *const c_int,
    ao: *const i8,
    b: *const i8,
    ldb: *const c_int,
    bo: *const i8,
    beta: *const f32,
    c: *mut i32,
    ldc: *const c_int,
    co: *const i32,
) -> mkldnn_status_t {
    let (a, b) = ((a.cast(), DataType::S8, lda, transa), (b.cast(), DataType::S8, ldb, transb));
    // SAFETY: the caller's contract.
    status(|| unsafe {
        multiply_integers(factors([m, n, k], a, b)?, ([alpha, beta], [ao, bo]), (c, ldc), (offsetc, co))
    })
}
