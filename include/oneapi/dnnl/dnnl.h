// SPDX-License-Identifier: Apache-2.0
// Generated from src/capi by `cargo headers`.

#ifndef ONEAPI_DNNL_DNNL_H
#define ONEAPI_DNNL_DNNL_H

#include "oneapi/dnnl/dnnl_types.h"


#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/// Creates attributes with every default.
dnnl_status_t dnnl_primitive_attr_create(dnnl_primitive_attr_t *attr);

/// Copies attributes.
dnnl_status_t dnnl_primitive_attr_clone(dnnl_primitive_attr_t *attr, const_dnnl_primitive_attr_t existing_attr);

/// Frees attributes. Primitive descriptors keep their own copy.
dnnl_status_t dnnl_primitive_attr_destroy(dnnl_primitive_attr_t attr);

/// Reports who provides temporary memory.
dnnl_status_t dnnl_primitive_attr_get_scratchpad_mode(const_dnnl_primitive_attr_t attr, dnnl_scratchpad_mode_t *mode);

/// Chooses who provides temporary memory. In user mode it is passed as `DNNL_ARG_SCRATCHPAD`.
dnnl_status_t dnnl_primitive_attr_set_scratchpad_mode(dnnl_primitive_attr_t attr, dnnl_scratchpad_mode_t mode);

/// Reports the fpmath mode.
dnnl_status_t dnnl_primitive_attr_get_fpmath_mode(const_dnnl_primitive_attr_t attr, dnnl_fpmath_mode_t *mode);

/// Reports the fpmath mode and whether it covers integer weights. Either result may be null.
dnnl_status_t dnnl_primitive_attr_get_fpmath_mode_v2(const_dnnl_primitive_attr_t attr,
                                                     dnnl_fpmath_mode_t *mode,
                                                     int *apply_to_int);

/// Allows f32 inputs to be multiplied in a narrower type.
dnnl_status_t dnnl_primitive_attr_set_fpmath_mode(dnnl_primitive_attr_t attr, dnnl_fpmath_mode_t mode);

/// Sets the fpmath mode. `apply_to_int` is only recorded: a matmul takes integer weights under floats without it.
dnnl_status_t dnnl_primitive_attr_set_fpmath_mode_v2(dnnl_primitive_attr_t attr,
                                                     dnnl_fpmath_mode_t mode,
                                                     int apply_to_int);

/// Reports the accumulation mode.
dnnl_status_t dnnl_primitive_attr_get_accumulation_mode(const_dnnl_primitive_attr_t attr,
                                                        dnnl_accumulation_mode_t *mode);

/// Records the type in which sums may be kept. They stay f32 or s32 in every mode.
dnnl_status_t dnnl_primitive_attr_set_accumulation_mode(dnnl_primitive_attr_t attr, dnnl_accumulation_mode_t mode);

/// Reports whether results must not depend on the number of threads.
dnnl_status_t dnnl_primitive_attr_get_deterministic(const_dnnl_primitive_attr_t attr, int *value);

/// Asks for the same bits at every number of threads. For one number they never vary.
dnnl_status_t dnnl_primitive_attr_set_deterministic(dnnl_primitive_attr_t attr, int value);

/// Reports how argument `arg` is rounded.
dnnl_status_t dnnl_primitive_attr_get_rounding(dnnl_primitive_attr_t attr, int arg, dnnl_rounding_mode_t *mode);

/// Chooses how the destination, or the gradient of the source or weights, is rounded.
/// Stochastic rounding reads its seed from `DNNL_ARG_ATTR_ROUNDING_SEED`.
dnnl_status_t dnnl_primitive_attr_set_rounding(dnnl_primitive_attr_t attr, int arg, dnnl_rounding_mode_t mode);

/// Lends the descriptor of the dropout mask, which is the zero descriptor if there is none.
dnnl_status_t dnnl_primitive_attr_get_dropout(const_dnnl_primitive_attr_t attr, const_dnnl_memory_desc_t *mask_desc);

/// Reports the dropout settings. Any result may be null.
dnnl_status_t dnnl_primitive_attr_get_dropout_v2(const_dnnl_primitive_attr_t attr,
                                                 const_dnnl_memory_desc_t *mask_desc,
                                                 dnnl_data_type_t *seed_dt,
                                                 int *use_offset,
                                                 int *use_host_scalars);

/// Drops results at random, with an s32 seed, and writes which were kept to a mask.
dnnl_status_t dnnl_primitive_attr_set_dropout(dnnl_primitive_attr_t attr, const_dnnl_memory_desc_t mask_desc);

/// Drops results at random. A zero `mask_desc` stores no mask; the seed is s32 or s64; `use_offset` adds
/// `DNNL_ARG_ATTR_DROPOUT_OFFSET`; with `use_host_scalars` probability, seed and offset are host scalars.
dnnl_status_t dnnl_primitive_attr_set_dropout_v2(dnnl_primitive_attr_t attr,
                                                 const_dnnl_memory_desc_t mask_desc,
                                                 dnnl_data_type_t seed_dt,
                                                 int use_offset,
                                                 int use_host_scalars);

/// Lends the chain of post-ops, which lives as long as the attributes.
dnnl_status_t dnnl_primitive_attr_get_post_ops(const_dnnl_primitive_attr_t attr, const_dnnl_post_ops_t *post_ops);

/// Replaces the chain of post-ops with a copy of `post_ops`.
dnnl_status_t dnnl_primitive_attr_set_post_ops(dnnl_primitive_attr_t attr, const_dnnl_post_ops_t post_ops);

/// With a null `blob`, reports the bytes that one takes in `size`. Otherwise writes the descriptor to `blob`,
/// which has `*size` bytes. Later versions of this library read the blob; oneDNN does not.
dnnl_status_t dnnl_memory_desc_get_blob(uint8_t *blob, size_t *size, const_dnnl_memory_desc_t memory_desc);

/// Recreates a descriptor from its blob. One that is damaged or comes from another library is refused.
dnnl_status_t dnnl_memory_desc_create_with_blob(dnnl_memory_desc_t *memory_desc, const uint8_t *blob);

/// Describes a convolution in one to three spatial axes. Weights with one more axis than the source have groups.
/// The bias and `dilates`, which counts the pixels skipped between taps, may be null.
dnnl_status_t dnnl_convolution_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                             dnnl_engine_t engine,
                                                             dnnl_prop_kind_t prop_kind,
                                                             dnnl_alg_kind_t alg_kind,
                                                             const_dnnl_memory_desc_t src_desc,
                                                             const_dnnl_memory_desc_t weights_desc,
                                                             const_dnnl_memory_desc_t bias_desc,
                                                             const_dnnl_memory_desc_t dst_desc,
                                                             const dnnl_dim_t *strides,
                                                             const dnnl_dim_t *dilates,
                                                             const dnnl_dim_t *padding_l,
                                                             const dnnl_dim_t *padding_r,
                                                             const_dnnl_primitive_attr_t attr);

/// Describes the gradient of a convolution's source.
dnnl_status_t dnnl_convolution_backward_data_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                                   dnnl_engine_t engine,
                                                                   dnnl_alg_kind_t alg_kind,
                                                                   const_dnnl_memory_desc_t diff_src_desc,
                                                                   const_dnnl_memory_desc_t weights_desc,
                                                                   const_dnnl_memory_desc_t diff_dst_desc,
                                                                   const dnnl_dim_t *strides,
                                                                   const dnnl_dim_t *dilates,
                                                                   const dnnl_dim_t *padding_l,
                                                                   const dnnl_dim_t *padding_r,
                                                                   const_dnnl_primitive_desc_t hint_fwd_pd,
                                                                   const_dnnl_primitive_attr_t attr);

/// Describes the gradients of a convolution's weights and, unless its descriptor is null, bias.
dnnl_status_t dnnl_convolution_backward_weights_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                                      dnnl_engine_t engine,
                                                                      dnnl_alg_kind_t alg_kind,
                                                                      const_dnnl_memory_desc_t src_desc,
                                                                      const_dnnl_memory_desc_t diff_weights_desc,
                                                                      const_dnnl_memory_desc_t diff_bias_desc,
                                                                      const_dnnl_memory_desc_t diff_dst_desc,
                                                                      const dnnl_dim_t *strides,
                                                                      const dnnl_dim_t *dilates,
                                                                      const dnnl_dim_t *padding_l,
                                                                      const dnnl_dim_t *padding_r,
                                                                      const_dnnl_primitive_desc_t hint_fwd_pd,
                                                                      const_dnnl_primitive_attr_t attr);

