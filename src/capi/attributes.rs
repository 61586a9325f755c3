//! Primitive attributes: modes, dropout and the chain of post-ops.

use std::ffi::c_int;

use super::*;
use crate::ensure;
use crate::memory::{Argument, Attributes, DataType, Dropout, MemoryDesc, Rounding};

/// Creates attributes with every default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_create(attr: *mut *mut Attributes) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { create(attr, || Ok(Attributes::default())) }
}

/// Copies attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_clone(
    attr: *mut *mut Attributes,
    existing_attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { create(attr, || borrow(existing_attr).cloned()) }
}

/// Frees attributes. Primitive descriptors keep their own copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_destroy(attr: *mut Attributes) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { destroy(attr) }
}

/// Reports who provides temporary memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_scratchpad_mode(
    attr: *const Attributes,
    mode: *mut dnnl_scratchpad_mode_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(mode, || Ok(borrow(attr)?.scratchpad_mode.into())) }
}

/// Chooses who provides temporary memory. In user mode it is passed as `DNNL_ARG_SCRATCHPAD`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_scratchpad_mode(
    attr: *mut Attributes,
    mode: dnnl_scratchpad_mode_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { update(attr, |attr| mode.try_into().map(|mode| attr.scratchpad_mode = mode)) }
}

/// Reports the fpmath mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_fpmath_mode(
    attr: *const Attributes,
    mode: *mut dnnl_fpmath_mode_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(mode, || Ok(borrow(attr)?.fpmath.into())) }
}

/// Reports the fpmath mode and whether it covers integer weights. Either result may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_fpmath_mode_v2(
    attr: *const Attributes,
    mode: *mut dnnl_fpmath_mode_t,
    apply_to_int: *mut c_int,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| unsafe {
        let attr = borrow(attr)?;
        write_optional(mode, attr.fpmath.into());
        write_optional(apply_to_int, attr.fpmath_applies_to_integers.into());
        Ok(())
    })
}

/// Allows f32 inputs to be multiplied in a narrower type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_fpmath_mode(
    attr: *mut Attributes,
    mode: dnnl_fpmath_mode_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { dnnl_primitive_attr_set_fpmath_mode_v2(attr, mode, 0) }
}

/// Sets the fpmath mode. `apply_to_int` is only recorded: a matmul takes integer weights under floats without it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_fpmath_mode_v2(
    attr: *mut Attributes,
    mode: dnnl_fpmath_mode_t,
    apply_to_int: c_int,
) -> dnnl_status_t {
    let change = |attr: &mut Attributes| {
        (attr.fpmath, attr.fpmath_applies_to_integers) = (mode.try_into()?, apply_to_int != 0);
        Ok(())
    };
    // SAFETY: the caller's contract.
    unsafe { update(attr, change) }
}

/// Reports the accumulation mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_accumulation_mode(
    attr: *const Attributes,
    mode: *mut dnnl_accumulation_mode_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(mode, || Ok(borrow(attr)?.accumulation.into())) }
}

/// Records the type in which sums may be kept. They stay f32 or s32 in every mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_accumulation_mode(
    attr: *mut Attributes,
    mode: dnnl_accumulation_mode_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { update(attr, |attr| mode.try_into().map(|mode| attr.accumulation = mode)) }
}

/// Reports whether results must not depend on the number of threads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_deterministic(
    attr: *const Attributes,
    value: *mut c_int,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(value, || Ok(borrow(attr)?.deterministic.into())) }
}

/// Asks for the same bits at every number of threads. For one number they never vary.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_deterministic(attr: *mut Attributes, value: c_int) -> dnnl_status_t {
    let change = |attr: &mut Attributes| {
        attr.deterministic = value != 0;
        Ok(())
    };
    // SAFETY: the caller's contract.
    unsafe { update(attr, change) }
}

/// Reports how argument `arg` is rounded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_rounding(
    attr: *mut Attributes,
    arg: c_int,
    mode: *mut dnnl_rounding_mode_t,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(mode, || Ok(borrow(attr)?.rounding(Argument(arg)).into())) }
}

