//! Shares a product between threads, and cuts each share into blocks that fit the caches.

use std::ops::Range;

use super::method::{Engine, Method};
use super::shape::{Axis, COLUMNS, DEPTH, Factor, ROWS, Shape};
use crate::kernel::gemm::Tiles;
use crate::kernel::gemm::thin::Order;
use crate::runtime::{Target, bandwidth, even_size};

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
    /// Matrices along the last batch axis that one call of a kernel goes through.
    pub matrices: usize,
    /// The caches hold little of the right factor.
    pub is_in_memory: bool,
}

impl Blocking {
    pub fn new(target: Target, shape: &Shape, method: &Method) -> Self {
        let ([rows, columns, depth], [height, width], pack) = (shape.sizes, method.tile, method.product.pack());
        let heights = Tiles::heights(rows, height);
        let (tiles, panels) = (heights[0].1 + heights[1].1, columns.div_ceil(width));
        let parts = parts(target, shape, method, [tiles, panels]);
        let (own_tiles, own_panels) =
            ((shape.batches() * tiles).div_ceil(parts[ROWS]).min(tiles), panels.div_ceil(parts[COLUMNS]));
        // Elements of the left factor, or of the staged right one, that fill a share of the second cache.
        let elements = |share: usize| target.l2_bytes / share / 4 * pack;
        let stages_right = method.engine == Engine::Tiled { stages_right: true };
        let (block_depth, block_panels, strip) = if let Engine::Thin { order, depth_first, .. } = method.engine {
            let (totals, weights) = (4 * height * width, shape.right.values.data_type.bytes(width * depth));
            let reads_rows = order == Order::Across && !depth_first;
            let kept = if own_tiles == 1 || reads_rows { usize::MAX } else { target.l2_bytes / 2 / weights };
            (depth, even_size(own_panels, kept.min(target.l1_bytes / 2 / totals), 1), 1)
        } else {
            let unit =
                shape.right.depth_levels(pack, depth).filter(|_| stages_right).and_then(|mut levels| levels.pop());
            let unit = unit.filter(|&unit| !(16 * pack).is_multiple_of(unit)).unwrap_or(16 * pack);
            // A row-major matrix is best staged in long pieces of its rows.
            let reads_rows = stages_right && shape.right.values.axes[COLUMNS] == Axis::ADJACENT;
            let least_columns = if reads_rows { 128 } else { 64 }.clamp(width, panels * width);
            let is_whole = tiles == 1 && !stages_right || method.compensates(&shape.left);
            let block_depth =
                if is_whole { depth } else { even_size(depth, elements(2) / least_columns, unit).min(depth) };
            let block_panels = even_size(own_panels, elements(2) / (block_depth * width), 1);
            (block_depth, block_panels, even_size(own_tiles, elements(4) / (block_depth * height), 1))
        };
        // Staged rows and partial sums may spill into the last cache, so that the right factor is read less often.
        let is_one_block = block_depth == depth && block_panels >= own_panels;
        let row_bytes = usize::from(method.stages_left) * 4 * depth.div_ceil(pack)
            + usize::from(block_depth < depth) * 4 * block_panels * width;
        let block_tiles = match method.engine {
            Engine::Tiled { .. } if is_one_block => strip,
            _ => even_size(own_tiles, (4 * target.l2_bytes / (height * row_bytes).max(1)).max(16), 1),
        };
        let is_direct = method.engine == Engine::Tiled { stages_right: false }
            && !method.stages_left
            && !method.compensates(&shape.left);
        let matrix_bytes = 4 * (rows * depth + depth * columns + rows * columns);
        let matrices = if is_direct && is_one_block && block_tiles == tiles && !shape.batch.is_empty() {
            (target.l1_bytes / matrix_bytes).max(1)
        } else {
            1
        };
        let right_bytes = shape.right.values.data_type.bytes(depth * columns);
        let is_in_memory = target.outgrows_caches(right_bytes / 2, parts[ROWS] * parts[COLUMNS]);
        Self {
            heights,
            tiles,
            panels,
            parts,
            block: [block_tiles, block_panels, block_depth],
            strip,
            matrices,
            is_in_memory,
        }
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
    let ([multiplying, left, right], batches) = (method.cycles, shape.batches());
    let fetching = |factor: &Factor, axis: usize| {
        factor.values.data_type.bytes(shape.sizes[axis] * shape.sizes[DEPTH]) as f64 / bandwidth::LAST_CACHE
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
