/* Vector code for losses, optimisers and heads. */
#pragma once

#include <stdint.h>

#include "kernels/dispatch.h"
#include "kernels/matrix.h"

/* Arrays of `count` floats. */
typedef struct fs_parameters {
    float *weights;
    const float *gradient;
    float *first, *second; /* the optimiser's moments */
    size_t count;
} fs_parameters;
