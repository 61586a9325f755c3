//! The code of a GEMM kernel.

use std::mem::offset_of;

use super::tiles::record;
use super::{Call, Gemm, Product, Stream, Tap};
use crate::jit::{Address, Asm, Generator, Relation, Scalar, Vector, WORD};
use crate::kernel::epilogue::{Epilogue, Step};
use crate::memory::{BinaryAlgorithm, DataType};
use crate::runtime::LINE_BYTES;

/// Where a field of [`Call`] is.
macro_rules! argument {
    ($asm:expr, $field:ident) => {
        $asm.argument(offset_of!(Call, $field) / WORD)
    };
}

impl Generator for Gemm {
    fn emit(&self, asm: &Asm) {
        asm.narrowed(self.columns, || Emitter::new(self, asm).batch());
    }
}

/// A kernel being written, and the words on its stack that follow the current tile.
struct Emitter<'a> {
    gemm: &'a Gemm,
    asm: &'a Asm,
    vectors: usize,
    /// Where the current member of the batch starts in `left`, `right` and each stream.
    starts: Vec<Address>,
    record: Address,
    left: Address,
    streams: Vec<Address>,
    partials: Address,
    ahead: Option<Scalar<'a>>,
}

impl<'a> Emitter<'a> {
    fn new(gemm: &'a Gemm, asm: &'a Asm) -> Self {
        let streams = (0..gemm.streams.len()).map(|index| argument!(asm, streams) + index * WORD);
        let starts = [argument!(asm, left), argument!(asm, right)].into_iter().chain(streams);
        let starts: Vec<_> = starts.map(|at| if gemm.batch_steps.is_empty() { at } else { asm.variable(at) }).collect();
        let stream = |(index, stream): (usize, &Stream)| match stream.row_map {
            Some(_) => asm.stack(WORD),
            None => starts[2 + index],
        };
        Self {
            gemm,
            asm,
            vectors: gemm.columns.div_ceil(asm.lanes()),
            record: asm.stack(WORD),
            left: asm.stack(WORD),
            streams: gemm.streams.iter().enumerate().map(stream).collect(),
            starts,
            partials: asm.variable(argument!(asm, partials)),
            ahead: (gemm.lines_ahead + gemm.lines_across > 0).then(|| asm.scalar(argument!(asm, ahead))),
        }
    }

    /// The streams whose rows differ, with their numbers and row maps.
    fn mapped_streams(&self) -> impl Iterator<Item = (usize, usize)> {
        self.gemm.streams.iter().enumerate().filter_map(|(index, stream)| Some((index, stream.row_map?)))
    }

    fn batch(&self) {
        let (asm, steps) = (self.asm, &self.gemm.batch_steps);
        if steps.is_empty() {
            return self.records();
        }
        asm.count_down(asm.variable(argument!(asm, batch)), || {
            self.records();
            self.starts.iter().zip(steps).for_each(|(&start, &step)| asm.advance(start, step));
        });
    }

    fn records(&self) {
        let (asm, rows) = (self.asm, self.gemm.rows);
        asm.set(self.record, argument!(asm, tiles));
        if let Some(ahead) = self.ahead.as_ref().filter(|_| self.gemm.lines_across > 0) {
            asm.set(ahead, self.gemm.right_type.bytes(self.gemm.columns));
        }
        let next_record = asm.label();
        asm.bind(next_record);
        let repeats = asm.variable(asm.scalar(self.record).at(record::REPEATS * WORD));
        asm.set(self.left, self.starts[0]);
        for (index, _) in self.mapped_streams() {
            asm.set(self.streams[index], self.starts[2 + index]);
        }
        asm.count_down(repeats, || {
            self.tile();
            self.ahead
                .iter()
                .for_each(|ahead| asm.advance(ahead, (self.gemm.lines_ahead + self.gemm.lines_across) * LINE_BYTES));
            let record = asm.scalar(self.record);
            asm.advance(self.left, record.at(record::step(rows, 0) * WORD));
            for (index, map) in self.mapped_streams() {
                let step = asm.scalar(record.at(record::step(rows, map) * WORD));
                step.multiply(self.gemm.streams[index].data_type.size());
                asm.advance(self.streams[index], &step);
            }
        });
        let maps = self.mapped_streams().map(|(_, map)| map + 1).max().unwrap_or(1);
        asm.advance(self.record, record::step(rows, maps) * WORD);
        asm.jump_if(self.record, Relation::NotEqual, argument!(asm, tiles_end), next_record);
    }

