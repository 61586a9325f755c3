//! Generates a slide's kernels and runs them box by box.

use super::line::{Run, overlap, plus, times};
use super::tile::Columns;
use super::tiling::{Piece, capacities};
use super::view::{Region, Transfer};
use super::{Line, Pass, Slide};
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::window::{AXES, Arithmetic, COLUMNS, DEPTH, Formula, INPUT, MEMBERS, MOST_SPANS, OPERANDS, SOURCE};
use crate::kernel::window::{Operation, Position, ROWS, TAP, WEIGHTS, Window, argument};
use crate::memory::MAX_POST_OPS;
use crate::primitive::Execution;
use crate::runtime::share;
use arrayvec::ArrayVec;
use std::ops::Range;
use std::sync::Arc;

/// Two for each post-op, and room for the rest.
const MOST_TENSORS: usize = 2 * MAX_POST_OPS + 16;

/// The code of a pass.
struct Code {
    /// For each height of tile: for whole groups of channels, and for the channels after the last one.
    kernels: Vec<[Option<Kernel>; 2]>,
    /// For a tensor with a buffer: for a whole box of channels, and for the last box.
    transfers: Vec<(usize, [Transfer; 2])>,
}

/// A slide with its code.
pub struct Sweep {
    slide: Arc<Slide>,
    code: Vec<Code>,
}

impl Pass {
    fn window(&self, formula: &Formula, (tall, columns): (bool, &Columns), channels: usize) -> Window {
        let (lanes, rows, line) = (self.shape.lanes, if tall { self.shape.rows } else { 1 }, &self.lines[ROWS]);
        let correlates = formula.operation.correlates();
        let loops = |axis: usize| match axis {
            _ if correlates => false,
            COLUMNS => columns.tiles.is_empty(),
            _ => !self.lines[axis].is_trivial(),
        };
        Window {
            formula: formula.clone(),
            tensors: self.views.iter().map(|view| view.tensor(lanes, lanes * self.shape.vectors)).collect(),
            lanes,
            channels,
            tap_steps: std::array::from_fn(|axis| loops(axis).then(|| self.lines[axis].tap_step())),
            rows,
            row_step: if correlates { line.tap_step() } else { line.advance() },
            row_advance: times(line.advance(), if correlates { 1 } else { rows }),
            spans: columns.spans.clone(),
            groups_outside: self.views[SOURCE].block() > 1,
            fetched: self.fetched.iter().copied().filter(|_| tall).collect(),
        }
    }
}

impl Sweep {
    /// With `arithmetic`, the kernels use that instead of the one that they were planned with.
    pub fn new(slide: &Arc<Slide>, arithmetic: Option<Arithmetic>) -> Result<Self> {
        let (isa, channels, size) = (slide.isa, slide.tiling.extents[MEMBERS], slide.tiling.channels());
        let (mut outputs, mut code) = (slide.tiling.outputs(slide.passes[0].lines[MEMBERS].outputs()), Vec::new());
        for pass in slide.passes.iter().rev() {
            let formula = Formula { arithmetic: arithmetic.unwrap_or(pass.formula.arithmetic), ..pass.formula.clone() };
            let (group, most) = (pass.shape.lanes * pass.shape.vectors, capacities(&pass.lines, outputs));
            let kernels = pass.columns.iter().enumerate().map(|(tall, columns)| {
                let kernel = |count| {
                    (count > 0)
                        .then(|| Kernel::new(isa, &pass.window(&formula, (tall > 0, columns), count)))
                        .transpose()
                };
                Ok([kernel(if channels >= group { group } else { 0 })?, kernel(channels % group)?])
            });
            let outer = pass.outer.iter().enumerate().filter_map(|(index, outer)| Some((index, outer.as_ref()?)));
            let transfers = outer.map(|(index, outer)| {
                let ends =
                    if pass.is_written(index) { [&pass.views[index], outer] } else { [outer, &pass.views[index]] };
                let transfer = |count| Transfer::new(isa, ends, count, slide.tiling.whole_axes(), &most);
                Ok((index, [transfer(size.min(channels))?, transfer((channels - 1) % size + 1)?]))
            });
            code.insert(
                0,
                Code { kernels: kernels.collect::<Result<_>>()?, transfers: transfers.collect::<Result<_>>()? },
            );
            outputs = most.map(|extents| extents[INPUT]);
        }
        Ok(Self { slide: slide.clone(), code })
    }

