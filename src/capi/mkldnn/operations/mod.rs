//! From the descriptor of each operation to its recipe.

mod bits;
pub(super) mod convolution;
mod elementwise;
mod extension;
mod inner_product;
mod normalization;
mod pooling;
pub(super) mod product;
mod rearrange;
mod rnn;
mod tail;

use std::ffi::{c_int, c_void};

use super::*;
use crate::primitive::geometry::{SPATIAL_AXES, Window};
use crate::{ensure, invalid};

type Kind = mkldnn_primitive_kind_t;
type Algorithm = mkldnn_alg_kind_t;
type Format = mkldnn_memory_format_t;
type Desc = mkldnn_memory_desc_t;

/// Implemented by structs that begin as the C descriptor does, with its kind.
pub(super) trait Operation: Send + Sync {
    /// Resolves `any`, declares the tensors in the order in which they are bound, and plans the steps.
    fn translate(&self, recipe: &mut Recipe) -> Result<()>;

    fn as_c(&self) -> *const c_void {
        std::ptr::from_ref(self).cast()
    }

    fn kind(&self) -> Kind {
        // SAFETY: the kind is the first field.
        unsafe { self.as_c().cast::<Kind>().read() }
    }
}

/// A copy of an operation's descriptor that borrows nothing.
///
/// # Safety
/// `desc` is null or points to the descriptor that its first field names.
pub(super) unsafe fn copy_of(desc: *const c_void) -> Result<Arc<dyn Operation>> {
    // SAFETY: the caller's contract.
    unsafe {
        Ok(match *borrow(desc.cast::<Kind>())? {
            Kind::mkldnn_convolution | Kind::mkldnn_deconvolution => {
                Arc::new(*desc.cast::<mkldnn_convolution_desc_t>())
            }
            Kind::mkldnn_shuffle => Arc::new(*desc.cast::<mkldnn_shuffle_desc_t>()),
            Kind::mkldnn_eltwise => Arc::new(*desc.cast::<mkldnn_eltwise_desc_t>()),
            Kind::mkldnn_softmax => Arc::new(*desc.cast::<mkldnn_softmax_desc_t>()),
            Kind::mkldnn_pooling => Arc::new(*desc.cast::<mkldnn_pooling_desc_t>()),
            Kind::mkldnn_lrn => Arc::new(*desc.cast::<mkldnn_lrn_desc_t>()),
            Kind::mkldnn_batch_normalization => Arc::new(*desc.cast::<mkldnn_batch_normalization_desc_t>()),
            Kind::mkldnn_inner_product => Arc::new(*desc.cast::<mkldnn_inner_product_desc_t>()),
            Kind::mkldnn_rnn => Arc::new(*desc.cast::<mkldnn_rnn_desc_t>()),
            Kind::mkldnn_depthwise => Arc::new(*desc.cast::<mkldnn_depthwise_desc_t>()),
            Kind::mkldnn_binarization => Arc::new(*desc.cast::<mkldnn_binarization_desc_t>()),
            Kind::mkldnn_binary_convolution => Arc::new(*desc.cast::<mkldnn_binary_convolution_desc_t>()),
            Kind::mkldnn_deformable_convolution => {
                let mut desc = *desc.cast::<mkldnn_deformable_convolution_desc_t>();
                let sources = extension::adopt(&mut desc.src_descs, desc.num_src)?;
                Arc::new(extension::WithSources { desc, sources })
            }
            Kind::mkldnn_roi_pooling => {
                let mut desc = *desc.cast::<mkldnn_roi_pooling_desc_t>();
                let sources = extension::adopt(&mut desc.src_desc, desc.num_src)?;
                Arc::new(extension::WithSources { desc, sources })
            }
            other => return Err(invalid!("{} is not the kind of an operation's descriptor", other.0)),
        })
    }
}

/// The number of axes of an image after its batch and channels.
pub(super) fn spatial_axes(image: &Desc) -> Result<usize> {
    ensure!((3..=2 + SPATIAL_AXES).contains(&image.rank()), "an image needs one to three spatial axes");
    Ok(image.rank() - 2)
}

fn window(
    image: &Desc,
    strides: &mkldnn_dims_t,
    dilations: &mkldnn_dims_t,
    padding: &[mkldnn_dims_t; 2],
) -> Result<Window> {
    let axes = spatial_axes(image)?;
    let list = |values: &[c_int]| values[..axes].iter().map(|&value| value as isize).collect();
    let [strides, dilations, padding_before, padding_after] =
        [strides, dilations, &padding[0], &padding[1]].map(|values| list(values));
    Ok(Window { strides, dilations, padding_before, padding_after })
}

/// Refuses descriptors of absent tensors.
pub(super) fn ensure_present<const N: usize>(descs: [&Desc; N]) -> Result<()> {
    ensure!(!descs.iter().any(|desc| desc.is_absent()), "a required memory descriptor is null or empty");
    Ok(())
}
