#include "base/clock.h"

#include <errno.h>
#include <time.h>

#include "base/number.h"

#define US_PER_SECOND INT64_C(1000000)

static struct timespec to_timespec(int64_t ns)
{
    return (struct timespec){ .tv_sec = ns / NS_PER_SECOND, .tv_nsec = ns % NS_PER_SECOND };
}

int64_t clock_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t clock_unix_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * US_PER_SECOND + now.tv_nsec / 1000;
}

void clock_sleep_ms(int64_t ms)
{
    struct timespec left = to_timespec(ms * NS_PER_MS);
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

void clock_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool clock_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, int64_t until_ns)
{
    struct timespec until = to_timespec(until_ns);
    return pthread_cond_timedwait(cond, lock, &until) == 0;
}

/* Writes the number's last digits backwards from `end`. */
static void write_digits(char *end, int64_t number)
{
    for (; number > 0; number /= 10)
        *--end = (char)('0' + number % 10);
}

/* Not gmtime_r, which takes a process-wide lock: every job is stamped, and every date in a MongoDB
 * result. Years are counted from March, so that the leap day comes last in each 400-year era. */
static void write_date(char *out, int64_t unix_days)
{
    int64_t days = unix_days + 719468 + 146097;
    int64_t of_era = days % 146097;
    int64_t years = (of_era - of_era / 1460 + of_era / 36524 - of_era / 146096) / 365;
    int64_t of_year = of_era - (365 * years + years / 4 - years / 100);
    int64_t months = (5 * of_year + 2) / 153;
    write_digits(out + 4, ((days / 146097 - 1) * 400 + years + (months >= 10)) % 10000);
    write_digits(out + 7, (months + 2) % 12 + 1);
    write_digits(out + 10, of_year - (153 * months + 2) / 5 + 1);
}

struct text clock_format(struct time_text *storage, int64_t unix_us)
{
    static const char zeros[] = "0000-00-00T00:00:00.000000Z";
    static const int64_t us_per_day = MS_PER_DAY * 1000;
    char *out = memcpy(storage->bytes, zeros, sizeof zeros);
    int64_t of_day = unix_us % us_per_day, days = unix_us / us_per_day - (of_day < 0);
    of_day += of_day < 0 ? us_per_day : 0;
    int64_t seconds = of_day / US_PER_SECOND;
    write_date(out, days);
    write_digits(out + 13, seconds / 3600);
    write_digits(out + 16, seconds / 60 % 60);
    write_digits(out + 19, seconds % 60);
    write_digits(out + 26, of_day % US_PER_SECOND);
    return (struct text){ out, sizeof zeros - 1 };
}

static bool take_char(struct text *text, char lowercase)
{
    if (text->length == 0 || ascii_lower(text->data[0]) != lowercase)
        return false;
    *text = text_after(*text, 1);
    return true;
}

static bool take_digits(struct text *text, size_t count, int most, int *number)
{
    uint64_t read;
    if (text->length < count || !number_to_uint64((struct text){ text->data, count }, &read) ||
        read > (uint64_t)most)
        return false;
    *number = (int)read;
    *text = text_after(*text, count);
    return true;
}

static bool take_date(struct text *text, int64_t *seconds)
{
    int year, month, day;
    if (!take_digits(text, 4, 9999, &year) || !take_char(text, '-') ||
        !take_digits(text, 2, 12, &month) || !take_char(text, '-') ||
        !take_digits(text, 2, 31, &day))
        return false;
    struct tm parts = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
    *seconds = timegm(&parts);
    /* timegm carries 30 February into March. */
    return parts.tm_mon == month - 1 && parts.tm_mday == day;
}

static bool take_time(struct text *text, bool is_strict, int64_t *us)
{
    int hour, minute, second = 0;
    if (!take_digits(text, 2, 23, &hour) || !take_char(text, ':') ||
        !take_digits(text, 2, 59, &minute))
        return false;
    if (take_char(text, ':') ? !take_digits(text, 2, 60, &second) : is_strict)
        return false;
    *us = ((hour * 60 + minute) * 60 + second) * US_PER_SECOND;
    if (!take_char(text, '.'))
        return true;
    size_t before = text->length;
    int digit;
    for (int64_t unit = US_PER_SECOND / 10; take_digits(text, 1, 9, &digit); unit /= 10)
        *us += digit * unit;
    return text->length < before;
}

static bool take_offset(struct text *text, bool is_strict, int64_t *seconds)
{
    *seconds = 0;
    if (take_char(text, 'z'))
        return true;
    int sign = take_char(text, '+') ? 1 : take_char(text, '-') ? -1 : 0;
    if (sign == 0)
        return !is_strict;
    int hours, minutes = 0;
    if (!take_digits(text, 2, 23, &hours))
        return false;
    bool has_minutes = take_char(text, ':') || is_strict || text->length > 0;
    if (has_minutes && !take_digits(text, 2, 59, &minutes))
        return false;
    *seconds = (int64_t)sign * (hours * 60 + minutes) * 60;
    return true;
}

static bool parse_time(struct text text, bool is_strict, int64_t *unix_us)
{
    int64_t midnight, time_us = 0, offset = 0;
    if (!take_date(&text, &midnight))
        return false;
    if (take_char(&text, 't') || take_char(&text, ' ')) {
        if (!take_time(&text, is_strict, &time_us) || !take_offset(&text, is_strict, &offset))
            return false;
    } else if (is_strict) {
        return false;
    }
    *unix_us = (midnight - offset) * US_PER_SECOND + time_us;
    return text.length == 0;
}

bool clock_parse(struct text text, int64_t *unix_us)
{
    return parse_time(text, true, unix_us);
}

bool clock_parse_loosely(struct text text, int64_t *unix_us)
{
    return parse_time(text, false, unix_us);
}

bool clock_parse_duration(struct text text, int64_t *ms)
{
    static const struct unit units[] = {
        { "ms", 1 },     { "s", 1e3 },     { "sec", 1e3 },    { "m", 60e3 }, { "min", 60e3 },
        { "h", 3600e3 }, { "d", 86400e3 }, { "w", 604800e3 }, { 0 },
    };
    return number_to_quantity(text, units, ms);
}

int64_t backoff_next_ms(struct backoff *backoff)
{
    int64_t ms = backoff->first_ms << (backoff->failures < 20 ? backoff->failures : 20);
    if (ms > backoff->longest_ms)
        ms = backoff->longest_ms;
    backoff->failures++;
    /* The clock's low digits differ between workers, which is all that jitter needs. */
    return ms - clock_now_ns() / 64 % (ms / 4 + 1);
}
