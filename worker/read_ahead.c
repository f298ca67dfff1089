#include "worker/read_ahead.h"

#define LEAST_WAITING 8
#define MOST_WAITING (MAX_HELD_JOBS / 2)
#define LOOK_AHEAD_STEP 24
/* So many more waiting jobs put one more period between looks, and one more step in each. */
#define WAITING_FOR_EACH_PERIOD 48
#define PASSING_LASTS_NS (2 * NS_PER_SECOND)

/* The pace may rise at any time, and falls only when a period ends. Returns whether one did. */
static bool follow_pace(struct read_ahead *ahead, int64_t now_ns)
{
    bool is_new_period = now_ns >= ahead->period_start_ns + READ_AHEAD_PERIOD_NS;
    size_t pace = ahead->finished_in_period;
    if (is_new_period) {
        pace = pace * READ_AHEAD_PERIOD_NS / (size_t)(now_ns - ahead->period_start_ns);
        ahead->period_start_ns = now_ns;
        ahead->finished_in_period = 0;
    }
    if (is_new_period || pace > ahead->wanted_waiting)
        ahead->wanted_waiting = pace < LEAST_WAITING  ? LEAST_WAITING
                                : pace < MOST_WAITING ? pace
                                                      : MOST_WAITING;
    return is_new_period;
}

static size_t look_further(struct read_ahead *ahead, size_t waiting, int64_t now_ns)
{
    size_t periods = 1 + waiting / WAITING_FOR_EACH_PERIOD;
    if (now_ns < ahead->looked_ns + (int64_t)periods * READ_AHEAD_PERIOD_NS)
        return 0;
    ahead->looked_ns = now_ns;
    return periods * LOOK_AHEAD_STEP;
}

size_t read_ahead_room(struct read_ahead *ahead, struct holdings held, int64_t now_ns)
{
    bool is_new_period = follow_pace(ahead, now_ns);
    if (!held.has_idle_runner || now_ns > ahead->passed_ns + PASSING_LASTS_NS)
        ahead->stuck = 0;
    else if (is_new_period || held.waiting < ahead->stuck)
        ahead->stuck = held.waiting;

    size_t count = held.waiting + held.running, room = 0;
    if (count >= MAX_HELD_JOBS || held.bytes >= MAX_HELD_BYTES)
        return 0;
    if (held.waiting <= read_ahead_low_mark(ahead))
        room = ahead->stuck + ahead->wanted_waiting - held.waiting;
    if (held.has_idle_runner && (room == 0 || ahead->stuck > 0))
        room += look_further(ahead, held.waiting, now_ns);
    return room < MAX_HELD_JOBS - count ? room : MAX_HELD_JOBS - count;
}
