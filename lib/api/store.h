/* The contents of a prototype set. Clones share them, so only a sole owner may append. */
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

/* A new array with the label of each example, or NULL. */
const char **fs_store_row_labels(const fs_store *examples);

/* All the examples as rows, under the given labels. */
fs_new_examples fs_store_as_rows(const fs_store *examples, const char *const *labels);

/* Copies the examples with their ids, giving each its entry of `labels` or, for NULL, leaving it
 * out. The copy has room for `spare` more. */
fewshot_status fs_store_relabel(const fs_store *examples, const char *const *labels, size_t spare,
                                fs_store **copy);

/* The index of a class, or FEWSHOT_NONE. */
size_t fs_store_class(const fs_store *examples, const char *label);

/* A view without groups, which is all that predicting needs. */
fs_support fs_store_support(const fs_store *examples);

/* A view with the named groups numbered, for fitting. Free `support->groups` afterwards. */
fewshot_status fs_store_grouped_support(const fs_store *examples, fs_support *support);

/* ---- Files ---- */

void fs_store_export(const fs_store *examples, fs_draft *draft);
fewshot_status fs_store_import(const fs_saved *saved, fs_store **examples);
