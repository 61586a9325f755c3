//! A block of a product on the batch-reduce GEMM.

use std::ops::Range;

use super::blocking::pieces;
use super::execution::{Block, Kernels, Schedule};
use super::method::Engine;
use super::shape::{Axis, COLUMNS, DEPTH, Matrix, ROWS};
use super::staging::{Cut, Stager};
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::gemm::{Call, Gemm, Product, Stream, Tiles, Walk, unrolled};
use crate::memory::DataType;

pub struct TiledKernels {
    /// For each height: its table, and a kernel for each width.
    tiles: Vec<Option<(Tiles, Vec<Kernel>)>>,
    /// The right factor as the kernels see it.
    right: Matrix,
    /// For each width, if the right factor is staged: for whole steps, and for a last one that is not.
    stagers: Vec<(Stager, Option<Stager>)>,
    /// For each width, a kernel that sums the columns, if the left factor is shifted.
    column_sums: Option<(Tiles, Vec<Kernel>)>,
}

/// A thread's block of the right factor: a panel after another, each a step after another.
fn staged_right(schedule: &Schedule) -> Matrix {
    let (product, width) = (schedule.method.product, schedule.method.tile[COLUMNS]);
    let (pack, data_type) =
        (product.pack(), if product == Product::ByteQuads { DataType::S8 } else { product.left_type() });
    let padded = width.next_multiple_of(schedule.isa.lanes());
    let axes = [
        Axis::FIXED,
        Axis {
            block: width.max(2),
            inner: pack,
            outer: padded * schedule.blocking.block[DEPTH].next_multiple_of(pack),
        },
        Axis::blocked(pack, 1, padded * pack),
    ];
    Matrix { slot: schedule.right, data_type, axes, ..schedule.shape.right.values.clone() }
}

/// The whole steps in so much of the depth. Staged rows are padded to whole steps.
fn steps(Schedule { method, .. }: &Schedule, depth: usize) -> usize {
    if method.stages_left { depth.div_ceil(method.product.pack()) } else { depth / method.product.pack() }
}

impl Kernels for TiledKernels {
    fn new(schedule: &Schedule) -> Result<Self> {
        let Schedule { isa, shape, method, blocking, left, .. } = schedule;
        let (pack, depth) = (method.product.pack(), shape.sizes[DEPTH]);
        let stages_right = method.engine == Engine::Tiled { stages_right: true };
        let right = if stages_right { staged_right(schedule) } else { shape.right.values.clone() };
        // Streams with one stride from row to row share a map.
        let mut row_steps = vec![left.bytes_along(ROWS, 1) as isize, shape.streams[0].axes[ROWS].outer as isize];
        let mut row_map = |(index, stream): (usize, &Matrix)| {
            let step = stream.axes[ROWS].outer as isize;
            (index == 0 || step != 0).then(|| {
                if !row_steps[1..].contains(&step) {
                    row_steps.push(step);
                }
                1 + row_steps[1..].iter().take_while(|&&known| known != step).count()
            })
        };
        let row_maps: Vec<Option<usize>> = shape.streams.iter().enumerate().map(&mut row_map).collect();
        let batched = || [left, &right].into_iter().chain(&shape.streams);
        let batch_step = |matrix: &Matrix| matrix.data_type.bytes(matrix.batch[matrix.batch.len() - 1]);
        let gemm = |rows: usize, columns: usize| {
            let stream = |(matrix, &row_map): (&Matrix, _)| {
                let columns = (0..columns).map(|column| matrix.axes[COLUMNS].offset(column)).collect();
                Stream { data_type: matrix.data_type, row_map, columns }
            };
            let unroll = unrolled(steps(schedule, blocking.block[DEPTH]));
            Gemm {
                product: method.product,
                rows,
                columns,
                block: unroll,
                left: Walk::even(left.bytes_along(DEPTH, pack), unroll),
                right: Walk::even(right.bytes_along(DEPTH, pack), unroll),
                right_type: right.data_type,
                right_vectors: (0..columns)
                    .step_by(isa.lanes())
                    .map(|column| right.bytes_along(COLUMNS, column))
                    .collect(),
                right_is_padded: !stages_right && right.axes[COLUMNS].block.is_multiple_of(isa.lanes()),
                has_tail: [depth, blocking.block[DEPTH]]
                    .iter()
                    .any(|&depth| !steps(schedule, depth).is_multiple_of(unroll)),
                shortfall: if method.stages_left {
                    0
                } else {
                    left.data_type.bytes(depth.next_multiple_of(pack) - depth)
                },
                has_partials: blocking.has_partials(shape) || method.compensates(&shape.left),
                fetches_output: shape.sizes[DEPTH] >= 64 && shape.streams[0].axes[COLUMNS] == Axis::ADJACENT,
                rows_adjoin: shape.rows_adjoin(),
                epilogue: shape.epilogue.clone(),
                streams: shape.streams.iter().zip(&row_maps).map(stream).collect(),
                batch_steps: batched().filter(|_| blocking.matrices > 1).map(batch_step).collect(),
                ..Gemm::default()
            }
        };
        let kernels = |rows: usize, describe: &dyn Fn(usize) -> Gemm| {
            let kernels = schedule.each_width(|columns| Kernel::new(*isa, &describe(columns)))?;
            Ok((Tiles::line(rows, &row_steps, rows).remove(0), kernels))
        };
        let of_ones =
            |columns| Gemm { left: Walk::default(), has_tail: true, fetches_output: false, ..gemm(1, columns) };
        let stager = |width: usize| {
            let stager = |levels| {
                let cuts = [Cut { axis: COLUMNS, levels: vec![1, width] }, Cut { axis: DEPTH, levels }];
                Stager::new(*isa, &shape.right, &shape.right.epilogue(), &right, cuts)
            };
            let levels = shape.right.depth_levels(pack, depth).expect("the method was chosen for this");
            Ok((stager(levels)?, (!depth.is_multiple_of(pack)).then(|| stager(vec![1])).transpose()?))
        };
        Ok(Self {
            tiles: schedule.each_height(|rows| kernels(rows, &|columns| gemm(rows, columns)))?,
            stagers: if stages_right { schedule.each_width(stager)? } else { Vec::new() },
            column_sums: method.compensates(&shape.left).then(|| kernels(1, &of_ones)).transpose()?,
            right,
        })
    }

