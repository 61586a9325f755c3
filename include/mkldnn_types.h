// SPDX-License-Identifier: Apache-2.0
// Generated from src/capi by `cargo headers`.

#ifndef MKLDNN_TYPES_H
#define MKLDNN_TYPES_H

#include <stddef.h>
#include <stdint.h>

#define MKLDNN_API
#define MKLDNN_DEPRECATED __attribute__((deprecated))
#define MKLDNN_VERSION_HASH "oxidnn"

/// The most axes of a tensor.
#define TENSOR_MAX_DIMS 12

typedef struct mkldnn_engine* mkldnn_engine_t;
typedef const struct mkldnn_engine* const_mkldnn_engine_t;

typedef struct mkldnn_post_ops* mkldnn_post_ops_t;
typedef const struct mkldnn_post_ops* const_mkldnn_post_ops_t;

typedef struct mkldnn_primitive* mkldnn_primitive_t;
typedef const struct mkldnn_primitive* const_mkldnn_primitive_t;

typedef struct mkldnn_primitive_attr* mkldnn_primitive_attr_t;
typedef const struct mkldnn_primitive_attr* const_mkldnn_primitive_attr_t;

typedef struct mkldnn_primitive_desc* mkldnn_primitive_desc_t;
typedef const struct mkldnn_primitive_desc* const_mkldnn_primitive_desc_t;

typedef struct mkldnn_primitive_desc_iterator* mkldnn_primitive_desc_iterator_t;
typedef const struct mkldnn_primitive_desc_iterator* const_mkldnn_primitive_desc_iterator_t;

typedef struct mkldnn_stream* mkldnn_stream_t;
typedef const struct mkldnn_stream* const_mkldnn_stream_t;


#define MKLDNN_RNN_MAX_N_PARTS 4

/// The outcome of a call. MKLDNN_VERBOSE shows the reason for a refusal.
typedef enum {
    mkldnn_success = 0,
    mkldnn_out_of_memory = 1,
    mkldnn_try_again = 2,
    mkldnn_invalid_arguments = 3,
    mkldnn_not_ready = 4,
    mkldnn_unimplemented = 5,
    mkldnn_iterator_ends = 6,
    mkldnn_runtime_error = 7,
    mkldnn_not_required = 8,
} mkldnn_status_t;

/// The type of a tensor's elements. No primitive takes s16. A `bin` element is one bit: set for +1, clear for -1.
typedef enum {
    mkldnn_data_type_undef = 0,
    mkldnn_f32 = 1,
    mkldnn_s32 = 2,
    mkldnn_s16 = 4,
    mkldnn_s8 = 5,
    mkldnn_u8 = 6,
    mkldnn_bf16 = 7,
    mkldnn_bin = 8,
} mkldnn_data_type_t;

/// How a result becomes an integer: to the nearest, with ties to even, or downward.
typedef enum {
    mkldnn_round_nearest = 1,
    mkldnn_round_down = 2,
} mkldnn_round_mode_t;

