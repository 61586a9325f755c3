//! One of the two layers, as a nested convolution for each shape of band.

use super::schedule::{Piece, Schedule};
use crate::error::Result;
use crate::memory::{Argument, Attributes, DataType, Dims, MemoryDesc, Propagation};
use crate::primitive::conversion::Conversions;
use crate::primitive::convolution::{Algorithm, Correlation, WeightsLayout, weights_axis};
use crate::primitive::fusion::{MOST_TENSORS, Tensor};
use crate::primitive::geometry::Axis;
use crate::primitive::{Execution, Kind, Nested, Plan, Planner, Problem, Slot};
use crate::runtime::Isa;
use arrayvec::ArrayVec;
use std::ops::Range;

/// The axes of a job's images.
const IMAGE: usize = 0;
const CHANNEL: usize = 1;
const ROW: usize = 3;
/// The order of [`Correlation::tensors`], before the operands.
const INPUT: usize = 0;
const WEIGHTS: usize = 1;
const OUTPUT: usize = 2;

/// What a layer does with the ring.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Writer,
    Reader,
}

pub struct Stage {
    /// The whole layer.
    pub job: Correlation,
    side: Side,
    /// By the number of channels and the vertical axis.
    steps: Vec<((usize, Axis), Nested)>,
}

/// A job as a primitive of its own, whose arguments are numbered as in [`Correlation::tensors`].
#[derive(Clone, PartialEq, Eq, Hash)]
struct Step(Correlation);

impl Problem for Step {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        planner.kind(Kind::Convolution, Propagation::ForwardInference);
        let mut job = self.0.clone();
        for (index, Tensor { slot, desc }) in job.tensors_mut().enumerate() {
            let argument = Argument::multiple_source(index);
            *slot = if index == OUTPUT { planner.output(argument, desc) } else { planner.input(argument, desc) };
        }
        job.plan(planner)
    }
}

/// Whether a band of an image is a tensor that starts on a byte.
fn has_bands(image: &MemoryDesc) -> bool {
    let is_on_channels = |&(axis, size): &(usize, usize)| axis == CHANNEL && size.is_power_of_two();
    image.blocks().iter().all(is_on_channels) && image.data_type().bits() >= 8
}

impl Stage {
    /// Converts once what could not be cut, or what every band would convert again.
    pub fn new(mut job: Correlation, side: Side, planner: &mut Planner, conversions: &mut Conversions) -> Result<Self> {
        job.algorithm = Algorithm::Direct;
        let (WeightsLayout { order, blocks }, given) = (job.weights_layout(planner.target.isa), &job.weights.desc);
        let packed = MemoryDesc::with_order(given.dims(), given.data_type(), &order, &blocks)?;
        if !given.same_layout(&packed) {
            conversions.input(planner, &mut job.weights, packed)?;
        }
        let source = (side == Side::Writer).then_some(&mut job.input);
        for image in source.into_iter().chain(&mut job.fusion.operands).filter(|image| !has_bands(&image.desc)) {
            let data_type = Some(image.desc.data_type()).filter(|own| own.bits() >= 8).unwrap_or(DataType::F32);
            let wanted = MemoryDesc::channels_last(image.desc.dims(), data_type)?;
            conversions.input(planner, image, wanted)?;
        }
        if side == Side::Reader && !has_bands(&job.output.desc) {
            let wanted = MemoryDesc::channels_last(job.output.desc.dims(), job.output.desc.data_type())?;
            conversions.output(planner, &mut job.output, wanted)?;
        }
        Ok(Self { job, side, steps: Vec::new() })
    }

    fn ring(&self) -> usize {
        if self.side == Side::Writer { OUTPUT } else { INPUT }
    }

    /// The axis of the weights that slices divide.
    fn weights_axis(&self) -> usize {
        if self.side == Side::Writer { weights_axis::OUT } else { weights_axis::GROUP }
    }

    /// A power of two that a slice must be a multiple of, unless it is the last.
    pub fn channel_unit(&self) -> usize {
        if self.side == Side::Writer && self.job.shape.groups > 1 {
            return self.job.output.desc.dims()[CHANNEL].next_power_of_two();
        }
        let images = self.job.streams().skip((self.side == Side::Writer).into());
        images.map(|image| image.desc.block(CHANNEL)).fold(self.job.weights.desc.block(self.weights_axis()), usize::max)
    }

    /// An estimate for one row of one channel.
    pub fn row_cycles(&self, isa: Isa) -> f64 {
        /// To apply the epilogue to a vector and store it.
        const FINISH_CYCLES: f64 = 2.0;
        let shape = &self.job.shape;
        let pack = self.job.weights.desc.block(weights_axis::IN);
        let products = (shape.taps() * shape.in_channels.div_ceil(pack)) as f64;
        shape.axes[2].output as f64 * (products / 2.0 + FINISH_CYCLES) / isa.lanes() as f64
    }

