//! `output = epilogue(first * source * second^T)` for small constant matrices, on a vector of channels at a time.

use arrayvec::ArrayVec;

use super::epilogue::Epilogue;
use super::gemm::MAX_STREAMS;
use crate::jit::{Address, Asm, Generator, Kernel, Scalar, Variable, Vector};
use crate::memory::{DataType, Float};

pub const LOOPS: usize = 3;

/// A row for each output, and in it a factor for each input.
pub type Matrix = Vec<Vec<Float>>;

/// How a tensor is walked. All distances are in elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub data_type: DataType,
    /// To each row, and to each column, of the small matrix.
    pub places: [Vec<usize>; 2],
    /// To each lane.
    pub lanes: Vec<usize>,
    /// For each loop, outermost first.
    pub steps: [usize; LOOPS],
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transform {
    pub matrices: [Matrix; 2],
    pub epilogue: Epilogue,
    /// The output, the source, and then the epilogue's operands.
    pub tensors: Vec<Access>,
}

impl Transform {
    pub fn new(matrices: [Matrix; 2], tensors: Vec<Access>) -> Self {
        Self { matrices, epilogue: Epilogue::default(), tensors }
    }

    /// # Safety
    /// `kernel` comes from a [`Transform`], no count is zero, and every element that the loops reach is valid.
    #[inline]
    pub unsafe fn run(kernel: &Kernel, counts: [usize; LOOPS], tensors: impl IntoIterator<Item = *mut u8>) {
        let mut arguments = ArrayVec::<usize, { LOOPS + 1 + MAX_STREAMS }>::new();
        arguments.extend(counts);
        arguments.extend(tensors.into_iter().map(|tensor| tensor as usize));
        // SAFETY: the caller's contract.
        unsafe { kernel.run(&arguments) }
    }

    fn nest(&self, asm: &Asm, level: usize, pointers: &[Variable]) {
        if level == LOOPS {
            return self.tile(asm, pointers);
        }
        // Only the innermost loop is worth registers: two, and as many as leave some for the tile.
        let spare = |index: usize| if level + 1 < LOOPS { usize::MAX } else { 6 * usize::from(index > 1) };
        let counter = asm.scalar(asm.argument(level));
        let own = |(index, outer): (usize, &Variable)| Variable::new(asm, outer.word(), spare(index));
        let pointers: Vec<Variable> = pointers.iter().enumerate().map(own).collect();
        asm.count_down(&counter, || {
            self.nest(asm, level + 1, &pointers);
            for (pointer, tensor) in pointers.iter().zip(&self.tensors) {
                asm.advance(pointer.word(), tensor.data_type.bytes(tensor.steps[level]));
            }
        });
    }

    fn tile(&self, asm: &Asm, pointers: &[Variable]) {
        let ([first, second], [output, source, ..]) = (&self.matrices, &self.tensors[..]) else {
            return asm.fail("a transform needs two tensors");
        };
        let lanes = |tensor: &Access, base: &Scalar, row: usize, column: usize| -> Vec<Address> {
            let place = tensor.places[0][row] + tensor.places[1][column];
            tensor.lanes.iter().map(|lane| base.at(tensor.data_type.bytes(place + lane))).collect()
        };
        let [to, from] = [0, 1].map(|tensor| asm.scalar(pointers[tensor].word()));
        let is_light = self.epilogue.is_light_with(asm, self.tensors.iter().map(|tensor| tensor.data_type));
        let busiest = self.matrices.iter().map(|matrix| matrix.len() + matrix[0].len() + 2).max().unwrap_or(0);
        let mut spare =
            asm.free_vectors().saturating_sub(if is_light { busiest } else { 2 * Epilogue::MOST_REGISTERS });

        let mut halfway: Vec<Vec<Result<Vector, Address>>> = first.iter().map(|_| Vec::new()).collect();
        for column in 0..source.places[1].len() {
            let load = |row| asm.gather(source.data_type, &lanes(source, &from, row, column));
            for (row, value) in halfway.iter_mut().zip(multiply(first, (0..first[0].len()).map(load).collect())) {
                row.push(if spare > 0 { Ok(value) } else { Err(value.set_aside()) });
                spare = spare.saturating_sub(1);
            }
        }
        // Lanes in separate planes are written a row of the tile at a time.
        let transposes = output.lanes.get(1) > Some(&1) && output.places[1] == [0, 1, 2, 3][..second.len().min(4)];
        for (row, values) in halfway.into_iter().enumerate() {
            let values = values.into_iter().map(|value| value.unwrap_or_else(|slot| asm.vector(slot))).collect();
            let results = asm.interleave(multiply(second, values).into_iter().enumerate(), |(column, value)| {
                let load = |operand: usize| {
                    let (tensor, base) = (&self.tensors[2 + operand], asm.scalar(pointers[2 + operand].word()));
                    asm.gather(tensor.data_type, &lanes(tensor, &base, row, column))
                };
                let value = self.epilogue.apply(value, &load);
                if transposes {
                    return Some(value);
                }
                value.scatter(output.data_type, &lanes(output, &to, row, column));
                None
            });
            if transposes {
                let results = results.into_iter().flatten().collect();
                asm.store_transposed(output.data_type, &lanes(output, &to, row, 0), results, true);
            }
        }
    }
}