/// A layout. Letters name the axes from the outermost, blocked ones in capitals, and the blocks follow.
/// Those after `mkldnn_format_last` are the ones that OpenVINO added.
typedef enum {
    mkldnn_format_undef = 0,
    mkldnn_any = 1,
    mkldnn_blocked = 2,
    mkldnn_x = 3,
    mkldnn_nc = 4,
    mkldnn_ncw = 5,
    mkldnn_nwc = 6,
    mkldnn_nchw = 7,
    mkldnn_nhwc = 8,
    mkldnn_chwn = 9,
    mkldnn_ncdhw = 10,
    mkldnn_ndhwc = 11,
    mkldnn_oi = 12,
    mkldnn_io = 13,
    mkldnn_oiw = 14,
    mkldnn_owi = 15,
    mkldnn_wio = 16,
    mkldnn_oihw = 17,
    mkldnn_hwio = 18,
    mkldnn_ohwi = 19,
    mkldnn_ihwo = 20,
    mkldnn_iohw = 21,
    mkldnn_oidhw = 22,
    mkldnn_dhwio = 23,
    mkldnn_odhwi = 24,
    mkldnn_goiw = 25,
    mkldnn_goihw = 26,
    mkldnn_hwigo = 27,
    mkldnn_giohw = 28,
    mkldnn_goidhw = 29,
    mkldnn_ntc = 30,
    mkldnn_tnc = 31,
    mkldnn_ldsnc = 32,
    mkldnn_ldigo = 33,
    mkldnn_ldgoi = 34,
    mkldnn_ldgo = 35,
    mkldnn_nCw4c = 36,
    mkldnn_nCw8c = 37,
    mkldnn_nCw16c = 38,
    mkldnn_nChw4c = 39,
    mkldnn_nChw8c = 40,
    mkldnn_nChw16c = 41,
    mkldnn_nCdhw4c = 42,
    mkldnn_nCdhw8c = 43,
    mkldnn_nCdhw16c = 44,
    mkldnn_Owi4o = 45,
    mkldnn_OIw4i4o = 46,
    mkldnn_Owi8o = 47,
    mkldnn_OIw8i8o = 48,
    mkldnn_OIw8o8i = 49,
    mkldnn_OIw16i16o = 50,
    mkldnn_OIw16o16i = 51,
    mkldnn_Oiw4o = 52,
    mkldnn_Oiw16o = 53,
    mkldnn_Owi16o = 54,
    mkldnn_OIw8i16o2i = 55,
    mkldnn_OIw8o16i2o = 56,
    mkldnn_IOw8o16i2o = 57,
    mkldnn_IOw16o16i = 58,
    mkldnn_OIw4i16o4i = 59,
    mkldnn_OIw4i16o4i_s8s8 = 60,
    mkldnn_hwio_s8s8 = 61,
    mkldnn_oIhw8i = 62,
    mkldnn_oIhw16i = 63,
    mkldnn_OIhw4i4o = 64,
    mkldnn_OIhw8i8o = 65,
    mkldnn_OIhw16i16o = 66,
    mkldnn_OIhw4i16o4i = 67,
    mkldnn_OIhw4i16o4i_s8s8 = 68,
    mkldnn_OIhw8i16o2i = 69,
    mkldnn_IOhw8i16o2i = 70,
    mkldnn_OIhw8o16i2o = 71,
    mkldnn_IOhw8o16i2o = 72,
    mkldnn_OIhw8o8i = 73,
    mkldnn_OIhw16o16i = 74,
    mkldnn_IOhw16o16i = 75,
    mkldnn_Oihw8o = 76,
    mkldnn_Oihw4o = 77,
    mkldnn_Oihw16o = 78,
    mkldnn_Ohwi8o = 79,
    mkldnn_Ohwi4o = 80,
    mkldnn_Ohwi16o = 81,
    mkldnn_OhIw16o4i = 82,
    mkldnn_oIdhw8i = 83,
    mkldnn_oIdhw16i = 84,
    mkldnn_OIdhw4i4o = 85,
    mkldnn_Odhwi4o = 86,
    mkldnn_OIdhw8i8o = 87,
    mkldnn_OIdhw8o8i = 88,
    mkldnn_Odhwi8o = 89,
    mkldnn_OIdhw16i16o = 90,
    mkldnn_OIdhw16o16i = 91,
    mkldnn_Oidhw4o = 92,
    mkldnn_Oidhw16o = 93,
    mkldnn_Odhwi16o = 94,
    mkldnn_OIdhw8i16o2i = 95,
    mkldnn_OIdhw8o16i2o = 96,
    mkldnn_IOdhw8o16i2o = 97,
    mkldnn_gOwi4o = 98,
    mkldnn_gOIw4i4o = 99,
    mkldnn_gOwi8o = 100,
    mkldnn_gOIw8o8i = 101,
    mkldnn_gOIw8i8o = 102,
    mkldnn_gOIw16i16o = 103,
    mkldnn_gOIw16o16i = 104,
    mkldnn_gOiw4o = 105,
    mkldnn_gOiw16o = 106,
    mkldnn_gOwi16o = 107,
    mkldnn_gOIw8i16o2i = 108,
    mkldnn_gOIw8o16i2o = 109,
    mkldnn_gIOw8o16i2o = 110,
    mkldnn_gIOw16o16i = 111,
    mkldnn_gOIw4i16o4i = 112,
    mkldnn_gOIw4i16o4i_s8s8 = 113,
    mkldnn_Goiw16g = 114,
    mkldnn_Goiw16g_s8s8 = 115,
    mkldnn_hwigo_s8s8 = 116,
    mkldnn_gOIhw4i4o = 117,
    mkldnn_gOIhw8i8o = 118,
    mkldnn_gOIhw16i16o = 119,
    mkldnn_gOIhw4i16o4i = 120,
    mkldnn_gOIhw4i16o4i_s8s8 = 121,
    mkldnn_gOIhw2i8o4i = 122,
    mkldnn_gOIhw2i8o4i_s8s8 = 123,
    mkldnn_gOIhw8i16o2i = 124,
    mkldnn_gIOhw8i16o2i = 125,
    mkldnn_gOIhw8o16i2o = 126,
    mkldnn_gIOhw8o16i2o = 127,
    mkldnn_gOIhw4o4i = 128,
    mkldnn_gOIhw4o4i_s8s8 = 129,
    mkldnn_gOIhw8o8i = 130,
    mkldnn_gOIhw16o16i = 131,
    mkldnn_gIOhw16o16i = 132,
    mkldnn_gOihw8o = 133,
    mkldnn_gOihw4o = 134,
    mkldnn_gOihw16o = 135,
    mkldnn_gOhwi8o = 136,
    mkldnn_gOhwi4o = 137,
    mkldnn_gOhwi16o = 138,
    mkldnn_Goihw8g = 139,
    mkldnn_Goihw16g = 140,
    mkldnn_Goihw16g_s8s8 = 141,
    mkldnn_gOhIw16o4i = 142,
    mkldnn_gOIdhw4i4o = 143,
    mkldnn_gOdhwi4o = 144,
    mkldnn_gOIdhw8i8o = 145,
    mkldnn_gOIdhw8o8i = 146,
    mkldnn_gOdhwi8o = 147,
    mkldnn_gOIdhw8i16o2i = 148,
    mkldnn_gOIdhw8o16i2o = 149,
    mkldnn_gIOdhw8o16i2o = 150,
    mkldnn_gOIdhw16i16o = 151,
    mkldnn_gOIdhw16o16i = 152,
    mkldnn_gOidhw4o = 153,
    mkldnn_gOidhw16o = 154,
    mkldnn_gOdhwi16o = 155,
    mkldnn_wino_fmt = 156,
    mkldnn_rnn_packed = 157,
    mkldnn_format_last = 158,
    mkldnn_OhIw8o4i = 159,
    mkldnn_OhIw8o4i_s8s8 = 160,
    mkldnn_OhIw8o32i = 161,
    mkldnn_OhIw16o32i = 162,
    mkldnn_gOhIw8o4i = 163,
    mkldnn_gOhIw8o4i_s8s8 = 164,
} mkldnn_memory_format_t;

