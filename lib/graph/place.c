#include "graph/planner.h"

static int larger_first(const void *left, const void *right) {
    const fs_buffer *a = *(fs_buffer *const *)left, *b = *(fs_buffer *const *)right;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return a < b ? -1 : 1;
}

/* The lowest gap among the buffers that are needed at the same time; `placed` is in order of
 * offset. */
static size_t lowest_gap(fs_buffer *const *placed, size_t count, const fs_buffer *buffer) {
    size_t offset = 0;
    for (size_t i = 0; i < count; i++) {
        const fs_buffer *other = placed[i];
        if (other->last_call < buffer->first_call || other->first_call > buffer->last_call)
            continue;
        if (fs_sum(offset, buffer->size) <= other->offset)
            break;
        offset = fs_max(offset, fs_sum(other->offset, other->size));
    }
    return offset;
}

fewshot_status fs_plan_place(fs_plan *plan) {
    const size_t count = plan->buffer_count - 1;
    fs_buffer **order = fs_alloc(count, sizeof(fs_buffer *));
    if (!order)
        return FEWSHOT_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++)
        order[i] = &plan->buffers[i + 1];
    qsort(order, count, sizeof(fs_buffer *), larger_first);
    /* The front of `order` becomes the placed buffers, by insertion. */
    for (size_t i = 0; i < count; i++) {
        fs_buffer *buffer = order[i];
        buffer->offset = lowest_gap(order, i, buffer);
        plan->arena_size = fs_max(plan->arena_size, fs_sum(buffer->offset, buffer->size));
        size_t at = i;
        for (; at && order[at - 1]->offset > buffer->offset; at--)
            order[at] = order[at - 1];
        order[at] = buffer;
    }
    free(order);
    return FEWSHOT_OK;
}
