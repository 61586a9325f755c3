// SPDX-License-Identifier: Apache-2.0
// Generated from src/capi by `cargo headers`.

#ifndef MKLDNN_H
#define MKLDNN_H

#include "mkldnn_types.h"
#include "mkldnn_version.h"


#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/// Creates attributes that change nothing.
mkldnn_status_t mkldnn_primitive_attr_create(mkldnn_primitive_attr_t *attr);

/// Copies attributes.
mkldnn_status_t mkldnn_primitive_attr_clone(mkldnn_primitive_attr_t *attr, const_mkldnn_primitive_attr_t existing_attr);

/// Releases attributes.
mkldnn_status_t mkldnn_primitive_attr_destroy(mkldnn_primitive_attr_t attr);

/// Reports how results become integers.
mkldnn_status_t mkldnn_primitive_attr_get_int_output_round_mode(const_mkldnn_primitive_attr_t attr,
                                                                mkldnn_round_mode_t *round_mode);

/// Sets how results become integers.
mkldnn_status_t mkldnn_primitive_attr_set_int_output_round_mode(mkldnn_primitive_attr_t attr,
                                                                mkldnn_round_mode_t round_mode);

/// Reports the output scales, which belong to the attributes.
mkldnn_status_t mkldnn_primitive_attr_get_output_scales(const_mkldnn_primitive_attr_t attr,
                                                        int *count,
                                                        int *mask,
                                                        const float **scales);

/// Copies factors for the result, which apply after the bias and before the post-ops. They vary along the axes of the
/// destination that are in `mask`. A convolution of floats ignores them.
mkldnn_status_t mkldnn_primitive_attr_set_output_scales(mkldnn_primitive_attr_t attr,
                                                        int count,
                                                        int mask,
                                                        const float *scales);

/// Reports the post-ops, which belong to the attributes.
mkldnn_status_t mkldnn_primitive_attr_get_post_ops(const_mkldnn_primitive_attr_t attr, const_mkldnn_post_ops_t *post_ops);

/// Copies post-ops into attributes.
mkldnn_status_t mkldnn_primitive_attr_set_post_ops(mkldnn_primitive_attr_t attr, const_mkldnn_post_ops_t post_ops);

/// Says that a recurrent layer's u8 states are `scale * value + shift`.
mkldnn_status_t mkldnn_primitive_attr_set_rnn_data_qparams(mkldnn_primitive_attr_t attr, float scale, float shift);

/// Says that a recurrent layer's s8 weights are `scale * value`: with one scale if `mask` is 0, and otherwise with
/// one for each gate and output.
mkldnn_status_t mkldnn_primitive_attr_set_rnn_weights_qparams(mkldnn_primitive_attr_t attr,
                                                              int count,
                                                              int mask,
                                                              const float *weights_scales);

/// As `mkldnn_primitive_desc_iterator_create_v2`, without attributes.
mkldnn_status_t mkldnn_primitive_desc_iterator_create(mkldnn_primitive_desc_iterator_t *iterator,
                                                      const_mkldnn_op_desc_t op_desc,
                                                      mkldnn_engine_t engine,
                                                      const_mkldnn_primitive_desc_t hint_forward_primitive_desc);

/// Starts at an operation's fastest implementation. If that resolves `any` to blocked formats, one without blocks
/// follows. The attributes and the hint may be null.
mkldnn_status_t mkldnn_primitive_desc_iterator_create_v2(mkldnn_primitive_desc_iterator_t *iterator,
                                                         const_mkldnn_op_desc_t op_desc,
                                                         const_mkldnn_primitive_attr_t attr,
                                                         mkldnn_engine_t engine,
                                                         const_mkldnn_primitive_desc_t hint_forward_primitive_desc);

/// Moves to the next implementation, or returns `mkldnn_iterator_ends`.
mkldnn_status_t mkldnn_primitive_desc_iterator_next(mkldnn_primitive_desc_iterator_t iterator);

/// Returns the current implementation, which the caller must destroy, or null after the last.
mkldnn_primitive_desc_t mkldnn_primitive_desc_iterator_fetch(const_mkldnn_primitive_desc_iterator_t iterator);

/// Releases an iterator.
mkldnn_status_t mkldnn_primitive_desc_iterator_destroy(mkldnn_primitive_desc_iterator_t iterator);

/// As `mkldnn_primitive_desc_create_v2`, without attributes.
mkldnn_status_t mkldnn_primitive_desc_create(mkldnn_primitive_desc_t *primitive_desc,
                                             const_mkldnn_op_desc_t op_desc,
                                             mkldnn_engine_t engine,
                                             const_mkldnn_primitive_desc_t hint_forward_primitive_desc);

/// Plans an operation's fastest implementation. The attributes and the hint may be null.
mkldnn_status_t mkldnn_primitive_desc_create_v2(mkldnn_primitive_desc_t *primitive_desc,
                                                const_mkldnn_op_desc_t op_desc,
                                                const_mkldnn_primitive_attr_t attr,
                                                mkldnn_engine_t engine,
                                                const_mkldnn_primitive_desc_t hint_forward_primitive_desc);

/// Makes another handle to a primitive descriptor, to be destroyed separately.
mkldnn_status_t mkldnn_primitive_desc_clone(mkldnn_primitive_desc_t *primitive_desc,
                                            const_mkldnn_primitive_desc_t existing_primitive_desc);

