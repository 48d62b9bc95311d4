/* BMP through the system's stb_image header. It is compiled in, for this format alone, because the
 * shared library has process-wide settings that a host may have changed. */
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_NO_SIMD
#define STBI_ASSERT(condition) ((void)0)
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_image.h>

#include "io/images/codecs/codecs.h"
#include "io/images/integers.h"

enum { FILE_HEADER = 14, OS2_HEADER = 12, WINDOWS_HEADER = 40, UNCOMPRESSED = 0, BIT_FIELDS = 3 };

/* stb_image reads zeros past the end of a file, so the header's claims are checked first. */
static fewshot_status measure(fs_bytes file, fs_frame *frame) {
    const uint8_t *bytes = file.data, *header = bytes + FILE_HEADER;
    const bool os2 = fs_little_endian(header, 4) == OS2_HEADER;
    if (file.size < (size_t)FILE_HEADER + (os2 ? OS2_HEADER : WINDOWS_HEADER))
        return fs_fail_cut_short();
    const size_t field = os2 ? 2 : 4;
    frame->width = fs_little_endian(header + 4, field);
    /* A negative height means rows from the top. */
    frame->height = (size_t)llabs((int32_t)fs_little_endian(header + 4 + field, field));
    FS_TRY(fs_check_image_size(frame->width, frame->height));
    const uint32_t compression = os2 ? UNCOMPRESSED : fs_little_endian(header + 16, 4);
    if (compression != UNCOMPRESSED && compression != BIT_FIELDS)
        return fs_fail(FEWSHOT_ERROR_UNSUPPORTED, "compressed BMP is not supported");
    const size_t bits = fs_little_endian(header + 6 + 2 * field, 2);
    const size_t row = fs_divide_up(frame->width * bits, 8),
                 start = fs_little_endian(bytes + 10, 4);
    if (!bits || start < FILE_HEADER + fs_little_endian(header, 4))
        return fs_fail(FEWSHOT_ERROR_FORMAT, "its header is invalid");
    if (file.size < start + (frame->height - 1) * fs_round_up(row, 4) + row)
        return fs_fail_cut_short();
    return FEWSHOT_OK;
}

fewshot_status fs_decode_bmp(fs_bytes file, fs_resizer *resizer) {
    fs_frame frame = {.format = FEWSHOT_PIXELS_RGBA};
    FS_TRY(measure(file, &frame));
    FS_TRY(fs_resizer_start(resizer, &frame));
    int width, height, channels;
    uint8_t *pixels = stbi_load_from_memory(file.data, (int)fs_min(file.size, INT_MAX), &width,
                                            &height, &channels, STBI_rgb_alpha);
    if (!pixels)
        return fs_fail(FEWSHOT_ERROR_FORMAT, "%s", stbi_failure_reason());
    fs_resizer_feed(resizer, pixels, 4 * frame.width, frame.height);
    stbi_image_free(pixels);
    return FEWSHOT_OK;
}
