/* Resolves collections, and builds the commands that read. */
#include "policy/mongo/planner.h"

bool plan_source(struct planner *planner, const char *name, struct source *source)
{
    const struct visibility *visibility = planner->visibility;
    *source = (struct source){ name, visibility_find_table(visibility, planner->database,
                                                           text_of(name), planner->error) };
    if (source->table != NULL) {
        source->name = source->table->name;
        const struct name_list *masks = map_get(&visibility->mongo_masks, text_of(source->name));
        source->masks = masks ? *masks : source->masks;
    } else if (planner->unknown == UNKNOWN_REFUSED || database_is_restricted(planner->database) ||
               catalog_find_table(visibility->full, TEXT(""), text_of(name)) != NULL) {
        return false;
    }
    if (name_list_has(planner->tables, source->name))
        return true;
    if (planner->tables.count == MAX_NAMED_COLLECTIONS)
        return error_set(planner->error, ERROR_LIMIT_EXCEEDED,
                         "The pipeline reads more than %d collections.", MAX_NAMED_COLLECTIONS);
    name_list_add(planner->arena, &planner->tables, source->name);
    if (source->table == NULL)
        name_list_add(planner->arena, &planner->unconfirmed, name);
    return true;
}

static bool has_members(const struct value *object)
{
    return object != NULL && object->count > 0;
}

static void add_stage(struct arena *arena, struct value *stages, const char *name,
                      const struct value *body)
{
    if (has_members(body))
        value_append(arena, stages, mongo_pair(arena, name, *body));
}

static void add_number_stage(struct arena *arena, struct value *stages, const char *name,
                             int64_t number)
{
    if (number > 0)
        value_append(arena, stages, mongo_pair(arena, name, value_number(arena, number)));
}

struct value plan_aggregate(struct arena *arena, const struct source *source, struct value pipeline)
{
    struct value command = mongo_pair(arena, "aggregate", value_string(source->name));
    value_put(arena, &command, "pipeline", pipeline);
    return command;
}

static bool plan_stages(struct planner *planner, const struct source *source,
                        const struct value *stages, struct value *command)
{
    struct value pipeline;
    if (!plan_pipeline(planner, source, stages, &pipeline))
        return false;
    *command = plan_aggregate(planner->arena, source, pipeline);
    return true;
}

bool plan_count(struct planner *planner, const struct source *source, const struct value *filter,
                int64_t most, struct value *command)
{
    struct arena *arena = planner->arena;
    struct value stages = value_array();
    add_stage(arena, &stages, "$match", filter);
    add_number_stage(arena, &stages, "$limit", most);
    value_append(arena, &stages, mongo_pair(arena, "$count", value_string("n")));
    return plan_stages(planner, source, &stages, command);
}

static bool plan_find_as_pipeline(struct planner *planner, const struct source *source,
                                  const struct mongo_request *request, struct value *command)
{
    struct arena *arena = planner->arena;
    struct value stages = value_array();
    add_stage(arena, &stages, "$match", request->filter);
    /* A pipeline cannot sort by $natural, but takes it as a hint. */
    bool is_natural = has_members(request->sort) && request->sort->count == 1 &&
                      text_is(request->sort->members[0].key, "$natural");
    if (!is_natural)
        add_stage(arena, &stages, "$sort", request->sort);
    add_number_stage(arena, &stages, "$skip", request->skip);
    plan_projection_stages(arena, source, request, &stages);
    if (!plan_stages(planner, source, &stages, command))
        return false;
    if (is_natural)
        value_put(arena, command, "hint", *request->sort);
    return true;
}

static bool plan_find(struct planner *planner, const struct source *source,
                      const struct mongo_request *request, struct value *command)
{
    struct arena *arena = planner->arena;
    struct value projection;
    if (filter_sees_masks(source->masks, request->filter) ||
        keys_see_masks(source->masks, request->sort) ||
        !plan_projection(arena, source->masks, request->projection, &projection))
        return plan_find_as_pipeline(planner, source, request, command);

    *command = mongo_pair(arena, "find", value_string(source->name));
    if (has_members(request->filter))
        value_put(arena, command, "filter", *request->filter);
    if (has_members(&projection))
        value_put(arena, command, "projection", projection);
    if (has_members(request->sort))
        value_put(arena, command, "sort", *request->sort);
    if (request->skip > 0)
        value_put(arena, command, "skip", value_number(arena, request->skip));
    return plan_check_text_search(planner, source, request->filter);
}

static bool plan_read(struct planner *planner, const struct source *source,
                      const struct mongo_request *request, struct value *command)
{
    struct value part;
    if (request->operation != MONGO_COUNT) {
        if (request->operation == MONGO_FIND
                ? !plan_find(planner, source, request, &part)
                : !plan_stages(planner, source, request->pipeline, &part))
            return false;
        value_put(planner->arena, command, "run", part);
    }
    if (request->operation == MONGO_COUNT || request->counts_all) {
        if (!plan_count(planner, source, request->filter, 0, &part))
            return false;
        value_put(planner->arena, command, "count", part);
    }
    return true;
}

bool mongo_plan(struct arena *arena, const struct database_policy *database,
                const struct visibility *visibility, const struct mongo_request *request,
                enum unknown_collections unknown, struct mongo_verdict *verdict,
                struct name_list *tables, struct error *error)
{
    struct planner planner = { arena, database, visibility, unknown, .error = error };
    struct source source;
    *verdict = (struct mongo_verdict){ value_object(), value_object() };
    bool is_planned = plan_source(&planner, request->collection, &source) &&
                      (mongo_is_write(request->operation)
                           ? plan_write(&planner, &source, request, verdict)
                           : plan_read(&planner, &source, request, &verdict->command));
    /* An insert creates its collection. */
    if (planner.unconfirmed.count > 0 && request->document == NULL) {
        value_put(arena, &verdict->command, "needs", value_names(arena, planner.unconfirmed));
        value_put(arena, &verdict->count, "needs", value_names(arena, planner.unconfirmed));
    }
    /* A command that lacks a part could lack its masks. */
    if (arena_is_exhausted(arena))
        return error_out_of_memory(error);
    if (is_planned)
        *tables = planner.tables;
    return is_planned;
}
