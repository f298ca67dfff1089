/* Who may use which database, and how. */
#ifndef SLUICE_POLICY_ACCESS_H
#define SLUICE_POLICY_ACCESS_H

#include "policy/policy.h"

#define LATEST_AGENT_VERSION INT64_MAX

struct caller {
    const struct agent_policy *agent;
    const char *user; /* or NULL */
    int64_t agent_version;
};

enum access_need { NEED_READ = 1, NEED_ADHOC = 2, NEED_WRITE = 4 };

/* Whether this caller may use the grant's database at all. */
bool access_is_open(const struct caller *caller, const struct grant *grant);
/* The grant for `key`, or for a NULL key the caller's only one. */
const struct grant *access_find_grant(const struct caller *caller, const char *key,
                                      struct error *error);
/* `needs` is a set of access_need bits. An empty set is refused. */
bool access_check(const struct caller *caller, const struct grant *grant, unsigned needs,
                  struct error *error);

#endif
