//! From a generator to executable memory, shared between all who ask for the same kernel.

use std::any::TypeId;
use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use dynasmrt::mmap::{ExecutableBuffer, MutableBuffer};

use super::assembler::Asm;
use super::encode;
use crate::error::{Error, Result};
use crate::runtime::{Cache, Isa, LINE_BYTES, heap, profiling};

const PAGE_BYTES: usize = 4096;
/// Pages that nothing is written to take only addresses.
const LEAST_MAPPING: usize = 8 * PAGE_BYTES;

static KERNELS: Cache<Fingerprint, Kernel> = Cache::new(2048, 6 << 20..=6 << 20);

/// The description of a kernel. Equal hash input must mean equal code: derive `Hash`.
pub trait Generator: Hash + 'static {
    fn emit(&self, asm: &Asm);
}

/// Every byte that a generator feeds to a hasher, which identifies it exactly.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Fingerprint(Vec<u8>);

impl Hasher for Fingerprint {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("a fingerprint is compared whole")
    }
}

/// Generated code.
#[derive(Clone)]
pub struct Kernel {
    entry: unsafe extern "C" fn(*const usize),
    _pages: Arc<OnceLock<ExecutableBuffer>>,
}

/// Kernels whose pages are still being written.
#[derive(Default)]
struct Batch {
    buffer: MutableBuffer,
    pages: Arc<OnceLock<ExecutableBuffer>>,
    kernels: Vec<(Fingerprint, Kernel)>,
}

thread_local! {
    static BATCH: Cell<Option<NonNull<Batch>>> = const { Cell::new(None) };
}

/// Puts the kernels that `make` generates on common pages, since making a page executable interrupts every other thread
/// of the process. None of them may run before this returns.
pub fn together<T>(make: impl FnOnce() -> Result<T>) -> Result<T> {
    struct End;
    impl Drop for End {
        fn drop(&mut self) {
            BATCH.set(None);
        }
    }
    if BATCH.get().is_some() {
        return make();
    }
    let mut batch = Batch::default();
    BATCH.set(Some(NonNull::from(&mut batch)));
    let (end, made) = (End, make()?);
    drop(end);
    batch.seal().map(|()| made)
}

impl Batch {
    /// The address at which these bytes will be.
    fn add(&mut self, bytes: &[u8]) -> Result<*const u8> {
        if self.buffer.len().next_multiple_of(LINE_BYTES) + bytes.len() > self.buffer.size() {
            std::mem::take(self).seal()?;
            self.buffer = MutableBuffer::new(bytes.len().max(LEAST_MAPPING)).map_err(|_| Error::OutOfMemory)?;
        }
        let start = self.buffer.len().next_multiple_of(LINE_BYTES);
        self.buffer.set_len(start + bytes.len());
        self.buffer[start..].copy_from_slice(bytes);
        Ok(self.buffer[start..].as_ptr())
    }

    fn seal(self) -> Result<()> {
        let mapped = self.buffer.len().next_multiple_of(PAGE_BYTES);
        let _ = self.pages.set(self.buffer.make_exec().map_err(|_| Error::OutOfMemory)?);
        heap::count(mapped as isize);
        // Each kernel keeps all the pages.
        for (fingerprint, kernel) in self.kernels {
            let bytes = mapped + fingerprint.0.len();
            KERNELS.insert(fingerprint, kernel, bytes);
        }
        Ok(())
    }
}

impl Kernel {
    /// Generates the kernel, unless the cache has it.
    pub fn new<G: Generator>(isa: Isa, generator: &G) -> Result<Self> {
        let mut fingerprint = Fingerprint(Vec::with_capacity(512));
        (TypeId::of::<G>(), isa, generator).hash(&mut fingerprint);
        match KERNELS.get(&fingerprint) {
            Some(kernel) => Ok(kernel),
            None => {
                Self::generate(isa, std::any::type_name::<G>(), Some(fingerprint), Box::new(|asm| generator.emit(asm)))
            }
        }
    }

    /// Generates a kernel that nobody shares.
    pub fn uncached(isa: Isa, emit: impl FnOnce(&Asm)) -> Result<Self> {
        Self::generate(isa, "uncached", None, Box::new(emit))
    }

    fn generate(
        isa: Isa,
        name: &str,
        fingerprint: Option<Fingerprint>,
        emit: Box<dyn FnOnce(&Asm) + '_>,
    ) -> Result<Self> {
        together(|| {
            // SAFETY: `together` lends its batch to this thread, and generators make no kernels.
            let batch = unsafe { BATCH.get().expect("a batch is open").as_mut() };
            if let Some((_, known)) = batch.kernels.iter().find(|known| Some(&known.0) == fingerprint.as_ref()) {
                return Ok(known.clone());
            }
            let (bytes, start) = encode::function(isa, emit)?;
            let address = batch.add(&bytes)?.wrapping_add(start);
            profiling::announce(name, address.addr(), &bytes[start..]);
            // SAFETY: the code after the constants is a complete function of this signature.
            let entry = unsafe { std::mem::transmute::<*const u8, unsafe extern "C" fn(*const usize)>(address) };
            let kernel = Self { entry, _pages: batch.pages.clone() };
            batch.kernels.extend(fingerprint.map(|fingerprint| (fingerprint, kernel.clone())));
            Ok(kernel)
        })
    }

    /// # Safety
    /// The processor runs the kernel's ISA, and `arguments` are what its generator documents.
    #[inline]
    pub unsafe fn run(&self, arguments: &[usize]) {
        // SAFETY: the caller's contract; `self` keeps the code mapped.
        unsafe { (self.entry)(arguments.as_ptr()) }
    }
}
