//! The buffers that the recurrence works in, and the copies between them and the caller's tensors.
//!
//! A buffer has six axes, and repeats along those of one element. Each gate's channels are padded to whole blocks.

use std::ops::Range;

use super::{ATTENTION, Cell, Direction, PEEPHOLE, PROJECTION, Stack};
use crate::error::Result;
use crate::kernel::epilogue::{Epilogue, Step};
use crate::memory::{Argument, BinaryAlgorithm, DataType, Dims, MemoryDesc, Propagation};
use crate::primitive::fusion::Tensor;
use crate::primitive::nest::{Indexing, Nest, View};
use crate::primitive::{Execution, Planner, Slot};

pub const LAYER: usize = 0;
pub const DIRECTION: usize = 1;
pub const STEP: usize = 2;
pub const ROW: usize = 3;
pub const GATE: usize = 4;
pub const CHANNEL: usize = 5;

/// The axis of a caller's tensor that goes with each of a buffer's.
type Axes = [Option<usize>; 6];
const SEQUENCE: Axes = [None, None, Some(0), Some(1), None, Some(2)];
pub const STATE: Axes = [Some(0), Some(1), None, Some(2), None, Some(3)];
const PER_GATE: Axes = [Some(0), Some(1), None, None, Some(2), Some(3)];

/// What the forward pass leaves for the backward one. Inference keeps only the current step of all but the states.
pub struct History {
    /// The stack's input and then each layer's output, with the initial state ahead of the first step.
    pub states: Tensor,
    /// An LSTM's cells, with the initial one ahead.
    pub cells: Tensor,
    /// The left factor of a step's second product: a GRU's reset state, or what an LSTM projects.
    pub inner: Tensor,
    /// Absent in inference, whose plan decides how many steps it has.
    pub gates: Tensor,
}

impl Tensor {
    /// A range of one axis.
    pub(super) fn part(&self, axis: usize, range: Range<usize>) -> Result<Self> {
        let mut dims: Dims = self.desc.dims().iter().copied().collect();
        let mut offsets: Dims = dims.iter().map(|_| 0).collect();
        (dims[axis], offsets[axis]) = (range.len(), range.start);
        let desc = self.desc.without_offset().submemory(&dims, &offsets)?;
        Ok(Self { slot: self.slot.advanced(desc.data_type().bytes(desc.offset())), desc: desc.without_offset() })
    }

    /// With other axes: see [`MemoryDesc::select_axes`]. An absent tensor stays so, and reads as zero in a map.
    pub(super) fn with_axes(&self, axes: &[Option<usize>]) -> Result<Self> {
        let desc = match self.slot.is_present() {
            true => self.desc.without_offset().select_axes(axes)?,
            false => MemoryDesc::plain(&[1], DataType::F32)?,
        };
        Ok(Self { slot: self.slot, desc })
    }

    /// Of a buffer with an initial step or with only one: all but the first step, or that one.
    pub(super) fn later(&self) -> Result<Self> {
        let steps = self.desc.dims()[STEP];
        self.part(STEP, usize::from(steps > 1)..steps)
    }
}

impl Stack {
    fn layout(&self, dims: [usize; 6], data_type: DataType) -> Result<(MemoryDesc, usize)> {
        let gate = dims[CHANNEL].next_multiple_of(self.block);
        let mut row = dims[GATE] * gate;
        // The rows of a tile would otherwise share few of the cache's sets.
        if self.batch * self.steps > 1 && row.is_multiple_of(1024 / data_type.size()) {
            row += 64 / data_type.size();
        }
        let rows = MemoryDesc::plain(&[&dims[..GATE], &[row]].concat(), data_type)?;
        let strides = [&rows.strides()[..GATE], &[gate, 1]].concat();
        Ok((MemoryDesc::with_strides(&dims, data_type, Some(&strides))?, rows.size()))
    }

    /// Scratch memory in f32, with a part for each direction.
    pub(super) fn buffer(&self, planner: &mut Planner, dims: [usize; 5]) -> Result<Tensor> {
        let [layers, steps, rows, gates, channels] = dims;
        let (desc, bytes) = self.layout([layers, self.directions, steps, rows, gates, channels], DataType::F32)?;
        Ok(Tensor { slot: planner.scratch(bytes), desc })
    }

