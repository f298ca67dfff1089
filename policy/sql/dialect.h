/* How the four SQL dialects differ, as far as the reader cares. */
#ifndef SLUICE_POLICY_SQL_DIALECT_H
#define SLUICE_POLICY_SQL_DIALECT_H

#include "base/endpoint.h"

/* Sets of dialects, for the rows of tables. */
enum dialect_set {
    IN_POSTGRES = 1,
    IN_MYSQL = 2,
    IN_SQLITE = 4,
    IN_TSQL = 8,
    IN_ALL = 15,
};

struct dialect {
    unsigned bit;
    const char *name;

    /* Spelling. */
    const char *name_quotes; /* the characters that open a quoted name; the first is ours */
    bool folds_to_lower;     /* unquoted names do, and names then match exactly */
    bool nests_comments;
    bool escapes_with_backslash;
    bool strings_may_be_names;
    bool strings_may_be_aliases;
    const char *placeholder; /* a format for a one-based position */

    /* Scopes. */
    bool ctes_see_themselves; /* without RECURSIVE */
    bool has_whole_rows;      /* a table's name is a value, and `row.f` calls f(row) */
    bool case_depends_on_server;
    unsigned alias_clauses; /* the sql_clause bits in which an expression may name an output */

    /* The codes that the engine itself gives for these mistakes. */
    const char *syntax_code;
    const char *unknown_table_code;
    const char *unknown_column_code;
    const char *unknown_function_code;
};

enum sql_clause {
    CLAUSE_OTHER = 0,
    CLAUSE_OUTPUTS = 1,
    CLAUSE_FILTER = 2, /* WHERE and ON */
    CLAUSE_GROUP = 4,
    CLAUSE_HAVING = 8,
    CLAUSE_ORDER = 16,
};

/* NULL for an engine that has no SQL. */
const struct dialect *dialect_of(enum engine_kind engine);

#endif
