//! The list of instructions under construction, and the registers that they use.

use std::cell::{Cell, RefCell};
use std::ops::Add;

use iced_x86::{Code, Instruction, OpKind, Register};

use super::scalar::Label;
use crate::runtime::Isa;

/// Bytes in a pointer, a count or an argument of a kernel.
pub const WORD: usize = size_of::<usize>();

/// A place in memory: `base + index * scale + displacement`. It names registers without holding them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub(super) base: Register,
    pub(super) index: Register,
    pub(super) scale: u32,
    pub(super) displacement: i64,
}

impl Address {
    pub(super) const fn new(base: Register, displacement: i64) -> Self {
        Self { base, index: Register::None, scale: 1, displacement }
    }

    /// Constants are addressed by their offset in the pool that precedes the code.
    pub(super) fn is_constant(self) -> bool {
        self.base == Register::RIP
    }

    /// This address moved by a signed number of bytes.
    pub fn offset(self, bytes: isize) -> Self {
        Self { displacement: self.displacement.wrapping_add(bytes as i64), ..self }
    }
}

impl Add<usize> for Address {
    type Output = Self;

    fn add(self, bytes: usize) -> Self {
        self.offset(bytes as isize)
    }
}

/// An operand of one machine instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Raw {
    Register(Register),
    Memory(Address),
    Byte(u8),
    /// Sign-extended to 64 bits.
    Integer(i32),
}

#[derive(Clone, Copy)]
pub(super) enum Item {
    /// With the operand, if there is one, that is a whole vector of constants, and its lanes.
    Instruction(Instruction, Option<(u8, u8)>),
    Bind(Label),
    Jump(Code, Label),
}

/// Sets of registers, one bit each: vectors from bit 0, general registers from bit 32, masks from bit 48.
pub(super) mod class {
    pub const VECTOR: u64 = 0xffff_ffff;
    /// All but the stack pointer and `rdi`, which holds the arguments.
    pub const SCALAR: u64 = 0xff6f << 32;
    /// `k1` to `k5`.
    pub const MASK: u64 = 0b11_1110 << 48;
}

/// Mask registers that hold a tail's mask for the whole kernel.
pub(super) const PINNED_MASKS: [Register; 2] = [Register::K6, Register::K7];

/// Collects one kernel. The kernel receives a pointer to an array of machine words: see [`Asm::argument`].
pub struct Asm {
    isa: Isa,
    lanes: Cell<usize>,
    pub(super) items: RefCell<Vec<Item>>,
    pub(super) constants: RefCell<Vec<u8>>,
    pub(super) pinned_masks: RefCell<Vec<u64>>,
    pub(super) stack_bytes: Cell<usize>,
    pub(super) labels: Cell<usize>,
    pub(super) failure: Cell<Option<&'static str>>,
    pub(super) ever_used: Cell<u64>,
    pub(super) free: Cell<u64>,
    /// Registers taken or released by the current stream of [`Asm::interleave`].
    pub(super) touched: Cell<u64>,
}

impl Asm {
    pub(super) fn new(isa: Isa) -> Self {
        Self {
            isa,
            lanes: Cell::new(isa.lanes()),
            items: RefCell::new(Vec::with_capacity(512)),
            constants: RefCell::default(),
            pinned_masks: RefCell::default(),
            stack_bytes: Cell::new(0),
            labels: Cell::new(0),
            failure: Cell::new(None),
            ever_used: Cell::new(0),
            free: Cell::new(((1 << isa.registers()) - 1) | class::SCALAR | class::MASK),
            touched: Cell::new(0),
        }
    }

    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// 32-bit lanes in a vector at this point of the kernel.
    pub fn lanes(&self) -> usize {
        self.lanes.get()
    }

    /// Emits `body` with the narrowest vectors that hold `lanes` lanes. Writing a narrow vector clears the rest of
    /// its register.
    pub fn narrowed<T>(&self, lanes: usize, body: impl FnOnce() -> T) -> T {
        let outer = self.lanes.replace(lanes.next_power_of_two().clamp(4, self.isa.lanes()));
        let result = body();
        self.lanes.set(outer);
        result
    }

    pub fn free_vectors(&self) -> usize {
        (self.free.get() & class::VECTOR).count_ones() as usize
    }

    pub fn free_scalars(&self) -> usize {
        (self.free.get() & class::SCALAR).count_ones() as usize
    }

    /// Makes generation fail with `reason`.
    pub fn fail(&self, reason: &'static str) {
        self.failure.set(self.failure.get().or(Some(reason)));
    }

