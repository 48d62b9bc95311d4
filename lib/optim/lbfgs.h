/* Limited-memory BFGS for smooth convex functions. */
#pragma once

#include "optim/compute.h"

typedef struct fs_convex_problem {
    size_t size;
    /* Returns the value at `point` and writes the gradient. */
    double (*evaluate)(void *context, const float *point, float *gradient);
    void *context;
    size_t iterations; /* the most */
    float tolerance;   /* stop at this fraction of the first gradient's length */
} fs_convex_problem;

/* Moves `point` to the minimum. */
fewshot_status fs_minimise(const fs_compute *compute, const fs_convex_problem *problem,
                           float *point);
