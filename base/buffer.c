#include "base/buffer.h"

#include <limits.h>
#include <openssl/evp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"

#define FIRST_CAPACITY 256
#define REPLACEMENT_CHARACTER "\xEF\xBF\xBD"

/* Not realloc, which would leave the old bytes behind unwiped. */
static char *move_on_heap(struct buffer *buffer, size_t capacity)
{
    char *data = malloc(capacity);
    if (data != NULL && buffer->data != NULL) {
        memcpy(data, buffer->data, buffer->length);
        explicit_bzero(buffer->data, buffer->length);
        free(buffer->data);
    }
    return data;
}

bool buffer_grow(struct buffer *buffer, size_t extra)
{
    if (buffer->failed || extra > SIZE_MAX / 4) {
        buffer->failed = true;
        return false;
    }
    size_t capacity = buffer->capacity ? buffer->capacity * 2 : FIRST_CAPACITY;
    if (capacity <= buffer->length + extra)
        capacity = buffer->length + extra + FIRST_CAPACITY;
    char *data = buffer->arena
                     ? arena_resize(buffer->arena, buffer->data, buffer->capacity, capacity)
                     : move_on_heap(buffer, capacity);
    if (data == NULL) {
        buffer->failed = true;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    size_t wanted = 0;
    for (char *room; (room = buffer_room(buffer, wanted)) != NULL;) {
        size_t space = buffer->capacity - buffer->length;
        va_list arguments;
        va_start(arguments, format);
        wanted = (size_t)vsnprintf(room, space, format, arguments);
        va_end(arguments);
        if (wanted < space) {
            buffer->length += wanted;
            return;
        }
    }
}

void buffer_add_integer(struct buffer *buffer, int64_t number)
{
    struct digits digits;
    buffer_add(buffer, number_from_int64(&digits, number));
}

void buffer_add_hex(struct buffer *buffer, struct text bytes)
{
    char *room = buffer_room(buffer, bytes.length * 2);
    if (room == NULL)
        return;
    text_write_hex(room, bytes);
    buffer->length += bytes.length * 2;
}

void buffer_add_base64(struct buffer *buffer, struct text bytes)
{
    char *room =
        buffer_room(buffer, bytes.length > INT_MAX / 2 ? SIZE_MAX : bytes.length / 3 * 4 + 4);
    if (room != NULL)
        buffer->length += (size_t)EVP_EncodeBlock(
            (unsigned char *)room, (const unsigned char *)bytes.data, (int)bytes.length);
}

bool buffer_add_from_base64(struct buffer *buffer, struct text encoded)
{
    if (encoded.length == 0)
        return true;
    /* OpenSSL takes padding anywhere and trims spaces, and counts both as data. */
    size_t padding = text_ends_with(encoded, "==") ? 2 : text_ends_with(encoded, "=") ? 1 : 0;
    if (encoded.length > INT_MAX || memchr(encoded.data, '=', encoded.length - padding) != NULL)
        return false;
    char *room = buffer_room(buffer, encoded.length);
    if (room == NULL)
        return true;
    int length = EVP_DecodeBlock((unsigned char *)room, (const unsigned char *)encoded.data,
                                 (int)encoded.length);
    if (length <= 0 || (size_t)length / 3 * 4 != encoded.length)
        return false;
    buffer->length += (size_t)length - padding;
    return true;
}

void buffer_add_utf8(struct buffer *buffer, struct text text)
{
    for (size_t valid; (valid = utf8_valid_length(text)) < text.length;
         text = text_after(text, valid + 1)) {
        buffer_add(buffer, (struct text){ text.data, valid });
        buffer_add(buffer, TEXT(REPLACEMENT_CHARACTER));
    }
    buffer_add(buffer, text);
}

void buffer_add_printable(struct buffer *buffer, struct text text)
{
    size_t start = 0;
    for (size_t at = 0; at < text.length; at++) {
        unsigned char c = (unsigned char)text.data[at];
        /* U+0080 to U+009F are controls too, and some terminals obey them. */
        bool is_wide =
            c == 0xC2 && at + 1 < text.length && ((unsigned char)text.data[at + 1] & 0xE0) == 0x80;
        if (c >= 0x20 && c != 0x7F && !is_wide)
            continue;
        buffer_add_utf8(buffer, (struct text){ text.data + start, at - start });
        if (is_wide)
            c = (unsigned char)text.data[++at];
        if (c == '\n' || c == '\r' || c == '\t')
            buffer_add_string(buffer, c == '\n' ? "\\n" : c == '\r' ? "\\r" : "\\t");
        else
            buffer_printf(buffer, "\\x%02x", c);
        start = at + 1;
    }
    buffer_add_utf8(buffer, text_after(text, start));
}

void buffer_add_quoted(struct buffer *buffer, struct text text, char open, char close)
{
    buffer_add_char(buffer, open);
    for (const char *found; text.length > 0 && (found = memchr(text.data, close, text.length));) {
        size_t through = (size_t)(found - text.data) + 1;
        buffer_add(buffer, (struct text){ text.data, through });
        buffer_add_char(buffer, close);
        text = text_after(text, through);
    }
    buffer_add(buffer, text);
    buffer_add_char(buffer, close);
}

struct text buffer_text(struct buffer *buffer)
{
    char *end = buffer_room(buffer, 0);
    if (end == NULL || buffer->failed)
        return TEXT("");
    *end = '\0';
    return (struct text){ buffer->data, buffer->length };
}

void buffer_free(struct buffer *buffer)
{
    if (buffer->arena == NULL && buffer->data != NULL) {
        explicit_bzero(buffer->data, buffer->capacity);
        free(buffer->data);
    }
    *buffer = (struct buffer){ .arena = buffer->arena };
}
