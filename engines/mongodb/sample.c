#include "engines/mongodb/sample.h"

#include "base/buffer.h"

#define MAX_PATH_DEPTH 4
#define MAX_TOP_FIELDS 1000
/* Past this an object is a map with data for keys. The bound is for each object, so that a masked
 * one cannot crowd others out. */
#define MAX_NESTED_FIELDS 100
#define MAX_FIELDS 10000
#define MAX_ITEMS_SAMPLED 10

#define BIT(type) (1U << (type))
#define INTEGERS (BIT(BSON_TYPE_INT32) | BIT(BSON_TYPE_INT64))
#define BOUND_TYPE 20 /* MinKey and MaxKey, whose own numbers are too large for a bit */

static const struct {
    const char *name;
    enum type_class type_class;
} types[] = {
    [BSON_TYPE_DOUBLE] = { "double", TYPE_FLOAT },
    [BSON_TYPE_UTF8] = { "string", TYPE_TEXT },
    [BSON_TYPE_DOCUMENT] = { "object", TYPE_JSON },
    [BSON_TYPE_ARRAY] = { "array", TYPE_ARRAY },
    [BSON_TYPE_BINARY] = { "binData", TYPE_BINARY },
    [BSON_TYPE_UNDEFINED] = { "undefined" },
    [BSON_TYPE_OID] = { "objectId", TYPE_TEXT },
    [BSON_TYPE_BOOL] = { "bool", TYPE_BOOLEAN },
    [BSON_TYPE_DATE_TIME] = { "date", TYPE_TIMESTAMP },
    [BSON_TYPE_REGEX] = { "regex" },
    [BSON_TYPE_DBPOINTER] = { "dbPointer" },
    [BSON_TYPE_CODE] = { "javascript" },
    [BSON_TYPE_SYMBOL] = { "symbol" },
    [BSON_TYPE_CODEWSCOPE] = { "javascriptWithScope" },
    [BSON_TYPE_INT32] = { "int", TYPE_INTEGER },
    [BSON_TYPE_TIMESTAMP] = { "timestamp" },
    [BSON_TYPE_INT64] = { "long", TYPE_INTEGER },
    [BSON_TYPE_DECIMAL128] = { "decimal", TYPE_DECIMAL },
    [BOUND_TYPE] = { "minKey or maxKey" },
};

struct field {
    const char *name;
    unsigned types;
    size_t documents; /* that have it */
    size_t last_document;
    struct map by_name;
    struct field **children;
    size_t child_count;
};

struct sample {
    struct arena *arena;
    struct field root;
    size_t field_count;
};

struct sample *sample_create(struct arena *scratch)
{
    struct sample *sample = ARENA_NEW(scratch, struct sample);
    if (sample != NULL)
        sample->arena = scratch;
    return sample;
}

static struct field *find_child(struct sample *sample, struct field *parent, const char *name)
{
    struct field *field = map_get(&parent->by_name, text_of(name));
    /* No path can name the last three kinds. */
    if (field != NULL ||
        parent->child_count >= (parent == &sample->root ? MAX_TOP_FIELDS : MAX_NESTED_FIELDS) ||
        (parent != &sample->root && sample->field_count >= MAX_FIELDS) || name[0] == '\0' ||
        name[0] == '$' || strchr(name, '.') != NULL)
        return field;
    if ((field = ARENA_NEW(sample->arena, struct field)) == NULL ||
        (field->name = arena_strdup(sample->arena, name)) == NULL ||
        !map_put(sample->arena, &parent->by_name, text_of(field->name), field))
        return NULL;
    struct field **slot = ARENA_PUSH(sample->arena, parent->children, parent->child_count);
    if (slot != NULL)
        *slot = field;
    sample->field_count++;
    return field;
}

static void add_members(struct sample *sample, struct field *parent, bson_iter_t *member,
                        int depth);

/* A path reaches into a document, and into each document of an array. */
static void add_inside(struct sample *sample, struct field *field, const bson_iter_t *value,
                       int depth)
{
    bson_iter_t inner, members;
    if (depth >= MAX_PATH_DEPTH || !bson_iter_recurse(value, &inner))
        return;
    if (BSON_ITER_HOLDS_DOCUMENT(value)) {
        add_members(sample, field, &inner, depth + 1);
        return;
    }
    for (int i = 0; i < MAX_ITEMS_SAMPLED && bson_iter_next(&inner); i++) {
        if (BSON_ITER_HOLDS_DOCUMENT(&inner) && bson_iter_recurse(&inner, &members))
            add_members(sample, field, &members, depth + 1);
    }
}

static void add_members(struct sample *sample, struct field *parent, bson_iter_t *member, int depth)
{
    while (bson_iter_next(member)) {
        struct field *field = find_child(sample, parent, bson_iter_key(member));
        if (field == NULL)
            continue;
        unsigned type = bson_iter_type(member);
        field->types |= BIT(type < BOUND_TYPE ? type : BOUND_TYPE);
        field->documents += field->last_document != sample->root.documents;
        field->last_document = sample->root.documents;
        add_inside(sample, field, member, depth);
    }
}

bool sample_add(void *context, const bson_t *document)
{
    struct sample *sample = context;
    bson_iter_t members;
    sample->root.documents++;
    if (bson_iter_init(&members, document))
        add_members(sample, &sample->root, &members, 1);
    return true;
}

static void describe_types(struct arena *arena, unsigned seen, struct catalog_column *column)
{
    struct buffer names = { .arena = arena };
    for (size_t type = 0; type < ARRAY_LENGTH(types); type++) {
        if (!(seen & BIT(type)))
            continue;
        column->type_class = names.length == 0 ? types[type].type_class : TYPE_UNKNOWN;
        buffer_printf(&names, "%s%s", names.length > 0 ? "|" : "", types[type].name);
    }
    column->type = seen != 0 ? buffer_text(&names).data : "null";
    if (seen != 0 && (seen & ~(INTEGERS | BIT(BSON_TYPE_DOUBLE))) == 0)
        column->type_class = seen & BIT(BSON_TYPE_DOUBLE) ? TYPE_FLOAT : TYPE_INTEGER;
}

static void add_columns(const struct sample *sample, const struct field *parent, const char *prefix,
                        struct arena *arena, struct catalog_table *table)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct field *field = parent->children[i];
        const char *path = prefix ? arena_printf(arena, "%s.%s", prefix, field->name)
                                  : arena_strdup(arena, field->name);
        struct catalog_column *column =
            path ? ARENA_PUSH(arena, table->columns, table->column_count) : NULL;
        if (column == NULL)
            return;
        column->name = path;
        column->nullable =
            (field->types & BIT(BSON_TYPE_NULL)) || field->documents < sample->root.documents;
        column->is_automatic = strcmp(path, "_id") == 0 && field->types == BIT(BSON_TYPE_OID);
        describe_types(arena, field->types & ~BIT(BSON_TYPE_NULL), column);
        add_columns(sample, field, path, arena, table);
    }
}

void sample_fill_columns(const struct sample *sample, struct arena *arena,
                         struct catalog_table *table)
{
    add_columns(sample, &sample->root, NULL, arena, table);
    if (sample->root.documents > 0 || table->kind != TABLE_COLLECTION)
        return;
    struct catalog_column *id = ARENA_PUSH(arena, table->columns, table->column_count);
    if (id != NULL)
        *id = (struct catalog_column){ .name = "_id", .type = "any", .is_automatic = true };
}
