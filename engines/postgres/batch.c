/* The connection stays in libpq's pipeline mode. A batch has one Sync, so it is one send and one
 * round trip. When a command fails the server skips the rest, ROLLBACK included, and only then is
 * a second trip needed. */
#include <poll.h>

#include "engines/postgres/session.h"

#define POLL_MS 5

static void fail_as_lost(struct pg_session *session, struct error *error)
{
    if (!session->has_failed || error->cause != CAUSE_CONNECTION_LOST)
        pg_explain_loss(session, error);
    session->has_failed = true;
    session->base.is_broken = true;
}

void pg_queued(struct pg_session *session, int libpq_status)
{
    session->unread_commands++;
    if (libpq_status != 1)
        session->base.is_broken = true;
}

void pg_queue_sql(struct pg_session *session, const char *sql, int count, const char *const *values)
{
    pg_queued(session, PQsendQueryParams(session->conn, sql, count, NULL, values, NULL, NULL, 0));
}

void pg_send(struct pg_session *session)
{
    session->has_failed = false;
    if (!session->base.is_broken && PQpipelineSync(session->conn) != 1)
        session->base.is_broken = true;
}

static bool is_past_patience(const struct pg_session *session)
{
    return clock_now_ns() > session->give_up_ns ||
           (session->give_up_at_bytes != 0 &&
            connection_bytes_received(&session->base) > session->give_up_at_bytes);
}

static PGresult *await_result(struct pg_session *session)
{
    while (session->give_up_ns != 0 && PQisBusy(session->conn)) {
        /* Short waits, since TLS may hold bytes that poll cannot see. */
        poll(&(struct pollfd){ PQsocket(session->conn), POLLIN, 0 }, 1, POLL_MS);
        if (!PQconsumeInput(session->conn) || is_past_patience(session)) {
            session->base.is_broken = true;
            return NULL;
        }
    }
    return PQgetResult(session->conn);
}

PGresult *pg_next_result(struct pg_session *session, struct error *error)
{
    while (!session->base.is_broken) {
        PGresult *result = await_result(session);
        if (result == NULL)
            break;
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_SINGLE_TUPLE || status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK)
            return result;
        if (status == PGRES_FATAL_ERROR && !session->has_failed)
            pg_explain_result(session, result, error);
        else if (status != PGRES_PIPELINE_ABORTED || !session->has_failed)
            fail_as_lost(session, error);
        session->has_failed = true;
        PQclear(result);
    }
    if (session->base.is_broken || PQstatus(session->conn) != CONNECTION_OK)
        fail_as_lost(session, error);
    session->unread_commands--;
    return NULL;
}

PGresult *pg_take_result(struct pg_session *session, struct error *error)
{
    PGresult *last = NULL;
    for (PGresult *result; (result = pg_next_result(session, error)) != NULL; last = result)
        PQclear(last);
    return last;
}

bool pg_skip_results(struct pg_session *session, size_t count, struct error *error)
{
    for (; count > 0; count--)
        PQclear(pg_take_result(session, error));
    return !session->has_failed;
}

static bool read_to_sync(struct pg_session *session, struct error *error)
{
    pg_skip_results(session, session->unread_commands, error);
    PGresult *sync = session->base.is_broken ? NULL : await_result(session);
    if (PQresultStatus(sync) != PGRES_PIPELINE_SYNC)
        fail_as_lost(session, error);
    PQclear(sync);
    return !session->has_failed;
}

void pg_roll_back(struct pg_session *session)
{
    if (session->base.is_broken || PQtransactionStatus(session->conn) == PQTRANS_IDLE)
        return;
    struct error ignored;
    pg_queue_command(session, PG_ROLLBACK);
    pg_queue_command(session, PG_UNLOCK);
    pg_send(session);
    if (!read_to_sync(session, &ignored))
        session->base.is_broken = true;
}

bool pg_finish(struct pg_session *session, struct error *error)
{
    if (read_to_sync(session, error))
        return true;
    pg_roll_back(session);
    return false;
}
