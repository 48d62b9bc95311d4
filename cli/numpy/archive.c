#include "numpy/archive.h"

#include <string.h>

#include "support/console.h"

/* The fixed sizes of the records. The offsets of their fields, below, are those of APPNOTE.TXT. */
enum { END_SIZE = 22, LOCATOR_SIZE = 20, END64_SIZE = 56, ENTRY_SIZE = 46, LOCAL_SIZE = 30 };
enum { STORED = 0, DEFLATED = 8, ENCRYPTED = 1, ZIP64_FIELD = 1, MAX_DEFLATE_RATIO = 1032 };
enum { PIECE_SIZE = 1 << 18 }; /* is summed while it is still in the cache */

static uint64_t little_endian(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    while (size--)
        value = value << 8 | bytes[size];
    return value;
}

static bool is_record(const uint8_t *bytes, const char signature[4]) {
    return !memcmp(bytes, signature, 4);
}

static bool read_at(const zip_archive *archive, uint64_t offset, void *buffer, size_t size) {
    return offset <= archive->size && !fseeko(archive->file, (off_t)offset, SEEK_SET) &&
           fread(buffer, 1, size, archive->file) == size;
}

/* ---- The directory ---- */

/* The end record may be followed by a comment, and preceded by the way to its 64-bit form. */
static bool locate_directory(const zip_archive *archive, uint64_t *offset, uint64_t *size) {
    uint8_t tail[LOCATOR_SIZE + END_SIZE + UINT16_MAX], wide[END64_SIZE];
    const size_t length = archive->size < sizeof tail ? (size_t)archive->size : sizeof tail;
    if (length < END_SIZE || !read_at(archive, archive->size - length, tail, length))
        return false;
    const uint8_t *end = tail + length - END_SIZE;
    for (; !is_record(end, "PK\5\6"); end--)
        if (end == tail)
            return false;
    *size = little_endian(end + 12, 4);
    *offset = little_endian(end + 16, 4);
    if (end - tail < LOCATOR_SIZE || !is_record(end - LOCATOR_SIZE, "PK\6\7"))
        return true;
    if (!read_at(archive, little_endian(end - LOCATOR_SIZE + 8, 8), wide, sizeof wide))
        return false;
    *size = little_endian(wide + 40, 8);
    *offset = little_endian(wide + 48, 8);
    return is_record(wide, "PK\6\6");
}

bool zip_open(FILE *file, zip_archive *archive) {
    const off_t end = fseeko(file, 0, SEEK_END) ? -1 : ftello(file);
    *archive = (zip_archive){.file = file, .size = (uint64_t)end};
    uint64_t offset, size;
    if (end < 0 || !locate_directory(archive, &offset, &size) || size > archive->size ||
        size > ZIP_MAX_DIRECTORY)
        return false;
    archive->directory_size = (size_t)size;
    archive->directory = allocate(archive->directory_size, 1);
    if (read_at(archive, offset, archive->directory, archive->directory_size))
        return true;
    zip_close(archive);
    return false;
}

void zip_close(zip_archive *archive) {
    free(archive->directory);
}

/* Each number that is too large for its place stands, in order, in one of the extra fields. */
static void widen(zip_member *member, const uint8_t *extra, size_t left) {
    uint64_t *numbers[] = {&member->size, &member->stored_size, &member->offset};
    for (size_t size; left >= 4; extra += size, left -= size) {
        size = smaller(4 + (size_t)little_endian(extra + 2, 2), left);
        for (size_t i = 0, at = 4; i < COUNT(numbers) && at + 8 <= size; i++)
            if (little_endian(extra, 2) == ZIP64_FIELD && *numbers[i] == UINT32_MAX) {
                *numbers[i] = little_endian(extra + at, 8);
                at += 8;
            }
    }
}

