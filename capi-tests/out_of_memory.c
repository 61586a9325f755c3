// With the address space used up, calls return a status, and they work again once memory is back.
#include <pthread.h>
#include <sys/resource.h>

#include <mkldnn.h>

#include "layer.h"

// Takes all that malloc has, as a list with the largest blocks first.
static void **exhaust(void) {
    void **first = NULL, ***end = &first;
    for (size_t size = 4096; size >= sizeof(void *); size -= sizeof(void *))
        for (void **block; (block = malloc(size)); end = (void ***)block) {
            *block = NULL;
            *end = block;
        }
    return first;
}

static void **give_back(void **list, size_t blocks) {
    for (void **next; list && blocks--; list = next) {
        next = *list;
        free(list);
    }
    return list;
}

// A thread's first calls, which are the first to touch its storage.
static void *newcomer(void *layer) {
    void **held = exhaust();
    const dnnl_status_t status = run_layer(layer);
    REQUIRE(status == dnnl_success || status == dnnl_out_of_memory);
    give_back(held, SIZE_MAX);
    return NULL;
}

// The old API's objects, too, are refused before the reserve is used up.
static void legacy_objects_are_refused(void) {
    mkldnn_engine_t cpu;
    mkldnn_memory_desc_t desc;
    mkldnn_primitive_desc_t first = NULL, second;
    REQUIRE(!mkldnn_engine_create(&cpu, mkldnn_cpu, 0));
    REQUIRE(!mkldnn_memory_desc_init(&desc, 1, (mkldnn_dims_t){8}, mkldnn_f32, mkldnn_x));
    void **held = exhaust();
    mkldnn_memory_primitive_desc_create(&first, &desc, cpu);
    REQUIRE(mkldnn_memory_primitive_desc_create(&second, &desc, cpu) == mkldnn_out_of_memory);
    REQUIRE(!mkldnn_primitive_desc_destroy(first) && !mkldnn_engine_destroy(cpu));
    give_back(held, SIZE_MAX);
}

static void run_tests(void) {
    enum { ROUNDS = 24 };
    setenv("OMP_NUM_THREADS", "3", 1);
    Layer layers[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) layers[round] = new_layer(20 + round);
    struct rlimit ample;
    REQUIRE(getrlimit(RLIMIT_AS, &ample) == 0);
    const struct rlimit tight = {(process_status("VmSize:") << 10) + (24 << 20), ample.rlim_max};
    REQUIRE(setrlimit(RLIMIT_AS, &tight) == 0);

    int refusals = 0;
    for (int round = 0; round < ROUNDS; round++) {
        void **held = give_back(exhaust(), round * round * round / 4);
        for (int repeat = 0; repeat < 200; repeat++) {
            const dnnl_status_t status = run_layer(&layers[round]);
            REQUIRE(status == dnnl_success || status == dnnl_out_of_memory);
            refusals += status != dnnl_success;
            if (status == dnnl_success) break;
        }
        give_back(held, SIZE_MAX);
    }
    legacy_objects_are_refused();
    pthread_t thread;
    pthread_attr_t small;
    REQUIRE(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 512 << 10) == 0);
    REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){(process_status("VmSize:") << 10) + (1 << 20), ample.rlim_max}) == 0);
    REQUIRE(pthread_create(&thread, &small, newcomer, &layers[0]) == 0 && pthread_join(thread, NULL) == 0);
    REQUIRE(refusals > 0 && setrlimit(RLIMIT_AS, &ample) == 0);
    for (int round = 0; round < ROUNDS; round++) OK(run_layer(&layers[round]));
}
