// An inner product with bias over a source that has spatial axes.
#include "harness.h"

enum { BATCH = 3, OUTPUTS = 17, DEPTH = 5 * 2 * 3 };

static void run_tests(void) {
    const Tensor src = TENSOR(dnnl_nchw, BATCH, 5, 2, 3), weights = TENSOR(dnnl_oihw, OUTPUTS, 5, 2, 3);
    const Tensor bias = TENSOR(dnnl_a, OUTPUTS), dst = TENSOR(dnnl_nc, BATCH, OUTPUTS);
    dnnl_primitive_desc_t descriptor;
    OK(dnnl_inner_product_forward_primitive_desc_create(&descriptor, engine, dnnl_forward_inference, src.desc,
                                                        weights.desc, bias.desc, dst.desc, NULL));
    KEEP(primitive_desc, descriptor);
    OK(RUN(descriptor, {DNNL_ARG_SRC, src.memory}, {DNNL_ARG_WEIGHTS, weights.memory}, {DNNL_ARG_BIAS, bias.memory},
           {DNNL_ARG_DST, dst.memory}));
    for (int row = 0; row < BATCH; row++)
        for (int output = 0; output < OUTPUTS; output++) {
            float sum = bias.values[output];
            for (int k = 0; k < DEPTH; k++) sum += src.values[row * DEPTH + k] * weights.values[output * DEPTH + k];
            REQUIRE(dst.values[row * OUTPUTS + output] == sum);
        }
}
