/* A text-to-SQL corpus in front of the guard: queries.jsonl, and ENGINE/DATABASE.sql beside it. */
#ifndef SLUICE_TESTS_GUARD_CORPUS_H
#define SLUICE_TESTS_GUARD_CORPUS_H

#include "tests/support/guard_shop.h"

struct corpus_query {
    struct text sql;
    /* Its allowlist has every table, and every table has one more column, which is masked. */
    const struct guarded_database *database;
};

struct corpus {
    struct arena *arena;
    struct corpus_query *queries;
    size_t count;
    struct guarded_database **databases;
    size_t database_count;
};

struct corpus corpus_load(const char *queries_path);
void corpus_free(struct corpus *corpus);

#endif
