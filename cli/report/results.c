#include "report/results.h"

#include <math.h>
#include <string.h>

#include "support/text.h"

static bool has_protocol(const json_t *result, const char *protocol) {
    return !strcmp(field_text(result, "protocol"), protocol);
}

char *describe_protocol(const json_t *result) {
    const size_t episodes = field_count(result, "episodes"), tested = field_count(result, "tested");
    if (has_protocol(result, "episodes"))
        return text_new("%zu-way %zu-shot, %zu episode%s", field_count(result, "ways"),
                        field_count(result, "shots"), episodes, plural(episodes, "s"));
    if (has_protocol(result, "test"))
        return text_new("A test set of %zu example%s", tested, plural(tested, "s"));
    return text_new("%zu-fold cross-validation of %zu examples", episodes, tested);
}

static void add_percentage(text_table *table, const json_t *object, const char *key) {
    table_add_real(table, "%.1f%%", 100 * field_real(object, key));
}

static void add_interval(text_table *table, const char *format, const json_t *object,
                         const char *key) {
    const double mean = 100 * field_real(object, key), margin = 100 * field_real(object, "ci95");
    char text[32];
    snprintf(text, sizeof text, format, mean);
    if (isnan(margin))
        table_add_real(table, format, mean);
    else
        table_add(table, "%s ± %.1f", text, margin);
}

text_table tabulate_methods(const json_t *results) {
    const json_t *result = json_array_get(results, 0);
    const bool compared = json_array_size(results) > 1,
               by_class = !has_protocol(result, "episodes");
    const bool open_set = !isnan(field_real(result, "auroc"));
    text_table table = {0};
    table_add(&table, "method");
    table_add(&table, "accuracy");
    if (compared)
        table_add(&table, "against %s", field_text(result, "method"));
    if (by_class)
        table_add(&table, "balanced");
    table_add(&table, "calibration error");
    if (open_set)
        table_add(&table, "open-set AUROC");
    table_add(&table, "ms each");
    table_end_heading(&table);
    size_t index;
    json_array_foreach (results, index, result) {
        table_add(&table, "%s", field_text(result, "method"));
        add_interval(&table, "%.1f%%", result, "accuracy");
        if (compared)
            add_interval(&table, "%+.1f", json_object_get(result, "difference"), "mean");
        if (by_class)
            add_percentage(&table, result, "balanced_accuracy");
        table_add_real(&table, "%.3f", field_real(result, "calibration_error"));
        if (open_set)
            table_add_real(&table, "%.3f", field_real(result, "auroc"));
        table_add_real(&table, "%.2f", field_real(result, "ms_per_episode"));
    }
    return table;
}

text_table tabulate_classes(const json_t *result) {
    static const char *const heading[] = {"class", "tested", "precision", "recall"};
    text_table table = {0};
    for (size_t i = 0; i < COUNT(heading); i++)
        table_add(&table, "%s", heading[i]);
    table_end_heading(&table);
    size_t index;
    const json_t *class;
    json_array_foreach (json_object_get(result, "classes"), index, class) {
        table_add(&table, "%s", field_text(class, "label"));
        table_add(&table, "%zu", field_count(class, "tested"));
        add_percentage(&table, class, "precision");
        add_percentage(&table, class, "recall");
    }
    return table;
}

size_t find_remarks(const json_t *result, remark remarks[MAX_REMARKS]) {
    const remark possible[MAX_REMARKS] = {
        {has_protocol(result, "test") ? "Absent from the test set"
                                      : "Too small to test, with one image or one group",
         json_object_get(result, "untested")},
        {"Not classes of the classifier, so not counted in its accuracy",
         json_object_get(result, "unknown_classes")},
    };
    size_t count = 0;
    for (size_t i = 0; i < MAX_REMARKS; i++)
        if (json_array_size(possible[i].labels))
            remarks[count++] = possible[i];
    return count;
}
