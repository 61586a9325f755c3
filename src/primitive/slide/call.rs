//! Describes a box to a kernel, as records of rows that have the same taps.

use super::line::{Run, overlap, plus, times};
use super::{Line, Pass};
use crate::jit::Kernel;
use crate::kernel::window::{AXES, Arithmetic, COLUMNS, DEPTH, MEMBERS, MOST_SPANS, OPERANDS, Operation, ROWS, TAP};
use crate::kernel::window::{argument, record};
use crate::primitive::fusion::MOST_TENSORS;
use arrayvec::ArrayVec;
use std::ops::Range;

/// A box with more records takes several calls.
const RECORD_WORDS: usize = 1024;

/// The arguments and records of a call, which each box writes anew.
#[derive(Default)]
pub struct Words {
    arguments: ArrayVec<usize, { argument::POINTERS + MOST_TENSORS }>,
    records: ArrayVec<usize, RECORD_WORDS>,
}

pub struct Call<'a> {
    pub pass: &'a Pass,
    pub kernel: &'a Kernel,
    pub words: &'a mut Words,
    /// The processor fetches on along a loop's stride, and going down it could take another thread's outputs from it.
    pub upwards: bool,
}

impl Call<'_> {
    /// Computes a box. `origins` are, for each tensor, where the image's first pixel would be.
    #[inline]
    pub fn cover(
        &mut self,
        origins: &[usize],
        channels: usize,
        outputs: &[Range<usize>; AXES],
        packed_weights: *mut u8,
    ) {
        let (pass, arguments) = (self.pass, &mut self.words.arguments);
        let group_bits = (pass.shape.lanes * pass.shape.vectors).trailing_zeros();
        let (groups, direction) = (channels >> group_bits, if self.upwards { usize::MAX } else { 1 });
        arguments.clear();
        arguments.extend([
            groups,
            usize::from(groups << group_bits < channels),
            0,
            0,
            packed_weights as usize,
            direction,
        ]);
        arguments.try_extend_from_slice(origins).expect("there is room");
        self.cover_rows(&pass.axes.map(|axis| outputs[axis].clone()));
        self.flush();
    }

    #[inline]
    fn cover_rows(&mut self, outputs: &[Range<usize>; AXES]) {
        let (pass, lines, height) =
            (self.pass, self.pass.axes.map(|axis| &self.pass.lines[axis]), self.pass.shape.rows);
        if pass.formula.operation.correlates() {
            let each_term = |axis: usize, visit: &mut dyn FnMut(Run)| {
                for run in outputs[axis].clone().map(|output| lines[axis].run(output)) {
                    (0..run.taps).for_each(|tap| {
                        visit(Run { at: plus(run.at, times(lines[axis].tap_step(), tap)), taps: 1, ..run })
                    });
                }
            };
            return each_term(MEMBERS, &mut |member| {
                each_term(DEPTH, &mut |depth| {
                    lines[ROWS].runs_by_tap(&outputs[ROWS], height, |rows| {
                        self.cover_row([member, depth, rows, rows], rows.taps > 1, &outputs[COLUMNS]);
                    });
                });
            });
        }
        let run = |line: &Line, output| {
            if line.axis.input == 1 && line.axis.padding == 0 && output == 0 && !line.reversed {
                Run { at: [0; 3], taps: 1, outputs: 1 }
            } else {
                line.run(output)
            }
        };
        for depth in outputs[DEPTH].clone().map(|output| run(lines[DEPTH], output)) {
            for member in outputs[MEMBERS].clone().map(|output| run(lines[MEMBERS], output)) {
                lines[ROWS].runs(&outputs[ROWS], &pass.interiors[ROWS], |mut rows| {
                    if height > 1 && rows.outputs >= height {
                        let tiles = Run { outputs: rows.outputs / height, ..rows };
                        self.cover_row([member, depth, tiles, tiles], true, &outputs[COLUMNS]);
                        rows.at = plus(rows.at, times(lines[ROWS].advance(), tiles.outputs * height));
                        rows.outputs %= height;
                    }
                    if rows.outputs > 0 {
                        self.cover_row([member, depth, rows, rows], false, &outputs[COLUMNS]);
                    }
                });
            }
        }
    }

    /// Covers `outputs` along the columns, for the runs on the other axes.
    fn cover_row(&mut self, mut runs: [Run; AXES], tall: bool, outputs: &Range<usize>) {
        let (pass, line, columns) = (self.pass, self.pass.line(COLUMNS), &self.pass.columns[usize::from(tall)]);
        let mut tiles = [0; MOST_SPANS];
        if !columns.tiles.is_empty() {
            let is_whole = outputs.len() == line.outputs();
            let wanted = if is_whole {
                0..usize::MAX
            } else {
                outputs.start / columns.width..outputs.end.div_ceil(columns.width)
            };
            tiles.iter_mut().zip(&columns.tiles).for_each(|(count, own)| *count = overlap(own, &wanted).len());
            runs[COLUMNS] =
                Run { at: times(columns.spans[0].advance, wanted.start), taps: line.axis.kernel, outputs: 0 };
            return self.record(&runs, tall, tiles);
        }
        let mut record = |run: Run| {
            runs[COLUMNS] = run;
            let is_alone = columns.taps > 1 && run.taps == 1;
            let counts = if is_alone {
                [0, 0, run.outputs]
            } else {
                [run.outputs / columns.width, run.outputs % columns.width, 0]
            };
            tiles[..3].copy_from_slice(&counts);
            self.record(&runs, tall, tiles);
        };
        match pass.formula.operation.correlates() {
            true => line.runs_by_tap(outputs, columns.taps, &mut record),
            false => line.runs(outputs, &pass.interiors[COLUMNS], &mut record),
        }
    }

    #[inline]
    fn record(&mut self, runs: &[Run; AXES], tall: bool, tiles: [usize; MOST_SPANS]) {
        let (pass, mut at) = (self.pass, self.pass.axes.map(|axis| runs[axis].at));
        if self.upwards {
            let rows = (runs[ROWS].outputs - 1) * if tall { pass.shape.rows } else { 1 };
            at[pass.axes[ROWS]] = plus(runs[ROWS].at, times(pass.line(ROWS).advance(), rows));
        }
        if self.words.records.remaining_capacity() < record::OFFSETS + pass.views.len() {
            self.flush();
        }
        let is_float = matches!(pass.formula.arithmetic, Arithmetic::Float | Arithmetic::CarefulFloat);
        let floor = if is_float && runs.iter().all(|run| run.taps > 0) {
            f32::NEG_INFINITY.to_bits()
        } else {
            pass.formula.lowest
        };
        let mut head = [0; record::OFFSETS];
        head[..record::TAPS].copy_from_slice(&[tall.into(), runs[ROWS].outputs, floor as usize]);
        head[record::TAPS..record::COLUMN_TILES].copy_from_slice(&runs.map(|run| run.taps));
        head[record::COLUMN_TILES..].copy_from_slice(&tiles);
        self.words.records.try_extend_from_slice(&head).expect("there is room");
        let offsets = self.words.records.len();
        pass.views.iter().for_each(|view| self.words.records.push(view.offset(&at) as usize));
        if let Operation::Correlate { totals } = pass.formula.operation {
            let has = |(run, tap): (&Run, usize)| (0..run.taps as isize).contains(&(tap as isize - run.at[TAP]));
            // Each output counts once: the other records add to the operand after the totals, which nobody reads.
            if !pass.counted_taps.is_some_and(|taps| runs.iter().zip(taps).all(has)) {
                let origins = &self.words.arguments[argument::POINTERS + OPERANDS + totals..];
                let offset = &mut self.words.records[offsets + OPERANDS + totals];
                *offset = offset.wrapping_add(origins[1]).wrapping_sub(origins[0]);
            }
        }
    }

    fn flush(&mut self) {
        let Range { start, end } = self.words.records.as_ptr_range();
        self.words.arguments[argument::RECORDS..][..2].copy_from_slice(&[start as usize, end as usize]);
        if start != end {
            // SAFETY: the runs name only terms inside the tensors, and the outputs of this part's box.
            unsafe { self.kernel.run(&self.words.arguments) };
        }
        self.words.records.clear();
    }
}
