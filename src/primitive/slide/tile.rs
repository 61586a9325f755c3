//! The shape of the tile that a kernel keeps in registers, chosen by its estimated cycles.

use super::{Line, Pass};
use crate::kernel::window::{Arithmetic, COLUMNS, DESTINATION, INPUT, Operation, ROWS, SOURCE, Span};
use crate::memory::DataType;
use crate::runtime::Isa;
use std::ops::Range;

const WIDEST: usize = 14;
const CACHE_WAYS: usize = 8;
/// Instructions of one kind that start in a cycle.
const PORTS: f64 = 2.0;
const LATENCY: f64 = 4.0;
/// Bytes that reach the first-level cache in a cycle while the arithmetic goes on.
const FILL_RATE: f64 = 64.0;

/// For [`Operation::Correlate`], the rows are taps.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub lanes: usize,
    pub vectors: usize,
    pub rows: usize,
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

/// The width of the fewest even tiles of up to `most` that cover `extent`.
fn even(extent: usize, most: usize) -> usize {
    extent.div_ceil(extent.div_ceil(most).max(1)).max(1)
}

impl Pass {
    /// Factors that a tile leaves registers for. The inputs are loaded, and converted, once for each such set.
    fn held_factors(&self, isa: Isa) -> usize {
        even(self.lines[COLUMNS].density().ceil() as usize, isa.registers() / 4)
    }

    /// Sums for each row and vector of a tile.
    fn room(&self, isa: Isa, shape: Shape) -> usize {
        let operation = self.formula.operation;
        let held = match self.formula.arithmetic {
            // Rotated weights, a ring for each row and a correction for each vector.
            Arithmetic::Quads | Arithmetic::Pairs => 4 + shape.rows + shape.vectors + 1,
            _ if operation.has_factors() => self.held_factors(isa).max(shape.vectors).max(3),
            _ => 0,
        };
        let registers = isa.registers().saturating_sub(self.formula.working_registers(isa) + held);
        let sums = match operation {
            Operation::Maximum { indices: Some(_) } => registers / 2,
            Operation::Correlate { .. } => registers.saturating_sub(shape.vectors),
            _ => registers,
        };
        sums / (shape.rows * shape.vectors)
    }

    /// Outputs in a tile whose terms are all spelled out, if they can be.
    fn width(&self, room: usize) -> Option<usize> {
        let line = &self.lines[COLUMNS];
        if self.formula.operation.correlates() {
            return (line.axis.kernel <= room).then(|| even(line.outputs(), 12));
        }
        let period = line.period();
        // A wider tile is more code, and no faster.
        let room = room.min(WIDEST.max(2 * line.axis.reach()).max(period));
        (period <= room).then(|| even(line.outputs().div_ceil(period), room / period) * period)
    }

