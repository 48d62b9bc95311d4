/* Fine-tuning a backbone on a user's few images: the methods `transfer` and
 * `transductive-finetune`. */
#pragma once

#include "base/options.h"

typedef struct fs_tuned {
    /* A handle of the caller's own: the tuned copy, or the backbone that was given. */
    fewshot_backbone *backbone;
    /* False if the weights are the old ones, because none was to train or because tuning did not
     * help on held-back images. The user has had a notice, and the rest is zero. */
    bool changed;

    /* The head that trained with the backbone, over classes in the order of their labels:
     * logits = weights * x + biases, where x is the embedding, at unit length if `normalizes`. */
    size_t classes;
    float *weights, *biases;
    bool normalizes;

    /* A tuned backbone has seen its support images, so they look easier than new images will.
     * Held-back images measured by how much: multiply a temperature and a novelty threshold that
     * were fitted on the support set by these. Both are 1 where nothing was held back. */
    float temperature_factor, novelty_factor;
} fs_tuned;

/* Tunes a copy of `backbone` by the option `method`. `unlabelled` may be NULL. Broken images are
 * reported before any training. After a failure `tuned` is zero. */
fewshot_status fs_tune_backbone(const fewshot_backbone *backbone, const fewshot_dataset *support,
                                const fewshot_dataset *unlabelled, const fewshot_options *options,
                                fs_tuned *tuned);

void fs_tuned_free(fs_tuned *tuned);
