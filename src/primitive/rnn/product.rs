//! A group's rows times a member's blocks of weights.

use std::ops::Range;

use super::Stack;
use super::buffers::{CHANNEL, Copies, GATE, Place, ROW, STEP, Stream};
use super::grid::{Grid, share_sizes};
use crate::error::Result;
use crate::jit::{self, Kernel};
use crate::kernel::cell::BLOCK_VECTORS;
use crate::kernel::epilogue::{Epilogue, Step};
use crate::kernel::gemm::{self, Call, Gemm, Product, RowRun, Tap, Tiles, Walk};
use crate::memory::{Argument, BinaryAlgorithm, DataType, MemoryDesc};
use crate::primitive::fusion::Tensor;
use crate::primitive::{Execution, Planner};
use crate::runtime::{Isa, bandwidth, share};

/// The axes of weights, after the layer and the direction.
const FROM: usize = 2;
const WEIGHT_GATE: usize = 3;
const TO: usize = 4;
/// Steps of the depth in the kernel's loop.
const UNROLL: usize = 4;
/// The most rows for which reading weights where they lie beats repacking them.
const FEW_ROWS: usize = 4;

/// Weights of five axes, as one direction of the propagation multiplies by them.
#[derive(Clone, Default)]
pub struct Weights {
    pub tensor: Tensor,
    pub product: Product,
    /// Gradients pass through them, from all the gates to one result.
    pub is_transposed: bool,
}

impl Weights {
    /// The axes of the depth and of the result's channels.
    fn axes(&self) -> [usize; 2] {
        if self.is_transposed { [TO, FROM] } else { [FROM, TO] }
    }

    /// Bytes to an index along an axis.
    fn bytes(&self, axis: usize, index: usize) -> usize {
        self.tensor.desc.data_type().bytes(self.tensor.desc.offset_along(axis, index))
    }
}

impl Stack {
    /// What `any` stands for in weights, with or without an axis of gates: a panel for each block of the result.
    pub(super) fn panels(&self, desc: &MemoryDesc, is_transposed: bool) -> Result<MemoryDesc> {
        let (to, pack) = (desc.rank() - 1, if is_transposed { 1 } else { self.product.pack() });
        let (order, blocks): (Vec<usize>, _) = match is_transposed {
            true => ((0..=to).collect(), [(FROM, self.block), (to, pack)]),
            false => ((0..=to).filter(|&axis| axis != FROM).chain([FROM]).collect(), [(to, self.block), (FROM, pack)]),
        };
        MemoryDesc::with_order(desc.dims(), desc.data_type(), &order, &blocks[..1 + usize::from(pack > 1)])
    }

    /// An argument's weights, or a copy of them in panels.
    pub(super) fn weights(
        &self,
        planner: &mut Planner,
        copies: &mut Copies,
        argument: Argument,
        is_transposed: bool,
    ) -> Result<Weights> {
        let given = self.tensor(argument);
        let axes =
            [Some(0), Some(1), Some(FROM), (given.desc.rank() > 4).then_some(WEIGHT_GATE), Some(given.desc.rank() - 1)];
        let product = if is_transposed { Product::Float } else { self.product };
        let weights = Weights { tensor: given.with_axes(&axes)?, product, is_transposed };
        let (desc, [_, channels]) = (&weights.tensor.desc, weights.axes());
        // Unpacking would take registers that a tile does not leave.
        let is_costly = jit::is_costly(planner.target.isa, desc.data_type());
        let panels =
            self.panels(&desc.with_type(if is_costly { DataType::F32 } else { desc.data_type() }), is_transposed)?;
        let has_vectors =
            desc.is_plain() && desc.strides()[channels] == 1 && desc.dims()[channels].is_multiple_of(self.block);
        let is_read_once = has_vectors && product.pack() == 1 && self.steps * self.batch <= FEW_ROWS;
        if !is_costly && (is_read_once || desc.same_layout(&panels)) {
            return Ok(weights);
        }
        let tensor = planner.tensor_scratch(panels);
        copies.nest.add(
            planner,
            desc.dims(),
            vec![tensor.clone().into(), weights.tensor.clone().into()],
            &Epilogue::default(),
        )?;
        copies.nest.zero_padding(planner, &tensor)?;
        Ok(Weights { tensor, ..weights })
    }
}

/// `output = finish(left * weights * scales + addend)`.
#[derive(Clone, Default)]
pub struct Multiply {
    pub left: Tensor,
    pub weights: Weights,
    /// Gates of the weights and scales, each with its place among the gates of `output` and `addend` or, if the weights
    /// are transposed, of `left`.
    pub gates: Vec<(usize, usize)>,
    pub output: Tensor,
    /// Absent, or one row.
    pub scales: Tensor,
    /// Absent, or one row, or `output`.
    pub addend: Tensor,
    pub finish: Epilogue,
    /// It takes [`Grid::span`] steps at once, when the recurrence is at the lowest of them.
    pub is_spanning: bool,
    /// `left` is zero at step 0.
    pub starts_empty: bool,
}