    /// Registers with the current tile's offsets in one of the table's maps.
    fn row_offsets(&self, record: &Scalar, map: usize) -> Vec<Scalar<'a>> {
        let rows = self.gemm.rows;
        (0..rows).map(|row| self.asm.scalar(record.at(record::row(rows, map, row) * WORD))).collect()
    }

    fn tile(&self) {
        let (asm, gemm) = (self.asm, self.gemm);
        let vector_bytes = asm.lanes() * 4;
        // A tile one vector wide has too few sums to hide the latency of bf16 products, so two sets take turns.
        let (count, sets) =
            (gemm.rows * self.vectors, 1 + usize::from(self.vectors == 1 && gemm.product == Product::Bf16Pairs));
        let mut sums: Vec<Vector> = (0..sets * count).map(|_| asm.zero()).collect();
        if gemm.fetches_output {
            asm.when(argument!(asm, suspend), Relation::Equal, 0, || self.fetch_output());
        }
        self.depth(&sums);
        sums.split_off(count).into_iter().zip(&sums).for_each(|(other, sum)| gemm.product.accumulate(sum, other));
        let in_partials = |act: &dyn Fn(&Vector, Address), partials: &Scalar| {
            sums.iter().enumerate().for_each(|(index, sum)| act(sum, partials.at(index * vector_bytes)));
        };
        let end = asm.label();
        if gemm.has_partials {
            // Adding earlier sums last keeps a long depth from losing its small terms.
            let (sets, partials) = (asm.scalar(argument!(asm, resume)), asm.scalar(self.partials));
            asm.consume(&sets, 1, || {
                in_partials(&|sum, address| gemm.product.accumulate(sum, address), &partials);
                asm.advance(&partials, argument!(asm, partials_stride));
            });
            asm.set(&partials, self.partials);
            asm.advance(self.partials, sums.len() * vector_bytes);
            asm.when(argument!(asm, suspend), Relation::NotEqual, 0, || {
                in_partials(&|sum, address| sum.save(address), &partials);
                asm.jump(end);
            });
        }
        self.finish(sums);
        asm.bind(end);
    }

    fn fetch_output(&self) {
        let (asm, output) = (self.asm, &self.gemm.streams[0]);
        let size = output.data_type.size();
        let mut lines: Vec<usize> = output.columns.iter().map(|column| column * size).collect();
        lines.dedup_by(|next, kept| next.abs_diff(*kept) < LINE_BYTES);
        let base = asm.scalar(self.streams[0]);
        for row in self.row_offsets(&asm.scalar(self.record), 1) {
            lines.iter().take(self.vectors).for_each(|&line| asm.prefetch(base.indexed(&row, size) + line));
        }
    }

    fn depth(&self, sums: &[Vector<'a>]) {
        let (asm, gemm) = (self.asm, self.gemm);
        let record = asm.scalar(self.record);
        let rows = self.row_offsets(&record, 0);
        let inputs = || [self.left, self.starts[1]].map(|at| asm.scalar(at));
        if !gemm.has_taps {
            drop(record);
            return self.steps(sums, &rows, &inputs());
        }
        let [tap, last_tap] = [record::TAPS_START, record::TAPS_END].map(|word| {
            let tap = asm.scalar(record.at(word * WORD));
            asm.advance(&tap, argument!(asm, taps));
            tap
        });
        let last_tap = asm.variable(&{ last_tap });
        drop(record);
        asm.when(&tap, Relation::NotEqual, last_tap, || {
            let next_tap = asm.label();
            asm.bind(next_tap);
            let inputs = inputs();
            asm.advance(&inputs[0], tap.at(offset_of!(Tap, left)));
            asm.advance(&inputs[1], tap.at(offset_of!(Tap, right)));
            if gemm.has_zeros {
                let spare = asm.scalar(self.record);
                rows.iter()
                    .enumerate()
                    .for_each(|(row, to)| asm.set(to, spare.at(record::row(gemm.rows, 0, row) * WORD)));
                asm.set(&spare, argument!(asm, zeros));
                asm.retreat(&spare, &inputs[0]);
                let absences = asm.scalar(argument!(asm, absences));
                rows.iter().zip(0..).for_each(|(row, bit)| row.take_if_set(&spare, tap.indexed(&absences, 1), bit));
            }
            asm.advance(&tap, size_of::<Tap>());
            self.steps(sums, &rows, &inputs);
            asm.jump_if(&tap, Relation::NotEqual, last_tap, next_tap);
        });
    }

    /// The whole depth of one tap.
    fn steps(&self, sums: &[Vector<'a>], rows: &[Scalar], inputs @ [left, right]: &[Scalar; 2]) {
        let (asm, gemm) = (self.asm, self.gemm);
        let block = || {
            (0..gemm.block).for_each(|step| self.step(sums, rows, inputs, step, 0));
            self.fetch_ahead(right);
        };
        if gemm.is_one_block {
            return block();
        }
        let depth = asm.scalar(argument!(asm, depth));
        asm.consume(&depth, gemm.block, || {
            block();
            asm.advance(left, gemm.left.block);
            asm.advance(right, gemm.right.block);
        });
        if gemm.has_tail {
            asm.when(&depth, Relation::Greater, 0, || {
                asm.count_down(&depth, || {
                    self.step(sums, rows, inputs, 0, 0);
                    asm.advance(left, gemm.left.step);
                    asm.advance(right, gemm.right.step);
                });
            });
        }
        if gemm.shortfall > 0 {
            asm.when(argument!(asm, suspend), Relation::Equal, 0, || self.step(sums, rows, inputs, 0, gemm.shortfall));
        }
    }

    fn fetch_ahead(&self, right: &Scalar) {
        let Some(ahead) = &self.ahead else { return };
        let mut starts = self.gemm.right_vectors.clone();
        // Vectors that lie side by side are one stream.
        starts.dedup_by(|next, kept| next.abs_diff(*kept) < self.gemm.right.step);
        for start in starts {
            for line in 0..self.gemm.lines_ahead {
                self.asm.prefetch_far(right.indexed(ahead, 1) + start + line * LINE_BYTES);
            }
        }
    }

    /// The columns in one of the tile's vectors.
    fn columns(&self, vector: usize) -> std::ops::Range<usize> {
        vector * self.asm.lanes()..self.gemm.columns.min((vector + 1) * self.asm.lanes())
    }

    fn step(&self, sums: &[Vector<'a>], rows: &[Scalar], [left, right]: &[Scalar; 2], step: usize, shortfall: usize) {
        let (asm, gemm) = (self.asm, self.gemm);
        let count = gemm.rows * self.vectors;
        let sums = &sums[step * count % sums.len()..][..count];
        let left = |row: usize| left.indexed(&rows[row], 1) + step * gemm.left.step;
        let load = |vector: usize| {
            let address = right.at(step * gemm.right.step + gemm.right_vectors[vector]);
            let lanes = if gemm.right_is_padded { asm.lanes() } else { self.columns(vector).len() };
            gemm.product.load_right(asm, gemm.right_type, address, lanes)
        };
        for (ahead, line) in self.ahead.iter().cycle().zip(0..gemm.lines_across) {
            asm.prefetch_far(right.indexed(ahead, 1) + step * gemm.right.step + line * LINE_BYTES);
        }
        if gemm.product != Product::WordQuads {
            // A short step reads the last word of the row, and shifts out what the step before has had.
            let broadcast = |row| match asm.broadcast_bytes(left(row).offset(-(shortfall as isize)), 4) {
                word if shortfall > 0 => word >> (8 * shortfall as u32),
                word => word,
            };
            return gemm.product.outer(sums, self.vectors, broadcast, load);
        }
        for half in [0, 2] {
            let order = std::array::from_fn(|byte| (byte / 4 * 4 + half + byte % 4 / 2) as u8);
            let widened = |vector: usize| load(vector).shuffle_bytes(order).alternate_bytes(true);
            gemm.product.outer(sums, self.vectors, |row| asm.broadcast_bytes(left(row) + 2 * half, 4), widened);
        }
    }

    /// Applies the epilogue and writes the output.
    fn finish(&self, sums: Vec<Vector<'a>>) {
        /// General registers left over for operands that have none of their own, and for far addresses.
        const SPARE_SCALARS: usize = 3;
        let (asm, gemm) = (self.asm, self.gemm);
        let record = asm.scalar(self.record);
        let output_rows = self.row_offsets(&record, 1);
        let hold = |&pointer: &Address| (asm.free_scalars() > SPARE_SCALARS).then(|| asm.scalar(pointer));
        let held: Vec<Option<Scalar>> = self.streams.iter().map(hold).collect();
        // The addresses of a vector's lanes in a stream, and the registers that they need to stay alive.
        let lanes = |index: usize, tile_vector: usize| {
            let (stream, row) = (&gemm.streams[index], tile_vector / self.vectors);
            let size = stream.data_type.size();
            let own_base = held[index].is_none().then(|| asm.scalar(self.streams[index]));
            let other_map = stream.row_map.filter(|&map| map != 1);
            let own_row = other_map.map(|map| asm.scalar(record.at(record::row(gemm.rows, map, row) * WORD)));
            let base = held[index].as_ref().or(own_base.as_ref()).expect("one of the two was loaded");
            let start = match stream.row_map {
                Some(_) => base.indexed(own_row.as_ref().unwrap_or(&output_rows[row]), size),
                None => base.at(0),
            };
            let columns = &stream.columns[self.columns(tile_vector % self.vectors)];
            (columns.iter().map(|column| start + column * size).collect::<Vec<_>>(), [own_base, own_row])
        };

        let is_light = gemm.epilogue.is_light_with(asm, gemm.streams.iter().map(|stream| stream.data_type));
        let light = Epilogue::LIGHT_REGISTERS + if gemm.rows_adjoin { 3 } else { 0 };
        let spare = if is_light { light } else { 2 * Epilogue::MOST_REGISTERS };
        let kept = sums.len().saturating_sub(spare.saturating_sub(asm.free_vectors()));
        let set_aside = |(index, sum): (usize, Vector<'a>)| if index < kept { Ok(sum) } else { Err(sum.set_aside()) };
        let sums: Vec<Result<Vector, Address>> = sums.into_iter().enumerate().map(set_aside).collect();
        let output_type = gemm.streams[0].data_type;
        let is_exact = |step: &&Step| match **step {
            Step::Binary(BinaryAlgorithm::Add | BinaryAlgorithm::Subtract, operand) => {
                gemm.product.is_integer() && gemm.streams[1 + operand].data_type == DataType::S32
            }
            _ => false,
        };
        let exact = &gemm.epilogue.0[..gemm.epilogue.0.iter().take_while(is_exact).count()];
        let epilogue = gemm.epilogue.rest(exact.len(), output_type);
        let stays_integer = epilogue.0.is_empty() && output_type == DataType::S32 && gemm.product.is_integer();
        let prepare = |(index, sum): (usize, Result<Vector<'a>, Address>)| {
            let integers = |operand: usize| asm.gather_integers(DataType::S32, &lanes(1 + operand, index).0);
            let value = exact.iter().fold(sum.unwrap_or_else(|slot| asm.vector(slot)), |value, step| match *step {
                Step::Binary(BinaryAlgorithm::Add, operand) => value.integer_add(integers(operand)),
                Step::Binary(_, operand) => value.integer_subtract(integers(operand)),
                _ => value,
            });
            if gemm.product.is_integer() && !stays_integer { value.into_float() } else { value }
        };
        // For sums in the same columns.
        let results = |sums: Vec<(usize, Result<Vector<'a>, Address>)>| {
            let indices: Vec<usize> = sums.iter().map(|sum| sum.0).collect();
            let load = |operand: usize, value: usize| {
                asm.gather(gemm.streams[1 + operand].data_type, &lanes(1 + operand, indices[value]).0)
            };
            let is_shared = |operand: usize| gemm.streams[1 + operand].row_map.is_none();
            epilogue.apply_together(sums.into_iter().map(prepare).collect(), &is_shared, &load)
        };
        let result = |sum| results(vec![sum]).remove(0);
        let store = |index: usize, value: Vector| match stays_integer {
            true => value.scatter_integers(output_type, &lanes(0, index).0),
            false => value.scatter(output_type, &lanes(0, index).0),
        };
        let mut sums: Vec<_> = sums.into_iter().enumerate().collect();
        if is_light && kept == sums.len() && !gemm.rows_adjoin {
            let mut column = |vector| results(sums.extract_if(.., |sum| sum.0 % self.vectors == vector).collect());
            let mut columns: Vec<_> = (0..self.vectors).map(|vector| column(vector).into_iter()).collect();
            let in_order = (0..kept).filter_map(|index| Some((index, columns[index % self.vectors].next()?)));
            return in_order.for_each(|(index, value)| store(index, value));
        }
        if !gemm.rows_adjoin {
            asm.interleave(sums, |(index, sum)| store(index, result((index, sum))));
            return;
        }
        // Up to four rows of one vector at a time.
        let group = |index: usize| (index / self.vectors / 4, index % self.vectors);
        sums.sort_by_key(|sum| group(sum.0));
        while let Some(&(first, _)) = sums.first() {
            let count = sums.iter().take_while(|sum| group(sum.0) == group(first)).count();
            let values = asm.interleave(sums.drain(..count), result);
            asm.store_transposed(output_type, &lanes(0, first).0, values, !stays_integer);
        }
    }
}
