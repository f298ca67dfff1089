#include "engines/mysql/catalog.h"

#include "engines/catalog_rows.h"
#include "engines/mysql/result.h"

enum servers { BOTH, MARIADB, MYSQL_PROPER };

struct catalog_query {
    enum catalog_part part;
    enum servers servers;
    const char *sql;
};

#define TYPE_CLASS                                                                                 \
    "CASE WHEN data_type IN ('tinyint', 'smallint', 'mediumint', 'int', 'bigint', 'year', 'bit')"  \
    "  THEN 'integer'"                                                                             \
    " WHEN data_type IN ('float', 'double') THEN 'float'"                                          \
    " WHEN data_type IN ('datetime', 'timestamp') THEN 'timestamp'"                                \
    " WHEN data_type IN ('decimal', 'date', 'time', 'json') THEN data_type"                        \
    " WHEN data_type LIKE '%binary' OR data_type LIKE '%blob' THEN 'binary'"                       \
    " WHEN data_type LIKE 'geom%' OR data_type LIKE '%point' OR data_type LIKE '%linestring'"      \
    "  OR data_type LIKE '%polygon' OR data_type = 'vector' THEN 'binary'"                         \
    " WHEN character_set_name IS NOT NULL OR data_type IN ('uuid', 'inet4', 'inet6') THEN 'text'"  \
    " END"

#define COLUMNS(default_text)                                                                      \
    "SELECT table_schema, table_name, column_name, column_type, " TYPE_CLASS ","                   \
    " is_nullable = 'YES', extra LIKE '%auto_increment%',"                                         \
    " LENGTH(generation_expression) > 0, extra LIKE '%INVISIBLE%', " default_text ","              \
    " generation_expression, column_comment"                                                       \
    " FROM information_schema.columns WHERE table_schema = ? ORDER BY table_name, "                \
    "ordinal_position"

#define INDEXES(expression)                                                                        \
    "SELECT table_schema, table_name, index_name, non_unique = 0, index_name = 'PRIMARY', NULL,"   \
    " column_name, " expression " FROM information_schema.statistics WHERE table_schema = ?"       \
    " ORDER BY table_name, index_name <> 'PRIMARY', index_name, seq_in_index"

/* Each takes one schema's name. MariaDB opens every table that such a query does not rule out by
 * a constant, and joins these views by nested loops, so they are read one at a time. */
static const struct catalog_query schema_queries[] = {
    { CATALOG_TABLES, BOTH,
      "SELECT table_schema, table_name,"
      " IF(engine IN ('FEDERATED', 'CONNECT', 'SPIDER'), 'foreign', 'table'),"
      " table_comment, NULL, table_rows, engine IS NULL OR engine NOT IN"
      "  (SELECT engine FROM information_schema.engines WHERE transactions = 'YES' AND"
      "   engine <> 'Aria')"
      " FROM information_schema.tables"
      " WHERE table_schema = ? AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')" },
    { CATALOG_TABLES, BOTH,
      "SELECT table_schema, table_name, 'view', NULL, view_definition"
      " FROM information_schema.views WHERE table_schema = ?" },
    { CATALOG_COLUMNS, MARIADB, COLUMNS("NULLIF(column_default, 'NULL')") },
    { CATALOG_COLUMNS, MYSQL_PROPER,
      COLUMNS("IF(column_default IS NULL OR extra LIKE '%DEFAULT_GENERATED%' OR"
              " numeric_precision IS NOT NULL OR data_type LIKE '%binary',"
              " column_default, QUOTE(column_default))") },
    { CATALOG_INDEXES, MARIADB, INDEXES("NULL") },
    { CATALOG_INDEXES, MYSQL_PROPER, INDEXES("expression") },
    { CATALOG_CONSTRAINTS, BOTH,
      "SELECT table_schema, table_name, constraint_name,"
      " CASE WHEN referenced_table_name IS NOT NULL THEN 'foreign'"
      "  WHEN constraint_name = 'PRIMARY' THEN 'primary' ELSE 'unique' END AS kind,"
      " column_name, NULL, referenced_table_schema, referenced_table_name, referenced_column_name"
      " FROM information_schema.key_column_usage WHERE table_schema = ?"
      " ORDER BY table_name, kind <> 'primary', kind DESC, constraint_name, ordinal_position" },
    { CATALOG_CONSTRAINTS, MARIADB,
      "SELECT constraint_schema, table_name, constraint_name, 'check', NULL, check_clause"
      " FROM information_schema.check_constraints WHERE constraint_schema = ?"
      " ORDER BY table_name, constraint_name" },
    { CATALOG_CONSTRAINTS, MYSQL_PROPER,
      "SELECT t.table_schema, t.table_name, t.constraint_name, 'check', NULL, c.check_clause"
      " FROM information_schema.table_constraints t JOIN information_schema.check_constraints c"
      "  USING (constraint_schema, constraint_name)"
      " WHERE t.table_schema = ? AND t.constraint_type = 'CHECK'"
      " ORDER BY t.table_name, t.constraint_name" },
};

