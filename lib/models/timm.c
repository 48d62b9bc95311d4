/* timm's config.json, which names a network rather than describing it. */
#include <string.h>

#include "base/memory.h"
#include "models/config.h"

/* Whether `word`, of `length` bytes, is one of the words of `list`, each followed by a space. */
static bool is_listed(const char *list, const char *word, size_t length) {
    for (; *list; list = strchr(list, ' ') + 1)
        if (strcspn(list, " ") == length && !strncmp(list, word, length))
            return true;
    return false;
}

/* An argument that is not understood may change the network without changing its tensors. */
static void refuse_other_arguments(fs_config *arguments, const char *understood) {
    static const char harmless[] = "num_classes drop_rate drop_path_rate attn_drop_rate "
                                   "proj_drop_rate pos_drop_rate dynamic_img_size ";
    const char *key;
    json_t *value;
    json_object_foreach (arguments->object, key, value)
        if (!is_listed(understood, key, strlen(key)) && !is_listed(harmless, key, strlen(key)))
            fs_config_fail(arguments, FEWSHOT_ERROR_UNSUPPORTED, "unknown model_args key \"%s\"",
                           key);
}

/* ---- ResNets ---- */

static bool name_resnet(const char *name, fs_resnet *resnet) {
    static const struct {
        const char *name;
        bool bottleneck;
        size_t depths[FS_STAGES];
    } known[] = {{"resnet18", false, {2, 2, 2, 2}},
                 {"resnet34", false, {3, 4, 6, 3}},
                 {"resnet50", true, {3, 4, 6, 3}},
                 {"resnet101", true, {3, 4, 23, 3}},
                 {"resnet152", true, {3, 8, 36, 3}}};
    for (size_t i = 0; i < FS_COUNT(known); i++)
        if (!strcmp(known[i].name, name)) {
            *resnet = (fs_resnet){
                .stem_width = 64, .widths = {64, 128, 256, 512}, .bottleneck = known[i].bottleneck};
            memcpy(resnet->depths, known[i].depths, sizeof resnet->depths);
            return true;
        }
    return false;
}

static void read_resnet(fs_config *arguments, const char *pool, fs_architecture *architecture) {
    fs_resnet *resnet = &architecture->resnet;
    architecture->family = FS_FAMILY_RESNET;
    refuse_other_arguments(arguments, "layers channels global_pool zero_init_last ");
    fs_config_stages(arguments, "layers", resnet->depths, FS_MAX_BLOCKS / FS_STAGES);
    fs_config_stages(arguments, "channels", resnet->widths, FS_MAX_CHANNELS / 4);
    for (size_t stage = 0; stage < FS_STAGES; stage++) {
        resnet->widths[stage] *= resnet->bottleneck ? 4 : 1;
        architecture->blocks += resnet->depths[stage];
    }
    if (pool && strcmp(pool, "avg") != 0)
        fs_config_fail(arguments, FEWSHOT_ERROR_UNSUPPORTED, "unknown global_pool \"%s\"", pool);
}

/* ---- Vision transformers ---- */

/* Whether `word` is `stem` and then a number of up to four digits, which is stored. */
static bool is_numbered(const char *word, size_t length, const char *stem, size_t *number) {
    const size_t at = strlen(stem), digits = length - at;
    if (length <= at || digits > 4 || strncmp(word, stem, at) != 0 ||
        strspn(word + at, "0123456789") != digits)
        return false;
    *number = strtoul(word + at, NULL, 10);
    return true;
}

/* Applies one word of a name such as "vit_small_patch14_reg4_dinov2". */
static bool apply_word(const char *word, size_t length, fs_architecture *architecture) {
    static const struct {
        const char *name;
        size_t width, heads, blocks;
    } sizes[] = {{"tiny ", 192, 3, 12},  {"small ", 384, 6, 12},   {"medium ", 512, 8, 12},
                 {"base ", 768, 12, 12}, {"large ", 1024, 16, 24}, {"huge ", 1280, 16, 32}};
    fs_vit *vit = &architecture->vit;
    for (size_t i = 0; i < FS_COUNT(sizes); i++)
        if (is_listed(sizes[i].name, word, length)) {
            vit->width = sizes[i].width;
            vit->heads = sizes[i].heads;
            architecture->blocks = sizes[i].blocks;
            return true;
        }
    size_t image_size; /* pretrained_cfg has it too */
    if (is_listed("clip ", word, length)) {
        vit->pre_norm = true;
        vit->epsilon = 1e-5f;
    } else if (is_listed("quickgelu ", word, length)) {
        vit->activation = FS_QUICK_GELU;
    } else if (is_listed("dinov2 ", word, length)) {
        vit->layer_scale = true;
    } else if (is_listed("deit3 ", word, length)) {
        vit->layer_scale = vit->patch_positions = true;
    } else if (is_numbered(word, length, "reg", &vit->registers)) {
        vit->patch_positions = true;
    } else {
        return is_listed("vit deit ", word, length) || is_numbered(word, length, "", &image_size) ||
               is_numbered(word, length, "patch", &vit->patch_size);
    }
    return true;
}

