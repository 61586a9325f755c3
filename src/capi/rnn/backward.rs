//! The backward pass of recurrent layers.

use super::*;

/// Describes the gradients of layers of one gate, whose activation is relu with slope `alpha`, tanh or logistic.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_vanilla_rnn_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    activation: dnnl_alg_kind_t,
    direction: dnnl_rnn_direction_t,
    src_layer: *const MemoryDesc,
    src_iter: *const MemoryDesc,
    weights_layer: *const MemoryDesc,
    weights_iter: *const MemoryDesc,
    bias: *const MemoryDesc,
    dst_layer: *const MemoryDesc,
    dst_iter: *const MemoryDesc,
    diff_src_layer: *const MemoryDesc,
    diff_src_iter: *const MemoryDesc,
    diff_weights_layer: *const MemoryDesc,
    diff_weights_iter: *const MemoryDesc,
    diff_bias: *const MemoryDesc,
    diff_dst_layer: *const MemoryDesc,
    diff_dst_iter: *const MemoryDesc,
    flags: c_uint,
    alpha: f32,
    beta: f32,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    let request = Request { out: primitive_desc, engine, prop_kind, direction, flags, attr };
    let descs = [src_layer, src_iter, weights_layer, weights_iter, bias, dst_layer, dst_iter];
    let gradients = [
        diff_src_layer,
        diff_src_iter,
        diff_weights_layer,
        diff_weights_iter,
        diff_bias,
        diff_dst_layer,
        diff_dst_iter,
    ];
    // SAFETY: the caller's contract.
    unsafe {
        request.describe(activation.eltwise(alpha, beta).map(Cell::Vanilla), &descs, Some((&gradients, hint_fwd_pd)))
    }
}

/// Describes the gradients of LSTM layers. The peephole and the projection may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_lstm_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    direction: dnnl_rnn_direction_t,
    src_layer: *const MemoryDesc,
    src_iter: *const MemoryDesc,
    src_iter_c: *const MemoryDesc,
    weights_layer: *const MemoryDesc,
    weights_iter: *const MemoryDesc,
    weights_peephole: *const MemoryDesc,
    weights_projection: *const MemoryDesc,
    bias: *const MemoryDesc,
    dst_layer: *const MemoryDesc,
    dst_iter: *const MemoryDesc,
    dst_iter_c: *const MemoryDesc,
    diff_src_layer: *const MemoryDesc,
    diff_src_iter: *const MemoryDesc,
    diff_src_iter_c: *const MemoryDesc,
    diff_weights_layer: *const MemoryDesc,
    diff_weights_iter: *const MemoryDesc,
    diff_weights_peephole: *const MemoryDesc,
    diff_weights_projection: *const MemoryDesc,
    diff_bias: *const MemoryDesc,
    diff_dst_layer: *const MemoryDesc,
    diff_dst_iter: *const MemoryDesc,
    diff_dst_iter_c: *const MemoryDesc,
    flags: c_uint,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    let request = Request { out: primitive_desc, engine, prop_kind, direction, flags, attr };
    let descs = [
        src_layer,
        src_iter,
        src_iter_c,
        weights_layer,
        weights_iter,
        weights_peephole,
        weights_projection,
        bias,
        dst_layer,
        dst_iter,
        dst_iter_c,
    ];
    let gradients = [
        diff_src_layer,
        diff_src_iter,
        diff_src_iter_c,
        diff_weights_layer,
        diff_weights_iter,
        diff_weights_peephole,
        diff_weights_projection,
        diff_bias,
        diff_dst_layer,
        diff_dst_iter,
        diff_dst_iter_c,
    ];
    // SAFETY: the caller's contract.
    unsafe { request.describe(Ok(Cell::Lstm), &descs, Some((&gradients, hint_fwd_pd))) }
}

/// Describes the gradients of GRU layers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_gru_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    direction: dnnl_rnn_direction_t,
    src_layer: *const MemoryDesc,
    src_iter: *const MemoryDesc,
    weights_layer: *const MemoryDesc,
    weights_iter: *const MemoryDesc,
    bias: *const MemoryDesc,
    dst_layer: *const MemoryDesc,
    dst_iter: *const MemoryDesc,
    diff_src_layer: *const MemoryDesc,
    diff_src_iter: *const MemoryDesc,
    diff_weights_layer: *const MemoryDesc,
    diff_weights_iter: *const MemoryDesc,
    diff_bias: *const MemoryDesc,
    diff_dst_layer: *const MemoryDesc,
    diff_dst_iter: *const MemoryDesc,
    flags: c_uint,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    let request = Request { out: primitive_desc, engine, prop_kind, direction, flags, attr };
    let descs = [src_layer, src_iter, weights_layer, weights_iter, bias, dst_layer, dst_iter];
    let gradients = [
        diff_src_layer,
        diff_src_iter,
        diff_weights_layer,
        diff_weights_iter,
        diff_bias,
        diff_dst_layer,
        diff_dst_iter,
    ];
    // SAFETY: the caller's contract.
    unsafe {
        request.describe(
            Ok(Cell::Gru { is_linear: false, has_attention: false }),
            &descs,
            Some((&gradients, hint_fwd_pd)),
        )
    }
}

