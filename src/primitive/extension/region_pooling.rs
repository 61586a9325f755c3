//! Pooling of regions of interest to a fixed size.

use super::{or_channels_last, read_float, unless_channels_last};
use crate::ensure;
use crate::error::{Error, Result};
use crate::jit::Kernel;
use crate::kernel::sample::{Neighbours, Point, Rectangle, Sampler};
use crate::kernel::streaming::Twins;
use crate::memory::{Argument, Attributes, DataType, MemoryDesc, Propagation};
use crate::primitive::conversion::Conversions;
use crate::primitive::fusion::Tensor;
use crate::primitive::reorder::Reorder;
use crate::primitive::{Execution, Kind, Nested, NoWork, Operation, Plan, Planner, Problem, Slot, try_parallel};
use crate::runtime::{Target, share};
use crossbeam::utils::CachePadded;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegionSampling {
    /// The maximum of each bin. Holds the bits of the f64 that takes coordinates to pixels.
    Maximum(u64),
    /// One sample for each output. Coordinates are fractions of the image.
    Bilinear,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RegionPooling {
    pub sampling: RegionSampling,
    pub source: MemoryDesc,
    /// Rows of image, left, top, right and bottom. An image of -1 ends the list.
    pub regions: MemoryDesc,
    pub destination: MemoryDesc,
}

#[derive(Clone)]
struct Regions {
    target: Target,
    sampling: RegionSampling,
    conversions: Conversions,
    source: Tensor,
    regions: Tensor,
    destination: Tensor,
    /// Where a region's result goes first, and the copy from there, unless the destination has the channels last.
    detour: Option<(Slot, Nested)>,
    samples: Slot,
    parts: usize,
}

impl Problem for RegionPooling {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let (from, to, target) = (self.source.dims(), self.destination.dims(), planner.target);
        let agree = from.len() == 4 && to.len() == 4 && from[1] == to[1] && self.regions.dims() == [to[0], 5];
        ensure!(agree, "regions of {:?} do not pool {from:?} to {to:?}", self.regions.dims());
        ensure!(from[2] * from[3] > 0, "the source has no pixels");
        crate::ensure_served!(to[2].max(to[3]) <= 1 << 24, "over 2^24 bins along an axis");
        planner.kind(Kind::RoiPooling, Propagation::ForwardInference);
        if let RegionSampling::Maximum(scale) = self.sampling {
            ensure!(f64::from_bits(scale).is_finite(), "the spatial scale is not finite");
        }
        let mut source = planner.tensor_input(Argument::SOURCE, &or_channels_last(&self.source)?);
        let mut regions = planner.tensor_input(Argument::SOURCE_1, &self.regions.or_plain()?);
        let mut destination = planner.tensor_output(Argument::DESTINATION, &or_channels_last(&self.destination)?);
        if planner.outputs_are_empty() {
            return Ok(Box::new(NoWork));
        }
        let mut conversions = Conversions::default();
        conversions.pixels(planner, &mut source, DataType::F32)?;
        conversions.floats(planner, &mut regions)?;
        if destination.desc.block(0) > 1 || destination.desc.data_type().bits() < 8 {
            conversions.output(planner, &mut destination, MemoryDesc::channels_last(to, DataType::F32)?)?;
        }
        let parts = target.threads_for((4 * self.destination.elements() / target.isa.lanes()) as f64).min(to[0]);
        let one = destination.desc.submemory(&[1, to[1], to[2], to[3]], &[0; 4])?.without_offset();
        let detour = unless_channels_last(&one, DataType::F32)?.map(|tile| -> Result<_> {
            let (slot, copy) = (planner.scratch_each(parts, tile.size()), Reorder { source: tile, destination: one });
            Ok((slot, planner.nest_each(parts, copy, &Attributes::default())?))
        });
        Ok(Box::new(Regions {
            target,
            sampling: self.sampling,
            detour: detour.transpose()?,
            samples: planner.scratch_each(parts, to[2] * to[3] * size_of::<Point>()),
            conversions,
            source,
            regions,
            destination,
            parts,
        }))
    }
}