/// The tables for so many rows and steps, each with a kernel for every width.
struct Variant {
    sizes: [usize; 2],
    /// Blocks in a tile. What those leave takes tiles of one.
    width: usize,
    tables: Vec<(Tiles, Vec<Kernel>)>,
}

pub struct Multiplier {
    /// `left`, the weights, `output`, and the epilogue's operands.
    streams: Vec<Stream>,
    /// For each result: bytes into each stream.
    results: Vec<Vec<usize>>,
    /// Bytes from a block to the next in each stream.
    block_steps: Vec<usize>,
    depth: usize,
    blocks: usize,
    span: usize,
    starts_empty: bool,
    variants: Vec<Variant>,
}

impl Multiply {
    /// The blocks in the tile that multiplies `rows` rows fastest.
    fn width(&self, isa: Isa, rows: usize, blocks: usize) -> usize {
        let cycles = |&width: &usize| {
            let panel = |width: usize| {
                let (product, vectors) = (self.weights.product, width * BLOCK_VECTORS);
                let fetching = self.weights.tensor.desc.data_type().bytes(vectors * isa.lanes() * product.pack())
                    as f64
                    / bandwidth::SECOND_CACHE;
                let tile = |(rows, count): (usize, usize)| {
                    count as f64 * (product.step_cycles(rows, vectors) + 0.1 * fetching)
                };
                Tiles::heights(rows, product.most_rows(isa, vectors)).map(tile).iter().sum::<f64>()
            };
            (blocks / width) as f64 * panel(width) + (blocks % width) as f64 * panel(1)
        };
        (1..=blocks.clamp(1, 4)).min_by(|left, right| cycles(left).total_cmp(&cycles(right))).unwrap_or(1)
    }

    fn operands(&self) -> impl Iterator<Item = (BinaryAlgorithm, &Tensor)> {
        let both = [(BinaryAlgorithm::Multiply, &self.scales), (BinaryAlgorithm::Add, &self.addend)];
        both.into_iter().filter(|(_, tensor)| tensor.slot.is_present())
    }

    fn gemm(&self, grid: &Grid, rows: usize, blocks: usize, tiles: usize) -> Gemm {
        let (&Weights { product, is_transposed, .. }, [depth, channels]) = (&self.weights, self.weights.axes());
        let (columns, weights) = (blocks * grid.block, &self.weights);
        let stream = |tensor: &Tensor| gemm::Stream {
            data_type: tensor.desc.data_type(),
            row_map: (tensor.slot == self.output.slot).then_some(1),
            columns: (0..columns).collect(),
        };
        let steps = self.operands().enumerate().map(|(operand, (algorithm, _))| Step::Binary(algorithm, operand));
        let right = Walk::even(weights.bytes(depth, product.pack()), UNROLL);
        Gemm {
            product,
            rows,
            columns,
            block: UNROLL,
            left: Walk::even(4, UNROLL),
            right,
            right_type: weights.tensor.desc.data_type(),
            right_vectors: (0..columns)
                .step_by(grid.target.isa.lanes())
                .map(|column| weights.bytes(channels, column))
                .collect(),
            right_is_padded: true,
            has_taps: is_transposed,
            has_tail: !weights.tensor.desc.dims()[depth].div_ceil(product.pack()).is_multiple_of(UNROLL),
            lines_ahead: if tiles > 1 { right.lines_for_each(tiles) } else { 0 },
            fetches_output: true,
            epilogue: Epilogue(steps.chain(self.finish.0.iter().copied()).collect()),
            streams: [&self.output].into_iter().chain(self.operands().map(|operand| operand.1)).map(stream).collect(),
            ..Gemm::default()
        }
    }

    fn variant(&self, grid: &Grid, [rows, steps]: [usize; 2], blocks: usize) -> Result<Variant> {
        let (isa, weights, left, output) =
            (grid.target.isa, &self.weights, Stream::new(&self.left), self.output.desc.strides());
        let width = self.width(isa, rows * steps, blocks.div_ceil(grid.members));
        let is_ragged = share_sizes(blocks, grid.members).any(|own| own % width != 0);
        let offsets = |index: usize| {
            let [step, row] = [index / rows, index % rows];
            [step * left.strides[STEP] + row * left.strides[ROW], step * output[STEP] + row * output[ROW]]
                .map(|offset| offset as isize)
        };
        let taps = |_: &()| {
            let tap = |&(gate, place): &(usize, usize)| Tap {
                left: (place * left.strides[GATE]) as isize,
                right: weights.bytes(WEIGHT_GATE, gate) as isize,
            };
            self.gates.iter().filter(|_| weights.is_transposed).map(tap).collect()
        };
        let most_rows = weights.product.most_rows(isa, width * BLOCK_VECTORS);
        let table = |tiles: Tiles| {
            let kernel =
                |blocks| Kernel::new(isa, &self.gemm(grid, tiles.rows, blocks, (rows * steps).div_ceil(most_rows)));
            let kernels = [width, 1].into_iter().take(1 + usize::from(is_ragged)).map(kernel).collect::<Result<_>>()?;
            Ok((tiles, kernels))
        };
        let tables = Tiles::cover(&RowRun::join((0..rows * steps).map(offsets), ()), most_rows, |(), ()| (), taps)?;
        Ok(Variant { sizes: [rows, steps], width, tables: tables.into_iter().map(table).collect::<Result<_>>()? })
    }

