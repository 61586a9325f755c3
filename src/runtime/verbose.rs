//! `ONEDNN_VERBOSE`: lines on standard output in oneDNN's format.

use super::settings::{self, Setting};
use super::{Target, openmp};
use crate::error::Error;
use std::cell::Cell;
use std::ffi::CString;
use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Instant, SystemTime};

/// A kind of line that can be switched on.
#[derive(Clone, Copy)]
pub enum Topic {
    /// Refusals of every kind.
    Errors = 1,
    /// Invalid requests.
    Checks = 2,
    /// Requests that are not served.
    Dispatch = 4,
    Creation = 8,
    Execution = 16,
}

static TOPICS: Setting = Setting::new(|| {
    let Some((name, value)) = settings::variable("VERBOSE") else { return 0 };
    options(&value).fold(0, |topics, option| match topics_named(&settings::keyword(option)) {
        Some(0) => 0,
        Some(more) => topics | more,
        None if option.starts_with("filter=") || option.starts_with("debuginfo=") => topics,
        None => {
            complain(
                &name,
                option,
                "0, 1, 2, none, error, check, dispatch, profile_create, profile_exec, profile or all",
            );
            topics
        }
    })
});
static TIMESTAMPS: Setting =
    Setting::new(|| settings::read("VERBOSE_TIMESTAMP", "0 or 1", settings::switch).unwrap_or(0));

/// Small enough for [`super::storage`].
const REASON_BYTES: usize = 256;

thread_local! {
    static LAST_REASON: Cell<[u8; REASON_BYTES]> = const { Cell::new([0; REASON_BYTES]) };
}

fn options(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ';', ' ']).filter(|option| !option.is_empty())
}

fn topics_named(keyword: &str) -> Option<usize> {
    let topics = match keyword {
        "none" => return Some(0),
        "error" | "warn" => 0,
        "check" => Topic::Checks as usize,
        "dispatch" => Topic::Dispatch as usize,
        "profilecreate" => Topic::Creation as usize,
        "profileexec" => Topic::Execution as usize,
        "profile" => Topic::Creation as usize | Topic::Execution as usize,
        "all" => 31,
        _ => return settings::number(keyword).or_else(|| settings::switch(keyword)).map(topics_of_level),
    };
    Some(topics | Topic::Errors as usize)
}

fn topics_of_level(level: usize) -> usize {
    [Topic::Errors as usize | Topic::Execution as usize, Topic::Creation as usize].iter().take(level).sum()
}

/// Overrides the environment: 0 is silent, 1 shows refusals and executions, 2 also creations.
pub fn set_level(level: usize) {
    TOPICS.set(topics_of_level(level));
}

#[inline]
pub fn shows(topic: Topic) -> bool {
    TOPICS.get() & topic as usize != 0
}

/// Keeps why a call was refused, and shows it if asked to.
#[cold]
pub fn report(error: &Error) {
    let (mut kept, reason) = ([0; REASON_BYTES], error.reason());
    let length = reason.floor_char_boundary(REASON_BYTES - 1);
    kept[..length].copy_from_slice(&reason.as_bytes()[..length]);
    LAST_REASON.set(kept);
    let label = match error {
        Error::Invalid(_) if shows(Topic::Checks) => "create:check",
        Error::Unimplemented(_) if shows(Topic::Dispatch) => "create:dispatch",
        _ => "error",
    };
    if shows(Topic::Errors) {
        print(&format!("{}primitive,{label},{reason}", timestamp()));
    }
}

/// The reason that this thread last reported, ending in a zero.
pub fn last_reason() -> *const u8 {
    LAST_REASON.with(Cell::as_ptr).cast()
}

/// Marks the file that `OXIDNN_USE_MARKER` names, once. That is how `oxidnn run` learns that a program called us.
pub fn note_use() {
    static NOTED: Setting = Setting::new(|| {
        let marker = std::env::var_os("OXIDNN_USE_MARKER").map(|path| File::options().append(true).open(path));
        marker.is_some_and(|file| file.and_then(|mut file| file.write_all(b"\n")).is_ok()).into()
    });
    NOTED.get();
}

