#include "policy/mongo/tree.h"

const char *const mongo_operation_names[] = { "find",       "count",     "aggregate",  "insertOne",
                                              "insertMany", "updateOne", "updateMany", "deleteOne",
                                              "deleteMany", NULL };

bool key_is_one_of(struct text key, const char *const *keys)
{
    for (; *keys != NULL; keys++) {
        if (text_is(key, *keys))
            return true;
    }
    return false;
}

bool is_logical(struct text key)
{
    return is_operator(key) && key_is_one_of(key, KEYS("$and", "$or", "$nor"));
}

const struct member *only_member(const struct value *value)
{
    return value_is(value, VALUE_OBJECT) && value->count == 1 ? value->members : NULL;
}

struct value mongo_pair(struct arena *arena, const char *key, struct value value)
{
    struct value object = value_object();
    value_put(arena, &object, key, value);
    return object;
}

bool mongo_is_wrapped_value(const struct value *value)
{
    const struct member *member = only_member(value);
    return member != NULL && is_operator(member->key) &&
           key_is_one_of(member->key,
                         KEYS("$oid", "$date", "$numberInt", "$numberLong", "$numberDouble",
                              "$numberDecimal", "$binary", "$uuid", "$regularExpression",
                              "$timestamp", "$minKey", "$maxKey"));
}

bool is_closed_collection(struct text name)
{
    return text_is_folded(name, "sluice_ledger") || text_starts_with(name, "system.") ||
           text_starts_with(name, "oplog.") ||
           (name.length > 0 && memchr(name.data, '$', name.length) != NULL);
}

bool is_join(const struct member *stage)
{
    return key_is_one_of(stage->key, KEYS("$lookup", "$graphLookup", "$unionWith"));
}

const struct value *joined_collection(const struct member *stage)
{
    if (text_is(stage->key, "$unionWith"))
        return stage->value.kind == VALUE_OBJECT ? value_get(&stage->value, "coll") : &stage->value;
    return value_get(&stage->value, "from");
}

static struct text first_step(struct text path)
{
    const char *dot = path.length > 0 ? memchr(path.data, '.', path.length) : NULL;
    return (struct text){ path.data, dot ? (size_t)(dot - path.data) : path.length };
}

static struct text later_steps(struct text path)
{
    size_t length = first_step(path).length;
    return text_after(path, length < path.length ? length + 1 : length);
}

/* An index, $, $[] or $[name]: it may step into an array, which a mask passes through unsaid. */
static bool is_array_step(struct text step)
{
    return is_operator(step) || (step.length > 0 && ascii_is_digit(step.data[0]));
}

static enum path_relation relate(struct text mask, struct text path)
{
    for (bool is_first = true; mask.length > 0; is_first = false) {
        if (path.length == 0)
            return PATH_HOLDS_MASK;
        struct text step = first_step(path);
        if (text_equals(step, first_step(mask)))
            mask = later_steps(mask);
        else if (is_first || !is_array_step(step))
            return PATH_APART;
        path = later_steps(path);
    }
    return PATH_MASKED;
}

enum path_relation path_relation(struct name_list masks, struct text path)
{
    enum path_relation closest = PATH_APART;
    for (size_t i = 0; i < masks.count; i++) {
        enum path_relation relation = relate(text_of(masks.items[i]), path);
        closest = relation > closest ? relation : closest;
    }
    return closest;
}

bool keys_see_masks(struct name_list masks, const struct value *object)
{
    for (size_t i = 0; object != NULL && i < object->count; i++) {
        if (path_relation(masks, object->members[i].key) != PATH_APART)
            return true;
    }
    return false;
}

bool read_field_reference(const struct value *expression, struct text *path)
{
    if (!value_is(expression, VALUE_STRING) || !is_operator(expression->text))
        return false;
    *path = text_after(expression->text, 1);
    if (!is_operator(*path))
        return true;
    bool is_document = key_is_one_of(first_step(*path), KEYS("$ROOT", "$CURRENT"));
    *path = later_steps(*path);
    return is_document;
}

/* Without `input`, $getField reads the document itself. */
static bool get_field_sees_masks(struct name_list masks, const struct value *argument)
{
    if (value_get(argument, "input") != NULL)
        return expression_sees_masks(masks, argument);
    const struct value *field = value_get(argument, "field");
    field = field ? field : argument;
    return field->kind != VALUE_STRING || is_operator(field->text) ||
           path_relation(masks, field->text) != PATH_APART;
}

bool expression_sees_masks(struct name_list masks, const struct value *expression)
{
    struct text path;
    if (expression == NULL || masks.count == 0)
        return false;
    if (read_field_reference(expression, &path))
        return path_relation(masks, path) != PATH_APART;
    for (size_t i = 0; expression->kind == VALUE_ARRAY && i < expression->count; i++) {
        if (expression_sees_masks(masks, &expression->items[i]))
            return true;
    }
    for (size_t i = 0; expression->kind == VALUE_OBJECT && i < expression->count; i++) {
        const struct member *member = &expression->members[i];
        if (text_is(member->key, "$literal") && expression->count == 1)
            return false;
        if (text_is(member->key, "$getField") ? get_field_sees_masks(masks, &member->value)
                                              : expression_sees_masks(masks, &member->value))
            return true;
    }
    return false;
}

/* $text is judged apart, by its index. */
static bool condition_sees_masks(struct name_list masks, const struct member *condition)
{
    if (!is_operator(condition->key))
        return path_relation(masks, condition->key) != PATH_APART;
    if (text_is(condition->key, "$expr"))
        return expression_sees_masks(masks, &condition->value);
    if (!is_logical(condition->key) || condition->value.kind != VALUE_ARRAY)
        return !key_is_one_of(condition->key, KEYS("$text", "$comment", "$sampleRate"));
    for (size_t i = 0; i < condition->value.count; i++) {
        if (filter_sees_masks(masks, &condition->value.items[i]))
            return true;
    }
    return false;
}

bool filter_sees_masks(struct name_list masks, const struct value *filter)
{
    if (filter == NULL || masks.count == 0)
        return false;
    for (size_t i = 0; filter->kind == VALUE_OBJECT && i < filter->count; i++) {
        if (condition_sees_masks(masks, &filter->members[i]))
            return true;
    }
    return filter->kind != VALUE_OBJECT;
}
