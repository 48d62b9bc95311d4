/* A host's rounding mode, traps and flushing of subnormal numbers must not reach our arithmetic. */
#pragma once

#include "base/cpu.h"

static inline void fs_restore_float_mode(const femode_t *host) {
    fesetmode(host);
}

/* Uses the default mode until the enclosing function returns. */
#define FS_DEFAULT_FLOAT_MODE()                                                                    \
    const femode_t host_mode __attribute__((cleanup(fs_restore_float_mode), unused)) =             \
        fs_use_default_float_mode()
