//! Process-wide settings and the environment variables behind them.

use super::verbose;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A number that is worked out on first use unless it was set before.
///
/// Racing threads each work it out, so there is no lock for a `fork` to strand.
pub struct Setting {
    value: AtomicUsize,
    initial: fn() -> usize,
}

const UNSET: usize = usize::MAX;

impl Setting {
    pub const fn new(initial: fn() -> usize) -> Self {
        Self { value: AtomicUsize::new(UNSET), initial }
    }

    #[inline]
    pub fn get(&self) -> usize {
        match self.value.load(Relaxed) {
            UNSET => {
                self.set_first((self.initial)());
                self.value.load(Relaxed)
            }
            value => value,
        }
    }

    pub fn set(&self, value: usize) {
        self.value.store(value, Relaxed);
    }

    /// Sets the value unless it has been read or set, and says whether it did.
    pub fn set_first(&self, value: usize) -> bool {
        self.value.compare_exchange(UNSET, value, Relaxed, Relaxed).is_ok()
    }
}

/// Non-zero to write each generated kernel to a file.
pub static JIT_DUMP: Setting = Setting::new(|| read("JIT_DUMP", "0 or 1", switch).unwrap_or(0));

/// The profilers that generated kernels are announced to, as oneDNN's `DNNL_JIT_PROFILE_*` bits.
pub static JIT_PROFILE: Setting = Setting::new(|| read("JIT_PROFILE", "a number", number).unwrap_or(0));

/// The bit of [`JIT_PROFILE`] that asks for `/tmp/perf-PID.map`.
pub const PERF_MAP: usize = 2;

/// The name and value of `ONEDNN_<name>`, or else of its `DNNL_` or `MKLDNN_` spelling.
pub fn variable(name: &str) -> Option<(String, String)> {
    ["ONEDNN_", "DNNL_", "MKLDNN_"].iter().find_map(|prefix| {
        let name = format!("{prefix}{name}");
        text(&name).map(|value| (name, value))
    })
}

/// Parses `ONEDNN_<name>` in any of its spellings, as [`read_exactly`] does.
pub fn read<T>(name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    read_exactly(&variable(name)?.0, expected, parse)
}

/// Parses a variable, given to `parse` as a [`keyword`]. A value that it refuses is ignored with a message.
pub fn read_exactly<T>(name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let value = text(name)?;
    let parsed = parse(&keyword(&value));
    if parsed.is_none() {
        verbose::complain(name, &value, expected);
    }
    parsed
}

fn text(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?;
    let value = value.to_string_lossy().trim().trim_matches(['"', '\'']).trim().to_lowercase();
    (!value.is_empty()).then_some(value)
}

/// The word without the separators that people vary: `avx-512 core` and `avx512_core` both give `avx512core`.
/// Text that starts with no letter stays as it is, so that `-1` and `1.5` do not turn into other numbers.
pub fn keyword(text: &str) -> String {
    let is_word = text.starts_with(char::is_alphabetic);
    text.chars().filter(|&c| !(is_word && (c.is_whitespace() || "_-.".contains(c)))).collect()
}

pub fn number(word: &str) -> Option<usize> {
    word.trim().parse::<u32>().ok().map(|value| value as usize)
}

pub fn switch(word: &str) -> Option<usize> {
    match word {
        "on" | "true" | "yes" => Some(1),
        "off" | "false" | "no" => Some(0),
        _ => number(word).map(|value| value.min(1)),
    }
}
