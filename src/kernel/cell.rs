//! The arithmetic of recurrent cells between their products, and its derivatives.
//!
//! A kernel goes through rows of whole blocks of channels. Its arguments are the number of rows, the number of blocks
//! and a pointer for each operand. A forward formula replaces the sums in `gates` by what the backward one needs.

use super::epilogue::Epilogue;
use crate::jit::{Address, Asm, Generator, Scalar, Vector};
use crate::memory::{DataType, Eltwise};

/// Vectors in a block of channels.
pub const BLOCK_VECTORS: usize = 2;
pub const MOST_OPERANDS: usize = 8;

/// Each lists its operands, of which those in brackets may be absent. A `d_` marks a gradient.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Formula {
    /// `gates, state`.
    Vanilla(Eltwise),
    /// `gates, previous cell, cell, state, [peephole]`.
    Lstm,
    /// `gates, previous state, reset state`: the part of a GRU before its second product.
    Reset,
    /// `gates, previous state, state, [attention]`. If `is_linear`, it also resets a fourth sum.
    Update { is_linear: bool },
    /// `total, addend`.
    Add,
    /// `gates, d_gates, d_output, d_state`.
    VanillaBackward(Eltwise),
    /// `gates, d_gates, [d_output], d_state, previous cell, cell, d_cell, [peephole]`. The terms of the peephole's
    /// gradient follow `d_gates`.
    LstmBackward,
    /// `gates, d_gates, d_reset_state, d_state, previous state`.
    ResetBackward,
    /// `gates, d_gates, d_output, d_state, previous state, [attention]`. The terms of the attention's gradient follow
    /// `d_gates`.
    UpdateBackward { is_linear: bool },
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct Operand {
    pub data_type: DataType,
    /// Bytes from row to row, and from gate to gate.
    pub pitches: [usize; 2],
}

/// The steps from real values to integer states, and back.
#[derive(Clone, Debug, Default, Hash)]
pub struct Coding {
    pub encode: Epilogue,
    pub decode: Epilogue,
}

#[derive(Clone, Debug, Hash)]
pub struct CellKernel {
    pub formula: Formula,
    pub operands: Vec<Option<Operand>>,
    pub coding: Coding,
}

/// One vector of an operand's channels.
#[derive(Clone, Copy)]
struct Lanes<'a> {
    asm: &'a Asm,
    coding: &'a Coding,
    operand: Option<Operand>,
    row: Address,
    start: Address,
}

impl<'a> Lanes<'a> {
    fn is_present(self) -> bool {
        self.operand.is_some()
    }

    fn gate(self, gate: usize) -> Self {
        Self { start: self.start + gate * self.operand.map_or(0, |operand| operand.pitches[1]), ..self }
    }

    fn data_type(self) -> DataType {
        self.operand.map_or(DataType::F32, |operand| operand.data_type)
    }

    fn coded(self, steps: &Epilogue, value: Vector<'a>) -> Vector<'a> {
        if self.data_type().is_integer() { steps.apply(value, &|_| self.asm.zero()) } else { value }
    }

    fn load(self) -> Vector<'a> {
        self.coded(&self.coding.decode, self.asm.load(self.data_type(), self.start, self.asm.lanes()))
    }

    fn store(self, value: Vector<'a>) {
        self.coded(&self.coding.encode, value).store(self.data_type(), self.start, self.asm.lanes());
    }

