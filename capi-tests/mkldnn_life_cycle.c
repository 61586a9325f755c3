// MKL-DNN's objects: streams, memories, views, iterators, and what each refuses.
#include <mkldnn.h>

#include "harness.h"

#define GIVES(status, call) REQUIRE((call) == mkldnn_##status)

static mkldnn_engine_t cpu;

static mkldnn_memory_desc_t image(int channels, mkldnn_data_type_t type, mkldnn_memory_format_t format) {
    mkldnn_memory_desc_t desc;
    GIVES(success, mkldnn_memory_desc_init(&desc, 4, (mkldnn_dims_t){1, channels, 1, 2}, type, format));
    return desc;
}

static const_mkldnn_primitive_desc_t plan_of(const_mkldnn_primitive_t primitive) {
    const_mkldnn_primitive_desc_t plan;
    GIVES(success, mkldnn_primitive_get_primitive_desc(primitive, &plan));
    return plan;
}

// Each primitive outlives the handle to its descriptor.
static mkldnn_primitive_t make(mkldnn_primitive_desc_t plan, const_mkldnn_primitive_t from,
                               const_mkldnn_primitive_t to) {
    mkldnn_primitive_t primitive;
    const mkldnn_primitive_at_t input = mkldnn_primitive_at(from, 0);
    GIVES(success, mkldnn_primitive_create(&primitive, plan, &input, &to));
    GIVES(success, mkldnn_primitive_desc_destroy(plan));
    return KEEP_FOR(mkldnn_primitive_destroy, primitive);
}

static mkldnn_primitive_t memory(mkldnn_memory_desc_t desc, void *buffer) {
    mkldnn_primitive_desc_t plan;
    GIVES(success, mkldnn_memory_primitive_desc_create(&plan, &desc, cpu));
    mkldnn_primitive_t primitive = make(plan, NULL, NULL);
    GIVES(success, mkldnn_memory_set_data_handle(primitive, buffer));
    return primitive;
}

static mkldnn_primitive_t add_one(const_mkldnn_primitive_t from, const_mkldnn_primitive_t to) {
    mkldnn_eltwise_desc_t desc;
    mkldnn_primitive_desc_t plan;
    const mkldnn_memory_desc_t data = image(1, mkldnn_f32, mkldnn_nchw);
    GIVES(success, mkldnn_eltwise_forward_desc_init(&desc, mkldnn_forward, mkldnn_eltwise_linear, &data, 1, 1));
    GIVES(success, mkldnn_primitive_desc_create(&plan, &desc, cpu, NULL));
    return make(plan, from, to);
}

static mkldnn_status_t run_once(mkldnn_primitive_t primitive, mkldnn_primitive_t *failed) {
    mkldnn_stream_t queue;
    GIVES(success, mkldnn_stream_create(&queue, mkldnn_eager));
    const mkldnn_status_t status = mkldnn_stream_submit(queue, 1, &primitive, failed);
    GIVES(success, mkldnn_stream_destroy(queue));
    return status;
}

static void streams_run_when_their_kind_says(mkldnn_stream_kind_t kind) {
    float values[2] = {0, 10};
    mkldnn_stream_t queue;
    mkldnn_primitive_t data = memory(image(1, mkldnn_f32, mkldnn_nchw), values), steps[2] = {add_one(data, data)};
    steps[1] = add_one(steps[0], data);
    GIVES(success, mkldnn_stream_create(&queue, kind));
    GIVES(success, mkldnn_stream_submit(queue, 2, steps, NULL));
    REQUIRE(values[0] == (kind == mkldnn_lazy ? 0 : 2));
    GIVES(invalid_arguments, mkldnn_stream_rerun(queue, NULL));
    GIVES(success, mkldnn_stream_wait(queue, 1, NULL));
    REQUIRE(values[0] == 2);
    if (kind != mkldnn_eager_nostore) GIVES(invalid_arguments, mkldnn_stream_submit(queue, 2, steps, NULL));

    // The stream keeps what it needs.
    destroy_kept();
    GIVES(success, mkldnn_stream_rerun(queue, NULL));
    GIVES(success, mkldnn_stream_wait(queue, 1, NULL));
    REQUIRE(values[1] == (kind == mkldnn_eager_nostore ? 12 : 14));
    GIVES(success, mkldnn_stream_destroy(queue));
}

