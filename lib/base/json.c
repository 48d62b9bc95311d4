#include "base/json.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

fewshot_status fs_json_parse(const char *text, size_t size, const char *what, json_t **object) {
    json_error_t error;
    locale_t host = uselocale(fs_c_locale());
    errno = 0;
    *object = json_loadb(size ? text : "", size, JSON_REJECT_DUPLICATES, &error);
    /* Jansson reports a failed allocation as a syntax error, or drops a character in silence. */
    const bool starved = errno == ENOMEM, parsed = *object;
    uselocale(host);
    if (!starved && json_is_object(*object))
        return FEWSHOT_OK;
    json_decref(*object);
    *object = NULL;
    if (starved)
        return fs_fail(FEWSHOT_ERROR_MEMORY, "%s: out of memory", what);
    if (parsed)
        return fs_fail(FEWSHOT_ERROR_FORMAT, "%s: not a JSON object", what);
    return fs_fail(FEWSHOT_ERROR_FORMAT, "%s: invalid JSON on line %d: %s", what, error.line,
                   error.text);
}

typedef struct text_buffer {
    char *text;
    size_t length, capacity;
    fewshot_status status; /* kept here because Jansson ignores some failed writes */
} text_buffer;

static int append(const char *piece, size_t size, void *context) {
    text_buffer *buffer = context;
    if (!buffer->status)
        buffer->status = fs_reserve(&buffer->text, &buffer->capacity, buffer->length + size + 1, 1);
    if (buffer->status)
        return -1;
    memcpy(buffer->text + buffer->length, piece, size);
    buffer->length += size;
    buffer->text[buffer->length] = '\0';
    return 0;
}

fewshot_status fs_json_finish(json_t *value, char **text) {
    text_buffer buffer = {0};
    locale_t host = uselocale(fs_c_locale());
    const bool failed = !value || json_dump_callback(value, append, &buffer, JSON_COMPACT);
    uselocale(host);
    json_decref(value);
    if (failed || buffer.status) {
        free(buffer.text);
        *text = NULL;
        return fs_fail(FEWSHOT_ERROR_MEMORY, "out of memory while writing JSON");
    }
    *text = buffer.text;
    return FEWSHOT_OK;
}

json_t *fs_json_text(const char *bytes) {
    static const char replacement[] = "\xEF\xBF\xBD";
    if (fs_is_utf8(bytes))
        return json_string_nocheck(bytes);
    text_buffer buffer = {0};
    while (*bytes) {
        const size_t length = fs_utf8_sequence(bytes);
        append(length ? bytes : replacement, length ? length : sizeof replacement - 1, &buffer);
        bytes += fs_max(length, 1);
    }
    json_t *string = buffer.status ? NULL : json_string_nocheck(buffer.text);
    free(buffer.text);
    return string;
}
