//! How an operation of MKL-DNN is carried out by primitives of the core.

use super::post_ops::Entry;
use super::*;
use crate::capi::target;
use crate::ensure;
use crate::memory::{Argument, Attributes, BinaryAlgorithm, DataType, Eltwise, EltwiseAlgorithm, MemoryDesc, PostOp};
use crate::primitive::fusion::masked_dims;
use crate::primitive::{Descriptor, Problem};
use crate::runtime::Buffer;

/// The mask of the channel axis.
const CHANNELS: u32 = 2;

/// What a query calls a tensor. Those of one role are numbered in the order of their declaration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Source,
    DiffSource,
    Weights,
    DiffWeights,
    Destination,
    DiffDestination,
    Workspace,
}

/// The buffer of an argument.
#[derive(Clone, Copy, Default)]
pub(super) enum Place {
    #[default]
    Nowhere,
    /// The caller's input at this position, and a number of bytes into it.
    Input(usize, usize),
    Output(usize, usize),
    /// Bytes into the memory that the primitive keeps for what passes between its steps.
    Temporary(usize),
    /// An array of the attributes.
    Address(usize),
}

impl Place {
    pub fn advanced(self, bytes: usize) -> Self {
        match self {
            Self::Nowhere => self,
            Self::Input(position, offset) => Self::Input(position, offset + bytes),
            Self::Output(position, offset) => Self::Output(position, offset + bytes),
            Self::Temporary(offset) => Self::Temporary(offset + bytes),
            Self::Address(address) => Self::Address(address + bytes),
        }
    }
}

/// A tensor in the core's terms.
#[derive(Clone, Default)]
pub(super) struct Operand {
    pub place: Place,
    pub desc: MemoryDesc,
}

pub(super) struct Step {
    pub descriptor: Arc<Descriptor>,
    pub places: Vec<(Argument, Place)>,
}

/// The core's attributes for one step, with the arrays that they call for.
#[derive(Default)]
pub(super) struct Extras {
    pub attributes: Attributes,
    pub places: Vec<(Argument, Place)>,
}

impl Extras {
    pub fn function(&mut self, algorithm: EltwiseAlgorithm, alpha: f32, beta: f32) {
        self.attributes.post_ops.push(PostOp::Eltwise(Eltwise::new(algorithm, alpha, beta)));
    }

    fn scale(&mut self, factor: f32) {
        if factor != 1.0 {
            // Adding minus zero changes no value, and no sign.
            self.function(EltwiseAlgorithm::Linear, factor, -0.0);
        }
    }

    /// Combines the result with a tensor.
    pub fn combine(&mut self, algorithm: BinaryAlgorithm, Operand { place, desc }: Operand) {
        self.places.push((Argument::post_op(self.attributes.post_ops.len(), Argument::SOURCE_1), place));
        self.attributes.post_ops.push(PostOp::Binary { algorithm, operand: desc, condition: None });
    }

    /// Combines a result of these dimensions with floats that vary along the axes in `mask`.
    fn combine_array(&mut self, algorithm: BinaryAlgorithm, address: usize, dims: &[usize], mask: u32) -> Result<()> {
        let desc = MemoryDesc::plain(&masked_dims(dims, mask), DataType::F32)?;
        self.combine(algorithm, Operand { place: Place::Address(address), desc });
        Ok(())
    }

