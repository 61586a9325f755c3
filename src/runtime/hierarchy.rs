//! What plans assume of the caches of every processor.

pub const LINE_BYTES: usize = 64;
/// Addresses this far apart fall in the same set of the first-level cache.
pub const WAY_BYTES: usize = 4096;

/// The bytes that a core draws in a cycle while it computes.
pub mod bandwidth {
    pub const SECOND_CACHE: f64 = 32.0;
    pub const LAST_CACHE: f64 = 16.0;
    pub const OTHER_CORE: f64 = 8.0;
    pub const MEMORY: f64 = 4.0;
}

/// Room for `bytes` that, when repeated, spreads over all the sets of a cache.
pub fn odd_lines(bytes: usize) -> usize {
    (bytes.div_ceil(LINE_BYTES) | 1).saturating_mul(LINE_BYTES)
}

/// As [`odd_lines`] if `bytes` would crowd into a few sets, and otherwise just `bytes`.
pub fn spread(bytes: usize) -> usize {
    if bytes.is_multiple_of(8 * LINE_BYTES) { odd_lines(bytes) } else { bytes }
}