/// The pixels of each bin along an axis of `size`, between two coordinates that are both included.
fn bins(ends: [f32; 2], scale: f64, count: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    // Whatever lies further out is as good as infinite, and the products below then fit.
    let [first, last] = ends.map(|end| i64::from((f64::from(end) * scale).round() as i32));
    let (length, count) = ((last - first + 1).max(1) as u64, count as u64);
    let clip = move |offset: u64| (first + offset as i64).clamp(0, size as i64) as usize;
    (0..count).map(move |bin| clip(bin * length / count)..clip(((bin + 1) * length).div_ceil(count)))
}

/// The neighbours of evenly spaced samples between two fractions of an axis whose pixels are `pitch` bytes apart.
fn spread(
    [first, last]: [f32; 2],
    count: usize,
    size: usize,
    pitch: usize,
) -> impl Iterator<Item = Option<Neighbours>> {
    let span = (size - 1) as f32;
    (0..count).map(move |index| {
        let place = match index {
            _ if count == 1 => 0.5 * (first + last) * span,
            // Rounding must not push the last sample over the edge.
            _ if index == count - 1 => last * span,
            _ => index as f32 * ((last - first) * span / (count - 1) as f32) + first * span,
        };
        (0.0..=span)
            .contains(&place)
            .then(|| super::neighbours(place as usize, place - place as usize as f32, size, pitch))
    })
}

impl Regions {
    fn pitches(&self) -> [usize; 2] {
        let dims = self.source.desc.dims();
        [dims[3] * dims[1] * 4, dims[1] * 4]
    }

    fn row(&self, run: &Execution, region: usize) -> [f32; 5] {
        let (first, strides) = (run.pointer(self.regions.slot), self.regions.desc.strides());
        // SAFETY: the regions are rows of five floats.
        std::array::from_fn(|column| unsafe { read_float(first, region * strides[0] + column * strides[1]) })
    }

    /// The regions before the end of the list, each of which names an image.
    fn listed(&self, run: &Execution) -> Result<usize> {
        let count = self.regions.desc.dims()[0];
        for region in 0..count {
            let image = self.row(run, region)[0];
            if image as isize == -1 {
                return Ok(region);
            }
            let is_image = image > -1.0 && (image as usize) < self.source.desc.dims()[0];
            ensure!(is_image, "region {region} is in image {image}, which does not exist");
        }
        Ok(count)
    }

    /// The listed regions, each after its place on a path that winds through its image, so that neighbours find their
    /// pixels in the cache. Empty if they keep their order.
    fn order(&self, run: &Execution, listed: usize) -> Result<Vec<([i32; 3], usize)>> {
        /// Rows of pixels between two turns of the path: about the height of a region.
        const BAND: f32 = 12.0;
        let mut order = Vec::new();
        if let RegionSampling::Maximum(scale) = self.sampling {
            let centre = |first: f32, last: f32| 0.5 * (first + last) * f64::from_bits(scale) as f32;
            order.try_reserve_exact(listed).map_err(|_| Error::OutOfMemory)?;
            order.extend((0..listed).map(|index| {
                let [image, left, top, right, bottom] = self.row(run, index);
                let (band, column) = ((centre(top, bottom) / BAND) as i32, centre(left, right) as i32);
                ([image as i32, band, if band % 2 == 0 { column } else { !column }], index)
            }));
            order.sort_unstable();
        }
        Ok(order)
    }

