//! The floating-point control and status register, MXCSR.

use std::arch::asm;

/// Whether `body` meets a NaN in a comparison, minimum or maximum, or makes one.
#[inline]
pub fn raises_invalid(body: impl FnOnce()) -> bool {
    const INVALID: u32 = 1;
    let before = float_status();
    if before & INVALID != 0 {
        set_float_mode(before & !INVALID);
    }
    body();
    let after = float_status();
    if before & INVALID != 0 {
        set_float_mode(after | INVALID);
    }
    after & INVALID != 0
}

/// MXCSR's rounding, denormal and mask bits, without the flags that arithmetic raises.
pub(super) fn float_mode() -> u32 {
    float_status() & !0x3f
}

#[inline]
fn float_status() -> u32 {
    let mut register = 0_u32;
    // SAFETY: writes four bytes to a local.
    unsafe { asm!("stmxcsr [{}]", in(reg) &mut register, options(nostack, preserves_flags)) };
    register
}

pub(super) fn set_float_mode(mode: u32) {
    // SAFETY: the value is what MXCSR held on this thread or on its job's caller, but for flags that arithmetic raises.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &mode, options(nostack, readonly)) };
}
