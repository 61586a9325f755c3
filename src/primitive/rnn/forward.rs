//! The plan of inference and of the forward pass of training.

use super::buffers::{Copies, History, LAYER, STATE, STEP};
use super::grid::Grid;
use super::product::Multiply;
use super::quantization::{data, decoding};
use super::recurrence::{Recurrence, Task};
use super::*;
use crate::kernel::cell::{Coding, Formula};

impl Stack {
    /// A product for one step, that takes each gate to its own place.
    fn multiply(
        &self,
        planner: &mut Planner,
        before: &mut Copies,
        left: &Tensor,
        weights: Argument,
        output: &Tensor,
    ) -> Result<Multiply> {
        Ok(Multiply {
            left: left.clone(),
            weights: self.weights(planner, before, weights, false)?,
            gates: (0..self.gates(weights)).map(|gate| (gate, gate)).collect(),
            output: output.clone(),
            scales: self.scales(planner, weights, 1.0)?,
            addend: output.clone(),
            ..Multiply::default()
        })
    }

    /// Takes out of the biases what the shift of quantized states adds to each product.
    fn compensation(&self, planner: &mut Planner, grid: Grid, tasks: &[Task], bias: &Tensor) -> Result<Recurrence> {
        let (data_type, shift) = (self.product.left_type(), data(planner.attributes).1);
        let depth = self.inputs.max(self.carried).max(self.hidden).next_multiple_of(self.block);
        // Little-endian integers of one or two bytes.
        let slot = planner.constant([1, 0][..data_type.size()].repeat(depth));
        let ones = Tensor { slot, desc: MemoryDesc::plain(&[1, 1, 1, 1, 1, depth], data_type)? };
        let scales = self.scales(planner, WEIGHTS, -shift)?;
        let mut sums = Vec::new();
        for task in tasks {
            let Task::Multiply(multiply) = task else { continue };
            let is_projection = !multiply.finish.0.is_empty();
            let (bias, scales) = match is_projection {
                true => (&multiply.addend, self.scales(planner, PROJECTION, -shift)?),
                false => (bias, scales.clone()),
            };
            let (left, weights, gates) = (ones.clone(), multiply.weights.clone(), multiply.gates.clone());
            let (output, addend) = (bias.clone(), bias.clone());
            sums.push(Multiply { left, weights, gates, output, scales, addend, ..Multiply::default() }.into());
        }
        sums.push(Task::Meet);
        Ok(Recurrence { grid: grid.once(), is_backward: false, coding: Coding::default(), tasks: sums })
    }

    pub(super) fn forward(&self, planner: &mut Planner, history: History) -> Result<Vec<Box<dyn Plan>>> {
        let &Self { layers, steps, batch, hidden, .. } = self;
        let (grid, coding) = (Grid::new(planner.target, self), self.coding(planner.attributes));
        let History { states, cells, inner, mut gates } = history;
        if !gates.slot.is_present() {
            gates = self.buffer(planner, [1, grid.span, batch, self.cell.sums(), hidden])?;
        }
        let [input, previous, output] = self.states(&states)?;
        let mut before = Copies::new(self, planner, coding.encode.clone());
        before.read_sequence(planner, &input.part(LAYER, 0..1)?, SOURCE)?;
        before.read(planner, &previous.part(STEP, 0..1)?, SOURCE_STATE, STATE)?;
        let bias = before.per_gate(planner, BIAS, [self.cell.sums(), hidden])?;
        let summed = if self.direction == Direction::Summed { 2 } else { 1 };
        let mut after = Copies::new(self, planner, decoding(planner.attributes, summed));
        after.write_sequence(planner, &output.part(LAYER, layers - 1..layers)?, DESTINATION)?;
        after.coding = coding.decode.clone();
        let last_state = self.between_layers(&states.part(STEP, steps..steps + 1)?)?;
        after.write_state(planner, &last_state[1], DESTINATION_STATE)?;

        let of_input = self.multiply(planner, &mut before, &input, WEIGHTS, &gates)?;
        let mut of_state = self.multiply(planner, &mut before, &previous, STATE_WEIGHTS, &gates)?;
        let is_shifted = self.product.is_integer() && data(planner.attributes).1 != 0.0;
        of_state.starts_empty = !self.has(SOURCE_STATE) && !is_shifted;
        let mut tasks = vec![Multiply { addend: bias.clone(), is_spanning: true, ..of_input }.into()];
        match self.cell {
            Cell::Vanilla(activation) => {
                tasks.extend([of_state.into(), Task::cell(Formula::Vanilla(activation), [&gates, &output])]);
            }
            Cell::Lstm => {
                let kept = cells.desc.dims()[STEP];
                before.read(planner, &cells.part(STEP, 0..1)?, SOURCE_CELL, STATE)?;
                after.write_state(planner, &cells.part(STEP, kept - 1..kept)?, DESTINATION_CELL)?;
                let (peephole, state) =
                    (before.peephole(planner)?, if self.has(PROJECTION) { &inner } else { &output });
                tasks.extend([
                    of_state.into(),
                    Task::cell(Formula::Lstm, [&gates, &cells, &cells.later()?, state, &peephole]),
                ]);
                if self.has(PROJECTION) {
                    let mut projection = self.multiply(planner, &mut before, &inner, PROJECTION, &output)?;
                    (projection.addend, projection.finish) = (Tensor::default(), coding.encode.clone());
                    if is_shifted {
                        // No cell with a projection has an attention, so this reads zeros.
                        projection.addend = before.per_gate(planner, ATTENTION, [1, self.outputs])?;
                    }
                    tasks.extend([Task::Meet, projection.into()]);
                }
            }
            Cell::Gru { is_linear, .. } => {
                let mut candidate = Multiply { gates: of_state.gates.split_off(2), ..of_state.clone() };
                tasks.push(of_state.into());
                if is_linear {
                    (candidate.gates[0].1, candidate.addend) = (3, bias.clone());
                } else {
                    candidate.left = inner.clone();
                    tasks.extend([Task::cell(Formula::Reset, [&gates, &previous, &inner]), Task::Meet]);
                }
                let operands = [&gates, &previous, &output, &before.attention(planner)?];
                tasks.extend([candidate.into(), Task::cell(Formula::Update { is_linear }, operands)]);
            }
        }
        tasks.push(Task::Meet);

        let mut plans: Vec<Box<dyn Plan>> = vec![Box::new(before.nest)];
        if is_shifted {
            plans.push(Box::new(self.compensation(planner, grid, &tasks, &bias)?));
        }
        plans.push(Box::new(Recurrence { grid, is_backward: false, coding, tasks }));
        plans.push(Box::new(after.nest));
        Ok(plans)
    }
}
