/* Seeded random numbers (SplitMix64). Parallel work gives each item a stream of its own, so that
 * results do not depend on the number of threads. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct fs_random {
    uint64_t state;
} fs_random;

/* Scrambles 64 bits one to one; also a good step for a hash. */
static inline uint64_t fs_mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return bits ^ bits >> 31;
}

static inline uint64_t fs_random_bits(fs_random *random) {
    return fs_mix(random->state += 0x9E3779B97F4A7C15u);
}

fs_random fs_random_stream(uint64_t seed, uint64_t stream);

/* Uniform in [0, bound). */
size_t fs_random_below(fs_random *random, size_t bound);

/* Uniform in [0, 1). */
double fs_random_uniform(fs_random *random);

/* Standard normal. */
double fs_random_normal(fs_random *random);

/* Moves a uniform sample of `chosen` items, in random order, to the front. */
void fs_random_choose(fs_random *random, size_t *items, size_t count, size_t chosen);
