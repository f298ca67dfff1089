/* One job, from its delivery to its completion. It lives in its own arena. */
#ifndef SLUICE_WORKER_JOB_H
#define SLUICE_WORKER_JOB_H

#include "base/encoding.h"
#include "base/number.h"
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
    bool is_dry_run;
    char policy_version[16];
};

enum job_kind {
    JOB_DELIVERED,
    /* The worker's own, with no delivery behind them: */
    JOB_EVENT,   /* only an audit record */
    JOB_REFRESH, /* reads the catalog of trail.database again, in that database's turn */
};

struct job {
    struct arena *arena;
    enum job_kind kind;
    struct delivery delivery;
    int64_t received_ns;

    /* The envelope. Whatever could be read is set, also when the job is refused. */
    enum encoding encoding;
    const char *id;
    const char *agent;
    const char *tool;
    const char *user;
    const char *reply_to; /* NULL when there is nowhere to answer */
    const char *traceparent;
    int64_t agent_version;
    struct value args; /* an object, as sent */
    bool is_outline;
    struct halt halt;

    /* The scheduler's, and then the publisher's. */
    struct lane *lane;
    struct job *next;
    struct job *next_turn;
    struct job *last_of_agent;
    size_t held_bytes;
    size_t large_bytes; /* its size, if it is large enough to count against the running jobs */
    bool may_write;     /* so even its refusal may wait for a database's ledger */

    /* The outcome. */
    bool is_buried; /* it goes to the dead topic, for the reason in `error` */
    bool is_replayed;
    int64_t started_ns;
    int64_t finished_ns;
    /* Metric labels: the worker's own strings, never the job's. */
    const char *tool_label;
    const char *database_label;
    struct trail trail;
    struct buffer reply;
    struct buffer audit;
    struct error error; /* ERROR_NONE so far, or why the job is refused */
};

/* NULL when memory ran out. */
struct job *job_create(enum job_kind kind);
/* Copies the delivery and reads its envelope. A bad one leaves job->error set. `replies` is the
 * name of the shared reply topic, and outlives the job. */
void job_read(struct job *job, const struct delivery *delivery, const char *replies);
/* Before it runs: the arguments of a large job, of which job_read left an outline. */
void job_read_rest(struct job *job);
void job_destroy(struct job *job);

/* From its start to its finish. Points into *digits. */
struct value job_elapsed_ms(const struct job *job, struct digits *digits);

static inline bool job_is_halted(const struct job *job, int64_t now_ns)
{
    return job->halt.cancelled || (job->halt.deadline_ns != 0 && now_ns >= job->halt.deadline_ns);
}

#endif
