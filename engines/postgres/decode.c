/* Reads the text that a session with our settings prints. */
#include "engines/postgres/values.h"

#define MAX_ARRAY_DIMENSIONS 6

enum pg_form pg_form_of(unsigned oid)
{
    switch (oid) {
    case OID_INT2:
    case OID_INT4:
    case OID_INT8:
    case OID_OID:
        return FORM_INTEGER;
    case OID_FLOAT4:
    case OID_FLOAT8:
        return FORM_FLOAT;
    case OID_BOOL:
        return FORM_BOOLEAN;
    case OID_MONEY:
        return FORM_MONEY;
    case OID_TIMESTAMP:
    case OID_TIMESTAMPTZ:
        return FORM_TIMESTAMP;
    case OID_INTERVAL:
        return FORM_INTERVAL;
    case OID_BYTEA:
        return FORM_BINARY;
    case OID_JSON:
    case OID_JSONB:
        return FORM_JSON;
    default:
        return FORM_TEXT;
    }
}

/* 2024-03-01 10:00:00.12, with +00 if it has a zone. BC and infinity stay as they are. */
static struct text decode_timestamp(char *text, size_t length)
{
    char *space = length > 0 && ascii_is_digit(text[length - 1]) ? memchr(text, ' ', length) : NULL;
    if (space == NULL)
        return (struct text){ text, length };
    *space = 'T';
    if (length > 3 && memcmp(text + length - 3, "+00", 3) == 0) {
        length -= 2;
        text[length - 1] = 'Z';
    }
    return (struct text){ text, length };
}