/// What lies outside an image.
typedef enum {
    mkldnn_padding_zero = 0,
} mkldnn_padding_kind_t;

/// The direction of a primitive.
typedef enum {
    mkldnn_prop_kind_undef = 0,
    mkldnn_forward_training = 64,
    mkldnn_forward_inference = 96,
    mkldnn_forward_scoring = mkldnn_forward_inference,
    mkldnn_forward = mkldnn_forward_training,
    mkldnn_backward = 128,
    mkldnn_backward_data = 160,
    mkldnn_backward_weights = 192,
    mkldnn_backward_bias = 193,
} mkldnn_prop_kind_t;

/// What a primitive does.
typedef enum {
    mkldnn_undefined_primitive = 0,
    mkldnn_memory = 1,
    mkldnn_view = 2,
    mkldnn_reorder = 3,
    mkldnn_shuffle = 4,
    mkldnn_concat = 5,
    mkldnn_concat_inplace = 6,
    mkldnn_sum = 7,
    mkldnn_convolution = 8,
    mkldnn_deconvolution = 9,
    mkldnn_eltwise = 10,
    mkldnn_softmax = 11,
    mkldnn_pooling = 12,
    mkldnn_lrn = 13,
    mkldnn_batch_normalization = 14,
    mkldnn_inner_product = 15,
    mkldnn_rnn = 16,
    mkldnn_roi_pooling = 17,
    mkldnn_depthwise = 18,
    mkldnn_binary_convolution = 19,
    mkldnn_binarization = 20,
    mkldnn_deformable_convolution = 21,
} mkldnn_primitive_kind_t;