/// Reports the attributes, which belong to the primitive descriptor.
mkldnn_status_t mkldnn_primitive_desc_get_attr(const_mkldnn_primitive_desc_t primitive_desc,
                                               const_mkldnn_primitive_attr_t *attr);

/// Releases a primitive descriptor. Primitives made from it stay valid.
mkldnn_status_t mkldnn_primitive_desc_destroy(mkldnn_primitive_desc_t primitive_desc);

/// Computes `c = alpha * a * b + beta * c` on column-major matrices: `a` is `m` by `k` and `b` is `k` by `n`.
/// A flag of 'T' instead of 'N' says that its matrix is stored transposed.
mkldnn_status_t mkldnn_sgemm(const char *transa,
                             const char *transb,
                             const int *m,
                             const int *n,
                             const int *k,
                             const float *alpha,
                             const float *a,
                             const int *lda,
                             const float *b,
                             const int *ldb,
                             const float *beta,
                             float *c,
                             const int *ldc);

/// As `mkldnn_sgemm`, with factors in bf16.
mkldnn_status_t mkldnn_gemm_bf16bf16f32(const char *transa,
                                        const char *transb,
                                        const int *m,
                                        const int *n,
                                        const int *k,
                                        const float *alpha,
                                        const mkldnn_bfloat16_t *a,
                                        const int *lda,
                                        const mkldnn_bfloat16_t *b,
                                        const int *ldb,
                                        const float *beta,
                                        float *c,
                                        const int *ldc);

/// Computes `c = alpha * (a + ao) * (b + bo) + beta * c + co` with exact sums, on matrices as for `mkldnn_sgemm`.
/// `co` holds one value if `offsetc` is 'F', `m` of them if it is 'C' and `n` if it is 'R'.
mkldnn_status_t mkldnn_gemm_s8u8s32(const char *transa,
                                    const char *transb,
                                    const char *offsetc,
                                    const int *m,
                                    const int *n,
                                    const int *k,
                                    const float *alpha,
                                    const int8_t *a,
                                    const int *lda,
                                    const int8_t *ao,
                                    const uint8_t *b,
                                    const int *ldb,
                                    const int8_t *bo,
                                    const float *beta,
                                    int32_t *c,
                                    const int *ldc,
                                    const int32_t *co);

/// As `mkldnn_gemm_s8u8s32`, with a signed `b`.
mkldnn_status_t mkldnn_gemm_s8s8s32(const char *transa,
                                    const char *transb,
                                    const char *offsetc,
                                    const int *m,
                                    const int *n,
                                    const int *k,
                                    const float *alpha,
                                    const int8_t *a,
                                    const int *lda,
                                    const int8_t *ao,
                                    const int8_t *b,
                                    const int *ldb,
                                    const int8_t *bo,
                                    const float *beta,
                                    int32_t *c,
                                    const int *ldc,
                                    const int32_t *co);

/// Describes a convolution in one to three spatial axes. Weights with one more axis than the source have groups.
/// The bias may be null, and so may `padding_r` if it equals `padding_l`.
mkldnn_status_t mkldnn_convolution_forward_desc_init(mkldnn_convolution_desc_t *desc,
                                                     mkldnn_prop_kind_t prop_kind,
                                                     mkldnn_alg_kind_t alg_kind,
                                                     const mkldnn_memory_desc_t *src_desc,
                                                     const mkldnn_memory_desc_t *weights_desc,
                                                     const mkldnn_memory_desc_t *bias_desc,
                                                     const mkldnn_memory_desc_t *dst_desc,
                                                     const int *strides,
                                                     const int *padding_l,
                                                     const int *padding_r,
                                                     mkldnn_padding_kind_t padding_kind);

/// As `mkldnn_convolution_forward_desc_init`, with the pixels that are skipped between taps.
mkldnn_status_t mkldnn_dilated_convolution_forward_desc_init(mkldnn_convolution_desc_t *desc,
                                                             mkldnn_prop_kind_t prop_kind,
                                                             mkldnn_alg_kind_t alg_kind,
                                                             const mkldnn_memory_desc_t *src_desc,
                                                             const mkldnn_memory_desc_t *weights_desc,
                                                             const mkldnn_memory_desc_t *bias_desc,
                                                             const mkldnn_memory_desc_t *dst_desc,
                                                             const int *strides,
                                                             const int *dilates,
                                                             const int *padding_l,
                                                             const int *padding_r,
                                                             mkldnn_padding_kind_t padding_kind);

/// Describes the gradient of a convolution's source.
mkldnn_status_t mkldnn_convolution_backward_data_desc_init(mkldnn_convolution_desc_t *desc,
                                                           mkldnn_alg_kind_t alg_kind,
                                                           const mkldnn_memory_desc_t *diff_src_desc,
                                                           const mkldnn_memory_desc_t *weights_desc,
                                                           const mkldnn_memory_desc_t *diff_dst_desc,
                                                           const int *strides,
                                                           const int *padding_l,
                                                           const int *padding_r,
                                                           mkldnn_padding_kind_t padding_kind);

/// As `mkldnn_convolution_backward_data_desc_init`, with the pixels that are skipped between taps.
mkldnn_status_t mkldnn_dilated_convolution_backward_data_desc_init(mkldnn_convolution_desc_t *desc,
                                                                   mkldnn_alg_kind_t alg_kind,
                                                                   const mkldnn_memory_desc_t *diff_src_desc,
                                                                   const mkldnn_memory_desc_t *weights_desc,
                                                                   const mkldnn_memory_desc_t *diff_dst_desc,
                                                                   const int *strides,
                                                                   const int *dilates,
                                                                   const int *padding_l,
                                                                   const int *padding_r,
                                                                   mkldnn_padding_kind_t padding_kind);