/// Describes a transposed convolution, whose window slides over the destination.
dnnl_status_t dnnl_deconvolution_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                               dnnl_engine_t engine,
                                                               dnnl_prop_kind_t prop_kind,
                                                               dnnl_alg_kind_t alg_kind,
                                                               const_dnnl_memory_desc_t src_desc,
                                                               const_dnnl_memory_desc_t weights_desc,
                                                               const_dnnl_memory_desc_t bias_desc,
                                                               const_dnnl_memory_desc_t dst_desc,
                                                               const dnnl_dim_t *strides,
                                                               const dnnl_dim_t *dilates,
                                                               const dnnl_dim_t *padding_l,
                                                               const dnnl_dim_t *padding_r,
                                                               const_dnnl_primitive_attr_t attr);

/// Describes the gradient of a deconvolution's source.
dnnl_status_t dnnl_deconvolution_backward_data_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                                     dnnl_engine_t engine,
                                                                     dnnl_alg_kind_t alg_kind,
                                                                     const_dnnl_memory_desc_t diff_src_desc,
                                                                     const_dnnl_memory_desc_t weights_desc,
                                                                     const_dnnl_memory_desc_t diff_dst_desc,
                                                                     const dnnl_dim_t *strides,
                                                                     const dnnl_dim_t *dilates,
                                                                     const dnnl_dim_t *padding_l,
                                                                     const dnnl_dim_t *padding_r,
                                                                     const_dnnl_primitive_desc_t hint_fwd_pd,
                                                                     const_dnnl_primitive_attr_t attr);

/// Describes the gradients of a deconvolution's weights and, unless its descriptor is null, bias.
dnnl_status_t dnnl_deconvolution_backward_weights_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                                        dnnl_engine_t engine,
                                                                        dnnl_alg_kind_t alg_kind,
                                                                        const_dnnl_memory_desc_t src_desc,
                                                                        const_dnnl_memory_desc_t diff_weights_desc,
                                                                        const_dnnl_memory_desc_t diff_bias_desc,
                                                                        const_dnnl_memory_desc_t diff_dst_desc,
                                                                        const dnnl_dim_t *strides,
                                                                        const dnnl_dim_t *dilates,
                                                                        const dnnl_dim_t *padding_l,
                                                                        const dnnl_dim_t *padding_r,
                                                                        const_dnnl_primitive_desc_t hint_fwd_pd,
                                                                        const_dnnl_primitive_attr_t attr);

/// Describes a function of one value, with parameters `alpha` and `beta`, applied to every element.
dnnl_status_t dnnl_eltwise_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                         dnnl_engine_t engine,
                                                         dnnl_prop_kind_t prop_kind,
                                                         dnnl_alg_kind_t alg_kind,
                                                         const_dnnl_memory_desc_t src_desc,
                                                         const_dnnl_memory_desc_t dst_desc,
                                                         float alpha,
                                                         float beta,
                                                         const_dnnl_primitive_attr_t attr);

/// Describes the gradient of an eltwise function. `data_desc` is the forward source or, for the `use_dst_for_bwd`
/// algorithms, the forward destination.
dnnl_status_t dnnl_eltwise_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                          dnnl_engine_t engine,
                                                          dnnl_alg_kind_t alg_kind,
                                                          const_dnnl_memory_desc_t diff_src_desc,
                                                          const_dnnl_memory_desc_t diff_dst_desc,
                                                          const_dnnl_memory_desc_t data_desc,
                                                          float alpha,
                                                          float beta,
                                                          const_dnnl_primitive_desc_t hint_fwd_pd,
                                                          const_dnnl_primitive_attr_t attr);

/// Describes an operation on two tensors, either of which is broadcast along its axes of one element.
dnnl_status_t dnnl_binary_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                dnnl_engine_t engine,
                                                dnnl_alg_kind_t alg_kind,
                                                const_dnnl_memory_desc_t src0_desc,
                                                const_dnnl_memory_desc_t src1_desc,
                                                const_dnnl_memory_desc_t dst_desc,
                                                const_dnnl_primitive_attr_t attr);

/// As `dnnl_binary_primitive_desc_create`, with the condition of a select in `src2_desc`. Other algorithms ignore it.
dnnl_status_t dnnl_binary_primitive_desc_create_v2(dnnl_primitive_desc_t *primitive_desc,
                                                   dnnl_engine_t engine,
                                                   dnnl_alg_kind_t alg_kind,
                                                   const_dnnl_memory_desc_t src0_desc,
                                                   const_dnnl_memory_desc_t src1_desc,
                                                   const_dnnl_memory_desc_t src2_desc,
                                                   const_dnnl_memory_desc_t dst_desc,
                                                   const_dnnl_primitive_attr_t attr);

/// Describes a leaky ReLU whose slopes are a tensor, which is broadcast along its axes of one element.
dnnl_status_t dnnl_prelu_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                       dnnl_engine_t engine,
                                                       dnnl_prop_kind_t prop_kind,
                                                       const_dnnl_memory_desc_t src_desc,
                                                       const_dnnl_memory_desc_t weights_desc,
                                                       const_dnnl_memory_desc_t dst_desc,
                                                       const_dnnl_primitive_attr_t attr);

/// Returns 1 for the CPU and 0 for any other kind.
size_t dnnl_engine_get_count(dnnl_engine_kind_t kind);

/// Creates an engine. The only one is CPU 0, which stands for all cores.
dnnl_status_t dnnl_engine_create(dnnl_engine_t *engine, dnnl_engine_kind_t kind, size_t index);

/// Reports `dnnl_cpu`.
dnnl_status_t dnnl_engine_get_kind(dnnl_engine_t engine, dnnl_engine_kind_t *kind);

/// Releases an engine. Objects made on it stay valid.
dnnl_status_t dnnl_engine_destroy(dnnl_engine_t _engine);

/// Creates a stream, which any number of threads may share. `flags` holds `dnnl_stream_flags_t` values.
dnnl_status_t dnnl_stream_create(dnnl_stream_t *stream, dnnl_engine_t engine, unsigned int flags);

/// Reports a stream's engine.
dnnl_status_t dnnl_stream_get_engine(const_dnnl_stream_t stream, dnnl_engine_t *engine);

/// Returns at once: a primitive has finished when its execution returns.
dnnl_status_t dnnl_stream_wait(dnnl_stream_t stream);

/// Releases a stream.
dnnl_status_t dnnl_stream_destroy(dnnl_stream_t _stream);

/// Computes `c = alpha * a * b + beta * c` on row-major matrices: `a` is `m` by `k` and `b` is `k` by `n`.
/// A flag of 'T' instead of 'N' says that its matrix is stored transposed.
dnnl_status_t dnnl_sgemm(char transa,
                         char transb,
                         dnnl_dim_t m,
                         dnnl_dim_t n,
                         dnnl_dim_t k,
                         float alpha,
                         const float *a,
                         dnnl_dim_t lda,
                         const float *b,
                         dnnl_dim_t ldb,
                         float beta,
                         float *c,
                         dnnl_dim_t ldc);

/// Computes `c = alpha * (a - ao) * (b - bo) + beta * c + co` with exact sums, on matrices as for `dnnl_sgemm`.
/// `co` holds one value if `offsetc` is 'F', `m` of them if it is 'C' and `n` if it is 'R'.
dnnl_status_t dnnl_gemm_u8s8s32(char transa,
                                char transb,
                                char offsetc,
                                dnnl_dim_t m,
                                dnnl_dim_t n,
                                dnnl_dim_t k,
                                float alpha,
                                const uint8_t *a,
                                dnnl_dim_t lda,
                                uint8_t ao,
                                const int8_t *b,
                                dnnl_dim_t ldb,
                                int8_t bo,
                                float beta,
                                int32_t *c,
                                dnnl_dim_t ldc,
                                const int32_t *co);

/// As `dnnl_gemm_u8s8s32`, with a signed `a`.
dnnl_status_t dnnl_gemm_s8s8s32(char transa,
                                char transb,
                                char offsetc,
                                dnnl_dim_t m,
                                dnnl_dim_t n,
                                dnnl_dim_t k,
                                float alpha,
                                const int8_t *a,
                                dnnl_dim_t lda,
                                int8_t ao,
                                const int8_t *b,
                                dnnl_dim_t ldb,
                                int8_t bo,
                                float beta,
                                int32_t *c,
                                dnnl_dim_t ldc,
                                const int32_t *co);

/// Describes `dst = src * weights + bias` over the last two axes. The other axes are a batch, along which the inputs
/// may be broadcast. `bias_desc` may be null.
dnnl_status_t dnnl_matmul_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                dnnl_engine_t engine,
                                                const_dnnl_memory_desc_t src_desc,
                                                const_dnnl_memory_desc_t weights_desc,
                                                const_dnnl_memory_desc_t bias_desc,
                                                const_dnnl_memory_desc_t dst_desc,
                                                const_dnnl_primitive_attr_t attr);

