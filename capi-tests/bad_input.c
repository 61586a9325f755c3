// Bad input gets an error status and leaves the outputs alone.
#include "harness.h"

static void descriptors(void) {
    const dnnl_dims_t dims = {2, 3};
    dnnl_memory_desc_t desc = NULL;
    INVALID(dnnl_memory_desc_create_with_tag(NULL, 2, dims, dnnl_f32, dnnl_ab));
    INVALID(dnnl_memory_desc_create_with_tag(&desc, 2, dims, dnnl_f32, dnnl_abc));
    INVALID(dnnl_memory_desc_create_with_tag(&desc, 2, dims, dnnl_f32, (dnnl_format_tag_t)99999));
    INVALID(dnnl_memory_desc_create_with_tag(&desc, 2, dims, (dnnl_data_type_t)999, dnnl_ab));
    INVALID(dnnl_memory_desc_create_with_tag(&desc, 2, (dnnl_dims_t){2, -3}, dnnl_f32, dnnl_ab));
    INVALID(dnnl_memory_desc_reshape(&desc, DESCRIBE(dnnl_ab, 2, 3), 1, (dnnl_dims_t){7}));
    INVALID(dnnl_memory_desc_create_with_tag(&desc, 2, (dnnl_dims_t){1LL << 40, 1LL << 40}, dnnl_f32, dnnl_ab));
    REQUIRE(desc == NULL);
    dnnl_memory_t memory;
    INVALID(dnnl_memory_create(&memory, DESCRIBE(dnnl_format_tag_any, 2, 3), engine, DNNL_MEMORY_ALLOCATE));
}

static void primitives(void) {
    const Tensor a = TENSOR(dnnl_ab, 2, 3), b = TENSOR(dnnl_ab, 3, 4), c = TENSOR(dnnl_ab, 2, 4);
    dnnl_primitive_desc_t descriptor = NULL;
    INVALID(dnnl_matmul_primitive_desc_create(&descriptor, engine, a.desc, a.desc, NULL, c.desc, NULL));
    INVALID(dnnl_matmul_primitive_desc_create(&descriptor, engine, NULL, b.desc, NULL, c.desc, NULL));
    INVALID(dnnl_eltwise_forward_primitive_desc_create(&descriptor, engine, dnnl_forward_inference, dnnl_pooling_max,
                                                       a.desc, a.desc, 0, 0, NULL));
    INVALID(dnnl_softmax_forward_primitive_desc_create(&descriptor, engine, dnnl_forward_inference,
                                                       dnnl_softmax_accurate, a.desc, a.desc, 2, NULL));
    REQUIRE(descriptor == NULL);
    INVALID(dnnl_primitive_execute(NULL, stream, 0, NULL));

    float before[2 * 4];
    memcpy(before, c.values, sizeof before);
    OK(dnnl_matmul_primitive_desc_create(&descriptor, engine, a.desc, b.desc, NULL, c.desc, NULL));
    KEEP(primitive_desc, descriptor);
    INVALID(RUN(descriptor, {DNNL_ARG_SRC, a.memory}, {DNNL_ARG_DST, c.memory}));
    REQUIRE(memcmp(before, c.values, sizeof before) == 0);
}

// The destination is written as its own descriptor says. A source in another layout is refused.
static void other_layouts(void) {
    const Tensor rows = TENSOR(dnnl_ab, 2, 3), columns = TENSOR(dnnl_ba, 2, 3);
    dnnl_primitive_desc_t descriptor;
    OK(dnnl_eltwise_forward_primitive_desc_create(&descriptor, engine, dnnl_forward_inference, dnnl_eltwise_linear,
                                                  rows.desc, rows.desc, 2, 1, NULL));
    KEEP(primitive_desc, descriptor);
    INVALID(RUN(descriptor, {DNNL_ARG_SRC, columns.memory}, {DNNL_ARG_DST, rows.memory}));
    INVALID(RUN(descriptor, {DNNL_ARG_DST, columns.memory}));
    OK(RUN(descriptor, {DNNL_ARG_SRC, rows.memory}, {DNNL_ARG_DST, columns.memory}));
    for (int i = 0; i < 2 * 3; i++) {
        NEAR(columns.values[i % 3 * 2 + i / 3], 2 * rows.values[i] + 1);
    }
}

static void run_tests(void) {
    descriptors();
    primitives();
    other_layouts();
}