/// A variant of an operation.
typedef enum {
    mkldnn_alg_kind_undef = 0,
    mkldnn_convolution_direct = 1,
    mkldnn_convolution_winograd = 2,
    mkldnn_convolution_auto = 3,
    mkldnn_deconvolution_direct = 10,
    mkldnn_deconvolution_winograd = 11,
    mkldnn_eltwise_relu = 31,
    mkldnn_eltwise_tanh = 47,
    mkldnn_eltwise_elu = 63,
    mkldnn_eltwise_square = 79,
    mkldnn_eltwise_abs = 95,
    mkldnn_eltwise_sqrt = 111,
    mkldnn_eltwise_linear = 127,
    mkldnn_eltwise_bounded_relu = 143,
    mkldnn_eltwise_soft_relu = 159,
    mkldnn_eltwise_logistic = 175,
    mkldnn_eltwise_exp = 191,
    mkldnn_eltwise_gelu = 207,
    mkldnn_pooling_max = 511,
    mkldnn_pooling_avg_include_padding = 767,
    mkldnn_pooling_avg_exclude_padding = 1023,
    mkldnn_pooling_avg = mkldnn_pooling_avg_exclude_padding,
    mkldnn_lrn_across_channels = 2815,
    mkldnn_lrn_within_channel = 3071,
    mkldnn_vanilla_rnn = 8191,
    mkldnn_vanilla_lstm = 12287,
    mkldnn_vanilla_gru = 16383,
    mkldnn_gru_linear_before_reset = 20479,
    mkldnn_eltwise_not = 223,
    mkldnn_eltwise_clamp = 239,
    mkldnn_roi_pooling_max = 45055,
    mkldnn_roi_pooling_bilinear = 49151,
    mkldnn_depthwise_scale_shift = 131071,
    mkldnn_depthwise_prelu = 196607,
    mkldnn_binary_convolution_direct = 2097151,
    mkldnn_binarization_depthwise = 11534335,
    mkldnn_deformable_convolution_direct = 33554431,
    mkldnn_deformable_convolution_fade = 50331647,
} mkldnn_alg_kind_t;

/// Bits that modify a batch normalisation.
typedef enum {
    mkldnn_use_global_stats = 1,
    mkldnn_use_scaleshift = 2,
    mkldnn_fuse_bn_relu = 4,
} mkldnn_batch_normalization_flag_t;

/// Layouts of transformed weights, which this library never chooses.
typedef enum {
    mkldnn_wino_undef = 0,
    mkldnn_wino_wei_aaOIoi = 1,
    mkldnn_wino_wei_aaOio = 2,
    mkldnn_wino_wei_aaOBiOo = 3,
    mkldnn_wino_wei_OBaaIBOIio = 4,
} mkldnn_wino_memory_format_t;

