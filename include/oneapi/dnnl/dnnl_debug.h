// SPDX-License-Identifier: Apache-2.0
// Generated from src/capi by `cargo headers`.

#ifndef ONEAPI_DNNL_DNNL_DEBUG_H
#define ONEAPI_DNNL_DNNL_DEBUG_H

#include "oneapi/dnnl/dnnl_types.h"


#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/// Names a status.
const char *dnnl_status2str(dnnl_status_t value);

/// Names a data type.
const char *dnnl_dt2str(dnnl_data_type_t value);

/// Names an fpmath mode.
const char *dnnl_fpmath_mode2str(dnnl_fpmath_mode_t value);

/// Names an accumulation mode.
const char *dnnl_accumulation_mode2str(dnnl_accumulation_mode_t value);

/// Names an engine kind.
const char *dnnl_engine_kind2str(dnnl_engine_kind_t value);

/// Names a sparse encoding.
const char *dnnl_sparse_encoding2str(dnnl_sparse_encoding_t value);

/// Names a format kind.
const char *dnnl_fmt_kind2str(dnnl_format_kind_t value);

/// Names a format tag, in letters.
const char *dnnl_fmt_tag2str(dnnl_format_tag_t value);

/// Names a propagation kind.
const char *dnnl_prop_kind2str(dnnl_prop_kind_t value);

/// Names a primitive kind.
const char *dnnl_prim_kind2str(dnnl_primitive_kind_t value);

/// Names an algorithm.
const char *dnnl_alg_kind2str(dnnl_alg_kind_t value);

/// Names a recurrent option.
const char *dnnl_rnn_flags2str(dnnl_rnn_flags_t value);

/// Names a recurrent direction.
const char *dnnl_rnn_direction2str(dnnl_rnn_direction_t value);

/// Names a scratchpad mode.
const char *dnnl_scratchpad_mode2str(dnnl_scratchpad_mode_t value);

/// Names a rounding mode.
const char *dnnl_rounding_mode2str(dnnl_rounding_mode_t value);

/// Names a quantization mode.
const char *dnnl_quantization_mode2str(dnnl_quantization_mode_t value);

/// Names an instruction set.
const char *dnnl_cpu_isa2str(dnnl_cpu_isa_t value);

/// Names an instruction set hint.
const char *dnnl_cpu_isa_hints2str(dnnl_cpu_isa_hints_t value);

/// Names a `DNNL_RUNTIME_` value.
const char *dnnl_runtime2str(unsigned int value);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* ONEAPI_DNNL_DNNL_DEBUG_H */
