/* Remembers the statements that have parameters or come again: their parameters' types and, on a
 * direct connection, a prepared statement. */
#include <stdio.h>
#include <stdlib.h>

#include "engines/postgres/session.h"

/* The server replans after a schema change, but keeps the parameters' old types. Most such changes
 * make the statement fail, and it is then described again. The lifetime covers the rest. */
#define PLAN_LIFETIME_NS (10 * NS_PER_SECOND)
#define MAX_REMEMBERED_BYTES 16384
#define MAX_PARAMETERS 65535

struct pg_sighting *pg_sighting_of(struct pg_session *session, uint64_t hash)
{
    return &session->sightings[hash % PG_SIGHTING_SLOTS];
}

/* The server reads 'now' and 'today' when it parses, so a prepared statement would freeze them. */
static bool may_name_a_moment(const char *sql)
{
    for (const char *at = sql; (at = strcasestr(at, "now")) != NULL; at++) {
        if (at[strlen("now")] != '(')
            return true;
    }
    return strcasestr(sql, "today") || strcasestr(sql, "tomorrow") || strcasestr(sql, "yesterday");
}

static bool is_plan_of(const struct pg_plan *plan, const struct statement *statement)
{
    if (plan->parameter_count != statement->parameter_count ||
        !text_equals(plan->text, statement->text))
        return false;
    for (size_t i = 0; i < plan->parameter_count; i++) {
        if (plan->natural_types[i] != pg_natural_type(&statement->parameters[i]))
            return false;
    }
    return true;
}

static void clear_plan(struct pg_plan *plan)
{
    free(plan->natural_types);
    *plan = (struct pg_plan){ .name_is_taken = plan->name_is_taken };
}

static struct pg_plan *add_plan(struct pg_session *session, const struct statement *statement,
                                uint64_t hash)
{
    size_t slot = 0;
    for (size_t i = 1; i < PG_PLAN_SLOTS; i++) {
        if (session->plans[i].last_used < session->plans[slot].last_used)
            slot = i;
    }
    struct pg_plan *plan = &session->plans[slot];
    clear_plan(plan);
    size_t count = statement->parameter_count;
    Oid *lists = calloc(1, 3 * count * sizeof(Oid) + statement->text.length + 1);
    if (lists == NULL)
        return NULL;
    plan->parameter_count = count;
    plan->natural_types = lists;
    plan->declared_types = lists + count;
    plan->types = lists + 2 * count;
    plan->text.data = memcpy(lists + 3 * count, statement->text.data, statement->text.length);
    plan->text.length = statement->text.length;
    for (size_t i = 0; i < count; i++)
        plan->natural_types[i] = pg_natural_type(&statement->parameters[i]);
    plan->may_be_named = session->is_direct && !may_name_a_moment(plan->text.data);
    snprintf(plan->name, sizeof(plan->name), "s%u", (unsigned)slot);
    session->plan_hashes[slot] = hash;
    return plan;
}

bool pg_find_plan(struct pg_session *session, const struct statement *statement, uint64_t hash,
                  struct pg_plan **found, struct error *error)
{
    struct pg_plan *plan = NULL;
    for (size_t i = 0; i < PG_PLAN_SLOTS && plan == NULL; i++) {
        if (session->plan_hashes[i] == hash && is_plan_of(&session->plans[i], statement))
            plan = &session->plans[i];
    }
    struct pg_sighting *sighting = pg_sighting_of(session, hash);
    bool comes_again = sighting->hash == hash;
    if (!comes_again)
        *sighting = (struct pg_sighting){ .hash = hash };
    if (statement->parameter_count > MAX_PARAMETERS)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "PostgreSQL takes at most %d parameters.",
                         MAX_PARAMETERS);
    if (plan == NULL && (statement->parameter_count > 0 || (comes_again && session->is_direct))) {
        plan = add_plan(session, statement, hash);
        if (plan == NULL)
            return error_out_of_memory(error);
    }
    if (plan != NULL) {
        plan->uses++;
        plan->last_used = ++session->plan_clock;
        if (clock_now_ns() >= plan->expires_ns)
            plan->is_described = false;
    }
    *found = plan;
    return true;
}

