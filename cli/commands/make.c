/* The commands that make something new: fit, embed, calibrate, train and pull. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands/commands.h"
#include "hub/pull.h"
#include "support/console.h"
#include "support/files.h"
#include "support/text.h"

/* ---- fit ---- */

static bool fit_images(cli_job *job) {
    return open_backbone(job) &&
           ok(fewshot_finetuner_fit_images(job->finetuner, job->backbone, job->data.images,
                                           job->extra.images, job->options, &job->classifier));
}

/* Merging an empty set has the library compare the two origins. */
static bool prepare_unlabelled(cli_job *job) {
    cli_data *extra = &job->extra;
    if (extra->images && !embed_data(job, extra))
        return false;
    assume_identity(extra, fewshot_prototypes_identity(job->prototypes));
    fewshot_prototypes *empty;
    fewshot_status status =
        fewshot_prototypes_new(extra->table.width, extra->table.identity, &empty);
    if (!status)
        status = fewshot_prototypes_merge(job->prototypes, empty);
    fewshot_prototypes_free(empty);
    return ok_for(extra->path, status);
}

/* A bundle needs the backbone, and one that the user names must be that of the embeddings. */
static bool fit_embeddings(cli_job *job) {
    const char *const *flags = job->arguments.flags;
    const embeddings *unlabelled = &job->extra.table;
    return collect_prototypes(job, &job->data) && (!job->extra.path || prepare_unlabelled(job)) &&
           ok(fewshot_finetuner_fit(job->finetuner, job->prototypes, unlabelled->features,
                                    unlabelled->count, job->options, &job->classifier)) &&
           (job->backbone || !(flags[FLAG_BUNDLE] || flags[FLAG_BACKBONE]) ||
            open_classifier_backbone(job));
}

bool run_fit(cli_job *job) {
    const char *output = job->arguments.flags[FLAG_OUTPUT];
    const char *unlabelled = job->arguments.flags[FLAG_UNLABELLED];
    if (!check_output(job, FLAG_OUTPUT) || !make_finetuner(job) ||
        !load_data(job, job->arguments.operands[0], LABELLED, &job->data) ||
        (unlabelled && !load_data(job, unlabelled, UNLABELLED, &job->extra)) ||
        !check_backbone_options_used(job))
        return false;
    const bool all_images = job->data.images && (!unlabelled || job->extra.images);
    return (all_images ? fit_images(job) : fit_embeddings(job)) &&
           (!is_file(output) || lock_output(job, output)) && save_classifier(job, output);
}

/* ---- embed ---- */

bool run_embed(cli_job *job) {
    const char *output = job->arguments.flags[FLAG_OUTPUT];
    const embeddings *table = &job->data.table;
    if (!check_output(job, FLAG_OUTPUT) ||
        !ok(fewshot_options_set_int(job->options, "skip_broken", true)) ||
        !load_images(job, job->arguments.operands[0], LABELLED_IF_POSSIBLE, &job->data))
        return false;
    const bool all_listed = !job->notices; /* no loose image or empty class was passed over */
    if (!embed_data(job, &job->data) || !npz_write(output, table))
        return false;
    say("wrote %s: %zu embedding%s, %zu wide", output, table->count, plural(table->count, "s"),
        table->width);
    return all_listed && table->count == fewshot_dataset_count(job->data.images);
}

/* ---- calibrate ---- */

static bool calibrate_images(cli_job *job) {
    return open_backbone(job) &&
           ok(fewshot_calibrator_new(fewshot_backbone_width(job->backbone),
                                     fewshot_backbone_identity(job->backbone), job->options,
                                     &job->calibrator)) &&
           ok(fewshot_calibrator_add_images(job->calibrator, job->backbone, job->data.images,
                                            job->options));
}

/* In slices, between which Ctrl-C is heard. */
static bool calibrate_embeddings(cli_job *job) {
    enum { SLICE = 1 << 16 };
    const embeddings *table = &job->data.table;
    fewshot_status status =
        fewshot_calibrator_new(table->width, table->identity, job->options, &job->calibrator);
    for (size_t first = 0; !status && !interrupted() && first < table->count; first += SLICE) {
        progress_show("calibrating", first, table->count, "");
        status = fewshot_calibrator_add(job->calibrator, table->features + first * table->width,
                                        smaller(SLICE, table->count - first), table->width,
                                        table->labels.items + first);
    }
    return ok_for(job->data.path, status);
}

bool run_calibrate(cli_job *job) {
    const char *output = job->arguments.flags[FLAG_OUTPUT];
    if (!check_output(job, FLAG_OUTPUT) ||
        !load_data(job, job->arguments.operands[0], LABELLED, &job->data) ||
        !check_backbone_used(job) ||
        !(job->data.images ? calibrate_images(job) : calibrate_embeddings(job)) || interrupted() ||
        !ok(fewshot_calibrator_save(job->calibrator, output)))
        return false;
    say("wrote %s", output);
    return true;
}

/* ---- train ---- */

static bool check_folder_writable(const char *folder) {
    if (!mkdir(folder, 0777))
        return !rmdir(folder) || fail_errno("cannot write %s", folder);
    if (errno == EEXIST && !is_folder(folder))
        return fail("cannot write %s: it is not a folder", folder);
    return (errno == EEXIST && !access(folder, W_OK | X_OK)) ||
           fail_errno("cannot write %s", folder);
}

static bool open_start(cli_job *job) {
    const char *architecture = job->arguments.flags[FLAG_ARCH];
    if (!architecture)
        return open_backbone(job);
    const fewshot_status status = fewshot_backbone_new(architecture, job->options, &job->backbone);
    const bool misnamed = status == FEWSHOT_ERROR_ARGUMENT || status == FEWSHOT_ERROR_UNSUPPORTED;
    return misnamed ? fail_usage("%s", fewshot_last_error()) : ok(status);
}

bool run_train(cli_job *job) {
    const command_line *arguments = &job->arguments;
    const char *folder = arguments->flags[FLAG_OUTPUT];
    const char *validation = arguments->flags[FLAG_VALIDATION];
    const label_need need =
        strcmp(arguments->flags[FLAG_OBJECTIVE], "mae") != 0 ? LABELLED : UNLABELLED;
    fewshot_backbone *trained;
    if (!check_exclusive(arguments, FLAG_ARCH, FLAG_BACKBONE) || !check_not_input(job, folder) ||
        !check_folder_writable(folder) || !make_finetuner(job) ||
        !load_images(job, arguments->operands[0], need, &job->data) ||
        (validation && !load_images(job, validation, LABELLED, &job->extra)) || !open_start(job))
        return false;
    const fewshot_status status =
        fewshot_finetuner_train(job->finetuner, job->backbone, job->data.images, job->extra.images,
                                folder, job->options, &trained);
    fewshot_backbone_free(trained);
    if (status == FEWSHOT_CANCELLED)
        say("the same command with --resume goes on from here");
    else if (!status)
        say("wrote %s; use it with --backbone", folder);
    return ok(status);
}

/* ---- pull ---- */

bool run_pull(cli_job *job) {
    const char *name = job->arguments.operands[0];
    hub_model model;
    if (!hub_model_parse(name, &model))
        return fail_usage("\"%s\" is not a name on the hub, such as org/name or org/name@revision",
                          name);
    char *folder = hub_pull(&model);
    hub_model_free(&model);
    if (!folder)
        return false;
    put_plain(stdout, folder);
    putchar('\n');
    free(folder);
    return true;
}
