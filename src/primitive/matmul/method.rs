//! Chooses a product's kernel, its tile, what is staged and which way round it runs, by estimated cycles.

use super::shape::{Axis, COLUMNS, DEPTH, Factor, Matrix, ROWS, Shape};
use crate::jit::is_costly;
use crate::kernel::gemm::thin::Order;
use crate::kernel::gemm::{CALL_CYCLES, MAX_ROWS, Product, TILE_CYCLES, Tiles};
use crate::memory::DataType;
use crate::runtime::{Isa, LINE_BYTES, Target, bandwidth, even_size};

/// Vector instructions of any kind that a core runs in a cycle.
const INSTRUCTIONS_PER_CYCLE: f64 = 3.2;
/// The longest depth whose sum of products of 9-bit integers is exact in f32.
const EXACT_DEPTH: usize = 64;
/// Rows of a row-major matrix that are read side by side.
const STREAMS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// The batch-reduce GEMM, on the right factor as it is or staged.
    Tiled { stages_right: bool },
    /// The kernel for a few rows, with cells of this depth.
    Thin { order: Order, cell: usize, depth_first: bool },
}

#[derive(Clone, Copy, Debug)]
pub struct Method {
    pub engine: Engine,
    pub product: Product,
    /// The most rows and columns in a tile.
    pub tile: [usize; 2],
    pub stages_left: bool,
    /// For one matrix of the batch, on one core: to multiply, and to fetch or stage each factor once.
    pub cycles: [f64; 3],
}

/// The product of two integer matrices, which decides how their weights are best packed.
pub fn integer_product(isa: Isa, left: DataType, right: DataType, has_shifts: bool) -> Product {
    // A shift of the whole left factor, which also makes s8 unsigned, is made up for by sums of the columns.
    Product::choose(isa, if left.bits() == 8 { DataType::U8 } else { DataType::S8 }, right, has_shifts)
}

struct Estimator<'a> {
    target: Target,
    shape: &'a Shape,
    best: Option<Method>,
}

/// The fastest way to compute `shape`, unless its right factor must be repacked first. The threads do not matter to
/// it, so that they cannot change the result.
pub fn choose(target: Target, shape: Shape, rounds_to_bf16: bool) -> Option<(Shape, Method)> {
    let estimate = |shape: Shape| {
        let mut estimator = Estimator { target, shape: &shape, best: None };
        for product in estimator.products(rounds_to_bf16) {
            estimator.tiled(product);
            estimator.thin(Order::Along, product);
        }
        [Order::Across, Order::Words, Order::Transposed]
            .into_iter()
            .for_each(|order| estimator.thin(order, Product::Float));
        estimator.best.map(|method| (shape, method))
    };
    let transposed = shape.transposed();
    [shape].into_iter().chain(transposed).filter_map(estimate).min_by(|a, b| a.1.total().total_cmp(&b.1.total()))
}

impl Method {
    pub fn total(&self) -> f64 {
        self.cycles.iter().sum()
    }

    /// Whether the left factor is staged as u8, and sums of the columns make up for its sign and zero point.
    pub fn compensates(&self, left: &Factor) -> bool {
        self.product == Product::ByteQuads && (left.values.data_type == DataType::S8 || left.zero_points.is_some())
    }
}

