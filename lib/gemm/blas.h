/* The `cblas` back end: sgemm() stands in for the register tile, on panels sized to suit it. */
#pragma once

#include "kernels/tile.h"

const fs_tile_kernels *fs_cblas_tile(void);
