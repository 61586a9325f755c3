//! Generates the kernels of a weight gradient, and runs them cell by cell.

use std::ops::Range;
use std::sync::Arc;

use super::{GradientPlan, Side};
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::gemm::{Call, Gemm, Product, RowRun, Stream, Tap, Tiles, Walk, unrolled};
use crate::kernel::transform::Matrix;
use crate::memory::{Argument, DataType};
use crate::primitive::convolution::dense::program::Invocation;
use crate::primitive::convolution::dense::staging::{Slab, Source, Stager};
use crate::primitive::convolution::dense::sweep::{self, PIXEL_AXES, Pixel, WIDTH, combinations, digits, dot};
use crate::primitive::convolution::dense::winograd::{Filter, Interpolation, Tiler};
use crate::primitive::convolution::weights_axis;
use crate::primitive::{Execution, Operation, Plan};
use crate::runtime::{heap, parallel, share};

impl GradientPlan {
    /// The groups of the images in a slab.
    fn image_groups(&self) -> usize {
        if self.interpolation.is_some() { 1 } else { self.slab_groups }
    }

    fn skips_padding(&self) -> bool {
        !sweep::is_vast(&self.sides[0].read)
    }

    fn weight(&self, axis: usize, index: usize) -> usize {
        self.weights.desc.offset_along(axis, index)
    }

    /// The kernels for some columns of one group, over `channels` channels of the sliding image.
    fn invocations(&self, block: Pixel<&Range<usize>>, channels: usize, columns: &[usize]) -> Result<Vec<Invocation>> {
        let ([sliding, other], isa) = (&self.sides, self.target.isa);
        let [left, right] = self.sides.each_ref().map(|side| side.view.position_steps(&side.read));
        let taps = sliding.read.each_ref().map(|sweep| sweep.phases[0].clone());
        let (mut runs, skips_padding) = (Vec::new(), self.skips_padding());
        for tap in combinations(&taps) {
            let in_image: usize =
                (0..PIXEL_AXES).map(|axis| sliding.view.tap(&sliding.read, axis, tap[axis].offset)).sum();
            let in_weights: usize =
                (1..PIXEL_AXES).map(|axis| self.weight(weights_axis::IN + axis, tap[axis].index)).sum();
            let row = |channel: usize| {
                let offsets =
                    [in_image + sliding.view.offset(channel), in_weights + self.weight(sliding.axis, channel)];
                offsets.map(|offset| offset as isize)
            };
            // Rows of the image at which the tap meets only padding are skipped.
            let lines: Pixel<_> = std::array::from_fn(|axis| match axis {
                WIDTH => 0..1,
                _ if !skips_padding => 0..block[axis].len(),
                _ => sliding.read[axis].positions_inside(tap[axis].offset, block[axis]),
            });
            let own = RowRun::join((0..channels).map(row), lines);
            heap::grow(&mut runs, own.len())?;
            runs.extend(own);
        }
        let tap_list = |lines: &Pixel<Range<usize>>| {
            let tap = |line: Pixel<&usize>| {
                let [left, right] = [left, right].map(|steps| dot(line.map(|&index| index), steps) as isize);
                Tap { left, right }
            };
            combinations(&lines.clone().map(Vec::from_iter)).map(tap).collect()
        };
        let vectors = columns.len().div_ceil(isa.lanes());
        let width = block[WIDTH].len();
        let steps = unrolled(width);
        let gemm = Gemm {
            product: self.product,
            columns: columns.len(),
            block: steps,
            left: Walk::even(left[WIDTH], steps),
            right: Walk::even(right[WIDTH], steps),
            right_type: self.product.left_type(),
            right_vectors: (0..vectors).map(|vector| other.view.offset(vector * isa.lanes())).collect(),
            right_is_padded: true,
            has_taps: true,
            has_tail: !width.is_multiple_of(steps),
            has_partials: true,
            streams: vec![Stream {
                data_type: self.weights.desc.data_type(),
                row_map: Some(1),
                columns: columns.to_vec(),
            }],
            ..Gemm::default()
        };
        Invocation::all(isa, gemm, Tiles::cover(&runs, Product::Float.most_rows(isa, vectors), sweep::union, tap_list)?)
    }
}

