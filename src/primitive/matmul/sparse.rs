//! The product of a sparse matrix and a dense one. The entries of a line are the taps of a one-row GEMM.

use super::Matmul;
use crate::error::Result;
use crate::jit::{Kernel, is_costly};
use crate::kernel::gemm::{Call, Gemm, Stream, Tap, Tiles};
use crate::kernel::map::{Axis, Copy};
use crate::memory::{Argument, DataType, Encoding, Format, MemoryDesc, Sparse};
use crate::primitive::conversion::Conversions;
use crate::primitive::fusion::Tensor;
use crate::primitive::{Execution, Feature, Operation, Plan, Planner, Slot};
use crate::runtime::{Isa, parallel, share};
use crate::{ensure, ensure_served};

/// `output = sparse * dense`, after a transposition of all three if it is the weights that are sparse.
#[derive(Clone)]
struct Product {
    isa: Isa,
    parts: usize,
    sparse: Tensor,
    encoding: Sparse,
    /// The axis of `sparse` that the output's rows follow.
    line_axis: usize,
    dense: Tensor,
    output: Tensor,
    conversions: Conversions,
    /// Scratch memory for the sparse values as f32, for a tap for each, and for where the taps of each line end.
    values: Slot,
    taps: Slot,
    ends: Slot,
}

struct Multiplication {
    product: Product,
    widen: Copy,
    tiles: Tiles,
    /// For whole panels and for the last.
    kernels: [Kernel; 2],
}

pub fn plan(problem: &Matmul, planner: &mut Planner) -> Result<Box<dyn Plan>> {
    planner.accept([Feature::Sparse]);
    let source = planner.tensor_input(Argument::SOURCE, &problem.source.or_plain()?);
    let weights = planner.tensor_input(Argument::WEIGHTS, &problem.weights.or_plain()?);
    let mut output = planner.tensor_output(Argument::DESTINATION, &problem.destination.or_plain()?);
    let line_axis = usize::from(source.desc.is_strided());
    let (sparse, mut dense) = if line_axis == 0 { (source, weights) } else { (weights, source) };
    let Format::Sparse(encoding) = sparse.desc.format() else {
        return Err(crate::invalid!("only an input can be sparse"));
    };
    let is_plain = |desc: &MemoryDesc| desc.is_plain() && !desc.has_runtime_values() && desc.data_type().bits() >= 8;
    ensure_served!(
        is_plain(&dense.desc) && is_plain(&output.desc) && problem.bias.is_zero(),
        "a sparse product takes two plain matrices and no bias"
    );
    let has_s32_indices = encoding.index_type == DataType::S32
        && (encoding.encoding == Encoding::Coo || encoding.pointer_type == DataType::S32);
    ensure_served!(encoding.encoding != Encoding::Packed && has_s32_indices, "a sparse input needs s32 indices");
    ensure_served!(
        [&sparse, &dense].iter().all(|tensor| tensor.desc.data_type().bits() >= 16),
        "a sparse product of narrow types"
    );
    if line_axis == 1 {
        (dense.desc, output.desc) = (dense.desc.permute(&[1, 0])?, output.desc.permute(&[1, 0])?);
    }
    let &[lines, columns] = output.desc.dims().first_chunk().expect("a matrix");
    let (isa, mut conversions) = (planner.target.isa, Conversions::default());
    if is_costly(isa, dense.desc.data_type()) || columns > 1 && dense.desc.strides()[1] != 1 {
        let wanted = MemoryDesc::plain(dense.desc.dims(), DataType::F32)?;
        conversions.input(planner, &mut dense, wanted)?;
    }
    let [values, taps, ends] = [4 * encoding.nonzeros, size_of::<Tap>() * encoding.nonzeros, 8 * (lines + 1)]
        .map(|bytes| planner.scratch(bytes));
    let parts = planner.target.threads_for((encoding.nonzeros + lines) as f64 * (4 + columns / isa.lanes()) as f64);
    Ok(Box::new(Product { isa, parts, sparse, encoding, line_axis, dense, output, conversions, values, taps, ends }))
}

impl Product {
    fn width(&self) -> usize {
        self.output.desc.dims()[1].min(8 * self.isa.lanes())
    }

