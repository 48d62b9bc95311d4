/* Hugging Face model folders, read and written. */
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "models/assemble.h"

enum { MAX_CONFIG_BYTES = 16 << 20, MAX_SHARDS = 1024 };

static const char CONFIG[] = "config.json", PREPROCESSOR[] = "preprocessor_config.json";
static const char WEIGHTS[] = "model.safetensors", INDEX[] = "model.safetensors.index.json";
static const char EXTRAS[] = "backbone.fewshot", EXTRAS_KIND[] = "backbone";

typedef struct path {
    char text[PATH_MAX + NAME_MAX + 2]; /* too long a path is cut, and still too long to open */
} path;

static path path_in(const char *folder, const char *name) {
    path joined;
    fs_format(joined.text, sizeof joined.text, "%s/%s", folder, name);
    return joined;
}

/* Only a file that is certainly absent counts as such: any other trouble is met on reading it. */
static bool is_present(const char *folder, const char *name) {
    struct stat about;
    const path file = path_in(folder, name);
    return !lstat(file.text, &about) || errno != ENOENT;
}

static fewshot_status within(const char *folder, fewshot_status status) {
    return status ? fs_fail_within(status, "%s", folder) : FEWSHOT_OK;
}

/* ---- Opening ---- */

static fewshot_status read_json(const char *folder, const char *name, json_t **object) {
    const path file = path_in(folder, name);
    char *text;
    size_t size;
    FS_TRY(fs_file_read(file.text, MAX_CONFIG_BYTES, &text, &size));
    const size_t mark = strncmp(text, "\xEF\xBB\xBF", 3) != 0 ? 0 : 3; /* left by some editors */
    const fewshot_status status = fs_json_parse(text + mark, size - mark, file.text, object);
    free(text);
    return status;
}

static fewshot_status read_configs(fs_model *model, const char *folder,
                                   const fewshot_options *options) {
    static const char *const labels[] = {"id2label", "label2id", "label_names",
                                         "label_descriptions"};
    FS_TRY(read_json(folder, CONFIG, &model->config));
    for (size_t i = 0; i < FS_COUNT(labels); i++)
        json_object_del(model->config, labels[i]);
    const bool needs_processor = !fs_config_is_timm(model->config);
    const bool has_processor = needs_processor && is_present(folder, PREPROCESSOR);
    if (has_processor)
        FS_TRY(read_json(folder, PREPROCESSOR, &model->preprocessor));
    FS_TRY(within(folder, fs_model_declare(model)));
    if (needs_processor && !has_processor)
        fs_notice(options, FEWSHOT_NONE,
                  "%s has no %s: using the usual preprocessing of its architecture", folder,
                  PREPROCESSOR);
    return FEWSHOT_OK;
}

static fewshot_status map_file(fs_model *model, const char *folder, const char *name,
                               size_t *capacity) {
    FS_TRY(fs_reserve(&model->files, capacity, model->file_count + 1, sizeof *model->files));
    const path file = path_in(folder, name);
    FS_TRY(fs_safetensors_open(file.text, &model->files[model->file_count]));
    model->file_count++;
    return FEWSHOT_OK;
}

static fewshot_status map_shards(fs_model *model, const char *folder, json_t *weight_map) {
    const char *names[MAX_SHARDS], *tensor;
    size_t capacity = 0;
    json_t *value;
    json_object_foreach (weight_map, tensor, value) {
        const char *name = json_string_value(value), *extension = name ? strrchr(name, '.') : NULL;
        if (!extension || strcmp(extension, ".safetensors") != 0 || strchr(name, '/'))
            return fs_fail(FEWSHOT_ERROR_FORMAT,
                           "%s/%s: the shard of %s is not a safetensors file in this folder",
                           folder, INDEX, tensor);
        size_t shard = 0;
        while (shard < model->file_count && strcmp(names[shard], name) != 0)
            shard++;
        if (shard < model->file_count)
            continue;
        if (shard == MAX_SHARDS)
            return fs_fail(FEWSHOT_ERROR_LIMIT, "%s/%s: past the limit of %d shards", folder, INDEX,
                           MAX_SHARDS);
        names[shard] = name;
        FS_TRY(map_file(model, folder, name, &capacity));
    }
    return FEWSHOT_OK;
}

static fewshot_status map_weights(fs_model *model, const char *folder) {
    if (!is_present(folder, WEIGHTS) && is_present(folder, INDEX)) {
        json_t *index;
        FS_TRY(read_json(folder, INDEX, &index));
        const fewshot_status status =
            map_shards(model, folder, json_object_get(index, "weight_map"));
        json_decref(index);
        return status;
    }
    if (!is_present(folder, WEIGHTS) && is_present(folder, "pytorch_model.bin"))
        return fs_fail(FEWSHOT_ERROR_NOT_FOUND,
                       "%s has no %s, and pytorch_model.bin is a pickle: save the model again as "
                       "safetensors",
                       folder, WEIGHTS);
    return map_file(model, folder, WEIGHTS, &(size_t){0});
}

/* A prefix is there only if the checkpoint was saved with a head. */
static const char *find_prefix(const fs_model *model) {
    const char *prefix = fs_transformers_prefix(model->config);
    for (size_t file = 0; file < model->file_count; file++)
        for (size_t i = 0; i < model->files[file].count; i++)
            if (!strncmp(model->files[file].tensors[i].name, prefix, strlen(prefix)))
                return prefix;
    return "";
}

