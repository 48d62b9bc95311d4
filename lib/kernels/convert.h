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

/* Rounding turns NaN into an ordinary integer, and a maximum may drop it. An infinite bound is
 * kept, and spoils every product that the row is part of. */
INLINE vf infinite_if_spoiled(vf bound, vf squares) {
    return vf_select(squares < INFINITY, bound, vf_set(INFINITY));
}

/* Lane i of the result bounds row i, of at most LANES. */
INLINE lane_bounds measure_rows(fs_matrix a) {
    vf negated_lowest[LANES], highest[LANES], squares[LANES];
    for (size_t row = 0; row < LANES; row++) {
        const lane_bounds bounds =
            row < a.rows ? measure_row(a.data + row * a.stride, a.columns) : (lane_bounds){0};
        negated_lowest[row] = -bounds.lowest;
        highest[row] = infinite_if_spoiled(bounds.highest, bounds.squares);
        squares[row] = bounds.squares;
    }
    if (IS_I8)
        return (lane_bounds){.lowest = -vf_fold(negated_lowest, true),
                             .highest = vf_fold(highest, true)};
    const vf sums = vf_fold(squares, false);
    return (lane_bounds){.squares = infinite_if_spoiled(sums, sums)};
}

static fs_bounds measure(fs_matrix a) {
    lane_bounds all = {0};
    for (size_t row = 0; IS_INTEGER && row < a.rows; row += LANES) {
        const lane_bounds some = measure_rows(fs_row_range(a, row, a.rows - row));
        all = (lane_bounds){vf_min(all.lowest, some.lowest), vf_max(all.highest, some.highest),
                            vf_max(all.squares, some.squares)};
    }
    return (fs_bounds){-vf_max_lane(-all.lowest), vf_max_lane(all.highest),
                       vf_max_lane(all.squares)};
}

/* integer = value * scale + shift, and value = integer * step + offset. */
typedef struct lane_quanta {
    vf step, offset, scale, shift;
} lane_quanta;

INLINE lane_quanta quanta_for(lane_bounds bounds) {
    lane_quanta q = {0};
    q.step = (IS_I8 ? (bounds.highest - bounds.lowest) * (1.0f / 255)
                    : vf_sqrt(bounds.squares) * (1 / I16_LENGTH)) +
             SMALLEST_STEP;
    q.scale = 1 / q.step;
    if (IS_I8) { /* zero is one of the levels: it pads images, and is most of what a ReLU gives */
        q.shift = LOWEST_BYTE - vi_to_float(vf_round(bounds.lowest * q.scale));
        q.offset = -q.shift * q.step;
    }
    return q;
}

static fs_quantum quantum_for(fs_bounds bounds) {
    const lane_quanta q = quanta_for(
        (lane_bounds){vf_set(bounds.lowest), vf_set(bounds.highest), vf_set(bounds.squares)});
    return (fs_quantum){q.step[0], q.offset[0]};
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

enum { VECTOR_VALUES = GROUP * LANES };

/* With `exact`, writes nothing past the last value; otherwise whole vectors. */
INLINE void convert_row(const float *x, size_t count, float scale, float shift, char *out,
                        bool exact) {
    size_t i = 0;
    for (; i + VECTOR_VALUES <= count; i += VECTOR_VALUES, out += sizeof(vf))
        vf_store(out, convert_some(x + i, VECTOR_VALUES, vf_set(scale), vf_set(shift)));
    if (i < count) {
        const vf words = convert_some(x + i, count - i, vf_set(scale), vf_set(shift));
        memcpy(out, &words, exact ? (count - i) * (4 / GROUP) : sizeof words);
    }
}

static void convert(const float *values, size_t count, fs_quantum quantum, void *converted) {
    const float scale = 1 / quantum.step, shift = IS_I8 ? rintf(-quantum.offset * scale) : 0;
    if (values)
        convert_row(values, count, scale, shift, converted, true);
    else
        memset(converted, IS_I8 && fabsf(shift) < 256 ? (int)shift : 0, count * (4 / GROUP));
}

static void convert_rows(fs_matrix a, void *words, size_t stride, fs_quantum *quanta) {
    /* Rows are measured a lane each, or as many as stay in the first-level cache. */
    const size_t together = a.columns * LANES <= 6144 ? LANES : 4;
    for (size_t first = 0; first < a.rows; first += together) {
        const fs_matrix some =
            fs_row_range(a, first, together < a.rows - first ? together : a.rows - first);
        const lane_quanta q = IS_INTEGER ? quanta_for(measure_rows(some)) : (lane_quanta){0};
        for (size_t i = 0; i < some.rows; i++) {
            if (IS_INTEGER)
                quanta[first + i] = (fs_quantum){q.step[i], q.offset[i]};
            convert_row(some.data + i * a.stride, a.columns, q.scale[i], q.shift[i],
                        (char *)words + (first + i) * stride, false);
        }
    }
}

/* ---- B ---- */

static __attribute__((noinline)) void load_transposed(fs_matrix b, size_t first, vf rows[LANES]) {
    vf block[LANES];
    vf_load_columns(b.data + first, b.columns, b.rows - first, b.stride, block);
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
    return IS_I16 ? vf_sqrt(squares) * (1 / I16_LENGTH) + SMALLEST_STEP
                  : largest * (1.0f / 127) + SMALLEST_STEP;
}

static void rounding_drift(fs_matrix b, const float *row, float *drift) {
    const vf step = column_steps(b), scale = 1 / step;
    vf rows[LANES], sum = {0};
    for (size_t first = 0; first < b.rows; first += LANES) {
        load_rows(b, first, rows);
        for (size_t i = 0; i < LANES && first + i < b.rows; i++) {
            const vf exact = rows[i] * scale;
            sum += (vi_to_float(vf_round(exact)) - exact) * row[first + i];
        }
    }
    vf_store_some(drift, sum * step, b.columns);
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
                v[j] = rows[i + j] * scale;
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
