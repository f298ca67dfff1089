/* The one value model, for jobs, documents, database cells and replies.
 * Numbers are held as text, so no digit is lost on the way. */
#ifndef SLUICE_BASE_VALUE_H
#define SLUICE_BASE_VALUE_H

#include "base/arena.h"

enum value_kind {
    VALUE_NULL,
    VALUE_BOOL,
    VALUE_NUMBER, /* a JSON number literal; every decoded number is one */
    VALUE_STRING, /* bad UTF-8 is repaired when it is encoded */
    VALUE_BINARY, /* raw bytes: base64 in JSON */
    VALUE_ARRAY,
    VALUE_OBJECT,
    /* The rest only go out. */
    VALUE_INTEGER, /* a database's digits: a string in JSON beyond ±(2^53 − 1) */
    VALUE_FLOAT, /* a JSON number literal, NaN, Infinity or -Infinity (MessagePack may bring these)
                  */
    VALUE_JSON,  /* valid JSON text, to embed */
    VALUE_ENCODED, /* bytes that are already in the output's encoding */
};

struct member;

/* Borrows all that it points to. Decoders NUL-terminate every text and key. */
struct value {
    enum value_kind kind;
    uint32_t line; /* in a YAML file, else 0 */
    union {
        bool boolean;
        struct text text;
        struct {
            union {
                struct value *items;
                struct member *members;
            };
            size_t count;
        };
    };
};

struct member {
    struct text key;
    struct value value;
    uint32_t line; /* of the key */
};

static inline struct value value_null(void)
{
    return (struct value){ .kind = VALUE_NULL };
}

static inline struct value value_bool(bool boolean)
{
    return (struct value){ .kind = VALUE_BOOL, .boolean = boolean };
}

static inline struct value value_of(enum value_kind kind, struct text text)
{
    return (struct value){ .kind = kind, .text = text };
}

/* NULL gives null. */
static inline struct value value_string(const char *string)
{
    return string ? value_of(VALUE_STRING, text_of(string)) : value_null();
}

static inline struct value value_array(void)
{
    return (struct value){ .kind = VALUE_ARRAY, .items = NULL, .count = 0 };
}

static inline struct value value_object(void)
{
    return (struct value){ .kind = VALUE_OBJECT, .members = NULL, .count = 0 };
}

static inline bool value_is(const struct value *value, enum value_kind kind)
{
    return value != NULL && value->kind == kind;
}

/* When memory runs out, builders leave the part out: ask arena_is_exhausted at the end.
 * They grow containers that they or a decoder made; add to a child before its parent takes it. */
struct value value_number(struct arena *arena, int64_t number);
struct value value_names(struct arena *arena, struct name_list names);
void value_append(struct arena *arena, struct value *array, struct value item);
/* Adds a member without looking for an earlier one. */
void value_put(struct arena *arena, struct value *object, const char *key, struct value item);
void value_put_text(struct arena *arena, struct value *object, struct text key, struct value item);
/* Adds a string member unless `string` is NULL. */
void value_put_string(struct arena *arena, struct value *object, const char *key,
                      const char *string);
/* Replaces the member or adds it. */
void value_set(struct arena *arena, struct value *object, const char *key, struct value item);
bool value_remove(struct value *object, const char *key);
struct value value_copy(struct arena *arena, const struct value *value);

/* Readers take NULL and values of any kind, so that they can be chained. */
struct value *value_get(const struct value *object, const char *key);
/* A decoded string without NULs in it, or NULL. */
const char *value_as_string(const struct value *value);
/* A number with no fraction, in range. */
bool value_as_int64(const struct value *value, int64_t *number);
bool value_is_true(const struct value *value);
bool value_equals(const struct value *a, const struct value *b);
/* "a string", "an object" and so on, for messages. */
const char *value_kind_name(const struct value *value);
/* A key that stands twice in this object, or NULL. */
const struct member *value_find_duplicate(struct arena *arena, const struct value *object);

#endif
