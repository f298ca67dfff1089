/* Masks in pipelines. Wherever documents enter, an $unset takes the masked fields out, so that all
 * later stages find them missing. Only what provably cannot see them may run before it. */
#include "policy/mongo/planner.h"

static bool deny_on_masked(struct planner *planner, const struct source *source, const char *what,
                           const char *hint)
{
    error_set(planner->error, ERROR_STATEMENT_DENIED,
              "%s is not allowed on %s, where it could read a masked field.", what, source->name);
    return error_hint(planner->error, "%s", hint);
}

static bool uses_text_search(const struct value *filter)
{
    for (size_t i = 0; value_is(filter, VALUE_OBJECT) && i < filter->count; i++) {
        const struct member *condition = &filter->members[i];
        bool has_branches = is_logical(condition->key) && condition->value.kind == VALUE_ARRAY;
        for (size_t at = 0; has_branches && at < condition->value.count; at++) {
            if (uses_text_search(&condition->value.items[at]))
                return true;
        }
        if (text_is(condition->key, "$text"))
            return true;
    }
    return false;
}

/* A collection has at most one, and the visible catalog leaves out one over a masked field. */
static bool has_text_index(const struct catalog_table *table)
{
    for (size_t i = 0; table != NULL && i < table->index_count; i++) {
        struct name_list keys = table->indexes[i].expressions;
        if (keys.count > 0 && text_starts_with(text_of(keys.items[keys.count - 1]), "text("))
            return true;
    }
    return false;
}

bool plan_check_text_search(struct planner *planner, const struct source *source,
                            const struct value *filter)
{
    return source->masks.count == 0 || !uses_text_search(filter) || has_text_index(source->table) ||
           deny_on_masked(planner, source, "$text", "Use $regex on the fields that you can see.");
}

static struct value unset_stage(struct arena *arena, struct name_list masks, const char *under)
{
    struct value paths = value_array();
    for (size_t i = 0; i < masks.count; i++) {
        const char *path = masks.items[i];
        value_append(arena, &paths,
                     value_string(under ? arena_printf(arena, "%s.%s", under, path) : path));
    }
    return mongo_pair(arena, "$unset", paths);
}

static struct value copy_members(struct arena *arena, const struct value *object)
{
    struct value copy = value_object();
    for (size_t i = 0; object->kind == VALUE_OBJECT && i < object->count; i++)
        value_put_text(arena, &copy, object->members[i].key, object->members[i].value);
    return copy;
}

/* The server joins on stored documents, so a masked field gets the name of one that is not there.
 * The rest of the path stays, since a missing field inside an array matches differently. */
static const char *misspell_masked_step(struct arena *arena, struct name_list masks,
                                        const char *path)
{
    size_t end = strcspn(path, ".");
    while (path[end] != '\0' && path_relation(masks, (struct text){ path, end }) != PATH_MASKED)
        end += 1 + strcspn(path + end + 1, ".");
    return arena_printf(arena, "%.*s" ABSENT_FIELD "%s", (int)end, path, path + end);
}

static bool hide_join_field(struct planner *planner, const struct source *foreign,
                            struct value *body, const char *option)
{
    const char *path = value_as_string(value_get(body, option));
    enum path_relation relation = path ? path_relation(foreign->masks, text_of(path)) : PATH_APART;
    if (relation == PATH_MASKED)
        value_set(planner->arena, body, option,
                  value_string(misspell_masked_step(planner->arena, foreign->masks, path)));
    return relation != PATH_HOLDS_MASK ||
           deny_on_masked(planner, foreign, option, "Join on a field inside that document.");
}

/* It has no pipeline of its own, so the masks come off its results. */
static bool plan_graph_lookup(struct planner *planner, const struct source *foreign,
                              struct value *body)
{
    const struct value *filter = value_get(body, "restrictSearchWithMatch");
    if (filter_sees_masks(foreign->masks, filter))
        return deny_on_masked(planner, foreign, "This restrictSearchWithMatch",
                              "Name only the fields that mongodb_schema shows.");
    if (value_get(body, "as") == NULL)
        return error_set(planner->error, ERROR_BAD_ARGS, "$graphLookup needs `as`.");
    return plan_check_text_search(planner, foreign, filter) &&
           hide_join_field(planner, foreign, body, "connectFromField") &&
           hide_join_field(planner, foreign, body, "connectToField");
}

static bool plan_subpipeline(struct planner *planner, const struct source *foreign,
                             struct value *body)
{
    const struct value *stages = value_get(body, "pipeline");
    struct value pipeline;
    if (stages == NULL && foreign->masks.count == 0)
        return true;
    if (!plan_pipeline(planner, foreign, stages, &pipeline))
        return false;
    value_set(planner->arena, body, "pipeline", pipeline);
    return hide_join_field(planner, foreign, body, "foreignField");
}

