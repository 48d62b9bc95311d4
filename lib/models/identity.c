#include "models/identity.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

static const char EXTERNAL[] = "external";

fewshot_status fs_identity_write(const fs_model *model, const char *name, const char *commit,
                                 const char *fingerprint, fs_precision precision, char **text) {
    fewshot_options resolved = {0};
    fs_option_put_int(&resolved, FS_OPTION_POOLING, model->pooling);
    fs_option_put_int(&resolved, FS_OPTION_PRECISION, precision);
    json_t *settings =
        json_pack("{ss sI so so}", "embedding", model->standard ? "standard" : "full", "image_size",
                  (json_int_t)model->preprocessing.side, "pooling",
                  fs_option_to_json(&resolved, FS_OPTION_POOLING), "precision",
                  fs_option_to_json(&resolved, FS_OPTION_PRECISION));
    return fs_json_finish(json_pack("{so so ss sI so}", "name", fs_json_text(name), "commit",
                                    commit ? json_string(commit) : json_null(), "fingerprint",
                                    fingerprint, "width", (json_int_t)model->width, "settings",
                                    settings),
                          text);
}

fewshot_status fs_identity_parse(const char *text, fs_identity *identity) {
    *identity = (fs_identity){.name = EXTERNAL};
    if (!text || !strcmp(text, EXTERNAL))
        return FEWSHOT_OK;
    FS_TRY(fs_json_parse(text, strlen(text), "the backbone's identity", &identity->object));
    fs_config fields = {.object = identity->object};
    identity->name = fs_config_text(&fields, "name", "");
    identity->commit = fs_config_text(&fields, "commit", NULL);
    identity->fingerprint = fs_config_text(&fields, "fingerprint", NULL);
    identity->settings = fs_config_value(&fields, "settings");
    if (!identity->fingerprint && strcmp(identity->name, EXTERNAL) != 0)
        fs_config_fail(&fields, FEWSHOT_ERROR_FORMAT, "there is no fingerprint");
    return fields.status ? fs_fail_within(fields.status, "the backbone's identity") : FEWSHOT_OK;
}

void fs_identity_free(fs_identity *identity) {
    json_decref(identity->object);
    *identity = (fs_identity){0};
}

enum { SETTING_SIZE = 32 };

static void show_setting(const fs_identity *identity, const char *key, char text[SETTING_SIZE]) {
    const json_t *value = json_object_get(identity->settings, key);
    if (json_is_string(value))
        fs_format(text, SETTING_SIZE, "%s", json_string_value(value));
    else
        fs_format(text, SETTING_SIZE, "%.15g", json_number_value(value));
}

static fewshot_status compare(const fs_identity *expected, const fs_identity *found) {
    static const char *const defining[] = {"embedding", "image_size", "pooling"};
    if (!expected->fingerprint != !found->fingerprint)
        return fs_fail(FEWSHOT_ERROR_MISMATCH, "the backbone %s is needed, not %s", expected->name,
                       found->name);
    const bool differ =
        expected->fingerprint && strcmp(expected->fingerprint, found->fingerprint) != 0;
    if (differ && !strcmp(expected->name, found->name))
        return fs_fail(
            FEWSHOT_ERROR_MISMATCH,
            "the backbone %s has had two sets of weights: fingerprint %s is needed, not %s",
            expected->name, expected->fingerprint, found->fingerprint);
    if (differ)
        return fs_fail(FEWSHOT_ERROR_MISMATCH,
                       "the backbone %s (fingerprint %s) is needed, not %s (fingerprint %s)",
                       expected->name, expected->fingerprint, found->name, found->fingerprint);
    for (size_t i = 0; i < FS_COUNT(defining); i++) {
        char needed[SETTING_SIZE], given[SETTING_SIZE];
        show_setting(expected, defining[i], needed);
        show_setting(found, defining[i], given);
        if (strcmp(needed, given) != 0)
            return fs_fail(FEWSHOT_ERROR_MISMATCH, "the backbone %s is needed with %s=%s, not %s",
                           expected->name, defining[i], needed, given);
    }
    return FEWSHOT_OK;
}

fewshot_status fs_identity_match(const char *expected, const char *found) {
    if (expected && found && !strcmp(expected, found))
        return FEWSHOT_OK;
    fs_identity first, second = {0};
    fewshot_status status = fs_identity_parse(expected, &first);
    if (!status)
        status = fs_identity_parse(found, &second);
    if (!status)
        status = compare(&first, &second);
    fs_identity_free(&first);
    fs_identity_free(&second);
    return status;
}
