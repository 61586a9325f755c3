//! The layouts of dense weights, and how the GEMM walks them.

use crate::kernel::gemm::{Product, Walk};
use crate::memory::{DataType, MemoryDesc};
use crate::primitive::convolution::WeightsLayout;
use crate::primitive::convolution::weights_axis::{DEPTH, GROUP, HEIGHT, IN, OUT, WIDTH};
use crate::runtime::Isa;

/// Lanes in the vectors that hold `columns` columns.
pub fn lanes_for(isa: Isa, columns: usize) -> usize {
    columns.clamp(4, isa.lanes()).next_power_of_two()
}

/// A vector of output channels for each step of input channels, such as `OIhw16i16o` or `OIhw4i16o4i`.
pub fn packed_layout(isa: Isa, product: Product, (inputs, outputs): (usize, usize)) -> WeightsLayout {
    let pack = product.pack();
    let block = if pack == 1 { isa.lanes() } else { 16 };
    // With few channels, the taps of a row join them in one run of the depth.
    let (order, steps) = match inputs < block {
        true => ([GROUP, OUT, DEPTH, HEIGHT, WIDTH, IN], 1),
        false => ([GROUP, OUT, IN, DEPTH, HEIGHT, WIDTH], block / pack),
    };
    let blocks = [(IN, steps), (OUT, lanes_for(isa, outputs)), (IN, pack)];
    WeightsLayout { order, blocks: blocks.into_iter().filter(|block| block.1 > 1).collect() }
}

/// The type in which the GEMM reads vectors of weights of this type.
pub fn vector_type(isa: Isa, data_type: DataType) -> DataType {
    match data_type {
        DataType::Bf16 | DataType::S8 => data_type,
        DataType::F16 if isa > Isa::Sse41 => data_type,
        _ => DataType::F32,
    }
}

/// Whether the GEMM can load vectors of output channels from these weights as they are.
pub fn has_vectors(weights: &MemoryDesc, isa: Isa, product: Product) -> bool {
    let (pack, lanes) = (product.pack(), lanes_for(isa, weights.dims()[OUT]));
    let layout_fits = match *weights.blocks() {
        [] => pack == 1 && (weights.strides()[OUT] == 1 || weights.dims()[OUT] == 1),
        [(OUT, block)] | [(IN, _), (OUT, block)] => pack == 1 && block.is_multiple_of(lanes),
        [(OUT, block), (IN, step)] | [(IN, _), (OUT, block), (IN, step)] => step == pack && block.is_multiple_of(lanes),
        _ => false,
    };
    layout_fits && weights.data_type() == vector_type(isa, weights.data_type())
}

/// Whether the GEMM can broadcast these weights as they are.
pub fn has_scalars(weights: &MemoryDesc) -> bool {
    weights.data_type() == DataType::F32 && weights.pieces(IN).len() <= 2
}

/// The steps in a block of an axis that is walked `pack` elements a step, if its layout fixes that.
pub fn fixed_block(desc: &MemoryDesc, axis: usize, pack: usize) -> Option<usize> {
    let block = desc.block(axis);
    let is_even =
        desc.dims()[axis] <= block || desc.offset_along(axis, block) * pack == desc.offset_along(axis, pack) * block;
    (block > pack && !is_even).then_some(block / pack)
}

pub fn walk(desc: &MemoryDesc, axis: usize, pack: usize, block: usize) -> Walk {
    let bytes = |steps: usize| desc.data_type().bytes(desc.offset_along(axis, steps * pack));
    Walk { step: bytes(1), block: bytes(block) }
}
