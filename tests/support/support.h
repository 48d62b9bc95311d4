/* What every Check program shares. Each defines add_tests(); main() is in support.c. */
#pragma once

#include <check.h>
#include <fewshot.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"

void add_tests(TCase *tests);

#define assert_ok(call) ck_assert_msg((call) == FEWSHOT_OK, "%s: %s", #call, fewshot_last_error())

/* The call fails with `status` and a message that contains `culprit`. */
#define assert_fails(call, status, culprit)                                                        \
    assert_failure(call, status, culprit, __FILE__, __LINE__)
void assert_failure(fewshot_status got, fewshot_status status, const char *culprit,
                    const char *file, int line);

/* A path in an empty folder that is removed after the test, valid until then. */
const char *scratch_path(const char *format, ...) FS_PRINTF(1);

/* New options from "name=value name=value". */
fewshot_options *options_from(const char *format, ...) FS_PRINTF(1);

/* A new array of standard normal values. */
float *random_floats(fs_random *random, size_t count);

/* |got - expected| / |expected|, in the Euclidean norm. */
double relative_error(const float *got, const float *expected, size_t count);
