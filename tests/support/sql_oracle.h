/* The engines' own parsers as a second opinion on the guard's reader. */
#ifndef SLUICE_TESTS_SQL_ORACLE_H
#define SLUICE_TESTS_SQL_ORACLE_H

#include "policy/sql/facts.h"

struct agreement {
    bool is_valid;   /* to the engine's parser */
    bool is_read;    /* the reader took it for one statement, and understood it */
    bool is_mistake; /* the reader called it a syntax error */
    /* Where both read it: what the engine found and the reader missed. Empty if they agree. */
    char missed[160];
};

/* libpg_query: statements, tables, writes, functions, types and columns. */
struct agreement ask_postgres_parser(struct text sql);
/* SQLite's authorizer, on the shop: tables, writes and functions, and that the statement, as the
 * guard rewrote it, reads nothing hidden. */
struct agreement ask_sqlite_authorizer(struct text sql);

/* Aborts if the reader missed something. */
void require_agreement(struct agreement agreement, struct text sql);

/* For the two: parses without applying any rule. NULL unless the reader understood it. */
struct sql_facts *read_facts(struct arena *arena, enum engine_kind engine, struct text sql,
                             struct agreement *agreement);
bool has_table(const struct sql_facts *facts, const char *name);
bool has_use(const struct sql_facts *facts, const char *name);
void note_missed(struct agreement *agreement, const char *kind, const char *name);

#endif