/// Shows a step that a primitive of this kind began at `start` and has just finished.
#[cold]
pub fn profile(step: &str, kind: &str, start: Instant, details: impl FnOnce() -> String) {
    let milliseconds = start.elapsed().as_secs_f64() * 1e3;
    if passes_filter(kind) {
        introduce();
        print(&format!("{}primitive,{step},cpu,{kind},{},{milliseconds:.6}", timestamp(), details()));
    }
}

/// Says on standard error, whatever the verbosity, that a variable's value is ignored.
pub fn complain(variable: &str, value: &str, expected: &str) {
    let _ = writeln!(std::io::stderr(), "oxidnn: ignoring {value:?} in {variable}: expected {expected}");
}

fn passes_filter(kind: &str) -> bool {
    let list = settings::variable("VERBOSE").unwrap_or_default().1;
    let pattern = options(&list).filter_map(|option| option.strip_prefix("filter=")).last();
    let Some(Ok(pattern)) = pattern.map(|pattern| CString::new(pattern.replace("\\|", "|"))) else { return true };
    let mut regex = std::mem::MaybeUninit::uninit();
    // SAFETY: the strings end in a zero, and the expression is used and freed only if it compiled.
    unsafe {
        if libc::regcomp(regex.as_mut_ptr(), pattern.as_ptr(), libc::REG_EXTENDED | libc::REG_NOSUB) != 0 {
            return true;
        }
        let mut names = ["primitive", kind].into_iter().flat_map(CString::new);
        let found = names.any(|name| libc::regexec(regex.as_ptr(), name.as_ptr(), 0, std::ptr::null_mut(), 0) == 0);
        libc::regfree(regex.as_mut_ptr());
        found
    }
}

fn introduce() {
    static DONE: AtomicBool = AtomicBool::new(false);
    if !DONE.swap(true, Relaxed) {
        let target = Target::current();
        let runtime = if openmp::runtime().is_some() { "OpenMP" } else { "native" };
        let timestamp = if TIMESTAMPS.get() == 0 { "" } else { "timestamp," };
        print(concat!("info,oneDNN v3.13 (oxidnn ", env!("CARGO_PKG_VERSION"), ")"));
        print(&format!("info,cpu,runtime:{runtime},nthr:{}", target.threads));
        print(&format!("info,cpu,isa:{}", target.isa.name()));
        print(&format!(
            "primitive,info,template:{timestamp}operation,engine,primitive,implementation,prop_kind,\
             memory_descriptors,attributes,auxiliary,problem_desc,exec_time"
        ));
    }
}

fn timestamp() -> String {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().ok().filter(|_| TIMESTAMPS.get() != 0);
    since_epoch.map_or_else(String::new, |time| format!("{:.6},", time.as_secs_f64() * 1e3))
}

/// Shows a line in MKL-DNN's format, after one that says what this library is.
pub fn print_legacy(text: &str) {
    static INTRODUCED: AtomicBool = AtomicBool::new(false);
    if !INTRODUCED.swap(true, Relaxed) {
        let (version, isa) = (env!("CARGO_PKG_VERSION"), Target::current().isa.name());
        write_line("mkldnn_verbose", &format!("info,MKL-DNN v0.21 (oxidnn {version}),{isa}"));
    }
    write_line("mkldnn_verbose", text);
}

fn print(text: &str) {
    write_line("onednn_verbose,v1", text);
}

/// Writes through C's stream, to keep in order with the host's own output.
fn write_line(prefix: &str, text: &str) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    let line = format!("{prefix},{}\n", text.replace(char::is_control, " "));
    // SAFETY: the bytes are those of `line`, and the C library keeps `stdout` valid.
    unsafe {
        libc::fwrite(line.as_ptr().cast(), 1, line.len(), stdout);
        libc::fflush(stdout);
    }
}
