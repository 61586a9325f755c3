//! The micro-kernel API: single-threaded products of small matrices, for callers who run their own loops.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};

use super::*;
use crate::error::Result;
use crate::kernel::gemm::Tap;
use crate::memory::{DataType, MemoryDesc};
use crate::primitive::matmul::blas::matrix;
pub use crate::primitive::matmul::micro_kernel::Transform;
use crate::primitive::matmul::micro_kernel::{MicroKernel, Operand, Settings, right_pack};
use crate::runtime::Isa;
use crate::{ensure, ensure_served, invalid};

pub struct Brgemm {
    settings: Settings,
    isa: Isa,
    kernel: Option<MicroKernel>,
}

pub struct UkernelParameters {
    post_ops: *const *const c_void,
    scales: [*const c_void; 3],
}

fn rows(dims: [dnnl_dim_t; 2], pitch: dnnl_dim_t, data_type: dnnl_data_type_t) -> Result<MemoryDesc> {
    matrix(data_type.try_into()?, dims.map(|dim| dim as usize), pitch as usize, false)
}

/// Creates a holder for the tensors that a micro-kernel's scales and post-ops read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ukernel_attr_params_create(attr_params: *mut *mut UkernelParameters) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { create(attr_params, || Ok(UkernelParameters { post_ops: null(), scales: [null(); 3] })) }
}

unsafe fn set_parameter(parameters: *mut UkernelParameters, set: impl FnOnce(&mut UkernelParameters)) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe { borrow_mut(parameters) }.map(set))
}

/// Sets the operands of the binary post-ops, in order. The array is not copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ukernel_attr_params_set_post_ops_args(
    attr_params: *mut UkernelParameters,
    post_ops_args: *mut *const c_void,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { set_parameter(attr_params, |parameters| parameters.post_ops = post_ops_args) }
}

/// Sets the f32 scales of A.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ukernel_attr_params_set_A_scales(
    attr_params: *mut UkernelParameters,
    a_scales: *const c_void,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { set_parameter(attr_params, |parameters| parameters.scales[0] = a_scales) }
}

/// Sets the f32 scales of B.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ukernel_attr_params_set_B_scales(
    attr_params: *mut UkernelParameters,
    b_scales: *const c_void,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { set_parameter(attr_params, |parameters| parameters.scales[1] = b_scales) }
}

/// Sets the f32 scales of D.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ukernel_attr_params_set_D_scales(
    attr_params: *mut UkernelParameters,
    d_scales: *const c_void,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { set_parameter(attr_params, |parameters| parameters.scales[2] = d_scales) }
}

/// Destroys a holder of tensors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ukernel_attr_params_destroy(attr_params: *mut UkernelParameters) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { destroy(attr_params) }
}

/// Creates a micro-kernel that sums `batch_size` products of an `m` by `k` matrix A and a `k` by `n` matrix B into C,
/// which is s32 for integers and otherwise f32. Leading dimensions are in elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_brgemm_create(
    brgemm: *mut *mut Brgemm,
    m: dnnl_dim_t,
    n: dnnl_dim_t,
    k: dnnl_dim_t,
    batch_size: dnnl_dim_t,
    lda: dnnl_dim_t,
    ldb: dnnl_dim_t,
    ldc: dnnl_dim_t,
    a_dt: dnnl_data_type_t,
    b_dt: dnnl_data_type_t,
    c_dt: dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        create(brgemm, || {
            let (left, right, sums) = (rows([m, k], lda, a_dt)?, rows([k, n], ldb, b_dt)?, rows([m, n], ldc, c_dt)?);
            ensure!(batch_size > 0, "the batch is empty");
            let (batch, output) = (batch_size as usize, sums.clone());
            let settings = Settings {
                batch,
                left,
                right,
                sums,
                output,
                adds_to_sums: false,
                post_ops: Vec::new(),
                scales: [None; 3],
            };
            Ok(Brgemm { settings, isa: Isa::best()?, kernel: None })
        })
    }
}

