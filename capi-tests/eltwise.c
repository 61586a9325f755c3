// Swish on a length that leaves a partial vector.
#include "harness.h"

static void run_tests(void) {
    const Tensor src = TENSOR(dnnl_ab, 3, 37), dst = TENSOR(dnnl_ab, 3, 37);
    dnnl_primitive_desc_t descriptor;
    OK(dnnl_eltwise_forward_primitive_desc_create(&descriptor, engine, dnnl_forward_inference, dnnl_eltwise_swish,
                                                  src.desc, dst.desc, 0.5f, 0, NULL));
    KEEP(primitive_desc, descriptor);
    OK(RUN(descriptor, {DNNL_ARG_SRC, src.memory}, {DNNL_ARG_DST, dst.memory}));
    for (int i = 0; i < 3 * 37; i++) NEAR(dst.values[i], src.values[i] / (1 + exp(-0.5 * src.values[i])));
}
