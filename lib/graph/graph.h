/* A model, defined once as a flat list of operators over channels-last activations.
 *
 * The functions that append an operator check shapes and return its result. The first failure
 * sticks in `status` and turns later calls into no-ops, so a builder checks once, at its end. */
#pragma once

#include "kernels/activation.h"
#include "tensor/tensor.h"

/* A named weight, laid out as in PyTorch. Its model owns it and outlives the graph. */
typedef struct fs_parameter {
    const char *name;
    fs_tensor tensor; /* of any real type; owned float32 if training changes it */
    float *gradient;  /* shaped like `tensor` and written by the backward pass; NULL if frozen */
} fs_parameter;

/* One image's activations. A sequence of tokens has height 1. Its "rows" are its pixels. */
typedef struct fs_shape {
    size_t height, width, channels;
} fs_shape;

static inline size_t fs_shape_rows(fs_shape shape) {
    return shape.height * shape.width;
}

static inline size_t fs_shape_count(fs_shape shape) {
    return fs_shape_rows(shape) * shape.channels;
}

/* The result of an operator, named by its index. */
typedef size_t fs_value;

/* The normalised pixels. */
#define FS_INPUT ((fs_value)0)

typedef enum fs_operator {
    FS_OP_INPUT,
    FS_OP_CONV,
    FS_OP_BATCH_NORM,
    FS_OP_LAYER_NORM,
    FS_OP_SCALE,
    FS_OP_ACTIVATE,
    FS_OP_ADD,
    FS_OP_MAX_POOL,
    FS_OP_ATTENTION,
    FS_OP_INSERT,
    FS_OP_OFFSET,
    FS_OP_SELECT,
    FS_OP_RESTORE,
    FS_OP_MEAN,
    FS_OP_NORMALIZE,
    FS_OP_CONCAT,
    FS_OP_FLATTEN,
    FS_OP_MERGE /* only the planner adds these */
} fs_operator;

enum { FS_MAX_PARTS = 3 };

/* A weight and its bias, which may be NULL. */
typedef struct fs_affine {
    fs_parameter *weight, *bias;
} fs_affine;

typedef struct fs_window {
    size_t size, stride, padding;
} fs_window;

typedef struct fs_node {
    fs_operator op;
    fs_value inputs[2];
    size_t input_count;
    fs_shape shape;
    fs_affine parts[FS_MAX_PARTS]; /* a linear layer may stack several; the others use the first */
    size_t part_count;
    fs_parameter *mean, *variance;
    fs_window window;
    fs_activation activation;
    float epsilon, length;
    size_t heads, first_row, row_count;
    bool merged; /* its input's rows stand for different numbers of tokens */
} fs_node;

/* Its last value is its output, read as one flat vector per image. */
typedef struct fs_graph {
    fs_node *nodes;
    size_t count, capacity;
    fewshot_status status;
} fs_graph;

void fs_graph_begin(fs_graph *graph, fs_shape input);
void fs_graph_free(fs_graph *graph);
fs_shape fs_graph_shape(const fs_graph *graph, fs_value value);

/* Weight [outputs, channels, size, size]. */
fs_value fs_graph_conv(fs_graph *graph, fs_value x, fs_affine affine, size_t outputs,
                       fs_window window);

/* Weight [outputs, channels], applied to each row. */
fs_value fs_graph_linear(fs_graph *graph, fs_value x, fs_affine affine, size_t outputs);

/* Several such layers as one, their results side by side: queries, keys and values. */
fs_value fs_graph_stacked_linear(fs_graph *graph, fs_value x, const fs_affine *parts, size_t count,
                                 size_t outputs_each);

fs_value fs_graph_batch_norm(fs_graph *graph, fs_value x, fs_affine affine, fs_parameter *mean,
                             fs_parameter *variance, float epsilon);

/* With a NULL weight and bias it only standardises. */
fs_value fs_graph_layer_norm(fs_graph *graph, fs_value x, fs_affine affine, float epsilon);

/* Multiplies each channel by a weight. */
fs_value fs_graph_scale(fs_graph *graph, fs_value x, fs_parameter *weight);
fs_value fs_graph_activate(fs_graph *graph, fs_value x, fs_activation activation);
fs_value fs_graph_add(fs_graph *graph, fs_value a, fs_value b);
fs_value fs_graph_max_pool(fs_graph *graph, fs_value x, fs_window window);

/* Self-attention among the rows of `qkv`, whose channels are all queries, keys, then values. */
fs_value fs_graph_attention(fs_graph *graph, fs_value qkv, size_t heads);

/* Makes a sequence of x's rows, with the `count` learned `tokens` inserted before row `at`. */
fs_value fs_graph_insert(fs_graph *graph, fs_value x, fs_parameter *tokens, size_t count,
                         size_t at);

/* Adds a learned vector to each row; `positions` has as many elements as x. */
fs_value fs_graph_offset(fs_graph *graph, fs_value x, fs_parameter *positions);

/* Masked autoencoding, by each image's permutation of its rows (fs_run_order). `select` keeps the
 * first `count` rows in that order; `restore` puts them back among `count` rows, with `filler` in
 * the gaps. */
fs_value fs_graph_select(fs_graph *graph, fs_value x, size_t count);
fs_value fs_graph_restore(fs_graph *graph, fs_value x, fs_parameter *filler, size_t count);

/* The mean of `count` rows from `first`; (0, 1) reads the class token. Inference computes only the
 * rows that are read, if the mean is the only reader and they are the first. */
fs_value fs_graph_mean(fs_graph *graph, fs_value x, size_t first, size_t count);

/* Scales each image's values to the Euclidean length `length`. */
fs_value fs_graph_normalize(fs_graph *graph, fs_value x, float length);

/* All of a's values, then all of b's, as one row. */
fs_value fs_graph_concat(fs_graph *graph, fs_value a, fs_value b);

/* All of x's values as one row. */
fs_value fs_graph_flatten(fs_graph *graph, fs_value x);