    pub fn build(&self, grid: &Grid) -> Result<Multiplier> {
        let (weights, [depth, channels]) = (&self.weights, self.weights.axes());
        let (dims, span) = (weights.tensor.desc.dims(), if self.is_spanning { grid.span } else { 1 });
        let blocks = dims[channels].div_ceil(grid.block);
        let spans = [span, grid.steps % span].into_iter().filter(|&steps| steps > 0);
        let sizes = spans.flat_map(|steps| share_sizes(grid.batch, grid.groups).map(move |rows| [rows, steps]));
        let mut right = Stream::new(&weights.tensor);
        right.strides[STEP..].copy_from_slice(&[0, 0, weights.bytes(WEIGHT_GATE, 1), 0]);
        let others = [&self.output].into_iter().chain(self.operands().map(|operand| operand.1)).map(Stream::new);
        let streams: Vec<Stream> = [Stream::new(&self.left), right].into_iter().chain(others).collect();
        let result = |&(gate, place): &(usize, usize)| {
            let scaled = self.scales.slot.is_present().then_some(gate);
            let gates = [0, gate, place].into_iter().chain(scaled).chain([place]);
            streams.iter().zip(gates).map(|(stream, gate)| gate * stream.strides[GATE]).collect()
        };
        let across = streams[2..].iter().map(|stream| grid.block * stream.strides[CHANNEL]);
        Ok(Multiplier {
            results: if weights.is_transposed { &[(0, 0)] } else { &self.gates[..] }.iter().map(result).collect(),
            block_steps: [0, weights.bytes(channels, grid.block)].into_iter().chain(across).collect(),
            depth: dims[depth].div_ceil(weights.product.pack()),
            blocks,
            span,
            starts_empty: self.starts_empty,
            variants: sizes.map(|sizes| self.variant(grid, sizes, blocks)).collect::<Result<_>>()?,
            streams,
        })
    }
}

impl Multiplier {
    /// # Safety
    /// `run` is an execution of the plan that this is part of, and no other thread has these rows of this member.
    pub unsafe fn run(&self, run: &Execution, grid: &Grid, place: Place, rows: usize, member: usize) {
        let step = place[STEP];
        if self.span > 1 && !step.is_multiple_of(self.span) {
            return;
        }
        let sizes = [rows, self.span.min(grid.steps - step)];
        let variant = self.variants.iter().find(|variant| variant.sizes == sizes).expect("every size has a variant");
        let Range { start, end } = share(self.blocks, grid.members, member);
        let (wide, narrow) = ((end - start) / variant.width, (end - start) % variant.width);
        let starts: arrayvec::ArrayVec<_, 5> = self.streams.iter().map(|stream| stream.at(run, place, 0)).collect();
        let mut call = Call::default();
        call.depth = if self.starts_empty && step == 0 { 0 } else { self.depth };
        // Going to and fro, a step starts with the weights that the last one left in the cache.
        let is_returning = self.span == 1 && !step.is_multiple_of(2);
        let ordered = |index: usize, count: usize| if is_returning { count - 1 - index } else { index };
        call.ahead = (variant.width * self.block_steps[1]) as isize * if is_returning { -1 } else { 1 };
        for result in (0..self.results.len()).map(|index| &self.results[ordered(index, self.results.len())]) {
            for tile in (0..wide + narrow).map(|index| ordered(index, wide + narrow)) {
                let block = start + tile + tile.min(wide) * (variant.width - 1);
                let at = |stream: usize| starts[stream].wrapping_add(result[stream] + block * self.block_steps[stream]);
                (call.left, call.right) = (starts[0], at(1));
                (2..starts.len()).for_each(|stream| call.streams[stream - 2] = at(stream));
                for (tiles, kernels) in &variant.tables {
                    // SAFETY: the caller's contract; buffers and weights hold whole blocks.
                    unsafe { call.run(&kernels[usize::from(tile >= wide)], tiles) };
                }
            }
        }
    }
}
