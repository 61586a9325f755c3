// With the address space used up, calls return a status, and they work again once memory is back.
#include <sys/resource.h>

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
    REQUIRE(refusals > 0 && setrlimit(RLIMIT_AS, &ample) == 0);
    for (int round = 0; round < ROUNDS; round++) OK(run_layer(&layers[round]));
}
