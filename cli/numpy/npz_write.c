#include "numpy/npz.h"

#include <string.h>
#include <zip.h>

#include "support/console.h"
#include "support/files.h"
#include "support/text.h"

enum { STORED = 0, WRITE_SIZE = 1 << 20, SHAPE_SIZE = 48 };

static bool write_bytes(zipFile zip, const void *bytes, size_t size) {
    for (size_t done = 0; done < size; done += WRITE_SIZE)
        if (interrupted() || zipWriteInFileInZip(zip, (const char *)bytes + done,
                                                 (unsigned)smaller(size - done, WRITE_SIZE)))
            return false;
    return true;
}

/* Every member has the same date, so that equal embeddings give equal files. */
static bool begin_array(zipFile zip, const char *file, const char *type, const char *shape) {
    const zip_fileinfo about = {.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
    char header[NPY_HEADER_SIZE];
    npy_format_header(header, type, shape);
    return !zipOpenNewFileInZip64(zip, file, &about, NULL, 0, NULL, 0, NULL, STORED, 0, true) &&
           write_bytes(zip, header, sizeof header);
}

static bool write_features(zipFile zip, const embeddings *table) {
    char shape[SHAPE_SIZE];
    snprintf(shape, sizeof shape, "(%zu, %zu)", table->count, table->width);
    return begin_array(zip, "features.npy", "f4", shape) &&
           write_bytes(zip, table->features, table->count * table->width * sizeof(float)) &&
           !zipCloseFileInZip(zip);
}

/* Returns the number of characters, and stores them unless `codes` is NULL. */
static size_t decode(const char *text, uint32_t *codes) {
    size_t length = 0;
    for (; text && *text; length++) {
        const uint32_t code = utf8_next(&text);
        if (codes)
            codes[length] = code;
    }
    return length;
}

static bool write_strings(zipFile zip, const char *file, const char *const *items, size_t count,
                          const char *shape) {
    if (!items)
        return true;
    size_t longest = 1;
    for (size_t i = 0; i < count; i++)
        longest = larger(longest, decode(items[i], NULL));
    char type[24];
    snprintf(type, sizeof type, "U%zu", longest);
    uint32_t *codes = allocate(longest, sizeof *codes);
    bool written = begin_array(zip, file, type, shape);
    for (size_t i = 0; written && i < count; i++) {
        memset(codes, 0, longest * sizeof *codes);
        decode(items[i], codes);
        written = write_bytes(zip, codes, longest * sizeof *codes);
    }
    free(codes);
    return written && !zipCloseFileInZip(zip);
}

static bool write_arrays(zipFile zip, const embeddings *table) {
    char shape[SHAPE_SIZE];
    snprintf(shape, sizeof shape, "(%zu,)", table->count);
    const char *identity = table->identity;
    return write_features(zip, table) &&
           write_strings(zip, "labels.npy", table->labels.items, table->count, shape) &&
           write_strings(zip, "paths.npy", table->paths.items, table->count, shape) &&
           write_strings(zip, "groups.npy", table->groups.items, table->count, shape) &&
           write_strings(zip, "backbone.npy", &identity, 1, "()");
}

/* minizip writes to the draft's stream, which the draft alone opens and closes. */
static voidpf borrow_stream(voidpf stream, const void *name, int mode) {
    (void)name;
    (void)mode;
    return stream;
}

static int return_stream(voidpf opaque, voidpf stream) {
    (void)opaque;
    return fflush(stream);
}

bool npz_write(const char *path, const embeddings *table) {
    draft_file draft;
    if (!draft_open(&draft, path))
        return false;
    zlib_filefunc64_def stream;
    fill_fopen64_filefunc(&stream);
    stream.zopen64_file = borrow_stream;
    stream.zclose_file = return_stream;
    stream.opaque = draft.file;
    zipFile zip = zipOpen2_64(path, APPEND_STATUS_CREATE, NULL, &stream);
    bool written = zip && write_arrays(zip, table);
    written = zip && !zipClose(zip, NULL) && written;
    if (!written && !interrupted())
        say_errno("cannot write %s", path);
    return draft_close(&draft, written);
}
