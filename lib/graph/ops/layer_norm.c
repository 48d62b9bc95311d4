#include "graph/step.h"

static void prepare(fs_step *step) {
    const size_t channels = step->node.shape.channels;
    step->constants_size = 2 * channels * sizeof(float);
    step->backward_work_size = fs_sum_rows_size(fs_step_rows(step), 2 * channels);
    step->backward_reads_x = step->cheap = true;
}

void fs_read_layer_norm(const fs_frame *frame, const fs_node *node, float *values) {
    const size_t channels = node->shape.channels;
    fs_read_parameter(frame, node->parts[0].weight, 0, channels, 1, values);
    fs_read_parameter(frame, node->parts[0].bias, 0, channels, 0, values + channels);
}

static void load(const fs_frame *frame) {
    fs_read_layer_norm(frame, &frame->step->node, frame->constants);
}

static void forward_rows(const fs_frame *frame, size_t first, size_t count) {
    const fs_node *node = &frame->step->node;
    const size_t channels = node->shape.channels, at = first * channels;
    const float *weight = frame->constants;
    frame->kernels->layer_norm(frame->x + at, weight, weight + channels, node->epsilon,
                               frame->y + at, count, channels);
}

static void forward(const fs_frame *frame) {
    fs_for_rows(frame, fs_step_rows(frame->step), frame->step->node.shape.channels, forward_rows);
}

static void backward_rows(const fs_frame *frame, size_t first, size_t count, float *sums) {
    const fs_node *node = &frame->step->node;
    const size_t channels = node->shape.channels, at = first * channels;
    frame->kernels->layer_norm_backward(frame->x + at, frame->constants, node->epsilon,
                                        frame->dy + at, frame->dx ? frame->dx + at : NULL, sums,
                                        sums + channels, count, channels);
}

static void backward(const fs_frame *frame) {
    const fs_node *node = &frame->step->node;
    const size_t channels = node->shape.channels;
    const float *sums = fs_sum_rows(frame, fs_step_rows(frame->step), 2 * channels, backward_rows);
    fs_write_gradient(node->parts[0].weight, sums, channels);
    fs_write_gradient(node->parts[0].bias, sums + channels, channels);
}

const fs_operation fs_layer_norm_operation = {prepare, load, forward, backward};
