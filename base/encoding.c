#include "base/encoding.h"

enum encoding encoding_of(struct text message)
{
    unsigned char first = message.length > 0 ? (unsigned char)message.data[0] : 0;
    bool opens_map = (first & 0xF0) == 0x80 || first == 0xDE || first == 0xDF;
    return opens_map ? ENCODING_MSGPACK : ENCODING_JSON;
}

bool value_decode(struct arena *arena, enum encoding encoding, struct text input,
                  struct value *value, struct error *error)
{
    return (encoding == ENCODING_JSON ? json_decode : msgpack_decode)(arena, input, value, error);
}

void value_encode(struct buffer *out, enum encoding encoding, const struct value *value)
{
    (encoding == ENCODING_JSON ? json_encode : msgpack_encode)(out, value);
}
