#include "kernels/winograd.h"

#include "kernels/activate.h"

enum { LARGE = 6, SMALL = 4 }; /* points along a side */

/* The large transform evaluates polynomials at 0, A, -A, B, -B and infinity. This reciprocal pair
 * amplifies rounding errors much less than the customary 1 and 2, and costs no more. The small one
 * takes 0, 1, -1 and infinity. */
#define A (2.0f / 3)
#define B 1.5f

/* The interpolation's weights at those points. */
#define AT_A (1 / (2 * A * A * (A * A - B * B)))
#define AT_B (1 / (2 * B * B * (B * B - A * A)))

/* ---- Along one line ---- */

INLINE vf plus(vf sum, float factor, vf v) {
    return vf_fma(vf_set(factor), v, sum);
}

INLINE void filter_line(const vf *g, vf *u, size_t side) {
    u[0] = g[0];
    u[side - 1] = g[2];
    if (side == SMALL) {
        u[1] = plus((g[0] + g[2]) * 0.5f, 0.5f, g[1]);
        u[2] = u[1] - g[1];
        return;
    }
    const vf even_a = plus(g[0] * AT_A, AT_A * A * A, g[2]),
             even_b = plus(g[0] * AT_B, AT_B * B * B, g[2]);
    u[1] = plus(even_a, AT_A * A, g[1]);
    u[2] = plus(even_a, -AT_A * A, g[1]);
    u[3] = plus(even_b, AT_B * B, g[1]);
    u[4] = plus(even_b, -AT_B * B, g[1]);
}

INLINE void filter_line_backward(const vf *u, vf *g) {
    const vf even_a = (u[1] + u[2]) * AT_A, even_b = (u[3] + u[4]) * AT_B;
    g[0] = u[0] + even_a + even_b;
    g[1] = plus((u[1] - u[2]) * (AT_A * A), AT_B * B, u[3] - u[4]);
    g[2] = plus(plus(u[5], A * A, even_a), B * B, even_b);
}

INLINE void input_line(const vf *d, vf *v, size_t side) {
    if (side == SMALL) {
        v[0] = d[0] - d[2];
        v[1] = d[1] + d[2];
        v[2] = d[2] - d[1];
        v[3] = d[3] - d[1];
        return;
    }
    const vf even_a = plus(d[4], -B * B, d[2]), odd_a = plus(d[3], -B * B, d[1]);
    const vf even_b = plus(d[4], -A * A, d[2]), odd_b = plus(d[3], -A * A, d[1]);
    v[0] = plus(d[0] + d[4], -(A * A + B * B), d[2]);
    v[1] = plus(even_a, A, odd_a);
    v[2] = plus(even_a, -A, odd_a);
    v[3] = plus(even_b, B, odd_b);
    v[4] = plus(even_b, -B, odd_b);
    v[5] = plus(d[1] + d[5], -(A * A + B * B), d[3]);
}

INLINE void output_line(const vf *m, vf *y, size_t side) {
    const vf even_a = m[1] + m[2], odd_a = m[1] - m[2];
    if (side == SMALL) {
        y[0] = m[0] + even_a;
        y[1] = odd_a + m[3];
        return;
    }
    const vf even_b = m[3] + m[4], odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b;
    y[1] = plus(odd_a * A, B, odd_b);
    y[2] = plus(even_a * (A * A), B * B, even_b);
    y[3] = plus(plus(m[5], A * A * A, odd_a), B * B * B, odd_b);
}

INLINE void output_line_backward(const vf *y, vf *m) {
    const vf even_a = plus(y[0], A * A, y[2]), odd_a = plus(y[1], A * A, y[3]);
    const vf even_b = plus(y[0], B * B, y[2]), odd_b = plus(y[1], B * B, y[3]);
    m[0] = y[0];
    m[1] = plus(even_a, A, odd_a);
    m[2] = plus(even_a, -A, odd_a);
    m[3] = plus(even_b, B, odd_b);
    m[4] = plus(even_b, -B, odd_b);
    m[5] = y[3];
}

/* ---- Along both sides of a square ---- */

typedef enum transform { FILTER, FILTER_BACKWARD, INPUT, OUTPUT, OUTPUT_BACKWARD } transform;

INLINE size_t length_before(transform kind, size_t side) {
    return kind == FILTER ? 3 : kind == OUTPUT_BACKWARD ? side - 2 : side;
}

INLINE size_t length_after(transform kind, size_t side) {
    return kind == FILTER_BACKWARD ? 3 : kind == OUTPUT ? side - 2 : side;
}

INLINE void transform_line(transform kind, size_t side, const vf *from, vf *to) {
    if (kind == FILTER)
        filter_line(from, to, side);
    else if (kind == FILTER_BACKWARD)
        filter_line_backward(from, to);
    else if (kind == INPUT)
        input_line(from, to, side);
    else if (kind == OUTPUT)
        output_line(from, to, side);
    else
        output_line_backward(from, to);
}

