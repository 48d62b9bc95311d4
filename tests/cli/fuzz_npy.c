/* Reads the input as a .npy array: as features, and as strings of several counts. */
#include <string.h>

#include "fuzz/fuzz.h"
#include "numpy/npy.h"
#include "support/memory.h"

typedef struct cursor {
    const uint8_t *next;
    size_t left;
} cursor;

static volatile size_t touched;

static bool read_next(void *user, void *buffer, size_t size) {
    cursor *input = user;
    if (size > input->left) /* the reader has been told the size */
        abort();
    memcpy(buffer, input->next, size);
    input->next += size;
    input->left -= size;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cursor input = {data, size};
    const npy_source source = {"input", size, read_next, &input};
    float *values;
    size_t rows, columns;
    if (npy_read_matrix(&source, &values, &rows, &columns)) {
        for (size_t i = 0; i < rows * columns; i++)
            touched += values[i] > 0;
        free(values);
    }
    for (size_t count = 0; count < 4; count++) {
        npy_strings strings;
        input = (cursor){data, size};
        if (!npy_read_strings(&source, count, &strings))
            continue;
        for (size_t i = 0; i < count; i++)
            touched += strings.items[i] ? strlen(strings.items[i]) : 0;
        npy_strings_free(&strings);
    }
    return 0;
}
