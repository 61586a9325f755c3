//! One axis of a window, in either direction: which inputs and taps make each output.

use crate::kernel::window::{INPUT, MOST_SPANS, OUTPUT, Position, Span, TAP};
use crate::primitive::geometry::{Axis, steps_inside};
use crate::primitive::multiples::greatest_common_divisor;
use std::ops::Range;

/// More terms than this in a row's tiles take too long to generate, and overflow the instruction cache.
const MOST_TERMS: usize = 3000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    pub axis: Axis,
    /// The line's inputs are the axis's outputs, and the reverse.
    pub reversed: bool,
}

/// Outputs a period apart that have the same taps.
#[derive(Clone, Copy)]
pub struct Run {
    /// The first term of the first output.
    pub at: Position,
    pub taps: usize,
    pub outputs: usize,
}

pub fn times(position: Position, count: usize) -> Position {
    position.map(|index| index * count as isize)
}

pub fn plus(left: Position, right: Position) -> Position {
    std::array::from_fn(|side| left[side] + right[side])
}

pub fn overlap(left: &Range<usize>, right: &Range<usize>) -> Range<usize> {
    let start = left.start.max(right.start);
    start..left.end.min(right.end).max(start)
}

impl Line {
    /// Each output is the input in the same place.
    pub fn identity(extent: usize) -> Self {
        Self { axis: Axis { input: extent, output: extent, ..Axis::UNIT }, reversed: false }
    }

    /// Each output takes every input.
    pub fn complete(inputs: usize, outputs: usize) -> Self {
        Self { axis: Axis { input: inputs, output: outputs, kernel: inputs, stride: 0, ..Axis::UNIT }, reversed: false }
    }

    /// Inputs, taps and outputs.
    pub fn extents(&self) -> [usize; 3] {
        let Axis { input, kernel, output, .. } = self.axis;
        if self.reversed { [output, kernel, input] } else { [input, kernel, output] }
    }

    pub fn outputs(&self) -> usize {
        self.extents()[OUTPUT]
    }

    /// Outputs after which the pattern of taps repeats.
    pub fn period(&self) -> usize {
        if self.reversed { self.axis.stride } else { 1 }
    }

    /// The taps of an output that is clear of the edges, on average.
    pub fn density(&self) -> f64 {
        self.axis.kernel.min(self.extents()[INPUT].max(1) * self.period()) as f64 / self.period() as f64
    }

    /// The move by one period.
    pub fn advance(&self) -> Position {
        let stride = self.axis.stride as isize;
        if self.reversed { [1, 0, stride] } else { [stride, 0, 1] }
    }

    /// From one term of an output to the next.
    pub fn tap_step(&self) -> Position {
        let Axis { stride, spacing, .. } = self.axis;
        if !self.reversed {
            return [spacing as isize, 1, 0];
        }
        let common = greatest_common_divisor(stride, spacing);
        [-((spacing / common) as isize), (stride / common) as isize, 0]
    }

    /// Whether every output has exactly one tap.
    pub fn is_trivial(&self) -> bool {
        self.axis.kernel == 1 && self.period() == 1 && self.interior() == (0..self.outputs())
    }

    /// The outputs that lose no tap to the edges.
    #[inline]
    pub fn interior(&self) -> Range<usize> {
        let axis = &self.axis;
        if self.reversed {
            let start = axis.reach().saturating_sub(axis.stride + axis.padding);
            overlap(&(start..(axis.output * axis.stride).saturating_sub(axis.padding)), &(0..axis.input))
        } else if axis.stride == 0 {
            0..axis.output
        } else {
            overlap(&axis.outputs_inside(0), &axis.outputs_inside(axis.kernel - 1))
        }
    }

    /// The terms of one output.
    #[inline]
    pub fn run(&self, output: usize) -> Run {
        let axis = &self.axis;
        let (input, taps) = if self.reversed {
            let (place, stride) = (output + axis.padding, axis.stride);
            let places = (axis.output * stride + 1).saturating_sub(stride);
            let mut taps = steps_inside(places as isize - 1 - place as isize, axis.spacing, axis.kernel, places);
            taps.start =
                taps.clone().find(|tap| (place - tap * axis.spacing).is_multiple_of(stride)).unwrap_or(taps.end);
            let count = taps.len().div_ceil(self.tap_step()[TAP] as usize);
            ((place.saturating_sub(taps.start * axis.spacing) / stride) as isize, taps.start..taps.start + count)
        } else {
            let taps = axis.taps_inside(output);
            (axis.position(output, taps.start), taps)
        };
        Run { at: [input, taps.start as isize, output as isize], taps: taps.len(), outputs: 1 }
    }

    /// Covers `outputs` with runs. `interior` is [`Self::interior`].
    #[inline]
    pub fn runs(&self, outputs: &Range<usize>, interior: &Range<usize>, mut visit: impl FnMut(Run)) {
        let (period, end) = (self.period(), interior.end.min(outputs.end));
        for mut output in outputs.clone().take(period) {
            while output < outputs.end {
                let count = if (interior.start..end).contains(&output) { (end - output).div_ceil(period) } else { 1 };
                visit(Run { outputs: count, ..self.run(output) });
                output += count * period;
            }
        }
    }