/// Describes the gradients of a convolution's weights and, unless its descriptor is null, bias.
mkldnn_status_t mkldnn_convolution_backward_weights_desc_init(mkldnn_convolution_desc_t *desc,
                                                              mkldnn_alg_kind_t alg_kind,
                                                              const mkldnn_memory_desc_t *src_desc,
                                                              const mkldnn_memory_desc_t *diff_weights_desc,
                                                              const mkldnn_memory_desc_t *diff_bias_desc,
                                                              const mkldnn_memory_desc_t *diff_dst_desc,
                                                              const int *strides,
                                                              const int *padding_l,
                                                              const int *padding_r,
                                                              mkldnn_padding_kind_t padding_kind);

/// As `mkldnn_convolution_backward_weights_desc_init`, with the pixels that are skipped between taps.
mkldnn_status_t mkldnn_dilated_convolution_backward_weights_desc_init(mkldnn_convolution_desc_t *desc,
                                                                      mkldnn_alg_kind_t alg_kind,
                                                                      const mkldnn_memory_desc_t *src_desc,
                                                                      const mkldnn_memory_desc_t *diff_weights_desc,
                                                                      const mkldnn_memory_desc_t *diff_bias_desc,
                                                                      const mkldnn_memory_desc_t *diff_dst_desc,
                                                                      const int *strides,
                                                                      const int *dilates,
                                                                      const int *padding_l,
                                                                      const int *padding_r,
                                                                      mkldnn_padding_kind_t padding_kind);

/// Describes a deconvolution in one to three spatial axes. Weights with one more axis than the source have groups.
/// The bias may be null, and so may `padding_r` if it equals `padding_l`.
mkldnn_status_t mkldnn_deconvolution_forward_desc_init(mkldnn_deconvolution_desc_t *desc,
                                                       mkldnn_prop_kind_t prop_kind,
                                                       mkldnn_alg_kind_t alg_kind,
                                                       const mkldnn_memory_desc_t *src_desc,
                                                       const mkldnn_memory_desc_t *weights_desc,
                                                       const mkldnn_memory_desc_t *bias_desc,
                                                       const mkldnn_memory_desc_t *dst_desc,
                                                       const int *strides,
                                                       const int *padding_l,
                                                       const int *padding_r,
                                                       mkldnn_padding_kind_t padding_kind);

/// As `mkldnn_deconvolution_forward_desc_init`, with the pixels that are skipped between taps.
mkldnn_status_t mkldnn_dilated_deconvolution_forward_desc_init(mkldnn_deconvolution_desc_t *desc,
                                                               mkldnn_prop_kind_t prop_kind,
                                                               mkldnn_alg_kind_t alg_kind,
                                                               const mkldnn_memory_desc_t *src_desc,
                                                               const mkldnn_memory_desc_t *weights_desc,
                                                               const mkldnn_memory_desc_t *bias_desc,
                                                               const mkldnn_memory_desc_t *dst_desc,
                                                               const int *strides,
                                                               const int *dilates,
                                                               const int *padding_l,
                                                               const int *padding_r,
                                                               mkldnn_padding_kind_t padding_kind);

/// Describes the gradient of a deconvolution's source.
mkldnn_status_t mkldnn_deconvolution_backward_data_desc_init(mkldnn_deconvolution_desc_t *desc,
                                                             mkldnn_alg_kind_t alg_kind,
                                                             const mkldnn_memory_desc_t *diff_src_desc,
                                                             const mkldnn_memory_desc_t *weights_desc,
                                                             const mkldnn_memory_desc_t *diff_dst_desc,
                                                             const int *strides,
                                                             const int *padding_l,
                                                             const int *padding_r,
                                                             mkldnn_padding_kind_t padding_kind);

/// As `mkldnn_deconvolution_backward_data_desc_init`, with the pixels that are skipped between taps.
mkldnn_status_t mkldnn_dilated_deconvolution_backward_data_desc_init(mkldnn_deconvolution_desc_t *desc,
                                                                     mkldnn_alg_kind_t alg_kind,
                                                                     const mkldnn_memory_desc_t *diff_src_desc,
                                                                     const mkldnn_memory_desc_t *weights_desc,
                                                                     const mkldnn_memory_desc_t *diff_dst_desc,
                                                                     const int *strides,
                                                                     const int *dilates,
                                                                     const int *padding_l,
                                                                     const int *padding_r,
                                                                     mkldnn_padding_kind_t padding_kind);

/// Describes the gradients of a deconvolution's weights and, unless its descriptor is null, bias.
mkldnn_status_t mkldnn_deconvolution_backward_weights_desc_init(mkldnn_deconvolution_desc_t *desc,
                                                                mkldnn_alg_kind_t alg_kind,
                                                                const mkldnn_memory_desc_t *src_desc,
                                                                const mkldnn_memory_desc_t *diff_weights_desc,
                                                                const mkldnn_memory_desc_t *diff_bias_desc,
                                                                const mkldnn_memory_desc_t *diff_dst_desc,
                                                                const int *strides,
                                                                const int *padding_l,
                                                                const int *padding_r,
                                                                mkldnn_padding_kind_t padding_kind);

