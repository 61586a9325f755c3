//! Operations on bits. The core holds eight channels in a byte, and any other layout passes through a copy.

use super::super::recipe::Extras;
use super::tail::Tail;
use super::*;
use crate::capi::oxidnn_operations::binary_padding;
use crate::capi::target;
use crate::ensure_served;
use crate::memory::{Argument, DataType, Dims, MemoryDesc};
use crate::primitive::extension::{Binarization, BinaryConvolution, BitCopy, OUTPUT_MASK, THRESHOLDS};
use crate::primitive::reorder::Reorder;

/// Dense bytes that hold a tensor's bits along `axis`, as bytes and as bits.
fn packed(desc: &Desc, axis: usize) -> Result<[MemoryDesc; 2]> {
    let mut dims = desc.shape()?;
    let order: Dims = (0..dims.len()).filter(|&other| other != axis).chain([axis]).collect();
    let bits = MemoryDesc::with_order(&dims, DataType::U8, &order, &[(axis, 8)])?;
    dims[axis] = dims[axis].div_ceil(8);
    Ok([MemoryDesc::with_order(&dims, DataType::U8, &order, &[])?, bits])
}

fn copy_bits(recipe: &mut Recipe, from: Operand, to: Operand) -> Result<()> {
    let places = [(Argument::SOURCE, from.place), (Argument::DESTINATION, to.place)];
    recipe.aside(&BitCopy { source: from.desc, destination: to.desc }, Extras::default(), &places)
}

/// Declares the next input, and gives the bytes that hold its bits along `axis`.
fn bit_input(recipe: &mut Recipe, role: Role, desc: &Desc, axis: usize) -> Result<Operand> {
    let place = recipe.place(role, desc, false)?;
    if let Some(desc) = desc.to_bytes(axis)? {
        return Ok(Operand { place, desc });
    }
    let [bytes, bits] = packed(desc, axis)?;
    let copy = recipe.temporary(bytes);
    copy_bits(recipe, Operand { place, desc: desc.elements()? }, Operand { place: copy.place, desc: bits })?;
    Ok(copy)
}

/// A destination of bits.
pub(super) struct BitOutput {
    /// What a step is to write.
    pub bytes: Operand,
    /// The copy from there, if that is not the destination itself.
    copy: Option<[Operand; 2]>,
}

/// The bytes in which the core writes a destination of bits.
fn written_bytes(desc: &Desc) -> Result<MemoryDesc> {
    desc.to_bytes(1)?.map_or_else(|| packed(desc, 1).map(|[bytes, _]| bytes), Ok)
}

impl BitOutput {
    pub fn declare(recipe: &mut Recipe, desc: &Desc) -> Result<Self> {
        let place = recipe.place(Role::Destination, desc, true)?;
        if let Some(desc) = desc.to_bytes(1)? {
            return Ok(Self { bytes: Operand { place, desc }, copy: None });
        }
        let [bytes, bits] = packed(desc, 1)?;
        let bytes = recipe.temporary(bytes);
        let copy = [Operand { place: bytes.place, desc: bits }, Operand { place, desc: desc.elements()? }];
        Ok(Self { bytes, copy: Some(copy) })
    }

    pub fn finish(self, recipe: &mut Recipe) -> Result<()> {
        self.copy.map_or(Ok(()), |[from, to]| copy_bits(recipe, from, to))
    }
}

/// Plans the making of bits. `arrays` are the thresholds and masks, or empty for the sign.
fn binarize(recipe: &mut Recipe, source: Operand, destination: &Desc, arrays: &[(Argument, Place)]) -> Result<()> {
    ensure!(source.desc.dims() == &destination.shape()?[..], "the bits do not have the shape of {:?}", source.desc);
    let output = BitOutput::declare(recipe, destination)?;
    let places = [&[(Argument::SOURCE, source.place), (Argument::DESTINATION, output.bytes.place)], arrays].concat();
    let extras = recipe.extras(&source.desc.with_type(DataType::F32), false, &recipe.attributes.post_ops.0)?;
    let (destination, has_thresholds) = (output.bytes.desc.clone(), !arrays.is_empty());
    recipe.step(&Binarization { source: source.desc, destination, has_thresholds }, extras, &places)?;
    output.finish(recipe)
}