struct Gradient {
    plan: GradientPlan,
    /// For each side, and each class of its bands.
    stagers: [Vec<(Stager, Option<Tiler>)>; 2],
    interpolation: Option<Kernel>,
    /// For each class of the vectors' bands: the class of each tile of columns in it.
    tiles: Vec<Vec<usize>>,
    /// For each class of block, of the sliding image's bands, and of tile.
    programs: Vec<Arc<Vec<Vec<Vec<Invocation>>>>>,
}

impl Plan for GradientPlan {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let ([sliding, other], sizes) = (&self.sides, self.blocks.map(|blocks| blocks.size));
        let stagers = |side: &Side, matrix: fn(Filter) -> Matrix| {
            let (isa, staged) = (self.target.isa, side.tiles.as_ref().map_or(&side.view, |tiles| &tiles.0));
            let stager = |channels| {
                let slab = Slab { groups: self.image_groups(), channels };
                let source =
                    Source { image: &side.image.desc, strides: side.strides, zero_points: None, slab, twin: side.twin };
                let tiler = |&Interpolation { scheme, .. }| {
                    Tiler::new(isa, (scheme, scheme.0.map(matrix)), &side.sweeps, [&side.view, staged], channels)
                };
                let tiler = self.interpolation.as_ref().map(tiler).transpose()?;
                Ok((Stager::new(isa, &source, &side.sweeps, sizes, staged, DataType::F32)?, tiler))
            };
            side.band_sizes().map(stager).collect::<Result<Vec<_>>>()
        };
        let mut classes: Vec<Vec<usize>> = Vec::new();
        let mut class = |start: usize, band: usize| {
            let from_start = |column| self.weight(other.axis, column).wrapping_sub(self.weight(other.axis, start));
            let columns: Vec<usize> = (start..band.min(start + self.columns)).map(from_start).collect();
            classes.iter().position(|known| *known == columns).unwrap_or_else(|| {
                classes.push(columns);
                classes.len() - 1
            })
        };
        let tiles =
            other.band_sizes().map(|band| (0..band).step_by(self.columns).map(|start| class(start, band)).collect());
        let tiles = tiles.collect();
        let examples = self.blocks.map(|blocks| if self.sharers == 0 { vec![0..1; 1] } else { blocks.examples() });
        let programs = |block: Pixel<&Range<usize>>| {
            let of_band = |channels| classes.iter().map(|columns| self.invocations(block, channels, columns)).collect();
            sliding.band_sizes().map(of_band).collect()
        };
        Ok(Box::new(Gradient {
            plan: self.clone(),
            stagers: [stagers(sliding, Filter::of_inputs)?, stagers(other, Filter::of_outputs)?],
            interpolation: self.interpolation.as_ref().map(Interpolation::kernel).transpose()?,
            tiles,
            programs: sweep::for_each_class(&examples, self.skips_padding(), programs)?,
        }))
    }
}

impl Operation for Gradient {
    fn execute(&self, run: &Execution) -> Result<()> {
        let GradientPlan { parts, sharers, partials, .. } = self.plan;
        let cells = self.plan.cells.iter().product();
        if let Some((reduction, slots)) = &self.plan.bias {
            let [from, to] = slots.map(|slot| run.pointer(slot));
            // SAFETY: the reduction was planned for the descriptors of these slots.
            unsafe { reduction.run(run, &[(Argument::SOURCE, from), (Argument::DESTINATION, to)]) }?;
        }
        self.plan.conversions.around(run, || {
            parallel(parts * sharers.min(1), |part| {
                for cell in share(cells, parts / sharers, part / sharers) {
                    let mut call = Call::default();
                    call.partials =
                        run.part(partials, if sharers == 1 { part } else { cell * sharers + part % sharers });
                    // SAFETY: each part has its own staged tiles, and its own sums for the cell.
                    unsafe { self.accumulate(run, part, cell, &mut call) };
                }
            });
            parallel(if sharers == 1 { 0 } else { cells }, |cell| {
                let mut call = Call::default();
                (call.partials, call.resume) = (run.part(partials, cell * sharers), sharers);
                call.partials_stride = run.part(partials, 1).addr() - run.part(partials, 0).addr();
                // SAFETY: with no depth, only the cell's sums are read.
                unsafe { self.multiply(run, 0, cell, 0, &mut call) };
            });
            if let Some((interpolation, kernel)) = self.plan.interpolation.as_ref().zip(self.interpolation.as_ref()) {
                interpolation.run(run, kernel, parts);
            }
            Ok(())
        })
    }
}