unsafe fn configure(brgemm: *mut Brgemm, change: impl FnOnce(&mut Settings) -> Result<()>) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        update(brgemm, |brgemm| {
            ensure!(brgemm.kernel.is_none(), "the micro-kernel has been generated");
            change(&mut brgemm.settings)
        })
    }
}

/// `index` counts A, B and D.
unsafe fn set_scales(brgemm: *mut Brgemm, index: usize, mask: c_int) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        configure(brgemm, |settings| {
            let by_column = index == 1 && mask == 2;
            ensure_served!(mask == 0 || by_column, "a micro-kernel's scales vary only along the columns of B");
            settings.scales[index] = Some(by_column);
            Ok(())
        })
    }
}

/// With 1, the products are added to what C holds; with 0, they replace it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_brgemm_set_add_C(brgemm: *mut Brgemm, add_c: c_int) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        configure(brgemm, |settings| {
            ensure!(matches!(add_c, 0 | 1), "{add_c} is neither 0 nor 1");
            settings.adds_to_sums = add_c == 1;
            Ok(())
        })
    }
}

/// Describes D, which `dnnl_brgemm_execute_postops` writes, and the eltwise, sum and binary post-ops on the way to it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_brgemm_set_post_ops(
    brgemm: *mut Brgemm,
    ldd: dnnl_dim_t,
    d_dt: dnnl_data_type_t,
    post_ops: *const PostOps,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        configure(brgemm, |settings| {
            settings.output = rows([0, 1].map(|axis| settings.sums.dims()[axis] as dnnl_dim_t), ldd, d_dt)?;
            settings.post_ops = post_ops.as_ref().cloned().unwrap_or_default();
            Ok(())
        })
    }
}

/// Multiplies the sums by one scale of A; the mask is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_brgemm_set_A_scales(brgemm: *mut Brgemm, a_scale_mask: c_int) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { set_scales(brgemm, 0, a_scale_mask) }
}

/// Multiplies the sums by scales of B: one for mask 0, and one for each column for mask 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_brgemm_set_B_scales(brgemm: *mut Brgemm, b_scale_mask: c_int) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { set_scales(brgemm, 1, b_scale_mask) }
}

/// Divides the result of the post-ops by one scale; the mask is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_brgemm_set_D_scales(brgemm: *mut Brgemm, d_scale_mask: c_int) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { set_scales(brgemm, 2, d_scale_mask) }
}

/// Checks that the settings make a micro-kernel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_brgemm_finalize(brgemm: *mut Brgemm) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { update(brgemm, |brgemm| brgemm.settings.check()) }
}

/// Tells how B must be laid out for these types: packed, as it is, or `dnnl_pack_type_undef` if they cannot be multiplied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_brgemm_get_B_pack_type(
    pack_type: *mut dnnl_pack_type_t,
    a_dt: dnnl_data_type_t,
    b_dt: dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        answer(pack_type, || {
            Ok(match right_pack(a_dt.try_into()?, b_dt.try_into()?) {
                None => dnnl_pack_type_t::dnnl_pack_type_undef,
                Some(1) => dnnl_pack_type_t::dnnl_pack_type_no_trans,
                Some(_) => dnnl_pack_type_t::dnnl_pack_type_pack32,
            })
        })
    }
}

/// Gives the bytes of scratchpad that an execution needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_brgemm_get_scratchpad_size(brgemm: *const Brgemm, size: *mut usize) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(size, || borrow(brgemm).map(|brgemm| brgemm.settings.scratch_bytes(brgemm.isa))) }
}

/// Gives 1 if there are scales, post-ops or a conversion for `dnnl_brgemm_execute_postops` to apply.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_brgemm_is_execute_postops_valid(
    brgemm: *const Brgemm,
    valid: *mut c_int,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(valid, || Ok(borrow(brgemm)?.settings.has_post_ops().into())) }
}

/// Does nothing: no kernel needs the processor prepared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_brgemm_set_hw_context(brgemm: *const Brgemm) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { boundary(|| borrow(brgemm).map(drop)) }
}

/// Does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_brgemm_release_hw_context() -> dnnl_status_t {
    dnnl_status_t::dnnl_success
}