    pub fn columns(&self, isa: Isa, shape: Shape) -> Columns {
        let (line, room) = (&self.lines[COLUMNS], self.room(isa, shape));
        if let Some((width, spans)) = self.width(room).and_then(|width| Some((width, line.spans(width)?))) {
            let (spans, tiles) = spans.into_iter().unzip();
            return Columns { spans, tiles, width, taps: 0 };
        }
        let (width, taps) = match self.formula.operation.correlates() {
            true => (
                12,
                (1..=room.min(line.axis.kernel))
                    .rev()
                    .min_by_key(|taps| 3 * (line.axis.kernel % taps) + 4 * line.axis.kernel / taps)
                    .unwrap_or(1),
            ),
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
        let line = &self.lines[COLUMNS];
        let passes = if self.formula.operation.has_factors() {
            (line.density() / self.held_factors(isa) as f64).ceil()
        } else {
            1.0
        };
        (passes * line.capacity(width) as f64 / width as f64).min(line.density())
    }

    /// The iterations of the loops over taps.
    fn iterations(&self) -> f64 {
        self.lines[..COLUMNS].iter().map(Line::density).product()
    }

    /// Estimated cycles for a vector of outputs, with every row in a tile of this shape.
    fn tile_cycles(&self, isa: Isa, shape: Shape) -> Option<f64> {
        let (line, operation, room) = (&self.lines[COLUMNS], self.formula.operation, self.room(isa, shape));
        let (taps, rows) = (line.density(), shape.rows as f64);
        let unrolled =
            self.width(room).filter(|&width| line.axis.reach() < 3 * width + 4 || line.outputs() <= 4 * width);
        let width = unrolled.unwrap_or(room).min(line.outputs()).max(1);
        let outputs = (width * shape.rows * shape.vectors) as f64;
        let inputs = if unrolled.is_some() { self.loads(isa, width) } else { taps };
        let (instructions, latency) = match operation {
            Operation::Maximum { indices: Some(_) } | Operation::Route { .. } => (3.0, LATENCY),
            _ => (1.0, LATENCY),
        };
        let (factors, chains, overhead) = match operation {
            Operation::Correlate { .. } => (1.0 / rows, taps.min(room as f64) * rows * shape.vectors as f64, 0.0),
            _ => (f64::from(operation.has_factors()) * taps / (width as f64 * rows), outputs, 8.0),
        };
        let source = &self.views[SOURCE];
        let arithmetic = taps * instructions
            + inputs * (self.conversion(source.data_type) + f64::from(self.formula.mixing.is_some())) / 2.0;
        // An edge that is covered output by output has only the tile's rows and vectors to hide the latency with.
        let edges = if unrolled.is_some() { 0.0 } else { 1.0 - line.interior().len() as f64 / line.outputs() as f64 };
        let waiting = taps * latency * (1.0 / chains + edges / (shape.rows * shape.vectors) as f64);
        let iteration = if self.formula.arithmetic.is_packed() {
            let (quads, fresh) = ((taps / 4.0).ceil(), line.capacity(width) as f64 / width as f64);
            if self.formula.mixing.is_some() {
                return (room > 0).then_some(
                    self.iterations() * (taps + fresh + 5.0 * factors) * source.data_type.size() as f64 / 10.0
                        + 16.0 / outputs
                        + 2.0,
                );
            }
            let insertions = if unrolled.is_some() { quads * fresh } else { taps };
            // Insertions into one ring wait for each other.
            (quads + insertions + 2.0 * factors) / 3.0 + insertions / (2.0 * rows) + 2.0 / outputs
        } else {
            (arithmetic / PORTS).max(waiting) + (inputs + factors) / PORTS / 4.0 + 1.0 / outputs
        };

        let row_line = &self.lines[ROWS];
        let tall = if operation.correlates() {
            1.0 / rows
        } else if source.block() > 1 {
            // The rows of one block stay in the cache from tile to tile.
            1.0 / row_line.density()
        } else {
            row_line.capacity(shape.rows) as f64 / rows / row_line.density()
        };
        let fetched = self.iterations() * tall.min(1.0) * line.capacity(width) as f64 / width as f64;
        // Lines that crowd into a few sets of the cache are gone before their next use.
        let lines = (line.capacity(width) * row_line.capacity(shape.rows) + width * shape.rows) as f64;
        let step = source.steps[COLUMNS][INPUT].trailing_zeros().clamp(6, 12);
        let crowding = (2.0 * lines / (CACHE_WAYS << (12 - step)) as f64).log2().max(0.0);
        let traffic = |tensor: usize, vectors: f64| {
            let (view, group) = (&self.views[tensor], shape.lanes * shape.vectors);
            let unused = 64.0 / (group * view.data_type.size()).min(64) as f64 - 1.0;
            let repeats = if view.block() > group { 2.0 } else { 1.0 + crowding * (0.5 + unused.min(1.0)) };
            vectors * repeats * (shape.lanes * view.data_type.size()) as f64 / FILL_RATE
        };
        let total =
            self.iterations() * iteration + overhead / outputs + traffic(SOURCE, fetched) + traffic(DESTINATION, 2.0);
        (room > 0).then_some(total + 1.0 + self.formula.epilogue.cost() as f64 / PORTS)
    }

    /// The best number of rows for a tile of `shape.vectors` vectors, and the cycles for a vector of outputs.
    pub fn best_rows(&self, isa: Isa, shape: Shape) -> Option<(usize, f64)> {
        let line = &self.lines[ROWS];
        let single = self.tile_cycles(isa, Shape { rows: 1, ..shape })?;
        let (extent, usable) = match self.formula.operation.correlates() {
            true => (line.axis.kernel, line.axis.kernel),
            false => (line.outputs(), line.interior().len() / line.period() * line.period()),
        };
        let taller = (2..=usable.min(7)).filter_map(|rows| {
            let share = (usable / (rows * line.period()) * rows * line.period()) as f64 / extent as f64;
            // A second kernel has to repay its making.
            Some((rows, 1.02 * (share * self.tile_cycles(isa, Shape { rows, ..shape })? + (1.0 - share) * single)))
        });
        std::iter::once((1, single)).chain(taller).min_by(|left, right| left.1.total_cmp(&right.1))
    }
}
