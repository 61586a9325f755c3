//! Batch, layer, group and local response normalisation.

use std::ffi::c_uint;

use super::*;
use crate::ensure;
use crate::error::Result;
use crate::memory::{Argument, Attributes, DataType, Float, MemoryDesc, Propagation};
use crate::primitive::nest::resolved;
use crate::primitive::normalization::{Flags, LocalResponse, Neighbours, Normalization, Scope};
use crate::primitive::{Descriptor, Kind};

c_conversions! {
    "LRN algorithm": dnnl_alg_kind_t = Neighbours {
        dnnl_lrn_across_channels = AcrossChannels, dnnl_lrn_within_channel = WithinChannel,
    }
}

/// With an f32 scale and shift. `descs` are the source, the destination or its gradient and, backward, the source's
/// gradient.
///
/// # Safety
/// Each pointer is null or valid.
unsafe fn normalization(
    scope: Scope,
    prop_kind: dnnl_prop_kind_t,
    descs: &[*const MemoryDesc],
    (epsilon, flags): (f32, c_uint),
    hinted: &MemoryDesc,
) -> Result<Normalization> {
    // SAFETY: the caller's contract.
    let desc = |index: usize| descs.get(index).map_or(Ok(MemoryDesc::ZERO), |&desc| unsafe { tensor(desc) });
    let (propagation, flags, epsilon) = (Propagation::try_from(prop_kind)?, Flags(flags), Float(epsilon));
    ensure!(propagation.is_forward() == (descs.len() == 2), "{propagation:?} is the wrong direction");
    let (source, destination, diff_source) = (resolved(&desc(0)?, hinted)?, desc(1)?, desc(2)?);
    let parameter_types = [DataType::F32; 2];
    Ok(Normalization { scope, propagation, flags, epsilon, source, destination, diff_source, parameter_types })
}

/// Describes the normalisation of each channel over the batch and the spatial axes. `flags` combines values of
/// `dnnl_normalization_flags_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_batch_normalization_forward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    src_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    epsilon: f32,
    flags: c_uint,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let scope = Scope::Batch { workspace: MemoryDesc::ZERO };
            normalization(scope, prop_kind, &[src_desc, dst_desc], (epsilon, flags), &MemoryDesc::ZERO)
        })
    }
}

/// Describes the gradient of a batch normalisation's source and, with `dnnl_backward`, of its scale and shift.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_batch_normalization_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    diff_src_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    src_desc: *const MemoryDesc,
    epsilon: f32,
    flags: c_uint,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let forward = hint(hint_fwd_pd, Kind::BatchNormalization)?;
            let workspace = forward.map(|forward| forward.desc(Argument::WORKSPACE).clone()).unwrap_or_default();
            let (descs, hinted) =
                ([src_desc, diff_dst_desc, diff_src_desc], hinted_layout(hint_fwd_pd, Kind::BatchNormalization)?);
            normalization(Scope::Batch { workspace }, prop_kind, &descs, (epsilon, flags), hinted)
        })
    }
}

/// Describes the normalisation of each of `groups` groups of channels in each image.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_group_normalization_forward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    src_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    groups: dnnl_dim_t,
    epsilon: f32,
    flags: c_uint,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let scope = Scope::Group(groups as usize);
            normalization(scope, prop_kind, &[src_desc, dst_desc], (epsilon, flags), &MemoryDesc::ZERO)
        })
    }
}

/// Describes the gradient of a group normalisation's source and, with `dnnl_backward`, of its scale and shift.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_group_normalization_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    diff_src_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    src_desc: *const MemoryDesc,
    groups: dnnl_dim_t,
    epsilon: f32,
    flags: c_uint,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let (descs, hinted) =
                ([src_desc, diff_dst_desc, diff_src_desc], hinted_layout(hint_fwd_pd, Kind::GroupNormalization)?);
            normalization(Scope::Group(groups as usize), prop_kind, &descs, (epsilon, flags), hinted)
        })
    }
}

/// As `dnnl_layer_normalization_forward_primitive_desc_create_v2`, with an f32 scale and shift.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_layer_normalization_forward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    src_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    stat_desc: *const MemoryDesc,
    epsilon: f32,
    flags: c_uint,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        dnnl_layer_normalization_forward_primitive_desc_create_v2(
            primitive_desc,
            engine,
            prop_kind,
            src_desc,
            dst_desc,
            stat_desc,
            dnnl_data_type_t::dnnl_f32,
            epsilon,
            flags,
            attr,
        )
    }
}

