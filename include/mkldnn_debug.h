// SPDX-License-Identifier: Apache-2.0
// Generated from src/capi by `cargo headers`.

#ifndef MKLDNN_DEBUG_H
#define MKLDNN_DEBUG_H

#include "mkldnn_types.h"


#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/// Names a status.
const char *mkldnn_status2str(mkldnn_status_t value);

/// Names a data type.
const char *mkldnn_dt2str(mkldnn_data_type_t value);

/// Names a rounding mode.
const char *mkldnn_rmode2str(mkldnn_round_mode_t value);

/// Names a format.
const char *mkldnn_fmt2str(mkldnn_memory_format_t value);

/// Names a direction of propagation.
const char *mkldnn_prop_kind2str(mkldnn_prop_kind_t value);

/// Names a kind of primitive.
const char *mkldnn_prim_kind2str(mkldnn_primitive_kind_t value);

/// Names an algorithm.
const char *mkldnn_alg_kind2str(mkldnn_alg_kind_t value);

/// Names a recurrent layer's direction.
const char *mkldnn_rnn_direction2str(mkldnn_rnn_direction_t value);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MKLDNN_DEBUG_H */
