/* One job's way from its envelope to its reply and audit record. */
#ifndef SLUICE_WORKER_PIPELINE_H
#define SLUICE_WORKER_PIPELINE_H

#include "worker/scheduler.h"

/* The database that the job will use if the policy stays as it is, or NULL. It decides nothing but
 * where the job waits. Without one, *is_quick says whether it is a refusal or a `cancel`. */
const struct database_policy *pipeline_foresee(const struct policy *policy, struct job *job,
                                               bool *is_quick);

/* The scheduler's two callbacks. `context` is the service. */
void pipeline_run(void *context, struct job *job);
void pipeline_finish(void *context, struct job *job, enum workload rest);

#endif
