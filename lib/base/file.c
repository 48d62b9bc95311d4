#include "base/file.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

static fewshot_status open_regular(const char *path, int *file, size_t *size) {
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    *file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*file < 0)
        return fs_fail_errno("%s", path);
    struct stat about;
    fewshot_status status = FEWSHOT_OK;
    if (fstat(*file, &about))
        status = fs_fail_errno("%s", path);
    else if (!S_ISREG(about.st_mode))
        status = fs_fail(FEWSHOT_ERROR_FORMAT, "%s: %s", path,
                         S_ISDIR(about.st_mode) ? "a folder, not a file" : "not a regular file");
    else
        *size = (size_t)about.st_size;
    if (status)
        close(*file);
    return status;
}

static fewshot_status read_all(int file, const char *path, char *data, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t got = read(file, data + done, size - done);
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return fs_fail(FEWSHOT_ERROR_IO, "%s: the file shrank while it was read", path);
        else if (errno != EINTR)
            return fs_fail_errno("%s", path);
    }
    data[size] = '\0';
    return FEWSHOT_OK;
}

fewshot_status fs_file_read(const char *path, size_t limit, char **data, size_t *size) {
    int file;
    *data = NULL;
    FS_TRY(open_regular(path, &file, size));
    fewshot_status status;
    if (*size > limit) {
        status = fs_fail(FEWSHOT_ERROR_LIMIT, "%s: %zu bytes is past the limit of %zu", path, *size,
                         limit);
    } else {
        *data = fs_alloc(*size + 1, 1);
        status = *data ? read_all(file, path, *data, *size) : FEWSHOT_ERROR_MEMORY;
    }
    close(file);
    if (status) {
        free(*data);
        *data = NULL;
    }
    return status;
}

fewshot_status fs_file_map(const char *path, fs_bytes *mapping) {
    int file;
    size_t size;
    *mapping = (fs_bytes){0};
    FS_TRY(open_regular(path, &file, &size));
    void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : NULL;
    const fewshot_status status = data == MAP_FAILED ? fs_fail_errno("%s", path) : FEWSHOT_OK;
    close(file);
    if (!status)
        *mapping = (fs_bytes){data, size};
    return status;
}

void fs_file_unmap(fs_bytes mapping) {
    if (mapping.data)
        munmap((void *)mapping.data, mapping.size);
}

/* Sets errno if it fails. */
static bool write_durably(int file, const fs_bytes *pieces, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (size_t done = 0; done < pieces[i].size;) {
            const ssize_t put =
                write(file, (const char *)pieces[i].data + done, pieces[i].size - done);
            if (put >= 0)
                done += (size_t)put;
            else if (errno != EINTR)
                return false;
        }
    return fsync(file) == 0;
}

/* As far as the file system and this user's rights allow. */
static void keep_access(int file, const struct stat *old) {
    const bool same_group =
        !fchown(file, old->st_uid, old->st_gid) || !fchown(file, (uid_t)-1, old->st_gid);
    /* Another group gets no more than everybody had. */
    const mode_t allowed = same_group ? 0777 : 0707 | (old->st_mode & 07) << 3;
    (void)fchmod(file, old->st_mode & allowed);
}

/* Writes a hidden file in `folder`, then renames it to `name`. Sets errno if it fails. */
static bool replace_in(int folder, const char *name, const struct stat *old, const fs_bytes *pieces,
                       size_t count) {
    unsigned long long unique;
    char draft[64];
    if (getentropy(&unique, sizeof unique))
        return false;
    fs_format(draft, sizeof draft, ".fewshot-%016llx.tmp", unique);
    const int file =
        openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? 0600 : 0666);
    if (file < 0)
        return false;
    if (old)
        keep_access(file, old);
    const bool replaced =
        write_durably(file, pieces, count) && renameat(folder, draft, folder, name) == 0;
    const int reason = errno;
    close(file);
    if (replaced) /* the new file is in place even where a folder cannot be synchronised */
        (void)fsync(folder);
    else
        unlinkat(folder, draft, 0);
    errno = reason;
    return replaced;
}

/* Unlike realpath(), also follows a link to a file that is not there yet. Sets errno if it fails.
 */
static bool follow_links(const char *path, char target[PATH_MAX]) {
    enum { MOST_LINKS = 40 };
    char link[PATH_MAX];
    size_t kept = 0;
    for (int links = 0; links <= MOST_LINKS; links++, path = link) {
        if (!fs_format(target + kept, PATH_MAX - kept, "%s", path)) {
            errno = ENAMETOOLONG;
            return false;
        }
        const ssize_t length = readlink(target, link, sizeof link - 1);
        if (length < 0)
            return errno == EINVAL || errno == ENOENT; /* not a link */
        link[length] = '\0';
        const char *slash = strrchr(target, '/'); /* a relative link starts from its own folder */
        kept = slash && link[0] != '/' ? (size_t)(slash + 1 - target) : 0;
    }
    errno = ELOOP;
    return false;
}

fewshot_status fs_file_replace(const char *path, const fs_bytes *pieces, size_t count) {
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return fs_fail(FEWSHOT_ERROR_IO, "cannot write %s: it is not a regular file", path);
    char target[PATH_MAX], parent[PATH_MAX];
    if (!follow_links(path, target))
        return fs_fail_errno("cannot write %s", path);
    const size_t length = strlen(target);
    if (!length || target[length - 1] == '/')
        return fs_fail(FEWSHOT_ERROR_IO, "cannot write \"%s\": a file name is missing", path);
    memcpy(parent, target, length + 1);
    const int folder = open(dirname(parent), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return fs_fail_errno("cannot write %s", path);
    const fewshot_status status =
        replace_in(folder, basename(target), exists ? &old : NULL, pieces, count)
            ? FEWSHOT_OK
            : fs_fail_errno("cannot write %s", path);
    close(folder);
    return status;
}