/* A stored function is harmless by the declarations that the server's binary log also trusts. */
static const char stored_functions[] =
    "SELECT routine_schema, routine_name, 0, sql_data_access = 'MODIFIES SQL DATA' OR"
    " (sql_data_access = 'CONTAINS SQL' AND is_deterministic = 'NO')"
    " FROM information_schema.routines WHERE routine_type = 'FUNCTION'";

static const char schema_triggers[] =
    "SELECT event_object_table, action_statement FROM information_schema.triggers"
    " WHERE event_object_schema = ? AND action_statement IS NOT NULL";

static const char user_schemas[] =
    "SELECT schema_name FROM information_schema.schemata"
    " WHERE schema_name NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys')";

struct loader {
    struct mysql_session *session;
    struct catalog *catalog;
    struct catalog_filler filler;
    struct name_list schemas;
    struct mysql_trigger *triggers;
    size_t trigger_count;
};

static bool fetch(struct loader *loader, const char *sql, const char *schema, struct row_sink sink,
                  struct error *error)
{
    struct parameter parameter = { value_string(schema), TYPE_TEXT };
    struct statement statement = { .text = text_of(sql),
                                   .parameters = &parameter,
                                   .parameter_count = schema != NULL };
    return mysql_fetch_all(loader->session, &statement, &sink, error);
}

static bool is_wanted_schema(const struct loader *loader, const char *name)
{
    const struct target *target = loader->session->target;
    const char *current = loader->catalog->default_schema;
    return current[0] == '\0' || strcmp(name, current) == 0 ||
           name_list_has_folded(target->other_schemas, name);
}

static enum sink_demand accept_schema(void *context, const struct value *values, size_t count)
{
    struct loader *loader = context;
    struct arena *arena = loader->catalog->arena;
    const char *name = count == 1 ? arena_copy(arena, values[0].text) : NULL;
    if (name && is_wanted_schema(loader, name))
        name_list_add(arena, &loader->schemas, name);
    return SINK_WANTS_MORE;
}

/* The server's spelling of the name, which may differ from the login's in letter case. */
static enum sink_demand accept_database(void *context, const struct value *values, size_t count)
{
    struct catalog *catalog = context;
    const char *name = count == 1 && values[0].kind != VALUE_NULL
                           ? arena_copy(catalog->arena, values[0].text)
                           : NULL;
    catalog->database = catalog->default_schema = name ? name : "";
    return SINK_WANTS_MORE;
}

