#include "hub/cache.h"

#include <inttypes.h>
#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hub/http.h"
#include "support/console.h"

enum { MAX_NAME = 200, MAX_LINE = 4096 };

static const char HEX_DIGITS[] = "0123456789abcdef";
static const char NAME_CHARACTERS[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";

/* ---- Names ---- */

/* The number of plain names that slashes join into `path`, or 0 if it is anything else. */
static size_t count_names(const char *path) {
    if (strlen(path) > MAX_NAME || strstr(path, ".."))
        return 0;
    for (size_t count = 1;; count++) {
        const size_t length = strspn(path, NAME_CHARACTERS);
        if (!length || path[0] == '.' || (path[length] && path[length] != '/'))
            return 0;
        if (!path[length])
            return count;
        path += length + 1;
    }
}

bool is_plain_name(const char *name) {
    return count_names(name) == 1;
}

bool is_commit(const char *text) {
    return text && strspn(text, HEX_DIGITS) == COMMIT_DIGITS && !text[COMMIT_DIGITS];
}

bool parse_etag(const char *header, hub_blob *blob) {
    if (!strncmp(header, "W/", 2))
        header += 2;
    const char *quote = *header == '"' ? "\"" : "";
    header += strlen(quote);
    const size_t digits = strspn(header, HEX_DIGITS);
    snprintf(blob->etag, sizeof blob->etag, "%.*s", (int)digits, header);
    return (digits == COMMIT_DIGITS || digits == SHA256_DIGITS) && !strcmp(header + digits, quote);
}

/* ---- Places ---- */

static const char *home_folder(void) {
    return environment("HOME") ? environment("HOME") : "";
}

/* The path in an environment variable, followed by `rest`, or NULL. */
static char *path_from(const char *variable, const char *rest) {
    const char *path = environment(variable);
    if (!path)
        return NULL;
    const bool at_home = path[0] == '~' && (path[1] == '/' || !path[1]);
    return text_new("%s%s%s", at_home ? home_folder() : "", path + at_home, rest);
}

static char *in_hub_home(const char *name) {
    char *home = path_from("HF_HOME", "");
    if (!home)
        home = path_from("XDG_CACHE_HOME", "/huggingface");
    if (!home)
        home = text_new("%s/.cache/huggingface", home_folder());
    char *path = text_new("%s/%s", home, name);
    free(home);
    return path;
}

static char *cache_root(void) {
    char *root = path_from("HF_HUB_CACHE", "");
    if (!root)
        root = path_from("HUGGINGFACE_HUB_CACHE", "");
    return root ? root : in_hub_home("hub");
}

bool hub_model_parse(const char *name, hub_model *model) {
    const char *at = strchrnul(name, '@');
    *model = (hub_model){.repository = must(strndup(name, (size_t)(at - name))),
                         .revision = must(strdup(*at ? at + 1 : "main"))};
    const char *repository = model->repository;
    if (count_names(repository) != 2 || strstr(repository, "--") || !count_names(model->revision)) {
        hub_model_free(model);
        return false;
    }
    const int owner = (int)strcspn(repository, "/");
    char *root = cache_root();
    char *folder = text_new("models--%.*s--%s", owner, repository, repository + owner + 1);
    model->folder = text_new("%s/%s", root, folder);
    model->locks = text_new("%s/.locks/%s", root, folder);
    free(folder);
    free(root);
    return true;
}

void hub_model_free(hub_model *model) {
    free(model->repository);
    free(model->revision);
    free(model->folder);
    free(model->locks);
    *model = (hub_model){0};
}

/* ---- Contents ---- */

/* No white space is kept, so a token cannot carry a second header. */
static char *first_word(const char *text) {
    static const char spaces[] = " \t\r\n";
    text += strspn(text, spaces);
    return *text ? must(strndup(text, strcspn(text, spaces))) : NULL;
}

/* Frees `path`. */
static char *first_word_of_file(char *path) {
    char text[MAX_LINE] = "";
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return NULL;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return first_word(text);
}

char *hub_token(void) {
    if (environment_flag("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        return NULL;
    if (environment("HF_TOKEN"))
        return first_word(environment("HF_TOKEN"));
    char *path = path_from("HF_TOKEN_PATH", "");
    return first_word_of_file(path ? path : in_hub_home("token"));
}

char *cached_commit(const hub_model *model) {
    if (is_commit(model->revision))
        return must(strdup(model->revision));
    char *commit = first_word_of_file(text_new("%s/refs/%s", model->folder, model->revision));
    if (is_commit(commit))
        return commit;
    free(commit);
    return NULL;
}

static bool hash_matches(FILE *file, const hub_blob *blob) {
    const bool from_git = strlen(blob->etag) == COMMIT_DIGITS;
    const struct nettle_hash *hash = from_git ? &nettle_sha1 : &nettle_sha256;
    union {
        struct sha1_ctx sha1;
        struct sha256_ctx sha256;
    } state;
    uint8_t block[1 << 16], digest[SHA256_DIGEST_SIZE];
    hash->init(&state);
    if (from_git) {
        const int length = snprintf((char *)block, sizeof block, "blob %" PRIu64, blob->size);
        hash->update(&state, (size_t)length + 1, block);
    }
    for (size_t size; (size = fread(block, 1, sizeof block, file)) > 0;)
        hash->update(&state, size, block);
    hash->digest(&state, hash->digest_size, digest);
    char digits[SHA256_DIGITS + 1] = "";
    base16_encode_update(digits, hash->digest_size, digest);
    return !strcmp(digits, blob->etag);
}

bool holds_blob(const char *path, const hub_blob *blob) {
    struct stat about;
    if (stat(path, &about) || (uint64_t)about.st_size != blob->size)
        return false;
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    const bool matches = hash_matches(file, blob);
    fclose(file);
    return matches;
}