    /// The inputs that `outputs` read.
    pub fn inputs(&self, outputs: &Range<usize>) -> Range<usize> {
        let (axis, inputs) = (&self.axis, self.extents()[INPUT]);
        let (start, end) = if outputs.len() == self.outputs() {
            (0, inputs)
        } else if self.reversed {
            let first = (outputs.start + axis.padding + 1).saturating_sub(axis.reach()).div_ceil(axis.stride);
            (first, (outputs.end + axis.padding).div_ceil(axis.stride))
        } else {
            let place = |output, tap| axis.position(output, tap);
            (place(outputs.start, 0).max(0) as usize, (place(outputs.end - 1, axis.kernel - 1) + 1).max(0) as usize)
        };
        start.min(inputs)..end.min(inputs)
    }

    /// The most inputs that so many adjacent outputs read.
    pub fn capacity(&self, outputs: usize) -> usize {
        let (axis, inputs) = (&self.axis, self.extents()[INPUT]);
        match self.reversed {
            _ if outputs >= self.outputs() => inputs,
            true => inputs.min((outputs + axis.reach() - 1).div_ceil(axis.stride)),
            false => inputs.min((outputs - 1) * axis.stride + axis.reach()),
        }
    }

    /// Of so many adjacent outputs, the most that lack a first input of their own.
    pub fn unmatched(&self, outputs: usize) -> usize {
        let interior = self.interior();
        let trailing =
            if self.run(self.outputs() - 1).taps == 0 { self.outputs().saturating_sub(interior.end) } else { 0 };
        if self.period() > 1 || self.axis.spacing > 1 { outputs } else { outputs.min(interior.start + trailing) }
    }

    /// The terms of `outputs`, counted from `origin`.
    fn terms(&self, outputs: impl Iterator<Item = usize>, origin: Position) -> Vec<Position> {
        let (step, back) = (self.tap_step(), origin.map(|index| -index));
        let terms = |run: Run| (0..run.taps).map(move |tap| plus(plus(run.at, back), times(step, tap)));
        outputs.map(|output| self.run(output)).flat_map(terms).collect()
    }

    /// The whole line as tiles of `width` outputs, a multiple of the period, with the tiles that each span stands for.
    /// `None` if that would be too much code.
    pub fn spans(&self, width: usize) -> Option<Vec<(Span, Range<usize>)>> {
        let (interior, tiles) = (self.interior(), self.outputs().div_ceil(width));
        let advance = times(self.advance(), width / self.period());
        let (mut spans, mut tile, mut size): (Vec<(Span, Range<usize>)>, _, _) = (Vec::new(), 0, 0);
        while tile < tiles {
            let outputs = tile * width..self.outputs().min((tile + 1) * width);
            size += (self.density() * outputs.len() as f64) as usize + width;
            if size > MOST_TERMS {
                return None;
            }
            let end = if outputs.start >= interior.start { (interior.end / width).max(tile + 1) } else { tile + 1 };
            let terms = self.terms(outputs.clone(), times(advance, tile));
            let span = Span { terms, outputs: (0..outputs.len() as isize).collect(), advance };
            match spans.last_mut() {
                Some((last, tiles)) if *last == span => tiles.end = end,
                _ => spans.push((span, tile..end)),
            }
            tile = end;
        }
        (spans.len() <= MOST_SPANS).then_some(spans)
    }

    /// A tile of `outputs` outputs a period apart, each with `taps` adjacent taps, whose origin is its first term.
    pub fn span(&self, outputs: usize, taps: usize) -> Span {
        let (advance, step) = (self.advance(), self.tap_step());
        let terms =
            (0..outputs).flat_map(|output| (0..taps).map(move |tap| plus(times(advance, output), times(step, tap))));
        let places = (0..outputs as isize).map(|output| output * advance[OUTPUT]);
        Span { terms: terms.collect(), outputs: places.collect(), advance: times(advance, outputs) }
    }

    /// Covers the terms of `outputs` with runs that have `taps` taps where they can and one elsewhere.
    pub fn runs_by_tap(&self, outputs: &Range<usize>, taps: usize, mut visit: impl FnMut(Run)) {
        let axis = &self.axis;
        let mut emit = |tap: usize, taps, range: Range<usize>| {
            if !range.is_empty() {
                let at = [axis.position(range.start, tap), tap as isize, range.start as isize];
                visit(Run { at, taps, outputs: range.len() });
            }
        };
        let inside = |tap| if axis.stride == 0 { outputs.clone() } else { overlap(&axis.outputs_inside(tap), outputs) };
        for first in (0..axis.kernel).step_by(taps) {
            let end = axis.kernel.min(first + taps);
            let common = overlap(&inside(first), &inside(end - 1));
            let is_joint = taps > 1 && end - first == taps && !common.is_empty();
            if is_joint {
                emit(first, taps, common.clone());
            }
            for tap in first..end {
                let own = inside(tap);
                let taken = if is_joint { common.clone() } else { own.end..own.end };
                emit(tap, 1, own.start..taken.start);
                emit(tap, 1, taken.end..own.end);
            }
        }
    }
}
