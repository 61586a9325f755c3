//! Shares a product between threads, and cuts each share into blocks that fit the caches.

use std::ops::Range;

use super::method::{Engine, Method};
use super::shape::{COLUMNS, DEPTH, ROWS, Shape};
use crate::kernel::gemm::Tiles;
use crate::runtime::Target;

/// Rows are counted in tiles, of which the taller come first, and columns in panels of one tile's width.
#[derive(Clone, Debug)]
pub struct Blocking {
    /// The (rows, count) of the taller and of the shorter tiles.
    pub heights: [(usize, usize); 2],
    /// In one matrix.
    pub tiles: usize,
    pub panels: usize,
    /// Threads along the tiles of the whole batch, and along the panels.
    pub parts: [usize; 2],
    /// Tiles, panels and elements of the depth that are staged together.
    pub block: [usize; 3],
    /// Tiles that go through the panels of a block together.
    pub strip: usize,
}

/// The size that cuts `total` into the fewest even pieces of at most about `most`, in multiples of `unit`.
fn even(total: usize, most: usize, unit: usize) -> usize {
    total.div_ceil(total.div_ceil(most.max(unit))).next_multiple_of(unit)
}

pub fn tune(name: &str, default: usize) -> usize {
    std::env::var(format!("TUNE_{name}")).map_or(default, |text| text.parse().unwrap())
}

impl Blocking {
    pub fn new(target: Target, shape: &Shape, method: &Method) -> Self {
        let ([rows, columns, depth], [height, width], pack) = (shape.sizes, method.tile, method.product.pack());
        let heights = Tiles::heights(rows, height);
        let (tiles, panels) = (heights[0].1 + heights[1].1, columns.div_ceil(width));
        let parts = parts(target, shape, method, [tiles, panels]);
        let (own_tiles, own_panels) =
            ((shape.batches() * tiles).div_ceil(parts[ROWS]).min(tiles), panels.div_ceil(parts[COLUMNS]));
        let l2_bytes = target.l2_bytes;
        // Elements of `left` and of staged `right` that fill a number of bytes.
        let elements = |bytes: usize| bytes / 4 * pack;
        let (block_depth, block_panels, strip) = match method.engine {
            Engine::Thin { .. } => {
                let passes = if own_tiles == 1 {
                    usize::MAX
                } else {
                    l2_bytes / 2 / shape.right.values.data_type.bytes(width * depth)
                };
                (depth, even(own_panels, passes.min(target.l1_bytes / 2 / (4 * height * width)), 1), 1)
            }
            Engine::Tiled { stages_right } => {
                let levels = |factor: &super::shape::Factor| {
                    factor.depth_levels(pack, depth).and_then(|mut levels| levels.pop())
                };
                let unit = levels(&shape.right).filter(|_| stages_right).unwrap_or(pack);
                let unit = if unit < 16 * pack && (16 * pack).is_multiple_of(unit) { 16 * pack } else { unit };
                let reads_rows = stages_right && shape.right.values.axes[COLUMNS] == super::shape::Axis::ADJACENT;
                let least_columns = if reads_rows { tune("A", 128) } else { tune("B", 64) }
                    .max(width)
                    .min(columns.next_multiple_of(width));
                let is_streamed = tiles == 1 && !stages_right || method.compensates(&shape.left);
                let block_depth = if is_streamed {
                    depth
                } else {
                    even(depth, elements(l2_bytes * tune("C", 4) / 8) / least_columns, unit).min(depth)
                };
                let block_panels = even(own_panels, elements(l2_bytes * tune("C", 4) / 8) / (block_depth * width), 1);
                (
                    block_depth,
                    block_panels,
                    even(own_tiles, elements(l2_bytes * tune("D", 8) / 32) / (block_depth * height), 1),
                )
            }
        };
        // Staged rows and partial sums may spill into the last cache, which is fast enough for them.
        let row_bytes = usize::from(method.stages_left) * 4 * depth.div_ceil(pack)
            + usize::from(block_depth < depth) * 4 * block_panels * width;
        let block_tiles = even(own_tiles, (tune("E", 4) * l2_bytes / (height * row_bytes).max(1)).max(16), 1);
        Self { heights, tiles, panels, parts, block: [block_tiles, block_panels, block_depth], strip }
    }

    /// The first row of a tile.
    #[inline]
    pub fn row(&self, tile: usize) -> usize {
        tile * self.heights[1].0 + tile.min(self.heights[0].1)
    }

    /// Cuts tiles where their height changes, and gives each piece with the index of its height.
    #[inline]
    pub fn by_height(&self, tiles: &Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> + use<> {
        let middle = self.heights[0].1.clamp(tiles.start, tiles.end);
        [tiles.start..middle, middle..tiles.end].into_iter().enumerate().filter(|(_, tiles)| !tiles.is_empty())
    }

    /// The most rows in a block.
    pub fn block_rows(&self) -> usize {
        self.row(self.block[ROWS])
    }

    pub fn has_partials(&self, shape: &Shape) -> bool {
        self.block[DEPTH] < shape.sizes[DEPTH]
    }
}

/// The grid of threads whose slowest finishes first. Each reads or stages its own part of both factors.
fn parts(target: Target, shape: &Shape, method: &Method, [tiles, panels]: [usize; 2]) -> [usize; 2] {
    /// What one core draws from the last cache.
    const BYTES_PER_CYCLE: f64 = 16.0;
    let ([multiplying, left, right], batches) = (method.cycles, shape.batches());
    let fetching = |factor: &super::shape::Factor, axis: usize| {
        factor.values.data_type.bytes(shape.sizes[axis] * shape.sizes[DEPTH]) as f64 / BYTES_PER_CYCLE
    };
    let (left, right) = (left + fetching(&shape.left, ROWS), right + fetching(&shape.right, COLUMNS));
    let threads = target.threads_for(batches as f64 * method.total());
    let cycles = |[down, across]: &[usize; 2]| {
        let matrices = (batches * tiles).div_ceil(*down) as f64 / tiles as f64;
        let columns = (panels.div_ceil(*across) * method.tile[COLUMNS]).min(shape.sizes[COLUMNS]) as f64
            / shape.sizes[COLUMNS] as f64;
        matrices * (columns * multiplying + left) + matrices.ceil() * columns * right
    };
    let grids = (1..=threads.min(panels)).map(|across| [(threads / across).min(batches * tiles), across]);
    grids.min_by(|a, b| cycles(a).total_cmp(&cycles(b))).unwrap_or([1, 1])
}

/// `range` in pieces of `size`.
#[inline]
pub fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let piece = move |start: usize| (start < range.end).then(|| start..range.end.min(start + size));
    std::iter::successors(piece(range.start), move |last| piece(last.end))
}
