#include "tests/support/guard_shop.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/encoding.h"
#include "base/file.h"

static const struct {
    const char *schema, *name, *definition;
    const char *columns[8];
} shop_tables[] = {
    { NULL,
      "customers",
      NULL,
      { "id", "email", "name", "status", "password_hash", "api_key", "created_at" } },
    { NULL, "orders", NULL, { "id", "customer_id", "total", "status", "note", "updated", "drop" } },
    { NULL, "payroll", NULL, { "id", "name", "salary_note" } },
    { "archive", "orders", NULL, { "id", "customer_id", "total", "status", "note" } },
    { NULL,
      "active_customers",
      "CREATE VIEW active_customers AS SELECT id, email, password_hash AS login_token "
      "FROM customers WHERE status = 'active'",
      { "id", "email", "login_token" } },
    { NULL,
      "order_totals",
      "SELECT customer_id, count(*) AS order_count, sum(total) AS spent FROM orders "
      "GROUP BY customer_id",
      { "customer_id", "order_count", "spent" } },
};

static void require(bool holds, const char *what, struct text detail)
{
    if (!holds) {
        fprintf(stderr, "%s: %.*s\n", what, TEXT_ARGS(detail));
        abort();
    }
}

struct catalog *begin_catalog(enum engine_kind engine, const char *database)
{
    struct catalog *catalog = catalog_create(engine);
    require(catalog != NULL, "out of memory", TEXT(""));
    catalog->database = arena_strdup(catalog->arena, database);
    catalog->default_schema = engine == ENGINE_POSTGRES ? "public"
                              : engine == ENGINE_SQLITE ? "main"
                              : engine == ENGINE_MYSQL  ? catalog->database
                                                        : "dbo";
    catalog->table_names_ignore_case = engine == ENGINE_SQLITE || engine == ENGINE_SQLSERVER;
    return catalog;
}

struct catalog_table *add_catalog_table(struct catalog *catalog, const char *schema,
                                        const char *name)
{
    struct catalog_table *table = ARENA_PUSH(catalog->arena, catalog->tables, catalog->table_count);
    table->schema = schema ? schema : catalog->default_schema;
    table->name = name;
    return table;
}

void add_catalog_column(struct catalog *catalog, struct catalog_table *table, const char *name)
{
    ARENA_PUSH(catalog->arena, table->columns, table->column_count)->name = name;
}

void finish_catalog(struct catalog *catalog, struct guarded_database *database)
{
    struct error error = { 0 };
    require(catalog_seal(catalog, &error), "sealing", text_of(error.message));
    database->policy.engine = catalog->engine;
    database->visibility = visibility_create(catalog, &database->policy, &error);
    require(database->visibility != NULL, "visibility", text_of(error.message));
    catalog_release(catalog);
}

static struct catalog *make_shop(enum engine_kind engine)
{
    struct catalog *catalog = begin_catalog(engine, "shop");
    for (size_t i = 0; i < ARRAY_LENGTH(shop_tables); i++) {
        struct catalog_table *table =
            add_catalog_table(catalog, shop_tables[i].schema, shop_tables[i].name);
        table->definition = shop_tables[i].definition;
        table->kind = table->definition ? TABLE_VIEW : TABLE_PLAIN;
        for (const char *const *column = shop_tables[i].columns; *column != NULL; column++)
            add_catalog_column(catalog, table, *column);
        ARENA_PUSH(catalog->arena, table->indexes, table->index_count)->name = "by_id";
    }
    const struct catalog_function functions[] = {
        { catalog->default_schema, "tax", false, false },
        { catalog->default_schema, "send_mail", false, true },
        { "pg_catalog", "to_json", true, false },
    };
    for (size_t i = 0; i < ARRAY_LENGTH(functions); i++)
        *ARENA_PUSH(catalog->arena, catalog->functions, catalog->function_count) = functions[i];
    return catalog;
}

const struct guarded_database *guard_shop(enum engine_kind engine, bool is_guarded)
{
    static const char *tables[] = { "customers", "orders", "active_customers", "order_totals" };
    static const char *masks[] = { "customers.password_hash", "api_key" };
    static struct guarded_database shops[ENGINE_KIND_COUNT][2];
    struct guarded_database *shop = &shops[engine][is_guarded];
    if (shop->visibility != NULL)
        return shop;
    if (is_guarded)
        shop->policy = (struct database_policy){ .has_allowlist = true,
                                                 .tables = { tables, ARRAY_LENGTH(tables) },
                                                 .mask = { masks, ARRAY_LENGTH(masks) } };
    finish_catalog(make_shop(engine), shop);
    return shop;
}

bool guard_check(struct arena *arena, const struct guarded_database *database, struct text sql,
                 enum guard_mode mode, struct verdict *verdict, struct error *error)
{
    return guard_check_text(arena, &database->policy, sql, mode, verdict, error) &&
           guard_check_names(arena, &database->policy, database->visibility, verdict, error);
}

struct value read_json_lines(struct arena *arena, const char *path)
{
    struct error error = { 0 };
    struct text rest;
    bool is_read = file_read(arena, path, (size_t)64 << 20, &rest, &error);
    require(is_read, path, text_of(error.message));
    struct value lines = value_array();
    while (rest.length > 0) {
        struct text line = { rest.data, strcspn(rest.data, "\n") };
        struct value value;
        require(json_decode(arena, line, &value, &error), path, line);
        value_append(arena, &lines, value);
        rest = text_after(rest, line.length + (line.length < rest.length));
    }
    return lines;
}

static void check_accepted(struct arena *arena, enum engine_kind engine,
                           const struct verdict *verdict)
{
    for (size_t i = 0; i < verdict->tables.count; i++)
        require(strcmp(verdict->tables.items[i], "payroll") != 0, "an unlisted table passed",
                verdict->text);
    /* What the guard wrote is one statement of the same kind, with the same parameters. */
    struct verdict again;
    struct error error;
    bool passes = guard_check_text(arena, &guard_shop(engine, false)->policy, verdict->text,
                                   GUARD_DDL, &again, &error);
    require(!passes || (again.effect == verdict->effect &&
                        again.parameter_count == verdict->parameter_count),
            "the rewriting changed the statement", verdict->text);
}

void check_guard_invariants(enum engine_kind engine, struct text sql)
{
    struct arena *arena = arena_create((size_t)256 << 20);
    struct verdict verdict;
    struct error error;
    if (guard_check(arena, guard_shop(engine, false), sql, GUARD_READS, &verdict, &error))
        require(verdict.effect == SQL_READS, "a write passed as a read", sql);
    if (guard_check(arena, guard_shop(engine, true), sql, GUARD_DDL, &verdict, &error))
        check_accepted(arena, engine, &verdict);
    else
        require(error.code != ERROR_INTERNAL && error.message[0] != '\0', "a bad refusal", sql);
    struct buffer normalized = { .arena = arena };
    guard_normalize(&normalized, engine, sql);
    require(normalized.length <= sql.length, "normalizing made it longer", sql);
    arena_destroy(arena);
}
