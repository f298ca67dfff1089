#include <pg_query.h>

#include "base/encoding.h"
#include "tests/support/sql_oracle.h"

/* libpg_query overflows the stack on long chains of operators. */
#define LONGEST_INPUT 2000

struct walk {
    const struct sql_facts *facts;
    struct agreement *agreement;
    size_t write_count;
};

static const char *name_at(const struct value *names, size_t index)
{
    const char *name =
        value_as_string(value_get(value_get(&names->items[index], "String"), "sval"));
    return name ? name : "";
}

/* The grammar's own forms, such as EXTRACT and DOUBLE PRECISION, come out in pg_catalog. */
static void check_use(struct walk *walk, const struct value *node, const char *key)
{
    const struct value *names = value_get(node, key);
    int64_t location = 0;
    value_as_int64(value_get(node, "location"), &location);
    const char *written = walk->facts->sql.data + (location > 0 ? location : 0);
    bool is_grammar = names->count == 2 && strcmp(name_at(names, 0), "pg_catalog") == 0 &&
                      strncasecmp(written, "pg_catalog", strlen("pg_catalog")) != 0;
    if (!is_grammar && !has_use(walk->facts, name_at(names, names->count - 1)))
        note_missed(walk->agreement, key, name_at(names, names->count - 1));
}

/* A type's modifiers look like columns, but the engine takes only their names. */
static void check_column(struct walk *walk, const struct value *fields)
{
    const char *name = name_at(fields, fields->count - 1);
    for (size_t i = 0; i < walk->facts->reference_count; i++) {
        if (text_is(name_text(walk->facts->references[i]->path.name), name))
            return;
    }
    note_missed(walk->agreement, "column", name[0] ? name : "*");
}

static void check_member(struct walk *walk, const struct value *node, const struct member *member)
{
    struct sql_name key = name_of(member->key);
    if (name_is(key, "relname") && !has_table(walk->facts, member->value.text.data))
        note_missed(walk->agreement, "table", member->value.text.data);
    else if (name_is_among(key, "funcname names"))
        check_use(walk, node, member->key.data);
    else if (name_is(key, "fields"))
        check_column(walk, &member->value);
    else if (name_is_among(key, "insertstmt updatestmt deletestmt mergestmt"))
        walk->write_count++;
    else if (name_is(key, "intoclause") ||
             (name_is(key, "lockingclause") && walk->facts->lock == NULL))
        note_missed(walk->agreement, "clause", member->key.data);
}

static void visit(struct walk *walk, const struct value *node)
{
    for (size_t i = 0; node->kind == VALUE_ARRAY && i < node->count; i++)
        visit(walk, &node->items[i]);
    for (size_t i = 0; node->kind == VALUE_OBJECT && i < node->count; i++) {
        const struct member *member = &node->members[i];
        check_member(walk, node, member);
        if (!name_is_among(name_of(member->key), "typmods options lockedrels"))
            visit(walk, &member->value);
    }
}

static void compare(struct arena *arena, const struct sql_facts *facts, const char *json,
                    struct agreement *agreement)
{
    struct value tree;
    struct error error;
    if (!json_decode_stored(arena, text_of(json), &tree, &error))
        return;
    struct walk walk = { .facts = facts, .agreement = agreement };
    visit(&walk, &tree);
    LIST_EACH (write, facts->writes)
        walk.write_count--;
    if (walk.write_count != 0)
        note_missed(agreement, "a", "write");
    if (value_get(&tree, "stmts")->count != 1)
        note_missed(agreement, "a", "statement");
}

struct agreement ask_postgres_parser(struct text sql)
{
    struct agreement agreement = { 0 };
    if (sql.length > LONGEST_INPUT || text_has_nul(sql) || !utf8_is_valid(sql) ||
        text_without_bom(sql).length != sql.length)
        return agreement;
    struct arena *arena = arena_create(ARENA_UNBOUNDED);
    sql.data = arena_copy(arena, sql);
    PgQueryParseResult result = pg_query_parse(sql.data);
    agreement.is_valid = result.error == NULL;
    const struct sql_facts *facts = read_facts(arena, ENGINE_POSTGRES, sql, &agreement);
    if (agreement.is_valid && facts != NULL)
        compare(arena, facts, result.parse_tree, &agreement);
    pg_query_free_parse_result(result);
    arena_destroy(arena);
    return agreement;
}
