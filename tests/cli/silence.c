/* Stands in for the console in the fuzz targets. Messages are formatted, so that a sanitizer sees
 * their arguments, but not printed. */
#include "support/console.h"

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    free(text_from_list(format, arguments));
    va_end(arguments);
}

void say_errno(const char *format, ...) {
    say("%s", format);
}

bool interrupted(void) {
    return false;
}
