//! Copies a block of a factor into the type and layout in which a kernel reads it.

use std::cmp::Reverse;

use arrayvec::ArrayVec;

use super::shape::{DEPTH, Factor, Matrix, Position};
use crate::error::Result;
use crate::kernel::epilogue::Epilogue;
use crate::kernel::map::{Loop, Map, SOURCE};
use crate::memory::DataType;
use crate::primitive::Execution;
use crate::runtime::Isa;

/// One axis of a block: a number of units that is given at each call, each cut into smaller and smaller pieces.
pub struct Cut {
    pub axis: usize,
    /// Rising from 1. The last is the unit.
    pub levels: Vec<usize>,
}

pub struct Stager {
    map: Map,
    /// The source and the epilogue's operands.
    inputs: Vec<Matrix>,
    /// The axis and the unit of each of the map's given extents.
    given: Vec<(usize, usize)>,
}

impl Stager {
    pub fn new(isa: Isa, factor: &Factor, epilogue: &Epilogue, staged: &Matrix, cuts: [Cut; 2]) -> Result<Self> {
        let tensors: Vec<&Matrix> = std::iter::once(staged).chain(factor.tensors()).collect();
        let mut loops: Vec<(Loop, (usize, usize))> = Vec::new();
        for Cut { axis, levels } in cuts.iter().rev() {
            for (index, &level) in levels.iter().enumerate().rev() {
                let strides = tensors.iter().map(|matrix| matrix.axes[*axis].offset(level) as isize).collect();
                loops.push((Loop { extent: levels.get(index + 1).map(|next| next / level), strides }, (*axis, level)));
            }
        }
        loops.retain(|each| each.0.extent != Some(1));
        // The source is the one that may come from far away, so it is read in order.
        loops.sort_by_key(|(each, (axis, _))| (Reverse(each.strides[SOURCE]), *axis == DEPTH));
        let given = loops.iter().filter(|each| each.0.extent.is_none()).map(|each| each.1).collect();
        let loops: Vec<Loop> = loops.into_iter().map(|each| each.0).collect();
        let types: Vec<DataType> = tensors.iter().map(|matrix| matrix.data_type).collect();
        Ok(Self { map: Map::new(isa, &types, &loops, epilogue)?, inputs: factor.tensors().cloned().collect(), given })
    }

    /// Stages the block of `sizes` that starts at `position`.
    ///
    /// # Safety
    /// The block lies in the factor and consists of whole units, and `to` has room for it.
    pub unsafe fn run(&self, run: &Execution, batch: &[usize], position: Position, sizes: Position, to: *mut u8) {
        let inputs = self.inputs.iter().map(|matrix| matrix.address(run, batch, position));
        let tensors: ArrayVec<usize, 4> = std::iter::once(to).chain(inputs).map(|pointer| pointer as usize).collect();
        // SAFETY: the caller's contract.
        unsafe { self.map.run(&tensors, &[0, 1].map(|index| sizes[self.given[index].0] / self.given[index].1)) }
    }
}