static int hex_value(char digit)
{
    return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

static struct text decode_hex(char *text, size_t length)
{
    size_t size = 0;
    for (size_t i = strlen("\\x"); i + 1 < length; i += 2)
        text[size++] = (char)((unsigned)hex_value(text[i]) << 4 | (unsigned)hex_value(text[i + 1]));
    return (struct text){ text, size };
}

/* Whatever the locale puts around them, the digits are the amount in its smallest unit. */
static struct text decode_money(struct arena *arena, struct text text, size_t scale)
{
    struct buffer out = { .arena = arena };
    size_t digits_left = 0;
    for (size_t i = 0; i < text.length; i++)
        digits_left += ascii_is_digit(text.data[i]);
    if (memchr(text.data, '-', text.length) || memchr(text.data, '(', text.length))
        buffer_add_char(&out, '-');
    for (size_t i = 0; i < text.length; i++) {
        if (!ascii_is_digit(text.data[i]))
            continue;
        if (digits_left-- == scale)
            buffer_add_char(&out, '.');
        buffer_add_char(&out, text.data[i]);
    }
    return buffer_text(&out);
}

/* Takes the text up to the separator off the front of *rest. */
static struct text take_until(struct text *rest, char separator)
{
    const char *end = memchr(rest->data, separator, rest->length);
    struct text taken = { rest->data, end ? (size_t)(end - rest->data) : rest->length };
    *rest = text_after(*rest, end ? taken.length + 1 : taken.length);
    return taken;
}

static void add_interval_field(struct buffer *out, bool is_negative, struct text number, char unit)
{
    while (number.length > 0 && (number.data[0] == '+' || number.data[0] == '0'))
        number = text_after(number, 1);
    if (number.length == 0)
        return;
    if (is_negative)
        buffer_add_char(out, '-');
    if (number.data[0] == '.')
        buffer_add_char(out, '0');
    buffer_add(out, number);
    buffer_add_char(out, unit);
}

/* From "1 year 2 mons -3 days +04:05:06.5". The session keeps that style, which is the default,
 * so that an interval cast to text reads as it does elsewhere. */
static struct text decode_interval(struct arena *arena, struct text text)
{
    if (text_ends_with(text, "infinity"))
        return text;
    if (text_is(text, "00:00:00"))
        return TEXT("PT0S");
    struct buffer out = { .arena = arena };
    buffer_add_char(&out, 'P');
    while (text.length > 0) {
        struct text number = take_until(&text, ' ');
        struct text unit = take_until(&text, ' ');
        if (unit.length > 0) {
            add_interval_field(&out, false, number, (char)(unit.data[0] - 'a' + 'A'));
            continue;
        }
        bool is_negative = text_starts_with(number, "-");
        number = text_after(number, is_negative);
        buffer_add_char(&out, 'T');
        for (const char *letter = "HMS"; *letter != '\0'; letter++)
            add_interval_field(&out, is_negative, take_until(&number, ':'), *letter);
    }
    return buffer_text(&out);
}

struct array_reader {
    struct arena *arena;
    const struct pg_type *type;
    char *at;
    char *end;
};

static void read_quoted_element(struct array_reader *reader, struct value *item)
{
    char *start = ++reader->at;
    char *out = start;
    while (reader->at < reader->end && *reader->at != '"') {
        if (*reader->at == '\\' && reader->at + 1 < reader->end)
            reader->at++;
        *out++ = *reader->at++;
    }
    reader->at += reader->at < reader->end;
    pg_decode(reader->arena, reader->type->element, start, (size_t)(out - start), item);
}

static void read_bare_element(struct array_reader *reader, struct value *item)
{
    char *start = reader->at;
    while (reader->at < reader->end && *reader->at != reader->type->delimiter && *reader->at != '}')
        reader->at++;
    size_t length = (size_t)(reader->at - start);
    if (!text_is((struct text){ start, length }, "NULL"))
        pg_decode(reader->arena, reader->type->element, start, length, item);
}

static struct value read_array(struct array_reader *reader, int dimension)
{
    struct value array = value_array();
    reader->at++;
    while (reader->at < reader->end && *reader->at != '}' && !arena_is_exhausted(reader->arena)) {
        struct value item = value_null();
        if (*reader->at == '{' && dimension < MAX_ARRAY_DIMENSIONS)
            item = read_array(reader, dimension + 1);
        else if (*reader->at == '"')
            read_quoted_element(reader, &item);
        else
            read_bare_element(reader, &item);
        value_append(reader->arena, &array, item);
        reader->at += reader->at < reader->end && *reader->at == reader->type->delimiter;
    }
    reader->at += reader->at < reader->end;
    return array;
}

void pg_decode(struct arena *arena, const struct pg_type *type, char *text, size_t length,
               struct value *value)
{
    static const enum value_kind kinds[] = {
        [FORM_TEXT] = VALUE_STRING,     [FORM_INTEGER] = VALUE_INTEGER,
        [FORM_FLOAT] = VALUE_FLOAT,     [FORM_BOOLEAN] = VALUE_BOOL,
        [FORM_MONEY] = VALUE_STRING,    [FORM_TIMESTAMP] = VALUE_STRING,
        [FORM_INTERVAL] = VALUE_STRING, [FORM_BINARY] = VALUE_BINARY,
        [FORM_JSON] = VALUE_JSON,
    };
    /* Bounds other than the usual ones come first: [0:2]={7,8,9}. */
    char *brace = type->element != NULL ? memchr(text, '{', length) : NULL;
    if (brace != NULL) {
        *value = read_array(&(struct array_reader){ arena, type, brace, text + length }, 1);
        return;
    }
    value->kind = kinds[type->form];
    switch (type->form) {
    case FORM_BOOLEAN:
        value->boolean = length > 0 && text[0] == 't';
        break;
    case FORM_MONEY:
        value->text = decode_money(arena, (struct text){ text, length }, (size_t)type->money_scale);
        break;
    case FORM_TIMESTAMP:
        value->text = decode_timestamp(text, length);
        break;
    case FORM_INTERVAL:
        value->text = decode_interval(arena, (struct text){ text, length });
        break;
    case FORM_BINARY:
        value->text = decode_hex(text, length);
        break;
    default:
        value->text = (struct text){ text, length };
    }
}
