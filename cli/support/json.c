#include "support/json.h"

#include <math.h>
#include <string.h>

#include "support/console.h"

/* Any decimal of up to 15 digits comes back as it was written. */
enum { STYLE = JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15) };

json_t *json_from(fewshot_status status, char **text) {
    if (!ok(status))
        return NULL;
    json_t *value = must(json_loads(*text, 0, NULL));
    fewshot_free(*text);
    return value;
}

const char *field_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

size_t field_count(const json_t *object, const char *key) {
    return (size_t)json_integer_value(json_object_get(object, key));
}

double field_real(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

void print_json(const json_t *value) {
    json_dumpf(value, stdout, STYLE);
    putchar('\n');
}

char *value_text(const json_t *value) {
    return must(json_is_string(value) ? strdup(json_string_value(value))
                                      : json_dumps(value, STYLE));
}