/// Describes a fully connected layer: each item of the source's batch times each output's weights. `bias_desc` may be
/// null.
dnnl_status_t dnnl_inner_product_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                               dnnl_engine_t engine,
                                                               dnnl_prop_kind_t prop_kind,
                                                               const_dnnl_memory_desc_t src_desc,
                                                               const_dnnl_memory_desc_t weights_desc,
                                                               const_dnnl_memory_desc_t bias_desc,
                                                               const_dnnl_memory_desc_t dst_desc,
                                                               const_dnnl_primitive_attr_t attr);

/// Describes the gradient of an inner product's source.
dnnl_status_t dnnl_inner_product_backward_data_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                                     dnnl_engine_t engine,
                                                                     const_dnnl_memory_desc_t diff_src_desc,
                                                                     const_dnnl_memory_desc_t weights_desc,
                                                                     const_dnnl_memory_desc_t diff_dst_desc,
                                                                     const_dnnl_primitive_desc_t hint_fwd_pd,
                                                                     const_dnnl_primitive_attr_t attr);

/// Describes the gradients of an inner product's weights and, unless `diff_bias_desc` is null, of its bias.
dnnl_status_t dnnl_inner_product_backward_weights_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                                        dnnl_engine_t engine,
                                                                        const_dnnl_memory_desc_t src_desc,
                                                                        const_dnnl_memory_desc_t diff_weights_desc,
                                                                        const_dnnl_memory_desc_t diff_bias_desc,
                                                                        const_dnnl_memory_desc_t diff_dst_desc,
                                                                        const_dnnl_primitive_desc_t hint_fwd_pd,
                                                                        const_dnnl_primitive_attr_t attr);

/// Creates a memory object over `handle`: the caller's buffer, `DNNL_MEMORY_ALLOCATE` for one that the object owns,
/// or `DNNL_MEMORY_NONE` for none yet. The descriptor is copied.
dnnl_status_t dnnl_memory_create(dnnl_memory_t *memory,
                                 const_dnnl_memory_desc_t memory_desc,
                                 dnnl_engine_t engine,
                                 void *handle);

/// Creates a memory object with one handle for each buffer of its descriptor.
dnnl_status_t dnnl_memory_create_v2(dnnl_memory_t *memory,
                                    const_dnnl_memory_desc_t memory_desc,
                                    dnnl_engine_t engine,
                                    int nhandles,
                                    void **handles);

/// Creates a memory object that holds a copy of one value.
dnnl_status_t dnnl_memory_create_host_scalar(dnnl_memory_t *memory,
                                             const_dnnl_memory_desc_t memory_desc,
                                             void *scalar_ptr);

/// Copies a host scalar's value out.
dnnl_status_t dnnl_memory_get_host_scalar_value(const_dnnl_memory_t memory, void *value);

/// Replaces a host scalar's value.
dnnl_status_t dnnl_memory_set_host_scalar_value(dnnl_memory_t memory, const void *value);

/// Lends the object's descriptor, which lives as long as the object.
dnnl_status_t dnnl_memory_get_memory_desc(const_dnnl_memory_t memory, const_dnnl_memory_desc_t *memory_desc);

/// Reports the object's engine.
dnnl_status_t dnnl_memory_get_engine(const_dnnl_memory_t memory, dnnl_engine_t *engine);

/// Reports the address of the first buffer.
dnnl_status_t dnnl_memory_get_data_handle(const_dnnl_memory_t memory, void **handle);

/// Reports the address of buffer `index`. A null object has a null buffer.
dnnl_status_t dnnl_memory_get_data_handle_v2(const_dnnl_memory_t memory, void **handle, int index);

/// Points the object at another first buffer.
dnnl_status_t dnnl_memory_set_data_handle(dnnl_memory_t memory, void *handle);

/// Replaces buffer `index` with one that the caller owns. Its contents, padding included, stay as they are.
dnnl_status_t dnnl_memory_set_data_handle_v2(dnnl_memory_t memory, void *handle, int index);

/// Reports the address of the first buffer: nothing needs mapping on the CPU.
dnnl_status_t dnnl_memory_map_data(const_dnnl_memory_t memory, void **mapped_ptr);

/// Reports the address of buffer `index`, or null if it has no bytes.
dnnl_status_t dnnl_memory_map_data_v2(const_dnnl_memory_t memory, void **mapped_ptr, int index);

/// Ends a mapping of the first buffer.
dnnl_status_t dnnl_memory_unmap_data(const_dnnl_memory_t memory, void *mapped_ptr);

/// Ends a mapping of buffer `index`.
dnnl_status_t dnnl_memory_unmap_data_v2(const_dnnl_memory_t memory, void *_mapped_ptr, int index);

/// Frees a memory object and the buffers that it allocated.
dnnl_status_t dnnl_memory_destroy(dnnl_memory_t memory);

/// Creates a dense descriptor in a named layout, or with `dnnl_format_tag_any` one whose layout a primitive chooses.
/// With no axes it is the zero descriptor, which stands for an absent tensor. A tensor may span 2^56 elements.
dnnl_status_t dnnl_memory_desc_create_with_tag(dnnl_memory_desc_t *memory_desc,
                                               int ndims,
                                               const dnnl_dim_t *dims,
                                               dnnl_data_type_t data_type,
                                               dnnl_format_tag_t tag);

/// Creates a descriptor from strides in elements, or a row-major one if `strides` is null.
dnnl_status_t dnnl_memory_desc_create_with_strides(dnnl_memory_desc_t *memory_desc,
                                                   int ndims,
                                                   const dnnl_dim_t *dims,
                                                   dnnl_data_type_t data_type,
                                                   const dnnl_dim_t *strides);

/// Describes a sparse matrix by rows. Its buffers hold `nnz` values, their columns, and where each row starts.
dnnl_status_t dnnl_memory_desc_create_with_csr_encoding(dnnl_memory_desc_t *memory_desc,
                                                        int ndims,
                                                        const dnnl_dim_t *dims,
                                                        dnnl_data_type_t data_type,
                                                        dnnl_dim_t nnz,
                                                        dnnl_data_type_t indices_dt,
                                                        dnnl_data_type_t pointers_dt);

/// Describes a sparse matrix by coordinates. Its buffers hold `nnz` values, then their indices along each axis.
dnnl_status_t dnnl_memory_desc_create_with_coo_encoding(dnnl_memory_desc_t *memory_desc,
                                                        int ndims,
                                                        const dnnl_dim_t *dims,
                                                        dnnl_data_type_t data_type,
                                                        dnnl_dim_t nnz,
                                                        dnnl_data_type_t indices_dt);

/// Describes a sparse tensor whose encoding a primitive chooses. No memory object can be made from it.
dnnl_status_t dnnl_memory_desc_create_with_packed_encoding(dnnl_memory_desc_t *memory_desc,
                                                           int ndims,
                                                           const dnnl_dim_t *dims,
                                                           dnnl_data_type_t data_type,
                                                           dnnl_dim_t nnz);

/// Describes one value that its memory object holds by copy.
dnnl_status_t dnnl_memory_desc_create_host_scalar(dnnl_memory_desc_t *memory_desc, dnnl_data_type_t data_type);

/// Describes the box of `dims` at `offsets` in a parent, whose buffer it shares. The box may not split a block.
dnnl_status_t dnnl_memory_desc_create_submemory(dnnl_memory_desc_t *memory_desc,
                                                const_dnnl_memory_desc_t parent_memory_desc,
                                                const dnnl_dim_t *dims,
                                                const dnnl_dim_t *offsets);

/// Describes the same memory in another shape. Axes that are joined or split must be adjacent in memory and unpadded.
dnnl_status_t dnnl_memory_desc_reshape(dnnl_memory_desc_t *out_memory_desc,
                                       const_dnnl_memory_desc_t in_memory_desc,
                                       int ndims,
                                       const dnnl_dim_t *dims);

/// Describes the same memory with axis `i` renamed `permutation[i]`.
dnnl_status_t dnnl_memory_desc_permute_axes(dnnl_memory_desc_t *out_memory_desc,
                                            const_dnnl_memory_desc_t in_memory_desc,
                                            const int *permutation);

/// Copies a descriptor.
dnnl_status_t dnnl_memory_desc_clone(dnnl_memory_desc_t *memory_desc, const_dnnl_memory_desc_t existing_memory_desc);

/// Frees a descriptor that the caller created or cloned.
dnnl_status_t dnnl_memory_desc_destroy(dnnl_memory_desc_t memory_desc);

/// Returns 1 if two descriptors are equal and 0 if not. The stride of an axis of one element does not count.
int dnnl_memory_desc_equal(const_dnnl_memory_desc_t lhs, const_dnnl_memory_desc_t rhs);

/// Returns the bytes that a tensor needs: 0 without a layout, `DNNL_RUNTIME_SIZE_VAL` with run-time values.
size_t dnnl_memory_desc_get_size(const_dnnl_memory_desc_t memory_desc);