static bool name_vit(const char *name, fs_architecture *architecture) {
    architecture->vit = (fs_vit){.epsilon = 1e-6f, .activation = FS_GELU, .antialias = true};
    if (!is_listed("vit deit deit3 ", name, strcspn(name, "_")))
        return false;
    for (const char *word = name; *word; word += *word == '_') {
        const size_t length = strcspn(word, "_");
        if (!apply_word(word, length, architecture))
            return false;
        word += length;
    }
    return architecture->vit.width && architecture->vit.patch_size;
}

static void read_vit(fs_config *arguments, const char *pool, fs_architecture *architecture,
                     size_t *side) {
    fs_vit *vit = &architecture->vit;
    architecture->family = FS_FAMILY_VIT;
    refuse_other_arguments(arguments,
                           "img_size patch_size embed_dim depth num_heads mlp_ratio "
                           "qkv_bias init_values no_embed_class reg_tokens global_pool ");
    architecture->blocks = fs_config_size(arguments, "depth", architecture->blocks, FS_MAX_BLOCKS);
    vit->width = fs_config_size(arguments, "embed_dim", vit->width, FS_MAX_CHANNELS);
    vit->heads = fs_config_size(arguments, "num_heads", vit->heads, FS_MAX_CHANNELS);
    vit->mlp_width = (size_t)((double)vit->width * fs_config_positive(arguments, "mlp_ratio", 4));
    vit->patch_size = fs_config_side(arguments, "patch_size", vit->patch_size);
    *side = fs_config_side(arguments, "img_size", *side);
    vit->grid = *side / vit->patch_size;
    vit->registers = fs_config_count(arguments, "reg_tokens", vit->registers, FS_MAX_CHANNELS);
    vit->qkv_bias = fs_config_flag(arguments, "qkv_bias", true);
    vit->patch_positions = fs_config_flag(arguments, "no_embed_class", vit->patch_positions);
    vit->layer_scale |= json_number_value(fs_config_value(arguments, "init_values")) != 0;
    vit->averages_patches = pool && !strcmp(pool, "avg");
    if (pool && !vit->averages_patches && strcmp(pool, "token") != 0)
        fs_config_fail(arguments, FEWSHOT_ERROR_UNSUPPORTED, "unknown global_pool \"%s\"", pool);
}

/* ---- The file ---- */

static fewshot_status read_processor(json_t *object, fs_processor *processor) {
    fs_config config = {.object = object};
    fs_preprocessing *own = &processor->preprocessing;
    *own = (fs_preprocessing){
        .crop_to_even = true, .mean = {0.485f, 0.456f, 0.406f}, .std = {0.229f, 0.224f, 0.225f}};
    own->side = fs_config_side(&config, "input_size", 224);
    processor->crop_share = fs_config_positive(&config, "crop_pct", 0.875);
    fs_config_colours(&config, "mean", own->mean);
    fs_config_colours(&config, "std", own->std);
    const char *filter = fs_config_text(&config, "interpolation", "bicubic");
    const char *mode = fs_config_text(&config, "crop_mode", "center");
    own->filter = strcmp(filter, "bicubic") != 0 ? FS_FILTER_BILINEAR : FS_FILTER_BICUBIC;
    own->framing = strcmp(mode, "center") != 0 ? FS_FRAMING_SQUARE : FS_FRAMING_SHORT_SIDE;
    if (!is_listed("bicubic bilinear ", filter, strlen(filter)))
        fs_config_fail(&config, FEWSHOT_ERROR_UNSUPPORTED, "unknown interpolation \"%s\"", filter);
    if (!is_listed("center squash ", mode, strlen(mode)))
        fs_config_fail(&config, FEWSHOT_ERROR_UNSUPPORTED, "unknown crop_mode \"%s\"", mode);
    return config.status;
}

fewshot_status fs_timm_read(json_t *object, fs_architecture *architecture,
                            fs_processor *processor) {
    fs_config config = {.object = object};
    const char *name = fs_config_text(&config, "architecture", "");
    const char *pool = fs_config_text(&config, "global_pool", NULL);
    FS_TRY(config.status);
    /* Older files keep the preprocessing at the top. */
    json_t *pretrained = fs_config_value(&config, "pretrained_cfg");
    FS_TRY(read_processor(pretrained ? pretrained : object, processor));

    fs_config arguments = {.object = fs_config_value(&config, "model_args")};
    pool = fs_config_text(&arguments, "global_pool", pool);
    *architecture = (fs_architecture){.naming = FS_NAMING_TIMM};
    if (name_resnet(name, &architecture->resnet))
        read_resnet(&arguments, pool, architecture);
    else if (name_vit(name, architecture))
        read_vit(&arguments, pool, architecture, &processor->preprocessing.side);
    else
        return fs_fail(FEWSHOT_ERROR_UNSUPPORTED,
                       "unknown architecture \"%s\"; timm's plain ResNets and ViTs are known",
                       name);
    return arguments.status;
}

/* False only for lack of memory. */
static bool clear_classes(json_t *object) {
    return !json_is_object(object) || !json_object_set_new(object, "num_classes", json_integer(0));
}

json_t *fs_timm_headless(const json_t *config) {
    json_t *headless = fs_config_copy(config);
    if (clear_classes(headless) && clear_classes(json_object_get(headless, "pretrained_cfg")) &&
        clear_classes(json_object_get(headless, "model_args")))
        return headless;
    json_decref(headless);
    return NULL;
}
