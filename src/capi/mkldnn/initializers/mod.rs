//! The entry points that fill the descriptors of operations. Each refuses what has no meaning, and leaves what is not
//! served to the making of a primitive descriptor.

mod convolution;
mod deconvolution;
mod extension;
mod layers;
mod rnn;

use std::ffi::c_int;

use super::operations::{copy_of, ensure_present, spatial_axes};
use super::*;
use crate::ensure;

type Kind = mkldnn_primitive_kind_t;
type Desc = mkldnn_memory_desc_t;
type Propagation = mkldnn_prop_kind_t;

/// The body of an entry point whose descriptor is checked by planning it. The core's cache keeps the plan.
///
/// # Safety
/// As for [`answer`]; `T` is the descriptor of an operation, and its pointers are null or valid.
unsafe fn planned<T>(out: *mut T, fill: impl FnOnce() -> Result<T>) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        answer(out, || {
            let desc = fill()?;
            match copy_of((&raw const desc).cast())?.translate(&mut Recipe::default()) {
                Err(error @ Error::Invalid(_)) => Err(error),
                _ => Ok(desc),
            }
        })
    }
}

/// Null stands for an absent tensor.
///
/// # Safety
/// As for [`borrow`].
unsafe fn tensor(desc: *const Desc) -> Desc {
    // SAFETY: the caller's contract.
    unsafe { desc.as_ref() }.filter(|desc| !desc.is_absent()).copied().unwrap_or_default()
}

/// One value for each spatial axis of `image`.
///
/// # Safety
/// `values` is null or has that many.
unsafe fn spatial(values: *const c_int, image: &Desc) -> Result<mkldnn_dims_t> {
    // SAFETY: the caller's contract.
    let values = unsafe { borrow_slice(values, spatial_axes(image)?) }?;
    Ok(std::array::from_fn(|axis| values.get(axis).copied().unwrap_or(0)))
}

/// The strides, the dilations (null for none) and the padding before and after (null for the same).
///
/// # Safety
/// As for [`spatial`], of each list.
unsafe fn window(
    [strides, dilations, before, after]: [*const c_int; 4],
    image: &Desc,
) -> Result<(mkldnn_dims_t, mkldnn_dims_t, [mkldnn_dims_t; 2])> {
    // SAFETY: the caller's contract.
    let list = |values| unsafe { spatial(values, image) };
    let dilations = if dilations.is_null() { Default::default() } else { list(dilations)? };
    Ok((list(strides)?, dilations, [list(before)?, list(if after.is_null() { before } else { after })?]))
}

fn zeros(kind: mkldnn_padding_kind_t) -> Result<mkldnn_padding_kind_t> {
    ensure!(kind == mkldnn_padding_kind_t::mkldnn_padding_zero, "{} is not a kind of padding", kind.0);
    Ok(kind)
}
