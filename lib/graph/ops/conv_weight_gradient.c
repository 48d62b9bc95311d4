/* A convolution's gradient by its weights: dy' times the windows of x, summed over every pixel of
 * the batch.
 *
 * The pixels come in chunks that fit the cache. A task takes one panel of the windows' values
 * through one part of the chunks; a small filter has several parts, so that there are enough tasks.
 */
#include <string.h>

#include "graph/ops/conv.h"

enum { CHUNK_WORDS = 192, WANTED_TASKS = 32 };

typedef struct job {
    const fs_frame *frame;
    fs_gemm gemm;
    size_t pixels, outputs, depth; /* a window has `depth` values: lines, pixels, channels */
    size_t chunks, chunk_pixels, panels, parts;
    size_t chunk_size;
    char *chunk_memory;
    fs_rows *chunk_rows; /* dy', converted */
    float *partial;      /* parts x outputs x depth; the gradient itself if nothing remains to do */
} job;

static bool is_linear(const fs_step *step) {
    return step->node.window.size == 1 && step->node.window.stride == 1;
}

static bool writes_gradient_directly(const fs_step *step, const job *j) {
    return step->node.window.size == 1 && j->parts == 1 && step->node.part_count == 1;
}

static job describe(const fs_step *step, fs_layout *work) {
    const size_t size = step->node.window.size;
    job j = {.gemm = fs_conv_gemm(step),
             .pixels = fs_step_rows(step),
             .outputs = step->node.shape.channels,
             .depth = size * size * step->input.channels};
    const size_t most = j.gemm.cblas ? 8 * CHUNK_WORDS : CHUNK_WORDS * j.gemm.tile->group;
    j.chunk_pixels = fs_round_up(fs_divide_up(j.pixels, fs_divide_up(j.pixels, most)), FS_STRIP);
    j.chunks = fs_divide_up(j.pixels, j.chunk_pixels);
    j.panels = fs_divide_up(j.depth, j.gemm.tile->columns);
    j.parts = fs_min(fs_divide_up(WANTED_TASKS, j.panels), fs_divide_up(j.chunks, 16));
    j.chunk_size =
        fs_gemm_rows_size(j.gemm, fs_transposed(fs_dense(NULL, j.chunk_pixels, j.outputs)));
    j.chunk_memory = fs_carve(work, j.chunks, j.chunk_size);
    j.chunk_rows = fs_carve(work, j.chunks, sizeof *j.chunk_rows);
    j.partial = writes_gradient_directly(step, &j) && fs_trains(step->node.parts[0].weight)
                    ? step->node.parts[0].weight->gradient
                    : fs_carve(work, j.parts * j.outputs * j.depth, sizeof(float));
    return j;
}

static size_t windows_size(const job *j) {
    return j->chunk_pixels * j->gemm.tile->columns * sizeof(float);
}

void fs_conv_prepare_weight_gradient(fs_step *step) {
    fs_layout work = {0};
    const job j = describe(step, &work);
    const size_t scratch =
        windows_size(&j) + fs_packed_size(j.gemm, j.chunk_pixels, j.gemm.tile->columns);
    step->backward_work_size =
        fs_max(step->backward_work_size, fs_max(work.size, fs_sum_rows_size(j.pixels, j.outputs)));
    step->scratch_size = fs_max(step->scratch_size, scratch);
    step->backward_reads_x = true;
}

static size_t pixels_in(const job *j, size_t chunk) {
    return fs_min(j->chunk_pixels, j->pixels - chunk * j->chunk_pixels);
}

static void convert_chunk(void *context, size_t chunk, size_t worker) {
    (void)worker;
    const job *j = context;
    const fs_matrix dy = fs_dense(j->frame->dy + chunk * j->chunk_pixels * j->outputs,
                                  pixels_in(j, chunk), j->outputs);
    j->chunk_rows[chunk] =
        fs_gemm_rows(j->gemm, fs_transposed(dy), j->chunk_memory + chunk * j->chunk_size);
}

/* Copies values [first, first + count) of one line of the windows of `pixels` outputs from `pixel`,
 * which lie in one line themselves. */
static void gather_runs(const fs_frame *frame, size_t pixel, size_t pixels, size_t line,
                        size_t first, size_t count, float *to, size_t stride) {
    const fs_shape in = frame->step->input, out = frame->step->node.shape;
    const fs_window window = frame->step->node.window;
    const size_t y = pixel / out.width % out.height * window.stride + line - window.padding;
    const size_t length = y < in.height ? in.width * in.channels : 0,
                 step = window.stride * in.channels;
    const float *x = frame->x + (pixel / fs_shape_rows(out) * in.height + (length ? y : 0)) *
                                    in.width * in.channels;
    size_t start = pixel % out.width * step + first - window.padding * in.channels; /* may wrap */
    for (size_t inside; pixels; pixels -= inside, start += inside * step, to += inside * stride) {
        if (start < length && start + count <= length) {
            inside = fs_min(pixels, (length - count - start) / step + 1);
            frame->kernels->copy_matrix((fs_matrix){x + start, inside, count, step, false}, to,
                                        stride);
        } else {
            inside = 1;
            for (size_t i = 0; i < count; i++)
                to[i] = start + i < length ? x[start + i] : 0;
        }
    }
}

