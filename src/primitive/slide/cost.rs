//! Chooses the tile by its estimated cycles.

use super::tile::Shape;
use super::{Pass, View, may_share_terms};
use crate::kernel::window::{Arithmetic, COLUMNS, DEPTH, DESTINATION, INPUT, OUTPUT, Operation, ROWS, SOURCE, WEIGHTS};
use crate::memory::DataType;
use crate::primitive::Planner;
use crate::runtime::{Isa, LINE_BYTES, Target, WAY_BYTES};

/// Instructions of one kind that start in a cycle.
const PORTS: f64 = 2.0;
const LOAD_CYCLES: f64 = 0.75;
const LATENCY: f64 = 4.0;
/// What a line from the second-level cache adds to the arithmetic.
const FILL_CYCLES: f64 = 1.5;

/// Gives all passes tiles of the same number of vectors, and returns their cycles for a vector of outputs.
pub fn choose_shapes(passes: &mut [Pass], planner: &Planner, [lanes, channels]: [usize; 2], is_in_memory: bool) -> f64 {
    let candidates = [1, 2, 4, 8].into_iter().filter(|&vectors| vectors == 1 || vectors * lanes < channels + lanes);
    // Packed products load a whole group into one register.
    let most = if passes[0].formula.arithmetic.is_packed() { 4 / passes[0].views[SOURCE].data_type.size() } else { 8 };
    let estimates = candidates.filter(|&vectors| vectors <= most).filter_map(|vectors| {
        let shape = Shape { lanes, vectors, ..Shape::default() };
        let best: Vec<_> = passes.iter().map(|pass| pass.best_shape(planner, shape)).collect::<Option<_>>()?;
        // The last group has fewer vectors to keep the processor busy with.
        let (whole, used) =
            (channels.next_multiple_of(lanes * vectors) as f64, channels.next_multiple_of(lanes) as f64);
        let waiting = if is_in_memory && passes[passes.len() - 1].leaves_gaps(shape) { 1.5 } else { 1.0 };
        Some((waiting * best.iter().map(|best| best.1).sum::<f64>() * (whole + 3.0 * used) / (4.0 * used), best))
    });
    let (cycles, best) = estimates.min_by(|left, right| left.0.total_cmp(&right.0)).expect("one vector always fits");
    for (pass, (shape, _)) in passes.iter_mut().zip(best) {
        (pass.shape, pass.formula.overlaps) = (shape, shape.overlaps);
        let heights = [1, shape.rows].into_iter().take(shape.rows.min(2));
        pass.columns = heights.map(|rows| pass.columns(planner.target.isa, Shape { rows, ..shape })).collect();
    }
    cycles
}

impl Pass {
    /// Instructions that turn a loaded vector of a tensor into what the arithmetic takes.
    fn conversion(&self, data_type: DataType) -> f64 {
        match (self.formula.arithmetic, data_type) {
            (Arithmetic::Bytes | Arithmetic::Quads | Arithmetic::Pairs, _) | (_, DataType::F32) => 0.0,
            (Arithmetic::Integer, _) | (_, DataType::F16) => 1.0,
            _ => 2.0,
        }
    }

    /// How often a tile of `width` loads an input for each output, in one iteration of the loops over taps.
    fn loads(&self, isa: Isa, width: usize) -> f64 {
        let line = self.line(COLUMNS);
        let passes = if self.formula.operation.has_factors() {
            (line.density() / self.held_factors(isa) as f64).ceil()
        } else {
            1.0
        };
        (passes * line.capacity(width) as f64 / width as f64).min(line.density())
    }

    /// The iterations of the loops over taps.
    fn iterations(&self) -> f64 {
        (0..COLUMNS).map(|axis| self.line(axis).density()).product()
    }

