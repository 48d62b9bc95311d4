/* Fetches a checkpoint from the hub into the standard cache. */
#pragma once

#include "hub/cache.h"

/* Whether HF_HUB_OFFLINE forbids the network. */
bool hub_offline(void);

/* Returns the folder of the verified snapshot as a new string, or NULL after saying why. Where the
 * hub cannot be asked, a snapshot that the cache has already will do. */
char *hub_pull(const hub_model *model);