/// As `mkldnn_deconvolution_backward_weights_desc_init`, with the pixels that are skipped between taps.
mkldnn_status_t mkldnn_dilated_deconvolution_backward_weights_desc_init(mkldnn_deconvolution_desc_t *desc,
                                                                        mkldnn_alg_kind_t alg_kind,
                                                                        const mkldnn_memory_desc_t *src_desc,
                                                                        const mkldnn_memory_desc_t *diff_weights_desc,
                                                                        const mkldnn_memory_desc_t *diff_bias_desc,
                                                                        const mkldnn_memory_desc_t *diff_dst_desc,
                                                                        const int *strides,
                                                                        const int *dilates,
                                                                        const int *padding_l,
                                                                        const int *padding_r,
                                                                        mkldnn_padding_kind_t padding_kind);

/// Describes `x * weights + bias` for each channel, or PReLU with the weights for slopes. The bias may be null.
mkldnn_status_t mkldnn_depthwise_forward_desc_init(mkldnn_depthwise_desc_t *desc,
                                                   mkldnn_prop_kind_t prop_kind,
                                                   mkldnn_alg_kind_t alg_kind,
                                                   const mkldnn_memory_desc_t *src_desc,
                                                   const mkldnn_memory_desc_t *dst_desc,
                                                   const mkldnn_memory_desc_t *weights_desc,
                                                   const mkldnn_memory_desc_t *bias_desc);

/// Describes turning floats into bits. Each channel has a threshold among the weights, and 32 bits of mask: all ones
/// set the bit above the threshold, and all zeros set it otherwise.
mkldnn_status_t mkldnn_binarization_forward_desc_init(mkldnn_binarization_desc_t *desc,
                                                      mkldnn_prop_kind_t prop_kind,
                                                      mkldnn_alg_kind_t alg_kind,
                                                      const mkldnn_memory_desc_t *src_desc,
                                                      const mkldnn_memory_desc_t *dst_desc,
                                                      const mkldnn_memory_desc_t *weights_desc,
                                                      const mkldnn_memory_desc_t *output_mask_desc);

/// Describes a convolution of bits over an image that is padded with `pad_value`: -1, 0 or 1. The destination is f32,
/// or bits if the last post-op is a binarization. `dilates` and `padding_r` may be null.
mkldnn_status_t mkldnn_dilated_binary_convolution_forward_desc_init(mkldnn_binary_convolution_desc_t *desc,
                                                                    mkldnn_prop_kind_t prop_kind,
                                                                    mkldnn_alg_kind_t alg_kind,
                                                                    const mkldnn_memory_desc_t *src_desc,
                                                                    const mkldnn_memory_desc_t *weights_desc,
                                                                    const mkldnn_memory_desc_t *dst_desc,
                                                                    const int *strides,
                                                                    const int *dilates,
                                                                    const int *padding_l,
                                                                    const int *padding_r,
                                                                    float pad_value);

/// Describes a convolution in two spatial axes whose taps are shifted. The sources are the image, the offsets and, if
/// `num_inputs` is 3, a mask of factors. `mkldnn_deformable_convolution_fade` samples the image's edge as torchvision
/// does.
mkldnn_status_t mkldnn_deformable_convolution_forward_desc_init(mkldnn_deformable_convolution_desc_t *desc,
                                                                mkldnn_prop_kind_t prop_kind,
                                                                mkldnn_alg_kind_t alg_kind,
                                                                mkldnn_memory_desc_t *src_descs,
                                                                int num_inputs,
                                                                const mkldnn_memory_desc_t *weights_desc,
                                                                const mkldnn_memory_desc_t *bias_desc,
                                                                const mkldnn_memory_desc_t *dst_desc,
                                                                const int *strides,
                                                                const int *dilates,
                                                                const int *padding_l,
                                                                const int *padding_r,
                                                                mkldnn_padding_kind_t padding_kind,
                                                                int deformable_group);

/// Describes the pooling of regions. The sources are the image and rows of an image's index, left, top, right and
/// bottom. An index of -1 ends the list; with any other that names no image, execution fails and writes nothing.
mkldnn_status_t mkldnn_roi_pooling_forward_desc_init(mkldnn_roi_pooling_desc_t *desc,
                                                     mkldnn_prop_kind_t prop_kind,
                                                     mkldnn_alg_kind_t alg_kind,
                                                     mkldnn_memory_desc_t *src_descs,
                                                     int num_inputs,
                                                     const mkldnn_memory_desc_t *dst_desc,
                                                     int pooled_h,
                                                     int pooled_w,
                                                     double spatial_scale);

/// Describes the transposition of an axis that is read as a matrix with rows of `group_size`.
mkldnn_status_t mkldnn_shuffle_forward_desc_init(mkldnn_shuffle_desc_t *desc,
                                                 mkldnn_prop_kind_t prop_kind,
                                                 const mkldnn_memory_desc_t *data_desc,
                                                 int axis,
                                                 int group_size);

/// Describes the gradient of a shuffle, which is its inverse.
mkldnn_status_t mkldnn_shuffle_backward_desc_init(mkldnn_shuffle_desc_t *desc,
                                                  const mkldnn_memory_desc_t *diff_data_desc,
                                                  int axis,
                                                  int group_size);

/// Describes a function of each element. For `mkldnn_eltwise_clamp`, `alpha` is the upper bound and `beta` the lower.
mkldnn_status_t mkldnn_eltwise_forward_desc_init(mkldnn_eltwise_desc_t *desc,
                                                 mkldnn_prop_kind_t prop_kind,
                                                 mkldnn_alg_kind_t alg_kind,
                                                 const mkldnn_memory_desc_t *data_desc,
                                                 float alpha,
                                                 float beta);

