//! The host's OpenMP runtime, if it has one: two spinning pools in one process ruin each other.

use super::fork;
use super::threads::{Job, fetch_frames};
use std::ffi::{CStr, CString, c_int, c_uint, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

type Query = extern "C" fn() -> c_int;
type Setter = extern "C" fn(c_int);
type Parallel = unsafe extern "C" fn(unsafe extern "C" fn(*mut c_void), *mut c_void, c_uint, c_uint);

/// Entry points that GNU's, LLVM's and Intel's runtimes all have, taken from one of them.
pub struct Runtime {
    parallel: Parallel,
    max_threads: Query,
    pub(super) set_threads: Setter,
    in_parallel: Query,
    thread: Query,
    threads: Query,
}

static RUNTIME: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());
/// The loader's count of loaded objects at the last search.
static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);

/// The runtime that [`detect`] has found.
pub fn runtime() -> Option<&'static Runtime> {
    // SAFETY: the pointer is null or a leaked box.
    unsafe { RUNTIME.load(Acquire).as_ref() }
}

/// Looks for a runtime, which costs next to nothing unless an object was loaded since the last call.
pub fn detect() {
    // A child may have inherited the loader's lock from a thread that is gone.
    if runtime().is_some() || fork::is_child() {
        return;
    }
    let mut search = Search { seen: LOADS_SEEN.load(Relaxed), loads: 0, paths: Vec::new() };
    // SAFETY: `visit` takes its last argument for this search.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    if search.loads != search.seen {
        search.paths.sort_by_key(|(rank, _)| *rank);
        if let Some(runtime) = search.paths.iter().find_map(|(_, path)| Runtime::open(path)) {
            RUNTIME.store(Box::into_raw(Box::new(runtime)), Release);
        }
        LOADS_SEEN.store(search.loads, Relaxed);
    }
}

struct Search {
    seen: u64,
    loads: u64,
    paths: Vec<(usize, CString)>,
}

unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _size: usize, search: *mut c_void) -> c_int {
    // SAFETY: the loader passes a valid record, and `detect` its search.
    let (object, search) = unsafe { (&*object, &mut *search.cast::<Search>()) };
    search.loads = object.dlpi_adds;
    if search.loads != search.seen && !object.dlpi_name.is_null() {
        // SAFETY: the loader's names end in a zero.
        let path = unsafe { CStr::from_ptr(object.dlpi_name) };
        let file = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        // libgomp comes last: beside one of the others it is usually a bystander that they stand in for.
        let rank = ["libiomp", "libomp", "libgomp"].iter().position(|name| file.starts_with(name.as_bytes()));
        search.paths.extend(rank.map(|rank| (rank, path.to_owned())));
    }
    (search.loads == search.seen).into()
}

impl Runtime {
    fn open(path: &CStr) -> Option<Self> {
        use std::mem::transmute;
        // SAFETY: the handle is never closed, which keeps the runtime mapped, and each symbol has the type that the
        // OpenMP specification or libgomp's ABI gives it.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if library.is_null() {
                return None;
            }
            let symbol = |name: &CStr| libc::dlsym(library, name.as_ptr());
            let query = |name| transmute::<*mut c_void, Option<Query>>(symbol(name));
            Some(Self {
                parallel: transmute::<*mut c_void, Option<Parallel>>(symbol(c"GOMP_parallel"))?,
                max_threads: query(c"omp_get_max_threads")?,
                set_threads: transmute::<*mut c_void, Option<Setter>>(symbol(c"omp_set_num_threads"))?,
                in_parallel: query(c"omp_in_parallel")?,
                thread: query(c"omp_get_thread_num")?,
                threads: query(c"omp_get_num_threads")?,
            })
        }
    }

    pub fn max_threads(&self) -> usize {
        (self.max_threads)().max(1) as usize
    }

    /// Whether the calling thread has no team to call on.
    pub fn is_serial(&self) -> bool {
        (self.in_parallel)() != 0 || self.max_threads() == 1
    }

    pub(super) fn run(&self, job: &Job) {
        unsafe extern "C" fn member(context: *mut c_void) {
            fetch_frames(context.addr());
            // SAFETY: `run` passes this pair, which outlives the region.
            let (runtime, job) = unsafe { &*context.cast::<(&Runtime, Job)>() };
            job.run((runtime.thread)() as usize, (runtime.threads)() as usize);
        }
        let mut context = (self, *job);
        // SAFETY: `member` never unwinds, and the call returns when all members have. It asks for the whole team,
        // because libgomp ends the threads that a smaller one leaves out.
        unsafe { (self.parallel)(member, (&raw mut context).cast(), 0, 0) }
    }
}
