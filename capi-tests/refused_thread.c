// When the system refuses a thread, the others do its share.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#include "layer.h"

static int requests;

// Stands in for the C library's, and grants the first request alone.
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument) {
    __typeof__(pthread_create) *next = dlsym(RTLD_NEXT, "pthread_create");
    return requests++ ? EAGAIN : next(thread, attributes, start, argument);
}

static void run_tests(void) {
    enum { SIDE = 64, VALUES = SIDE * SIDE * CHANNELS };
    setenv("OMP_NUM_THREADS", "4", 1);
    const Layer layer = new_layer(SIDE);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < VALUES; i++) layer.result.values[i] = NAN;
        OK(run_layer(&layer));
        for (int i = 0; i < VALUES; i++) REQUIRE(!isnan(layer.result.values[i]));
    }
    REQUIRE(requests == 2);
}
