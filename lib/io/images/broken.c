#include "io/images/broken.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

typedef struct fs_broken_image {
    struct fs_broken_image *next;
    size_t index;
    fewshot_status status;
    char message[];
} entry;

bool fs_broken_note(fs_broken *broken, size_t image, fewshot_status status) {
    if (!status)
        return false;
    const size_t size = strlen(fewshot_last_error()) + 1;
    entry *noted = status == FEWSHOT_ERROR_MEMORY ? NULL : fs_calloc(1, sizeof *noted + size);
    if (!noted) {
        atomic_store(&broken->out_of_memory, true);
        return true;
    }
    noted->index = image;
    noted->status = status;
    memcpy(noted->message, fewshot_last_error(), size);
    /* Nobody follows the link before the workers are done. */
    noted->next = atomic_exchange(&broken->unreported, noted);
    return true;
}

static entry *merge(entry *a, entry *b) {
    entry *merged, **end = &merged;
    while (a && b) {
        entry **lower = a->index < b->index ? &a : &b;
        *end = *lower;
        end = &(*lower)->next;
        *lower = *end;
    }
    *end = a ? a : b;
    return merged;
}

/* A merge sort in place, since reporting cannot fail: runs[i] is empty or holds 2^i entries. */
static entry *sorted(entry *list) {
    enum { MOST_RUNS = 64 };
    entry *runs[MOST_RUNS] = {0};
    while (list) {
        entry *run = list;
        list = list->next;
        run->next = NULL;
        size_t i = 0;
        for (; runs[i]; runs[i++] = NULL)
            run = merge(runs[i], run);
        runs[i] = run;
    }
    for (size_t i = 0; i < MOST_RUNS; i++)
        list = merge(runs[i], list);
    return list;
}

fewshot_status fs_broken_report(fs_broken *broken, const fewshot_options *options) {
    entry *next = sorted(atomic_exchange(&broken->unreported, NULL));
    while (next) {
        entry *image = next;
        next = image->next;
        if (broken->count++ == 0) {
            broken->first_status = image->status;
            fs_format(broken->first_message, sizeof broken->first_message, "%s", image->message);
        }
        fs_notice(options, image->index, "%s", image->message);
        free(image);
    }
    if (atomic_load(&broken->out_of_memory))
        return fs_fail(FEWSHOT_ERROR_MEMORY, "out of memory while decoding images");
    return FEWSHOT_OK;
}

bool fs_broken_dooms(const fs_broken *broken, const fewshot_options *options) {
    const bool any = broken->count || atomic_load(&broken->unreported);
    return atomic_load(&broken->out_of_memory) ||
           (any && !fs_option_int(options, FS_OPTION_SKIP_BROKEN));
}

fewshot_status fs_broken_finish(fs_broken *broken, const fewshot_options *options,
                                fewshot_status status) {
    if (status) {
        /* A callback may call the library, and so replace the message. */
        char message[FS_MESSAGE_SIZE];
        fs_format(message, sizeof message, "%s", fewshot_last_error());
        (void)fs_broken_report(broken, options);
        return fs_fail(status, "%s", message);
    }
    FS_TRY(fs_broken_report(broken, options));
    if (!fs_broken_dooms(broken, options))
        return FEWSHOT_OK;
    if (broken->count == 1)
        return fs_fail(broken->first_status, "%s", broken->first_message);
    return fs_fail(broken->first_status, "%zu images are broken; the first is %s", broken->count,
                   broken->first_message);
}
