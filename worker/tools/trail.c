#include "worker/tools/trail.h"

#include "policy/guard.h"

void call_note_table(struct call *call, const struct catalog *catalog,
                     const struct catalog_table *table)
{
    const char *label = arena_strdup(call->arena, catalog_table_label(call->arena, catalog, table));
    if (label != NULL)
        name_list_add(call->arena, &call->job->trail.tables, label);
}

void call_note_shape(struct call *call, struct text sql)
{
    struct buffer shape = { .arena = call->arena };
    guard_shape(&shape, call->database->engine, sql);
    call->job->trail.statement = buffer_text(&shape);
}
