//! The names of enum members. The strings are static.

use std::ffi::{c_char, c_uint};

use super::*;

/// A member's name without `dnnl_` and then `prefix`. Names end in NUL.
fn shorten(name: Option<&'static str>, prefix: &str) -> *const c_char {
    let name = match name.map_or("unknown\0", |name| &name["dnnl_".len()..]) {
        name if name.ends_with("_undef\0") || name == "undefined_primitive\0" => "undef\0",
        "any_engine\0" | "format_tag_any\0" => "any\0",
        name => name.strip_prefix(prefix).unwrap_or(name),
    };
    name.as_ptr().cast()
}

/// Names a status.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_status2str(value: dnnl_status_t) -> *const c_char {
    shorten(value.name(), "")
}

/// Names a data type.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_dt2str(value: dnnl_data_type_t) -> *const c_char {
    shorten(value.name(), "")
}

/// Names an fpmath mode.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_fpmath_mode2str(value: dnnl_fpmath_mode_t) -> *const c_char {
    shorten(value.name(), "fpmath_mode_")
}

/// Names an accumulation mode.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_accumulation_mode2str(value: dnnl_accumulation_mode_t) -> *const c_char {
    shorten(value.name(), "accumulation_mode_")
}

/// Names an engine kind.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_engine_kind2str(value: dnnl_engine_kind_t) -> *const c_char {
    shorten(value.name(), "")
}

/// Names a sparse encoding.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_sparse_encoding2str(value: dnnl_sparse_encoding_t) -> *const c_char {
    shorten(value.name(), "")
}

/// Names a format kind.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_fmt_kind2str(value: dnnl_format_kind_t) -> *const c_char {
    shorten(value.name(), "format_kind_")
}

/// Names a format tag, in letters.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_fmt_tag2str(value: dnnl_format_tag_t) -> *const c_char {
    shorten(value.name(), "")
}

/// Names a propagation kind.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_prop_kind2str(value: dnnl_prop_kind_t) -> *const c_char {
    shorten(value.name(), "")
}

/// Names a primitive kind.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_prim_kind2str(value: dnnl_primitive_kind_t) -> *const c_char {
    shorten(value.name(), "")
}

/// Names an algorithm.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_alg_kind2str(value: dnnl_alg_kind_t) -> *const c_char {
    shorten(value.name(), "")
}

/// Names a recurrent option.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_rnn_flags2str(value: dnnl_rnn_flags_t) -> *const c_char {
    shorten(value.name(), "")
}

/// Names a recurrent direction.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_rnn_direction2str(value: dnnl_rnn_direction_t) -> *const c_char {
    shorten(value.name(), "")
}

/// Names a scratchpad mode.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_scratchpad_mode2str(value: dnnl_scratchpad_mode_t) -> *const c_char {
    shorten(value.name(), "scratchpad_mode_")
}

/// Names a rounding mode.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_rounding_mode2str(value: dnnl_rounding_mode_t) -> *const c_char {
    shorten(value.name(), "rounding_mode_")
}

/// Names a quantization mode.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_quantization_mode2str(value: dnnl_quantization_mode_t) -> *const c_char {
    shorten(value.name(), "quantization_mode_")
}

/// Names an instruction set.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_cpu_isa2str(value: dnnl_cpu_isa_t) -> *const c_char {
    shorten(value.name(), "")
}

/// Names an instruction set hint.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_cpu_isa_hints2str(value: dnnl_cpu_isa_hints_t) -> *const c_char {
    shorten(value.name(), "")
}

/// Names a `DNNL_RUNTIME_` value.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_runtime2str(value: c_uint) -> *const c_char {
    let name = match value {
        DNNL_RUNTIME_NONE => c"none",
        DNNL_RUNTIME_SEQ => c"sequential",
        DNNL_RUNTIME_OMP => c"OpenMP",
        DNNL_RUNTIME_TBB => c"TBB",
        DNNL_RUNTIME_THREADPOOL => c"threadpool",
        DNNL_RUNTIME_OCL => c"OpenCL",
        DNNL_RUNTIME_SYCL => c"DPC++",
        DNNL_RUNTIME_ZE => c"Level Zero",
        _ => c"unknown",
    };
    name.as_ptr()
}
