//! Cuts an image into boxes of channels and pixels that suit the caches and share out evenly.

use super::{Line, Pass};
use crate::kernel::window::{AXES, COLUMNS, DEPTH, DESTINATION, INPUT, MEMBERS, OUTPUT, ROWS, SOURCE};
use crate::runtime::{Target, bandwidth};
use std::ops::Range;

/// A box's dimensions are the window's axes, with the channels in the place of the members, which are never cut.
const CHANNELS: usize = MEMBERS;
const CYCLES_PER_BOX: f64 = 300.0;
const CYCLES_PER_RECORD: f64 = 100.0;
const CYCLES_PER_SHARED_PIXEL: f64 = 400.0;
/// What starting to read somewhere else costs, in bytes read.
const SEEK_BYTES: f64 = 256.0;

#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub extents: [usize; AXES],
    pub sizes: [usize; AXES],
    /// The boxes of one set of channels follow each other, rather than those of one set of pixels.
    pub channels_outside: bool,
}

/// A box of one image.
pub struct Piece {
    pub batch: usize,
    pub channels: Range<usize>,
    pub outputs: [Range<usize>; AXES],
}

impl Piece {
    /// Whether this ends within so few rows of a later piece's end that the processor may fetch beyond that.
    pub fn is_near(&self, later: &Self) -> bool {
        const REACH: usize = 8;
        let is_same_plane = (self.batch, &self.outputs[DEPTH]) == (later.batch, &later.outputs[DEPTH]);
        is_same_plane && self.outputs[ROWS].end + REACH > later.outputs[ROWS].end
    }
}

impl Tiling {
    fn count(&self, dimension: usize) -> usize {
        self.extents[dimension].div_ceil(self.sizes[dimension])
    }

    /// Boxes in an image.
    pub fn boxes(&self) -> usize {
        (0..AXES).map(|dimension| self.count(dimension)).product()
    }

    pub fn whole_axes(&self) -> [bool; AXES] {
        std::array::from_fn(|axis| axis == MEMBERS || self.count(axis) == 1)
    }

    pub fn channels(&self) -> usize {
        self.sizes[CHANNELS]
    }

    /// The most outputs that a box has along each axis.
    pub fn outputs(&self, members: usize) -> [usize; AXES] {
        std::array::from_fn(|axis| if axis == MEMBERS { members } else { self.sizes[axis].min(self.extents[axis]) })
    }

    #[inline]
    pub fn piece(&self, mut index: usize, members: usize) -> Piece {
        let mut outputs = self.extents.map(|extent| 0..extent);
        let order =
            if self.channels_outside { [COLUMNS, ROWS, DEPTH, CHANNELS] } else { [CHANNELS, COLUMNS, ROWS, DEPTH] };
        for dimension in order.into_iter().filter(|&dimension| self.sizes[dimension] < self.extents[dimension]) {
            let (count, size) = (self.count(dimension), self.sizes[dimension]);
            outputs[dimension] = index % count * size..self.extents[dimension].min((index % count + 1) * size);
            index /= count;
        }
        Piece { batch: index, channels: std::mem::replace(&mut outputs[CHANNELS], 0..members), outputs }
    }
}

/// The inputs, taps and outputs that a box with so many outputs may have along each axis.
pub fn capacities(lines: &[Line; AXES], outputs: [usize; AXES]) -> [[usize; 3]; AXES] {
    std::array::from_fn(|axis| [lines[axis].capacity(outputs[axis]), lines[axis].axis.kernel, outputs[axis]])
}

/// What a tiling is chosen for.
pub struct Work<'a> {
    pub passes: &'a [Pass],
    pub target: Target,
    pub batch: usize,
    /// For a channel of an output pixel, once the data is at hand.
    pub cycles: f64,
}

