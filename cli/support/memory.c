#include "support/memory.h"

#include <stdio.h>

void *must(void *memory) {
    if (!memory) {
        fputs("fewshot: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

void *allocate(size_t count, size_t size) {
    return must(calloc(larger(count, 1), size));
}

void *grow(void *items, size_t count, size_t size) {
    const bool full = (count & (count - 1)) == 0; /* capacities are powers of two */
    return full ? must(reallocarray(items, larger(2 * count, 1), size)) : items;
}

char *text_from_list(const char *format, va_list arguments) {
    char *text;
    return must(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *text_new(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = text_from_list(format, arguments);
    va_end(arguments);
    return text;
}
