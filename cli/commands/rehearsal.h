/* Embedding may take hours, and a request that cannot be met should not wait for it. */
#pragma once

#include "job.h"

/* Has the library evaluate briefly on noise that bears the labels of job->data's images and the
 * identity of job->backbone. It refuses now what it would refuse later: another backbone's
 * calibrator, a method that lacks something, an episode larger than a class. */
bool rehearse_evaluation(const cli_job *job);
