// SPDX-License-Identifier: Apache-2.0
// Generated from src/capi by `cargo headers`.

#ifndef MKLDNN_VERSION_H
#define MKLDNN_VERSION_H

#include "mkldnn_types.h"


#define MKLDNN_VERSION_MAJOR 0

#define MKLDNN_VERSION_MINOR 21

#define MKLDNN_VERSION_PATCH 5

#endif  /* MKLDNN_VERSION_H */
