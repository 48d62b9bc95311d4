#include <string.h>

#include "graph/step.h"

static void prepare(fs_step *step) {
    step->backward_reads_x = step->backward_reads_y = true;
}

/* The pixels [*first, *first + count) that output `position` covers along an axis of `length`. */
static size_t covered(fs_window window, size_t position, size_t length, size_t *first) {
    const size_t start = position * window.stride;
    *first = fs_max(start, window.padding) - window.padding;
    return fs_min(start + window.size - window.padding, length) - *first;
}

void fs_pool_lines(const fs_frame *frame, const float *signs, size_t first, size_t count) {
    const fs_shape in = frame->step->input, out = frame->step->node.shape;
    const fs_window window = frame->step->node.window;
    fs_patch patch = {.channels = in.channels, .line_stride = in.width * in.channels};
    for (size_t line = first; line < first + count; line++) {
        size_t top, left;
        patch.height = covered(window, line % out.height, in.height, &top);
        top += line / out.height * in.height;
        for (size_t column = 0; column < out.width; column++) {
            patch.width = covered(window, column, in.width, &left);
            const size_t from = (top * in.width + left) * in.channels;
            const size_t to = (line * out.width + column) * out.channels;
            if (frame->dy)
                frame->kernels->max_pool_backward(frame->x + from, patch, frame->y + to,
                                                  frame->dy + to, frame->dx + from);
            else
                frame->kernels->max_pool(frame->x + from, patch, signs, frame->y + to);
        }
    }
}

static void pool_lines(const fs_frame *frame, size_t first, size_t count) {
    fs_pool_lines(frame, NULL, first, count);
}

static void forward(const fs_frame *frame) {
    const fs_step *step = frame->step;
    fs_for_rows(frame, step->batch * step->node.shape.height,
                step->input.width * step->input.channels, pool_lines);
}

/* Windows overlap, so a task takes whole images. */
static void backward_images(const fs_frame *frame, size_t first, size_t count) {
    const size_t size = fs_shape_count(frame->step->input), lines = frame->step->node.shape.height;
    memset(frame->dx + first * size, 0, count * size * sizeof(float));
    pool_lines(frame, first * lines, count * lines);
}

static void backward(const fs_frame *frame) {
    fs_for_rows(frame, frame->step->batch, fs_shape_count(frame->step->input), backward_images);
}

const fs_operation fs_max_pool_operation = {prepare, NULL, forward, backward};
