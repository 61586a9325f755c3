// A strided, padded convolution with bias, sum and ReLU, on the library's scratchpad and on the user's.
#include "harness.h"

enum { BATCH = 2, INPUTS = 5, OUTPUTS = 19, SIDE = 9, OUT_SIDE = 5, DST_COUNT = BATCH * OUTPUTS * OUT_SIDE * OUT_SIDE };

static float window_sum(const float *image, const float *filter, int row, int column) {
    float sum = 0;
    for (int channel = 0; channel < INPUTS; channel++)
        for (int tap = 0; tap < 9; tap++) {
            const int y = 2 * row + tap / 3 - 1, x = 2 * column + tap % 3 - 1;
            if (y >= 0 && y < SIDE && x >= 0 && x < SIDE)
                sum += image[(channel * SIDE + y) * SIDE + x] * filter[channel * 9 + tap];
        }
    return sum;
}

static void convolve(dnnl_scratchpad_mode_t mode) {
    const Tensor src = TENSOR(dnnl_nchw, BATCH, INPUTS, SIDE, SIDE), weights = TENSOR(dnnl_oihw, OUTPUTS, INPUTS, 3, 3);
    const Tensor bias = TENSOR(dnnl_a, OUTPUTS), dst = TENSOR(dnnl_nchw, BATCH, OUTPUTS, OUT_SIDE, OUT_SIDE);
    float expected[DST_COUNT];
    for (int i = 0; i < DST_COUNT; i++) {
        const int plane = i / (OUT_SIDE * OUT_SIDE), image = plane / OUTPUTS, output = plane % OUTPUTS;
        const float sum = window_sum(&src.values[image * INPUTS * SIDE * SIDE], &weights.values[output * INPUTS * 9],
                                     i / OUT_SIDE % OUT_SIDE, i % OUT_SIDE);
        expected[i] = fmaxf(0, sum + bias.values[output] + 2 * dst.values[i]);
    }

    dnnl_post_ops_t operations;
    dnnl_primitive_attr_t attributes;
    OK(dnnl_post_ops_create(&operations));
    OK(dnnl_post_ops_append_sum(operations, 2, 0, dnnl_data_type_undef));
    OK(dnnl_post_ops_append_eltwise(operations, dnnl_eltwise_relu, 0, 0));
    OK(dnnl_primitive_attr_create(&attributes));
    OK(dnnl_primitive_attr_set_post_ops(attributes, operations));
    OK(dnnl_primitive_attr_set_scratchpad_mode(attributes, mode));
    const dnnl_dims_t strides = {2, 2}, padding = {1, 1};
    dnnl_primitive_desc_t descriptor;
    OK(dnnl_convolution_forward_primitive_desc_create(&descriptor, engine, dnnl_forward_inference,
                                                      dnnl_convolution_direct, src.desc, weights.desc, bias.desc,
                                                      dst.desc, strides, NULL, padding, padding, attributes));

    // The user's scratchpad starts as NaNs, and the bytes after it must stay as they are.
    enum { MARGIN = 256 };
    const_dnnl_memory_desc_t scratch_desc = dnnl_primitive_desc_query_md(descriptor, dnnl_query_scratchpad_md, 0);
    const size_t size = dnnl_memory_desc_get_size(scratch_desc);
    REQUIRE(mode == dnnl_scratchpad_mode_user || size == 0);
    unsigned char *bytes = malloc(size + MARGIN);
    REQUIRE(bytes);
    memset(bytes, 0xff, size + MARGIN);
    dnnl_memory_t scratch;
    OK(dnnl_memory_create(&scratch, scratch_desc, engine, bytes));

    KEEP(primitive_desc, descriptor);
    OK(RUN(descriptor, {DNNL_ARG_SRC, src.memory}, {DNNL_ARG_WEIGHTS, weights.memory}, {DNNL_ARG_BIAS, bias.memory},
           {DNNL_ARG_DST, dst.memory}, {DNNL_ARG_SCRATCHPAD, scratch}));
    for (int i = 0; i < DST_COUNT; i++) REQUIRE(dst.values[i] == expected[i]);
    for (int i = 0; i < MARGIN; i++) REQUIRE(bytes[size + i] == 0xff);
    OK(dnnl_memory_destroy(scratch));
    OK(dnnl_primitive_attr_destroy(attributes));
    OK(dnnl_post_ops_destroy(operations));
    free(bytes);
}

static void run_tests(void) {
    convolve(dnnl_scratchpad_mode_library);
    convolve(dnnl_scratchpad_mode_user);
}
