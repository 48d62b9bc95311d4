/* Each returns whether everything succeeded. */
#pragma once

#include "job.h"

bool run_fit(cli_job *job);
bool run_predict(cli_job *job);
bool run_add(cli_job *job);
bool run_remove(cli_job *job);
bool run_rename(cli_job *job);
bool run_embed(cli_job *job);
bool run_evaluate(cli_job *job);
bool run_calibrate(cli_job *job);
bool run_train(cli_job *job);
bool run_pull(cli_job *job);
bool run_info(cli_job *job);
