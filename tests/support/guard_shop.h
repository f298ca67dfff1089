/* The shop of tests/cases as a hand-built catalog, and the guard in front of it. */
#ifndef SLUICE_TESTS_GUARD_SHOP_H
#define SLUICE_TESTS_GUARD_SHOP_H

#include "policy/guard.h"

struct guarded_database {
    struct database_policy policy;
    struct visibility *visibility;
};

/* With the policy `guarded` of the cases, or else an open one. It lasts as long as the process. */
const struct guarded_database *guard_shop(enum engine_kind engine, bool is_guarded);

/* Both passes of the guard. */
bool guard_check(struct arena *arena, const struct guarded_database *database, struct text sql,
                 enum guard_mode mode, struct verdict *verdict, struct error *error);

/* An empty catalog with the engine's usual default schema. */
struct catalog *begin_catalog(enum engine_kind engine, const char *database);
struct catalog_table *add_catalog_table(struct catalog *catalog, const char *schema,
                                        const char *name);
void add_catalog_column(struct catalog *catalog, struct catalog_table *table, const char *name);
/* Seals and releases the catalog, and applies database->policy to it. */
void finish_catalog(struct catalog *catalog, struct guarded_database *database);

/* The lines of a JSON Lines file, as an array. Any failure ends the process. */
struct value read_json_lines(struct arena *arena, const char *path);

/* Aborts if the guard lets a hidden name of the shop through, or contradicts itself. */
void check_guard_invariants(enum engine_kind engine, struct text sql);

#endif