    fn post_op(&mut self, entry: Entry, dims: &[usize]) -> Result<()> {
        match entry {
            Entry::Sum { scale } => self.attributes.post_ops.push(PostOp::sum(scale)),
            Entry::Eltwise { scale, algorithm, alpha, beta } => {
                self.attributes.post_ops.push(PostOp::Eltwise(algorithm.eltwise(alpha, beta)?));
                self.scale(scale);
            }
            Entry::Depthwise { algorithm: mkldnn_alg_kind_t::mkldnn_depthwise_prelu, weights, .. } => {
                let argument = Argument::post_op(self.attributes.post_ops.len(), Argument::WEIGHTS);
                self.places.push((argument, Place::Address(weights)));
                self.attributes.post_ops.push(PostOp::Prelu { mask: CHANNELS });
            }
            Entry::Depthwise { weights, biases, .. } => {
                self.combine_array(BinaryAlgorithm::Multiply, weights, dims, CHANNELS)?;
                self.combine_array(BinaryAlgorithm::Add, biases, dims, CHANNELS)?;
            }
            Entry::Binarization { .. } => return Err(unserved("a binarization that does not end a convolution")),
            Entry::Convolution(_) => return Err(unserved("a depthwise convolution post-op here")),
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Recipe {
    pub attributes: LegacyAttributes,
    /// The forward primitive that a backward one was given.
    pub hint: Option<Arc<LegacyDescriptor>>,
    /// No tensor whose format is `any` may get padding.
    pub avoids_padding: bool,
    /// What queries find: the descriptor of each tensor's memory, or none for an absent one.
    pub tensors: Vec<(Role, Option<Arc<LegacyDescriptor>>)>,
    /// The descriptors of the memories that a primitive is created with, in order.
    pub inputs: Vec<Arc<LegacyDescriptor>>,
    pub outputs: Vec<Arc<LegacyDescriptor>>,
    pub steps: Vec<Step>,
    /// The step that stands for all in queries and verbose lines.
    pub main_step: usize,
    pub temporary_bytes: usize,
}

impl Recipe {
    /// Declares a tensor that queries report, without a position among the inputs or outputs.
    pub fn list(&mut self, role: Role, desc: &mkldnn_memory_desc_t) -> Result<Option<Arc<LegacyDescriptor>>> {
        let memory = (!desc.is_absent()).then(|| LegacyDescriptor::of_memory(desc)).transpose()?;
        self.tensors.push((role, memory.clone()));
        Ok(memory)
    }

    /// Declares the next input or output, unless the tensor is absent.
    pub fn place(&mut self, role: Role, desc: &mkldnn_memory_desc_t, is_output: bool) -> Result<Place> {
        let Some(memory) = self.list(role, desc)? else { return Ok(Place::Nowhere) };
        let list = if is_output { &mut self.outputs } else { &mut self.inputs };
        list.push(memory);
        Ok(if is_output { Place::Output(list.len() - 1, 0) } else { Place::Input(list.len() - 1, 0) })
    }

    pub fn input(&mut self, role: Role, desc: &mkldnn_memory_desc_t) -> Result<Operand> {
        Ok(Operand { desc: desc.to_core()?, place: self.place(role, desc, false)? })
    }

    pub fn output(&mut self, role: Role, desc: &mkldnn_memory_desc_t) -> Result<Operand> {
        Ok(Operand { desc: desc.to_core()?, place: self.place(role, desc, true)? })
    }

    pub fn temporary(&mut self, desc: MemoryDesc) -> Operand {
        let place = Place::Temporary(self.temporary_bytes);
        self.temporary_bytes += desc.size().next_multiple_of(Buffer::ALIGNMENT);
        Operand { place, desc }
    }

    pub fn tensor(&self, role: Role, index: usize) -> Option<&Arc<LegacyDescriptor>> {
        self.tensors.iter().filter(|tensor| tensor.0 == role).nth(index)?.1.as_ref()
    }

    /// The hint's first tensor of a role, or else the absent tensor.
    pub fn hinted(&self, role: Role) -> mkldnn_memory_desc_t {
        let memory = self.hint.as_ref().and_then(|hint| hint.recipe.tensor(role, 0)?.memory().ok());
        memory.map(|memory| memory.desc).unwrap_or_default()
    }

    /// The output scales, if they must vary as the mask says over these dimensions. One alone suits any mask.
    pub fn varying_scales(&self, dims: &[usize]) -> Result<Option<(usize, u32)>> {
        let (LegacyAttributes { scales, .. }, mask) = (&self.attributes, self.attributes.mask as u32);
        let needed: usize = masked_dims(dims, mask).iter().product();
        if scales.len() == 1 || needed == 1 {
            return Ok(None);
        }
        ensure!(scales.len() >= needed, "mask {mask} of {dims:?} calls for {needed} scales, not {}", scales.len());
        Ok(Some((scales.as_ptr() as usize, mask)))
    }

    /// Adds what makes a result: the output scales if `is_scaled`, some post-ops, and the rounding.
    pub fn extend(&self, extras: &mut Extras, result: &MemoryDesc, is_scaled: bool, entries: &[Entry]) -> Result<()> {
        let dims = result.dims();
        if is_scaled && self.attributes.has_scales() {
            match self.varying_scales(dims)? {
                Some((scales, mask)) => extras.combine_array(BinaryAlgorithm::Multiply, scales, dims, mask)?,
                None => extras.scale(self.attributes.scales[0]),
            }
        }
        entries.iter().try_for_each(|&entry| extras.post_op(entry, dims))?;
        if self.attributes.rounding == mkldnn_round_mode_t::mkldnn_round_down && result.data_type().is_integer() {
            extras.function(EltwiseAlgorithm::Floor, 0.0, 0.0);
        }
        Ok(())
    }

    /// As [`Self::extend`], from nothing.
    pub fn extras(&self, result: &MemoryDesc, is_scaled: bool, entries: &[Entry]) -> Result<Extras> {
        let mut extras = Extras::default();
        self.extend(&mut extras, result, is_scaled, entries)?;
        Ok(extras)
    }

    /// As [`Self::extras`], with all of the attributes.
    pub fn all_extras(&self, result: &MemoryDesc) -> Result<Extras> {
        self.extras(result, true, &self.attributes.post_ops.0)
    }

    /// Adds a step that helps the main one.
    pub fn aside(&mut self, problem: &impl Problem, extras: Extras, places: &[(Argument, Place)]) -> Result<()> {
        let descriptor = Descriptor::new(problem, &extras.attributes, target()?)?;
        self.steps.push(Step { descriptor, places: [places, &extras.places].concat() });
        Ok(())
    }

    /// Adds the main step.
    pub fn step(&mut self, problem: &impl Problem, extras: Extras, places: &[(Argument, Place)]) -> Result<()> {
        self.main_step = self.steps.len();
        self.aside(problem, extras, places)
    }

    /// Declares the workspace of the main step, if it has one, as the next output or input.
    pub fn workspace(&mut self, is_output: bool) -> Result<()> {
        let desc = mkldnn_memory_desc_t::from_core(self.steps[self.main_step].descriptor.desc(Argument::WORKSPACE))?;
        let place = self.place(Role::Workspace, &desc, is_output)?;
        self.steps[self.main_step].places.push((Argument::WORKSPACE, place));
        Ok(())
    }
}
