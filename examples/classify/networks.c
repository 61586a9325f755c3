#include "networks.h"

#include <stddef.h>

static dnnl_memory_t dense(Graph *graph, dnnl_memory_t x, dnnl_dim_t channels, dnnl_dim_t kernel, dnnl_dim_t stride,
                           Activation activation) {
    return graph_convolution(graph, x, (Convolution){channels, kernel, stride, .activation = activation});
}

static dnnl_memory_t residual_block(Graph *graph, dnnl_memory_t x, dnnl_dim_t width, int stride, bool bottleneck) {
    const dnnl_dim_t channels = bottleneck ? 4 * width : width;
    dnnl_memory_t shortcut = shape_of(x)[1] == channels ? x : dense(graph, x, channels, 1, stride, LINEAR);
    if (bottleneck) x = dense(graph, x, width, 1, 1, RELU);
    x = dense(graph, x, width, 3, stride, RELU);
    const Convolution last = {channels, bottleneck ? 1 : 3, 1, .activation = RELU, .residual = shortcut};
    return graph_convolution(graph, x, last);
}

static dnnl_memory_t resnet(Graph *graph, dnnl_memory_t x, const int blocks[4], bool bottleneck) {
    x = graph_pooling(graph, dense(graph, x, 64, 7, 2, RELU), dnnl_pooling_max, 3, 2, 1);
    for (int stage = 0; stage < 4; stage++)
        for (int block = 0; block < blocks[stage]; block++)
            x = residual_block(graph, x, 64 << stage, stage > 0 && block == 0 ? 2 : 1, bottleneck);
    return x;
}

dnnl_memory_t resnet18(Graph *graph, dnnl_memory_t images) { return resnet(graph, images, (int[]){2, 2, 2, 2}, false); }

dnnl_memory_t resnet50(Graph *graph, dnnl_memory_t images) { return resnet(graph, images, (int[]){3, 4, 6, 3}, true); }

static dnnl_memory_t inverted_block(Graph *graph, dnnl_memory_t x, int expansion, dnnl_dim_t channels, int stride) {
    const dnnl_dim_t inputs = shape_of(x)[1], wide = expansion * inputs;
    dnnl_memory_t shortcut = stride == 1 && inputs == channels ? x : NULL;
    // Fusing pays where the wide image would outgrow a core's cache. oneDNN cannot do it for planar images.
    const bool fuses = expansion > 1 && shape_of(x)[2] >= 56 && graph->layout != dnnl_nchw;
    const Convolution expanding = {wide, 1, 1, .activation = RELU6, .fused_stride = fuses ? stride : 0};
    if (expansion > 1) x = graph_convolution(graph, x, expanding);
    if (!fuses) x = graph_convolution(graph, x, (Convolution){wide, 3, stride, .depthwise = true, .activation = RELU6});
    return graph_convolution(graph, x, (Convolution){channels, 1, 1, .activation = LINEAR, .residual = shortcut});
}

dnnl_memory_t mobilenet_v2(Graph *graph, dnnl_memory_t images) {
    static const struct {
        int expansion, channels, blocks, stride;
    } stages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                  {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
    dnnl_memory_t x = dense(graph, images, 32, 3, 2, RELU6);
    for (size_t i = 0; i < sizeof stages / sizeof *stages; i++)
        for (int block = 0; block < stages[i].blocks; block++)
            x = inverted_block(graph, x, stages[i].expansion, stages[i].channels, block == 0 ? stages[i].stride : 1);
    return dense(graph, x, 1280, 1, 1, RELU6);
}
