/* Checks on tensors that come from a file. A missing one has NULL data. */
#pragma once

#include "tensor/tensor.h"

static inline fewshot_status fs_expect_type(const fs_tensor *tensor, const char *name,
                                            fs_dtype dtype, size_t rank, const size_t *shape) {
    if (!tensor->data || tensor->dtype != dtype)
        return fs_fail(FEWSHOT_ERROR_FORMAT, "the tensor %s is missing or of the wrong type", name);
    return fs_tensor_expect(tensor, name, rank, shape);
}

static inline fewshot_status fs_read_finite(const fs_tensor *tensor, const char *name, size_t first,
                                            size_t count, float *values) {
    fs_tensor_read(tensor, first, count, values);
    const size_t bad = fs_find_non_finite(values, count);
    if (bad == FEWSHOT_NONE)
        return FEWSHOT_OK;
    return fs_fail(FEWSHOT_ERROR_NUMERIC, "the tensor %s holds NaN or infinity at element %zu",
                   name, first + bad);
}
