/* What the audit topic says of one job. */
#include "worker/audit.h"

#define MAX_DESCRIPTION_BYTES 2048
#define MAX_TABLES 256
/* Every other field at its longest, but for escapes. */
#define OTHER_FIELDS_BYTES ((size_t)48 << 10)
#define SHORTEST_STATEMENT_BYTES 1024

static struct value figure(struct digits *digits, int64_t number)
{
    return number == NO_FIGURE ? value_null()
                               : value_of(VALUE_NUMBER, number_from_int64(digits, number));
}

static struct value optional_text(struct text text)
{
    return text.data ? value_of(VALUE_STRING, text) : value_null();
}

static struct text fit_statement(struct text statement, size_t limit)
{
    size_t room = limit > OTHER_FIELDS_BYTES + SHORTEST_STATEMENT_BYTES ? limit - OTHER_FIELDS_BYTES
                                                                        : SHORTEST_STATEMENT_BYTES;
    while (statement.length > room / 6 && json_string_size(statement) > room)
        statement = utf8_clip(statement, statement.length / 4 * 3);
    return statement;
}

static void begin_call(struct job *job, size_t limit)
{
    const struct trail *trail = &job->trail;
    struct digits rows, affected, elapsed, whole;
    struct text statement = fit_statement(trail->statement, limit);
    struct name_list tables = trail->tables;
    tables.count = tables.count < MAX_TABLES ? tables.count : MAX_TABLES;
    struct member members[17] = {
        { TEXT("job_id"), value_string(job->id) },
        { TEXT("agent"), value_string(job->agent) },
        { TEXT("user"), value_string(job->user) },
        { TEXT("tool"), value_string(job->tool) },
        { TEXT("database"), optional_text(utf8_clip(text_of(trail->database), MAX_NAME_BYTES)) },
        { TEXT("statement"), optional_text(statement) },
        { TEXT("description"),
          optional_text(utf8_clip(text_of(trail->description), MAX_DESCRIPTION_BYTES)) },
        { TEXT("tables"), value_names(job->arena, tables) },
        { TEXT("outcome"), value_string(error_code_name(job->error.code)) },
        { TEXT("row_count"), figure(&rows, trail->row_count) },
        { TEXT("affected_rows"), figure(&affected, trail->affected_rows) },
        { TEXT("elapsed_ms"), job_elapsed_ms(job, &elapsed) },
        { TEXT("policy_version"),
          value_string(trail->policy_version[0] ? trail->policy_version : NULL) },
    };
    size_t count = 13;
    if (job->traceparent != NULL)
        members[count++] = (struct member){ TEXT("traceparent"), value_string(job->traceparent) };
    if (job->is_replayed)
        members[count++] = (struct member){ TEXT("replayed"), value_bool(true) };
    if (trail->is_dry_run)
        members[count++] = (struct member){ TEXT("dry_run"), value_bool(true) };
    if (statement.length < trail->statement.length)
        members[count++] = (struct member){ TEXT("statement_bytes"),
                                            figure(&whole, (int64_t)trail->statement.length) };
    audit_begin_event(&job->audit, "call",
                      &(struct value){ .kind = VALUE_OBJECT, .members = members, .count = count });
}

static struct value burial_fields(const struct job *job)
{
    struct value fields = value_object();
    value_put_string(job->arena, &fields, "job_id", job->id);
    value_put_string(job->arena, &fields, "agent", job->agent);
    value_put_string(job->arena, &fields, "user", job->user);
    value_put_string(job->arena, &fields, "tool", job->tool);
    value_put_string(job->arena, &fields, "outcome", error_code_name(job->error.code));
    value_put_string(job->arena, &fields, "reason", job->error.message);
    return fields;
}

void audit_begin_job(struct job *job, size_t limit)
{
    job->audit.length = 0;
    /* In one piece, so that sealing needs no more memory. */
    buffer_room(&job->audit, AUDIT_SEAL_BYTES * 2 + utf8_clip(job->trail.statement, limit).length);
    if (job->reply_to != NULL) {
        begin_call(job, limit);
    } else {
        struct value fields = burial_fields(job);
        audit_begin_event(&job->audit, "dead", &fields);
    }
    buffer_room(&job->audit, AUDIT_SEAL_BYTES);
}

void audit_record_burial(const struct job *job, struct event_sink events)
{
    struct value fields = burial_fields(job);
    events.record(events.context, "dead", &fields);
}
