#include "worker/tools/cells.h"

#include "base/number.h"

struct text cell_text(struct buffer *scratch, const struct value *value)
{
    scratch->length = 0;
    switch (value->kind) {
    case VALUE_NULL:
        return TEXT("NULL");
    case VALUE_BINARY:
        buffer_add_base64(scratch, value->text);
        break;
    case VALUE_BOOL:
    case VALUE_ARRAY:
    case VALUE_OBJECT:
    case VALUE_JSON:
        json_encode(scratch, value);
        break;
    default:
        if (value->kind != VALUE_STRING || utf8_is_valid(value->text))
            return value->text;
        buffer_add_utf8(scratch, value->text);
    }
    return buffer_text(scratch);
}

/* A spreadsheet runs what starts like this, even after white space. A plain number is no formula.
 */
static bool could_be_formula(struct text text)
{
    if (text.length == 0 || (text.data[0] > '-' && text.data[0] != '=' && text.data[0] != '@'))
        return false;
    if (text.data[0] == '\t' || text.data[0] == '\r')
        return true;
    struct text start = text_trim(text);
    return start.length > 0 && start.data[0] != '\0' && strchr("=+-@", start.data[0]) != NULL &&
           !number_is_literal(text);
}

/* NULL is an empty cell, and the empty string is "". */
void cell_add_csv(struct buffer *out, struct buffer *scratch, const struct value *value)
{
    /* Semicolons and tabs too, since many spreadsheets split at them. */
    static const bool needs_quotes[256] = {
        [','] = true, ['"'] = true, ['\n'] = true, ['\r'] = true, [';'] = true, ['\t'] = true,
    };
    if (value->kind == VALUE_NULL)
        return;
    struct text text = cell_text(scratch, value);
    bool is_quoted = text.length == 0;
    for (size_t i = 0; i < text.length; i++)
        is_quoted |= needs_quotes[(unsigned char)text.data[i]];
    bool is_defused = could_be_formula(text);
    if (!is_quoted) {
        if (is_defused)
            buffer_add_char(out, '\'');
        buffer_add(out, text);
        return;
    }
    if (is_defused)
        buffer_add_char(out, '"');
    buffer_add_quoted(out, text, is_defused ? '\'' : '"', '"');
}

static bool is_alphanumeric(char c)
{
    return ascii_is_digit(c) || (ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z');
}

/* What stands in for the character at `at`: NULL to keep it, or "" for a backslash before it. */
static const char *markdown_escape(struct text text, size_t at)
{
    bool is_inside = at > 0 && at + 1 < text.length;
    switch (text.data[at]) {
    case '\n':
        return "&#10;";
    case '\r':
        return "&#13;";
    case '<':
        return "&lt;";
    case '>':
        return "&gt;";
    case '&':
        return "&amp;";
    case '_': /* inside a word it is no emphasis */
        return is_inside && is_alphanumeric(text.data[at - 1]) && is_alphanumeric(text.data[at + 1])
                   ? NULL
                   : "";
    case '|':
    case '\\':
    case '`':
    case '*':
    case '~':
    case '[':
    case ']':
        return "";
    default:
        return NULL;
    }
}

void cell_add_markdown(struct buffer *out, struct buffer *scratch, const struct value *value)
{
    struct text text = cell_text(scratch, value);
    size_t start = 0;
    for (size_t at = 0; at < text.length; at++) {
        const char *escape = markdown_escape(text, at);
        if (escape == NULL)
            continue;
        buffer_add(out, (struct text){ text.data + start, at - start });
        buffer_add_string(out, escape[0] ? escape : "\\");
        start = escape[0] ? at + 1 : at;
    }
    buffer_add(out, text_after(text, start));
}

void cell_add_plain(struct buffer *out, struct buffer *scratch, const struct value *value)
{
    struct text text = cell_text(scratch, value);
    for (const char *bar; text.length > 0 && (bar = memchr(text.data, '|', text.length));) {
        size_t before = (size_t)(bar - text.data);
        buffer_add_printable(out, (struct text){ text.data, before });
        buffer_add(out, TEXT("\\|"));
        text = text_after(text, before + 1);
    }
    buffer_add_printable(out, text);
}
