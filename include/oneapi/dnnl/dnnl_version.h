// SPDX-License-Identifier: Apache-2.0
// Generated from src/capi by `cargo headers`.

#include "oneapi/dnnl/dnnl_config.h"