    /// Where the word at `index` of the kernel's arguments is.
    pub fn argument(&self, index: usize) -> Address {
        Address::new(Register::RDI, 0) + index * WORD
    }

    /// Stack memory that lasts for the whole kernel, aligned to 64 bytes if it is at least as long.
    pub fn stack(&self, bytes: usize) -> Address {
        let start = self.stack_bytes.get().next_multiple_of(bytes.next_power_of_two().min(64));
        self.stack_bytes.set(start + bytes);
        Address::new(Register::RSP, 0) + start
    }

    /// Read-only data, aligned for any vector.
    pub fn constant(&self, words: &[u32]) -> Address {
        let (bytes, alignment) = (words.iter().flat_map(|word| word.to_le_bytes()), self.isa.lanes() * 4);
        let mut pool = self.constants.borrow_mut();
        let end = pool.len();
        pool.extend(bytes);
        let start =
            (0..end).step_by(alignment).find(|&start| pool[start..end].starts_with(&pool[end..])).unwrap_or(end);
        let length = if start < end { end } else { pool.len().next_multiple_of(alignment) };
        pool.resize(length, 0);
        Address::new(Register::RIP, 0) + start
    }

    /// Runs `body`, discards its code, and gives the number of vector registers that it took.
    pub fn rehearse(&self, body: impl FnOnce()) -> usize {
        let (length, used) = (self.items.borrow().len(), self.ever_used.replace(0));
        body();
        self.items.borrow_mut().truncate(length);
        (self.ever_used.replace(used) & class::VECTOR).count_ones() as usize
    }

    /// Takes a register of `class` from the pool and returns its bit number.
    pub(super) fn take(&self, class: u64) -> u8 {
        let free = self.free.get() & class;
        if free == 0 {
            self.fail("out of registers");
            return class.trailing_zeros() as u8;
        }
        let reused = free & self.touched.get();
        let bit = if reused == 0 { free } else { reused }.trailing_zeros();
        self.free.set(self.free.get() & !(1 << bit));
        self.touched.set(self.touched.get() | 1 << bit);
        self.ever_used.set(self.ever_used.get() | 1 << bit);
        bit as u8
    }

    pub(super) fn release(&self, bit: u8) {
        self.free.set(self.free.get() | 1 << bit);
        self.touched.set(self.touched.get() | 1 << bit);
    }

    pub(super) fn emit(&self, code: Code, operands: &[Raw]) {
        self.emit_masked(code, operands, Register::None, false);
    }

    /// Emits an instruction whose lanes outside `mask` are kept or, with `zeroing`, cleared.
    pub(super) fn emit_masked(&self, code: Code, operands: &[Raw], mask: Register, zeroing: bool) {
        let mut instruction = Instruction::with(code);
        instruction.set_op_mask(mask);
        instruction.set_zeroing_masking(zeroing);
        for (position, &operand) in (0..).zip(operands) {
            let kind = match operand {
                Raw::Register(register) => {
                    instruction.set_op_register(position, register);
                    OpKind::Register
                }
                Raw::Memory(address) => {
                    self.set_address(&mut instruction, address);
                    OpKind::Memory
                }
                Raw::Byte(value) => {
                    instruction.set_immediate8(value);
                    OpKind::Immediate8
                }
                Raw::Integer(value) => {
                    instruction.set_immediate32to64(value.into());
                    OpKind::Immediate32to64
                }
            };
            instruction.set_op_kind(position, kind);
        }
        self.items.borrow_mut().push(Item::Instruction(instruction, None));
    }

    fn set_address(&self, instruction: &mut Instruction, mut address: Address) {
        if i32::try_from(address.displacement).is_err() {
            // The register is free again at once, but the instruction that reads it is the very next one.
            let far = self.scalar(address.displacement as isize);
            self.emit(Code::Add_r64_rm64, &[far.raw(), Raw::Register(address.base)]);
            (address.base, address.displacement) = (far.register(), 0);
        }
        instruction.set_memory_base(address.base);
        instruction.set_memory_index(address.index);
        instruction.set_memory_index_scale(address.scale);
        instruction.set_memory_displacement64(address.displacement as u64);
        // Bochs 3.0, which `.ci/emulate` runs, doubles this instruction's displacement if it is one byte long.
        let is_long = address.is_constant() || instruction.code() == Code::EVEX_Vpinsrb_xmm_xmm_r32m8_imm8;
        // Size 1 lets the encoder pick the shortest form.
        instruction.set_memory_displ_size(if is_long { 8 } else { (address.displacement != 0).into() });
    }
}
