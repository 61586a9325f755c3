//! The plan of the backward pass. The recurrence yields the gradients of all sums, and those of the weights follow
//! from them in one product each. `d_x` is the gradient of `x`.

use std::ops::Range;

use super::buffers::{CHANNEL, Copies, DIRECTION, GATE, History, LAYER, ROW, STATE};
use super::grid::Grid;
use super::product::Multiply;
use super::recurrence::{Recurrence, Task};
use super::*;
use crate::kernel::cell::{Coding, Formula};
use crate::kernel::epilogue::Epilogue;
use crate::memory::{Attributes, PostOp};
use crate::primitive::matmul::Matmul;
use crate::primitive::reduction::Reduction;

/// The steps that follow the recurrence.
struct Totals<'a> {
    stack: &'a Stack,
    /// Those that add to a gradient of weights or replace it.
    attributes: Attributes,
    plans: Vec<Box<dyn Plan>>,
}

fn sum(planner: &mut Planner, attributes: &Attributes, terms: &Tensor, total: &Tensor) -> Result<Box<dyn Plan>> {
    let problem = Reduction { source: terms.desc.clone(), destination: total.desc.clone(), ..Reduction::default() };
    planner.invoke(problem, attributes, &[(SOURCE, terms.slot), (DESTINATION, total.slot)])
}

impl Totals<'_> {
    /// A buffer as a batch of matrices by layer, direction and gate, with a row for each step of each sequence.
    fn matrices(&self, buffer: &Tensor) -> Result<MemoryDesc> {
        let axes = [LAYER, DIRECTION, GATE, ROW, CHANNEL];
        let [mut dims, strides] = [buffer.desc.dims(), buffer.desc.strides()].map(|all| axes.map(|axis| all[axis]));
        dims[3] *= self.stack.steps;
        MemoryDesc::with_strides(&dims, buffer.desc.data_type(), Some(&strides))
    }

    /// The gradient of some gates of weights, from what they multiplied and the gradients of the results.
    fn weights(
        &mut self,
        planner: &mut Planner,
        of: Argument,
        gates: Range<usize>,
        [left, right]: [&Tensor; 2],
    ) -> Result<()> {
        let total = self.stack.tensor(gradient(of));
        let last = total.desc.rank() - 1;
        let total =
            total.with_axes(&[Some(0), Some(1), (last > 3).then_some(3), Some(2), Some(last)])?.part(2, gates)?;
        let (source, weights) = (self.matrices(left)?.permute(&[0, 1, 2, 4, 3])?, self.matrices(right)?);
        let problem = Matmul { source, weights, bias: MemoryDesc::ZERO, destination: total.desc };
        let arguments = [(SOURCE, left.slot), (WEIGHTS, right.slot), (DESTINATION, total.slot)];
        self.plans.push(planner.invoke(problem, &self.attributes, &arguments)?);
        Ok(())
    }

    /// The gradient of the bias or the peephole, if it is wanted.
    fn per_gate(&mut self, planner: &mut Planner, of: Argument, terms: &Tensor) -> Result<()> {
        if self.stack.has(gradient(of)) {
            let total = self.stack.tensor(gradient(of)).with_axes(&[Some(0), Some(1), Some(2), None, Some(3)])?;
            let terms = Tensor { slot: terms.slot, desc: self.matrices(terms)? };
            self.plans.push(sum(planner, &self.attributes, &terms, &total)?);
        }
        Ok(())
    }
}

