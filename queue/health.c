#include "queue/health.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"

#define SILENCE_LIMIT_NS (10 * NS_PER_SECOND)

#define AUDIT_ADVICE                                                                               \
    "Raise audit.max_bytes, shorten audit.retention, or let every auditor's group catch up."

void health_init(struct health *health, int64_t audit_max_bytes)
{
    *health = (struct health){
        .audit_max_bytes = audit_max_bytes,
        .broker = { .why_not = "The broker has not answered yet.",
                    .backlog = -1,
                    .audit_bytes = -1 },
    };
    pthread_mutex_init(&health->lock, NULL);
    clock_cond_init(&health->changed);
}

void health_destroy(struct health *health)
{
    pthread_cond_destroy(&health->changed);
    pthread_mutex_destroy(&health->lock);
}

void health_report(struct health *health, const struct error *fault)
{
    pthread_mutex_lock(&health->lock);
    struct queue_status *broker = &health->broker;
    bool is_news = !health->has_reported || broker->ready != (fault == NULL);
    if (is_news && fault != NULL)
        log_error("broker_unready", "%s%s%s", fault->message, *fault->hint ? " " : "", fault->hint);
    else if (is_news && health->has_reported)
        log_info("broker_ready", "The broker takes writes.");
    broker->ready = fault == NULL;
    snprintf(
        broker->why_not, sizeof broker->why_not, "%.*s",
        TEXT_ARGS(utf8_clip(text_of(fault ? fault->message : ""), sizeof broker->why_not - 1)));
    health->has_reported = true;
    health->reported_ns = clock_now_ns();
    pthread_mutex_unlock(&health->lock);
    pthread_cond_signal(&health->changed);
}

void health_set_backlog(struct health *health, int64_t backlog)
{
    pthread_mutex_lock(&health->lock);
    health->broker.backlog = backlog;
    pthread_mutex_unlock(&health->lock);
}

static enum audit_level audit_level_of(int64_t bytes, int64_t most)
{
    if (most <= 0 || bytes < most / 2)
        return AUDIT_ROOMY;
    if (bytes < most - most / 5)
        return AUDIT_FILLING;
    return bytes < most ? AUDIT_NEARLY_FULL : AUDIT_FULL;
}

/* With the lock held. */
static void set_audit_bytes(struct health *health, int64_t bytes)
{
    int64_t most = health->audit_max_bytes;
    enum audit_level before = health->audit_level;
    enum audit_level now = audit_level_of(bytes, most);
    health->broker.audit_bytes = bytes;
    health->audit_level = now;
    if (now > before && (now != AUDIT_FULL || before == AUDIT_ROOMY))
        log_warning("audit_filling",
                    "Audit records take %" PRId64 " bytes, and at audit.max_bytes (%" PRId64
                    ") the worker stops taking jobs. " AUDIT_ADVICE,
                    bytes, most);
    if (now > before && now == AUDIT_FULL)
        log_error("audit_full", "Audit records have reached audit.max_bytes, so the worker takes "
                                "no more jobs. " AUDIT_ADVICE);
    if (now < before && before == AUDIT_FULL)
        log_info("audit_has_room", "Audit records are under audit.max_bytes again.");
}

void health_set_audit_bytes(struct health *health, int64_t bytes)
{
    pthread_mutex_lock(&health->lock);
    set_audit_bytes(health, bytes);
    pthread_mutex_unlock(&health->lock);
}

void health_add_audit_bytes(struct health *health, int64_t bytes)
{
    pthread_mutex_lock(&health->lock);
    set_audit_bytes(health, health->broker.audit_bytes + bytes);
    pthread_mutex_unlock(&health->lock);
}

/* With the lock held. NULL when ready. */
static const char *why_not(const struct health *health)
{
    if (!health->broker.ready)
        return health->broker.why_not;
    if (health->audit_level == AUDIT_FULL)
        return "Audit records have reached audit.max_bytes. " AUDIT_ADVICE;
    if (clock_now_ns() - health->reported_ns > SILENCE_LIMIT_NS)
        return "The broker has stopped answering.";
    return NULL;
}

struct queue_status health_status(struct health *health)
{
    pthread_mutex_lock(&health->lock);
    struct queue_status status = health->broker;
    const char *reason = why_not(health);
    status.ready = reason == NULL;
    if (reason != NULL)
        snprintf(status.why_not, sizeof status.why_not, "%s", reason);
    pthread_mutex_unlock(&health->lock);
    return status;
}

bool health_is_ready(struct health *health, int64_t wait_ms)
{
    pthread_mutex_lock(&health->lock);
    bool ready = why_not(health) == NULL;
    if (!ready && wait_ms > 0) {
        clock_cond_wait_until(&health->changed, &health->lock,
                              clock_now_ns() + wait_ms * NS_PER_MS);
        ready = why_not(health) == NULL;
    }
    pthread_mutex_unlock(&health->lock);
    return ready;
}
