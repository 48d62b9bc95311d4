/* The vocabulary of four-lane instruction sets that have no masked or two-source permutes. */
#pragma once

INLINE vf vf_load_first(const float *from, size_t count) {
    vf v = {0};
    for (size_t lane = 0; lane < count; lane++)
        v[lane] = from[lane];
    return v;
}

INLINE void vf_store_first(float *to, vf v, size_t count) {
    for (size_t lane = 0; lane < count; lane++)
        to[lane] = v[lane];
}

INLINE vf vf_reciprocal(vf v) {
    return 1 / v;
}

INLINE void vf_transpose(vf v[LANES]) {
    UNROLL
    for (int round = 0; round < 2; round++) {
        const vf a = v[0], b = v[1], c = v[2], d = v[3];
        v[0] = __builtin_shufflevector(a, c, 0, 4, 1, 5);
        v[1] = __builtin_shufflevector(a, c, 2, 6, 3, 7);
        v[2] = __builtin_shufflevector(b, d, 0, 4, 1, 5);
        v[3] = __builtin_shufflevector(b, d, 2, 6, 3, 7);
    }
}
