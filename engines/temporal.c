#include "engines/temporal.h"

#include <time.h>

static char *put_digits(char *at, unsigned number, int width)
{
    for (int i = width - 1; i >= 0; i--, number /= 10)
        at[i] = (char)('0' + number % 10);
    return at + width;
}

static char *put_date(char *at, const struct temporal *fields)
{
    at = put_digits(at, fields->year, fields->year > 9999 ? 5 : 4);
    *at++ = '-';
    at = put_digits(at, fields->month, 2);
    *at++ = '-';
    return put_digits(at, fields->day, 2);
}

static char *put_time(char *at, const struct temporal *fields)
{
    if (fields->is_negative)
        *at++ = '-';
    at = put_digits(at, fields->hour, fields->hour > 99 ? 3 : 2);
    *at++ = ':';
    at = put_digits(at, fields->minute, 2);
    *at++ = ':';
    at = put_digits(at, fields->second, 2);
    if (fields->nanosecond == 0)
        return at;
    *at++ = '.';
    at = put_digits(at, fields->nanosecond, 9);
    while (at[-1] == '0')
        at--;
    return at;
}

static void shift_to_utc(struct temporal *fields)
{
    struct tm parts = { .tm_year = (int)fields->year - 1900,
                        .tm_mon = (int)fields->month - 1,
                        .tm_mday = (int)fields->day,
                        .tm_hour = (int)fields->hour,
                        .tm_min = (int)fields->minute - fields->offset_minutes };
    timegm(&parts);
    fields->year = (unsigned)(parts.tm_year + 1900);
    fields->month = (unsigned)parts.tm_mon + 1;
    fields->day = (unsigned)parts.tm_mday;
    fields->hour = (unsigned)parts.tm_hour;
    fields->minute = (unsigned)parts.tm_min;
}

struct text temporal_format(struct temporal_text *storage, enum temporal_form form,
                            struct temporal fields)
{
    char *at = storage->bytes;
    if (form == TEMPORAL_INSTANT && fields.offset_minutes != 0)
        shift_to_utc(&fields);
    if (form != TEMPORAL_TIME)
        at = put_date(at, &fields);
    if (form == TEMPORAL_TIMESTAMP || form == TEMPORAL_INSTANT)
        *at++ = 'T';
    if (form != TEMPORAL_DATE)
        at = put_time(at, &fields);
    if (form == TEMPORAL_INSTANT)
        *at++ = 'Z';
    *at = '\0';
    return (struct text){ storage->bytes, (size_t)(at - storage->bytes) };
}
