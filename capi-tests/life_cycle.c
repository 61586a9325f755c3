// Who owns what: objects keep their own copies of whatever they were made from.
#include "harness.h"

static void engine_and_stream(void) {
    dnnl_engine_kind_t kind;
    dnnl_engine_t owner;
    REQUIRE(dnnl_engine_get_count(dnnl_cpu) == 1);
    OK(dnnl_stream_get_engine(stream, &owner));
    OK(dnnl_engine_get_kind(owner, &kind));
    REQUIRE(owner == engine && kind == dnnl_cpu);
}

static void memory_outlives_its_descriptor_and_borrows_its_buffer(void) {
    float first[6] = {0}, second[6] = {7};
    dnnl_memory_desc_t desc;
    OK(dnnl_memory_desc_clone(&desc, DESCRIBE(dnnl_ab, 2, 3)));
    dnnl_memory_t memory;
    OK(dnnl_memory_create(&memory, desc, engine, first));
    OK(dnnl_memory_desc_destroy(desc));
    const_dnnl_memory_desc_t kept;
    void *handle;
    OK(dnnl_memory_get_memory_desc(memory, &kept));
    REQUIRE(dnnl_memory_desc_get_size(kept) == sizeof first);
    OK(dnnl_memory_get_data_handle(memory, &handle));
    REQUIRE(handle == first);
    OK(dnnl_memory_set_data_handle(memory, second));
    OK(dnnl_memory_map_data(memory, &handle));
    REQUIRE(handle == second);
    OK(dnnl_memory_unmap_data(memory, handle));
    OK(dnnl_memory_destroy(memory));
    REQUIRE(second[0] == 7);
}

static void attributes_copy_their_post_ops(void) {
    dnnl_post_ops_t operations;
    dnnl_primitive_attr_t attributes, copy;
    OK(dnnl_post_ops_create(&operations));
    OK(dnnl_post_ops_append_eltwise(operations, dnnl_eltwise_clip, -1, 6));
    OK(dnnl_primitive_attr_create(&attributes));
    OK(dnnl_primitive_attr_set_post_ops(attributes, operations));
    OK(dnnl_post_ops_destroy(operations));
    OK(dnnl_primitive_attr_clone(&copy, attributes));
    OK(dnnl_primitive_attr_destroy(attributes));
    const_dnnl_post_ops_t kept;
    dnnl_alg_kind_t algorithm;
    float alpha, beta;
    OK(dnnl_primitive_attr_get_post_ops(copy, &kept));
    OK(dnnl_post_ops_get_params_eltwise(kept, 0, &algorithm, &alpha, &beta));
    REQUIRE(dnnl_post_ops_len(kept) == 1 && algorithm == dnnl_eltwise_clip && alpha == -1 && beta == 6);
    OK(dnnl_primitive_attr_destroy(copy));
}

static void primitive_outlives_its_descriptor(void) {
    const Tensor src = TENSOR(dnnl_a, 9), dst = TENSOR(dnnl_a, 9);
    dnnl_primitive_desc_t descriptor, copy;
    dnnl_primitive_t primitive;
    OK(dnnl_eltwise_forward_primitive_desc_create(&descriptor, engine, dnnl_forward_inference, dnnl_eltwise_square,
                                                  src.desc, dst.desc, 0, 0, NULL));
    OK(dnnl_primitive_desc_clone(&copy, descriptor));
    OK(dnnl_primitive_desc_destroy(descriptor));
    OK(dnnl_primitive_create(&primitive, copy));
    OK(dnnl_primitive_desc_destroy(copy));
    const dnnl_exec_arg_t arguments[] = {{DNNL_ARG_SRC, src.memory}, {DNNL_ARG_DST, dst.memory}};
    OK(dnnl_primitive_execute(primitive, stream, 2, arguments));
    for (int i = 0; i < 9; i++) REQUIRE(dst.values[i] == src.values[i] * src.values[i]);
    OK(dnnl_primitive_destroy(primitive));
}

static void run_tests(void) {
    engine_and_stream();
    memory_outlives_its_descriptor_and_borrows_its_buffer();
    attributes_copy_their_post_ops();
    primitive_outlives_its_descriptor();
}
