#include "train/embed.h"

#include <string.h>

#include "base/memory.h"
#include "base/pool.h"
#include "gemm/gemm.h"
#include "io/images/broken.h"

enum { IMAGES_PER_REPORT = 8 };

typedef struct embedding {
    const fs_model *model;
    const fewshot_dataset *dataset;
    const size_t *items;
    float *rows;
    size_t first;
    fs_broken broken;
    fs_run *runs[FS_MAX_THREADS];
    fs_image_scratch *scratch[FS_MAX_THREADS];
} embedding;

static void embed_one(void *context, size_t offset, size_t worker) {
    embedding *job = context;
    const size_t index = job->first + offset, width = job->model->width;
    const fewshot_status status =
        fs_dataset_tensor(job->dataset, job->items[index], &job->model->preprocessing,
                          &job->scratch[worker], fs_run_input(job->runs[worker]));
    if (!fs_broken_note(&job->broken, job->items[index], status))
        memcpy(job->rows + index * width, fs_run_forward(job->runs[worker]), width * sizeof(float));
}

fewshot_status fs_embed_roster(const fs_model *model, const fs_regimen *regimen,
                               const fewshot_dataset *dataset, const fs_roster *roster,
                               const fewshot_options *options, float *embeddings) {
    const size_t threads =
        fs_gemm_threads(fs_gemm_select(options, FS_FORMAT_F32), fs_option_threads(options));
    embedding job = {
        .model = model, .dataset = dataset, .items = roster->items, .rows = embeddings};
    fs_graph graph = {0};
    fs_plan *plan = NULL;
    fewshot_status status = fs_model_build(model, &graph);
    if (!status)
        status = fs_plan_inference(&graph, regimen->precision, options, &plan);
    for (size_t i = 0; !status && i < threads; i++)
        status = fs_run_acquire(plan, 1, &job.runs[i]);
    while (!status && job.first < roster->count) {
        const size_t count = fs_min(IMAGES_PER_REPORT * threads, roster->count - job.first);
        fs_parallel(threads, count, embed_one, &job);
        job.first += count;
        status = fs_progress(options, "embedding", job.first, roster->count, NULL);
    }
    for (size_t i = 0; i < threads && job.runs[i]; i++) {
        fs_run_release(job.runs[i]);
        fs_image_scratch_free(job.scratch[i]);
    }
    fs_plan_free(plan);
    fs_graph_free(&graph);
    FS_TRY(fs_broken_finish(&job.broken, NULL, status));
    if (fs_find_non_finite(embeddings, roster->count * model->width) != FEWSHOT_NONE)
        return fs_fail(FEWSHOT_ERROR_NUMERIC,
                       "training diverged (embeddings are not finite): try a learning_rate well "
                       "below %.3g",
                       (double)regimen->optimiser.rate);
    return FEWSHOT_OK;
}
