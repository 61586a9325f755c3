//! Runs a dense correlation: stages each block of the image and calls the kernels of its class.

use std::ops::Range;
use std::sync::Arc;

use arrayvec::ArrayVec;

use super::grid::Piece;
use super::plan::{DensePlan, ZEROS};
use super::program::{Builder, Invocation, Stage, channel_offset};
use super::staging::{Source, Stager};
use super::sweep::{Pixel, dot, for_each_class, locate};
use crate::error::Result;
use crate::kernel::gemm::{Call, MAX_STREAMS};
use crate::primitive::convolution::weights_axis;
use crate::primitive::fusion::Tensor;
use crate::primitive::{Execution, Operation, Plan};
use crate::runtime::{heap, parallel};

/// Some output channels of one group.
struct ChannelTile {
    /// Tiles of one class lie alike in the weights and in every stream.
    class: usize,
    /// Bytes from the slab to the group in the image.
    image: usize,
    weights: usize,
    streams: Vec<usize>,
}

struct Dense {
    plan: DensePlan,
    stager: Option<Stager>,
    tiles: Vec<ChannelTile>,
    /// For each class of block, and each class of channel tile.
    programs: Vec<Arc<Vec<Vec<Stage>>>>,
}

impl Plan for DensePlan {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let (job, (inputs, outputs)) = (&self.job, self.job.channels());
        let (image, weights) = (&job.input.desc, &job.weights.desc);
        let builder = Builder { plan: self, streams: job.streams().map(|stream| &stream.desc).collect() };
        heap::ensure_room(job.shape.groups * outputs.div_ceil(self.tile_channels), 4 * size_of::<ChannelTile>())?;
        let mut classes = Vec::new();
        let mut tiles = Vec::new();
        for group in 0..job.shape.groups {
            for start in (0..outputs).step_by(self.tile_channels) {
                let (channels, first) = (start..outputs.min(start + self.tile_channels), group * outputs + start);
                let places = builder.streams.iter().map(|desc| first % desc.block(1));
                let key: Vec<usize> =
                    places.chain([channels.len(), start % weights.block(weights_axis::OUT)]).collect();
                let class = classes.iter().position(|(known, _, _)| *known == key).unwrap_or_else(|| {
                    classes.push((key, group, channels));
                    classes.len() - 1
                });
                let in_slab = group % self.slab.groups;
                let in_place = image.data_type().bytes(image.offset_along(1, in_slab * inputs));
                let in_weights =
                    weights.offset_along(weights_axis::GROUP, group) + weights.offset_along(weights_axis::OUT, start);
                tiles.push(ChannelTile {
                    class,
                    image: if self.staged.is_present() { self.view.offset(in_slab * inputs) } else { in_place },
                    weights: weights.data_type().bytes(in_weights),
                    streams: builder
                        .streams
                        .iter()
                        .map(|desc| desc.data_type().bytes(channel_offset(desc, first)))
                        .collect(),
                });
            }
        }
        let examples = self.grid.blocks.map(|blocks| blocks.examples());
        let programs = |block: Pixel<&Range<usize>>| {
            classes.iter().map(|(_, group, channels)| builder.stages(block, *group, channels.clone())).collect()
        };
        let zero_points = job.zero_points.as_ref().map(|tensor| &tensor.desc);
        let source = Source { image, strides: self.strides[0], zero_points, slab: self.slab, twin: None };
        let sizes = self.grid.sizes();
        let stager =
            || Stager::new(self.target.isa, &source, &self.sweeps, sizes, &self.view, self.product.left_type());
        Ok(Box::new(Dense {
            plan: self.clone(),
            stager: self.staged.is_present().then(stager).transpose()?,
            tiles,
            programs: for_each_class(&examples, self.skips_padding(), programs)?,
        }))
    }
}