/// Returns the bytes of a tensor's buffer `index`.
size_t dnnl_memory_desc_get_size_v2(const_dnnl_memory_desc_t memory_desc, int index);

/// Returns the bytes of one element, rounded up; `SIZE_MAX` for an unknown type.
size_t dnnl_data_type_size(dnnl_data_type_t data_type);

/// Answers a query. An array is lent as a `const dnnl_dims_t *` that lives as long as the descriptor.
/// Where there is no layout, strides are zero and there are no blocks.
dnnl_status_t dnnl_memory_desc_query(const_dnnl_memory_desc_t memory_desc, dnnl_query_t what, void *result);

/// Answers a query about buffer `index`, which matters only to the data type of a sparse tensor.
dnnl_status_t dnnl_memory_desc_query_v2(const_dnnl_memory_desc_t memory_desc,
                                        dnnl_query_t what,
                                        int index,
                                        void *result);

/// Describes the normalisation of each channel over the batch and the spatial axes. `flags` combines values of
/// `dnnl_normalization_flags_t`.
dnnl_status_t dnnl_batch_normalization_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                                     dnnl_engine_t engine,
                                                                     dnnl_prop_kind_t prop_kind,
                                                                     const_dnnl_memory_desc_t src_desc,
                                                                     const_dnnl_memory_desc_t dst_desc,
                                                                     float epsilon,
                                                                     unsigned int flags,
                                                                     const_dnnl_primitive_attr_t attr);

/// Describes the gradient of a batch normalisation's source and, with `dnnl_backward`, of its scale and shift.
dnnl_status_t dnnl_batch_normalization_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                                      dnnl_engine_t engine,
                                                                      dnnl_prop_kind_t prop_kind,
                                                                      const_dnnl_memory_desc_t diff_src_desc,
                                                                      const_dnnl_memory_desc_t diff_dst_desc,
                                                                      const_dnnl_memory_desc_t src_desc,
                                                                      float epsilon,
                                                                      unsigned int flags,
                                                                      const_dnnl_primitive_desc_t hint_fwd_pd,
                                                                      const_dnnl_primitive_attr_t attr);

/// Describes the normalisation of each of `groups` groups of channels in each image.
dnnl_status_t dnnl_group_normalization_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                                     dnnl_engine_t engine,
                                                                     dnnl_prop_kind_t prop_kind,
                                                                     const_dnnl_memory_desc_t src_desc,
                                                                     const_dnnl_memory_desc_t dst_desc,
                                                                     dnnl_dim_t groups,
                                                                     float epsilon,
                                                                     unsigned int flags,
                                                                     const_dnnl_primitive_attr_t attr);

/// Describes the gradient of a group normalisation's source and, with `dnnl_backward`, of its scale and shift.
dnnl_status_t dnnl_group_normalization_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                                      dnnl_engine_t engine,
                                                                      dnnl_prop_kind_t prop_kind,
                                                                      const_dnnl_memory_desc_t diff_src_desc,
                                                                      const_dnnl_memory_desc_t diff_dst_desc,
                                                                      const_dnnl_memory_desc_t src_desc,
                                                                      dnnl_dim_t groups,
                                                                      float epsilon,
                                                                      unsigned int flags,
                                                                      const_dnnl_primitive_desc_t hint_fwd_pd,
                                                                      const_dnnl_primitive_attr_t attr);

/// As `dnnl_layer_normalization_forward_primitive_desc_create_v2`, with an f32 scale and shift.
dnnl_status_t dnnl_layer_normalization_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                                     dnnl_engine_t engine,
                                                                     dnnl_prop_kind_t prop_kind,
                                                                     const_dnnl_memory_desc_t src_desc,
                                                                     const_dnnl_memory_desc_t dst_desc,
                                                                     const_dnnl_memory_desc_t stat_desc,
                                                                     float epsilon,
                                                                     unsigned int flags,
                                                                     const_dnnl_primitive_attr_t attr);

/// Describes the normalisation of each row along the last axis. A null or zero `stat_desc` lays out the mean and the
/// variance as the source's other axes are.
dnnl_status_t dnnl_layer_normalization_forward_primitive_desc_create_v2(dnnl_primitive_desc_t *primitive_desc,
                                                                        dnnl_engine_t engine,
                                                                        dnnl_prop_kind_t prop_kind,
                                                                        const_dnnl_memory_desc_t src_desc,
                                                                        const_dnnl_memory_desc_t dst_desc,
                                                                        const_dnnl_memory_desc_t stat_desc,
                                                                        dnnl_data_type_t scale_shift_data_type,
                                                                        float epsilon,
                                                                        unsigned int flags,
                                                                        const_dnnl_primitive_attr_t attr);

/// As `dnnl_layer_normalization_backward_primitive_desc_create_v2`, with an f32 scale, shift and gradients of them.
dnnl_status_t dnnl_layer_normalization_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                                      dnnl_engine_t engine,
                                                                      dnnl_prop_kind_t prop_kind,
                                                                      const_dnnl_memory_desc_t diff_src_desc,
                                                                      const_dnnl_memory_desc_t diff_dst_desc,
                                                                      const_dnnl_memory_desc_t src_desc,
                                                                      const_dnnl_memory_desc_t stat_desc,
                                                                      float epsilon,
                                                                      unsigned int flags,
                                                                      const_dnnl_primitive_desc_t hint_fwd_pd,
                                                                      const_dnnl_primitive_attr_t attr);

/// Describes the gradient of a layer normalisation's source and, with `dnnl_backward`, of its scale and shift.
dnnl_status_t dnnl_layer_normalization_backward_primitive_desc_create_v2(dnnl_primitive_desc_t *primitive_desc,
                                                                         dnnl_engine_t engine,
                                                                         dnnl_prop_kind_t prop_kind,
                                                                         const_dnnl_memory_desc_t diff_src_desc,
                                                                         const_dnnl_memory_desc_t diff_dst_desc,
                                                                         const_dnnl_memory_desc_t src_desc,
                                                                         const_dnnl_memory_desc_t stat_desc,
                                                                         dnnl_data_type_t diff_scale_shift_data_type,
                                                                         dnnl_data_type_t scale_shift_data_type,
                                                                         float epsilon,
                                                                         unsigned int flags,
                                                                         const_dnnl_primitive_desc_t hint_fwd_pd,
                                                                         const_dnnl_primitive_attr_t attr);

/// Describes local response normalisation, which multiplies each element by `(k + alpha * m) ^ -beta`, where `m` is the
/// mean square over a window of `local_size` channels, or of that many pixels along each spatial axis.
dnnl_status_t dnnl_lrn_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                     dnnl_engine_t engine,
                                                     dnnl_prop_kind_t prop_kind,
                                                     dnnl_alg_kind_t alg_kind,
                                                     const_dnnl_memory_desc_t src_desc,
                                                     const_dnnl_memory_desc_t dst_desc,
                                                     dnnl_dim_t local_size,
                                                     float alpha,
                                                     float beta,
                                                     float k,
                                                     const_dnnl_primitive_attr_t attr);

/// Describes the gradient of local response normalisation. It needs no workspace.
dnnl_status_t dnnl_lrn_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                      dnnl_engine_t engine,
                                                      dnnl_alg_kind_t alg_kind,
                                                      const_dnnl_memory_desc_t diff_src_desc,
                                                      const_dnnl_memory_desc_t diff_dst_desc,
                                                      const_dnnl_memory_desc_t src_desc,
                                                      dnnl_dim_t local_size,
                                                      float alpha,
                                                      float beta,
                                                      float k,
                                                      const_dnnl_primitive_desc_t hint_fwd_pd,
                                                      const_dnnl_primitive_attr_t attr);

/// Describes pooling in one to three spatial axes. `dilation` counts the pixels skipped between taps, and may be
/// null. Max pooling for training also writes a workspace.
dnnl_status_t dnnl_pooling_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                         dnnl_engine_t engine,
                                                         dnnl_prop_kind_t prop_kind,
                                                         dnnl_alg_kind_t alg_kind,
                                                         const_dnnl_memory_desc_t src_desc,
                                                         const_dnnl_memory_desc_t dst_desc,
                                                         const dnnl_dim_t *strides,
                                                         const dnnl_dim_t *kernel,
                                                         const dnnl_dim_t *dilation,
                                                         const dnnl_dim_t *padding_l,
                                                         const dnnl_dim_t *padding_r,
                                                         const_dnnl_primitive_attr_t attr);

/// Describes the gradient of a pooling's source. Max pooling reads the workspace that `hint_fwd_pd` writes.
dnnl_status_t dnnl_pooling_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                          dnnl_engine_t engine,
                                                          dnnl_alg_kind_t alg_kind,
                                                          const_dnnl_memory_desc_t diff_src_desc,
                                                          const_dnnl_memory_desc_t diff_dst_desc,
                                                          const dnnl_dim_t *strides,
                                                          const dnnl_dim_t *kernel,
                                                          const dnnl_dim_t *dilation,
                                                          const dnnl_dim_t *padding_l,
                                                          const dnnl_dim_t *padding_r,
                                                          const_dnnl_primitive_desc_t hint_fwd_pd,
                                                          const_dnnl_primitive_attr_t attr);

