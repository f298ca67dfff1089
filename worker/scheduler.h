/* Gives waiting jobs to runner threads. A job that waits for its lane holds no thread. */
#ifndef SLUICE_WORKER_SCHEDULER_H
#define SLUICE_WORKER_SCHEDULER_H

#include "worker/lane.h"

struct scheduler_counts {
    size_t waiting;
    size_t running;
    int64_t oldest_start_ns; /* of a running job, or 0 */
};

/* What else the worker had to do when a job finished. */
enum workload {
    WORKLOAD_NONE,
    WORKLOAD_SOME,
    WORKLOAD_BACKLOG, /* every runner of the job's lane has another job waiting for it */
};

/* Both callbacks run on a runner thread: `run` in the job's lane, and `finish`, which takes the
 * job over, once the lane is free for the next. Runners are started as they are needed. */
struct scheduler *
scheduler_create(int64_t concurrency, void (*run)(void *context, struct job *job),
                 void (*finish)(void *context, struct job *job, enum workload rest), void *context);
/* Waits for the running jobs, and starts no more. */
void scheduler_stop(struct scheduler *scheduler);
/* Destroys the jobs that never started, which the queue hands back when it closes. */
void scheduler_destroy(struct scheduler *scheduler);

/* For jobs that need no database. The express lanes have runners beyond `concurrency`, so that a
 * refusal or a `cancel` gets through a full worker. */
struct lane *scheduler_general_lane(struct scheduler *scheduler);
struct lane *scheduler_express_lane(struct scheduler *scheduler, const struct job *job);

/* Intake thread: how many more jobs to take now, after a short wait if that would be none. */
size_t scheduler_wait_for_room(struct scheduler *scheduler);

/* Any thread. `jobs` is a list by `next`, each with its `lane` set. */
void scheduler_submit(struct scheduler *scheduler, struct job *jobs);
void scheduler_cancel(struct scheduler *scheduler, const char *agent, const char *id);
/* Lets waiting jobs that are past their deadline be answered at once. */
void scheduler_expire(struct scheduler *scheduler);
struct scheduler_counts scheduler_counts(struct scheduler *scheduler);

#endif
