/* How many jobs a worker takes from the broker before it can start them.
 *
 * It keeps about one period's work waiting, so that runners never idle while the rest of a backlog
 * stays in the broker for other workers. Beyond that it looks further down the topic by a step each
 * period, for jobs that its idle runners could start. */
#ifndef SLUICE_WORKER_READ_AHEAD_H
#define SLUICE_WORKER_READ_AHEAD_H

#include "base/clock.h"

#define READ_AHEAD_PERIOD_NS (25 * NS_PER_MS)
#define MAX_HELD_JOBS 1024
#define MAX_HELD_BYTES ((size_t)64 << 20)

/* Starts zeroed. Its owner counts each finished job. */
struct read_ahead {
    int64_t period_start_ns;
    size_t finished_in_period;
    size_t wanted_waiting;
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
    return ahead->wanted_waiting / 2;
}

#endif
