//! Reorder, concatenation and sum, which are described by the primitive descriptors of their memories.

use super::super::layout::sizes;
use super::*;
use crate::ensure_served;
use crate::memory::{Argument, DataType, Dims, Float, Quantization};
use crate::primitive::fusion::masked_dims;
use crate::primitive::rearrange::{Concat, MOST_SOURCES, Sum};
use crate::primitive::reorder::Reorder;

fn reorder(recipe: &mut Recipe, source: &Desc, destination: &Desc) -> Result<()> {
    ensure_present([source, destination])?;
    if destination.is_bits() {
        return bits::reorder(recipe, source, destination);
    }
    let (source, destination) = (recipe.input(Role::Source, source)?, recipe.output(Role::Destination, destination)?);
    let (given, dims) = (&recipe.attributes, source.desc.dims());
    // Rounding goes through f32, which would spoil a mere copy of large integers.
    let is_whole = source.desc.data_type().is_integer() && !given.has_scales() && given.post_ops.0.is_empty();
    let mut extras =
        if is_whole { Default::default() } else { recipe.extras(&destination.desc, false, &given.post_ops.0)? };
    if given.has_scales() {
        let (scales, mask) = recipe.varying_scales(dims)?.unwrap_or((given.scales.as_ptr() as usize, 0));
        let mask = masked_dims(dims, mask).iter().rev().fold(0, |mask, &size| mask << 1 | u32::from(size != 1));
        extras.attributes.scales.set(Argument::SOURCE, Quantization::new(mask, DataType::F32));
        extras.places.push((Argument::scales(Argument::SOURCE), Place::Address(scales)));
    }
    (extras.attributes.rnn_data, extras.attributes.rnn_weights) = (given.rnn_data, given.rnn_weights.clone());
    let places = [(Argument::SOURCE, source.place), (Argument::DESTINATION, destination.place)];
    recipe.step(&Reorder { source: source.desc, destination: destination.desc }, extras, &places)
}

/// # Safety
/// `memories` is null or holds `count` pointers, each null or valid.
unsafe fn descs_of(memories: *mut *const LegacyDescriptor, count: c_int) -> Result<Vec<Desc>> {
    ensure!((1..=MOST_SOURCES as c_int).contains(&count), "{count} sources, not 1 to {MOST_SOURCES}");
    // SAFETY: the caller's contract.
    unsafe { borrow_slice(memories, count)?.iter().map(|&memory| Ok(borrow(memory)?.memory()?.desc)).collect() }
}

/// A destination that is left open takes the sources' most blocked format, whose number is the highest.
fn destination_for(given: Option<&Desc>, dims: &[usize], sources: &[Desc]) -> Result<Desc> {
    let open = Desc::new(dims, sources[0].data_type, Format::mkldnn_any)?;
    let model = sources.iter().max_by_key(|source| source.format).unwrap_or(&open);
    given.unwrap_or(&open).or_like(model)
}

/// Declares the sources and the destination of a concatenation or a sum.
fn declare(recipe: &mut Recipe, sources: &[Desc], destination: &Desc) -> Result<Vec<(Argument, Place)>> {
    let mut places = vec![(Argument::DESTINATION, recipe.place(Role::Destination, destination, true)?)];
    for (index, source) in sources.iter().enumerate() {
        ensure_present([source, destination])?;
        places.push((Argument::multiple_source(index), recipe.place(Role::Source, source, false)?));
    }
    Ok(places)
}

