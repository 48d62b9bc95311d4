/* transformers' preprocessor_config.json, whose keys mean what the processor's class says. */
#include <string.h>

#include "base/memory.h"
#include "models/config.h"

typedef enum processor_style {
    STYLE_VIT,     /* a bare size is a square */
    STYLE_CLIP,    /* a bare size is the short side, and a crop follows */
    STYLE_CONVNEXT /* the size is the crop's */
} processor_style;

enum { PILLOW_BILINEAR = 2, PILLOW_BICUBIC = 3, CONVNEXT_SQUASHES_FROM = 384 };

static const float HALF[] = {0.5f, 0.5f, 0.5f};
static const float CLIP_MEAN[] = {0.48145466f, 0.4578275f, 0.40821073f};
static const float CLIP_STD[] = {0.26862954f, 0.26130258f, 0.27577711f};

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

static const char *model_type(json_t *config) {
    return fs_config_text(&(fs_config){.object = config}, "model_type", "");
}

/* A file that names no class takes the one that goes with the model's type. */
static processor_style read_style(fs_config *file, json_t *config) {
    static const struct {
        const char *start;
        processor_style style;
    } names[] = {{"ViT", STYLE_VIT},           {"vit", STYLE_VIT},        {"CLIP", STYLE_CLIP},
                 {"clip", STYLE_CLIP},         {"Bit", STYLE_CLIP},       {"dinov2", STYLE_CLIP},
                 {"ConvNext", STYLE_CONVNEXT}, {"resnet", STYLE_CONVNEXT}};
    const char *name = fs_config_text(file, "feature_extractor_type", model_type(config));
    name = fs_config_text(file, "image_processor_type", name);
    for (size_t i = 0; i < FS_COUNT(names); i++)
        if (starts_with(name, names[i].start))
            return names[i].style;
    fs_config_fail(file, FEWSHOT_ERROR_UNSUPPORTED, "unknown image processor \"%s\"", name);
    return STYLE_VIT;
}

/* Reads "size", and whether it is the short side rather than a square. */
static size_t read_size(fs_config *file, processor_style style, bool *short_side) {
    json_t *size = fs_config_value(file, "size");
    const size_t usual = style == STYLE_CONVNEXT ? 384 : 224;
    if (!json_object_get(size, "shortest_edge")) {
        *short_side = style != STYLE_VIT && (!size || json_is_integer(size));
        return fs_config_side(file, "size", usual);
    }
    fs_config inner = {size, file->status};
    const size_t side = fs_config_size(&inner, "shortest_edge", usual, FS_MAX_IMAGE_SIZE);
    file->status = inner.status;
    *short_side = true;
    return side;
}

static void read_geometry(fs_config *file, processor_style style, fs_processor *processor) {
    fs_preprocessing *own = &processor->preprocessing;
    bool short_side;
    own->side = own->resized = read_size(file, style, &short_side);
    processor->crop_share = 1;
    if (style == STYLE_CONVNEXT && own->side < CONVNEXT_SQUASHES_FROM) {
        processor->crop_share = fs_config_positive(file, "crop_pct", 0.875);
        own->resized = 0;
    } else if (style == STYLE_CONVNEXT) {
        short_side = false;
    } else if (fs_config_flag(file, "do_center_crop", style == STYLE_CLIP)) {
        own->side = fs_config_side(file, "crop_size", 224);
        processor->crop_share = (double)own->side / (double)own->resized;
    }
    own->framing = short_side ? FS_FRAMING_SHORT_SIDE : FS_FRAMING_SQUARE;
}

static void read_colours(fs_config *file, processor_style style, fs_preprocessing *own) {
    memcpy(own->mean, style == STYLE_CLIP ? CLIP_MEAN : HALF, sizeof own->mean);
    memcpy(own->std, style == STYLE_CLIP ? CLIP_STD : HALF, sizeof own->std);
    fs_config_colours(file, "image_mean", own->mean);
    fs_config_colours(file, "image_std", own->std);
    const bool normalises = fs_config_flag(file, "do_normalize", true);
    const bool rescales = fs_config_flag(file, "do_rescale", true);
    /* Pixels are always divided by 255, so any other factor goes into the mean and deviation. */
    const double factor = rescales ? fs_config_positive(file, "rescale_factor", 1.0 / 255) : 1;
    for (size_t colour = 0; colour < 3; colour++) {
        own->mean[colour] = (normalises ? own->mean[colour] : 0) / (float)(255 * factor);
        own->std[colour] = (normalises ? own->std[colour] : 1) / (float)(255 * factor);
    }
}

fewshot_status fs_processor_read(json_t *preprocessor, json_t *config, fs_processor *processor) {
    fs_config file = {.object = preprocessor};
    *processor = (fs_processor){0};
    const processor_style style = read_style(&file, config);
    read_geometry(&file, style, processor);
    read_colours(&file, style, &processor->preprocessing);
    const size_t usual = style == STYLE_VIT ? PILLOW_BILINEAR : PILLOW_BICUBIC;
    const size_t filter = fs_config_count(&file, "resample", usual, 5);
    if (filter != PILLOW_BILINEAR && filter != PILLOW_BICUBIC)
        fs_config_fail(&file, FEWSHOT_ERROR_UNSUPPORTED, "resample must be 2 or 3");
    processor->preprocessing.filter =
        filter == PILLOW_BILINEAR ? FS_FILTER_BILINEAR : FS_FILTER_BICUBIC;
    return file.status;
}

json_t *fs_processor_usual(json_t *config, const fs_architecture *architecture) {
    const char *key = "image_processor_type";
    const int side = (int)(architecture->vit.grid * architecture->vit.patch_size);
    if (architecture->naming == FS_NAMING_CLIP)
        return json_pack("{ss si si}", key, "CLIPImageProcessor", "size", side, "crop_size", side);
    if (architecture->naming == FS_NAMING_DINOV2) {
        const int crop = side < 224 ? side : 224;
        return json_pack("{ss si si s[fff] s[fff]}", key, "BitImageProcessor", "size", crop * 8 / 7,
                         "crop_size", crop, FS_IMAGENET_COLOURS);
    }
    if (architecture->family != FS_FAMILY_VIT)
        return json_pack("{ss si s[fff] s[fff]}", key, "ConvNextImageProcessor", "size", 224,
                         FS_IMAGENET_COLOURS);
    if (!strcmp(model_type(config), "vit_mae"))
        return json_pack("{ss si s[fff] s[fff]}", key, "ViTImageProcessor", "size", side,
                         FS_IMAGENET_COLOURS);
    return json_pack("{ss si}", key, "ViTImageProcessor", "size", side);
}