    /// Stores f32 and passes it on.
    fn keep(self, value: Vector<'a>) -> Vector<'a> {
        value.save(self.start);
        value
    }

    /// `value + self * other`, or `value` if this is absent.
    fn added_to(self, value: Vector<'a>, other: &Vector) -> Vector<'a> {
        if self.is_present() {
            value.add_product(other, self.start);
        }
        value
    }

    /// `value` times one less the row's one element, or `value` if this is absent.
    fn damped(self, value: Vector<'a>) -> Vector<'a> {
        if self.is_present() { value * complement(self.asm.broadcast(DataType::F32, self.row)) } else { value }
    }
}

fn complement(value: Vector) -> Vector {
    value.asm().vector(1.0) - value
}

/// The slope of the logistic function where it has this result.
fn logistic_slope(result: Vector) -> Vector {
    complement(result.copy()) * result
}

/// The slope of tanh where it has this result.
fn tanh_slope(result: Vector) -> Vector {
    complement(result.copy()) * (result + 1.0)
}

fn lstm([gates, previous, cell, state, peephole, ..]: [Lanes; MOST_OPERANDS]) {
    let [input, forget, candidate, output] = [0, 1, 2, 3].map(|gate| gates.gate(gate));
    let previous = previous.load();
    let input = input.keep(peephole.gate(0).added_to(input.load(), &previous).logistic());
    let kept = forget.keep(peephole.gate(1).added_to(forget.load(), &previous).logistic()) * previous;
    let cell = cell.keep(candidate.keep(candidate.load().tanh()).mul_add(input, kept));
    let output = output.keep(peephole.gate(2).added_to(output.load(), &cell).logistic());
    state.store(cell.tanh() * output);
}

fn lstm_backward([gates, d_gates, d_output, d_state, previous, cell, d_cell, peephole]: [Lanes; MOST_OPERANDS]) {
    let [input, forget, candidate, output] = [0, 1, 2, 3].map(|gate| gates.gate(gate));
    let squashed = cell.load().tanh();
    let d_state = if d_output.is_present() { d_state.load() + d_output.start } else { d_state.load() };
    let d_sum = d_gates.gate(3).keep(logistic_slope(output.load()) * &squashed * &d_state);
    let total = (tanh_slope(squashed) * output.start).mul_add(d_state, d_cell.start);
    let total = peephole.gate(2).added_to(total, &{ d_sum });
    d_gates.gate(2).store(tanh_slope(candidate.load()) * input.start * &total);
    let mut passed = &total * forget.start;
    for (gate, factor) in [(0, candidate), (1, previous)] {
        let d_sum = d_gates.gate(gate).keep(logistic_slope(gates.gate(gate).load()) * factor.start * &total);
        passed = peephole.gate(gate).added_to(passed, &d_sum);
    }
    d_cell.store(passed);
    for (term, gate, seen) in [(4, 0, previous), (5, 1, previous), (6, 3, cell)] {
        if peephole.is_present() {
            d_gates.gate(term).store(d_gates.gate(gate).load() * seen.start);
        }
    }
}

fn update([gates, previous, state, attention, ..]: [Lanes; MOST_OPERANDS], is_linear: bool) {
    let [update, reset, candidate, linear] = [0, 1, 2, 3].map(|gate| gates.gate(gate));
    let sum = match is_linear {
        true => reset.keep(reset.load().logistic()).mul_add(linear.load(), candidate.start),
        false => candidate.load(),
    };
    let candidate = candidate.keep(sum.tanh());
    let update = attention.damped(update.keep(update.load().logistic()));
    // An update of exactly one keeps the state exactly.
    let fresh = complement(update.copy()) * candidate;
    state.store(update.mul_add(previous.load(), fresh));
}

fn update_backward(
    [gates, d_gates, d_output, d_state, previous, attention, ..]: [Lanes; MOST_OPERANDS],
    is_linear: bool,
) {
    let [update, reset, candidate, linear] = [0, 1, 2, 3].map(|gate| gates.gate(gate));
    let (total, damped) = (d_output.load() + d_state.start, attention.damped(update.load()));
    d_state.store(&total * &damped);
    let d_sum = d_gates.gate(2).keep(complement(damped) * &total * tanh_slope(candidate.load()));
    let d_damped = (previous.load() - candidate.start) * total;
    if attention.is_present() {
        d_gates.gate(3 + usize::from(is_linear)).store(-update.load() * &d_damped);
    }
    d_gates.store(attention.damped(d_damped) * logistic_slope(update.load()));
    if is_linear {
        d_gates.gate(3).store(&d_sum * reset.start);
        d_gates.gate(1).store(d_sum * linear.start * logistic_slope(reset.load()));
    }
}

impl Formula {
    fn emit(self, operands: [Lanes; MOST_OPERANDS]) {
        let gates = operands[0];
        match (self, operands) {
            (Self::Vanilla(activation), [_, state, ..]) => state.store(gates.load().eltwise(&activation)),
            (Self::Lstm, _) => lstm(operands),
            (Self::Reset, [_, previous, reset_state, ..]) => {
                reset_state.store(gates.gate(1).keep(gates.gate(1).load().logistic()) * previous.load());
            }
            (Self::Update { is_linear }, _) => update(operands, is_linear),
            (Self::Add, [total, addend, ..]) => total.store(total.load() + addend.start),
            (Self::VanillaBackward(activation), [_, d_gates, d_output, d_state, ..]) => {
                d_gates.store(gates.load().derivative(&activation) * (d_output.load() + d_state.start));
            }
            (Self::LstmBackward, _) => lstm_backward(operands),
            (Self::ResetBackward, [_, d_gates, d_reset_state, d_state, previous, ..]) => {
                let reset = gates.gate(1);
                d_state.store(d_reset_state.load().mul_add(reset.load(), d_state.start));
                d_gates.gate(1).store(logistic_slope(reset.load()) * d_reset_state.start * previous.load());
            }
            (Self::UpdateBackward { is_linear }, _) => update_backward(operands, is_linear),
        }
    }
}

impl Generator for CellKernel {
    fn emit(&self, asm: &Asm) {
        let rows: Vec<Scalar> = (0..self.operands.len()).map(|index| asm.scalar(asm.argument(2 + index))).collect();
        asm.count_down(asm.variable(asm.argument(0)), || {
            let column = asm.scalar(0);
            let lanes = |index: usize, vector: usize| {
                let operand = self.operands.get(index).copied().flatten();
                let (row, size) =
                    (rows[index.min(rows.len() - 1)].at(0), operand.map_or(4, |own| own.data_type.size()));
                let start = row.indexed(&column, size) + vector * asm.lanes() * size;
                Lanes { asm, coding: &self.coding, operand, row, start }
            };
            asm.count_down(&asm.scalar(asm.argument(1)), || {
                asm.interleave(0..BLOCK_VECTORS, |vector| {
                    self.formula.emit(std::array::from_fn(|index| lanes(index, vector)));
                });
                asm.advance(&column, BLOCK_VECTORS * asm.lanes());
            });
            for (row, operand) in rows.iter().zip(&self.operands) {
                asm.advance(row, operand.map_or(0, |operand| operand.pitches[0]));
            }
        });
    }
}
