/* What the tests of kernels share. */
#pragma once

#include <math.h>

#include "base/cpu.h"
#include "kernels/activation.h"
#include "support/support.h"

/* The instruction sets from FS_ISA_PORTABLE on, of which this processor has some. */
enum { ISA_COUNT = FS_ISA_NEON_DOT };

/* Standard normal values that end where an unreadable page begins, so they are rarely aligned. */
float *guarded_random(fs_random *random, size_t count);
void guarded_free_all(void);

double reference_activation(fs_activation activation, double x);
