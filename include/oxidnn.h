// SPDX-License-Identifier: Apache-2.0
// Generated from src/capi by `cargo headers`.

#ifndef OXIDNN_H
#define OXIDNN_H

#include "oneapi/dnnl/dnnl.h"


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

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* OXIDNN_H */
