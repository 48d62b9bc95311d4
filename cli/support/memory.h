/* Small allocations, whose failure ends the command. Whatever an input sizes uses malloc(). */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

/* Ends the command with "out of memory" if `memory` is NULL. */
__attribute__((returns_nonnull)) void *must(void *memory);

/* Zeroed. */
void *allocate(size_t count, size_t size);

/* Returns `items` with room for one more after the first `count`, which only ever grow by one. */
void *grow(void *items, size_t count, size_t size);

char *text_new(const char *format, ...) PRINTF(1);
char *text_from_list(const char *format, va_list arguments);

static inline size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}
