/* Turns, resizes and crops a picture while its rows arrive, holding only the few rows under the
 * filter. The result has the bits that Pillow gives for the upright picture. */
#pragma once

#include "io/images/axis.h"

enum { FS_MAX_IMAGE_SIDE = 100000, FS_MAX_IMAGE_PIXELS = 1 << 28 };

/* A picture as it is stored. */
typedef struct fs_frame {
    size_t width, height;
    fewshot_pixel_format format;
    unsigned orientation; /* as in EXIF; anything but 2 to 8 is upright */
    unsigned halvings;    /* the rows arrive shrunk by 2^halvings, with sizes rounded up */
} fs_frame;

/* Zeroed to begin with. It keeps its memory from one picture to the next. */
typedef struct fs_resizer {
    const fs_preprocessing *preprocessing; /* the owner sets this before each picture */
    size_t width, height;                  /* of the upright result, once started */

    const fs_resample_kernels *kernels;
    fewshot_pixel_format format;
    bool transposed, down_first;
    fs_axis across, down;
    size_t input_length, result_length, window_length; /* of their padded rows */
    size_t rows_fed;

    /* Rows that wait for the horizontal pass. */
    fs_pixel *strip, *columns;
    size_t strip_rows;

    /* Rows that wait for the vertical pass, from number `window_first` of those that it needs. */
    fs_pixel *window;
    size_t window_first, window_rows, window_capacity, rows_blended;

    fs_pixel *result, *line;
    uint8_t *rgb; /* room for the upright result, for an owner that has none */
    fs_layout memory;
} fs_resizer;

size_t fs_pixel_size(fewshot_pixel_format format);

/* Refuses a picture that is empty or past the limits. */
fewshot_status fs_check_image_size(size_t width, size_t height);

/* How often a decoder may halve the picture, at most `most` times, and leave detail to spare. */
unsigned fs_resizer_halvings(const fs_resizer *resizer, const fs_frame *frame, unsigned most);

/* Checks the limits, so decoders call it before they allocate. */
fewshot_status fs_resizer_start(fs_resizer *resizer, const fs_frame *frame);

/* Takes the next `count` rows, from the top. */
void fs_resizer_feed(fs_resizer *resizer, const uint8_t *rows, size_t stride, size_t count);

/* After the last row, writes height x width x 3 bytes. */
void fs_resizer_finish(const fs_resizer *resizer, uint8_t *rgb);

void fs_resizer_release(fs_resizer *resizer);
