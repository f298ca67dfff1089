#include "base/encoding.h"
#include "policy/mongo/tree.h"

#define MAX_SHAPE_BYTES 8192

static void add_shape(struct buffer *out, const struct value *value)
{
    bool is_object = value->kind == VALUE_OBJECT;
    if ((!is_object && value->kind != VALUE_ARRAY) || mongo_is_wrapped_value(value)) {
        buffer_add_char(out, '?');
        return;
    }
    buffer_add_char(out, is_object ? '{' : '[');
    for (size_t i = 0; i < value->count; i++) {
        if (i > 0)
            buffer_add_char(out, ',');
        if (out->length > MAX_SHAPE_BYTES) {
            buffer_add(out, TEXT("…"));
            break;
        }
        if (is_object) {
            json_encode_string(out, utf8_clip(value->members[i].key, MAX_QUOTED_BYTES));
            buffer_add_char(out, ':');
        }
        add_shape(out, is_object ? &value->members[i].value : &value->items[i]);
    }
    buffer_add_char(out, is_object ? '}' : ']');
}

void mongo_add_shape(struct buffer *out, const struct mongo_request *request)
{
    const struct {
        const char *label;
        const struct value *value;
    } parts[] = {
        { "filter: ", request->filter },
        { "projection: ", request->projection },
        { "sort: ", request->sort },
        { "skip: ", request->skip > 0 ? &(struct value){ .kind = VALUE_NUMBER } : NULL },
        { "pipeline: ", request->pipeline },
        { "document: ", request->document },
        { "update: ", request->update },
    };
    buffer_add(out, utf8_clip(text_of(request->collection), MAX_QUOTED_BYTES));
    buffer_add_char(out, '.');
    buffer_add_string(out, mongo_operation_names[request->operation]);
    buffer_add_char(out, '(');
    const char *separator = "";
    for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
        if (parts[i].value == NULL)
            continue;
        buffer_add_string(out, separator);
        buffer_add_string(out, parts[i].label);
        add_shape(out, parts[i].value);
        separator = ", ";
    }
    buffer_add_char(out, ')');
}
