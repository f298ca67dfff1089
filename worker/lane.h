/* The jobs that wait for one database. Agents take turns, and each agent's jobs keep their order.
 * The scheduler's lock guards all of it but `limit`. */
#ifndef SLUICE_WORKER_LANE_H
#define SLUICE_WORKER_LANE_H

#include "worker/job.h"

struct lane {
    _Atomic int64_t limit; /* of running jobs */
    int64_t running;
    size_t large_bytes; /* of those that are running */
    bool is_express;
    /* The first job of each waiting agent, linked by next_turn. */
    struct job *first_turn;
    struct job *last_turn;
    struct lane *next_waiting;
};

void lane_push(struct lane *lane, struct job *job);
/* NULL when it is empty. */
struct job *lane_pop(struct lane *lane);

#endif