impl Operation for Dense {
    fn execute(&self, run: &Execution) -> Result<()> {
        self.plan.conversions.around(run, || {
            parallel(self.plan.grid.parts(), |part| {
                let (mut call, mut staged_class) = (Call::default(), None);
                call.zeros = ZEROS.0.as_ptr();
                for piece in self.plan.grid.pieces(part) {
                    // SAFETY: the plan placed every piece inside its tensors, and pieces write distinct outputs.
                    unsafe { self.compute(run, part, &piece, &mut call, &mut staged_class) };
                }
            });
            Ok(())
        })
    }
}

impl Dense {
    /// # Safety
    /// `piece` is of this plan, and no other thread uses `part`'s scratch memory, which holds a `staged_class` block.
    unsafe fn compute(
        &self,
        run: &Execution,
        part: usize,
        piece: &Piece,
        call: &mut Call,
        staged_class: &mut Option<usize>,
    ) {
        let (plan, job, depth) = (&self.plan, &self.plan.job, &self.plan.depth);
        let (block, class) = locate(&plan.grid.blocks, piece.block);
        let at_channel = |tensor: &Tensor| {
            let offset = channel_offset(&tensor.desc, piece.slab * plan.slab.groups * plan.slab.channels);
            tensor.at(run, offset)
        };
        let image = match &self.stager {
            Some(stager) => {
                let (tile, zero_points) = (run.part(plan.staged, part), job.zero_points.as_ref().map(at_channel));
                let pointers = [tile, at_channel(&job.input), zero_points.unwrap_or_default()];
                let is_new = staged_class.replace(class) != Some(class);
                // SAFETY: the tile was sized from the view, the padding is null or a byte, and the caller's contract.
                unsafe {
                    let padding = run.pointer(plan.padding).as_ref().copied().unwrap_or(0);
                    stager.fill(&block, pointers, is_new.then_some(padding));
                }
                tile
            }
            None => {
                let first = std::array::from_fn(|axis| block[axis].start * plan.sweeps[axis].stride);
                let padding =
                    plan.sweeps.iter().zip(plan.view.pitch).map(|(sweep, pitch)| sweep.offsets[0] * pitch as isize);
                at_channel(&job.input).wrapping_add(dot(first, plan.view.pitch)).wrapping_offset(padding.sum())
            }
        };
        let first_output = std::array::from_fn(|axis| block[axis].start * plan.sweeps[axis].period);
        let at_block = |(stream, strides): (&Tensor, &Pixel<usize>)| stream.at(run, dot(first_output, *strides));
        let streams: ArrayVec<_, MAX_STREAMS> = job.streams().zip(&plan.strides[1..]).map(at_block).collect();
        let (all_weights, partials) = (run.pointer(job.weights.slot), run.part(plan.partials, part));

        for index in piece.tiles.clone().map(|tile| piece.slab * plan.grid.tiles + tile) {
            let tile = &self.tiles[index];
            let following = all_weights.wrapping_add(self.tiles.get(index + 1).unwrap_or(tile).weights);
            for stage in &self.programs[class][tile.class] {
                for (number, stream) in streams.iter().enumerate() {
                    call.streams[number] = stream.wrapping_add(tile.streams[number] + stage.offsets[1 + number]);
                }
                let (mut image, mut weights) =
                    (image.wrapping_add(tile.image + stage.offsets[0]), all_weights.wrapping_add(tile.weights));
                let mut remaining = depth.steps;
                (call.resume, call.batch) = (0, stage.batch);
                loop {
                    call.depth = remaining.min(depth.chunk * depth.block);
                    remaining -= call.depth;
                    (call.left, call.right) = if plan.by_channels() { (image, weights) } else { (weights, image) };
                    let next = match remaining {
                        0 => following,
                        _ => weights.wrapping_add(depth.chunk * depth.weights.block),
                    };
                    (call.suspend, call.partials) = (remaining, partials);
                    call.ahead = next.addr().wrapping_sub(weights.addr()) as isize;
                    // SAFETY: the stage was built for this class of block and of channel tile.
                    unsafe { Invocation::run_all(&stage.invocations, call) };
                    if remaining == 0 {
                        break;
                    }
                    (image, weights, call.resume) = (image.wrapping_add(depth.chunk * depth.image.block), next, 1);
                }
            }
        }
    }
}
