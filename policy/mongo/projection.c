/* The projection of a find on a collection with masks: within the find, or as stages. */
#include "base/number.h"
#include "policy/mongo/planner.h"

/* UNCLEAR is a nested projection or a wrapped number, say, which could keep or drop. */
enum projecting { KEEPS, DROPS, SLICES, SCORES, PICKS_ITEM, COMPUTES, UNCLEAR };

struct survey {
    bool is_unclear;
    bool lists_what_to_keep; /* or else the fields that it does not name stay */
};

static enum projecting projecting_of(const struct value *value)
{
    double number = 0;
    if (value->kind == VALUE_BOOL)
        return value->boolean ? KEEPS : DROPS;
    if (value->kind == VALUE_NUMBER && number_to_double(value->text, &number))
        return number != 0 ? KEEPS : DROPS;
    const struct member *call = only_member(value);
    if (call != NULL && text_is(call->key, "$elemMatch"))
        return PICKS_ITEM;
    if (call != NULL && text_is(call->key, "$meta"))
        return SCORES;
    if (call == NULL || !is_operator(call->key) || mongo_is_wrapped_value(value))
        return value->kind == VALUE_STRING ? COMPUTES : UNCLEAR;
    if (!text_is(call->key, "$slice"))
        return COMPUTES;
    const struct value *amount = &call->value;
    bool is_range = amount->kind == VALUE_ARRAY && amount->count == 2 &&
                    amount->items[0].kind == VALUE_NUMBER && amount->items[1].kind == VALUE_NUMBER;
    return amount->kind == VALUE_NUMBER || is_range ? SLICES : UNCLEAR;
}

static struct survey survey_of(const struct value *asked)
{
    size_t seen[UNCLEAR + 1] = { 0 };
    bool keeps_id = false;
    for (size_t i = 0; asked != NULL && i < asked->count; i++) {
        enum projecting projecting = projecting_of(&asked->members[i].value);
        if (text_is(asked->members[i].key, "_id") && projecting <= DROPS)
            keeps_id = projecting == KEEPS;
        else
            seen[projecting]++;
    }
    /* The server goes by the plain fields, then a kept _id, then $slice, then $elemMatch. */
    bool implies_list = keeps_id || (seen[PICKS_ITEM] > 0 && seen[SLICES] == 0);
    return (struct survey){
        .is_unclear = seen[UNCLEAR] > 0,
        .lists_what_to_keep =
            seen[KEEPS] + seen[COMPUTES] + seen[UNCLEAR] > 0 || (implies_list && seen[DROPS] == 0),
    };
}

bool plan_projection(struct arena *arena, struct name_list masks, const struct value *asked,
                     struct value *projection)
{
    *projection = value_object();
    for (size_t i = 0; asked != NULL && i < asked->count; i++)
        value_put_text(arena, projection, asked->members[i].key, asked->members[i].value);
    if (masks.count == 0)
        return true;
    struct survey survey = survey_of(asked);
    if (survey.is_unclear || keys_see_masks(masks, asked) || expression_sees_masks(masks, asked))
        return false;
    /* With a field to keep, no server can take a list for "all but these". */
    if (survey.lists_what_to_keep)
        value_put(arena, projection, ABSENT_FIELD, value_bool(true));
    for (size_t i = 0; !survey.lists_what_to_keep && i < masks.count; i++)
        value_put(arena, projection, masks.items[i], value_bool(false));
    return true;
}

#define LIST(arena, ...)                                                                           \
    list_of(arena, (struct value[]){ __VA_ARGS__ },                                                \
            sizeof((struct value[]){ __VA_ARGS__ }) / sizeof(struct value))

static struct value list_of(struct arena *arena, const struct value *items, size_t count)
{
    struct value list = value_array();
    for (size_t i = 0; i < count; i++)
        value_append(arena, &list, items[i]);
    return list;
}

static struct value set_stage(struct arena *arena, const char *field, struct value value)
{
    return mongo_pair(arena, "$set", mongo_pair(arena, field, value));
}

static struct value if_array(struct arena *arena, struct value tested, struct value then,
                             struct value otherwise)
{
    return mongo_pair(arena, "$cond",
                      LIST(arena, mongo_pair(arena, "$isArray", tested), then, otherwise));
}

