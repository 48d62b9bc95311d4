/* Lets a fuzzer insert into a safetensors header and delete from it. */
#pragma once

#include <string.h>

#include "base/memory.h"

/* A copy whose stated header ends where its braces balance and its padding stops; or NULL. */
static inline uint8_t *with_header_length_mended(const uint8_t *data, size_t size) {
    uint64_t end = sizeof end;
    if (size <= end)
        return NULL;
    ptrdiff_t depth = 0;
    do
        depth += (data[end] == '{') - (data[end] == '}');
    while (++end < size && (depth > 0 || data[end] == ' '));
    end -= sizeof end;
    uint8_t *copy = fs_memdup(data, size, 1);
    return copy ? memcpy(copy, &end, sizeof end) : NULL;
}
