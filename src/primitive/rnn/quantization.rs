//! The attributes of 8-bit inference: states are `scale * value + shift`, and weights `scale * value`.

use super::{PROJECTION, SOURCE, Stack};
use crate::error::Result;
use crate::kernel::cell::Coding;
use crate::kernel::epilogue::{Epilogue, Step};
use crate::memory::{
    Argument, Attributes, BinaryAlgorithm, DataType, Eltwise, EltwiseAlgorithm, MemoryDesc, RnnDataQuantization,
    RnnWeightsQuantization,
};
use crate::primitive::fusion::{Fusion, Tensor, masked_dims};
use crate::primitive::{Feature, Planner};
use crate::runtime::heap;
use crate::{ensure, ensure_served};

fn linear(scale: f32, shift: f32) -> Step {
    Step::Eltwise(Eltwise::new(EltwiseAlgorithm::Linear, scale, shift))
}

/// The scale and shift of states.
pub fn data(attributes: &Attributes) -> (f32, f32) {
    RnnDataQuantization::scale_and_shift(attributes.rnn_data)
}

/// The steps from a sum of `terms` quantized states to its value.
pub fn decoding(attributes: &Attributes, terms: usize) -> Epilogue {
    let (scale, shift) = data(attributes);
    Epilogue(vec![linear(1.0, -shift * terms as f32), linear(scale.recip(), 0.0)])
}

/// The shape of the row-major scales of weights.
fn shape(scales: &RnnWeightsQuantization, dims: &[usize]) -> Result<MemoryDesc> {
    let desc = MemoryDesc::plain(&masked_dims(dims, scales.mask), DataType::F32)?;
    let count = scales.scales.len();
    ensure!(count == desc.elements(), "mask {} of {dims:?} does not call for {count} scales", scales.mask);
    Ok(desc)
}

fn constant(planner: &mut Planner, desc: MemoryDesc, values: impl Iterator<Item = f32>) -> Tensor {
    Tensor { slot: planner.constant(values.flat_map(f32::to_ne_bytes)), desc }
}

impl Stack {
    pub(super) fn coding(&self, attributes: &Attributes) -> Coding {
        let lowest = match self.tensor(SOURCE).desc.data_type() {
            DataType::U8 => 0.0,
            DataType::S8 => -128.0,
            _ => return Coding::default(),
        };
        let (scale, shift) = data(attributes);
        let clip = Step::Eltwise(Eltwise::new(EltwiseAlgorithm::Clip, lowest, lowest + 255.0));
        Coding { encode: Epilogue(vec![linear(scale, shift), clip]), decode: decoding(attributes, 1) }
    }

    /// A buffer of `factor` times what turns each integer sum with these weights into a value. Absent for floats.
    pub(super) fn scales(&self, planner: &mut Planner, weights: Argument, factor: f32) -> Result<Tensor> {
        if !self.product.is_integer() {
            return Ok(Tensor::default());
        }
        let (attributes, desc) = (planner.attributes, self.tensor(weights).desc);
        let given = if weights == PROJECTION { &attributes.rnn_projection } else { &attributes.rnn_weights }.as_ref();
        let (gates, last, data_scale) = (self.gates(weights), desc.rank() - 1, data(attributes).0);
        let (mut steps, channels) = ([0; 2], desc.dims()[last]);
        if let Some(given) = given {
            let shape = shape(given, desc.dims())?;
            ensure_served!(shape.dims()[..3] == [1; 3], "the scales of weights may vary only by gate and output");
            steps = [last - 1, last].map(|axis| if shape.dims()[axis] > 1 { shape.strides()[axis] } else { 0 });
        }
        let padded = channels.next_multiple_of(self.block);
        let value = |index: usize| {
            let index = index / padded * steps[0] + (index % padded).min(channels - 1) * steps[1];
            factor / (data_scale * given.map_or(1.0, |given| given.scales[index].0))
        };
        let desc = MemoryDesc::plain(&[1, 1, 1, 1, gates, padded], DataType::F32)?;
        heap::ensure_room(desc.size(), 4)?;
        Ok(constant(planner, desc, (0..gates * padded).map(value)))
    }
}

/// Adds what the attributes of an RNN ask of a reorder: nothing, unless it takes floats to 8-bit states or weights.
pub fn quantize_in_reorder(
    planner: &mut Planner,
    fusion: &mut Fusion,
    from: &MemoryDesc,
    to: &MemoryDesc,
) -> Result<()> {
    let attributes = planner.attributes;
    let quantizes = matches!(to.data_type(), DataType::U8 | DataType::S8) && !from.data_type().is_integer();
    if quantizes || from.data_type() == to.data_type() {
        planner.accept([Feature::RnnQuantization]);
    }
    // States have four axes too, but no blocks.
    let is_projection = to.rank() == 4 && (!to.blocks().is_empty() || attributes.rnn_data.is_none());
    let scales = match to.data_type() {
        _ if !quantizes => None,
        DataType::S8 if to.rank() == 5 => attributes.rnn_weights.as_ref(),
        DataType::S8 if is_projection => attributes.rnn_projection.as_ref(),
        _ => {
            fusion.epilogue.0.extend(attributes.rnn_data.map(|data| linear(data.scale.0, data.shift.0)));
            None
        }
    };
    let Some(scales) = scales else { return Ok(()) };
    let tensor = constant(planner, shape(scales, to.dims())?, scales.scales.iter().map(|scale| scale.0));
    fusion.combine(BinaryAlgorithm::Multiply, tensor.slot, tensor.desc)
}
