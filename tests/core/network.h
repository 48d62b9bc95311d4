/* Small networks with random weights, and what they compute in plain double-precision code. */
#pragma once

#include "core/guarded.h"
#include "graph/plan.h"

enum { MOST_PARAMETERS = 128 };

typedef struct network {
    fs_graph graph;
    fs_parameter parameters[MOST_PARAMETERS];
    bool is_statistic[MOST_PARAMETERS];
    size_t parameter_count;
    fs_random random;

    size_t batch;
    bool batch_statistics;
    float *input;
    uint32_t *order;
    size_t ordered_rows;
} network;

/* Between them, the examples have every operator, fusion and convolution algorithm. */
enum { NETWORK_COUNT = 7, NETWORK_WITHOUT_POSITIONS = NETWORK_COUNT };
network *network_new(int example, size_t batch);
void network_free(network *net);

/* For the whole batch. */
size_t network_output_count(const network *net);

/* Copies the network's input to a run, and runs it. */
const float *network_forward(const network *net, fs_run *run);

/* A new array. With `nudged`, that parameter has `nudge` added to its elements. */
double *reference_output(const network *net, const fs_parameter *nudged, const double *nudge);
