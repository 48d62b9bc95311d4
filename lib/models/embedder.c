#include "models/embedder.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/pool.h"
#include "gemm/gemm.h"
#include "io/images/broken.h"
#include "io/images/dataset.h"

enum { BATCH = 256, KEPT_WORKSPACES = 64 };

/* What one call needs besides its runs. */
typedef struct workspace {
    fs_image_scratch *scratch[FS_MAX_THREADS];
    float *rows;
    size_t capacity;
} workspace;

struct fs_embedder {
    const fs_model *model;
    fs_precision precision;
    fewshot_options options;
    size_t threads;
    fs_gemm gemm;

    _Atomic(fs_plan *) plan;
    _Atomic(pid_t) planner; /* the process in which a thread is making the plan, or 0 */
    size_t most_runs;       /* that fit in memory at once; written before `plan` */
    _Atomic(workspace *) idle[KEPT_WORKSPACES];
};

fewshot_status fs_embedder_new(const fs_model *model, fs_precision precision,
                               const fewshot_options *options, fs_embedder **embedder) {
    fs_embedder *made = *embedder = fs_calloc(1, sizeof *made);
    if (!made)
        return FEWSHOT_ERROR_MEMORY;
    made->model = model;
    made->precision = precision;
    made->threads = fs_option_threads(options);
    made->gemm = fs_gemm_select(options, FS_FORMAT_F32);
    fs_option_put_int(&made->options, FS_OPTION_GEMM, fs_option_int(options, FS_OPTION_GEMM));
    fs_option_put_int(&made->options, FS_OPTION_ISA, fs_option_int(options, FS_OPTION_ISA));
    fs_pool_retain();
    return FEWSHOT_OK;
}

static void free_workspace(workspace *space) {
    if (!space)
        return;
    for (size_t worker = 0; worker < FS_MAX_THREADS; worker++)
        fs_image_scratch_free(space->scratch[worker]);
    free(space->rows);
    free(space);
}

void fs_embedder_free(fs_embedder *embedder) {
    if (!embedder)
        return;
    for (size_t i = 0; i < KEPT_WORKSPACES; i++)
        free_workspace(embedder->idle[i]);
    fs_plan_free(embedder->plan);
    free(embedder);
    fs_pool_release();
}

static workspace *take_workspace(fs_embedder *embedder) {
    for (size_t i = 0; i < KEPT_WORKSPACES; i++) {
        workspace *space = atomic_exchange(&embedder->idle[i], NULL);
        if (space)
            return space;
    }
    return fs_calloc(1, sizeof(workspace));
}

static void return_workspace(fs_embedder *embedder, workspace *space) {
    for (size_t i = 0; space && i < KEPT_WORKSPACES; i++)
        space = atomic_exchange(&embedder->idle[i], space);
    free_workspace(space);
}

/* ---- The plan ---- */

static fewshot_status make_plan(fs_embedder *embedder, size_t threads) {
    fewshot_options options = embedder->options;
    fs_option_put_int(&options, FS_OPTION_THREADS, (int64_t)threads);
    fs_graph graph;
    fs_plan *plan = NULL;
    fewshot_status status = fs_model_build(embedder->model, &graph);
    if (!status)
        status = fs_plan_inference(&graph, embedder->precision, &options, &plan);
    fs_graph_free(&graph);
    FS_TRY(status);
    const size_t size = fs_run_size(plan, 1), limit = fs_memory_limit();
    if (size > limit) {
        fs_plan_free(plan);
        return fs_fail(FEWSHOT_ERROR_LIMIT, "one image of %zu pixels a side needs %zu MB of %zu MB",
                       embedder->model->preprocessing.side, size >> 20, limit >> 20);
    }
    embedder->most_runs = fs_max(limit / 2 / fs_max(size, 1), 1);
    embedder->plan = plan;
    return FEWSHOT_OK;
}

/* One thread plans while the others wait. A mutex would stay locked in the child of a fork, where
 * instead the mark of another process is simply taken over. */
static fewshot_status ensure_plan(fs_embedder *embedder, size_t threads) {
    while (!embedder->plan) {
        const pid_t self = getpid();
        if (atomic_exchange(&embedder->planner, self) == self) {
            nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
            continue;
        }
        const fewshot_status status = embedder->plan ? FEWSHOT_OK : make_plan(embedder, threads);
        embedder->planner = 0;
        return status;
    }
    return FEWSHOT_OK;
}

/* ---- A call ---- */

typedef struct embedding_job {
    const fs_embedder *embedder;
    const fewshot_dataset *images;
    const fewshot_options *options;
    workspace *space;
    size_t threads, workers; /* a worker embeds whole images on one thread */
    fs_run *runs[FS_MAX_THREADS];
    size_t batch_start, next; /* the first images of the batch, and of its part that is running */
    fs_broken broken;
    atomic_size_t done, not_finite; /* a count, and an image or FEWSHOT_NONE */
    atomic_bool doomed, cancelled;
} embedding_job;

