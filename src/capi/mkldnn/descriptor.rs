//! Primitive descriptors, and the iterator over those of one operation. A handle is a counted reference.

use super::memory::Layout;
use super::operations::{self, Operation};
use super::*;
use crate::{ensure, invalid};

pub struct LegacyDescriptor {
    pub(super) kind: mkldnn_primitive_kind_t,
    pub(super) subject: Subject,
    pub(super) recipe: Recipe,
}

/// What a primitive descriptor was made from.
pub(super) enum Subject {
    Memory(Box<Layout>),
    Operation(Arc<dyn Operation>),
    /// Other primitive descriptors, as for a view, a reorder, a sum or a concatenation.
    Memories,
}

impl LegacyDescriptor {
    pub(super) fn of_memory(desc: &mkldnn_memory_desc_t) -> Result<Arc<Self>> {
        let subject = Subject::Memory(Box::new(Layout::new(desc)?));
        Ok(Arc::new(Self { kind: mkldnn_primitive_kind_t::mkldnn_memory, subject, recipe: Recipe::default() }))
    }

    pub(super) fn of_memories(kind: mkldnn_primitive_kind_t, recipe: Recipe) -> Arc<Self> {
        Arc::new(Self { kind, subject: Subject::Memories, recipe })
    }

    /// The layout of a memory, or of the part that a view shows.
    pub(super) fn memory(&self) -> Result<&Layout> {
        match (&self.subject, self.kind) {
            (Subject::Memory(layout), _) => Ok(layout),
            (_, mkldnn_primitive_kind_t::mkldnn_view) => self.recipe.outputs[0].memory(),
            _ => Err(invalid!("the primitive descriptor is not that of a memory or a view")),
        }
    }
}

/// An operation has up to two implementations: the fastest, and one whose formats need no padding.
pub struct LegacyIterator {
    current: Option<Arc<LegacyDescriptor>>,
}

fn plan(operation: Arc<dyn Operation>, mut recipe: Recipe) -> Result<Arc<LegacyDescriptor>> {
    let kind = operation.kind();
    ensure!(recipe.hint.as_ref().is_none_or(|hint| hint.kind == kind), "the hint is another kind of primitive");
    operation.translate(&mut recipe)?;
    Ok(Arc::new(LegacyDescriptor { kind, subject: Subject::Operation(operation), recipe }))
}

/// The implementation without padding, if it differs from this one.
fn successor(first: &LegacyDescriptor) -> Option<Arc<LegacyDescriptor>> {
    let Subject::Operation(operation) = &first.subject else { return None };
    let (attributes, hint) = (first.recipe.attributes.clone(), first.recipe.hint.clone());
    let second =
        plan(operation.clone(), Recipe { attributes, hint, avoids_padding: true, ..Recipe::default() }).ok()?;
    let formats = |of: &LegacyDescriptor| -> Vec<_> {
        of.recipe.tensors.iter().filter_map(|tensor| Some(tensor.1.as_ref()?.memory().ok()?.desc.format)).collect()
    };
    (formats(first) != formats(&second)).then_some(second)
}

/// # Safety
/// Each pointer is null or valid.
unsafe fn first(
    op_desc: const_mkldnn_op_desc_t,
    attr: *const LegacyAttributes,
    engine: *mut LegacyEngine,
    hint: *const LegacyDescriptor,
) -> Result<Arc<LegacyDescriptor>> {
    // SAFETY: the caller's contract.
    unsafe {
        borrow(engine)?;
        let hint = (!hint.is_null()).then(|| another_reference(hint)).transpose()?;
        let attributes = attr.as_ref().cloned().unwrap_or_default();
        plan(operations::copy_of(op_desc)?, Recipe { attributes, hint, ..Recipe::default() })
    }
}

