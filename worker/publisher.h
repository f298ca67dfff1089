/* The thread that chains audit records and sends finished jobs to the broker, in batches. */
#ifndef SLUICE_WORKER_PUBLISHER_H
#define SLUICE_WORKER_PUBLISHER_H

#include "worker/scheduler.h"
#include "worker/service.h"

struct publisher *publisher_create(struct service *service, struct error *error);
bool publisher_start(struct publisher *publisher, struct error *error);
/* Sends what is left. False when the broker would not take it in time. */
bool publisher_drain(struct publisher *publisher);
void publisher_destroy(struct publisher *publisher);

/* Any thread. Takes the job over, and waits while too much is unsent. A worker's only job is sent
 * by the caller, which spares a wake-up; under a backlog a batch may gather for a moment. */
void publisher_submit(struct publisher *publisher, struct job *job, enum workload rest);
struct event_sink publisher_events(struct publisher *publisher);

/* False while the broker refuses a batch. */
bool publisher_is_flowing(const struct publisher *publisher);
/* When the present attempt began, or 0. */
int64_t publisher_busy_since_ns(const struct publisher *publisher);

#endif
