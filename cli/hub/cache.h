/* The standard Hugging Face cache, and the names that may become paths in it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { COMMIT_DIGITS = 40, SHA256_DIGITS = 64 };

/* "org/name[@revision]", taken apart. */
typedef struct hub_model {
    char *repository, *revision;
    char *folder, *locks; /* in the cache */
} hub_model;

/* Returns false, silently, if `name` is not one that the hub could have. */
bool hub_model_parse(const char *name, hub_model *model);
void hub_model_free(hub_model *model);

bool is_commit(const char *text);

/* Whether a name from a server is a file name and nothing more. */
bool is_plain_name(const char *name);

/* The user's access token as a new string, or NULL. */
char *hub_token(void);

/* The commit that the cache has for the model's revision, as a new string, or NULL. */
char *cached_commit(const hub_model *model);

/* A file as the hub describes it. Its etag is a SHA-256, or for small files git's SHA-1. */
typedef struct hub_blob {
    char etag[SHA256_DIGITS + 1];
    uint64_t size;
} hub_blob;

/* Takes the hash out of an ETag header, if that is what it holds. */
bool parse_etag(const char *header, hub_blob *blob);

/* Whether the file at `path` exists and has the blob's size and hash. */
bool holds_blob(const char *path, const hub_blob *blob);