    /// Lists the samples of a region, or empty ones for none.
    ///
    /// # Safety
    /// `samples` has room for a point for each bin.
    unsafe fn list(&self, region: Option<[f32; 5]>, samples: *mut u8) {
        let ([.., height, width], [.., rows, columns]) = (self.source.desc.dims(), self.destination.desc.dims()) else {
            unreachable!("both have four axes")
        };
        let ([_, left, top, right, bottom], [row_pitch, pixel_pitch]) = (region.unwrap_or_default(), self.pitches());
        if let RegionSampling::Maximum(scale) = self.sampling {
            let across: Vec<_> = bins([left, right], f64::from_bits(scale), *columns, *width).collect();
            for (row, y) in bins([top, bottom], f64::from_bits(scale), *rows, *height).enumerate() {
                for (column, x) in across.iter().enumerate() {
                    let rows = if x.is_empty() || region.is_none() { 0 } else { y.len() };
                    let bin = Rectangle { first: y.start * row_pitch + x.start * pixel_pitch, rows, columns: x.len() };
                    // SAFETY: the caller's contract.
                    unsafe { samples.cast::<Rectangle>().add(row * columns + column).write(bin) };
                }
            }
            return;
        }
        let across: Vec<_> = spread([left, right], *columns, *width, pixel_pitch).collect();
        for (row, y) in spread([top, bottom], *rows, *height, row_pitch).enumerate() {
            for (column, &x) in across.iter().enumerate() {
                let point = region.and(y.zip(x)).map_or(Point::NOWHERE, |(y, x)| Point::between(y, x));
                // SAFETY: the caller's contract.
                unsafe { samples.cast::<Point>().add(row * columns + column).write(point) };
            }
        }
    }

    fn pool(&self, kernels: &Twins<Kernel>, run: &Execution, part: usize, index: usize, is_listed: bool) -> Result<()> {
        let (region, samples) = (is_listed.then(|| self.row(run, index)), run.part(self.samples, part));
        let image = region.map_or(0, |region| region[0] as usize);
        let image = self.source.at(run, image * self.source.desc.strides()[0]);
        let result = self.destination.at(run, index * self.destination.desc.strides()[0]);
        let tile = self.detour.as_ref().map_or(result, |(tile, _)| run.part(*tile, part));
        let bins = self.destination.desc.dims()[2..].iter().product();
        // SAFETY: the image exists, the samples lie in it, and the scratch memory and the result are this part's own.
        unsafe {
            self.list(region, samples);
            kernels.choose(tile.addr(), &[]).run(&[image as usize, tile as usize, samples as usize, bins]);
            let arguments = [(Argument::SOURCE, tile), (Argument::DESTINATION, result)];
            self.detour.as_ref().map_or(Ok(()), |(_, copy)| copy.run_part(run, part, &arguments))
        }
    }
}

impl Plan for Regions {
    fn build(&self) -> Result<Box<dyn Operation>> {
        let image_pitches = (self.sampling != RegionSampling::Bilinear).then(|| self.pitches());
        let channels = self.source.desc.dims()[1];
        let kernel = |streams| {
            Kernel::new(self.target.isa, &Sampler { channels, output_pitch: 4 * channels, image_pitches, streams })
        };
        let may_stream = self.detour.is_none()
            && channels.is_multiple_of(self.target.isa.lanes())
            && self.target.outgrows_caches(self.destination.desc.size(), self.parts);
        Ok(Box::new((self.clone(), Twins::new(may_stream.then_some(4 * self.target.isa.lanes()), kernel)?)))
    }
}

impl Operation for (Regions, Twins<Kernel>) {
    fn execute(&self, run: &Execution) -> Result<()> {
        let (plan, kernels) = self;
        plan.conversions.around(run, || {
            let (listed, count) = (plan.listed(run)?, plan.regions.desc.dims()[0]);
            let order = plan.order(run, listed)?;
            let taken: Vec<_> = (0..plan.parts).map(|_| CachePadded::new(AtomicUsize::new(0))).collect();
            // Regions differ in size, so a part that has done its share helps with the others'.
            try_parallel(plan.parts, |part| {
                for owner in (part..plan.parts).chain(0..part) {
                    while let Some(turn) = share(count, plan.parts, owner).nth(taken[owner].fetch_add(1, Relaxed)) {
                        let index = order.get(turn).map_or(turn, |entry| entry.1);
                        plan.pool(kernels, run, part, index, turn < listed)?;
                    }
                }
                Ok(())
            })
        })
    }
}