    /// Lays the history out in the workspace, or for inference in scratch memory.
    pub(super) fn history(&self, planner: &mut Planner, propagation: Propagation) -> Result<History> {
        let &Self { layers, directions, steps, batch, hidden, .. } = self;
        let (is_kept, state_type) = (propagation != Propagation::ForwardInference, self.product.left_type());
        let has_inner = matches!(self.cell, Cell::Gru { is_linear: false, .. }) || self.has(PROJECTION);
        let (kept_layers, kept_steps) = if is_kept { (layers, steps) } else { (1, 1) };
        let mut bytes: usize = 0;
        let mut place = |is_needed: bool, [layers, steps, gates, channels]: [usize; 4], data_type| {
            if !is_needed {
                return Ok(None);
            }
            let (desc, size) = self.layout([layers, directions, steps, batch, gates, channels], data_type)?;
            let start = bytes;
            bytes = start + size.next_multiple_of(64);
            Ok(Some((start, desc)))
        };
        let widest = self.inputs.max(self.carried).max(self.outputs);
        let places = [
            place(true, [layers + 1, steps + 1, 1, widest], state_type)?,
            place(self.cell == Cell::Lstm, [layers, kept_steps + usize::from(is_kept), 1, hidden], DataType::F32)?,
            place(has_inner, [kept_layers, kept_steps, 1, hidden], state_type)?,
            place(is_kept, [layers, steps, self.cell.sums(), hidden], DataType::F32)?,
        ];
        let slot = match propagation {
            Propagation::ForwardInference => planner.scratch(bytes),
            Propagation::ForwardTraining => {
                planner.output(Argument::WORKSPACE, &MemoryDesc::plain(&[bytes], DataType::U8)?)
            }
            _ => planner.input(Argument::WORKSPACE, &MemoryDesc::plain(&[bytes], DataType::U8)?),
        };
        let tensor = |(start, desc)| Tensor { slot: slot.advanced(start), desc };
        let [states, cells, inner, gates] = places.map(|place| place.map(tensor).unwrap_or_default());
        Ok(History { states, cells, inner, gates })
    }

    /// Of a buffer with one more layer than the stack: what enters each layer, and what leaves it.
    pub(super) fn between_layers(&self, buffer: &Tensor) -> Result<[Tensor; 2]> {
        let entering = buffer.part(LAYER, 0..self.layers)?.part(CHANNEL, 0..self.inputs)?;
        Ok([entering, buffer.part(LAYER, 1..self.layers + 1)?.part(CHANNEL, 0..self.outputs)?])
    }

    /// For each layer and step: its input, the state that it starts from, and its output.
    pub(super) fn states(&self, states: &Tensor) -> Result<[Tensor; 3]> {
        let [input, output] = self.between_layers(&states.part(STEP, 1..self.steps + 1)?)?;
        Ok([input, states.part(LAYER, 1..self.layers + 1)?.part(CHANNEL, 0..self.carried)?, output])
    }
}

/// Maps that run together, before or after the recurrence.
pub struct Copies<'a> {
    stack: &'a Stack,
    pub nest: Nest,
    /// Applied to a float that goes into an integer buffer, or the other way round.
    pub coding: Epilogue,
}

impl<'a> Copies<'a> {
    pub(super) fn new(stack: &'a Stack, planner: &Planner, coding: Epilogue) -> Self {
        Self { stack, nest: Nest::new(planner), coding }
    }

    fn add(&mut self, planner: &mut Planner, dims: &[usize], views: Vec<View>) -> Result<()> {
        let is_integer = |index: usize| views[index].tensor.desc.data_type().is_integer();
        let sum = views[2..].iter().map(|_| Step::Binary(BinaryAlgorithm::Add, 0));
        let coding = self.coding.0.iter().copied().filter(|_| is_integer(0) != is_integer(1));
        let epilogue = Epilogue(sum.chain(coding).collect());
        self.nest.add(planner, dims, views, &epilogue)
    }

    /// Fills a buffer, and zeroes its padding, which would otherwise put NaNs or subnormals in the kernels' way.
    fn fill(&mut self, planner: &mut Planner, buffer: &Tensor, from: View) -> Result<()> {
        let mut dims: Dims = buffer.desc.dims().iter().copied().collect();
        self.add(planner, &dims, vec![buffer.clone().into(), from])?;
        let channels = dims[CHANNEL];
        dims[CHANNEL] = channels.next_multiple_of(self.stack.block) - channels;
        if dims[CHANNEL] == 0 {
            return Ok(());
        }
        let padding = View::from(buffer.clone()).with(CHANNEL, Indexing::Shifted(channels));
        self.nest.add(planner, &dims, vec![padding, Tensor::default().with_axes(&[])?.into()], &Epilogue::default())
    }

    pub fn read(&mut self, planner: &mut Planner, buffer: &Tensor, argument: Argument, axes: Axes) -> Result<()> {
        self.fill(planner, buffer, self.stack.tensor(argument).with_axes(&axes)?.into())
    }

    /// A buffer with the biases, peepholes or zeros of every layer.
    pub fn per_gate(
        &mut self,
        planner: &mut Planner,
        argument: Argument,
        [gates, channels]: [usize; 2],
    ) -> Result<Tensor> {
        let buffer = self.stack.buffer(planner, [self.stack.layers, 1, 1, gates, channels])?;
        self.read(planner, &buffer, argument, PER_GATE)?;
        Ok(buffer)
    }

