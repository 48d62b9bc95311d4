#include "base/random.h"

#include <math.h>

fs_random fs_random_stream(uint64_t seed, uint64_t stream) {
    fs_random seeded = {seed};
    return (fs_random){fs_mix(fs_random_bits(&seeded) + stream)};
}

size_t fs_random_below(fs_random *random, size_t bound) {
    return (size_t)(fs_random_bits(random) % bound); /* biased by less than bound / 2^64 */
}

double fs_random_uniform(fs_random *random) {
    return (double)(fs_random_bits(random) >> 11) * 0x1p-53;
}

double fs_random_normal(fs_random *random) {
    const double radius = sqrt(-2 * log(1 - fs_random_uniform(random)));
    return radius * cos(2 * M_PI * fs_random_uniform(random));
}

void fs_random_choose(fs_random *random, size_t *items, size_t count, size_t chosen) {
    for (size_t i = 0; i < chosen; i++) {
        const size_t other = i + fs_random_below(random, count - i), item = items[other];
        items[other] = items[i];
        items[i] = item;
    }
}
