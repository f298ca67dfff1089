/* One connection to MySQL or MariaDB. Its session is read-only from login on, and a write opens a
 * READ WRITE transaction of its own. */
#ifndef SLUICE_ENGINES_MYSQL_SESSION_H
#define SLUICE_ENGINES_MYSQL_SESSION_H

#include "engines/engine.h"
#include "engines/mysql/login.h"
#include "engines/mysql/prepared.h"

#define NO_ROW_LIMIT INT64_C(0)

/* What the server itself enforces on a statement. */
struct mysql_bounds {
    int64_t timeout_ms;
    int64_t row_limit;
};

struct mysql_session {
    struct connection base;
    MYSQL *mysql;

    /* Fixed at login, so `interrupt` may read them. */
    const struct target *target;
    const struct endpoint_host *host;
    struct resolved_address address;
    unsigned long thread_id;
    uint64_t server_identity;
    bool is_mariadb;
    bool table_names_ignore_case;

    struct buffer settings; /* the SET that pins the session */
    struct mysql_bounds bounds;
    unsigned unread_replies;
    bool in_transaction;
    bool may_hold_state; /* a variable, lock or setting that the next job must not meet */
    struct arena *statement_arena;
    struct arena *row_arena;
    struct prepared_cache prepared;
};

static inline struct mysql_session *mysql_session_of(struct connection *connection)
{
    return (struct mysql_session *)connection;
}

/* For the ledger and the catalog, which a job's short time limit must not stop. The pool has a
 * limit of its own on those. */
#define OWN_STATEMENT_BOUNDS ((struct mysql_bounds){ .timeout_ms = 0, .row_limit = NO_ROW_LIMIT })

struct connection *mysql_session_open(const struct target *target, struct error *error);
void mysql_session_close(struct connection *connection);
/* Ends the session at the server, through a second connection. */
void mysql_session_kill(struct connection *connection);

/* Back to the state after login. A failure breaks the connection. */
bool mysql_session_reset(struct mysql_session *session, struct error *error);
/* After a job's last statement: wipes what it left, here and at the server. */
void mysql_session_tidy(struct mysql_session *session);

/* These send a command that returns no rows, to share a round trip with the next statement.
 * mysql_session_catch_up reads their replies, and a failure among them breaks the connection. */
void mysql_session_send(struct mysql_session *session, struct text command);
void mysql_session_send_bounds(struct mysql_session *session, struct mysql_bounds bounds);
bool mysql_session_catch_up(struct mysql_session *session, struct error *error);

/* Sends a text statement, and reads up to its first row. */
bool mysql_session_query(struct mysql_session *session, struct text sql, struct error *error);

/* Set once the catalog has shown this database to have FLOAT columns. Only speed depends on it. */
atomic_bool *mysql_session_expects_floats(const struct mysql_session *session);

/* Turns the driver's last failure into *error. `sql` is the statement, for a position in it.
 * `prepared` is NULL for the text protocol. Returns false. */
bool mysql_session_fail(struct mysql_session *session, MYSQL_STMT *prepared, struct text sql,
                        struct error *error);
/* The server's code in such an error, or 0. */
unsigned mysql_code_of(const struct error *error);

#endif