impl Gradient {
    /// Sums a part's share of the pixels. A part that has them all also writes the weights.
    ///
    /// # Safety
    /// `call.partials` has room for a cell, and no other thread uses that or `part`'s scratch memory.
    unsafe fn accumulate(&self, run: &Execution, part: usize, cell: usize, call: &mut Call) {
        let (plan, counts) = (&self.plan, self.plan.block_counts());
        let [slab, bands @ ..] = digits(cell, plan.cells);
        let blocks = share(counts.iter().product(), plan.sharers, part % plan.sharers);
        let mut staged_class = None;
        for index in blocks.clone() {
            let (block, class) = sweep::locate(&plan.blocks, {
                // Blocks of one class follow each other, which spares zeroing their padding.
                let [depth, height, width, batch] = digits(index, [counts[1], counts[2], counts[3], counts[0]]);
                [batch, depth, height, width]
            });
            let is_new = staged_class.replace(class) != Some(class);
            for ((side, stagers), band) in plan.sides.iter().zip(&self.stagers).zip(bands) {
                let first = slab * plan.image_groups() * side.channels + band * side.band;
                let image = side.image.at(run, side.image.desc.offset_along(1, first));
                let staged = run.part(side.tiles.as_ref().map_or(side.staged, |tiles| tiles.1), part);
                let (stager, tiler) = &stagers[side.band_class(band)];
                // SAFETY: the scratch memory was sized from the views, and the band starts on a block of channels.
                unsafe {
                    stager.fill(&block, [staged, image, std::ptr::null_mut()], is_new.then_some(0));
                    tiler.iter().for_each(|tiler| tiler.run(&block, [run.part(side.staged, part), staged]));
                }
            }
            (call.depth, call.resume) = (block[WIDTH].len(), usize::from(index > blocks.start));
            call.suspend = usize::from(plan.sharers > 1 || index + 1 < blocks.end);
            // SAFETY: the block was just staged.
            unsafe { self.multiply(run, part, cell, class, call) };
        }
    }

    /// # Safety
    /// As for [`Self::accumulate`], and `part` has staged a block of `class` unless the depth is zero.
    unsafe fn multiply(&self, run: &Execution, part: usize, cell: usize, class: usize, call: &mut Call) {
        let (plan, [sliding, other], partials) = (&self.plan, &self.plan.sides, call.partials);
        let [slab, rows, columns] = digits(cell, plan.cells);
        for group in 0..plan.slab_groups {
            let first = plan.weight(weights_axis::GROUP, slab * plan.slab_groups + group)
                + plan.weight(sliding.axis, rows * sliding.band);
            let staged = |side: &Side, channel: usize| {
                let (point, first) = if side.tiles.is_some() { (group, 0) } else { (0, group * side.band) };
                run.part(side.staged, part).wrapping_add(point * side.view.point + side.view.offset(first + channel))
            };
            call.left = staged(sliding, 0);
            for (index, &tile) in self.tiles[other.band_class(columns)].iter().enumerate() {
                call.right = staged(other, index * plan.columns);
                let column = columns * other.band + index * plan.columns;
                call.streams[0] = plan.weights.at(run, first + plan.weight(other.axis, column));
                // SAFETY: the caller's contract; the kernels were built for these classes.
                unsafe { Invocation::run_all(&self.programs[class][sliding.band_class(rows)][tile], call) };
            }
        }
        call.partials = partials;
    }
}
