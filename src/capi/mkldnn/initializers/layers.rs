//! The layers of MKL-DNN other than convolutions and recurrent ones.

use std::ffi::c_uint;

use super::super::operations::product::{fields, in_use};
use super::*;

/// The images are the source and the destination, or their gradients.
///
/// # Safety
/// Each pointer is null or valid.
unsafe fn pooling(
    (prop_kind, alg_kind): (Propagation, mkldnn_alg_kind_t),
    images: [*const Desc; 2],
    [strides, kernel, before, after]: [*const c_int; 4],
    padding_kind: mkldnn_padding_kind_t,
) -> Result<mkldnn_pooling_desc_t> {
    // SAFETY: the caller's contract.
    unsafe {
        let (given, absent) = (images.map(|desc| tensor(desc)), [Desc::default(); 2]);
        let (strides, _, padding) = window([strides, std::ptr::null(), before, after], &given[0])?;
        let [[src_desc, dst_desc], [diff_src_desc, diff_dst_desc]] =
            if prop_kind.is_forward() { [given, absent] } else { [absent, given] };
        Ok(mkldnn_pooling_desc_t {
            primitive_kind: Kind::mkldnn_pooling,
            prop_kind,
            alg_kind,
            src_desc,
            diff_src_desc,
            dst_desc,
            diff_dst_desc,
            strides,
            kernel: spatial(kernel, &given[0])?,
            padding,
            padding_kind: zeros(padding_kind)?,
            accum_data_type: given[0].data_type.accumulator(),
        })
    }
}

fn batch_normalization(
    prop_kind: Propagation,
    [data_desc, diff_data_desc]: [Desc; 2],
    epsilon: f32,
    flags: c_uint,
) -> Result<mkldnn_batch_normalization_desc_t> {
    let [statistic, pair] = mkldnn_batch_normalization_desc_t::small_tensors(&data_desc)?;
    Ok(mkldnn_batch_normalization_desc_t {
        primitive_kind: Kind::mkldnn_batch_normalization,
        prop_kind,
        data_desc,
        diff_data_desc,
        data_scaleshift_desc: pair,
        diff_data_scaleshift_desc: if prop_kind == Propagation::mkldnn_backward { pair } else { Desc::default() },
        mean_desc: statistic,
        variance_desc: statistic,
        batch_norm_epsilon: epsilon,
        flags,
    })
}

/// The tensors are the source, weights, bias and destination, or their gradients.
///
/// # Safety
/// Each pointer is null or valid.
unsafe fn inner_product(prop_kind: Propagation, tensors: [*const Desc; 4]) -> Result<mkldnn_inner_product_desc_t> {
    // SAFETY: the caller's contract.
    let tensors = tensors.map(|desc| unsafe { tensor(desc) });
    let (primitive_kind, accum_data_type) = (Kind::mkldnn_inner_product, tensors[1].data_type.accumulator());
    let mut desc = mkldnn_inner_product_desc_t { primitive_kind, prop_kind, accum_data_type, ..Default::default() };
    in_use(fields!(desc, &mut), prop_kind.try_into()?)
        .into_iter()
        .zip(tensors)
        .for_each(|(field, given)| *field = given);
    Ok(desc)
}

/// Describes the transposition of an axis that is read as a matrix with rows of `group_size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_shuffle_forward_desc_init(
    desc: *mut mkldnn_shuffle_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    data_desc: *const mkldnn_memory_desc_t,
    axis: c_int,
    group_size: c_int,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        planned(desc, || {
            Ok(mkldnn_shuffle_desc_t {
                primitive_kind: Kind::mkldnn_shuffle,
                prop_kind: prop_kind.forward()?,
                data_desc: tensor(data_desc),
                axis,
                group_size,
            })
        })
    }
}

/// Describes the gradient of a shuffle, which is its inverse.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_shuffle_backward_desc_init(
    desc: *mut mkldnn_shuffle_desc_t,
    diff_data_desc: *const mkldnn_memory_desc_t,
    axis: c_int,
    group_size: c_int,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        planned(desc, || {
            Ok(mkldnn_shuffle_desc_t {
                primitive_kind: Kind::mkldnn_shuffle,
                prop_kind: Propagation::mkldnn_backward_data,
                data_desc: tensor(diff_data_desc),
                axis,
                group_size,
            })
        })
    }
}

