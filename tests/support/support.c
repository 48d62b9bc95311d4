#include "support.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"

static char *scratch_folder;
static char **scratch_paths;
static size_t scratch_count, scratch_capacity;

void assert_failure(fewshot_status got, fewshot_status status, const char *culprit,
                    const char *file, int line) {
    ck_assert_msg(got == status && strstr(fewshot_last_error(), culprit),
                  "%s:%d: expected status %d naming \"%s\", got %d: %s", file, line, status,
                  culprit, got, got ? fewshot_last_error() : "success");
}

const char *scratch_path(const char *format, ...) {
    if (!scratch_folder) {
        const char *parent = getenv("TMPDIR");
        scratch_folder = fs_format_new("%s/fewshot-test-XXXXXX", parent ? parent : P_tmpdir);
        ck_assert_ptr_nonnull(mkdtemp(scratch_folder));
    }
    char name[1024];
    va_list arguments;
    va_start(arguments, format);
    fs_vformat(name, sizeof name, format, arguments);
    va_end(arguments);
    assert_ok(fs_reserve(&scratch_paths, &scratch_capacity, scratch_count + 1, sizeof(char *)));
    return scratch_paths[scratch_count++] = fs_format_new("%s/%s", scratch_folder, name);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk) {
    (void)about, (void)kind, (void)walk;
    return remove(path);
}

static void remove_scratch(void) {
    if (scratch_folder)
        nftw(scratch_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    while (scratch_count)
        free(scratch_paths[--scratch_count]);
    free(scratch_folder);
    scratch_folder = NULL;
}

fewshot_options *options_from(const char *format, ...) {
    char text[1024], *rest;
    va_list arguments;
    va_start(arguments, format);
    fs_vformat(text, sizeof text, format, arguments);
    va_end(arguments);
    fewshot_options *options;
    assert_ok(fewshot_options_new(&options));
    for (char *name = strtok_r(text, "= ", &rest); name; name = strtok_r(NULL, "= ", &rest))
        assert_ok(fewshot_options_set_string(options, name, strtok_r(NULL, " ", &rest)));
    return options;
}

float *random_floats(fs_random *random, size_t count) {
    float *values = fs_alloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)fs_random_normal(random);
    return values;
}

double relative_error(const float *got, const float *expected, size_t count) {
    double error = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        error += pow((double)got[i] - expected[i], 2);
        size += pow(expected[i], 2);
    }
    return error == 0 ? 0 : sqrt(error / size);
}

int main(void) {
    TCase *tests = tcase_create("tests");
    tcase_set_timeout(tests, 300);
    tcase_add_checked_fixture(tests, NULL, remove_scratch);
    add_tests(tests);
    Suite *suite = suite_create(program_invocation_short_name);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    const int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
