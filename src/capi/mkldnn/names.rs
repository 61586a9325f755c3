//! The names of enum members. The strings are static.

use std::ffi::{CStr, c_char};

use super::*;

/// A member's name without `mkldnn_`. Names end in NUL.
fn shorten(name: Option<&'static str>, unknown: &'static CStr) -> *const c_char {
    match name {
        None => unknown.as_ptr(),
        Some(name) if name.contains("undef") => c"undef".as_ptr(),
        Some(name) => name["mkldnn_".len()..].as_ptr().cast(),
    }
}

/// Names a status.
#[unsafe(no_mangle)]
pub extern "C" fn mkldnn_status2str(value: mkldnn_status_t) -> *const c_char {
    shorten(value.name(), c"unknown status")
}

/// Names a data type.
#[unsafe(no_mangle)]
pub extern "C" fn mkldnn_dt2str(value: mkldnn_data_type_t) -> *const c_char {
    shorten(value.name(), c"unknown dt")
}

/// Names a rounding mode.
#[unsafe(no_mangle)]
pub extern "C" fn mkldnn_rmode2str(value: mkldnn_round_mode_t) -> *const c_char {
    shorten(value.name(), c"unknown rmode")
}

/// Names a format.
#[unsafe(no_mangle)]
pub extern "C" fn mkldnn_fmt2str(value: mkldnn_memory_format_t) -> *const c_char {
    shorten(value.name(), c"unknown fmt")
}

/// Names a direction of propagation.
#[unsafe(no_mangle)]
pub extern "C" fn mkldnn_prop_kind2str(value: mkldnn_prop_kind_t) -> *const c_char {
    shorten(value.name(), c"unknown prop_kind")
}

/// Names a kind of primitive.
#[unsafe(no_mangle)]
pub extern "C" fn mkldnn_prim_kind2str(value: mkldnn_primitive_kind_t) -> *const c_char {
    shorten(value.name(), c"unknown prim_kind")
}

/// Names an algorithm.
#[unsafe(no_mangle)]
pub extern "C" fn mkldnn_alg_kind2str(value: mkldnn_alg_kind_t) -> *const c_char {
    shorten(value.name(), c"unknown alg_kind")
}

/// Names a recurrent layer's direction.
#[unsafe(no_mangle)]
pub extern "C" fn mkldnn_rnn_direction2str(value: mkldnn_rnn_direction_t) -> *const c_char {
    shorten(value.name(), c"unknown rnn_direction")
}
