/* BatchNorm and scale, where they were not folded into a convolution: both are
 * y = (x - mean) * spread * weight + bias in each channel. */
#include <math.h>

#include "graph/step.h"

static const float MOMENTUM = 0.1f;

typedef struct constants {
    float *weight, *bias, *mean, *spread; /* spread = 1 / deviation */
    float *scale, *shift;                 /* y = x * scale + shift */
    float *x_factor, *addend;             /* dx = dy * scale + x * x_factor + addend */
} constants;

static constants constants_of(const fs_frame *frame) {
    float *at = frame->constants;
    const size_t n = frame->step->node.shape.channels;
    return (constants){at,         at + n,     at + 2 * n, at + 3 * n,
                       at + 4 * n, at + 5 * n, at + 6 * n, at + 7 * n};
}

static void prepare(fs_step *step) {
    const size_t channels = step->node.shape.channels;
    step->constants_size = sizeof(constants) / sizeof(float *) * channels * sizeof(float);
    step->backward_work_size = fs_sum_rows_size(fs_step_rows(step), 2 * channels);
    step->work_size = step->batch_statistics ? step->backward_work_size : 0;
    step->backward_reads_x = step->trains;
}

static void read_channels(const fs_frame *frame, const fs_node *node, size_t first, size_t count,
                          constants c) {
    fs_read_parameter(frame, node->parts[0].weight, first, count, 1, c.weight);
    fs_read_parameter(frame, node->parts[0].bias, first, count, 0, c.bias);
    fs_read_parameter(frame, node->mean, first, count, 0, c.mean);
    fs_read_parameter(frame, node->variance, first, count, 1, c.spread);
    for (size_t i = 0; i < count; i++)
        c.spread[i] = 1 / sqrtf(c.spread[i] + node->epsilon);
}

static void combine(constants c, size_t count) {
    for (size_t i = 0; i < count; i++) {
        c.scale[i] = c.weight[i] * c.spread[i];
        c.shift[i] = c.bias[i] - c.mean[i] * c.scale[i];
    }
}

void fs_read_affine(const fs_frame *frame, const fs_node *node, float *scale, float *shift) {
    enum { PIECE = 64 };
    float weight[PIECE], bias[PIECE], mean[PIECE], spread[PIECE];
    for (size_t first = 0; first < node->shape.channels; first += PIECE) {
        const size_t count = fs_min(PIECE, node->shape.channels - first);
        const constants c = {
            weight, bias, mean, spread, .scale = scale + first, .shift = shift + first};
        read_channels(frame, node, first, count, c);
        combine(c, count);
    }
}

static void load(const fs_frame *frame) {
    const fs_node *node = &frame->step->node;
    read_channels(frame, node, 0, node->shape.channels, constants_of(frame));
    combine(constants_of(frame), node->shape.channels);
}

/* Moments are taken about the first row, which keeps their difference from cancelling. */
static void sum_moments(const fs_frame *frame, size_t first, size_t count, float *sums) {
    const size_t channels = frame->step->node.shape.channels;
    const float *x = frame->x + first * channels;
    frame->kernels->sum_columns(x, frame->x, x, frame->x, count, channels, sums, sums + channels);
}

static void take_batch_statistics(const fs_frame *frame) {
    const fs_node *node = &frame->step->node;
    const size_t channels = node->shape.channels, rows = fs_step_rows(frame->step);
    const float *sums = fs_sum_rows(frame, rows, 2 * channels, sum_moments);
    const float unbiased = (float)rows / (float)fs_max(rows - 1, 1);
    float *running_mean = node->mean->tensor.data, *running_variance = node->variance->tensor.data;
    const constants c = constants_of(frame);
    for (size_t i = 0; i < channels; i++) {
        const float offset = sums[i] / (float)rows;
        const float variance = fmaxf(sums[channels + i] / (float)rows - offset * offset, 0);
        c.mean[i] = frame->x[i] + offset;
        c.spread[i] = 1 / sqrtf(variance + node->epsilon);
        running_mean[i] += MOMENTUM * (c.mean[i] - running_mean[i]);
        running_variance[i] += MOMENTUM * (variance * unbiased - running_variance[i]);
    }
    combine(c, channels);
}

static void forward_rows(const fs_frame *frame, size_t first, size_t count) {
    const size_t channels = frame->step->node.shape.channels, at = first * channels;
    const constants c = constants_of(frame);
    const fs_mixture mixture = {.x = frame->x + at,
                                .other = frame->other ? frame->other + at : NULL,
                                .scale = c.scale,
                                .shift = c.shift,
                                .activation = frame->step->node.activation,
                                .y = frame->y + at};
    frame->kernels->mix(mixture, count, channels);
}

static void forward(const fs_frame *frame) {
    if (frame->step->batch_statistics)
        take_batch_statistics(frame);
    fs_for_rows(frame, fs_step_rows(frame->step), frame->step->node.shape.channels, forward_rows);
}

static void sum_gradients(const fs_frame *frame, size_t first, size_t count, float *sums) {
    const size_t channels = frame->step->node.shape.channels, at = first * channels;
    frame->kernels->sum_columns(frame->dy + at, NULL, frame->x + at, constants_of(frame).mean,
                                count, channels, sums, sums + channels);
}

static void parameters_backward(const fs_frame *frame) {
    const fs_affine own = frame->step->node.parts[0];
    const size_t channels = frame->step->node.shape.channels, rows = fs_step_rows(frame->step);
    const float *sums = fs_sum_rows(frame, rows, 2 * channels, sum_gradients);
    const constants c = constants_of(frame);
    fs_write_gradient(own.bias, sums, channels);
    for (size_t i = 0; i < channels; i++) {
        const float weight_gradient = sums[channels + i] * c.spread[i];
        if (fs_trains(own.weight))
            own.weight->gradient[i] = weight_gradient;
        c.x_factor[i] = -c.scale[i] * c.spread[i] * weight_gradient / (float)rows;
        c.addend[i] = -c.scale[i] * sums[i] / (float)rows - c.x_factor[i] * c.mean[i];
    }
}

static void backward_rows(const fs_frame *frame, size_t first, size_t count) {
    const size_t channels = frame->step->node.shape.channels, at = first * channels;
    const constants c = constants_of(frame);
    fs_mixture mixture = {.x = frame->dy + at, .scale = c.scale, .y = frame->dx + at};
    if (frame->step->batch_statistics) { /* x moved the statistics too */
        mixture.other = frame->x + at;
        mixture.other_scale = c.x_factor;
        mixture.shift = c.addend;
    }
    frame->kernels->mix(mixture, count, channels);
}

static void backward(const fs_frame *frame) {
    if (frame->step->trains)
        parameters_backward(frame);
    if (frame->dx)
        fs_for_rows(frame, fs_step_rows(frame->step), frame->step->node.shape.channels,
                    backward_rows);
}

const fs_operation fs_affine_operation = {prepare, load, forward, backward};
