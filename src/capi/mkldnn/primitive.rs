//! Primitives, which are bound to their memories for life. A handle is a counted reference, and so is each binding.

use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::time::Instant;

use super::*;
use crate::primitive::{Given, Primitive};
use crate::runtime::Buffer;
use crate::runtime::verbose::{self, Topic};
use crate::{ensure, invalid};

type Kind = mkldnn_primitive_kind_t;

pub struct LegacyPrimitive {
    pub(super) descriptor: Arc<LegacyDescriptor>,
    /// Of a memory.
    buffer: AtomicPtr<u8>,
    inputs: Vec<Input>,
    outputs: Vec<Arc<LegacyPrimitive>>,
    /// One for each step of the recipe.
    steps: Vec<Primitive>,
    temporary: Option<Buffer>,
}

struct Input {
    /// The primitive and the output of it that the caller named.
    given: (Arc<LegacyPrimitive>, usize),
    /// The memory that this leads to.
    memory: Arc<LegacyPrimitive>,
}

impl LegacyPrimitive {
    pub(super) fn buffer(&self) -> Result<&AtomicPtr<u8>> {
        ensure!(self.descriptor.kind == Kind::mkldnn_memory, "the primitive is not a memory");
        Ok(&self.buffer)
    }

    /// The memory that holds one of the results.
    fn result(self: &Arc<Self>, index: usize) -> Result<&Arc<Self>> {
        match (self.descriptor.kind, index) {
            (Kind::mkldnn_memory, 0) => Ok(self),
            (Kind::mkldnn_view, 0) => Ok(&self.inputs[0].memory),
            _ => self.outputs.get(index).ok_or_else(|| invalid!("the primitive has no output {index}")),
        }
    }

    fn pointer(&self, place: Place) -> *mut u8 {
        let (start, offset) = match place {
            Place::Nowhere => (std::ptr::null_mut(), 0),
            Place::Input(position, offset) => (self.inputs[position].memory.buffer.load(Relaxed), offset),
            Place::Output(position, offset) => (self.outputs[position].buffer.load(Relaxed), offset),
            Place::Temporary(offset) => (self.temporary.as_ref().map_or(std::ptr::null_mut(), Buffer::pointer), offset),
            Place::Address(address) => (address as *mut u8, 0),
        };
        if start.is_null() { start } else { start.wrapping_add(offset) }
    }

    /// Runs on the buffers that the memories point to now. The primitive descriptor says what is in them.
    ///
    /// # Safety
    /// Each buffer is null or holds that, and nothing else uses the outputs meanwhile.
    pub(super) unsafe fn execute(&self) -> Result<()> {
        let start = verbose::shows(Topic::Execution).then(Instant::now);
        for (primitive, step) in self.steps.iter().zip(&self.descriptor.recipe.steps) {
            let find = |wanted| {
                let &(_, place) = step.places.iter().find(|entry| entry.0 == wanted)?;
                Some(Given::new(step.descriptor.desc(wanted), self.pointer(place)))
            };
            // SAFETY: the caller's contract.
            unsafe { primitive.execute_unannounced(find) }?;
        }
        self.announce("exec", start);
        Ok(())
    }

    /// Prints a line in MKL-DNN's format for what was timed from `start`, if it was timed.
    fn announce(&self, event: &str, start: Option<Instant>) {
        let (kind, recipe) = (self.descriptor.kind, &self.descriptor.recipe);
        let Some((start, step)) = start.zip(recipe.steps.get(recipe.main_step)) else { return };
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        let moves_data = [Kind::mkldnn_reorder, Kind::mkldnn_sum, Kind::mkldnn_concat].contains(&kind);
        let tensor = |(index, (role, memory)): (usize, &(Role, Option<Arc<LegacyDescriptor>>))| {
            let desc = memory.as_ref()?.memory().ok()?.desc;
            let (data_type, format) = (desc.data_type.short_name()?, desc.format.short_name()?);
            let label = match role {
                Role::Source if moves_data => return Some(format!("in:{data_type}_{format}")),
                _ if moves_data => return Some(format!("out:{data_type}_{format}")),
                Role::Source | Role::DiffSource => "fsrc",
                Role::Weights | Role::DiffWeights if index > 0 && desc.ndims == 1 => "fbia",
                Role::Weights | Role::DiffWeights => "fwei",
                Role::Destination | Role::DiffDestination => "fdst",
                Role::Workspace => "fws",
            };
            Some(format!("{label}:{format}"))
        };
        let tensors = recipe.tensors.iter().enumerate().filter_map(tensor).collect::<Vec<_>>().join(" ");
        let [implementation, propagation, _, _, auxiliary, problem] = step.descriptor.fields();
        let kind = kind.short_name().unwrap_or_default();
        verbose::print_legacy(&format!(
            "{event},{kind},{implementation},{propagation},{tensors},{auxiliary},{problem},{milliseconds:.6}"
        ));
    }
}

