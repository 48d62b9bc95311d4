/* Unaligned integers of 1 to 4 bytes in a file's own byte order. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint32_t fs_big_endian(const uint8_t *bytes, size_t size) {
    uint32_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

static inline uint32_t fs_little_endian(const uint8_t *bytes, size_t size) {
    uint32_t value = 0;
    while (size--)
        value = value << 8 | bytes[size];
    return value;
}
