// A convolution that is large enough to be threaded, for tests of the process around it.
#ifndef LAYER_H
#define LAYER_H

#include "harness.h"

enum { CHANNELS = 32 };

// 3x3, padded, on an nhwc image.
static inline dnnl_status_t describe_layer(dnnl_primitive_desc_t *layer, dnnl_dim_t height, dnnl_dim_t width) {
    const dnnl_dims_t ones = {1, 1}, image_dims = {1, CHANNELS, height, width}, filter_dims = {CHANNELS, CHANNELS, 3, 3};
    dnnl_memory_desc_t image = NULL, filter = NULL;
    dnnl_status_t status = dnnl_memory_desc_create_with_tag(&image, 4, image_dims, dnnl_f32, dnnl_nhwc);
    if (!status) status = dnnl_memory_desc_create_with_tag(&filter, 4, filter_dims, dnnl_f32, dnnl_oihw);
    if (!status)
        status = dnnl_convolution_forward_primitive_desc_create(layer, engine, dnnl_forward_inference,
                                                                dnnl_convolution_direct, image, filter, NULL, image,
                                                                ones, NULL, ones, ones, NULL);
    dnnl_memory_desc_destroy(image);
    dnnl_memory_desc_destroy(filter);
    return status;
}

typedef struct {
    dnnl_dim_t side;
    Tensor source, weights, result;
} Layer;

static inline Layer new_layer(dnnl_dim_t side) {
    return (Layer){side, TENSOR(dnnl_nhwc, 1, CHANNELS, side, side), TENSOR(dnnl_oihw, CHANNELS, CHANNELS, 3, 3),
                   TENSOR(dnnl_nhwc, 1, CHANNELS, side, side)};
}

// Creates and runs the layer, and checks its last value if that succeeds.
static inline dnnl_status_t run_layer(const Layer *layer) {
    const dnnl_dim_t side = layer->side;
    const dnnl_exec_arg_t arguments[] = {{DNNL_ARG_SRC, layer->source.memory},
                                         {DNNL_ARG_WEIGHTS, layer->weights.memory},
                                         {DNNL_ARG_DST, layer->result.memory}};
    float *last = &layer->result.values[side * side * CHANNELS - 1], sum = 0;
    *last = NAN;
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_primitive_t primitive = NULL;
    dnnl_status_t status = describe_layer(&descriptor, side, side);
    if (!status) status = dnnl_primitive_create(&primitive, descriptor);
    if (!status) status = dnnl_primitive_execute(primitive, stream, 3, arguments);
    OK(dnnl_primitive_destroy(primitive));
    OK(dnnl_primitive_desc_destroy(descriptor));
    for (int channel = 0; channel < CHANNELS; channel++)
        for (int y = 0; y < 2; y++)
            for (int x = 0; x < 2; x++)
                sum += layer->source.values[((side - 2 + y) * side + side - 2 + x) * CHANNELS + channel] *
                       layer->weights.values[((CHANNELS - 1) * CHANNELS + channel) * 9 + y * 3 + x];
    REQUIRE(status || *last == sum);
    return status;
}

// A number from /proc/self/status, such as "VmRSS:" in KiB.
static inline long process_status(const char *key) {
    char line[256];
    long value = -1;
    FILE *file = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, file))
        if (!strncmp(line, key, strlen(key))) value = atol(line + strlen(key));
    fclose(file);
    return value;
}

#endif
