// A reorder into blocks of channels, whose padding must become zero.
#include "harness.h"

enum { CHANNELS = 11, PIXELS = 3 * 5 };

static void run_tests(void) {
    const Tensor src = TENSOR(dnnl_nchw, 1, CHANNELS, 3, 5), dst = TENSOR(dnnl_nChw8c, 1, CHANNELS, 3, 5);
    dnnl_primitive_desc_t descriptor;
    OK(dnnl_reorder_primitive_desc_create(&descriptor, src.desc, engine, dst.desc, engine, NULL));
    KEEP(primitive_desc, descriptor);
    OK(RUN(descriptor, {DNNL_ARG_FROM, src.memory}, {DNNL_ARG_TO, dst.memory}));
    for (int channel = 0; channel < 16; channel++)
        for (int pixel = 0; pixel < PIXELS; pixel++) {
            const float expected = channel < CHANNELS ? src.values[channel * PIXELS + pixel] : 0;
            REQUIRE(dst.values[(channel / 8 * PIXELS + pixel) * 8 + channel % 8] == expected);
        }
}
