/* Which flips leave the classes of a support set as they are. Turned views teach a backbone much
 * about fields or cells, and mislead it about birds or arrows. */
#pragma once

#include "train/cache.h"
#include "train/regimen.h"

/* Gives the choice of the option `flips` under which `model` still finds the images near the means
 * of their classes. `support` holds its embeddings of the roster's images. */
fewshot_status fs_find_symmetry(const fs_model *model, const fs_regimen *regimen, fs_cache *cache,
                                const fs_roster *roster, fs_support support, const char **flips);