impl Stack {
    pub(super) fn backward(
        &self,
        planner: &mut Planner,
        history: History,
        overwrites: bool,
    ) -> Result<Vec<Box<dyn Plan>>> {
        let &Self { layers, steps, batch, hidden, outputs, .. } = self;
        let (History { states, cells, inner, gates }, sums) = (history, self.cell.sums());
        let [input, previous, _] = self.states(&states)?;
        let terms = 3 * usize::from(self.has(PEEPHOLE)) + usize::from(self.has(ATTENTION));
        let d_gates = self.buffer(planner, [layers, steps, batch, sums + terms, hidden])?;
        let d_gate = |gates: Range<usize>| d_gates.part(GATE, gates);
        let d_layers = self.buffer(planner, [layers + 1, steps, batch, 1, self.inputs.max(outputs)])?;
        let [d_input, d_output] = self.between_layers(&d_layers)?;
        let d_state = self.buffer(planner, [layers, 1, batch, 1, self.carried.max(outputs)])?;
        let d_inner = self.buffer(planner, [1, 1, batch, 1, hidden])?;

        let [mut before, mut after] = [(); 2].map(|()| Copies::new(self, planner, Epilogue::default()));
        before.read_sequence(planner, &d_output.part(LAYER, layers - 1..layers)?, gradient(DESTINATION))?;
        before.read(planner, &d_state.part(CHANNEL, 0..outputs)?, gradient(DESTINATION_STATE), STATE)?;
        after.write_sequence(planner, &d_input.part(LAYER, 0..1)?, gradient(SOURCE))?;
        after.write_state(planner, &d_state.part(CHANNEL, 0..self.carried)?, gradient(SOURCE_STATE))?;
        let (peephole, attention) = (before.peephole(planner)?, before.attention(planner)?);
        let d_cell = self.buffer(planner, [layers, 1, batch, usize::from(self.cell == Cell::Lstm), hidden])?;
        before.read(planner, &d_cell, gradient(DESTINATION_CELL), STATE)?;
        after.write_state(planner, &d_cell, gradient(SOURCE_CELL))?;

        let post_ops = if overwrites { vec![] } else { vec![PostOp::sum(1.0)] };
        let attributes = Attributes { post_ops, ..Attributes::default() };
        let mut totals = Totals { stack: self, attributes, plans: Vec::new() };
        let mut multiply = |planner: &mut Planner, left: &Tensor, weights: Argument, output: &Tensor| {
            let gates = (0..self.gates(weights)).map(|gate| (gate, gate)).collect();
            let weights = self.weights(planner, &mut before, weights, true)?;
            Ok(Multiply { left: left.clone(), weights, gates, output: output.clone(), ..Multiply::default() })
        };
        let of_input = Multiply { is_spanning: true, ..multiply(planner, &d_gates, WEIGHTS, &d_input)? };
        let mut of_state = multiply(planner, &d_gates, STATE_WEIGHTS, &d_state)?;
        let (mut tasks, mut plain_gates) = (Vec::new(), self.cell.gates());
        match self.cell {
            Cell::Vanilla(activation) => {
                tasks.push(Task::cell(Formula::VanillaBackward(activation), [&gates, &d_gates, &d_output, &d_state]));
            }
            Cell::Lstm => {
                let mut incoming = [&d_output, &d_state];
                let absent = Tensor::default();
                if self.has(PROJECTION) {
                    let projection = multiply(planner, &d_output, PROJECTION, &d_inner)?;
                    tasks.extend([Task::cell(Formula::Add, incoming), Task::Meet, projection.into()]);
                    totals.weights(planner, PROJECTION, 0..1, [&inner, &d_output])?;
                    incoming = [&absent, &d_inner];
                }
                let operands =
                    [&gates, &d_gates, incoming[0], incoming[1], &cells, &cells.later()?, &d_cell, &peephole];
                tasks.push(Task::cell(Formula::LstmBackward, operands));
                totals.per_gate(planner, PEEPHOLE, &d_gate(sums..sums + terms)?)?;
            }
            Cell::Gru { is_linear, .. } => {
                let operands = [&gates, &d_gates, &d_output, &d_state, &previous, &attention];
                tasks.push(Task::cell(Formula::UpdateBackward { is_linear }, operands));
                if is_linear {
                    of_state.gates[2].1 = 3;
                } else {
                    let candidate =
                        Multiply { gates: of_state.gates.split_off(2), output: d_inner.clone(), ..of_state.clone() };
                    let reset = Task::cell(Formula::ResetBackward, [&gates, &d_gates, &d_inner, &d_state, &previous]);
                    tasks.extend([Task::Meet, candidate.into(), reset]);
                }
                (of_state.addend, plain_gates) = (d_state.clone(), 2);
                let factors = [if is_linear { &previous } else { &inner }, &d_gate(sums - 1..sums)?];
                totals.weights(planner, STATE_WEIGHTS, 2..3, factors)?;
            }
        }
        tasks.extend([Task::Meet, of_state.into(), of_input.into()]);

        totals.weights(planner, WEIGHTS, 0..self.cell.gates(), [&input, &d_gate(0..self.cell.gates())?])?;
        totals.weights(planner, STATE_WEIGHTS, 0..plain_gates, [&previous, &d_gate(0..plain_gates)?])?;
        totals.per_gate(planner, BIAS, &d_gate(0..sums)?)?;
        if self.has(ATTENTION) {
            // The recurrence is done with the attention, so its buffer takes the gradient.
            totals.plans.push(sum(planner, &Attributes::default(), &d_gate(sums..sums + 1)?, &attention)?);
            after.write_sequence(planner, &attention, gradient(ATTENTION))?;
        }
        let grid = Grid::new(planner.target, self);
        let recurrence = Recurrence { grid, is_backward: true, coding: Coding::default(), tasks };
        Ok(vec![Box::new(before.nest), Box::new(recurrence), Box::new(totals.plans), Box::new(after.nest)])
    }
}
