//! Shares maps between threads, and runs them.

use arrayvec::ArrayVec;

use super::view::Piece;
use crate::error::Result;
use crate::kernel::epilogue::Epilogue;
use crate::kernel::map::{DESTINATION, Hints, LINE_BITS, Loop, Map, SOURCE, Share, bytes, can_stream};
use crate::kernel::streaming::Twins;
use crate::memory::DataType;
use crate::primitive::fusion::{MOST_TENSORS, Tensor};
use crate::primitive::{Execution, Operation, Slot};
use crate::runtime::{Isa, LINE_BYTES, Target, parallel, share};

/// Adjacent elements that stay with one thread, so that threads share few cache lines and no byte.
const GRAIN: usize = 32;
/// What an absent tensor reads as.
static ZERO: u64 = 0;

/// One map over one piece.
pub struct Task {
    slots: Vec<Slot>,
    types: Vec<DataType>,
    piece: Piece,
    epilogue: Epilogue,
}

impl Task {
    pub fn new(tensors: &[&Tensor], piece: Piece, epilogue: &Epilogue) -> Self {
        let (slots, types) = tensors.iter().map(|tensor| (tensor.slot, tensor.desc.data_type())).unzip();
        Self { slots, types, piece, epilogue: epilogue.clone() }
    }

    fn cycles(&self, isa: Isa) -> f64 {
        let elements = |tensor: usize| {
            let moving = self.piece.loops.iter().filter(|each| each.strides[tensor] != 0);
            moving.map(|each| extent(each) as f64).product::<f64>()
        };
        let bits: f64 = self.types.iter().enumerate().map(|(tensor, each)| elements(tensor) * each.bits() as f64).sum();
        let instructions = (4 + self.epilogue.cost()) as f64 * elements(DESTINATION) / isa.lanes() as f64;
        // The second-level cache moves a vector in a cycle.
        (bits / (32 * isa.lanes()) as f64).max(instructions / 2.5)
    }

    /// Whether a loop has to stay in the kernel, which transposes along it.
    fn crosses(&self, depth: usize) -> bool {
        self.piece.loops[depth].strides[SOURCE] == 1 && self.piece.loops[depth].strides[DESTINATION] != 1
    }

    /// The loop to share out together with those around it, and the iterations of it that stay together: the outermost
    /// that balances the parts, or else the one that comes closest.
    fn split(&self, parts: usize) -> Option<(usize, usize)> {
        let (mut outer, mut best) = (1, None);
        for (depth, each) in self.piece.loops.iter().enumerate() {
            let line = GRAIN.max(LINE_BITS / self.types[DESTINATION].bits());
            let grain = if each.strides[..=SOURCE].contains(&1) { line } else { 1 };
            let (items, total) = (outer * extent(each).div_ceil(grain), outer * extent(each));
            let longest = (items.div_ceil(parts) * grain.min(extent(each))) as f64 / total as f64;
            if best.is_none_or(|(_, _, least)| longest < 0.95 * least) {
                best = Some((depth, grain, longest));
            }
            let halves_bytes = each.strides.iter().zip(&self.types).any(|(&step, each)| step == 1 && each.bits() < 8);
            if longest * parts as f64 <= 1.05 || halves_bytes {
                break;
            }
            outer = if self.crosses(depth) { outer } else { total };
        }
        best.map(|(depth, grain, _)| (depth, grain))
    }

