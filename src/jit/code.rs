//! From a generator to executable memory, shared between all who ask for the same kernel.

use std::any::TypeId;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use dynasmrt::mmap::{ExecutableBuffer, MutableBuffer};
use dynasmrt::relocations::{Relocation, RelocationKind, RelocationSize};
use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynasmApi, DynasmLabelApi, VecAssembler};
use iced_x86::{Code, Encoder, Instruction, Register};

use super::assembler::{Address, Asm, Item, PINNED_MASKS, Raw};
use crate::error::{Error, Result};
use crate::runtime::{Cache, Isa, heap, profiling};

const PAGE_BYTES: usize = 4096;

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
    memory: Arc<ExecutableBuffer>,
}

impl Kernel {
    /// Generates the kernel, unless the cache has it.
    pub fn new<G: Generator>(isa: Isa, generator: &G) -> Result<Self> {
        let mut fingerprint = Fingerprint(Vec::with_capacity(512));
        (TypeId::of::<G>(), isa, generator).hash(&mut fingerprint);
        KERNELS.get_or_insert(&fingerprint, || {
            let kernel = Self::uncached(isa, |asm| generator.emit(asm))?;
            let constants = kernel.entry as usize - kernel.memory.as_ptr().addr();
            profiling::announce(std::any::type_name::<G>(), &kernel.memory[constants..]);
            let mapped = kernel.memory.size().next_multiple_of(PAGE_BYTES);
            heap::count(mapped as isize);
            Ok((kernel, mapped + fingerprint.0.len()))
        })
    }

    /// Generates a kernel that nobody shares.
    pub fn uncached(isa: Isa, emit: impl FnOnce(&Asm)) -> Result<Self> {
        let asm = Asm::new(isa);
        emit(&asm);
        add_frame(&asm);
        if let Some(reason) = asm.failure.get() {
            return Err(Error::Runtime(format!("kernel generation failed: {reason}")));
        }
        let bytes = encode(&asm).map_err(|reason| Error::Runtime(format!("kernel encoding failed: {reason}")))?;
        let mut buffer = MutableBuffer::new(bytes.len()).map_err(|_| Error::OutOfMemory)?;
        buffer.set_len(bytes.len());
        buffer.copy_from_slice(&bytes);
        let memory = Arc::new(buffer.make_exec().map_err(|_| Error::OutOfMemory)?);
        let start = memory[asm.constants.borrow().len()..].as_ptr();
        // SAFETY: the code after the constants is a complete function of this signature.
        let entry = unsafe { std::mem::transmute::<*const u8, unsafe extern "C" fn(*const usize)>(start) };
        Ok(Self { entry, memory })
    }

    /// # Safety
    /// The processor runs the kernel's ISA, and `arguments` are what its generator documents.
    #[inline]
    pub unsafe fn run(&self, arguments: &[usize]) {
        // SAFETY: the caller's contract; `self` keeps the code mapped.
        unsafe { (self.entry)(arguments.as_ptr()) }
    }
}

/// Wraps the body in what the System V calling convention asks for, now that its needs are known.
fn add_frame(asm: &Asm) {
    use Register::{R12, R13, R14, R15, RAX, RBP, RBX, RSP};
    let body = asm.items.take();
    let is_used = |register: &Register| asm.ever_used.get() >> (32 + *register as u32 - RAX as u32) & 1 == 1;
    let saved: Vec<Register> = [RBX, RBP, R12, R13, R14, R15].into_iter().filter(is_used).collect();
    let caller_stack = (asm.stack_bytes.get() > 0).then(|| asm.stack(size_of::<usize>()));
    let (stack, spare) = (Raw::Register(RSP), Raw::Register(RAX));

    saved.iter().for_each(|&register| asm.emit(Code::Push_r64, &[Raw::Register(register)]));
    if let Some(slot) = caller_stack {
        asm.emit(Code::Mov_r64_rm64, &[spare, stack]);
        asm.emit(Code::Lea_r64_m, &[stack, Raw::Memory(Address::new(RSP, -(asm.stack_bytes.get() as i64)))]);
        asm.emit(Code::And_rm64_imm32, &[stack, Raw::Integer(-64)]);
        asm.emit(Code::Mov_rm64_r64, &[Raw::Memory(slot), spare]);
    }
    for (register, &mask) in PINNED_MASKS.into_iter().zip(asm.pinned_masks.borrow().iter()) {
        asm.set_mask(register, mask);
    }
    asm.items.borrow_mut().extend(body);
    if let Some(slot) = caller_stack {
        asm.emit(Code::Mov_r64_rm64, &[stack, Raw::Memory(slot)]);
    }
    saved.iter().rev().for_each(|&register| asm.emit(Code::Pop_r64, &[Raw::Register(register)]));
    if asm.isa() > Isa::Sse41 {
        asm.emit(Code::VEX_Vzeroupper, &[]);
    }
    asm.emit(Code::Retnq, &[]);
}

/// The constants, then the code.
fn encode(asm: &Asm) -> std::result::Result<Vec<u8>, String> {
    let mut output = VecAssembler::<X64Relocation>::new(0);
    output.extend(asm.constants.borrow().iter());
    let labels: Vec<_> = (0..asm.labels.get()).map(|_| output.new_dynamic_label()).collect();
    let mut encoder = Encoder::new(64);
    let mut append = |output: &mut VecAssembler<_>, instruction: &Instruction| {
        let encoded = encoder.encode(instruction, output.offset().0 as u64);
        encoded.map_err(|error| format!("{:?}: {error}", instruction.code()))?;
        let mut bytes = encoder.take_buffer();
        output.extend(bytes.drain(..));
        encoder.set_buffer(bytes);
        Ok::<_, String>(())
    };
    for item in asm.items.borrow().iter() {
        match item {
            Item::Instruction(instruction, _) => append(&mut output, instruction)?,
            Item::Bind(label) => output.dynamic_label(labels[label.0]),
            Item::Jump(code, label) => {
                append(&mut output, &Instruction::with_branch(*code, 0).map_err(|error| error.to_string())?)?;
                let relocation = X64Relocation::from_size(RelocationKind::Relative, RelocationSize::DWord);
                output.dynamic_relocation(labels[label.0], 0, 4, 0, relocation);
            }
        }
    }
    output.finalize().map_err(|error| error.to_string())
}
