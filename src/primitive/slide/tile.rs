//! The tile that a kernel keeps in registers: what fits, and how it covers a row.

use super::Pass;
use crate::kernel::window::{Arithmetic, COLUMNS, Operation, SOURCE, Span, input_registers};
use crate::runtime::{Isa, even_size};
use std::ops::Range;

/// Outputs in a tile, unless the window calls for more. A wider one is more code, and no faster.
const WIDEST: usize = 14;
/// Outputs in a tile of [`Operation::Correlate`], whose registers hold taps instead.
const CORRELATED_OUTPUTS: usize = 12;

/// For [`Operation::Correlate`], the rows are taps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shape {
    pub lanes: usize,
    pub vectors: usize,
    pub rows: usize,
    /// As in [`crate::kernel::window::Formula`].
    pub overlaps: bool,
}

/// How a kernel covers a row.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    pub spans: Vec<Span>,
    /// The tiles of the whole row that each span stands for. Empty if the caller covers the row with runs.
    pub tiles: Vec<Range<usize>>,
    /// Outputs in a tile.
    pub width: usize,
    /// Taps in a tile, if the caller covers the row with runs.
    pub taps: usize,
}

impl Pass {
    /// Factors that a tile leaves registers for. The inputs are loaded, and converted, once for each such set.
    pub fn held_factors(&self, isa: Isa) -> usize {
        even_size(self.line(COLUMNS).density().ceil() as usize, isa.registers() / 4, 1)
    }

    /// The packed weights of one iteration, if they are few enough to stay in registers.
    pub fn held_weights(&self, vectors: usize) -> Option<usize> {
        let (axis, pack) = (&self.line(COLUMNS).axis, 4 / self.views[SOURCE].data_type.size());
        let alignments = if axis.kernel.is_multiple_of(pack) || axis.stride.is_multiple_of(2) { 1 } else { 2 };
        Some(alignments * axis.kernel.div_ceil(pack) * vectors).filter(|&weights| weights <= 8)
    }

    /// Sums for each row and vector of a tile.
    pub fn room(&self, isa: Isa, shape: Shape) -> usize {
        let operation = self.formula.operation;
        let held = match self.formula.arithmetic {
            Arithmetic::Quads | Arithmetic::Pairs if self.formula.mixing.is_some() => 4,
            Arithmetic::Quads | Arithmetic::Pairs => {
                let inputs = input_registers(self.views[SOURCE].data_type.size(), shape.vectors);
                let weights = self.held_weights(shape.vectors).unwrap_or(0);
                return (isa.registers() - inputs - weights) / (shape.rows * shape.vectors);
            }
            _ if operation.has_factors() => self.held_factors(isa).max(shape.vectors).max(3),
            _ => 0,
        };
        let registers = isa.registers().saturating_sub(self.formula.working_registers(isa) + held);
        let sums = match operation {
            _ if shape.overlaps => {
                let line = self.line(COLUMNS);
                // Results take the registers of inputs, but those that start in the padding need their own.
                let fits = |&outputs: &usize| line.capacity(outputs) + line.unmatched(outputs) <= registers;
                return (1..=registers.min(line.outputs())).take_while(fits).count();
            }
            Operation::Maximum { indices: Some(_) } => registers / 2,
            Operation::Correlate { .. } => registers.saturating_sub(shape.vectors),
            _ => registers,
        };
        sums / (shape.rows * shape.vectors)
    }

    /// Outputs in a tile whose terms are all spelled out, if they can be.
    pub fn width(&self, room: usize) -> Option<usize> {
        let line = self.line(COLUMNS);
        if self.formula.operation.correlates() {
            return (line.axis.kernel <= room).then(|| even_size(line.outputs(), CORRELATED_OUTPUTS, 1));
        }
        let period = line.period();
        let room = room.min(WIDEST.max(2 * line.axis.reach()).max(period));
        (period <= room).then(|| even_size(line.outputs().div_ceil(period), room / period, 1) * period)
    }

    pub fn columns(&self, isa: Isa, shape: Shape) -> Columns {
        let (line, room) = (self.line(COLUMNS), self.room(isa, shape));
        if let Some((width, spans)) = self.width(room).and_then(|width| Some((width, line.spans(width)?))) {
            let (spans, tiles) = spans.into_iter().unzip();
            return Columns { spans, tiles, width, taps: 0 };
        }
        let (width, taps) = match self.formula.operation.correlates() {
            true => {
                let cost = |taps: &usize| 3 * (line.axis.kernel % taps) + 4 * line.axis.kernel / taps;
                (CORRELATED_OUTPUTS, (1..=room.min(line.axis.kernel)).rev().min_by_key(cost).unwrap_or(1))
            }
            false => (room, 1),
        };
        let tiles = [(width, taps), (1, taps), (1, 1)].into_iter().take(if taps > 1 { 3 } else { 2 });
        Columns {
            spans: tiles.map(|(outputs, taps)| line.span(outputs, taps)).collect(),
            tiles: Vec::new(),
            width,
            taps,
        }
    }
}