/// Layouts of packed weights, which this library never chooses.
typedef enum {
    mkldnn_packed_format_undef = 0,
    mkldnn_ldigo_p = 1,
    mkldnn_ldgoi_p = 2,
} mkldnn_rnn_packed_memory_format_t;

/// Bits that a recurrent cell keeps. They change no result.
typedef enum {
    mkldnn_rnn_cell_with_relu = 1,
    mkldnn_rnn_cell_with_clipping = 2,
} mkldnn_rnn_cell_flags_t;

/// The order of the steps of a recurrent layer.
typedef enum {
    mkldnn_unidirectional_left2right = 0,
    mkldnn_unidirectional_right2left = 1,
    mkldnn_bidirectional_concat = 2,
    mkldnn_bidirectional_sum = 3,
    mkldnn_unidirectional = mkldnn_unidirectional_left2right,
} mkldnn_rnn_direction_t;

/// A kind of device.
typedef enum {
    mkldnn_any_engine = 0,
    mkldnn_cpu = 1,
} mkldnn_engine_kind_t;

/// What can be asked of a primitive descriptor.
typedef enum {
    mkldnn_query_undef = 0,
    mkldnn_query_engine = 1,
    mkldnn_query_primitive_kind = 2,
    mkldnn_query_num_of_inputs_s32 = 3,
    mkldnn_query_num_of_outputs_s32 = 4,
    mkldnn_query_time_estimate_f64 = 5,
    mkldnn_query_memory_consumption_s64 = 6,
    mkldnn_query_impl_info_str = 7,
    mkldnn_query_some_d = 64,
    mkldnn_query_op_d = 65,
    mkldnn_query_memory_d = 66,
    mkldnn_query_convolution_d = 67,
    mkldnn_query_deconvolution_d = 68,
    mkldnn_query_shuffle_d = 69,
    mkldnn_query_eltwise_d = 70,
    mkldnn_query_softmax_d = 71,
    mkldnn_query_pooling_d = 72,
    mkldnn_query_lrn_d = 73,
    mkldnn_query_batch_normalization_d = 74,
    mkldnn_query_inner_product_d = 75,
    mkldnn_query_rnn_d = 76,
    mkldnn_query_some_pd = 128,
    mkldnn_query_input_pd = 129,
    mkldnn_query_output_pd = 130,
    mkldnn_query_src_pd = 131,
    mkldnn_query_diff_src_pd = 132,
    mkldnn_query_weights_pd = 133,
    mkldnn_query_diff_weights_pd = 134,
    mkldnn_query_dst_pd = 135,
    mkldnn_query_diff_dst_pd = 136,
    mkldnn_query_workspace_pd = 137,
    mkldnn_query_roi_pooling_d = 77,
    mkldnn_query_depthwise_d = 78,
    mkldnn_query_binary_convolution_d = 79,
    mkldnn_query_binarization_d = 80,
    mkldnn_query_deformable_convolution_d = 81,
} mkldnn_query_t;

/// When a stream runs its primitives: an eager one in submit, a lazy one in wait.
typedef enum {
    mkldnn_any_stream = 0,
    mkldnn_eager = 1,
    mkldnn_lazy = 2,
    mkldnn_eager_nostore = 3,
} mkldnn_stream_kind_t;

/// The upper half of a float's bits.
typedef uint16_t mkldnn_bfloat16_t;

/// One value for each axis.
typedef int mkldnn_dims_t[TENSOR_MAX_DIMS];

/// One distance, in elements, for each axis.
typedef ptrdiff_t mkldnn_strides_t[TENSOR_MAX_DIMS];

/// Points to the descriptor of any operation.
typedef void *mkldnn_op_desc_t;

/// Points to the descriptor of any operation.
typedef const void *const_mkldnn_op_desc_t;