/// Describes the gradient of such a function. `mkldnn_eltwise_not` has none.
mkldnn_status_t mkldnn_eltwise_backward_desc_init(mkldnn_eltwise_desc_t *desc,
                                                  mkldnn_alg_kind_t alg_kind,
                                                  const mkldnn_memory_desc_t *diff_data_desc,
                                                  const mkldnn_memory_desc_t *data_desc,
                                                  float alpha,
                                                  float beta);

/// Describes softmax along an axis.
mkldnn_status_t mkldnn_softmax_forward_desc_init(mkldnn_softmax_desc_t *desc,
                                                 mkldnn_prop_kind_t prop_kind,
                                                 const mkldnn_memory_desc_t *data_desc,
                                                 int softmax_axis);

/// Describes the gradient of softmax, from its result.
mkldnn_status_t mkldnn_softmax_backward_desc_init(mkldnn_softmax_desc_t *desc,
                                                  const mkldnn_memory_desc_t *diff_desc,
                                                  const mkldnn_memory_desc_t *data_desc,
                                                  int softmax_axis);

/// Describes pooling in one to three spatial axes. Max pooling for training also writes a workspace.
mkldnn_status_t mkldnn_pooling_forward_desc_init(mkldnn_pooling_desc_t *desc,
                                                 mkldnn_prop_kind_t prop_kind,
                                                 mkldnn_alg_kind_t alg_kind,
                                                 const mkldnn_memory_desc_t *src_desc,
                                                 const mkldnn_memory_desc_t *dst_desc,
                                                 const int *strides,
                                                 const int *kernel,
                                                 const int *padding_l,
                                                 const int *padding_r,
                                                 mkldnn_padding_kind_t padding_kind);

/// Describes the gradient of a pooling's source. Max pooling reads the workspace that its hint writes.
mkldnn_status_t mkldnn_pooling_backward_desc_init(mkldnn_pooling_desc_t *desc,
                                                  mkldnn_alg_kind_t alg_kind,
                                                  const mkldnn_memory_desc_t *diff_src_desc,
                                                  const mkldnn_memory_desc_t *diff_dst_desc,
                                                  const int *strides,
                                                  const int *kernel,
                                                  const int *padding_l,
                                                  const int *padding_r,
                                                  mkldnn_padding_kind_t padding_kind);

/// Describes multiplying each element by `(k + alpha * mean of the squares around it) ^ -beta`.
mkldnn_status_t mkldnn_lrn_forward_desc_init(mkldnn_lrn_desc_t *desc,
                                             mkldnn_prop_kind_t prop_kind,
                                             mkldnn_alg_kind_t alg_kind,
                                             const mkldnn_memory_desc_t *data_desc,
                                             int local_size,
                                             float alpha,
                                             float beta,
                                             float k);

/// Describes the gradient of local response normalisation. It reads no workspace.
mkldnn_status_t mkldnn_lrn_backward_desc_init(mkldnn_lrn_desc_t *desc,
                                              mkldnn_alg_kind_t alg_kind,
                                              const mkldnn_memory_desc_t *diff_data_desc,
                                              const mkldnn_memory_desc_t *data_desc,
                                              int local_size,
                                              float alpha,
                                              float beta,
                                              float k);

/// Describes batch normalisation. `flags` holds `mkldnn_batch_normalization_flag_t` values.
mkldnn_status_t mkldnn_batch_normalization_forward_desc_init(mkldnn_batch_normalization_desc_t *desc,
                                                             mkldnn_prop_kind_t prop_kind,
                                                             const mkldnn_memory_desc_t *data_desc,
                                                             float epsilon,
                                                             unsigned int flags);

/// Describes the gradient of a batch normalisation's source and, for `mkldnn_backward`, of its scales and shifts.
mkldnn_status_t mkldnn_batch_normalization_backward_desc_init(mkldnn_batch_normalization_desc_t *desc,
                                                              mkldnn_prop_kind_t prop_kind,
                                                              const mkldnn_memory_desc_t *diff_data_desc,
                                                              const mkldnn_memory_desc_t *data_desc,
                                                              float epsilon,
                                                              unsigned int flags);

/// Describes a fully connected layer, whose weights have a row shaped like the source for each output. The bias may
/// be null.
mkldnn_status_t mkldnn_inner_product_forward_desc_init(mkldnn_inner_product_desc_t *desc,
                                                       mkldnn_prop_kind_t prop_kind,
                                                       const mkldnn_memory_desc_t *src_desc,
                                                       const mkldnn_memory_desc_t *weights_desc,
                                                       const mkldnn_memory_desc_t *bias_desc,
                                                       const mkldnn_memory_desc_t *dst_desc);

/// Describes the gradient of an inner product's source.
mkldnn_status_t mkldnn_inner_product_backward_data_desc_init(mkldnn_inner_product_desc_t *desc,
                                                             const mkldnn_memory_desc_t *diff_src_desc,
                                                             const mkldnn_memory_desc_t *weights_desc,
                                                             const mkldnn_memory_desc_t *diff_dst_desc);

/// Describes the gradients of an inner product's weights and, unless its descriptor is null, bias.
mkldnn_status_t mkldnn_inner_product_backward_weights_desc_init(mkldnn_inner_product_desc_t *desc,
                                                                const mkldnn_memory_desc_t *src_desc,
                                                                const mkldnn_memory_desc_t *diff_weights_desc,
                                                                const mkldnn_memory_desc_t *diff_bias_desc,
                                                                const mkldnn_memory_desc_t *diff_dst_desc);

