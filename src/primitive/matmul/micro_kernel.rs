//! The micro-kernel API's objects: the batch-reduce GEMM on the caller's thread, and the packing of its weights.

use arrayvec::ArrayVec;

use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::epilogue::{Epilogue, Step};
use crate::kernel::gemm::{Call, Gemm, Product, Stream, Tap, Tiles, Walk, unrolled};
use crate::kernel::map::{Axis, Copy};
use crate::memory::{Argument, Attributes, BinaryAlgorithm, DataType, MemoryDesc, PostOp};
use crate::primitive::reorder::Reorder;
use crate::primitive::{Descriptor, Given, Primitive};
use crate::runtime::{Buffer, Isa, Target};
use crate::{ensure, ensure_served};

/// Adjacent elements of the depth that each column of `right` keeps together; `None` if there is no such product.
pub fn right_pack(left: DataType, right: DataType) -> Option<usize> {
    use DataType::*;
    match (left, right) {
        (U8 | S8, U8 | S8) => Some(4),
        (Bf16, Bf16) => Some(2),
        (F32 | F16, F32 | F16) | (F8E4M3 | F8E5M2, F8E4M3 | F8E5M2) => Some(1),
        _ => None,
    }
}

/// `sums = left[0] * right[0] + left[1] * right[1] + ...`, on row-major matrices.
#[derive(Clone)]
pub struct Settings {
    pub batch: usize,
    pub left: MemoryDesc,
    /// Its rows are grouped as [`right_pack`] says.
    pub right: MemoryDesc,
    pub sums: MemoryDesc,
    /// Where a call with post-ops writes instead of `sums`.
    pub output: MemoryDesc,
    pub adds_to_sums: bool,
    pub post_ops: Vec<PostOp>,
    /// For `left`, `right` and `output`: whether there are scales, and if so whether one for each column.
    pub scales: [Option<bool>; 3],
}

/// The tensors of a call, besides the factors.
#[derive(Clone, Copy)]
pub enum Operand {
    Sums,
    Output,
    Scales(usize),
    /// The operand of the binary post-op with so many before it.
    Binary(usize),
}

/// The kernels that end in one epilogue.
struct Variant {
    operands: Vec<(Operand, MemoryDesc)>,
    /// For each height of tile: its table, and a kernel for whole panels and one for the last.
    tiles: Vec<(Tiles, [Kernel; 2])>,
}

/// A copy of a factor into the scratchpad, and the bytes that it takes.
type Staging = Option<(Copy, usize)>;

