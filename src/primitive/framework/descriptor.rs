//! Planned and built primitives, and the cache that they come from.

use super::arguments::Parameter;
use super::execution::Bound;
use super::{Description, Execution, Given, NoWork, Operation, Plan, Planner, Problem};
use crate::error::Result;
use crate::memory::{Argument, Attributes};
use crate::runtime::settings::{self, Setting};
use crate::runtime::verbose::{self, Topic};
use crate::runtime::{Cache, Target, heap, with_scratch};
use crate::{invalid, jit};
use arrayvec::ArrayVec;
use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// The most primitives kept. Change it with [`set_cache_capacity`].
pub static CACHE_CAPACITY: Setting = Setting::new(|| {
    let capacity = settings::read("PRIMITIVE_CACHE_CAPACITY", "a number", settings::number).unwrap_or(1024);
    CACHE.set_max_entries(capacity);
    capacity
});

/// Each primitive counts with its plan, its tables and the kernels that it was the first to need.
static CACHE: Cache<Arc<dyn Key>, Arc<Descriptor>> = Cache::new(0, 4 << 20..=128 << 20);

pub fn set_cache_capacity(capacity: usize) {
    CACHE_CAPACITY.set(capacity);
    CACHE.set_max_entries(capacity);
}

/// Runs a step of creation and weighs its result. Plans are large values and they nest, so a thread that is short of
/// stack borrows another.
fn make<T>(step: impl FnOnce() -> Result<T>) -> Result<(T, usize)> {
    const NEEDED: usize = 256 << 10;
    heap::check()?;
    if stacker::remaining_stack().is_some_and(|left| left >= NEEDED) {
        return heap::weigh(step);
    }
    // `grow` panics if it cannot map the stack and its guard pages.
    heap::ensure_mapping(5 * NEEDED)?;
    stacker::grow(4 * NEEDED, || heap::weigh(step))
}

/// A problem of any type with its attributes and target.
trait Key: Send + Sync {
    fn parts(&self) -> (u64, &dyn Any, &Attributes, Target);
    fn has_problem(&self, problem: &dyn Any) -> bool;
}

/// Borrows its parts for a look-up and owns them in the cache.
struct Request<'a, P: Problem> {
    hash: u64,
    problem: std::borrow::Cow<'a, P>,
    attributes: std::borrow::Cow<'a, Attributes>,
    target: Target,
}

impl<P: Problem> Key for Request<'_, P> {
    fn parts(&self) -> (u64, &dyn Any, &Attributes, Target) {
        (self.hash, &*self.problem, &self.attributes, self.target)
    }

    fn has_problem(&self, problem: &dyn Any) -> bool {
        problem.downcast_ref() == Some(&*self.problem)
    }
}

impl PartialEq for dyn Key {
    fn eq(&self, other: &Self) -> bool {
        let ((hash, _, attributes, target), other) = (self.parts(), other.parts());
        (hash, attributes, target) == (other.0, other.2, other.3) && self.has_problem(other.1)
    }
}

impl Eq for dyn Key {}

impl Hash for dyn Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.parts().0);
    }
}

/// A planned primitive. It dereferences to its [`Description`].
pub struct Descriptor {
    description: Description,
    key: Arc<dyn Key>,
    plan: Box<dyn Plan>,
    nested: Vec<Arc<Self>>,
    has_work: bool,
    /// What planning has left allocated.
    planned_bytes: usize,
    built: OnceLock<Box<dyn Operation>>,
}

impl std::ops::Deref for Descriptor {
    type Target = Description;

    fn deref(&self) -> &Description {
        &self.description
    }
}

impl Descriptor {
    /// Plans a problem, unless the cache has it.
    pub fn new<P: Problem>(problem: &P, attributes: &Attributes, target: Target) -> Result<Arc<Self>> {
        use std::borrow::Cow::{Borrowed, Owned};
        use std::hash::BuildHasher;
        let hash = rustc_hash::FxBuildHasher.hash_one((problem, attributes, target));
        let request = Request { hash, problem: Borrowed(problem), attributes: Borrowed(attributes), target };
        if let Some(descriptor) = Self::cached(&request) {
            return Ok(descriptor);
        }
        let (mut descriptor, bytes) = make(|| {
            let mut planner = Planner::new(target, attributes);
            let plan = problem.plan(&mut planner)?;
            let (problem, attributes) = (Owned(problem.clone()), Owned(attributes.clone()));
            Self::from_plan(Arc::new(Request::<P> { hash, problem, attributes, target }), planner, plan)
        })?;
        descriptor.planned_bytes = size_of::<Self>() + bytes;
        let descriptor = Arc::new(descriptor);
        descriptor.remember(0);
        Ok(descriptor)
    }

