//! How the two layers are cut into bands of rows and slices of channels, and shared between threads.

use super::stage::Stage;
use crate::memory::DataType;
use crate::primitive::Planner;
use crate::primitive::geometry::Axis;
use crate::runtime::{Buffer, DETERMINISTIC_THREADS, Target, bandwidth, share};
use std::ops::Range;

/// What it costs to start both layers on a band.
const BAND_CYCLES: f64 = 1500.0;
const MOST_SLICES: usize = 64;

/// Some rows and channels of one image of a layer's output.
#[derive(Clone, Debug)]
pub struct Piece {
    pub image: usize,
    pub channels: Range<usize>,
    pub rows: Range<usize>,
}

/// What one turn of the ring makes.
pub struct Band {
    pub outputs: Piece,
    /// The rows of the ring that the outputs read.
    pub height: usize,
    /// Those at its start that the band before left at its end.
    pub kept: usize,
    /// Those that the first layer makes. The rest are padding.
    pub computed: Range<usize>,
    /// The first layer's row at the start of `computed`.
    first_row: usize,
}

impl Band {
    /// The first layer's share of the work.
    pub fn made(&self) -> Piece {
        Piece { rows: self.first_row..self.first_row + self.computed.len(), ..self.outputs.clone() }
    }
}

#[derive(Clone, Copy)]
pub struct Schedule {
    pub parts: usize,
    /// Of the second layer.
    rows: Axis,
    batch: usize,
    channels: usize,
    /// Channels in every slice but the last.
    slice: usize,
    /// In each slice of each image.
    bands: usize,
    columns: usize,
    ring_type: DataType,
    lanes: usize,
}

impl Schedule {
    /// The cut that finishes soonest. `rows` is the second layer's vertical axis.
    pub fn choose(planner: &Planner, stages: [&Stage; 2], rows: Axis) -> Self {
        let (target, between) = (planner.target, &stages[0].job.output.desc);
        let (batch, channels, columns) = (between.dims()[0], between.dims()[1], between.dims()[4]);
        let threads = if planner.attributes.deterministic { DETERMINISTIC_THREADS } else { target.threads };
        let cycles = stages.map(|stage| stage.row_cycles(target.isa));
        let total = (batch * channels) as f64 * (rows.input as f64 * cycles[0] + rows.output as f64 * cycles[1]);
        let parts = Target { threads, ..target }.threads_for(total);
        let (lanes, ring_type) = (target.isa.lanes(), between.data_type());
        let unit = stages.iter().map(|stage| stage.channel_unit()).fold(lanes, usize::max);
        // Slices share no cache line of the destination.
        let unit = unit.max(Buffer::ALIGNMENT / stages[1].job.output.desc.data_type().size());

        let candidates = (1..=channels.div_ceil(unit).min(MOST_SLICES)).map(|slices| {
            let slice = channels.div_ceil(slices).next_multiple_of(unit).min(channels);
            let whole = Self { parts, rows, batch, channels, slice, bands: 1, columns, ring_type, lanes };
            let room = target.l2_bytes / 2 / whole.row_bytes(slice);
            let least = rows.output.div_ceil(room.saturating_sub(rows.reach()) / rows.stride + 1);
            let is_even = |bands: &usize| (batch * whole.slices() * bands).is_multiple_of(parts);
            let cut = Self { bands: (least..rows.output).find(is_even).unwrap_or(rows.output), ..whole };
            let cut = Self { parts: parts.min(cut.count()), ..cut };
            (cut, cut.cycles(target, &stages[0].job, cycles))
        });
        candidates.min_by(|left, right| left.1.total_cmp(&right.1)).expect("there are channels").0
    }

