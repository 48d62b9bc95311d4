/* Which examples must stay on one side of a hold-out. */
#pragma once

#include "heads/moments.h"

/* Numbers the groups of sorted examples from 0, in the order in which they first appear. `given` is
 * indexed by row and may be NULL; `moments` are those of the examples at unit length.
 *
 * A small class of nearly equal examples may be one burst or just an easy class. `cautious` takes
 * it for a burst. */
fewshot_status fs_find_groups(const fs_examples *examples, const fs_moments *moments,
                              const uint32_t *given, bool cautious, uint32_t *groups,
                              size_t *group_count);