/* Unlike information_schema, SHOW GRANTS includes the active roles. */
static enum sink_demand accept_grant(void *context, const struct value *values, size_t count)
{
    static const char *const powers[] = { "ALL PRIVILEGES", "SUPER", "FILE", "CREATE USER",
                                          "SYSTEM_VARIABLES_ADMIN" };
    struct catalog *catalog = context;
    struct text grant = count == 1 ? values[0].text : TEXT("");
    const char *scope = memmem(grant.data, grant.length, " ON *.* TO ", strlen(" ON *.* TO "));
    for (size_t i = 0; scope && i < ARRAY_LENGTH(powers); i++) {
        if (memmem(grant.data, (size_t)(scope - grant.data), powers[i], strlen(powers[i])))
            catalog->is_superuser = true;
    }
    return SINK_WANTS_MORE;
}

static enum sink_demand accept_trigger(void *context, const struct value *values, size_t count)
{
    struct loader *loader = context;
    struct arena *arena = loader->catalog->arena;
    const char *table = count == 2 ? arena_copy(arena, values[0].text) : NULL;
    const char *body = table ? arena_copy(arena, values[1].text) : NULL;
    struct mysql_trigger *trigger =
        body ? ARENA_PUSH(arena, loader->triggers, loader->trigger_count) : NULL;
    if (trigger != NULL)
        *trigger = (struct mysql_trigger){ table, body };
    return SINK_WANTS_MORE;
}

static bool load_schema(struct loader *loader, const char *schema, struct error *error)
{
    enum servers others = loader->session->is_mariadb ? MYSQL_PROPER : MARIADB;
    for (size_t i = 0; i < ARRAY_LENGTH(schema_queries); i++) {
        const struct catalog_query *query = &schema_queries[i];
        if (query->servers != others &&
            !fetch(loader, query->sql, schema, catalog_filler_sink(&loader->filler, query->part),
                   error))
            return false;
    }
    return fetch(loader, schema_triggers, schema,
                 (struct row_sink){ .accept_row = accept_trigger, .context = loader }, error);
}

static void describe_server(const struct mysql_session *session, struct catalog *catalog)
{
    const char *version = mysql_get_server_info(session->mysql);
    catalog->server =
        arena_printf(catalog->arena, "%s %.*s", session->is_mariadb ? "MariaDB" : "MySQL",
                     (int)strcspn(version, "-"), version);
    catalog->table_names_ignore_case = session->table_names_ignore_case;
}

static bool has_float_column(const struct catalog *catalog)
{
    for (size_t t = 0; t < catalog->table_count; t++) {
        for (size_t c = 0; c < catalog->tables[t].column_count; c++) {
            if (text_starts_with(text_of(catalog->tables[t].columns[c].type), "float"))
                return true;
        }
    }
    return false;
}

static bool load(struct loader *loader, struct error *error)
{
    struct catalog *catalog = loader->catalog;
    if (!fetch(loader, "SELECT DATABASE()", NULL,
               (struct row_sink){ .accept_row = accept_database, .context = catalog }, error) ||
        !fetch(loader, "SHOW GRANTS", NULL,
               (struct row_sink){ .accept_row = accept_grant, .context = catalog }, error) ||
        !fetch(loader, user_schemas, NULL,
               (struct row_sink){ .accept_row = accept_schema, .context = loader }, error))
        return false;
    for (size_t i = 0; i < loader->schemas.count; i++) {
        if (!load_schema(loader, loader->schemas.items[i], error))
            return false;
    }
    return fetch(loader, stored_functions, NULL,
                 catalog_filler_sink(&loader->filler, CATALOG_FUNCTIONS), error);
}

bool mysql_load_catalog(struct connection *connection, struct catalog *catalog, struct error *error)
{
    struct mysql_session *session = mysql_session_of(connection);
    struct loader loader = { session, catalog, { .catalog = catalog } };
    mysql_session_send_bounds(session, OWN_STATEMENT_BOUNDS);
    bool loaded = load(&loader, error);
    mysql_session_tidy(session);
    if (!loaded)
        return false;

    describe_server(session, catalog);
    mysql_complete_catalog(catalog, session->is_mariadb, loader.triggers, loader.trigger_count);
    if (has_float_column(catalog))
        *mysql_session_expects_floats(session) = true;
    return true;
}
