#include "base/encoding.h"

#include "base/tree_builder.h"

enum encoding encoding_of(struct text message)
{
    unsigned char first = message.length > 0 ? (unsigned char)message.data[0] : 0;
    bool opens_map = (first & 0xF0) == 0x80 || first == 0xDE || first == 0xDF;
    return opens_map ? ENCODING_MSGPACK : ENCODING_JSON;
}

static bool decode(struct arena *arena, enum encoding encoding, enum tree_mode mode,
                   struct text input, struct value *value, struct error *error)
{
    struct tree_builder tree;
    tree_start(&tree, arena, value, mode);
    return (encoding == ENCODING_JSON ? tree_read_json : tree_read_msgpack)(&tree, input, error);
}

bool value_decode(struct arena *arena, enum encoding encoding, struct text input,
                  struct value *value, struct error *error)
{
    return decode(arena, encoding, TREE_STRICT, input, value, error);
}

bool value_decode_outline(struct arena *arena, enum encoding encoding, struct text input,
                          struct value *value, struct error *error)
{
    return decode(arena, encoding, TREE_OUTLINE, input, value, error);
}

bool json_decode(struct arena *arena, struct text input, struct value *value, struct error *error)
{
    return decode(arena, ENCODING_JSON, TREE_STRICT, input, value, error);
}

bool json_decode_stored(struct arena *arena, struct text input, struct value *value,
                        struct error *error)
{
    return decode(arena, ENCODING_JSON, TREE_STORED, input, value, error);
}

bool msgpack_decode(struct arena *arena, struct text input, struct value *value,
                    struct error *error)
{
    return decode(arena, ENCODING_MSGPACK, TREE_STRICT, input, value, error);
}

void value_encode(struct buffer *out, enum encoding encoding, const struct value *value)
{
    (encoding == ENCODING_JSON ? json_encode : msgpack_encode)(out, value);
}
