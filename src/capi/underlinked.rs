//! Two OpenMP calls, for programs that count on oneDNN to bring the runtime, as Debian's ONNX Runtime does.
//!
//! They have a hidden version, the library's first. The loader binds only references without a version to such a
//! symbol, and neither a linker nor `dlsym` sees it, so programs that are linked to a runtime keep to theirs.

use std::ffi::c_int;

use super::oxidnn_calls::oxidnn_get_max_threads;
use super::*;

std::arch::global_asm!(
    r#".globl "omp_get_max_threads@OXIDNN", "omp_set_num_threads@OXIDNN""#,
    r#".type "omp_get_max_threads@OXIDNN", @function"#,
    r#".type "omp_set_num_threads@OXIDNN", @function"#,
    r#""omp_get_max_threads@OXIDNN": jmp {get}"#,
    r#""omp_set_num_threads@OXIDNN": jmp {set}"#,
    get = sym oxidnn_get_max_threads,
    set = sym set_threads,
);

extern "C" fn set_threads(threads: c_int) {
    boundary(|| {
        crate::runtime::set_max_threads(threads.max(1) as usize);
        Ok(())
    });
}
