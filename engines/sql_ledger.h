/* The ledger's operations for an engine that speaks SQL. */
#ifndef SLUICE_ENGINES_SQL_LEDGER_H
#define SLUICE_ENGINES_SQL_LEDGER_H

#include "engines/engine.h"

/* Every parameter is a string. */
struct ledger_sql {
    const char *insert; /* takes agent, job_id, digest, result */
    const char *settle; /* takes result, agent, job_id */
    const char *find;   /* takes agent, job_id; gives digest, result */
    const char *prune;  /* up to LEDGER_PRUNE_BATCH rows */
    /* Runs one of them in the open transaction, or else in one of its own that it commits.
     * Gives LEDGER_DONE, LEDGER_DUPLICATE, LEDGER_NO_TABLE or LEDGER_FAILED. */
    enum ledger_status (*execute)(struct connection *connection, const struct statement *statement,
                                  const struct row_sink *sink, struct error *error);
};

/* Inserts, then uses the engine's `commit` or `rollback`. */
enum ledger_status sql_ledger_commit_with(struct connection *connection,
                                          const struct ledger_entry *entry, struct error *error);
enum ledger_status sql_ledger_insert(struct connection *connection,
                                     const struct ledger_entry *entry, struct error *error);
enum ledger_status sql_ledger_settle(struct connection *connection,
                                     const struct ledger_entry *entry, struct error *error);
enum ledger_status sql_ledger_find(struct connection *connection, struct arena *arena,
                                   struct ledger_entry *entry, struct error *error);
enum ledger_status sql_ledger_prune(struct connection *connection, struct error *error);

/* For `struct ledger_operations`, beside create_statement, create and commit_with. */
#define SQL_LEDGER_OPERATIONS(ledger_sql)                                                          \
    .sql = (ledger_sql), .insert = sql_ledger_insert, .settle = sql_ledger_settle,                 \
    .find = sql_ledger_find, .prune = sql_ledger_prune

#endif
