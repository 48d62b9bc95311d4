/* The transforms of Winograd's algorithm for 3 x 3 convolutions. It makes a square of outputs from
 * a square of inputs two wider, with one product for each input, or "point": 36 for 4 x 4 outputs
 * instead of 144, and 16 for 2 x 2 instead of 36. Channels come in multiples of
 * FS_WINOGRAD_CHANNELS. */
#pragma once

#include "kernels/dispatch.h"
#include "kernels/tile.h"

enum { FS_WINOGRAD_CHANNELS = 16, FS_WINOGRAD_MOST_POINTS = 36 };

/* The part of a square of outputs that lies inside the image. */
typedef struct fs_winograd_block {
    size_t height, width, channels;
    size_t line_stride; /* floats between the output's lines */
} fs_winograd_block;

typedef struct fs_winograd_transforms {
    size_t outputs, inputs; /* along a side */
    size_t points;

    /* count x 9 x FS_WINOGRAD_CHANNELS weights to count x points x FS_WINOGRAD_CHANNELS. */
    void (*filter)(const float *taps, size_t count, float *points);

    /* A square of pixels to points x channels. */
    void (*input)(const float *const *pixels, size_t channels, float *points);

    /* points x channels to pixels, through an epilogue of at most a leaky ReLU. */
    void (*output)(const float *points, fs_winograd_block block, fs_output out);
} fs_winograd_transforms;

typedef struct fs_winograd_kernels {
    fs_winograd_transforms large, small;

    /* The transposes of the large `output` and `filter`, for the gradient by the weights: 4 x 4
     * pixels to 36 x channels, and 36 rows `stride` floats apart to 9 x channels. */
    void (*output_backward)(const float *const *pixels, size_t channels, float *points);
    void (*filter_backward)(const float *points, size_t stride, size_t channels, float *taps);
} fs_winograd_kernels;

extern const fs_winograd_kernels FS_KERNEL_BUILDS(fs_winograd_kernels);
