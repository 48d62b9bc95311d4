#pragma once

typedef enum fs_activation {
    FS_IDENTITY,
    FS_RELU,
    FS_LEAKY_RELU, /* slope 0.1 */
    FS_GELU,       /* the erf form */
    FS_QUICK_GELU, /* x * sigmoid(1.702 x) */
    FS_SIGMOID
} fs_activation;
