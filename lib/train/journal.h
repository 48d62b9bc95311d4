/* What a run keeps in its output folder: a log of JSON lines, and a checkpoint from which it can go
 * on as if it had never stopped. A journal without a folder keeps nothing. */
#pragma once

#include <limits.h>

#include "train/trainer.h"

/* How far a run has come. */
typedef struct fs_position {
    size_t step;
    size_t validated_step, best_step; /* FEWSHOT_NONE before the first validation */
    double best_accuracy;
    double seconds; /* of all sittings */
} fs_position;

typedef struct fs_journal {
    const char *folder;
    char log_path[PATH_MAX], checkpoint_path[PATH_MAX];
    int log; /* locked, so that two runs cannot share a folder; -1 if it is not open */
    json_t *identity;
    size_t checkpoint_step; /* FEWSHOT_NONE if there is none */
} fs_journal;

/* Touches nothing, but refuses to start over an unfinished run, or to resume a finished one. Close
 * the journal whatever the status. */
fewshot_status fs_journal_init(fs_journal *journal, const char *folder,
                               const fewshot_options *options);

/* Makes the folder and takes it. `identity`, which it releases, is an object of everything that
 * decides the weights. A checkpoint must agree with it, and is then loaded. */
fewshot_status fs_journal_open(fs_journal *journal, json_t *identity, fs_trainer *trainer,
                               fs_position *position);

/* Appends a line and releases it. NULL is taken for a lack of memory. */
fewshot_status fs_journal_log(fs_journal *journal, json_t *line);

fewshot_status fs_journal_checkpoint(fs_journal *journal, const fs_trainer *trainer,
                                     const fs_position *position);

/* Removes the checkpoint, once the result is safe. */
fewshot_status fs_journal_finish(fs_journal *journal);
void fs_journal_close(fs_journal *journal);
