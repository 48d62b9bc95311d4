/* transformers' config.json, which also describes the library's own two small networks. */
#include <string.h>

#include "base/memory.h"
#include "models/config.h"

typedef struct model_type model_type;
typedef void type_reader(fs_config *config, const model_type *type, fs_architecture *architecture);

struct model_type {
    const char *name, *prefix, *headless_class;
    type_reader *read;
    fs_family family;
    fs_naming naming;
    bool registers;
};

static fs_activation read_activation(fs_config *config, const char *usual) {
    const char *name = fs_config_text(config, "hidden_act", usual);
    if (!strcmp(name, "gelu"))
        return FS_GELU;
    if (!strcmp(name, "quick_gelu"))
        return FS_QUICK_GELU;
    if (strcmp(name, "relu") != 0)
        fs_config_fail(config, FEWSHOT_ERROR_UNSUPPORTED, "unknown activation \"%s\"", name);
    return FS_RELU;
}

static void read_resnet(fs_config *config, const model_type *type, fs_architecture *architecture) {
    (void)type;
    fs_resnet *resnet = &architecture->resnet;
    *resnet = (fs_resnet){.depths = {3, 4, 6, 3}, .widths = {256, 512, 1024, 2048}};
    resnet->stem_width = fs_config_size(config, "embedding_size", 64, FS_MAX_CHANNELS);
    fs_config_stages(config, "depths", resnet->depths, FS_MAX_BLOCKS / FS_STAGES);
    fs_config_stages(config, "hidden_sizes", resnet->widths, FS_MAX_CHANNELS);
    resnet->strides_first_stage = fs_config_flag(config, "downsample_in_first_stage", false);
    resnet->strides_first_layer = fs_config_flag(config, "downsample_in_bottleneck", false);
    const char *layer = fs_config_text(config, "layer_type", "bottleneck");
    resnet->bottleneck = !strcmp(layer, "bottleneck");
    if (!resnet->bottleneck && strcmp(layer, "basic") != 0)
        fs_config_fail(config, FEWSHOT_ERROR_UNSUPPORTED, "unknown layer_type \"%s\"", layer);
    if (read_activation(config, "relu") != FS_RELU)
        fs_config_fail(config, FEWSHOT_ERROR_UNSUPPORTED, "a ResNet's hidden_act must be relu");
    for (size_t stage = 0; stage < FS_STAGES; stage++)
        architecture->blocks += resnet->depths[stage];
}

static void read_small(fs_config *config, const model_type *type, fs_architecture *architecture) {
    (void)type;
    architecture->blocks = 4;
    architecture->channels = fs_config_size(config, "hidden_size", 64, FS_MAX_CHANNELS);
}

/* What the transformer types share; the arguments are their classes' defaults. */
static void read_encoder(fs_config *config, fs_architecture *architecture, size_t patch_size,
                         double epsilon, const char *activation) {
    fs_vit *vit = &architecture->vit;
    architecture->blocks = fs_config_size(config, "num_hidden_layers", 12, FS_MAX_BLOCKS);
    vit->width = fs_config_size(config, "hidden_size", 768, FS_MAX_CHANNELS);
    vit->heads = fs_config_size(config, "num_attention_heads", 12, FS_MAX_CHANNELS);
    vit->mlp_width = fs_config_size(config, "intermediate_size", 3072, FS_MAX_CHANNELS);
    vit->patch_size = fs_config_side(config, "patch_size", patch_size);
    vit->grid = fs_config_side(config, "image_size", 224) / vit->patch_size;
    vit->epsilon = (float)fs_config_positive(config, "layer_norm_eps", epsilon);
    vit->activation = read_activation(config, activation);
    vit->qkv_bias = fs_config_flag(config, "qkv_bias", true);
}

static void read_vit(fs_config *config, const model_type *type, fs_architecture *architecture) {
    (void)type;
    read_encoder(config, architecture, 16, 1e-12, "gelu");
}

static void read_dinov2(fs_config *config, const model_type *type, fs_architecture *architecture) {
    fs_vit *vit = &architecture->vit;
    read_encoder(config, architecture, type->registers ? 16 : 14, 1e-6, "gelu");
    vit->mlp_width = (size_t)((double)vit->width * fs_config_positive(config, "mlp_ratio", 4));
    vit->layer_scale = true;
    vit->antialias = type->registers;
    if (type->registers)
        vit->registers = fs_config_count(config, "num_register_tokens", 4, FS_MAX_CHANNELS);
    if (fs_config_flag(config, "use_swiglu_ffn", false))
        fs_config_fail(config, FEWSHOT_ERROR_UNSUPPORTED, "use_swiglu_ffn is not supported");
}

