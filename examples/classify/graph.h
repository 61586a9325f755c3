// A network as a list of oneDNN primitives, with generated weights.
#ifndef GRAPH_H
#define GRAPH_H

#include <stdbool.h>
#include <stdint.h>

#include <dnnl.h>

typedef enum { CONVOLUTION, POINTWISE, DEPTHWISE, FUSED, POOLING, INNER_PRODUCT, SOFTMAX, REORDER, KIND_COUNT } Kind;
typedef enum { LINEAR, RELU, RELU6 } Activation;

typedef struct {
    Kind kind;
    dnnl_primitive_t primitive;
    int argument_count;
    dnnl_exec_arg_t arguments[6];
} Step;

enum { MAX_STEPS = 256, MAX_MEMORIES = 1024 };

typedef struct {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_alg_kind_t algorithm;
    dnnl_format_tag_t layout; // asked of every convolution's source and destination
    uint32_t random;
    int step_count, memory_count;
    Step steps[MAX_STEPS];
    dnnl_memory_t memories[MAX_MEMORIES];
} Graph;

typedef struct {
    dnnl_dim_t channels, kernel, stride;
    bool depthwise;
    Activation activation;
    dnnl_memory_t residual;  // if given, added before the activation and overwritten by the result
    dnnl_dim_t fused_stride; // if not 0, of a 3x3 depthwise layer that follows as a post-op, with the same activation
} Convolution;

Graph *graph_create(dnnl_alg_kind_t algorithm, dnnl_format_tag_t layout);
void graph_destroy(Graph *graph);

// Each of these appends a layer and returns its output, which the graph owns.
dnnl_memory_t graph_images(Graph *graph, dnnl_dim_t batch, dnnl_dim_t side);
dnnl_memory_t graph_convolution(Graph *graph, dnnl_memory_t source, Convolution layer);
dnnl_memory_t graph_pooling(Graph *graph, dnnl_memory_t source, dnnl_alg_kind_t algorithm, dnnl_dim_t kernel,
                            dnnl_dim_t stride, dnnl_dim_t padding);
dnnl_memory_t graph_inner_product(Graph *graph, dnnl_memory_t source, dnnl_dim_t outputs);
dnnl_memory_t graph_softmax(Graph *graph, dnnl_memory_t source);

// Lets each layer write where an activation lies that is no longer needed, which keeps the network in the caches.
void graph_share_buffers(Graph *graph);

// Runs every step once, adding its time to its kind's.
void graph_run(const Graph *graph, double seconds[KIND_COUNT]);

const dnnl_dim_t *shape_of(const_dnnl_memory_t memory);
float *values_of(const_dnnl_memory_t memory);

#endif
