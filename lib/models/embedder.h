/* Runs a model over a dataset. Any number of threads may share an embedder. */
#pragma once

#include "graph/plan.h"
#include "models/model.h"

typedef struct fs_embedder fs_embedder;

/* Borrows the model, and keeps the options `gemm`, `isa` and `threads`. No weight is read until the
 * first image needs it. */
fewshot_status fs_embedder_new(const fs_model *model, fs_precision precision,
                               const fewshot_options *options, fs_embedder **embedder);
void fs_embedder_free(fs_embedder *embedder);

/* Takes the embeddings of images [first, first + count), in which the row of a skipped image is
 * NaN. It runs on the caller's thread, may change the rows, and may use the pool. */
typedef fewshot_status fs_embedding_sink(void *context, size_t first, size_t count,
                                         float *embeddings);

/* Hands the embeddings to `sink` in order, some hundreds at a time. Reads the options `threads` and
 * `skip_broken` and their callbacks. `name` stands for the model in messages. */
fewshot_status fs_embedder_run(fs_embedder *embedder, const char *name,
                               const fewshot_dataset *images, const fewshot_options *options,
                               fs_embedding_sink *sink, void *context);
