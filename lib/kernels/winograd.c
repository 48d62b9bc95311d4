#include "kernels/winograd.h"

#include "kernels/activate.h"

enum { IN = FS_WINOGRAD_IN, OUT = FS_WINOGRAD_OUT };

/* The polynomials are evaluated at 0, A, -A, B, -B and infinity. This reciprocal pair amplifies
 * rounding errors much less than the customary 1 and 2, and costs no more. */
#define A (2.0f / 3)
#define B 1.5f

/* The interpolation's weights at those points. */
#define AT_A (1 / (2 * A * A * (A * A - B * B)))
#define AT_B (1 / (2 * B * B * (B * B - A * A)))

INLINE vf plus(vf sum, float factor, vf v) {
    return vf_fma(vf_set(factor), v, sum);
}

INLINE void filter_line(vf g0, vf g1, vf g2, vf u[IN]) {

    const vf even_a = plus(g0 * AT_A, AT_A * A * A, g2), even_b = plus(g0 * AT_B, AT_B * B * B, g2);
    u[0] = g0;
    u[1] = plus(even_a, AT_A * A, g1);
    u[2] = plus(even_a, -AT_A * A, g1);
    u[3] = plus(even_b, AT_B * B, g1);
    u[4] = plus(even_b, -AT_B * B, g1);
    u[5] = g2;
}

INLINE void filter_line_backward(const vf u[IN], vf g[3]) {
    const vf even_a = (u[1] + u[2]) * AT_A, even_b = (u[3] + u[4]) * AT_B;
    g[0] = u[0] + even_a + even_b;
    g[1] = plus((u[1] - u[2]) * (AT_A * A), AT_B * B, u[3] - u[4]);
    g[2] = plus(plus(u[5], A * A, even_a), B * B, even_b);
}

INLINE void input_line(const vf d[IN], vf v[IN]) {
    const vf even_a = plus(d[4], -B * B, d[2]), odd_a = plus(d[3], -B * B, d[1]);
    const vf even_b = plus(d[4], -A * A, d[2]), odd_b = plus(d[3], -A * A, d[1]);
    v[0] = plus(d[0] + d[4], -(A * A + B * B), d[2]);
    v[1] = plus(even_a, A, odd_a);
    v[2] = plus(even_a, -A, odd_a);
    v[3] = plus(even_b, B, odd_b);
    v[4] = plus(even_b, -B, odd_b);
    v[5] = plus(d[1] + d[5], -(A * A + B * B), d[3]);
}

INLINE void output_line(const vf m[IN], vf y[OUT]) {
    const vf even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b;
    y[1] = plus(odd_a * A, B, odd_b);
    y[2] = plus(even_a * (A * A), B * B, even_b);
    y[3] = plus(plus(m[5], A * A * A, odd_a), B * B * B, odd_b);
}

INLINE void output_line_backward(const vf y[OUT], vf m[IN]) {
    const vf even_a = plus(y[0], A * A, y[2]), odd_a = plus(y[1], A * A, y[3]);
    const vf even_b = plus(y[0], B * B, y[2]), odd_b = plus(y[1], B * B, y[3]);
    m[0] = y[0];
    m[1] = plus(even_a, A, odd_a);
    m[2] = plus(even_a, -A, odd_a);
    m[3] = plus(even_b, B, odd_b);
    m[4] = plus(even_b, -B, odd_b);
    m[5] = y[3];
}

INLINE void line_to_points(const vf d[IN], size_t side, vf points[IN]) {
    if (side == IN)
        input_line(d, points);
    else
        output_line_backward(d, points);
}

INLINE void store_line(float *to, size_t stride, const vf line[IN]) {
    UNROLL
    for (size_t j = 0; j < IN; j++)
        vf_store(to + j * stride, line[j]);
}

static void filter(const float *taps, size_t count, float *points) {
    const size_t width = FS_WINOGRAD_CHANNELS;
    for (; count--; taps += 9 * width, points += FS_WINOGRAD_POINTS * width)
        for (size_t c = 0; c < width; c += LANES) {
            vf columns[3][IN], line[IN];
            UNROLL
            for (size_t j = 0; j < 3; j++) {
                const float *g = taps + j * width + c;
                filter_line(vf_load(g), vf_load(g + 3 * width), vf_load(g + 6 * width), columns[j]);
            }
            UNROLL
            for (size_t i = 0; i < IN; i++) {
                filter_line(columns[0][i], columns[1][i], columns[2][i], line);
                store_line(points + i * IN * width + c, width, line);
            }
        }
}