/// Chooses how the destination, or the gradient of the source or weights, is rounded.
/// Stochastic rounding reads its seed from `DNNL_ARG_ATTR_ROUNDING_SEED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_rounding(
    attr: *mut Attributes,
    arg: c_int,
    mode: dnnl_rounding_mode_t,
) -> dnnl_status_t {
    let change = |attr: &mut Attributes| {
        ensure!(
            matches!(arg, DNNL_ARG_DST | DNNL_ARG_DIFF_SRC | DNNL_ARG_DIFF_WEIGHTS),
            "argument {arg} is not rounded"
        );
        match mode.try_into()? {
            Rounding::Environment => attr.rounding.remove(Argument(arg)),
            mode => attr.rounding.set(Argument(arg), mode),
        }
        Ok(())
    };
    // SAFETY: the caller's contract.
    unsafe { update(attr, change) }
}

/// Lends the descriptor of the dropout mask, which is the zero descriptor if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_dropout(
    attr: *const Attributes,
    mask_desc: *mut *const MemoryDesc,
) -> dnnl_status_t {
    use std::ptr::null_mut;
    // SAFETY: the caller's contract.
    unsafe { dnnl_primitive_attr_get_dropout_v2(attr, mask_desc, null_mut(), null_mut(), null_mut()) }
}

/// Reports the dropout settings. Any result may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_dropout_v2(
    attr: *const Attributes,
    mask_desc: *mut *const MemoryDesc,
    seed_dt: *mut dnnl_data_type_t,
    use_offset: *mut c_int,
    use_host_scalars: *mut c_int,
) -> dnnl_status_t {
    static NONE: Dropout =
        Dropout { mask: MemoryDesc::ZERO, seed_type: DataType::Undefined, use_offset: false, use_host_scalars: false };
    // SAFETY: the caller's contract.
    boundary(|| unsafe {
        let dropout = borrow(attr)?.dropout.as_deref().unwrap_or(&NONE);
        write_optional(mask_desc, &raw const dropout.mask);
        write_optional(seed_dt, dropout.seed_type.into());
        write_optional(use_offset, dropout.use_offset.into());
        write_optional(use_host_scalars, dropout.use_host_scalars.into());
        Ok(())
    })
}

/// Drops results at random, with an s32 seed, and writes which were kept to a mask.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_dropout(
    attr: *mut Attributes,
    mask_desc: *const MemoryDesc,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { dnnl_primitive_attr_set_dropout_v2(attr, mask_desc, dnnl_data_type_t::dnnl_s32, 0, 0) }
}

/// Drops results at random. A zero `mask_desc` stores no mask; the seed is s32 or s64; `use_offset` adds
/// `DNNL_ARG_ATTR_DROPOUT_OFFSET`; with `use_host_scalars` probability, seed and offset are host scalars.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_dropout_v2(
    attr: *mut Attributes,
    mask_desc: *const MemoryDesc,
    seed_dt: dnnl_data_type_t,
    use_offset: c_int,
    use_host_scalars: c_int,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        update(attr, |attr| {
            let (mask, seed_type) = (borrow(mask_desc)?.clone(), seed_dt.try_into()?);
            ensure!(matches!(seed_type, DataType::S32 | DataType::S64), "a dropout seed is s32 or s64");
            let (use_offset, use_host_scalars) = (use_offset != 0, use_host_scalars != 0);
            attr.dropout = Some(Box::new(Dropout { mask, seed_type, use_offset, use_host_scalars }));
            Ok(())
        })
    }
}

/// Lends the chain of post-ops, which lives as long as the attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_post_ops(
    attr: *const Attributes,
    post_ops: *mut *const PostOps,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(post_ops, || Ok(&raw const borrow(attr)?.post_ops)) }
}

/// Replaces the chain of post-ops with a copy of `post_ops`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_post_ops(
    attr: *mut Attributes,
    post_ops: *const PostOps,
) -> dnnl_status_t {
    // SAFETY: the caller's contract. The chain may be the attributes' own, so it is copied first.
    boundary(|| unsafe {
        borrow_mut(attr)?.post_ops = borrow(post_ops)?.clone();
        Ok(())
    })
}