static void read_clip(fs_config *config, const model_type *type, fs_architecture *architecture) {
    const bool two_towers = !strcmp(type->name, "clip");
    const char *class =
        json_string_value(json_array_get(fs_config_value(config, "architectures"), 0));
    if (class ? !strcmp(class, "CLIPModel") || strstr(class, "WithProjection") : two_towers)
        architecture->vit.projection =
            fs_config_size(config, "projection_dim", 512, FS_MAX_CHANNELS);
    if (two_towers)
        config->object = fs_config_value(config, "vision_config");
    read_encoder(config, architecture, 32, 1e-5, "quick_gelu");
    architecture->vit.pre_norm = true;
}

static const model_type types[] = {
    {"resnet", "resnet.", "ResNetModel", read_resnet, FS_FAMILY_RESNET, FS_NAMING_TRANSFORMERS,
     false},
    {"vit", "vit.", "ViTModel", read_vit, FS_FAMILY_VIT, FS_NAMING_TRANSFORMERS, false},
    {"vit_mae", "vit.", "ViTMAEModel", read_vit, FS_FAMILY_VIT, FS_NAMING_TRANSFORMERS, false},
    {"dinov2", "dinov2.", "Dinov2Model", read_dinov2, FS_FAMILY_VIT, FS_NAMING_DINOV2, false},
    {"dinov2_with_registers", "dinov2_with_registers.", "Dinov2WithRegistersModel", read_dinov2,
     FS_FAMILY_VIT, FS_NAMING_DINOV2, true},
    {"clip", "vision_model.", "CLIPVisionModel", read_clip, FS_FAMILY_VIT, FS_NAMING_CLIP, false},
    {"clip_vision_model", "vision_model.", "CLIPVisionModel", read_clip, FS_FAMILY_VIT,
     FS_NAMING_CLIP, false},
    {"conv4", "", "Conv4", read_small, FS_FAMILY_CONV4, FS_NAMING_TRANSFORMERS, false},
    {"resnet12", "", "ResNet12", read_small, FS_FAMILY_RESNET12, FS_NAMING_TRANSFORMERS, false},
};

static const model_type *find_type(const json_t *config) {
    const char *name = json_string_value(json_object_get(config, "model_type"));
    for (size_t i = 0; name && i < FS_COUNT(types); i++)
        if (!strcmp(types[i].name, name))
            return &types[i];
    return NULL;
}

fewshot_status fs_transformers_read(json_t *object, fs_architecture *architecture) {
    fs_config config = {.object = object};
    const char *name = fs_config_text(&config, "model_type", NULL);
    if (!name)
        return fs_fail(FEWSHOT_ERROR_FORMAT, "there is neither a model_type nor an architecture");
    const model_type *type = find_type(object);
    if (!type)
        return fs_fail(FEWSHOT_ERROR_UNSUPPORTED,
                       "unknown architecture \"%s\"; ResNet, ViT, DINOv2, MAE and CLIP are known",
                       name);
    *architecture = (fs_architecture){.family = type->family, .naming = type->naming};
    type->read(&config, type, architecture);
    if (fs_config_size(&config, "num_channels", 3, FS_MAX_CHANNELS) != 3)
        fs_config_fail(&config, FEWSHOT_ERROR_UNSUPPORTED, "num_channels must be 3");
    return config.status;
}

const char *fs_transformers_prefix(const json_t *config) {
    const model_type *type = find_type(config);
    return type ? type->prefix : "";
}

json_t *fs_transformers_headless(const json_t *config, const fs_architecture *architecture) {
    const model_type *type = find_type(config);
    const size_t projection = architecture->vit.projection;
    const json_t *own =
        strcmp(type->name, "clip") != 0 ? config : json_object_get(config, "vision_config");
    json_t *headless = json_is_object(own) ? fs_config_copy(own) : json_object();
    json_t *changes = json_pack(
        "{ss s[s]}", "model_type",
        type->naming == FS_NAMING_CLIP ? "clip_vision_model" : type->name, "architectures",
        projection ? "CLIPVisionModelWithProjection" : type->headless_class);
    /* Without these, transformers takes the number format from the weights. */
    json_object_del(headless, "dtype");
    json_object_del(headless, "torch_dtype");
    if (json_object_update_new(headless, changes) ||
        (projection &&
         json_object_set_new(headless, "projection_dim", json_integer((json_int_t)projection)))) {
        json_decref(headless);
        return NULL;
    }
    return headless;
}
