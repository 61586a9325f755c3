//! Chooses the elements that a map handles in one stretch of straight code, and the loops around them.

use super::{DESTINATION, Hints, LINE_BITS, Loop, SOURCE};
use crate::kernel::epilogue::Epilogue;
use crate::memory::DataType;
use crate::runtime::{Isa, WAY_BYTES};

/// Rows of a tile that one transposition yields.
pub const COLUMNS: usize = 4;
/// Vectors in a tile that are enough to hide the loop and the latency of an epilogue.
const UNROLL: usize = 4;
/// Addresses this far apart compete for one set of the first-level cache.
const CACHE_WAY_BITS: usize = 8 * WAY_BYTES;
/// Steps this long defeat the prefetchers.
pub const FAR_BITS: usize = 8 * 1024;
/// Sixteen lines in fewer sets than this get in each other's way.
const FEW_SETS: usize = 8;
/// Elements in a row that is worth following on its own.
const LONG_ROW: usize = 1024;
/// In a block that may be staged.
pub const MOST_LINES: usize = 64;
/// Stands for an extent that is given at run time.
const LONG: usize = 1 << 20;

/// A loop over one axis in steps of several elements. An axis may have several, each inside the last one's step.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Level {
    pub axis: usize,
    pub step: usize,
    /// The step for what is left after whole steps: one vector, or one transposition. A power of two.
    pub unit: usize,
}

#[derive(Clone, Debug, Hash)]
pub struct Tile {
    /// The axes whose elements are laid end to end and cut into vectors, innermost first.
    pub lanes: Vec<usize>,
    /// The axis along which those vectors repeat.
    pub rows: Option<usize>,
    /// For each tensor, whether its elements are adjacent along `rows`, and pass through a transposition.
    pub transposed: Vec<bool>,
    /// Whether runs of bytes are moved as they are.
    pub verbatim: bool,
    /// Outermost first. An axis without one is in the tile whole.
    pub levels: Vec<Level>,
    pub block: Option<Block>,
}

/// The last levels of a transposition, which use up a cache line of the source for each of the lanes that they cover.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Block {
    pub levels: usize,
    /// Whether those lines would evict each other, and so are copied to the stack first.
    pub is_staged: bool,
    /// Elements from this block's lines to the next one's, or zero if they are not worth fetching.
    pub ahead: isize,
}

/// The offsets of the elements of nested axes, given as (count, stride) from the innermost.
pub fn offsets(axes: impl Iterator<Item = (usize, isize)>) -> Vec<isize> {
    axes.fold(vec![0], |inner, (count, stride)| {
        (0..count as isize).flat_map(|index| inner.iter().map(move |offset| offset + index * stride)).collect()
    })
}

struct Nest<'a> {
    isa: Isa,
    types: &'a [DataType],
    loops: &'a [Loop],
    epilogue: &'a Epilogue,
    hints: Hints,
}

impl Tile {
    pub fn choose(isa: Isa, types: &[DataType], loops: &[Loop], epilogue: &Epilogue, hints: Hints) -> Self {
        let nest = Nest { isa, types, loops, epilogue, hints };
        let written = nest.finest(DESTINATION, &[]).unwrap_or(loops.len() - 1);
        let crossing = (SOURCE..types.len()).find_map(|tensor| {
            let axis = nest.finest(tensor, &[])?;
            (nest.stride(axis, tensor) == 1 && !matches!(nest.stride(written, tensor), 0 | 1)).then_some(axis)
        });
        let mut candidates = nest.chains(written, DESTINATION, None);
        // Even where all tensors agree, a very short axis may do better across the lanes than along them.
        let short = || nest.finest(DESTINATION, &[written]).filter(|_| nest.extent(written) <= COLUMNS);
        if let Some(read) = crossing.or_else(short) {
            candidates.extend(nest.chains(written, DESTINATION, Some(read)));
            candidates.extend(nest.chains(read, SOURCE, Some(written)));
            candidates.extend(nest.chains(read, SOURCE, None));
        }
        let mut tile = match candidates.len() {
            1 => candidates.remove(0),
            _ => candidates.into_iter().min_by_key(|tile| nest.cost(tile)).expect("the first chain always exists"),
        };
        nest.add_levels(&mut tile);
        tile
    }

