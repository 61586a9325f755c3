//! The end of a convolution: output scales, post-ops, a depthwise convolution and a binarization.

use super::super::layout::sizes;
use super::super::post_ops::{DepthwiseConvolution, Entry};
use super::super::recipe::Extras;
use super::bits::BitOutput;
use super::*;
use crate::ensure_served;
use crate::memory::{Argument, DataType, Dims, MemoryDesc, PostOp};
use crate::primitive::Problem;
use crate::primitive::extension::{Binarization, OUTPUT_MASK, THRESHOLDS};
use crate::primitive::reorder::Reorder;

/// The kernel of the depthwise convolution, and its padding.
const KERNEL: usize = 3;
const PADDING: usize = 1;

pub(super) struct Tail {
    /// What the convolution itself makes.
    pub first_result: MemoryDesc,
    /// The numbers after all post-ops but a binarization.
    numbers: MemoryDesc,
    destination: Desc,
    extras: Extras,
    depthwise: Option<DepthwiseConvolution>,
    /// The places of the thresholds and masks.
    binarization: Option<[(Argument, Place); 2]>,
}

impl Tail {
    pub fn new(recipe: &Recipe, destination: &Desc, is_scaled: bool, bias: &Desc) -> Result<Self> {
        let (entries, binarization) = match &recipe.attributes.post_ops.0[..] {
            [entries @ .., Entry::Binarization { thresholds, masks }] => {
                (entries, Some([(THRESHOLDS, Place::Address(*thresholds)), (OUTPUT_MASK, Place::Address(*masks))]))
            }
            entries => (entries, None),
        };
        ensure_served!(destination.is_bits() == binarization.is_some(), "a result is bits only after a binarization");
        let has_sum = entries.iter().any(|entry| matches!(entry, Entry::Sum { .. }));
        ensure_served!(!(has_sum && binarization.is_some()), "a sum together with a binarization");
        let numbers = match binarization {
            Some(_) => MemoryDesc::channels_last(&destination.shape()?, DataType::F32)?,
            None => destination.to_core()?,
        };
        let mut tail = Self {
            first_result: numbers.clone(),
            destination: *destination,
            extras: Extras::default(),
            depthwise: None,
            numbers,
            binarization,
        };
        let (mut rest, mut is_scaled) = (entries, is_scaled);
        for (index, entry) in entries.iter().enumerate() {
            if let (&Entry::Convolution(depthwise), None) = (entry, tail.depthwise) {
                let post_op = tail.add_depthwise(depthwise, bias)?;
                tail.extras = recipe.extras(&tail.first_result, is_scaled, &entries[..index])?;
                tail.extras.attributes.post_ops.push(post_op);
                (rest, is_scaled) = (&entries[index + 1..], false);
            }
        }
        recipe.extend(&mut tail.extras, &tail.numbers, is_scaled, rest)?;
        Ok(tail)
    }

    fn add_depthwise(&mut self, depthwise: DepthwiseConvolution, bias: &Desc) -> Result<PostOp> {
        let (input, stride) = (sizes(&depthwise.input)?, depthwise.strides[0] as usize);
        let is_served = sizes(&depthwise.kernel)?[..] == [KERNEL; 2] && depthwise.strides[1] as usize == stride;
        ensure_served!(is_served, "a depthwise post-op is 3 x 3, with one stride for both axes");
        let weights_type = match depthwise.input_type {
            mkldnn_data_type_t::mkldnn_f32 => DataType::F32,
            mkldnn_data_type_t::mkldnn_u8 => DataType::S8,
            _ => return Err(unserved("a depthwise post-op reads f32 or u8")),
        };
        let (last, made) = (self.numbers.dims(), [input[0].div_ceil(stride), input[1].div_ceil(stride)]);
        ensure!(last.get(2..) == Some(&made), "the depthwise post-op makes {made:?} pixels, not those of {last:?}");
        let (dims, data_type) = ([last[0], last[1], input[0], input[1]], depthwise.input_type.to_core()?);
        self.first_result = match stride {
            1 => self.numbers.with_type(data_type),
            _ => MemoryDesc::any(&dims, data_type)?.like(&self.numbers)?,
        };
        self.depthwise = Some(depthwise);
        let bias_type = if bias.is_absent() { DataType::F32 } else { bias.data_type.to_core()? };
        let destination_type = self.numbers.data_type();
        Ok(PostOp::Depthwise { weights_type, bias_type, destination_type, kernel: KERNEL, stride, padding: PADDING })
    }

