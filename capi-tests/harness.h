// Shared by the C tests. Each is a program that defines `run_tests` and stops at its first failure.
#ifndef HARNESS_H
#define HARNESS_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <dnnl.h>

#define REQUIRE(condition)                                                                                             \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), exit(1)))
#define OK(call) REQUIRE((call) == dnnl_success)
#define INVALID(call) REQUIRE((call) == dnnl_invalid_arguments)
#define NEAR(got, expected) REQUIRE(fabs((double)(got) - (expected)) <= 1e-5 * (1 + fabs((double)(expected))))
#define COUNT(type, ...) (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type))

// An f32 descriptor, or a tensor of small whole numbers: TENSOR(dnnl_nchw, 1, 3, 8, 8).
#define DESCRIBE(tag, ...) describe(tag, COUNT(dnnl_dim_t, __VA_ARGS__), (dnnl_dims_t){__VA_ARGS__})
#define TENSOR(tag, ...) tensor(DESCRIBE(tag, __VA_ARGS__))

// Executes a primitive descriptor and gives the status: RUN(descriptor, {DNNL_ARG_SRC, x.memory}, ...).
#define RUN(descriptor, ...) run(descriptor, COUNT(dnnl_exec_arg_t, __VA_ARGS__), (dnnl_exec_arg_t[]){__VA_ARGS__})

// Destroys an object when the tests are done, so that a leak checker reports only the library's own faults.
#define KEEP(kind, object) KEEP_FOR(dnnl_##kind##_destroy, object)
#define KEEP_FOR(destroy, object) keep((Destroy)(void (*)(void))destroy, object)

typedef dnnl_status_t (*Destroy)(void *);
typedef struct Kept {
    Destroy destroy;
    void *object;
    struct Kept *next;
} Kept;

static Kept *all_kept;

static inline void *keep(Destroy destroy, void *object) {
    Kept *kept = malloc(sizeof *kept);
    REQUIRE(kept);
    *kept = (Kept){destroy, object, all_kept};
    all_kept = kept;
    return object;
}

// Destroys what has been kept so far, the latest first.
static inline void destroy_kept(void) {
    for (Kept *kept; (kept = all_kept); free(kept)) {
        all_kept = kept->next;
        OK(kept->destroy(kept->object));
    }
}

static dnnl_engine_t engine;
static dnnl_stream_t stream;

// Tensors and their descriptors last as long as the program.
typedef struct {
    const_dnnl_memory_desc_t desc;
    dnnl_memory_t memory;
    float *values;
} Tensor;

static inline dnnl_memory_desc_t describe(dnnl_format_tag_t tag, int rank, const dnnl_dims_t dims) {
    dnnl_memory_desc_t desc;
    OK(dnnl_memory_desc_create_with_tag(&desc, rank, dims, dnnl_f32, tag));
    return KEEP(memory_desc, desc);
}

// Whole numbers from -4 to 4 make sums of products exact in any order.
static inline Tensor tensor(const_dnnl_memory_desc_t desc) {
    static unsigned random = 1;
    Tensor result = {.desc = desc};
    void *handle;
    OK(dnnl_memory_create(&result.memory, desc, engine, DNNL_MEMORY_ALLOCATE));
    OK(dnnl_memory_get_data_handle(KEEP(memory, result.memory), &handle));
    result.values = handle;
    for (size_t i = 0; i < dnnl_memory_desc_get_size(desc) / sizeof(float); i++) {
        random = random * 1664525 + 1013904223;
        result.values[i] = (float)((random >> 16) % 9) - 4;
    }
    return result;
}

static inline dnnl_status_t run(const_dnnl_primitive_desc_t descriptor, int count, const dnnl_exec_arg_t *arguments) {
    dnnl_primitive_t primitive;
    OK(dnnl_primitive_create(&primitive, descriptor));
    const dnnl_status_t status = dnnl_primitive_execute(primitive, stream, count, arguments);
    OK(dnnl_stream_wait(stream));
    OK(dnnl_primitive_destroy(primitive));
    return status;
}

static void run_tests(void);

int main(void) {
    OK(dnnl_engine_create(&engine, dnnl_cpu, 0));
    OK(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
    run_tests();
    destroy_kept();
    // The cache would hide a primitive descriptor with a reference too many.
    OK(dnnl_set_primitive_cache_capacity(0));
    OK(dnnl_stream_destroy(stream));
    OK(dnnl_engine_destroy(engine));
    return 0;
}

#endif