pub struct MicroKernel {
    steps: usize,
    /// In all, and in a panel.
    columns: [usize; 2],
    stagings: [Staging; 2],
    /// Without and with post-ops.
    variants: Vec<Variant>,
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        let (left, right) = (self.left.data_type(), self.right.data_type());
        ensure_served!(right_pack(left, right).is_some(), "no micro-kernel multiplies {left:?} by {right:?}");
        let sums = if left.is_integer() { DataType::S32 } else { DataType::F32 };
        ensure_served!(self.sums.data_type() == sums, "products of {left:?} are summed in {sums:?}");
        ensure_served!(
            (8..=32).contains(&self.output.data_type().bits()),
            "an output of {:?}",
            self.output.data_type()
        );
        ensure!(
            self.batch <= u32::MAX as usize && !self.left.is_empty() && !self.right.is_empty(),
            "a size is out of range"
        );
        self.epilogue(true).map(drop)
    }

    pub fn has_post_ops(&self) -> bool {
        !self.post_ops.is_empty() || self.scales != [None; 3] || self.output.data_type() != self.sums.data_type()
    }

    fn product(&self, isa: Isa) -> Product {
        Product::choose(isa, self.left.data_type(), self.right.data_type(), false)
    }

    fn pack(&self) -> usize {
        right_pack(self.left.data_type(), self.right.data_type()).unwrap_or(1)
    }

    /// Bytes of the copy of each factor that the processor cannot multiply as it is.
    fn staged_bytes(&self, isa: Isa) -> [Option<usize>; 2] {
        let (product, &[rows, depth]) = (self.product(isa), self.left.dims().first_chunk().expect("a matrix"));
        let step_bytes = depth.next_multiple_of(self.pack()) * product.left_type().size();
        let is_direct = [
            self.left.data_type() == product.left_type() && depth.is_multiple_of(self.pack()),
            product.pack() == self.pack() && (self.pack() > 1 || self.right.data_type() == DataType::F32),
        ];
        [0, 1].map(|side| (!is_direct[side]).then(|| step_bytes * [rows, self.right.dims()[1]][side]))
    }

    /// Room for the copies of the batch and a tap for each member, with some to align them.
    pub fn scratch_bytes(&self, isa: Isa) -> usize {
        match self.staged_bytes(isa).iter().flatten().sum() {
            0 => 0,
            each => (size_of::<Tap>() + each).saturating_mul(self.batch).saturating_add(Buffer::ALIGNMENT),
        }
    }

    /// The epilogue, and the output followed by its operands.
    fn epilogue(&self, has_post_ops: bool) -> Result<(Epilogue, Vec<(Operand, MemoryDesc)>)> {
        let written = if has_post_ops { (Operand::Output, &self.output) } else { (Operand::Sums, &self.sums) };
        let (mut steps, mut operands) = (Vec::new(), vec![(written.0, written.1.clone())]);
        let mut add = |operand: Operand, desc: MemoryDesc| {
            operands.push((operand, desc));
            operands.len() - 2
        };
        let scales = |index: usize| {
            let columns = |by_column: bool| if by_column { self.sums.dims()[1] } else { 1 };
            self.scales[index]
                .filter(|_| has_post_ops)
                .map(|by_column| MemoryDesc::plain(&[1, columns(by_column)], DataType::F32))
                .transpose()
        };
        if self.adds_to_sums {
            steps.push(Step::Binary(BinaryAlgorithm::Add, add(Operand::Sums, self.sums.clone())));
        }
        for index in 0..2 {
            if let Some(desc) = scales(index)? {
                steps.push(Step::Binary(BinaryAlgorithm::Multiply, add(Operand::Scales(index), desc)));
            }
        }
        let mut binaries = 0;
        for post_op in self.post_ops.iter().filter(|_| has_post_ops) {
            steps.push(match post_op {
                PostOp::Eltwise(function) => Step::Eltwise(*function),
                &PostOp::Sum { scale, zero_point, data_type: DataType::Undefined } => {
                    Step::Sum { operand: add(Operand::Output, self.output.clone()), scale, zero_point }
                }
                PostOp::Binary { algorithm, operand, condition: None } => {
                    let desc = operand.or_plain()?;
                    let fits = desc.rank() == 2
                        && desc.dims().iter().zip(self.sums.dims()).all(|(own, full)| [1, *full].contains(own));
                    ensure!(fits, "{desc:?} does not broadcast to {:?}", self.sums);
                    let is_strided =
                        desc.is_plain() && !desc.has_runtime_values() && (8..=32).contains(&desc.data_type().bits());
                    ensure_served!(is_strided, "a micro-kernel cannot read {desc:?}");
                    binaries += 1;
                    Step::Binary(*algorithm, add(Operand::Binary(binaries - 1), desc))
                }
                other => return Err(crate::error::Error::Unimplemented(format!("{other:?} in a micro-kernel"))),
            });
        }
        steps.extend(scales(2)?.map(|desc| Step::Binary(BinaryAlgorithm::Divide, add(Operand::Scales(2), desc))));
        Ok((Epilogue(steps), operands))
    }
}

/// Elements along an axis of an operand; zero where it is broadcast.
fn stride(desc: &MemoryDesc, axis: usize) -> usize {
    if desc.dims()[axis] == 1 { 0 } else { desc.strides()[axis] }
}

