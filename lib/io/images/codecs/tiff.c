/* TIFF through libtiff: the first page, one strip or row of tiles at a time. */
#include <stdio.h>
#include <tiffio.h>

#include "base/text.h"
#include "io/images/codecs/codecs.h"

#define FUNCTIONS(X)                                                                               \
    X(TIFFOpenOptionsAlloc)                                                                        \
    X(TIFFOpenOptionsSetMaxSingleMemAlloc)                                                         \
    X(TIFFOpenOptionsSetErrorHandlerExtR)                                                          \
    X(TIFFOpenOptionsSetWarningHandlerExtR)                                                        \
    X(TIFFOpenOptionsFree)                                                                         \
    X(TIFFClientOpenExt)                                                                           \
    X(TIFFGetField)                                                                                \
    X(TIFFRGBAImageBegin)                                                                          \
    X(TIFFRGBAImageGet)                                                                            \
    X(TIFFRGBAImageEnd)                                                                            \
    X(TIFFClose)

enum {
    MAX_BLOCK = 512 << 20, /* the most bytes in one strip or tile */
    REASON_SIZE = 1024     /* what TIFFRGBAImageBegin() expects */
};

typedef struct decoder {
    struct {
        FUNCTIONS(FS_FUNCTION_POINTER)
    } lib;
    fs_cursor cursor;
    TIFF *tiff;
    char reason[REASON_SIZE];
} decoder;

static tmsize_t read_bytes(thandle_t cursor, void *to, tmsize_t size) {
    return (tmsize_t)fs_cursor_read(cursor, to, (size_t)size);
}

static toff_t size_of(thandle_t cursor) {
    return ((fs_cursor *)cursor)->file.size;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    fs_cursor *cursor = handle;
    cursor->at = offset + (whence == SEEK_SET   ? 0
                           : whence == SEEK_CUR ? cursor->at
                                                : size_of(cursor));
    return cursor->at;
}

static int close_nothing(thandle_t cursor) {
    (void)cursor;
    return 0;
}

/* Keeps the latest message. Returning 1 keeps it from the process-wide handler, which prints. */
static int on_message(TIFF *tiff, void *reason, const char *module, const char *format,
                      va_list arguments) {
    (void)tiff, (void)module;
    if (reason)
        fs_vformat(reason, REASON_SIZE, format, arguments);
    return 1;
}

static uint32_t field_or(const decoder *self, uint32_t tag, uint32_t absent) {
    uint32_t value;
    return self->lib.TIFFGetField(self->tiff, tag, &value) ? value : absent;
}

/* Colours come multiplied by their alpha, except for grey that is interleaved with a straight one.
 */
static bool is_premultiplied(const TIFFRGBAImage *image) {
    const bool grey = image->photometric <= PHOTOMETRIC_MINISBLACK;
    return image->alpha && !(grey && image->isContig && image->alpha == EXTRASAMPLE_UNASSALPHA);
}

static void composite_premultiplied(uint8_t *rgba, size_t count) {
    for (; count--; rgba += 4) {
        for (size_t c = 0; c < 3; c++)
            rgba[c] = (uint8_t)fs_min((size_t)rgba[c] + 255 - rgba[3], 255);
        rgba[3] = 255;
    }
}

static fewshot_status read_bands(decoder *self, TIFFRGBAImage *image, fs_resizer *resizer) {
    const size_t width = image->width, height = image->height;
    const uint32_t strip = field_or(self, TIFFTAG_ROWSPERSTRIP, UINT32_MAX);
    const size_t band = fs_min(fs_max(field_or(self, TIFFTAG_TILELENGTH, strip), 1), height);
    uint32_t *raster = fs_alloc(band * width, sizeof *raster);
    fewshot_status status = raster ? FEWSHOT_OK : FEWSHOT_ERROR_MEMORY;
    for (size_t y = 0; y < height && !status; y += band) {
        const size_t rows = fs_min(band, height - y);
        image->row_offset = (int)y;
        if (!self->lib.TIFFRGBAImageGet(image, raster, (uint32_t)width, (uint32_t)rows)) {
            status = fs_fail(FEWSHOT_ERROR_FORMAT, "%s", self->reason);
            break;
        }
        if (is_premultiplied(image))
            composite_premultiplied((uint8_t *)raster, rows * width);
        fs_resizer_feed(resizer, (uint8_t *)raster, 4 * width, rows);
    }
    free(raster);
    return status;
}

static fewshot_status decode(decoder *self, fs_resizer *resizer) {
    if (field_or(self, TIFFTAG_SUBFILETYPE, 0) & FILETYPE_REDUCEDIMAGE)
        return fs_fail(FEWSHOT_ERROR_UNSUPPORTED, "it begins with a preview, as camera RAW does");
    TIFFRGBAImage image;
    if (!self->lib.TIFFRGBAImageBegin(&image, self->tiff, true, self->reason))
        return fs_fail(FEWSHOT_ERROR_UNSUPPORTED, "%s", self->reason);
    const fs_frame frame = {.width = image.width,
                            .height = image.height,
                            .format = FEWSHOT_PIXELS_RGBA,
                            .orientation = image.orientation};
    /* Rows as they are stored: libtiff can mirror a picture but not transpose it. */
    image.orientation = image.req_orientation = ORIENTATION_TOPLEFT;
    fewshot_status status = fs_resizer_start(resizer, &frame);
    if (!status)
        status = read_bands(self, &image, resizer);
    self->lib.TIFFRGBAImageEnd(&image);
    return status;
}

fewshot_status fs_decode_tiff(fs_bytes file, fs_resizer *resizer) {
    decoder self = {.cursor.file = file, .reason = "its data is invalid"};
    FS_TRY(fs_load_functions("libtiff.so.6", FUNCTIONS(FS_FUNCTION_NAME), &self.lib));
    TIFFOpenOptions *options = self.lib.TIFFOpenOptionsAlloc();
    if (!options)
        return FEWSHOT_ERROR_MEMORY;
    self.lib.TIFFOpenOptionsSetMaxSingleMemAlloc(options, MAX_BLOCK);
    self.lib.TIFFOpenOptionsSetErrorHandlerExtR(options, on_message, self.reason);
    self.lib.TIFFOpenOptionsSetWarningHandlerExtR(options, on_message, NULL);
    /* Nothing is written, but a function for it is required. */
    self.tiff = self.lib.TIFFClientOpenExt("TIFF", "rm", &self.cursor, read_bytes, read_bytes, seek,
                                           close_nothing, size_of, NULL, NULL, options);
    self.lib.TIFFOpenOptionsFree(options);
    if (!self.tiff)
        return fs_fail(FEWSHOT_ERROR_FORMAT, "%s", self.reason);
    const fewshot_status status = decode(&self, resizer);
    self.lib.TIFFClose(self.tiff);
    return status;
}
