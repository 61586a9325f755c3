//! The loops of a product over threads, matrices and blocks of rows.

use std::ops::Range;

use super::blocking::{Blocking, pieces};
use super::method::{Engine, Method};
use super::shape::{Axis, COLUMNS, DEPTH, Factor, Matrix, ROWS, Shape};
use super::staging::{Cut, Stager};
use super::thin::ThinKernels;
use super::tiled::TiledKernels;
use crate::error::Result;
use crate::kernel::epilogue::{Epilogue, Step};
use crate::kernel::gemm::Product;
use crate::memory::{DataType, Eltwise, EltwiseAlgorithm};
use crate::primitive::{Execution, Operation, Plan, Planner, Slot};
use crate::runtime::{Isa, odd_lines, parallel, share};

#[derive(Clone)]
pub struct Schedule {
    pub isa: Isa,
    pub shape: Shape,
    pub method: Method,
    pub blocking: Blocking,
    /// The left factor as the kernels see it: each thread's block of staged rows, or the tensor itself.
    pub left: Matrix,
    /// Each thread's staged block of the right factor.
    pub right: Slot,
    /// Each thread's partial sums or totals.
    pub sums: Slot,
}

/// What one thread has in hand.
pub struct Block<'a> {
    pub run: &'a Execution<'a>,
    pub part: usize,
    pub batch: &'a [usize],
    /// How many matrices, from `batch` on.
    pub matrices: usize,
    pub tiles: Range<usize>,
    pub panels: Range<usize>,
    /// The first of the block's rows in [`Schedule::left`].
    pub left: *const u8,
    /// Whether the thread's last block had these panels of this matrix.
    pub repeats_panels: bool,
}

pub trait Kernels: Send + Sync + Sized + 'static {
    fn new(schedule: &Schedule) -> Result<Self>;

    /// # Safety
    /// The block is part of an execution of `schedule`, and no other thread has it.
    unsafe fn run(&self, schedule: &Schedule, block: &Block);
}

struct Multiplication<K> {
    schedule: Schedule,
    stager: Option<Stager>,
    kernels: K,
}

impl Schedule {
    pub fn new(planner: &mut Planner, shape: Shape, method: Method) -> Self {
        let blocking = Blocking::new(planner.target, &shape, &method);
        let (isa, parts, pack) =
            (planner.target.isa, blocking.parts[ROWS] * blocking.parts[COLUMNS], method.product.pack());
        planner.implementation(if matches!(method.engine, Engine::Thin { .. }) { "gemv" } else { "gemm" });
        let mut left = shape.left.values.clone();
        if method.stages_left {
            let pitch = odd_lines(4 * shape.sizes[DEPTH].div_ceil(pack));
            let axes = [Axis::even(pitch / 4 * pack), Axis::FIXED, Axis::ADJACENT];
            let slot = planner.scratch_each(parts, blocking.block_rows() * pitch);
            left = Matrix { slot, data_type: method.product.left_type(), axes, ..left };
        }
        let columns = blocking.block[COLUMNS] * method.tile[COLUMNS].next_multiple_of(isa.lanes());
        let (right_steps, rows_of_sums) = match method.engine {
            Engine::Thin { .. } => (0, method.tile[ROWS] + 1),
            Engine::Tiled { stages_right } => {
                let has_sums = blocking.has_partials(&shape) || method.compensates(&shape.left);
                (
                    usize::from(stages_right) * blocking.block[DEPTH].div_ceil(pack),
                    usize::from(has_sums) * blocking.block_rows(),
                )
            }
        };
        let [right, sums] = [right_steps, rows_of_sums].map(|count| planner.scratch_each(parts, 4 * count * columns));
        Self { isa, shape, method, blocking, left, right, sums }
    }

    /// The columns of a whole panel, and those left over after the last.
    pub fn widths(&self) -> [usize; 2] {
        let width = self.method.tile[COLUMNS];
        [width, self.shape.sizes[COLUMNS] % width]
    }

