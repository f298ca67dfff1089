/* A worker: jobs go from intake.c through scheduler.c to pipeline.c, and leave by publisher.c. */
#ifndef SLUICE_WORKER_WORKER_H
#define SLUICE_WORKER_WORKER_H

#include "worker/links.h"

/* Starts its threads, whether or not the broker, Vault and the databases are up.
 * The links outlive it. */
struct worker *worker_start(struct links *links, struct error *error);
/* For running a job on one's own thread. */
struct service *worker_service(struct worker *worker);
/* A fault that no retry can mend, after which the worker should be stopped; or NULL. */
const struct error *worker_fault(const struct worker *worker);
/* Drains: finishes the jobs that have started, and hands the rest back to the broker.
 * False when finished jobs could not be published, so that they will be delivered again. */
bool worker_stop(struct worker *worker);

#endif