    pub fn slide(&self) -> &Arc<Slide> {
        &self.slide
    }

    /// Computes the boxes of one of the slide's parts.
    pub fn run_part(&self, run: &Execution, part: usize) {
        let slide = &*self.slide;
        let (members, mut last_channel) = (slide.passes[0].lines[MEMBERS].outputs(), None);
        for index in share(slide.batch * slide.tiling.boxes(), slide.parts, part) {
            let piece = slide.tiling.piece(index, members);
            let keeps_weights = last_channel.replace(piece.channels.start) == Some(piece.channels.start);
            self.run_passes(&Visit { run, part, piece: &piece, keeps_weights }, slide.passes.len() - 1, &piece.outputs);
        }
    }

    /// Makes `outputs` of one pass, after what that needs of the passes before it.
    fn run_passes(&self, visit: &Visit, index: usize, outputs: &[Range<usize>; AXES]) {
        let (pass, code, Visit { run, part, piece, .. }) = (&self.slide.passes[index], &self.code[index], *visit);
        let address = |view: &super::View| view.address(run, part, piece.batch, piece.channels.start);
        let mut origins: ArrayVec<isize, MOST_TENSORS> = pass.views.iter().map(address).collect();
        let compute = |origins: &[isize]| Calls { pass, code, origins, channels: piece.channels.len() }.cover(outputs);
        if code.transfers.is_empty() && pass.shared == [false; 2] {
            return compute(&origins);
        }

        let region: Region =
            std::array::from_fn(|axis| [pass.lines[axis].inputs(&outputs[axis]), 0..0, outputs[axis].clone()]);
        if index > 0 && region.iter().all(|ranges| !ranges[INPUT].is_empty()) {
            self.run_passes(visit, index - 1, &region.each_ref().map(|ranges| ranges[INPUT].clone()));
        }
        let corner = region.each_ref().map(|ranges| ranges.each_ref().map(|range| range.start as isize));
        for (tensor, view) in pass.views.iter().enumerate().filter(|&(tensor, _)| pass.is_buffer(tensor)) {
            origins[tensor] = run.part(view.slot, part) as isize - view.offset(&corner);
        }
        let transfer = |writes: bool| {
            for (tensor, transfers) in code.transfers.iter().filter(|(tensor, _)| pass.is_written(*tensor) == writes) {
                let Some(outer) = pass.outer[*tensor].as_ref().filter(|_| *tensor != WEIGHTS || !visit.keeps_weights)
                else {
                    continue;
                };
                let mut ends =
                    [address(outer) + outer.offset(&corner), run.part(pass.views[*tensor].slot, part) as isize];
                ends.rotate_left(writes.into());
                let is_last = piece.channels.end == self.slide.tiling.extents[MEMBERS];
                if writes || region.iter().all(|ranges| !ranges[INPUT].is_empty()) || *tensor != 0 {
                    // SAFETY: the region lies in the tensor, and the buffer was sized for the largest region.
                    unsafe { transfers[usize::from(is_last)].run(ends, &region) };
                }
            }
        };
        transfer(false);
        compute(&origins);
        transfer(true);
    }
}

#[derive(Clone, Copy)]
struct Visit<'a> {
    run: &'a Execution<'a>,
    part: usize,
    piece: &'a Piece,
    /// The weights' buffer still holds these channels.
    keeps_weights: bool,
}

/// The kernel calls for one box of one pass.
struct Calls<'a> {
    pass: &'a Pass,
    code: &'a Code,
    /// For each tensor, where the image's first pixel would be.
    origins: &'a [isize],
    channels: usize,
}

