#include "engines/mysql/parameters.h"

#include <time.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/number.h"
#include "engines/common.h"

#define MAX_DECIMAL_DIGITS 65
#define MAX_DECIMAL_SCALE 30
#define US_PER_SECOND 1000000

union storage {
    int64_t integer;
    uint64_t natural;
    double real;
    MYSQL_TIME time;
};

static MYSQL_BIND bytes(enum enum_field_types type, struct text text)
{
    return (MYSQL_BIND){ .buffer_type = type,
                         .buffer = (void *)(text.data ? text.data : ""),
                         .buffer_length = text.length };
}

static bool fits_decimal(struct text number)
{
    if (!number_is_literal(number) || memchr(number.data, 'e', number.length) ||
        memchr(number.data, 'E', number.length))
        return false;
    const char *point = memchr(number.data, '.', number.length);
    size_t scale = point ? number.length - (size_t)(point - number.data) - 1 : 0;
    size_t digits = number.length - (point != NULL) - (number.data[0] == '-');
    return digits <= MAX_DECIMAL_DIGITS && scale <= MAX_DECIMAL_SCALE;
}

/* The type that the server would give the same digits as a literal. */
static MYSQL_BIND number(struct text text, enum type_class type, union storage *storage)
{
    if (type != TYPE_FLOAT && type != TYPE_DECIMAL) {
        if (number_to_int64(text, &storage->integer))
            return (MYSQL_BIND){ .buffer_type = MYSQL_TYPE_LONGLONG, .buffer = storage };
        if (number_to_uint64(text, &storage->natural))
            return (MYSQL_BIND){ .buffer_type = MYSQL_TYPE_LONGLONG,
                                 .buffer = storage,
                                 .is_unsigned = 1 };
    }
    if (type != TYPE_FLOAT && fits_decimal(text))
        return bytes(MYSQL_TYPE_NEWDECIMAL, text);
    if (type != TYPE_DECIMAL && number_is_literal(text) && number_to_double(text, &storage->real))
        return (MYSQL_BIND){ .buffer_type = MYSQL_TYPE_DOUBLE, .buffer = storage };
    return bytes(MYSQL_TYPE_STRING, text);
}

/* The server rejects a Z in a write, and MariaDB any offset. A zero date goes as text. */
static MYSQL_BIND timestamp(struct text text, union storage *storage)
{
    int64_t unix_us;
    if (!clock_parse_loosely(text, &unix_us))
        return bytes(MYSQL_TYPE_STRING, text);
    int64_t fraction = (unix_us % US_PER_SECOND + US_PER_SECOND) % US_PER_SECOND;
    time_t seconds = (unix_us - fraction) / US_PER_SECOND;
    struct tm parts;
    gmtime_r(&seconds, &parts);
    storage->time = (MYSQL_TIME){ .year = (unsigned)(parts.tm_year + 1900),
                                  .month = (unsigned)parts.tm_mon + 1,
                                  .day = (unsigned)parts.tm_mday,
                                  .hour = (unsigned)parts.tm_hour,
                                  .minute = (unsigned)parts.tm_min,
                                  .second = (unsigned)parts.tm_sec,
                                  .second_part = (unsigned long)fraction,
                                  .time_type = MYSQL_TIMESTAMP_DATETIME };
    return (MYSQL_BIND){ .buffer_type = MYSQL_TYPE_DATETIME, .buffer = storage };
}

static MYSQL_BIND bind_one(struct arena *arena, const struct parameter *parameter,
                           union storage *storage)
{
    const struct value *value = &parameter->value;
    switch (parameter_form_of(parameter)) {
    case PARAMETER_NULL:
        return (MYSQL_BIND){ .buffer_type = MYSQL_TYPE_NULL };
    case PARAMETER_BINARY:
        return bytes(MYSQL_TYPE_BLOB, value->text);
    case PARAMETER_JSON:
        return bytes(MYSQL_TYPE_STRING, json_text(arena, value));
    case PARAMETER_BOOLEAN:
        return number(value->boolean ? TEXT("1") : TEXT("0"), TYPE_INTEGER, storage);
    case PARAMETER_TIMESTAMP:
        return timestamp(value->text, storage);
    case PARAMETER_NUMBER:
        return number(value->text, parameter->type, storage);
    default:
        return bytes(MYSQL_TYPE_STRING, value->text);
    }
}

MYSQL_BIND *mysql_bind_parameters(struct arena *arena, const struct statement *statement)
{
    size_t count = statement->parameter_count;
    MYSQL_BIND *binds = arena_array(arena, count + 1, sizeof *binds);
    union storage *storage = arena_array(arena, count + 1, sizeof *storage);
    for (size_t i = 0; binds && storage && i < count; i++)
        binds[i] = bind_one(arena, &statement->parameters[i], &storage[i]);
    return arena_is_exhausted(arena) ? NULL : binds;
}
