/* What the other handles need of a backbone. */
#pragma once

#include "models/model.h"

/* Another handle to the same backbone, released by fewshot_backbone_free(). Accepts NULL. */
fewshot_backbone *fs_backbone_retain(const fewshot_backbone *backbone);

const fs_model *fs_backbone_model(const fewshot_backbone *backbone);

/* Whether fs_backbone_open_identity() can find these weights again, by hub name or by folder. If
 * not, a saved file must bundle them (fs_model_export). */
bool fs_backbone_is_findable(const fewshot_backbone *backbone);

/* Makes a backbone of a trained copy of `parent`'s model, and frees `model` if it fails. It runs as
 * `parent` was asked to (`precision`, `gemm`, `isa`, `threads`), unless `options` say otherwise. */
fewshot_status fs_backbone_from_model(fs_model *model, const fewshot_backbone *parent,
                                      const fewshot_options *options, fewshot_backbone **backbone);

/* Opens the backbone that made embeddings of this identity, with its recorded settings. Its weights
 * come from the option `backbone`; else from `bundle`, unless that is NULL or holds none (see
 * fs_model_import); else from the recorded name and commit. Other weights are a MISMATCH. Of the
 * other options only `precision`, `gemm`, `isa` and `threads` count. No weight is packed yet. */
fewshot_status fs_backbone_open_identity(const char *identity, fs_saved *bundle,
                                         const fewshot_options *options,
                                         fewshot_backbone **backbone);

/* Fails with MISMATCH, naming both backbones, unless embeddings of the two identities may be mixed:
 * the same fingerprint and the same settings, precision aside. NULL is "external", which matches
 * only itself. Equal strings match without allocating. */
fewshot_status fs_identity_match(const char *expected, const char *found);

/* Takes the embeddings of images [first, first + count), in which the row of a skipped image is
 * NaN. It runs on the caller's thread, may change the rows, and may use the pool. */
typedef fewshot_status fs_embedding_sink(void *context, size_t first, size_t count,
                                         float *embeddings);

/* fewshot_backbone_embed() in flat memory: hands the embeddings to `sink` in order, some hundreds
 * at a time. A warm call allocates nothing. */
fewshot_status fs_backbone_stream(const fewshot_backbone *backbone, const fewshot_dataset *images,
                                  const fewshot_options *options, fs_embedding_sink *sink,
                                  void *context);
