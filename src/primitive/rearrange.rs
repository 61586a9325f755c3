//! Primitives that join tensors or move their elements about: concatenation, sum and shuffle.

use super::elementwise::ensure_same_shape;
use super::fusion::{Fusion, Tensor};
use super::nest::{Indexing, Nest, View, map, resolved};
use super::{Kind, Plan, Planner, Problem, Property};
use crate::error::Result;
use crate::kernel::epilogue::Step;
use crate::memory::{Argument, DataType, Dims, Eltwise, EltwiseAlgorithm, Float, MemoryDesc, Propagation};
use crate::{ensure, invalid};

/// The inputs that one map adds up; more would only thrash the prefetchers.
const TERMS_PER_PASS: usize = 16;
/// The argument numbers of further inputs would run into those of attributes.
pub const MOST_SOURCES: usize = 3072;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Concat {
    pub axis: usize,
    pub sources: Vec<MemoryDesc>,
    /// The zero descriptor leaves the type and the layout to the sources.
    pub destination: MemoryDesc,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Sum {
    pub terms: Vec<(Float, MemoryDesc)>,
    /// The zero descriptor leaves the type and the layout to the sources.
    pub destination: MemoryDesc,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shuffle {
    pub propagation: Propagation,
    pub axis: usize,
    pub group_size: usize,
    /// Backward, the gradient of the destination.
    pub input: MemoryDesc,
    pub output: MemoryDesc,
}

/// Declares a destination of these dimensions. If that is open, it takes the first blocked layout of the sources, or
/// else that of the largest, whose strides say most about the order of the axes.
fn destination_for(planner: &mut Planner, given: &MemoryDesc, dims: &[usize], sources: &[Tensor]) -> Result<Tensor> {
    ensure!(given.is_zero() || given.dims() == dims, "the destination is {:?} instead of {dims:?}", given.dims());
    let descs = || sources.iter().map(|source| &source.desc);
    let model = descs().rev().max_by_key(|desc| if desc.blocks().is_empty() { desc.elements() } else { usize::MAX });
    let model = model.ok_or_else(|| invalid!("there are no sources"))?;
    let desc = if given.is_zero() { &MemoryDesc::any(dims, sources[0].desc.data_type())? } else { given };
    Ok(planner.tensor_output(Argument::DESTINATION, &resolved(desc, model)?))
}

fn declare_sources<'a>(planner: &mut Planner, descs: impl Iterator<Item = &'a MemoryDesc>) -> Vec<Tensor> {
    descs.enumerate().map(|(index, desc)| planner.tensor_input(Argument::multiple_source(index), desc)).collect()
}

impl Problem for Concat {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let (axis, first) = (self.axis, self.sources.first().ok_or_else(|| invalid!("there are no sources"))?);
        ensure!(axis < first.rank(), "there is no axis {axis} in {:?}", first.dims());
        let mut dims: Dims = first.dims().iter().copied().collect();
        dims[axis] = 0;
        for source in &self.sources {
            let agrees = |other| other == axis || source.dims()[other] == dims[other];
            let fits = source.rank() == dims.len() && (0..dims.len()).all(agrees);
            ensure!(fits, "{:?} cannot be joined to {:?} on axis {axis}", source.dims(), first.dims());
            dims[axis] = dims[axis].saturating_add(source.dims()[axis]);
        }
        planner.kind(Kind::Concat, Propagation::Undefined);
        planner.property(Property::Axis, axis);
        let sources = declare_sources(planner, self.sources.iter());
        let destination = destination_for(planner, &self.destination, &dims, &sources)?;
        let (mut nest, mut start) = (Nest::new(planner), 0);
        for (index, source) in sources.into_iter().enumerate() {
            let dims = self.sources[index].dims();
            let mut fusion = Fusion::new(dims);
            fusion.scale_whole(planner, Argument::multiple_source(index), None)?;
            let part = View::from(destination.clone()).with(axis, Indexing::Shifted(start));
            nest.add_fused(planner, dims, part, source.into(), fusion)?;
            start += dims[axis];
        }
        nest.zero_padding(planner, &destination)?;
        Ok(Box::new(nest))
    }
}

impl Problem for Sum {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let (scale, first) = self.terms.first().ok_or_else(|| invalid!("there are no sources"))?;
        self.terms.iter().try_for_each(|(_, desc)| ensure_same_shape(first, desc))?;
        planner.kind(Kind::Sum, Propagation::Undefined);
        let (dims, sources) = (first.dims(), declare_sources(planner, self.terms.iter().map(|term| &term.1)));
        let destination = destination_for(planner, &self.destination, dims, &sources)?;
        let (mut nest, mut so_far, mut fusion) = (Nest::new(planner), sources[0].clone(), Fusion::new(dims));
        if scale.0 != 1.0 {
            // Adding minus zero changes no value, and no sign.
            fusion.epilogue.0.push(Step::Eltwise(Eltwise::new(EltwiseAlgorithm::Linear, scale.0, -0.0)));
        }
        let mut partial = None;
        for (source, &(scale, _)) in sources.into_iter().zip(&self.terms).skip(1) {
            if fusion.operands.len() == TERMS_PER_PASS {
                let desc = destination.desc.like(&destination.desc)?.with_type(DataType::F32);
                let partial = partial.get_or_insert_with(|| planner.tensor_scratch(desc));
                let (from, steps) = (so_far.into(), std::mem::replace(&mut fusion, Fusion::new(dims)));
                nest.add_fused(planner, dims, partial.clone().into(), from, steps)?;
                nest.next_stage();
                so_far = partial.clone();
            }
            let operand = fusion.operand(source.slot, source.desc)?;
            fusion.epilogue.0.push(Step::Sum { operand, scale, zero_point: 0 });
        }
        nest.add_fused(planner, dims, destination.clone().into(), so_far.into(), fusion)?;
        nest.zero_padding(planner, &destination)?;
        Ok(Box::new(nest))
    }
}

impl Problem for Shuffle {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let (axis, size, dims) = (self.axis, self.group_size, self.input.dims());
        ensure_same_shape(&self.input, &self.output)?;
        ensure!(axis < dims.len(), "there is no axis {axis} in {dims:?}");
        ensure!(size > 0 && dims[axis].is_multiple_of(size), "groups of {size} do not divide {}", dims[axis]);
        planner.kind(Kind::Shuffle, self.propagation);
        planner.property(Property::Axis, axis);
        planner.property(Property::GroupSize, size);
        let (from, to, rows, columns) = match self.propagation.is_forward() {
            true => (Argument::SOURCE, Argument::DESTINATION, dims[axis] / size, size),
            false => (Argument::DIFF_DESTINATION, Argument::DIFF_SOURCE, size, dims[axis] / size),
        };
        let input = planner.tensor_input(from, &self.input);
        let output = planner.tensor_output(to, &resolved(&self.output, &self.input)?);
        map(planner, output, View::from(input).with(axis, Indexing::Transposed { rows, columns }), Fusion::new(dims))
    }
}