/* A square of IN pixels is an input; one of OUT pixels, an output's gradient. */
INLINE void to_points(const float *const *pixels, size_t side, size_t channels, float *points) {
    for (size_t c = 0; c < channels; c += LANES) {
        vf columns[IN][IN], d[IN] = {0}, line[IN];
        UNROLL
        for (size_t j = 0; j < IN; j++) {
            UNROLL
            for (size_t i = 0; i < IN; i++)
                d[i] = i < side && j < side ? vf_load(pixels[i * side + j] + c) : vf_set(0);
            line_to_points(d, side, columns[j]);
        }
        UNROLL
        for (size_t i = 0; i < IN; i++) {
            UNROLL
            for (size_t j = 0; j < IN; j++)
                d[j] = columns[j][i];
            line_to_points(d, side, line);
            store_line(points + i * IN * channels + c, channels, line);
        }
    }
}

static void input(const float *const pixels[FS_WINOGRAD_POINTS], size_t channels, float *points) {
    to_points(pixels, IN, channels, points);
}

static void output_backward(const float *const pixels[OUT * OUT], size_t channels, float *points) {
    to_points(pixels, OUT, channels, points);
}

static void filter_backward(const float *points, size_t stride, size_t channels, float *taps) {
    for (size_t c = 0; c < channels; c += LANES) {
        vf columns[IN][3], u[IN], line[3];
        UNROLL
        for (size_t j = 0; j < IN; j++) {
            UNROLL
            for (size_t i = 0; i < IN; i++)
                u[i] = vf_load(points + (i * IN + j) * stride + c);
            filter_line_backward(u, columns[j]);
        }
        UNROLL
        for (size_t i = 0; i < 3; i++) {
            UNROLL
            for (size_t j = 0; j < IN; j++)
                u[j] = columns[j][i];
            filter_line_backward(u, line);
            UNROLL
            for (size_t j = 0; j < 3; j++)
                vf_store(taps + (3 * i + j) * channels + c, line[j]);
        }
    }
}

static void output(const float *points, fs_winograd_block block, fs_output out) {
    const float slope = out.activation == FS_RELU ? 0 : out.activation ? LEAKY_SLOPE : 1;
    for (size_t c = 0; c < block.channels; c += LANES) {
        /* The next block is nearly always the one to the right. */
        for (size_t i = 0; i < block.height && i < OUT; i++) {
            UNROLL
            for (size_t j = OUT; j < (size_t)2 * OUT; j++) {
                const size_t at = i * block.line_stride + j * out.stride + c;
                __builtin_prefetch(out.data + at, 1);
                if (out.residual)
                    __builtin_prefetch(out.residual + at);
            }
        }
        const vf bias = out.bias ? vf_load(out.bias + c) : vf_set(0);
        vf columns[IN][OUT], m[IN], line[OUT];
        UNROLL
        for (size_t j = 0; j < IN; j++) {
            UNROLL
            for (size_t i = 0; i < IN; i++)
                m[i] = vf_load(points + (i * IN + j) * block.channels + c);
            output_line(m, columns[j]);
        }
        UNROLL
        for (size_t i = 0; i < OUT; i++) {
            UNROLL
            for (size_t j = 0; j < IN; j++)
                m[j] = columns[j][i];
            output_line(m, line);
            UNROLL
            for (size_t j = 0; j < OUT; j++) {
                if (i >= block.height || j >= block.width)
                    continue;
                const size_t at = i * block.line_stride + j * out.stride + c;
                vf y = line[j] + bias;
                if (out.residual)
                    y += vf_load(out.residual + at);
                vf_store(out.data + at, vf_max(y * slope, y));
            }
        }
    }
}

const fs_winograd_kernels KERNELS(fs_winograd_kernels) = {filter, input, output, output_backward,
                                                          filter_backward};
