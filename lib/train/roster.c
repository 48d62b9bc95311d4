#include "train/roster.h"

#include "base/memory.h"

/* `members` are the class's indices in the dataset; NULL stands for 0, 1, 2 and so on. */
static void add_class(fs_roster *roster, fs_selection selection, const char *label,
                      const size_t *members, size_t count) {
    size_t *items = roster->items + roster->count, usable = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t item = members ? members[i] : i;
        if (!selection.left_out || !selection.left_out[item])
            items[usable++] = item;
    }
    if (!usable)
        return;
    const size_t kept =
        selection.most_per_class ? fs_min(usable, selection.most_per_class) : usable;
    for (size_t i = 0; i < kept; i++) {
        items[i] = items[i * usable / kept];
        roster->classes[roster->count++] = (uint32_t)roster->class_count;
    }
    roster->labels[roster->class_count++] = label;
    roster->starts[roster->class_count] = roster->count;
}

fewshot_status fs_roster_list(const fewshot_dataset *dataset, fs_selection selection,
                              fs_roster *roster) {
    const size_t count = fewshot_dataset_count(dataset);
    fs_dataset_classes found = {0};
    *roster = (fs_roster){0};
    if (selection.labelled)
        FS_TRY(fs_dataset_classes_find(dataset, &found));
    const bool allocated = (roster->items = fs_alloc(count, sizeof(size_t))) &&
                           (roster->classes = fs_alloc(count, sizeof(uint32_t))) &&
                           (roster->starts = fs_calloc(found.count + 2, sizeof(size_t))) &&
                           (roster->labels = fs_alloc(found.count + 1, sizeof(char *)));
    if (allocated && !selection.labelled)
        add_class(roster, selection, "", NULL, count);
    for (size_t c = 0; allocated && c < found.count; c++)
        add_class(roster, selection, found.labels[c], found.members + found.starts[c],
                  found.starts[c + 1] - found.starts[c]);
    fs_dataset_classes_release(&found);
    return allocated ? FEWSHOT_OK : FEWSHOT_ERROR_MEMORY;
}

void fs_roster_free(fs_roster *roster) {
    free(roster->items);
    free(roster->classes);
    free(roster->starts);
    free(roster->labels);
    *roster = (fs_roster){0};
}

size_t fs_smallest_class(const fs_roster *roster) {
    size_t smallest = 0;
    for (size_t c = 1; c < roster->class_count; c++)
        if (fs_class_size(roster, c) < fs_class_size(roster, smallest))
            smallest = c;
    return smallest;
}

fewshot_status fs_roster_require(const fs_roster *roster, size_t needed, const char *purpose) {
    const size_t smallest = fs_smallest_class(roster), size = fs_class_size(roster, smallest);
    if (size < needed)
        return fs_fail(FEWSHOT_ERROR_ARGUMENT, "class \"%s\" has %zu image%s, but %s needs %zu",
                       roster->labels[smallest], size, size == 1 ? "" : "s", purpose, needed);
    return FEWSHOT_OK;
}