    pub fn peephole(&mut self, planner: &mut Planner) -> Result<Tensor> {
        if self.stack.has(PEEPHOLE) {
            self.per_gate(planner, PEEPHOLE, [3, self.stack.hidden])
        } else {
            Ok(Tensor::default())
        }
    }

    pub fn write_state(&mut self, planner: &mut Planner, buffer: &Tensor, argument: Argument) -> Result<()> {
        if !self.stack.has(argument) {
            return Ok(());
        }
        let to = self.stack.tensor(argument).with_axes(&STATE)?;
        self.add(planner, buffer.desc.dims(), vec![to.into(), buffer.clone().into()])
    }

    /// A view in which the steps run as `direction` meets them.
    fn in_order(&self, view: View, direction: usize) -> View {
        let is_reversed = direction == 1 || self.stack.direction == Direction::RightToLeft;
        if is_reversed { view.with(STEP, Indexing::Reversed(self.stack.steps)) } else { view }
    }

    /// The channels of a caller's sequence that go with one direction of `buffer`.
    fn sequence(&self, argument: Argument, buffer: &Tensor, direction: usize) -> Result<View> {
        let (tensor, channels) = (self.stack.tensor(argument).with_axes(&SEQUENCE)?, buffer.desc.dims()[CHANNEL]);
        let shift = direction * (tensor.desc.dims()[CHANNEL] - channels);
        Ok(View::from(tensor).with(CHANNEL, Indexing::Shifted(shift)))
    }

    /// Gives each direction of one layer a sequence, or its half of one with twice the channels.
    pub fn read_sequence(&mut self, planner: &mut Planner, buffer: &Tensor, argument: Argument) -> Result<()> {
        (0..self.stack.directions).try_for_each(|direction| {
            let from = self.in_order(self.sequence(argument, buffer, direction)?, direction);
            self.fill(planner, &buffer.part(DIRECTION, direction..direction + 1)?, from)
        })
    }

    /// The reverse of [`Self::read_sequence`], which adds the directions where they meet.
    pub fn write_sequence(&mut self, planner: &mut Planner, buffer: &Tensor, argument: Argument) -> Result<()> {
        let from =
            |direction: usize| Ok(self.in_order(buffer.part(DIRECTION, direction..direction + 1)?.into(), direction));
        let sources = (0..self.stack.directions).map(from).collect::<Result<Vec<View>>>()?;
        let is_joined = self.stack.tensor(argument).desc.dims()[2] == buffer.desc.dims()[CHANNEL];
        for (direction, sources) in sources.chunks(if is_joined { 2 } else { 1 }).enumerate() {
            let views = [&[self.sequence(argument, buffer, direction)?], sources].concat();
            self.add(planner, sources[0].tensor.desc.dims(), views)?;
        }
        Ok(())
    }

    /// A buffer with the attention of every step, if the cell takes any.
    pub fn attention(&mut self, planner: &mut Planner) -> Result<Tensor> {
        if !self.stack.has(ATTENTION) {
            return Ok(Tensor::default());
        }
        let desc =
            MemoryDesc::plain(&[1, self.stack.directions, self.stack.steps, self.stack.batch, 1, 1], DataType::F32)?;
        let buffer = planner.tensor_scratch(desc);
        for direction in 0..self.stack.directions {
            let to = buffer.part(DIRECTION, direction..direction + 1)?;
            let from = self.in_order(self.sequence(ATTENTION, &buffer, direction)?, direction);
            self.add(planner, to.desc.dims(), vec![to.clone().into(), from])?;
        }
        Ok(buffer)
    }
}

/// A buffer as the recurrence walks it.
#[derive(Clone, Copy, Default)]
pub struct Stream {
    slot: Slot,
    /// Bytes along each axis.
    pub strides: [usize; 6],
    /// Steps after which it starts over.
    period: usize,
}

/// A layer, direction, step and row.
pub type Place = [usize; 4];

impl Stream {
    pub fn new(buffer: &Tensor) -> Self {
        let (desc, size) = (&buffer.desc, buffer.desc.data_type().size());
        let extent = |axis: usize| desc.dims().get(axis).map_or(1, |&extent| extent);
        let strides = std::array::from_fn(|axis| if extent(axis) > 1 { desc.strides()[axis] * size } else { 0 });
        Self { slot: buffer.slot, strides, period: if extent(STEP) > 1 { extent(STEP) } else { usize::MAX } }
    }

    #[inline]
    pub fn at(&self, run: &Execution, [layer, direction, step, row]: Place, channel: usize) -> *mut u8 {
        let step = if step < self.period { step } else { step % self.period };
        let offset = [layer, direction, step, row, 0, channel]
            .iter()
            .zip(self.strides)
            .map(|(index, stride)| index * stride)
            .sum();
        run.pointer(self.slot).wrapping_add(offset)
    }
}
