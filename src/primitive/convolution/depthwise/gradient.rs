//! The gradients of depthwise weights and bias: each part sums its boxes in f32, and the parts are then added up.

use super::super::{Shape, WeightGradient};
use super::{lines, mixing};
use crate::error::Result;
use crate::kernel::window::{self, Formula, INPUT, OPERANDS, OUTPUT, WEIGHTS};
use crate::memory::{DataType, MemoryDesc};
use crate::primitive::conversion::Conversions;
use crate::primitive::fusion::Tensor;
use crate::primitive::geometry::Axis;
use crate::primitive::slide::{Job, Slide, Sweep, View, image_view};
use crate::primitive::{Execution, Operation, Plan, Planner, Slot};
use crate::runtime::{parallel, share};
use std::sync::Arc;

/// A correlation of two images and the sums that each of its parts makes.
#[derive(Clone)]
struct Sums {
    slide: Arc<Slide>,
    /// The weights, the totals of the output by channel, and totals that nobody reads; each with its length.
    regions: [(Slot, usize); 3],
    /// The threads that add the parts up.
    adders: usize,
}

impl Sums {
    /// Also returns the first part's weights as (group, output, input, depth, height, width) and its totals as
    /// (group, output).
    fn new(planner: &mut Planner, shape: &Shape, width: usize, images: [View; 2]) -> Result<(Self, [Tensor; 2])> {
        let (Shape { batch, groups, in_channels, out_channels, axes }, f32) = (*shape, DataType::F32);
        let dims = [groups, out_channels, in_channels, axes[0].kernel, axes[1].kernel, axes[2].kernel];
        let mut tensors = [
            Tensor { slot: Slot::ABSENT, desc: MemoryDesc::with_order(&dims, f32, &[1, 2, 3, 4, 5, 0], &[])? },
            Tensor { slot: Slot::ABSENT, desc: MemoryDesc::with_order(&dims[..2], f32, &[1, 0], &[])? },
        ];
        let totals = tensors[1].desc.select_axes(&[Some(0), Some(1), None, None, None, None])?;
        let totals = View::weights(&Tensor { slot: Slot::ABSENT, desc: totals });
        let mut views = images.into_iter().chain([View::weights(&tensors[0]), totals.clone(), totals]).collect();
        let mixing = mixing(planner.target.isa, width, &mut views);
        let formula = Formula { operation: window::Operation::Correlate { totals: 0 }, mixing, ..Formula::default() };
        let lines = lines(shape, (in_channels, out_channels), false);
        let mut slide = Job { formula, batch, channels: groups, lines, views }.plan(planner);

        // A kernel that is given fewer taps than it has sums for adds zeros to the weights after them.
        let lengths =
            [tensors[0].desc.elements() + groups * axes[2].kernel, groups * out_channels, groups * out_channels];
        let regions = lengths.map(|length| (planner.scratch_each(slide.parts(), f32.bytes(length)), length));
        [WEIGHTS, OPERANDS, OPERANDS + 1]
            .into_iter()
            .zip(regions)
            .for_each(|(tensor, (slot, _))| slide.place(tensor, slot));
        (tensors[0].slot, tensors[1].slot) = (regions[0].0, regions[1].0);
        let adders = planner.target.threads_for((lengths[0] * (slide.parts() - 1)) as f64 / 2.0);
        Ok((Self { slide: Arc::new(slide), regions, adders }, tensors))
    }

    /// Leaves the results in the first part's regions.
    fn run(&self, run: &Execution, sweep: &Sweep) {
        let parts = self.slide.parts();
        parallel(parts, |part| {
            for (slot, length) in self.regions {
                // SAFETY: the region was reserved for this part, with this length.
                unsafe { run.part(slot, part).cast::<f32>().write_bytes(0, length) };
            }
            sweep.run_part(run, part);
        });
        parallel(self.adders, |adder| {
            for (&(slot, length), part) in
                self.regions[..2].iter().flat_map(|region| (1..parts).map(move |part| (region, part)))
            {
                let range = share(length, self.adders, adder);
                // SAFETY: the parts' regions are aligned, initialised and apart, and no other adder has this range.
                let values = |part| unsafe {
                    std::slice::from_raw_parts_mut(run.part(slot, part).cast::<f32>().add(range.start), range.len())
                };
                values(0).iter_mut().zip(values(part)).for_each(|(sum, value)| *sum += *value);
            }
        });
    }
}

pub fn plan_gradient(job: WeightGradient, width: usize, planner: &mut Planner) -> Result<Box<dyn Plan>> {
    planner.implementation("depthwise");
    let (WeightGradient { shape, input, output, weights, mut bias, bias_sums_input, .. }, mut conversions) =
        (job, Conversions::default());
    let shape = Shape { groups: shape.groups * width, out_channels: shape.out_channels / width, ..shape };
    let mut view = |tensor, side, members| image_view(planner, &mut conversions, tensor, (side, members), false);
    let images = [view(input, INPUT, shape.in_channels / width)?, view(output, OUTPUT, shape.out_channels)?];
    let (first, [mut summed_weights, mut totals]) = Sums::new(planner, &shape, width, images.clone())?;
    summed_weights.desc = summed_weights.desc.reshape(weights.desc.dims())?;
    conversions.copy_after(planner, &summed_weights, &weights)?;

    let mut sums = vec![first];
    if bias.slot.is_present() {
        if bias_sums_input || !sums[0].slide.has_totals() {
            // Only the totals of this second correlation, of an image with itself, are of use.
            let (side, members) =
                if bias_sums_input { (INPUT, shape.in_channels / width) } else { (OUTPUT, shape.out_channels) };
            let extent = |axis: &Axis| if bias_sums_input { axis.input } else { axis.output };
            let axes = shape.axes.map(|axis| Axis { input: extent(&axis), output: extent(&axis), ..Axis::UNIT });
            let image = &images[usize::from(!bias_sums_input)];
            let images = [INPUT, OUTPUT].map(|new_side| {
                let mut steps = [[0; 3]; window::AXES];
                steps.iter_mut().zip(image.steps).for_each(|(new, old)| new[new_side] = old[side]);
                View { steps, ..image.clone() }
            });
            let (second, tensors) =
                Sums::new(planner, &Shape { in_channels: 1, out_channels: members, axes, ..shape }, 1, images)?;
            [_, totals] = tensors;
            sums.push(second);
        }
        if !bias.desc.is_plain() {
            let wanted = MemoryDesc::plain(bias.desc.dims(), DataType::F32)?;
            conversions.output(planner, &mut bias, wanted)?;
        }
        conversions.copy_after(planner, &totals, &Tensor { desc: bias.desc.reshape(totals.desc.dims())?, ..bias })?;
    }
    Ok(Box::new(GradientPlan { sums, conversions }))
}

#[derive(Clone)]
struct GradientPlan {
    sums: Vec<Sums>,
    conversions: Conversions,
}

impl Plan for GradientPlan {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let sweeps = self.sums.iter().map(|sums| Sweep::new(&sums.slide, None)).collect::<Result<_>>()?;
        Ok(Box::new(Gradient { plan: self.clone(), sweeps }))
    }
}

struct Gradient {
    plan: GradientPlan,
    sweeps: Vec<Sweep>,
}

impl Operation for Gradient {
    fn execute(&self, run: &Execution) -> Result<()> {
        self.plan.conversions.around(run, || {
            self.plan.sums.iter().zip(&self.sweeps).for_each(|(sums, sweep)| sums.run(run, sweep));
            Ok(())
        })
    }
}