impl Calls<'_> {
    #[inline]
    fn cover(&self, outputs: &[Range<usize>; AXES]) {
        let (lines, height) = (&self.pass.lines, self.pass.shape.rows);
        if self.pass.formula.operation.correlates() {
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
        for depth in outputs[DEPTH].clone().map(|output| run(&lines[DEPTH], output)) {
            for member in outputs[MEMBERS].clone().map(|output| run(&lines[MEMBERS], output)) {
                lines[ROWS].runs(&outputs[ROWS], &self.pass.interiors[ROWS], |mut rows| {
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
    fn cover_row(&self, mut runs: [Run; AXES], tall: bool, outputs: &Range<usize>) {
        let (line, columns) = (&self.pass.lines[COLUMNS], &self.pass.columns[usize::from(tall)]);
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
            return self.call(&runs, tall, tiles);
        }
        let mut call = |run: Run| {
            runs[COLUMNS] = run;
            let is_alone = columns.taps > 1 && run.taps == 1;
            let counts = if is_alone {
                [0, 0, run.outputs]
            } else {
                [run.outputs / columns.width, run.outputs % columns.width, 0]
            };
            tiles[..3].copy_from_slice(&counts);
            self.call(&runs, tall, tiles);
        };
        match self.pass.formula.operation.correlates() {
            true => line.runs_by_tap(outputs, columns.taps, &mut call),
            false => line.runs(outputs, &self.pass.interiors[COLUMNS], &mut call),
        }
    }

    #[inline]
    fn call(&self, runs: &[Run; AXES], tall: bool, tiles: [usize; MOST_SPANS]) {
        let (pass, at): (_, [Position; AXES]) = (self.pass, runs.map(|run| run.at));
        let is_float = matches!(pass.formula.arithmetic, Arithmetic::Float | Arithmetic::CarefulFloat);
        let floor = if is_float && runs.iter().all(|run| run.taps > 0) {
            f32::NEG_INFINITY.to_bits()
        } else {
            pass.formula.lowest
        };
        let group_bits = (pass.shape.lanes * pass.shape.vectors).trailing_zeros();
        let groups = self.channels >> group_bits;

        let mut arguments = ArrayVec::<usize, { argument::POINTERS + MOST_TENSORS }>::new();
        arguments.extend([groups, runs[ROWS].outputs, floor as usize]);
        arguments.extend(runs.map(|run| run.taps));
        arguments.extend(tiles);
        arguments.extend(
            pass.views.iter().zip(self.origins).map(|(view, origin)| origin.wrapping_add(view.offset(&at)) as usize),
        );
        if let Operation::Correlate { totals } = pass.formula.operation {
            let has = |(run, tap): (&Run, usize)| (0..run.taps as isize).contains(&(tap as isize - run.at[TAP]));
            // Each output counts once: the other calls add to the operand after the totals, which nobody reads.
            if !pass.counted_taps.is_some_and(|taps| runs.iter().zip(taps).all(has)) {
                arguments.swap(argument::POINTERS + OPERANDS + totals, argument::POINTERS + OPERANDS + totals + 1);
            }
        }
        let [whole, last] = &self.code.kernels[usize::from(tall)];
        if let Some(kernel) = whole.as_ref().filter(|_| groups > 0) {
            // SAFETY: the runs name only terms inside the tensors, and the outputs of this part's box.
            unsafe { kernel.run(&arguments) };
        }
        if let Some(kernel) = last.as_ref().filter(|_| groups << group_bits < self.channels) {
            arguments[argument::GROUPS] = 1;
            for (pointer, view) in arguments[argument::POINTERS..].iter_mut().zip(&pass.views) {
                *pointer = pointer.wrapping_add_signed(view.channel(groups << group_bits));
            }
            // SAFETY: as above, for the channels that are left.
            unsafe { kernel.run(&arguments) };
        }
    }
}
