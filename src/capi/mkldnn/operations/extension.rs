//! Deformable convolution and ROI pooling, whose descriptors point to those of their sources.

use super::convolution::Formats;
use super::*;
use crate::memory::{Argument, Propagation};
use crate::primitive::extension::{DeformableConvolution, RegionPooling, RegionSampling};

/// A descriptor with its own copy of the sources that it points to.
#[repr(C)]
pub(super) struct WithSources<T> {
    pub desc: T,
    pub sources: Vec<Desc>,
}

// SAFETY: the descriptor's one pointer leads to `sources`, which nothing changes.
unsafe impl<T> Send for WithSources<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for WithSources<T> {}

/// Copies the descriptors of the sources, and points to the copy.
///
/// # Safety
/// As for [`borrow_slice`].
pub(super) unsafe fn adopt(pointer: &mut *mut Desc, count: c_int) -> Result<Vec<Desc>> {
    ensure!((2..=3).contains(&count), "the operation does not have {count} sources");
    // SAFETY: the caller's contract.
    let mut sources = unsafe { borrow_slice(*pointer, count) }?.to_vec();
    *pointer = sources.as_mut_ptr();
    Ok(sources)
}

impl Operation for WithSources<mkldnn_deformable_convolution_desc_t> {
    fn translate(&self, recipe: &mut Recipe) -> Result<()> {
        let Self { desc, sources } = self;
        desc.prop_kind.forward()?;
        ensure_present([&sources[0], &sources[1], &desc.weights_desc, &desc.dst_desc])?;
        let image = sources[0].or_spelled("n*c")?;
        let weights = Formats::new(&image, &desc.weights_desc, recipe)?.weights(
            &desc.weights_desc,
            false,
            Propagation::ForwardInference,
        )?;
        let source = recipe.input(Role::Source, &image)?;
        let offsets = recipe.input(Role::Source, &sources[1].or_plain()?)?;
        let mask = recipe.input(Role::Source, &sources.get(2).copied().unwrap_or_default().or_plain()?)?;
        let (weights, bias) =
            (recipe.input(Role::Weights, &weights)?, recipe.input(Role::Weights, &desc.bias_desc.or_plain()?)?);
        let destination = recipe.output(Role::Destination, &desc.dst_desc.or_spelled("n*c")?)?;
        let places = [
            (Argument::SOURCE, source.place),
            (Argument::SOURCE_1, offsets.place),
            (Argument::SOURCE_2, mask.place),
            (Argument::WEIGHTS, weights.place),
            (Argument::BIAS, bias.place),
            (Argument::DESTINATION, destination.place),
        ];
        let problem = DeformableConvolution {
            source: source.desc,
            offsets: offsets.desc,
            mask: mask.desc,
            weights: weights.desc,
            bias: bias.desc,
            destination: destination.desc,
            window: window(&image, &desc.strides, &desc.dilates, &desc.padding)?,
            deformable_groups: desc.deformable_group as usize,
            border: desc.alg_kind.try_into()?,
        };
        recipe.step(&problem, recipe.all_extras(&problem.destination)?, &places)
    }
}

impl Operation for WithSources<mkldnn_roi_pooling_desc_t> {
    fn translate(&self, recipe: &mut Recipe) -> Result<()> {
        let (desc, [image, regions]) = (&self.desc, &self.sources[..]) else {
            return Err(invalid!("ROI pooling has two sources"));
        };
        desc.prop_kind.forward()?;
        ensure_present([image, regions, &desc.dst_desc])?;
        let sampling = match desc.alg_kind {
            Algorithm::mkldnn_roi_pooling_max => RegionSampling::Maximum(desc.spatial_scale.to_bits()),
            Algorithm::mkldnn_roi_pooling_bilinear => RegionSampling::Bilinear,
            other => return Err(invalid!("{:#x} is not an algorithm of ROI pooling", other.0)),
        };
        let pooled = [desc.pooled_h, desc.pooled_w];
        ensure!(
            desc.dst_desc.rank() == 4 && desc.dst_desc.dims[2..4] == pooled,
            "the destination is not {pooled:?} pixels"
        );
        let image = image.or_spelled("n*c")?;
        let (source, regions) =
            (recipe.input(Role::Source, &image)?, recipe.input(Role::Source, &regions.or_plain()?)?);
        let destination = recipe.output(Role::Destination, &desc.dst_desc.or_like(&image)?)?;
        let places = [
            (Argument::SOURCE, source.place),
            (Argument::SOURCE_1, regions.place),
            (Argument::DESTINATION, destination.place),
        ];
        let rows = [destination.desc.dims()[0], 5];
        let regions = if regions.desc.rank() == 2 { regions.desc } else { regions.desc.reshape(&rows)? };
        let problem = RegionPooling { sampling, source: source.desc, regions, destination: destination.desc };
        recipe.step(&problem, recipe.all_extras(&problem.destination)?, &places)
    }
}
