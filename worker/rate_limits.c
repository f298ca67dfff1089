#include "worker/rate_limits.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "worker/registry.h"

struct rate_limits {
    struct registry buckets;
};

struct bucket {
    struct rate_limit limit; /* a changed limit starts afresh */
    int64_t full_at_ns;
};

int64_t bucket_take(int64_t *full_at_ns, int64_t now_ns, int64_t interval_ns, int64_t burst)
{
    int64_t then_full_ns = (*full_at_ns > now_ns ? *full_at_ns : now_ns) + interval_ns;
    int64_t wait_ns = then_full_ns - now_ns - burst * interval_ns;
    if (wait_ns > 0)
        return wait_ns;
    *full_at_ns = then_full_ns;
    return 0;
}

struct rate_limits *rate_limits_create(void)
{
    struct rate_limits *limits = malloc(sizeof *limits);
    if (limits != NULL && registry_init(&limits->buckets))
        return limits;
    free(limits);
    return NULL;
}

void rate_limits_destroy(struct rate_limits *limits)
{
    if (limits != NULL)
        registry_free(&limits->buckets);
    free(limits);
}

bool rate_limits_admit(struct rate_limits *limits, const struct agent_policy *agent, int64_t now_ns,
                       struct error *error)
{
    struct rate_limit limit = agent->rate_limit;
    if (limit.calls == 0)
        return true;
    int64_t wait_ns = 0;
    pthread_mutex_lock(&limits->buckets.lock);
    struct bucket *bucket = registry_get(&limits->buckets, text_of(agent->name), sizeof *bucket);
    if (bucket != NULL) {
        if (bucket->limit.calls != limit.calls || bucket->limit.per_ms != limit.per_ms)
            *bucket = (struct bucket){ limit };
        wait_ns = bucket_take(&bucket->full_at_ns, now_ns, limit.per_ms * NS_PER_MS / limit.calls,
                              limit.calls);
    }
    pthread_mutex_unlock(&limits->buckets.lock);
    if (bucket == NULL)
        return error_out_of_memory(error);
    if (wait_ns == 0)
        return true;
    error_set(error, ERROR_RATE_LIMITED,
              "Agent \"%s\" is past its limit of %" PRId64 " calls in %g s.", agent->name,
              limit.calls, (double)limit.per_ms / MS_PER_SECOND);
    error->retry_after_ms = wait_ns / NS_PER_MS + 1;
    return error_hint(error, "Wait %" PRId64 " ms, then call again.", error->retry_after_ms);
}
