#include "support/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum { STRAY_BYTES = 0xDC00, SPELLING_SIZE = 12 };

static const char DIGITS[] = "0123456789";

static bool is_character(uint32_t code) {
    return code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF);
}

static bool is_stray_byte(uint32_t code) {
    return code >= STRAY_BYTES + 0x80 && code <= STRAY_BYTES + 0xFF;
}

/* C0, C1, line separators, and the marks that reverse the text around them. */
static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
}

static size_t encoded_size(uint32_t code) {
    return (size_t)1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

uint32_t utf8_next(const char **text) {
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    const size_t size = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24));
    uint32_t code = bytes[0] & (0x7Fu >> size);
    size_t taken = 1;
    while (taken < size && taken < 4 && (bytes[taken] & 0xC0) == 0x80)
        code = code << 6 | (bytes[taken++] & 0x3Fu);
    if (size == 1 || taken != size || encoded_size(code) != size || !is_character(code))
        return STRAY_BYTES + bytes[0];
    *text += size - 1;
    return code;
}

size_t utf8_encode(uint32_t code, char *bytes) {
    if (code < 0x80 || is_stray_byte(code)) {
        bytes[0] = (char)(code & 0xFF);
        return 1;
    }
    if (!is_character(code))
        return 0;
    const size_t size = encoded_size(code);
    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3F));
    bytes[0] = (char)((0xF00u >> size | code) & 0xFF);
    return size;
}

/* What stands for a character in one kind of output, or NULL if it stands for itself. */
typedef const char *spelling_fn(uint32_t code, char buffer[SPELLING_SIZE]);

static const char *spell_plain(uint32_t code, char buffer[SPELLING_SIZE]) {
    if (code == 0x7F || code < 0x20 || is_stray_byte(code))
        snprintf(buffer, SPELLING_SIZE, "\\x%02x", code & 0xFF);
    else if (is_control(code))
        snprintf(buffer, SPELLING_SIZE, "\\u%04x", code);
    else
        return NULL;
    return buffer;
}

static const char *spell_csv(uint32_t code, char buffer[SPELLING_SIZE]) {
    return code == '"' ? "\"\"" : spell_plain(code, buffer);
}

static const char *spell_html(uint32_t code, char buffer[SPELLING_SIZE]) {
    if (code != '<' && code != '>' && code != '&' && code != '"' && code != '\'')
        return spell_plain(code, buffer);
    snprintf(buffer, SPELLING_SIZE, "&#%u;", code);
    return buffer;
}

static const char *spell_json(uint32_t code, char buffer[SPELLING_SIZE]) {
    if (code == '"' || code == '\\')
        return code == '"' ? "\\\"" : "\\\\";
    if (is_stray_byte(code))
        return "\\ufffd";
    if (!is_control(code))
        return NULL;
    snprintf(buffer, SPELLING_SIZE, "\\u%04x", code);
    return buffer;
}

static inline void put_spelled(FILE *out, const char *text, spelling_fn *spell) {
    const char *pending = text;
    while (*text) {
        const char *start = text;
        char buffer[SPELLING_SIZE];
        const char *spelling = spell(utf8_next(&text), buffer);
        if (spelling) {
            fwrite(pending, 1, (size_t)(start - pending), out);
            fputs(spelling, out);
            pending = text;
        }
    }
    fputs(pending, out);
}

void put_plain(FILE *out, const char *text) {
    put_spelled(out, text, spell_plain);
}

size_t plain_columns(const char *text) {
    size_t columns = 0;
    while (*text) {
        char buffer[SPELLING_SIZE];
        const uint32_t code = utf8_next(&text);
        const char *spelling = spell_plain(code, buffer);
        columns += spelling ? strlen(spelling) : (size_t)abs(wcwidth((wchar_t)code));
    }
    return columns;
}

static bool looks_like_formula(const char *text) {
    uint64_t ignored;
    const char first = text[strspn(text, " ")];
    const bool negative_number = text[0] == '-' && parse_count(text + 1, &ignored);
    return first && strchr("=+-@", first) && !negative_number;
}

void put_csv(FILE *out, const char *text) {
    const char *quote = strpbrk(text, "\",;") ? "\"" : "";
    fputs(quote, out);
    if (looks_like_formula(text))
        fputc('\'', out);
    put_spelled(out, text, spell_csv);
    fputs(quote, out);
}

void put_html(FILE *out, const char *text) {
    put_spelled(out, text, spell_html);
}

void put_json(FILE *out, const char *text) {
    fputc('"', out);
    put_spelled(out, text, spell_json);
    fputc('"', out);
}

bool has_suffix(const char *text, const char *suffix) {
    const size_t length = strlen(text), wanted = strlen(suffix);
    return length >= wanted && !strcasecmp(text + length - wanted, suffix);
}

bool parse_count(const char *text, uint64_t *count) {
    errno = 0;
    *count = strtoull(text, NULL, 10);
    return *text && !text[strspn(text, DIGITS)] && !errno;
}
