#include "numpy/npz.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <unzip.h>

#include "support/console.h"
#include "support/files.h"
#include "support/text.h"

/* Real embeddings hardly compress, so features that inflate a hundredfold are a bomb, unless they
 * are small. Strings are padded and do compress well, but are not kept in that form. */
static const uint64_t MAX_ARRAY_BYTES = (uint64_t)32 << 30, SMALL_ARRAY_BYTES = 256 << 20;
enum { MAX_INFLATION = 100, CASE_SENSITIVE = 1, STORED = 0, READ_SIZE = 1 << 18 };

typedef struct npz_archive {
    const char *path;
    int file;
    uint64_t size;
    unzFile zip;

    /* The open array. */
    char *member; /* "path: name", for messages */
    unz_file_info64 about;
    npy_source source;
    uint64_t position;
    uLong checksum; /* of what has been read */
} npz_archive;

bool is_npz(const char *path) {
    if (has_suffix(path, ".npz") || has_suffix(path, ".npy"))
        return !is_folder(path);
    FILE *file = is_file(path) ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    char start[4];
    const bool zip = fread(start, sizeof start, 1, file) && !memcmp(start, "PK\3\4", sizeof start);
    fclose(file);
    return zip;
}

/* minizip copies uncompressed members byte by byte, which takes twice as long as reading them. */
static ssize_t read_stored(npz_archive *archive, void *buffer, size_t size) {
    const ssize_t got = pread(archive->file, buffer, size, (off_t)archive->position);
    if (got > 0) {
        archive->position += (uint64_t)got;
        archive->checksum = crc32(archive->checksum, buffer, (uInt)got);
    }
    return got;
}

static bool read_member(void *user, void *buffer, size_t size) {
    npz_archive *archive = user;
    for (size_t done = 0; done < size;) {
        char *next = (char *)buffer + done;
        const size_t wanted = smaller(size - done, READ_SIZE);
        const ssize_t got = archive->about.compression_method == STORED
                                ? read_stored(archive, next, wanted)
                                : unzReadCurrentFile(archive->zip, next, (unsigned)wanted);
        if (got == UNZ_ERRNO)
            return fail_errno("%s", archive->member);
        if (got <= 0)
            return fail("%s is damaged", archive->member);
        done += (size_t)got;
        if (interrupted())
            return false;
    }
    return true;
}

/* Makes the array `name` the current member, if there is one. */
static bool find_member(npz_archive *archive, const char *name) {
    free(archive->member);
    archive->member = text_new("%s: %s", archive->path, name);
    char *file = text_new("%s.npy", name);
    const bool found = unzLocateFile(archive->zip, file, CASE_SENSITIVE) == UNZ_OK;
    free(file);
    return found;
}

static bool open_member(npz_archive *archive) {
    unz_file_info64 *about = &archive->about;
    if (unzGetCurrentFileInfo64(archive->zip, about, NULL, 0, NULL, 0, NULL, 0) != UNZ_OK)
        return fail("%s is damaged", archive->member);
    if (about->uncompressed_size > MAX_ARRAY_BYTES)
        return fail("%s is past the limit of %" PRIu64 " GiB", archive->member,
                    MAX_ARRAY_BYTES >> 30);
    if (about->compressed_size > archive->size || unzOpenCurrentFile(archive->zip) != UNZ_OK)
        return fail("%s is damaged", archive->member);
    archive->source = (npy_source){archive->member, about->uncompressed_size, read_member, archive};
    archive->position = unzGetCurrentFileZStreamPos64(archive->zip);
    archive->checksum = 0;
    return true;
}

static bool close_member(const npz_archive *archive) {
    const bool stored = archive->about.compression_method == STORED;
    return (unzCloseCurrentFile(archive->zip) == UNZ_OK &&
            (!stored || archive->checksum == archive->about.crc)) ||
           fail("%s is damaged: its checksum is wrong", archive->member);
}

static bool check_finite(const npz_archive *archive, const embeddings *table) {
    for (size_t row = 0; row < table->count; row++) {
        int finite = 1;
        for (size_t column = 0; column < table->width; column++)
            finite &= fabsf(table->features[row * table->width + column]) < INFINITY;
        if (!finite)
            return fail("%s: row %zu holds NaN or infinity", archive->member, row);
    }
    return true;
}

static bool read_features(npz_archive *archive, embeddings *table) {
    if (!find_member(archive, "features"))
        return fail("%s has no array named \"features\": save embeddings with numpy.savez(file, "
                    "features=..., labels=...), or unpack an archive of images",
                    archive->path);
    if (!open_member(archive))
        return false;
    const uint64_t size = archive->source.size;
    if (size > SMALL_ARRAY_BYTES && size / MAX_INFLATION > archive->about.compressed_size)
        return fail("%s inflates to %" PRIu64 " MiB, past the limit of %d times its stored size",
                    archive->member, size >> 20, MAX_INFLATION);
    return npy_read_matrix(&archive->source, &table->features, &table->count, &table->width) &&
           close_member(archive) && check_finite(archive, table);
}

static bool read_strings(npz_archive *archive, const char *name, size_t count,
                         npy_strings *strings) {
    return !find_member(archive, name) ||
           (open_member(archive) && npy_read_strings(&archive->source, count, strings) &&
            close_member(archive));
}

static bool read_identity(npz_archive *archive, embeddings *table) {
    npy_strings identity = {0};
    const bool read = read_strings(archive, "backbone", 1, &identity);
    if (read && identity.items && identity.items[0])
        table->identity = must(strdup(identity.items[0]));
    npy_strings_free(&identity);
    return read;
}

static bool read_archive(npz_archive *archive, embeddings *table) {
    struct stat about;
    if (fstat(archive->file, &about))
        return fail_errno("%s", archive->path);
    archive->size = (uint64_t)about.st_size;
    archive->zip = S_ISREG(about.st_mode) ? unzOpen64(archive->path) : NULL;
    if (!archive->zip)
        return fail("%s is cut short, or is not an archive from numpy.savez(file, features=...)",
                    archive->path);
    const bool read = read_features(archive, table) &&
                      read_strings(archive, "labels", table->count, &table->labels) &&
                      read_strings(archive, "paths", table->count, &table->paths) &&
                      read_strings(archive, "groups", table->count, &table->groups) &&
                      read_identity(archive, table);
    unzClose(archive->zip);
    free(archive->member);
    return read;
}

bool npz_read(const char *path, embeddings *table) {
    *table = (embeddings){0};
    npz_archive archive = {.path = path, .file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (archive.file < 0)
        return fail_errno("%s", path);
    const bool read = read_archive(&archive, table);
    close(archive.file);
    return read;
}

void embeddings_free(embeddings *table) {
    free(table->features);
    npy_strings_free(&table->labels);
    npy_strings_free(&table->paths);
    npy_strings_free(&table->groups);
    free(table->identity);
    *table = (embeddings){0};
}
