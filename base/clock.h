/* Time: a monotonic clock for waits, and UTC for records. */
#ifndef SLUICE_BASE_CLOCK_H
#define SLUICE_BASE_CLOCK_H

#include <pthread.h>

#include "base/text.h"

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)
#define MS_PER_SECOND INT64_C(1000)
#define MS_PER_DAY (86400 * MS_PER_SECOND)

int64_t clock_now_ns(void);
int64_t clock_unix_us(void);
void clock_sleep_ms(int64_t ms);

/* A condition variable on the monotonic clock, and its wait: false once the time has come. */
void clock_cond_init(pthread_cond_t *cond);
bool clock_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, int64_t until_ns);

struct time_text {
    char bytes[32];
};

/* 2024-03-01T10:00:00.120000Z, NUL-terminated, in *storage. For the years 0 to 9999. */
struct text clock_format(struct time_text *storage, int64_t unix_us);
/* RFC 3339, with its offset. */
bool clock_parse(struct text text, int64_t *unix_us);
/* Also a space for the T, no seconds, no offset (UTC) or a bare date. */
bool clock_parse_loosely(struct text text, int64_t *unix_us);
/* Numbers with units, such as 500ms, 1.5s, 1h30m or 90d. */
bool clock_parse_duration(struct text text, int64_t *ms);

/* Doubling waits with jitter: `{ .first_ms = …, .longest_ms = … }`. Zero `failures` on success. */
struct backoff {
    int64_t first_ms;
    int64_t longest_ms;
    unsigned failures;
};

int64_t backoff_next_ms(struct backoff *backoff);

#endif
