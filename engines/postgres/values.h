/* Between PostgreSQL's text forms and our values. */
#ifndef SLUICE_ENGINES_POSTGRES_VALUES_H
#define SLUICE_ENGINES_POSTGRES_VALUES_H

#include "base/buffer.h"
#include "engines/statement.h"

/* Built-in types have the same numbers on every server. */
enum pg_oid {
    OID_BOOL = 16,
    OID_BYTEA = 17,
    OID_INT8 = 20,
    OID_INT2 = 21,
    OID_INT4 = 23,
    OID_TEXT = 25,
    OID_OID = 26,
    OID_JSON = 114,
    OID_FLOAT4 = 700,
    OID_FLOAT8 = 701,
    OID_MONEY = 790,
    OID_VARCHAR = 1043,
    OID_TIMESTAMP = 1114,
    OID_TIMESTAMPTZ = 1184,
    OID_INTERVAL = 1186,
    OID_NUMERIC = 1700,
    OID_UUID = 2950,
    OID_JSONB = 3802,
};

enum pg_form {
    FORM_TEXT,
    FORM_INTEGER,
    FORM_FLOAT,
    FORM_BOOLEAN,
    FORM_MONEY,
    FORM_TIMESTAMP,
    FORM_INTERVAL,
    FORM_BINARY,
    FORM_JSON,
};

/* A domain has its base type's shape. */
struct pg_type {
    struct text name;
    enum pg_form form;
    const struct pg_type *element; /* of an array */
    char delimiter;
    int money_scale;
};

enum pg_form pg_form_of(unsigned oid);

/* May rewrite the text in place. The value points into it or into the arena. */
void pg_decode(struct arena *arena, const struct pg_type *type, char *text, size_t length,
               struct value *value);

/* The parameter as the server reads that type: raw bytes if *is_binary, else NUL-terminated text.
 * NULL data stands for NULL. */
bool pg_encode(struct arena *arena, const struct pg_type *type, const struct parameter *parameter,
               struct text *encoded, bool *is_binary, struct error *error);
/* The type that the value would have as a literal, or 0 where the server should decide. */
unsigned pg_natural_type(const struct parameter *parameter);

#endif