/// The MKL-DNN release that this library stands in for.
typedef struct {
    int major;
    int minor;
    int patch;
    /// This library's own name and version.
    const char *hash;
} mkldnn_version_t;

/// Where a tensor's elements are. An axis that is split twice, as in `OIhw4i16o4i`, also needs the format's name.
typedef struct {
    mkldnn_dims_t block_dims;
    /// From block to block, and within a block.
    mkldnn_strides_t strides[2];
    /// The dimensions with their padding.
    mkldnn_dims_t padding_dims;
    /// The position of the first element.
    mkldnn_dims_t offset_padding_to_data;
    /// Elements from the start of the buffer to position zero.
    ptrdiff_t offset_padding;
} mkldnn_blocking_desc_t;

/// Transformed weights, which no primitive of this library takes.
typedef struct {
    mkldnn_wino_memory_format_t wino_format;
    int r;
    int alpha;
    int ic;
    int oc;
    int ic_block;
    int oc_block;
    int ic2_block;
    int oc2_block;
    float adj_scale;
    size_t size;
} mkldnn_wino_desc_t;

/// Packed weights, which no primitive of this library takes.
typedef struct {
    mkldnn_rnn_packed_memory_format_t format;
    int n_parts;
    int n;
    int parts[MKLDNN_RNN_MAX_N_PARTS];
    size_t part_pack_size[MKLDNN_RNN_MAX_N_PARTS];
    size_t offset_compensation;
    size_t size;
} mkldnn_rnn_packed_desc_t;

/// The details of a format.
typedef union {
    mkldnn_blocking_desc_t blocking;
    mkldnn_wino_desc_t wino_desc;
    mkldnn_rnn_packed_desc_t rnn_packed_desc;
} mkldnn_layout_desc_t;

/// A tensor's shape, type and layout. Entries past `ndims` are never read.
typedef struct {
    mkldnn_primitive_kind_t primitive_kind;
    int ndims;
    mkldnn_dims_t dims;
    mkldnn_data_type_t data_type;
    mkldnn_memory_format_t format;
    mkldnn_layout_desc_t layout_desc;
} mkldnn_memory_desc_t;

/// A memory, or an output of another primitive.
typedef struct {
    const_mkldnn_primitive_t primitive;
    size_t output_index;
} mkldnn_primitive_at_t;

/// A convolution in any direction.
typedef struct {
    mkldnn_primitive_kind_t primitive_kind;
    mkldnn_prop_kind_t prop_kind;
    mkldnn_alg_kind_t alg_kind;
    mkldnn_memory_desc_t src_desc;
    mkldnn_memory_desc_t diff_src_desc;
    mkldnn_memory_desc_t weights_desc;
    mkldnn_memory_desc_t diff_weights_desc;
    mkldnn_memory_desc_t bias_desc;
    mkldnn_memory_desc_t diff_bias_desc;
    mkldnn_memory_desc_t dst_desc;
    mkldnn_memory_desc_t diff_dst_desc;
    mkldnn_dims_t strides;
    /// Pixels skipped between taps.
    mkldnn_dims_t dilates;
    /// Before and after the image.
    mkldnn_dims_t padding[2];
    mkldnn_padding_kind_t padding_kind;
    mkldnn_data_type_t accum_data_type;
} mkldnn_convolution_desc_t;

/// A transposed convolution in any direction.
typedef mkldnn_convolution_desc_t mkldnn_deconvolution_desc_t;

/// The transposition of an axis that is read as a matrix.
typedef struct {
    mkldnn_primitive_kind_t primitive_kind;
    mkldnn_prop_kind_t prop_kind;
    mkldnn_memory_desc_t data_desc;
    int axis;
    int group_size;
} mkldnn_shuffle_desc_t;

