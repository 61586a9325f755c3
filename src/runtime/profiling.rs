//! Shows generated code to disassemblers and to `perf`.

use super::settings::{JIT_DUMP, JIT_PROFILE, PERF_MAP};
use super::verbose;
use crate::error::Error;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Announces a kernel, given the path of its generator's type, where it will run, and its code.
pub fn announce(generator: &str, address: usize, code: &[u8]) {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let name =
        || generator.trim_start_matches("dnnl::").replace("::", "_").replace(|c: char| !c.is_alphanumeric(), "_");
    if JIT_DUMP.get() != 0 {
        write(&format!("dnnl_dump_cpu_{}.{}.bin", name(), COUNT.fetch_add(1, Relaxed)), libc::O_TRUNC, code);
    }
    if JIT_PROFILE.get() & PERF_MAP != 0 {
        let line = format!("{address:x} {:x} {}\n", code.len(), name());
        write(&format!("/tmp/perf-{}.map", std::process::id()), libc::O_APPEND, line.as_bytes());
    }
}

/// The names are predictable, so a link that someone else left in their place is not followed.
fn write(path: &str, mode: libc::c_int, bytes: &[u8]) {
    let file = std::fs::File::options().write(true).create(true).custom_flags(mode | libc::O_NOFOLLOW).open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(bytes)) {
        verbose::report(&Error::Runtime(format!("cannot write {path}: {error}")));
    }
}
