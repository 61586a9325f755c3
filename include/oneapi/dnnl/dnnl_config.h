// SPDX-License-Identifier: Apache-2.0
// Generated from src/capi by `cargo headers`.

#ifndef ONEAPI_DNNL_DNNL_CONFIG_H
#define ONEAPI_DNNL_DNNL_CONFIG_H


#include <stddef.h>
#include <stdint.h>

#define DNNL_API
#define DNNL_DEPRECATED __attribute__((deprecated))


#define DNNL_VERSION_MAJOR 3

#define DNNL_VERSION_MINOR 13

#define DNNL_VERSION_PATCH 4

#define DNNL_RUNTIME_NONE 0

#define DNNL_RUNTIME_SEQ 1

#define DNNL_RUNTIME_OMP 2

#define DNNL_RUNTIME_TBB 4

#define DNNL_RUNTIME_THREADPOOL 8

#define DNNL_RUNTIME_OCL 256

#define DNNL_RUNTIME_SYCL 512

#define DNNL_RUNTIME_DPCPP DNNL_RUNTIME_SYCL

#define DNNL_RUNTIME_ZE 1024

#define DNNL_VENDOR_NONE 0

#define DNNL_VENDOR_INTEL 1

#define DNNL_VENDOR_NVIDIA 2

#define DNNL_VENDOR_AMD 4

#define DNNL_VENDOR_GENERIC 8

/// Work runs on the program's OpenMP threads if it has any, and on the library's own otherwise.
#define DNNL_CPU_THREADING_RUNTIME DNNL_RUNTIME_OMP

#define DNNL_CPU_RUNTIME DNNL_RUNTIME_OMP

#define DNNL_GPU_RUNTIME DNNL_RUNTIME_NONE

#define DNNL_GPU_VENDOR DNNL_VENDOR_NONE

#define DNNL_EXPERIMENTAL_GROUPED_MEMORY 0

#endif  /* ONEAPI_DNNL_DNNL_CONFIG_H */
