//! A block of a product on the kernel for a few rows, followed by a map for the epilogue.

use arrayvec::ArrayVec;

use super::execution::{Block, Kernels, Schedule};
use super::method::Engine;
use super::shape::{COLUMNS, DEPTH, Matrix, ROWS};
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::gemm::MAX_STREAMS;
use crate::kernel::gemm::thin::{self, Array, Order, Thin};
use crate::kernel::map::{Loop, Map, SOURCE};
use crate::memory::DataType;

pub struct ThinKernels {
    /// For each height: a kernel for each width, and the epilogue.
    tiles: Vec<Option<(Vec<Kernel>, Map)>>,
    /// Bytes between rows of totals.
    pitch: usize,
    /// The most panels that lie evenly in the right factor, and so can share a call.
    run: usize,
}

impl Kernels for ThinKernels {
    fn new(schedule: &Schedule) -> Result<Self> {
        let Schedule { isa, shape, method, blocking, left, .. } = schedule;
        let Engine::Thin { order, cell, depth_first } = method.engine else {
            unreachable!("the schedule picks its kernels")
        };
        let (right, width) = (&shape.right.values, method.tile[COLUMNS]);
        // A tile that runs along the depth writes four totals, however few it has.
        let pitch = 4
            * (blocking.block[COLUMNS] * width + usize::from(order == Order::Along) * (4 - width.min(4)))
                .next_multiple_of(isa.lanes());
        let array = |matrix: &Matrix| Array {
            data_type: matrix.data_type,
            strides: [COLUMNS, DEPTH].map(|axis| matrix.axes[axis].outer),
        };
        let thin = |rows: usize, columns: usize| Thin {
            order,
            product: method.product,
            rows,
            left_pitch: left.bytes_along(ROWS, 1),
            right_type: right.data_type,
            columns: (0..columns).map(|column| right.bytes_along(COLUMNS, column)).collect(),
            right_steps: [right.bytes_along(COLUMNS, width), right.bytes_along(DEPTH, order.unit(right.data_type))],
            depth: shape.sizes[DEPTH],
            cell,
            depth_first,
            ahead: match (order, depth_first) {
                // More rows than this take longer to multiply than the weights take to arrive.
                (Order::Across, false) if rows <= 2 => right.bytes_along(DEPTH, cell.min(8)),
                (Order::Across | Order::Words, true) if rows <= 2 && right.axes[COLUMNS].block > 1 => 1024,
                // A cell of a column is too short a run for the processor's own prefetching to reach memory in time.
                (Order::Along, false) if blocking.is_in_memory => right.bytes_along(COLUMNS, width),
                _ => 0,
            },
            scales: shape.right.scales.as_ref().map(array),
            zero_points: shape.right.zero_points.as_ref().map(array),
            has_integer_totals: shape.is_integer,
            totals_pitch: pitch,
        };
        let mut types: Vec<DataType> = shape.streams.iter().map(|stream| stream.data_type).collect();
        types.insert(SOURCE, if shape.is_integer { DataType::S32 } else { DataType::F32 });
        let along = |axis: usize, extent: Option<usize>, totals: usize| {
            let mut strides: Vec<isize> = shape.streams.iter().map(|stream| stream.axes[axis].outer as isize).collect();
            strides.insert(SOURCE, totals as isize);
            Loop { extent, strides }
        };
        let tiles = schedule.each_height(|rows| {
            let finish = Map::new(
                *isa,
                &types,
                &[along(ROWS, Some(rows), pitch / 4), along(COLUMNS, None, 1)],
                &shape.epilogue,
            )?;
            Ok((schedule.each_width(|columns| Kernel::new(*isa, &thin(rows, columns)))?, finish))
        })?;
        Ok(Self { tiles, pitch, run: if right.axes[COLUMNS].block > width { 1 } else { blocking.panels } })
    }

    unsafe fn run(&self, schedule: &Schedule, block: &Block) {
        let Schedule { shape, blocking, method, .. } = schedule;
        let (width, totals) = (method.tile[COLUMNS], block.run.part(schedule.sums, block.part));
        let columns = block.panels.start * width..shape.sizes[COLUMNS].min(block.panels.end * width);
        let at = |matrix: &Matrix, row, column| matrix.address(block.run, block.batch, [row, column, 0]) as usize;
        for (height, tiles) in blocking.by_height(&block.tiles) {
            let Some((kernels, finish)) = &self.tiles[height] else { continue };
            for tile in tiles {
                // SAFETY: this part's region holds a tile's rows of totals.
                unsafe { totals.write_bytes(0, blocking.heights[height].0 * self.pitch) };
                for (kind, panels) in schedule.by_width(&block.panels) {
                    for panels in super::blocking::pieces(panels, self.run) {
                        let (column, mut arguments) = (panels.start * width, [0; 6]);
                        arguments[thin::LEFT] = schedule.left_at(block, tile, 0) as usize;
                        arguments[thin::RIGHT] = at(&shape.right.values, 0, column);
                        arguments[thin::SCALES] = shape.right.scales.as_ref().map_or(0, |array| at(array, 0, column));
                        arguments[thin::ZERO_POINTS] =
                            shape.right.zero_points.as_ref().map_or(0, |array| at(array, 0, column));
                        arguments[thin::TOTALS] = totals as usize + 4 * (column - columns.start);
                        arguments[thin::TILES] = panels.len();
                        // SAFETY: the panels lie within the tensors, which were checked against the plan.
                        unsafe { kernels[kind].run(&arguments) };
                    }
                }
                let streams = shape.streams.iter().map(|stream| at(stream, blocking.row(tile), columns.start));
                let mut tensors: ArrayVec<usize, { MAX_STREAMS + 1 }> = streams.collect();
                tensors.insert(SOURCE, totals as usize);
                // SAFETY: as above, and the caller's contract.
                unsafe { finish.run(&tensors, &[columns.len()]) };
            }
        }
    }
}
