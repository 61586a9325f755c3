// SPDX-License-Identifier: Apache-2.0
// Generated from src/capi by `cargo headers`.

#ifndef ONEAPI_DNNL_DNNL_UKERNEL_H
#define ONEAPI_DNNL_DNNL_UKERNEL_H

#include "oneapi/dnnl/dnnl.h"
#include "oneapi/dnnl/dnnl_ukernel_types.h"


#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/// Creates a holder for the tensors that a micro-kernel's scales and post-ops read.
dnnl_status_t dnnl_ukernel_attr_params_create(dnnl_ukernel_attr_params_t *attr_params);

/// Sets the operands of the binary post-ops, in order. The array is not copied.
dnnl_status_t dnnl_ukernel_attr_params_set_post_ops_args(dnnl_ukernel_attr_params_t attr_params,
                                                         const void **post_ops_args);

/// Sets the f32 scales of A.
dnnl_status_t dnnl_ukernel_attr_params_set_A_scales(dnnl_ukernel_attr_params_t attr_params, const void *a_scales);

/// Sets the f32 scales of B.
dnnl_status_t dnnl_ukernel_attr_params_set_B_scales(dnnl_ukernel_attr_params_t attr_params, const void *b_scales);

/// Sets the f32 scales of D.
dnnl_status_t dnnl_ukernel_attr_params_set_D_scales(dnnl_ukernel_attr_params_t attr_params, const void *d_scales);

/// Destroys a holder of tensors.
dnnl_status_t dnnl_ukernel_attr_params_destroy(dnnl_ukernel_attr_params_t attr_params);

/// Creates a micro-kernel that sums `batch_size` products of an `m` by `k` matrix A and a `k` by `n` matrix B into C,
/// which is s32 for integers and otherwise f32. Leading dimensions are in elements.
dnnl_status_t dnnl_brgemm_create(dnnl_brgemm_t *brgemm,
                                 dnnl_dim_t m,
                                 dnnl_dim_t n,
                                 dnnl_dim_t k,
                                 dnnl_dim_t batch_size,
                                 dnnl_dim_t lda,
                                 dnnl_dim_t ldb,
                                 dnnl_dim_t ldc,
                                 dnnl_data_type_t a_dt,
                                 dnnl_data_type_t b_dt,
                                 dnnl_data_type_t c_dt);

/// With 1, the products are added to what C holds; with 0, they replace it.
dnnl_status_t dnnl_brgemm_set_add_C(dnnl_brgemm_t brgemm, int add_c);

/// Describes D, which `dnnl_brgemm_execute_postops` writes, and the eltwise, sum and binary post-ops on the way to it.
dnnl_status_t dnnl_brgemm_set_post_ops(dnnl_brgemm_t brgemm,
                                       dnnl_dim_t ldd,
                                       dnnl_data_type_t d_dt,
                                       const_dnnl_post_ops_t post_ops);

/// Multiplies the sums by one scale of A; the mask is 0.
dnnl_status_t dnnl_brgemm_set_A_scales(dnnl_brgemm_t brgemm, int a_scale_mask);

/// Multiplies the sums by scales of B: one for mask 0, and one for each column for mask 2.
dnnl_status_t dnnl_brgemm_set_B_scales(dnnl_brgemm_t brgemm, int b_scale_mask);

/// Divides the result of the post-ops by one scale; the mask is 0.
dnnl_status_t dnnl_brgemm_set_D_scales(dnnl_brgemm_t brgemm, int d_scale_mask);

/// Checks that the settings make a micro-kernel.
dnnl_status_t dnnl_brgemm_finalize(dnnl_brgemm_t brgemm);

/// Tells how B must be laid out for these types: packed, as it is, or `dnnl_pack_type_undef` if they cannot be multiplied.
dnnl_status_t dnnl_brgemm_get_B_pack_type(dnnl_pack_type_t *pack_type,
                                          dnnl_data_type_t a_dt,
                                          dnnl_data_type_t b_dt);

/// Gives the bytes of scratchpad that an execution needs.
dnnl_status_t dnnl_brgemm_get_scratchpad_size(const_dnnl_brgemm_t brgemm, size_t *size);

/// Gives 1 if there are scales, post-ops or a conversion for `dnnl_brgemm_execute_postops` to apply.
dnnl_status_t dnnl_brgemm_is_execute_postops_valid(const_dnnl_brgemm_t brgemm, int *valid);

/// Does nothing: no kernel needs the processor prepared.
dnnl_status_t dnnl_brgemm_set_hw_context(const_dnnl_brgemm_t brgemm);

/// Does nothing.
dnnl_status_t dnnl_brgemm_release_hw_context(void);

/// Generates the code. The settings are fixed from then on.
dnnl_status_t dnnl_brgemm_generate(dnnl_brgemm_t brgemm);

/// Computes C. `a_b_offsets` holds, for each product, the bytes from `a` and from `b` to its two matrices.
dnnl_status_t dnnl_brgemm_execute(const_dnnl_brgemm_t brgemm,
                                  const void *a,
                                  const void *b,
                                  const dnnl_dim_t *a_b_offsets,
                                  void *c,
                                  void *scratchpad);

/// As `dnnl_brgemm_execute`, but leaves C alone and writes D.
dnnl_status_t dnnl_brgemm_execute_postops(const_dnnl_brgemm_t brgemm,
                                          const void *a,
                                          const void *b,
                                          const dnnl_dim_t *a_b_offsets,
                                          const void *c,
                                          void *d,
                                          void *scratchpad,
                                          const_dnnl_ukernel_attr_params_t attr_params);

/// Destroys a micro-kernel.
dnnl_status_t dnnl_brgemm_destroy(dnnl_brgemm_t brgemm);

/// Creates a routine that packs a `k` by `n` matrix, stored as it is or transposed, into panels of `out_ld` columns.
dnnl_status_t dnnl_transform_create(dnnl_transform_t *transform,
                                    dnnl_dim_t k,
                                    dnnl_dim_t n,
                                    dnnl_pack_type_t in_pack_type,
                                    dnnl_dim_t in_ld,
                                    dnnl_dim_t out_ld,
                                    dnnl_data_type_t in_dt,
                                    dnnl_data_type_t out_dt);

/// Generates the code.
dnnl_status_t dnnl_transform_generate(dnnl_transform_t transform);

/// Packs a matrix, with zeros up to whole panels and whole 32-bit groups of rows.
dnnl_status_t dnnl_transform_execute(const_dnnl_transform_t transform, const void *in_ptr, void *out_ptr);

/// Destroys a transform.
dnnl_status_t dnnl_transform_destroy(dnnl_transform_t transform);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* ONEAPI_DNNL_DNNL_UKERNEL_H */
