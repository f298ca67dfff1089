/* Whether the worker may take jobs, from what the adapter reports. Changes are logged here. */
#ifndef SLUICE_QUEUE_HEALTH_H
#define SLUICE_QUEUE_HEALTH_H

#include "base/clock.h"
#include "queue/queue.h"

struct health {
    int64_t audit_max_bytes; /* 0 for no bound */
    pthread_mutex_t lock;    /* guards the rest */
    pthread_cond_t changed;
    struct queue_status broker; /* as last reported, whatever the audit topic's size */
    bool has_reported;
    int64_t reported_ns;
    enum audit_level { AUDIT_ROOMY, AUDIT_FILLING, AUDIT_NEARLY_FULL, AUDIT_FULL } audit_level;
};

void health_init(struct health *health, int64_t audit_max_bytes);
void health_destroy(struct health *health);

/* `fault` is NULL when the broker takes our writes. Silence counts as a fault after a while. */
void health_report(struct health *health, const struct error *fault);
void health_set_backlog(struct health *health, int64_t backlog);
void health_set_audit_bytes(struct health *health, int64_t bytes);
void health_add_audit_bytes(struct health *health, int64_t bytes);

struct queue_status health_status(struct health *health);
/* Whether the status is ready, waiting up to wait_ms for that. */
bool health_is_ready(struct health *health, int64_t wait_ms);

#endif