    /// Before a depthwise convolution, callers lower the padding after the image so that the descriptor's shapes agree.
    /// This restores it.
    pub fn fit(&self, window: &mut Window, source: &MemoryDesc, weights: &MemoryDesc) {
        for axis in (0..window.strides.len()).filter(|_| self.depthwise.is_some() && source.rank() == 4) {
            let [input, output] = [source, &self.first_result].map(|desc| desc.dims()[2 + axis] as isize);
            let taps = weights.dims()[weights.rank() - 2 + axis] as isize;
            let reach = (output - 1) * window.strides[axis] + (taps - 1) * (window.dilations[axis] + 1) + 1;
            window.padding_after[axis] = reach - input - window.padding_before[axis];
        }
    }

    pub fn binarizes(&self) -> bool {
        self.binarization.is_some()
    }

    /// Declares the destination and plans the steps. `problem` makes bits if `makes_bits`, and `group_block` is the
    /// block of the depthwise convolution's weights.
    pub fn finish(
        self,
        recipe: &mut Recipe,
        problem: &impl Problem,
        mut places: Vec<(Argument, Place)>,
        group_block: usize,
        makes_bits: bool,
    ) -> Result<()> {
        let bits = self.binarization.map(|_| BitOutput::declare(recipe, &self.destination)).transpose()?;
        let result = match &bits {
            Some(bits) if makes_bits => bits.bytes.clone(),
            Some(_) => recipe.temporary(self.numbers.clone()),
            None => recipe.output(Role::Destination, &self.destination)?,
        };
        places.push((Argument::DESTINATION, result.place));
        places.extend(self.binarization.into_iter().flatten());
        recipe.step(problem, self.extras, &places)?;
        if let Some(depthwise) = self.depthwise {
            let made = recipe.steps[recipe.main_step].descriptor.desc(Argument::DESTINATION);
            ensure_served!(made.equivalent(&result.desc), "a strided depthwise post-op needs a dense destination");
            bind_depthwise(recipe, depthwise, group_block)?;
        }
        let Some((bits, arrays)) = bits.zip(self.binarization) else { return Ok(()) };
        if !makes_bits {
            let problem =
                Binarization { source: result.desc, destination: bits.bytes.desc.clone(), has_thresholds: true };
            let places =
                [(Argument::SOURCE, result.place), (Argument::DESTINATION, bits.bytes.place), arrays[0], arrays[1]];
            recipe.aside(&problem, Extras::default(), &places)?;
        }
        bits.finish(recipe)
    }
}

/// Gives the main step the arrays of its depthwise convolution, with the weights in the layout that it wants.
fn bind_depthwise(recipe: &mut Recipe, depthwise: DepthwiseConvolution, group_block: usize) -> Result<()> {
    let (argument, mut place) = (Argument::depthwise(Argument::WEIGHTS), Place::Address(depthwise.weights));
    let wanted = recipe.steps[recipe.main_step].descriptor.desc(argument).clone();
    let order: Dims = (0..wanted.rank()).collect();
    let given = MemoryDesc::with_order(wanted.dims(), wanted.data_type(), &order, &[(0, group_block)])?;
    if !given.same_layout(&wanted) {
        let copy = recipe.temporary(wanted);
        let places = [(Argument::SOURCE, place), (Argument::DESTINATION, copy.place)];
        recipe.aside(&Reorder { source: given, destination: copy.desc }, Extras::default(), &places)?;
        recipe.steps.rotate_right(1);
        (recipe.main_step, place) = (recipe.main_step + 1, copy.place);
    }
    let bias = (Argument::depthwise(Argument::BIAS), Place::Address(depthwise.biases));
    recipe.steps[recipe.main_step].places.extend([(argument, place), bias]);
    Ok(())
}
