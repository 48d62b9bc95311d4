/* The options of a run with every `auto` resolved, for one model and one set of images. */
#pragma once

#include "base/random.h"
#include "graph/plan.h"
#include "io/images/augment.h"
#include "models/model.h"
#include "optim/optimiser.h"
#include "train/roster.h"

/* The choices of the option `objective` in their order, then the two methods that tune. */
typedef enum fs_goal {
    FS_GOAL_CLASSIFY,
    FS_GOAL_BASELINE_PLUS,
    FS_GOAL_PROTONET,
    FS_GOAL_META_BASELINE,
    FS_GOAL_SIAMESE,
    FS_GOAL_TRIPLET,
    FS_GOAL_MAE,
    FS_GOAL_TRANSFER,
    FS_GOAL_TRANSDUCTIVE
} fs_goal;

typedef struct fs_regimen {
    fs_goal goal;
    uint64_t seed;
    size_t steps, batch;
    size_t images, classes; /* both with each turned class counted on its own */
    size_t turns;           /* 4 if quarter turns are classes, otherwise 1 */

    /* A step of episodes holds them one after another: the shots class by class, then the queries.
     * Without ways, a step takes the next images of a shuffled order. */
    size_t episodes, ways, shots, queries;
    fs_augmentation augmentation;

    fs_precision precision;
    bool batch_statistics;
    size_t first_trained_depth;
    fs_optimiser optimiser; /* at the peak rate */
    size_t warmup_steps;
    bool anneals;
    float layer_decay, output_factor, clip_norm;

    bool unit_inputs; /* the output layer takes embeddings at unit length */
    float smoothing, logit_scale, margin, mask_ratio;

    fewshot_options options; /* the call's, with what was resolved */
} fs_regimen;

/* `untrained` says that the model's weights are random. */
fewshot_status fs_regimen_resolve(fs_goal goal, const fs_model *model, bool untrained,
                                  const fs_roster *roster, const fewshot_options *options,
                                  fs_regimen *regimen);

/* An object of the settings that decide the weights, or NULL. */
json_t *fs_regimen_to_json(const fs_regimen *regimen);

/* The share of the peak rate at a step, counted from 0. */
double fs_regimen_schedule(const fs_regimen *regimen, size_t step);

/* How the images that the regimen's augmentation starts from are resized. */
fs_preprocessing fs_regimen_source(const fs_regimen *regimen, const fs_model *model);

/* Every random choice is a function of the seed, its purpose and a number such as the step, so a
 * checkpoint holds no generator and the thread count changes nothing. */
typedef enum fs_purpose {
    FS_FOR_WEIGHTS,
    FS_FOR_ORDER,
    FS_FOR_EPISODE,
    FS_FOR_VIEW,
    FS_FOR_MASK,
    FS_FOR_HOLDOUT
} fs_purpose;

static inline fs_random fs_regimen_random(const fs_regimen *regimen, fs_purpose purpose,
                                          size_t number) {
    return fs_random_stream(fs_random_stream(~regimen->seed, purpose).state, number);
}
