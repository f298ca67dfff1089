/* From a caller's value to a statement's parameter. */
#include "worker/tools/sql.h"

static const struct {
    const char *name;
    enum type_class type;
} named_types[] = {
    { "integer", TYPE_INTEGER }, { "decimal", TYPE_DECIMAL }, { "timestamp", TYPE_TIMESTAMP },
    { "binary", TYPE_BINARY },   { "json", TYPE_JSON },
};

/* Any other object is JSON, also one that happens to have these two keys. */
static bool read_wrapper(const struct value *value, struct parameter *parameter)
{
    const char *name = value_as_string(value_get(value, "type"));
    const struct value *inner = value_get(value, "value");
    for (size_t i = 0; name && inner && value->count == 2 && i < ARRAY_LENGTH(named_types); i++) {
        if (strcmp(name, named_types[i].name) == 0) {
            *parameter = (struct parameter){ *inner, named_types[i].type };
            return true;
        }
    }
    return false;
}

static bool is_special_float(struct text text)
{
    return text_is(text, "NaN") || text_is(text, "Infinity") || text_is(text, "-Infinity");
}

static bool to_integer(struct arena *arena, struct value *value)
{
    if (value->kind == VALUE_BOOL)
        *value = value_of(VALUE_NUMBER, value->boolean ? TEXT("1") : TEXT("0"));
    if (value->kind != VALUE_NUMBER && value->kind != VALUE_STRING)
        return false;
    int64_t integer;
    uint64_t large;
    value->kind = VALUE_NUMBER;
    if (value_as_int64(value, &integer)) {
        *value = value_number(arena, integer);
        return true;
    }
    return number_is_literal(value->text) && number_to_uint64(value->text, &large);
}

static bool to_number(struct value *value, enum type_class type)
{
    if (value->kind == VALUE_STRING && type == TYPE_FLOAT && number_is_literal(value->text))
        value->kind = VALUE_NUMBER;
    else if (value->kind == VALUE_STRING && type == TYPE_FLOAT && is_special_float(value->text))
        value->kind = VALUE_FLOAT;
    return value->kind == VALUE_NUMBER || value->kind == VALUE_FLOAT ||
           (value->kind == VALUE_STRING &&
            (number_is_literal(value->text) || is_special_float(value->text)));
}

static bool to_boolean(struct value *value)
{
    if (value->kind == VALUE_STRING || value->kind == VALUE_NUMBER) {
        if (text_is_folded(value->text, "true") || text_is(value->text, "1"))
            *value = value_bool(true);
        else if (text_is_folded(value->text, "false") || text_is(value->text, "0"))
            *value = value_bool(false);
    }
    return value->kind == VALUE_BOOL;
}

static bool to_text(struct value *value)
{
    if (value->kind == VALUE_BOOL)
        *value = value_string(value->boolean ? "true" : "false");
    if (value->kind == VALUE_NUMBER)
        value->kind = VALUE_STRING;
    return value->kind == VALUE_STRING;
}

static bool to_binary(struct arena *arena, struct value *value)
{
    struct buffer bytes = { .arena = arena };
    if (value->kind == VALUE_STRING && buffer_add_from_base64(&bytes, value->text))
        *value = value_of(VALUE_BINARY, buffer_text(&bytes));
    return value->kind == VALUE_BINARY;
}

/* NULL once the value has the type, else what it should have been. */
static const char *convert(struct arena *arena, struct value *value, enum type_class type)
{
    switch (type) {
    case TYPE_TEXT:
        return to_text(value) ? NULL : "a string";
    case TYPE_INTEGER:
        return to_integer(arena, value) ? NULL : "a whole number of up to 64 bits";
    case TYPE_DECIMAL:
    case TYPE_FLOAT:
        return to_number(value, type) ? NULL : "a number, such as 19.90";
    case TYPE_BOOLEAN:
        return to_boolean(value) ? NULL : "true or false";
    case TYPE_DATE:
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
        return value->kind == VALUE_STRING ? NULL : "a string in ISO 8601";
    case TYPE_BINARY:
        return to_binary(arena, value) ? NULL : "base64";
    case TYPE_ARRAY:
        return value->kind == VALUE_ARRAY ? NULL : "an array";
    default:
        return NULL;
    }
}

/* MySQL and SQLite would compare any other text without a word. */
static bool could_be_timestamp(const struct value *value)
{
    return value->kind == VALUE_STRING &&
           ((value->text.length > 0 && ascii_is_digit(value->text.data[0])) ||
            text_ends_with(value->text, "infinity"));
}

bool sql_parameter(struct arena *arena, const struct value *value, enum type_class type,
                   const char *label, struct parameter *parameter, struct error *error)
{
    bool is_wrapped = type != TYPE_JSON && read_wrapper(value, parameter);
    if (!is_wrapped)
        *parameter = (struct parameter){ *value, type };
    if (parameter->value.kind == VALUE_NULL)
        return true;
    if (parameter->type == TYPE_UNKNOWN && parameter->value.kind == VALUE_BINARY)
        parameter->type = TYPE_BINARY;
    const char *wanted = convert(arena, &parameter->value, parameter->type);
    if (is_wrapped && parameter->type == TYPE_TIMESTAMP && !could_be_timestamp(&parameter->value))
        wanted = "a time in ISO 8601, such as 2024-03-01T10:00:00Z";
    return wanted == NULL || error_set(error, ERROR_BAD_ARGS, "%s must be %s.", label, wanted);
}
