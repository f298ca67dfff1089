#include <math.h>
#include <msgpack.h>

#include "base/clock.h"
#include "base/number.h"
#include "base/tree_builder.h"

static bool add_float(struct tree_builder *tree, const msgpack_object *object)
{
    struct digits digits;
    struct text text = object->type == MSGPACK_OBJECT_FLOAT32
                           ? number_from_float(&digits, (float)object->via.f64)
                           : number_from_double(&digits, object->via.f64);
    if (!isfinite(object->via.f64))
        return tree_add_text(tree, VALUE_FLOAT, text);
    /* A float stays one: 2.0 is not 2 to SQLite or MongoDB. */
    const char *literal =
        arena_printf(tree->arena, "%s%s", text.data, strpbrk(text.data, ".e") ? "" : ".0");
    return literal != NULL && tree_add(tree, value_of(VALUE_NUMBER, text_of(literal)));
}

static bool add_timestamp(struct tree_builder *tree, const msgpack_object *object,
                          const char **fault)
{
    static const int64_t year_1 = INT64_C(-62135596800), year_10000 = INT64_C(253402300800);
    msgpack_timestamp stamp;
    if (!msgpack_object_to_timestamp(object, &stamp) || stamp.tv_sec < year_1 ||
        stamp.tv_sec >= year_10000 || stamp.tv_nsec >= NS_PER_SECOND) {
        *fault = "The only MessagePack extension that sluice reads is a timestamp.";
        return tree_add(tree, value_null());
    }
    struct time_text storage;
    return tree_add_text(tree, VALUE_STRING,
                         clock_format(&storage, stamp.tv_sec * 1000000 + stamp.tv_nsec / 1000));
}

static struct text string_of(const msgpack_object *object, const char **fault)
{
    if (object->type != MSGPACK_OBJECT_STR) {
        *fault = "A MessagePack map has a key that is not a string.";
        return TEXT("?");
    }
    struct text text = { object->via.str.ptr, object->via.str.size };
    if (!utf8_is_valid(text))
        *fault = "A MessagePack string is not valid UTF-8.";
    return text;
}

/* Goes on past a fault, so that the job can still be answered. */
static bool add_object(struct tree_builder *tree, const msgpack_object *object, const char **fault)
{
    const msgpack_object_union *via = &object->via;
    struct digits digits;
    bool added = true;
    switch (object->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        return tree_add(tree, value_bool(via->boolean));
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return tree_add_text(tree, VALUE_NUMBER, number_from_uint64(&digits, via->u64));
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return tree_add_text(tree, VALUE_NUMBER, number_from_int64(&digits, via->i64));
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return add_float(tree, object);
    case MSGPACK_OBJECT_STR:
        return tree_add_text(tree, VALUE_STRING, string_of(object, fault));
    case MSGPACK_OBJECT_BIN:
        return tree_add_text(tree, VALUE_BINARY, (struct text){ via->bin.ptr, via->bin.size });
    case MSGPACK_OBJECT_EXT:
        return add_timestamp(tree, object, fault);
    case MSGPACK_OBJECT_ARRAY:
        added = tree_add(tree, value_array());
        for (uint32_t i = 0; added && i < via->array.size; i++)
            added = add_object(tree, &via->array.ptr[i], fault);
        return added && tree_close(tree);
    case MSGPACK_OBJECT_MAP:
        added = tree_add(tree, value_object());
        for (uint32_t i = 0; added && i < via->map.size; i++)
            added = tree_add_key(tree, string_of(&via->map.ptr[i].key, fault), 0) &&
                    add_object(tree, &via->map.ptr[i].val, fault);
        return added && tree_close(tree);
    default:
        return tree_add(tree, value_null());
    }
}

static bool convert(struct tree_builder *tree, const msgpack_object *root, struct error *error)
{
    const char *fault = NULL;
    add_object(tree, root, &fault);
    if (fault == NULL)
        return tree_finish(tree, error);
    error_set(error, ERROR_BAD_JOB, "%s", fault);
    return error_blame(error, CAUSE_OTHER, TEXT("MessagePack"));
}

bool tree_read_msgpack(struct tree_builder *tree, struct text input, struct error *error)
{
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    size_t offset = 0;
    msgpack_unpack_return status =
        msgpack_unpack_next(&unpacked, input.data, input.length, &offset);
    bool decoded;
    if (status == MSGPACK_UNPACK_SUCCESS && offset == input.length)
        decoded = convert(tree, &unpacked.data, error);
    else if (status == MSGPACK_UNPACK_NOMEM_ERROR)
        decoded = error_set(error, ERROR_LIMIT_EXCEEDED,
                            "The MessagePack nests deeper than the limit of 32, or claims more "
                            "items than it holds.");
    else
        decoded = error_set(error, ERROR_BAD_JOB, "Invalid MessagePack at byte %zu.", offset);
    msgpack_unpacked_destroy(&unpacked);
    return decoded;
}
