// SPDX-License-Identifier: Apache-2.0
// Generated from src/capi by `cargo headers`.

#ifndef OXIDNN_H
#define OXIDNN_H

#include "oneapi/dnnl/dnnl.h"


/// The shifts of a deformable convolution's taps.
#define OXIDNN_ARG_OFFSETS 2

/// The factors of a deformable convolution's taps.
#define OXIDNN_ARG_MASK 3

/// The regions that are pooled.
#define OXIDNN_ARG_ROIS 2

/// A binarization's f32 threshold for each channel.
#define OXIDNN_ARG_THRESHOLDS 34

/// A binarization's s32 for each channel: -1 sets the bit above the threshold, and 0 sets it otherwise.
#define OXIDNN_ARG_OUTPUT_MASK 35

/// How a deformable convolution samples the edge of the image.
typedef enum {
    /// As OpenVINO and MXNet: zero before the first pixel, and the last pixel for one more.
    oxidnn_border_clamp = 0,
    /// As torchvision: the image is surrounded by zeros.
    oxidnn_border_fade = 1,
} oxidnn_border_t;

/// How a region of interest is pooled.
typedef enum {
    /// The maximum of each bin, or 0 if it is empty. Coordinates times the spatial scale are pixels.
    oxidnn_roi_max = 0,
    /// One interpolated sample for each output. Coordinates are fractions of the image.
    oxidnn_roi_bilinear = 1,
} oxidnn_roi_algorithm_t;

/// A tensor's bytes and the `DNNL_ARG_` number of its role.
typedef struct {
    int arg;
    void *data;
} oxidnn_buffer_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/// Runs a primitive on bare buffers, with no memory objects or stream.
///
/// Each buffer must have the size and layout that `dnnl_query_exec_arg_md` reports for its role, which cannot be
/// checked. Sparse tensors and run-time dimensions need `dnnl_primitive_execute`.
dnnl_status_t oxidnn_primitive_execute(const_dnnl_primitive_t primitive, int count, const oxidnn_buffer_t *buffers);

/// Returns why this thread's latest failed call failed, or an empty string. Its next failure overwrites the text.
const char *oxidnn_last_error(void);

/// Returns how many threads a primitive that this thread describes now may use.
int oxidnn_get_max_threads(void);

/// Describes turning each element into a bit by `OXIDNN_ARG_THRESHOLDS` and `OXIDNN_ARG_OUTPUT_MASK`.
///
/// A tensor of bits is u8, with eight channels in each element along axis 1, the first in the lowest bit. A set bit
/// stands for +1 and a clear one for -1.
dnnl_status_t oxidnn_binarization_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                        dnnl_engine_t engine,
                                                        const_dnnl_memory_desc_t src_desc,
                                                        const_dnnl_memory_desc_t dst_desc,
                                                        const_dnnl_primitive_attr_t attr);

/// Describes a convolution of bits, of which the source has `channels` in each pixel, over an image that is padded
/// with `pad_value`: -1, 0 or 1. The weights pack the input channels of each group, with the spare bits clear.
///
/// If `binarize` is not 0, a binarization follows the post-ops and the destination is bits.
dnnl_status_t oxidnn_binary_convolution_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                              dnnl_engine_t engine,
                                                              dnnl_dim_t channels,
                                                              const_dnnl_memory_desc_t src_desc,
                                                              const_dnnl_memory_desc_t weights_desc,
                                                              const_dnnl_memory_desc_t dst_desc,
                                                              const dnnl_dim_t *strides,
                                                              const dnnl_dim_t *dilates,
                                                              const dnnl_dim_t *padding_l,
                                                              const dnnl_dim_t *padding_r,
                                                              float pad_value,
                                                              int binarize,
                                                              const_dnnl_primitive_attr_t attr);

/// Describes a convolution in two spatial axes whose taps are shifted. For each deformable group and tap, the offsets
/// have a plane of vertical shifts and one of horizontal shifts, and the mask a plane of factors. The mask and the
/// bias may be null. It takes eltwise post-ops.
dnnl_status_t oxidnn_deformable_convolution_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                                  dnnl_engine_t engine,
                                                                  const_dnnl_memory_desc_t src_desc,
                                                                  const_dnnl_memory_desc_t offsets_desc,
                                                                  const_dnnl_memory_desc_t mask_desc,
                                                                  const_dnnl_memory_desc_t weights_desc,
                                                                  const_dnnl_memory_desc_t bias_desc,
                                                                  const_dnnl_memory_desc_t dst_desc,
                                                                  const dnnl_dim_t *strides,
                                                                  const dnnl_dim_t *dilates,
                                                                  const dnnl_dim_t *padding_l,
                                                                  const dnnl_dim_t *padding_r,
                                                                  dnnl_dim_t deformable_groups,
                                                                  oxidnn_border_t border,
                                                                  const_dnnl_primitive_attr_t attr);

/// Describes the pooling of regions to the destination's height and width. Each row of `OXIDNN_ARG_ROIS` is an image's
/// index, left, top, right and bottom. An index of -1 ends the list, and the remaining outputs are zero. With any
/// other index that names no image, execution fails and writes nothing.
dnnl_status_t oxidnn_roi_pooling_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                       dnnl_engine_t engine,
                                                       oxidnn_roi_algorithm_t algorithm,
                                                       const_dnnl_memory_desc_t src_desc,
                                                       const_dnnl_memory_desc_t rois_desc,
                                                       const_dnnl_memory_desc_t dst_desc,
                                                       double spatial_scale,
                                                       const_dnnl_primitive_attr_t attr);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* OXIDNN_H */
