/* What the guard does once a statement is with the engine: it answers SQLite's authorizer, and
 * takes hidden things out of errors. */
#include <stdio.h>
#include <stdlib.h>

#include "policy/sql/rules.h"

static bool is_column_visible(const struct exposure *exposure, const char *column)
{
    struct sql_name name = name_of(text_of(column));
    for (size_t i = 0; i < exposure->columns.count; i++) {
        if (names_fold_equal(exposure->columns.items[i].name, name))
            return !exposure->columns.items[i].is_masked;
    }
    return !exposure->is_maskable || name_is(name, "rowid");
}

bool guard_allows_access(const struct verdict *verdict, const char *table, const char *column,
                         const char *inside)
{
    const struct sql_facts *facts = verdict->facts;
    const struct exposures *exposures = facts->exposures;
    if (is_secret_table(IN_SQLITE, name_of(text_of(table))))
        return false;
    if (exposures == NULL || !exposures->is_restricted || column == NULL || column[0] == '\0')
        return true;
    /* A view or a trigger reads what its owner wrote, but a CTE may have a view's name. Outside
     * them, a write reads foreign keys and the rows that it hands to triggers. */
    bool is_agents = inside ? name_set_get(&facts->cte_names, name_of(text_of(inside))) != 0
                            : verdict->effect == SQL_READS;
    const struct exposure *exposure =
        exposure_of(exposures, catalog_find_table(exposures->full, TEXT(""), text_of(table)));
    /* A virtual table reads its own shadow tables. */
    if (!is_agents || exposure == NULL || exposure->table->parent_count > 0)
        return true;
    return !exposure->is_hidden && is_column_visible(exposure, column);
}

/* The errors that name keys and constraints, or quote a row's values. */
static bool is_about_constraint(enum engine_kind engine, const char *code)
{
    struct sql_name name = name_of(text_of(code));
    switch (engine) {
    case ENGINE_POSTGRES:
        return name_is_among(name, "23* 42501 428c9 44000 54000");
    case ENGINE_MYSQL:
        return name_is_among(name, "1022 1048 1062 1142 1143 1169 1216 1217 1264 1265 1292 1356 "
                                   "1364 1366 1406 1423 1451 1452 1526 1557 1586 1761 1762 1859 "
                                   "3819 4025");
    case ENGINE_SQLITE:
        return (strtol(code, NULL, 10) & 0xff) == 19;
    default:
        return name_is_among(name, "229 230 515 547 2601 2627 2628");
    }
}

static bool is_hidden_name(const struct exposures *exposures, const char *start, size_t length)
{
    return length > 0 &&
           name_set_get(&exposures->hidden_names, name_of((struct text){ start, length })) != 0;
}

/* As a word, or as all that stands between two quotes. */
static bool names_hidden(const struct exposures *exposures, const char *message)
{
    static const char marks[] = " \t\r\n.,:;()[]<>=!+*/|'\"`";
    for (const char *at = message; *at != '\0'; at++) {
        if (at > message && strchr(marks, at[-1]) == NULL)
            continue;
        if (is_hidden_name(exposures, at, strcspn(at, marks)) ||
            is_hidden_name(exposures, at, strcspn(at, "'\"`]")))
            return true;
    }
    return false;
}

/* A view computes its masked columns too, unless the engine sees that they go unused. */
static bool may_quote_masked_value(const struct sql_facts *facts, enum engine_kind engine,
                                   const char *code)
{
    bool reads_masked_view = false;
    for (const struct sql_source *table = facts->tables; table; table = table->next_table)
        reads_masked_view |= table->exposure != NULL && table->exposure->columns.has_masked &&
                             table->exposure->table->kind == TABLE_VIEW;
    const char *codes = engine == ENGINE_POSTGRES    ? "22003 22007 22008 22023 22p02"
                        : engine == ENGINE_SQLSERVER ? "245 248"
                        : engine == ENGINE_MYSQL     ? "1105 1292 1411 3141"
                                                     : "";
    return reads_masked_view && name_is_among(name_of(text_of(code)), codes);
}

void guard_scrub_error(const struct database_policy *database, const struct visibility *visibility,
                       const struct verdict *verdict, struct error *error)
{
    if (error->code != ERROR_QUERY_FAILED || error->db_code[0] == '\0' ||
        !database_is_restricted(database) || visibility->sql == NULL)
        return;
    error->hint[0] = '\0';
    const char *message = NULL;
    if (is_about_constraint(database->engine, error->db_code) &&
        names_hidden(visibility->sql, error->message))
        message = "The statement breaks a constraint or lacks a privilege.";
    else if (may_quote_masked_value(verdict->facts, database->engine, error->db_code))
        message = "A value could not be converted to the type that the statement needs.";
    if (message == NULL)
        return;
    snprintf(error->message, sizeof(error->message), "%s", message);
    error_blame(error, CAUSE_OTHER, TEXT(""));
    error_hint(error, "The database's own words are withheld by policy; db_code gives the kind.");
}
