#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

static const struct {
    const char *name;
    bool retryable;
} codes[ERROR_CODE_COUNT] = {
    [ERROR_NONE] = { "ok" },
    [ERROR_BAD_JOB] = { "bad_job" },
    [ERROR_BAD_ARGS] = { "bad_args" },
    [ERROR_UNKNOWN_TOOL] = { "unknown_tool" },
    [ERROR_ACCESS_DENIED] = { "access_denied" },
    [ERROR_READ_ONLY] = { "read_only" },
    [ERROR_STATEMENT_DENIED] = { "statement_denied" },
    [ERROR_WHERE_REQUIRED] = { "where_required" },
    [ERROR_TABLE_DENIED] = { "table_denied" },
    [ERROR_QUERY_FAILED] = { "query_failed" },
    [ERROR_TIMEOUT] = { "timeout" },
    [ERROR_EXPIRED] = { "expired" },
    [ERROR_CANCELLED] = { "cancelled" },
    [ERROR_CONNECTION_FAILED] = { "connection_failed", true },
    [ERROR_CREDENTIALS_UNAVAILABLE] = { "credentials_unavailable", true },
    [ERROR_HOST_DENIED] = { "host_denied" },
    [ERROR_ID_REUSED] = { "id_reused" },
    [ERROR_OUTCOME_UNKNOWN] = { "outcome_unknown" },
    [ERROR_LIMIT_EXCEEDED] = { "limit_exceeded" },
    [ERROR_RATE_LIMITED] = { "rate_limited", true },
    [ERROR_INTERNAL] = { "internal" },
    [ERROR_USAGE] = { "usage" },
    [ERROR_BAD_CONFIG] = { "bad_config" },
    [ERROR_BROKER_UNAVAILABLE] = { "broker_unavailable", true },
    [ERROR_NO_WORKER] = { "no_worker", true },
    [ERROR_NOT_FOUND] = { "not_found" },
    [ERROR_CONFLICT] = { "conflict" },
};

/* Room for the longest field and the character that straddles its end. */
struct draft {
    char bytes[sizeof((struct error *)NULL)->message + 8];
};

#define DRAFT(draft, format)                                                                       \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        (void)vsnprintf((draft).bytes, sizeof(draft).bytes, (format), arguments);                  \
        va_end(arguments);                                                                         \
    } while (0)

static void store(char *field, size_t size, struct text text)
{
    text = utf8_clip(text, size - 1);
    if (text.length > 0)
        memmove(field, text.data, text.length);
    field[text.length] = '\0';
}

bool error_set(struct error *error, enum error_code code, const char *format, ...)
{
    struct draft draft;
    DRAFT(draft, format);
    *error = (struct error){ .code = code, .retryable = codes[code].retryable };
    store(error->message, sizeof error->message, text_of(draft.bytes));
    return false;
}

bool error_hint(struct error *error, const char *format, ...)
{
    struct draft draft;
    DRAFT(draft, format);
    store(error->hint, sizeof error->hint, text_of(draft.bytes));
    return false;
}

bool error_blame(struct error *error, enum error_cause cause, struct text subject)
{
    error->cause = cause;
    store(error->subject, sizeof error->subject, subject);
    return false;
}

bool error_prefix(struct error *error, const char *format, ...)
{
    struct draft draft;
    DRAFT(draft, format);
    size_t used = strlen(draft.bytes);
    store(draft.bytes + used, sizeof draft.bytes - used,
          (struct text){ error->message, strlen(error->message) });
    store(error->message, sizeof error->message, text_of(draft.bytes));
    return false;
}

bool error_out_of_memory(struct error *error)
{
    return error_set(error, ERROR_LIMIT_EXCEEDED, "This needs more memory than sluice allows it.");
}

const char *error_code_name(enum error_code code)
{
    return codes[code].name;
}

enum error_code error_code_from_name(struct text name)
{
    for (size_t code = 0; code < ARRAY_LENGTH(codes); code++) {
        if (text_is(name, codes[code].name))
            return (enum error_code)code;
    }
    return ERROR_INTERNAL;
}
