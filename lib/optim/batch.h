/* Samples packed once for many passes through a linear layer and back.
 *
 * The layer's outputs are the rows of the left operand and the samples fill the vectors, so that
 * even a few classes use every lane. */
#pragma once

#include "optim/compute.h"

typedef struct fs_batch {
    const fs_compute *compute;
    size_t count, width, outputs;
    size_t block;  /* samples that are packed together */
    size_t shards; /* runs of blocks, each with a gradient of its own */
    size_t pack_size, logits_size, gradient_size;
    char *packs;
    float *logits, *gradients, *rows;
} fs_batch;

/* Returns the loss of the samples from `first` and overwrites their logits with its gradient. It
 * may run on several threads at once. */
typedef double fs_batch_loss(const void *context, size_t first, fs_matrix logits, float *gradient);

/* With `whole`, a loss sees all samples at once. The batch can be freed even if this fails. */
fewshot_status fs_batch_new(const fs_compute *compute, fs_row_source samples, size_t outputs,
                            bool whole, fs_batch *batch);
void fs_batch_free(fs_batch *batch);

/* Packs other samples, no more than there were at first. */
void fs_batch_load(fs_batch *batch, fs_row_source samples);

/* Returns the loss of outputs x width `weights`, and adds its gradient to `gradient`. */
double fs_batch_descend(const fs_batch *batch, const float *weights, fs_batch_loss *loss,
                        const void *context, float *gradient);
