#include "train/regimen.h"

#include <math.h>

#include "base/memory.h"
#include "io/files/json_values.h"
#include "train/defaults.h"

enum {
    MOST_PER_CLASS = 20, /* in an episode whose shape is left to us */
    LEAST_STEPS = 200,   /* of pretraining whose length is left to us */
    LEAST_TUNING_STEPS = 40
};

static size_t count_of(const fs_regimen *regimen, fs_option option) {
    return (size_t)fs_option_int(&regimen->options, option);
}

static float real_of(const fs_regimen *regimen, fs_option option) {
    return (float)fs_option_real_or(&regimen->options, option, 0);
}

/* The option if it was given, otherwise `automatic`, which is then recorded. */
static size_t settle(fs_regimen *regimen, fs_option option, size_t automatic) {
    if (!fs_option_given(&regimen->options, option))
        fs_option_put_int(&regimen->options, option, (int64_t)automatic);
    return count_of(regimen, option);
}

static fewshot_status check_inputs(const fs_regimen *regimen, const fs_model *model) {
    if (!regimen->images)
        return fs_fail(FEWSHOT_ERROR_ARGUMENT, "there are no images to train on");
    if (regimen->goal != FS_GOAL_MAE && regimen->classes < 2)
        return fs_fail(FEWSHOT_ERROR_ARGUMENT, "training needs two classes or more, but all images "
                                               "have the same label");
    if (regimen->goal == FS_GOAL_MAE &&
        (model->architecture.family != FS_FAMILY_VIT || fs_model_patches(model) < 2))
        return fs_fail(FEWSHOT_ERROR_ARGUMENT,
                       "objective mae needs a vision transformer with two patches or more");
    if (regimen->turns > 1 && fs_option_is(&regimen->options, FS_OPTION_FLIPS, "all"))
        return fs_fail(FEWSHOT_ERROR_ARGUMENT, "option flips=all would mix up turned_classes");
    return FEWSHOT_OK;
}

/* Prefers many classes, and where those run out takes more images of each. */
static fewshot_status shape_episodes(fs_regimen *regimen, const fs_roster *roster,
                                     const fewshot_options *given) {
    const bool pairs = regimen->goal >= FS_GOAL_SIAMESE;
    regimen->episodes = pairs ? 1 : count_of(regimen, FS_OPTION_TRAIN_EPISODES);
    const size_t room = count_of(regimen, FS_OPTION_BATCH_SIZE) / regimen->episodes;
    const size_t asked = count_of(regimen, FS_OPTION_TRAIN_SHOTS) +
                         (pairs ? 0 : count_of(regimen, FS_OPTION_TRAIN_QUERIES));
    const bool all_asked = fs_option_given(given, FS_OPTION_TRAIN_SHOTS) &&
                           (pairs || fs_option_given(given, FS_OPTION_TRAIN_QUERIES));
    const size_t least = all_asked ? asked : fs_max(asked + 1, pairs ? 4 : 6);
    regimen->ways = settle(regimen, FS_OPTION_TRAIN_WAYS, fs_max(2, room / least));
    if (regimen->ways > regimen->classes && fs_option_given(given, FS_OPTION_TRAIN_WAYS))
        return fs_fail(FEWSHOT_ERROR_ARGUMENT,
                       "option train_ways is %zu, but there are %zu classes", regimen->ways,
                       regimen->classes);
    regimen->ways = fs_min(regimen->ways, regimen->classes);
    fs_option_put_int(&regimen->options, FS_OPTION_TRAIN_WAYS, (int64_t)regimen->ways);

    const size_t typical = fs_min(roster->count / roster->class_count, MOST_PER_CLASS);
    const size_t each = fs_max(2, fs_min(room / regimen->ways, typical));
    regimen->shots = settle(regimen, FS_OPTION_TRAIN_SHOTS, pairs ? each : fs_max(1, each / 4));
    if (!pairs)
        regimen->queries = settle(regimen, FS_OPTION_TRAIN_QUERIES,
                                  each > regimen->shots ? each - regimen->shots : 1);
    else if (regimen->shots < 2)
        return fs_fail(FEWSHOT_ERROR_ARGUMENT, "pairs need option train_shots to be 2 or more");
    regimen->batch = regimen->episodes * regimen->ways * (regimen->shots + regimen->queries);
    /* A class that is smaller than a shape of our choosing shows its images more than once. */
    return fs_roster_require(roster, asked, "a training episode");
}

