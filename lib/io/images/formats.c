#include "io/images/formats.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "io/images/codecs/codecs.h"

typedef struct format {
    const char *name;
    fs_decoder *decode; /* NULL if this build has none */
    bool (*confirm)(fs_bytes start);
    const char *signatures[6]; /* '?' stands for any byte, and '_' for a zero */
} format;

/* "P1" to "P6" could begin any text, so the first number or comment must follow. */
static bool is_pnm(fs_bytes start) {
    char text[FS_SIGNATURE_SIZE + 1] = {0};
    memcpy(text, start.data, fs_min(start.size, FS_SIGNATURE_SIZE));
    const size_t blanks = strspn(text + 2, " \t\r\n");
    return text[1] >= '1' && text[1] <= '6' && blanks && strspn(text + 2 + blanks, "#0123456789");
}

/* The first match counts: some RAW files are TIFF files too. */
static const format FORMATS[] = {
    {"JPEG", FS_JPEG_DECODER, NULL, {"\xFF\xD8\xFF"}},
    {"PNG", FS_PNG_DECODER, NULL, {"\x89PNG"}},
    {"WebP", FS_WEBP_DECODER, NULL, {"RIFF????WEBP"}},
    {"GIF", FS_GIF_DECODER, NULL, {"GIF87a", "GIF89a"}},
    {"BMP", FS_BMP_DECODER, NULL, {"BM?????????????___"}},
    {"PNM", FS_PNM_DECODER, is_pnm, {"P"}},
    {"camera RAW", NULL, NULL, {"II*_????CR", "????ftypcrx ", "FUJIFILMCCD", "IIRO", "IIU_"}},
    {"TIFF", FS_TIFF_DECODER, NULL, {"II*_", "MM_*", "II+_", "MM_+"}},
    {"HEIC", FS_HEIF_DECODER, NULL, {"????ftyphei", "????ftyphev", "????ftypmif", "????ftypmsf1"}},
    {"AVIF", FS_HEIF_DECODER, NULL, {"????ftypavif", "????ftypavis"}},
    {"JPEG XL", NULL, NULL, {"\xFF\x0A", "___\x0CJXL "}},
    {"JPEG 2000", NULL, NULL, {"\xFF\x4F\xFF\x51", "___\x0CjP  "}},
    {"Photoshop", NULL, NULL, {"8BPS_"}},
    {"OpenEXR", NULL, NULL, {"v/1\x01"}},
};

static bool matches(fs_bytes start, const char *signature) {
    const char *bytes = start.data;
    if (!signature || start.size < strlen(signature))
        return false;
    for (size_t i = 0; signature[i]; i++)
        if (signature[i] != '?' && bytes[i] != (signature[i] == '_' ? 0 : signature[i]))
            return false;
    return true;
}

static const format *format_of(fs_bytes start) {
    for (const format *kind = FORMATS; kind < FORMATS + FS_COUNT(FORMATS); kind++)
        for (size_t i = 0; i < FS_COUNT(kind->signatures); i++)
            if (matches(start, kind->signatures[i]) && (!kind->confirm || kind->confirm(start)))
                return kind;
    return NULL;
}

const char *fs_image_format_name(size_t index) {
    for (size_t i = 0; i < FS_COUNT(FORMATS); i++)
        if (FORMATS[i].decode && index-- == 0)
            return FORMATS[i].name;
    return NULL;
}

ssize_t fs_read_signature(const char *path, char start[FS_SIGNATURE_SIZE]) {
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return -1;
    const ssize_t size = TEMP_FAILURE_RETRY(read(file, start, FS_SIGNATURE_SIZE));
    const int reason = errno;
    close(file);
    errno = reason;
    return size;
}

bool fs_has_image_signature(fs_bytes start) {
    return format_of(start) != NULL;
}

bool fs_has_image_extension(const char *name) {
    static const char *const extensions[] = {
        "jpg", "jpeg", "jpe", "jfif", "png",  "webp", "gif",  "bmp", "pbm", "pgm", "ppm",
        "pnm", "pam",  "tif", "tiff", "heic", "heif", "avif", "jxl", "jp2", "tga", "dcm",
    };
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < FS_COUNT(extensions); i++)
        if (!strcasecmp_l(dot + 1, extensions[i], fs_c_locale()))
            return true;
    return false;
}

fewshot_status fs_decode_image(fs_bytes file, fs_resizer *resizer) {
    if (!file.size)
        return fs_fail(FEWSHOT_ERROR_FORMAT, "the file is empty");
    if (matches(file, "version https://git-lfs"))
        return fs_fail(FEWSHOT_ERROR_FORMAT, "a Git LFS pointer, not an image: run git lfs pull");
    const format *kind = format_of(file);
    if (!kind)
        return fs_fail(FEWSHOT_ERROR_FORMAT, "not an image in any known format");
    if (!kind->decode)
        return fs_fail(FEWSHOT_ERROR_UNSUPPORTED, "this build cannot decode %s images", kind->name);
    errno = 0;
    const fewshot_status status = kind->decode(file, resizer);
    if (status && errno == ENOMEM)
        return fs_fail(FEWSHOT_ERROR_MEMORY, "out of memory while decoding");
    if (status == FEWSHOT_ERROR_FORMAT)
        return fs_fail_within(status, "damaged %s image", kind->name);
    if (status == FEWSHOT_ERROR_UNSUPPORTED)
        return fs_fail_within(status, "cannot decode this %s image", kind->name);
    return status;
}
