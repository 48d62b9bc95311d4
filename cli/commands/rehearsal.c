#include "commands/rehearsal.h"

#include "support/console.h"

static int listen_for_signals(void *user, const char *stage, size_t done, size_t total,
                              const char *detail) {
    (void)user, (void)stage, (void)done, (void)total, (void)detail;
    return interrupted();
}

/* The labels of the first `most` images of each class. Returns how many those are. */
static size_t list_labels(const fewshot_dataset *images, size_t most, const char **labels) {
    json_t *sizes = must(json_object());
    size_t count = 0;
    for (size_t i = 0; i < fewshot_dataset_count(images); i++) {
        fewshot_dataset_item(images, i, NULL, &labels[count], NULL);
        const size_t size = field_count(sizes, labels[count]);
        if (size < most)
            json_object_set_new(sizes, labels[count++], json_integer((json_int_t)size + 1));
    }
    json_decref(sizes);
    return count;
}

/* Equal rows would be taken for one burst. */
static float *make_noise(size_t count) {
    float *values = allocate(count, sizeof *values);
    unsigned short state[3] = {0};
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(erand48(state) - 0.5);
    return values;
}

static bool make_stand_ins(const cli_job *job, size_t most, fewshot_prototypes **stand_ins) {
    const char **labels = allocate(fewshot_dataset_count(job->data.images), sizeof *labels);
    const size_t count = list_labels(job->data.images, most, labels);
    const size_t width = fewshot_backbone_width(job->backbone);
    float *rows = make_noise(count * width);
    const bool made =
        ok(fewshot_prototypes_new(width, fewshot_backbone_identity(job->backbone), stand_ins)) &&
        ok(fewshot_prototypes_add(*stand_ins, rows, count, width, labels, NULL, NULL));
    free(rows);
    free((void *)labels);
    return made;
}

bool rehearse_evaluation(const cli_job *job) {
    const char *const *flags = job->arguments.flags;
    fewshot_prototypes *stand_ins = NULL;
    fewshot_options *brief = NULL;
    bool possible = make_stand_ins(job, flags[FLAG_WAYS] ? SIZE_MAX : 2, &stand_ins) &&
                    ok(fewshot_options_new(&brief)) &&
                    ok(fewshot_options_set_int(brief, "episodes", 1)) &&
                    ok(fewshot_options_set_int(brief, "folds", 2)) &&
                    ok(fewshot_options_set_callbacks(brief, listen_for_signals, NULL, NULL));
    if (possible) {
        char *text;
        const fewshot_status status =
            fewshot_finetuner_evaluate(job->finetuner, stand_ins, flags[FLAG_METHOD], brief, &text);
        fewshot_free(text);
        /* Any other failure may be the fault of the noise. */
        if (status == FEWSHOT_ERROR_ARGUMENT || status == FEWSHOT_ERROR_MISMATCH || interrupted())
            possible = ok(status);
    }
    fewshot_options_free(brief);
    fewshot_prototypes_free(stand_ins);
    return possible;
}