/// Creates an empty chain. It takes up to 32 steps, which run in order before the result is stored.
dnnl_status_t dnnl_post_ops_create(dnnl_post_ops_t *post_ops);

/// Copies a chain.
dnnl_status_t dnnl_post_ops_clone(dnnl_post_ops_t *post_ops, const_dnnl_post_ops_t existing_post_ops);

/// Frees a chain that the caller created or cloned.
dnnl_status_t dnnl_post_ops_destroy(dnnl_post_ops_t post_ops);

/// Returns the number of steps, or -1 for a null chain.
int dnnl_post_ops_len(const_dnnl_post_ops_t post_ops);

/// Returns the kind of a step, or `dnnl_undefined_primitive` if there is none at `index`.
dnnl_primitive_kind_t dnnl_post_ops_get_kind(const_dnnl_post_ops_t post_ops, int index);

/// Adds `scale * (destination - zero_point)`, reading the destination as `data_type` unless that is undefined.
dnnl_status_t dnnl_post_ops_append_sum(dnnl_post_ops_t post_ops,
                                       float scale,
                                       int32_t zero_point,
                                       dnnl_data_type_t data_type);

/// Reports the parameters of a sum.
dnnl_status_t dnnl_post_ops_get_params_sum(const_dnnl_post_ops_t post_ops,
                                           int index,
                                           float *scale,
                                           int32_t *zero_point,
                                           dnnl_data_type_t *data_type);

/// Applies a function of one value.
dnnl_status_t dnnl_post_ops_append_eltwise(dnnl_post_ops_t post_ops, dnnl_alg_kind_t alg_kind, float alpha, float beta);

/// Reports the parameters of an eltwise step.
dnnl_status_t dnnl_post_ops_get_params_eltwise(const_dnnl_post_ops_t post_ops,
                                               int index,
                                               dnnl_alg_kind_t *alg_kind,
                                               float *alpha,
                                               float *beta);

/// Feeds the result to a square depthwise convolution, whose tensors are passed with `DNNL_ARG_ATTR_POST_OP_DW` set.
dnnl_status_t dnnl_post_ops_append_dw(dnnl_post_ops_t post_ops,
                                      dnnl_data_type_t weights_data_type,
                                      dnnl_data_type_t bias_data_type,
                                      dnnl_data_type_t dst_data_type,
                                      dnnl_dim_t kernel_size,
                                      dnnl_dim_t stride_size,
                                      dnnl_dim_t padding_l_size);

/// Reports the parameters of a depthwise convolution.
dnnl_status_t dnnl_post_ops_get_params_dw(const_dnnl_post_ops_t post_ops,
                                          int index,
                                          dnnl_data_type_t *weights_data_type,
                                          dnnl_data_type_t *bias_data_type,
                                          dnnl_data_type_t *dst_data_type,
                                          dnnl_dim_t *kernel_size,
                                          dnnl_dim_t *stride_size,
                                          dnnl_dim_t *padding_l_size);

/// Combines the result with a broadcast tensor, passed as `DNNL_ARG_ATTR_MULTIPLE_POST_OP(index) | DNNL_ARG_SRC_1`.
dnnl_status_t dnnl_post_ops_append_binary(dnnl_post_ops_t post_ops,
                                          dnnl_alg_kind_t alg_kind,
                                          const_dnnl_memory_desc_t src1_desc);

/// Appends a binary step. `src2_desc` is the condition of `dnnl_binary_select`, and otherwise ignored.
dnnl_status_t dnnl_post_ops_append_binary_v2(dnnl_post_ops_t post_ops,
                                             dnnl_alg_kind_t alg_kind,
                                             const_dnnl_memory_desc_t src1_desc,
                                             const_dnnl_memory_desc_t src2_desc);

/// Reports the algorithm of a binary step and lends its operand's descriptor.
dnnl_status_t dnnl_post_ops_get_params_binary(const_dnnl_post_ops_t post_ops,
                                              int index,
                                              dnnl_alg_kind_t *alg_kind,
                                              const_dnnl_memory_desc_t *src1_desc);

/// Also lends the descriptor of the condition, which is the zero descriptor if there is none.
dnnl_status_t dnnl_post_ops_get_params_binary_v2(const_dnnl_post_ops_t post_ops,
                                                 int index,
                                                 dnnl_alg_kind_t *alg_kind,
                                                 const_dnnl_memory_desc_t *src1_desc,
                                                 const_dnnl_memory_desc_t *src2_desc);

/// Scales negative results by f32 slopes that vary along the axes in `mask`. They are passed, channels last,
/// as `DNNL_ARG_ATTR_MULTIPLE_POST_OP(index) | DNNL_ARG_WEIGHTS`.
dnnl_status_t dnnl_post_ops_append_prelu(dnnl_post_ops_t post_ops, int mask);

/// Reports the mask of a PReLU step.
dnnl_status_t dnnl_post_ops_get_params_prelu(const_dnnl_post_ops_t post_ops, int index, int *mask);

/// Returns `dnnl_last_impl_reached`: each problem has one implementation.
dnnl_status_t dnnl_primitive_desc_next_impl(dnnl_primitive_desc_t primitive_desc);

/// Makes another handle to a primitive descriptor, to be destroyed separately.
dnnl_status_t dnnl_primitive_desc_clone(dnnl_primitive_desc_t *primitive_desc,
                                        const_dnnl_primitive_desc_t existing_primitive_desc);

/// Reports the attributes, with the layouts of post-op operands resolved. They belong to the primitive descriptor.
dnnl_status_t dnnl_primitive_desc_get_attr(const_dnnl_primitive_desc_t primitive_desc, const_dnnl_primitive_attr_t *attr);

/// Releases a primitive descriptor. Primitives made from it stay valid.
dnnl_status_t dnnl_primitive_desc_destroy(dnnl_primitive_desc_t primitive_desc);

/// Creates a primitive, generating the kernels that are not cached.
dnnl_status_t dnnl_primitive_create(dnnl_primitive_t *primitive, const_dnnl_primitive_desc_t primitive_desc);

/// Returns `dnnl_unimplemented`: cache blobs are for GPU engines.
dnnl_status_t dnnl_primitive_create_from_cache_blob(dnnl_primitive_t *primitive,
                                                    const_dnnl_primitive_desc_t primitive_desc,
                                                    size_t size,
                                                    const uint8_t *cache_blob);

/// Returns `dnnl_unimplemented`: cache blobs are for GPU engines.
dnnl_status_t dnnl_primitive_get_cache_blob(const_dnnl_primitive_t primitive, size_t *size, uint8_t *_cache_blob);

/// Runs a primitive to its end. Any number of threads may run one primitive at once.
///
/// Nothing is written unless every argument that the primitive needs has a buffer, the type it was made for, and
/// either the layout it was made for or other dimensions and enough bytes. The destination alone may have another
/// layout, and is then written through a copy. Other arguments are ignored.
dnnl_status_t dnnl_primitive_execute(const_dnnl_primitive_t primitive,
                                     dnnl_stream_t stream,
                                     int nargs,
                                     const dnnl_exec_arg_t *args);

/// Reports a primitive's descriptor, which belongs to the primitive.
dnnl_status_t dnnl_primitive_get_primitive_desc(const_dnnl_primitive_t primitive,
                                                const_dnnl_primitive_desc_t *primitive_desc);

/// Releases a primitive.
dnnl_status_t dnnl_primitive_destroy(dnnl_primitive_t primitive);

/// Gives argument `arg` f32 scales, one for each index of the axes whose bits are set in `mask`.
/// They are passed at execution as `DNNL_ARG_ATTR_SCALES | arg`.
dnnl_status_t dnnl_primitive_attr_set_scales_mask(dnnl_primitive_attr_t attr, int arg, int mask);

/// Sets scales of any floating-point type, each shared by a group of `group_dims` elements along the last axes.
dnnl_status_t dnnl_primitive_attr_set_scales(dnnl_primitive_attr_t attr,
                                             int arg,
                                             int mask,
                                             int group_ndims,
                                             const dnnl_dim_t *group_dims,
                                             dnnl_data_type_t data_type);

/// Sets scales, which with `is_on_host` are one host scalar.
dnnl_status_t dnnl_primitive_attr_set_scales_v2(dnnl_primitive_attr_t attr,
                                                int arg,
                                                int mask,
                                                int ndims,
                                                const dnnl_dim_t *group_dims,
                                                dnnl_data_type_t data_type,
                                                int is_on_host);