    /// Visits each entry with its number, its line and its place along the depth, after checking them.
    fn each_entry(&self, run: &Execution, mut visit: impl FnMut(usize, usize, usize)) -> Result<()> {
        let ([_, first, second], dims, count) =
            (run.buffers(self.sparse.slot), self.sparse.desc.dims(), self.encoding.nonzeros);
        // SAFETY: each use reads within the length that the descriptor gives the buffer.
        let read = |buffer: *mut u8, index: usize| unsafe { buffer.cast::<i32>().add(index).read_unaligned() as usize };
        let mut check = |entry: usize, position: [usize; 2]| {
            ensure!(position[0] < dims[0] && position[1] < dims[1], "sparse entry {entry} is outside its matrix");
            visit(entry, position[self.line_axis], position[1 - self.line_axis]);
            Ok(())
        };
        match self.encoding.encoding {
            _ if self.sparse.desc.is_empty() => Ok(()),
            Encoding::Coo => (0..count).try_for_each(|entry| check(entry, [read(first, entry), read(second, entry)])),
            _ => (0..dims[0]).try_for_each(|row| {
                let mut entries = read(second, row)..read(second, row + 1);
                ensure!(
                    entries.start <= entries.end && entries.end <= count,
                    "the pointers of sparse row {row} are out of order"
                );
                entries.try_for_each(|entry| check(entry, [row, read(first, entry)]))
            }),
        }
    }

    /// Sorts the entries by line. Returns their taps, and where each line's end.
    fn sorted<'a>(&self, run: &'a Execution) -> Result<(&'a [Tap], &'a [usize])> {
        let (taps, lines) = (run.pointer(self.taps).cast::<Tap>(), self.output.desc.dims()[0]);
        // SAFETY: the scratch region is aligned, has this many words, and is this execution's.
        let ends = unsafe {
            run.pointer(self.ends).write_bytes(0, 8 * (lines + 1));
            std::slice::from_raw_parts_mut(run.pointer(self.ends).cast::<usize>(), lines + 1)
        };
        self.each_entry(run, |_, line, _| ends[line + 1] += 1)?;
        (1..=lines).for_each(|line| ends[line] += ends[line - 1]);
        let pitch = self.dense.desc.data_type().bytes(self.dense.desc.strides()[0]);
        self.each_entry(run, |entry, line, depth| {
            // SAFETY: the first pass counted this entry, and there is a tap for each.
            unsafe { taps.add(ends[line]).write(Tap { left: 4 * entry as isize, right: (depth * pitch) as isize }) };
            ends[line] += 1;
        })?;
        // SAFETY: these were all written.
        Ok((unsafe { std::slice::from_raw_parts(taps, ends[lines]) }, &ends[..lines]))
    }
}

impl Plan for Product {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let (right_type, output) = (self.dense.desc.data_type(), &self.output.desc);
        let gemm = |columns: usize| Gemm {
            rows: 1,
            columns,
            block: 1,
            is_one_block: true,
            right_type,
            right_vectors: (0..columns).step_by(self.isa.lanes()).map(|column| right_type.bytes(column)).collect(),
            has_taps: true,
            streams: vec![Stream {
                data_type: output.data_type(),
                row_map: Some(1),
                columns: (0..columns).map(|column| column * output.strides()[1]).collect(),
            }],
            ..Gemm::default()
        };
        let [whole, last] = [self.width(), (output.dims()[1] - 1) % self.width() + 1]
            .map(|columns| Kernel::new(self.isa, &gemm(columns)));
        let widen = Copy::new(
            self.isa,
            self.sparse.desc.data_type(),
            DataType::F32,
            &[Axis { extent: None, from_stride: 1, to_stride: 1 }],
        )?;
        Ok(Box::new(Multiplication {
            product: self.clone(),
            widen,
            tiles: Tiles::line(1, &[0, 0], 1).remove(0),
            kernels: [whole?, last?],
        }))
    }
}

impl Operation for Multiplication {
    fn execute(&self, run: &Execution) -> Result<()> {
        let product @ Product { sparse, dense, output, parts, .. } = &self.product;
        let ((taps, ends), width) = (product.sorted(run)?, product.width());
        let (columns, panels) = (output.desc.dims()[1], output.desc.dims()[1].div_ceil(width));
        let count = if taps.is_empty() { 0 } else { product.encoding.nonzeros };
        // SAFETY: both buffers have a value for each entry.
        unsafe { self.widen.run(run.pointer(sparse.slot), run.pointer(product.values), &[count]) };
        product.conversions.around(run, || {
            parallel(*parts, |part| {
                let mut call = Call::default();
                call.left = run.pointer(product.values);
                for (line, column) in
                    share(ends.len() * panels, *parts, part).map(|item| (item / panels, item % panels * width))
                {
                    let offset = output.desc.offset_along(0, line) + output.desc.offset_along(1, column);
                    call.streams[0] = run.pointer(output.slot).wrapping_add(output.desc.data_type().bytes(offset));
                    call.right = run.pointer(dense.slot).wrapping_add(dense.desc.data_type().bytes(column));
                    let taps = &taps[line.checked_sub(1).map_or(0, |before| ends[before])..ends[line]];
                    // SAFETY: every tap was checked to lie within the dense matrix, and no other part has this piece.
                    unsafe {
                        call.run_line(&self.kernels[usize::from(column + width >= columns)], &self.tiles, 1, taps)
                    };
                }
            });
            Ok(())
        })
    }
}
