//! The loop over layers and steps.

use super::buffers::{CHANNEL, GATE, Place, ROW, Stream};
use super::grid::Grid;
use super::product::{Multiplier, Multiply};
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::cell::{CellKernel, Coding, Formula, MOST_OPERANDS, Operand};
use crate::primitive::fusion::Tensor;
use crate::primitive::{Execution, Operation, Plan};
use crate::runtime::{in_rounds, share};

/// Each member of a team does a task for its own share of the channels.
pub enum Task {
    Multiply(Box<Multiply>),
    /// Over the channels of the first operand.
    Cell(Formula, Vec<Tensor>),
    /// Waits for the other members, before a product reads all their channels.
    Meet,
}

impl Task {
    pub fn cell<const N: usize>(formula: Formula, operands: [&Tensor; N]) -> Self {
        Self::Cell(formula, operands.into_iter().cloned().collect())
    }
}

impl From<Multiply> for Task {
    fn from(multiply: Multiply) -> Self {
        Self::Multiply(Box::new(multiply))
    }
}

pub struct Recurrence {
    pub grid: Grid,
    /// From the last step of the last layer down.
    pub is_backward: bool,
    pub coding: Coding,
    /// Of one step. At least one is [`Task::Meet`].
    pub tasks: Vec<Task>,
}

enum Work {
    Multiply(Multiplier),
    Cell { kernel: Kernel, streams: Vec<Stream>, blocks: usize },
}

struct Loop {
    grid: Grid,
    is_backward: bool,
    /// The work between meetings. The last shares its round with the first of the next step.
    phases: Vec<Vec<Work>>,
}

impl Recurrence {
    fn cell(&self, formula: Formula, tensors: &[Tensor]) -> Result<Work> {
        let streams: Vec<Stream> = tensors.iter().map(Stream::new).collect();
        let operand = |(tensor, Stream { strides, .. }): (&Tensor, &Stream)| {
            let gate = tensor.desc.data_type().bytes(*tensor.desc.strides().get(GATE)?);
            Some(Operand { data_type: tensor.desc.data_type(), pitches: [strides[ROW], gate] })
        };
        let operands = tensors.iter().zip(&streams).map(operand).collect();
        let kernel = Kernel::new(self.grid.target.isa, &CellKernel { formula, operands, coding: self.coding.clone() })?;
        Ok(Work::Cell { kernel, streams, blocks: tensors[0].desc.dims()[CHANNEL].div_ceil(self.grid.block) })
    }
}

impl Plan for Recurrence {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let mut phases = vec![Vec::new()];
        for task in self.tasks.iter().filter(|_| self.grid.batch > 0 && self.grid.steps > 0) {
            let last = phases.len() - 1;
            match task {
                Task::Multiply(multiply) => phases[last].push(Work::Multiply(multiply.build(&self.grid)?)),
                Task::Cell(formula, tensors) => phases[last].push(self.cell(*formula, tensors)?),
                Task::Meet => phases.push(Vec::new()),
            }
        }
        Ok(Box::new(Loop { grid: self.grid, is_backward: self.is_backward, phases }))
    }
}

impl Work {
    /// # Safety
    /// As for [`Multiplier::run`].
    unsafe fn run(&self, run: &Execution, grid: &Grid, place: Place, rows: usize, member: usize) {
        match self {
            // SAFETY: the caller's contract.
            Self::Multiply(multiplier) => unsafe { multiplier.run(run, grid, place, rows, member) },
            Self::Cell { kernel, streams, blocks } => {
                let own = share(*blocks, grid.members, member);
                let mut arguments = [0; 2 + MOST_OPERANDS];
                (arguments[0], arguments[1]) = (rows, own.len());
                for (argument, stream) in arguments[2..].iter_mut().zip(streams) {
                    *argument = stream.at(run, place, own.start * grid.block) as usize;
                }
                if !own.is_empty() {
                    // SAFETY: the caller's contract; buffers hold whole blocks.
                    unsafe { kernel.run(&arguments) };
                }
            }
        }
    }
}

impl Operation for Loop {
    fn execute(&self, run: &Execution) -> Result<()> {
        let (grid, meetings) = (&self.grid, self.phases.len() - 1);
        let cells = grid.layers * grid.steps;
        let rounds = cells * meetings + usize::from(!self.phases[meetings].is_empty());
        in_rounds(grid.teams, grid.members, grid.turns() * rounds, |team, member, round| {
            let (group, round) = (team + round / rounds * grid.teams, round % rounds);
            let (direction, rows) = (group / grid.groups, share(grid.batch, grid.groups, group % grid.groups));
            let (cell, phase) = (round / meetings, round % meetings);
            let leftover = (phase == 0 && cell > 0).then(|| (cell - 1, meetings));
            for (cell, phase) in leftover.into_iter().chain((cell < cells).then_some((cell, phase))) {
                let cell = if self.is_backward { cells - 1 - cell } else { cell };
                for work in self.phases[phase].iter().filter(|_| direction < grid.directions) {
                    let place = [cell / grid.steps, direction, cell % grid.steps, rows.start];
                    // SAFETY: groups have rows of their own and members channels, which others read after a meeting.
                    unsafe { work.run(run, grid, place, rows.len(), member) };
                }
            }
        });
        Ok(())
    }
}