/// Sets scales, which in a dynamic mode the primitive computes and writes.
dnnl_status_t dnnl_primitive_attr_set_scales_v3(dnnl_primitive_attr_t attr,
                                                int arg,
                                                int mask,
                                                int ndims,
                                                const dnnl_dim_t *group_dims,
                                                dnnl_data_type_t data_type,
                                                int is_on_host,
                                                dnnl_quantization_mode_t qmode);

/// Gives argument `arg` s32 zero points, one for each index of the axes whose bits are set in `mask`.
/// They are passed at execution as `DNNL_ARG_ATTR_ZERO_POINTS | arg`.
dnnl_status_t dnnl_primitive_attr_set_zero_points_mask(dnnl_primitive_attr_t attr, int arg, int mask);

/// Sets zero points of any integer type, each shared by a group of `group_dims` elements along the last axes.
dnnl_status_t dnnl_primitive_attr_set_zero_points(dnnl_primitive_attr_t attr,
                                                  int arg,
                                                  int mask,
                                                  int group_ndims,
                                                  const dnnl_dim_t *group_dims,
                                                  dnnl_data_type_t data_type);

/// Sets zero points, which with `is_on_host` are one host scalar.
dnnl_status_t dnnl_primitive_attr_set_zero_points_v2(dnnl_primitive_attr_t attr,
                                                     int arg,
                                                     int mask,
                                                     int ndims,
                                                     const dnnl_dim_t *group_dims,
                                                     dnnl_data_type_t data_type,
                                                     int is_on_host);

/// Announces s32 sums over groups of the source, passed as `DNNL_ARG_ATTR_PRECOMPUTED_REDUCTIONS | DNNL_ARG_SRC`.
/// A matmul accepts them and does not read them, since it subtracts the weights' zero points before it multiplies.
dnnl_status_t dnnl_primitive_attr_set_precomputed_reductions(dnnl_primitive_attr_t attr,
                                                             int arg,
                                                             int mask,
                                                             int group_ndims,
                                                             const dnnl_dim_t *group_dims,
                                                             dnnl_data_type_t data_type);

/// States that a recurrent primitive's integer data is `scale * value + shift`.
dnnl_status_t dnnl_primitive_attr_set_rnn_data_qparams(dnnl_primitive_attr_t attr, float scale, float shift);

/// Reports the scale and shift of recurrent data. Either result may be null.
dnnl_status_t dnnl_primitive_attr_get_rnn_data_qparams(const_dnnl_primitive_attr_t attr, float *scale, float *shift);

/// Copies the `count` scales of a recurrent primitive's weights, which vary along the axes in `mask`.
dnnl_status_t dnnl_primitive_attr_set_rnn_weights_qparams(dnnl_primitive_attr_t attr,
                                                          dnnl_dim_t count,
                                                          int mask,
                                                          const float *scales);

/// Lends the scales of recurrent weights. Any result may be null.
dnnl_status_t dnnl_primitive_attr_get_rnn_weights_qparams(const_dnnl_primitive_attr_t attr,
                                                          dnnl_dim_t *count,
                                                          int *mask,
                                                          const float **scales);

/// Copies the `count` scales of an LSTM's projection weights, which vary along the axes in `mask`.
dnnl_status_t dnnl_primitive_attr_set_rnn_weights_projection_qparams(dnnl_primitive_attr_t attr,
                                                                     dnnl_dim_t count,
                                                                     int mask,
                                                                     const float *scales);

/// Lends the scales of projection weights. Any result may be null.
dnnl_status_t dnnl_primitive_attr_get_rnn_weights_projection_qparams(const_dnnl_primitive_attr_t attr,
                                                                     dnnl_dim_t *count,
                                                                     int *mask,
                                                                     const float **scales);

/// Writes the answer to `what` to `result`, in the type that the query's name gives. A pointer in it stays valid as
/// long as the primitive descriptor. Returns `dnnl_unimplemented` for a parameter that the primitive does not have.
dnnl_status_t dnnl_primitive_desc_query(const_dnnl_primitive_desc_t primitive_desc,
                                        dnnl_query_t what,
                                        int index,
                                        void *result);

/// Returns a tensor's descriptor, the zero descriptor if the primitive has no such tensor, or null on an error.
const_dnnl_memory_desc_t dnnl_primitive_desc_query_md(const_dnnl_primitive_desc_t primitive_desc,
                                                     dnnl_query_t what,
                                                     int index);

/// Returns the number of inputs or of outputs, or 0 on an error.
int dnnl_primitive_desc_query_s32(const_dnnl_primitive_desc_t primitive_desc, dnnl_query_t what, int index);

/// Describes a copy into another layout or data type.
dnnl_status_t dnnl_reorder_primitive_desc_create(dnnl_primitive_desc_t *reorder_primitive_desc,
                                                 const_dnnl_memory_desc_t src_desc,
                                                 dnnl_engine_t src_engine,
                                                 const_dnnl_memory_desc_t dst_desc,
                                                 dnnl_engine_t dst_engine,
                                                 const_dnnl_primitive_attr_t attr);

/// Describes `n` tensors joined along an axis. A null `dst_desc` takes its type and layout from the sources.
dnnl_status_t dnnl_concat_primitive_desc_create(dnnl_primitive_desc_t *concat_primitive_desc,
                                                dnnl_engine_t engine,
                                                const_dnnl_memory_desc_t dst_desc,
                                                int n,
                                                int concat_dimension,
                                                const_dnnl_memory_desc_t const *src_descs,
                                                const_dnnl_primitive_attr_t attr);

/// Describes the sum of `n` tensors, each times its scale. A null `dst_desc` takes its type and layout from the sources.
dnnl_status_t dnnl_sum_primitive_desc_create(dnnl_primitive_desc_t *sum_primitive_desc,
                                             dnnl_engine_t engine,
                                             const_dnnl_memory_desc_t dst_desc,
                                             int n,
                                             const float *scales,
                                             const_dnnl_memory_desc_t const *src_descs,
                                             const_dnnl_primitive_attr_t attr);

/// Describes the transposition of an axis that is read as a matrix with rows of `group_size`.
dnnl_status_t dnnl_shuffle_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                         dnnl_engine_t engine,
                                                         dnnl_prop_kind_t prop_kind,
                                                         const_dnnl_memory_desc_t src_desc,
                                                         const_dnnl_memory_desc_t dst_desc,
                                                         int axis,
                                                         dnnl_dim_t group_size,
                                                         const_dnnl_primitive_attr_t attr);

/// Describes the gradient of a shuffle, which is its inverse.
dnnl_status_t dnnl_shuffle_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                          dnnl_engine_t engine,
                                                          const_dnnl_memory_desc_t diff_src_desc,
                                                          const_dnnl_memory_desc_t diff_dst_desc,
                                                          int axis,
                                                          dnnl_dim_t group_size,
                                                          const_dnnl_primitive_desc_t hint_fwd_pd,
                                                          const_dnnl_primitive_attr_t attr);

/// Describes softmax, or its logarithm, along one axis.
dnnl_status_t dnnl_softmax_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                         dnnl_engine_t engine,
                                                         dnnl_prop_kind_t prop_kind,
                                                         dnnl_alg_kind_t alg_kind,
                                                         const_dnnl_memory_desc_t src_desc,
                                                         const_dnnl_memory_desc_t dst_desc,
                                                         int softmax_axis,
                                                         const_dnnl_primitive_attr_t attr);

/// Describes the gradient of softmax, or of its logarithm, from the forward destination.
dnnl_status_t dnnl_softmax_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                          dnnl_engine_t engine,
                                                          dnnl_alg_kind_t alg_kind,
                                                          const_dnnl_memory_desc_t diff_src_desc,
                                                          const_dnnl_memory_desc_t diff_dst_desc,
                                                          const_dnnl_memory_desc_t dst_desc,
                                                          int softmax_axis,
                                                          const_dnnl_primitive_desc_t hint_fwd_pd,
                                                          const_dnnl_primitive_attr_t attr);

/// Describes the gradients of PReLU's source and slopes.
dnnl_status_t dnnl_prelu_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                        dnnl_engine_t engine,
                                                        const_dnnl_memory_desc_t src_desc,
                                                        const_dnnl_memory_desc_t weights_desc,
                                                        const_dnnl_memory_desc_t diff_src_desc,
                                                        const_dnnl_memory_desc_t diff_weights_desc,
                                                        const_dnnl_memory_desc_t diff_dst_desc,
                                                        const_dnnl_primitive_desc_t hint_fwd_pd,
                                                        const_dnnl_primitive_attr_t attr);

/// Describes a reduction along the axes on which the destination has one element. Only the norms use `p`, their order,
/// and `eps`.
dnnl_status_t dnnl_reduction_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                   dnnl_engine_t engine,
                                                   dnnl_alg_kind_t alg_kind,
                                                   const_dnnl_memory_desc_t src_desc,
                                                   const_dnnl_memory_desc_t dst_desc,
                                                   float p,
                                                   float eps,
                                                   const_dnnl_primitive_attr_t attr);

