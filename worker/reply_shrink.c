#include "worker/reply_shrink.h"

#include "base/encoding.h"
#include "worker/reply.h"

#define DECODED_LIMIT_BYTES ((size_t)128 << 20)

static const char *const lists[] = { "rows", "documents", "tables" };

/* Drops items from the end until `excess` bytes are gone. */
static void drop_items(struct value *list, enum encoding encoding, size_t excess)
{
    struct buffer item = { 0 };
    for (size_t dropped = 0; dropped < excess && list->count > 0; dropped += item.length) {
        item.length = 0;
        value_encode(&item, encoding, &list->items[--list->count]);
    }
    buffer_free(&item);
}

/* Leaves out the notes on clipped cells of rows that are gone. */
static void drop_clipped(struct value *result, size_t row_count)
{
    struct value *clipped = value_get(result, "clipped");
    int64_t row = 0;
    while (value_is(clipped, VALUE_ARRAY) && clipped->count > 0 &&
           value_as_int64(value_get(&clipped->items[clipped->count - 1], "row"), &row) &&
           row >= (int64_t)row_count)
        clipped->count--;
    if (value_is(clipped, VALUE_ARRAY) && clipped->count == 0)
        value_remove(result, "clipped");
}

/* False when the caller would be left with nothing. */
static bool shorten(struct arena *arena, struct value *result, enum encoding encoding,
                    size_t excess)
{
    bool is_write = value_get(result, "affected_rows") != NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
        struct value *list = value_get(result, lists[i]);
        if (!value_is(list, VALUE_ARRAY) || list->count == 0)
            continue;
        drop_items(list, encoding, excess);
        size_t kept = list->count;
        drop_clipped(result, kept);
        if (value_get(result, "row_count") != NULL)
            value_set(arena, result, "row_count", value_number(arena, (int64_t)kept));
        value_set(arena, result, "truncated", value_bool(true));
        return kept > 0 || is_write;
    }
    return is_write;
}

static void replace_with_error(struct arena *arena, struct value *reply, size_t size)
{
    struct error error;
    error_set(&error, ERROR_LIMIT_EXCEEDED,
              "The reply has %zu bytes, more than its topic's max.message.bytes allows.", size);
    error_hint(&error, "Ask for fewer rows or shorter values.");
    value_remove(reply, "result");
    value_set(arena, reply, "ok", value_bool(false));
    value_set(arena, reply, "error", reply_error_value(arena, &error));
}

bool reply_shrink(struct text reply, size_t limit, struct buffer *smaller)
{
    struct arena *arena = arena_create(DECODED_LIMIT_BYTES);
    if (arena == NULL)
        return false;
    enum encoding encoding = encoding_of(reply);
    struct value value = value_null();
    struct error error;
    bool is_whole = encoding == ENCODING_JSON ? json_decode_stored(arena, reply, &value, &error)
                                              : msgpack_decode(arena, reply, &value, &error);
    struct value *result = value_get(&value, "result");
    bool is_shrunk = is_whole && result != NULL;
    if (is_shrunk) {
        if (!shorten(arena, result, encoding, reply.length > limit ? reply.length - limit : 0))
            replace_with_error(arena, &value, reply.length);
        value_encode(smaller, encoding, &value);
    }
    is_shrunk = is_shrunk && !arena_is_exhausted(arena) && !smaller->failed;
    arena_destroy(arena);
    return is_shrunk;
}
