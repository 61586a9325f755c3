//! Floats to bits, by a threshold for each channel.

use super::{or_channels_last, unless_channels_last};
use crate::ensure;
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::bits::Threshold;
use crate::memory::{Argument, DataType, Dims, MemoryDesc, Propagation};
use crate::primitive::conversion::Conversions;
use crate::primitive::fusion::Tensor;
use crate::primitive::{Execution, Kind, NoWork, Operation, Plan, Planner, Problem, Slot};
use crate::runtime::{Isa, parallel, share};
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// An f32 for each channel.
pub const THRESHOLDS: Argument = Argument::WEIGHTS_1;
/// An s32 for each channel: all ones, or zero to invert the channel's bit.
pub const OUTPUT_MASK: Argument = Argument::WEIGHTS_2;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Binarization {
    pub source: MemoryDesc,
    pub destination: MemoryDesc,
    /// Without thresholds and masks, a bit says that its float is above zero.
    pub has_thresholds: bool,
}

/// Refuses a descriptor that is not that of the bits of a tensor of `dims`.
pub(super) fn ensure_bits_of(dims: &[usize], bits: &MemoryDesc) -> Result<()> {
    ensure!(dims.len() >= 2, "a tensor of bits needs a channel axis");
    let mut packed: Dims = dims.iter().copied().collect();
    packed[1] = dims[1].div_ceil(8);
    ensure!(bits.dims() == &packed[..] && bits.data_type() == DataType::U8, "{bits:?} is not the bits of {dims:?}");
    Ok(())
}

impl Problem for Binarization {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        ensure_bits_of(self.source.dims(), &self.destination)?;
        planner.kind(Kind::Binarization, Propagation::ForwardInference);
        let source = planner.tensor_input(Argument::SOURCE, &or_channels_last(&self.source)?);
        let destination = planner.tensor_output(Argument::DESTINATION, &or_channels_last(&self.destination)?);
        binarize(planner, source, destination, self.has_thresholds)
    }
}

#[derive(Clone)]
struct Rows {
    isa: Isa,
    conversions: Conversions,
    threshold: Threshold,
    /// The floats, the bits, the thresholds, the masks, and scratch memory for a bit of each mask.
    slots: [Slot; 5],
    count: usize,
    parts: usize,
}

/// Declares the thresholds and masks, and plans the work.
pub(super) fn binarize(
    planner: &mut Planner,
    mut floats: Tensor,
    mut bits: Tensor,
    has_thresholds: bool,
) -> Result<Box<dyn Plan>> {
    let (target, columns, elements) = (planner.target, floats.desc.dims()[1], floats.desc.elements());
    let mut array = |argument, data_type| match has_thresholds {
        true => MemoryDesc::plain(&[columns], data_type).map(|desc| planner.input(argument, &desc)),
        false => Ok(Slot::ABSENT),
    };
    let (thresholds, masks) = (array(THRESHOLDS, DataType::F32)?, array(OUTPUT_MASK, DataType::S32)?);
    if elements == 0 {
        return Ok(Box::new(NoWork));
    }
    let mut conversions = Conversions::default();
    conversions.pixels(planner, &mut floats, DataType::F32)?;
    if let Some(wanted) = unless_channels_last(&bits.desc, DataType::U8)? {
        conversions.output(planner, &mut bits, wanted)?;
    }
    Ok(Box::new(Rows {
        isa: target.isa,
        conversions,
        threshold: Threshold { columns, has_thresholds },
        slots: [
            floats.slot,
            bits.slot,
            thresholds,
            masks,
            planner.scratch(if has_thresholds { columns.div_ceil(8) + 3 } else { 0 }),
        ],
        count: elements / columns,
        parts: target.threads_for((elements / target.isa.lanes()) as f64).min(elements / columns),
    }))
}

impl Plan for Rows {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new((self.clone(), Kernel::new(self.isa, &self.threshold)?)))
    }
}

impl Operation for (Rows, Kernel) {
    fn execute(&self, run: &Execution) -> Result<()> {
        let (Rows { conversions, threshold: Threshold { columns, has_thresholds }, slots, count, parts, .. }, kernel) =
            self;
        let [floats, bits, thresholds, masks, flips] = slots.map(|slot| run.pointer(slot) as usize);
        if *has_thresholds {
            // SAFETY: there is a mask for each column, and scratch memory has a bit for each.
            let (masks, flips) = unsafe {
                (
                    from_raw_parts(masks as *const [u8; 4], *columns),
                    from_raw_parts_mut(flips as *mut u8, columns.div_ceil(8)),
                )
            };
            for (flip, masks) in flips.iter_mut().zip(masks.chunks(8)) {
                *flip = masks.iter().rev().fold(0, |bits, mask| bits << 1 | !mask[3] >> 7);
            }
        }
        conversions.around(run, || {
            parallel(*parts, |part| {
                let rows = share(*count, *parts, part);
                let (floats, bits) = (floats + rows.start * columns * 4, bits + rows.start * columns.div_ceil(8));
                // SAFETY: both tensors are dense rows, and each part has some of its own.
                unsafe { kernel.run(&[floats, bits, rows.len(), thresholds, flips]) };
            });
            Ok(())
        })
    }
}
