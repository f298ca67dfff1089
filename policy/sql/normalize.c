/* A statement without the values in it, for the audit record. */
#include "policy/guard.h"
#include "policy/sql/lexer.h"

void guard_normalize(struct buffer *out, enum engine_kind engine, struct text sql)
{
    struct lexer lexer = { .dialect = dialect_of(engine), .sql = utf8_clip(sql, INT32_MAX) };
    if (lexer.dialect == NULL) {
        buffer_add_char(out, '?');
        return;
    }
    struct token token;
    uint32_t previous_end = 0;
    for (lexer_next(&lexer, &token); token.code != TOKEN_END; lexer_next(&lexer, &token)) {
        if (previous_end > 0 && token.start > previous_end)
            buffer_add_char(out, ' ');
        previous_end = token.end;
        if (token.code == TOKEN_STRING || token.code == TOKEN_NUMBER || token.code == TOKEN_INVALID)
            buffer_add_char(out, '?');
        else
            buffer_add(out, (struct text){ sql.data + token.start, token.end - token.start });
    }
}
