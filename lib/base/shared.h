/* The reference count of an immutable object that several handles and threads share. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* Counts the owners beyond the first, so a zeroed object has one. */
typedef struct fs_shared {
    atomic_size_t others;
} fs_shared;

/* Sharing is not a change to the object, so a const one may be retained. */
static inline void fs_retain(const fs_shared *shared) {
    atomic_fetch_add_explicit(&((fs_shared *)shared)->others, 1, memory_order_relaxed);
}

/* True for the last owner, who frees the object. */
static inline bool fs_release(const fs_shared *shared) {
    return atomic_fetch_sub_explicit(&((fs_shared *)shared)->others, 1, memory_order_acq_rel) == 0;
}

static inline bool fs_is_sole_owner(const fs_shared *shared) {
    return atomic_load_explicit(&((fs_shared *)shared)->others, memory_order_acquire) == 0;
}