    /// Cuts panels where their width changes, and gives each piece with the index of its width.
    #[inline]
    pub fn by_width(&self, panels: &Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> + use<> {
        let is_ragged = panels.end * self.method.tile[COLUMNS] > self.shape.sizes[COLUMNS];
        let middle = panels.end - usize::from(is_ragged);
        [panels.start..middle, middle..panels.end].into_iter().enumerate().filter(|(_, panels)| !panels.is_empty())
    }

    /// Something for each height of tile that there is.
    pub fn each_height<T>(&self, make: impl Fn(usize) -> Result<T>) -> Result<Vec<Option<T>>> {
        self.blocking.heights.iter().map(|&(rows, count)| (count > 0).then(|| make(rows)).transpose()).collect()
    }

    /// Something for each of the [`Self::widths`] that there is.
    pub fn each_width<T>(&self, make: impl FnMut(usize) -> Result<T>) -> Result<Vec<T>> {
        self.widths().into_iter().filter(|&width| width > 0).map(make).collect()
    }

    /// The left factor at the first row of `tile`.
    #[inline]
    pub fn left_at(&self, block: &Block, tile: usize, depth: usize) -> *const u8 {
        let row = self.blocking.row(tile) - self.blocking.row(block.tiles.start);
        block.left.wrapping_add(self.left.bytes_to([row, 0, depth]))
    }

    fn left_stager(&self) -> Result<Stager> {
        let (mut factor, mut epilogue) = (self.shape.left.clone(), self.shape.left.epilogue());
        if self.method.product == Product::ByteQuads {
            let shift = Step::Eltwise(Eltwise::new(EltwiseAlgorithm::Linear, 1.0, 128.0));
            epilogue = Epilogue(if factor.values.data_type == DataType::S8 { vec![shift] } else { Vec::new() });
            factor = Factor::of(factor.values);
        }
        let levels = factor.depth_levels(1, self.shape.sizes[DEPTH]).expect("the method was chosen for this");
        Stager::new(
            self.isa,
            &factor,
            &epilogue,
            &self.left,
            [Cut { axis: ROWS, levels: vec![1] }, Cut { axis: DEPTH, levels }],
        )
    }

    fn with_kernels<K: Kernels>(&self) -> Result<Box<dyn Operation>> {
        let stager = self.method.stages_left.then(|| self.left_stager()).transpose()?;
        Ok(Box::new(Multiplication { schedule: self.clone(), stager, kernels: K::new(self)? }))
    }
}

impl Plan for Schedule {
    fn build(&self) -> Result<Box<dyn Operation>> {
        match self.method.engine {
            Engine::Tiled { .. } => self.with_kernels::<TiledKernels>(),
            Engine::Thin { .. } => self.with_kernels::<ThinKernels>(),
        }
    }
}

impl<K: Kernels> Multiplication<K> {
    /// The first of these tiles' rows, which are staged if they need to be.
    #[inline]
    fn left(&self, run: &Execution, part: usize, batch: &[usize], tiles: &Range<usize>) -> *const u8 {
        let Schedule { shape, blocking, left, method, .. } = &self.schedule;
        let (first, depth) = (blocking.row(tiles.start), shape.sizes[DEPTH]);
        let Some(stager) = &self.stager else { return left.address(run, batch, [first, 0, 0]) };
        let (staged, rows) = (run.part(left.slot, part), blocking.row(tiles.end) - first);
        // SAFETY: this part's region has room for a block of rows, each a whole number of steps long.
        unsafe {
            for row in (0..rows).take_while(|_| !depth.is_multiple_of(method.product.pack())) {
                staged.add(left.bytes_to([row, 0, depth]) / 4 * 4).write_bytes(0, 4);
            }
            stager.run(run, batch, [first, 0, 0], [rows, 0, depth], staged);
        }
        staged
    }
}

impl<K: Kernels> Operation for Multiplication<K> {
    fn execute(&self, run: &Execution) -> Result<()> {
        let Schedule { shape, blocking, .. } = &self.schedule;
        let [down, across] = blocking.parts;
        parallel(down * across, |part| {
            let mut items = share(shape.batches() * blocking.tiles, down, part / across);
            let own_panels = share(blocking.panels, across, part % across);
            let (mut batch, mut first) =
                (shape.batch_position(items.start / blocking.tiles), items.start % blocking.tiles);
            let mut repeats_panels = false;
            while !items.is_empty() {
                let tiles = first..blocking.tiles.min(first + items.len().min(blocking.block[ROWS]));
                let matrices = match batch.last().zip(shape.batch.last()) {
                    Some((index, extent)) if blocking.matrices > 1 && first == 0 => {
                        (items.len() / blocking.tiles).clamp(1, blocking.matrices.min(extent - index))
                    }
                    _ => 1,
                };
                let left = self.left(run, part, &batch, &tiles);
                for panels in pieces(own_panels.clone(), blocking.block[COLUMNS]) {
                    let block = Block {
                        run,
                        part,
                        batch: &batch,
                        matrices,
                        tiles: tiles.clone(),
                        panels,
                        left,
                        repeats_panels,
                    };
                    // SAFETY: the parts' tiles and panels do not overlap.
                    unsafe { self.kernels.run(&self.schedule, &block) };
                }
                (items.start, first) = (items.start + tiles.len() * matrices, tiles.end);
                repeats_panels = first < blocking.tiles && own_panels.len() <= blocking.block[COLUMNS];
                if first == blocking.tiles {
                    shape.advance(&mut batch, matrices);
                    first = 0;
                }
            }
        });
        Ok(())
    }
}