/* Columns [column, column + columns) of the windows of one chunk. */
static fs_matrix gather_windows(const job *j, size_t chunk, size_t column, size_t columns,
                                float *room) {
    const fs_step *step = j->frame->step;
    const size_t first = chunk * j->chunk_pixels, count = pixels_in(j, chunk);
    if (is_linear(step))
        return fs_column_range(fs_dense(j->frame->x + first * j->depth, count, j->depth), column,
                               columns);
    const size_t run = j->depth / step->node.window.size, width = step->node.shape.width;
    for (size_t row = 0, rows; row < count; row += rows) {
        rows = fs_min(count - row, width - (first + row) % width);
        for (size_t done = 0, length; done < columns; done += length) {
            const size_t within = (column + done) % run;
            length = fs_min(columns - done, run - within);
            gather_runs(j->frame, first + row, rows, (column + done) / run, within, length,
                        room + row * columns + done, columns);
        }
    }
    return fs_dense(room, count, columns);
}

static void multiply_panel(void *context, size_t task, size_t worker) {
    const job *j = context;
    const size_t part = task / j->panels, column = task % j->panels * j->gemm.tile->columns;
    const size_t columns = fs_min(j->gemm.tile->columns, j->depth - column);
    void *room = fs_scratch(j->frame->workers, worker);
    fs_output out = {.data = j->partial + part * j->outputs * j->depth + column,
                     .stride = j->depth};
    const size_t end = fs_part_start(j->chunks, j->parts, part + 1);
    for (size_t chunk = fs_part_start(j->chunks, j->parts, part); chunk < end; chunk++) {
        const fs_matrix windows = gather_windows(j, chunk, column, columns, room);
        const fs_packed packed =
            fs_packed_at(j->gemm, windows.rows, columns, (char *)room + windows_size(j));
        fs_gemm_pack(&packed, windows, 0);
        fs_gemm_multiply(j->chunk_rows[chunk], &packed, out);
        out.residual = out.data;
    }
}

/* Adds up one output's parts, and puts them in PyTorch's order. */
static void finish_output(void *context, size_t output, size_t worker) {
    (void)worker;
    const job *j = context;
    const fs_frame *frame = j->frame;
    size_t within;
    const fs_parameter *weight = fs_conv_part(&frame->step->node, output, &within).weight;
    if (!fs_trains(weight))
        return;
    float *sum = j->partial + output * j->depth;
    for (size_t part = 1; part < j->parts; part++)
        frame->kernels->add_multiple(sum, 1, sum + part * j->outputs * j->depth, j->depth);
    const size_t channels = frame->step->input.channels, taps = j->depth / channels;
    const fs_matrix by_tap = fs_dense(sum, taps, channels);
    frame->kernels->copy_matrix(taps > 1 ? fs_transposed(by_tap) : by_tap,
                                weight->gradient + within * j->depth, taps);
}

static void sum_dy(const fs_frame *frame, size_t first, size_t count, float *sums) {
    const size_t outputs = frame->step->node.shape.channels;
    frame->kernels->sum_columns(frame->dy + first * outputs, NULL, NULL, NULL, count, outputs, sums,
                                NULL);
}

static void bias_gradient(const fs_frame *frame) {
    const fs_node *node = &frame->step->node;
    const size_t each = node->shape.channels / node->part_count;
    const float *sums = NULL;
    for (size_t i = 0; i < node->part_count; i++) {
        if (!fs_trains(node->parts[i].bias))
            continue;
        sums = sums ? sums
                    : fs_sum_rows(frame, fs_step_rows(frame->step), node->shape.channels, sum_dy);
        fs_write_gradient(node->parts[i].bias, sums + i * each, each);
    }
}

void fs_conv_weight_gradient(const fs_frame *frame) {
    bias_gradient(frame);
    job j = describe(frame->step, &(fs_layout){.base = frame->work});
    j.frame = frame;
    fs_parallel(frame->workers.count, j.chunks, convert_chunk, &j);
    fs_parallel(frame->workers.count, j.parts * j.panels, multiply_panel, &j);
    if (!writes_gradient_directly(frame->step, &j))
        fs_parallel(frame->workers.count, j.outputs, finish_output, &j);
}