/// As `mkldnn_primitive_desc_iterator_create_v2`, without attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_desc_iterator_create(
    iterator: *mut *mut LegacyIterator,
    op_desc: const_mkldnn_op_desc_t,
    engine: *mut LegacyEngine,
    hint_forward_primitive_desc: *const LegacyDescriptor,
) -> mkldnn_status_t {
    let attr = std::ptr::null();
    // SAFETY: the caller's contract.
    unsafe { mkldnn_primitive_desc_iterator_create_v2(iterator, op_desc, attr, engine, hint_forward_primitive_desc) }
}

/// Starts at an operation's fastest implementation. If that resolves `any` to blocked formats, one without blocks
/// follows. The attributes and the hint may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_desc_iterator_create_v2(
    iterator: *mut *mut LegacyIterator,
    op_desc: const_mkldnn_op_desc_t,
    attr: *const LegacyAttributes,
    engine: *mut LegacyEngine,
    hint_forward_primitive_desc: *const LegacyDescriptor,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        let start = || Ok(LegacyIterator { current: Some(first(op_desc, attr, engine, hint_forward_primitive_desc)?) });
        boundary::create(iterator, start).into()
    }
}

/// Moves to the next implementation, or returns `mkldnn_iterator_ends`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_desc_iterator_next(iterator: *mut LegacyIterator) -> mkldnn_status_t {
    let mut has_ended = false;
    let advance = |iterator: &mut LegacyIterator| {
        iterator.current = iterator.current.take().and_then(|current| successor(&current));
        has_ended = iterator.current.is_none();
        Ok(())
    };
    // SAFETY: the caller's contract.
    let outcome = unsafe { update(iterator, advance) };
    if has_ended { mkldnn_status_t::mkldnn_iterator_ends } else { outcome }
}

/// Returns the current implementation, which the caller must destroy, or null after the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_desc_iterator_fetch(
    iterator: *const LegacyIterator,
) -> *mut LegacyDescriptor {
    // SAFETY: the caller's contract.
    let current = unsafe { iterator.as_ref() }.and_then(|iterator| iterator.current.clone());
    current.map_or(std::ptr::null_mut(), |current| Arc::into_raw(current).cast_mut())
}

/// Releases an iterator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_desc_iterator_destroy(iterator: *mut LegacyIterator) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { boundary::destroy(iterator) }.into()
}

/// As `mkldnn_primitive_desc_create_v2`, without attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_desc_create(
    primitive_desc: *mut *mut LegacyDescriptor,
    op_desc: const_mkldnn_op_desc_t,
    engine: *mut LegacyEngine,
    hint_forward_primitive_desc: *const LegacyDescriptor,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { hand_out(primitive_desc, || first(op_desc, std::ptr::null(), engine, hint_forward_primitive_desc)) }
}

/// Plans an operation's fastest implementation. The attributes and the hint may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_desc_create_v2(
    primitive_desc: *mut *mut LegacyDescriptor,
    op_desc: const_mkldnn_op_desc_t,
    attr: *const LegacyAttributes,
    engine: *mut LegacyEngine,
    hint_forward_primitive_desc: *const LegacyDescriptor,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { hand_out(primitive_desc, || first(op_desc, attr, engine, hint_forward_primitive_desc)) }
}

/// Makes another handle to a primitive descriptor, to be destroyed separately.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_desc_clone(
    primitive_desc: *mut *mut LegacyDescriptor,
    existing_primitive_desc: *const LegacyDescriptor,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { hand_out(primitive_desc, || another_reference(existing_primitive_desc)) }
}

/// Reports the attributes, which belong to the primitive descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_desc_get_attr(
    primitive_desc: *const LegacyDescriptor,
    attr: *mut *const LegacyAttributes,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(attr, || Ok(std::ptr::from_ref(&borrow(primitive_desc)?.recipe.attributes))) }
}

/// Releases a primitive descriptor. Primitives made from it stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_desc_destroy(primitive_desc: *mut LegacyDescriptor) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { boundary::release(primitive_desc) }.into()
}
