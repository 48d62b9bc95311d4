/* Reads the JSON files of a Hugging Face folder. An absent or null key takes the value `usual`. So
 * does a bad one, whose failure sticks in `status`, so that a reader checks once, at its end. */
#pragma once

#include "base/json.h"
#include "io/images/preprocess.h"
#include "models/architecture.h"

enum { FS_MAX_BLOCKS = 256, FS_MAX_CHANNELS = 65536, FS_MAX_IMAGE_SIZE = 2048 };

typedef struct fs_config {
    json_t *object; /* NULL reads as empty */
    fewshot_status status;
} fs_config;

/* As fs_fail(), unless there has been a failure already. */
#define fs_config_fail(config, failure, ...)                                                       \
    ((config)->status = (config)->status ? (config)->status : fs_fail(failure, __VA_ARGS__))

/* A deep copy, or NULL for lack of memory. */
json_t *fs_config_copy(const json_t *object);

/* NULL if the key is absent or null. */
json_t *fs_config_value(const fs_config *config, const char *key);

/* A whole number from 1 to `highest`. */
size_t fs_config_size(fs_config *config, const char *key, size_t usual, size_t highest);

/* The same from 0. */
size_t fs_config_count(fs_config *config, const char *key, size_t usual, size_t highest);

/* The side of a square: a number, [..., height, width], or {"height", "width"}. */
size_t fs_config_side(fs_config *config, const char *key, size_t usual);

/* One size for each stage of a ResNet, which `sizes` holds the usual values of. */
void fs_config_stages(fs_config *config, const char *key, size_t sizes[FS_STAGES], size_t highest);

/* One number for all three colours, or one each; `values` holds the usual ones. */
void fs_config_colours(fs_config *config, const char *key, float values[3]);

double fs_config_positive(fs_config *config, const char *key, double usual);
bool fs_config_flag(fs_config *config, const char *key, bool usual);
const char *fs_config_text(fs_config *config, const char *key, const char *usual);

/* ---- The two dialects ---- */

/* A checkpoint's own preprocessing. `resized` follows from the share of the side that the crop
 * keeps if it is 0, and at any other image size. */
typedef struct fs_processor {
    fs_preprocessing preprocessing;
    double crop_share;
} fs_processor;

static inline bool fs_config_is_timm(const json_t *config) {
    return json_object_get(config, "architecture");
}

/* `object` is config.json. */
fewshot_status fs_timm_read(json_t *object, fs_architecture *architecture, fs_processor *processor);
fewshot_status fs_transformers_read(json_t *object, fs_architecture *architecture);
fewshot_status fs_processor_read(json_t *preprocessor, json_t *config, fs_processor *processor);

/* What a checkpoint saved with a head puts before the names of its backbone's tensors. */
const char *fs_transformers_prefix(const json_t *config);

/* The arguments of json_pack()'s "s[fff] s[fff]". */
#define FS_IMAGENET_COLOURS "image_mean", 0.485, 0.456, 0.406, "image_std", 0.229, 0.224, 0.225

/* These three return new objects, or NULL for lack of memory. */

/* The preprocessor_config.json that is published with models of this type. */
json_t *fs_processor_usual(json_t *config, const fs_architecture *architecture);

/* The configuration of the backbone alone, without the head that it was saved with. */
json_t *fs_timm_headless(const json_t *config);
json_t *fs_transformers_headless(const json_t *config, const fs_architecture *architecture);