fn concatenate(given: Option<&Desc>, axis: usize, sources: &[Desc]) -> Result<Recipe> {
    let (mut recipe, mut dims) = (Recipe::default(), sources[0].shape()?);
    ensure!(axis < dims.len(), "there is no axis {axis} in {dims:?}");
    let lengths: Vec<usize> = sources.iter().map(|source| source.dims[axis] as usize).collect();
    dims[axis] = lengths.iter().fold(0, |sum, &length| sum.saturating_add(length));
    let mut destination = destination_for(given, &dims, sources)?;
    let block = destination.elements()?.block(axis);
    let splits_blocks = lengths[..lengths.len() - 1].iter().any(|length| !length.is_multiple_of(block));
    if splits_blocks && given.is_none_or(Desc::is_any) {
        destination = Desc { format: Format::mkldnn_any, ..destination }.or_plain()?;
    }
    let places = declare(&mut recipe, sources, &destination)?;
    let sources = sources.iter().map(|source| source.to_core()).collect::<Result<_>>()?;
    recipe.step(&Concat { axis, sources, destination: destination.to_core()? }, Default::default(), &places)?;
    // Callers try a blocked destination to learn whether the parts can be views of it.
    ensure_served!(!splits_blocks || given.is_none_or(Desc::is_any), "a part of the destination splits a block");
    Ok(recipe)
}

/// As `mkldnn_reorder_primitive_desc_create_v2`, without attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_reorder_primitive_desc_create(
    reorder_primitive_desc: *mut *mut LegacyDescriptor,
    input: *const LegacyDescriptor,
    output: *const LegacyDescriptor,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { mkldnn_reorder_primitive_desc_create_v2(reorder_primitive_desc, input, output, std::ptr::null()) }
}

/// Describes a copy between two memories or views. A float becomes a set bit if it is above zero; nothing turns bits
/// back into numbers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_reorder_primitive_desc_create_v2(
    reorder_primitive_desc: *mut *mut LegacyDescriptor,
    input: *const LegacyDescriptor,
    output: *const LegacyDescriptor,
    attr: *const LegacyAttributes,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        hand_out(reorder_primitive_desc, || {
            let mut recipe = Recipe { attributes: attr.as_ref().cloned().unwrap_or_default(), ..Recipe::default() };
            reorder(&mut recipe, &borrow(input)?.memory()?.desc, &borrow(output)?.memory()?.desc)?;
            Ok(LegacyDescriptor::of_memories(Kind::mkldnn_reorder, recipe))
        })
    }
}

/// Describes `n` memories joined along an axis. A null `output_desc` takes its type and format from them. In a blocked
/// destination, each part must start a block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_concat_primitive_desc_create(
    concat_primitive_desc: *mut *mut LegacyDescriptor,
    output_desc: *const mkldnn_memory_desc_t,
    n: c_int,
    concat_dimension: c_int,
    input_pds: *mut *const LegacyDescriptor,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        hand_out(concat_primitive_desc, || {
            let recipe = concatenate(output_desc.as_ref(), sizes(&[concat_dimension])?[0], &descs_of(input_pds, n)?)?;
            Ok(LegacyDescriptor::of_memories(Kind::mkldnn_concat, recipe))
        })
    }
}

/// Describes the sum of `n` memories, each times its scale. A null `output_desc` takes its type and format from them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_sum_primitive_desc_create(
    sum_primitive_desc: *mut *mut LegacyDescriptor,
    output_desc: *const mkldnn_memory_desc_t,
    n: c_int,
    scales: *const f32,
    input_pds: *mut *const LegacyDescriptor,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        hand_out(sum_primitive_desc, || {
            let (sources, mut recipe) = (descs_of(input_pds, n)?, Recipe::default());
            let dims: Dims = sources[0].shape()?;
            let destination = destination_for(output_desc.as_ref(), &dims, &sources)?;
            let places = declare(&mut recipe, &sources, &destination)?;
            let term = |(&scale, source): (&f32, &Desc)| Ok((Float(scale), source.to_core()?));
            let terms = borrow_slice(scales, n)?.iter().zip(&sources).map(term).collect::<Result<_>>()?;
            recipe.step(&Sum { terms, destination: destination.to_core()? }, Default::default(), &places)?;
            Ok(LegacyDescriptor::of_memories(Kind::mkldnn_sum, recipe))
        })
    }
}
