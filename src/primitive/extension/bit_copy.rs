//! A copy of bits between layouts whose bytes do not hold the same eight, as weights need once.

use crate::error::Result;
use crate::memory::{Argument, DataType, MemoryDesc, Propagation};
use crate::primitive::elementwise::ensure_same_shape;
use crate::primitive::{Execution, Kind, Operation, Plan, Planner, Problem, Slot};
use crate::runtime::heap;
use crate::{ensure, ensure_served};

/// Both descriptors count bits where they would count bytes. The destination's other bits are cleared.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct BitCopy {
    pub source: MemoryDesc,
    pub destination: MemoryDesc,
}

#[derive(Clone)]
struct Copier {
    problem: BitCopy,
    /// The source, the destination, and a copy of the source, since those two may be one buffer.
    slots: [Slot; 3],
}

fn bytes(bits: &MemoryDesc) -> usize {
    bits.span().div_ceil(8)
}

impl Problem for BitCopy {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        ensure_same_shape(&self.source, &self.destination)?;
        ensure!(self.source.is_strided() && self.destination.is_strided(), "a copy of bits needs two layouts");
        ensure_served!(self.destination.offset() == 0, "a copy of single bits into a part of a tensor");
        let is_listable = self.source.dims().iter().all(|&size| size <= 1 << 24);
        ensure_served!(is_listable, "a copy of single bits has over 2^24 along an axis");
        planner.kind(Kind::Reorder, Propagation::Undefined);
        planner.implementation("bits");
        let [from, to] = [&self.source, &self.destination].map(|bits| MemoryDesc::plain(&[bytes(bits)], DataType::U8));
        let slots = [
            planner.input(Argument::SOURCE, &from?),
            planner.output(Argument::DESTINATION, &to?),
            planner.scratch(bytes(&self.source)),
        ];
        Ok(Box::new(Copier { problem: self.clone(), slots }))
    }
}

/// For each axis and index along it, the bits that it adds in the source and in the destination.
type Offsets = Vec<Vec<[usize; 2]>>;

impl Plan for Copier {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let BitCopy { source, destination } = &self.problem;
        heap::ensure_room(source.dims().iter().sum(), size_of::<[usize; 2]>())?;
        let along = |axis: usize| {
            (0..source.dims()[axis])
                .map(|index| [source, destination].map(|desc| desc.offset_along(axis, index)))
                .collect()
        };
        Ok(Box::new((self.clone(), (0..source.rank()).map(along).collect::<Offsets>())))
    }
}

fn copy(axes: &[Vec<[usize; 2]>], [from, to]: [usize; 2], source: &[u8], destination: &mut [u8]) {
    for (from, to) in axes[0].iter().map(|offsets| (from + offsets[0], to + offsets[1])) {
        match &axes[1..] {
            [] => destination[to / 8] |= (source[from / 8] >> (from % 8) & 1) << (to % 8),
            inner => copy(inner, [from, to], source, destination),
        }
    }
}

impl Operation for (Copier, Offsets) {
    fn execute(&self, run: &Execution) -> Result<()> {
        let (Copier { problem, slots }, offsets) = self;
        let ([given, result, kept], length) = (slots.map(|slot| run.pointer(slot)), bytes(&problem.source));
        // SAFETY: each slot was declared as so many bytes, and the source is not used once it has been copied.
        let (source, destination) = unsafe {
            kept.copy_from_nonoverlapping(given, length);
            (
                std::slice::from_raw_parts(kept, length),
                std::slice::from_raw_parts_mut(result, bytes(&problem.destination)),
            )
        };
        destination.fill(0);
        copy(offsets, [problem.source.offset(), 0], source, destination);
        Ok(())
    }
}
