#include "worker/reply.h"

#include <stdio.h>

#include "base/number.h"

/* The keys, `ok`, `replayed` and the longest `elapsed_ms`. */
#define ENVELOPE_BYTES 80

static void put_unless_empty(struct arena *arena, struct value *object, const char *key,
                             const char *string)
{
    if (string[0] != '\0')
        value_put_string(arena, object, key, arena_strdup(arena, string));
}

struct value reply_error_value(struct arena *arena, const struct error *error)
{
    struct value value = value_object();
    value_put_string(arena, &value, "code", error_code_name(error->code));
    put_unless_empty(arena, &value, "message", error->message);
    put_unless_empty(arena, &value, "hint", error->hint);
    put_unless_empty(arena, &value, "db_code", error->db_code);
    if (error->position > 0)
        value_put(arena, &value, "position", value_number(arena, error->position));
    value_put(arena, &value, "retryable", value_bool(error->retryable));
    if (error->retry_after_ms > 0)
        value_put(arena, &value, "retry_after_ms", value_number(arena, error->retry_after_ms));
    return value;
}

static struct text text_at(const struct value *object, const char *key)
{
    return text_of(value_as_string(value_get(object, key)));
}

bool reply_read_error(const struct value *value, struct error *error)
{
    error_set(error, error_code_from_name(text_at(value, "code")), "%.*s",
              TEXT_ARGS(text_at(value, "message")));
    (void)snprintf(error->db_code, sizeof error->db_code, "%.*s",
                   TEXT_ARGS(text_at(value, "db_code")));
    int64_t position = 0;
    value_as_int64(value_get(value, "position"), &position);
    error->position = (int)position;
    error->retryable = value_is_true(value_get(value, "retryable"));
    value_as_int64(value_get(value, "retry_after_ms"), &error->retry_after_ms);
    return error_hint(error, "%.*s", TEXT_ARGS(text_at(value, "hint")));
}

static size_t quoted_size(const char *string)
{
    return string ? json_string_size(text_of(string)) : strlen("null");
}

size_t reply_envelope_size(const struct job *job)
{
    size_t trace =
        job->traceparent ? strlen(",\"traceparent\":") + quoted_size(job->traceparent) : 0;
    return ENVELOPE_BYTES + quoted_size(job->id) + trace;
}

static void encode(struct job *job, const struct value *result)
{
    struct digits digits;
    struct member members[6] = {
        { TEXT("id"), value_string(job->id) },
        { TEXT("ok"), value_bool(job->error.code == ERROR_NONE) },
    };
    size_t count = 2;
    if (job->is_replayed)
        members[count++] = (struct member){ TEXT("replayed"), value_bool(true) };
    members[count++] = (struct member){ TEXT("elapsed_ms"), job_elapsed_ms(job, &digits) };
    if (job->traceparent != NULL)
        members[count++] = (struct member){ TEXT("traceparent"), value_string(job->traceparent) };
    if (job->error.code == ERROR_NONE)
        members[count++] = (struct member){ TEXT("result"), *result };
    else
        members[count++] =
            (struct member){ TEXT("error"), reply_error_value(job->arena, &job->error) };
    job->reply.length = 0;
    value_encode(&job->reply, job->encoding,
                 &(struct value){ .kind = VALUE_OBJECT, .members = members, .count = count });
}

void reply_encode(struct job *job, const struct value *result, size_t limit)
{
    encode(job, result);
    if (job->reply.length <= limit)
        return;
    struct error *error = &job->error;
    if (error->code == ERROR_NONE) {
        error_set(error, ERROR_LIMIT_EXCEEDED,
                  "The reply would be larger than the limit of %zu bytes.", limit);
        encode(job, result);
        return;
    }
    /* An error gives up its hint, then the end of its message. */
    size_t excess = job->reply.length - limit, hint = strlen(error->hint),
           message = strlen(error->message);
    if (excess > hint && message > excess - hint)
        error->message[utf8_clip(text_of(error->message), message - (excess - hint)).length] = '\0';
    error->hint[0] = '\0';
    encode(job, result);
}
