/* Streams a result to a sink, as a rule one row at a time. */
#include <stdlib.h>

#include "engines/postgres/session.h"

/* Past the cap, this much is cheaper to read and drop than a cancel request is to make. */
#define SURPLUS_WORTH_READING_BYTES (INT64_C(256) << 10)
#define ROW_OVERHEAD_BYTES 64
#define BLOATING_ROW_BYTES (INT64_C(1) << 20)
#define WHOLE_RESULT_BYTES (INT64_C(1) << 20)
#define WHOLE_RESULT_NS (250 * NS_PER_MS)
#define USUAL_COLUMNS 32

struct receiver {
    struct pg_session *session;
    struct pg_rows *rows;
    bool has_columns;
    bool takes_rows;
    bool uses_scratch;
    int64_t surplus_bytes;
    size_t column_count;
    struct pg_type *types;
    struct column *columns;
    struct value *values;
    void *allocated; /* holds those three for an unusually wide result */
};

static bool make_room(struct receiver *receiver, size_t count)
{
    if (count <= USUAL_COLUMNS)
        return true;
    receiver->allocated =
        calloc(count, sizeof(struct pg_type) + sizeof(struct column) + sizeof(struct value));
    if (receiver->allocated == NULL)
        return false;
    receiver->types = receiver->allocated;
    receiver->columns = (struct column *)(receiver->types + count);
    receiver->values = (struct value *)(receiver->columns + count);
    return true;
}

static void stop_taking_rows(struct receiver *receiver)
{
    receiver->takes_rows = false;
    bool is_wanted = receiver->rows->is_full && receiver->rows->surplus == PG_SURPLUS_COUNTED;
    if (!is_wanted)
        connection_abandon_result(&receiver->session->base, false);
}

static void take_columns(struct receiver *receiver, const PGresult *result)
{
    size_t count = (size_t)PQnfields(result);
    receiver->has_columns = true;
    receiver->column_count = count;
    if (!make_room(receiver, count)) {
        receiver->rows->is_too_large = true;
        stop_taking_rows(receiver);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const struct pg_type *type = pg_find_type(receiver->session, PQftype(result, (int)i));
        if (type == NULL)
            continue;
        receiver->types[i] = *type;
        receiver->columns[i] = (struct column){ text_of(PQfname(result, (int)i)), type->name };
        receiver->uses_scratch |=
            type->element != NULL || type->form == FORM_MONEY || type->form == FORM_INTERVAL;
    }
    if (receiver->session->missing_type_count > 0)
        stop_taking_rows(receiver);
    else
        receiver->rows->sink->accept_columns(receiver->rows->sink->context, receiver->columns,
                                             count);
}

/* Returns the row's size. */
static int64_t decode_row(struct receiver *receiver, const PGresult *result, int row)
{
    int64_t bytes = 0;
    for (int i = 0; i < (int)receiver->column_count; i++) {
        int length = PQgetlength(result, row, i);
        bytes += length;
        if (length == 0 && PQgetisnull(result, row, i))
            receiver->values[i].kind = VALUE_NULL;
        else
            pg_decode(receiver->session->scratch, &receiver->types[i], PQgetvalue(result, row, i),
                      (size_t)length, &receiver->values[i]);
    }
    return bytes;
}

static void take_row(struct receiver *receiver, const PGresult *result, int row)
{
    struct pg_rows *rows = receiver->rows;
    struct arena *scratch = receiver->session->scratch;
    int64_t bytes = decode_row(receiver, result, row);
    rows->bytes += bytes;
    if (bytes > rows->max_row_bytes || (receiver->uses_scratch && arena_is_exhausted(scratch)))
        rows->is_too_large = true;
    else
        rows->is_full = rows->sink->accept_row(rows->sink->context, receiver->values,
                                               receiver->column_count) == SINK_IS_FULL;
    if (receiver->uses_scratch)
        arena_reset(scratch);
    if (rows->is_full || rows->is_too_large)
        stop_taking_rows(receiver);
}

static void drop_row(struct receiver *receiver, const PGresult *result, int row)
{
    struct pg_rows *rows = receiver->rows;
    int64_t bytes = ROW_OVERHEAD_BYTES;
    for (int i = 0; i < (int)receiver->column_count; i++)
        bytes += PQgetlength(result, row, i);
    rows->bytes += bytes;
    receiver->surplus_bytes += bytes;
    if (rows->surplus == PG_SURPLUS_COUNTED || rows->overflowed ||
        receiver->surplus_bytes <= SURPLUS_WORTH_READING_BYTES)
        return;
    rows->overflowed = true;
    connection_abandon_result(&receiver->session->base, true);
}

static void take_result(struct receiver *receiver, PGresult *result)
{
    struct pg_session *session = receiver->session;
    ExecStatusType status = PQresultStatus(result);
    if (!receiver->has_columns && status != PGRES_COMMAND_OK)
        take_columns(receiver, result);
    if (status == PGRES_SINGLE_TUPLE)
        session->is_bloated |= PQresultMemorySize(result) > BLOATING_ROW_BYTES;
    else
        receiver->rows->reported = strtoll(PQcmdTuples(result), NULL, 10);
    /* Only this thread writes it, so it needs no locked instruction. */
    uint64_t seen = atomic_load_explicit(&session->base.rows_seen, memory_order_relaxed);
    atomic_store_explicit(&session->base.rows_seen, seen + 1, memory_order_relaxed);

    int count = PQntuples(result);
    receiver->rows->count += count;
    for (int row = 0; row < count; row++) {
        if (receiver->takes_rows)
            take_row(receiver, result, row);
        else
            drop_row(receiver, result, row);
    }
}

static void receive_whole(struct receiver *receiver, struct error *error)
{
    struct pg_session *session = receiver->session;
    session->give_up_ns = clock_now_ns() + WHOLE_RESULT_NS;
    session->give_up_at_bytes = connection_bytes_received(&session->base) + WHOLE_RESULT_BYTES;
    PGresult *result = pg_take_result(session, error);
    session->give_up_ns = session->give_up_at_bytes = 0;
    if (result != NULL)
        take_result(receiver, result);
    else if (session->base.is_broken)
        connection_abandon_result(&session->base, true);
    PQclear(result);
}

static void receive_singly(struct receiver *receiver, struct error *error)
{
    struct pg_session *session = receiver->session;
    if (!session->has_failed && !session->base.is_broken && !PQsetSingleRowMode(session->conn))
        session->base.is_broken = true;
    for (PGresult *result; (result = pg_next_result(session, error)) != NULL; PQclear(result))
        take_result(receiver, result);
}

bool pg_receive_rows(struct pg_session *session, struct pg_rows *rows, struct error *error)
{
    struct pg_type types[USUAL_COLUMNS];
    struct column columns[USUAL_COLUMNS];
    struct value values[USUAL_COLUMNS];
    struct receiver receiver = { .session = session,
                                 .rows = rows,
                                 .takes_rows = true,
                                 .types = types,
                                 .columns = columns,
                                 .values = values };
    (rows->is_taken_whole ? receive_whole : receive_singly)(&receiver, error);
    free(receiver.allocated);
    return !session->has_failed;
}

bool pg_receive_own_rows(struct pg_session *session, struct row_sink sink, struct error *error)
{
    struct pg_rows rows = { &sink, PG_SURPLUS_COUNTED, INT64_MAX };
    return pg_receive_rows(session, &rows, error);
}
