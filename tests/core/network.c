#include "core/network.h"

static fs_parameter *parameter(network *net, double mean, double deviation, size_t rank,
                               const size_t *shape) {
    ck_assert_uint_lt(net->parameter_count, MOST_PARAMETERS);
    fs_parameter *p = &net->parameters[net->parameter_count++];
    p->name = "a.weight";
    assert_ok(fs_tensor_new(&p->tensor, FS_F32, rank, shape));
    float *values = p->tensor.data;
    for (size_t i = 0; i < fs_tensor_count(&p->tensor); i++)
        values[i] = (float)(mean + deviation * fs_random_normal(&net->random));
    return p;
}

static fs_parameter *vector(network *net, double mean, size_t count) {
    return parameter(net, mean, 0.2, FS_SHAPE(count));
}

static size_t channels(const network *net, fs_value x) {
    return fs_graph_shape(&net->graph, x).channels;
}

static fs_affine dense(network *net, size_t inputs, size_t outputs) {
    fs_parameter *weight = parameter(net, 0, 1 / sqrt((double)inputs), FS_SHAPE(outputs, inputs));
    return (fs_affine){weight, vector(net, 0, outputs)};
}

static fs_value linear(network *net, fs_value x, size_t outputs) {
    return fs_graph_linear(&net->graph, x, dense(net, channels(net, x), outputs), outputs);
}

static fs_value conv(network *net, fs_value x, size_t outputs, size_t size, size_t stride,
                     size_t padding) {
    const size_t inputs = channels(net, x);
    fs_affine affine = {.weight = parameter(net, 0, 1 / sqrt((double)(inputs * size * size)),
                                            FS_SHAPE(outputs, inputs, size, size))};
    affine.bias = size % 2 ? NULL : vector(net, 0, outputs);
    return fs_graph_conv(&net->graph, x, affine, outputs, (fs_window){size, stride, padding});
}

static fs_affine norm_weights(network *net, fs_value x) {
    fs_parameter *weight = vector(net, 1, channels(net, x));
    ((float *)weight->tensor.data)[0] *= -1; /* turns a pooled maximum into a minimum */
    return (fs_affine){weight, vector(net, 0, channels(net, x))};
}

static fs_value batch_norm(network *net, fs_value x) {
    const fs_affine affine = norm_weights(net, x);
    net->is_statistic[net->parameter_count] = net->is_statistic[net->parameter_count + 1] = true;
    fs_parameter *mean = vector(net, 0, channels(net, x)),
                 *variance = vector(net, 1.2, channels(net, x));
    return fs_graph_batch_norm(&net->graph, x, affine, mean, variance, 1e-5f);
}

static fs_value layer_norm(network *net, fs_value x) {
    return fs_graph_layer_norm(&net->graph, x, norm_weights(net, x), 1e-6f);
}

static fs_value mean_of_all(network *net, fs_value x) {
    return fs_graph_mean(&net->graph, x, 0, fs_shape_rows(fs_graph_shape(&net->graph, x)));
}

static fs_value transformer_block(network *net, fs_value x, size_t heads,
                                  fs_activation activation) {
    fs_graph *g = &net->graph;
    const size_t width = channels(net, x);
    fs_value y = layer_norm(net, x);
    fs_affine qkv[3];
    for (size_t i = 0; i < 3; i++)
        qkv[i] = dense(net, width, width);
    y = linear(net, fs_graph_attention(g, fs_graph_stacked_linear(g, y, qkv, 3, width), heads),
               width);
    x = fs_graph_add(g, x, fs_graph_scale(g, y, vector(net, 1, width)));
    y = fs_graph_activate(g, linear(net, layer_norm(net, x), 2 * width + 1), activation);
    return fs_graph_add(g, x, linear(net, y, width));
}

static void residual_network(network *net) {
    fs_graph *g = &net->graph;
    fs_graph_begin(g, (fs_shape){45, 38, 3});
    fs_value x = fs_graph_activate(g, batch_norm(net, conv(net, FS_INPUT, 10, 7, 2, 3)), FS_RELU);
    x = fs_graph_max_pool(g, x, (fs_window){3, 2, 1});
    fs_value y = fs_graph_activate(g, batch_norm(net, conv(net, x, 21, 3, 2, 1)), FS_RELU);
    y = batch_norm(net, conv(net, y, 21, 3, 1, 1));
    x = fs_graph_activate(g, fs_graph_add(g, y, batch_norm(net, conv(net, x, 21, 1, 2, 0))),
                          FS_RELU);
    mean_of_all(net, x);
}

static void winograd_network(network *net) {
    fs_graph *g = &net->graph;
    fs_graph_begin(g, (fs_shape){18, 15, 3});
    const fs_value x = conv(net, FS_INPUT, 80, 1, 1, 0);
    fs_value y = fs_graph_activate(g, batch_norm(net, conv(net, x, 64, 3, 1, 1)), FS_LEAKY_RELU);
    y = fs_graph_activate(g, fs_graph_add(g, conv(net, y, 80, 3, 1, 1), x), FS_RELU);
    y = fs_graph_max_pool(g, y, (fs_window){2, 2, 0});
    conv(net, conv(net, y, 128, 1, 1, 0), 96, 3, 1, 1); /* few tiles, so small ones in int8 */
}

