#include "faults.h"

#include <dirent.h>
#include <fcntl.h>
#include <jansson.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/support.h"

enum { SAMPLED_JSON_FAULTS = 12 };

static struct {
    fault_kind kind;
    size_t at;
    bool persistent;
    atomic_size_t calls;
} plan = {.kind = FAULT_KINDS};

void faults_arm(fault_kind kind, size_t at, bool persistent) {
    plan.kind = kind;
    plan.at = at;
    plan.persistent = persistent;
    plan.calls = 0;
}

size_t faults_disarm(void) {
    plan.kind = FAULT_KINDS;
    return plan.calls;
}

static bool strikes(fault_kind kind) {
    static const int reasons[FAULT_KINDS] = {ENOMEM, ENOMEM, EIO, ENOSPC, EIO, EAGAIN};
    const bool kills = plan.kind == FAULT_KILL && (kind == FAULT_WRITE || kind == FAULT_RENAME);
    if (kind != plan.kind && !kills)
        return false;
    const size_t call = plan.calls++;
    if (call < plan.at || (call > plan.at && !plan.persistent))
        return false;
    if (kills)
        raise(SIGKILL);
    errno = reasons[kind];
    return true;
}

/* ---- What is held. The library also frees what the C library allocated, hence a list. ---- */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uintptr_t held[1 << 16]; /* inverted, or a leak checker would take them for references */
static size_t held_count;

static void *hold(void *memory) {
    pthread_mutex_lock(&lock);
    if (held_count == FS_COUNT(held))
        abort();
    if (memory && memory != MAP_FAILED)
        held[held_count++] = ~(uintptr_t)memory;
    pthread_mutex_unlock(&lock);
    return memory;
}

static void let_go(uintptr_t address) {
    pthread_mutex_lock(&lock);
    for (size_t i = held_count; address && i-- > 0;)
        if (held[i] == ~address) {
            held[i] = held[--held_count];
            break;
        }
    pthread_mutex_unlock(&lock);
}

size_t faults_resources(void) {
    size_t descriptors = 0;
    for (int descriptor = 0; descriptor < 16; descriptor++)
        descriptors += fcntl(descriptor, F_GETFD) >= 0;
    return held_count + descriptors;
}

/* ---- The wrappers ---- */

#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size) {
    return strikes(FAULT_ALLOCATION) ? NULL : hold(__real_malloc(size));
}

WRAP(void *, calloc, size_t count, size_t size) {
    return strikes(FAULT_ALLOCATION) ? NULL : hold(__real_calloc(count, size));
}

WRAP(void *, realloc, void *memory, size_t size) {
    if (strikes(FAULT_ALLOCATION))
        return NULL;
    let_go((uintptr_t)memory);
    return hold(__real_realloc(memory, size));
}

WRAP(int, posix_memalign, void **memory, size_t alignment, size_t size) {
    if (strikes(FAULT_ALLOCATION) || __real_posix_memalign(memory, alignment, size))
        return ENOMEM;
    hold(*memory);
    return 0;
}

WRAP(void, free, void *memory) {
    let_go((uintptr_t)memory);
    __real_free(memory);
}

static void *allocate_json(size_t size) {
    return strikes(FAULT_JSON_ALLOCATION) ? NULL : hold(__real_malloc(size));
}

__attribute__((constructor)) static void lend_allocator(void) {
    json_set_alloc_funcs(allocate_json, __wrap_free);
}

/* Meson asks for 64-bit offsets, under which the C library's headers rename these. */

WRAP(void *, mmap64, void *at, size_t size, int protection, int flags, int file, off_t offset) {
    return strikes(file < 0 ? FAULT_ALLOCATION : FAULT_READ)
               ? MAP_FAILED
               : hold(__real_mmap64(at, size, protection, flags, file, offset));
}

WRAP(int, munmap, void *at, size_t size) {
    let_go((uintptr_t)at);
    return __real_munmap(at, size);
}

WRAP(int, openat64, int folder, const char *path, int flags, mode_t mode) {
    return strikes(flags & O_CREAT ? FAULT_WRITE : FAULT_READ)
               ? -1
               : __real_openat64(folder, path, flags, mode);
}

WRAP(int, open64, const char *path, int flags, mode_t mode) {
    return __wrap_openat64(AT_FDCWD, path, flags, mode);
}

WRAP(int, fstat64, int file, struct stat *about) {
    return strikes(FAULT_READ) ? -1 : __real_fstat64(file, about);
}

