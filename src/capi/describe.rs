//! What the entry points that create primitive descriptors share.

use arrayvec::ArrayVec;

use super::*;
use crate::error::Result;
use crate::memory::{Argument, Attributes, Dims, Format, MAX_ELEMENTS, MAX_RANK, MemoryDesc, Propagation};
use crate::primitive::geometry::{SPATIAL_AXES, Window};
use crate::primitive::{Descriptor, Kind, Problem};
use crate::runtime::{Isa, Target};
use crate::{ensure, ensure_served};

/// The body of a `dnnl_*_primitive_desc_create`:
///
/// ```ignore
/// describe(primitive_desc, engine, attr, || {
///     let (source, destination) = (tensor(src_desc)?, tensor(dst_desc)?);
///     let (strides, bias) = (spatial(strides, &source)?, optional_tensor(bias_desc)?);
///     Ok(Example { propagation: forward(prop_kind)?, source, bias, destination, strides })
/// })
/// ```
///
/// # Safety
/// Each pointer is null or valid.
pub unsafe fn describe<P: Problem>(
    out: *mut *mut Descriptor,
    engine: *mut Engine,
    attributes: *const Attributes,
    problem: impl FnOnce() -> Result<P>,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        hand_out(out, || {
            borrow(engine)?;
            let (target, defaults) = (target()?, Attributes::default());
            Descriptor::new(&problem()?, attributes.as_ref().unwrap_or(&defaults), target)
        })
    }
}

/// This machine, unless it is too old.
pub fn target() -> Result<Target> {
    Ok(Target { isa: Isa::best()?, ..Target::current() })
}

/// A tensor that must be there, with known dimensions and not sparse. [`borrow`] takes any.
///
/// # Safety
/// As for [`borrow`].
pub unsafe fn tensor(desc: *const MemoryDesc) -> Result<MemoryDesc> {
    // SAFETY: the caller's contract.
    let desc = unsafe { optional_tensor(desc) }?;
    ensure!(!desc.is_zero(), "a required memory descriptor is null or empty");
    Ok(desc)
}

/// As [`tensor`], but null and the zero descriptor stand for an absent tensor.
///
/// # Safety
/// As for [`borrow`].
pub unsafe fn optional_tensor(desc: *const MemoryDesc) -> Result<MemoryDesc> {
    // SAFETY: the caller's contract.
    let desc = unsafe { borrow_or_zero(desc) };
    ensure_served!(!desc.has_runtime_values(), "this primitive takes no run-time dimensions or strides");
    ensure_served!(!matches!(desc.format(), Format::Sparse(_)), "this primitive takes no sparse tensors");
    ensure_addressable(desc)?;
    Ok(desc.clone())
}

/// Nobody can pass a tensor that is larger than a process on x86-64, so none is planned for.
pub fn ensure_addressable(desc: &MemoryDesc) -> Result<()> {
    if desc.has_runtime_values() || matches!(desc.format(), Format::Sparse(_)) {
        return Ok(());
    }
    let bytes = desc.span().max(desc.data_type().bytes(desc.elements()));
    ensure_served!(bytes <= 1 << 47, "{desc:?} is larger than the address space");
    Ok(())
}

/// One value, such as a padding, for each axis of `tensor` after the first two.
///
/// # Safety
/// `values` is null or has that many values.
pub unsafe fn signed_spatial(values: *const dnnl_dim_t, tensor: &MemoryDesc) -> Result<ArrayVec<isize, MAX_RANK>> {
    // SAFETY: the caller's contract.
    let values = unsafe { borrow_slice(values, tensor.rank().saturating_sub(2)) }?;
    ensure!(values.iter().all(|value| value.unsigned_abs() <= MAX_ELEMENTS as u64), "{values:?} is out of range");
    Ok(values.iter().map(|&value| value as isize).collect())
}

/// As [`signed_spatial`], for values such as strides that cannot be negative.
///
/// # Safety
/// As for [`signed_spatial`].
pub unsafe fn spatial(values: *const dnnl_dim_t, tensor: &MemoryDesc) -> Result<Dims> {
    // SAFETY: the caller's contract.
    let values = unsafe { signed_spatial(values, tensor) }?;
    ensure!(values.iter().all(|&value| value >= 0), "{values:?} has a negative value");
    Ok(values.iter().map(|&value| value as usize).collect())
}

/// A window over `tensor`, from its strides, dilations (null for none) and padding before and after (null for the same).
///
/// # Safety
/// As for [`signed_spatial`], of each list.
pub unsafe fn window(mut lists: [*const dnnl_dim_t; 4], tensor: &MemoryDesc) -> Result<Window> {
    ensure!((3..=2 + SPATIAL_AXES).contains(&tensor.rank()), "an image needs one to three spatial axes");
    if lists[1].is_null() {
        lists[1] = const { &[0; SPATIAL_AXES] }.as_ptr();
    }
    if lists[3].is_null() {
        lists[3] = lists[2];
    }
    // SAFETY: the caller's contract.
    let list = |index: usize| unsafe { signed_spatial(lists[index], tensor) }.map(|list| list.into_iter().collect());
    Ok(Window { strides: list(0)?, dilations: list(1)?, padding_before: list(2)?, padding_after: list(3)? })
}

pub fn forward(kind: dnnl_prop_kind_t) -> Result<Propagation> {
    let propagation = Propagation::try_from(kind)?;
    ensure!(propagation.is_forward(), "{propagation:?} is not a forward propagation");
    Ok(propagation)
}

/// The forward primitive that a backward one may be given. A problem copies what it needs from it.
///
/// # Safety
/// As for [`borrow`].
pub unsafe fn hint<'a>(hint: *const Descriptor, kind: Kind) -> Result<Option<&'a Descriptor>> {
    // SAFETY: the caller's contract.
    let hint = unsafe { hint.as_ref() };
    ensure!(hint.is_none_or(|hint| hint.kind == kind), "the hint is not a {kind:?} primitive");
    Ok(hint)
}

/// The layout of a hint's destination, which `any` follows in a backward primitive. Zero without a hint.
///
/// # Safety
/// As for [`borrow`].
pub unsafe fn hinted_layout<'a>(forward: *const Descriptor, kind: Kind) -> Result<&'a MemoryDesc> {
    // SAFETY: the caller's contract.
    let forward = unsafe { hint(forward, kind) }?;
    Ok(forward.map_or(const { &MemoryDesc::ZERO }, |forward| forward.desc(Argument::DESTINATION)))
}

/// The gradient of a destination. If its layout is open it follows the hinted one, or else `outgoing`'s.
///
/// # Safety
/// As for [`borrow`].
pub unsafe fn incoming_gradient(
    desc: *const MemoryDesc,
    hinted: &MemoryDesc,
    outgoing: &MemoryDesc,
) -> Result<MemoryDesc> {
    // SAFETY: the caller's contract.
    crate::primitive::nest::resolved(&unsafe { tensor(desc) }?, if hinted.is_zero() { outgoing } else { hinted })
}