/// Describes the gradients of GRU layers that reset the product of the state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_lbr_gru_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    direction: dnnl_rnn_direction_t,
    src_layer: *const MemoryDesc,
    src_iter: *const MemoryDesc,
    weights_layer: *const MemoryDesc,
    weights_iter: *const MemoryDesc,
    bias: *const MemoryDesc,
    dst_layer: *const MemoryDesc,
    dst_iter: *const MemoryDesc,
    diff_src_layer: *const MemoryDesc,
    diff_src_iter: *const MemoryDesc,
    diff_weights_layer: *const MemoryDesc,
    diff_weights_iter: *const MemoryDesc,
    diff_bias: *const MemoryDesc,
    diff_dst_layer: *const MemoryDesc,
    diff_dst_iter: *const MemoryDesc,
    flags: c_uint,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    let request = Request { out: primitive_desc, engine, prop_kind, direction, flags, attr };
    let descs = [src_layer, src_iter, weights_layer, weights_iter, bias, dst_layer, dst_iter];
    let gradients = [
        diff_src_layer,
        diff_src_iter,
        diff_weights_layer,
        diff_weights_iter,
        diff_bias,
        diff_dst_layer,
        diff_dst_iter,
    ];
    // SAFETY: the caller's contract.
    unsafe {
        request.describe(
            Ok(Cell::Gru { is_linear: true, has_attention: false }),
            &descs,
            Some((&gradients, hint_fwd_pd)),
        )
    }
}

/// Describes the gradients of GRU layers whose update gate an attention damps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_augru_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    direction: dnnl_rnn_direction_t,
    src_layer: *const MemoryDesc,
    src_iter: *const MemoryDesc,
    attention: *const MemoryDesc,
    weights_layer: *const MemoryDesc,
    weights_iter: *const MemoryDesc,
    bias: *const MemoryDesc,
    dst_layer: *const MemoryDesc,
    dst_iter: *const MemoryDesc,
    diff_src_layer: *const MemoryDesc,
    diff_src_iter: *const MemoryDesc,
    diff_attention: *const MemoryDesc,
    diff_weights_layer: *const MemoryDesc,
    diff_weights_iter: *const MemoryDesc,
    diff_bias: *const MemoryDesc,
    diff_dst_layer: *const MemoryDesc,
    diff_dst_iter: *const MemoryDesc,
    flags: c_uint,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    let request = Request { out: primitive_desc, engine, prop_kind, direction, flags, attr };
    let descs = [src_layer, src_iter, attention, weights_layer, weights_iter, bias, dst_layer, dst_iter];
    let gradients = [
        diff_src_layer,
        diff_src_iter,
        diff_attention,
        diff_weights_layer,
        diff_weights_iter,
        diff_bias,
        diff_dst_layer,
        diff_dst_iter,
    ];
    // SAFETY: the caller's contract.
    unsafe {
        request.describe(
            Ok(Cell::Gru { is_linear: false, has_attention: true }),
            &descs,
            Some((&gradients, hint_fwd_pd)),
        )
    }
}

/// Describes the gradients of GRU layers with an attention that reset the product of the state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_lbr_augru_backward_primitive_desc_create(
    primitive_desc: *mut *mut Descriptor,
    engine: *mut Engine,
    prop_kind: dnnl_prop_kind_t,
    direction: dnnl_rnn_direction_t,
    src_layer: *const MemoryDesc,
    src_iter: *const MemoryDesc,
    attention: *const MemoryDesc,
    weights_layer: *const MemoryDesc,
    weights_iter: *const MemoryDesc,
    bias: *const MemoryDesc,
    dst_layer: *const MemoryDesc,
    dst_iter: *const MemoryDesc,
    diff_src_layer: *const MemoryDesc,
    diff_src_iter: *const MemoryDesc,
    diff_attention: *const MemoryDesc,
    diff_weights_layer: *const MemoryDesc,
    diff_weights_iter: *const MemoryDesc,
    diff_bias: *const MemoryDesc,
    diff_dst_layer: *const MemoryDesc,
    diff_dst_iter: *const MemoryDesc,
    flags: c_uint,
    hint_fwd_pd: *const Descriptor,
    attr: *const Attributes,
) -> dnnl_status_t {
    let request = Request { out: primitive_desc, engine, prop_kind, direction, flags, attr };
    let descs = [src_layer, src_iter, attention, weights_layer, weights_iter, bias, dst_layer, dst_iter];
    let gradients = [
        diff_src_layer,
        diff_src_iter,
        diff_attention,
        diff_weights_layer,
        diff_weights_iter,
        diff_bias,
        diff_dst_layer,
        diff_dst_iter,
    ];
    // SAFETY: the caller's contract.
    unsafe {
        request.describe(
            Ok(Cell::Gru { is_linear: true, has_attention: true }),
            &descs,
            Some((&gradients, hint_fwd_pd)),
        )
    }
}
