/* Writes a parameter in the form that its type on the server reads. */
#include "base/encoding.h"
#include "base/number.h"
#include "engines/postgres/values.h"

struct encoder {
    struct arena *arena;
    struct error *error;
    bool strings_are_values; /* the caller said that it is JSON, so a string is a JSON string */
};

static bool is_container(const struct value *value)
{
    return value->kind == VALUE_ARRAY || value->kind == VALUE_OBJECT;
}

/* Models often hand over an object or an array as its text. */
static bool holds_json_container(struct arena *arena, struct text text)
{
    struct value parsed;
    struct error ignored;
    return json_decode_stored(arena, text, &parsed, &ignored) && is_container(&parsed);
}

static bool to_bytes(const struct encoder *encoder, const struct value *value, struct text *bytes)
{
    struct buffer out = { .arena = encoder->arena };
    if (value->kind == VALUE_BINARY) {
        *bytes = value->text;
        return true;
    }
    if (value->kind != VALUE_STRING || !buffer_add_from_base64(&out, value->text))
        return error_set(encoder->error, ERROR_BAD_ARGS, "it is binary, and takes base64 text.");
    *bytes = buffer_text(&out);
    return true;
}

static bool encode_text(const struct encoder *encoder, const struct pg_type *type,
                        const struct value *value, struct text *text);

static bool add_array(const struct encoder *encoder, const struct pg_type *type,
                      const struct value *array, struct buffer *out)
{
    bool nests = type->element->form != FORM_JSON && type->element->element == NULL;
    buffer_add_char(out, '{');
    for (size_t i = 0; i < array->count; i++) {
        const struct value *item = &array->items[i];
        struct text text = { 0 };
        if (i > 0)
            buffer_add_char(out, type->delimiter);
        if (item->kind == VALUE_NULL) {
            buffer_add_string(out, "NULL");
        } else if (item->kind == VALUE_ARRAY && nests) {
            if (!add_array(encoder, type, item, out))
                return false;
        } else {
            if (!encode_text(encoder, type->element, item, &text))
                return false;
            buffer_add_char(out, '"');
            for (size_t at = 0; at < text.length; at++) {
                if (text.data[at] == '"' || text.data[at] == '\\')
                    buffer_add_char(out, '\\');
                buffer_add_char(out, text.data[at]);
            }
            buffer_add_char(out, '"');
        }
    }
    buffer_add_char(out, '}');
    return true;
}

static bool wants_json(const struct encoder *encoder, const struct pg_type *type,
                       const struct value *value)
{
    if (type->form != FORM_JSON)
        return is_container(value);
    return value->kind != VALUE_STRING || encoder->strings_are_values ||
           !holds_json_container(encoder->arena, value->text);
}

static bool encode_text(const struct encoder *encoder, const struct pg_type *type,
                        const struct value *value, struct text *text)
{
    struct buffer out = { .arena = encoder->arena };
    int64_t whole = 0;
    if (type->element != NULL && value->kind == VALUE_ARRAY) {
        if (!add_array(encoder, type, value, &out))
            return false;
    } else if (wants_json(encoder, type, value)) {
        json_encode(&out, value);
    } else if (type->form == FORM_BINARY || value->kind == VALUE_BINARY) {
        if (!to_bytes(encoder, value, text))
            return false;
        buffer_add_string(&out, "\\x");
        buffer_add_hex(&out, *text);
    } else if (value->kind == VALUE_BOOL) {
        buffer_add_string(&out, value->boolean ? "true" : "false");
    } else if (type->form == FORM_INTEGER && value_as_int64(value, &whole)) {
        buffer_add_integer(&out, whole);
    } else if (text_has_nul(value->text)) {
        return error_set(encoder->error, ERROR_BAD_ARGS,
                         "PostgreSQL's text cannot hold the character U+0000.");
    } else {
        buffer_add(&out, value->text);
    }
    *text = buffer_text(&out);
    return true;
}

bool pg_encode(struct arena *arena, const struct pg_type *type, const struct parameter *parameter,
               struct text *encoded, bool *is_binary, struct error *error)
{
    struct encoder encoder = { arena, error, parameter->type == TYPE_JSON };
    *encoded = (struct text){ 0 };
    *is_binary = type->form == FORM_BINARY;
    if (parameter->value.kind == VALUE_NULL)
        return true;
    if (!(*is_binary ? to_bytes(&encoder, &parameter->value, encoded)
                     : encode_text(&encoder, type, &parameter->value, encoded)))
        return false;
    if (encoded->length == 0)
        *encoded = TEXT("");
    return true;
}

static unsigned number_type(struct text digits)
{
    int64_t number = 0;
    if (!number_to_int64(digits, &number))
        return OID_NUMERIC;
    return number >= INT32_MIN && number <= INT32_MAX ? OID_INT4 : OID_INT8;
}

unsigned pg_natural_type(const struct parameter *parameter)
{
    switch (parameter->value.kind) {
    case VALUE_BOOL:
        return OID_BOOL;
    case VALUE_BINARY:
        return OID_BYTEA;
    case VALUE_OBJECT:
        return OID_JSONB;
    case VALUE_FLOAT:
        return OID_FLOAT8;
    case VALUE_NUMBER:
    case VALUE_INTEGER:
    case VALUE_STRING:
        break;
    default:
        return 0;
    }
    if (parameter->type == TYPE_DECIMAL)
        return OID_NUMERIC;
    if (parameter->type == TYPE_INTEGER ||
        (parameter->value.kind != VALUE_STRING && parameter->type != TYPE_TEXT))
        return number_type(parameter->value.text);
    return 0;
}
