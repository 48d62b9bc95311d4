/* The half of the tile kernels that turns floats into the build's number format. */
#pragma once

#include "kernels/format.h"

/* Leaves room below 2^15 for rounding to lengthen a vector. */
#define I16_LENGTH 32000.0f

/* Keeps the reciprocal of a step finite. */
#define SMALLEST_STEP 1e-30f

/* ---- A ---- */

typedef struct lane_bounds {
    vf lowest, highest, squares;
} lane_bounds;

INLINE void widen(lane_bounds *bounds, vf x) {
    bounds->lowest = vf_min(bounds->lowest, x);
    bounds->highest = vf_max(bounds->highest, x);
    bounds->squares = vf_fma(x, x, bounds->squares);
}

/* Each format uses some of these fields, and the compiler drops the work on the others. */
INLINE lane_bounds measure_row(const float *x, size_t count) {
    lane_bounds even = {0}, odd = {0};
    size_t i = 0;
    for (; i + (size_t)2 * LANES <= count; i += (size_t)2 * LANES) {
        widen(&even, vf_load(x + i));
        widen(&odd, vf_load(x + i + LANES));
    }
    for (; i < count; i += LANES)
        widen(&even, vf_load_some(x + i, count - i));
    return (lane_bounds){vf_min(even.lowest, odd.lowest), vf_max(even.highest, odd.highest),
                         even.squares + odd.squares};
}

INLINE fs_bounds measure_rows(fs_matrix a) {
    vf lowest = {0}, highest = {0};
    float squares = 0;
    for (size_t row = 0; IS_INTEGER && row < a.rows; row++) {
        const lane_bounds bounds = measure_row(a.data + row * a.stride, a.columns);
        lowest = vf_min(lowest, bounds.lowest);
        highest = vf_max(highest, bounds.highest);
        const float row_squares = vf_sum_lanes(bounds.squares);
        squares = squares > row_squares ? squares : row_squares;
    }
    if (IS_I8)
        return (fs_bounds){.lowest = -vf_max_lane(-lowest), .highest = vf_max_lane(highest)};
    return (fs_bounds){.squares = squares};
}

static fs_bounds measure(fs_matrix a) {
    return measure_rows(a);
}

static inline fs_quantum quantum_for(fs_bounds bounds) {
    if (!IS_I8)
        return (fs_quantum){.step = sqrtf(bounds.squares) * (1 / I16_LENGTH) + SMALLEST_STEP};
    /* Zero is one of the levels, since it pads images and is most of what a ReLU gives. */
    const float step = (bounds.highest - bounds.lowest) * (1.0f / 255) + SMALLEST_STEP;
    return (fs_quantum){step, (rintf(bounds.lowest / step) - LOWEST_BYTE) * step};
}

/* One vector of words from the next values of a row that has `left` to go. */
INLINE vf convert_some(const float *x, size_t left, vf scale, vf shift) {
    vf v[GROUP];
    UNROLL
    for (size_t i = 0; i < GROUP; i++) {
        v[i] = i * LANES < left ? vf_load_some(x + i * LANES, left - i * LANES) : vf_set(0);
        v[i] = IS_I8 ? vf_fma(v[i], scale, shift) : IS_I16 ? v[i] * scale : v[i];
    }
    return narrow(v);
}

INLINE void convert_row(const float *x, size_t count, fs_quantum quantum, char *out, bool exact) {
    enum { VALUES = GROUP * LANES, VALUE_SIZE = 4 / GROUP };
    const vf scale = vf_set(1 / quantum.step), shift = scale * -quantum.offset;
    size_t i = 0;
    for (; i + VALUES <= count; i += VALUES, out += sizeof(vf))
        vf_store(out, convert_some(x + i, x ? VALUES : 0, scale, shift));
    if (i < count) {
        const vf words = convert_some(x + i, x ? count - i : 0, scale, shift);
        memcpy(out, &words, exact ? (count - i) * VALUE_SIZE : sizeof words);
    }
}

static void convert(const float *values, size_t count, fs_quantum quantum, void *converted) {
    convert_row(values, count, quantum, converted, true);
}

static void convert_rows(fs_matrix a, void *words, size_t stride, fs_quantum *quanta) {
    /* Measuring several rows first hides the latency of their reductions and divisions. */
    enum { TOGETHER = 4 };
    for (size_t first = 0; first < a.rows; first += TOGETHER) {
        const size_t end = first + TOGETHER < a.rows ? first + TOGETHER : a.rows;
        for (size_t row = first; IS_INTEGER && row < end; row++)
            quanta[row] = quantum_for(measure_rows(fs_row_range(a, row, 1)));
        for (size_t row = first; row < end; row++)
            convert_row(a.data + row * a.stride, a.columns,
                        IS_INTEGER ? quanta[row] : (fs_quantum){1, 0}, (char *)words + row * stride,
                        false);
    }
}

/* ---- B ---- */

static __attribute__((noinline)) void load_transposed(fs_matrix b, size_t first, vf rows[LANES]) {
    vf block[LANES];
    UNROLL
    for (size_t j = 0; j < LANES; j++)
        block[j] =
            j < b.columns ? vf_load_some(b.data + j * b.stride + first, b.rows - first) : vf_set(0);
    vf_transpose(block);
    memcpy(rows, block, sizeof block);
}

/* LANES rows of B from `first`, with zeros beyond its edges. */
INLINE void load_rows(fs_matrix b, size_t first, vf rows[LANES]) {
    if (b.transposed) {
        load_transposed(b, first, rows);
        return;
    }
    for (size_t i = 0; i < LANES; i++)
        rows[i] = first + i < b.rows ? vf_load_some(b.data + (first + i) * b.stride, b.columns)
                                     : vf_set(0);
}

static vf column_steps(fs_matrix b) {
    vf rows[LANES], largest = {0}, squares = {0};
    for (size_t first = 0; first < b.rows; first += LANES) {
        load_rows(b, first, rows);
        for (size_t i = 0; i < LANES; i += 2) {
            largest = vf_max(largest, vf_max(vf_abs(rows[i]), vf_abs(rows[i + 1])));
            squares += vf_fma(rows[i], rows[i], rows[i + 1] * rows[i + 1]);
        }
    }
    for (int lane = 0; IS_I16 && lane < LANES; lane++)
        largest[lane] = sqrtf(squares[lane]);
    return largest * (IS_I16 ? 1 / I16_LENGTH : 1.0f / 127) + SMALLEST_STEP;
}

static void pack(fs_matrix b, uint32_t *panel, size_t stride, float *steps, float *sums) {
    const vf step = IS_INTEGER ? column_steps(b) : vf_set(1), scale = 1 / step;
    vf rows[LANES], sum = {0};
    for (size_t first = 0; first < b.rows; first += LANES) {
        load_rows(b, first, rows);
        for (size_t i = 0; i < LANES && first + i < b.rows; i += GROUP, panel += stride) {
            vf v[GROUP], word_sum = {0};
            UNROLL
            for (size_t j = 0; j < GROUP; j++) {
                v[j] = IS_INTEGER ? rows[i + j] * scale : rows[i + j];
                word_sum += vi_to_float(vf_round(v[j]));
            }
            sum += word_sum;
            vf_store(panel, interleave(v));
        }
    }
    if (IS_INTEGER)
        vf_store(steps, step);
    if (IS_I8)
        vf_store(sums, sum);
}