static bool add_join(struct planner *planner, const struct member *stage, struct value *pipeline)
{
    struct arena *arena = planner->arena;
    const char *name = value_as_string(joined_collection(stage));
    struct value body = copy_members(arena, &stage->value);
    struct source foreign = { 0 };
    if (name != NULL) {
        if (!plan_source(planner, name, &foreign))
            return false;
        value_set(arena, &body, text_is(stage->key, "$unionWith") ? "coll" : "from",
                  value_string(foreign.name));
    }
    bool is_graph = text_is(stage->key, "$graphLookup");
    if (!(is_graph ? plan_graph_lookup : plan_subpipeline)(planner, &foreign, &body))
        return false;
    value_append(arena, pipeline, mongo_pair(arena, stage->key.data, body));
    if (is_graph && foreign.masks.count > 0)
        value_append(arena, pipeline,
                     unset_stage(arena, foreign.masks, value_as_string(value_get(&body, "as"))));
    return true;
}

static bool add_facets(struct planner *planner, const struct value *facets, struct value *pipeline)
{
    struct value body = value_object();
    for (size_t i = 0; i < facets->count; i++) {
        struct value facet;
        if (!plan_pipeline(planner, &(struct source){ 0 }, &facets->members[i].value, &facet))
            return false;
        value_put_text(planner->arena, &body, facets->members[i].key, facet);
    }
    value_append(planner->arena, pipeline, mongo_pair(planner->arena, "$facet", body));
    return true;
}

static bool geo_search_is_blind(struct name_list masks, const struct value *body)
{
    const char *key = value_as_string(value_get(body, "key"));
    return key != NULL && path_relation(masks, text_of(key)) == PATH_APART &&
           !filter_sees_masks(masks, value_get(body, "query")) &&
           !uses_text_search(value_get(body, "query"));
}

/* Stages that read an index would see the stored documents wherever they stood. */
static bool check_indexed_stage(struct planner *planner, const struct source *source,
                                const struct member *stage)
{
    if (source->masks.count == 0)
        return true;
    if (key_is_one_of(stage->key, KEYS("$search", "$searchMeta", "$vectorSearch")))
        return deny_on_masked(planner, source, stage->key.data, "Use $match.");
    if (text_is(stage->key, "$geoNear") && !geo_search_is_blind(source->masks, &stage->value))
        return deny_on_masked(planner, source, "This $geoNear",
                              "Name the location in `key`, and use only fields that you can see.");
    return !text_is(stage->key, "$match") || plan_check_text_search(planner, source, &stage->value);
}

/* These may go ahead of the $unset, where they can use indexes. */
static bool is_blind(struct name_list masks, const struct member *stage)
{
    if (text_is(stage->key, "$match"))
        return !filter_sees_masks(masks, &stage->value);
    if (text_is(stage->key, "$sort"))
        return stage->value.kind == VALUE_OBJECT && !keys_see_masks(masks, &stage->value);
    return key_is_one_of(stage->key, KEYS("$limit", "$skip", "$sample", "$geoNear"));
}

/* $text must come first, so it goes ahead of the $unset that the rest of its filter waits for. */
static void add_search_then_match(struct arena *arena, struct name_list masks,
                                  const struct value *filter, struct value *pipeline)
{
    struct value search = mongo_pair(arena, "$text", *value_get(filter, "$text"));
    struct value rest = copy_members(arena, filter);
    value_remove(&rest, "$text");
    value_append(arena, pipeline, mongo_pair(arena, "$match", search));
    value_append(arena, pipeline, unset_stage(arena, masks, NULL));
    value_append(arena, pipeline, mongo_pair(arena, "$match", rest));
}

bool plan_pipeline(struct planner *planner, const struct source *source, const struct value *stages,
                   struct value *pipeline)
{
    struct arena *arena = planner->arena;
    bool holds_masked = source->masks.count > 0;
    *pipeline = value_array();
    for (size_t i = 0; stages != NULL && i < stages->count; i++) {
        const struct member *stage = only_member(&stages->items[i]);
        if (stage == NULL) /* only one that was built here can lack its member */
            return error_out_of_memory(planner->error);
        if (!check_indexed_stage(planner, source, stage))
            return false;
        if (holds_masked && !is_blind(source->masks, stage)) {
            holds_masked = false;
            if (text_is(stage->key, "$match") && value_get(&stage->value, "$text") != NULL) {
                add_search_then_match(arena, source->masks, &stage->value, pipeline);
                continue;
            }
            value_append(arena, pipeline, unset_stage(arena, source->masks, NULL));
        }
        if (text_is(stage->key, "$facet")) {
            if (!add_facets(planner, &stage->value, pipeline))
                return false;
        } else if (is_join(stage)) {
            if (!add_join(planner, stage, pipeline))
                return false;
        } else {
            value_append(arena, pipeline, stages->items[i]);
        }
    }
    if (holds_masked)
        value_append(arena, pipeline, unset_stage(arena, source->masks, NULL));
    return true;
}
