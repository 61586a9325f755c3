#include "graph.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <dnnl_debug.h>

#define CHECK(call) check(call, #call)

static const float BIAS_BOUND = 0.05f;

static void check(dnnl_status_t status, const char *call) {
    if (status == dnnl_success) return;
    fprintf(stderr, "%s: %s\n", call, dnnl_status2str(status));
    exit(1);
}

static const_dnnl_memory_desc_t descriptor_of(const_dnnl_memory_t memory) {
    const_dnnl_memory_desc_t descriptor;
    CHECK(dnnl_memory_get_memory_desc(memory, &descriptor));
    return descriptor;
}

static const dnnl_dim_t *dimensions(const_dnnl_memory_desc_t descriptor) {
    const dnnl_dims_t *dims;
    CHECK(dnnl_memory_desc_query(descriptor, dnnl_query_dims, &dims));
    return *dims;
}

const dnnl_dim_t *shape_of(const_dnnl_memory_t memory) { return dimensions(descriptor_of(memory)); }

float *values_of(const_dnnl_memory_t memory) {
    void *values;
    CHECK(dnnl_memory_get_data_handle(memory, &values));
    return values;
}

static dnnl_memory_desc_t describe(int rank, const dnnl_dims_t dims, dnnl_format_tag_t tag) {
    dnnl_memory_desc_t descriptor;
    CHECK(dnnl_memory_desc_create_with_tag(&descriptor, rank, dims, dnnl_f32, tag));
    return descriptor;
}

static dnnl_memory_t allocate(Graph *graph, const_dnnl_memory_desc_t descriptor) {
    CHECK(graph->memory_count < MAX_MEMORIES ? dnnl_success : dnnl_out_of_memory);
    dnnl_memory_t *memory = &graph->memories[graph->memory_count++];
    CHECK(dnnl_memory_create(memory, descriptor, graph->engine, DNNL_MEMORY_ALLOCATE));
    return *memory;
}

// Takes over `descriptor`. The step's arguments are its source, its destination and then its weights.
static Step make_step(Kind kind, dnnl_primitive_desc_t descriptor, dnnl_memory_t source, dnnl_memory_t destination) {
    Step step = {kind, NULL, 2, {{DNNL_ARG_SRC, source}, {DNNL_ARG_DST, destination}}};
    CHECK(dnnl_primitive_create(&step.primitive, descriptor));
    CHECK(dnnl_primitive_desc_destroy(descriptor));
    return step;
}

static dnnl_memory_t append(Graph *graph, Step step) {
    CHECK(graph->step_count < MAX_STEPS ? dnnl_success : dnnl_out_of_memory);
    graph->steps[graph->step_count++] = step;
    return step.arguments[1].memory;
}

static void execute(const Graph *graph, const Step *step) {
    CHECK(dnnl_primitive_execute(step->primitive, graph->stream, step->argument_count, step->arguments));
    CHECK(dnnl_stream_wait(graph->stream));
}

static Step reorder(Graph *graph, dnnl_memory_t source, dnnl_memory_t destination) {
    dnnl_primitive_desc_t descriptor;
    CHECK(dnnl_reorder_primitive_desc_create(&descriptor, descriptor_of(source), graph->engine,
                                             descriptor_of(destination), graph->engine, NULL));
    return make_step(REORDER, descriptor, source, destination);
}

// An activation in the layout that `layer` wants for `query`, reordered on every run if it differs.
static dnnl_memory_t in_layout(Graph *graph, dnnl_memory_t memory, const_dnnl_primitive_desc_t layer,
                               dnnl_query_t query) {
    const_dnnl_memory_desc_t wanted = dnnl_primitive_desc_query_md(layer, query, 0);
    if (dnnl_memory_desc_equal(descriptor_of(memory), wanted)) return memory;
    return append(graph, reorder(graph, memory, allocate(graph, wanted)));
}

static dnnl_memory_t destination_of(Graph *graph, const_dnnl_primitive_desc_t layer) {
    return allocate(graph, dnnl_primitive_desc_query_md(layer, dnnl_query_dst_md, 0));
}

