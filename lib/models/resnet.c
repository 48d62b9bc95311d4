/* The convolutional networks: ImageNet's ResNets, and few-shot learning's Conv-4 and ResNet-12. */
#include "models/builder.h"

typedef struct resnet_names {
    fs_conv_names stem;
    const char *block; /* takes the stage and the block within it */
    size_t first_stage;
    fs_conv_names layers[3], shortcut;
} resnet_names;

static const resnet_names TIMM = {
    .stem = {"conv1", "bn1"},
    .block = "layer%zu.%zu.",
    .first_stage = 1,
    .layers = {{"conv1", "bn1"}, {"conv2", "bn2"}, {"conv3", "bn3"}},
    .shortcut = {"downsample.0", "downsample.1"},
};

static const resnet_names TRANSFORMERS = {
    .stem = {"embedder.embedder.convolution", "embedder.embedder.normalization"},
    .block = "encoder.stages.%zu.layers.%zu.",
    .layers = {{"layer.0.convolution", "layer.0.normalization"},
               {"layer.1.convolution", "layer.1.normalization"},
               {"layer.2.convolution", "layer.2.normalization"}},
    .shortcut = {"shortcut.convolution", "shortcut.normalization"},
};

static const fs_window HALVE = {.size = 2, .stride = 2};

/* pooling=layers adds the mean of the second stage, which has the textures that the last lost. */
enum { EARLIER_STAGE = 1 };
static const float EARLIER_SHARE = 0.3f;

static fs_value conv_relu(fs_builder *builder, fs_value x, fs_conv_names names, size_t outputs,
                          size_t size, size_t stride) {
    x = fs_build_conv_norm(builder, x, names, outputs, size, stride);
    return fs_graph_activate(builder->graph, x, FS_RELU);
}

/* The shortcut comes first, so that the sum and its ReLU fuse into the last convolution. */
static fs_value residual_block(fs_builder *builder, fs_value x, const resnet_names *names,
                               size_t width, size_t stride) {
    const fs_resnet *resnet = &builder->model->architecture.resnet;
    fs_value shortcut = x;
    if (stride > 1 || fs_builder_channels(builder, x) != width)
        shortcut = fs_build_conv_norm(builder, x, names->shortcut, width, 1, stride);
    if (resnet->bottleneck) {
        const bool early = resnet->strides_first_layer;
        x = conv_relu(builder, x, names->layers[0], width / 4, 1, early ? stride : 1);
        x = conv_relu(builder, x, names->layers[1], width / 4, 3, early ? 1 : stride);
        x = fs_build_conv_norm(builder, x, names->layers[2], width, 1, 1);
    } else {
        x = conv_relu(builder, x, names->layers[0], width, 3, stride);
        x = fs_build_conv_norm(builder, x, names->layers[1], width, 3, 1);
    }
    return fs_graph_activate(builder->graph, fs_graph_add(builder->graph, x, shortcut), FS_RELU);
}

fs_value fs_build_resnet(fs_builder *builder) {
    const fs_architecture *architecture = &builder->model->architecture;
    const fs_resnet *resnet = &architecture->resnet;
    const resnet_names *names = architecture->naming == FS_NAMING_TIMM ? &TIMM : &TRANSFORMERS;
    fs_value x = conv_relu(builder, FS_INPUT, names->stem, resnet->stem_width, 7, 2), earlier = x;
    x = fs_graph_max_pool(builder->graph, x, (fs_window){.size = 3, .stride = 2, .padding = 1});
    for (size_t stage = 0; stage < FS_STAGES; stage++) {
        for (size_t block = 0; block < resnet->depths[stage]; block++) {
            const bool strides = !block && (stage || resnet->strides_first_stage);
            fs_builder_enter(builder, builder->depth + 1, names->block, names->first_stage + stage,
                             block);
            x = residual_block(builder, x, names, resnet->widths[stage], strides ? 2 : 1);
        }
        if (stage == EARLIER_STAGE && builder->pooling == FS_POOLING_LAYERS)
            earlier = fs_build_mean(builder, x);
    }
    x = fs_build_mean(builder, x);
    if (builder->pooling == FS_POOLING_LAYERS)
        return fs_build_blend(builder, x, earlier, EARLIER_SHARE);
    return x;
}

fs_value fs_build_conv4(fs_builder *builder) {
    const fs_architecture *architecture = &builder->model->architecture;
    fs_value x = FS_INPUT;
    for (size_t block = 0; block < architecture->blocks; block++) {
        fs_builder_enter(builder, block + 1, "blocks.%zu.", block);
        x = conv_relu(builder, x, (fs_conv_names){"conv", "bn"}, architecture->channels, 3, 1);
        x = fs_graph_max_pool(builder->graph, x, HALVE);
    }
    return fs_graph_flatten(builder->graph, x);
}

fs_value fs_build_resnet12(fs_builder *builder) {
    const fs_architecture *architecture = &builder->model->architecture;
    fs_value x = FS_INPUT;
    for (size_t block = 0; block < architecture->blocks; block++) {
        const size_t width = architecture->channels << block;
        fs_builder_enter(builder, block + 1, "blocks.%zu.", block);
        const fs_value shortcut = fs_build_conv_norm(builder, x, TIMM.shortcut, width, 1, 1);
        for (size_t layer = 0; layer < 3; layer++) {
            x = fs_build_conv_norm(builder, x, TIMM.layers[layer], width, 3, 1);
            if (layer == 2)
                x = fs_graph_add(builder->graph, x, shortcut);
            x = fs_graph_activate(builder->graph, x, FS_LEAKY_RELU);
        }
        x = fs_graph_max_pool(builder->graph, x, HALVE);
    }
    return fs_build_mean(builder, x);
}
