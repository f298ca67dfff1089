/* JSON as a MongoDB request on a masked, allowlisted database, and as the definition of a view.
 * Whatever passes runs no JavaScript, writes nowhere else and reads no unlisted collection. */
#include <stdlib.h>

#include "base/encoding.h"
#include "policy/mongo/guard.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *listed[] = { "users", "orders", "view" };
static const char *masks[] = { "users.secret", "profile.ssn" };
static const struct database_policy database = { .key = "shop",
                                                 .engine = ENGINE_MONGODB,
                                                 .has_allowlist = true,
                                                 .tables = { listed, ARRAY_LENGTH(listed) },
                                                 .mask = { masks, ARRAY_LENGTH(masks) } };

static struct visibility *create_visibility(struct text view_definition)
{
    static const char *const names[] = { "users", "orders", "payroll", "view" };
    struct catalog *catalog = catalog_create(ENGINE_MONGODB);
    struct error error;
    catalog->database = catalog->default_schema = "shop";
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        bool is_view = strcmp(names[i], "view") == 0;
        *ARENA_PUSH(catalog->arena, catalog->tables, catalog->table_count) = (struct catalog_table){
            .schema = "shop",
            .name = names[i],
            .kind = is_view ? TABLE_VIEW : TABLE_COLLECTION,
            .definition = is_view ? arena_copy(catalog->arena, view_definition) : NULL,
        };
    }
    struct visibility *visibility =
        catalog_seal(catalog, &error) ? visibility_create(catalog, &database, &error) : NULL;
    catalog_release(catalog);
    if (visibility == NULL)
        abort();
    return visibility;
}

static void check_command(const struct value *value)
{
    for (size_t i = 0; value->kind == VALUE_ARRAY && i < value->count; i++)
        check_command(&value->items[i]);
    for (size_t i = 0; value->kind == VALUE_OBJECT && i < value->count; i++) {
        const struct member *member = &value->members[i];
        struct text key = member->key;
        if (text_is(key, "$where") || text_is(key, "$function") || text_is(key, "$out"))
            abort();
        if (!text_is(key, "$literal"))
            check_command(&member->value);
    }
}

static void check_stages(const struct value *stages)
{
    for (size_t i = 0; value_is(stages, VALUE_ARRAY) && i < stages->count; i++) {
        const struct member *stage = stages->items[i].members;
        bool is_join = text_ends_with(stage->key, "ookup") || text_is(stage->key, "$unionWith");
        const struct value *from = value_get(&stage->value, "from");
        if (is_join &&
            text_is(text_of(value_as_string(from ? from : value_get(&stage->value, "coll"))),
                    "payroll"))
            abort();
        if (is_join)
            check_stages(value_get(&stage->value, "pipeline"));
        for (size_t at = 0; text_is(stage->key, "$facet") && at < stage->value.count; at++)
            check_stages(&stage->value.members[at].value);
    }
}

static const struct value *container(const struct value *input, const char *key)
{
    const struct value *part = value_get(input, key);
    return value_is(part, VALUE_OBJECT) || value_is(part, VALUE_ARRAY) ? part : NULL;
}

static void try_request(struct arena *arena, const struct visibility *visibility,
                        const struct value *input, enum mongo_operation operation)
{
    struct mongo_request request = { operation, value_as_string(value_get(input, "collection")) };
    if (mongo_is_write(operation)) {
        request.document = container(input, "document");
        request.update = container(input, "update");
    } else {
        request.projection = value_get(input, "projection");
        request.sort = value_get(input, "sort");
        request.pipeline = value_get(input, "pipeline");
    }
    request.filter = value_get(input, "filter");
    struct buffer shape = { .arena = arena };
    struct name_list tables = { 0 };
    struct mongo_verdict verdict;
    struct error error;
    mongo_add_shape(&shape, &request);
    if (!mongo_check_request(arena, &database, &request, &tables, &error) ||
        !mongo_plan(arena, &database, visibility, &request, UNKNOWN_LEFT_TO_SERVER, &verdict,
                    &tables, &error))
        return;
    const struct value *run = value_get(&verdict.command, "run");
    check_stages(value_get(run, "pipeline"));
    /* A facet may have any name. */
    if (memmem(shape.data, shape.length, "$facet", strlen("$facet")) == NULL)
        check_command(&verdict.command);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text text = { (const char *)data, size };
    struct arena *arena = arena_create(ARENA_UNBOUNDED);
    struct value input;
    struct error error;
    if (json_decode(arena, text, &input, &error)) {
        struct visibility *visibility = create_visibility(text);
        for (enum mongo_operation operation = 0; mongo_operation_names[operation]; operation++)
            try_request(arena, visibility, &input, operation);
        visibility_release(visibility);
    }
    arena_destroy(arena);
    return 0;
}
