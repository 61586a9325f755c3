//! A kernel's pointers, and the loops that move them.

use super::{Band, Tensor, Window, argument, record};
use crate::jit::{Address, Asm, Relation, Scalar, Variable, WORD, Word};

/// General registers left for counters and for pointers that live on the stack.
const SPARE_SCALARS: usize = 7;

/// The bytes by which a loop moves a tensor's pointer.
type Step<'s> = &'s dyn Fn(&Tensor) -> isize;

pub struct Registers<'a> {
    asm: &'a Asm,
    window: &'a Window,
    record: Scalar<'a>,
    pub pointers: Vec<Variable<'a>>,
}

impl<'a> Registers<'a> {
    pub fn new(asm: &'a Asm, window: &'a Window) -> Self {
        let (record, tensors) = (asm.scalar(0), window.tensors.len());
        let given = |index| asm.argument(argument::POINTERS + index);
        let pointers = (0..tensors).map(|tensor| Variable::new(asm, given(tensor), SPARE_SCALARS)).collect();
        Self { asm, window, record, pointers }
    }

    /// A word of the current record.
    pub fn word(&self, index: usize) -> Address {
        self.record.at(index * WORD)
    }

    fn each(&self) -> impl Iterator<Item = (&Tensor, Word)> {
        self.window.tensors.iter().zip(self.pointers.iter().map(Variable::word))
    }

    /// Runs `body` with each record's band, and with the pointers at its origin.
    pub fn each_record(&self, body: impl Fn(&'a Band)) {
        let (asm, next) = (self.asm, self.asm.label());
        let offsets = || self.each().zip(record::OFFSETS..).map(|((_, pointer), index)| (pointer, self.word(index)));
        asm.set(&self.record, asm.argument(argument::RECORDS));
        asm.bind(next);
        offsets().for_each(|(pointer, offset)| asm.advance(pointer, offset));
        for (index, band) in self.window.bands.iter().enumerate() {
            asm.when(self.word(record::BAND), Relation::Equal, index, || body(band));
        }
        offsets().for_each(|(pointer, offset)| asm.retreat(pointer, offset));
        asm.advance(&self.record, (record::OFFSETS + self.pointers.len()) * WORD);
        asm.jump_if(&self.record, Relation::NotEqual, asm.argument(argument::RECORDS + 1), next);
    }

    /// Runs `body` as often as the word at `count` says, perhaps never, and moves the pointers after each run.
    pub fn advance(&self, count: Address, step: Step, body: &mut dyn FnMut()) {
        let counter = Variable::new(self.asm, count, 3);
        self.asm.when(counter.word(), Relation::Greater, 0, || {
            self.asm.count_down(counter.word(), || {
                body();
                self.each().for_each(|(tensor, pointer)| self.asm.advance(pointer, step(tensor)));
            });
        });
    }

    /// Runs `body`, then puts back the pointers for which `step` is not zero.
    pub fn returning(&self, step: Step, body: &mut dyn FnMut()) {
        let moving = self.each().filter(|(tensor, _)| step(tensor) != 0);
        let saved: Vec<_> = moving.map(|(_, pointer)| (pointer, self.asm.variable(pointer))).collect();
        body();
        saved.into_iter().for_each(|(pointer, slot)| self.asm.set(pointer, slot));
    }

    /// As [`Self::walk`], over the record's tiles of rows, in the call's direction.
    pub fn each_row(&self, step: Step, body: &mut dyn FnMut()) {
        let mut and_move = || {
            body();
            for (tensor, pointer) in self.each().filter(|(tensor, _)| step(tensor) != 0) {
                let bytes = self.asm.scalar(self.asm.argument(argument::DIRECTION));
                bytes.multiply(step(tensor));
                self.asm.advance(pointer, &bytes);
            }
        };
        self.returning(step, &mut || self.advance(self.word(record::ROW_TILES), &|_| 0, &mut and_move));
    }

    /// As [`Self::advance`], ending where it began.
    pub fn walk(&self, count: Address, step: Step, body: &mut dyn FnMut()) {
        self.returning(step, &mut || self.advance(count, step, body));
    }
}