// Uniform values in (-bound, bound), the same whichever layout `descriptor` has.
static dnnl_memory_t generate(Graph *graph, const_dnnl_memory_desc_t descriptor, float bound) {
    int rank;
    CHECK(dnnl_memory_desc_query(descriptor, dnnl_query_ndims_s32, &rank));
    const dnnl_format_tag_t row_major[] = {dnnl_a, dnnl_ab, dnnl_abc, dnnl_abcd, dnnl_abcde};
    dnnl_memory_desc_t plain_descriptor = describe(rank, dimensions(descriptor), row_major[rank - 1]);
    dnnl_memory_t plain, packed = allocate(graph, descriptor);
    CHECK(dnnl_memory_create(&plain, plain_descriptor, graph->engine, DNNL_MEMORY_ALLOCATE));
    float *values = values_of(plain);
    for (size_t i = 0, count = dnnl_memory_desc_get_size(plain_descriptor) / sizeof(float); i < count; i++) {
        graph->random = graph->random * 1664525 + 1013904223;
        values[i] = bound * ((float)(graph->random >> 8) / (1 << 23) - 1);
    }
    const Step packing = reorder(graph, plain, packed);
    execute(graph, &packing);
    CHECK(dnnl_primitive_destroy(packing.primitive));
    CHECK(dnnl_memory_destroy(plain));
    CHECK(dnnl_memory_desc_destroy(plain_descriptor));
    return packed;
}

static dnnl_exec_arg_t parameter(Graph *graph, const_dnnl_primitive_desc_t layer, int role, float bound) {
    const_dnnl_memory_desc_t descriptor = dnnl_primitive_desc_query_md(layer, dnnl_query_exec_arg_md, role);
    return (dnnl_exec_arg_t){role, generate(graph, descriptor, bound)};
}

// Appends a layer with weights and a bias. Each weight has the given variance.
static dnnl_memory_t append_weighted(Graph *graph, Kind kind, dnnl_primitive_desc_t layer, dnnl_memory_t source,
                                     dnnl_memory_t destination, float variance) {
    source = in_layout(graph, source, layer, dnnl_query_src_md);
    dnnl_exec_arg_t parameters[4];
    int count = 0;
    parameters[count++] = parameter(graph, layer, DNNL_ARG_WEIGHTS, sqrtf(3 * variance));
    parameters[count++] = parameter(graph, layer, DNNL_ARG_BIAS, BIAS_BOUND);
    if (kind == FUSED) {
        parameters[count++] = parameter(graph, layer, DNNL_ARG_ATTR_POST_OP_DW | DNNL_ARG_WEIGHTS, sqrtf(3 * 2.0f / 9));
        parameters[count++] = parameter(graph, layer, DNNL_ARG_ATTR_POST_OP_DW | DNNL_ARG_BIAS, BIAS_BOUND);
    }
    Step step = make_step(kind, layer, source, destination);
    for (int i = 0; i < count; i++) step.arguments[step.argument_count++] = parameters[i];
    return append(graph, step);
}

static void append_activation(dnnl_post_ops_t operations, Activation activation) {
    if (activation == RELU) CHECK(dnnl_post_ops_append_eltwise(operations, dnnl_eltwise_relu, 0, 0));
    if (activation == RELU6) CHECK(dnnl_post_ops_append_eltwise(operations, dnnl_eltwise_clip, 0, 6));
}

static dnnl_primitive_attr_t fused_operations(Convolution layer) {
    dnnl_post_ops_t operations;
    CHECK(dnnl_post_ops_create(&operations));
    if (layer.residual) CHECK(dnnl_post_ops_append_sum(operations, 1, 0, dnnl_data_type_undef));
    append_activation(operations, layer.activation);
    if (layer.fused_stride) {
        CHECK(dnnl_post_ops_append_dw(operations, dnnl_f32, dnnl_f32, dnnl_f32, 3, layer.fused_stride, 1));
        append_activation(operations, layer.activation);
    }
    dnnl_primitive_attr_t attributes;
    CHECK(dnnl_primitive_attr_create(&attributes));
    CHECK(dnnl_primitive_attr_set_post_ops(attributes, operations));
    CHECK(dnnl_post_ops_destroy(operations));
    return attributes;
}