/* A square's vectors, row by row: at `offset` in each of `pixels`, or `stride` apart from `first`.
 */
typedef struct source {
    const float *const *pixels;
    size_t offset;
    const float *first;
    size_t stride;
} source;

INLINE void transform_columns(transform kind, size_t side, source from, vf columns[LARGE][LARGE]) {
    const size_t length = length_before(kind, side);
    const bool indirect = kind == INPUT || kind == OUTPUT_BACKWARD;
    FOR_EACH (j, length, LARGE) {
        vf column[LARGE];
        FOR_EACH (i, length, LARGE)
            column[i] = vf_load(indirect ? from.pixels[i * length + j] + from.offset
                                         : from.first + (i * length + j) * from.stride);
        transform_line(kind, side, column, columns[j]);
    }
}

INLINE void transform_row(transform kind, size_t side, vf columns[LARGE][LARGE], size_t i,
                          vf *result) {
    vf row[LARGE];
    FOR_EACH (j, length_before(kind, side), LARGE)
        row[j] = columns[j][i];
    transform_line(kind, side, row, result);
}

INLINE void transform_square(transform kind, size_t side, source from, float *to, size_t stride) {
    const size_t length = length_after(kind, side);
    vf columns[LARGE][LARGE], row[LARGE];
    transform_columns(kind, side, from, columns);
    FOR_EACH (i, length, LARGE) {
        transform_row(kind, side, columns, i, row);
        FOR_EACH (j, length, LARGE)
            vf_store(to + (i * length + j) * stride, row[j]);
    }
}

/* ---- Over all channels ---- */

INLINE void filter(size_t side, const float *taps, size_t count, float *points) {
    const size_t width = FS_WINOGRAD_CHANNELS;
    for (; count--; taps += 9 * width, points += side * side * width)
        for (size_t c = 0; c < width; c += LANES)
            transform_square(FILTER, side, (source){.first = taps + c, .stride = width}, points + c,
                             width);
}

static void filter_backward(const float *points, size_t stride, size_t channels, float *taps) {
    for (size_t c = 0; c < channels; c += LANES)
        transform_square(FILTER_BACKWARD, LARGE, (source){.first = points + c, .stride = stride},
                         taps + c, channels);
}

INLINE void from_pixels(transform kind, size_t side, const float *const *pixels, size_t channels,
                        float *points) {
    for (size_t c = 0; c < channels; c += LANES)
        transform_square(kind, side, (source){.pixels = pixels, .offset = c}, points + c, channels);
}

INLINE void output(size_t side, const float *points, fs_winograd_block block, fs_output out) {
    const float slope = out.activation == FS_RELU ? 0 : out.activation ? LEAKY_SLOPE : 1;
    const size_t length = side - 2, next_block = length * out.stride;
    for (size_t c = 0; c < block.channels; c += LANES) {
        const vf bias = out.bias ? vf_load(out.bias + c) : vf_set(0);
        vf columns[LARGE][LARGE], row[LARGE];
        transform_columns(OUTPUT, side, (source){.first = points + c, .stride = block.channels},
                          columns);
        FOR_EACH (i, length, LARGE) {
            transform_row(OUTPUT, side, columns, i, row);
            FOR_EACH (j, length, LARGE) {
                if (i >= block.height || j >= block.width)
                    continue;
                const size_t at = i * block.line_stride + j * out.stride + c;
                vf y = row[j] + bias;
                __builtin_prefetch(out.data + at + next_block, 1);
                if (out.residual)
                    y += vf_load(out.residual + at);
                vf_store(out.data + at, vf_max(y * slope, y));
            }
        }
    }
}

static void large_filter(const float *taps, size_t count, float *points) {
    filter(LARGE, taps, count, points);
}

static void small_filter(const float *taps, size_t count, float *points) {
    filter(SMALL, taps, count, points);
}

static void large_input(const float *const *pixels, size_t channels, float *points) {
    from_pixels(INPUT, LARGE, pixels, channels, points);
}

static void small_input(const float *const *pixels, size_t channels, float *points) {
    from_pixels(INPUT, SMALL, pixels, channels, points);
}

static void large_output(const float *points, fs_winograd_block block, fs_output out) {
    output(LARGE, points, block, out);
}

static void small_output(const float *points, fs_winograd_block block, fs_output out) {
    output(SMALL, points, block, out);
}

static void output_backward(const float *const *pixels, size_t channels, float *points) {
    from_pixels(OUTPUT_BACKWARD, LARGE, pixels, channels, points);
}

const fs_winograd_kernels KERNELS(fs_winograd_kernels) = {
    .large = {4, LARGE, 36, large_filter, large_input, large_output},
    .small = {2, SMALL, 16, small_filter, small_input, small_output},
    .output_backward = output_backward,
    .filter_backward = filter_backward,
};
