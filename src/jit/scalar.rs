//! General registers, loops and branches.

use iced_x86::{Code, Register};

use super::assembler::{Address, Asm, Item, Raw, WORD, class};

/// A 64-bit general register: a pointer, an offset or a count.
pub struct Scalar<'a> {
    pub(super) asm: &'a Asm,
    bit: u8,
}

impl Drop for Scalar<'_> {
    fn drop(&mut self) {
        self.asm.release(self.bit);
    }
}

/// A 64-bit value: made from a number, an [`Address`] that holds it, or a `&Scalar`.
#[derive(Clone, Copy)]
pub struct Word(std::result::Result<Raw, isize>);

impl From<isize> for Word {
    fn from(value: isize) -> Self {
        Self(i32::try_from(value).map(Raw::Integer).map_err(|_| value))
    }
}

impl From<usize> for Word {
    fn from(value: usize) -> Self {
        (value as isize).into()
    }
}

impl From<i32> for Word {
    fn from(value: i32) -> Self {
        (value as isize).into()
    }
}

impl From<Address> for Word {
    fn from(address: Address) -> Self {
        Self(Ok(Raw::Memory(address)))
    }
}

impl From<&Scalar<'_>> for Word {
    fn from(scalar: &Scalar) -> Self {
        Self(Ok(scalar.raw()))
    }
}

/// A word that is kept in a register while those last.
pub enum Variable<'a> {
    Register(Scalar<'a>),
    Stack(Address),
}

impl<'a> Variable<'a> {
    /// Takes a register if that leaves `spare` of them.
    pub fn new(asm: &'a Asm, value: impl Into<Word>, spare: usize) -> Self {
        if asm.free_scalars() > spare { Self::Register(asm.scalar(value)) } else { Self::Stack(asm.variable(value)) }
    }

    pub fn word(&self) -> Word {
        match self {
            Self::Register(register) => register.into(),
            Self::Stack(slot) => (*slot).into(),
        }
    }
}

/// A place in the code.
#[derive(Clone, Copy)]
pub struct Label(pub(super) usize);

/// A comparison of signed words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Equal,
    NotEqual,
    Greater,
    GreaterOrEqual,
}

impl Relation {
    /// The jumps taken when the relation holds and when it does not.
    fn jumps(self) -> (Code, Code) {
        match self {
            Self::Equal => (Code::Je_rel32_64, Code::Jne_rel32_64),
            Self::NotEqual => (Code::Jne_rel32_64, Code::Je_rel32_64),
            Self::Greater => (Code::Jg_rel32_64, Code::Jle_rel32_64),
            Self::GreaterOrEqual => (Code::Jge_rel32_64, Code::Jl_rel32_64),
        }
    }
}

/// An instruction's forms: register with register or memory, memory with register, and either with a number.
type Forms = [Code; 3];
const MOVE: Forms = [Code::Mov_r64_rm64, Code::Mov_rm64_r64, Code::Mov_rm64_imm32];
const ADD: Forms = [Code::Add_r64_rm64, Code::Add_rm64_r64, Code::Add_rm64_imm32];
const SUBTRACT: Forms = [Code::Sub_r64_rm64, Code::Sub_rm64_r64, Code::Sub_rm64_imm32];
const AND: Forms = [Code::And_r64_rm64, Code::And_rm64_r64, Code::And_rm64_imm32];
const COMPARE: Forms = [Code::Cmp_r64_rm64, Code::Cmp_rm64_r64, Code::Cmp_rm64_imm32];

impl Address {
    /// This address, which has no index yet, plus `index * scale` bytes; `scale` is 1, 2, 4 or 8.
    pub fn indexed(self, index: &Scalar, scale: usize) -> Self {
        Self { index: index.register(), scale: scale as u32, ..self }
    }
}

impl Scalar<'_> {
    pub(super) fn number(&self) -> u32 {
        u32::from(self.bit - 32)
    }

    pub(super) fn register(&self) -> Register {
        Register::RAX + self.number()
    }

    pub(super) fn raw(&self) -> Raw {
        Raw::Register(self.register())
    }

    /// The address that this register holds, plus `bytes`.
    pub fn at(&self, bytes: usize) -> Address {
        Address::new(self.register(), 0) + bytes
    }

    /// The address that this register holds, plus `index * scale` bytes; `scale` is 1, 2, 4 or 8.
    pub fn indexed(&self, index: &Scalar, scale: usize) -> Address {
        self.at(0).indexed(index, scale)
    }

    /// Makes this register point to `address`.
    pub fn point_to(&self, address: Address) {
        self.asm.emit(Code::Lea_r64_m, &[self.raw(), Raw::Memory(address)]);
    }

    pub fn multiply(&self, factor: impl Into<Word>) {
        match factor.into().0 {
            Ok(Raw::Integer(1)) => {}
            Ok(number @ Raw::Integer(_)) => self.asm.emit(Code::Imul_r64_rm64_imm32, &[self.raw(), self.raw(), number]),
            Ok(other) => self.asm.emit(Code::Imul_r64_rm64, &[self.raw(), other]),
            Err(large) => self.multiply(&self.asm.scalar(large)),
        }
    }

    /// Takes `value` if a bit of the byte at `flags` is set.
    pub fn take_if_set(&self, value: &Scalar, flags: Address, bit: u8) {
        self.asm.emit(Code::Test_rm8_imm8, &[Raw::Memory(flags), Raw::Byte(1 << bit)]);
        self.asm.emit(Code::Cmovne_r64_rm64, &[self.raw(), value.raw()]);
    }

    pub fn shift_right(&self, bits: u8) {
        self.asm.emit(Code::Sar_rm64_imm8, &[self.raw(), Raw::Byte(bits)]);
    }
}

