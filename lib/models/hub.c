#include "models/hub.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

/* The parts between the slashes of `text`; or 0 if one is empty, starts with a dot or has a
 * character that the hub does not allow. Text that passes cannot leave a folder. */
static size_t count_parts(const char *text) {
    static const char allowed[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-";
    for (size_t parts = 1;; parts++) {
        const size_t length = strspn(text, allowed);
        if (!length || *text == '.' || (text[length] && text[length] != '/'))
            return 0;
        if (!text[length])
            return parts;
        text += length + 1;
    }
}

static bool is_commit(const char *text) {
    return strspn(text, "0123456789abcdef") == FS_COMMIT_SIZE - 1 && !text[FS_COMMIT_SIZE - 1];
}

static const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

/* As huggingface_hub finds it. */
static fewshot_status find_cache(char root[PATH_MAX]) {
    static const struct {
        const char *variable, *below;
    } places[] = {{"HF_HUB_CACHE", ""},
                  {"HUGGINGFACE_HUB_CACHE", ""},
                  {"HF_HOME", "/hub"},
                  {"XDG_CACHE_HOME", "/huggingface/hub"}};
    const char *start = "~", *below = "/.cache/huggingface/hub", *home = "";
    for (size_t i = FS_COUNT(places); i-- > 0;)
        if (variable(places[i].variable)) {
            start = variable(places[i].variable);
            below = places[i].below;
        }
    if (start[0] == '~' && (!start[1] || start[1] == '/')) {
        home = variable("HOME");
        start++;
    }
    if (!home)
        return fs_fail(FEWSHOT_ERROR_NOT_FOUND, "there is no hub cache: set HOME or HF_HOME");
    if (!fs_format(root, PATH_MAX, "%s%s%s", home, start, below))
        return fs_fail(FEWSHOT_ERROR_LIMIT, "the path of the hub cache is too long");
    return FEWSHOT_OK;
}

static fewshot_status resolve_revision(const char *repository, const char *revision,
                                       char commit[FS_COMMIT_SIZE]) {
    if (is_commit(revision)) {
        memcpy(commit, revision, FS_COMMIT_SIZE);
        return FEWSHOT_OK;
    }
    char path[2 * PATH_MAX], *text;
    size_t size;
    fs_format(path, sizeof path, "%s/refs/%s", repository, revision);
    FS_TRY(fs_file_read(path, 1024, &text, &size));
    text[strcspn(text, " \r\n")] = '\0';
    const bool valid = is_commit(text);
    if (valid)
        memcpy(commit, text, FS_COMMIT_SIZE);
    free(text);
    return valid ? FEWSHOT_OK : fs_fail(FEWSHOT_ERROR_FORMAT, "%s does not hold a commit", path);
}

fewshot_status fs_locate_in_cache(const char *name, const char *revision, fs_location *location) {
    if (count_parts(name) != 2)
        return fs_fail(FEWSHOT_ERROR_NOT_FOUND,
                       "backbone %s: neither a folder nor a hub name such as org/name", name);
    if (revision && !count_parts(revision))
        return fs_fail(FEWSHOT_ERROR_ARGUMENT, "backbone %s: \"%s\" is not a revision", name,
                       revision);
    char root[PATH_MAX], repository[PATH_MAX];
    FS_TRY(find_cache(root));
    const int owner = (int)strcspn(name, "/");
    fs_format(location->name, sizeof location->name, "%s", name);
    fs_format(repository, sizeof repository, "%s/models--%.*s--%s", root, owner, name,
              name + owner + 1);
    const fewshot_status status =
        resolve_revision(repository, revision ? revision : "main", location->commit);
    if (status && status != FEWSHOT_ERROR_NOT_FOUND)
        return status;
    if (!status) {
        struct stat about;
        fs_format(location->folder, sizeof location->folder, "%s/snapshots/%s", repository,
                  location->commit);
        if (!stat(location->folder, &about) || errno != ENOENT) /* opening it meets other trouble */
            return FEWSHOT_OK;
    }
    const char *at = revision ? "@" : "";
    revision = revision ? revision : "";
    return fs_fail(FEWSHOT_ERROR_NOT_FOUND,
                   "backbone %s%s%s: neither a folder nor in the hub cache %s; fetch it with "
                   "`fewshot pull %s%s%s`",
                   name, at, revision, root, name, at, revision);
}

static fewshot_status locate_folder(const char *path, const struct stat *about,
                                    fs_location *location) {
    if (!S_ISDIR(about->st_mode))
        return fs_fail(FEWSHOT_ERROR_FORMAT,
                       "backbone %s: a file, but the folder that holds config.json is needed",
                       path);
    if (!realpath(path, location->folder))
        return fs_fail_errno("backbone %s", path);
    memcpy(location->name, location->folder, strlen(location->folder) + 1);
    location->commit[0] = '\0';
    return FEWSHOT_OK;
}

fewshot_status fs_locate_model(const char *model, fs_location *location) {
    struct stat about;
    if (!stat(model, &about))
        return locate_folder(model, &about, location);
    /* A service may run in a folder that it cannot search, and still has its cache. */
    const bool may_be_absent = errno == ENOENT || errno == ENOTDIR || errno == EACCES;
    if (!may_be_absent || *model == '/' || *model == '.')
        return fs_fail_errno("backbone %s", model);
    char name[PATH_MAX];
    fs_format(name, sizeof name, "%s", model);
    char *revision = strchr(name, '@');
    if (revision)
        *revision++ = '\0';
    return fs_locate_in_cache(name, revision, location);
}