    pub fn spans(&self, axis: usize) -> bool {
        self.lanes.contains(&axis) || self.rows == Some(axis)
    }

    pub fn transposes(&self) -> bool {
        self.transposed.contains(&true)
    }
}

impl Nest<'_> {
    fn extent(&self, axis: usize) -> usize {
        self.loops[axis].extent.unwrap_or(LONG)
    }

    fn stride(&self, axis: usize, tensor: usize) -> isize {
        self.loops[axis].strides[tensor]
    }

    /// The axis along which a tensor moves least, if it moves at all.
    fn finest(&self, tensor: usize, taken: &[usize]) -> Option<usize> {
        let moving =
            (0..self.loops.len()).rev().filter(|axis| !taken.contains(axis) && self.stride(*axis, tensor) != 0);
        moving.min_by_key(|&axis| self.stride(axis, tensor).abs())
    }

    /// Tiles whose lanes start along `first` and, while that leaves lanes idle, go on in the order of `leader`.
    fn chains(&self, first: usize, leader: usize, columns: Option<usize>) -> Vec<Tile> {
        let crosses = |tensor| {
            columns.is_some_and(|axis| self.stride(axis, tensor) == 1) && !matches!(self.stride(first, tensor), 0 | 1)
        };
        let transposed: Vec<bool> = (0..self.types.len()).map(crosses).collect();
        let is_copy = self.epilogue.0.is_empty() && self.types[DESTINATION] == self.types[SOURCE];
        let adjacent = self.loops[first].strides == [1, 1] || self.types[DESTINATION].bits() > 32;
        let verbatim = is_copy && adjacent && columns.is_none();
        let mut tiles =
            vec![Tile { lanes: vec![first], rows: columns, transposed, verbatim, levels: Vec::new(), block: None }];
        let (width, mut length) = (self.isa.lanes(), self.extent(first));
        while !verbatim && length < 2 * width && !length.is_multiple_of(width) {
            let mut tile = tiles[tiles.len() - 1].clone();
            let taken: Vec<usize> = tile.lanes.iter().copied().chain(columns).collect();
            let Some(next) = self.finest(leader, &taken) else { break };
            tile.lanes.push(next);
            tiles.push(tile);
            length = length.saturating_mul(self.extent(next));
        }
        tiles
    }

    /// Instructions for a thousand elements, roughly, judged by the first vectors of a tile.
    fn cost(&self, tile: &Tile) -> usize {
        let width = self.isa.lanes();
        let columns = tile.rows.map_or(1, |axis| self.extent(axis).min(COLUMNS));
        let (mut instructions, mut elements) = (0, 0);
        for (tensor, data_type) in self.types.iter().enumerate() {
            let mut room = 2 * width;
            let lanes = offsets(tile.lanes.iter().map(|&axis| {
                let count = self.extent(axis).min(room);
                room = room.div_ceil(count.max(1));
                (count, self.stride(axis, tensor))
            }));
            let lanes = &lanes[..lanes.len().min(2 * width)];
            elements = lanes.len() * columns;
            let paired = tile.transposed[tensor] || self.stride(tile.lanes[0], tensor) == 1;
            if data_type.bits() == 4 && !paired || data_type.bits() > 32 && !tile.verbatim {
                return usize::MAX;
            }
            // A piece of a vector is one move if its length is a power of two, and a store costs two loads.
            let weight = if tensor == DESTINATION { 2 } else { 1 };
            let moves = |length: usize| weight * length.count_ones() as usize;
            let pieces = |length: usize| moves(length).max(weight * length * data_type.bits() / 128);
            let converting = if tile.verbatim { 0 } else { usize::from(data_type.bits() < 32) * weight };
            for vector in lanes.chunks(width) {
                instructions += match vector.chunk_by(|left, right| left + 1 == *right) {
                    _ if tile.transposed[tensor] => vector.len() * moves(columns) + 6 + COLUMNS * converting,
                    _ if vector.iter().all(|&offset| offset == vector[0]) => columns * weight,
                    runs if runs.clone().count() == 1 => columns * (moves(vector.len()) + converting),
                    runs => columns * (runs.map(|run| pieces(run.len()) + 1).sum::<usize>() - 1 + converting),
                };
                instructions += if tensor == SOURCE { columns * self.epilogue.cost() } else { 0 };
            }
        }
        1000 * instructions / elements.max(1)
    }

    fn add_levels(&self, tile: &mut Tile) {
        let bits = |tensor: usize| self.types[tensor].bits();
        let width = self.isa.lanes() * if tile.verbatim { 32 } else { bits(DESTINATION) } / bits(DESTINATION);
        let (&along, whole) = tile.lanes.split_last().expect("a tile has lanes");
        let inner: usize = whole.iter().map(|&axis| self.extent(axis)).product();
        let unit = width >> inner.trailing_zeros().min(width.ilog2());
        let vectors = |count: usize| (inner * count).div_ceil(width);
        let wanted = match () {
            _ if tile.transposes() => (16 / width).min(2),
            _ if self.epilogue.is_light() => UNROLL,
            _ => UNROLL + 2,
        };
        let step = match vectors(self.extent(along)) < 2 * wanted {
            true => self.extent(along),
            false => unit * (wanted / vectors(unit)).max(1),
        };
        let mut steps = vec![Level { axis: along, step, unit }];
        if let Some(axis) = tile.rows {
            let is_square =
                self.isa.lanes() == 16 && tile.transposed[SOURCE] && !tile.transposed[DESTINATION] && bits(SOURCE) >= 8;
            // Sixteen rows in one set of the cache would evict each other.
            let is_square = is_square && (self.sets(DESTINATION, axis) > 1 || self.extent(axis) <= 12);
            steps.push(Level { axis, step: if is_square { 16 } else { COLUMNS }, unit: COLUMNS });
        } else if step == self.extent(along) && vectors(step) < UNROLL {
            let next = (0..self.loops.len()).rfind(|axis| !tile.lanes.contains(axis));
            // Short runs that lie far apart in the source are read together with their neighbours there.
            let is_far = |axis: usize| self.stride(axis, SOURCE).unsigned_abs() * bits(SOURCE) >= FAR_BITS;
            let neighbours = self.finest(SOURCE, &tile.lanes).filter(|&axis| next.is_some_and(is_far) && !is_far(axis));
            let wanted = if neighbours.is_some() { 2 * UNROLL } else { UNROLL };
            tile.rows = neighbours.or(next);
            steps.extend(tile.rows.map(|axis| Level { axis, step: wanted / vectors(step).max(1), unit: 1 }));
        }
        let level = |axis| steps.iter().find(|level| level.axis == axis).copied();
        let levels = (0..self.loops.len()).filter(|axis| !whole.contains(axis));
        tile.levels = levels.map(|axis| level(axis).unwrap_or(Level { axis, step: 1, unit: 1 })).collect();
        if tile.transposes() && steps[1].step < self.extent(steps[1].axis) {
            self.add_block(tile, steps[0], steps[1]);
        } else if tile.transposed[SOURCE] && self.sets(SOURCE, along) < FEW_SETS {
            // Short rows use a line several times, so only as many are followed at once as the cache holds.
            let next = self.finest(SOURCE, &[along, steps[1].axis]);
            let place = |axis: usize| tile.levels.iter().position(|level| level.axis == axis);
            if let (Some(outer), Some(inner)) = (next.and_then(place), place(along)) {
                tile.levels[outer.min(inner)..=inner].rotate_right(1);
            }
        }
        tile.levels.retain(|level| level.step < self.extent(level.axis));
    }

    /// Among how many sets of the first-level cache a tensor's steps along an axis fall.
    fn sets(&self, tensor: usize, axis: usize) -> usize {
        let stride = self.stride(axis, tensor).unsigned_abs() * self.types[tensor].bits();
        CACHE_WAY_BITS >> (stride | CACHE_WAY_BITS).trailing_zeros().max(LINE_BITS.ilog2())
    }

    /// Makes the levels of a transposition step by cache lines, and finish those before they go on.
    fn add_block(&self, tile: &mut Tile, lanes: Level, rows: Level) {
        let line = |transposed: bool, axis: usize| {
            let adjacent = |&tensor: &usize| tile.transposed[tensor] == transposed && self.stride(axis, tensor) == 1;
            (0..self.types.len()).filter(adjacent).map(|tensor| (LINE_BITS / self.types[tensor].bits()).min(64)).max()
        };
        let (source_sets, destination_sets) = (self.sets(SOURCE, lanes.axis), self.sets(DESTINATION, rows.axis));
        let run = match line(false, lanes.axis).unwrap_or(0) {
            // Memory takes streamed lines best in runs, and so does a cache in which the rows compete.
            line if self.hints.streams => (4 * line).min(MOST_LINES),
            line if destination_sets < FEW_SETS => line.max(4 * source_sets),
            line if rows.step > COLUMNS => line,
            line => line.max((4 * source_sets).min(32)),
        };
        let outer = [
            Level { step: lanes.step * (run / lanes.step).max(1), ..lanes },
            Level { step: line(true, rows.axis).unwrap_or(rows.step), ..rows },
        ];
        let places = outer.map(|level| tile.levels.iter().position(|other| other.axis == level.axis).unwrap_or(0));
        (tile.levels[places[0]], tile.levels[places[1]]) = (outer[0], outer[1]);
        let is_one_line = outer[1].step * self.types[SOURCE].bits() == LINE_BITS;
        let is_plain = tile.transposed[SOURCE] && tile.lanes.len() == 1 && is_one_line;
        let is_staged =
            is_plain && rows.step < outer[1].step && outer[0].step.min(self.extent(lanes.axis)) > 6 * source_sets;
        // Where a tensor's lines compete, it is followed along them. Otherwise the shorter axis goes inside, which
        // leaves the prefetchers the fewest streams to follow.
        let length = |axis: usize| self.loops[axis].extent.or(self.hints.share.map(|share| share.typical));
        if let (Some(across), Some(down)) = (length(lanes.axis), length(rows.axis)) {
            let competes = source_sets < FEW_SETS && across > 8 * source_sets;
            let is_shorter = down < across && destination_sets >= FEW_SETS && places[0].abs_diff(places[1]) == 1;
            // Stepping from row to row, the processor would fetch on into those that other threads are writing.
            let shares_rows = self.loops[rows.axis].extent.is_none() && across >= LONG_ROW && down < across;
            if (is_staged || competes || is_shorter) && !shares_rows || self.hints.streams {
                tile.levels[places[1].min(places[0])..=places[0]].rotate_right(1);
            } else if places[0] + 1 == places[1] {
                tile.levels.swap(places[0], places[1]);
            }
        }
        let next = tile.levels.iter().rfind(|level| level.step < self.extent(level.axis));
        let ahead = next
            .filter(|_| self.hints.streams)
            .map_or(0, |level| self.stride(level.axis, SOURCE) * level.step as isize);
        let inner = [(rows, outer[1]), (lanes, outer[0])].into_iter();
        let inner = inner.filter(|(inner, outer)| inner.step < outer.step.min(self.extent(inner.axis)));
        let levels = inner.map(|pair| tile.levels.push(pair.0)).count();
        tile.block = is_plain.then_some(Block { levels, is_staged, ahead });
    }
}