/// A function of each element.
typedef struct {
    mkldnn_primitive_kind_t primitive_kind;
    mkldnn_prop_kind_t prop_kind;
    mkldnn_alg_kind_t alg_kind;
    mkldnn_memory_desc_t data_desc;
    mkldnn_memory_desc_t diff_data_desc;
    float alpha;
    float beta;
} mkldnn_eltwise_desc_t;

/// Softmax along one axis.
typedef struct {
    mkldnn_primitive_kind_t primitive_kind;
    mkldnn_prop_kind_t prop_kind;
    mkldnn_memory_desc_t data_desc;
    mkldnn_memory_desc_t diff_desc;
    int softmax_axis;
} mkldnn_softmax_desc_t;

/// Max or average pooling.
typedef struct {
    mkldnn_primitive_kind_t primitive_kind;
    mkldnn_prop_kind_t prop_kind;
    mkldnn_alg_kind_t alg_kind;
    mkldnn_memory_desc_t src_desc;
    mkldnn_memory_desc_t diff_src_desc;
    mkldnn_memory_desc_t dst_desc;
    mkldnn_memory_desc_t diff_dst_desc;
    mkldnn_dims_t strides;
    mkldnn_dims_t kernel;
    mkldnn_dims_t padding[2];
    mkldnn_padding_kind_t padding_kind;
    mkldnn_data_type_t accum_data_type;
} mkldnn_pooling_desc_t;

/// Local response normalisation.
typedef struct {
    mkldnn_primitive_kind_t primitive_kind;
    mkldnn_prop_kind_t prop_kind;
    mkldnn_alg_kind_t alg_kind;
    mkldnn_memory_desc_t data_desc;
    mkldnn_memory_desc_t diff_data_desc;
    int local_size;
    float lrn_alpha;
    float lrn_beta;
    float lrn_k;
} mkldnn_lrn_desc_t;

/// Batch normalisation.
typedef struct {
    mkldnn_primitive_kind_t primitive_kind;
    mkldnn_prop_kind_t prop_kind;
    mkldnn_memory_desc_t data_desc;
    mkldnn_memory_desc_t diff_data_desc;
    /// A row of scales and a row of shifts.
    mkldnn_memory_desc_t data_scaleshift_desc;
    mkldnn_memory_desc_t diff_data_scaleshift_desc;
    mkldnn_memory_desc_t mean_desc;
    mkldnn_memory_desc_t variance_desc;
    float batch_norm_epsilon;
    unsigned int flags;
} mkldnn_batch_normalization_desc_t;

/// A fully connected layer.
typedef struct {
    mkldnn_primitive_kind_t primitive_kind;
    mkldnn_prop_kind_t prop_kind;
    mkldnn_memory_desc_t src_desc;
    mkldnn_memory_desc_t diff_src_desc;
    mkldnn_memory_desc_t weights_desc;
    mkldnn_memory_desc_t diff_weights_desc;
    mkldnn_memory_desc_t bias_desc;
    mkldnn_memory_desc_t diff_bias_desc;
    mkldnn_memory_desc_t dst_desc;
    mkldnn_memory_desc_t diff_dst_desc;
    mkldnn_data_type_t accum_data_type;
} mkldnn_inner_product_desc_t;

/// One step of a recurrent layer.
typedef struct {
    mkldnn_alg_kind_t cell_kind;
    /// Of a vanilla cell.
    mkldnn_alg_kind_t activation_kind;
    unsigned int flags;
    /// The slope of a negative ReLU argument.
    float alpha;
    float clipping;
} mkldnn_rnn_cell_desc_t;

