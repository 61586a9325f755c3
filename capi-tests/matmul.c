// A batched product with one transposed matrix of weights for the whole batch.
#include "harness.h"

enum { BATCH = 2, ROWS = 7, DEPTH = 13, COLUMNS = 19 };

static void run_tests(void) {
    const Tensor src = TENSOR(dnnl_abc, BATCH, ROWS, DEPTH), weights = TENSOR(dnnl_acb, 1, DEPTH, COLUMNS);
    const Tensor dst = TENSOR(dnnl_abc, BATCH, ROWS, COLUMNS);
    dnnl_primitive_desc_t descriptor;
    OK(dnnl_matmul_primitive_desc_create(&descriptor, engine, src.desc, weights.desc, NULL, dst.desc, NULL));
    KEEP(primitive_desc, descriptor);
    OK(RUN(descriptor, {DNNL_ARG_SRC, src.memory}, {DNNL_ARG_WEIGHTS, weights.memory}, {DNNL_ARG_DST, dst.memory}));
    for (int row = 0; row < BATCH * ROWS; row++)
        for (int column = 0; column < COLUMNS; column++) {
            float sum = 0;
            for (int k = 0; k < DEPTH; k++) sum += src.values[row * DEPTH + k] * weights.values[column * DEPTH + k];
            REQUIRE(dst.values[row * COLUMNS + column] == sum);
        }
}
