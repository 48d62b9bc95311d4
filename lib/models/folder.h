/* The files of a model's folder. */
#pragma once

#include <limits.h>

#include "base/text.h"

#define FS_CONFIG_FILE "config.json"
#define FS_PREPROCESSOR_FILE "preprocessor_config.json"
#define FS_WEIGHTS_FILE "model.safetensors"
#define FS_INDEX_FILE "model.safetensors.index.json"
#define FS_EXTRAS_FILE "backbone.fewshot"
#define FS_EXTRAS_KIND "backbone"

typedef struct fs_path {
    char text[PATH_MAX + 1]; /* a path that is cut short here is still too long to open */
} fs_path;

static inline fs_path fs_path_in(const char *folder, const char *name) {
    fs_path joined;
    fs_format(joined.text, sizeof joined.text, "%s/%s", folder, name);
    return joined;
}
