#include "heads/temperature.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

/* The prior on the logarithm of the factor per gap: Gaussian near its centre, with straight tails
 * so that the data can always overrule it, and most easily towards doubt. */
static const double USUAL_FACTOR = 11, PRIOR_DEVIATION = 0.4, DOUBTING_KNEE = 0.5, SURE_KNEE = 1.5;
static const double LOWEST_LOG = -6, HIGHEST_LOG = 2.5;

enum { PROBES = 128, SEARCH_STEPS = 14 };

typedef struct evidence {
    const fs_compute *compute;
    const fs_scorer *scorer;
    fs_refit *refit;
    const void *context;
    size_t classes, count, stride;
    float *logits, *scratch; /* classes x stride; the first in gaps */
    uint32_t *labels;
    float *weights, *layer;
} evidence;

static fewshot_status measure_gap(const evidence *e, const fs_scorer *scorer, float *gap) {
    const fs_examples *examples = &scorer->examples;
    const size_t count = fs_min(PROBES, examples->count);
    uint32_t rows[PROBES];
    for (size_t i = 0; i < count; i++)
        rows[i] = examples->rows[i * examples->count / count];
    fs_examples probes =
        fs_unlabelled(e->compute, examples->data, count, examples->width, examples->transform);
    probes.rows = rows;
    FS_TRY(fs_score(e->compute, scorer, &probes, 0, count, e->scratch));
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        const float own = e->scratch[examples->classes[i * examples->count / count] * count + i];
        for (size_t c = 0; c < e->classes; c++)
            sum += own - e->scratch[c * count + i];
    }
    sum /= (double)(count * (e->classes - 1));
    *gap = fabs(sum) > 1e-30 ? (float)fabs(sum) : 1;
    return FEWSHOT_OK;
}

static fewshot_status score_fold(void *context, const fs_examples *kept, const fs_examples *held) {
    evidence *e = context;
    fs_scorer scorer = {e->scorer->scoring, e->refit ? e->layer : e->scorer->weights, *kept};
    if (e->refit)
        FS_TRY(e->refit(e->context, kept, e->layer));
    float gap;
    FS_TRY(measure_gap(e, &scorer, &gap));
    FS_TRY(fs_score(e->compute, &scorer, held, 0, held->count, e->scratch));
    for (size_t c = 0; c < e->classes; c++)
        e->compute->vector->scale(e->logits + c * e->stride + e->count, 1 / gap,
                                  e->scratch + c * held->count, held->count);
    memcpy(e->labels + e->count, held->classes, held->count * sizeof *e->labels);
    e->count += held->count;
    return FEWSHOT_OK;
}

/* Every class counts the same, and all together as much as the independent examples. */
static void weigh(const evidence *e, size_t independent) {
    float *sizes = e->scratch;
    memset(sizes, 0, e->classes * sizeof *sizes);
    size_t present = 0;
    for (size_t i = 0; i < e->count; i++)
        present += sizes[e->labels[i]]++ == 0;
    for (size_t i = 0; i < e->count; i++)
        e->weights[i] = (float)independent / ((float)present * sizes[e->labels[i]]);
}

static double surprise(const evidence *e, double log_factor) {
    const fs_learning_kernels *vector = e->compute->vector;
    vector->scale(e->scratch, (float)(USUAL_FACTOR * exp(log_factor)), e->logits,
                  e->classes * e->stride);
    const fs_matrix logits = {e->scratch, e->count, e->classes, e->stride, true};
    const double off = fabs(log_factor) / PRIOR_DEVIATION;
    const double knee = log_factor < 0 ? DOUBTING_KNEE : SURE_KNEE;
    return vector->cross_entropy(logits, (fs_targets){e->labels, .weights = e->weights}, 1, NULL) +
           (off < knee ? off * off / 2 : knee * (off - knee / 2));
}

/* Golden-section search. */
static double best_log_factor(const evidence *e) {
    const double golden = (sqrt(5) - 1) / 2;
    double near = LOWEST_LOG, far = HIGHEST_LOG, best = near + golden * (far - near);
    double least = surprise(e, best);
    for (size_t step = 0; step < SEARCH_STEPS; step++) {
        const double trial = near + golden * (best - near), value = surprise(e, trial);
        if (value < least) {
            far = best;
            best = trial;
            least = value;
        } else {
            near = far;
            far = trial;
        }
    }
    return best;
}

static void lay_out(evidence *e, size_t width, fs_layout *layout) {
    e->logits = fs_carve(layout, e->classes * e->stride, sizeof(float));
    e->scratch = fs_carve(layout, e->classes * fs_max(e->stride, PROBES), sizeof(float));
    e->labels = fs_carve(layout, e->stride, sizeof(uint32_t));
    e->weights = fs_carve(layout, e->stride, sizeof(float));
    e->layer = fs_carve(layout, e->refit ? e->classes * (width + 1) : 0, sizeof(float));
}

fewshot_status fs_calibrate(const fs_hold_out *plan, const fs_scorer *scorer, fs_refit *refit,
                            const void *context, float *factor) {
    const fs_examples *examples = &scorer->examples;
    *factor = 1;
    if (examples->class_count == 1)
        return FEWSHOT_OK;
    evidence e = {examples->compute,        scorer, refit, context, examples->class_count,
                  .stride = plan->most_held};
    fs_layout layout = {0};
    lay_out(&e, examples->width, &layout);
    FS_TRY(fs_layout_allocate(&layout));
    lay_out(&e, examples->width, &layout);
    memset(e.logits, 0, e.classes * e.stride * sizeof *e.logits);
    float gap;
    fewshot_status status = measure_gap(&e, scorer, &gap);
    status = status ? status : fs_run_hold_out(plan, score_fold, &e);
    if (!status) {
        weigh(&e, e.count ? fs_divide_up(plan->independent * e.count, plan->most_held) : 0);
        *factor = (float)(USUAL_FACTOR * exp(e.count ? best_log_factor(&e) : 0) / gap);
    }
    free(layout.base);
    return status;
}