/// Describes a cell. `activation` is that of a vanilla one: ReLU, tanh or logistic.
mkldnn_status_t mkldnn_rnn_cell_desc_init(mkldnn_rnn_cell_desc_t *desc,
                                          mkldnn_alg_kind_t kind,
                                          mkldnn_alg_kind_t activation,
                                          unsigned int flags,
                                          float alpha,
                                          float clipping);

/// Returns how many gates a cell has, or 0 if it is not valid.
int mkldnn_rnn_cell_get_gates_count(const mkldnn_rnn_cell_desc_t *desc);

/// Returns how many states a cell has, or 0 if it is not valid.
int mkldnn_rnn_cell_get_states_count(const mkldnn_rnn_cell_desc_t *desc);

/// Describes a stack of cells. The states and the bias may be null, which stands for zeros going in and for no result
/// coming out. Training also writes a workspace.
mkldnn_status_t mkldnn_rnn_forward_desc_init(mkldnn_rnn_desc_t *desc,
                                             mkldnn_prop_kind_t prop_kind,
                                             const mkldnn_rnn_cell_desc_t *rnn_cell_desc,
                                             mkldnn_rnn_direction_t direction,
                                             const mkldnn_memory_desc_t *src_layer_desc,
                                             const mkldnn_memory_desc_t *src_iter_desc,
                                             const mkldnn_memory_desc_t *weights_layer_desc,
                                             const mkldnn_memory_desc_t *weights_iter_desc,
                                             const mkldnn_memory_desc_t *bias_desc,
                                             const mkldnn_memory_desc_t *dst_layer_desc,
                                             const mkldnn_memory_desc_t *dst_iter_desc);

/// Describes the gradients of a stack of cells. Those of the weights and the bias are added to what their memories hold.
mkldnn_status_t mkldnn_rnn_backward_desc_init(mkldnn_rnn_desc_t *desc,
                                              mkldnn_prop_kind_t prop_kind,
                                              const mkldnn_rnn_cell_desc_t *rnn_cell_desc,
                                              mkldnn_rnn_direction_t direction,
                                              const mkldnn_memory_desc_t *src_layer_desc,
                                              const mkldnn_memory_desc_t *src_iter_desc,
                                              const mkldnn_memory_desc_t *weights_layer_desc,
                                              const mkldnn_memory_desc_t *weights_iter_desc,
                                              const mkldnn_memory_desc_t *bias_desc,
                                              const mkldnn_memory_desc_t *dst_layer_desc,
                                              const mkldnn_memory_desc_t *dst_iter_desc,
                                              const mkldnn_memory_desc_t *diff_src_layer_desc,
                                              const mkldnn_memory_desc_t *diff_src_iter_desc,
                                              const mkldnn_memory_desc_t *diff_weights_layer_desc,
                                              const mkldnn_memory_desc_t *diff_weights_iter_desc,
                                              const mkldnn_memory_desc_t *diff_bias_desc,
                                              const mkldnn_memory_desc_t *diff_dst_layer_desc,
                                              const mkldnn_memory_desc_t *diff_dst_iter_desc);

/// Fills the descriptor of a dense tensor. Without axes, or with `mkldnn_format_undef`, it stands for an absent one.
mkldnn_status_t mkldnn_memory_desc_init(mkldnn_memory_desc_t *memory_desc,
                                        int ndims,
                                        const int *dims,
                                        mkldnn_data_type_t data_type,
                                        mkldnn_memory_format_t format);

/// Describes a memory. A primitive made from it has no inputs or outputs, and no buffer until one is set.
mkldnn_status_t mkldnn_memory_primitive_desc_create(mkldnn_primitive_desc_t *memory_primitive_desc,
                                                    const mkldnn_memory_desc_t *memory_desc,
                                                    mkldnn_engine_t engine);

/// Describes the box of `dims` that starts at `offsets` in a memory. It must hold whole blocks, except at the far edge.
mkldnn_status_t mkldnn_view_primitive_desc_create(mkldnn_primitive_desc_t *view_primitive_desc,
                                                  const_mkldnn_primitive_desc_t memory_primitive_desc,
                                                  const int *dims,
                                                  const int *offsets);

/// Returns 1 if two memories have one shape, type and layout, whatever their formats are called, and otherwise 0.
int mkldnn_memory_primitive_desc_equal(const_mkldnn_primitive_desc_t lhs, const_mkldnn_primitive_desc_t rhs);

/// Returns the bytes that a memory's buffer needs, counting a byte for each bit. A view at an offset has 0.
size_t mkldnn_memory_primitive_desc_get_size(const_mkldnn_primitive_desc_t memory_primitive_desc);

/// Reports a memory's buffer; null for a null memory.
mkldnn_status_t mkldnn_memory_get_data_handle(const_mkldnn_primitive_t memory, void **handle);

/// Points a memory to a buffer, and writes zeros to the padding in it. Primitives read the pointer each time they run.
mkldnn_status_t mkldnn_memory_set_data_handle(mkldnn_primitive_t memory, void *handle);

/// Points a memory to a buffer, and writes nothing.
mkldnn_status_t mkldnn_memory_set_data_handle_no_pads_proc(mkldnn_primitive_t memory, void *handle);

/// As `mkldnn_reorder_primitive_desc_create_v2`, without attributes.
mkldnn_status_t mkldnn_reorder_primitive_desc_create(mkldnn_primitive_desc_t *reorder_primitive_desc,
                                                     const_mkldnn_primitive_desc_t input,
                                                     const_mkldnn_primitive_desc_t output);

