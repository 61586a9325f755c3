//! Recurrent layers.

use std::ffi::c_uint;

use super::*;

/// # Safety
/// Each pointer is null or valid.
unsafe fn stack(
    prop_kind: Propagation,
    cell: *const mkldnn_rnn_cell_desc_t,
    direction: mkldnn_rnn_direction_t,
    descs: [[*const Desc; 7]; 2],
) -> Result<mkldnn_rnn_desc_t> {
    // SAFETY: the caller's contract.
    let (cell_desc, [tensors, gradients]) =
        unsafe { (*borrow(cell)?, descs.map(|descs| descs.map(|desc| tensor(desc)))) };
    Ok(mkldnn_rnn_desc_t {
        primitive_kind: Kind::mkldnn_rnn,
        prop_kind,
        cell_desc,
        direction,
        src_layer_desc: tensors[0],
        src_iter_desc: tensors[1],
        weights_layer_desc: tensors[2],
        weights_iter_desc: tensors[3],
        bias_desc: tensors[4],
        dst_layer_desc: tensors[5],
        dst_iter_desc: tensors[6],
        diff_src_layer_desc: gradients[0],
        diff_src_iter_desc: gradients[1],
        diff_weights_layer_desc: gradients[2],
        diff_weights_iter_desc: gradients[3],
        diff_bias_desc: gradients[4],
        diff_dst_layer_desc: gradients[5],
        diff_dst_iter_desc: gradients[6],
    })
}

/// Describes a cell. `activation` is that of a vanilla one: ReLU, tanh or logistic.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_rnn_cell_desc_init(
    desc: *mut mkldnn_rnn_cell_desc_t,
    kind: mkldnn_alg_kind_t,
    activation: mkldnn_alg_kind_t,
    flags: c_uint,
    alpha: f32,
    clipping: f32,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        answer(desc, || {
            let cell = mkldnn_rnn_cell_desc_t { cell_kind: kind, activation_kind: activation, flags, alpha, clipping };
            cell.to_core().and(Ok(cell))
        })
    }
}

/// Returns how many gates a cell has, or 0 if it is not valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_rnn_cell_get_gates_count(desc: *const mkldnn_rnn_cell_desc_t) -> c_int {
    // SAFETY: the caller's contract.
    boundary::boundary_or(0, || Ok(unsafe { borrow(desc) }?.to_core()?.gates() as c_int))
}

/// Returns how many states a cell has, or 0 if it is not valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_rnn_cell_get_states_count(desc: *const mkldnn_rnn_cell_desc_t) -> c_int {
    // SAFETY: the caller's contract.
    boundary::boundary_or(0, || Ok(unsafe { borrow(desc) }?.states()? as c_int))
}

/// Describes a stack of cells. The states and the bias may be null, which stands for zeros going in and for no result
/// coming out. Training also writes a workspace.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_rnn_forward_desc_init(
    desc: *mut mkldnn_rnn_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    rnn_cell_desc: *const mkldnn_rnn_cell_desc_t,
    direction: mkldnn_rnn_direction_t,
    src_layer_desc: *const mkldnn_memory_desc_t,
    src_iter_desc: *const mkldnn_memory_desc_t,
    weights_layer_desc: *const mkldnn_memory_desc_t,
    weights_iter_desc: *const mkldnn_memory_desc_t,
    bias_desc: *const mkldnn_memory_desc_t,
    dst_layer_desc: *const mkldnn_memory_desc_t,
    dst_iter_desc: *const mkldnn_memory_desc_t,
) -> mkldnn_status_t {
    let tensors = [
        src_layer_desc,
        src_iter_desc,
        weights_layer_desc,
        weights_iter_desc,
        bias_desc,
        dst_layer_desc,
        dst_iter_desc,
    ];
    // SAFETY: the caller's contract.
    unsafe { planned(desc, || stack(prop_kind.forward()?, rnn_cell_desc, direction, [tensors, [std::ptr::null(); 7]])) }
}

/// Describes the gradients of a stack of cells. Those of the weights and the bias are added to what their memories hold.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_rnn_backward_desc_init(
    desc: *mut mkldnn_rnn_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    rnn_cell_desc: *const mkldnn_rnn_cell_desc_t,
    direction: mkldnn_rnn_direction_t,
    src_layer_desc: *const mkldnn_memory_desc_t,
    src_iter_desc: *const mkldnn_memory_desc_t,
    weights_layer_desc: *const mkldnn_memory_desc_t,
    weights_iter_desc: *const mkldnn_memory_desc_t,
    bias_desc: *const mkldnn_memory_desc_t,
    dst_layer_desc: *const mkldnn_memory_desc_t,
    dst_iter_desc: *const mkldnn_memory_desc_t,
    diff_src_layer_desc: *const mkldnn_memory_desc_t,
    diff_src_iter_desc: *const mkldnn_memory_desc_t,
    diff_weights_layer_desc: *const mkldnn_memory_desc_t,
    diff_weights_iter_desc: *const mkldnn_memory_desc_t,
    diff_bias_desc: *const mkldnn_memory_desc_t,
    diff_dst_layer_desc: *const mkldnn_memory_desc_t,
    diff_dst_iter_desc: *const mkldnn_memory_desc_t,
) -> mkldnn_status_t {
    let tensors = [
        src_layer_desc,
        src_iter_desc,
        weights_layer_desc,
        weights_iter_desc,
        bias_desc,
        dst_layer_desc,
        dst_iter_desc,
    ];
    let gradients = [
        diff_src_layer_desc,
        diff_src_iter_desc,
        diff_weights_layer_desc,
        diff_weights_iter_desc,
        diff_bias_desc,
        diff_dst_layer_desc,
        diff_dst_iter_desc,
    ];
    // SAFETY: the caller's contract.
    unsafe {
        planned(desc, || {
            ensure!(!prop_kind.is_forward(), "the propagation is a forward one");
            stack(prop_kind, rnn_cell_desc, direction, [tensors, gradients])
        })
    }
}
