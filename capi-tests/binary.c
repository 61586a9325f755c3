// A subtraction whose second operand has one value for each channel.
#include "harness.h"

static void run_tests(void) {
    const Tensor left = TENSOR(dnnl_nchw, 2, 5, 3, 7), right = TENSOR(dnnl_nchw, 1, 5, 1, 1), dst = tensor(left.desc);
    dnnl_primitive_desc_t descriptor;
    OK(dnnl_binary_primitive_desc_create(&descriptor, engine, dnnl_binary_sub, left.desc, right.desc, dst.desc, NULL));
    KEEP(primitive_desc, descriptor);
    OK(RUN(descriptor, {DNNL_ARG_SRC_0, left.memory}, {DNNL_ARG_SRC_1, right.memory}, {DNNL_ARG_DST, dst.memory}));
    for (int i = 0; i < 2 * 5 * 21; i++) REQUIRE(dst.values[i] == left.values[i] - right.values[i / 21 % 5]);
}
