//! Restates a job on planar images so that vectors lie along the rows, and nothing is transposed.
//!
//! The columns become the channels, the taps along a row the members, the channels the rows, and the rows the columns.

use super::{Job, Line, View};
use crate::kernel::window::{AXES, Along, Arithmetic, COLUMNS, DEPTH, DESTINATION, INPUT, MEMBERS, OPERANDS, OUTPUT};
use crate::kernel::window::{Operation, ROWS, SOURCE, TAP, WEIGHTS};
use crate::memory::DataType;
use crate::runtime::Isa;

/// Cycles to transpose a vector into a buffer, or out of one.
const TRANSPOSING: f64 = 5.5;
/// What a large sum or maximum across channels costs, in terms, since its windows overlap.
const OVERLAPPED_TERMS: f64 = 14.0;
/// Cycles to load a vector that lies across two cache lines, with the halo of a tile.
const LOADING: f64 = 1.4;
/// Bounds the table of the inputs that a row has.
const MOST_COLUMNS: usize = 1 << 20;

impl Job {
    /// Whether [`Self::along_rows`] can restate this, weights apart, and that would be faster.
    pub fn suits_rows(&self, isa: Isa) -> bool {
        let (Self { formula, lines, views, .. }, line) = (self, &self.lines[COLUMNS]);
        let is_planar = |view: &View, side: usize| {
            view.block() == 1 && [0, view.data_type.size() as isize].contains(&view.steps[COLUMNS][side])
        };
        let is_served = isa >= Isa::Avx2
            && formula.arithmetic == Arithmetic::Float
            && matches!(
                formula.operation,
                Operation::Products { zero_points: None } | Operation::Sum | Operation::Maximum { indices: None }
            )
            && formula.multipliers.is_empty()
            && lines[MEMBERS] == Line::complete(1, 1)
            && (views[SOURCE].data_type, views[SOURCE].steps[COLUMNS][INPUT]) == (DataType::F32, 4)
            && views[SOURCE].block() == 1
            && views[OPERANDS..].iter().chain([&views[DESTINATION]]).all(|view| is_planar(view, OUTPUT))
            && line.axis.stride <= if line.reversed { 1 } else { 2 }
            && line.axis.input + line.axis.reach() + line.axis.padding <= MOST_COLUMNS
            && line.axis.spacing <= line.extents()[INPUT]
            && [0, line.outputs() - 1].iter().all(|&output| line.run(output).taps > 0);
        let [depth, rows, columns] = [DEPTH, ROWS, COLUMNS].map(|axis| lines[axis].density());
        let inputs = (lines[ROWS].advance()[INPUT] as f64 / lines[ROWS].period() as f64) * line.axis.stride as f64;
        // One row has no other outputs to share its inputs and weights with.
        let loads = LOADING * inputs + f64::from(formula.operation.has_factors()) / lines[ROWS].outputs() as f64;
        let along = depth * columns * (rows / 2.0).max(loads) + 2.0;
        let terms = rows * columns;
        let terms = if formula.operation.has_factors() { terms } else { terms.min(OVERLAPPED_TERMS) };
        let across = depth * terms / 2.0 + TRANSPOSING * (inputs + 1.0);
        let filled = |count: usize| count as f64 / count.next_multiple_of(isa.lanes()) as f64;
        is_served && along * filled(self.channels) < across * filled(line.outputs())
    }

    /// The weights must have no blocks.
    pub fn along_rows(mut self, isa: Isa) -> Self {
        let (line, size) = (self.lines[COLUMNS], size_of::<f32>() as isize);
        let (stride, spacing, padding) = (line.axis.stride, line.axis.spacing as isize, line.axis.padding as isize);
        // Lane `x` reads, with tap `t`, input `first + x * stride + t * spacing`.
        let (first, spacing) = if line.reversed { (padding, -spacing) } else { (-padding, spacing) };
        for (index, view) in self.views.iter_mut().enumerate() {
            let (old, side) = (view.steps, if index == SOURCE { INPUT } else { OUTPUT });
            view.steps = [[0; 3]; AXES];
            (view.steps[DEPTH], view.steps[COLUMNS]) = (old[DEPTH], old[ROWS]);
            (view.steps[ROWS][side], view.block_step) = (view.block_step, old[COLUMNS][side]);
            view.steps[MEMBERS][TAP] = if index == WEIGHTS { old[COLUMNS][TAP] } else { 0 };
        }
        let lowest = first.min(first + spacing * (line.axis.kernel as isize - 1));
        let inputs = (lowest..).take(line.outputs().next_multiple_of(isa.lanes()) * stride + line.axis.reach());
        let inside = inputs.map(|input| f32::from((0..line.extents()[INPUT] as isize).contains(&input)));
        self.views.push(View {
            table: Some(inside.collect()),
            data_type: DataType::F32,
            start: -lowest * size,
            ..View::default()
        });
        let table = self.views.len() - 1;
        for index in [SOURCE, table] {
            let view = &mut self.views[index];
            (view.start, view.block_step) = (view.start + first * size, stride as isize * size);
            view.steps[MEMBERS][INPUT] = spacing * size;
        }
        self.formula.along = Some(Along { stride, inside: table - OPERANDS });
        self.lines =
            [Line::complete(line.axis.kernel, 1), self.lines[DEPTH], Line::identity(self.channels), self.lines[ROWS]];
        Self { channels: line.outputs(), ..self }
    }
}
