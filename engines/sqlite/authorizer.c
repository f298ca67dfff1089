/* SQLite reports each thing that a statement would do as it compiles it. Anything not allowed here
 * is denied. */
#include "engines/sqlite/session.h"

static const char *const describing_pragmas[] = {
    "table_info",  "table_xinfo",      "table_list",        "index_list",  "index_info",
    "index_xinfo", "foreign_key_list", "foreign_key_check", "quick_check", /* ALTER TABLE runs it */
};

/* With an argument, these would set something. */
static const char *const reporting_pragmas[] = {
    "data_version", "page_size",      "page_count",   "freelist_count", "schema_version",
    "user_version", "application_id", "foreign_keys", "encoding",       "collation_list",
};

static const char *const pattern_functions[] = { "like", "glob" };
static const char *const denied_functions[] = { "load_extension", "fts3_tokenizer" };
static const char *const denied_tables[] = { LEDGER_TABLE, "sqlite_stmt", "sqlite_dbpage" };

#define IS_AMONG(name, names)                                                                      \
    ((name) != NULL &&                                                                             \
     name_list_has_folded((struct name_list){ (const char **)(names), ARRAY_LENGTH(names) },       \
                          name))

static int deny(struct lite_session *session, enum error_code code, const char *message)
{
    if (!session->was_denied)
        error_set(&session->denial, code, "%s", message);
    session->was_denied = true;
    return SQLITE_DENY;
}

static int deny_statement(struct lite_session *session)
{
    return deny(session, ERROR_STATEMENT_DENIED, "This statement is not allowed on SQLite.");
}

static int deny_change(struct lite_session *session)
{
    return deny(session, ERROR_READ_ONLY, "This statement would change the database.");
}

/* Lists here are runs of NUL-terminated strings. */
static const char *take_string(const char **at)
{
    const char *string = *at;
    *at += strlen(string) + 1;
    return *string ? string : NULL;
}

static void put_string(struct buffer *list, const char *string)
{
    buffer_add_string(list, string);
    buffer_add_char(list, '\0');
}

/* SQLite and its virtual tables work on these behind a statement's back. A statement that names
 * one itself is the guard's to judge, and the engine refuses to let it write there. */
static bool is_internal(const struct lite_session *session, const char *table)
{
    const struct buffer *shadows = &session->shadow_tables;
    for (size_t at = 0; at < shadows->length; at += strlen(shadows->data + at) + 1) {
        if (text_is_folded(text_of(table), shadows->data + at))
            return true;
    }
    return text_starts_with(text_of(table), "sqlite_") ||
           (session->rights == LITE_DDL && text_is(text_of(table), "pragma_quick_check"));
}

static int authorize_access(struct lite_session *session, int action, const char *table,
                            const char *column, const char *inside)
{
    if (IS_AMONG(table, denied_tables))
        return deny(session, ERROR_TABLE_DENIED, "The statement reaches a table that is closed.");
    if (is_internal(session, table))
        return SQLITE_OK;
    if (action != SQLITE_READ && session->rights == LITE_READ)
        return deny_change(session);
    if (column != NULL && *column == '\0')
        column = NULL;
    if (session->accesses != NULL) {
        put_string(session->accesses, table);
        put_string(session->accesses, column);
        put_string(session->accesses, inside);
    }
    const struct access_check *check = &session->check;
    if (check->allows == NULL || check->allows(check->context, table, column, inside))
        return SQLITE_OK;
    return deny(session, ERROR_TABLE_DENIED, "The statement reaches data that is not open to it.");
}

static int authorize_schema_change(struct lite_session *session, const char *first,
                                   const char *second, const char *database)
{
    if (session->rights == LITE_READ)
        return deny_change(session);
    /* What is temporary would outlast the job. */
    if (session->rights != LITE_DDL || text_is(text_of(database), "temp") ||
        IS_AMONG(first, denied_tables) || IS_AMONG(second, denied_tables))
        return deny_statement(session);
    return SQLITE_OK;
}

static int authorize_function(struct lite_session *session, const char *name)
{
    if (IS_AMONG(name, denied_functions))
        return deny_statement(session);
    /* The statement is tried again once they are wrapped. */
    if (!session->has_wrapped_patterns && IS_AMONG(name, pattern_functions) &&
        ++session->pattern_matches > LITE_FEW_PATTERN_MATCHES)
        return deny(session, ERROR_LIMIT_EXCEEDED, "LIKE or GLOB pattern too complex");
    return SQLITE_OK;
}

int lite_authorize(void *context, int action, const char *first, const char *second,
                   const char *database, const char *inside)
{
    struct lite_session *session = context;
    if (session->rights == LITE_OWN)
        return SQLITE_OK;
    switch (action) {
    case SQLITE_SELECT:
    case SQLITE_RECURSIVE:
        return SQLITE_OK;
    case SQLITE_READ:
    case SQLITE_INSERT:
    case SQLITE_UPDATE:
    case SQLITE_DELETE:
        return authorize_access(session, action, first, second, inside);
    case SQLITE_FUNCTION:
        return authorize_function(session, second);
    case SQLITE_PRAGMA:
        if (IS_AMONG(first, describing_pragmas) || (!second && IS_AMONG(first, reporting_pragmas)))
            return SQLITE_OK;
        return deny_statement(session);
    case SQLITE_CREATE_TABLE:
    case SQLITE_CREATE_INDEX:
    case SQLITE_CREATE_VIEW:
    case SQLITE_CREATE_TRIGGER:
    case SQLITE_CREATE_VTABLE:
    case SQLITE_DROP_TABLE:
    case SQLITE_DROP_INDEX:
    case SQLITE_DROP_VIEW:
    case SQLITE_DROP_TRIGGER:
    case SQLITE_DROP_VTABLE:
    case SQLITE_ALTER_TABLE:
    case SQLITE_REINDEX:
    case SQLITE_ANALYZE:
        return authorize_schema_change(session, first, second, database);
    default:
        return deny_statement(session);
    }
}

bool lite_accesses_are_allowed(const struct lite_session *session, const struct buffer *accesses)
{
    const struct access_check *check = &session->check;
    if (check->allows == NULL || accesses->length == 0)
        return !accesses->failed;
    for (const char *at = accesses->data;
         !accesses->failed && at < accesses->data + accesses->length;) {
        const char *table = take_string(&at);
        const char *column = take_string(&at);
        const char *inside = take_string(&at);
        if (table == NULL || !check->allows(check->context, table, column, inside))
            return false;
    }
    return !accesses->failed;
}

static enum sink_demand accept_shadow_table(void *context, const struct value *values, size_t count)
{
    (void)count;
    buffer_add(context, values[0].text);
    buffer_add_char(context, '\0');
    return SINK_WANTS_MORE;
}

bool lite_learn_shadow_tables(struct lite_session *session)
{
    struct buffer found = { 0 };
    struct error ignored;
    struct statement list = { .text = TEXT("SELECT name FROM pragma_table_list"
                                           " WHERE type = 'shadow' ORDER BY 1") };
    struct row_sink sink = { sink_ignore_columns, accept_shadow_table, &found };
    bool is_new = lite_execute_own(session, &list, &sink, &ignored) && !found.failed &&
                  !text_equals(buffer_text(&found), buffer_text(&session->shadow_tables));
    buffer_free(is_new ? &session->shadow_tables : &found);
    if (is_new)
        session->shadow_tables = found;
    return is_new;
}
