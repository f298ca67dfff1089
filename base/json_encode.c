/* Written here because replies are mostly rows, and no JSON library of Debian's can append
 * database text to a buffer without checking and copying it twice. */
#include "base/encoding.h"
#include "base/number.h"

/* So many are within ±(2^53 − 1) whatever they are. */
#define SAFE_DIGITS 15
#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

static const char escape_letters[] = {
    ['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n',  ['\f'] = 'f',
    ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\',
};

static bool is_plain(unsigned char c)
{
    return c >= 0x20 && c < 0x80 && c != '"' && c != '\\';
}

/* is_plain for eight bytes at once: a subtraction borrows into the high bit of any that is not. */
static bool are_plain(uint64_t word)
{
    uint64_t quotes = (word ^ EACH_BYTE('"')) - EACH_BYTE(1);
    uint64_t backslashes = (word ^ EACH_BYTE('\\')) - EACH_BYTE(1);
    return ((word | (word - EACH_BYTE(0x20)) | quotes | backslashes) & EACH_BYTE(0x80)) == 0;
}

/* Copies the leading bytes that need no escape, and returns their number. */
static inline size_t copy_plain(char *out, struct text text)
{
    size_t at = 0;
    /* The last word overlaps the one before, so that no bytes are left over. */
    for (uint64_t word; text.length >= sizeof word; at += sizeof word) {
        bool is_last = at + sizeof word >= text.length;
        at = is_last ? text.length - sizeof word : at;
        memcpy(&word, text.data + at, sizeof word);
        if (!are_plain(word))
            break;
        memcpy(out + at, &word, sizeof word);
        if (is_last)
            return text.length;
    }
    for (; at < text.length && is_plain((unsigned char)text.data[at]); at++)
        out[at] = text.data[at];
    return at;
}

/* Adds the character that starts `text`, and returns how many bytes it took. */
static size_t add_special(struct buffer *out, struct text text)
{
    unsigned char c = (unsigned char)text.data[0];
    if (c >= 0x80) {
        size_t length = utf8_character_length(text);
        buffer_add(out, length ? (struct text){ text.data, length } : TEXT("\xEF\xBF\xBD"));
        return length ? length : 1;
    }
    if (escape_letters[c] != '\0') {
        buffer_add(out, (struct text){ (char[]){ '\\', escape_letters[c] }, 2 });
    } else {
        buffer_add(out, TEXT("\\u00"));
        buffer_add_hex(out, (struct text){ text.data, 1 });
    }
    return 1;
}

void json_encode_string(struct buffer *out, struct text string)
{
    buffer_add_char(out, '"');
    for (char *room; (room = buffer_room(out, string.length + 1)) != NULL;) {
        size_t taken = copy_plain(room, string);
        out->length += taken;
        if (taken == string.length) {
            out->data[out->length++] = '"';
            return;
        }
        string = text_after(string, taken);
        string = text_after(string, add_special(out, string));
    }
}

size_t json_string_size(struct text string)
{
    size_t size = string.length + 2;
    for (size_t at = 0; at < string.length; at++) {
        for (uint64_t word; at + sizeof word < string.length; at += sizeof word) {
            memcpy(&word, string.data + at, sizeof word);
            if (!are_plain(word))
                break;
        }
        unsigned char c = (unsigned char)string.data[at];
        if (is_plain(c))
            continue;
        size_t length = utf8_character_length(text_after(string, at));
        if (c < 0x80)
            size += escape_letters[c] ? 1 : 5;
        else if (length == 0)
            size += 2;
        else
            at += length - 1;
    }
    return size;
}

/* Drops the white space between tokens, so that a message stays on one line. */
static void add_embedded(struct buffer *out, struct text json)
{
    bool in_string = false;
    size_t start = 0;
    for (size_t at = 0; at < json.length; at++) {
        unsigned char c = (unsigned char)json.data[at];
        if (c == '\\') {
            at++;
        } else if (c == '"') {
            in_string = !in_string;
        } else if (c <= ' ' && !in_string) {
            buffer_add_utf8(out, (struct text){ json.data + start, at - start });
            start = at + 1;
        }
    }
    buffer_add_utf8(out, text_after(json, start));
}

/* Most of a reply is short strings and numbers, which go straight into the room that the buffer
 * has. Returns where the value ends, or NULL for one that needs more care. */
static inline char *write_simple(char *out, const char *limit, const struct value *value)
{
    enum value_kind kind = value->kind;
    struct text text = value->text;
    if (kind == VALUE_NULL || kind == VALUE_BOOL)
        text = kind == VALUE_NULL ? TEXT("null") : value->boolean ? TEXT("true") : TEXT("false");
    else if (kind != VALUE_STRING && kind != VALUE_NUMBER &&
             (kind != VALUE_INTEGER || text.length > SAFE_DIGITS))
        return NULL;
    if (text.length + sizeof "\"\":" >= (size_t)(limit - out))
        return NULL;
    bool is_quoted = kind == VALUE_STRING;
    *out = '"';
    out += is_quoted;
    if (copy_plain(out, text) != text.length)
        return NULL;
    out[text.length] = '"';
    return out + text.length + is_quoted;
}

static inline void add_followed_by(struct buffer *out, const struct value *value, char separator)
{
    char *end = write_simple(out->data + out->length, out->data + out->capacity, value);
    if (end != NULL) {
        *end = separator;
        out->length = (size_t)(end + 1 - out->data);
    } else {
        json_encode(out, value);
        buffer_add_char(out, separator);
    }
}

static void add_container(struct buffer *out, const struct value *value)
{
    bool is_object = value->kind == VALUE_OBJECT;
    char close = is_object ? '}' : ']';
    buffer_add_char(out, is_object ? '{' : '[');
    if (value->count == 0)
        buffer_add_char(out, close);
    for (size_t i = 0, count = out->failed ? 0 : value->count; i < count; i++) {
        if (is_object)
            add_followed_by(out, &(struct value){ VALUE_STRING, .text = value->members[i].key },
                            ':');
        add_followed_by(out, is_object ? &value->members[i].value : &value->items[i],
                        (char)(i + 1 < count ? ',' : close));
    }
}

static void add_number(struct buffer *out, struct text text, bool is_bare)
{
    if (is_bare)
        buffer_add(out, text);
    else
        json_encode_string(out, text);
}

void json_encode(struct buffer *out, const struct value *value)
{
    struct text text = value->text;
    switch (value->kind) {
    case VALUE_NULL:
        buffer_add(out, TEXT("null"));
        break;
    case VALUE_BOOL:
        buffer_add(out, value->boolean ? TEXT("true") : TEXT("false"));
        break;
    case VALUE_NUMBER:
    case VALUE_ENCODED:
        buffer_add(out, text);
        break;
    case VALUE_INTEGER:
        add_number(out, text, number_is_safe_integer(text));
        break;
    case VALUE_FLOAT:
        add_number(out, text, text.length > 0 && ascii_is_digit(text.data[text.length - 1]));
        break;
    case VALUE_STRING:
        json_encode_string(out, text);
        break;
    case VALUE_BINARY:
        buffer_add_char(out, '"');
        buffer_add_base64(out, text);
        buffer_add_char(out, '"');
        break;
    case VALUE_JSON:
        add_embedded(out, text);
        break;
    case VALUE_ARRAY:
    case VALUE_OBJECT:
        add_container(out, value);
        break;
    }
}

struct text json_text(struct arena *arena, const struct value *value)
{
    struct buffer out = { .arena = arena };
    json_encode(&out, value);
    return buffer_text(&out);
}
