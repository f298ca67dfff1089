/* How many jobs a worker takes from the broker before it can start them.
 *
 * It keeps about one period's work waiting, so that runners never idle while the rest of a backlog
 * stays in the broker for other workers. Beyond that it looks further down the topic, for jobs
 * that its idle runners could start. While it finds such jobs it keeps taking them. While it does
 * not, it looks the less often the more it holds, which evens out what workers hold. */
#ifndef SLUICE_WORKER_READ_AHEAD_H
#define SLUICE_WORKER_READ_AHEAD_H

#include "base/clock.h"

#define READ_AHEAD_PERIOD_NS (25 * NS_PER_MS)
#define MAX_HELD_JOBS 1024
#define MAX_HELD_BYTES ((size_t)64 << 20)

/* Starts zeroed. Its owner counts each finished job, and tells of each that it takes. */
struct read_ahead {
    int64_t period_start_ns;
    size_t finished_in_period;
    size_t wanted_waiting;
    size_t stuck; /* waiting jobs that are not counted against that, while others get past them */
    int64_t passed_ns; /* when a job last did */
    int64_t looked_ns;
};

struct holdings {
    size_t waiting;
    size_t running;
    size_t bytes;
    bool has_idle_runner;
};

size_t read_ahead_room(struct read_ahead *ahead, struct holdings held, int64_t now_ns);

/* Jobs are taken again once no more than these are waiting. */
static inline size_t read_ahead_low_mark(const struct read_ahead *ahead)
{
    return ahead->stuck + ahead->wanted_waiting / 2;
}

/* A job has come for a lane in which nothing waits, while `waiting` others do elsewhere. */
static inline void read_ahead_note_free_lane(struct read_ahead *ahead, size_t waiting,
                                             int64_t now_ns)
{
    if (waiting > ahead->wanted_waiting / 2)
        ahead->passed_ns = now_ns;
}

#endif
