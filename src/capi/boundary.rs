//! Where C's pointers become references, and errors and panics become statuses.

use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::types::{dnnl_dim_t, dnnl_status_t};
use crate::error::{Error, Result};
use crate::memory::{MAX_RANK, MemoryDesc};
use crate::runtime::{heap, verbose};
use crate::{ensure, invalid};

/// Runs the body of an entry point.
pub fn boundary(body: impl FnOnce() -> Result<()>) -> dnnl_status_t {
    attempt(body).err().unwrap_or(dnnl_status_t::dnnl_success)
}

/// Runs the body of an entry point that returns a value instead of a status.
pub fn boundary_or<T>(fallback: T, body: impl FnOnce() -> Result<T>) -> T {
    attempt(body).unwrap_or(fallback)
}

fn attempt<T>(body: impl FnOnce() -> Result<T>) -> std::result::Result<T, dnnl_status_t> {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| Err(Error::Runtime("internal error".into())));
    outcome.map_err(|error| {
        verbose::report(&error);
        (&error).into()
    })
}

#[cold]
fn null<T>() -> Error {
    invalid!("null pointer to {}", std::any::type_name::<T>())
}

/// # Safety
/// `pointer` is null or points to a value that outlives the borrow.
pub unsafe fn borrow<'a, T>(pointer: *const T) -> Result<&'a T> {
    // SAFETY: the caller's contract.
    unsafe { pointer.as_ref() }.ok_or_else(null::<T>)
}

/// # Safety
/// As for [`borrow`], and nothing else uses the value meanwhile.
pub unsafe fn borrow_mut<'a, T>(pointer: *mut T) -> Result<&'a mut T> {
    // SAFETY: the caller's contract.
    unsafe { pointer.as_mut() }.ok_or_else(null::<T>)
}

/// # Safety
/// `handle` is null or points into an `Arc` that is alive.
pub unsafe fn another_reference<T>(handle: *const T) -> Result<Arc<T>> {
    // SAFETY: the caller's contract.
    unsafe {
        borrow(handle)?;
        Arc::increment_strong_count(handle);
        Ok(Arc::from_raw(handle))
    }
}

/// An optional tensor: null stands for the zero descriptor.
///
/// # Safety
/// As for [`borrow`].
pub unsafe fn borrow_or_zero<'a>(desc: *const MemoryDesc) -> &'a MemoryDesc {
    // SAFETY: the caller's contract.
    unsafe { desc.as_ref() }.unwrap_or(&MemoryDesc::ZERO)
}

/// An array of `count` values, which may be null if it is empty.
///
/// # Safety
/// `pointer` is null or points to `count` values that outlive the borrow.
pub unsafe fn borrow_slice<'a, T>(pointer: *const T, count: impl TryInto<usize>) -> Result<&'a [T]> {
    let count = count.try_into().ok().filter(|count| count.saturating_mul(size_of::<T>()) <= isize::MAX as usize);
    match count.ok_or_else(|| invalid!("an array's length is out of range"))? {
        0 => Ok(&[]),
        _ if pointer.is_null() => Err(null::<T>()),
        // SAFETY: the caller's contract.
        count => Ok(unsafe { std::slice::from_raw_parts(pointer, count) }),
    }
}

/// One value for each of `rank` axes, as sizes: negative ones are past every limit.
///
/// # Safety
/// As for [`borrow_slice`], unless `rank` is out of range.
pub unsafe fn borrow_dims<'a>(dims: *const dnnl_dim_t, rank: impl TryInto<usize>) -> Result<&'a [usize]> {
    let rank = rank.try_into().unwrap_or(usize::MAX);
    ensure!(rank <= MAX_RANK, "the number of axes is not within 0 to {MAX_RANK}");
    // SAFETY: the caller's contract; the two types have one size and alignment.
    unsafe { borrow_slice(dims.cast(), rank) }
}

/// The place for a result.
///
/// # Safety
/// `pointer` is null or writable.
pub unsafe fn out_slot<'a, T>(pointer: *mut T) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller's contract; the place need not be initialised.
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }.ok_or_else(null::<T>)
}

/// Writes a result that the caller may decline with a null pointer.
///
/// # Safety
/// As for [`out_slot`].
pub unsafe fn write_optional<T>(pointer: *mut T, value: T) {
    if !pointer.is_null() {
        // SAFETY: the caller's contract.
        unsafe { pointer.write(value) }
    }
}

/// The body of an entry point with one result, which is written only on success.
///
/// # Safety
/// As for [`out_slot`].
pub unsafe fn answer<T>(out: *mut T, body: impl FnOnce() -> Result<T>) -> dnnl_status_t {
    boundary(|| {
        ensure!(!out.is_null(), "null pointer for the result");
        let value = body()?;
        // SAFETY: the caller's contract.
        unsafe { out.write(value) };
        Ok(())
    })
}

/// The body of an entry point that makes an object, which [`destroy`] frees.
///
/// # Safety
/// As for [`out_slot`].
pub unsafe fn create<T>(out: *mut *mut T, body: impl FnOnce() -> Result<T>) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(out, || heap::check().and_then(|()| Ok(Box::into_raw(Box::new(body()?))))) }
}

/// # Safety
/// `object` is null or came from [`create`], and is not used again.
pub unsafe fn destroy<T>(object: *mut T) -> dnnl_status_t {
    boundary(|| {
        if !object.is_null() {
            // SAFETY: the caller's contract.
            drop(unsafe { Box::from_raw(object) });
        }
        Ok(())
    })
}

/// The body of an entry point whose result is a counted reference, which [`release`] gives up.
///
/// # Safety
/// As for [`out_slot`].
pub unsafe fn hand_out<T>(out: *mut *mut T, body: impl FnOnce() -> Result<Arc<T>>) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(out, || heap::check().and_then(|()| Ok(Arc::into_raw(body()?).cast_mut()))) }
}

/// # Safety
/// `handle` is null or owns a reference into an `Arc`, and is not used again.
pub unsafe fn release<T>(handle: *mut T) -> dnnl_status_t {
    boundary(|| {
        if !handle.is_null() {
            // SAFETY: the caller's contract.
            unsafe { Arc::decrement_strong_count(handle) };
        }
        Ok(())
    })
}

/// The body of an entry point that changes an object. `change` makes its checks before it writes.
///
/// # Safety
/// As for [`borrow_mut`].
pub unsafe fn update<T>(object: *mut T, change: impl FnOnce(&mut T) -> Result<()>) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    boundary(|| heap::check().and_then(|()| change(unsafe { borrow_mut(object)? })))
}
