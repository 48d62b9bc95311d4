/* The contents of a prototype set. Clones share them, so only a sole owner may change them. */
#pragma once

#include "api/origin.h"
#include "base/shared.h"
#include "heads/support.h"

typedef struct fs_store {
    fs_shared shared;
    fs_origin origin;
    uint64_t next_id;

    char **labels; /* [class_count], in natural order; each has an example */
    size_t class_count, class_capacity;

    /* One allocation, which starts at `embeddings`. */
    size_t count, capacity;
    float *embeddings;
    uint32_t *classes;
    uint64_t *ids;            /* ascending */
    char **sources, **groups; /* an entry may be NULL, and is never empty */
} fs_store;

/* Borrowed examples on their way in. A row whose label is NULL is left out. */
typedef struct fs_new_examples {
    size_t count;
    const void *embeddings; /* floats, which may be unaligned */
    const char *const *labels;
    const char *const *sources, *const *groups; /* either may be NULL */
} fs_new_examples;

fewshot_status fs_store_new(const fs_origin *origin, size_t capacity, fs_store **examples);
void fs_store_release(fs_store *examples);

/* Appends all rows under new ids, or none. They may point into `examples`. */
fewshot_status fs_store_append(fs_store *examples, fs_new_examples rows);

/* The same for every example of `other`, which may be `examples`. */
fewshot_status fs_store_merge(fs_store *examples, const fs_store *other);

/* Copies the examples with their ids, and leaves room for `spare` more. */
fewshot_status fs_store_copy(const fs_store *examples, size_t spare, fs_store **copy);

/* Removes those of the examples in [first, end) that are of a class. */
void fs_store_remove(fs_store *examples, size_t class_index, size_t first, size_t end);

/* The class `label` must exist. */
fewshot_status fs_store_rename(fs_store *examples, const char *label, const char *new_label);

/* The index of a class, or FEWSHOT_NONE. */
size_t fs_store_class(const fs_store *examples, const char *label);

/* A view without groups, which is all that predicting needs. */
fs_support fs_store_support(const fs_store *examples);

/* A view with the named groups numbered, for fitting. Free `support->groups` afterwards. */
fewshot_status fs_store_grouped_support(const fs_store *examples, fs_support *support);

/* ---- Files ---- */

void fs_store_export(const fs_store *examples, fs_draft *draft);
fewshot_status fs_store_import(const fs_saved *saved, fs_store **examples);
