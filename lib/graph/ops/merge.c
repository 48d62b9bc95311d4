/* Shortens one image's sequence: each of the patch tokens that the class token attends to least
 * joins the most similar of the others, in a mean weighted by the tokens they already stand for.
 * `other` holds the queries, keys and values of the attention before.
 *
 * This moves DINOv2's embedding a quarter as far as pairing tokens by similarity alone. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "graph/step.h"

enum { BLOCK = 24 };

/* Arrays have an entry for each input row, unless noted. */
typedef struct work {
    size_t rows, channels, leavers;
    fs_gemm gemm;
    float *attention;   /* heads x rows */
    float *reciprocals; /* heads */
    float *neglect;     /* minus the class token's attention */
    float *inverse_lengths, *penalties, *old_weights;
    fs_packed tokens;
    fs_staging block;
    float *scores;   /* BLOCK x rows */
    size_t *leaving; /* `leavers` rows */
    size_t *staying; /* the other rows, in order */
    size_t *next;    /* chains a row to those that join it */
} work;

static work carve(const fs_step *step, fs_layout *layout) {
    const size_t rows = fs_shape_rows(step->input), channels = step->input.channels;
    work w = {rows, channels, rows - fs_shape_rows(step->node.shape),
              .gemm = fs_gemm_at(step->gemm, FS_FORMAT_I8)};
    w.attention = fs_carve(layout, step->node.heads * rows, sizeof(float));
    w.reciprocals = fs_carve(layout, step->node.heads, sizeof(float));
    w.neglect = fs_carve(layout, rows, sizeof(float));
    w.inverse_lengths = fs_carve(layout, rows, sizeof(float));
    w.penalties = fs_carve(layout, rows, sizeof(float));
    w.old_weights = fs_carve(layout, rows, sizeof(float));
    w.tokens = fs_packed_carve(w.gemm, channels, rows, layout);
    w.block = fs_staging_carve(w.gemm, BLOCK, channels, BLOCK, layout);
    w.scores = fs_carve(layout, BLOCK * rows, sizeof(float));
    w.leaving = fs_carve(layout, w.leavers, sizeof(size_t));
    w.staying = fs_carve(layout, rows, sizeof(size_t));
    w.next = fs_carve(layout, rows, sizeof(size_t));
    return w;
}

static work work_of(const fs_frame *frame) {
    return carve(frame->step, &(fs_layout){.base = frame->work});
}

static void prepare(fs_step *step) {
    fs_layout layout = {0};
    carve(step, &layout);
    step->work_size = layout.size;
}

/* Strips are the widest that any tile packs, so that tasks never share one. */
enum { STRIP = 16 };

static void survey_strips(const fs_frame *frame, size_t first_strip, size_t strips) {
    const fs_node *node = &frame->step->node;
    const work w = work_of(frame);
    const size_t width = w.channels / node->heads, first = first_strip * STRIP;
    const size_t end = fs_min(first + strips * STRIP, w.rows);
    const float gain = 1 / sqrtf((float)width);
    for (size_t row = first; row < end; row++) {
        const float *x = frame->x + row * w.channels,
                    *keys = frame->other + (3 * row + 1) * w.channels;
        w.old_weights[row] = node->merged ? frame->token_weights[row] : 1;
        w.inverse_lengths[row] = 1 / sqrtf(frame->kernels->dot(x, x, w.channels) + FLT_MIN);
        w.next[row] = FEWSHOT_NONE;
        const float bias = logf(w.old_weights[row]);
        for (size_t head = 0; head < node->heads; head++)
            w.attention[head * w.rows + row] =
                frame->kernels->dot(frame->other + head * width, keys + head * width, width) *
                    gain +
                bias;
    }
    fs_gemm_pack(&w.tokens,
                 fs_transposed(fs_dense(frame->x + first * w.channels, end - first, w.channels)),
                 first);
}

static void choose_leavers(const fs_frame *frame, const work *w) {
    const size_t heads = frame->step->node.heads, leading = frame->step->node.first_row;
    frame->kernels->exponentiate(w->attention, heads, w->rows, w->rows, 1, true, w->reciprocals);
    memset(w->neglect, 0, w->rows * sizeof *w->neglect);
    for (size_t head = 0; head < heads; head++)
        frame->kernels->add_multiple(w->neglect, -w->reciprocals[head],
                                     w->attention + head * w->rows, w->rows);
    for (size_t row = 0; row < w->rows; row++) /* indices must stay sound even for NaN */
        w->neglect[row] = isfinite(w->neglect[row]) ? w->neglect[row] : 0;
    for (size_t i = 0; i < w->leavers; i++) {
        w->leaving[i] =
            leading + frame->kernels->find_highest(w->neglect + leading, w->rows - leading);
        w->neglect[w->leaving[i]] = -INFINITY;
    }
    for (size_t row = 0, stayers = 0; row < w->rows; row++) {
        const bool stays = w->neglect[row] > -INFINITY;
        w->penalties[row] = stays && row >= leading ? 0 : -INFINITY;
        if (stays)
            w->staying[stayers++] = row;
    }
}

static void find_hosts(const fs_frame *frame, const work *w) {
    for (size_t first = 0; first < w->leavers; first += BLOCK) {
        const size_t count = fs_min(BLOCK, w->leavers - first), *leaving = w->leaving + first;
        float *room = fs_staging_room(&w->block, 0);
        for (size_t i = 0; i < count; i++)
            memcpy(room + i * w->channels, frame->x + leaving[i] * w->channels,
                   w->channels * sizeof *room);
        fs_staging_commit(&w->block, 0, count);
        fs_gemm_multiply(fs_rows_range(w->block.rows, 0, count), &w->tokens,
                         (fs_output){.data = w->scores, .stride = w->rows});
        const fs_mixture cosines = {
            .x = w->scores, .scale = w->inverse_lengths, .shift = w->penalties, .y = w->scores};
        frame->kernels->mix(cosines, count, w->rows);
        for (size_t i = 0; i < count; i++) {
            const size_t best = frame->kernels->find_highest(w->scores + i * w->rows, w->rows);
            const size_t host = w->penalties[best] == 0 ? best : w->staying[0]; /* NaN again */
            w->next[leaving[i]] = w->next[host];
            w->next[host] = leaving[i];
        }
    }
}

static void merge_rows(const fs_frame *frame, size_t first, size_t count) {
    const work w = work_of(frame);
    for (size_t out = first; out < first + count; out++) {
        float *y = memset(frame->y + out * w.channels, 0, w.channels * sizeof *y), total = 0;
        for (size_t row = w.staying[out]; row != FEWSHOT_NONE; row = w.next[row])
            total += w.old_weights[row];
        for (size_t row = w.staying[out]; row != FEWSHOT_NONE; row = w.next[row])
            frame->kernels->add_multiple(y, w.old_weights[row] / total, frame->x + row * w.channels,
                                         w.channels);
        frame->token_weights[out] = total;
    }
}

static void forward(const fs_frame *frame) {
    const work w = work_of(frame);
    fs_for_rows(frame, fs_divide_up(w.rows, STRIP), STRIP * w.channels, survey_strips);
    choose_leavers(frame, &w);
    find_hosts(frame, &w);
    fs_for_rows(frame, w.rows - w.leavers, w.channels, merge_rows);
}

const fs_operation fs_merge_operation = {.prepare = prepare, .forward = forward};