bool zip_find(const zip_archive *archive, const char *file_name, zip_member *member) {
    const uint8_t *entry = archive->directory;
    size_t left = archive->directory_size;
    for (size_t size; left >= ENTRY_SIZE && is_record(entry, "PK\1\2");
         entry += size, left -= size) {
        const size_t name_size = (size_t)little_endian(entry + 28, 2);
        const size_t extra_size = (size_t)little_endian(entry + 30, 2);
        size = ENTRY_SIZE + name_size + extra_size + (size_t)little_endian(entry + 32, 2);
        if (size > left)
            return false;
        if (name_size != strlen(file_name) || memcmp(entry + ENTRY_SIZE, file_name, name_size) != 0)
            continue;
        *member = (zip_member){.flags = (unsigned)little_endian(entry + 8, 2),
                               .method = (unsigned)little_endian(entry + 10, 2),
                               .expected_checksum = (uLong)little_endian(entry + 16, 4),
                               .stored_size = little_endian(entry + 20, 4),
                               .size = little_endian(entry + 24, 4),
                               .offset = little_endian(entry + 42, 4)};
        widen(member, entry + ENTRY_SIZE + name_size, extra_size);
        return true;
    }
    return false;
}

/* ---- Members ---- */

static bool refuse(const zip_member *member) {
    return ferror(member->file) ? fail_errno("%s", member->name)
                                : fail("%s is damaged", member->name);
}

bool zip_begin(const zip_archive *archive, zip_member *member, const char *name) {
    member->name = name;
    member->file = archive->file;
    member->unread = member->stored_size;
    if (member->flags & ENCRYPTED || (member->method != STORED && member->method != DEFLATED))
        return fail("%s is encrypted, or compressed otherwise than by deflate", name);
    const uint64_t ratio = member->method == STORED ? 1 : MAX_DEFLATE_RATIO;
    uint8_t local[LOCAL_SIZE];
    if (member->stored_size > archive->size || member->size / ratio > member->stored_size ||
        !read_at(archive, member->offset, local, sizeof local) || !is_record(local, "PK\3\4") ||
        fseeko(member->file, (off_t)(little_endian(local + 26, 2) + little_endian(local + 28, 2)),
               SEEK_CUR))
        return refuse(member);
    return member->method == STORED || inflateInit2(&member->inflater, -MAX_WBITS) == Z_OK ||
           fail("%s: out of memory", name);
}

static bool take_stored(zip_member *member, uint8_t *bytes, size_t size) {
    if (size > member->unread || fread(bytes, 1, size, member->file) != size)
        return false;
    member->unread -= size;
    return true;
}

static bool take_inflated(zip_member *member, uint8_t *bytes, size_t size) {
    z_stream *inflater = &member->inflater;
    inflater->next_out = bytes;
    inflater->avail_out = (uInt)size;
    for (int status = Z_OK; inflater->avail_out; status = inflate(inflater, Z_NO_FLUSH)) {
        if (status != Z_OK)
            return false;
        if (inflater->avail_in)
            continue;
        inflater->next_in = member->input;
        inflater->avail_in =
            member->unread < ZIP_INPUT_SIZE ? (uInt)member->unread : ZIP_INPUT_SIZE;
        if (!take_stored(member, member->input, inflater->avail_in))
            return false;
    }
    return true;
}

bool zip_read(zip_member *member, void *buffer, size_t size) {
    for (size_t done = 0; done < size; done += PIECE_SIZE) {
        uint8_t *piece = (uint8_t *)buffer + done;
        const size_t length = smaller(size - done, PIECE_SIZE);
        if (interrupted())
            return false;
        if (!(member->method == STORED ? take_stored : take_inflated)(member, piece, length))
            return refuse(member);
        member->checksum = crc32(member->checksum, piece, (uInt)length);
    }
    return true;
}

bool zip_end(zip_member *member, bool completely) {
    inflateEnd(&member->inflater); /* accepts one that was never started */
    return completely && (member->checksum == member->expected_checksum ||
                          fail("%s is damaged: its checksum is wrong", member->name));
}
