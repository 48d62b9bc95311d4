/* The small operators that turn a network's last activations into an embedding. Their tasks are
 * whole images. */
#include <math.h>
#include <string.h>

#include "graph/step.h"

static void for_images(const fs_frame *frame, fs_row_task *task) {
    fs_for_rows(frame, frame->step->batch, fs_shape_count(frame->step->input), task);
}

/* ---- Mean ---- */

static void mean_images(const fs_frame *frame, size_t first, size_t count) {
    const fs_node *node = &frame->step->node;
    const size_t channels = node->shape.channels, rows = fs_shape_rows(frame->step->input);
    const float share = 1 / (float)node->row_count;
    for (size_t image = first; image < first + count; image++) {
        float *y = memset(frame->y + image * channels, 0, channels * sizeof *y);
        frame->kernels->sum_columns(frame->x + (image * rows + node->first_row) * channels, NULL,
                                    NULL, NULL, node->row_count, channels, y, NULL);
        frame->kernels->scale_rows(y, &share, 1, channels, channels);
    }
}

static void mean_backward_images(const fs_frame *frame, size_t first, size_t count) {
    const fs_node *node = &frame->step->node;
    const size_t channels = node->shape.channels, rows = fs_shape_rows(frame->step->input);
    for (size_t index = first * rows; index < (first + count) * rows; index++) {
        const bool read = index % rows - node->first_row < node->row_count;
        const float share = read ? 1 / (float)node->row_count : 0;
        const float *dy = frame->dy + index / rows * channels;
        for (size_t i = 0; i < channels; i++)
            frame->dx[index * channels + i] = dy[i] * share;
    }
}

/* Only inference merges tokens, so there is one image. */
static void weighted_mean(const fs_frame *frame) {
    const fs_node *node = &frame->step->node;
    const size_t channels = node->shape.channels;
    float total = 0;
    memset(frame->y, 0, channels * sizeof *frame->y);
    for (size_t row = node->first_row; row < node->first_row + node->row_count; row++) {
        frame->kernels->add_multiple(frame->y, frame->token_weights[row], frame->x + row * channels,
                                     channels);
        total += frame->token_weights[row];
    }
    frame->kernels->scale_rows(frame->y, &(float){1 / total}, 1, channels, channels);
}

static void mean(const fs_frame *frame) {
    if (frame->step->node.merged)
        weighted_mean(frame);
    else
        for_images(frame, mean_images);
}

static void mean_backward(const fs_frame *frame) {
    for_images(frame, mean_backward_images);
}

const fs_operation fs_mean_operation = {.forward = mean, .backward = mean_backward};

/* ---- Normalize ---- */

static void prepare_normalize(fs_step *step) {
    step->backward_reads_x = true;
}

/* A zero vector stays zero, and one whose length overflows must not pass for one. */
static float squared_length(const fs_frame *frame, const float *x, size_t size) {
    const float squares = frame->kernels->dot(x, x, size) + 1e-24f;
    return isinf(squares) ? NAN : squares;
}

static void normalize_images(const fs_frame *frame, size_t first, size_t count) {
    const size_t size = fs_shape_count(frame->step->input);
    for (size_t at = first * size; at < (first + count) * size; at += size) {
        const float *x = frame->x + at;
        const float factor = frame->step->node.length / sqrtf(squared_length(frame, x, size));
        for (size_t i = 0; i < size; i++)
            frame->y[at + i] = x[i] * factor;
    }
}

static void normalize_backward_images(const fs_frame *frame, size_t first, size_t count) {
    const size_t size = fs_shape_count(frame->step->input);
    for (size_t at = first * size; at < (first + count) * size; at += size) {
        const float *x = frame->x + at, *dy = frame->dy + at;
        const float squares = squared_length(frame, x, size);
        const float factor = frame->step->node.length / sqrtf(squares);
        const float along_x = frame->kernels->dot(x, dy, size) / squares;
        for (size_t i = 0; i < size; i++)
            frame->dx[at + i] = (dy[i] - x[i] * along_x) * factor;
    }
}

static void normalize(const fs_frame *frame) {
    for_images(frame, normalize_images);
}

static void normalize_backward(const fs_frame *frame) {
    for_images(frame, normalize_backward_images);
}

const fs_operation fs_normalize_operation = {prepare_normalize, NULL, normalize,
                                             normalize_backward};

/* ---- Concat ---- */

static void concat(const fs_frame *frame) {
    const fs_step *step = frame->step;
    const size_t width = step->node.shape.channels, left = fs_shape_count(step->input);
    frame->kernels->copy_matrix(fs_dense(frame->x, step->batch, left), frame->y, width);
    frame->kernels->copy_matrix(fs_dense(frame->other, step->batch, width - left), frame->y + left,
                                width);
}

static void concat_backward(const fs_frame *frame) {
    const fs_step *step = frame->step;
    const size_t width = step->node.shape.channels, left = fs_shape_count(step->input);
    const fs_matrix dy = fs_dense(frame->dy, step->batch, width);
    if (frame->dx)
        frame->kernels->copy_matrix(fs_column_range(dy, 0, left), frame->dx, left);
    if (frame->dother)
        frame->kernels->copy_matrix(fs_column_range(dy, left, width - left), frame->dother,
                                    width - left);
}

const fs_operation fs_concat_operation = {.forward = concat, .backward = concat_backward};
