/* Stands in for an OpenMP runtime of any size. Its members take turns, and an observer is called after each. */
#include <stddef.h>

static int size = 1, member = -1;
void (*observer)(int member);

void omp_set_num_threads(int threads) { size = threads; }
int omp_get_max_threads(void) { return size; }
int omp_get_num_threads(void) { return size; }
int omp_get_thread_num(void) { return member; }
int omp_in_parallel(void) { return member >= 0; }

void GOMP_parallel(void (*body)(void *), void *context, unsigned threads, unsigned flags) {
    (void)threads, (void)flags;
    for (member = 0; member < size; member++) {
        body(context);
        if (observer != NULL) observer(member);
    }
    member = -1;
}
