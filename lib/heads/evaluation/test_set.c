#include "base/memory.h"
#include "base/text.h"
#include "heads/evaluation/outcomes.h"
#include "io/files/json_values.h"

/* Finds each class of the test set among the known ones, and lists those that are not there. */
static json_t *match_classes(const fs_named_examples *known, const fs_named_examples *test,
                             uint32_t *matches) {
    const size_t known_count = known->support.class_count;
    json_t *strangers = json_array();
    for (size_t c = 0, at = 0; c < test->support.class_count; c++) {
        while (at < known_count && fs_natural_compare(known->labels[at], test->labels[c]) < 0)
            at++;
        const bool found =
            at < known_count && !fs_natural_compare(known->labels[at], test->labels[c]);
        matches[c] = found ? (uint32_t)at : FS_NO_CLASS;
        if (!found)
            fs_json_push(&strangers, json_string(test->labels[c]));
    }
    return strangers;
}

fewshot_status fs_evaluate_test_set(const fs_head *head, const fs_named_examples *known,
                                    const fs_named_examples *test, const fewshot_options *options,
                                    json_t **report) {
    const fs_support *data = &test->support;
    fs_outcome *outcomes = fs_alloc(data->count, sizeof *outcomes);
    uint32_t *groups =
        outcomes ? fs_alloc(2 * data->count + data->class_count, sizeof *groups) : NULL;
    if (!groups) {
        free(outcomes);
        return FEWSHOT_ERROR_MEMORY;
    }
    uint32_t *examples = groups + data->count, *matches = examples + data->count;
    json_t *strangers = match_classes(known, test, matches);
    for (size_t i = 0; i < data->count; i++) {
        examples[i] = (uint32_t)i;
        outcomes[i].truth = matches[data->classes[i]];
    }
    fs_results results = {.data = test, .known = known, .groups = groups, .outcomes = outcomes};
    fewshot_status status = fs_support_groups(data, options, groups, &results.group_count);
    const double start = fs_now();
    if (!status)
        status = fs_outcomes_predict(head, &known->support, data, examples, data->count, options,
                                     outcomes);
    if (!status) {
        fs_summary summary = {.protocol = "test",
                              .method = options,
                              .accuracies = &summary.accuracy.mean,
                              .rounds = 1,
                              .seconds = fs_now() - start};
        json_t *entry = fs_results_json(&results, &summary);
        fs_json_put(&entry, "unknown_classes", json_incref(strangers));
        fs_json_push(report, entry);
    }
    json_decref(strangers);
    free(groups);
    free(outcomes);
    return status;
}
