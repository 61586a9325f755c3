//! Deconvolution, whose window slides over the destination.

use super::convolution::fill;
use super::*;

/// Describes a deconvolution in one to three spatial axes. Weights with one more axis than the source have groups.
/// The bias may be null, and so may `padding_r` if it equals `padding_l`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_deconvolution_forward_desc_init(
    desc: *mut mkldnn_deconvolution_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    alg_kind: mkldnn_alg_kind_t,
    src_desc: *const mkldnn_memory_desc_t,
    weights_desc: *const mkldnn_memory_desc_t,
    bias_desc: *const mkldnn_memory_desc_t,
    dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    padding_kind: mkldnn_padding_kind_t,
) -> mkldnn_status_t {
    let (kinds, tensors) =
        ((Kind::mkldnn_deconvolution, prop_kind.forward(), alg_kind), [src_desc, weights_desc, bias_desc, dst_desc]);
    // SAFETY: the caller's contract.
    unsafe { fill(desc, kinds, tensors, [strides, std::ptr::null(), padding_l, padding_r], padding_kind) }
}

/// As `mkldnn_deconvolution_forward_desc_init`, with the pixels that are skipped between taps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_dilated_deconvolution_forward_desc_init(
    desc: *mut mkldnn_deconvolution_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    alg_kind: mkldnn_alg_kind_t,
    src_desc: *const mkldnn_memory_desc_t,
    weights_desc: *const mkldnn_memory_desc_t,
    bias_desc: *const mkldnn_memory_desc_t,
    dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    dilates: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    padding_kind: mkldnn_padding_kind_t,
) -> mkldnn_status_t {
    let (kinds, tensors) =
        ((Kind::mkldnn_deconvolution, prop_kind.forward(), alg_kind), [src_desc, weights_desc, bias_desc, dst_desc]);
    // SAFETY: the caller's contract.
    unsafe { fill(desc, kinds, tensors, [strides, dilates, padding_l, padding_r], padding_kind) }
}

/// Describes the gradient of a deconvolution's source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_deconvolution_backward_data_desc_init(
    desc: *mut mkldnn_deconvolution_desc_t,
    alg_kind: mkldnn_alg_kind_t,
    diff_src_desc: *const mkldnn_memory_desc_t,
    weights_desc: *const mkldnn_memory_desc_t,
    diff_dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    padding_kind: mkldnn_padding_kind_t,
) -> mkldnn_status_t {
    let (kinds, tensors) = (
        (Kind::mkldnn_deconvolution, Ok(Propagation::mkldnn_backward_data), alg_kind),
        [diff_src_desc, weights_desc, std::ptr::null(), diff_dst_desc],
    );
    // SAFETY: the caller's contract.
    unsafe { fill(desc, kinds, tensors, [strides, std::ptr::null(), padding_l, padding_r], padding_kind) }
}

/// As `mkldnn_deconvolution_backward_data_desc_init`, with the pixels that are skipped between taps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_dilated_deconvolution_backward_data_desc_init(
    desc: *mut mkldnn_deconvolution_desc_t,
    alg_kind: mkldnn_alg_kind_t,
    diff_src_desc: *const mkldnn_memory_desc_t,
    weights_desc: *const mkldnn_memory_desc_t,
    diff_dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    dilates: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    padding_kind: mkldnn_padding_kind_t,
) -> mkldnn_status_t {
    let (kinds, tensors) = (
        (Kind::mkldnn_deconvolution, Ok(Propagation::mkldnn_backward_data), alg_kind),
        [diff_src_desc, weights_desc, std::ptr::null(), diff_dst_desc],
    );
    // SAFETY: the caller's contract.
    unsafe { fill(desc, kinds, tensors, [strides, dilates, padding_l, padding_r], padding_kind) }
}

/// Describes the gradients of a deconvolution's weights and, unless its descriptor is null, bias.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_deconvolution_backward_weights_desc_init(
    desc: *mut mkldnn_deconvolution_desc_t,
    alg_kind: mkldnn_alg_kind_t,
    src_desc: *const mkldnn_memory_desc_t,
    diff_weights_desc: *const mkldnn_memory_desc_t,
    diff_bias_desc: *const mkldnn_memory_desc_t,
    diff_dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    padding_kind: mkldnn_padding_kind_t,
) -> mkldnn_status_t {
    let (kinds, tensors) = (
        (Kind::mkldnn_deconvolution, Ok(Propagation::mkldnn_backward_weights), alg_kind),
        [src_desc, diff_weights_desc, diff_bias_desc, diff_dst_desc],
    );
    // SAFETY: the caller's contract.
    unsafe { fill(desc, kinds, tensors, [strides, std::ptr::null(), padding_l, padding_r], padding_kind) }
}

/// As `mkldnn_deconvolution_backward_weights_desc_init`, with the pixels that are skipped between taps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_dilated_deconvolution_backward_weights_desc_init(
    desc: *mut mkldnn_deconvolution_desc_t,
    alg_kind: mkldnn_alg_kind_t,
    src_desc: *const mkldnn_memory_desc_t,
    diff_weights_desc: *const mkldnn_memory_desc_t,
    diff_bias_desc: *const mkldnn_memory_desc_t,
    diff_dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    dilates: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    padding_kind: mkldnn_padding_kind_t,
) -> mkldnn_status_t {
    let (kinds, tensors) = (
        (Kind::mkldnn_deconvolution, Ok(Propagation::mkldnn_backward_weights), alg_kind),
        [src_desc, diff_weights_desc, diff_bias_desc, diff_dst_desc],
    );
    // SAFETY: the caller's contract.
    unsafe { fill(desc, kinds, tensors, [strides, dilates, padding_l, padding_r], padding_kind) }
}