/// Plans a reorder to bits.
pub(super) fn reorder(recipe: &mut Recipe, source: &Desc, destination: &Desc) -> Result<()> {
    if !source.is_bits() {
        let source = recipe.input(Role::Source, source)?;
        return binarize(recipe, source, destination, &[]);
    }
    ensure_served!(recipe.attributes.post_ops.0.is_empty(), "a reorder of bits takes no post-ops");
    ensure!(source.shape()? == destination.shape()?, "a reorder cannot change the shape");
    let (from, to) = (recipe.place(Role::Source, source, false)?, recipe.place(Role::Destination, destination, true)?);
    let bytes = |desc: &Desc| desc.to_bytes(1).ok().flatten();
    if let Some((source, destination)) = bytes(source).zip(bytes(destination)) {
        let places = [(Argument::SOURCE, from), (Argument::DESTINATION, to)];
        return recipe.step(&Reorder { source, destination }, Extras::default(), &places);
    }
    copy_bits(
        recipe,
        Operand { place: from, desc: source.elements()? },
        Operand { place: to, desc: destination.elements()? },
    )
}

impl Operation for mkldnn_binarization_desc_t {
    fn translate(&self, recipe: &mut Recipe) -> Result<()> {
        self.prop_kind.forward()?;
        self.alg_kind.ensure_one_of(&[Algorithm::mkldnn_binarization_depthwise])?;
        ensure_present([&self.src_desc, &self.dst_desc, &self.weights_desc, &self.output_mask_desc])?;
        let source = recipe.input(Role::Source, &self.src_desc.or_spelled("n*c")?)?;
        let mut array = |desc: &Desc| {
            let array = recipe.input(Role::Weights, &desc.or_plain()?)?;
            let is_array = Some(array.desc.dims()) == source.desc.dims().get(1..2) && array.desc.is_dense();
            ensure!(is_array && array.desc.data_type().size() == 4, "{:?} is not 32 bits for each channel", array.desc);
            Ok(array.place.advanced(4 * array.desc.offset()))
        };
        let arrays = [(THRESHOLDS, array(&self.weights_desc)?), (OUTPUT_MASK, array(&self.output_mask_desc)?)];
        ensure_served!(self.weights_desc.data_type == mkldnn_data_type_t::mkldnn_f32, "thresholds that are not f32");
        binarize(recipe, source, &self.dst_desc.or_spelled("n*c")?, &arrays)
    }
}

impl Operation for mkldnn_binary_convolution_desc_t {
    fn translate(&self, recipe: &mut Recipe) -> Result<()> {
        self.prop_kind.forward()?;
        self.alg_kind.ensure_one_of(&[Algorithm::mkldnn_binary_convolution_direct])?;
        ensure_present([&self.src_desc, &self.weights_desc, &self.dst_desc])?;
        let (source, destination) = (self.src_desc.or_spelled("n*c")?, self.dst_desc.or_spelled("n*c")?);
        let (spatial_axes, is_grouped) = (spatial_axes(&source)?, self.weights_desc.rank() > source.rank());
        let blocked = format!("OhIw{}o32i", target()?.isa.lanes().max(8));
        let pattern = match () {
            _ if is_grouped => "goi*",
            _ if spatial_axes == 2 && !recipe.avoids_padding => &blocked,
            _ => "oi*",
        };
        let weights = self.weights_desc.or_format(Format::spelled(pattern, spatial_axes))?;
        let formats = super::convolution::Formats::new(&source, &weights, recipe)?;
        formats.ensure_channels(&source, &destination)?;
        let image = bit_input(recipe, Role::Source, &source, 1)?;
        let filters = bit_input(recipe, Role::Weights, &weights, 1 + usize::from(is_grouped))?;
        let tail = Tail::new(recipe, &destination, false, &Desc::default())?;
        let mut problem = BinaryConvolution {
            channels: source.dims[1] as usize,
            destination: if tail.binarizes() { written_bytes(&destination)? } else { destination.to_core()? },
            window: window(&source, &self.strides, &self.dilates, &self.padding)?,
            padding: binary_padding(self.pad_value)?,
            binarizes: tail.binarizes(),
            source: image.desc,
            weights: filters.desc,
        };
        tail.fit(&mut problem.window, &problem.source, &problem.weights);
        let places = vec![(Argument::SOURCE, image.place), (Argument::WEIGHTS, filters.place)];
        tail.finish(recipe, &problem, places, if weights.format == Format::mkldnn_OhIw16o32i { 16 } else { 8 }, true)
    }
}
