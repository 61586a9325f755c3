//! The layouts of dense weights, and how the GEMM walks them.

use crate::error::Result;
use crate::kernel::gemm::{Product, Walk};
use crate::memory::{DataType, MemoryDesc};
use crate::primitive::Planner;
use crate::primitive::conversion::Conversions;
use crate::primitive::convolution::WeightsLayout;
use crate::primitive::convolution::weights_axis::{DEPTH, GROUP, HEIGHT, IN, OUT, WIDTH};
use crate::primitive::fusion::Tensor;
use crate::runtime::Isa;

/// Lanes in the vectors that hold `columns` columns.
pub fn lanes_for(isa: Isa, columns: usize) -> usize {
    columns.clamp(4, isa.lanes()).next_power_of_two()
}

/// The columns of the register tile that suits most problems.
pub fn widest_panel(isa: Isa) -> usize {
    isa.registers() / 8 * isa.lanes()
}

/// Panels as wide as a register tile, each read from start to end, such as `Ohwi16o` or `OhwI64o4i`.
pub fn packed_layout(isa: Isa, product: Product, outputs: usize) -> WeightsLayout {
    let (lanes, widest) = (lanes_for(isa, outputs), widest_panel(isa) / isa.lanes());
    let vectors = [widest, widest / 2].into_iter().find(|vectors| outputs.div_ceil(lanes).is_multiple_of(*vectors));
    let blocks = [(OUT, vectors.unwrap_or(1) * lanes), (IN, product.pack())].into_iter().filter(|block| block.1 > 1);
    WeightsLayout { order: [GROUP, OUT, DEPTH, HEIGHT, WIDTH, IN], blocks: blocks.collect() }
}

/// The type in which the GEMM reads vectors of weights of this type.
fn vector_type(isa: Isa, data_type: DataType) -> DataType {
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

/// Has the weights converted, unless [`has_vectors`].
pub fn make_vectors(
    planner: &mut Planner,
    conversions: &mut Conversions,
    weights: &mut Tensor,
    product: Product,
) -> Result<()> {
    let (isa, given) = (planner.target.isa, &weights.desc);
    if has_vectors(given, isa, product) {
        return Ok(());
    }
    let layout = packed_layout(isa, product, given.dims()[OUT]);
    let wanted =
        MemoryDesc::with_order(given.dims(), vector_type(isa, given.data_type()), &layout.order, &layout.blocks)?;
    conversions.input(planner, weights, wanted)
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
