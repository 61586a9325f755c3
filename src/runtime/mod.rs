//! The process around the kernels: processor, threads, scratch memory, caches and logging.

mod affinity;
mod buffer;
mod cache;
mod float_mode;
mod fork;
pub mod heap;
mod hierarchy;
mod isa;
mod openmp;
mod pool;
mod processor;
pub mod profiling;
mod rounds;
pub mod settings;
mod storage;
mod target;
mod threads;
pub mod verbose;

pub use buffer::{Buffer, with_scratch};
pub use cache::Cache;
pub use float_mode::raises_invalid;
pub use hierarchy::{LINE_BYTES, WAY_BYTES, bandwidth, odd_lines, spread};
pub use isa::Isa;
pub use processor::cache_bytes;
pub use rounds::in_rounds;
pub use target::{DETERMINISTIC_THREADS, Target};
pub use threads::{even_size, max_threads, parallel, set_max_threads, share};