/// Describes the resizing of the spatial axes. `factors`, one for each of those, are read only if `dst_desc` is null.
dnnl_status_t dnnl_resampling_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                            dnnl_engine_t engine,
                                                            dnnl_prop_kind_t prop_kind,
                                                            dnnl_alg_kind_t alg_kind,
                                                            const float *factors,
                                                            const_dnnl_memory_desc_t src_desc,
                                                            const_dnnl_memory_desc_t dst_desc,
                                                            const_dnnl_primitive_attr_t attr);

/// Describes the gradient of a resampling. The factors follow from the shapes.
dnnl_status_t dnnl_resampling_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                             dnnl_engine_t engine,
                                                             dnnl_alg_kind_t alg_kind,
                                                             const float *_factors,
                                                             const_dnnl_memory_desc_t diff_src_desc,
                                                             const_dnnl_memory_desc_t diff_dst_desc,
                                                             const_dnnl_primitive_desc_t hint_fwd_pd,
                                                             const_dnnl_primitive_attr_t attr);

/// Describes the gradients of layers of one gate, whose activation is relu with slope `alpha`, tanh or logistic.
dnnl_status_t dnnl_vanilla_rnn_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                              dnnl_engine_t engine,
                                                              dnnl_prop_kind_t prop_kind,
                                                              dnnl_alg_kind_t activation,
                                                              dnnl_rnn_direction_t direction,
                                                              const_dnnl_memory_desc_t src_layer,
                                                              const_dnnl_memory_desc_t src_iter,
                                                              const_dnnl_memory_desc_t weights_layer,
                                                              const_dnnl_memory_desc_t weights_iter,
                                                              const_dnnl_memory_desc_t bias,
                                                              const_dnnl_memory_desc_t dst_layer,
                                                              const_dnnl_memory_desc_t dst_iter,
                                                              const_dnnl_memory_desc_t diff_src_layer,
                                                              const_dnnl_memory_desc_t diff_src_iter,
                                                              const_dnnl_memory_desc_t diff_weights_layer,
                                                              const_dnnl_memory_desc_t diff_weights_iter,
                                                              const_dnnl_memory_desc_t diff_bias,
                                                              const_dnnl_memory_desc_t diff_dst_layer,
                                                              const_dnnl_memory_desc_t diff_dst_iter,
                                                              unsigned int flags,
                                                              float alpha,
                                                              float beta,
                                                              const_dnnl_primitive_desc_t hint_fwd_pd,
                                                              const_dnnl_primitive_attr_t attr);

/// Describes the gradients of LSTM layers. The peephole and the projection may be null.
dnnl_status_t dnnl_lstm_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                       dnnl_engine_t engine,
                                                       dnnl_prop_kind_t prop_kind,
                                                       dnnl_rnn_direction_t direction,
                                                       const_dnnl_memory_desc_t src_layer,
                                                       const_dnnl_memory_desc_t src_iter,
                                                       const_dnnl_memory_desc_t src_iter_c,
                                                       const_dnnl_memory_desc_t weights_layer,
                                                       const_dnnl_memory_desc_t weights_iter,
                                                       const_dnnl_memory_desc_t weights_peephole,
                                                       const_dnnl_memory_desc_t weights_projection,
                                                       const_dnnl_memory_desc_t bias,
                                                       const_dnnl_memory_desc_t dst_layer,
                                                       const_dnnl_memory_desc_t dst_iter,
                                                       const_dnnl_memory_desc_t dst_iter_c,
                                                       const_dnnl_memory_desc_t diff_src_layer,
                                                       const_dnnl_memory_desc_t diff_src_iter,
                                                       const_dnnl_memory_desc_t diff_src_iter_c,
                                                       const_dnnl_memory_desc_t diff_weights_layer,
                                                       const_dnnl_memory_desc_t diff_weights_iter,
                                                       const_dnnl_memory_desc_t diff_weights_peephole,
                                                       const_dnnl_memory_desc_t diff_weights_projection,
                                                       const_dnnl_memory_desc_t diff_bias,
                                                       const_dnnl_memory_desc_t diff_dst_layer,
                                                       const_dnnl_memory_desc_t diff_dst_iter,
                                                       const_dnnl_memory_desc_t diff_dst_iter_c,
                                                       unsigned int flags,
                                                       const_dnnl_primitive_desc_t hint_fwd_pd,
                                                       const_dnnl_primitive_attr_t attr);

/// Describes the gradients of GRU layers.
dnnl_status_t dnnl_gru_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                      dnnl_engine_t engine,
                                                      dnnl_prop_kind_t prop_kind,
                                                      dnnl_rnn_direction_t direction,
                                                      const_dnnl_memory_desc_t src_layer,
                                                      const_dnnl_memory_desc_t src_iter,
                                                      const_dnnl_memory_desc_t weights_layer,
                                                      const_dnnl_memory_desc_t weights_iter,
                                                      const_dnnl_memory_desc_t bias,
                                                      const_dnnl_memory_desc_t dst_layer,
                                                      const_dnnl_memory_desc_t dst_iter,
                                                      const_dnnl_memory_desc_t diff_src_layer,
                                                      const_dnnl_memory_desc_t diff_src_iter,
                                                      const_dnnl_memory_desc_t diff_weights_layer,
                                                      const_dnnl_memory_desc_t diff_weights_iter,
                                                      const_dnnl_memory_desc_t diff_bias,
                                                      const_dnnl_memory_desc_t diff_dst_layer,
                                                      const_dnnl_memory_desc_t diff_dst_iter,
                                                      unsigned int flags,
                                                      const_dnnl_primitive_desc_t hint_fwd_pd,
                                                      const_dnnl_primitive_attr_t attr);

/// Describes the gradients of GRU layers that reset the product of the state.
dnnl_status_t dnnl_lbr_gru_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                          dnnl_engine_t engine,
                                                          dnnl_prop_kind_t prop_kind,
                                                          dnnl_rnn_direction_t direction,
                                                          const_dnnl_memory_desc_t src_layer,
                                                          const_dnnl_memory_desc_t src_iter,
                                                          const_dnnl_memory_desc_t weights_layer,
                                                          const_dnnl_memory_desc_t weights_iter,
                                                          const_dnnl_memory_desc_t bias,
                                                          const_dnnl_memory_desc_t dst_layer,
                                                          const_dnnl_memory_desc_t dst_iter,
                                                          const_dnnl_memory_desc_t diff_src_layer,
                                                          const_dnnl_memory_desc_t diff_src_iter,
                                                          const_dnnl_memory_desc_t diff_weights_layer,
                                                          const_dnnl_memory_desc_t diff_weights_iter,
                                                          const_dnnl_memory_desc_t diff_bias,
                                                          const_dnnl_memory_desc_t diff_dst_layer,
                                                          const_dnnl_memory_desc_t diff_dst_iter,
                                                          unsigned int flags,
                                                          const_dnnl_primitive_desc_t hint_fwd_pd,
                                                          const_dnnl_primitive_attr_t attr);

/// Describes the gradients of GRU layers whose update gate an attention damps.
dnnl_status_t dnnl_augru_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                        dnnl_engine_t engine,
                                                        dnnl_prop_kind_t prop_kind,
                                                        dnnl_rnn_direction_t direction,
                                                        const_dnnl_memory_desc_t src_layer,
                                                        const_dnnl_memory_desc_t src_iter,
                                                        const_dnnl_memory_desc_t attention,
                                                        const_dnnl_memory_desc_t weights_layer,
                                                        const_dnnl_memory_desc_t weights_iter,
                                                        const_dnnl_memory_desc_t bias,
                                                        const_dnnl_memory_desc_t dst_layer,
                                                        const_dnnl_memory_desc_t dst_iter,
                                                        const_dnnl_memory_desc_t diff_src_layer,
                                                        const_dnnl_memory_desc_t diff_src_iter,
                                                        const_dnnl_memory_desc_t diff_attention,
                                                        const_dnnl_memory_desc_t diff_weights_layer,
                                                        const_dnnl_memory_desc_t diff_weights_iter,
                                                        const_dnnl_memory_desc_t diff_bias,
                                                        const_dnnl_memory_desc_t diff_dst_layer,
                                                        const_dnnl_memory_desc_t diff_dst_iter,
                                                        unsigned int flags,
                                                        const_dnnl_primitive_desc_t hint_fwd_pd,
                                                        const_dnnl_primitive_attr_t attr);

