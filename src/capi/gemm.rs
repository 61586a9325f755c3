//! The BLAS-like matrix products.

use std::ffi::c_char;

use super::*;
use crate::error::Result;
use crate::invalid;
use crate::memory::DataType;
use crate::primitive::matmul::blas::{self, Offsets, Operand};

pub(super) fn input<T>(
    pointer: *const T,
    data_type: DataType,
    dims: [dnnl_dim_t; 2],
    pitch: dnnl_dim_t,
    flag: c_char,
) -> Result<Operand> {
    let is_transposed = match (flag as u8).to_ascii_uppercase() {
        b'N' => false,
        b'T' => true,
        other => return Err(invalid!("{:?} is neither 'N' nor 'T'", char::from(other))),
    };
    Operand::new(pointer, data_type, dims.map(|dim| dim as usize), pitch as usize, is_transposed)
}

/// Computes `c = alpha * a * b + beta * c` on row-major matrices: `a` is `m` by `k` and `b` is `k` by `n`.
/// A flag of 'T' instead of 'N' says that its matrix is stored transposed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_sgemm(
    transa: c_char,
    transb: c_char,
    m: dnnl_dim_t,
    n: dnnl_dim_t,
    k: dnnl_dim_t,
    alpha: f32,
    a: *const f32,
    lda: dnnl_dim_t,
    b: *const f32,
    ldb: dnnl_dim_t,
    beta: f32,
    c: *mut f32,
    ldc: dnnl_dim_t,
) -> dnnl_status_t {
    boundary(|| {
        let (left, right) =
            (input(a, DataType::F32, [m, k], lda, transa)?, input(b, DataType::F32, [k, n], ldb, transb)?);
        let output = input(c, DataType::F32, [m, n], ldc, b'N' as c_char)?;
        // SAFETY: the caller's contract.
        unsafe { blas::floats(target()?, [left, right, output], alpha, beta) }
    })
}

/// # Safety
/// As for the entry points; `co` has the values that `offsetc` says.
pub(super) unsafe fn integers(
    inputs: [(Operand, i32); 2],
    factors: [f32; 2],
    output: (*mut i32, dnnl_dim_t),
    offsetc: c_char,
    co: *const i32,
) -> Result<()> {
    let ([(left, ao), (right, bo)], [alpha, beta]) = (inputs, factors);
    let dims = [left.desc.dims()[0], right.desc.dims()[1]];
    let (count, strides) = match (offsetc as u8).to_ascii_uppercase() {
        b'F' => (1, [0, 0]),
        b'C' => (dims[0], [1, 0]),
        b'R' => (dims[1], [0, 1]),
        other => return Err(invalid!("{:?} is not 'F', 'C' or 'R'", char::from(other))),
    };
    let output = Operand::new(output.0, DataType::S32, dims, output.1 as usize, false)?;
    // SAFETY: the caller's contract.
    unsafe {
        let offsets = Offsets { inputs: [ao, bo], output: borrow_slice(co, count)?, strides };
        blas::integers(target()?, [left, right, output], alpha, beta, &offsets)
    }
}

/// Computes `c = alpha * (a - ao) * (b - bo) + beta * c + co` with exact sums, on matrices as for `dnnl_sgemm`.
/// `co` holds one value if `offsetc` is 'F', `m` of them if it is 'C' and `n` if it is 'R'.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_gemm_u8s8s32(
    transa: c_char,
    transb: c_char,
    offsetc: c_char,
    m: dnnl_dim_t,
    n: dnnl_dim_t,
    k: dnnl_dim_t,
    alpha: f32,
    a: *const u8,
    lda: dnnl_dim_t,
    ao: u8,
    b: *const i8,
    ldb: dnnl_dim_t,
    bo: i8,
    beta: f32,
    c: *mut i32,
    ldc: dnnl_dim_t,
    co: *const i32,
) -> dnnl_status_t {
    boundary(|| {
        let (left, right) =
            (input(a, DataType::U8, [m, k], lda, transa)?, input(b, DataType::S8, [k, n], ldb, transb)?);
        // SAFETY: the caller's contract.
        unsafe { integers([(left, ao.into()), (right, bo.into())], [alpha, beta], (c, ldc), offsetc, co) }
    })
}

/// As `dnnl_gemm_u8s8s32`, with a signed `a`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_gemm_s8s8s32(
    transa: c_char,
    transb: c_char,
    offsetc: c_char,
    m: dnnl_dim_t,
    n: dnnl_dim_t,
    k: dnnl_dim_t,
    alpha: f32,
    a: *const i8,
    lda: dnnl_dim_t,
    ao: i8,
    b: *const i8,
    ldb: dnnl_dim_t,
    bo: i8,
    beta: f32,
    c: *mut i32,
    ldc: dnnl_dim_t,
    co: *const i32,
) -> dnnl_status_t {
    boundary(|| {
        let (left, right) =
            (input(a, DataType::S8, [m, k], lda, transa)?, input(b, DataType::S8, [k, n], ldb, transb)?);
        // SAFETY: the caller's contract.
        unsafe { integers([(left, ao.into()), (right, bo.into())], [alpha, beta], (c, ldc), offsetc, co) }
    })
}