static void embed_image(embedding_job *job, size_t image, size_t worker) {
    const fs_model *model = job->embedder->model;
    float *row = job->space->rows + (image - job->batch_start) * model->width;
    fs_run *run = job->runs[worker];
    const fewshot_status status = fs_dataset_tensor(
        job->images, image, &model->preprocessing, &job->space->scratch[worker], fs_run_input(run));
    if (fs_broken_note(&job->broken, image, status)) {
        for (size_t i = 0; i < model->width; i++)
            row[i] = NAN;
        if (!fs_option_int(job->options, FS_OPTION_SKIP_BROKEN))
            job->doomed = true;
    } else if (!job->doomed) { /* otherwise images are only decoded, to name all broken ones */
        memcpy(row, fs_run_forward(run), model->width * sizeof *row);
        if (fs_find_non_finite(row, model->width) != FEWSHOT_NONE)
            job->not_finite = image;
    }
}

static bool has_stopped(const embedding_job *job) {
    return job->cancelled || job->not_finite != FEWSHOT_NONE;
}

static void report_progress(embedding_job *job) {
    if (fs_progress(job->options, "embedding", job->done, fewshot_dataset_count(job->images), ""))
        job->cancelled = true;
}

static void embed_task(void *context, size_t index, size_t worker) {
    embedding_job *job = context;
    if (has_stopped(job))
        return;
    if (worker == 0) /* the caller's thread */
        report_progress(job);
    if (!job->cancelled)
        embed_image(job, job->next + index, worker);
    job->done++;
}

/* Embeds the next `count` images on `workers` runs of `threads` threads each. */
static fewshot_status embed_part(embedding_job *job, size_t count, size_t workers, size_t threads) {
    fewshot_status status = FEWSHOT_OK;
    size_t acquired = 0;
    while (!status && acquired < fs_min(workers, count)) {
        status = fs_run_acquire(job->embedder->plan, threads, &job->runs[acquired]);
        acquired += !status;
    }
    if (!status && acquired > 1)
        fs_parallel(acquired, count, embed_task, job);
    for (size_t i = 0; !status && acquired == 1 && i < count; i++)
        embed_task(job, i, 0);
    while (acquired)
        fs_run_release(job->runs[--acquired]);
    job->next += count;
    return status;
}

/* An image to each worker is the faster split, as long as it leaves few of them idle. */
static fewshot_status embed_batch(embedding_job *job, size_t count) {
    const size_t rest = job->workers > 1 ? count % job->workers : count;
    const size_t shared = job->workers > 1 && 2 * rest > job->workers ? 0 : rest;
    job->batch_start = job->next;
    FS_TRY(embed_part(job, count - shared, job->workers, 1));
    FS_TRY(embed_part(job, shared, 1, job->threads));
    if (job->cancelled)
        return FEWSHOT_CANCELLED;
    if (job->not_finite != FEWSHOT_NONE)
        return fs_fail(FEWSHOT_ERROR_NUMERIC, "the backbone gives NaN or infinity for %s",
                       fs_dataset_name(job->images, job->not_finite));
    return fs_broken_report(&job->broken, job->options);
}

static fewshot_status embed_all(embedding_job *job, fs_embedding_sink *sink, void *context) {
    const size_t total = fewshot_dataset_count(job->images);
    const size_t batch = fs_min(fs_round_up(BATCH, job->workers), total);
    FS_TRY(fs_reserve(&job->space->rows, &job->space->capacity, batch * job->embedder->model->width,
                      sizeof(float)));
    while (job->next < total) {
        const size_t first = job->next, count = fs_min(batch, total - first);
        FS_TRY(embed_batch(job, count));
        if (!job->doomed)
            FS_TRY(sink(context, first, count, job->space->rows));
    }
    return fs_progress(job->options, "embedding", total, total, "");
}

fewshot_status fs_embedder_run(fs_embedder *embedder, const char *name,
                               const fewshot_dataset *images, const fewshot_options *options,
                               fs_embedding_sink *sink, void *context) {
    if (!fewshot_dataset_count(images))
        return FEWSHOT_OK;
    const size_t asked = (size_t)fs_option_int(options, FS_OPTION_THREADS);
    const size_t threads = asked ? asked : embedder->threads;
    const fewshot_status planned = ensure_plan(embedder, threads);
    if (planned)
        return fs_fail_within(planned, "backbone %s", name);
    embedding_job job = {.embedder = embedder,
                         .images = images,
                         .options = options,
                         .space = take_workspace(embedder),
                         .threads = threads,
                         .workers =
                             fs_min(fs_gemm_threads(embedder->gemm, threads), embedder->most_runs),
                         .not_finite = FEWSHOT_NONE};
    if (!job.space)
        return FEWSHOT_ERROR_MEMORY;
    const fewshot_status status = embed_all(&job, sink, context);
    return_workspace(embedder, job.space);
    return fs_broken_finish(&job.broken, options, status);
}
