//! Collects what a problem says about itself while it plans.

use super::arguments::Parameter;
use super::{Description, Descriptor, Feature, Kind, Nested, Plan, Problem, Property, Slot, Value};
use crate::error::{Error, Result};
use crate::memory::{
    Argument, Attributes, DataType, MAX_ELEMENTS, MemoryDesc, Propagation, Quantization, QuantizationMode, RUNTIME,
    ScratchpadMode,
};
use crate::runtime::{Buffer, Target};
use crate::{ensure, ensure_served};
use std::sync::Arc;

pub struct Planner<'a> {
    pub target: Target,
    pub attributes: &'a Attributes,
    pub(super) description: Description,
    accepted: Vec<Feature>,
    nested: Vec<Arc<Descriptor>>,
    pub(super) preludes: Vec<Box<dyn Plan>>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(target: Target, attributes: &'a Attributes) -> Self {
        let description = Description { attributes: attributes.clone(), ..Description::default() };
        Self { target, attributes, description, accepted: Vec::new(), nested: Vec::new(), preludes: Vec::new() }
    }

    pub fn kind(&mut self, kind: Kind, propagation: Propagation) {
        (self.description.kind, self.description.propagation) = (kind, propagation);
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.description.kind == kind
    }

    /// Names the method, which is reported as `name:isa`. The default is `jit`.
    pub fn implementation(&mut self, name: &str) {
        let name = format!("{name}:{}", self.target.isa.name());
        self.description.implementation = std::ffi::CString::new(name).unwrap_or_default();
    }

    /// Takes oneDNN's name for it without `dnnl_`, such as `convolution_direct`.
    pub fn algorithm(&mut self, name: &'static str) {
        self.property(Property::Algorithm, name);
    }

    pub fn property(&mut self, property: Property, value: impl Into<Value>) {
        self.description.properties.push((property, value.into()));
    }

    /// Sets the problem's text in verbose lines. The default is the dimensions of the inputs.
    pub fn problem_text(&mut self, text: impl Fn() -> String + Send + Sync + 'static) {
        self.description.problem_text = Some(Box::new(text));
    }

    /// A problem that calls for a feature which its primitive has not accepted is refused.
    pub fn accept(&mut self, features: impl IntoIterator<Item = Feature>) {
        self.accepted.extend(features);
    }

    pub fn accepts(&self, feature: Feature) -> bool {
        self.accepted.contains(&feature)
    }

    /// The attributes that queries return, for resolving `any` in them.
    pub fn reported_attributes(&mut self) -> &mut Attributes {
        &mut self.description.attributes
    }

    /// Declares a tensor to be read. The zero descriptor gives [`Slot::ABSENT`].
    pub fn input(&mut self, argument: Argument, desc: &MemoryDesc) -> Slot {
        self.declare(argument, desc, false)
    }

    /// Declares a tensor to be read as `step` describes its argument `of`, or [`Slot::ABSENT`] if it has none.
    pub fn input_of(&mut self, argument: Argument, step: &Description, of: Argument) -> Slot {
        let slot = self.input(argument, step.desc(of));
        self.parameter(slot).into_iter().for_each(|parameter| parameter.is_array = step.is_array(of));
        slot
    }

    /// Declares a tensor to be written, and perhaps read. The zero descriptor gives [`Slot::ABSENT`].
    pub fn output(&mut self, argument: Argument, desc: &MemoryDesc) -> Slot {
        self.declare(argument, desc, true)
    }

    fn declare(&mut self, argument: Argument, desc: &MemoryDesc, is_output: bool) -> Slot {
        if desc.is_zero() {
            return Slot::ABSENT;
        }
        self.description.parameters.push(Parameter::new(argument, desc, is_output));
        Slot::tensor(self.description.parameters.len() - 1)
    }

    /// Accepts and declares the scales of a tensor of these dimensions: a row-major array, or [`Slot::ABSENT`].
    pub fn scales(&mut self, of: Argument, dims: &[usize]) -> Result<Slot> {
        self.quantization(Feature::Scales(of), Argument::scales(of), self.attributes.scales(of), dims)
    }

    /// As [`Self::scales`].
    pub fn zero_points(&mut self, of: Argument, dims: &[usize]) -> Result<Slot> {
        self.quantization(Feature::ZeroPoints(of), Argument::zero_points(of), self.attributes.zero_points(of), dims)
    }

    /// Accepts `feature`, and declares the values that `shape` gives a tensor of these dimensions.
    pub fn quantization(
        &mut self,
        feature: Feature,
        argument: Argument,
        shape: Option<&Quantization>,
        dims: &[usize],
    ) -> Result<Slot> {
        let Some(shape) = shape else { return Ok(Slot::ABSENT) };
        self.accept([feature]);
        let mut count = 1;
        for (axis, &extent) in dims.iter().enumerate().filter(|(axis, _)| shape.mask >> axis & 1 != 0) {
            let group = (axis + shape.groups.len()).checked_sub(dims.len()).map_or(1, |index| shape.groups[index]);
            let divides = group != 0 && (extent == RUNTIME || extent.is_multiple_of(group));
            ensure!(divides, "{feature:?}: groups of {group} do not divide a dimension of {extent}");
            count = if count == RUNTIME || extent == RUNTIME { RUNTIME } else { count * (extent / group) };
        }
        let desc = MemoryDesc::plain(&[count], shape.data_type)?;
        let slot = self.declare(argument, &desc, shape.mode != QuantizationMode::Static);
        self.parameter(slot).into_iter().for_each(|parameter| parameter.is_array = true);
        Ok(slot)
    }

    /// Has an output's padding zeroed after each execution, for kernels that do not see to it.
    pub fn zero_padding(&mut self, output: Slot) {
        self.parameter(output).into_iter().for_each(|parameter| parameter.zero_padding = parameter.desc.has_padding());
    }

    /// Lets callers leave out a tensor that was declared only for queries to report.
    pub fn ignore(&mut self, tensor: Slot) {
        self.parameter(tensor).into_iter().for_each(|parameter| parameter.is_ignored = true);
    }

    /// Lets a tensor be passed as another type of the same size. Its bits are still used as planned.
    pub fn allow_retyping(&mut self, tensor: Slot) {
        self.parameter(tensor).into_iter().for_each(|parameter| parameter.may_be_retyped = true);
    }

    fn parameter(&mut self, slot: Slot) -> Option<&mut Parameter> {
        self.description.parameters.get_mut(slot.parameter())
    }

    /// Whether the outputs declared so far have no elements. If that holds of all, execution does nothing.
    pub fn outputs_are_empty(&self) -> bool {
        self.description.outputs_are_empty()
    }

    /// Reserves uninitialised bytes that start on a cache line.
    pub fn scratch(&mut self, bytes: usize) -> Slot {
        self.scratch_each(1, bytes)
    }

    /// Reserves as [`Self::scratch`] does for each of `parts` parts, which [`super::Execution::part`] tells apart.
    pub fn scratch_each(&mut self, parts: usize, bytes: usize) -> Slot {
        // A processor fetches on along a loop's stride. It must find untouched bytes there, not another core's.
        let gap =
            if parts > 1 && bytes > 0 { (4 * bytes.clamp(1 << 10, 1 << 20)).min(self.target.l2_bytes / 4) } else { 0 };
        let stride = (bytes.min(MAX_ELEMENTS) + gap).next_multiple_of(Buffer::ALIGNMENT);
        let offset = self.description.scratch_bytes;
        self.description.scratch_bytes = offset.saturating_add(stride.saturating_mul(parts));
        Slot::scratch(offset, if parts > 1 { stride } else { 0 })
    }

    /// Has `plan` run, after the preludes so far, before the plan that the problem returns.
    pub fn prelude(&mut self, plan: Box<dyn Plan>) {
        self.preludes.push(plan);
    }

    /// Plans another primitive as a step of this one. It is built with this one and uses part of its scratchpad.
    pub fn nest(&mut self, problem: impl Problem, attributes: &Attributes) -> Result<Nested> {
        self.nest_for(self.target, 1, &problem, attributes)
    }

    /// As [`Self::nest`], for a step that each of `parts` parts runs on its own thread with [`Nested::run_part`].
    pub fn nest_each(&mut self, parts: usize, problem: impl Problem, attributes: &Attributes) -> Result<Nested> {
        self.nest_for(Target { threads: 1, ..self.target }, parts, &problem, attributes)
    }

    fn nest_for(&mut self, target: Target, parts: usize, problem: &impl Problem, given: &Attributes) -> Result<Nested> {
        let deterministic = given.deterministic || self.attributes.deterministic;
        let descriptor = Descriptor::new(problem, &Attributes { deterministic, ..given.clone() }, target)?;
        self.nested.push(descriptor.clone());
        Ok(Nested { scratch: self.scratch_each(parts, descriptor.scratch_bytes), descriptor })
    }

    pub(super) fn finish(mut self) -> Result<(Description, Vec<Arc<Descriptor>>)> {
        if self.description.implementation.is_empty() {
            self.implementation("jit");
        }
        let mut description = self.description;
        let kind = description.kind;
        for feature in description.features() {
            ensure_served!(self.accepted.contains(&feature), "{kind:?} does not take {feature:?}");
        }
        description.parameters.iter().try_for_each(Parameter::validate)?;
        description.parameters.shrink_to_fit();
        description.scratch_bytes = match description.scratch_bytes {
            bytes if bytes == 0 || description.outputs_are_empty() => 0,
            MAX_ELEMENTS.. => return Err(Error::OutOfMemory),
            bytes => bytes + Buffer::ALIGNMENT,
        };
        if description.scratch_bytes != 0 && self.attributes.scratchpad_mode == ScratchpadMode::User {
            description.scratchpad = MemoryDesc::plain(&[description.scratch_bytes], DataType::U8)?;
        }
        Ok((description, self.nested))
    }
}