static void handles_are_read_at_execution(void) {
    float first[2] = {1, 2}, second[2] = {5, 6}, result[2] = {0, 0};
    const mkldnn_memory_desc_t desc = image(1, mkldnn_f32, mkldnn_nchw);
    mkldnn_primitive_t from = memory(desc, NULL), to = memory(desc, result), step = add_one(from, to), failed = NULL;
    GIVES(invalid_arguments, run_once(step, &failed));
    REQUIRE(failed == step && result[0] == 0);
    GIVES(success, mkldnn_memory_set_data_handle(from, first));
    GIVES(success, mkldnn_memory_set_data_handle(from, second));
    GIVES(success, run_once(step, NULL));
    REQUIRE(result[0] == 6 && result[1] == 7);

    mkldnn_primitive_at_t input;
    const_mkldnn_primitive_t output;
    GIVES(success, mkldnn_primitive_get_input_at(step, 0, &input));
    GIVES(success, mkldnn_primitive_get_output(step, 0, &output));
    REQUIRE(input.primitive == from && output == to);
    GIVES(invalid_arguments, mkldnn_primitive_get_output(step, 1, &output));
    GIVES(invalid_arguments, mkldnn_memory_set_data_handle(step, first));
}

static void only_one_call_clears_padding(void) {
    float values[16];
    for (int i = 0; i < 16; i++) values[i] = 1;
    mkldnn_primitive_t padded = memory(image(3, mkldnn_f32, mkldnn_nChw8c), NULL);
    GIVES(success, mkldnn_memory_set_data_handle_no_pads_proc(padded, values));
    for (int i = 0; i < 16; i++) REQUIRE(values[i] == 1);
    GIVES(success, mkldnn_memory_set_data_handle(padded, values));
    for (int i = 0; i < 16; i++) REQUIRE(values[i] == (i % 8 < 3));
}

static void a_view_shares_its_memory(void) {
    float values[6] = {0, 1, 2, 3, 4, 5}, part[2];
    mkldnn_primitive_desc_t plan;
    mkldnn_primitive_t whole = memory(image(3, mkldnn_f32, mkldnn_nhwc), values);
    mkldnn_primitive_t to = memory(image(1, mkldnn_f32, mkldnn_nchw), part);
    const mkldnn_dims_t dims = {1, 1, 1, 2};
    GIVES(invalid_arguments, mkldnn_view_primitive_desc_create(&plan, plan_of(whole), dims, (mkldnn_dims_t){0, 3}));
    GIVES(success, mkldnn_view_primitive_desc_create(&plan, plan_of(whole), dims, (mkldnn_dims_t){0, 2}));
    mkldnn_primitive_t view = make(plan, whole, NULL);
    GIVES(success, mkldnn_reorder_primitive_desc_create(&plan, plan_of(view), plan_of(to)));
    GIVES(success, run_once(make(plan, view, to), NULL));
    REQUIRE(part[0] == 2 && part[1] == 5);
}

static void a_descriptor_can_be_filled_by_hand(void) {
    float values[4] = {0, 1, 2, 3}, result[4];
    mkldnn_memory_desc_t desc;
    memset(&desc, 0x7f, sizeof desc);
    desc.ndims = 4, desc.data_type = mkldnn_f32, desc.format = mkldnn_blocked;
    mkldnn_blocking_desc_t *blocking = &desc.layout_desc.blocking;
    blocking->offset_padding = 0;
    for (int axis = 0; axis < 4; axis++) {
        desc.dims[axis] = blocking->padding_dims[axis] = 1 + axis % 2;
        blocking->strides[0][axis] = axis == 1 ? 1 : 2;
        blocking->strides[1][axis] = blocking->block_dims[axis] = 1;
        blocking->offset_padding_to_data[axis] = 0;
    }
    mkldnn_primitive_desc_t plan;
    mkldnn_primitive_t from = memory(desc, values), to = memory(image(2, mkldnn_f32, mkldnn_nchw), result);
    GIVES(success, mkldnn_reorder_primitive_desc_create(&plan, plan_of(from), plan_of(to)));
    GIVES(success, run_once(make(plan, from, to), NULL));
    REQUIRE(result[1] == 2 && result[2] == 1);
}

static mkldnn_status_t convolution(mkldnn_convolution_desc_t *desc, mkldnn_data_type_t type, int outputs, int stride) {
    const mkldnn_memory_desc_t source = image(21, type, mkldnn_any), destination = image(outputs, type, mkldnn_any);
    mkldnn_memory_desc_t weights;
    GIVES(success, mkldnn_memory_desc_init(&weights, 4, (mkldnn_dims_t){7, 21, 1, 1}, type, mkldnn_any));
    return mkldnn_convolution_forward_desc_init(desc, mkldnn_forward, mkldnn_convolution_auto, &source, &weights, NULL,
                                                &destination, (mkldnn_dims_t){1, stride}, (mkldnn_dims_t){0}, NULL,
                                                mkldnn_padding_zero);
}

