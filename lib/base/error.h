/* A failure is described once, where it happens, and its status is passed up unchanged. */
#pragma once

#include <errno.h>
#include <fewshot.h>

enum { FS_MESSAGE_SIZE = 1024 };

#define FS_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

void fs_error_set(const char *format, ...) FS_PRINTF(1);
void fs_error_prefix(const char *format, ...) FS_PRINTF(1);
fewshot_status fs_error_set_system(int number, const char *format, ...) FS_PRINTF(2);

/* Sets this thread's message and yields `status`. */
#define fs_fail(status, ...) (fs_error_set(__VA_ARGS__), (status))

/* The same for errno: "<text>: <the system's reason>", with the status that fits it. */
#define fs_fail_errno(...) fs_failure(fs_error_set_system(errno, __VA_ARGS__))

/* Puts "<text>: " before the message of a failure on its way up, and yields `status`. */
#define fs_fail_within(status, ...) (fs_error_prefix(__VA_ARGS__), (status))

/* For functions that hold nothing yet; the others have one cleanup exit. */
#define FS_TRY(call)                                                                               \
    do {                                                                                           \
        const fewshot_status tried_ = (call);                                                      \
        if (tried_)                                                                                \
            return tried_;                                                                         \
    } while (0)

/* Refuses a NULL argument of a public function, by name. */
#define FS_REQUIRE(pointer)                                                                        \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return fs_fail(FEWSHOT_ERROR_ARGUMENT, "%s: %s is NULL", __func__, #pointer);          \
    } while (0)

/* Lets static analysis see that a status is not FEWSHOT_OK. */
static inline fewshot_status fs_failure(fewshot_status status) {
    return status ? status : FEWSHOT_ERROR_IO;
}

/* Refuses a caller's buffer that is NULL or holds fewer than rows x columns elements. */
fewshot_status fs_check_capacity(const char *name, const void *buffer, size_t capacity, size_t rows,
                                 size_t columns);