WRAP(int, stat64, const char *path, struct stat *about) {
    return strikes(FAULT_READ) ? -1 : __real_stat64(path, about);
}

WRAP(DIR *, opendir, const char *path) {
    return strikes(FAULT_READ) ? NULL : __real_opendir(path);
}

WRAP(struct dirent *, readdir64, DIR *folder) {
    return strikes(FAULT_READ) ? NULL : __real_readdir64(folder);
}

/* Reads and writes come up short, as they may, so that a fault can fall in the middle of one. */

static size_t some_of(size_t size) {
    return plan.kind != FAULT_KINDS && size > 2048 ? size / 2 : size;
}

WRAP(ssize_t, read, int file, void *data, size_t size) {
    return strikes(FAULT_READ) ? -1 : __real_read(file, data, some_of(size));
}

WRAP(ssize_t, write, int file, const void *data, size_t size) {
    return strikes(FAULT_WRITE) ? -1 : __real_write(file, data, some_of(size));
}

WRAP(int, mkdir, const char *path, mode_t mode) {
    return strikes(FAULT_WRITE) ? -1 : __real_mkdir(path, mode);
}

WRAP(char *, mkdtemp, char *pattern) {
    return strikes(FAULT_WRITE) ? NULL : __real_mkdtemp(pattern);
}

/* It waits for no disk: these files need not outlive a power cut. */
WRAP(int, fsync, int file) {
    (void)file;
    return strikes(FAULT_WRITE) ? -1 : 0;
}

WRAP(int, renameat, int from_folder, const char *from, int to_folder, const char *to) {
    return strikes(FAULT_RENAME) ? -1 : __real_renameat(from_folder, from, to_folder, to);
}

WRAP(int, rename, const char *from, const char *to) {
    return __wrap_renameat(AT_FDCWD, from, AT_FDCWD, to);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*start)(void *), void *argument) {
    return strikes(FAULT_THREAD) ? EAGAIN
                                 : __real_pthread_create(thread, attributes, start, argument);
}

/* ---- The loop ---- */

typedef struct expectation {
    uint64_t before, after;
    size_t calls, resources;
} expectation;

static expectation rehearse(const fault_job *job, fault_kind kind) {
    expectation expected = {.resources = faults_resources()};
    job->prepare(kind);
    expected.before = job->state();
    faults_arm(kind, SIZE_MAX, false);
    const fewshot_status status = job->act();
    expected.calls = faults_disarm();
    ck_assert_msg(!status, "%s: %s", job->name, fewshot_last_error());
    expected.after = job->state();
    job->release();
    return expected;
}

/* Returns what went wrong, or NULL. */
static const char *inject(const fault_job *job, fault_kind kind, size_t at, bool persistent,
                          const expectation *expected) {
    job->prepare(kind);
    fs_error_set("%s", "");
    faults_arm(kind, at, persistent);
    const fewshot_status status = job->act();
    faults_disarm();
    if (status) {
        const bool memory = kind == FAULT_ALLOCATION || kind == FAULT_JSON_ALLOCATION;
        if (kind == FAULT_THREAD || status != (memory ? FEWSHOT_ERROR_MEMORY : FEWSHOT_ERROR_IO))
            return "the wrong status";
        if (!*fewshot_last_error())
            return "no message";
        if (job->state() != expected->before)
            return "the failure changed something";
        if (job->act())
            return "a second try failed";
    }
    if (job->state() != expected->after)
        return "the wrong result";
    job->release();
    return faults_resources() == expected->resources ? NULL : "a leak";
}

size_t fault_loop(const fault_job *job, fault_kind kind) {
    static const char *const names[] = {"allocation", "JSON allocation", "read",
                                        "write",      "rename",          "thread"};
    const expectation expected = rehearse(job, kind);
    const bool sampled = kind == FAULT_JSON_ALLOCATION && !getenv("FEWSHOT_ALL_FAULTS");
    const size_t step = sampled ? expected.calls / SAMPLED_JSON_FAULTS + 1 : 1;
    size_t injected = 0;
    for (size_t at = 0; at < expected.calls; at += step)
        for (int persistent = 0; persistent < 2; persistent++, injected++) {
            const char *fault = inject(job, kind, at, persistent, &expected);
            ck_assert_msg(!fault, "%s, failing %s %zu%s: %s (%s)", job->name, names[kind], at,
                          persistent ? " and on" : "", fault, fewshot_last_error());
        }
    return injected;
}
