//! Convolution.

use super::super::operations::convolution::Formats;
use super::super::operations::product::{fields, in_use};
use super::*;

/// Refuses tensors that a window does not join. The padding after the image may be as low as a depthwise post-op
/// needs it, which planning alone can judge.
pub(super) fn ensure_joined(
    [source, weights, bias, destination]: [&Desc; 4],
    (strides, dilations, [before, after]): &(mkldnn_dims_t, mkldnn_dims_t, [mkldnn_dims_t; 2]),
    is_transposed: bool,
) -> Result<()> {
    ensure_present([source, weights, destination])?;
    Formats::new(source, weights, &Recipe::default())?.ensure_channels(source, destination)?;
    let (mut images, filters) = ([source.shape()?, destination.shape()?], weights.shape()?);
    ensure!(!filters.contains(&0), "the weights are empty");
    ensure!(images[0][0] == images[1][0], "source and destination have different batches");
    ensure!(bias.is_absent() || bias.shape()?[..] == images[1][1..2], "the bias needs a value for each channel");
    if is_transposed {
        images.reverse();
    }
    for (axis, &taps) in filters[filters.len() - spatial_axes(source)?..].iter().enumerate() {
        let [stride, dilation, before, after] = [strides, dilations, before, after].map(|list| i64::from(list[axis]));
        ensure!(
            stride > 0 && dilation >= 0 && before >= 0,
            "a stride is not positive, or a dilation or padding is negative"
        );
        let [input, output] = [0, 1].map(|image| images[image][2 + axis] as i64);
        let expected = (input + before + after - (taps as i64 - 1) * (dilation + 1) - 1) / stride + 1;
        ensure!(output == expected, "spatial axis {axis}: the window makes {expected} of {input}, not {output}");
    }
    Ok(())
}

/// The tensors are the source, weights, bias and destination, or their gradients.
///
/// # Safety
/// Each pointer is null or valid.
pub(super) unsafe fn fill(
    out: *mut mkldnn_convolution_desc_t,
    (primitive_kind, prop_kind, alg_kind): (Kind, Result<Propagation>, mkldnn_alg_kind_t),
    tensors: [*const Desc; 4],
    lists: [*const c_int; 4],
    padding_kind: mkldnn_padding_kind_t,
) -> mkldnn_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        answer(out, || {
            let (prop_kind, tensors) = (prop_kind?, tensors.map(|desc| tensor(desc)));
            let window @ (strides, dilates, padding) = window(lists, &tensors[0])?;
            ensure_joined(tensors.each_ref(), &window, primitive_kind == Kind::mkldnn_deconvolution)?;
            let (padding_kind, accum_data_type) = (zeros(padding_kind)?, tensors[1].data_type.accumulator());
            let mut desc = mkldnn_convolution_desc_t {
                primitive_kind,
                prop_kind,
                alg_kind,
                strides,
                dilates,
                padding,
                padding_kind,
                accum_data_type,
                ..Default::default()
            };
            desc.algorithm()?;
            in_use(fields!(desc, &mut), prop_kind.try_into()?)
                .into_iter()
                .zip(tensors)
                .for_each(|(field, given)| *field = given);
            Ok(desc)
        })
    }
}

/// Describes a convolution in one to three spatial axes. Weights with one more axis than the source have groups.
/// The bias may be null, and so may `padding_r` if it equals `padding_l`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_convolution_forward_desc_init(
    desc: *mut mkldnn_convolution_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    alg_kind: mkldnn_alg_kind_t,
    src_desc: *const mkldnn_memory_desc_t,
    weights_desc: *const mkldnn_memory_desc_t,
    bias_desc: *const mkldnn_memory_desc_t,
    dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    padding_kind: mkldnn_padding_kind_t,
) -> mkldnn_status_t {
    let (kinds, tensors) =
        ((Kind::mkldnn_convolution, prop_kind.forward(), alg_kind), [src_desc, weights_desc, bias_desc, dst_desc]);
    // SAFETY: the caller's contract.
    unsafe { fill(desc, kinds, tensors, [strides, std::ptr::null(), padding_l, padding_r], padding_kind) }
}

