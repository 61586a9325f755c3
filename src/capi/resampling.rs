//! Resampling.

use super::*;
use crate::error::Result;
use crate::memory::{Attributes, Dims, MemoryDesc, Propagation};
use crate::primitive::resampling::Resampling;
use crate::primitive::{Descriptor, Kind};
use crate::{ensure, invalid};

/// `source` with each spatial axis times its factor, rounded down, in an open layout.
///
/// # Safety
/// `factors` is null or has a value for each spatial axis.
unsafe fn scaled(source: &MemoryDesc, factors: *const f32) -> Result<MemoryDesc> {
    let (kept, spatial) = source.dims().split_at_checked(2).ok_or_else(|| invalid!("the source has one axis"))?;
    // SAFETY: the caller's contract.
    let factors = unsafe { borrow_slice(factors, spatial.len()) }?;
    ensure!(factors.iter().all(|&factor| factor > 0.0 && factor.is_finite()), "cannot resample by {factors:?}");
    let scaled = spatial.iter().zip(factors).map(|(&extent, factor)| ((extent as f32 * factor) as usize).min(1 << 62));
    MemoryDesc::any(&kept.iter().copied().chain(scaled).collect::<Dims>(), source.data_type())
}

/// Describes the resizing of the spatial axes. `factors`, one for each of those, are read only if `dst_desc` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_resampling_forward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    alg_kind: dnnl_alg_kind_t,
    factors: *const f32,
    src_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let (input, given) = (tensor(src_desc)?, optional_tensor(dst_desc)?);
            let output = if given.is_zero() { scaled(&input, factors)? } else { given };
            Ok(Resampling { propagation: forward(prop_kind)?, interpolation: alg_kind.try_into()?, input, output })
        })
    }
}

/// Describes the gradient of a resampling. The factors follow from the shapes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_resampling_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    alg_kind: dnnl_alg_kind_t,
    _factors: *const f32,
    diff_src_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let (interpolation, output) = (alg_kind.try_into()?, tensor(diff_src_desc)?);
            let input = incoming_gradient(diff_dst_desc, hinted_layout(hint_fwd_pd, Kind::Resampling)?, &output)?;
            Ok(Resampling { propagation: Propagation::BackwardData, interpolation, input, output })
        })
    }
}
