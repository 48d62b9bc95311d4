/* The transforms of Winograd's F(4x4, 3x3), which makes 4 x 4 outputs of a 3 x 3 convolution from
 * 36 products instead of 144. Channels come in multiples of FS_WINOGRAD_CHANNELS. */
#pragma once

#include "kernels/dispatch.h"
#include "kernels/tile.h"

enum {
    FS_WINOGRAD_OUT = 4,
    FS_WINOGRAD_IN = 6,
    FS_WINOGRAD_POINTS = FS_WINOGRAD_IN * FS_WINOGRAD_IN,
    FS_WINOGRAD_CHANNELS = 16
};

/* The part of a 4 x 4 block that lies inside the output. */
typedef struct fs_winograd_block {
    size_t height, width, channels;
    size_t line_stride; /* floats between the output's lines */
} fs_winograd_block;

typedef struct fs_winograd_kernels {
    /* count x 9 x FS_WINOGRAD_CHANNELS weights to count x 36 x FS_WINOGRAD_CHANNELS. */
    void (*filter)(const float *taps, size_t count, float *points);

    /* 6 x 6 pixels to 36 x channels. */
    void (*input)(const float *const pixels[FS_WINOGRAD_POINTS], size_t channels, float *points);

    /* 36 x channels to pixels, through an epilogue of at most a leaky ReLU. */
    void (*output)(const float *points, fs_winograd_block block, fs_output out);

    /* The transposes of `output` and `filter`, for the gradient by the weights: 4 x 4 pixels to
     * 36 x channels, and 36 rows `stride` floats apart to 9 x channels. */
    void (*output_backward)(const float *const pixels[FS_WINOGRAD_OUT * FS_WINOGRAD_OUT],
                            size_t channels, float *points);
    void (*filter_backward)(const float *points, size_t stride, size_t channels, float *taps);
} fs_winograd_kernels;

extern const fs_winograd_kernels FS_KERNEL_BUILDS(fs_winograd_kernels);
