/* Training on base classes, by the option `objective`. */
#pragma once

#include "models/model.h"

/* Trains a copy of `start`, and saves it in `folder` unless that is NULL. `validation` may be NULL
 * too. */
fewshot_status fs_pretrain(const fs_model *start, const fewshot_dataset *images,
                           const fewshot_dataset *validation, const char *folder,
                           const fewshot_options *options, fs_model **trained);
