//! The operations that oneDNN lacks, which OpenVINO added to MKL-DNN.
//!
//! A tensor of bits is described as u8, with eight channels to an element, the first in the lowest bit.

mod binarization;
mod binary_convolution;
mod bit_copy;
mod bit_products;
mod deformable;
mod depthwise_step;
mod region_pooling;

pub use binarization::{Binarization, OUTPUT_MASK, THRESHOLDS};
pub use binary_convolution::BinaryConvolution;
pub use bit_copy::BitCopy;
pub use deformable::{Border, DeformableConvolution};
pub use region_pooling::{RegionPooling, RegionSampling};

use super::Planner;
use super::conversion::Conversions;
use super::fusion::Tensor;
use crate::error::Result;
use crate::memory::{DataType, MemoryDesc};

/// `desc`, or if that is `any`, its shape with the channels last.
fn or_channels_last(desc: &MemoryDesc) -> Result<MemoryDesc> {
    if desc.is_any() { MemoryDesc::channels_last(desc.dims(), desc.data_type()) } else { Ok(desc.clone()) }
}

/// The dense layout with the channels last, unless `desc` has that layout and this type already.
fn unless_channels_last(desc: &MemoryDesc, data_type: DataType) -> Result<Option<MemoryDesc>> {
    let wanted = MemoryDesc::channels_last(desc.dims(), data_type)?;
    Ok((!desc.same_layout(&wanted) || desc.data_type() != data_type).then_some(wanted))
}

impl Conversions {
    /// Sees to it that an input is dense, of this type, with the channels last.
    fn pixels(&mut self, planner: &mut Planner, tensor: &mut Tensor, data_type: DataType) -> Result<()> {
        unless_channels_last(&tensor.desc, data_type)?.map_or(Ok(()), |wanted| self.input(planner, tensor, wanted))
    }

    /// Sees to it that an input is f32 with strides alone.
    fn floats(&mut self, planner: &mut Planner, tensor: &mut Tensor) -> Result<()> {
        if tensor.desc.is_zero() || tensor.desc.is_plain() && tensor.desc.data_type() == DataType::F32 {
            return Ok(());
        }
        let wanted = MemoryDesc::plain(tensor.desc.dims(), DataType::F32)?;
        self.input(planner, tensor, wanted)
    }
}

/// The float at `offset` elements from `first`.
///
/// # Safety
/// It is readable.
#[inline]
unsafe fn read_float(first: *const u8, offset: usize) -> f32 {
    // SAFETY: the caller's contract.
    unsafe { first.cast::<f32>().add(offset).read_unaligned() }
}

/// The pixels around a place that is `fraction` past pixel `index`, on an axis whose last pixel repeats.
#[inline]
fn neighbours(index: usize, fraction: f32, size: usize, pitch: usize) -> crate::kernel::sample::Neighbours {
    let index = index.min(size - 1);
    // Two halves of one pixel, unlike a zero weight, neither spread an infinity nor turn it into NaN.
    match fraction == 0.0 || index == size - 1 {
        true => [(index * pitch, 0.5); 2],
        false => [(index * pitch, 1.0 - fraction), ((index + 1) * pitch, fraction)],
    }
}