    /// Cycles to issue the instructions for a vector of outputs, in tiles of `width` whose terms may be `unrolled`.
    fn issuing(&self, isa: Isa, shape: Shape, width: usize, unrolled: bool) -> f64 {
        let (line, operation, source) = (self.line(COLUMNS), self.formula.operation, &self.views[SOURCE]);
        let (taps, rows, vectors) = (line.density(), shape.rows as f64, shape.vectors as f64);
        let (outputs, fresh) = (width as f64 * rows * vectors, line.capacity(width) as f64 / width as f64);
        let (factors, chains, overhead) = match operation {
            Operation::Correlate { .. } => (1.0 / rows, taps.min(self.room(isa, shape) as f64) * rows * vectors, 0.0),
            _ => (f64::from(operation.has_factors()) * taps / (width as f64 * rows), outputs, 8.0),
        };
        let preparing = self.conversion(source.data_type) / 2.0 + self.formula.multipliers.len() as f64 / 2.0;
        let size = source.data_type.size() as f64;
        let iteration = match (self.formula.arithmetic.is_packed(), self.formula.mixing) {
            _ if shape.overlaps => {
                let sharing = (taps - 1.0).min(fresh + 1.0) / PORTS;
                let iteration =
                    (fresh * (LOAD_CYCLES + preparing / PORTS)).max(LATENCY / width as f64) + 1.0 / width as f64;
                return self.iterations() * iteration + sharing + overhead / width as f64;
            }
            (true, Some(_)) => size / 4.0 * (taps + fresh + factors) / 2.5,
            (true, None) => {
                let products = (taps * size / 4.0).ceil();
                let loads = fresh / vectors * if source.block() > 1 { 1.0 + (vectors - 1.0) * size } else { 1.0 };
                let zips =
                    fresh / 2.0 + if size == 1.0 { fresh * (vectors / 2.0).ceil() / 2.0 / vectors } else { taps % 2.0 };
                let weights = self.held_weights(shape.vectors).map_or(products, |weights| weights as f64 / outputs);
                ((products + zips + loads) / 3.0).max(products * LATENCY / chains) + (weights + loads) / PORTS / 2.0
            }
            (false, mixing) => {
                let inputs = if unrolled { self.loads(isa, width) } else { taps };
                let is_chosen = matches!(operation, Operation::Maximum { indices: Some(_) } | Operation::Route { .. });
                let arithmetic =
                    taps * if is_chosen { 3.0 } else { 1.0 } + inputs * (preparing + f64::from(mixing.is_some()) / 2.0);
                // An edge that is covered output by output has only the tile's rows and vectors to hide the latency with.
                let edges = if unrolled { 0.0 } else { 1.0 - line.interior().len() as f64 / line.outputs() as f64 };
                let waiting = taps * LATENCY * (1.0 / chains + edges / (rows * vectors));
                let loading = inputs
                    * self.formula.along.map_or(LOAD_CYCLES, |along| 1.2 * along.pitch.vectors() as f64)
                    + factors * LOAD_CYCLES;
                (arithmetic / PORTS).max(waiting).max(loading) + (inputs + factors) / PORTS / 4.0
            }
        };
        self.iterations() * (iteration + 1.0 / outputs) + overhead / outputs
    }

    /// Cycles to bring a vector of outputs and its inputs to the first-level cache.
    fn filling(&self, target: Target, shape: Shape, width: usize) -> f64 {
        let (line, row_line, source) = (self.line(COLUMNS), self.line(ROWS), &self.views[SOURCE]);
        let group = shape.lanes * shape.vectors;
        // A line is fetched whole, with its neighbour, and again by each group that has a part of it.
        let lines = |view: &View| {
            let bytes = view.data_type.bytes(group);
            let pitch = view.steps[COLUMNS][INPUT].max(view.steps[COLUMNS][OUTPUT]) as usize;
            let is_all = view.block() > 1 && view.block() <= group || pitch <= bytes;
            let extra = if pitch.is_multiple_of(LINE_BYTES) { 0.3 } else { 0.7 };
            let lines = bytes as f64 / LINE_BYTES as f64;
            (if is_all { lines } else { lines.ceil() + extra }) / shape.vectors as f64
        };
        // Pixels that are a power of two apart crowd into a few sets of the cache.
        let crowding = 1 << source.steps[self.axes[COLUMNS]][INPUT].trailing_zeros().min(WAY_BYTES.ilog2());
        let room = target.l1_bytes * 4 / 5 / crowding.max(source.data_type.bytes(group));
        let (planes, all_rows) = (self.line(DEPTH).density(), row_line.capacity(shape.rows));
        // The share of so many pixels that is gone before the next use.
        let lost = |pixels: usize| (pixels as f64 / room.max(1) as f64 - 1.0).clamp(0.0, 1.0);
        let least = (row_line.advance()[INPUT] as f64 / row_line.period() as f64).min(row_line.density());
        if self.formula.operation.correlates() {
            // Each set of taps that a tile has sums for goes through the box again.
            let passes =
                row_line.axis.kernel.div_ceil(shape.rows) * line.axis.kernel.div_ceil(self.room(target.isa, shape));
            let inputs = least.min(shape.rows as f64) * line.axis.stride as f64;
            return FILL_CYCLES * planes * passes as f64 * (inputs * lines(source) + lines(&self.views[DESTINATION]));
        }
        let in_tile = (all_rows as f64 / shape.rows as f64).min(row_line.density());
        let pixels = |outputs: usize, rows: usize| line.capacity(outputs) * rows + outputs * shape.rows;
        let rows = least
            + (in_tile - least) * lost(planes as usize * pixels(line.outputs(), all_rows))
            + (row_line.density() - in_tile) * lost(line.capacity(width) * shape.rows);
        let inputs = planes * rows * line.capacity(line.outputs()) as f64 / line.outputs() as f64;
        // Lines that are fetched together into a full set push each other out.
        let thrashing = 1.0 + lost(pixels(width, shape.rows)) * if self.is_cramped(target) { 4.0 } else { 0.5 };
        FILL_CYCLES * thrashing * (inputs * lines(source) + lines(&self.views[DESTINATION]))
    }

