//! The process around the kernels: processor, threads, scratch memory, caches and logging.

mod isa;

pub use isa::Isa;
