//! Runs a problem on pieces of its tensors that fit the cache, each on one thread.

use crate::error::Result;
use crate::memory::{Argument, Attributes, Dims, MemoryDesc};
use crate::primitive::fusion::Tensor;
use crate::primitive::multiples::least_common_multiple;
use crate::primitive::{Execution, Nested, Operation, Plan, Planner, Problem, try_parallel};
use crate::runtime::share;

/// Cycles that a piece's problem takes for each element, roughly.
const CYCLES: f64 = 1.0;
/// Adjacent elements below which a piece would waste lanes and cache lines.
const SHORTEST_RUN: usize = 64;

#[derive(Clone)]
struct Pieces<const N: usize> {
    tensors: [(Argument, Tensor); N],
    /// Each axis that is cut, and the extent of a piece along it. Only along the last can a piece fall short.
    cuts: Vec<(usize, usize)>,
    /// For a whole piece and a short one.
    steps: [Nested; 2],
    parts: usize,
}

/// The plan that cuts tensors of one shape along their `free` axes. `problem` gets the descriptors of a piece.
pub fn in_pieces<const N: usize, P: Problem>(
    planner: &mut Planner,
    tensors: &[(Argument, Tensor); N],
    free: &[usize],
    problem: impl Fn([MemoryDesc; N]) -> P,
) -> Result<Box<dyn Plan>> {
    let leader = &tensors[0].1.desc;
    let parts = planner.target.threads_for(CYCLES * leader.elements() as f64);
    let room = (planner.target.l2_bytes / 64).min(leader.elements() / parts);
    let (mut dims, mut cuts): (Dims, Vec<_>) = (leader.dims().iter().copied().collect(), Vec::new());
    for axis in leader.order().into_iter().filter(|axis| free.contains(axis)) {
        let elements: usize = dims.iter().product();
        let grain = tensors.iter().map(|(_, tensor)| tensor.desc.block(axis)).fold(1, least_common_multiple);
        let least = SHORTEST_RUN.div_ceil(leader.strides()[axis].max(1));
        let fitting = room.div_ceil(elements / dims[axis]);
        // Where the pieces are few, each part gets as many.
        let (outer, count) = (leader.elements() / elements, dims[axis].div_ceil(fitting.max(1)));
        let count = if outer * count < 8 * parts && count > 1 { (count / parts).max(1) * parts } else { count };
        let length = dims[axis].div_ceil(count).max(least).next_multiple_of(grain);
        if length < dims[axis] {
            dims[axis] = length;
            cuts.push((axis, length));
        }
        if dims[axis] > 1 {
            break;
        }
    }
    let (mut short, mut starts) = (dims.clone(), dims.iter().map(|_| 0).collect::<Dims>());
    let whole_starts = starts.clone();
    if let Some(&(axis, length)) = cuts.last() {
        starts[axis] = (leader.dims()[axis] - 1) / length * length;
        short[axis] = leader.dims()[axis] - starts[axis];
    }
    let mut step = |dims: &[usize], starts: &[usize]| {
        let mut descs = tensors.each_ref().map(|(_, tensor)| tensor.desc.clone());
        for desc in descs.iter_mut().filter(|desc| !desc.is_zero()) {
            *desc = desc.submemory(dims, starts)?.without_offset();
        }
        planner.nest_each(parts, problem(descs), &Attributes::default())
    };
    let steps = [step(&dims, &whole_starts)?, step(&short, &starts)?];
    Ok(Box::new(Pieces { tensors: tensors.clone(), cuts, steps, parts }))
}

impl<const N: usize> Plan for Pieces<N> {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new(self.clone()))
    }
}

impl<const N: usize> Pieces<N> {
    fn run(&self, run: &Execution, part: usize, mut number: usize) -> Result<()> {
        let mut arguments = self.tensors.each_ref().map(|(argument, tensor)| (*argument, run.pointer(tensor.slot)));
        let mut is_short = false;
        for &(axis, length) in self.cuts.iter().rev() {
            let extent = self.tensors[0].1.desc.dims()[axis];
            let start = number % extent.div_ceil(length) * length;
            number /= extent.div_ceil(length);
            is_short |= start + length > extent;
            for ((_, pointer), (_, Tensor { desc, .. })) in arguments.iter_mut().zip(&self.tensors) {
                *pointer = pointer.wrapping_add(desc.data_type().bytes(desc.offset_along(axis, start)));
            }
        }
        // SAFETY: each pointer is at a piece of the shape that the step was planned for, which no other part has.
        unsafe { self.steps[usize::from(is_short)].run_part(run, part, &arguments) }
    }
}

impl<const N: usize> Operation for Pieces<N> {
    fn execute(&self, run: &Execution) -> Result<()> {
        let dims = self.tensors[0].1.desc.dims();
        let count = self.cuts.iter().map(|&(axis, length)| dims[axis].div_ceil(length)).product();
        try_parallel(self.parts, |part| {
            share(count, self.parts, part).try_for_each(|number| self.run(run, part, number))
        })
    }
}