static void the_iterator_reaches_formats_without_padding(void) {
    mkldnn_convolution_desc_t desc;
    mkldnn_primitive_desc_iterator_t iterator;
    size_t sizes[3] = {0};
    GIVES(success, convolution(&desc, mkldnn_f32, 7, 1));
    GIVES(success, mkldnn_primitive_desc_iterator_create(&iterator, &desc, cpu, NULL));
    do {
        mkldnn_primitive_desc_t plan = mkldnn_primitive_desc_iterator_fetch(iterator);
        const mkldnn_query_t roles[3] = {mkldnn_query_src_pd, mkldnn_query_weights_pd, mkldnn_query_dst_pd};
        for (int i = 0; i < 3; i++) {
            const_mkldnn_primitive_desc_t found = mkldnn_primitive_desc_query_pd(plan, roles[i], 0);
            REQUIRE(mkldnn_primitive_desc_query_memory_d(found)->format > mkldnn_blocked);
            sizes[i] = mkldnn_memory_primitive_desc_get_size(found) / sizeof(float);
        }
        REQUIRE(mkldnn_primitive_desc_query_s32(plan, mkldnn_query_num_of_inputs_s32, 0) == 2);
        REQUIRE(!mkldnn_primitive_desc_query_pd(plan, mkldnn_query_weights_pd, 1));
        GIVES(success, mkldnn_primitive_desc_destroy(plan));
    } while (mkldnn_primitive_desc_iterator_next(iterator) == mkldnn_success);
    REQUIRE(sizes[0] == 21 * 2 && sizes[1] == 7 * 21 && sizes[2] == 7 * 2);
    REQUIRE(!mkldnn_primitive_desc_iterator_fetch(iterator));
    GIVES(success, mkldnn_primitive_desc_iterator_destroy(iterator));
}

static void bad_requests_are_refused(void) {
    mkldnn_convolution_desc_t desc;
    mkldnn_memory_desc_t data = image(1, mkldnn_f32, mkldnn_any);
    mkldnn_primitive_desc_t plan;
    mkldnn_stream_t queue;
    mkldnn_post_ops_t post_ops;
    GIVES(invalid_arguments, mkldnn_stream_create(&queue, mkldnn_any_stream));
    GIVES(invalid_arguments, mkldnn_memory_primitive_desc_create(&plan, &data, cpu));
    GIVES(invalid_arguments, mkldnn_memory_desc_init(&data, 13, data.dims, mkldnn_f32, mkldnn_any));
    GIVES(invalid_arguments, mkldnn_memory_desc_init(&data, 3, data.dims, mkldnn_f32, mkldnn_nchw));
    GIVES(invalid_arguments, mkldnn_memory_desc_init(&data, 1, (mkldnn_dims_t){-1}, mkldnn_f32, mkldnn_x));
    GIVES(invalid_arguments, mkldnn_primitive_desc_create(&plan, NULL, cpu, NULL));
    GIVES(invalid_arguments, mkldnn_primitive_desc_create(&plan, &data, cpu, NULL));
    GIVES(invalid_arguments, convolution(&desc, mkldnn_f32, 8, 1));
    GIVES(invalid_arguments, convolution(&desc, mkldnn_f32, 7, 0));
    GIVES(invalid_arguments, convolution(&desc, mkldnn_f32, 7, 2));
    GIVES(success, convolution(&desc, mkldnn_s16, 7, 1));
    GIVES(unimplemented, mkldnn_primitive_desc_create(&plan, &desc, cpu, NULL));
    GIVES(success, mkldnn_post_ops_create(&post_ops));
    for (int i = 0; i < 4; i++) GIVES(success, mkldnn_post_ops_append_sum(post_ops, 1));
    GIVES(out_of_memory, mkldnn_post_ops_append_sum(post_ops, 1));
    GIVES(success, mkldnn_post_ops_destroy(post_ops));
}

static void run_tests(void) {
    GIVES(success, mkldnn_engine_create(&cpu, mkldnn_cpu, 0));
    REQUIRE(mkldnn_version()->minor == 21);
    REQUIRE(mkldnn_get_cache_size(2, 1) > mkldnn_get_cache_size(1, 1) && mkldnn_get_cache_size(4, 1) == 0);
    streams_run_when_their_kind_says(mkldnn_eager);
    streams_run_when_their_kind_says(mkldnn_lazy);
    streams_run_when_their_kind_says(mkldnn_eager_nostore);
    handles_are_read_at_execution();
    only_one_call_clears_padding();
    a_view_shares_its_memory();
    a_descriptor_can_be_filled_by_hand();
    the_iterator_reaches_formats_without_padding();
    bad_requests_are_refused();
    destroy_kept();
    GIVES(success, mkldnn_engine_destroy(cpu));
}
