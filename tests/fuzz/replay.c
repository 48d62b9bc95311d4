/* Runs a fuzz target on every file in the given folders, without libFuzzer. */
#include <ftw.h>
#include <stdio.h>

#include "base/file.h"
#include "base/memory.h"
#include "fuzz/fuzz.h"

static size_t replayed;

static int replay(const char *path, const struct stat *about, int kind) {
    (void)about;
    if (kind == FTW_D)
        return 0;
    fs_bytes mapping;
    if (fs_file_map(path, &mapping))
        return 1;
    /* An allocation of the exact size lets a sanitizer see a read past the end. */
    uint8_t *input = fs_memdup(mapping.data, mapping.size, 1);
    fs_file_unmap(mapping);
    if (!input)
        return 1;
    (void)fprintf(stderr, "%s\n", path);
    LLVMFuzzerTestOneInput(input, mapping.size);
    free(input);
    replayed++;
    return 0;
}

/* Weak, so that scripts/fuzz can link libFuzzer's in its place. */
__attribute__((weak)) int main(int count, char **arguments) {
    for (int i = 1; i < count; i++)
        if (ftw(arguments[i], replay, 16)) {
            (void)fprintf(stderr, "cannot replay %s: %s\n", arguments[i], fewshot_last_error());
            return EXIT_FAILURE;
        }
    return replayed ? EXIT_SUCCESS : EXIT_FAILURE;
}
