// Softmax along rows whose values are too large to exponentiate as they are.
#include "harness.h"

enum { ROWS = 3, LENGTH = 21, OFFSET = 500 };

static void run_tests(void) {
    const Tensor src = TENSOR(dnnl_ab, ROWS, LENGTH), dst = tensor(src.desc);
    for (int i = 0; i < ROWS * LENGTH; i++) src.values[i] += OFFSET;
    dnnl_primitive_desc_t descriptor;
    OK(dnnl_softmax_forward_primitive_desc_create(&descriptor, engine, dnnl_forward_inference, dnnl_softmax_accurate,
                                                  src.desc, dst.desc, 1, NULL));
    KEEP(primitive_desc, descriptor);
    OK(RUN(descriptor, {DNNL_ARG_SRC, src.memory}, {DNNL_ARG_DST, dst.memory}));
    for (int row = 0; row < ROWS; row++) {
        const float *in = &src.values[row * LENGTH], *out = &dst.values[row * LENGTH];
        double sum = 0;
        for (int i = 0; i < LENGTH; i++) sum += exp(in[i] - OFFSET);
        for (int i = 0; i < LENGTH; i++) NEAR(out[i] * sum / exp(in[i] - OFFSET), 1);
    }
}
