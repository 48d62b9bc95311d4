/* add, remove and rename. Each holds a lock from loading the classifier to saving it, so that edits
 * made at the same time all land. */
#include "commands/commands.h"
#include "support/console.h"
#include "support/files.h"
#include "support/text.h"

static const char *model_path(const cli_job *job) {
    return job->arguments.operands[0];
}

static bool begin_edit(cli_job *job) {
    return lock_output(job, model_path(job)) && load_classifier(job) &&
           check_writable(model_path(job));
}

static bool clone_support(const cli_job *job, fewshot_prototypes **support) {
    return ok(fewshot_prototypes_clone(fewshot_classifier_prototypes(job->classifier), support));
}

static bool finish_edit(cli_job *job, const fewshot_prototypes *support) {
    return ok_for(model_path(job),
                  fewshot_classifier_refit(job->classifier, support, job->options)) &&
           save_classifier(job, model_path(job));
}

/* ---- add ---- */

static bool list_with_label(cli_job *job, const char *label) {
    const command_line *arguments = &job->arguments;
    if (!ok(fewshot_dataset_new(&job->data.images)))
        return false;
    bool listed = true;
    for (size_t i = 1; i < arguments->count; i++)
        listed &=
            ok(fewshot_dataset_add_path(job->data.images, arguments->operands[i], label, NULL));
    return listed;
}

static bool load_with_label(cli_job *job, const char *label) {
    const char *path = job->arguments.operands[1];
    if (job->arguments.count > 2 || !is_npz(path))
        return list_with_label(job, label);
    if (!load_data(job, path, UNLABELLED, &job->data))
        return false;
    embeddings *table = &job->data.table;
    npy_strings_free(&table->labels);
    table->labels.items = allocate(table->count, sizeof *table->labels.items);
    for (size_t row = 0; row < table->count; row++)
        table->labels.items[row] = label;
    return true;
}

static bool load_classes(cli_job *job, const char *path) {
    if (load_data(job, path, LABELLED, &job->data))
        return true;
    if (is_file(path) || is_folder(path))
        say("for examples of one class, give its name with --label");
    return false;
}

/* It is allowed, since a path may hold a new picture by now. */
static void mention_repeats(const cli_job *job) {
    const fewshot_prototypes *support = fewshot_classifier_prototypes(job->classifier);
    json_t *sources = must(json_object());
    const char *path, *first = NULL;
    for (size_t i = 0; i < fewshot_prototypes_example_count(support); i++)
        if (!fewshot_prototypes_example(support, i, NULL, NULL, &path, NULL) && path)
            json_object_set_new_nocheck(sources, path, json_true());
    size_t repeats = 0;
    for (size_t i = 0; i < fewshot_dataset_count(job->data.images); i++)
        if (!fewshot_dataset_item(job->data.images, i, &path, NULL, NULL) &&
            json_object_get(sources, path) && !repeats++)
            first = path;
    json_decref(sources);
    if (repeats)
        say("adding %zu path%s that the classifier has already, such as %s", repeats,
            plural(repeats, "s"), first);
}

static bool add_images(cli_job *job) {
    mention_repeats(job);
    return open_classifier_backbone(job) &&
           ok(fewshot_classifier_add_images(job->classifier, job->data.images, job->options)) &&
           save_classifier(job, model_path(job));
}

static bool add_embeddings(cli_job *job) {
    fewshot_prototypes *support;
    if (!clone_support(job, &support))
        return false;
    assume_identity(&job->data, fewshot_prototypes_identity(support));
    const bool added = collect_prototypes(job, &job->data) &&
                       ok_for(job->data.path, fewshot_prototypes_merge(support, job->prototypes)) &&
                       finish_edit(job, support);
    fewshot_prototypes_free(support);
    return added;
}

bool run_add(cli_job *job) {
    const command_line *arguments = &job->arguments;
    const char *label = arguments->flags[FLAG_LABEL];
    if (!label && arguments->count > 2)
        return refuse_operands(arguments->command);
    return (label ? load_with_label(job, label) : load_classes(job, arguments->operands[1])) &&
           begin_edit(job) && (job->data.images ? add_images(job) : add_embeddings(job));
}

/* ---- remove and rename ---- */

bool run_remove(cli_job *job) {
    const command_line *arguments = &job->arguments;
    const char *example = arguments->flags[FLAG_EXAMPLE];
    uint64_t id = 0;
    if (arguments->count != (example ? 1 : 2))
        return refuse_operands(arguments->command);
    if (example && !parse_count(example, &id))
        return fail_usage("--example takes an id from fewshot info --examples, not \"%s\"",
                          example);
    if (!begin_edit(job) || !clone_support(job, &job->prototypes))
        return false;
    const fewshot_status status =
        example ? fewshot_prototypes_remove_example(job->prototypes, id)
                : fewshot_prototypes_remove_class(job->prototypes, arguments->operands[1]);
    return ok_for(model_path(job), status) && finish_edit(job, job->prototypes);
}

bool run_rename(cli_job *job) {
    const char *label = job->arguments.operands[1], *new_label = job->arguments.operands[2];
    if (!begin_edit(job) || !clone_support(job, &job->prototypes))
        return false;
    const size_t classes = fewshot_prototypes_class_count(job->prototypes);
    if (!ok_for(model_path(job), fewshot_prototypes_rename(job->prototypes, label, new_label)) ||
        !finish_edit(job, job->prototypes))
        return false;
    if (fewshot_prototypes_class_count(job->prototypes) < classes)
        say("%s was a class already, and now has the examples of %s too", new_label, label);
    return true;
}