    /// Of the busiest thread, given those of each layer for one row of one channel.
    fn cycles(&self, target: Target, first: &super::Correlation, [made, finished]: [f64; 2]) -> f64 {
        let (slice, shared) = (self.slice as f64, self.shared_rows() as f64);
        let outputs = self.rows.output as f64 / self.bands as f64;
        let weights = first.weights.desc.size() as f64 * slice / self.channels as f64;
        let rate = |bytes: f64, room: usize| {
            if bytes <= room as f64 { bandwidth::SECOND_CACHE } else { bandwidth::LAST_CACHE }
        };
        let source = first.input.desc.size() as f64 / (self.batch * self.bands) as f64;
        let ring = self.ring_bytes() as f64;
        let band = BAND_CYCLES
            + outputs * slice * (self.rows.stride as f64 * made + finished)
            + weights / rate(weights, target.l2_bytes / 2)
            + source / bandwidth::LAST_CACHE
            + ring / rate(ring, target.l2_bytes / 2)
            + if self.bands > 1 { shared * self.row_bytes(self.slice) as f64 / bandwidth::LAST_CACHE } else { 0.0 }
            // A short band fills the second layer's tiles of several rows badly.
            + slice * finished;
        let repeats_rows = (0..self.parts).any(|part| !self.share(part).start.is_multiple_of(self.bands));
        self.share(0).len() as f64 * band + if repeats_rows { shared * slice * made } else { 0.0 }
    }

    fn slices(&self) -> usize {
        self.channels.div_ceil(self.slice)
    }

    fn count(&self) -> usize {
        self.batch * self.slices() * self.bands
    }

    fn share(&self, part: usize) -> Range<usize> {
        share(self.count(), self.parts, part)
    }

    /// The rows that two bands in succession both read.
    fn shared_rows(&self) -> usize {
        self.rows.reach().saturating_sub(self.rows.stride)
    }

    /// The rows that so many rows of outputs read.
    fn height(&self, outputs: usize) -> usize {
        (outputs - 1) * self.rows.stride + self.rows.reach()
    }

    /// Elements from one pixel of the ring to the next: whole vectors.
    pub fn pixel_stride(&self, channels: usize) -> usize {
        channels.next_multiple_of(self.lanes.min(channels.next_power_of_two()))
    }

    pub fn row_bytes(&self, channels: usize) -> usize {
        self.ring_type.bytes(self.columns * self.pixel_stride(channels))
    }

    pub fn ring_bytes(&self) -> usize {
        self.height(self.rows.output.div_ceil(self.bands)).saturating_mul(self.row_bytes(self.slice))
    }

    /// `follows` says that the ring holds band `index - 1`.
    fn band(&self, index: usize, follows: bool) -> Band {
        let (column, place) = (index / self.bands, index % self.bands);
        let (rows, start) = (share(self.rows.output, self.bands, place), column % self.slices() * self.slice);
        let (top, height) = (self.rows.position(rows.start, 0), self.height(rows.len()));
        let kept = if follows && place > 0 { self.shared_rows() } else { 0 };
        let in_ring = |row: usize| (row as isize - top).clamp(kept as isize, height as isize) as usize;
        let computed = in_ring(0)..in_ring(self.rows.input);
        let channels = start..self.channels.min(start + self.slice);
        let (outputs, first_row) =
            (Piece { image: column / self.slices(), channels, rows }, top + computed.start as isize);
        Band { outputs, height, kept, computed, first_row: first_row.max(0) as usize }
    }

    pub fn bands(&self, part: usize) -> impl Iterator<Item = Band> {
        let own = self.share(part);
        own.clone().map(move |index| self.band(index, index > own.start))
    }

    /// A band of every shape that [`Self::bands`] gives.
    pub fn examples(&self) -> impl Iterator<Item = Band> {
        let in_slice = |slice: usize| slice * self.bands..(slice + 1) * self.bands;
        let following = in_slice(0).chain(in_slice(self.slices() - 1)).map(|index| self.band(index, true));
        following.chain((0..self.parts).map(|part| self.band(self.share(part).start, false)))
    }
}
