// What the library promises the process that it lives in.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "layer.h"

static void *on_small_stack(void *layer) {
    for (int round = 0; round < 20; round++) OK(run_layer(layer));
    return NULL;
}

static void threads_with_small_stacks_share_a_primitive(void) {
    enum { THREADS = 4 };
    pthread_t threads[THREADS];
    Layer layers[THREADS];
    pthread_attr_t small;
    REQUIRE(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 128 << 10) == 0);
    for (int i = 0; i < THREADS; i++) layers[i] = new_layer(24);
    for (int i = 0; i < THREADS; i++) REQUIRE(pthread_create(&threads[i], &small, on_small_stack, &layers[i]) == 0);
    for (int i = 0; i < THREADS; i++) REQUIRE(pthread_join(threads[i], NULL) == 0);
}

static void no_page_is_writable_and_executable(void) {
    char line[1024];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) REQUIRE(!strstr(line, " rwx"));
    fclose(maps);
}

static void a_forked_child_computes_and_exits(void) {
    const Layer layer = new_layer(30);
    OK(run_layer(&layer));
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        exit(run_layer(&layer));
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void changing_shapes_take_bounded_memory(void) {
    const long before = process_status("VmRSS:");
    for (int shape = 0; shape < 5000; shape++) {
        dnnl_primitive_desc_t layer;
        dnnl_primitive_t primitive;
        OK(describe_layer(&layer, 8 + shape / 100, 8 + shape % 100));
        OK(dnnl_primitive_create(&primitive, layer));
        OK(dnnl_primitive_destroy(primitive));
        OK(dnnl_primitive_desc_destroy(layer));
    }
    const long grown = process_status("VmRSS:") - before;
    printf("5000 shapes took %ld KiB\n", grown);
    REQUIRE(grown <= 16 << 10);
}

static void run_tests(void) {
    setenv("OMP_NUM_THREADS", "3", 1);
    threads_with_small_stacks_share_a_primitive();
    a_forked_child_computes_and_exits();
    changing_shapes_take_bounded_memory();
    no_page_is_writable_and_executable();
}
