/* What the two passes of convolutions and linear layers share. */
#pragma once

#include "graph/convolution/convolution.h"

/* The back end at the format that the step's precision asks for. */
fs_gemm fs_conv_gemm(const fs_step *step);

fs_convolution fs_conv_describe(const fs_step *step);

/* The pixels of a window. */
static inline size_t fs_conv_taps(const fs_step *step) {
    return step->node.window.size * step->node.window.size;
}

/* The stacked part that computes `output`, and the output's index within it. */
static inline fs_affine fs_conv_part(const fs_node *node, size_t output, size_t *within) {
    const size_t each = node->shape.channels / node->part_count;
    *within = output % each;
    return node->parts[output / each];
}

void fs_conv_prepare_input_gradient(fs_step *step);
void fs_conv_prepare_weight_gradient(fs_step *step);
fs_pass fs_conv_input_gradient, fs_conv_weight_gradient;