/// A stack of recurrent layers. An LSTM keeps both of its states in one tensor, the hidden one first.
typedef struct {
    mkldnn_primitive_kind_t primitive_kind;
    mkldnn_prop_kind_t prop_kind;
    mkldnn_rnn_cell_desc_t cell_desc;
    mkldnn_rnn_direction_t direction;
    mkldnn_memory_desc_t src_layer_desc;
    mkldnn_memory_desc_t src_iter_desc;
    mkldnn_memory_desc_t weights_layer_desc;
    mkldnn_memory_desc_t weights_iter_desc;
    mkldnn_memory_desc_t bias_desc;
    mkldnn_memory_desc_t dst_layer_desc;
    mkldnn_memory_desc_t dst_iter_desc;
    mkldnn_memory_desc_t diff_src_layer_desc;
    mkldnn_memory_desc_t diff_src_iter_desc;
    mkldnn_memory_desc_t diff_weights_layer_desc;
    mkldnn_memory_desc_t diff_weights_iter_desc;
    mkldnn_memory_desc_t diff_bias_desc;
    mkldnn_memory_desc_t diff_dst_layer_desc;
    mkldnn_memory_desc_t diff_dst_iter_desc;
} mkldnn_rnn_desc_t;

/// A scale and a shift, or a PReLU slope, for each channel.
typedef struct {
    mkldnn_primitive_kind_t primitive_kind;
    mkldnn_prop_kind_t prop_kind;
    mkldnn_alg_kind_t alg_kind;
    mkldnn_memory_desc_t src_desc;
    mkldnn_memory_desc_t dst_desc;
    mkldnn_memory_desc_t weights_desc;
    mkldnn_memory_desc_t bias_desc;
} mkldnn_depthwise_desc_t;

/// Floats to bits, by a threshold for each channel.
typedef struct {
    mkldnn_primitive_kind_t primitive_kind;
    mkldnn_prop_kind_t prop_kind;
    mkldnn_alg_kind_t alg_kind;
    mkldnn_memory_desc_t src_desc;
    mkldnn_memory_desc_t dst_desc;
    mkldnn_memory_desc_t weights_desc;
    mkldnn_memory_desc_t output_mask_desc;
} mkldnn_binarization_desc_t;

/// A convolution of bits.
typedef struct {
    mkldnn_primitive_kind_t primitive_kind;
    mkldnn_prop_kind_t prop_kind;
    mkldnn_alg_kind_t alg_kind;
    mkldnn_memory_desc_t src_desc;
    mkldnn_memory_desc_t weights_desc;
    mkldnn_memory_desc_t dst_desc;
    mkldnn_dims_t strides;
    mkldnn_dims_t dilates;
    mkldnn_dims_t padding[2];
    mkldnn_data_type_t accum_data_type;
    float pad_value;
} mkldnn_binary_convolution_desc_t;

/// A convolution whose taps are shifted.
typedef struct {
    mkldnn_primitive_kind_t primitive_kind;
    mkldnn_prop_kind_t prop_kind;
    mkldnn_alg_kind_t alg_kind;
    /// The image, the offsets and perhaps the mask, borrowed until a primitive descriptor is made.
    mkldnn_memory_desc_t *src_descs;
    int num_src;
    mkldnn_memory_desc_t weights_desc;
    mkldnn_memory_desc_t bias_desc;
    mkldnn_memory_desc_t dst_desc;
    mkldnn_dims_t strides;
    mkldnn_dims_t dilates;
    mkldnn_dims_t padding[2];
    mkldnn_padding_kind_t padding_kind;
    mkldnn_data_type_t accum_data_type;
    int deformable_group;
} mkldnn_deformable_convolution_desc_t;

/// Pooling of regions of interest.
typedef struct {
    mkldnn_primitive_kind_t primitive_kind;
    mkldnn_prop_kind_t prop_kind;
    /// The image and the regions, borrowed until a primitive descriptor is made.
    mkldnn_memory_desc_t *src_desc;
    mkldnn_memory_desc_t dst_desc;
    int pooled_h;
    int pooled_w;
    double spatial_scale;
    int num_src;
    mkldnn_alg_kind_t alg_kind;
} mkldnn_roi_pooling_desc_t;

#endif  /* MKLDNN_TYPES_H */
