#include "base/error.h"

#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

static _Thread_local char message[FS_MESSAGE_SIZE];

const char *fewshot_last_error(void) {
    return message;
}

/* Sets the message to "<text>" or "<text>: <reason>". Either may point into the old message. */
static void compose(const char *format, va_list arguments, const char *reason) {
    char line[FS_MESSAGE_SIZE];
    fs_vformat(line, sizeof line, format, arguments);
    if (reason) {
        /* An overlong name must not push the reason out. */
        const size_t length = strnlen(line, sizeof line / 2);
        fs_format(line + length, sizeof line - length, ": %s", reason);
    }
    fs_hide_controls(line);
    memcpy(message, line, strlen(line) + 1);
}

void fs_error_set(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(format, arguments, NULL);
    va_end(arguments);
}

void fs_error_prefix(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(format, arguments, message);
    va_end(arguments);
}

fewshot_status fs_error_set_system(int number, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(format, arguments, strerror_l(number, fs_c_locale()));
    va_end(arguments);
    if (number == ENOENT || number == ENOTDIR)
        return FEWSHOT_ERROR_NOT_FOUND;
    return number == ENOMEM ? FEWSHOT_ERROR_MEMORY : FEWSHOT_ERROR_IO;
}

fewshot_status fs_check_capacity(const char *name, const void *buffer, size_t capacity, size_t rows,
                                 size_t columns) {
    const size_t needed = fs_product(rows, columns);
    if (needed && !buffer)
        return fs_fail(FEWSHOT_ERROR_ARGUMENT, "%s is NULL", name);
    if (capacity < needed)
        return fs_fail(FEWSHOT_ERROR_ARGUMENT, "%s holds %zu elements, but %zu x %zu are needed",
                       name, capacity, rows, columns);
    return FEWSHOT_OK;
}
