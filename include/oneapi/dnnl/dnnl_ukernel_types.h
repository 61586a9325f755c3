// SPDX-License-Identifier: Apache-2.0
// Generated from src/capi by `cargo headers`.

#ifndef ONEAPI_DNNL_DNNL_UKERNEL_TYPES_H
#define ONEAPI_DNNL_DNNL_UKERNEL_TYPES_H

#include "oneapi/dnnl/dnnl_types.h"

#ifndef DNNL_EXPERIMENTAL_UKERNEL
#define DNNL_EXPERIMENTAL_UKERNEL
#endif


/// The arrangement of a micro-kernel's B matrix.
typedef enum {
    dnnl_pack_type_undef = 0,
    dnnl_pack_type_no_trans = 1,
    dnnl_pack_type_trans = 2,
    dnnl_pack_type_pack32 = 3,
} dnnl_pack_type_t;

#endif  /* ONEAPI_DNNL_DNNL_UKERNEL_TYPES_H */