/* Fills plan->types, given plan->declared_types. */
static bool ask_for_types(struct pg_session *session, struct pg_plan *plan, struct error *error)
{
    size_t preamble = pg_queue_begin(session, PG_BEGIN_READ);
    pg_queued(session, PQsendPrepare(session->conn, "", plan->text.data, (int)plan->parameter_count,
                                     plan->declared_types));
    pg_queued(session, PQsendDescribePrepared(session->conn, ""));
    pg_queue_command(session, PG_ROLLBACK);
    pg_send(session);
    pg_skip_results(session, preamble + 1, error);
    PGresult *description = pg_take_result(session, error);
    bool succeeded = pg_finish(session, error);
    if (succeeded && (size_t)PQnparams(description) != plan->parameter_count)
        succeeded = error_set(error, ERROR_BAD_ARGS, "The statement takes %d parameters, not %zu.",
                              PQnparams(description), plan->parameter_count);
    for (size_t i = 0; succeeded && i < plan->parameter_count; i++) {
        plan->types[i] = PQparamtype(description, (int)i);
        pg_find_type(session, plan->types[i]);
    }
    for (int i = 0; succeeded && i < PQnfields(description); i++)
        pg_find_type(session, PQftype(description, i));
    PQclear(description);
    return succeeded;
}

/* Where the server could not tell a parameter's type, or fell back on text, the value tells: the
 * statement then means what it would with a literal, as in `$1 + $2` or `doc -> $1`. */
static bool declare_natural_types(struct pg_plan *plan, const struct error *failure)
{
    bool is_undetermined = failure != NULL && strcmp(failure->db_code, "42P18") == 0;
    bool any = false;
    if (failure != NULL && !is_undetermined && strcmp(failure->db_code, "42725") != 0 &&
        strcmp(failure->db_code, "42883") != 0 && strcmp(failure->db_code, "42804") != 0)
        return false;
    for (size_t i = 0; i < plan->parameter_count; i++) {
        if (failure != NULL || plan->types[i] == OID_TEXT)
            plan->declared_types[i] = plan->natural_types[i];
        if (is_undetermined && plan->declared_types[i] == 0)
            plan->declared_types[i] = OID_TEXT;
        any |= plan->declared_types[i] != 0;
    }
    return any;
}

static bool settle_types(struct pg_session *session, struct pg_plan *plan, struct error *error)
{
    size_t list_size = plan->parameter_count * sizeof(Oid);
    memset(plan->declared_types, 0, list_size);
    bool succeeded = ask_for_types(session, plan, error);
    if (!declare_natural_types(plan, succeeded ? NULL : error))
        return succeeded;
    struct error second;
    if (ask_for_types(session, plan, &second))
        return true;
    if (strcmp(second.db_code, "42P18") == 0 && declare_natural_types(plan, &second) &&
        ask_for_types(session, plan, &second))
        return true;
    memset(plan->declared_types, 0, list_size);
    if (second.code == ERROR_QUERY_FAILED && session->base.stop == STOP_NONE)
        return succeeded;
    *error = second;
    return false;
}

bool pg_describe_plan(struct pg_session *session, struct pg_plan *plan, struct error *error)
{
    plan->is_named = false;
    plan->is_described = plan->parameter_count == 0 || settle_types(session, plan, error);
    plan->expires_ns = clock_now_ns() + PLAN_LIFETIME_NS;
    return plan->is_described;
}

bool pg_description_fits(const struct pg_plan *plan, const PGresult *description)
{
    for (size_t i = 0; i < plan->parameter_count; i++) {
        if (PQparamtype(description, (int)i) != plan->types[i])
            return false;
    }
    return true;
}

/* Whether reading the value as this type loses nothing, even if the column has another by now.
 * A date would silently drop the time, and an integer the zeros of "007". */
static bool is_lossless(Oid type, const struct value *value)
{
    switch (type) {
    case OID_TEXT:
    case OID_VARCHAR:
    case OID_UUID:
    case OID_JSONB:
        return true;
    case OID_INT2:
    case OID_INT4:
    case OID_INT8:
    case OID_NUMERIC:
    case OID_BOOL:
        return value->kind != VALUE_STRING;
    default:
        return value->kind == VALUE_NULL;
    }
}

bool pg_plan_can_run_named(const struct pg_plan *plan, const struct statement *statement)
{
    if (!plan->may_be_named || plan->uses < 2)
        return false;
    for (size_t i = 0; i < plan->parameter_count; i++) {
        if (!is_lossless(plan->types[i], &statement->parameters[i].value))
            return false;
    }
    return true;
}

void pg_put_plan_away(struct pg_plan *plan)
{
    if (plan != NULL && plan->text.length > MAX_REMEMBERED_BYTES)
        clear_plan(plan);
}

void pg_free_plans(struct pg_session *session)
{
    for (size_t i = 0; i < PG_PLAN_SLOTS; i++)
        clear_plan(&session->plans[i]);
}