impl Estimator<'_> {
    fn products(&self, rounds_to_bf16: bool) -> Vec<Product> {
        let (isa, Shape { left, right, .. }) = (self.target.isa, self.shape);
        let (left_type, right_type) = (left.values.data_type, right.values.data_type);
        if self.shape.is_integer {
            let varies = left.arrays().any(|array| array.axes != [Axis::FIXED; 3]);
            let best = integer_product(isa, left_type, right_type, varies || right.is_quantized());
            return if best == Product::WordPairs { vec![best] } else { vec![best, Product::WordPairs] };
        }
        let fits_bf16 = |factor: &Factor| match factor.values.data_type {
            DataType::F16 => false,
            data_type => rounds_to_bf16 || data_type != DataType::F32 && !factor.is_quantized(),
        };
        let has_pairs = isa >= Isa::Avx512Bf16 && fits_bf16(left) && fits_bf16(right);
        [Product::Bf16Pairs].into_iter().filter(|_| has_pairs).chain([Product::Float]).collect()
    }

    fn consider(&mut self, method: Method) {
        if self.best.is_none_or(|best| method.total() < best.total()) {
            self.best = Some(method);
        }
    }

    /// Instructions that turn a vector of this type into f32.
    fn unpacking(&self, data_type: DataType) -> f64 {
        match data_type.bits() {
            _ if is_costly(self.target.isa, data_type) => 14.0,
            4 => 7.0,
            32 => 0.0,
            _ => 2.0,
        }
    }

    /// Cycles to read a factor that the second cache does not hold.
    fn fetching(&self, factor: &Factor, outer: usize) -> f64 {
        let bytes = factor.values.data_type.bytes(self.shape.sizes[outer] * self.shape.sizes[DEPTH]);
        if bytes > self.target.l2_bytes { bytes as f64 / bandwidth::LAST_CACHE } else { 0.0 }
    }

    /// Cycles to stage a factor for `product`. Unlike a kernel's loads, these overlap with no products.
    fn staging(&self, factor: &Factor, outer: usize, product: Product) -> f64 {
        let (values, lanes) = (&factor.values, self.target.isa.lanes() as f64);
        let (adjacent, pack) = if outer == ROWS { (DEPTH, 1) } else { (COLUMNS, product.pack()) };
        let (own_pack, runs_deep) = (values.axes[DEPTH].block, values.axes[DEPTH].offset(1) == 1);
        let is_in_order = values.axes[adjacent].offset(1) == own_pack && own_pack == pack;
        let is_verbatim = !factor.is_quantized() && values.data_type.bits() == product.left_type().bits();
        let instructions = self.unpacking(values.data_type) + 2.0 * factor.arrays().count() as f64;
        let (moving, converting) = (0.25, instructions / INSTRUCTIONS_PER_CYCLE / lanes);
        let interleaves = pack > 1 && values.axes[COLUMNS] == Axis::ADJACENT && !factor.is_quantized();
        let each = match () {
            _ if is_in_order && is_verbatim => moving / product.pack() as f64,
            _ if is_in_order || interleaves && (is_verbatim || product.is_integer()) => moving + converting,
            _ if is_verbatim && (pack > 1 && runs_deep || product == Product::Float) => (moving + 0.3) / pack as f64,
            _ if runs_deep || values.axes[outer] == Axis::ADJACENT => moving + converting + 0.6,
            _ => moving + converting + 1.5,
        };
        let elements = (self.shape.sizes[outer] * self.shape.sizes[DEPTH]) as f64;
        CALL_CYCLES + self.fetching(factor, outer) + each * elements
    }

    /// Whether the left factor can be broadcast as it is, and if it can be staged, the cycles for that.
    fn left(&self, product: Product) -> (bool, Option<f64>) {
        let (left, depth) = (&self.shape.left, self.shape.sizes[DEPTH]);
        let is_direct = left.values.data_type == product.left_type()
            && (!left.is_quantized() || product == Product::ByteQuads)
            && (product.pack() == 1 || left.values.axes[DEPTH] == Axis::ADJACENT && depth >= product.pack());
        (is_direct, left.depth_levels(1, depth).map(|_| self.staging(left, ROWS, product)))
    }

    /// Cycles for each vector that is loaded, along a depth with steps of `bytes`, beyond those of adjacent loads.
    fn stride_penalty(&self, bytes: usize) -> f64 {
        let (depth, target) = (self.shape.sizes[DEPTH], self.target);
        // Lines at a stride of a power of two compete for few of the cache's sets.
        let crowded = depth.saturating_mul(64 << (bytes / 64).trailing_zeros().min(6));
        match depth.saturating_mul(bytes) {
            _ if bytes <= 256 => 0.0,
            span if span <= target.l2_bytes && crowded <= target.l1_bytes => 0.0,
            span if span <= target.l2_bytes => 0.5,
            _ => 3.0,
        }
    }

    /// Cycles for the epilogue of one vector, with `apart` for each stream whose columns are not adjacent.
    fn finish(&self, apart: f64) -> f64 {
        let access = |stream: &Matrix| if stream.axes[COLUMNS].outer <= 1 { 0.5 } else { apart };
        0.5 + self.shape.epilogue.cost() as f64 / 2.0 + self.shape.streams.iter().map(access).sum::<f64>()
    }

    /// Whether the GEMM can load vectors from the right factor in tiles of `width` columns.
    fn has_vectors(&self, product: Product, width: usize) -> bool {
        let (right, pack) = (&self.shape.right, product.pack());
        let [_, columns, depth] = right.values.axes;
        let has_steps = depth.block == pack && columns.offset(1) == pack;
        self.loads_right(product) && !right.is_quantized() && has_steps && self.tiles_alike(width)
    }

    /// Whether a step of `product` can load the right factor's type.
    fn loads_right(&self, product: Product) -> bool {
        let data_type = self.shape.right.values.data_type;
        match product {
            Product::Float => data_type.bits() >= 8 && !is_costly(self.target.isa, data_type),
            Product::Bf16Pairs => data_type == DataType::Bf16,
            Product::WordPairs => matches!(data_type, DataType::S8 | DataType::S16),
            Product::WordQuads | Product::ByteQuads => data_type == DataType::S8,
        }
    }

    /// Cycles to issue one step of a tile, whose vectors of the right factor each take `unpacking` instructions.
    fn issuing(&self, product: Product, [rows, vectors]: [usize; 2], unpacking: f64) -> f64 {
        let each = if product == Product::WordPairs && self.target.isa < Isa::Avx512Vnni { 2 } else { 1 };
        vectors as f64 * ((each * rows) as f64 + unpacking) / INSTRUCTIONS_PER_CYCLE
    }

    /// Instructions that make a loaded vector of the right factor fit for `product`.
    fn widening(&self, product: Product) -> f64 {
        let data_type = self.shape.right.values.data_type;
        match product {
            Product::Float => self.unpacking(data_type),
            _ => f64::from(product == Product::WordPairs && data_type == DataType::S8),
        }
    }

    /// Whether all tiles of `width` columns lie alike in the right factor, each vector in one piece.
    fn tiles_alike(&self, width: usize) -> bool {
        let (block, columns) = (self.shape.right.values.axes[COLUMNS].block, self.shape.sizes[COLUMNS]);
        let repeats = width >= columns || width.is_multiple_of(block) || block.is_multiple_of(width);
        block == 1 || columns <= block || block.is_multiple_of(self.target.isa.lanes()) && repeats
    }

    fn tiled(&mut self, product: Product) {
        let (isa, shape, pack) = (self.target.isa, self.shape, product.pack());
        let ([rows, columns, depth], right) = (shape.sizes, &shape.right.values);
        let (steps, (left_is_direct, left_staging)) = (depth.div_ceil(pack) as f64, self.left(product));
        let can_stage = shape.right.depth_levels(pack, depth).is_some();
        let is_crowded = shape.streams[0].bytes_along(COLUMNS, 1).is_multiple_of(1024);
        for vectors in 1..=columns.div_ceil(isa.lanes()).min(8) {
            let (width, most_rows) = (columns.min(vectors * isa.lanes()), product.most_rows(isa, vectors));
            let (panels, tiles) = (columns.div_ceil(width) as f64, rows.div_ceil(most_rows) as f64);
            // Rows that adjoin are written four at a time. Columns a power of two apart push each other out of the cache.
            let stores = if shape.rows_adjoin() { 1.5 * most_rows.div_ceil(4) as f64 / most_rows as f64 } else { 1.0 };
            let crowding = if is_crowded { vectors as f64 } else { 1.0 };
            let finish = self.finish(1.3 * stores * crowding * columns.min(isa.lanes()) as f64);
            // Panels that do not halve the columns share out badly.
            let unevenness = if panels < 2.0 || columns.is_multiple_of(2 * width) { 1.0 } else { 1.0 + 0.1 / panels };
            let multiply = |unpacking: f64| {
                let panel = |width: usize| {
                    let vectors = width.div_ceil(isa.lanes());
                    let tile = |(height, count): (usize, usize)| {
                        let issue = self.issuing(product, [height, vectors], unpacking);
                        let step =
                            product.step_cycles(height, vectors).max(issue) + (0.05 + 0.1 * unpacking) * vectors as f64;
                        count as f64 * (steps * step + TILE_CYCLES + (height * vectors) as f64 * finish)
                    };
                    CALL_CYCLES + Tiles::heights(rows, most_rows).map(tile).iter().sum::<f64>()
                };
                let rest = if columns.is_multiple_of(width) { 0.0 } else { panel(columns % width) };
                unevenness * ((columns / width) as f64 * panel(width) + rest)
            };
            let left_penalty = panels * tiles * steps * self.stride_penalty(shape.left.values.bytes_along(DEPTH, pack));
            let direct = left_is_direct.then_some((false, left_penalty));
            let lefts = direct.into_iter().chain(left_staging.map(|cycles| (true, cycles)));
            let Some((stages_left, left_cycles)) = lefts.min_by(|a, b| a.1.total_cmp(&b.1)) else { return };
            let method = |stages_right, cycles, right_cycles| {
                let (engine, cycles) = (Engine::Tiled { stages_right }, [cycles, left_cycles, right_cycles]);
                Method { engine, product, tile: [most_rows, width], stages_left, cycles }
            };
            let in_place = self.has_vectors(product, width).then(|| {
                let penalty = self.stride_penalty(right.bytes_along(DEPTH, pack)) * isa.lanes() as f64 / 8.0;
                method(false, multiply(self.widening(product)) + tiles * steps * panels * vectors as f64 * penalty, 0.0)
            });
            let block = right.axes[COLUMNS].block;
            let staged = (can_stage && (block == 1 || width == block.min(columns)))
                .then(|| method(true, multiply(0.0), self.staging(&shape.right, COLUMNS, product)));
            in_place.into_iter().chain(staged).for_each(|method| self.consider(method));
        }
    }

    /// The depth of a cell and whether tiles go depth first, if the thin kernel can read the right factor so.
    fn cell(&self, order: Order, product: Product) -> Option<(usize, bool)> {
        let (right, depth) = (&self.shape.right, self.shape.sizes[DEPTH]);
        let (data_type, [_, columns, along]) = (right.values.data_type, right.values.axes);
        let (unit, is_adjacent) = (order.unit(data_type), along == Axis::ADJACENT && columns.block == 1);
        let fits = match order {
            Order::Across => along.block == 1 && columns.offset(1) == 1,
            Order::Words => data_type.bits() <= 8 && along.block == unit,
            Order::Transposed => data_type.bits() <= 8 && is_adjacent && depth.is_multiple_of(unit),
            Order::Along => {
                let left = &self.shape.left;
                let needs_no_help = match product {
                    Product::Float => true,
                    Product::ByteQuads => left.values.data_type == DataType::U8 && !left.is_quantized(),
                    _ => !right.is_quantized(),
                };
                is_adjacent && self.loads_right(product) && needs_no_help && depth.is_multiple_of(product.pack())
            }
        };
        let mut groups =
            right.arrays().map(|array| array.axes[DEPTH]).filter(|&axis| axis != Axis::FIXED).map(|axis| axis.block);
        let longest = if self.shape.is_integer && product == Product::Float { EXACT_DEPTH } else { usize::MAX };
        let is_row_major = order == Order::Across && columns.block == 1 && self.shape.sizes[COLUMNS] > 64;
        // So much of the depth of the rows stays in the first cache while the columns pass.
        let step_bytes = product.left_type().bytes(self.shape.sizes[ROWS].min(MAX_ROWS));
        let lasting = even_size(depth, self.target.l1_bytes / 2 / step_bytes, 2 * LINE_BYTES);
        match groups.next() {
            _ if !fits => None,
            Some(group) => {
                let is_cell = groups.all(|other| other == group) && group.is_multiple_of(unit) && group <= longest;
                is_cell.then_some((group, !is_row_major))
            }
            None if is_row_major => Some((STREAMS, false)),
            None if order == Order::Along && lasting < depth.min(longest) => Some((lasting, false)),
            None => Some((depth.min(longest), true)),
        }
    }

    fn thin(&mut self, order: Order, product: Product) {
        let Some((cell, depth_first)) = self.cell(order, product) else { return };
        let (isa, shape) = (self.target.isa, self.shape);
        let ([rows, columns, depth], right, lanes) = (shape.sizes, &shape.right, self.target.isa.lanes());
        let (data_type, (left_is_direct, left_staging)) = (right.values.data_type, self.left(product));
        let stages_left = !left_is_direct || shape.left.values.axes[DEPTH] != Axis::ADJACENT;
        let Some(left_cycles) = (if stages_left { left_staging } else { Some(0.0) }) else { return };
        let is_costly = right.tensors().any(|matrix| is_costly(isa, matrix.data_type));
        let unpacking = right.zero_points.iter().count() as f64
            + match order {
                Order::Words | Order::Transposed if data_type.bits() == 4 && lanes == 16 => 2.0,
                Order::Words if !is_costly => 3.0,
                Order::Transposed if !is_costly => 3.0 + 5.0 / order.unit(data_type) as f64,
                _ => self.widening(product),
            };
        for height in (1..=rows.min(MAX_ROWS)).rev().filter(|&height| rows.div_ceil(rows.div_ceil(height)) == height) {
            let width = order.most_columns(isa, product, height, is_costly).min(columns);
            if width == 0 || !self.tiles_alike(width) {
                continue;
            }
            let (vectors, steps, flush) = match order {
                Order::Along => (width, depth.div_ceil(cell) * cell.div_ceil(lanes * product.pack()), 2),
                _ => (width.div_ceil(lanes), depth, 1),
            };
            let (sums, loads, flush) =
                ((height * vectors) as f64, (height + vectors) as f64, (flush + right.arrays().count()) as f64);
            let issue = self.issuing(product, [height, vectors], unpacking);
            let step = (sums.max(loads) / 2.0).max(issue).max(sums.min(4.0) * 0.8) + 0.08 * loads;
            // Rows that outgrow the first cache come from the second for every tile.
            let walked = if depth_first { depth } else { cell };
            let is_far = height * product.left_type().bytes(walked) > self.target.l1_bytes * 2 / 3 && columns > width;
            let step = if is_far && order == Order::Along { step.max(1.6 * loads) } else { step };
            let tile = steps as f64 * step + depth.div_ceil(cell) as f64 * (4.0 + sums * flush);
            let finish =
                (height * columns.div_ceil(lanes)) as f64 * (1.0 + self.finish(0.5 * columns.min(lanes) as f64));
            let strips = rows.div_ceil(height) as f64;
            let strip = columns.div_ceil(width) as f64 * tile + 3.0 * CALL_CYCLES + finish;
            // Later strips find a row-major matrix no nearer than the first did.
            let cycles = strip
                + (strips - 1.0) * if depth_first { strip } else { strip.max(1.5 * self.fetching(right, COLUMNS)) };
            // Only the right factor is read in a way that suits a large matrix.
            let cycles = cycles * if rows > columns { 1.5 } else { 1.0 };
            self.consider(Method {
                engine: Engine::Thin { order, cell, depth_first },
                product,
                tile: [height, width],
                stages_left,
                cycles: [cycles, left_cycles, 0.0],
            });
        }
    }
}
