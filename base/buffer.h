/* Growing bytes. A failure sticks, so callers append freely and check `failed` once. */
#ifndef SLUICE_BASE_BUFFER_H
#define SLUICE_BASE_BUFFER_H

#include "base/arena.h"

/* `{ .arena = a }` lives in that arena. `{ 0 }` lives on the heap until buffer_free.
 * Lowering `length` takes bytes back. */
struct buffer {
    struct arena *arena;
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
};

bool buffer_grow(struct buffer *buffer, size_t extra);

/* Room for `extra` bytes at the end, or NULL. The caller adds what it wrote to `length`. */
static inline char *buffer_room(struct buffer *buffer, size_t extra)
{
    if (buffer->capacity - buffer->length <= extra && !buffer_grow(buffer, extra))
        return NULL;
    return buffer->data + buffer->length;
}

static inline void buffer_add(struct buffer *buffer, struct text text)
{
    char *room = buffer_room(buffer, text.length);
    if (room == NULL || text.length == 0)
        return;
    memcpy(room, text.data, text.length);
    buffer->length += text.length;
}

static inline void buffer_add_char(struct buffer *buffer, char c)
{
    char *room = buffer_room(buffer, 1);
    if (room == NULL)
        return;
    *room = c;
    buffer->length++;
}

static inline void buffer_add_string(struct buffer *buffer, const char *string)
{
    buffer_add(buffer, text_of(string));
}

void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_add_integer(struct buffer *buffer, int64_t number);
void buffer_add_hex(struct buffer *buffer, struct text bytes);
void buffer_add_base64(struct buffer *buffer, struct text bytes);
/* False when `encoded` is not base64. */
bool buffer_add_from_base64(struct buffer *buffer, struct text encoded);
/* Bytes that are not UTF-8 become U+FFFD. */
void buffer_add_utf8(struct buffer *buffer, struct text text);
/* As buffer_add_utf8, with control characters spelled out, for one line of a terminal. */
void buffer_add_printable(struct buffer *buffer, struct text text);
/* `open`, the text with each `close` doubled, `close`: SQL names and strings, CSV cells. */
void buffer_add_quoted(struct buffer *buffer, struct text text, char open, char close);

/* The contents, NUL-terminated, until the next change. Empty after a failure. */
struct text buffer_text(struct buffer *buffer);
/* Wipes and frees a heap buffer. */
void buffer_free(struct buffer *buffer);

#endif
