/* The server's types by number: a result tells no more than that. */
#include <stdlib.h>

#include "engines/postgres/session.h"

/* Row types are as many as tables, so each is loaded only when a statement shows it. Arrays are
 * told by their input function, since int2vector and name have elements too. */
static const char types_sql[] =
    "SELECT t.oid, t.typname, t.typbasetype, t.typdelim,"
    " CASE WHEN t.typinput = 'pg_catalog.array_in'::pg_catalog.regproc THEN t.typelem ELSE 0 END"
    " FROM pg_catalog.pg_type t LEFT JOIN pg_catalog.pg_type e ON e.oid = t.typelem"
    " WHERE t.typrelid = 0 AND COALESCE(e.typrelid, 0) = 0 OR t.oid = ANY ($1)";

enum { TYPE_OID, TYPE_NAME, TYPE_BASE, TYPE_DELIMITER, TYPE_ELEMENT };

struct known_type {
    struct pg_type type;
    Oid oid;
    Oid base_oid;
    Oid element_oid;
    struct known_type *next_new;
};

static const struct pg_type plain_text = { .form = FORM_TEXT };

static struct known_type *look_up(const struct pg_session *session, Oid oid)
{
    return map_get(&session->types, (struct text){ (const char *)&oid, sizeof(oid) });
}

const struct pg_type *pg_find_type(struct pg_session *session, Oid oid)
{
    const struct known_type *known = look_up(session, oid);
    if (known != NULL)
        return &known->type;
    for (size_t i = 0; i < session->missing_type_count; i++) {
        if (session->missing_types[i] == oid)
            return NULL;
    }
    if (session->missing_type_count < PG_MISSING_TYPE_SLOTS)
        session->missing_types[session->missing_type_count++] = oid;
    return NULL;
}

static struct known_type *add_type(struct pg_session *session, Oid oid, const char *name)
{
    struct known_type *known =
        look_up(session, oid) ? NULL : ARENA_NEW(session->arena, struct known_type);
    if (known == NULL)
        return NULL;
    known->oid = oid;
    known->type = (struct pg_type){ .name = text_of(arena_strdup(session->arena, name)),
                                    .form = pg_form_of(oid),
                                    .money_scale = session->money_scale };
    map_put(session->arena, &session->types,
            (struct text){ (const char *)&known->oid, sizeof(oid) }, known);
    return known;
}

static Oid oid_at(const PGresult *result, int row, int column)
{
    return (Oid)strtoul(PQgetvalue(result, row, column), NULL, 10);
}

static void take_shape(const struct pg_session *session, struct known_type *known)
{
    const struct known_type *base = known;
    for (const struct known_type *next; (next = look_up(session, base->base_oid)) != NULL;)
        base = next;
    known->type.form = base->type.form;
    if (base->element_oid != 0) {
        const struct known_type *element = look_up(session, base->element_oid);
        known->type.element = element ? &element->type : &plain_text;
    }
}

static void add_types(struct pg_session *session, const PGresult *result)
{
    struct known_type *added = NULL;
    for (int row = 0; row < PQntuples(result); row++) {
        struct known_type *known =
            add_type(session, oid_at(result, row, TYPE_OID), PQgetvalue(result, row, TYPE_NAME));
        if (known == NULL)
            continue;
        known->base_oid = oid_at(result, row, TYPE_BASE);
        known->element_oid = oid_at(result, row, TYPE_ELEMENT);
        known->type.delimiter = PQgetvalue(result, row, TYPE_DELIMITER)[0];
        known->next_new = added;
        added = known;
    }
    for (; added != NULL; added = added->next_new)
        take_shape(session, added);
}

bool pg_load_types(struct pg_session *session, struct error *error)
{
    size_t missing_count = session->missing_type_count;
    session->missing_type_count = 0;
    struct buffer list = { .arena = session->scratch };
    buffer_add_string(&list, "{0");
    for (size_t i = 0; i < missing_count; i++)
        buffer_printf(&list, ",%u", session->missing_types[i]);
    buffer_add_char(&list, '}');
    const char *missing = buffer_text(&list).data;

    pg_queue_sql(session, types_sql, 1, &missing);
    pg_send(session);
    PGresult *result = pg_take_result(session, error);
    bool succeeded = pg_finish(session, error);
    if (succeeded) {
        add_types(session, result);
        /* Dropped meanwhile. */
        for (size_t i = 0; i < missing_count; i++)
            add_type(session, session->missing_types[i], "unknown");
    }
    PQclear(result);
    arena_reset(session->scratch);
    if (!arena_is_exhausted(session->arena))
        return succeeded;
    session->base.is_broken = true;
    return error_out_of_memory(error);
}
