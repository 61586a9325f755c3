// Maximum and both averages over padded 3x3 windows, channels last.
#include "harness.h"

enum { CHANNELS = 11, SIDE = 7, OUT_SIDE = 4 };

static void pool(dnnl_alg_kind_t algorithm) {
    const Tensor src = TENSOR(dnnl_nhwc, 1, CHANNELS, SIDE, SIDE),
                 dst = TENSOR(dnnl_nhwc, 1, CHANNELS, OUT_SIDE, OUT_SIDE);
    const dnnl_dims_t strides = {2, 2}, kernel = {3, 3}, dilation = {0, 0}, padding = {1, 1};
    dnnl_primitive_desc_t descriptor;
    OK(dnnl_pooling_forward_primitive_desc_create(&descriptor, engine, dnnl_forward_inference, algorithm, src.desc,
                                                  dst.desc, strides, kernel, dilation, padding, padding, NULL));
    KEEP(primitive_desc, descriptor);
    OK(RUN(descriptor, {DNNL_ARG_SRC, src.memory}, {DNNL_ARG_DST, dst.memory}));
    for (int pixel = 0; pixel < OUT_SIDE * OUT_SIDE; pixel++)
        for (int channel = 0; channel < CHANNELS; channel++) {
            double largest = -INFINITY, sum = 0, inside = 0;
            for (int tap = 0; tap < 9; tap++) {
                const int y = pixel / OUT_SIDE * 2 + tap / 3 - 1, x = pixel % OUT_SIDE * 2 + tap % 3 - 1;
                if (y < 0 || y >= SIDE || x < 0 || x >= SIDE) continue;
                const float value = src.values[(y * SIDE + x) * CHANNELS + channel];
                largest = fmax(largest, value), sum += value, inside++;
            }
            const double mean = sum / (algorithm == dnnl_pooling_avg_include_padding ? 9 : inside);
            NEAR(dst.values[pixel * CHANNELS + channel], algorithm == dnnl_pooling_max ? largest : mean);
        }
}

static void run_tests(void) {
    pool(dnnl_pooling_max);
    pool(dnnl_pooling_avg_include_padding);
    pool(dnnl_pooling_avg_exclude_padding);
}