static void vision_transformer(network *net) {
    fs_graph *g = &net->graph;
    fs_graph_begin(g, (fs_shape){21, 28, 3});
    fs_value x = fs_graph_insert(g, conv(net, FS_INPUT, 24, 4, 4, 0), vector(net, 0, 24), 1, 0);
    x = fs_graph_offset(g, x, vector(net, 0, fs_shape_count(fs_graph_shape(g, x))));
    x = transformer_block(net, fs_graph_insert(g, x, vector(net, 0, 48), 2, 1), 2, FS_GELU);
    const fs_value patches = fs_graph_normalize(g, fs_graph_mean(g, x, 3, 35), 3);
    x = layer_norm(net, transformer_block(net, x, 3, FS_QUICK_GELU));
    fs_graph_concat(g, fs_graph_mean(g, x, 0, 1), patches);
}

static void masked_autoencoder(network *net) {
    fs_graph *g = &net->graph;
    fs_graph_begin(g, (fs_shape){8, 6, 3});
    net->ordered_rows = 12;
    fs_value x =
        transformer_block(net, fs_graph_select(g, conv(net, FS_INPUT, 8, 2, 2, 0), 5), 1, FS_GELU);
    x = fs_graph_restore(g, linear(net, x, 6), vector(net, 0, 6), net->ordered_rows);
    linear(net, transformer_block(net, x, 2, FS_GELU), 12);
}

/* Values with three readers, and operators that have nothing to fuse with. */
static void unfused_network(network *net) {
    fs_graph *g = &net->graph;
    fs_graph_begin(g, (fs_shape){5, 3, 2});
    const fs_value x = conv(net, batch_norm(net, FS_INPUT), 5, 3, 1, 1);
    const fs_value twice = fs_graph_add(g, x, x), y = fs_graph_activate(g, x, FS_RELU);
    fs_value z =
        fs_graph_add(g, fs_graph_add(g, twice, y), fs_graph_layer_norm(g, y, (fs_affine){0}, 0.1f));
    z = fs_graph_flatten(g, conv(net, z, 3, 4, 2, 2));
    fs_graph_activate(g, linear(net, z, 7), FS_SIGMOID);
}

/* More tokens than one block of either pass of attention. */
static void long_sequence(network *net) {
    fs_graph_begin(&net->graph, (fs_shape){1, 301, 3});
    fs_graph_attention(&net->graph, linear(net, FS_INPUT, 12), 1);
}

/* Enough pixels for several bands, and for a weight gradient in several parts. */
static void large_image(network *net) {
    fs_graph_begin(&net->graph, (fs_shape){70, 67, 1});
    mean_of_all(net,
                fs_graph_activate(&net->graph,
                                  conv(net, conv(net, FS_INPUT, 3, 3, 1, 1), 2, 3, 1, 0), FS_GELU));
}

static void network_without_positions(network *net) {
    fs_graph *g = &net->graph;
    fs_graph_begin(g, (fs_shape){1, 40, 3});
    fs_value x = fs_graph_insert(g, linear(net, FS_INPUT, 8), vector(net, 0, 8), 1, 0);
    for (size_t block = 0; block < 7; block++)
        x = transformer_block(net, x, 2, FS_GELU);
    fs_graph_concat(g, fs_graph_mean(g, x, 1, 40), fs_graph_mean(g, x, 0, 1));
}

network *network_new(int example, size_t batch) {
    static void (*const builders[])(network *) = {
        residual_network, winograd_network, vision_transformer, masked_autoencoder,
        unfused_network,  long_sequence,    large_image,        network_without_positions};
    network *net = fs_calloc(1, sizeof *net);
    net->random = fs_random_stream(1, (uint64_t)example);
    net->batch = batch;
    builders[example](net);
    assert_ok(net->graph.status);
    net->input =
        random_floats(&net->random, batch * fs_shape_count(net->graph.nodes[FS_INPUT].shape));
    net->order = fs_calloc(batch * net->ordered_rows, sizeof *net->order);
    for (size_t i = 0; i < batch * net->ordered_rows; i++) /* 5 and the row count share no factor */
        net->order[i] = (uint32_t)((5 * i + i / net->ordered_rows) % net->ordered_rows);
    return net;
}

void network_free(network *net) {
    for (size_t i = 0; i < net->parameter_count; i++) {
        fs_tensor_free(&net->parameters[i].tensor);
        free(net->parameters[i].gradient);
    }
    fs_graph_free(&net->graph);
    free(net->input);
    free(net->order);
    free(net);
}

size_t network_output_count(const network *net) {
    return net->batch * fs_shape_count(net->graph.nodes[net->graph.count - 1].shape);
}

const float *network_forward(const network *net, fs_run *run) {
    memcpy(fs_run_input(run), net->input,
           net->batch * fs_shape_count(net->graph.nodes[FS_INPUT].shape) * sizeof(float));
    if (net->ordered_rows)
        memcpy(fs_run_order(run), net->order, net->batch * net->ordered_rows * sizeof *net->order);
    return fs_run_forward(run);
}
