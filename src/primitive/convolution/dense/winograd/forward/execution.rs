//! Runs a correlation by Winograd's method, block by block.

use std::ops::Range;

use super::kernels::{Panel, Strip};
use super::{Choice, F32, WinogradPlan};
use crate::error::Result;
use crate::kernel::gemm::Call;
use crate::kernel::transform::Transform;
use crate::memory::DataType;
use crate::primitive::convolution::Correlation;
use crate::primitive::convolution::dense::grid::Piece;
use crate::primitive::convolution::dense::plan::Setup;
use crate::primitive::convolution::dense::program::{Invocation, channel_offset};
use crate::primitive::convolution::dense::staging::{Slab, Source, Stager};
use crate::primitive::convolution::dense::sweep::{HEIGHT, Pixel, WIDTH, dot, locate};
use crate::primitive::convolution::dense::winograd::tiler::images;
use crate::primitive::convolution::dense::winograd::{Filter, Tiler};
use crate::primitive::{Execution, Operation, Plan};
use crate::runtime::parallel;

struct Winograd {
    plan: WinogradPlan,
    stager: Stager,
    tiler: Tiler,
    /// A whole one, then perhaps a narrower last one.
    panels: Vec<Panel>,
}

impl Plan for WinogradPlan {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let (Choice { scheme, columns, .. }, job) = (self.choice, &self.setup.job);
        let ((inputs, outputs), [staged, image, _]) = (job.channels(), &self.views);
        let slab = Slab { groups: 1, channels: inputs };
        let source =
            Source { image: &job.input.desc, strides: self.setup.strides[0], zero_points: None, slab, twin: None };
        let widths = [columns.min(outputs), outputs % columns.min(outputs)].into_iter().filter(|&width| width > 0);
        Ok(Box::new(Winograd {
            plan: self.clone(),
            stager: Stager::new(self.isa, &source, &self.sweeps, self.grid.sizes(), staged, DataType::F32)?,
            tiler: Tiler::new(
                self.isa,
                (scheme, scheme.0.map(Filter::of_inputs)),
                &self.sweeps,
                [image, staged],
                inputs,
            )?,
            panels: widths.map(|width| self.panel(width)).collect::<Result<_>>()?,
        }))
    }
}

/// What a part's scratch memory holds.
#[derive(Default)]
struct Held {
    block_class: Option<usize>,
    /// The panels whose transformed weights are kept, each in the place of its number modulo the band's size.
    panels: [Option<usize>; 32],
}

impl Operation for Winograd {
    fn execute(&self, run: &Execution) -> Result<()> {
        self.plan.setup.conversions.around(run, || {
            parallel(self.plan.grid.parts(), |part| {
                let (mut call, mut held) = (Call::default(), Held::default());
                for piece in self.plan.grid.pieces(part) {
                    // SAFETY: the plan placed every piece inside its tensors, and pieces write distinct outputs.
                    unsafe { self.compute(run, part, &piece, &mut call, &mut held) };
                }
            });
            Ok(())
        })
    }
}