static void measure_length(fs_regimen *regimen, const fewshot_options *given) {
    const size_t seen = fs_product(count_of(regimen, FS_OPTION_EPOCHS), regimen->images);
    size_t steps = fs_divide_up(seen, regimen->batch);
    if (!fs_option_given(given, FS_OPTION_EPOCHS) &&
        !fs_option_is(given, FS_OPTION_RECIPE, "published"))
        steps = fs_max(steps, regimen->goal >= FS_GOAL_TRANSFER ? LEAST_TUNING_STEPS : LEAST_STEPS);
    regimen->steps = settle(regimen, FS_OPTION_STEPS, steps);
    regimen->options.given[FS_OPTION_EPOCHS] = false; /* the steps say it all */
    regimen->warmup_steps =
        (size_t)lround(real_of(regimen, FS_OPTION_WARMUP) * (double)regimen->steps);
    regimen->anneals = fs_option_is(&regimen->options, FS_OPTION_SCHEDULE, "cosine");
}

static void read_augmentation(fs_regimen *regimen, size_t side) {
    const float area = real_of(regimen, FS_OPTION_CROP_AREA);
    const float distortion = real_of(regimen, FS_OPTION_DISTORTION);
    const float colour = real_of(regimen, FS_OPTION_COLOUR);
    regimen->augmentation =
        (fs_augmentation){.crop_area = area < 1 ? area : 0,
                          .shift = (size_t)lroundf(real_of(regimen, FS_OPTION_SHIFT) * (float)side),
                          .flip = !fs_option_is(&regimen->options, FS_OPTION_FLIPS, "none"),
                          .turn = fs_option_is(&regimen->options, FS_OPTION_FLIPS, "all"),
                          .rotation = 10 * distortion,
                          .shear = 0.3f * distortion,
                          .zoom = 0.2f * distortion,
                          .brightness = colour,
                          .contrast = colour,
                          .saturation = colour};
}

static void read_updates(fs_regimen *regimen, size_t blocks) {
    const fewshot_options *options = &regimen->options;
    const float rate = real_of(regimen, FS_OPTION_LEARNING_RATE);
    if (fs_option_is(options, FS_OPTION_OPTIMISER, "sgd"))
        regimen->optimiser = fs_sgd(rate, 0);
    else
        regimen->optimiser =
            fs_adam(fs_option_is(options, FS_OPTION_OPTIMISER, "adam") ? FS_ADAM : FS_ADAMW, rate);
    if (regimen->goal == FS_GOAL_MAE)
        regimen->optimiser.beta2 = 0.95f;
    regimen->optimiser.momentum = real_of(regimen, FS_OPTION_MOMENTUM);
    regimen->optimiser.weight_decay = real_of(regimen, FS_OPTION_WEIGHT_DECAY);
    regimen->layer_decay = real_of(regimen, FS_OPTION_LAYER_DECAY);
    regimen->output_factor = real_of(regimen, FS_OPTION_OUTPUT_FACTOR);
    regimen->clip_norm = real_of(regimen, FS_OPTION_CLIP_NORM);
    regimen->batch_statistics = fs_option_is(options, FS_OPTION_BATCH_NORM, "batch");

    const size_t trained = (size_t)fs_option_int_or(options, FS_OPTION_TRAINED_BLOCKS, INT32_MAX);
    regimen->first_trained_depth = trained ? blocks + 1 - fs_min(trained, blocks + 1) : blocks + 2;
    regimen->precision = fs_option_is(options, FS_OPTION_PRECISION, "fp32")
                             ? FS_PRECISION_FP32
                             : fs_precision_available(FS_PRECISION_BF16, options);
}

