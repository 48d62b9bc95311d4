/* Text that reads and writes the same under every locale of the host. */
#pragma once

#include <locale.h>
#include <stdarg.h>
#include <stdbool.h>

#include "base/error.h"

locale_t fs_c_locale(void);

/* snprintf() in the C locale. Returns whether all of the text fitted. */
bool fs_format(char *text, size_t size, const char *format, ...) FS_PRINTF(3);
bool fs_vformat(char *text, size_t size, const char *format, va_list arguments);

/* The same into a new string, or NULL. */
char *fs_format_new(const char *format, ...) FS_PRINTF(1);

/* Turns control characters into '?'. Messages quote names from strangers' files, and must stay on
 * one line and give the terminal no orders. */
void fs_hide_controls(char *text);

/* The order of labels and file names: bytewise, except that numbers compare by value. */
int fs_natural_compare(const char *a, const char *b);

/* The length of the valid UTF-8 sequence at `text`, or 0 if there is none. */
size_t fs_utf8_sequence(const char *text);
bool fs_is_utf8(const char *text);