/// Describes a copy between two memories or views. A float becomes a set bit if it is above zero; nothing turns bits
/// back into numbers.
mkldnn_status_t mkldnn_reorder_primitive_desc_create_v2(mkldnn_primitive_desc_t *reorder_primitive_desc,
                                                        const_mkldnn_primitive_desc_t input,
                                                        const_mkldnn_primitive_desc_t output,
                                                        const_mkldnn_primitive_attr_t attr);

/// Describes `n` memories joined along an axis. A null `output_desc` takes its type and format from them. In a blocked
/// destination, each part must start a block.
mkldnn_status_t mkldnn_concat_primitive_desc_create(mkldnn_primitive_desc_t *concat_primitive_desc,
                                                    const mkldnn_memory_desc_t *output_desc,
                                                    int n,
                                                    int concat_dimension,
                                                    const_mkldnn_primitive_desc_t *input_pds);

/// Describes the sum of `n` memories, each times its scale. A null `output_desc` takes its type and format from them.
mkldnn_status_t mkldnn_sum_primitive_desc_create(mkldnn_primitive_desc_t *sum_primitive_desc,
                                                 const mkldnn_memory_desc_t *output_desc,
                                                 int n,
                                                 const float *scales,
                                                 const_mkldnn_primitive_desc_t *input_pds);

/// Creates an empty list, which can hold four post-ops. A fifth gives `mkldnn_out_of_memory`.
mkldnn_status_t mkldnn_post_ops_create(mkldnn_post_ops_t *post_ops);

/// Releases post-ops.
mkldnn_status_t mkldnn_post_ops_destroy(mkldnn_post_ops_t post_ops);

/// Returns the number of post-ops, or 0 for null.
int mkldnn_post_ops_len(const_mkldnn_post_ops_t post_ops);

/// Returns the kind of a post-op, or `mkldnn_undefined_primitive` if there is none at `index`.
mkldnn_primitive_kind_t mkldnn_post_ops_get_kind(const_mkldnn_post_ops_t post_ops, int index);

/// Appends adding `scale` times what the destination held.
mkldnn_status_t mkldnn_post_ops_append_sum(mkldnn_post_ops_t post_ops, float scale);

/// Reports the scale of a sum.
mkldnn_status_t mkldnn_post_ops_get_params_sum(const_mkldnn_post_ops_t post_ops, int index, float *scale);

/// Appends a function of each element, whose result is multiplied by `scale`.
mkldnn_status_t mkldnn_post_ops_append_eltwise(mkldnn_post_ops_t post_ops,
                                               float scale,
                                               mkldnn_alg_kind_t alg,
                                               float alpha,
                                               float beta);

/// Reports the parameters of a function.
mkldnn_status_t mkldnn_post_ops_get_params_eltwise(const_mkldnn_post_ops_t post_ops,
                                                   int index,
                                                   float *scale,
                                                   mkldnn_alg_kind_t *alg,
                                                   float *alpha,
                                                   float *beta);

/// Appends a scale and a shift, or a PReLU slope, for each output channel. PReLU needs no `biases`.
mkldnn_status_t mkldnn_post_ops_append_depthwise(mkldnn_post_ops_t post_ops,
                                                 mkldnn_alg_kind_t alg,
                                                 const float *weights,
                                                 const float *biases);

/// Reports the parameters of a scale and shift or a PReLU. Any of the results may be declined with null.
mkldnn_status_t mkldnn_post_ops_get_params_depthwise(const_mkldnn_post_ops_t post_ops,
                                                     int index,
                                                     mkldnn_alg_kind_t *alg,
                                                     const float **weights,
                                                     const float **biases);

/// Appends turning the result of a convolution into bits, as `mkldnn_binarization_forward_desc_init` describes it.
/// It must come last, and not with a sum.
mkldnn_status_t mkldnn_post_ops_append_binarization(mkldnn_post_ops_t post_ops,
                                                    mkldnn_alg_kind_t alg,
                                                    const float *weights,
                                                    const float *output_mask);

/// Reports the parameters of a binarization. Any of the results may be declined with null.
mkldnn_status_t mkldnn_post_ops_get_params_binarization(const_mkldnn_post_ops_t post_ops,
                                                        int index,
                                                        mkldnn_alg_kind_t *alg,
                                                        const float **weights,
                                                        const float **output_mask);

/// Appends a 3 x 3 depthwise convolution with a padding of 1. The primitive's own convolution then makes a hidden
/// tensor of `in_h` by `in_w` pixels of `in_dt`, f32 or u8, and its destination describes the final one.
///
/// The weights are `Goihw8g`, or `Goihw16g` after a binary convolution with `OhIw16o32i` weights, and are s8 if the
/// hidden tensor is u8. The biases have the type of the primitive's own, or f32.
mkldnn_status_t mkldnn_post_ops_append_dw_conv(mkldnn_post_ops_t post_ops,
                                               int in_h,
                                               int in_w,
                                               int ker_h,
                                               int ker_w,
                                               int str_h,
                                               int str_w,
                                               mkldnn_data_type_t in_dt,
                                               const float *weights,
                                               const float *biases);