    unsafe fn run(&self, schedule: &Schedule, block: &Block) {
        let Schedule { shape, blocking, method, .. } = schedule;
        let width = method.tile[COLUMNS];
        let mut call = Call::default();
        call.batch = block.matrices;
        let is_staged = block.repeats_panels && !blocking.has_partials(shape);
        for depth in pieces(0..shape.sizes[DEPTH], blocking.block[DEPTH]) {
            (call.depth, call.resume) =
                (steps(schedule, depth.len()), usize::from(depth.start > 0 || self.column_sums.is_some()));
            call.suspend = usize::from(depth.end < shape.sizes[DEPTH]);
            for strip in pieces(block.tiles.clone(), blocking.strip) {
                for (kind, panels) in schedule.by_width(&block.panels) {
                    let is_first = strip.start == block.tiles.start;
                    if !self.stagers.is_empty() && is_first && !is_staged {
                        // SAFETY: the caller's contract.
                        unsafe { self.stage(schedule, block, kind, &panels, &depth) };
                    }
                    for panel in panels {
                        call.right = self.right_at(block, panel, width, &depth);
                        // SAFETY: the caller's contract.
                        unsafe { self.panel(schedule, block, &mut call, [kind, panel, depth.start], &strip) };
                    }
                }
            }
        }
    }
}

impl TiledKernels {
    #[inline]
    fn right_at(&self, block: &Block, panel: usize, width: usize, depth: &Range<usize>) -> *mut u8 {
        if self.stagers.is_empty() {
            return self.right.address(block.run, block.batch, [0, panel * width, depth.start]);
        }
        let bytes = self.right.data_type.bytes((panel - block.panels.start) * self.right.axes[COLUMNS].outer);
        block.run.part(self.right.slot, block.part).wrapping_add(bytes)
    }

    /// Stages panels of one width.
    ///
    /// # Safety
    /// As for [`Kernels::run`].
    unsafe fn stage(
        &self,
        schedule: &Schedule,
        block: &Block,
        kind: usize,
        panels: &Range<usize>,
        depth: &Range<usize>,
    ) {
        let (width, pack, (whole, ragged)) =
            (schedule.method.tile[COLUMNS], schedule.method.product.pack(), &self.stagers[kind]);
        let (columns, rest) = (panels.len() * schedule.widths()[kind], depth.len() % pack);
        let last_step = self.right.bytes_along(DEPTH, depth.len() - rest);
        let at = |panel: usize| self.right_at(block, panel, width, depth);
        // SAFETY: the block is in the factor, and this part's region has room for it in whole steps.
        unsafe {
            let stage = |stager: &Stager, depth: Range<usize>, to| {
                stager.run(
                    block.run,
                    block.batch,
                    [0, panels.start * width, depth.start],
                    [0, columns, depth.len()],
                    to,
                );
            };
            stage(whole, depth.start..depth.end - rest, at(panels.start));
            if let Some(ragged) = ragged.as_ref().filter(|_| rest > 0) {
                panels
                    .clone()
                    .for_each(|panel| at(panel).add(last_step).write_bytes(0, self.right.bytes_along(DEPTH, pack)));
                stage(ragged, depth.end - rest..depth.end, at(panels.start).add(last_step));
            }
        }
    }