/// As `mkldnn_convolution_forward_desc_init`, with the pixels that are skipped between taps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_dilated_convolution_forward_desc_init(
    desc: *mut mkldnn_convolution_desc_t,
    prop_kind: mkldnn_prop_kind_t,
    alg_kind: mkldnn_alg_kind_t,
    src_desc: *const mkldnn_memory_desc_t,
    weights_desc: *const mkldnn_memory_desc_t,
    bias_desc: *const mkldnn_memory_desc_t,
    dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    dilates: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    padding_kind: mkldnn_padding_kind_t,
) -> mkldnn_status_t {
    let (kinds, tensors) =
        ((Kind::mkldnn_convolution, prop_kind.forward(), alg_kind), [src_desc, weights_desc, bias_desc, dst_desc]);
    // SAFETY: the caller's contract.
    unsafe { fill(desc, kinds, tensors, [strides, dilates, padding_l, padding_r], padding_kind) }
}

/// Describes the gradient of a convolution's source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_convolution_backward_data_desc_init(
    desc: *mut mkldnn_convolution_desc_t,
    alg_kind: mkldnn_alg_kind_t,
    diff_src_desc: *const mkldnn_memory_desc_t,
    weights_desc: *const mkldnn_memory_desc_t,
    diff_dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    padding_kind: mkldnn_padding_kind_t,
) -> mkldnn_status_t {
    let (kinds, tensors) = (
        (Kind::mkldnn_convolution, Ok(Propagation::mkldnn_backward_data), alg_kind),
        [diff_src_desc, weights_desc, std::ptr::null(), diff_dst_desc],
    );
    // SAFETY: the caller's contract.
    unsafe { fill(desc, kinds, tensors, [strides, std::ptr::null(), padding_l, padding_r], padding_kind) }
}

/// As `mkldnn_convolution_backward_data_desc_init`, with the pixels that are skipped between taps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_dilated_convolution_backward_data_desc_init(
    desc: *mut mkldnn_convolution_desc_t,
    alg_kind: mkldnn_alg_kind_t,
    diff_src_desc: *const mkldnn_memory_desc_t,
    weights_desc: *const mkldnn_memory_desc_t,
    diff_dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    dilates: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    padding_kind: mkldnn_padding_kind_t,
) -> mkldnn_status_t {
    let (kinds, tensors) = (
        (Kind::mkldnn_convolution, Ok(Propagation::mkldnn_backward_data), alg_kind),
        [diff_src_desc, weights_desc, std::ptr::null(), diff_dst_desc],
    );
    // SAFETY: the caller's contract.
    unsafe { fill(desc, kinds, tensors, [strides, dilates, padding_l, padding_r], padding_kind) }
}

/// Describes the gradients of a convolution's weights and, unless its descriptor is null, bias.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_convolution_backward_weights_desc_init(
    desc: *mut mkldnn_convolution_desc_t,
    alg_kind: mkldnn_alg_kind_t,
    src_desc: *const mkldnn_memory_desc_t,
    diff_weights_desc: *const mkldnn_memory_desc_t,
    diff_bias_desc: *const mkldnn_memory_desc_t,
    diff_dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    padding_kind: mkldnn_padding_kind_t,
) -> mkldnn_status_t {
    let (kinds, tensors) = (
        (Kind::mkldnn_convolution, Ok(Propagation::mkldnn_backward_weights), alg_kind),
        [src_desc, diff_weights_desc, diff_bias_desc, diff_dst_desc],
    );
    // SAFETY: the caller's contract.
    unsafe { fill(desc, kinds, tensors, [strides, std::ptr::null(), padding_l, padding_r], padding_kind) }
}

/// As `mkldnn_convolution_backward_weights_desc_init`, with the pixels that are skipped between taps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mkldnn_dilated_convolution_backward_weights_desc_init(
    desc: *mut mkldnn_convolution_desc_t,
    alg_kind: mkldnn_alg_kind_t,
    src_desc: *const mkldnn_memory_desc_t,
    diff_weights_desc: *const mkldnn_memory_desc_t,
    diff_bias_desc: *const mkldnn_memory_desc_t,
    diff_dst_desc: *const mkldnn_memory_desc_t,
    strides: *const c_int,
    dilates: *const c_int,
    padding_l: *const c_int,
    padding_r: *const c_int,
    padding_kind: mkldnn_padding_kind_t,
) -> mkldnn_status_t {
    let (kinds, tensors) = (
        (Kind::mkldnn_convolution, Ok(Propagation::mkldnn_backward_weights), alg_kind),
        [src_desc, diff_weights_desc, diff_bias_desc, diff_dst_desc],
    );
    // SAFETY: the caller's contract.
    unsafe { fill(desc, kinds, tensors, [strides, dilates, padding_l, padding_r], padding_kind) }
}