impl Generator for Transform {
    fn emit(&self, asm: &Asm) {
        let pointers: Vec<_> =
            (0..self.tensors.len()).map(|tensor| Variable::Stack(asm.argument(LOOPS + tensor))).collect();
        asm.narrowed(self.tensors[0].lanes.len(), || self.nest(asm, 0, &pointers));
    }
}

/// The sum of the inputs with a factor other than zero, of which there is one at least.
fn combination<'a>(inputs: &[Vector<'a>], factors: impl Iterator<Item = f32>) -> Vector<'a> {
    let mut terms: Vec<_> = inputs.iter().zip(factors).filter(|term| term.1 != 0.0).collect();
    terms.sort_by_key(|term| term.1 != 1.0);
    let (sum, rest) = match terms[..] {
        [(first, 1.0), (second, 1.0), ..] => (first + second, &terms[2..]),
        [(first, 1.0), (second, -1.0), ..] => (first - second, &terms[2..]),
        [(first, 1.0), ..] => (first.copy(), &terms[1..]),
        _ => (terms[0].0 * terms[0].1, &terms[1..]),
    };
    rest.iter().fold(sum, |sum, &(input, factor)| match factor {
        1.0 => sum + input,
        -1.0 => sum - input,
        _ => {
            sum.add_product(input, factor);
            sum
        }
    })
}

/// `matrix * inputs`. Neighbouring rows or columns that differ only in signs share their work.
fn multiply<'a>(matrix: &Matrix, mut inputs: Vec<Vector<'a>>) -> Vec<Vector<'a>> {
    let mut rows: Vec<Vec<f32>> = matrix.iter().map(|row| row.iter().map(|factor| factor.0).collect()).collect();
    for column in 1..inputs.len() {
        if rows.len() > 1 && rows.iter().all(|row| row[column - 1].abs() == row[column].abs()) {
            let difference = &inputs[column - 1] - &inputs[column];
            inputs[column - 1].accumulate(&inputs[column]);
            inputs[column] = difference;
            rows.iter_mut().for_each(|row| {
                let unused = if row[column - 1] == row[column] { column } else { column - 1 };
                (row[column], row[unused]) = (row[column - 1], 0.0);
            });
        }
    }
    let mut outputs = Vec::new();
    while let Some(row) = rows.get(outputs.len()) {
        let is_twin = |next: &&Vec<f32>| row.iter().zip(*next).all(|(own, other)| own.abs() == other.abs());
        let Some(twin) = rows.get(outputs.len() + 1).filter(is_twin) else {
            outputs.push(combination(&inputs, row.iter().copied()));
            continue;
        };
        let part =
            |sign: f32| row.iter().zip(twin).map(move |(&own, &other)| if own == sign * other { own } else { 0.0 });
        let scale = part(-1.0).rfind(|&factor| factor != 0.0).unwrap_or(1.0);
        let (sum, odd) =
            (combination(&inputs, part(1.0)), combination(&inputs, part(-1.0).map(|factor| factor / scale)));
        let difference = sum.copy();
        sum.add_product(&odd, scale);
        difference.subtract_product(&odd, scale);
        outputs.extend([sum, difference]);
    }
    outputs
}
