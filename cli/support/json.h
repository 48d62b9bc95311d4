/* The JSON that the library returns. Absent and null fields read as "", 0 and NaN. */
#pragma once

#include <fewshot.h>
#include <jansson.h>
#include <stdbool.h>

/* Parses and releases `*text`, which the call that gave `status` has filled. If that call failed,
 * says why and returns NULL. */
json_t *json_from(fewshot_status status, char **text);

const char *field_text(const json_t *object, const char *key);
size_t field_count(const json_t *object, const char *key);
double field_real(const json_t *object, const char *key);

/* One line of ASCII on standard output. */
void print_json(const json_t *value);

/* A string without its quotes, or any other value as JSON, in new memory. */
char *value_text(const json_t *value);
