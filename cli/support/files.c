#include "support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/console.h"

static mode_t usual_permissions(void) {
    const mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

/* The path of `name` in the folder that holds `path`. */
static char *beside(const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    return text_new("%.*s%s", slash ? (int)(slash - path + 1) : 0, path, name);
}

static void draft_release(draft_file *draft) {
    free(draft->target);
    free(draft->hidden);
}

bool draft_open(draft_file *draft, const char *path) {
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return fail("cannot write %s: it is %s", path,
                    S_ISDIR(old.st_mode) ? "a folder" : "not a regular file");
    if (exists ? access(path, W_OK) != 0 : errno != ENOENT)
        return fail_errno("cannot write %s", path);
    *draft = (draft_file){.path = path, .target = exists ? realpath(path, NULL) : strdup(path)};
    if (!draft->target)
        return fail_errno("cannot write %s", path);
    draft->hidden = beside(draft->target, ".fewshot-XXXXXX.tmp");
    const int file = mkostemps(draft->hidden, (int)strlen(".tmp"), O_CLOEXEC);
    if (file < 0) {
        say_errno("cannot write %s", path);
        draft_release(draft);
        return false;
    }
    /* Some file systems have no permissions to set. */
    (void)fchmod(file, exists ? old.st_mode & 0777 : usual_permissions());
    draft->file = must(fdopen(file, "w+b"));
    return true;
}

static void synchronise_folder_of(const char *path) {
    char *name = beside(path, ".");
    const int folder = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        (void)fsync(folder);
        close(folder);
    }
    free(name);
}

bool draft_close(draft_file *draft, bool complete) {
    bool placed = complete && !interrupted();
    if (placed && (fflush(draft->file) || ferror(draft->file) || fsync(fileno(draft->file)) ||
                   rename(draft->hidden, draft->target)))
        placed = fail_errno("cannot write %s", draft->path);
    fclose(draft->file);
    if (placed)
        synchronise_folder_of(draft->target);
    else
        unlink(draft->hidden);
    draft_release(draft);
    return placed;
}

bool write_file(const char *path, const void *bytes, size_t size) {
    draft_file draft;
    if (!draft_open(&draft, path))
        return false;
    fwrite(bytes, 1, size, draft.file);
    return draft_close(&draft, true);
}

bool check_writable(const char *path) {
    draft_file draft;
    if (!draft_open(&draft, path))
        return false;
    draft_close(&draft, false);
    return true;
}

bool is_file(const char *path) {
    struct stat about;
    return !stat(path, &about) && S_ISREG(about.st_mode);
}

bool is_folder(const char *path) {
    struct stat about;
    return !stat(path, &about) && S_ISDIR(about.st_mode);
}

static bool names_file(const char *path, const struct stat *file) {
    struct stat named;
    return !stat(path, &named) && named.st_dev == file->st_dev && named.st_ino == file->st_ino;
}

bool same_file(const char *first, const char *second) {
    struct stat about;
    return !stat(first, &about) && names_file(second, &about);
}

bool make_parents(const char *path) {
    char *folder = must(strdup(path));
    bool made = true;
    for (char *slash = strchr(folder + 1, '/'); made && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder, 0777) && errno != EEXIST)
            made = fail_errno("cannot create %s", folder);
        *slash = '/';
    }
    free(folder);
    return made;
}

/* Polls, because a blocked flock() would resume after Ctrl-C. */
static bool wait_for_lock(int file, const char *path) {
    enum { POLLS_PER_SECOND = 50 };
    for (int polls = 0; flock(file, LOCK_EX | LOCK_NB); polls++) {
        if (errno != EWOULDBLOCK)
            return fail_errno("cannot lock %s", path);
        if (polls == POLLS_PER_SECOND)
            say("waiting for another process to finish with %s", path);
        if (!wait_seconds(1.0 / POLLS_PER_SECOND))
            return false;
    }
    return true;
}

int lock_file(const char *path, int flags) {
    for (;;) {
        const int file = open(path, O_RDWR | O_CLOEXEC | flags, 0666);
        if (file < 0) {
            say_errno("%s", path);
            return -1;
        }
        struct stat about;
        const bool locked =
            wait_for_lock(file, path) && (!fstat(file, &about) || fail_errno("%s", path));
        if (locked && names_file(path, &about))
            return file;
        close(file);
        if (!locked)
            return -1;
    }
}
