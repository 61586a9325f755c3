//! Restates a job on planar images so that vectors lie along the rows, and nothing is transposed.
//!
//! The columns become the channels, the taps along a row the members, the channels the rows, and the rows the columns.

use super::{Job, Line, View, keeps_order};
use crate::kernel::window::{Along, Arithmetic, COLUMNS, DEPTH, DESTINATION, INPUT, MEMBERS, OPERANDS, OUTPUT};
use crate::kernel::window::{Operation, Pitch, ROWS, SOURCE, TAP};
use crate::memory::DataType;
use crate::primitive::geometry::Axis;
use crate::runtime::Isa;

/// Cycles to transpose a vector into a buffer, or out of one.
const TRANSPOSING: f64 = 5.5;
/// What a large sum or maximum across channels costs, in terms, since its windows overlap.
const OVERLAPPED_TERMS: f64 = 14.0;
/// Cycles to load a vector that lies across two cache lines, with the halo of a tile.
const LOADING: f64 = 1.4;
/// Bounds the table of the inputs that a row has.
const MOST_COLUMNS: usize = 1 << 20;
const SIZE: isize = size_of::<f32>() as isize;

impl Job {
    /// Whether [`Self::along_rows`] can restate this, weights apart, and that would be faster.
    pub fn suits_rows(&self, isa: Isa) -> bool {
        let (Self { formula, lines, views, .. }, line) = (self, &self.lines[COLUMNS]);
        let is_planar = |view: &View, side: usize| {
            view.block() == 1 && [0, view.data_type.size() as isize].contains(&view.steps[COLUMNS][side])
        };
        let (Axis { stride, spacing, .. }, is_backward_pooling) =
            (line.axis, line.reversed && !matches!(formula.operation, Operation::Products { .. }));
        let takes_operation = match formula.operation {
            Operation::Route { indices } => {
                (views[OPERANDS + indices].data_type, views[OPERANDS + indices].steps[COLUMNS][INPUT])
                    == (DataType::U8, 1)
            }
            operation => matches!(
                operation,
                Operation::Products { zero_points: None } | Operation::Sum | Operation::Maximum { indices: None }
            ),
        };
        let takes_line = match is_backward_pooling {
            true => isa >= Isa::Avx512 && line.outputs() > 8 && (stride == 1 || (stride, spacing) == (2, 1)),
            // A maximum of padding alone is not minus infinity.
            false => {
                stride <= if line.reversed { 1 } else { 2 }
                    && spacing <= line.extents()[INPUT]
                    && [0, line.outputs() - 1].iter().all(|&output| line.run(output).taps > 0)
            }
        };
        let is_served = isa >= Isa::Avx2
            && formula.arithmetic == Arithmetic::Float
            && takes_operation
            && takes_line
            && !keeps_order(formula, lines)
            && lines[MEMBERS] == Line::complete(1, 1)
            && (views[SOURCE].data_type, views[SOURCE].steps[COLUMNS][INPUT]) == (DataType::F32, 4)
            && views[SOURCE].block() == 1
            && views[OPERANDS..].iter().chain([&views[DESTINATION]]).all(|view| is_planar(view, OUTPUT))
            && line.axis.input + line.axis.reach() + line.axis.padding <= MOST_COLUMNS;
        let [depth, rows, columns] = [DEPTH, ROWS, COLUMNS].map(|axis| lines[axis].density());
        let shrinking = |line: &Line| line.advance()[INPUT] as f64 / line.period() as f64;
        let inputs = shrinking(&lines[ROWS]) * shrinking(line);
        // One row has no other outputs to share its inputs and weights with.
        let is_routed = matches!(formula.operation, Operation::Route { .. });
        let operands = (1 + formula.multipliers.len() + usize::from(is_routed)) as f64;
        let loads =
            LOADING * inputs * operands + f64::from(formula.operation.has_factors()) / lines[ROWS].outputs() as f64;
        let term = if is_routed { 1.0 } else { 0.5 };
        let along = depth * columns * (rows * term).max(loads) + 2.0;
        let terms = rows * columns;
        let terms = if formula.operation.has_factors() { terms } else { terms.min(OVERLAPPED_TERMS) };
        let across = depth * terms * term + TRANSPOSING * (inputs + 1.0);
        let filled = |count: usize| count as f64 / count.next_multiple_of(isa.lanes()) as f64;
        is_served && along * filled(self.channels) < across * filled(line.outputs())
    }

