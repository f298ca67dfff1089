/* --url-env: the configuration of a worker that serves one database inside this process. */
#ifndef SLUICE_WORKER_COMMANDS_TRIAL_H
#define SLUICE_WORKER_COMMANDS_TRIAL_H

#include "worker/links.h"

/* The database whose URL is in this variable, read-only, for `agent`. */
struct links *trial_links(const char *variable, const char *agent, struct error *error);

#endif
