/* The library's evaluation results, arranged for the terminal and the report alike. */
#pragma once

#include "support/json.h"
#include "support/table.h"

/* How a method was measured, such as "5-way 1-shot, 600 episodes", as a new string. */
char *describe_protocol(const json_t *result);

/* One row for each result. */
text_table tabulate_methods(const json_t *results);

/* One row for each class of a result from cross-validation or a test set. */
text_table tabulate_classes(const json_t *result);

/* Remarks on classes that could not be measured, each followed by its list of labels. */
typedef struct remark {
    const char *text;
    const json_t *labels;
} remark;

enum { MAX_REMARKS = 2 };
size_t find_remarks(const json_t *result, remark remarks[MAX_REMARKS]);