/// Describes the gradients of GRU layers with an attention that reset the product of the state.
dnnl_status_t dnnl_lbr_augru_backward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                            dnnl_engine_t engine,
                                                            dnnl_prop_kind_t prop_kind,
                                                            dnnl_rnn_direction_t direction,
                                                            const_dnnl_memory_desc_t src_layer,
                                                            const_dnnl_memory_desc_t src_iter,
                                                            const_dnnl_memory_desc_t attention,
                                                            const_dnnl_memory_desc_t weights_layer,
                                                            const_dnnl_memory_desc_t weights_iter,
                                                            const_dnnl_memory_desc_t bias,
                                                            const_dnnl_memory_desc_t dst_layer,
                                                            const_dnnl_memory_desc_t dst_iter,
                                                            const_dnnl_memory_desc_t diff_src_layer,
                                                            const_dnnl_memory_desc_t diff_src_iter,
                                                            const_dnnl_memory_desc_t diff_attention,
                                                            const_dnnl_memory_desc_t diff_weights_layer,
                                                            const_dnnl_memory_desc_t diff_weights_iter,
                                                            const_dnnl_memory_desc_t diff_bias,
                                                            const_dnnl_memory_desc_t diff_dst_layer,
                                                            const_dnnl_memory_desc_t diff_dst_iter,
                                                            unsigned int flags,
                                                            const_dnnl_primitive_desc_t hint_fwd_pd,
                                                            const_dnnl_primitive_attr_t attr);

/// Describes layers of one gate, whose activation is relu with slope `alpha`, tanh or logistic.
dnnl_status_t dnnl_vanilla_rnn_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                             dnnl_engine_t engine,
                                                             dnnl_prop_kind_t prop_kind,
                                                             dnnl_alg_kind_t activation,
                                                             dnnl_rnn_direction_t direction,
                                                             const_dnnl_memory_desc_t src_layer,
                                                             const_dnnl_memory_desc_t src_iter,
                                                             const_dnnl_memory_desc_t weights_layer,
                                                             const_dnnl_memory_desc_t weights_iter,
                                                             const_dnnl_memory_desc_t bias,
                                                             const_dnnl_memory_desc_t dst_layer,
                                                             const_dnnl_memory_desc_t dst_iter,
                                                             unsigned int flags,
                                                             float alpha,
                                                             float beta,
                                                             const_dnnl_primitive_attr_t attr);

/// Describes LSTM layers. The peephole and the projection may be null.
dnnl_status_t dnnl_lstm_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                      dnnl_engine_t engine,
                                                      dnnl_prop_kind_t prop_kind,
                                                      dnnl_rnn_direction_t direction,
                                                      const_dnnl_memory_desc_t src_layer,
                                                      const_dnnl_memory_desc_t src_iter,
                                                      const_dnnl_memory_desc_t src_iter_c,
                                                      const_dnnl_memory_desc_t weights_layer,
                                                      const_dnnl_memory_desc_t weights_iter,
                                                      const_dnnl_memory_desc_t weights_peephole,
                                                      const_dnnl_memory_desc_t weights_projection,
                                                      const_dnnl_memory_desc_t bias,
                                                      const_dnnl_memory_desc_t dst_layer,
                                                      const_dnnl_memory_desc_t dst_iter,
                                                      const_dnnl_memory_desc_t dst_iter_c,
                                                      unsigned int flags,
                                                      const_dnnl_primitive_attr_t attr);

/// Describes GRU layers.
dnnl_status_t dnnl_gru_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                     dnnl_engine_t engine,
                                                     dnnl_prop_kind_t prop_kind,
                                                     dnnl_rnn_direction_t direction,
                                                     const_dnnl_memory_desc_t src_layer,
                                                     const_dnnl_memory_desc_t src_iter,
                                                     const_dnnl_memory_desc_t weights_layer,
                                                     const_dnnl_memory_desc_t weights_iter,
                                                     const_dnnl_memory_desc_t bias,
                                                     const_dnnl_memory_desc_t dst_layer,
                                                     const_dnnl_memory_desc_t dst_iter,
                                                     unsigned int flags,
                                                     const_dnnl_primitive_attr_t attr);

/// Describes GRU layers that reset the product of the state.
dnnl_status_t dnnl_lbr_gru_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                         dnnl_engine_t engine,
                                                         dnnl_prop_kind_t prop_kind,
                                                         dnnl_rnn_direction_t direction,
                                                         const_dnnl_memory_desc_t src_layer,
                                                         const_dnnl_memory_desc_t src_iter,
                                                         const_dnnl_memory_desc_t weights_layer,
                                                         const_dnnl_memory_desc_t weights_iter,
                                                         const_dnnl_memory_desc_t bias,
                                                         const_dnnl_memory_desc_t dst_layer,
                                                         const_dnnl_memory_desc_t dst_iter,
                                                         unsigned int flags,
                                                         const_dnnl_primitive_attr_t attr);

/// Describes GRU layers whose update gate an attention damps.
dnnl_status_t dnnl_augru_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                       dnnl_engine_t engine,
                                                       dnnl_prop_kind_t prop_kind,
                                                       dnnl_rnn_direction_t direction,
                                                       const_dnnl_memory_desc_t src_layer,
                                                       const_dnnl_memory_desc_t src_iter,
                                                       const_dnnl_memory_desc_t attention,
                                                       const_dnnl_memory_desc_t weights_layer,
                                                       const_dnnl_memory_desc_t weights_iter,
                                                       const_dnnl_memory_desc_t bias,
                                                       const_dnnl_memory_desc_t dst_layer,
                                                       const_dnnl_memory_desc_t dst_iter,
                                                       unsigned int flags,
                                                       const_dnnl_primitive_attr_t attr);

/// Describes GRU layers with an attention that reset the product of the state.
dnnl_status_t dnnl_lbr_augru_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                           dnnl_engine_t engine,
                                                           dnnl_prop_kind_t prop_kind,
                                                           dnnl_rnn_direction_t direction,
                                                           const_dnnl_memory_desc_t src_layer,
                                                           const_dnnl_memory_desc_t src_iter,
                                                           const_dnnl_memory_desc_t attention,
                                                           const_dnnl_memory_desc_t weights_layer,
                                                           const_dnnl_memory_desc_t weights_iter,
                                                           const_dnnl_memory_desc_t bias,
                                                           const_dnnl_memory_desc_t dst_layer,
                                                           const_dnnl_memory_desc_t dst_iter,
                                                           unsigned int flags,
                                                           const_dnnl_primitive_attr_t attr);

/// Uses no instructions beyond `isa`, as `ONEDNN_MAX_CPU_ISA` does. It works once, before any primitive is described.
dnnl_status_t dnnl_set_max_cpu_isa(dnnl_cpu_isa_t isa);

/// Returns the highest level that kernels are generated for: SSE4.1, AVX2, or AVX-512 plain, with VNNI or with bf16.
dnnl_cpu_isa_t dnnl_get_effective_cpu_isa(void);

/// Records a hint, once. Kernels do not depend on it.
dnnl_status_t dnnl_set_cpu_isa_hints(dnnl_cpu_isa_hints_t isa_hints);

/// Returns the recorded hint.
dnnl_cpu_isa_hints_t dnnl_get_cpu_isa_hints(void);

/// Prints nothing (0), refusals and executions (1), or creations too (2) on standard output.
dnnl_status_t dnnl_set_verbose(int level);

/// Reports whether executions or creations are being printed.
dnnl_status_t dnnl_verbose_profiling_enabled(int *enabled);

/// Reports how many primitives the cache may hold.
dnnl_status_t dnnl_get_primitive_cache_capacity(int *capacity);

/// Sets how many primitives the cache may hold; 0 empties and disables it. It also keeps within 128 MiB.
dnnl_status_t dnnl_set_primitive_cache_capacity(int capacity);

/// Reports the fpmath mode that new attributes have.
dnnl_status_t dnnl_get_default_fpmath_mode(dnnl_fpmath_mode_t *mode);

/// Sets the fpmath mode that new attributes have, as `ONEDNN_DEFAULT_FPMATH_MODE` does.
dnnl_status_t dnnl_set_default_fpmath_mode(dnnl_fpmath_mode_t mode);

/// Writes each kernel generated from now on to a `dnnl_dump_cpu_*.bin` file in the current directory.
dnnl_status_t dnnl_set_jit_dump(int enable);

/// With `DNNL_JIT_PROFILE_LINUX_PERFMAP`, lists each kernel generated from now on in `/tmp/perf-PID.map`.
/// The other flags have no effect, and `DNNL_JIT_PROFILE_LINUX_JITDUMP` without that one is `dnnl_unimplemented`.
dnnl_status_t dnnl_set_jit_profiling_flags(unsigned int flags);

/// Returns `dnnl_unimplemented`: perf is served by its map file, not by jitdump files.
dnnl_status_t dnnl_set_jit_profiling_jitdumpdir(const char *_dir);

/// Returns the oneDNN release that this library stands in for. The result is static.
const dnnl_version_t *dnnl_version(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* ONEAPI_DNNL_DNNL_H */
