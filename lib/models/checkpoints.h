/* What was measured about published checkpoints. */
#pragma once

#include "graph/plan.h"

/* What `wanted` stands for with these weights, if it is AUTO or FAST; otherwise itself. */
fs_precision fs_checkpoint_precision(const char *fingerprint, fs_precision wanted);
