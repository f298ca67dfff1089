#include "base/yaml_write.h"

#include "base/clock.h"

#define INDENT 2
/* YAML finds the colon after a key only within 1,024 characters. */
#define MAX_SIMPLE_KEY_BYTES 1000
#define MAX_FLOW_LIST_BYTES 80

static bool is_letter(char c)
{
    return ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z';
}

/* Whether every YAML reader takes it for this very string without quotes. */
static bool is_plain(struct text text, bool in_flow)
{
    static const char *const words[] = {
        "true", "false", "null", "yes", "no", "on", "off", "y", "n"
    };
    int64_t ms = 0;
    if (text.length == 0)
        return false;
    char last = text.data[text.length - 1];
    bool is_duration = ascii_is_digit(text.data[0]) && strchr("smh", last) != NULL &&
                       clock_parse_duration(text, &ms);
    if (!(is_letter(text.data[0]) || text.data[0] == '/' || is_duration) || strchr(" :", last))
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
        if (text_is_folded(text, words[i]))
            return false;
    }
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        bool is_safe = is_letter(c) || ascii_is_digit(c) ||
                       (c != '\0' && strchr(in_flow ? "_-./@ " : "_-./@ :,=$()*?'<>", c) != NULL);
        if (!is_safe || (c == ':' && text.data[i + 1] == ' '))
            return false;
    }
    return true;
}

static uint32_t code_point_of(struct text character)
{
    const unsigned char *bytes = (const unsigned char *)character.data;
    uint32_t point = character.length == 1 ? bytes[0] : bytes[0] & (0x7FU >> character.length);
    for (size_t i = 1; i < character.length; i++)
        point = point << 6 | (bytes[i] & 0x3FU);
    return point;
}

/* Good as JSON too. YAML forbids more raw characters than JSON, and folds U+0085 and U+2028. */
static void add_quoted(struct buffer *out, struct text text)
{
    buffer_add_char(out, '"');
    while (text.length > 0) {
        struct text character = { text.data, utf8_character_length(text) };
        uint32_t point = character.length > 0 ? code_point_of(character) : 0xFFFD;
        if (point == '"' || point == '\\' || point == '\n')
            buffer_printf(out, "\\%c", point == '\n' ? 'n' : (char)point);
        else if (point < 0x20 || (point >= 0x7F && point <= 0x9F) || point == 0x2028 ||
                 point == 0x2029 || point == 0xFEFF || (point >= 0xFFFD && point <= 0xFFFF))
            buffer_printf(out, "\\u%04X", (unsigned)point);
        else
            buffer_add(out, character);
        text = text_after(text, character.length > 0 ? character.length : 1);
    }
    buffer_add_char(out, '"');
}

static void add_string(struct buffer *out, struct text text, bool in_flow)
{
    if (is_plain(text, in_flow))
        buffer_add(out, text);
    else
        add_quoted(out, text);
}

static bool has_children(const struct value *value)
{
    return (value->kind == VALUE_OBJECT || value->kind == VALUE_ARRAY) && value->count > 0;
}

static bool is_short_list(const struct value *value)
{
    size_t width = 0;
    for (size_t i = 0; value->kind == VALUE_ARRAY && i < value->count; i++) {
        const struct value *item = &value->items[i];
        width += 2 + (item->kind == VALUE_STRING ? item->text.length : 5);
        if (has_children(item) || width > MAX_FLOW_LIST_BYTES)
            return false;
    }
    return value->kind == VALUE_ARRAY;
}

static bool fits_one_line(const struct value *value)
{
    return !has_children(value) || is_short_list(value);
}

static void add_inline(struct buffer *out, const struct value *value, bool in_flow)
{
    if (value->kind == VALUE_STRING) {
        add_string(out, value->text, in_flow);
    } else if (value->kind == VALUE_ARRAY) {
        buffer_add_char(out, '[');
        for (size_t i = 0; i < value->count; i++) {
            buffer_add_string(out, i > 0 ? ", " : "");
            add_inline(out, &value->items[i], true);
        }
        buffer_add_char(out, ']');
    } else {
        json_encode(out, value);
    }
}

static void add_indent(struct buffer *out, size_t indent)
{
    buffer_printf(out, "%*s", (int)indent, "");
}

static void add_block(struct buffer *out, const struct value *value, size_t indent);

/* The line is already indented. */
static void add_member(struct buffer *out, const struct member *member, size_t indent)
{
    bool is_long = member->key.length > MAX_SIMPLE_KEY_BYTES / 6;
    buffer_add_string(out, is_long ? "? " : "");
    add_string(out, member->key, false);
    if (is_long) {
        buffer_add_char(out, '\n');
        add_indent(out, indent);
    }
    if (fits_one_line(&member->value)) {
        buffer_add_string(out, ": ");
    } else {
        buffer_add_string(out, ":\n");
        add_indent(out, indent + INDENT);
    }
    add_block(out, &member->value, indent + INDENT);
}

/* The first line is already indented. */
static void add_block(struct buffer *out, const struct value *value, size_t indent)
{
    if (fits_one_line(value)) {
        add_inline(out, value, false);
        buffer_add_char(out, '\n');
        return;
    }
    for (size_t i = 0; i < value->count; i++) {
        add_indent(out, i > 0 ? indent : 0);
        if (value->kind == VALUE_OBJECT) {
            add_member(out, &value->members[i], indent);
        } else {
            buffer_add_string(out, "- ");
            add_block(out, &value->items[i], indent + INDENT);
        }
    }
}

void yaml_encode_member(struct buffer *out, const struct member *member, size_t indent)
{
    add_indent(out, indent);
    add_member(out, member, indent);
}

void yaml_encode(struct buffer *out, const struct value *value)
{
    add_block(out, value, 0);
}

void json_encode_indented(struct buffer *out, const struct value *value, size_t indent)
{
    if (!has_children(value)) {
        if (value->kind == VALUE_STRING)
            add_quoted(out, value->text);
        else
            json_encode(out, value);
        return;
    }
    bool is_object = value->kind == VALUE_OBJECT;
    for (size_t i = 0; i < value->count; i++) {
        buffer_add_string(out, i > 0 ? ",\n" : is_object ? "{\n" : "[\n");
        add_indent(out, indent + INDENT);
        if (is_object) {
            add_quoted(out, value->members[i].key);
            buffer_add_string(out, ": ");
        }
        json_encode_indented(out, is_object ? &value->members[i].value : &value->items[i],
                             indent + INDENT);
    }
    buffer_add_char(out, '\n');
    add_indent(out, indent);
    buffer_add_char(out, is_object ? '}' : ']');
}