/// Generates the code. The settings are fixed from then on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_brgemm_generate(brgemm: *mut Brgemm) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        update(brgemm, |brgemm| {
            brgemm.settings.check()?;
            brgemm.kernel = Some(MicroKernel::new(brgemm.isa, &brgemm.settings)?);
            Ok(())
        })
    }
}

/// # Safety
/// As for the entry points.
unsafe fn execute(
    brgemm: *const Brgemm,
    has_post_ops: bool,
    factors: [*const c_void; 2],
    offsets: *const dnnl_dim_t,
    scratchpad: *mut c_void,
    find: impl Fn(Operand) -> *const c_void,
) -> Result<()> {
    // SAFETY: the caller's contract; a tap is a pair of offsets.
    unsafe {
        let Brgemm { settings, kernel, .. } = borrow(brgemm)?;
        let kernel = kernel.as_ref().ok_or_else(|| invalid!("the micro-kernel has not been generated"))?;
        let taps = borrow_slice(offsets.cast::<Tap>(), settings.batch)?;
        kernel.run(has_post_ops, factors.map(|factor| factor.cast()), taps, scratchpad.cast(), |operand| {
            find(operand).cast_mut().cast()
        })
    }
}

/// Computes C. `a_b_offsets` holds, for each product, the bytes from `a` and from `b` to its two matrices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_brgemm_execute(
    brgemm: *const Brgemm,
    a: *const c_void,
    b: *const c_void,
    a_b_offsets: *const dnnl_dim_t,
    c: *mut c_void,
    scratchpad: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { boundary(|| execute(brgemm, false, [a, b], a_b_offsets, scratchpad, |_| c)) }
}

/// As `dnnl_brgemm_execute`, but leaves C alone and writes D.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_brgemm_execute_postops(
    brgemm: *const Brgemm,
    a: *const c_void,
    b: *const c_void,
    a_b_offsets: *const dnnl_dim_t,
    c: *const c_void,
    d: *mut c_void,
    scratchpad: *mut c_void,
    attr_params: *const UkernelParameters,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        boundary(|| {
            execute(brgemm, true, [a, b], a_b_offsets, scratchpad, |operand| match (operand, attr_params.as_ref()) {
                (Operand::Sums, _) => c,
                (Operand::Output, _) => d,
                (Operand::Scales(index), Some(parameters)) => parameters.scales[index],
                (Operand::Binary(index), Some(parameters)) if !parameters.post_ops.is_null() => {
                    parameters.post_ops.add(index).read()
                }
                _ => null_mut(),
            })
        })
    }
}

/// Destroys a micro-kernel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_brgemm_destroy(brgemm: *mut Brgemm) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { destroy(brgemm) }
}

/// Creates a routine that packs a `k` by `n` matrix, stored as it is or transposed, into panels of `out_ld` columns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_transform_create(
    transform: *mut *mut Transform,
    k: dnnl_dim_t,
    n: dnnl_dim_t,
    in_pack_type: dnnl_pack_type_t,
    in_ld: dnnl_dim_t,
    out_ld: dnnl_dim_t,
    in_dt: dnnl_data_type_t,
    out_dt: dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        create(transform, || {
            let is_transposed = in_pack_type == dnnl_pack_type_t::dnnl_pack_type_trans;
            ensure!(
                is_transposed || in_pack_type == dnnl_pack_type_t::dnnl_pack_type_no_trans,
                "the input is not a plain matrix"
            );
            ensure_served!(in_dt == out_dt, "a transform keeps the data type");
            Transform::new(
                matrix(DataType::try_from(in_dt)?, [k as usize, n as usize], in_ld as usize, is_transposed)?,
                out_ld as usize,
            )
        })
    }
}

/// Generates the code.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_transform_generate(transform: *mut Transform) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { update(transform, |transform| transform.generate(target()?)) }
}

/// Packs a matrix, with zeros up to whole panels and whole 32-bit groups of rows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_transform_execute(
    transform: *const Transform,
    in_ptr: *const c_void,
    out_ptr: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { boundary(|| borrow(transform)?.run(in_ptr.cast(), out_ptr.cast())) }
}

/// Destroys a transform.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_transform_destroy(transform: *mut Transform) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { destroy(transform) }
}
