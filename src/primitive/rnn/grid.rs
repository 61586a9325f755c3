//! Shares a recurrence between threads.

use super::{Cell, PROJECTION, STATE_WEIGHTS, Stack};
use crate::runtime::{Target, bandwidth, even_size};

/// Sequences never meet, and nor do directions, so a team takes a group of rows in one direction through all the steps.
/// Its members share the channels. Each then keeps its part of the weights in its cache, but they meet at every step.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub target: Target,
    pub layers: usize,
    pub directions: usize,
    pub steps: usize,
    pub batch: usize,
    pub block: usize,
    /// Of rows, in each direction.
    pub groups: usize,
    pub teams: usize,
    pub members: usize,
    /// Steps whose inputs are multiplied at once.
    pub span: usize,
}

/// For the members of a team to see that all have finished, and for each further member.
const MEETING_CYCLES: [f64; 2] = [500.0, 20.0];
/// For a vector of one gate to pass through its activation.
const GATE_CYCLES: f64 = 12.0;
/// Rows that hide the fetching of the weights from anywhere.
const ENOUGH_ROWS: usize = 48;

impl Grid {
    pub(super) fn new(target: Target, stack: &Stack) -> Self {
        let &Stack { layers, directions, steps, batch, block, hidden, .. } = stack;
        let (blocks, gates, lanes) = (hidden.div_ceil(block).max(1), stack.cell.gates(), target.isa.lanes() as f64);
        let projected = if stack.has(PROJECTION) { stack.outputs } else { 0 };
        let meetings = 1 + usize::from(projected > 0 || matches!(stack.cell, Cell::Gru { is_linear: false, .. }));
        let weight_size = stack.tensor(STATE_WEIGHTS).desc.data_type().size();
        let step_cycles = |rows: usize, members: usize| {
            let (rows, channels) = (rows as f64, (blocks.div_ceil(members) * block) as f64);
            let [input, state] =
                [gates * stack.inputs, gates * stack.carried + projected].map(|depth| depth as f64 * channels);
            let multiplying = rows / (2.0 * lanes * stack.product.pack() as f64);
            let bytes = state * weight_size as f64;
            let fetching = bytes
                / if bytes > 1.5 * target.l2_bytes as f64 { bandwidth::LAST_CACHE } else { bandwidth::SECOND_CACHE };
            let meeting = MEETING_CYCLES[0]
                + members as f64 * MEETING_CYCLES[1]
                + rows * (4 * hidden) as f64 / bandwidth::OTHER_CORE;
            (multiplying * state).hypot(fetching)
                + multiplying * input
                + rows * channels / lanes * gates as f64 * GATE_CYCLES
                + if members > 1 { meetings as f64 * meeting } else { 0.0 }
        };
        let threads = target.threads_for(step_cycles(batch, 1) * layers as f64 * directions as f64 * steps as f64);
        // Rows whose inputs stay in the cache while the weights pass by.
        let most_rows =
            (target.l2_bytes / 3 / (4 * stack.inputs.max(stack.carried).max(hidden).max(1))).max(ENOUGH_ROWS);
        let grids = (1..=threads.min(blocks)).flat_map(|members| {
            let teams = threads / members;
            [1, teams.div_ceil(directions), teams].map(|multiple| {
                let groups = batch.div_ceil(most_rows).next_multiple_of(multiple).min(batch).max(1);
                let span = even_size(steps, most_rows / batch.div_ceil(groups).max(1), 1);
                let teams = teams.min(groups * directions);
                Self { target, layers, directions, steps, batch, block, groups, teams, members, span }
            })
        });
        let cycles = |grid: &Self| grid.turns() as f64 * step_cycles(batch.div_ceil(grid.groups), grid.members);
        grids.min_by(|left, right| cycles(left).total_cmp(&cycles(right))).expect("one thread makes a grid")
    }

    /// For one step of one row.
    pub fn once(self) -> Self {
        let teams = self.teams.min(self.directions);
        Self { steps: 1, batch: 1, groups: 1, teams, members: self.members * (self.teams / teams), span: 1, ..self }
    }

    /// The groups that a team takes one after another.
    pub fn turns(&self) -> usize {
        (self.groups * self.directions).div_ceil(self.teams)
    }
}

/// The sizes of the shares of `total`.
pub fn share_sizes(total: usize, parts: usize) -> impl Iterator<Item = usize> + Clone {
    total / parts..=total.div_ceil(parts)
}
