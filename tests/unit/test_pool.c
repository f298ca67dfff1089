/* The pool over a real SQLite file: the engine's own refusals, which the guard otherwise hides, and
 * running out of memory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engines/engine.h"

#include <cmocka.h>

static char workspace[] = "/tmp/sluice-pool-XXXXXX";
static const struct halt never;

static struct pool *open_pool(struct error *error)
{
    struct target target = { .endpoint = { .engine = ENGINE_SQLITE, .database = "test.db" },
                             .timeout_ms = 30000,
                             .pool_size = 1,
                             .writable = true,
                             .may_create_ledger = true,
                             .workspace = workspace,
                             .create_if_missing = true,
                             .max_file_bytes = 1 << 20 };
    return pool_create(&target, error);
}

static struct text describe(void *context, const struct error *failure)
{
    (void)context;
    return failure ? TEXT("failed") : TEXT("done");
}

/* A write when it has a job's id. */
static bool run_statement(struct pool *pool, struct statement statement, const char *job_id,
                          int64_t *number, struct error *error)
{
    struct run run = { arena_create(ARENA_UNBOUNDED), &never, 30000, 10, 1000,
                       .sink = sink_of_number(number) };
    struct write_order order = { { "agent", job_id, "digest" },
                                 .max_affected_rows = 10,
                                 .describe = describe };
    bool succeeded = job_id ? pool_write(pool, &statement, &run, &order, error)
                            : pool_read(pool, &statement, &run, error);
    arena_destroy(run.arena);
    return succeeded;
}

static enum error_code outcome_of(struct pool *pool, struct statement statement, const char *job_id)
{
    struct error error;
    int64_t number = 0;
    return run_statement(pool, statement, job_id, &number, &error) ? ERROR_NONE : error.code;
}

static int set_up(void **state)
{
    struct error error;
    engines_start();
    assert_non_null(mkdtemp(workspace));
    *state = open_pool(&error);
    struct statement create = {
        TEXT("CREATE TABLE items (id INTEGER PRIMARY KEY, label UNIQUE CHECK (label > 0))"),
        .changes_schema = true
    };
    return outcome_of(*state, create, "create") != ERROR_NONE;
}

static int tear_down(void **state)
{
    char path[sizeof(workspace) + 16];
    pool_release(*state);
    engines_stop();
    snprintf(path, sizeof(path), "%s/test.db", workspace);
    return unlink(path) || rmdir(workspace);
}

static void the_engine_refuses_what_a_read_may_not_do(void **state)
{
    static const struct {
        const char *sql;
        enum error_code code;
    } cases[] = {
        { "WITH k AS (SELECT 1) UPDATE items SET label = 1 WHERE id = 1", ERROR_READ_ONLY },
        { "CREATE TEMP TABLE t (x)", ERROR_STATEMENT_DENIED },
        { "VACUUM", ERROR_READ_ONLY },
        { "SELECT 1; DELETE FROM items", ERROR_STATEMENT_DENIED },
        { "ATTACH ':memory:' AS other", ERROR_STATEMENT_DENIED },
        { "PRAGMA user_version = 5", ERROR_STATEMENT_DENIED },
        { "SELECT * FROM pragma_database_list", ERROR_STATEMENT_DENIED },
        { "BEGIN", ERROR_STATEMENT_DENIED },
        { "SELECT count(*) FROM SLUICE_LEDGER", ERROR_TABLE_DENIED },
        { "SELECT 1; -- done", ERROR_NONE },
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        enum error_code code =
            outcome_of(*state, (struct statement){ text_of(cases[i].sql) }, NULL);
        if (code != cases[i].code)
            fail_msg("%s gave %s", cases[i].sql, error_code_name(code));
    }
}

static void a_write_changes_no_schema(void **state)
{
    assert_int_equal(outcome_of(*state, (struct statement){ TEXT("DROP TABLE items") }, "drop"),
                     ERROR_STATEMENT_DENIED);
}

static bool allows_all_but_label(const void *context, const char *table, const char *column,
                                 const char *inside)
{
    (void)context;
    (void)table;
    (void)inside;
    return !text_is(text_of(column), "label");
}

static void a_cached_statement_meets_each_callers_check(void **state)
{
    struct statement statement = { TEXT("SELECT * FROM items") };
    assert_int_equal(outcome_of(*state, statement, NULL), ERROR_NONE);
    statement.check.allows = allows_all_but_label;
    assert_int_equal(outcome_of(*state, statement, NULL), ERROR_TABLE_DENIED);
}

static void a_catalog_is_whole_or_an_error_when_memory_runs_out(void **state)
{
    (void)state;
    struct catalog *catalog = NULL;
    size_t nth = 0;
    while (catalog == NULL) {
        struct error error;
        arena_fail_after(++nth);
        struct pool *pool = open_pool(&error);
        catalog = pool ? pool_load_catalog(pool, &error) : NULL;
        arena_fail_after(0);
        pool_release(pool);
        assert_true(catalog != NULL || error.code == ERROR_LIMIT_EXCEEDED ||
                    error.code == ERROR_INTERNAL);
    }
    assert_true(nth > 10);
    assert_int_equal(catalog->table_count, 1);
    assert_int_equal(catalog->tables[0].column_count, 2);
    assert_int_equal(catalog->tables[0].constraint_count, 3);
    catalog_release(catalog);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_engine_refuses_what_a_read_may_not_do),
        cmocka_unit_test(a_write_changes_no_schema),
        cmocka_unit_test(a_cached_statement_meets_each_callers_check),
        cmocka_unit_test(a_catalog_is_whole_or_an_error_when_memory_runs_out),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