/// Creates a primitive and binds it to as many inputs and outputs as its descriptor counts, in the order that the
/// descriptor's `mkldnn_query_input_pd` and `mkldnn_query_output_pd` give. It keeps them alive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_create(
    primitive: *mut *mut LegacyPrimitive,
    primitive_desc: *const LegacyDescriptor,
    inputs: *const mkldnn_primitive_at_t,
    outputs: *mut *const LegacyPrimitive,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        hand_out(primitive, || {
            let (descriptor, start) =
                (another_reference(primitive_desc)?, verbose::shows(Topic::Creation).then(Instant::now));
            let input = |at: &mkldnn_primitive_at_t| {
                let given = another_reference(at.primitive)?;
                Ok(Input { memory: given.result(at.output_index)?.clone(), given: (given, at.output_index) })
            };
            let output = |&output: &*const LegacyPrimitive| another_reference(output)?.result(0).cloned();
            let recipe = &descriptor.recipe;
            let created = LegacyPrimitive {
                buffer: AtomicPtr::default(),
                inputs: borrow_slice(inputs, recipe.inputs.len())?.iter().map(input).collect::<Result<_>>()?,
                outputs: borrow_slice(outputs, descriptor.output_count())?.iter().map(output).collect::<Result<_>>()?,
                steps: recipe
                    .steps
                    .iter()
                    .map(|step| Primitive::unannounced(step.descriptor.clone()))
                    .collect::<Result<_>>()?,
                temporary: (recipe.temporary_bytes > 0).then(|| Buffer::new(recipe.temporary_bytes)).transpose()?,
                descriptor,
            };
            created.announce("create", start);
            Ok(Arc::new(created))
        })
    }
}

/// Reports a primitive's descriptor, which belongs to the primitive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_get_primitive_desc(
    primitive: *const LegacyPrimitive,
    primitive_desc: *mut *const LegacyDescriptor,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(primitive_desc, || Ok(Arc::as_ptr(&borrow(primitive)?.descriptor))) }
}

/// Reports an input as it was given at creation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_get_input_at(
    primitive: *const LegacyPrimitive,
    index: usize,
    input: *mut mkldnn_primitive_at_t,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        answer(input, || {
            let found = borrow(primitive)?.inputs.get(index).ok_or_else(|| invalid!("there is no input {index}"))?;
            Ok(mkldnn_primitive_at(Arc::as_ptr(&found.given.0), found.given.1))
        })
    }
}

/// Reports the memory that holds an output. A memory is its own output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_get_output(
    primitive: *const LegacyPrimitive,
    index: usize,
    output: *mut *const LegacyPrimitive,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { answer(output, || another_reference(primitive)?.result(index).map(Arc::as_ptr)) }
}

/// Releases a primitive. It lives on while another primitive or a stream refers to it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_primitive_destroy(primitive: *mut LegacyPrimitive) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { boundary::release(primitive) }.into()
}

/// Names an output of a primitive, or a memory with index 0, as an input.
#[unsafe(no_mangle)]
pub extern "C" fn mkldnn_primitive_at(primitive: *const LegacyPrimitive, output_index: usize) -> mkldnn_primitive_at_t {
    mkldnn_primitive_at_t { primitive, output_index }
}
