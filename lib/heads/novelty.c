#include "heads/novelty.h"

#include <math.h>

#include "base/memory.h"
#include "heads/groups.h"
#include "heads/scores.h"

/* With one class and nothing to hold out, there is no distance to compare with. */
static const float BLIND_THRESHOLD = 0.5f;

/* About twice what running the backbone at another precision adds to a distance. */
static const float PRECISION_SLACK = 0.006f;

/* Embeddings that need not be of images are taken for a burst only if they are nearly copies. */
static const float NEAR_COPY_DISTANCE = 0.0015f;

/* An anchor is a class's mean at unit length. But the mean of few examples is longer than that of
 * many, by their spread over their number, and its own images would all seem far from it. So each
 * is divided by the length that it would have if its class were as large as the largest. */
void fs_novelty_anchors(const fs_examples *examples, const fs_moments *moments, float *anchors) {
    const fs_learning_kernels *vector = examples->compute->vector;
    const size_t classes = examples->class_count, width = examples->width;
    size_t largest = 1;
    double scatter = 0;
    for (size_t c = 0; c < classes; c++) {
        largest = fs_max(largest, fs_class_size(examples, c));
        scatter += (double)fs_class_size(examples, c) * moments->spreads[c];
    }
    const float spread = (float)(scatter / (double)fs_max(examples->count - classes, 1));
    for (size_t c = 0; c < classes; c++, anchors += width + 1) {
        const float *mean = moments->means + c * width, squared = vector->dot(mean, mean, width);
        const float excess = spread * (1 / (float)fs_class_size(examples, c) - 1 / (float)largest);
        vector->scale(anchors, 1 / sqrtf(fmaxf(squared - excess, squared / 4 + 1e-12f)), mean,
                      width);
        anchors[width] = 0;
    }
}

void fs_novelty_distances(const fs_compute *compute, const float *anchors, size_t classes,
                          const fs_packed *queries, float *scratch, float *distances) {
    fs_apply_layer(anchors, classes, queries, scratch);
    fs_column_maxima(compute, scratch, classes, queries->columns, distances, NULL);
    for (size_t i = 0; i < queries->columns; i++)
        distances[i] = distances[i] < 1 ? 1 - distances[i] : 0;
}

typedef struct survey {
    float *distances, *anchors, *scratch;
    size_t count;
} survey;

static fewshot_status measure_fold(void *context, const fs_examples *kept,
                                   const fs_examples *held) {
    survey *s = context;
    const fs_examples known = fs_transformed(kept, FS_UNIT),
                      queries = fs_transformed(held, FS_UNIT);
    fs_moments moments;
    fs_packed packed = {0};
    fewshot_status status = fs_measure_moments(&known, &moments);
    status = status ? status : fs_pack_queries(held->compute, &queries, 0, held->count, &packed);
    if (!status) {
        fs_novelty_anchors(&known, &moments, s->anchors);
        fs_novelty_distances(held->compute, s->anchors, known.class_count, &packed, s->scratch,
                             s->distances + s->count);
        s->count += held->count;
    }
    free(packed.panels);
    fs_moments_free(&moments);
    return status;
}

/* With nothing held out, an image is new if it is about as far from every class as the classes are
 * from each other: a little farther where they are close, and less where they are unrelated, since
 * some class always lies nearer by chance. Few classes measure that badly, and get more room. */
static float lenient_threshold(const fs_moments *moments, size_t classes) {
    const float separation = moments->separation;
    return classes == 1 ? BLIND_THRESHOLD
                        : separation * (1.15f + 0.1f / (float)classes - separation / 3);
}

/* If each class may be a single burst, its held-out distances say nothing about new images. The
 * more they look like a burst's, the more of the lenient threshold is kept. */
static float guard_against_bursts(const fs_hold_out *plan, size_t classes, bool of_images,
                                  float median) {
    if (!plan->may_be_bursts)
        return 0;
    const float lenient = lenient_threshold(plan->moments, classes);
    const float burst = of_images ? FS_LONE_BURST_DISTANCE : NEAR_COPY_DISTANCE;
    const float suspicion = 2 - median / (burst * lenient + 1e-30f);
    return 0.9f * lenient * fminf(suspicion, 1);
}

/* Few held-out distances understate the tail, so they are drawn towards the lenient threshold. */
static float temper(const fs_hold_out *plan, size_t classes, float quantile) {
    const float separation = plan->moments->separation;
    const float lenient = classes == 1
                              ? 2 * quantile
                              : fmaxf(lenient_threshold(plan->moments, classes), 1.3f * quantile);
    const float threshold = quantile + (lenient - quantile) * 3 / ((float)plan->independent + 3);
    return threshold + fminf(PRECISION_SLACK, fmaxf(threshold, separation / 10));
}

fewshot_status fs_novelty_threshold(const fs_hold_out *plan, size_t classes, float rate,
                                    bool of_images, float *threshold) {
    *threshold = lenient_threshold(plan->moments, classes);
    if (!plan->rounds)
        return FEWSHOT_OK;
    const size_t most = plan->most_held, anchors = classes * (plan->sample.width + 1);
    survey s = {.distances = fs_alloc(most + anchors + classes * most, sizeof(float))};
    if (!s.distances)
        return FEWSHOT_ERROR_MEMORY;
    s.anchors = s.distances + most;
    s.scratch = s.anchors + anchors;
    const fewshot_status status = fs_run_hold_out(plan, measure_fold, &s);
    if (!status) {
        const float quantile = fs_quantile(s.distances, s.count, 1 - rate);
        *threshold = fmaxf(temper(plan, classes, quantile),
                           guard_against_bursts(plan, classes, of_images,
                                                fs_quantile(s.distances, s.count, 0.5f)));
    }
    free(s.distances);
    return status;
}
