#include "worker/reply.h"

#include <stdio.h>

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
