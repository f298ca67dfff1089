/* Each agent's rate_limit on this worker. Any thread. */
#ifndef SLUICE_WORKER_RATE_LIMITS_H
#define SLUICE_WORKER_RATE_LIMITS_H

#include "policy/policy.h"

/* A token bucket kept as one time: when it will be full again. It holds `burst` tokens and gains
 * one each interval. Returns 0 and takes a token, or the time until there is one. */
int64_t bucket_take(int64_t *full_at_ns, int64_t now_ns, int64_t interval_ns, int64_t burst);

struct rate_limits *rate_limits_create(void);
void rate_limits_destroy(struct rate_limits *limits);
bool rate_limits_admit(struct rate_limits *limits, const struct agent_policy *agent, int64_t now_ns,
                       struct error *error);

#endif
