/* evaluate: cross-validation, episodes, or a saved classifier on a test set. */
#include "commands/commands.h"
#include "commands/rehearsal.h"
#include "report/results.h"
#include "support/console.h"
#include "support/text.h"

static bool check_form(const command_line *arguments) {
    static const flag_id of_episodes[] = {FLAG_SHOTS, FLAG_QUERIES, FLAG_EPISODES};
    static const flag_id of_fitting[] = {FLAG_METHOD, FLAG_CALIBRATOR, FLAG_WAYS};
    for (size_t i = 0; i < COUNT(of_fitting); i++)
        if (arguments->count == 2 && arguments->flags[of_fitting[i]])
            return fail_usage("--%s does not apply to a saved classifier",
                              flag_table[of_fitting[i]].name);
    for (size_t i = 0; i < COUNT(of_episodes); i++)
        if (arguments->flags[of_episodes[i]] && !arguments->flags[FLAG_WAYS])
            return fail_usage("--%s needs --ways", flag_table[of_episodes[i]].name);
    return true;
}

static json_t *measure_methods(cli_job *job, const char *methods) {
    char *text;
    return json_from(
        fewshot_finetuner_evaluate(job->finetuner, job->prototypes, methods, job->options, &text),
        &text);
}

static json_t *evaluate_methods(cli_job *job) {
    const bool ready = make_finetuner(job) &&
                       load_data(job, job->arguments.operands[0], LABELLED, &job->data) &&
                       check_backbone_used(job) &&
                       (!job->data.images || (open_backbone(job) && rehearse_evaluation(job))) &&
                       collect_prototypes(job, &job->data);
    return ready ? measure_methods(job, job->arguments.flags[FLAG_METHOD]) : NULL;
}

static json_t *evaluate_classifier(cli_job *job) {
    cli_data *test = &job->data;
    if (!load_classifier(job) || !load_data(job, job->arguments.operands[1], LABELLED, test) ||
        (test->images && !open_classifier_backbone(job)))
        return NULL;
    assume_identity(test,
                    fewshot_prototypes_identity(fewshot_classifier_prototypes(job->classifier)));
    if (!collect_prototypes(job, test))
        return NULL;
    char *text;
    return json_from(
        fewshot_classifier_evaluate(job->classifier, job->prototypes, job->options, &text), &text);
}

static void print_table(text_table table) {
    putchar('\n');
    table_print(&table);
    table_free(&table);
}

static void print_remarks(const json_t *result) {
    remark remarks[MAX_REMARKS];
    const size_t count = find_remarks(result, remarks);
    for (size_t i = 0; i < count; i++) {
        printf("\n%s:", remarks[i].text);
        for (size_t label = 0; label < json_array_size(remarks[i].labels); label++) {
            fputs(label ? ", " : " ", stdout);
            put_plain(stdout, json_string_value(json_array_get(remarks[i].labels, label)));
        }
        putchar('\n');
    }
}

/* Several methods are compared; one alone is also shown class by class. */
static void print_results(const json_t *results) {
    const json_t *first = json_array_get(results, 0);
    char *protocol = describe_protocol(first);
    printf("%s, with 95%% intervals\n", protocol);
    free(protocol);
    print_table(tabulate_methods(results));
    if (json_array_size(results) == 1 && json_object_get(first, "classes"))
        print_table(tabulate_classes(first));
    print_remarks(first);
}

/* Episodes have no confusion matrix, so the report takes one from cross-validation. */
static bool write_report(cli_job *job, const json_t *results) {
    const json_t *detailed = json_array_get(results, 0);
    json_t *extra = NULL;
    if (!json_object_get(detailed, "classes")) {
        if (ok(fewshot_options_set_int(job->options, "ways", 0)))
            extra = measure_methods(job, field_text(detailed, "method"));
        detailed = json_array_get(extra, 0);
    }
    const report_target target = job_report(job);
    const bool written =
        !interrupted() && report_evaluation(&target, job->data.path, results, detailed);
    json_decref(extra);
    return written;
}

bool run_evaluate(cli_job *job) {
    const command_line *arguments = &job->arguments;
    const char *report = arguments->flags[FLAG_REPORT];
    if (!check_form(arguments) || !check_output(job, FLAG_REPORT))
        return false;
    json_t *results = arguments->count == 2 ? evaluate_classifier(job) : evaluate_methods(job);
    if (!results)
        return false;
    progress_hide();
    if (arguments->flags[FLAG_JSON])
        for (size_t i = 0; i < json_array_size(results); i++)
            print_json(json_array_get(results, i));
    else
        print_results(results);
    const bool finished = output_flush() && (!report || write_report(job, results));
    json_decref(results);
    return finished;
}