/// Describes a function of each element. For `mkldnn_eltwise_clamp`, `alpha` is the upper bound and `beta` the lower.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_eltwise_forward_desc_init(
    desc: *mut mkldnn_eltwise_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    alg_kind: mkldnn_alg_kind_t,
    data_desc: *const mkldnn_memory_desc_t,
    alpha: f32,
    beta: f32,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        planned(desc, || {
            Ok(mkldnn_eltwise_desc_t {
                primitive_kind: Kind::mkldnn_eltwise,
                prop_kind: prop_kind.forward()?,
                alg_kind,
                data_desc: tensor(data_desc),
                diff_data_desc: Desc::default(),
                alpha,
                beta,
            })
        })
    }
}

/// Describes the gradient of such a function. `mkldnn_eltwise_not` has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_eltwise_backward_desc_init(
    desc: *mut mkldnn_eltwise_desc_t,
    alg_kind: mkldnn_alg_kind_t,
    diff_data_desc: *const mkldnn_memory_desc_t,
    data_desc: *const mkldnn_memory_desc_t,
    alpha: f32,
    beta: f32,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        planned(desc, || {
            Ok(mkldnn_eltwise_desc_t {
                primitive_kind: Kind::mkldnn_eltwise,
                prop_kind: Propagation::mkldnn_backward_data,
                alg_kind,
                data_desc: tensor(data_desc),
                diff_data_desc: tensor(diff_data_desc),
                alpha,
                beta,
            })
        })
    }
}

/// Describes softmax along an axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_softmax_forward_desc_init(
    desc: *mut mkldnn_softmax_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    data_desc: *const mkldnn_memory_desc_t,
    softmax_axis: c_int,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        planned(desc, || {
            Ok(mkldnn_softmax_desc_t {
                primitive_kind: Kind::mkldnn_softmax,
                prop_kind: prop_kind.forward()?,
                data_desc: tensor(data_desc),
                diff_desc: Desc::default(),
                softmax_axis,
            })
        })
    }
}

/// Describes the gradient of softmax, from its result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_softmax_backward_desc_init(
    desc: *mut mkldnn_softmax_desc_t,
    diff_desc: *const mkldnn_memory_desc_t,
    data_desc: *const mkldnn_memory_desc_t,
    softmax_axis: c_int,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        planned(desc, || {
            Ok(mkldnn_softmax_desc_t {
                primitive_kind: Kind::mkldnn_softmax,
                prop_kind: Propagation::mkldnn_backward_data,
                data_desc: tensor(data_desc),
                diff_desc: tensor(diff_desc),
                softmax_axis,
            })
        })
    }
}

/// Describes pooling in one to three spatial axes. Max pooling for training also writes a workspace.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_pooling_forward_desc_init(
    desc: *mut mkldnn_pooling_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    alg_kind: mkldnn_alg_kind_t,
    src_desc: *const mkldnn_memory_desc_t,
    dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    kernel: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    padding_kind: mkldnn_padding_kind_t,
) -> mkldnn_status_t {
    let lists = [strides, kernel, padding_l, padding_r];
    // SAFETY: the caller's contract.
    unsafe { planned(desc, || pooling((prop_kind.forward()?, alg_kind), [src_desc, dst_desc], lists, padding_kind)) }
}

/// Describes the gradient of a pooling's source. Max pooling reads the workspace that its hint writes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_pooling_backward_desc_init(
    desc: *mut mkldnn_pooling_desc_t,
    alg_kind: mkldnn_alg_kind_t,
    diff_src_desc: *const mkldnn_memory_desc_t,
    diff_dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    kernel: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    padding_kind: mkldnn_padding_kind_t,
) -> mkldnn_status_t {
    let (kinds, lists) = ((Propagation::mkldnn_backward_data, alg_kind), [strides, kernel, padding_l, padding_r]);
    // SAFETY: the caller's contract.
    unsafe { planned(desc, || pooling(kinds, [diff_src_desc, diff_dst_desc], lists, padding_kind)) }
}

