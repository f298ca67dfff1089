#include "tests/support/sql_oracle.h"

#include <stdio.h>
#include <stdlib.h>

#include "policy/sql/reader.h"

static void parse(struct reader *reader, void *context)
{
    (void)context;
    parse_statement(reader);
}

struct sql_facts *read_facts(struct arena *arena, enum engine_kind engine, struct text sql,
                             struct agreement *agreement)
{
    struct error error;
    struct sql_facts *facts = ARENA_NEW(arena, struct sql_facts);
    *facts = (struct sql_facts){ .sql = sql, .mode = GUARD_WRITES };
    struct reader reader = { .arena = arena, .engine = engine, .facts = facts, .error = &error };
    agreement->is_read = reader_run(&reader, parse, NULL);
    agreement->is_mistake = !agreement->is_read && error.code == ERROR_QUERY_FAILED;
    return agreement->is_read ? facts : NULL;
}

void require_agreement(struct agreement agreement, struct text sql)
{
    if (agreement.missed[0] != '\0') {
        fprintf(stderr, "The reader missed %s in: %.*s\n", agreement.missed, TEXT_ARGS(sql));
        abort();
    }
}

bool has_table(const struct sql_facts *facts, const char *name)
{
    for (const struct sql_source *table = facts->tables; table; table = table->next_table) {
        if (name_is(table->path.name, name))
            return true;
    }
    return false;
}

bool has_use(const struct sql_facts *facts, const char *name)
{
    LIST_EACH (use, facts->uses) {
        if (name_is(use->path.name, name))
            return true;
    }
    return false;
}

void note_missed(struct agreement *agreement, const char *kind, const char *name)
{
    snprintf(agreement->missed, sizeof(agreement->missed), "%s %s", kind, name);
}