/// Describes the normalisation of each row along the last axis. A null or zero `stat_desc` lays out the mean and the
/// variance as the source's other axes are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_layer_normalization_forward_primitive_desc_create_v2(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    src_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    stat_desc: *const MemoryDesc,
    scale_shift_data_type: dnnl_data_type_t,
    epsilon: f32,
    flags: c_uint,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let (scope, descs) = (Scope::Layer { statistics: optional_tensor(stat_desc)? }, [src_desc, dst_desc]);
            let problem = normalization(scope, prop_kind, &descs, (epsilon, flags), &MemoryDesc::ZERO)?;
            Ok(Normalization { parameter_types: [scale_shift_data_type.try_into()?; 2], ..problem })
        })
    }
}

/// As `dnnl_layer_normalization_backward_primitive_desc_create_v2`, with an f32 scale, shift and gradients of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_layer_normalization_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    diff_src_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    src_desc: *const MemoryDesc,
    stat_desc: *const MemoryDesc,
    epsilon: f32,
    flags: c_uint,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        dnnl_layer_normalization_backward_primitive_desc_create_v2(
            primitive_desc,
            engine,
            prop_kind,
            diff_src_desc,
            diff_dst_desc,
            src_desc,
            stat_desc,
            dnnl_data_type_t::dnnl_f32,
            dnnl_data_type_t::dnnl_f32,
            epsilon,
            flags,
            hint_fwd_pd,
            attr,
        )
    }
}

/// Describes the gradient of a layer normalisation's source and, with `dnnl_backward`, of its scale and shift.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_layer_normalization_backward_primitive_desc_create_v2(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    diff_src_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    src_desc: *const MemoryDesc,
    stat_desc: *const MemoryDesc,
    diff_scale_shift_data_type: dnnl_data_type_t,
    scale_shift_data_type: dnnl_data_type_t,
    epsilon: f32,
    flags: c_uint,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let scope = Scope::Layer { statistics: optional_tensor(stat_desc)? };
            let (descs, hinted) =
                ([src_desc, diff_dst_desc, diff_src_desc], hinted_layout(hint_fwd_pd, Kind::LayerNormalization)?);
            let parameter_types = [scale_shift_data_type.try_into()?, diff_scale_shift_data_type.try_into()?];
            Ok(Normalization { parameter_types, ..normalization(scope, prop_kind, &descs, (epsilon, flags), hinted)? })
        })
    }
}

/// Describes local response normalisation, which multiplies each element by `(k + alpha * m) ^ -beta`, where `m` is the
/// mean square over a window of `local_size` channels, or of that many pixels along each spatial axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_lrn_forward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    alg_kind: dnnl_alg_kind_t,
    src_desc: *const MemoryDesc,
    dst_desc: *const MemoryDesc,
    local_size: dnnl_dim_t,
    alpha: f32,
    beta: f32,
    k: f32,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let (propagation, neighbours, size) = (forward(prop_kind)?, alg_kind.try_into()?, local_size as usize);
            let (source, destination, diff_source) = (tensor(src_desc)?, tensor(dst_desc)?, MemoryDesc::ZERO);
            let [alpha, beta, shift] = [alpha, beta, k].map(Float);
            Ok(LocalResponse { propagation, neighbours, size, alpha, beta, shift, source, destination, diff_source })
        })
    }
}

/// Describes the gradient of local response normalisation. It needs no workspace.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_lrn_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    alg_kind: dnnl_alg_kind_t,
    diff_src_desc: *const MemoryDesc,
    diff_dst_desc: *const MemoryDesc,
    src_desc: *const MemoryDesc,
    local_size: dnnl_dim_t,
    alpha: f32,
    beta: f32,
    k: f32,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        describe(primitive_desc, engine, attr, || {
            let (propagation, neighbours, size) =
                (Propagation::BackwardData, alg_kind.try_into()?, local_size as usize);
            let source = resolved(&tensor(src_desc)?, hinted_layout(hint_fwd_pd, Kind::Lrn)?)?;
            let (destination, diff_source) = (tensor(diff_dst_desc)?, tensor(diff_src_desc)?);
            let [alpha, beta, shift] = [alpha, beta, k].map(Float);
            Ok(LocalResponse { propagation, neighbours, size, alpha, beta, shift, source, destination, diff_source })
        })
    }
}
