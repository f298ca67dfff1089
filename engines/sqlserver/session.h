/* One connection to SQL Server. Its transactions are implicit, so that whatever a statement does
 * stays undone unless a COMMIT follows. */
#ifndef SLUICE_ENGINES_SQLSERVER_SESSION_H
#define SLUICE_ENGINES_SQLSERVER_SESSION_H

#include <sys/types.h>

#include "engines/sqlserver/login.h"

struct sqlserver_session {
    struct connection base;
    DBPROCESS *process;
    const struct target *target;
    struct arena *arena; /* of one statement */
    bool in_transaction; /* or it may be */

    int64_t give_up_at_ns; /* for what the watchdog does not watch, else 0 */
    bool is_stoppable;     /* a ROLLBACK is not */
    _Atomic pid_t runner;  /* the thread to wake */
};

static inline struct sqlserver_session *sqlserver_session_of(struct connection *connection)
{
    return (struct sqlserver_session *)connection;
}

void sqlserver_start(void);
void sqlserver_stop(void);
struct connection *sqlserver_session_open(const struct target *target, struct error *error);
void sqlserver_session_close(struct connection *connection);
void sqlserver_session_interrupt(struct connection *connection);

/* Around each statement that may be interrupted. The end cancels whatever is unread, and gives
 * the statement's verdict: `succeeded`, unless the server reported an error. */
void sqlserver_begin_call(struct sqlserver_session *session);
bool sqlserver_end_call(struct sqlserver_session *session, bool succeeded, struct error *error);

/* After a failure of either, the connection is broken. */
bool sqlserver_commit(struct sqlserver_session *session, struct error *error);
bool sqlserver_roll_back(struct sqlserver_session *session, struct error *error);

#endif