    fn build(&self, target: Target, parts: usize) -> Result<Job> {
        let in_bytes = |offsets: &[isize], times: usize| -> Vec<isize> {
            offsets.iter().zip(&self.types).map(|(&offset, &each)| bytes(each, offset * times as isize)).collect()
        };
        let starts = self.slots.iter().copied().zip(in_bytes(&self.piece.offsets, 1)).collect();
        let (mut loops, mut shared, mut share, mut length) = (self.piece.loops.clone(), Vec::new(), None, 0);
        if let Some((depth, grain)) = (parts > 1).then(|| self.split(parts)).flatten() {
            length = loops[depth].extent.take().unwrap_or(0);
            shared.push((length.div_ceil(grain), in_bytes(&loops[depth].strides, grain)));
            let mut crosses = (0..depth).map(|depth| self.crosses(depth));
            let outer: Vec<Loop> = loops.extract_if(..depth, |_| crosses.next() == Some(false)).collect();
            shared.extend(outer.iter().rev().map(|each| (extent(each), in_bytes(&each.strides, 1))));
            let typical = length.min(length * outer.iter().map(extent).product::<usize>() / parts);
            share = Some(Share { grain, rest: length % grain, typical });
        }
        let map = |streams| Map::with_hints(target.isa, &self.types, &loops, &self.epilogue, Hints { share, streams });
        let written = self.types[DESTINATION].bytes(self.piece.loops.iter().map(extent).product());
        let streams = target.outgrows_caches(written, parts) && can_stream(self.types[DESTINATION], &self.piece.loops);
        let (items, grain) = (shared.iter().map(|each| each.0).product(), share.map_or(1, |share| share.grain));
        Ok(Job { maps: Twins::new(streams.then_some(LINE_BYTES), map)?, starts, shared, items, grain, length })
    }
}

/// All the loops of a piece are fixed.
fn extent(each: &Loop) -> usize {
    each.extent.unwrap_or(0)
}

struct Job {
    maps: Twins<Map>,
    /// Each tensor, and the bytes to the piece.
    starts: Vec<(Slot, isize)>,
    /// The (extent, byte strides) of the loops that threads share, innermost first. That one counts grains, and the
    /// kernel runs it. Empty if the first part does everything.
    shared: Vec<(usize, Vec<isize>)>,
    items: usize,
    grain: usize,
    /// Iterations of the innermost shared loop.
    length: usize,
}

impl Job {
    #[inline]
    fn addresses(&self, run: &Execution, addresses: &mut ArrayVec<usize, MOST_TENSORS>) {
        addresses.clear();
        for &(slot, offset) in &self.starts {
            let base = if slot.is_present() { run.pointer(slot) as usize } else { &raw const ZERO as usize };
            addresses.push(base.wrapping_add_signed(offset));
        }
    }

    /// # Safety
    /// As [`Map::run`].
    #[inline]
    unsafe fn call(&self, addresses: &[usize], extents: &[usize]) {
        let map = self.maps.choose(addresses[DESTINATION], &addresses[SOURCE..]);
        // SAFETY: the caller's contract.
        unsafe { map.run(addresses, extents) }
    }

    fn run(&self, run: &Execution, parts: usize, part: usize) {
        let mut addresses = ArrayVec::new();
        let Some(&(grains, _)) = self.shared.first() else {
            if part == 0 {
                self.addresses(run, &mut addresses);
                // SAFETY: the piece was cut from the descriptors that the tensors were checked against.
                unsafe { self.call(&addresses, &[]) };
            }
            return;
        };
        let mut items = share(self.items, parts, part);
        while !items.is_empty() {
            self.addresses(run, &mut addresses);
            let mut rest = items.start;
            for (extent, strides) in &self.shared {
                let index = (rest % extent) as isize;
                rest /= extent;
                for (address, stride) in addresses.iter_mut().zip(strides) {
                    *address = address.wrapping_add_signed(index * stride);
                }
            }
            let first = items.start % grains;
            let count = items.len().min(grains - first);
            // SAFETY: as above, and no other part has these items.
            unsafe { self.call(&addresses, &[(count * self.grain).min(self.length - first * self.grain)]) };
            items.start += count;
        }
    }
}

/// For each stage, its number of parts and its jobs. Each part takes its share of every job.
pub struct Stages(Vec<(usize, Vec<Job>)>);

impl Stages {
    pub fn new(target: Target, stages: &[Vec<Task>]) -> Result<Self> {
        let build = |tasks: &Vec<Task>| {
            let parts = target.threads_for(tasks.iter().map(|task| task.cycles(target.isa)).sum());
            Ok((parts, tasks.iter().map(|task| task.build(target, parts)).collect::<Result<_>>()?))
        };
        stages.iter().filter(|tasks| !tasks.is_empty()).map(build).collect::<Result<_>>().map(Self)
    }
}

impl Operation for Stages {
    fn execute(&self, run: &Execution) -> Result<()> {
        for (parts, jobs) in &self.0 {
            parallel(*parts, |part| jobs.iter().for_each(|job| job.run(run, *parts, part)));
        }
        Ok(())
    }
}