    /// Adds an operand that varies along the members alone, and returns its number.
    fn add_table(&mut self, values: impl Iterator<Item = f32>, member_step: isize) -> usize {
        let mut table = View { table: Some(values.collect()), data_type: DataType::F32, ..View::default() };
        table.steps[MEMBERS][TAP] = member_step * SIZE;
        self.views.push(table);
        self.views.len() - 1 - OPERANDS
    }

    /// The weights must have no blocks.
    pub fn along_rows(mut self, isa: Isa) -> Self {
        let (line, lanes) = (self.lines[COLUMNS], isa.lanes());
        let (Axis { kernel, spacing, padding, .. }, period) = (line.axis, line.period());
        // For member `m`, lane `x` reads input `first + (x + odd) * stride / period + m * step`.
        let (stride, members, odd) = (line.advance()[INPUT] as usize, kernel.div_ceil(period), padding % period);
        let [first, step] = if line.reversed {
            [(padding / period) as isize, -(spacing as isize)]
        } else {
            [-(padding as isize), spacing as isize]
        };
        let lowest = first.min(first + step * (members as isize - 1));

        // A multiplier that varies along the row doubles as the table of its inputs.
        let is_along_row = |table: &mut usize| self.views[OPERANDS + *table].steps[COLUMNS][INPUT] != 0;
        let multiplier = self.formula.multipliers.extract_if(.., is_along_row).next();
        let values = multiplier.and_then(|table| self.views[OPERANDS + table].table.clone());
        let value =
            |input: usize| (input < line.extents()[INPUT]).then(|| values.as_ref().map_or(1.0, |values| values[input]));
        let inputs = (lowest..).take(line.outputs().next_multiple_of(lanes) * stride + line.axis.reach() + lanes);
        let inside = self.add_table(inputs.map(|input| value(input as usize).unwrap_or(0.0)), 0);
        self.formula.multipliers.extend(multiplier.map(|_| inside));
        (self.views[OPERANDS + inside].start, self.views[OPERANDS + inside].steps[COLUMNS][INPUT]) =
            (-lowest * SIZE, SIZE);

        for (index, view) in self.views.iter_mut().enumerate() {
            let is_input = index == SOURCE || view.steps.iter().any(|steps| steps[INPUT] != 0);
            let (old, side) = (std::mem::take(&mut view.steps), if is_input { INPUT } else { OUTPUT });
            (view.steps[DEPTH], view.steps[COLUMNS]) = (old[DEPTH], old[ROWS]);
            (view.steps[ROWS][side], view.block_step) = (view.block_step, old[COLUMNS][side]);
            view.steps[MEMBERS][TAP] = old[COLUMNS][TAP] * period as isize;
            if let size @ 1.. = old[COLUMNS][INPUT] {
                (view.start, view.steps[MEMBERS][INPUT]) = (view.start + first * size, step * size);
                // Half a byte for each lane is a byte for each block of two.
                view.block_bits = u32::from(size < period as isize);
                view.block_step = (size * stride as isize / period as isize).max(1);
            }
        }
        let selector = |index: usize| {
            let (member, place) = (index / lanes, index % lanes + odd);
            f32::from_bits(if 2 * member + place % 2 < kernel { place / 2 } else { lanes - 1 } as u32)
        };
        let pitch = match (period, stride) {
            (2, _) => Pitch::Half {
                selectors: self.add_table((0..members * lanes).map(selector), lanes as isize),
                starts_odd: odd == 1,
            },
            (_, 2) => Pitch::Two,
            _ => Pitch::One,
        };
        self.formula.along = Some(Along { pitch, inside });
        self.lines = [Line::complete(members, 1), self.lines[DEPTH], Line::identity(self.channels), self.lines[ROWS]];
        Self { channels: line.outputs(), ..self }
    }
}