static void destroy_descriptors(int count, dnnl_memory_desc_t descriptors[]) {
    for (int i = 0; i < count; i++) CHECK(dnnl_memory_desc_destroy(descriptors[i]));
}

Graph *graph_create(dnnl_alg_kind_t algorithm, dnnl_format_tag_t layout) {
    Graph *graph = calloc(1, sizeof *graph);
    CHECK(graph ? dnnl_success : dnnl_out_of_memory);
    graph->algorithm = algorithm;
    graph->layout = layout;
    CHECK(dnnl_engine_create(&graph->engine, dnnl_cpu, 0));
    CHECK(dnnl_stream_create(&graph->stream, graph->engine, dnnl_stream_default_flags));
    return graph;
}

void graph_destroy(Graph *graph) {
    for (int i = 0; i < graph->step_count; i++) CHECK(dnnl_primitive_destroy(graph->steps[i].primitive));
    for (int i = 0; i < graph->memory_count; i++) CHECK(dnnl_memory_destroy(graph->memories[i]));
    CHECK(dnnl_stream_destroy(graph->stream));
    CHECK(dnnl_engine_destroy(graph->engine));
    free(graph);
}

dnnl_memory_t graph_images(Graph *graph, dnnl_dim_t batch, dnnl_dim_t side) {
    dnnl_memory_desc_t descriptor = describe(4, (dnnl_dims_t){batch, 3, side, side}, dnnl_nchw);
    dnnl_memory_t images = generate(graph, descriptor, sqrtf(3));
    destroy_descriptors(1, &descriptor);
    return images;
}

dnnl_memory_t graph_convolution(Graph *graph, dnnl_memory_t source, Convolution layer) {
    const dnnl_dim_t *in = shape_of(source), kernel = layer.kernel, side = (in[2] - 1) / layer.stride + 1;
    const dnnl_dims_t strides = {layer.stride, layer.stride}, padding = {kernel / 2, kernel / 2};
    // Padding an image's three channels to a whole block would only add work.
    const bool image = in[1] == 3 && graph->layout == dnnl_nChw8c;
    dnnl_memory_desc_t tensors[] = {
        describe(4, in, image ? dnnl_nchw : graph->layout),
        layer.depthwise ? describe(5, (dnnl_dims_t){in[1], 1, 1, kernel, kernel}, dnnl_format_tag_any)
                        : describe(4, (dnnl_dims_t){layer.channels, in[1], kernel, kernel}, dnnl_format_tag_any),
        describe(1, (dnnl_dims_t){layer.channels}, dnnl_a),
        describe(4, (dnnl_dims_t){in[0], layer.channels, side, side}, graph->layout),
    };
    dnnl_primitive_attr_t attributes = fused_operations(layer);
    dnnl_primitive_desc_t descriptor;
    CHECK(dnnl_convolution_forward_primitive_desc_create(&descriptor, graph->engine, dnnl_forward_inference,
                                                         graph->algorithm, tensors[0], tensors[1], tensors[2],
                                                         tensors[3], strides, NULL, padding, padding, attributes));
    CHECK(dnnl_primitive_attr_destroy(attributes));
    destroy_descriptors(4, tensors);

    dnnl_memory_t destination = layer.residual ? in_layout(graph, layer.residual, descriptor, dnnl_query_dst_md)
                                               : destination_of(graph, descriptor);
    // These gains keep activations near 1 at any depth: a ReLU halves the energy, and residuals add up.
    const float gain = layer.residual ? 0.25f : layer.activation == LINEAR ? 1 : 2;
    const dnnl_dim_t inputs = kernel * kernel * (layer.depthwise ? 1 : in[1]);
    const Kind kind = layer.fused_stride ? FUSED : layer.depthwise ? DEPTHWISE : kernel == 1 ? POINTWISE : CONVOLUTION;
    return append_weighted(graph, kind, descriptor, source, destination, gain / inputs);
}

