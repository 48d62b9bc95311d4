/* One run of a command. The job owns every handle, so a command is a chain of steps that stops at
 * the first to fail, with nothing to clean up. */
#pragma once

#include "arguments.h"
#include "numpy/npz.h"
#include "report/report.h"
#include "support/json.h"

/* What a DATA argument holds: images, or else embeddings. */
typedef struct cli_data {
    const char *path;
    fewshot_dataset *images;
    embeddings table;
} cli_data;

typedef struct cli_job {
    command_line arguments;
    fewshot_options *options;
    cli_data data, extra; /* extra: from --unlabelled or --validation */
    fewshot_backbone *backbone;
    fewshot_prototypes *prototypes;
    fewshot_calibrator *calibrator;
    fewshot_finetuner *finetuner;
    fewshot_classifier *classifier;
    size_t notices, broken_images; /* that the library has given, and named in them */
    int lock;                      /* on the file being replaced, or -1 */
} cli_job;

bool job_start(cli_job *job);
void job_finish(cli_job *job);

/* ---- Inputs ---- */

typedef enum label_need { LABELLED, UNLABELLED, LABELLED_IF_POSSIBLE } label_need;

/* Lists images or reads embeddings. No image is decoded yet. */
bool load_data(cli_job *job, const char *path, label_need need, cli_data *data);
bool load_images(cli_job *job, const char *path, label_need need, cli_data *data);

/* Where there are no images, refuse the options that shape an embedding, and --backbone too. */
bool check_backbone_options_used(const cli_job *job);
bool check_backbone_used(const cli_job *job);

/* Fills `data->table` from its images, leaving out those that were skipped. */
bool embed_data(cli_job *job, cli_data *data);

/* Makes job->prototypes of labelled data. */
bool collect_prototypes(cli_job *job, cli_data *data);

/* Makes job->finetuner of the options and --calibrator. */
bool make_finetuner(cli_job *job);

/* Loads job->classifier from the first operand. */
bool load_classifier(cli_job *job);

/* Embeddings that do not say where they come from are taken to be of `identity`, with a remark. */
void assume_identity(cli_data *data, const char *identity);

/* ---- Backbones: each of these sets job->backbone, and downloads it if need be ---- */

/* The one that --backbone names, or the default. */
bool open_backbone(cli_job *job);
bool open_classifier_backbone(cli_job *job);

/* ---- Outputs ---- */

/* Refuses, before the long work, a file that cannot be written or that is one of the inputs. */
bool check_output(const cli_job *job, flag_id output);
bool check_not_input(const cli_job *job, const char *path);

/* Waits until no other fewshot is changing `path`, and keeps them out until the job ends. */
bool lock_output(cli_job *job, const char *path);

/* Saves job->classifier and says what it holds. */
bool save_classifier(cli_job *job, const char *path);

/* Where --report goes, with the job's images and threads. */
report_target job_report(const cli_job *job);
