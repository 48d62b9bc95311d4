/* Building JSON without a check at every step: Jansson's constructors, these helpers and
 * fs_json_finish() all pass a NULL on, as a lack of memory. */
#pragma once

#include <math.h>

#include "base/json.h"

/* Appends `value` and releases it. A failure releases the array too, and leaves NULL. */
static inline void fs_json_push(json_t **array, json_t *value) {
    if (json_array_append_new(*array, value)) {
        json_decref(*array);
        *array = NULL;
    }
}

/* The same for a member of an object. */
static inline void fs_json_put(json_t **object, const char *key, json_t *value) {
    if (json_object_set_new(*object, key, value)) {
        json_decref(*object);
        *object = NULL;
    }
}

/* The same for the members of the object `more`. */
static inline void fs_json_extend(json_t **object, json_t *more) {
    if (json_object_update_new(*object, more)) {
        json_decref(*object);
        *object = NULL;
    }
}

static inline json_t *fs_json_count(size_t count) {
    return json_integer((json_int_t)count);
}

/* NaN, the result of 0 / 0, becomes null. */
static inline json_t *fs_json_figure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}