    /// Estimated cycles for a vector of outputs, with every row in a tile of this shape.
    fn tile_cycles(&self, target: Target, shape: Shape) -> Option<f64> {
        let (line, room) = (self.line(COLUMNS), Some(self.room(target.isa, shape)).filter(|&room| room > 0)?);
        let unrolled =
            self.width(room).filter(|&width| line.axis.reach() < 3 * width + 4 || line.outputs() <= 4 * width);
        let width = unrolled.or((!shape.overlaps).then_some(room))?.min(line.outputs()).max(1);
        let issuing = self.issuing(target.isa, shape, width, unrolled.is_some());
        Some(issuing + self.filling(target, shape, width) + 1.0 + self.formula.epilogue.cost() as f64 / PORTS)
    }

    /// The best tile of `shape.vectors` vectors, and its cycles for a vector of outputs.
    fn best_shape(&self, planner: &Planner, shape: Shape) -> Option<(Shape, f64)> {
        let (line, operation) = (self.line(ROWS), self.formula.operation);
        let (extent, usable) = match operation.correlates() {
            true => (line.axis.kernel, line.axis.kernel),
            false => (line.outputs(), line.interior().len() / line.period() * line.period()),
        };
        let best_rows = |overlaps: bool| {
            let cycles = |rows| self.tile_cycles(planner.target, Shape { rows, overlaps, ..shape });
            let single = cycles(1)?;
            // The rows of a tile share their weights.
            let is_single = overlaps || self.views[WEIGHTS].steps[ROWS][OUTPUT] != 0;
            let most_rows = match operation {
                _ if is_single => 1,
                Operation::Correlate { .. } => 7,
                _ => 4,
            };
            let taller = (2..=usable.min(most_rows)).map_while(|rows| {
                let share = (usable / (rows * line.period()) * rows * line.period()) as f64 / extent as f64;
                let tall = cycles(rows)?;
                // A second band has to repay its making.
                Some((Shape { rows, overlaps, ..shape }, 1.02 * (share * tall + (1.0 - share) * single)))
            });
            let first = (Shape { rows: 1, overlaps, ..shape }, single);
            std::iter::once(first).chain(taller).min_by(|left, right| left.1.total_cmp(&right.1))
        };
        // Overlapping orders the terms of a sum by the tiles, which depend on the threads.
        let is_free = operation != Operation::Sum || !planner.attributes.deterministic;
        // A pass of several has a part of a window that shares its terms already.
        let may_overlap = (self.shared != [false; 2] || may_share_terms(&self.formula, &self.lines))
            && is_free
            && shape.vectors <= 4
            && self.line(COLUMNS).axis.kernel > 1;
        let choices = [false, true].into_iter().take(1 + usize::from(may_overlap));
        choices.filter_map(best_rows).min_by(|left, right| left.1.total_cmp(&right.1))
    }
}
