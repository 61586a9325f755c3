//! Entry points that exist only so that programs which import them load. The headers do not declare them.

use super::*;
use crate::error::Error;

/// Each function ignores its arguments, which the calling convention allows.
macro_rules! unserved {
    ($api:literal: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> dnnl_status_t {
            refuse(stringify!($name), $api)
        }
    )*};
}

#[inline(never)]
fn refuse(name: &str, api: &str) -> dnnl_status_t {
    boundary(|| Err(Error::Unimplemented(format!("{name}: oxidnn has no {api} API"))))
}

unserved! { "Graph":
    dnnl_graph_add_op dnnl_graph_allocator_create dnnl_graph_allocator_destroy dnnl_graph_compiled_partition_create
    dnnl_graph_compiled_partition_destroy dnnl_graph_compiled_partition_execute dnnl_graph_compiled_partition_execute_v2
    dnnl_graph_compiled_partition_get_inplace_ports dnnl_graph_compiled_partition_get_scratchpad_logical_tensor
    dnnl_graph_compiled_partition_query_logical_tensor dnnl_graph_get_compiled_partition_cache_capacity
    dnnl_graph_get_constant_tensor_cache dnnl_graph_get_constant_tensor_cache_capacity dnnl_graph_graph_create
    dnnl_graph_graph_create_with_fpmath_mode dnnl_graph_graph_destroy dnnl_graph_graph_filter dnnl_graph_graph_finalize
    dnnl_graph_graph_get_fpmath_mode dnnl_graph_graph_get_partition_num dnnl_graph_graph_get_partitions
    dnnl_graph_graph_is_finalized dnnl_graph_graph_set_fpmath_mode dnnl_graph_logical_tensor_get_mem_size
    dnnl_graph_logical_tensor_init dnnl_graph_logical_tensor_init_with_dims dnnl_graph_logical_tensor_init_with_strides
    dnnl_graph_logical_tensor_is_equal dnnl_graph_make_engine_with_allocator dnnl_graph_op_add_input
    dnnl_graph_op_add_output dnnl_graph_op_create dnnl_graph_op_destroy dnnl_graph_op_get_id dnnl_graph_op_get_kind
    dnnl_graph_op_set_attr_bool dnnl_graph_op_set_attr_f32 dnnl_graph_op_set_attr_s64 dnnl_graph_op_set_attr_str
    dnnl_graph_partition_compile dnnl_graph_partition_create_with_op dnnl_graph_partition_destroy
    dnnl_graph_partition_get_engine_kind dnnl_graph_partition_get_id dnnl_graph_partition_get_input_ports
    dnnl_graph_partition_get_input_ports_num dnnl_graph_partition_get_op_num dnnl_graph_partition_get_ops
    dnnl_graph_partition_get_output_ports dnnl_graph_partition_get_output_ports_num dnnl_graph_partition_is_supported
    dnnl_graph_set_compiled_partition_cache_capacity dnnl_graph_set_constant_tensor_cache
    dnnl_graph_set_constant_tensor_cache_capacity dnnl_graph_set_dump_mode dnnl_graph_tensor_create
    dnnl_graph_tensor_create_scalar dnnl_graph_tensor_destroy dnnl_graph_tensor_get_data_handle
    dnnl_graph_tensor_get_engine dnnl_graph_tensor_get_logical_tensor dnnl_graph_tensor_set_data_handle
}

unserved! { "threadpool":
    dnnl_threadpool_interop_gemm_s8s8s32 dnnl_threadpool_interop_gemm_u8s8s32
    dnnl_threadpool_interop_get_max_concurrency dnnl_threadpool_interop_set_max_concurrency
    dnnl_threadpool_interop_sgemm dnnl_threadpool_interop_stream_create dnnl_threadpool_interop_stream_get_threadpool
}
