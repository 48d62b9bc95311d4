/* What the other handles need of a backbone. */
#pragma once

#include "models/embedder.h"
#include "models/identity.h"

/* Copies the options that say how a backbone runs rather than what it computes. */
void fs_copy_runtime(fewshot_options *to, const fewshot_options *from);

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
 * come from the option `backbone`; else from `bundle`, unless that is NULL or holds none; else from
 * the recorded name and commit. Other weights are a MISMATCH. Of the other options only
 * `precision`, `gemm`, `isa` and `threads` count. No weight is packed yet. */
fewshot_status fs_backbone_open_identity(const char *identity, const fs_saved *bundle,
                                         const fewshot_options *options,
                                         fewshot_backbone **backbone);

/* fewshot_backbone_embed() in flat memory: hands the embeddings to `sink` in order, some hundreds
 * at a time. A warm call allocates nothing. */
fewshot_status fs_backbone_stream(const fewshot_backbone *backbone, const fewshot_dataset *images,
                                  const fewshot_options *options, fs_embedding_sink *sink,
                                  void *context);
