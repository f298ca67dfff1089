/* The state that the lexer, the parser, the binder and the rules share for one statement.
 * A failure fills the error and jumps back to reader_run, so they need not check each step;
 * all that they allocate is in the arena. */
#ifndef SLUICE_POLICY_SQL_READER_H
#define SLUICE_POLICY_SQL_READER_H

#include <setjmp.h>

#include "policy/sql/facts.h"

struct reader {
    struct arena *arena;
    enum engine_kind engine;
    const struct dialect *dialect;
    const struct name_set *words;
    struct sql_facts *facts;
    struct error *error;
    unsigned depth;
    size_t steps_left;
    jmp_buf failure;
};

/* Set `arena`, `engine`, `facts` and `error` first. False when `work` failed. */
bool reader_run(struct reader *reader, void (*work)(struct reader *, void *), void *context);

/* `at` gives the error its position, and may be NULL; so may `hint`. */
_Noreturn void reader_fail(struct reader *reader, enum error_code code, const struct token *at,
                           const char *hint, const char *format, ...) PRINTF_LIKE(5, 6);
/* "`construct` is not allowed." */
_Noreturn void reader_deny(struct reader *reader, const struct token *at, const char *construct,
                           const char *hint);
/* As the engine would report a table, a column or a function that does not exist. */
_Noreturn void reader_fail_unknown(struct reader *reader, enum error_cause cause,
                                   const struct path *path);
/* For an error that is filled already. */
_Noreturn void reader_stop(struct reader *reader, const struct token *at);

/* Returns `memory` unless it is NULL. */
void *reader_need(struct reader *reader, void *memory);
#define READER_NEW(reader, type) ((type *)reader_need((reader), ARENA_NEW((reader)->arena, type)))
#define READER_PUSH(reader, items, count)                                                          \
    ((__typeof__(items))reader_need((reader), ARENA_PUSH((reader)->arena, items, count)))

/* Around each step of a recursion. */
void reader_descend(struct reader *reader);
static inline void reader_ascend(struct reader *reader)
{
    reader->depth--;
}
/* Counts the steps of searches, so that their sum stays linear in the statement's length. */
void reader_spend(struct reader *reader, size_t steps);

static inline bool reader_in(const struct reader *reader, unsigned dialects)
{
    return (reader->dialect->bit & dialects) != 0;
}

void reader_check_columns(struct reader *reader, size_t count);

size_t count_characters(struct text text);
struct text token_text(const struct reader *reader, const struct token *token);
struct text span_text(const struct reader *reader, struct span span);
/* Dotted and unquoted, NUL-terminated. */
const char *path_label(struct reader *reader, const struct path *path);
/* Borrows `text`. */
void reader_edit(struct reader *reader, uint32_t start, uint32_t end, struct text text);

/* Fills facts->tokens from facts->sql. */
void read_tokens(struct reader *reader);
/* Takes the quotes off a quoted name or a string. */
struct sql_name unquote(struct reader *reader, const struct token *token);
/* Fills the rest of the facts that the text alone gives. */
void parse_statement(struct reader *reader);
/* The same for a view's query, or for the CREATE VIEW around it. */
void parse_view_definition(struct reader *reader);

#endif
