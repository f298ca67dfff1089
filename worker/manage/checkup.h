/* Tries everything that a worker would need, for `sluice check`. */
#ifndef SLUICE_WORKER_MANAGE_CHECKUP_H
#define SLUICE_WORKER_MANAGE_CHECKUP_H

#include "worker/links.h"

/* An array of {"name", "ok", "detail" or "error", "warnings"}. It fails only when the configuration
 * or the policy is wrong in itself. */
bool checkup_run(struct links *links, struct arena *arena, struct value *findings,
                 struct error *error);

#endif