/// Reports the parameters of a depthwise convolution. Any of the results may be declined with null.
mkldnn_status_t mkldnn_post_ops_get_params_dw_conv(const_mkldnn_post_ops_t post_ops,
                                                   int index,
                                                   int *in_h,
                                                   int *in_w,
                                                   int *ker_h,
                                                   int *ker_w,
                                                   int *str_h,
                                                   int *str_w,
                                                   mkldnn_data_type_t *in_dt,
                                                   const float **weights,
                                                   const float **biases);

/// Creates a primitive and binds it to as many inputs and outputs as its descriptor counts, in the order that the
/// descriptor's `mkldnn_query_input_pd` and `mkldnn_query_output_pd` give. It keeps them alive.
mkldnn_status_t mkldnn_primitive_create(mkldnn_primitive_t *primitive,
                                        const_mkldnn_primitive_desc_t primitive_desc,
                                        const mkldnn_primitive_at_t *inputs,
                                        const_mkldnn_primitive_t *outputs);

/// Reports a primitive's descriptor, which belongs to the primitive.
mkldnn_status_t mkldnn_primitive_get_primitive_desc(const_mkldnn_primitive_t primitive,
                                                    const_mkldnn_primitive_desc_t *primitive_desc);

/// Reports an input as it was given at creation.
mkldnn_status_t mkldnn_primitive_get_input_at(const_mkldnn_primitive_t primitive,
                                              size_t index,
                                              mkldnn_primitive_at_t *input);

/// Reports the memory that holds an output. A memory is its own output.
mkldnn_status_t mkldnn_primitive_get_output(const_mkldnn_primitive_t primitive,
                                            size_t index,
                                            const_mkldnn_primitive_t *output);

/// Releases a primitive. It lives on while another primitive or a stream refers to it.
mkldnn_status_t mkldnn_primitive_destroy(mkldnn_primitive_t primitive);

/// Names an output of a primitive, or a memory with index 0, as an input.
mkldnn_primitive_at_t mkldnn_primitive_at(const_mkldnn_primitive_t primitive, size_t output_index);

/// Writes the answer to a query, whose name ends in its type: `s32`, `s64`, `str`, `d` for a pointer to an operation's
/// or memory's descriptor, or `pd` for a memory's primitive descriptor. An absent tensor gives `mkldnn_not_required`.
mkldnn_status_t mkldnn_primitive_desc_query(const_mkldnn_primitive_desc_t primitive_desc,
                                            mkldnn_query_t what,
                                            int index,
                                            void *result);

/// Returns the descriptor of a memory, or null for any other primitive descriptor.
const mkldnn_memory_desc_t *mkldnn_primitive_desc_query_memory_d(const_mkldnn_primitive_desc_t primitive_desc);

/// Returns the answer to a query that ends in `pd`, or null if there is none.
const_mkldnn_primitive_desc_t mkldnn_primitive_desc_query_pd(const_mkldnn_primitive_desc_t primitive_desc,
                                                            mkldnn_query_t what,
                                                            int index);

/// Returns the answer to a query that ends in `s32`, or 0 if there is none.
int mkldnn_primitive_desc_query_s32(const_mkldnn_primitive_desc_t primitive_desc, mkldnn_query_t what, int index);

/// Returns 1 for the CPU and 0 for any other kind.
size_t mkldnn_engine_get_count(mkldnn_engine_kind_t kind);

/// Creates an engine. The only one is CPU 0, which stands for all cores.
mkldnn_status_t mkldnn_engine_create(mkldnn_engine_t *engine, mkldnn_engine_kind_t kind, size_t index);

/// Reports `mkldnn_cpu`.
mkldnn_status_t mkldnn_engine_get_kind(mkldnn_engine_t engine, mkldnn_engine_kind_t *kind);

/// Releases an engine. Objects made on it stay valid.
mkldnn_status_t mkldnn_engine_destroy(mkldnn_engine_t _engine);

/// Prints nothing (0), refusals and executions (1), or creations too (2), as MKLDNN_VERBOSE does.
mkldnn_status_t mkldnn_set_verbose(int level);

/// Writes each kernel that is generated from now on to a file, unless `dump` is 0.
mkldnn_status_t mkldnn_set_jit_dump(int dump);

/// Returns the MKL-DNN release that this library stands in for. The result is static.
const mkldnn_version_t *mkldnn_version(void);

/// Returns the bytes of data cache at level 1, 2 or 3, and otherwise 0: one core's share, or else that of all the
/// cores that primitives use.
unsigned int mkldnn_get_cache_size(int level, int per_core);

/// Creates a stream. An `mkldnn_eager_nostore` one keeps no primitives, so it has none to rerun.
mkldnn_status_t mkldnn_stream_create(mkldnn_stream_t *stream, mkldnn_stream_kind_t stream_kind);

/// Appends `n` primitives, which an eager stream runs at once. It must come before the first wait. If a primitive
/// fails, it is written to `error_primitive`, unless that is null.
mkldnn_status_t mkldnn_stream_submit(mkldnn_stream_t stream,
                                     size_t n,
                                     mkldnn_primitive_t *primitives,
                                     mkldnn_primitive_t *error_primitive);

/// Runs what a lazy stream holds. It always returns with the work done, whatever `block` says.
mkldnn_status_t mkldnn_stream_wait(mkldnn_stream_t stream, int _block, mkldnn_primitive_t *error_primitive);

/// Submits all of a stream's primitives again. It must follow a wait.
mkldnn_status_t mkldnn_stream_rerun(mkldnn_stream_t stream, mkldnn_primitive_t *error_primitive);

/// Releases a stream.
mkldnn_status_t mkldnn_stream_destroy(mkldnn_stream_t stream);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MKLDNN_H */