impl Asm {
    /// A register that holds `value`.
    pub fn scalar(&self, value: impl Into<Word>) -> Scalar<'_> {
        let scalar = Scalar { asm: self, bit: self.take(class::SCALAR) };
        match value.into() {
            Word(Err(large)) => {
                let halves = [large as u32, (large >> 32) as u32];
                self.set(&scalar, self.constant(&halves));
            }
            value => self.set(&scalar, value),
        }
        scalar
    }

    /// A register that points to `address`.
    pub fn pointer(&self, address: Address) -> Scalar<'_> {
        let scalar = Scalar { asm: self, bit: self.take(class::SCALAR) };
        scalar.point_to(address);
        scalar
    }

    /// A word on the stack that holds `value`, for when registers are short.
    pub fn variable(&self, value: impl Into<Word>) -> Address {
        let slot = self.stack(WORD);
        self.set(slot, value);
        slot
    }

    fn word_operation(&self, forms: Forms, target: Word, value: Word) {
        match (target.0, value.0) {
            (Err(_) | Ok(Raw::Integer(_)), _) => self.fail("a number cannot be changed"),
            (Ok(target), Ok(number @ Raw::Integer(_))) => self.emit(forms[2], &[target, number]),
            (Ok(target @ Raw::Register(_)), Ok(value)) => self.emit(forms[0], &[target, value]),
            (Ok(target), Ok(value @ Raw::Register(_))) => self.emit(forms[1], &[target, value]),
            _ => self.word_operation(forms, target, (&self.scalar(value)).into()),
        }
    }

    /// `target = value`, where `target` is a register or a word in memory.
    pub fn set(&self, target: impl Into<Word>, value: impl Into<Word>) {
        self.word_operation(MOVE, target.into(), value.into());
    }

    /// `target += value`.
    pub fn advance(&self, target: impl Into<Word>, value: impl Into<Word>) {
        let value = value.into();
        if value.0 != Ok(Raw::Integer(0)) {
            self.word_operation(ADD, target.into(), value);
        }
    }

    /// `target -= value`.
    pub fn retreat(&self, target: impl Into<Word>, value: impl Into<Word>) {
        self.word_operation(SUBTRACT, target.into(), value.into());
    }

    /// `target &= value`.
    pub fn keep_bits(&self, target: impl Into<Word>, value: impl Into<Word>) {
        self.word_operation(AND, target.into(), value.into());
    }

    /// Asks for the cache line at `address`, which need not be valid.
    pub fn prefetch(&self, address: Address) {
        self.emit(Code::Prefetcht0_m8, &[Raw::Memory(address)]);
    }

    /// As [`Asm::prefetch`], into the second-level cache only.
    pub fn prefetch_far(&self, address: Address) {
        self.emit(Code::Prefetcht1_m8, &[Raw::Memory(address)]);
    }

    pub fn label(&self) -> Label {
        Label(self.labels.replace(self.labels.get() + 1))
    }

    pub fn bind(&self, label: Label) {
        self.items.borrow_mut().push(Item::Bind(label));
    }

    fn branch(&self, code: Code, label: Label) {
        self.items.borrow_mut().push(Item::Jump(code, label));
    }

    pub fn jump(&self, label: Label) {
        self.branch(Code::Jmp_rel32_64, label);
    }

    pub fn jump_if(&self, left: impl Into<Word>, relation: Relation, right: impl Into<Word>, label: Label) {
        self.word_operation(COMPARE, left.into(), right.into());
        self.branch(relation.jumps().0, label);
    }

    /// Runs `body` if the relation holds.
    pub fn when(&self, left: impl Into<Word>, relation: Relation, right: impl Into<Word>, body: impl FnOnce()) {
        let end = self.label();
        self.word_operation(COMPARE, left.into(), right.into());
        self.branch(relation.jumps().1, end);
        body();
        self.bind(end);
    }

    /// Runs `body` `count` times.
    pub fn repeat(&self, count: usize, body: impl FnOnce()) {
        match count {
            0 => {}
            1 => body(),
            _ => self.count_down(&self.scalar(count), body),
        }
    }

    /// Runs `body` as often as `counter`, a register or a word in memory, says: at least once.
    pub fn count_down(&self, counter: impl Into<Word>, body: impl FnOnce()) {
        let top = self.label();
        self.bind(top);
        body();
        self.retreat(counter, 1);
        self.branch(Code::Jg_rel32_64, top);
    }

    /// Runs `body` once for each whole `step` in `remaining`, which is left holding the remainder.
    pub fn consume(&self, remaining: impl Into<Word>, step: usize, body: impl FnOnce()) {
        let (remaining, top, end) = (remaining.into(), self.label(), self.label());
        self.retreat(remaining, step);
        self.branch(Code::Jl_rel32_64, end);
        self.bind(top);
        body();
        self.retreat(remaining, step);
        self.branch(Code::Jge_rel32_64, top);
        self.bind(end);
        self.advance(remaining, step);
    }
}
