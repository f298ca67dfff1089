/* Binds parameters by their storage class. */
#include "base/encoding.h"
#include "base/number.h"
#include "engines/common.h"
#include "engines/sqlite/session.h"

#define EXACT_DOUBLE_DIGITS 15

static size_t significant_digits(struct text number)
{
    size_t count = 0;
    size_t trailing_zeros = 0;
    for (size_t i = 0; i < number.length && ascii_lower(number.data[i]) != 'e'; i++) {
        if (!ascii_is_digit(number.data[i]) || (count == 0 && number.data[i] == '0'))
            continue;
        count++;
        trailing_zeros = number.data[i] == '0' ? trailing_zeros + 1 : 0;
    }
    return count - trailing_zeros;
}

static int bind_text(sqlite3_stmt *prepared, int index, struct text text)
{
    return sqlite3_bind_text64(prepared, index, text.length ? text.data : "", text.length,
                               SQLITE_STATIC, SQLITE_UTF8);
}

/* SQLite has no decimals. One that a double cannot hold goes as text, which loses no digit. */
static int bind_number(sqlite3_stmt *prepared, int index, const struct parameter *parameter)
{
    struct text digits = parameter->value.text;
    int64_t whole = 0;
    double real = 0;
    if (parameter->type != TYPE_FLOAT && number_to_int64(digits, &whole))
        return sqlite3_bind_int64(prepared, index, whole);
    if ((parameter->type != TYPE_DECIMAL || significant_digits(digits) <= EXACT_DOUBLE_DIGITS) &&
        number_to_double(digits, &real))
        return sqlite3_bind_double(prepared, index, real);
    return bind_text(prepared, index, digits);
}

static int bind_parameter(sqlite3_stmt *prepared, int index, const struct parameter *parameter,
                          struct arena *arena)
{
    const struct value *value = &parameter->value;
    switch (parameter_form_of(parameter)) {
    case PARAMETER_NULL:
        return sqlite3_bind_null(prepared, index);
    case PARAMETER_BINARY:
        return sqlite3_bind_blob64(prepared, index, value->text.length ? value->text.data : "",
                                   value->text.length, SQLITE_STATIC);
    case PARAMETER_JSON: {
        struct text json = json_text(arena, value);
        return json.length > 0 ? bind_text(prepared, index, json) : SQLITE_NOMEM;
    }
    case PARAMETER_BOOLEAN:
        return sqlite3_bind_int(prepared, index, value->boolean);
    case PARAMETER_NUMBER:
        return bind_number(prepared, index, parameter);
    default:
        return bind_text(prepared, index, value->text);
    }
}

bool lite_bind_parameters(sqlite3_stmt *prepared, const struct statement *statement,
                          struct arena *arena, struct error *error)
{
    int count = sqlite3_bind_parameter_count(prepared);
    if ((size_t)count != statement->parameter_count)
        return error_set(error, ERROR_BAD_ARGS, "The statement takes %d parameters, not %zu.",
                         count, statement->parameter_count);
    for (int i = 0; i < count; i++) {
        if (bind_parameter(prepared, i + 1, &statement->parameters[i], arena) != SQLITE_OK)
            return error_set(error, ERROR_LIMIT_EXCEEDED, "Parameter %d is too large.", i + 1);
    }
    return true;
}
