/* Functions of softmax(logits). The logits are samples x classes, in either layout of fs_matrix;
 * the transposed one is faster. An output has the layout of the logits and may overwrite them.
 * No sample's result depends on another. `isa` is a result of fs_cpu_isa(). */
#pragma once

#include <stdint.h>

#include "base/cpu.h"
#include "kernels/matrix.h"

/* softmax(scale * logits). */
void fs_softmax(fs_isa isa, fs_matrix logits, float scale, float *probabilities);

typedef struct fs_targets {
    const uint32_t *classes; /* one per sample */
    const float *weights;    /* one per sample, or NULL for ones */
    float smoothing;         /* the share of each target that is spread over all classes */
} fs_targets;

/* Each loss returns `weight` times the sum over the samples, so 1 / samples gives the mean, and
 * writes the gradient of that unless `gradient` is NULL. A NaN among the logits gives NaN. */

double fs_cross_entropy(fs_isa isa, fs_matrix logits, fs_targets targets, float weight,
                        float *gradient);

/* Shannon's entropy if `order` is 1, otherwise Tsallis's: (1 - sum p^order) / (order - 1). */
double fs_entropy(fs_isa isa, fs_matrix logits, float order, float weight, float *gradient);
