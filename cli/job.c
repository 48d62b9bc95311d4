#include "job.h"

#include <string.h>
#include <unistd.h>

#include "help.h"
#include "hub/pull.h"
#include "support/console.h"
#include "support/files.h"
#include "support/text.h"

static int show_progress(void *user, const char *stage, size_t done, size_t total,
                         const char *detail) {
    (void)user;
    progress_show(stage, done, total, detail);
    return interrupted();
}

static void show_notice(void *user, size_t image, const char *message) {
    cli_job *job = user;
    job->notices++;
    job->broken_images += image != FEWSHOT_NONE;
    say("%s", message);
}

bool job_start(cli_job *job) {
    *job = (cli_job){.lock = -1};
    return ok(fewshot_options_new(&job->options)) &&
           ok(fewshot_options_set_callbacks(job->options, show_progress, show_notice, job));
}

static void data_free(cli_data *data) {
    fewshot_dataset_free(data->images);
    embeddings_free(&data->table);
}

void job_finish(cli_job *job) {
    if (job->lock >= 0)
        close(job->lock);
    fewshot_classifier_free(job->classifier);
    fewshot_finetuner_free(job->finetuner);
    fewshot_calibrator_free(job->calibrator);
    fewshot_prototypes_free(job->prototypes);
    fewshot_backbone_free(job->backbone);
    data_free(&job->data);
    data_free(&job->extra);
    fewshot_options_free(job->options);
    free(job->arguments.operands);
}

bool make_finetuner(cli_job *job) {
    const char *path = job->arguments.flags[FLAG_CALIBRATOR];
    return (!path || ok(fewshot_calibrator_load(path, &job->calibrator))) &&
           ok(fewshot_finetuner_new(job->options, job->calibrator, &job->finetuner));
}

bool load_classifier(cli_job *job) {
    return ok(fewshot_classifier_load(job->arguments.operands[0], job->options, &job->classifier));
}

/* ---- Backbones ---- */

/* Follows the library's FEWSHOT_ERROR_NOT_FOUND, which stands unless `name` can be on the hub. */
static bool fetch_missing(const char *name) {
    hub_model model;
    if (!name || is_folder(name) || !hub_model_parse(name, &model))
        return ok(FEWSHOT_ERROR_NOT_FOUND);
    if (hub_offline()) {
        hub_model_free(&model);
        return fail("%s (HF_HUB_OFFLINE forbids downloading)", fewshot_last_error());
    }
    say("fetching the backbone %s", name);
    char *folder = hub_pull(&model);
    const bool fetched = folder != NULL;
    free(folder);
    hub_model_free(&model);
    return fetched;
}

bool open_backbone(cli_job *job) {
    if (job->backbone)
        return true;
    const char *given = job->arguments.flags[FLAG_BACKBONE];
    const char *name = given ? given : DEFAULT_BACKBONE;
    const fewshot_status status = fewshot_backbone_open(name, job->options, &job->backbone);
    if (status != FEWSHOT_ERROR_NOT_FOUND)
        return ok(status);
    return fetch_missing(name) && ok(fewshot_backbone_open(name, job->options, &job->backbone));
}

/* "name@commit" as a new string, or NULL if the backbone did not come from the hub. */
static char *pinned_name(const fewshot_classifier *classifier) {
    const char *text = fewshot_prototypes_identity(fewshot_classifier_prototypes(classifier));
    json_t *identity = text ? json_loads(text, 0, NULL) : NULL;
    const char *commit = field_text(identity, "commit");
    char *name = is_commit(commit) ? text_new("%s@%s", field_text(identity, "name"), commit) : NULL;
    json_decref(identity);
    return name;
}

bool open_classifier_backbone(cli_job *job) {
    const fewshot_status status = fewshot_classifier_backbone(job->classifier, &job->backbone);
    if (status != FEWSHOT_ERROR_NOT_FOUND)
        return ok(status);
    const char *given = job->arguments.flags[FLAG_BACKBONE];
    char *pinned = pinned_name(job->classifier);
    if (!given && !pinned)
        return fail("%s; if it has moved, name it with --backbone", fewshot_last_error());
    const bool fetched = fetch_missing(given ? given : pinned);
    free(pinned);
    return fetched && ok(fewshot_classifier_backbone(job->classifier, &job->backbone));
}

/* ---- Outputs ---- */

bool check_not_input(const cli_job *job, const char *path) {
    const command_line *arguments = &job->arguments;
    static const flag_id inputs[] = {FLAG_CALIBRATOR, FLAG_UNLABELLED, FLAG_VALIDATION,
                                     FLAG_BACKBONE};
    bool found = false;
    for (size_t i = 0; i < arguments->count; i++)
        found |= same_file(path, arguments->operands[i]);
    for (size_t i = 0; i < COUNT(inputs); i++)
        found |= arguments->flags[inputs[i]] && same_file(path, arguments->flags[inputs[i]]);
    return !found || fail_usage("%s is an input, and would be overwritten", path);
}

bool check_output(const cli_job *job, flag_id output) {
    const char *path = job->arguments.flags[output];
    if (!path)
        return true;
    /* "--report *.jpg" must not cost a photo. */
    if (output == FLAG_REPORT && !has_suffix(path, ".html") && !has_suffix(path, ".htm"))
        return fail_usage("--report takes a file name that ends in .html, not %s", path);
    return check_writable(path) && check_not_input(job, path);
}

bool lock_output(cli_job *job, const char *path) {
    job->lock = lock_file(path, 0);
    return job->lock >= 0;
}

bool save_classifier(cli_job *job, const char *path) {
    if (interrupted() || !ok(fewshot_classifier_save(job->classifier, path, job->options)))
        return false;
    const fewshot_prototypes *support = fewshot_classifier_prototypes(job->classifier);
    const size_t classes = fewshot_prototypes_class_count(support);
    const size_t examples = fewshot_prototypes_example_count(support);
    say("wrote %s: %zu class%s, %zu example%s", path, classes, plural(classes, "es"), examples,
        plural(examples, "s"));
    return true;
}

static size_t available_threads(void) {
    char *text;
    json_t *about = json_from(fewshot_describe(&text), &text);
    const size_t threads = field_count(about, "threads");
    json_decref(about);
    return threads;
}

report_target job_report(const cli_job *job) {
    const char *given = job->arguments.flags[FLAG_THREADS];
    uint64_t threads;
    if (!given || !parse_count(given, &threads) || !threads)
        threads = available_threads();
    return (report_target){job->arguments.flags[FLAG_REPORT], job->data.images, threads};
}
