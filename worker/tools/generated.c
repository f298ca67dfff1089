/* Runs a generated tool: finds its table, reads its arguments, and hands them to the engine's side.
 */
#include "worker/tools/mongodb.h"
#include "worker/tools/selection.h"

bool table_takes_action(const struct catalog_table *table, enum action action)
{
    return !generated_tools[action].may_write ||
           (table->kind != TABLE_VIEW && table->kind != TABLE_MATERIALIZED_VIEW);
}

bool table_takes_any_field(const struct catalog_table *table)
{
    return table->kind == TABLE_COLLECTION && table->column_count <= 1;
}

struct name_list table_primary_key(const struct catalog_table *table)
{
    for (size_t i = 0; i < table->constraint_count; i++) {
        if (table->constraints[i].kind == CONSTRAINT_PRIMARY)
            return table->constraints[i].columns;
    }
    for (size_t i = 0; i < table->index_count; i++) {
        if (table->indexes[i].primary)
            return table->indexes[i].columns;
    }
    return (struct name_list){ 0 };
}

static bool refuse_table(struct call *call, const struct catalog *catalog,
                         const struct generated_name *name, struct error *error)
{
    struct nearest nearest = { .wanted = name->stem };
    for (size_t i = 0; i < catalog->table_count; i++) {
        const struct catalog_table *table = &catalog->tables[i];
        if (generated_has_room(call->database, catalog, table) &&
            table_takes_action(table, name->action))
            nearest_offer(&nearest,
                          generated_stem(call->arena, call->database, catalog, table).data);
    }
    const char *suggestion = nearest.best
                                 ? arena_printf(call->arena, "%s_%s_%s", call->database->key,
                                                nearest.best, action_names[name->action])
                                 : NULL;
    tool_refuse_unknown(call->job->tool, suggestion, error);
    return error_blame(error, CAUSE_UNKNOWN_TABLE, name->stem);
}

static bool read_selection(struct call *call, const struct visibility *visibility, void *context,
                           struct error *error)
{
    const struct catalog *catalog = visibility->visible;
    struct generated_name name = { 0 };
    generated_name_split(call->job->tool, &name);
    const struct catalog_table *table =
        generated_find_table(call->arena, call->database, catalog, name.stem);
    if (table == NULL)
        return refuse_table(call, catalog, &name, error);
    if (!generated_has_room(call->database, catalog, table)) {
        tool_refuse_unknown(call->job->tool, NULL, error);
        return error_hint(error, "Only the first max_tables tables of %s have tools.",
                          call->database->key);
    }
    if (!table_takes_action(table, name.action)) {
        tool_refuse_unknown(call->job->tool, NULL, error);
        return error_hint(error, "%s is a view, which can only be read and counted.", table->name);
    }

    struct selection *selection = context;
    *selection = (struct selection){ .table = table, .action = name.action };
    return selection_read(call, selection, error);
}

bool generated_tool(struct call *call, struct error *error)
{
    struct selection selection;
    if (!call_with_catalog(call, read_selection, &selection, error))
        return false;
    if (call->database->engine == ENGINE_MONGODB)
        return mongodb_tool_generated(call, &selection, error);
    return selection_run_sql(call, &selection, error);
}
