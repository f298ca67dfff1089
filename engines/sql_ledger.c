#include "engines/sql_ledger.h"

#define MAX_LEDGER_PARAMETERS 4

struct finding {
    struct arena *arena;
    struct ledger_entry *entry;
    bool found;
};

static enum sink_demand accept_entry(void *context, const struct value *values, size_t count)
{
    struct finding *finding = context;
    if (finding == NULL || count != 2 || values[0].kind == VALUE_NULL)
        return SINK_WANTS_MORE;
    struct text outcome = values[1].kind == VALUE_NULL ? TEXT("") : values[1].text;
    finding->found = true;
    finding->entry->key.digest = arena_copy(finding->arena, values[0].text);
    finding->entry->outcome = (struct text){ arena_copy(finding->arena, outcome), outcome.length };
    return SINK_WANTS_MORE;
}

static enum ledger_status execute(struct connection *connection, const char *sql,
                                  const struct text *texts, size_t count, struct finding *finding,
                                  struct error *error)
{
    struct parameter parameters[MAX_LEDGER_PARAMETERS];
    for (size_t i = 0; i < count; i++) {
        struct text text = texts[i].length > 0 ? texts[i] : TEXT("");
        parameters[i] = (struct parameter){ value_of(VALUE_STRING, text), TYPE_TEXT };
    }
    struct statement statement = { .text = text_of(sql),
                                   .parameters = parameters,
                                   .parameter_count = count };
    struct row_sink sink = { sink_ignore_columns, accept_entry, finding };
    return connection->engine->ledger.sql->execute(connection, &statement, &sink, error);
}

enum ledger_status sql_ledger_insert(struct connection *connection,
                                     const struct ledger_entry *entry, struct error *error)
{
    struct text texts[] = { text_of(entry->key.agent), text_of(entry->key.job_id),
                            text_of(entry->key.digest), entry->outcome };
    return execute(connection, connection->engine->ledger.sql->insert, texts, ARRAY_LENGTH(texts),
                   NULL, error);
}

enum ledger_status sql_ledger_commit_with(struct connection *connection,
                                          const struct ledger_entry *entry, struct error *error)
{
    enum ledger_status status = sql_ledger_insert(connection, entry, error);
    if (status == LEDGER_DONE && !connection->engine->commit(connection, error))
        status = LEDGER_FAILED;
    if (status != LEDGER_DONE && !connection->is_broken)
        connection->engine->rollback(connection);
    return status;
}

enum ledger_status sql_ledger_settle(struct connection *connection,
                                     const struct ledger_entry *entry, struct error *error)
{
    struct text texts[] = { entry->outcome, text_of(entry->key.agent), text_of(entry->key.job_id) };
    return execute(connection, connection->engine->ledger.sql->settle, texts, ARRAY_LENGTH(texts),
                   NULL, error);
}

enum ledger_status sql_ledger_find(struct connection *connection, struct arena *arena,
                                   struct ledger_entry *entry, struct error *error)
{
    struct text texts[] = { text_of(entry->key.agent), text_of(entry->key.job_id) };
    struct finding finding = { arena, entry, false };
    enum ledger_status status = execute(connection, connection->engine->ledger.sql->find, texts,
                                        ARRAY_LENGTH(texts), &finding, error);
    if (status != LEDGER_DONE)
        return status;
    if (!finding.found)
        return LEDGER_NO_ROW;
    if (entry->key.digest == NULL || entry->outcome.data == NULL) {
        error_out_of_memory(error);
        return LEDGER_FAILED;
    }
    return LEDGER_DONE;
}

enum ledger_status sql_ledger_prune(struct connection *connection, struct error *error)
{
    return execute(connection, connection->engine->ledger.sql->prune, NULL, 0, NULL, error);
}
