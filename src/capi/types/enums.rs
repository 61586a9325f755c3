//! The enums of the C API.

c_enums! {
    /// The outcome of a call. ONEDNN_VERBOSE shows the reason for a refusal.
    #[repr(C)]
    pub enum dnnl_status_t {
        dnnl_success = 0, dnnl_out_of_memory = 1, dnnl_invalid_arguments = 2, dnnl_unimplemented = 3,
        dnnl_last_impl_reached = 4, dnnl_runtime_error = 5, dnnl_not_required = 6, dnnl_invalid_graph = 7,
        dnnl_invalid_graph_op = 8, dnnl_invalid_shape = 9, dnnl_invalid_data_type = 10,
    }

    /// The type of a tensor's elements.
    #[repr(C)]
    pub enum dnnl_data_type_t {
        dnnl_data_type_undef = 0, dnnl_f16 = 1, dnnl_bf16 = 2, dnnl_f32 = 3, dnnl_s32 = 4, dnnl_s8 = 5, dnnl_u8 = 6,
        dnnl_f64 = 7, dnnl_boolean = 8, dnnl_f8_e5m2 = 9, dnnl_f8_e4m3 = 10, dnnl_s4 = 11, dnnl_u4 = 12, dnnl_e8m0 = 13,
        dnnl_f4_e2m1 = 14, dnnl_f4_e3m0 = 15, dnnl_s64 = 16, dnnl_data_type_max = 0x7fff,
    }

    /// The narrowest type in which f32 inputs may be multiplied.
    #[repr(C)]
    pub enum dnnl_fpmath_mode_t {
        dnnl_fpmath_mode_strict = 0, dnnl_fpmath_mode_bf16 = 1, dnnl_fpmath_mode_f16 = 2, dnnl_fpmath_mode_any = 3,
        dnnl_fpmath_mode_tf32 = 4,
    }

    /// The type in which sums may be kept.
    #[repr(C)]
    pub enum dnnl_accumulation_mode_t {
        dnnl_accumulation_mode_strict = 0, dnnl_accumulation_mode_relaxed = 1, dnnl_accumulation_mode_any = 2,
        dnnl_accumulation_mode_s32 = 3, dnnl_accumulation_mode_f32 = 4, dnnl_accumulation_mode_f16 = 5,
    }

    /// A kind of device. Only the CPU is served.
    #[repr(C)]
    pub enum dnnl_engine_kind_t {
        dnnl_any_engine = 0, dnnl_cpu = 1, dnnl_gpu = 2,
    }

    /// Execution is synchronous whatever the flags.
    #[repr(C)]
    pub enum dnnl_stream_flags_t {
        dnnl_stream_in_order = 1, dnnl_stream_out_of_order = 2, dnnl_stream_default_flags = dnnl_stream_in_order,
        dnnl_stream_flags_max = 0x7fff,
    }

    /// How a descriptor places its elements.
    #[repr(C)]
    pub enum dnnl_format_kind_t {
        dnnl_format_kind_undef = 0, dnnl_format_kind_any = 1, dnnl_blocked = 2, dnnl_format_kind_opaque = 3,
        dnnl_format_kind_sparse = 4, dnnl_format_kind_host_scalar = 5, dnnl_format_kind_max = 0x7fff,
    }

    /// How a sparse tensor is stored.
    #[repr(C)]
    pub enum dnnl_sparse_encoding_t {
        dnnl_sparse_encoding_undef = 0, dnnl_csr = 1, dnnl_packed = 2, dnnl_coo = 3,
    }

    /// The direction of a primitive.
    #[repr(C)]
    pub enum dnnl_prop_kind_t {
        dnnl_prop_kind_undef = 0, dnnl_forward_training = 64, dnnl_forward_inference = 96,
        dnnl_forward = dnnl_forward_training, dnnl_backward = 128, dnnl_backward_data = 160,
        dnnl_backward_weights = 192, dnnl_backward_bias = 193,
    }

    /// The operation of a primitive or post-op.
    #[repr(C)]
    pub enum dnnl_primitive_kind_t {
        dnnl_undefined_primitive = 0, dnnl_reorder = 1, dnnl_shuffle = 2, dnnl_concat = 3, dnnl_sum = 4,
        dnnl_convolution = 5, dnnl_deconvolution = 6, dnnl_eltwise = 7, dnnl_lrn = 8, dnnl_batch_normalization = 9,
        dnnl_inner_product = 10, dnnl_rnn = 11, dnnl_gemm = 12, dnnl_binary = 13, dnnl_matmul = 14,
        dnnl_resampling = 15, dnnl_pooling = 16, dnnl_reduction = 17, dnnl_prelu = 18, dnnl_softmax = 19,
        dnnl_layer_normalization = 20, dnnl_group_normalization = 21, dnnl_primitive_kind_max = 0x7fff,
    }

    /// The algorithms of all primitives.
    #[repr(C)]
    pub enum dnnl_alg_kind_t {
        dnnl_alg_kind_undef = 0x0, dnnl_convolution_direct = 0x1, dnnl_convolution_winograd = 0x2,
        dnnl_convolution_auto = 0x3, dnnl_deconvolution_direct = 0xa, dnnl_deconvolution_winograd = 0xb,
        dnnl_eltwise_relu = 0x20, dnnl_eltwise_tanh = 0x21, dnnl_eltwise_elu = 0x22, dnnl_eltwise_square = 0x23,
        dnnl_eltwise_abs = 0x24, dnnl_eltwise_sqrt = 0x25, dnnl_eltwise_linear = 0x26, dnnl_eltwise_soft_relu = 0x27,
        dnnl_eltwise_hardsigmoid = 0x28, dnnl_eltwise_logistic = 0x29, dnnl_eltwise_exp = 0x2a,
        dnnl_eltwise_gelu_tanh = 0x2b, dnnl_eltwise_swish = 0x2c, dnnl_eltwise_log = 0x2d, dnnl_eltwise_clip = 0x2e,
        dnnl_eltwise_clip_v2 = 0x2f, dnnl_eltwise_pow = 0x30, dnnl_eltwise_gelu_erf = 0x31, dnnl_eltwise_round = 0x32,
        dnnl_eltwise_mish = 0x33, dnnl_eltwise_hardswish = 0x34, dnnl_eltwise_relu_use_dst_for_bwd = 0x100,
        dnnl_eltwise_tanh_use_dst_for_bwd = 0x101, dnnl_eltwise_elu_use_dst_for_bwd = 0x102,
        dnnl_eltwise_sqrt_use_dst_for_bwd = 0x103, dnnl_eltwise_logistic_use_dst_for_bwd = 0x104,
        dnnl_eltwise_exp_use_dst_for_bwd = 0x105, dnnl_eltwise_clip_v2_use_dst_for_bwd = 0x106,
        dnnl_pooling_max = 0x1ff, dnnl_pooling_avg_include_padding = 0x2ff, dnnl_pooling_avg_exclude_padding = 0x3ff,
        dnnl_lrn_across_channels = 0xaff, dnnl_lrn_within_channel = 0xbff, dnnl_vanilla_rnn = 0x1fff,
        dnnl_vanilla_lstm = 0x2fff, dnnl_vanilla_gru = 0x3fff, dnnl_lbr_gru = 0x4fff, dnnl_vanilla_augru = 0x5fff,
        dnnl_lbr_augru = 0x6fff, dnnl_binary_add = 0x1fff0, dnnl_binary_mul = 0x1fff1, dnnl_binary_max = 0x1fff2,
        dnnl_binary_min = 0x1fff3, dnnl_binary_div = 0x1fff4, dnnl_binary_sub = 0x1fff5, dnnl_binary_ge = 0x1fff6,
        dnnl_binary_gt = 0x1fff7, dnnl_binary_le = 0x1fff8, dnnl_binary_lt = 0x1fff9, dnnl_binary_eq = 0x1fffa,
        dnnl_binary_ne = 0x1fffb, dnnl_binary_select = 0x1fffc, dnnl_resampling_nearest = 0x2fff0,
        dnnl_resampling_linear = 0x2fff1, dnnl_reduction_max = 0x2fff2, dnnl_reduction_min = 0x2fff3,
        dnnl_reduction_sum = 0x2fff4, dnnl_reduction_mul = 0x2fff5, dnnl_reduction_mean = 0x2fff6,
        dnnl_reduction_norm_lp_max = 0x2fff7, dnnl_reduction_norm_lp_sum = 0x2fff8,
        dnnl_reduction_norm_lp_power_p_max = 0x2fff9, dnnl_reduction_norm_lp_power_p_sum = 0x2fffa,
        dnnl_softmax_accurate = 0x30000, dnnl_softmax_log = 0x30001,
    }

    /// Options of the normalisations, to be combined with `|`.
    #[repr(C)]
    pub enum dnnl_normalization_flags_t {
        dnnl_normalization_flags_none = 0, dnnl_use_global_stats = 1, dnnl_use_scale = 2, dnnl_use_shift = 4,
        dnnl_fuse_norm_relu = 8, dnnl_fuse_norm_add_relu = 16, dnnl_rms_norm = 32,
    }

    /// Options of recurrent primitives.
    #[repr(C)]
    pub enum dnnl_rnn_flags_t {
        dnnl_rnn_flags_undef = 0, dnnl_rnn_flags_diff_weights_overwrite = 1,
    }

    /// The way a recurrent primitive walks its sequence, and how two directions are joined.
    #[repr(C)]
    pub enum dnnl_rnn_direction_t {
        dnnl_rnn_direction_undef = 0, dnnl_unidirectional_left2right = 1, dnnl_unidirectional_right2left = 2,
        dnnl_bidirectional_concat = 3, dnnl_bidirectional_sum = 4,
    }

    /// Who provides a primitive's temporary memory.
    #[repr(C)]
    pub enum dnnl_scratchpad_mode_t {
        dnnl_scratchpad_mode_library = 0, dnnl_scratchpad_mode_user = 1,
    }

    /// How a result is rounded to a narrower type.
    #[repr(C)]
    pub enum dnnl_rounding_mode_t {
        dnnl_rounding_mode_environment = 0, dnnl_rounding_mode_stochastic = 1,
    }

    /// Whether scales are passed in (static) or computed and written out (dynamic).
    #[repr(C)]
    pub enum dnnl_quantization_mode_t {
        dnnl_quantization_mode_undef = 0, dnnl_quantization_mode_static_sazp = 1, dnnl_quantization_mode_dynamic_mx = 2,
        dnnl_quantization_mode_dynamic_fp = 3,
    }

    /// Questions for primitive and memory descriptors. A suffix names the answer's type.
    #[repr(C)]
    pub enum dnnl_query_t {
        dnnl_query_undef = 0, dnnl_query_engine = 1, dnnl_query_primitive_kind = 2, dnnl_query_num_of_inputs_s32 = 3,
        dnnl_query_num_of_outputs_s32 = 4, dnnl_query_time_estimate_f64 = 5, dnnl_query_memory_consumption_s64 = 6,
        dnnl_query_scratchpad_engine = 7, dnnl_query_impl_info_str = 8, dnnl_query_reorder_src_engine = 9,
        dnnl_query_reorder_dst_engine = 10, dnnl_query_prop_kind = 11, dnnl_query_cache_blob_id_size_s64 = 12,
        dnnl_query_cache_blob_id = 13, dnnl_query_strides = 14, dnnl_query_dilations = 15, dnnl_query_padding_l = 16,
        dnnl_query_padding_r = 17, dnnl_query_epsilon_f32 = 18, dnnl_query_flags = 19, dnnl_query_alg_kind = 20,
        dnnl_query_alpha_f32 = 21, dnnl_query_beta_f32 = 22, dnnl_query_axis_s32 = 23, dnnl_query_local_size_s64 = 24,
        dnnl_query_k_f32 = 25, dnnl_query_p_f32 = 26, dnnl_query_factors = 27, dnnl_query_cell_kind = 28,
        dnnl_query_direction = 29, dnnl_query_activation_kind = 30, dnnl_query_kernel = 31,
        dnnl_query_group_size_s64 = 32, dnnl_query_some_md = 128, dnnl_query_src_md = 129, dnnl_query_diff_src_md = 130,
        dnnl_query_weights_md = 131, dnnl_query_diff_weights_md = 132, dnnl_query_dst_md = 133,
        dnnl_query_diff_dst_md = 134, dnnl_query_workspace_md = 135, dnnl_query_scratchpad_md = 136,
        dnnl_query_exec_arg_md = 255, dnnl_query_ndims_s32 = 256, dnnl_query_dims = 257, dnnl_query_data_type = 258,
        dnnl_query_submemory_offset_s64 = 259, dnnl_query_padded_dims = 260, dnnl_query_padded_offsets = 261,
        dnnl_query_format_kind = 262, dnnl_query_inner_nblks_s32 = 263, dnnl_query_inner_blks = 264,
        dnnl_query_inner_idxs = 265, dnnl_query_sparse_encoding = 266, dnnl_query_nnz_s64 = 267,
        dnnl_query_num_handles_s32 = 268, dnnl_query_max = 0x7fff,
    }

    /// Instruction set levels.
    #[repr(C)]
    pub enum dnnl_cpu_isa_t {
        dnnl_cpu_isa_default = 0x0, dnnl_cpu_isa_sse41 = 0x1, dnnl_cpu_isa_avx = 0x3, dnnl_cpu_isa_avx2 = 0x7,
        dnnl_cpu_isa_avx2_vnni = 0xf, dnnl_cpu_isa_avx2_vnni_2 = 0x1f, dnnl_cpu_isa_avx512_core = 0x27,
        dnnl_cpu_isa_avx512_core_vnni = 0x67, dnnl_cpu_isa_avx512_core_bf16 = 0xe7, dnnl_cpu_isa_avx10_1_512 = 0x1ef,
        dnnl_cpu_isa_avx512_core_fp16 = dnnl_cpu_isa_avx10_1_512, dnnl_cpu_isa_avx10_1_512_amx = 0xfef,
        dnnl_cpu_isa_avx512_core_amx = dnnl_cpu_isa_avx10_1_512_amx, dnnl_cpu_isa_avx10_1_512_amx_fp16 = 0x1fef,
        dnnl_cpu_isa_avx512_core_amx_fp16 = dnnl_cpu_isa_avx10_1_512_amx_fp16, dnnl_cpu_isa_avx10_2 = 0x201ff,
        dnnl_cpu_isa_avx10_2_512 = dnnl_cpu_isa_avx10_2, dnnl_cpu_isa_avx10_2_amx_2 = 0x22fff,
        dnnl_cpu_isa_avx10_2_512_amx_2 = dnnl_cpu_isa_avx10_2_amx_2,
    }

    /// Preferences within an instruction set.
    #[repr(C)]
    pub enum dnnl_cpu_isa_hints_t {
        dnnl_cpu_isa_no_hints = 0, dnnl_cpu_isa_prefer_ymm = 1,
    }
}
