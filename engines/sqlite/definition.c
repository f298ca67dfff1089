#include "engines/sqlite/definition.h"

static size_t length_through(struct text text, size_t from, const char *closer)
{
    const char *end = memmem(text.data + from, text.length - from, closer, strlen(closer));
    return end ? (size_t)(end - text.data) + strlen(closer) : text.length;
}

static struct text skip_space(struct text text)
{
    while (text.length > 0) {
        if (text_starts_with(text, "--"))
            text = text_after(text, length_through(text, 2, "\n"));
        else if (text_starts_with(text, "/*"))
            text = text_after(text, length_through(text, 2, "*/"));
        else if ((unsigned char)text.data[0] <= ' ')
            text = text_after(text, 1);
        else
            break;
    }
    return text;
}

static bool is_word_byte(char c)
{
    return (ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z') || ascii_is_digit(c) || c == '_' ||
           c == '$' || (unsigned char)c >= 0x80;
}

/* A doubled quote reads as two quoted tokens in a row, which serves as well. */
static size_t simple_token_length(struct text text)
{
    char first = text.data[0];
    if (first == '\'' || first == '"' || first == '`')
        return length_through(text, 1, (char[]){ first, '\0' });
    if (first == '[')
        return length_through(text, 1, "]");
    size_t length = 1;
    while (is_word_byte(first) && length < text.length && is_word_byte(text.data[length]))
        length++;
    return length;
}

struct text definition_take_token(struct text *rest)
{
    struct text token = skip_space(*rest);
    long depth = 0;
    *rest = token;
    while (rest->length > 0) {
        depth += (rest->data[0] == '(') - (rest->data[0] == ')');
        *rest = text_after(*rest, simple_token_length(*rest));
        if (depth <= 0)
            break;
        *rest = skip_space(*rest);
    }
    token.length -= rest->length;
    return token;
}

struct text definition_take_item(struct text *rest)
{
    struct text item = { skip_space(*rest).data, 0 };
    for (struct text token; (token = definition_take_token(rest)).length > 0;) {
        if (token.data[0] == ',')
            break;
        item.length = (size_t)(token.data - item.data) + token.length;
    }
    return item;
}

struct text definition_take_group(struct text *rest, const char *keyword)
{
    struct text previous = TEXT("");
    for (struct text token; (token = definition_take_token(rest)).length > 0; previous = token) {
        if (token.data[0] == '(' && token.length >= 2 &&
            (keyword == NULL || text_is_folded(previous, keyword)))
            return (struct text){ token.data + 1, token.length - 2 };
    }
    return (struct text){ 0 };
}