impl MicroKernel {
    /// The settings have been checked.
    pub fn new(isa: Isa, settings: &Settings) -> Result<Self> {
        let (product, pack, staged) = (settings.product(isa), settings.pack(), settings.staged_bytes(isa));
        let (rows, depth, columns) = (settings.left.dims()[0], settings.left.dims()[1], settings.right.dims()[1]);
        let (steps, staged_type) = (depth.next_multiple_of(pack) / product.pack(), product.left_type());
        let (left_pitch, right_pitch) = (settings.left.strides()[0], settings.right.strides()[0]);
        let copy = |side: usize, from: &MemoryDesc, axes: &[[usize; 3]]| {
            let axis = |&[extent, from, to]: &[usize; 3]| Axis {
                extent: Some(extent),
                from_stride: from as isize,
                to_stride: to as isize,
            };
            let axes: Vec<Axis> = axes.iter().map(axis).collect();
            staged[side]
                .map(|bytes| Copy::new(isa, from.data_type(), staged_type, &axes).map(|copy| (copy, bytes)))
                .transpose()
        };
        let own = product.pack();
        let right_axes = [
            [depth.div_ceil(pack), right_pitch * pack, columns * pack],
            [pack / own, own, columns * own],
            [columns, pack, own],
            [own, 1, 1],
        ];
        let stagings = [
            copy(0, &settings.left, &[[rows, left_pitch, steps * own], [depth, 1, 1]])?,
            copy(1, &settings.right, &right_axes)?,
        ];
        let left_bytes = if staged[0].is_some() { 4 * steps } else { staged_type.bytes(left_pitch) };
        let (right_type, right_bytes) = if staged[1].is_some() {
            (staged_type, 4 * columns)
        } else {
            (settings.right.data_type(), 4 * right_pitch)
        };

        let cycles = |&vectors: &usize| {
            let tiles = |(height, count): (usize, usize)| count as f64 * product.step_cycles(height, vectors);
            columns.div_ceil(vectors * isa.lanes()) as f64
                * Tiles::heights(rows, product.most_rows(isa, vectors)).map(tiles).iter().sum::<f64>()
        };
        let vectors = (1..=8).min_by(|a, b| cycles(a).total_cmp(&cycles(b))).unwrap_or(1);
        let (width, most_rows, block) =
            (columns.min(vectors * isa.lanes()), product.most_rows(isa, vectors), unrolled(steps));
        let variant = |has_post_ops: bool| {
            let (epilogue, operands) = settings.epilogue(has_post_ops)?;
            let stream = |columns: usize, (index, (_, desc)): (usize, &(Operand, MemoryDesc))| Stream {
                data_type: desc.data_type(),
                row_map: Some(1 + index),
                columns: (0..columns).map(|column| column * stride(desc, 1)).collect(),
            };
            let gemm = |rows: usize, columns: usize| Gemm {
                product,
                rows,
                columns,
                block,
                left: Walk::even(4, block),
                right: Walk::even(right_bytes, block),
                right_type,
                right_vectors: (0..columns).step_by(isa.lanes()).map(|column| 4 * column).collect(),
                has_taps: true,
                has_tail: !steps.is_multiple_of(block),
                epilogue: epilogue.clone(),
                streams: operands.iter().enumerate().map(|operand| stream(columns, operand)).collect(),
                ..Gemm::default()
            };
            let row_steps: Vec<isize> = [left_bytes]
                .into_iter()
                .chain(operands.iter().map(|(_, desc)| stride(desc, 0)))
                .map(|step| step as isize)
                .collect();
            let with_kernels = |tiles: Tiles| {
                let [whole, last] =
                    [width, (columns - 1) % width + 1].map(|columns| Kernel::new(isa, &gemm(tiles.rows, columns)));
                Ok((tiles, [whole?, last?]))
            };
            let tiles =
                Tiles::line(rows, &row_steps, most_rows).into_iter().map(with_kernels).collect::<Result<_>>()?;
            Ok(Variant { operands, tiles })
        };
        let variants = [false, true].into_iter().map(variant).collect::<Result<_>>()?;
        Ok(Self { steps, columns: [columns, width], stagings, variants })
    }

