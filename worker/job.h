/* One job, from its delivery to its completion. It lives in its own arena. */
#ifndef SLUICE_WORKER_JOB_H
#define SLUICE_WORKER_JOB_H

#include "base/encoding.h"
#include "engines/statement.h"
#include "policy/policy.h"
#include "queue/queue.h"

#define MAX_JOB_BYTES ((size_t)1 << 20)

#define NO_FIGURE INT64_C(-1)

/* What the audit record says of the call. It holds no row, parameter value or secret. */
struct trail {
    const char *database;
    struct text statement;
    const char *description;
    struct name_list tables;
    int64_t row_count;
    int64_t affected_rows;
    char policy_version[16];
};

struct job {
    struct arena *arena;
    struct delivery delivery;
    int64_t received_ns;

    /* The envelope. Whatever could be read is set, also when the job is refused. */
    enum encoding encoding;
    const char *id;
    const char *agent;
    const char *tool;
    const char *user;
    const char *reply_to;
    const char *traceparent;
    int64_t agent_version;
    struct value args; /* an object, as sent */
    struct halt halt;

    struct trail trail;
};

#endif
