//! Pointers that move along nested loops of fixed extents.

use std::cell::Cell;

use crate::jit::{Address, Asm, Scalar, Variable};

/// Registers that cursors leave for loop counters and far addresses.
const SPARE: usize = 4;

struct Cursor<'a> {
    index: usize,
    pointer: Variable<'a>,
    element_bytes: isize,
    /// Bytes from the pointer to where the cursor is. Most moves change only this, and cost no instruction.
    ahead: Cell<isize>,
}

/// Cursors for some of the tensors, and one for the tile's arrays on the stack.
pub struct Walk<'a> {
    asm: &'a Asm,
    cursors: Vec<Cursor<'a>>,
}

/// The index of the cursor that counts floats in the arrays on the stack.
const ARRAYS: usize = usize::MAX;

/// How far one step moves each tensor, and the arrays, in elements.
#[derive(Clone, Copy)]
pub struct Strides<'s>(pub &'s [isize], pub usize);

impl<'a> Walk<'a> {
    pub fn new(asm: &'a Asm) -> Self {
        let mut walk = Self { asm, cursors: Vec::new() };
        walk.add(ARRAYS, asm.scalar(0), 4);
        walk
    }

    pub fn add(&mut self, index: usize, start: Scalar<'a>, element_bytes: usize) {
        let has_room = index == ARRAYS || self.asm.free_scalars() >= SPARE;
        let pointer = if has_room { Variable::Register(start) } else { Variable::Stack(self.asm.variable(&start)) };
        self.cursors.push(Cursor { index, pointer, element_bytes: element_bytes as isize, ahead: Cell::new(0) });
    }

    /// Uses the address of a tensor's element. A tensor without a cursor is being rehearsed.
    pub fn at<T>(&self, index: usize, body: impl FnOnce(Address) -> T) -> T {
        match self.cursors.iter().find(|cursor| cursor.index == index) {
            Some(Cursor { pointer: Variable::Register(pointer), ahead, .. }) => body(pointer.at(0).offset(ahead.get())),
            Some(Cursor { pointer: Variable::Stack(slot), ahead, .. }) => {
                body(self.asm.scalar(*slot).at(0).offset(ahead.get()))
            }
            None => body(self.asm.argument(0)),
        }
    }

    /// The current place in an array that has `scale` floats for each that the cursor counts.
    pub fn in_array(&self, array: Address, scale: usize) -> Address {
        let Cursor { pointer: Variable::Register(offset), ahead, .. } = &self.cursors[0] else { unreachable!() };
        array.indexed(offset, scale).offset(ahead.get() * scale as isize)
    }

    fn bytes(cursor: &Cursor, Strides(tensors, arrays): Strides) -> isize {
        cursor.element_bytes * tensors.get(cursor.index).map_or(arrays as isize, |&stride| stride)
    }

    /// Forgets all moves, for a branch that starts where the walk did.
    pub fn rewind(&self) {
        self.cursors.iter().for_each(|cursor| cursor.ahead.set(0));
    }

    pub fn shift(&self, strides: Strides, steps: isize) {
        self.cursors
            .iter()
            .for_each(|cursor| cursor.ahead.update(|ahead| ahead + steps * Self::bytes(cursor, strides)));
    }

    /// Emits `body` for each `step` of `extent`, and for the rest, telling it their number. The cursors come back.
    pub fn along(&self, strides: Strides, extent: usize, step: usize, body: &dyn Fn(usize)) {
        let (asm, whole) = (self.asm, extent / step);
        let settle = |cursor: &Cursor, ahead| asm.advance(cursor.pointer.word(), cursor.ahead.replace(ahead) - ahead);
        if whole > 1 {
            self.cursors.iter().filter(|cursor| Self::bytes(cursor, strides) != 0).for_each(|each| settle(each, 0));
            let at_top: Vec<isize> = self.cursors.iter().map(|cursor| cursor.ahead.get()).collect();
            asm.count_down(Variable::new(asm, whole, 2).word(), || {
                body(step);
                self.shift(strides, step as isize);
                self.cursors.iter().zip(at_top).for_each(|(cursor, ahead)| settle(cursor, ahead));
            });
        } else if whole == 1 {
            body(step);
            self.shift(strides, step as isize);
        }
        if !extent.is_multiple_of(step) {
            body(extent % step);
        }
        self.shift(strides, -((whole * step) as isize));
    }
}