    fn cached(key: &dyn Key) -> Option<Arc<Self>> {
        // SAFETY: only a lifetime changes, and the cache keeps no reference to what it looks up.
        let key = unsafe { std::mem::transmute::<&dyn Key, &(dyn Key + 'static)>(key) };
        (CACHE_CAPACITY.get() != 0).then(|| CACHE.get(key))?
    }

    fn from_plan(key: Arc<dyn Key>, mut planner: Planner, mut plan: Box<dyn Plan>) -> Result<Self> {
        if !planner.preludes.is_empty() {
            plan = Box::new(planner.preludes.drain(..).chain([plan]).collect::<Vec<_>>());
        }
        let (description, nested) = planner.finish()?;
        let has_work = !description.outputs_are_empty();
        let (plan, nested) = if has_work { (plan, nested) } else { (Box::new(NoWork) as _, Vec::new()) };
        Ok(Self { description, key, plan, nested, has_work, planned_bytes: 0, built: OnceLock::new() })
    }

    fn remember(self: &Arc<Self>, built_bytes: usize) {
        CACHE.insert(self.key.clone(), self.clone(), self.planned_bytes + built_bytes);
    }

    fn build(self: &Arc<Self>) -> Result<()> {
        if self.built.get().is_none() {
            self.nested.iter().try_for_each(Self::build)?;
            let (operation, bytes) = make(|| jit::together(|| self.plan.build()))?;
            self.remember(bytes);
            // A racing thread's operation is as good as this one.
            let _ = self.built.set(operation);
        }
        Ok(())
    }

    /// Binds every parameter before `body` can write anything. `bind` takes those that `exact` does not.
    #[inline]
    pub(super) fn with_tensors<'a>(
        &'a self,
        exact: impl Fn(&Parameter) -> Option<*mut u8>,
        bind: impl Fn(&'a Parameter) -> Result<Bound<'a>>,
        body: impl FnOnce(&[Bound]) -> Result<()>,
    ) -> Result<()> {
        let mut tensors = ArrayVec::<_, 32>::new();
        if !self.has_work {
            return Ok(());
        } else if self.parameters.len() > tensors.capacity() {
            let either = |one: &'a Parameter| exact(one).map_or_else(|| bind(one), |at| Ok(Bound::new(&one.desc, at)));
            return body(&self.parameters.iter().map(either).collect::<Result<Vec<_>>>()?);
        }
        for parameter in &self.parameters {
            match exact(parameter) {
                Some(first_element) => tensors.push(Bound::new(&parameter.desc, first_element)),
                None => tensors.push(bind(parameter)?),
            }
        }
        body(&tensors)
    }

    pub(super) fn run(&self, tensors: &[Bound], scratchpad: *mut u8) -> Result<()> {
        let built = self.built.get().ok_or_else(|| invalid!("the primitive has not been built"))?;
        built.execute(&Execution::new(tensors, scratchpad))?;
        for (_, Bound { desc, buffers }) in self.parameters.iter().zip(tensors).filter(|pair| pair.0.zero_padding) {
            // SAFETY: the output was checked against this descriptor, and is written only from its first element on.
            unsafe { desc.zero_padding(buffers[0].wrapping_sub(desc.data_type().bytes(desc.offset()))) };
        }
        Ok(())
    }
}

/// A descriptor whose kernels exist.
#[derive(Clone)]
pub struct Primitive(Arc<Descriptor>);

impl Primitive {
    pub fn new(descriptor: Arc<Descriptor>) -> Result<Self> {
        let start = verbose::shows(Topic::Creation).then(Instant::now);
        let step = if descriptor.built.get().is_some() { "create:cache_hit" } else { "create:cache_miss" };
        Self::unannounced(descriptor).inspect(|primitive| primitive.0.profile(step, start))
    }

    /// As [`Self::new`], for a caller that prints its own verbose lines.
    pub fn unannounced(descriptor: Arc<Descriptor>) -> Result<Self> {
        descriptor.build()?;
        Ok(Self(descriptor))
    }

    pub fn descriptor(&self) -> &Arc<Descriptor> {
        &self.0
    }

    /// Checks the tensors that `find` returns for the arguments it needs, then runs.
    ///
    /// # Safety
    /// Each buffer is null or holds what its descriptor says, and nothing else uses the outputs meanwhile.
    #[inline]
    pub unsafe fn execute<'a>(&'a self, find: impl Fn(Argument) -> Option<Given<'a>>) -> Result<()> {
        let start = verbose::shows(Topic::Execution).then(Instant::now);
        // SAFETY: the caller's contract.
        unsafe { self.execute_unannounced(find) }.inspect(|()| self.0.profile("exec", start))
    }

    /// As [`Self::execute`], for a caller that prints its own verbose lines.
    ///
    /// # Safety
    /// As for [`Self::execute`].
    #[inline]
    pub unsafe fn execute_unannounced<'a>(&'a self, find: impl Fn(Argument) -> Option<Given<'a>>) -> Result<()> {
        let descriptor = &*self.0;
        descriptor.with_tensors(
            |parameter| parameter.bind_exact(find(parameter.argument)),
            |parameter| parameter.bind(find(parameter.argument)),
            |tensors| match descriptor.scratch_bytes {
                0 => descriptor.run(tensors, std::ptr::null_mut()),
                bytes if descriptor.scratchpad.is_zero() => with_scratch(bytes, |own| descriptor.run(tensors, own)),
                bytes => {
                    let given = find(Argument::SCRATCHPAD).ok_or_else(|| invalid!("the scratchpad is missing"))?;
                    descriptor.run(tensors, given.bytes(Argument::SCRATCHPAD, bytes)?)
                }
            },
        )
    }
}
