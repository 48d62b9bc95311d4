/* Fine-tuning on a user's few images, by the option `method`. */
#pragma once

#include "models/model.h"

typedef struct fs_tuning {
    fs_model *model; /* NULL if the backbone stays as it was */
    /* The output layer, where it is to be the classifier's head; see fs_tuned. */
    size_t classes;
    float *weights, *biases;
    bool unit_inputs;
    float temperature_factor, novelty_factor;
} fs_tuning;

/* `unlabelled` may be NULL. Free the model and the two arrays of `result` whatever the status. */
fewshot_status fs_tune(const fs_model *start, const fewshot_dataset *support,
                       const fewshot_dataset *unlabelled, const fewshot_options *options,
                       fs_tuning *result);
