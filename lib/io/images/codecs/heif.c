/* HEIC and AVIF through libheif. It applies the container's rotation and mirroring, which these
 * formats put in the place of EXIF's. */
#include <libheif/heif.h>

#include "io/images/codecs/codecs.h"

#define FUNCTIONS(X)                                                                               \
    X(heif_context_alloc)                                                                          \
    X(heif_context_set_max_decoding_threads)                                                       \
    X(heif_context_set_maximum_image_size_limit)                                                   \
    X(heif_context_read_from_memory_without_copy)                                                  \
    X(heif_context_get_primary_image_handle)                                                       \
    X(heif_context_free)                                                                           \
    X(heif_image_handle_get_width)                                                                 \
    X(heif_image_handle_get_height)                                                                \
    X(heif_image_handle_has_alpha_channel)                                                         \
    X(heif_image_handle_release)                                                                   \
    X(heif_decoding_options_alloc)                                                                 \
    X(heif_decoding_options_free)                                                                  \
    X(heif_decode_image)                                                                           \
    X(heif_image_get_width)                                                                        \
    X(heif_image_get_height)                                                                       \
    X(heif_image_get_plane_readonly)                                                               \
    X(heif_image_release)

/* How far the coded picture may exceed the size that the file declares: by a tile's padding. */
enum { MOST_PADDING = 2048 };

typedef struct decoder {
    struct {
        FUNCTIONS(FS_FUNCTION_POINTER)
    } lib;
    struct heif_context *context;
    struct heif_decoding_options *options;
    struct heif_image_handle *handle;
    struct heif_image *image;
} decoder;

static fewshot_status checked(struct heif_error error) {
    if (error.code == heif_error_Ok)
        return FEWSHOT_OK;
    if (error.subcode == heif_suberror_Security_limit_exceeded)
        return fs_fail(FEWSHOT_ERROR_LIMIT, "%s", error.message);
    const bool unsupported = error.code == heif_error_Unsupported_feature ||
                             error.code == heif_error_Unsupported_filetype;
    return fs_fail(unsupported ? FEWSHOT_ERROR_UNSUPPORTED : FEWSHOT_ERROR_FORMAT, "%s",
                   error.message);
}

static fewshot_status open_primary(decoder *self, fs_bytes file) {
    self->lib.heif_context_set_max_decoding_threads(self->context, 0);
    FS_TRY(checked(self->lib.heif_context_read_from_memory_without_copy(self->context, file.data,
                                                                        file.size, NULL)));
    FS_TRY(checked(self->lib.heif_context_get_primary_image_handle(self->context, &self->handle)));
    const size_t width = (size_t)self->lib.heif_image_handle_get_width(self->handle);
    const size_t height = (size_t)self->lib.heif_image_handle_get_height(self->handle);
    FS_TRY(fs_check_image_size(width, height));
    self->lib.heif_context_set_maximum_image_size_limit(self->context,
                                                        (int)fs_max(width, height) + MOST_PADDING);
    return FEWSHOT_OK;
}

static fewshot_status decode(decoder *self, fs_bytes file, fs_resizer *resizer) {
    FS_TRY(open_primary(self, file));
    const bool alpha = self->lib.heif_image_handle_has_alpha_channel(self->handle);
    self->options->convert_hdr_to_8bit = true;
    self->options->decoder_id = "aom"; /* for AVIF; dav1d prints its complaints */
    FS_TRY(checked(self->lib.heif_decode_image(
        self->handle, &self->image, heif_colorspace_RGB,
        alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB, self->options)));
    const enum heif_channel all = heif_channel_interleaved;
    int stride;
    const uint8_t *pixels = self->lib.heif_image_get_plane_readonly(self->image, all, &stride);
    if (!pixels)
        return fs_fail(FEWSHOT_ERROR_FORMAT, "it has no pixels");
    const fs_frame frame = {.width = (size_t)self->lib.heif_image_get_width(self->image, all),
                            .height = (size_t)self->lib.heif_image_get_height(self->image, all),
                            .format = alpha ? FEWSHOT_PIXELS_RGBA : FEWSHOT_PIXELS_RGB};
    FS_TRY(fs_resizer_start(resizer, &frame));
    fs_resizer_feed(resizer, pixels, (size_t)stride, frame.height);
    return FEWSHOT_OK;
}

fewshot_status fs_decode_heif(fs_bytes file, fs_resizer *resizer) {
    decoder self = {0};
    FS_TRY(fs_load_functions("libheif.so.1", FUNCTIONS(FS_FUNCTION_NAME), &self.lib));
    self.context = self.lib.heif_context_alloc();
    self.options = self.lib.heif_decoding_options_alloc();
    const fewshot_status status = decode(&self, file, resizer);
    self.lib.heif_image_release(self.image);
    self.lib.heif_image_handle_release(self.handle);
    self.lib.heif_decoding_options_free(self.options);
    self.lib.heif_context_free(self.context);
    return status;
}
