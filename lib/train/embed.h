/* Embeddings by a model that is in training, and so is no backbone yet. */
#pragma once

#include "train/regimen.h"

/* Writes one row for each image of the roster, at the regimen's precision. Progress goes to the
 * callback of `options`, under the stage "embedding". */
fewshot_status fs_embed_roster(const fs_model *model, const fs_regimen *regimen,
                               const fewshot_dataset *dataset, const fs_roster *roster,
                               const fewshot_options *options, float *embeddings);