impl Work<'_> {
    /// The cycles of one box, and the bytes that it keeps in use.
    fn estimate(&self, tiling: &Tiling) -> (f64, f64) {
        let channels = tiling.channels().min(tiling.extents[CHANNELS]) as f64;
        let mut outputs = tiling.outputs(self.passes[0].lines[MEMBERS].outputs());
        let mut cycles = self.cycles * channels * outputs.iter().product::<usize>() as f64;
        let (mut buffered, mut streamed, mut moved) = (0.0, 0.0, 0.0);
        for pass in self.passes.iter().rev() {
            let extents = capacities(&pass.lines, outputs);
            cycles += CYCLES_PER_BOX + CYCLES_PER_RECORD * (outputs[MEMBERS] * outputs[DEPTH]) as f64;
            for (index, view) in pass.views.iter().enumerate().filter(|(_, view)| view.lane_step() != 0) {
                let (outer, elements) = (pass.outer[index].as_ref(), channels * view.pixels(&extents) as f64);
                if pass.is_buffer(index) {
                    buffered += elements * view.data_type.size() as f64;
                    cycles += if outer.is_some() {
                        CYCLES_PER_BOX + elements * 2.0 / self.target.isa.lanes() as f64
                    } else {
                        0.0
                    };
                }
                let Some(view) = outer.or((!pass.is_buffer(index)).then_some(view)) else { continue };
                let (side, size) = (if index == SOURCE { INPUT } else { OUTPUT }, view.data_type.size() as f64);
                // The elements that the box has in one stretch of memory.
                let is_channels_last = view.has_adjacent_channels() && view.block() == 1;
                let mut stretch = if is_channels_last { channels } else { view.block() as f64 };
                let mut is_whole = !is_channels_last || tiling.count(CHANNELS) == 1;
                for axis in [COLUMNS, ROWS, DEPTH] {
                    stretch *= if is_whole { extents[axis][side].max(1) as f64 } else { 1.0 };
                    is_whole &= tiling.count(axis) == 1;
                }
                moved += elements * (size + if index <= DESTINATION { SEEK_BYTES / stretch } else { 0.0 });
                // The processor fetches lines for the groups to come, which must last until then.
                let lasts = tiling.channels() > pass.shape.lanes * pass.shape.vectors && view.block() == 1;
                streamed += if outer.is_none() && (lasts || pass.formula.operation.correlates()) {
                    elements * size
                } else {
                    0.0
                };
            }
            outputs = extents.map(|extents| extents[INPUT]);
        }
        // What is read in place is fetched only a few groups early, so far less of it has to fit.
        let beyond = |bytes: f64, cache: usize| (bytes / cache as f64 - 0.75).clamp(0.0, 1.0);
        let spilling = buffered * beyond(buffered, self.target.l1_bytes) / bandwidth::SECOND_CACHE
            + (buffered + moved) * beyond(buffered + streamed / 4.0, self.target.l2_bytes / 2) / 8.0;
        (cycles + moved / bandwidth::SECOND_CACHE + spilling, buffered + streamed)
    }

    /// Cycles lost where threads write different channels of the same pixels: each fetches the other's lines too.
    fn contention(&self, tiling: &Tiling) -> f64 {
        let last = &self.passes[self.passes.len() - 1];
        let output = last.outer[DESTINATION].as_ref().unwrap_or(&last.views[DESTINATION]);
        let is_channels_last = output.has_adjacent_channels() && output.block() == 1 && last.is_written(DESTINATION);
        let apart = self.batch * if tiling.channels_outside { 1 } else { tiling.boxes() / tiling.count(CHANNELS) };
        let is_shared = is_channels_last && tiling.count(CHANNELS) > 1 && !apart.is_multiple_of(self.target.threads);
        if is_shared { CYCLES_PER_SHARED_PIXEL * tiling.outputs(1).iter().product::<usize>() as f64 } else { 0.0 }
    }

    /// The best of ever smaller boxes, from `largest` on, whose sizes are multiples of `units`.
    pub fn tiling(&self, largest: Tiling, units: [usize; AXES]) -> Tiling {
        let threads = self.target.threads;
        let judged = |tiling: Tiling| {
            let (cycles, bytes) = self.estimate(&tiling);
            (tiling, cycles * (self.batch * tiling.boxes()).div_ceil(threads) as f64 + self.contention(&tiling), bytes)
        };
        let halved = |mut tiling: Tiling, dimension: usize| {
            let size =
                tiling.extents[dimension].div_ceil(2 * tiling.count(dimension)).next_multiple_of(units[dimension]);
            (size < std::mem::replace(&mut tiling.sizes[dimension], size)).then_some(tiling)
        };
        let mut current = judged(largest);
        let mut best = current;
        while current.2 > (self.target.l1_bytes / 2) as f64
            || threads > 1 && self.batch * current.0.boxes() < 8 * threads
        {
            let smaller =
                [DEPTH, ROWS, CHANNELS, COLUMNS].into_iter().filter_map(|dimension| halved(current.0, dimension));
            // Whole blocks of channels are what lies together in memory.
            let source = &self.passes[0].views[SOURCE];
            let by_blocks = halved(current.0, CHANNELS).filter(|_| source.block() > 1);
            let smaller = smaller.filter(|_| by_blocks.is_none()).chain(by_blocks);
            let Some(next) = smaller.map(judged).min_by(|left, right| left.1.total_cmp(&right.1)) else { break };
            current = next;
            // Scratch memory is bounded even where the estimate sees no gain in that.
            if current.1 < best.1 || best.2 > (4 * self.target.l2_bytes) as f64 && current.2 < 0.75 * best.2 {
                best = current;
            }
        }
        best.0
    }
}
