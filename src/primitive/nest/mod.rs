//! Plans maps over whole tensors, with any layouts and broadcasts.

mod rows;
mod task;
mod view;

use super::fusion::{Fusion, Tensor};
use super::{Operation, Plan, Planner};
use crate::ensure_served;
use crate::error::Result;
use crate::kernel::epilogue::Epilogue;
use crate::kernel::map::{DESTINATION, FIRST_OPERAND, Loop, SOURCE};
use crate::memory::{DataType, Dims, MemoryDesc};
use crate::runtime::Target;
pub use rows::rows;
use task::{Stages, Task};
pub use view::{Indexing, Piece, View, cut};

/// The plan of a primitive that consists of maps. Those of one stage run together, and the stages in order.
pub struct Nest {
    target: Target,
    stages: Vec<Vec<Task>>,
}

/// `desc`, or if that is `any`, its shape in the layout of `model`.
pub fn resolved(desc: &MemoryDesc, model: &MemoryDesc) -> Result<MemoryDesc> {
    if desc.is_any() && desc.rank() == model.rank() { desc.like(model) } else { Ok(desc.clone()) }
}

/// The plan of `destination = epilogue(source)`, with the destination's padding written as zero.
pub fn map(planner: &mut Planner, destination: Tensor, source: View, fusion: Fusion) -> Result<Box<dyn Plan>> {
    let mut nest = Nest::new(planner);
    nest.add_fused(planner, destination.desc.dims(), destination.clone().into(), source, fusion)?;
    nest.zero_padding(planner, &destination)?;
    Ok(Box::new(nest))
}

/// Whether a tensor of 4-bit elements is reached in whole bytes throughout a piece.
fn is_paired(piece: &Piece, tensor: usize) -> bool {
    let steps = || piece.loops.iter().map(|each| (each.extent.unwrap_or(0), each.strides[tensor]));
    piece.offsets[tensor] % 2 == 0
        && steps().filter(|&(_, stride)| stride == 1).count() == 1
        && steps().all(|(extent, stride)| if stride == 1 { extent % 2 == 0 } else { stride % 2 == 0 && stride != 0 })
}

impl Nest {
    pub fn new(planner: &Planner) -> Self {
        Self { target: planner.target, stages: vec![Vec::new()] }
    }

    pub fn is_empty(&self) -> bool {
        self.stages.iter().all(Vec::is_empty)
    }

    /// Makes the maps that follow wait for those so far.
    pub fn next_stage(&mut self) {
        self.stages.push(Vec::new());
    }

    /// Adds `to = epilogue(from)` over `dims`.
    pub fn add_fused(
        &mut self,
        planner: &mut Planner,
        dims: &[usize],
        to: View,
        from: View,
        fusion: Fusion,
    ) -> Result<()> {
        let views = [to, from].into_iter().chain(fusion.operands.into_iter().map(View::from));
        self.add(planner, dims, views.collect(), &fusion.epilogue)
    }

    /// Adds a map over `dims`. The views are numbered as a map's tensors are, and an absent one reads as zero.
    pub fn add(
        &mut self,
        planner: &mut Planner,
        dims: &[usize],
        mut views: Vec<View>,
        epilogue: &Epilogue,
    ) -> Result<()> {
        let types: Vec<DataType> = views.iter().map(|view| view.tensor.desc.data_type()).collect();
        let is_copy = epilogue.0.is_empty() && types[DESTINATION] == types[SOURCE];
        ensure_served!(is_copy || types.iter().all(|each| each.bits() <= 32), "arithmetic on 64-bit types");
        // The planner refuses `any` when it finishes, and features that were not accepted.
        if dims.contains(&0) || !views.iter().all(|view| view.tensor.desc.is_strided()) {
            return Ok(());
        }
        let pieces = cut(dims, &views)?;
        let written = views[DESTINATION].tensor.clone();
        let splits_bytes = |tensor: usize| {
            let is_own = tensor < FIRST_OPERAND || views[tensor].tensor.slot == written.slot;
            types[tensor].bits() == 4 && !(is_own && pieces.iter().all(|piece| is_paired(piece, tensor)))
        };
        let widened: Vec<usize> = (0..views.len()).filter(|&tensor| splits_bytes(tensor)).collect();
        for &tensor in &widened {
            let narrow = views[tensor].tensor.clone();
            let slot = planner.scratch(DataType::F32.bytes(2 * bytes_spanned(&narrow.desc)));
            views[tensor].tensor = Tensor { slot, desc: narrow.desc.with_type(DataType::F32) };
            self.convert_span(&views[tensor].tensor, &narrow, &narrow.desc);
            self.next_stage();
        }
        let tensors: Vec<&Tensor> = views.iter().map(|view| &view.tensor).collect();
        pieces.into_iter().for_each(|piece| self.push(&tensors, piece, epilogue));
        if widened.contains(&DESTINATION) {
            self.next_stage();
            self.convert_span(&written, tensors[DESTINATION], &written.desc);
            self.next_stage();
        }
        Ok(())
    }

    /// Converts every byte that a tensor of 4-bit elements spans, gaps included.
    fn convert_span(&mut self, to: &Tensor, from: &Tensor, narrow: &MemoryDesc) {
        let all = Loop { extent: Some(2 * bytes_spanned(narrow)), strides: vec![1, 1] };
        self.push(&[to, from], Piece { offsets: vec![0, 0], loops: vec![all] }, &Epilogue::default());
    }

    fn push(&mut self, tensors: &[&Tensor], piece: Piece, epilogue: &Epilogue) {
        let stage = self.stages.len() - 1;
        self.stages[stage].push(Task::new(tensors, piece, epilogue));
    }

    /// Adds the maps that write zeros to a tensor's padding.
    pub fn zero_padding(&mut self, planner: &mut Planner, tensor: &Tensor) -> Result<()> {
        let desc = &tensor.desc;
        if !desc.has_padding() || desc.is_empty() {
            return Ok(());
        }
        let data_type = if desc.data_type().bits() < 8 { DataType::F32 } else { desc.data_type() };
        let zero = View::zeros(data_type)?;
        let whole = View { tensor: tensor.clone(), axes: std::array::from_fn(|_| Indexing::Shifted(0)) };
        let mut dims: Dims = desc.padded_dims().iter().copied().collect();
        for (axis, &extent) in desc.dims().iter().enumerate() {
            dims[axis] -= extent;
            // Half a byte is written by rewriting the whole tensor, which must be at rest.
            if desc.data_type().bits() < 8 {
                self.next_stage();
            }
            let views = vec![whole.clone().with(axis, Indexing::Shifted(extent)), zero.clone()];
            self.add(planner, &dims, views, &Epilogue::default())?;
            dims[axis] = extent;
        }
        Ok(())
    }
}

/// From a tensor's first element to its last.
fn bytes_spanned(desc: &MemoryDesc) -> usize {
    desc.span() - desc.data_type().bytes(desc.offset())
}

impl Plan for Nest {
    fn build(&self) -> Result<Box<dyn Operation>> {
        Ok(Box::new(Stages::new(self.target, &self.stages)?))
    }
}