fewshot_status fs_regimen_resolve(fs_goal goal, const fs_model *model, bool untrained,
                                  const fs_roster *roster, const fewshot_options *options,
                                  fs_regimen *regimen) {
    const size_t turns =
        goal < FS_GOAL_TRANSFER && fs_option_int(options, FS_OPTION_TURNED_CLASSES) ? 4 : 1;
    *regimen = (fs_regimen){.goal = goal,
                            .seed = (uint64_t)fs_option_int(options, FS_OPTION_SEED),
                            .images = roster->count * turns,
                            .classes = roster->class_count * turns,
                            .turns = turns,
                            .options = *options};
    fs_training_defaults(goal, model, untrained, roster->count, &regimen->options);
    FS_TRY(check_inputs(regimen, model));
    if (goal >= FS_GOAL_PROTONET && goal <= FS_GOAL_TRIPLET)
        FS_TRY(shape_episodes(regimen, roster, options));
    else if (fs_option_given(options, FS_OPTION_BATCH_SIZE))
        regimen->batch = count_of(regimen, FS_OPTION_BATCH_SIZE);
    else
        regimen->batch = fs_min(count_of(regimen, FS_OPTION_BATCH_SIZE), regimen->images);
    fs_option_put_int(&regimen->options, FS_OPTION_BATCH_SIZE, (int64_t)regimen->batch);
    measure_length(regimen, options);
    read_augmentation(regimen, model->preprocessing.side);
    read_updates(regimen, model->architecture.blocks);
    regimen->unit_inputs =
        goal == FS_GOAL_TRANSDUCTIVE ||
        (goal == FS_GOAL_TRANSFER && !fs_option_is(options, FS_OPTION_RECIPE, "published"));
    regimen->smoothing = real_of(regimen, FS_OPTION_LABEL_SMOOTHING);
    regimen->logit_scale = (float)fs_option_real_or(&regimen->options, FS_OPTION_TRAIN_SCALE, 1);
    regimen->margin = real_of(regimen, FS_OPTION_MARGIN);
    regimen->mask_ratio = real_of(regimen, FS_OPTION_MASK_RATIO);
    return FEWSHOT_OK;
}

json_t *fs_regimen_to_json(const fs_regimen *regimen) {
    json_t *object = json_pack("{sI}", "seed", (json_int_t)regimen->seed);
    for (fs_option option = FS_OPTION_OBJECTIVE; object && option < FS_OPTION_RESUME; option++) {
        const bool has_value = option == FS_OPTION_OBJECTIVE ||
                               option == FS_OPTION_TURNED_CLASSES ||
                               fs_option_given(&regimen->options, option);
        if (has_value)
            fs_json_put(&object, fs_option_name(option),
                        fs_option_to_json(&regimen->options, option));
    }
    return object;
}

double fs_regimen_schedule(const fs_regimen *regimen, size_t step) {
    const size_t warmup = regimen->warmup_steps;
    if (step < warmup)
        return (double)(step + 1) / (double)warmup;
    const double elapsed = (double)(step - warmup) / (double)(regimen->steps - warmup);
    return regimen->anneals ? (1 + cos(M_PI * elapsed)) / 2 : 1;
}

/* A warp that started at the final size would blur what the backbone will later see sharp. */
fs_preprocessing fs_regimen_source(const fs_regimen *regimen, const fs_model *model) {
    fs_preprocessing source = model->preprocessing;
    if (regimen->augmentation.crop_area > 0 || regimen->augmentation.zoom > 0) {
        source.side += source.side / 2;
        source.resized += source.resized / 2;
    }
    return source;
}
