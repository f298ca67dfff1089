#include "base/value.h"

#include "base/map.h"
#include "base/number.h"

/* Below this, comparing every pair of keys beats hashing them. */
#define FEW_MEMBERS 16

static struct text copy_text(struct arena *arena, struct text text)
{
    const char *copy = arena_copy(arena, text);
    return copy ? (struct text){ copy, text.length } : TEXT("");
}

struct value value_number(struct arena *arena, int64_t number)
{
    struct digits digits;
    struct text text = copy_text(arena, number_from_int64(&digits, number));
    return text.length > 0 ? value_of(VALUE_NUMBER, text) : value_null();
}

struct value value_names(struct arena *arena, struct name_list names)
{
    struct value array = value_array();
    for (size_t i = 0; i < names.count; i++)
        value_append(arena, &array, value_string(names.items[i]));
    return array;
}

void value_append(struct arena *arena, struct value *array, struct value item)
{
    struct value *slot = ARENA_PUSH(arena, array->items, array->count);
    if (slot != NULL)
        *slot = item;
}

void value_put_text(struct arena *arena, struct value *object, struct text key, struct value item)
{
    struct member *slot = ARENA_PUSH(arena, object->members, object->count);
    if (slot != NULL)
        *slot = (struct member){ .key = key, .value = item };
}

void value_put(struct arena *arena, struct value *object, const char *key, struct value item)
{
    value_put_text(arena, object, text_of(key), item);
}

void value_put_string(struct arena *arena, struct value *object, const char *key,
                      const char *string)
{
    if (string != NULL)
        value_put(arena, object, key, value_string(string));
}

static struct member *find_member(const struct value *object, struct text key)
{
    if (!value_is(object, VALUE_OBJECT))
        return NULL;
    for (size_t i = 0; i < object->count; i++) {
        if (text_equals(object->members[i].key, key))
            return &object->members[i];
    }
    return NULL;
}

void value_set(struct arena *arena, struct value *object, const char *key, struct value item)
{
    struct value *earlier = value_get(object, key);
    if (earlier != NULL)
        *earlier = item;
    else
        value_put(arena, object, key, item);
}

bool value_remove(struct value *object, const char *key)
{
    struct member *member = find_member(object, text_of(key));
    if (member == NULL)
        return false;
    object->count--;
    memmove(member, member + 1,
            (size_t)(object->members + object->count - member) * sizeof *member);
    return true;
}

struct value value_copy(struct arena *arena, const struct value *value)
{
    struct value copy = *value;
    if (value->kind == VALUE_ARRAY) {
        copy = value_array();
        for (size_t i = 0; i < value->count; i++)
            value_append(arena, &copy, value_copy(arena, &value->items[i]));
    } else if (value->kind == VALUE_OBJECT) {
        copy = value_object();
        for (size_t i = 0; i < value->count; i++)
            value_put_text(arena, &copy, copy_text(arena, value->members[i].key),
                           value_copy(arena, &value->members[i].value));
    } else if (value->kind != VALUE_NULL && value->kind != VALUE_BOOL) {
        copy.text = copy_text(arena, value->text);
    }
    copy.line = value->line;
    return copy;
}

struct value *value_get(const struct value *object, const char *key)
{
    struct member *member = find_member(object, text_of(key));
    return member ? &member->value : NULL;
}

const char *value_as_string(const struct value *value)
{
    return value_is(value, VALUE_STRING) && !text_has_nul(value->text) ? value->text.data : NULL;
}

bool value_as_int64(const struct value *value, int64_t *number)
{
    if (!value_is(value, VALUE_NUMBER) && !value_is(value, VALUE_INTEGER))
        return false;
    struct text whole = value->text;
    if (text_ends_with(whole, ".0"))
        whole.length -= 2;
    return number_to_int64(whole, number);
}

bool value_is_true(const struct value *value)
{
    return value_is(value, VALUE_BOOL) && value->boolean;
}

static bool containers_are_equal(const struct value *a, const struct value *b)
{
    for (size_t i = 0; i < a->count; i++) {
        if (a->kind == VALUE_ARRAY) {
            if (!value_equals(&a->items[i], &b->items[i]))
                return false;
            continue;
        }
        const struct member *twin = text_equals(a->members[i].key, b->members[i].key)
                                        ? &b->members[i]
                                        : find_member(b, a->members[i].key);
        if (twin == NULL || !value_equals(&a->members[i].value, &twin->value))
            return false;
    }
    return true;
}

bool value_equals(const struct value *a, const struct value *b)
{
    if (a == NULL || b == NULL)
        return a == b;
    if (a->kind != b->kind)
        return false;
    switch (a->kind) {
    case VALUE_NULL:
        return true;
    case VALUE_BOOL:
        return a->boolean == b->boolean;
    case VALUE_ARRAY:
    case VALUE_OBJECT:
        return a->count == b->count && containers_are_equal(a, b);
    default:
        return text_equals(a->text, b->text);
    }
}

const char *value_kind_name(const struct value *value)
{
    static const char *const names[] = {
        [VALUE_NULL] = "null",        [VALUE_BOOL] = "a boolean",     [VALUE_NUMBER] = "a number",
        [VALUE_STRING] = "a string",  [VALUE_BINARY] = "binary data", [VALUE_ARRAY] = "an array",
        [VALUE_OBJECT] = "an object", [VALUE_INTEGER] = "a number",   [VALUE_FLOAT] = "a number",
        [VALUE_JSON] = "JSON",        [VALUE_ENCODED] = "a value",
    };
    return value ? names[value->kind] : "nothing";
}

const struct member *value_find_duplicate(struct arena *arena, const struct value *object)
{
    struct map seen = { 0 };
    for (size_t i = 0; i < object->count; i++) {
        const struct member *member = &object->members[i];
        if (object->count <= FEW_MEMBERS) {
            if (find_member(object, member->key) != member)
                return member;
        } else if (map_get(&seen, member->key) != NULL) {
            return member;
        } else {
            map_put(arena, &seen, member->key, member);
        }
    }
    return NULL;
}