impl Winograd {
    /// # Safety
    /// `piece` is of this plan, and no other thread uses `part`'s scratch memory, which `held` describes.
    unsafe fn compute(&self, run: &Execution, part: usize, piece: &Piece, call: &mut Call, held: &mut Held) {
        let (plan, job): (_, &Correlation) = (&self.plan, &self.plan.setup.job);
        let ((inputs, outputs), columns) = (job.channels(), plan.choice.columns);
        let [staged, image, transformed, products] = plan.scratch.map(|slot| run.part(slot, part));
        let (block, class) = locate(&plan.grid.blocks, piece.block);
        let source = job.input.at(run, job.input.desc.offset_along(1, piece.slab * inputs));
        // SAFETY: the scratch memory was sized from the views.
        unsafe {
            self.stager.fill(
                &block,
                [staged, source, std::ptr::null_mut()],
                (held.block_class.replace(class) != Some(class)).then_some(0),
            );
            self.tiler.run(&block, [image, staged]);
        }
        let (points, [_, image_view, products_view]) = (plan.choice.scheme.points(), &plan.views);
        call.depth = inputs;
        let [rows, row_points] = plan.choice.scheme.0.map(Filter::points);
        let panel =
            |index: usize| &self.panels[if (index + 1) * columns > outputs { self.panels.len() - 1 } else { 0 }];
        for start in piece.tiles.clone().step_by(plan.span) {
            let span = start..piece.tiles.end.min(start + plan.span);
            let products = |index: usize| products.wrapping_add((index - start) * products_view.bytes);
            for row in 0..rows {
                for index in span.clone() {
                    let place = index % (plan.grid.tiles / plan.grid.bands);
                    let first_point = if plan.keeps_weights { place * points + row * row_points } else { 0 };
                    let is_kept = plan.keeps_weights && held.panels.get(place) == Some(&Some(index));
                    let right = transformed.wrapping_add(first_point * plan.point_bytes);
                    for strip in panel(index).strips.iter().filter(|_| !is_kept) {
                        let position = [piece.slab, index * columns + strip.first_column];
                        let offset = (0..2).map(|axis| job.weights.desc.offset_along(axis, position[axis])).sum();
                        let tensors = [right.wrapping_add(strip.first_column * F32), job.weights.at(run, offset)];
                        // SAFETY: the strip lies inside the weights, and the row of points inside the scratch memory.
                        unsafe {
                            Transform::run(
                                &strip.weights[row],
                                plan.in_weights_order(inputs, strip.vectors, 1),
                                tensors,
                            )
                        };
                    }
                    for (column, point) in (row * row_points..).take(row_points).enumerate() {
                        call.left = image.wrapping_add(point * image_view.point);
                        call.right = right.wrapping_add(column * plan.point_bytes);
                        call.streams[0] = products(index).wrapping_add(point * products_view.point);
                        let is_last = [row + 1 == rows, column + 1 == row_points].map(usize::from);
                        // SAFETY: the tables were built for this class of block.
                        unsafe { Invocation::run_all(&panel(index).products[class][is_last[0]][is_last[1]], call) };
                    }
                }
            }
            for index in span {
                if let Some(held) = held.panels.get_mut(index % (plan.grid.tiles / plan.grid.bands)) {
                    *held = Some(index);
                }
                for strip in &panel(index).strips {
                    let channel = piece.slab * outputs + index * columns + strip.first_column;
                    // SAFETY: the products of this block and panel were just made.
                    unsafe {
                        self.interpolate(
                            run,
                            &block,
                            strip,
                            channel,
                            products(index).wrapping_add(strip.first_column * F32),
                        )
                    };
                }
            }
        }
    }

    /// # Safety
    /// `products` holds the strip's for `block`, whose outputs from `channel` on no other thread writes.
    unsafe fn interpolate(
        &self,
        run: &Execution,
        block: &Pixel<Range<usize>>,
        strip: &Strip,
        channel: usize,
        products: *mut u8,
    ) {
        let (plan, Setup { job, strides, sweeps, .. }) = (&self.plan, &self.plan.setup);
        let sizes = [1, 1, plan.choice.scheme.0[0].outputs, plan.choice.scheme.0[1].outputs];
        // The whole tiles, and the one that is cut short.
        let [rows, columns] = [HEIGHT, WIDTH].map(|axis| {
            let whole = block[axis].end.min(sweeps[axis].outputs / sizes[axis]) - block[axis].start;
            [0..whole, whole..block[axis].len()]
        });
        for (rows, kernels) in rows.iter().zip(&strip.outputs).filter(|(rows, _)| !rows.is_empty()) {
            for (columns, kernel) in columns.iter().zip(kernels).filter(|(columns, _)| !columns.is_empty()) {
                let Some(kernel) = kernel else { continue };
                for [batch, depth, ..] in images(block) {
                    let tile = [batch, depth, rows.start, columns.start];
                    let pixel = std::array::from_fn(|axis| (block[axis].start + tile[axis]) * sizes[axis]);
                    let mut streams = job.streams().zip(&strides[1..]).map(|(stream, &strides)| {
                        stream.at(run, dot(pixel, strides) + channel_offset(&stream.desc, channel))
                    });
                    let first = [streams.next(), Some(products.wrapping_add(dot(tile, plan.views[2].pitch)))];
                    let tensors = first.into_iter().flatten().chain(streams);
                    // SAFETY: the caller's contract; the kernel writes only the part of each tile inside the image.
                    unsafe {
                        Transform::run(
                            kernel,
                            plan.in_output_order([rows.len(), columns.len(), strip.vectors]),
                            tensors,
                        )
                    };
                }
            }
        }
    }
}
