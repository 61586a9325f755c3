//! Generates a slide's kernels and runs them box by box.

use super::call::{Call, Words};
use super::line::times;
use super::tile::Columns;
use super::tiling::{Piece, capacities};
use super::view::{Region, Transfer};
use super::{Pass, Slide};
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::streaming::Twins;
use crate::kernel::window::{
    AXES, Arithmetic, Band, COLUMNS, DESTINATION, Formula, INPUT, MEMBERS, ROWS, SOURCE, WEIGHTS, Window,
};
use crate::primitive::Execution;
use crate::primitive::fusion::MOST_TENSORS;
use crate::runtime::{LINE_BYTES, share};
use arrayvec::ArrayVec;
use std::ops::Range;
use std::sync::Arc;

/// The code of a pass.
struct Code {
    kernels: Twins<Kernel>,
    /// For a tensor with a buffer: for a whole box of channels, and for the last box.
    transfers: Vec<(usize, [Transfer; 2])>,
}

/// A slide with its code.
pub struct Sweep {
    slide: Arc<Slide>,
    code: Vec<Code>,
}

impl Pass {
    fn window(&self, arithmetic: Arithmetic, channels: usize, streams: bool) -> Window {
        let (lanes, group, line) = (self.shape.lanes, self.shape.lanes * self.shape.vectors, self.line(ROWS));
        let correlates = self.formula.operation.correlates();
        let band = |(columns, rows): (&Columns, usize)| {
            let loops = |axis: usize| match axis {
                _ if correlates => false,
                COLUMNS => columns.tiles.is_empty(),
                _ => !self.line(axis).is_trivial(),
            };
            Band {
                tap_steps: std::array::from_fn(|axis| loops(axis).then(|| self.line(axis).tap_step())),
                rows,
                row_advance: times(line.advance(), if correlates { 1 } else { rows }),
                spans: columns.spans.clone(),
            }
        };
        let mut tensors: Vec<_> = self.views.iter().map(|view| view.tensor(lanes, group, self.axes)).collect();
        tensors[SOURCE].lane_step *= isize::from(!self.is_source_broadcast);
        Window {
            formula: Formula { arithmetic, ..self.formula.clone() },
            tensors,
            lanes,
            groups: [if channels >= group { group } else { 0 }, channels % group],
            row_step: if correlates { line.tap_step() } else { line.advance() },
            bands: self.columns.iter().zip([1, self.shape.rows]).map(band).collect(),
            streams,
            lead: self.lead,
        }
    }
}

impl Sweep {
    /// With `arithmetic`, the kernels use that instead of the one that they were planned with.
    pub fn new(slide: &Arc<Slide>, arithmetic: Option<Arithmetic>) -> Result<Self> {
        let (isa, channels, size) = (slide.isa, slide.tiling.extents[MEMBERS], slide.tiling.channels());
        let (mut outputs, mut code) = (slide.tiling.outputs(slide.passes[0].lines[MEMBERS].outputs()), Vec::new());
        for pass in slide.passes.iter().rev() {
            let arithmetic = arithmetic.unwrap_or(pass.formula.arithmetic);
            let most = capacities(&pass.lines, outputs);
            let outer = pass.outer.iter().enumerate().filter_map(|(index, outer)| Some((index, outer.as_ref()?)));
            let transfers = outer.map(|(index, outer)| {
                let ends =
                    if pass.is_written(index) { [&pass.views[index], outer] } else { [outer, &pass.views[index]] };
                let transfer = |count| Transfer::new(isa, ends, count, slide.tiling.whole_axes(), &most);
                Ok((index, [transfer(size.min(channels))?, transfer((channels - 1) % size + 1)?]))
            });
            let alignment = (slide.is_large && pass.can_stream(isa)).then_some(LINE_BYTES);
            let kernels =
                Twins::new(alignment, |streams| Kernel::new(isa, &pass.window(arithmetic, channels, streams)))?;
            code.insert(0, Code { kernels, transfers: transfers.collect::<Result<_>>()? });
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
        let own = share(slide.batch * slide.tiling.boxes(), slide.parts, part);
        let has_neighbour = part + 1 < slide.parts && slide.shares_strides && !own.is_empty();
        let last = has_neighbour.then(|| slide.tiling.piece(own.end - 1, members));
        let mut words = Words::default();
        for index in own {
            let piece = slide.tiling.piece(index, members);
            let keeps_weights = last_channel.replace(piece.channels.start) == Some(piece.channels.start);
            let upwards = last.as_ref().is_some_and(|last| piece.is_near(last));
            self.run_passes(
                &Visit { run, part, piece: &piece, keeps_weights, upwards },
                &mut words,
                slide.passes.len() - 1,
                &piece.outputs,
            );
        }
    }

    /// Makes `outputs` of one pass, after what that needs of the passes before it.
    fn run_passes(&self, visit: &Visit, words: &mut Words, index: usize, outputs: &[Range<usize>; AXES]) {
        let (pass, code, Visit { run, part, piece, .. }) = (&self.slide.passes[index], &self.code[index], *visit);
        let address = |view: &super::View| view.address(run, part, piece.batch, piece.channels.start);
        let mut origins: ArrayVec<usize, MOST_TENSORS> = pass.views.iter().map(|view| address(view) as usize).collect();
        let upwards = visit.upwards && !pass.is_buffer(DESTINATION);
        let compute = |origins: &[usize], words: &mut Words| {
            let packed_weights = run.part(self.slide.packed_weights, part);
            let kernel = code.kernels.choose(origins[DESTINATION], &[]);
            Call { pass, kernel, words, upwards }.cover(origins, piece.channels.len(), outputs, packed_weights);
        };
        if code.transfers.is_empty() && pass.shared == [false; 2] {
            return compute(&origins, words);
        }

        let region: Region =
            std::array::from_fn(|axis| [pass.lines[axis].inputs(&outputs[axis]), 0..0, outputs[axis].clone()]);
        if index > 0 && region.iter().all(|ranges| !ranges[INPUT].is_empty()) {
            self.run_passes(visit, words, index - 1, &region.each_ref().map(|ranges| ranges[INPUT].clone()));
        }
        let corner = region.each_ref().map(|ranges| ranges.each_ref().map(|range| range.start as isize));
        for (tensor, view) in pass.views.iter().enumerate().filter(|&(tensor, _)| pass.is_buffer(tensor)) {
            origins[tensor] = (run.part(view.slot, part) as isize - view.offset(&corner)) as usize;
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
                if writes || region.iter().all(|ranges| !ranges[INPUT].is_empty()) || *tensor != SOURCE {
                    // SAFETY: the region lies in the tensor, and the buffer was sized for the largest region.
                    unsafe { transfers[usize::from(is_last)].run(ends, &region) };
                }
            }
        };
        transfer(false);
        compute(&origins, words);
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
    /// As in [`Call`].
    upwards: bool,
}