    /// The vertical axis of a piece, and the rows of the input that it reads.
    fn window(&self, piece: &Piece) -> (Axis, Range<usize>) {
        let axis = self.job.shape.axes[1];
        let (top, bottom) = (axis.position(piece.rows.start, 0), axis.position(piece.rows.end - 1, axis.kernel - 1));
        let [start, end] = [top, bottom + 1].map(|row| row.clamp(0, axis.input as isize) as usize);
        (Axis { input: end - start, output: piece.rows.len(), padding: (-top).max(0) as usize, ..axis }, start..end)
    }

    /// The part of each axis of tensor `index` that a piece takes, where that is not all of it.
    fn cuts(
        &self,
        index: usize,
        desc: &MemoryDesc,
        piece: &Piece,
        inputs: &Range<usize>,
    ) -> ArrayVec<(usize, Range<usize>), 3> {
        let (image, channels) = ((IMAGE, piece.image..piece.image + 1), piece.channels.clone());
        let mut cuts = ArrayVec::new();
        match index {
            INPUT => cuts.extend([image, (ROW, inputs.clone())]),
            WEIGHTS if channels.len() == self.job.output.desc.dims()[CHANNEL] => {}
            WEIGHTS => cuts.push((self.weights_axis(), channels)),
            // The input's zero points come last.
            _ if index > OUTPUT + self.job.fusion.operands.len() => {}
            _ => cuts.extend([image, (CHANNEL, channels), (ROW, piece.rows.clone())]),
        }
        cuts.retain(|(axis, _)| index == INPUT || desc.dims()[*axis] > 1);
        cuts
    }

    fn step(&self, key: (usize, Axis)) -> Option<&Nested> {
        self.steps.iter().find(|step| step.0 == key).map(|step| &step.1)
    }

    /// Plans the step for pieces of this shape, unless there is one.
    pub fn prepare(&mut self, planner: &mut Planner, schedule: &Schedule, piece: &Piece) -> Result<()> {
        if piece.rows.is_empty() {
            return Ok(());
        }
        let ((axis, inputs), channels) = (self.window(piece), piece.channels.len());
        if self.step((channels, axis)).is_some() {
            return Ok(());
        }
        let mut job = self.job.clone();
        (job.shape.batch, job.shape.axes[1]) = (1, axis);
        match self.side {
            Side::Writer => job.shape.out_channels = channels / job.shape.groups,
            Side::Reader => job.shape.groups = channels,
        }
        for (index, tensor) in job.tensors_mut().enumerate() {
            let whole = &tensor.desc;
            let desc = if index == self.ring() {
                let (rows, columns) = (if index == INPUT { axis.input } else { axis.output }, whole.dims()[ROW + 1]);
                let pixel = schedule.pixel_stride(channels);
                let strides = [rows * columns * pixel, 1, rows * columns * pixel, columns * pixel, pixel];
                MemoryDesc::with_strides(&[1, channels, 1, rows, columns], whole.data_type(), Some(&strides))?
            } else {
                let mut dims: Dims = whole.dims().iter().copied().collect();
                self.cuts(index, whole, piece, &inputs).into_iter().for_each(|(axis, part)| dims[axis] = part.len());
                MemoryDesc::with_layout(&dims, whole.data_type(), whole.strides(), whole.blocks(), 0)?
            };
            *tensor = Tensor { slot: Slot::ABSENT, desc };
        }
        self.steps.push(((channels, axis), planner.nest_each(schedule.parts, Step(job), &Attributes::default())?));
        Ok(())
    }

    /// Computes a piece. `ring` points to the first row that it writes or reads there.
    ///
    /// # Safety
    /// The piece's shape was prepared, the ring holds its rows, and no other thread runs `part`.
    pub unsafe fn run(&self, run: &Execution, part: usize, piece: &Piece, ring: *mut u8) -> Result<()> {
        if piece.rows.is_empty() {
            return Ok(());
        }
        let (axis, inputs) = self.window(piece);
        let argument = |(index, tensor): (usize, &Tensor)| {
            let cuts = self.cuts(index, &tensor.desc, piece, &inputs);
            let offset = cuts.into_iter().map(|(axis, part)| tensor.desc.offset_along(axis, part.start)).sum();
            (Argument::multiple_source(index), if index == self.ring() { ring } else { tensor.at(run, offset) })
        };
        let arguments: ArrayVec<_, MOST_TENSORS> = self.job.tensors().enumerate().map(argument).collect();
        let step = self.step((piece.channels.len(), axis)).expect("every shape was prepared");
        // SAFETY: the step was planned for these cuts of the tensors, and the caller's contract.
        unsafe { step.run_part(run, part, &arguments) }
    }
}