static void add_slice(struct arena *arena, const char *field, const struct value *amount,
                      struct value *stages)
{
    struct value whole = value_string(arena_printf(arena, "$%s", field));
    struct value operands = amount->kind == VALUE_ARRAY
                                ? LIST(arena, whole, amount->items[0], amount->items[1])
                                : LIST(arena, whole, *amount);
    struct value slice = if_array(arena, whole, mongo_pair(arena, "$slice", operands), whole);
    value_append(arena, stages, set_stage(arena, field, slice));
}

/* Leaves in an array its first item that passes a filter's condition. No expression can apply one,
 * so a join does, on a document for each item. The collection only gives that join its start. */
static void add_pick(struct arena *arena, const struct source *source, const char *field,
                     struct member condition, struct value *stages)
{
    struct value whole = value_string(arena_printf(arena, "$%s", field));
    struct value first = mongo_pair(arena, "$limit", value_number(arena, 1));
    struct value join = mongo_pair(arena, "from", value_string(source->name));
    value_put(arena, &join, "let",
              mongo_pair(arena, "items", if_array(arena, whole, whole, value_array())));
    value_put(
        arena, &join, "pipeline",
        LIST(arena, first,
             mongo_pair(arena, "$replaceWith", mongo_pair(arena, field, value_string("$$items"))),
             mongo_pair(arena, "$unwind", whole), set_stage(arena, field, LIST(arena, whole)),
             mongo_pair(arena, "$match", mongo_pair(arena, condition.key.data, condition.value)),
             first));
    value_put(arena, &join, "as", value_string(field));
    value_append(arena, stages, mongo_pair(arena, "$lookup", join));
    struct value picked = value_string(arena_printf(arena, "$%s.%s", field, field));
    value_append(arena, stages, set_stage(arena, field, mongo_pair(arena, "$first", picked)));
}

/* What FIELD.$ stands for: the filter's one condition on that array. NULL for none or several. */
static const struct member *find_condition(const struct value *filter, const char *field)
{
    const struct member *found = NULL;
    for (size_t i = 0; filter != NULL && i < filter->count; i++) {
        if (path_relation((struct name_list){ &field, 1 }, filter->members[i].key) != PATH_MASKED)
            continue;
        if (found != NULL)
            return NULL;
        found = &filter->members[i];
    }
    return found;
}

/* Adds the stages for $slice, $elemMatch or $, which $project lacks, and gives the array's name.
 * NULL for anything else, and for an array that is not at the top of the document. */
static const char *add_array_operator(struct arena *arena, const struct source *source,
                                      const struct value *filter, const struct member *asked,
                                      struct value *stages)
{
    enum projecting projecting = projecting_of(&asked->value);
    bool is_positional = projecting == KEEPS && text_ends_with(asked->key, ".$");
    const char *field =
        is_positional
            ? arena_copy(arena, (struct text){ asked->key.data, asked->key.length - strlen(".$") })
            : asked->key.data;
    if (field == NULL || field[0] == '\0' || field[0] == '$' || strchr(field, '.') != NULL)
        return NULL;
    const struct member *condition = is_positional ? find_condition(filter, field) : NULL;
    if (projecting == SLICES)
        add_slice(arena, field, &asked->value.members[0].value, stages);
    else if (projecting == PICKS_ITEM || condition != NULL)
        add_pick(arena, source, field, condition != NULL ? *condition : *asked, stages);
    else
        return NULL;
    return field;
}

void plan_projection_stages(struct arena *arena, const struct source *source,
                            const struct mongo_request *request, struct value *stages)
{
    const struct value *asked = request->projection;
    bool is_list = survey_of(asked).lists_what_to_keep;
    struct value fields = value_object(), later = value_array();
    for (size_t i = 0; asked != NULL && i < asked->count; i++) {
        const struct member *member = &asked->members[i];
        enum projecting projecting = projecting_of(&member->value);
        const char *array = add_array_operator(arena, source, request->filter, member, &later);
        if (array != NULL && is_list)
            value_put(arena, &fields, array, value_bool(true));
        /* In a $project, a score or a lone _id would make a list of what to keep. */
        else if (projecting == SCORES && !is_list)
            value_append(arena, &later, set_stage(arena, member->key.data, member->value));
        else if (array == NULL && (is_list || projecting != KEEPS))
            value_put_text(arena, &fields, member->key, member->value);
    }
    if (fields.count > 0)
        value_append(arena, stages, mongo_pair(arena, "$project", fields));
    for (size_t i = 0; i < later.count; i++)
        value_append(arena, stages, later.items[i]);
}