/// Describes multiplying each element by `(k + alpha * mean of the squares around it) ^ -beta`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_lrn_forward_desc_init(
    desc: *mut mkldnn_lrn_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    alg_kind: mkldnn_alg_kind_t,
    data_desc: *const mkldnn_memory_desc_t,
    local_size: c_int,
    alpha: f32,
    beta: f32,
    k: f32,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        planned(desc, || {
            Ok(mkldnn_lrn_desc_t {
                primitive_kind: Kind::mkldnn_lrn,
                prop_kind: prop_kind.forward()?,
                alg_kind,
                data_desc: tensor(data_desc),
                diff_data_desc: Desc::default(),
                local_size,
                lrn_alpha: alpha,
                lrn_beta: beta,
                lrn_k: k,
            })
        })
    }
}

/// Describes the gradient of local response normalisation. It reads no workspace.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_lrn_backward_desc_init(
    desc: *mut mkldnn_lrn_desc_t,
    alg_kind: mkldnn_alg_kind_t,
    diff_data_desc: *const mkldnn_memory_desc_t,
    data_desc: *const mkldnn_memory_desc_t,
    local_size: c_int,
    alpha: f32,
    beta: f32,
    k: f32,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        planned(desc, || {
            Ok(mkldnn_lrn_desc_t {
                primitive_kind: Kind::mkldnn_lrn,
                prop_kind: Propagation::mkldnn_backward_data,
                alg_kind,
                data_desc: tensor(data_desc),
                diff_data_desc: tensor(diff_data_desc),
                local_size,
                lrn_alpha: alpha,
                lrn_beta: beta,
                lrn_k: k,
            })
        })
    }
}

/// Describes batch normalisation. `flags` holds `mkldnn_batch_normalization_flag_t` values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_batch_normalization_forward_desc_init(
    desc: *mut mkldnn_batch_normalization_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    data_desc: *const mkldnn_memory_desc_t,
    epsilon: f32,
    flags: c_uint,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        planned(desc, || {
            batch_normalization(prop_kind.forward()?, [tensor(data_desc), Desc::default()], epsilon, flags)
        })
    }
}

/// Describes the gradient of a batch normalisation's source and, for `mkldnn_backward`, of its scales and shifts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_batch_normalization_backward_desc_init(
    desc: *mut mkldnn_batch_normalization_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    diff_data_desc: *const mkldnn_memory_desc_t,
    data_desc: *const mkldnn_memory_desc_t,
    epsilon: f32,
    flags: c_uint,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        planned(desc, || {
            ensure!(!prop_kind.is_forward(), "the propagation is a forward one");
            batch_normalization(prop_kind, [tensor(data_desc), tensor(diff_data_desc)], epsilon, flags)
        })
    }
}

/// Describes a fully connected layer, whose weights have a row shaped like the source for each output. The bias may
/// be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_inner_product_forward_desc_init(
    desc: *mut mkldnn_inner_product_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    src_desc: *const mkldnn_memory_desc_t,
    weights_desc: *const mkldnn_memory_desc_t,
    bias_desc: *const mkldnn_memory_desc_t,
    dst_desc: *const mkldnn_memory_desc_t,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe { planned(desc, || inner_product(prop_kind.forward()?, [src_desc, weights_desc, bias_desc, dst_desc])) }
}

/// Describes the gradient of an inner product's source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_inner_product_backward_data_desc_init(
    desc: *mut mkldnn_inner_product_desc_t,
    diff_src_desc: *const mkldnn_memory_desc_t,
    weights_desc: *const mkldnn_memory_desc_t,
    diff_dst_desc: *const mkldnn_memory_desc_t,
) -> mkldnn_status_t {
    let tensors = [diff_src_desc, weights_desc, std::ptr::null(), diff_dst_desc];
    // SAFETY: the caller's contract.
    unsafe { planned(desc, || inner_product(Propagation::mkldnn_backward_data, tensors)) }
}

/// Describes the gradients of an inner product's weights and, unless its descriptor is null, bias.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_inner_product_backward_weights_desc_init(
    desc: *mut mkldnn_inner_product_desc_t,
    src_desc: *const mkldnn_memory_desc_t,
    diff_weights_desc: *const mkldnn_memory_desc_t,
    diff_bias_desc: *const mkldnn_memory_desc_t,
    diff_dst_desc: *const mkldnn_memory_desc_t,
) -> mkldnn_status_t {
    let tensors = [src_desc, diff_weights_desc, diff_bias_desc, diff_dst_desc];
    // SAFETY: the caller's contract.
    unsafe { planned(desc, || inner_product(Propagation::mkldnn_backward_weights, tensors)) }
}