    /// # Safety
    /// Each tap leads from `factors` to two matrices as in the settings, `scratch` has [`Settings::scratch_bytes`], and
    /// each pointer that `find` gives is null or valid.
    pub unsafe fn run(
        &self,
        has_post_ops: bool,
        factors: [*const u8; 2],
        mut taps: &[Tap],
        scratch: *mut u8,
        find: impl Fn(Operand) -> *mut u8,
    ) -> Result<()> {
        let variant = &self.variants[usize::from(has_post_ops)];
        let pointers: ArrayVec<*mut u8, { crate::kernel::gemm::MAX_STREAMS }> =
            variant.operands.iter().map(|operand| find(operand.0)).collect();
        let is_staged = self.stagings.iter().any(Option::is_some);
        let are_present =
            !pointers.iter().any(|pointer| pointer.is_null()) && !factors.iter().any(|pointer| pointer.is_null());
        ensure!(are_present && !(is_staged && scratch.is_null()), "a micro-kernel's argument is null");
        if is_staged {
            // SAFETY: the caller's contract.
            taps = unsafe { self.stage(factors, taps, scratch) };
        }
        let mut call = Call::default();
        (call.left, call.depth) = (factors[0], self.steps);
        let [columns, width] = self.columns;
        for column in (0..columns).step_by(width) {
            call.right = factors[1].wrapping_add(4 * column);
            for ((stream, pointer), (_, desc)) in call.streams.iter_mut().zip(&pointers).zip(&variant.operands) {
                *stream = pointer.wrapping_add(desc.data_type().bytes(column * stride(desc, 1)));
            }
            for (tiles, kernels) in &variant.tiles {
                // SAFETY: the caller's contract.
                unsafe { call.run_line(&kernels[usize::from(column + width >= columns)], tiles, tiles.count, taps) };
            }
        }
        Ok(())
    }

    /// Copies the factors that need it into the scratchpad, and returns taps that lead to the copies.
    ///
    /// # Safety
    /// As for [`Self::run`].
    unsafe fn stage<'a>(&self, factors: [*const u8; 2], taps: &[Tap], scratch: *mut u8) -> &'a [Tap] {
        let staged_taps = scratch.map_addr(|address| address.next_multiple_of(Buffer::ALIGNMENT)).cast::<Tap>();
        // SAFETY: the scratchpad has room for the taps and the copies.
        unsafe {
            let mut next = staged_taps.add(taps.len()).cast::<u8>();
            for (index, tap) in taps.iter().enumerate() {
                let mut offsets = [tap.left, tap.right];
                for (side, (copy, bytes)) in
                    self.stagings.iter().enumerate().filter_map(|(side, staging)| Some((side, staging.as_ref()?)))
                {
                    // Rows of `left` end in zeros up to a whole step.
                    next.write_bytes(0, if side == 0 { *bytes } else { 0 });
                    copy.run(factors[side].wrapping_offset(offsets[side]), next, &[]);
                    offsets[side] = (next as isize).wrapping_sub(factors[side] as isize);
                    next = next.add(*bytes);
                }
                staged_taps.add(index).write(Tap { left: offsets[0], right: offsets[1] });
            }
            std::slice::from_raw_parts(staged_taps, taps.len())
        }
    }
}

/// Packs a matrix into panels of columns, each with 32 bits of adjacent rows for each column.
pub struct Transform {
    problem: Reorder,
    primitive: Option<Primitive>,
}

impl Transform {
    pub fn new(source: MemoryDesc, width: usize) -> Result<Self> {
        let (data_type, bits) = (source.data_type(), source.data_type().bits());
        ensure_served!((8..=32).contains(&bits), "a transform of {data_type:?}");
        let destination = MemoryDesc::with_order(source.dims(), data_type, &[1, 0], &[(1, width), (0, 32 / bits)])?;
        Ok(Self { problem: Reorder { source, destination }, primitive: None })
    }

    pub fn generate(&mut self, target: Target) -> Result<()> {
        let descriptor = Descriptor::new(&self.problem, &Attributes::default(), Target { threads: 1, ..target })?;
        self.primitive = Some(Primitive::new(descriptor)?);
        Ok(())
    }

    /// # Safety
    /// Each pointer is null or valid for its matrix.
    pub unsafe fn run(&self, from: *const u8, to: *mut u8) -> Result<()> {
        let primitive =
            self.primitive.as_ref().ok_or_else(|| crate::invalid!("the transform has not been generated"))?;
        let (source, destination) =
            (Given::new(&self.problem.source, from.cast_mut()), Given::new(&self.problem.destination, to));
        // SAFETY: the caller's contract.
        unsafe { primitive.execute(|argument| Some(if argument == Argument::SOURCE { source } else { destination })) }
    }
}
