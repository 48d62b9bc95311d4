/* The JSON that says where embeddings come from: fewshot_backbone_identity(). */
#pragma once

#include "graph/plan.h"
#include "models/model.h"

/* `commit` may be NULL. */
fewshot_status fs_identity_write(const fs_model *model, const char *name, const char *commit,
                                 const char *fingerprint, fs_precision precision, char **text);

/* The strings belong to `object`. */
typedef struct fs_identity {
    json_t *object, *settings;
    const char *name;
    const char *commit;      /* or NULL */
    const char *fingerprint; /* NULL for external embeddings */
} fs_identity;

/* NULL and "external" stand for embeddings of unknown origin. Free it whatever the status. */
fewshot_status fs_identity_parse(const char *text, fs_identity *identity);
void fs_identity_free(fs_identity *identity);

/* Fails with MISMATCH, naming both backbones, unless embeddings of the two identities may be mixed:
 * the same fingerprint and the same settings, precision aside. External embeddings match only
 * external ones. Equal strings match without allocating. */
fewshot_status fs_identity_match(const char *expected, const char *found);
