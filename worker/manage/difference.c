#include "worker/manage/difference.h"

#include "base/yaml_edit.h"

static bool is_set(const struct value *value)
{
    return value != NULL && value->kind != VALUE_NULL;
}

static void compare(struct arena *arena, struct value *changes, const char *path, size_t depth,
                    const struct value *before, const struct value *after);

static void compare_members(struct arena *arena, struct value *changes, const char *path,
                            size_t depth, const struct value *before, const struct value *after)
{
    struct map had = map_of_members(arena, before);
    struct map has = map_of_members(arena, after);
    const char *dot = depth > 0 ? "." : "";
    for (size_t i = 0; is_set(before) && i < before->count; i++) {
        const struct member *old = &before->members[i];
        const struct member *new = map_get(&has, old->key);
        compare(arena, changes, arena_printf(arena, "%s%s%s", path, dot, old->key.data), depth + 1,
                &old->value, new ? &new->value : NULL);
    }
    for (size_t i = 0; is_set(after) && i < after->count; i++) {
        const struct member *new = &after->members[i];
        if (map_get(&had, new->key) == NULL)
            compare(arena, changes, arena_printf(arena, "%s%s%s", path, dot, new->key.data),
                    depth + 1, NULL, &new->value);
    }
}

static void compare(struct arena *arena, struct value *changes, const char *path, size_t depth,
                    const struct value *before, const struct value *after)
{
    if (path == NULL || value_equals(before, after))
        return;
    /* A missing section counts as an empty one, so that each database or agent gets its own line.
     */
    bool is_section = depth < 2;
    if ((value_is(before, VALUE_OBJECT) || (is_section && !is_set(before))) &&
        (value_is(after, VALUE_OBJECT) || (is_section && !is_set(after)))) {
        compare_members(arena, changes, path, depth, before, after);
        return;
    }
    struct value change = value_object();
    value_put_string(arena, &change, "path", path);
    if (before != NULL)
        value_put(arena, &change, "from", value_copy(arena, before));
    if (after != NULL)
        value_put(arena, &change, "to", value_copy(arena, after));
    if (strcmp(path, "format") != 0)
        value_append(arena, changes, change);
}

struct value difference_between(struct arena *arena, const struct value *before,
                                const struct value *after)
{
    struct value changes = value_array();
    compare(arena, &changes, "", 0, before, after);
    return changes;
}

const char *difference_line(struct arena *arena, const struct value *change)
{
    const struct value *from = value_get(change, "from");
    const struct value *to = value_get(change, "to");
    struct buffer line = { .arena = arena };
    buffer_add_string(&line, from == NULL ? "+ " : to == NULL ? "- " : "~ ");
    buffer_add(&line, text_of(value_as_string(value_get(change, "path"))));
    buffer_add_string(&line, ": ");
    if (from != NULL)
        json_encode(&line, from);
    buffer_add_string(&line, from != NULL && to != NULL ? " -> " : "");
    if (to != NULL)
        json_encode(&line, to);
    return buffer_text(&line).data;
}
