//! The inner product.

use super::product::{fields, in_use};
use super::*;
use crate::memory::{MemoryDesc, Propagation};
use crate::primitive::matmul::inner_product::InnerProduct;

/// The formats of a source and of the weights whose rows are laid out as its are.
const PAIRS: [[&str; 2]; 4] = [["nc*", "oi*"], ["n*c", "o*i"], ["nC*8c", "oI*8i"], ["nC*16c", "oI*16i"]];

/// Resolves the format of the source or of the weights, which is `side` of [`PAIRS`], from that of the other.
fn paired(desc: &Desc, side: usize, other: &Desc) -> Result<Desc> {
    let formats = PAIRS.map(|pair| pair.map(|pattern| Format::spelled(pattern, desc.rank().saturating_sub(2))));
    let pair = formats.into_iter().find(|pair| pair[1 - side] == Some(other.format)).unwrap_or(formats[0]);
    desc.or_format(pair[side])
}

/// Both tensors as matrices, if they have blocks and their rows are laid out alike. The padding then adds zeros.
fn as_matrices([source, weights]: [&MemoryDesc; 2]) -> Option<[MemoryDesc; 2]> {
    let length: usize = source.padded_dims().get(1..)?.iter().product();
    let has_rows = |desc: &MemoryDesc| desc.is_dense() && desc.block(0) == 1 && desc.strides()[0] == length;
    let is_alike =
        !source.is_plain() && source.blocks() == weights.blocks() && source.dims()[1..] == weights.dims()[1..];
    if !(is_alike && has_rows(source) && has_rows(weights) && source.strides() == weights.strides()) {
        return None;
    }
    let matrix = |desc: &MemoryDesc| {
        MemoryDesc::with_layout(&[desc.dims()[0], length], desc.data_type(), &[length, 1], &[], desc.offset()).ok()
    };
    Some([matrix(source)?, matrix(weights)?])
}

impl Operation for mkldnn_inner_product_desc_t {
    fn translate(&self, recipe: &mut Recipe) -> Result<()> {
        let propagation = self.prop_kind.forward_or(&[Propagation::BackwardData, Propagation::BackwardWeights])?;
        let [source, weights, bias, destination] = in_use(fields!(self, &), propagation);
        ensure_present([source, weights, destination])?;
        ensure!(!weights.shape()?.contains(&0), "the weights are empty");
        let source = paired(source, 0, weights)?;
        let descs = [source, paired(weights, 1, &source)?, bias.or_plain()?, destination.or_plain()?];
        let places = recipe.declare_product(propagation, &descs)?;
        let [source, weights, bias, destination] = descs.map(Desc::to_core);
        let (source, weights, bias, destination) = (source?, weights?, bias?, destination?);
        let [source, weights] = as_matrices([&source, &weights]).unwrap_or([source, weights]);
        let problem = InnerProduct { propagation, source, weights, bias, destination };
        recipe.step(&problem, recipe.all_extras(&problem.destination)?, &places)
    }
}
