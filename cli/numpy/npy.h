/* NumPy's .npy format: a header that is a Python dict, then the items of one array. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    NPY_MAX_HEADER = 16384, /* bytes */
    NPY_MAX_ROWS = 50000000,
    NPY_MAX_COLUMNS = 1 << 20,
    NPY_MAX_STRING = 16384, /* characters */
    NPY_HEADER_SIZE = 128,  /* of the headers that we write */
};

/* Exactly `size` bytes. `read` fills a buffer with the next of them, or says why it cannot. */
typedef struct npy_source {
    const char *name;
    uint64_t size;
    bool (*read)(void *user, void *buffer, size_t size);
    void *user;
} npy_source;

/* Reads a matrix of any real type, byte order and layout as row-major float32, to be freed. */
bool npy_read_matrix(const npy_source *source, float **values, size_t *rows, size_t *columns);

typedef struct npy_strings {
    const char **items; /* NULL where a string is empty */
    char *text;
} npy_strings;

/* Reads `count` strings, or whole numbers as their decimal text. */
bool npy_read_strings(const npy_source *source, size_t count, npy_strings *strings);
void npy_strings_free(npy_strings *strings);

/* `type` is a letter and size such as "f4", in this machine's byte order. `shape` is a tuple. */
void npy_format_header(char header[NPY_HEADER_SIZE], const char *type, const char *shape);
