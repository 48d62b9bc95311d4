/* What the processor and the operating system offer this process. */
#pragma once

#include <fenv.h>
#include <stddef.h>

/* In the order of the choices of the option `isa`. Within an architecture, each level includes
 * those before it. */
typedef enum fs_isa {
    FS_ISA_AUTO,
    FS_ISA_PORTABLE,
    FS_ISA_AVX2,
    FS_ISA_AVX512,
    FS_ISA_AVX512_VNNI,
    FS_ISA_AVX512_BF16,
    FS_ISA_NEON,
    FS_ISA_NEON_DOT
} fs_isa;

#define FS_ISA_NAMES "auto|portable|avx2|avx512|avx512-vnni|avx512-bf16|neon|neon-dot"

/* The best level that runs here and is not above `cap`. */
fs_isa fs_cpu_isa(fs_isa cap);

/* The processors that affinity and a container's quota leave to this process. */
size_t fs_cpu_count(void);

/* The bytes of physical memory, or of a container's or address-space limit if that is lower. */
size_t fs_memory_limit(void);

/* Makes this thread round to nearest, keep subnormal numbers and trap nothing. Returns the host's
 * mode, to be put back with fesetmode(). */
femode_t fs_use_default_float_mode(void);

/* A monotonic clock, in seconds. */
double fs_now(void);