dnnl_memory_t graph_pooling(Graph *graph, dnnl_memory_t source, dnnl_alg_kind_t algorithm, dnnl_dim_t kernel,
                            dnnl_dim_t stride, dnnl_dim_t padding) {
    const dnnl_dim_t *in = shape_of(source), side = (in[2] + 2 * padding - kernel) / stride + 1;
    const dnnl_dims_t strides = {stride, stride}, window = {kernel, kernel}, border = {padding, padding}, dense = {0};
    dnnl_memory_desc_t pooled = describe(4, (dnnl_dims_t){in[0], in[1], side, side}, dnnl_format_tag_any);
    dnnl_primitive_desc_t descriptor;
    CHECK(dnnl_pooling_forward_primitive_desc_create(&descriptor, graph->engine, dnnl_forward_inference, algorithm,
                                                     descriptor_of(source), pooled, strides, window, dense, border,
                                                     border, NULL));
    destroy_descriptors(1, &pooled);
    return append(graph, make_step(POOLING, descriptor, source, destination_of(graph, descriptor)));
}

dnnl_memory_t graph_inner_product(Graph *graph, dnnl_memory_t source, dnnl_dim_t outputs) {
    const dnnl_dim_t *in = shape_of(source);
    dnnl_memory_desc_t tensors[] = {
        describe(4, in, dnnl_format_tag_any),
        describe(4, (dnnl_dims_t){outputs, in[1], in[2], in[3]}, dnnl_format_tag_any),
        describe(1, (dnnl_dims_t){outputs}, dnnl_a),
        describe(2, (dnnl_dims_t){in[0], outputs}, dnnl_nc),
    };
    dnnl_primitive_desc_t descriptor;
    CHECK(dnnl_inner_product_forward_primitive_desc_create(&descriptor, graph->engine, dnnl_forward_inference,
                                                           tensors[0], tensors[1], tensors[2], tensors[3], NULL));
    destroy_descriptors(4, tensors);
    const float variance = 1.0f / (in[1] * in[2] * in[3]);
    return append_weighted(graph, INNER_PRODUCT, descriptor, source, destination_of(graph, descriptor), variance);
}

dnnl_memory_t graph_softmax(Graph *graph, dnnl_memory_t source) {
    dnnl_primitive_desc_t descriptor;
    CHECK(dnnl_softmax_forward_primitive_desc_create(&descriptor, graph->engine, dnnl_forward_inference,
                                                     dnnl_softmax_accurate, descriptor_of(source),
                                                     descriptor_of(source), 1, NULL));
    return append(graph, make_step(SOFTMAX, descriptor, source, destination_of(graph, descriptor)));
}

static size_t size_of(const_dnnl_memory_t memory) { return dnnl_memory_desc_get_size(descriptor_of(memory)); }

// Whether a step from `first` to just before `end` reads or writes the buffer of `memory`.
static bool is_used(const Step *first, const Step *end, const_dnnl_memory_t memory) {
    for (const Step *step = first; step < end; step++)
        for (int i = 0; i < 2; i++)
            if (values_of(step->arguments[i].memory) == values_of(memory)) return true;
    return false;
}

void graph_share_buffers(Graph *graph) {
    const Step *const end = graph->steps + graph->step_count;
    for (const Step *step = graph->steps; step < end; step++) {
        dnnl_memory_t result = step->arguments[1].memory, smallest = NULL;
        if (is_used(graph->steps, step, result)) continue;
        for (const Step *earlier = graph->steps; earlier < step; earlier++) {
            dnnl_memory_t other = earlier->arguments[1].memory;
            if (size_of(other) < size_of(result) || is_used(step, end, other)) continue;
            if (!smallest || size_of(other) <= size_of(smallest)) smallest = other;
        }
        if (smallest) CHECK(dnnl_memory_set_data_handle(result, values_of(smallest)));
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

void graph_run(const Graph *graph, double seconds[KIND_COUNT]) {
    for (const Step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
        const double start = now();
        execute(graph, step);
        seconds[step->kind] += now() - start;
    }
}
