#include "optim/compute.h"

#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"
#include "base/pool.h"

typedef struct reading {
    fs_row_source source;
    size_t first, count, step;
    float *rows;
} reading;

static void read_some(void *context, size_t index, size_t worker) {
    (void)worker;
    const reading *r = context;
    for (size_t i = index * r->step; i < fs_min((index + 1) * r->step, r->count); i++)
        r->source.read(r->source.context, r->first + i, r->rows + i * r->source.width);
}

void fs_read_rows(const fs_compute *compute, fs_row_source source, size_t first, size_t count,
                  float *rows) {
    enum { FLOATS_PER_TASK = 1 << 14 };
    reading r = {source, first, count, fs_divide_up(FLOATS_PER_TASK, source.width), rows};
    fs_parallel(compute->threads, fs_divide_up(count, r.step), read_some, &r);
}

typedef struct jobs {
    fs_compute compute;
    fs_job *job;
    void *context;
    atomic_int status;
    char message[FS_MESSAGE_SIZE];
} jobs;

static void run_job(void *context, size_t index, size_t worker) {
    (void)worker;
    jobs *all = context;
    if (atomic_load(&all->status))
        return;
    const fewshot_status status = all->job(&all->compute, all->context, index);
    if (status && atomic_compare_exchange_strong(&all->status, &(int){FEWSHOT_OK}, (int)status))
        memcpy(all->message, fewshot_last_error(), strlen(fewshot_last_error()) + 1);
}

fewshot_status fs_run_jobs(const fs_compute *compute, size_t count, fs_job *job, void *context) {
    if (count == 1)
        return job(compute, context, 0);
    jobs all = {.compute = fs_compute_alone(compute), .job = job, .context = context};
    fs_parallel(compute->threads, count, run_job, &all);
    const fewshot_status status = (fewshot_status)atomic_load(&all.status);
    return status ? fs_fail(status, "%s", all.message) : FEWSHOT_OK;
}
