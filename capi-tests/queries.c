// What memory descriptors and primitive descriptors say about themselves.
#include "harness.h"

static int answers(const_dnnl_memory_desc_t desc, dnnl_query_t query, int count, const dnnl_dims_t expected) {
    const dnnl_dims_t *got;
    OK(dnnl_memory_desc_query(desc, query, &got));
    return memcmp(*got, expected, count * sizeof(dnnl_dim_t)) == 0;
}

static void blocked_layout(void) {
    dnnl_memory_desc_t desc = DESCRIBE(dnnl_nChw8c, 2, 11, 3, 5);
    int blocks;
    OK(dnnl_memory_desc_query(desc, dnnl_query_inner_nblks_s32, &blocks));
    REQUIRE(blocks == 1);
    REQUIRE(answers(desc, dnnl_query_dims, 4, (dnnl_dims_t){2, 11, 3, 5}));
    REQUIRE(answers(desc, dnnl_query_padded_dims, 4, (dnnl_dims_t){2, 16, 3, 5}));
    REQUIRE(answers(desc, dnnl_query_strides, 4, (dnnl_dims_t){240, 120, 40, 8}));
    REQUIRE(answers(desc, dnnl_query_inner_blks, 1, (dnnl_dims_t){8}));
    REQUIRE(answers(desc, dnnl_query_inner_idxs, 1, (dnnl_dims_t){1}));
    REQUIRE(dnnl_memory_desc_get_size(desc) == 480 * sizeof(float));
}

static void derived_descriptors(void) {
    dnnl_memory_desc_t matrix = DESCRIBE(dnnl_ab, 4, 6), derived;
    OK(dnnl_memory_desc_create_with_strides(&derived, 2, (dnnl_dims_t){4, 6}, dnnl_f32, (dnnl_dims_t){6, 1}));
    REQUIRE(dnnl_memory_desc_equal(KEEP(memory_desc, derived), matrix));
    REQUIRE(!dnnl_memory_desc_equal(derived, DESCRIBE(dnnl_ba, 4, 6)));
    OK(dnnl_memory_desc_permute_axes(&derived, matrix, (int[]){1, 0}));
    REQUIRE(dnnl_memory_desc_equal(KEEP(memory_desc, derived), DESCRIBE(dnnl_ba, 6, 4)));
    OK(dnnl_memory_desc_reshape(&derived, matrix, 3, (dnnl_dims_t){4, 2, 3}));
    REQUIRE(dnnl_memory_desc_equal(KEEP(memory_desc, derived), DESCRIBE(dnnl_abc, 4, 2, 3)));
    OK(dnnl_memory_desc_create_submemory(&derived, matrix, (dnnl_dims_t){2, 3}, (dnnl_dims_t){1, 2}));
    dnnl_dim_t offset;
    OK(dnnl_memory_desc_query(KEEP(memory_desc, derived), dnnl_query_submemory_offset_s64, &offset));
    REQUIRE(offset == 8 && answers(derived, dnnl_query_strides, 2, (dnnl_dims_t){6, 1}));
}

static void primitive_descriptor(void) {
    const dnnl_format_tag_t any = dnnl_format_tag_any;
    const dnnl_dims_t strides = {2, 1}, padding = {1, 1};
    dnnl_primitive_desc_t descriptor;
    OK(dnnl_convolution_forward_primitive_desc_create(
        &descriptor, engine, dnnl_forward_inference, dnnl_convolution_direct, DESCRIBE(any, 1, 16, 8, 8),
        DESCRIBE(any, 32, 16, 3, 3), NULL, DESCRIBE(any, 1, 32, 4, 8), strides, NULL, padding, padding, NULL));
    KEEP(primitive_desc, descriptor);
    dnnl_primitive_kind_t kind;
    const dnnl_dims_t *given;
    OK(dnnl_primitive_desc_query(descriptor, dnnl_query_primitive_kind, 0, &kind));
    OK(dnnl_primitive_desc_query(descriptor, dnnl_query_strides, 0, &given));
    REQUIRE(kind == dnnl_convolution && (*given)[0] == 2 && (*given)[1] == 1);
    REQUIRE(dnnl_primitive_desc_query_s32(descriptor, dnnl_query_num_of_inputs_s32, 0) == 2);
    const_dnnl_memory_desc_t dst = dnnl_primitive_desc_query_md(descriptor, dnnl_query_dst_md, 0);
    dnnl_format_kind_t format;
    OK(dnnl_memory_desc_query(dst, dnnl_query_format_kind, &format));
    REQUIRE(format == dnnl_blocked && answers(dst, dnnl_query_dims, 4, (dnnl_dims_t){1, 32, 4, 8}));
    REQUIRE(
        dnnl_memory_desc_equal(dst, dnnl_primitive_desc_query_md(descriptor, dnnl_query_exec_arg_md, DNNL_ARG_DST)));
    REQUIRE(dnnl_memory_desc_get_size(dnnl_primitive_desc_query_md(descriptor, dnnl_query_weights_md, 1)) == 0);
}

static void run_tests(void) {
    blocked_layout();
    derived_descriptors();
    primitive_descriptor();
}