static fewshot_status settle_with_extras(fs_model *model, const char *folder, const fs_saved *saved,
                                         const fewshot_options *options) {
    FS_TRY(within(
        folder, fs_extras_settle(model, saved, json_object_get(saved->fields, "extras"), options)));
    char fingerprint[FS_FINGERPRINT_SIZE];
    fs_model_fingerprint(model, fingerprint);
    const char *recorded = json_string_value(json_object_get(saved->fields, "fingerprint"));
    const bool learned =
        model->scorer.weight || model->defaults.base_mean.data || model->defaults.temperature != 0;
    if (learned && (!recorded || strcmp(recorded, fingerprint) != 0))
        return fs_fail(FEWSHOT_ERROR_MISMATCH,
                       "%s was saved with other weights; remove it to use these without it",
                       saved->name);
    return FEWSHOT_OK;
}

static fewshot_status open_folder(fs_model *model, const char *folder,
                                  const fewshot_options *options) {
    FS_TRY(read_configs(model, folder, options));
    FS_TRY(map_weights(model, folder));
    FS_TRY(within(folder, fs_model_bind(model, 0, model->files, model->file_count,
                                        find_prefix(model), false)));
    if (!is_present(folder, EXTRAS))
        return within(folder, fs_model_settle(model, options));
    const path file = path_in(folder, EXTRAS);
    fs_saved saved;
    FS_TRY(fs_saved_open((fs_source){.path = file.text}, EXTRAS_KIND, &saved));
    const fewshot_status status = settle_with_extras(model, folder, &saved, options);
    fs_saved_close(&saved);
    return status;
}

fewshot_status fs_model_open(const char *folder, const fewshot_options *options, fs_model **model) {
    fs_model *made = fs_calloc(1, sizeof *made);
    return fs_model_deliver(made, made ? open_folder(made, folder, options) : FEWSHOT_ERROR_MEMORY,
                            model);
}

/* ---- Saving ---- */

static fewshot_status make_folders(const char *folder) {
    path partial = path_in(folder, "");
    for (char *slash = partial.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(partial.text, 0777) && errno != EEXIST)
            return fs_fail_errno("%s", partial.text);
        *slash = '/';
    }
    return FEWSHOT_OK;
}

/* Releases `object`. */
static fewshot_status write_json(const char *folder, const char *name, json_t *object) {
    char *text;
    FS_TRY(fs_json_finish(object, &text));
    const path file = path_in(folder, name);
    const fewshot_status status =
        fs_file_replace(file.text, (fs_bytes[]){{text, strlen(text)}, {"\n", 1}}, 2);
    free(text);
    return status;
}

/* The body under Python's names, with the tensors that Python misses although nothing uses them. */
static void list_body(const fs_model *model, fs_draft *draft) {
    const fs_architecture *architecture = &model->architecture;
    for (size_t i = 0; i < model->weight_count; i++) {
        const fs_weight *weight = &model->weights[i];
        const fs_tensor *tensor = &weight->parameter.tensor;
        if (weight->part != FS_PART_BODY)
            continue;
        const bool in_tower =
            architecture->naming == FS_NAMING_CLIP && !strstr(weight->name, "visual_projection");
        fs_draft_tensor(draft, in_tower ? fs_transformers_prefix(model->config) : "", weight->name,
                        fs_tensor_view(tensor->dtype, tensor->data, tensor->rank, tensor->shape));
        const char *statistic = strstr(weight->name, "running_var");
        if (statistic) {
            char name[2 * FS_WEIGHT_NAME_SIZE];
            fs_format(name, sizeof name, "%.*snum_batches_tracked", (int)(statistic - weight->name),
                      weight->name);
            fs_draft_new_tensor(draft, name, FS_I64, 0, NULL);
        }
    }
    if (architecture->naming == FS_NAMING_DINOV2)
        fs_draft_new_tensor(draft, "embeddings.mask_token", FS_F32,
                            FS_SHAPE(1, architecture->vit.width));
}

static fewshot_status write_weights(const fs_model *model, const char *folder) {
    fs_draft draft = {0};
    list_body(model, &draft);
    fs_draft_field(&draft, "format", json_string("pt"));
    const path file = path_in(folder, WEIGHTS);
    const fewshot_status status =
        draft.status ? draft.status
                     : fs_safetensors_write(draft.tensors, draft.count, draft.fields,
                                            (fs_destination){.path = file.text});
    fs_draft_free(&draft);
    return status;
}

static fewshot_status write_extras(const fs_model *model, const char *folder) {
    char fingerprint[FS_FINGERPRINT_SIZE];
    fs_model_fingerprint(model, fingerprint);
    fs_draft draft = {0};
    fs_draft_field(&draft, "extras", fs_extras_export(model, &draft));
    fs_draft_field(&draft, "fingerprint", json_string(fingerprint));
    const path file = path_in(folder, EXTRAS);
    return fs_draft_finish(&draft, EXTRAS_KIND, (fs_destination){.path = file.text});
}

fewshot_status fs_model_save(const fs_model *model, const char *folder) {
    if (!*folder)
        return fs_fail(FEWSHOT_ERROR_ARGUMENT, "the name of the folder is empty");
    FS_TRY(make_folders(folder));
    /* The weights come first, as the likeliest to fill the disk, and config.json comes last, so
     * that a new folder opens only when it is whole. */
    FS_TRY(write_weights(model, folder));
    FS_TRY(write_extras(model, folder));
    if (fs_config_is_timm(model->config))
        return write_json(folder, CONFIG, fs_timm_headless(model->config));
    FS_TRY(write_json(folder, PREPROCESSOR, json_incref(model->preprocessor)));
    return write_json(folder, CONFIG,
                      fs_transformers_headless(model->config, &model->architecture));
}
