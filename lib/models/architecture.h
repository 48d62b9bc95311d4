/* The shape of a network, as its configuration gives it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "kernels/activation.h"

typedef enum fs_family {
    FS_FAMILY_RESNET,
    FS_FAMILY_VIT,
    FS_FAMILY_CONV4,
    FS_FAMILY_RESNET12
} fs_family;

/* Who named the tensors. */
typedef enum fs_naming {
    FS_NAMING_TIMM,
    FS_NAMING_TRANSFORMERS,
    FS_NAMING_DINOV2,
    FS_NAMING_CLIP
} fs_naming;

enum { FS_STAGES = 4 };

typedef struct fs_resnet {
    size_t stem_width, depths[FS_STAGES], widths[FS_STAGES];
    bool bottleneck;
    bool strides_first_stage;
    bool strides_first_layer; /* of a bottleneck, rather than its 3x3 */
} fs_resnet;

typedef struct fs_vit {
    size_t width, heads, mlp_width, patch_size;
    size_t grid;       /* the side of the stored positions, in patches */
    size_t registers;  /* learned tokens behind the class token */
    size_t projection; /* the width of CLIP's image features, or 0 */
    float epsilon;
    fs_activation activation;
    bool qkv_bias, layer_scale;
    bool pre_norm;         /* a LayerNorm precedes the blocks, and patches have no bias */
    bool patch_positions;  /* the class token and registers have no positions */
    bool antialias;        /* when the positions are resampled */
    bool averages_patches; /* the standard embedding is the mean patch token, then the LayerNorm */
} fs_vit;

typedef struct fs_architecture {
    fs_family family;
    fs_naming naming;
    size_t blocks;
    size_t channels; /* of conv4, and of resnet12's first block */
    fs_resnet resnet;
    fs_vit vit;
} fs_architecture;
