#include <msgpack.h>

#include "base/encoding.h"
#include "base/number.h"

#define MAX_EMBEDDED_TREE_BYTES ((size_t)64 << 20)

static int write_bytes(void *out, const char *bytes, size_t length)
{
    buffer_add(out, (struct text){ bytes, length });
    return 0;
}

static void pack_string(msgpack_packer *packer, struct text text)
{
    struct buffer repaired = { 0 };
    if (!utf8_is_valid(text)) {
        buffer_add_utf8(&repaired, text);
        text = buffer_text(&repaired);
        ((struct buffer *)packer->data)->failed |= repaired.failed;
    }
    msgpack_pack_str_with_body(packer, text.data, text.length);
    buffer_free(&repaired);
}

/* A literal that neither an integer nor a double holds exactly stays a string of its digits. */
static void pack_literal(msgpack_packer *packer, struct text text)
{
    int64_t integer;
    uint64_t large;
    double real;
    if (number_to_int64(text, &integer))
        msgpack_pack_int64(packer, integer);
    else if (number_to_uint64(text, &large))
        msgpack_pack_uint64(packer, large);
    else if (number_to_double_exactly(text, &real))
        msgpack_pack_double(packer, real);
    else
        pack_string(packer, text);
}

static void pack_float(msgpack_packer *packer, struct text text)
{
    double real;
    if (number_to_double(text, &real))
        msgpack_pack_double(packer, real);
    else
        pack_string(packer, text);
}

static void pack_value(msgpack_packer *packer, const struct value *value);

/* JSON that is too deep or too large to take apart goes as its text. */
static void pack_embedded(msgpack_packer *packer, struct text json)
{
    struct arena *arena = arena_create(MAX_EMBEDDED_TREE_BYTES);
    struct value tree;
    struct error error;
    if (arena != NULL && json_decode_stored(arena, json, &tree, &error))
        pack_value(packer, &tree);
    else
        pack_string(packer, json);
    arena_destroy(arena);
}

static void pack_value(msgpack_packer *packer, const struct value *value)
{
    switch (value->kind) {
    case VALUE_NULL:
        msgpack_pack_nil(packer);
        break;
    case VALUE_BOOL:
        (value->boolean ? msgpack_pack_true : msgpack_pack_false)(packer);
        break;
    case VALUE_NUMBER:
    case VALUE_INTEGER:
        pack_literal(packer, value->text);
        break;
    case VALUE_FLOAT:
        pack_float(packer, value->text);
        break;
    case VALUE_STRING:
        pack_string(packer, value->text);
        break;
    case VALUE_BINARY:
        msgpack_pack_bin_with_body(packer, value->text.data, value->text.length);
        break;
    case VALUE_JSON:
        pack_embedded(packer, value->text);
        break;
    case VALUE_ENCODED:
        buffer_add(packer->data, value->text);
        break;
    case VALUE_ARRAY:
        msgpack_pack_array(packer, value->count);
        for (size_t i = 0; i < value->count; i++)
            pack_value(packer, &value->items[i]);
        break;
    case VALUE_OBJECT:
        msgpack_pack_map(packer, value->count);
        for (size_t i = 0; i < value->count; i++) {
            pack_string(packer, value->members[i].key);
            pack_value(packer, &value->members[i].value);
        }
        break;
    }
}

void msgpack_encode(struct buffer *out, const struct value *value)
{
    msgpack_packer packer = { .data = out, .callback = write_bytes };
    pack_value(&packer, value);
}
