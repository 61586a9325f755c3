// Preloaded into Bochs, to save a machine without a window and to restore it quickly.
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

extern void *simulator __asm__("SIM");
bool save_state(void *self, const char *directory) __asm__("_ZN13bx_real_sim_c10save_stateEPKc");

// Bochs saves only from a button. Its debugger first prompts at init.c's breakpoint: save there.
char *readline(const char *prompt) {
    (void)prompt;
    _exit(!save_state(simulator, "state"));
}

// A restore copies the saved memory, 2 GB and mostly holes, to a temporary file and loads the used
// blocks from that. It is given nothing to copy, and the saved memory itself as that file.
FILE *tmpfile64(void) {
    FILE *saved = fopen("saved.ram", "rb");
    return saved ? saved : fopen("memory.swap", "w+b");
}