    /// Multiplies a strip by the panel at `call.right`.
    ///
    /// # Safety
    /// As for [`Kernels::run`].
    #[inline]
    unsafe fn panel(
        &self,
        schedule: &Schedule,
        block: &Block,
        call: &mut Call,
        [kind, panel, depth]: [usize; 3],
        strip: &Range<usize>,
    ) {
        let Schedule { isa, shape, blocking, method, .. } = schedule;
        let width = method.tile[COLUMNS];
        let row_bytes = 4 * width.next_multiple_of(isa.lanes());
        let sums = block
            .run
            .part(schedule.sums, block.part)
            .wrapping_add((panel - block.panels.start) * blocking.block_rows() * row_bytes);
        if self.column_sums.is_some() && strip.start == block.tiles.start {
            call.partials = sums;
            // SAFETY: the panel's partial sums have room for the block's rows, and so for a strip's.
            unsafe { self.compensate(schedule, block, call, kind) };
        }
        for (height, tiles) in blocking.by_height(strip) {
            let (Some((table, kernels)), row) = (&self.tiles[height], blocking.row(tiles.start)) else { continue };
            call.left = schedule.left_at(block, tiles.start, depth);
            let rows_before = if self.column_sums.is_some() { 0 } else { row - blocking.row(block.tiles.start) };
            call.partials = sums.wrapping_add(rows_before * row_bytes);
            for (pointer, stream) in call.streams.iter_mut().zip(&shape.streams) {
                *pointer = stream.address(block.run, block.batch, [row, panel * width, 0]);
            }
            // SAFETY: the tiles lie within the tensors, which were checked against the plan.
            unsafe { call.run_line(&kernels[kind], table, tiles.len(), &[]) };
        }
    }

    /// Fills a strip's rows of `call.partials` with what undoes the shift of the left factor.
    ///
    /// # Safety
    /// As for [`Kernels::run`], and `call.partials` has room for a strip.
    unsafe fn compensate(&self, schedule: &Schedule, block: &Block, call: &mut Call, kind: usize) {
        static ONES: [u8; 4] = [1; 4];
        let Some((table, kernels)) = &self.column_sums else { return };
        let (left, blocking) = (&schedule.shape.left, &schedule.blocking);
        let (columns, lanes) = (schedule.widths()[kind], schedule.isa.lanes());
        let padded = columns.next_multiple_of(columns.next_power_of_two().clamp(4, lanes));
        let depth = std::mem::replace(&mut call.depth, schedule.shape.sizes[DEPTH].div_ceil(ONES.len()));
        (call.left, call.resume, call.suspend) = (ONES.as_ptr(), 0, 1);
        // SAFETY: the caller's contract, and the zero point is a checked tensor of its type.
        unsafe {
            call.run(&kernels[kind], table);
            let zero_point = left.zero_points.as_ref().map_or(0, |array| {
                let address = array.address(block.run, block.batch, [0; 3]);
                match array.data_type {
                    DataType::S8 => address.cast::<i8>().read().into(),
                    DataType::U8 => address.read().into(),
                    _ => address.cast::<i32>().read_unaligned(),
                }
            });
            let shift = zero_point.wrapping_add(if left.values.data_type == DataType::S8 { 128 } else { 0 });
            let first = std::slice::from_raw_parts_mut(call.partials.cast::<i32>(), padded);
            first.iter_mut().for_each(|sum| *sum = sum.wrapping_mul(shift).wrapping_neg());
            for row in 1..blocking.row(blocking.strip.min(blocking.block[ROWS])) {
                call.partials.copy_to_nonoverlapping(call.partials.add(4 * row * padded), 4 * padded);
            }
        }
        (call.depth, call.resume, call.suspend) = (depth, 1, 0);
    }
}
