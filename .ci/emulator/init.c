// The only process of the emulated machine (see ../emulate). It asks Bochs to save the machine, and
// after every restore reads a job from the disk, runs it and sends its output to the printer port.
// Both devices are driven by port I/O, so the kernel needs no modules and holds no stale disk state.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/io.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SECTOR = 512, DISK = 0x1f0, DISK_BUSY = 0x80, PRINTER = 0x378, POWER = 0x8900 };

static void print(const char *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        outb(bytes[i], PRINTER);
        outb(0x0d, PRINTER + 2); // strobe
        outb(0x0c, PRINTER + 2);
    }
}

// The output ends with a zero byte, "exit" and the status as one byte.
_Noreturn static void finish(int status) {
    print("\0exit", 5);
    print(&(char){(char)status}, 1);
    for (const char *letter = "Shutdown"; *letter; letter++) outb(*letter, POWER);
    for (;;) pause();
}

static void require(int condition, const char *what) {
    if (condition) return;
    char message[256];
    snprintf(message, sizeof message, "emulate: %.200s: %m\n", what);
    print(message, strlen(message));
    finish(125);
}

static void read_sectors(char *into, uint32_t first, uint32_t count) {
    for (uint32_t done = 0; done < count; done++) {
        if (done % 0x8000 == 0) {
            const uint32_t run = count - done < 0x8000 ? count - done : 0x8000, at = first + done;
            const uint8_t task[2][4] = {{run >> 8, at >> 24, 0, 0}, {run, at, at >> 8, at >> 16}};
            outb(0x40, DISK + 6);
            for (int i = 0; i < 8; i++) outb(task[i / 4][i % 4], DISK + 2 + i % 4);
            outb(0x24, DISK + 7); // READ SECTORS EXT
        }
        while (inb(DISK + 7) & DISK_BUSY) continue;
        insl(DISK, into + (size_t)done * SECTOR, SECTOR / 4);
    }
}

static void make_parents(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        mkdir(path, 0777);
        *slash = '/';
    }
}

// The disk holds its size in sectors, then records: a kind, a 64-bit size, a string, `size` bytes.
static char **unpack_job(void) {
    uint32_t header[SECTOR / 4];
    read_sectors((char *)header, 0, 1);
    char *record = malloc((size_t)header[0] * SECTOR), *job = record;
    char **arguments = calloc(4096, sizeof *arguments);
    require(record && arguments, "reading the job");
    read_sectors(record, 1, header[0]);
    for (size_t count = 0; *record;) {
        uint64_t size;
        memcpy(&size, record + 1, sizeof size);
        char *text = record + 1 + sizeof size, *data = text + strlen(text) + 1;
        if (*record == 'A' && count < 4095) arguments[count++] = strdup(text);
        if (*record == 'E') putenv(strdup(text));
        if (*record == 'D' || *record == 'F') make_parents(text);
        if (*record == 'D') require(chdir(text) == 0, text);
        if (*record == 'F') {
            const int file = creat(text, 0777);
            require(file >= 0 && write(file, data, size) == (ssize_t)size, text);
            close(file);
        }
        record = data + size;
    }
    free(job);
    return arguments;
}

int main(void) {
    if (iopl(3) != 0) return 1;
    outb(0x0c, PRINTER + 2);
    outb(0x02, 0x3f6); // the disk raises no interrupts
    const char *mounts[][2] = {{"proc", "/proc"}, {"sysfs", "/sys"}, {"devtmpfs", "/dev"}};
    for (int i = 0; i < 3; i++) {
        mkdir(mounts[i][1], 0755);
        require(mount(mounts[i][0], mounts[i][1], mounts[i][0], 0, NULL) == 0, mounts[i][1]);
    }
    mkdir("/tmp", 0777);
    sleep(1); // lets the kernel's deferred start-up work finish before the state is saved
    __asm__ volatile("xchg %%bx, %%bx" ::: "memory"); // Bochs's breakpoint

    char **arguments = unpack_job();
    int ends[2];
    require(pipe2(ends, O_CLOEXEC) == 0, "pipe");
    const pid_t child = fork();
    require(child >= 0, "fork");
    if (child == 0) {
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), 0);
        dup2(ends[1], 1);
        dup2(ends[1], 2);
        execv(arguments[0], arguments);
        perror(arguments[0]);
        _exit(126);
    }
    close(ends[1]);
    char bytes[4096];
    for (ssize_t count; (count = read(ends[0], bytes, sizeof bytes)) > 0;) print(bytes, count);
    int status;
    require(waitpid(child, &status, 0) == child, "wait");
    if (WIFEXITED(status)) finish(WEXITSTATUS(status));
    print(bytes, snprintf(bytes, sizeof bytes, "emulate: %s\n", strsignal(WTERMSIG(status))));
    finish(128 + WTERMSIG(status));
}
