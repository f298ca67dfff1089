/* T-SQL's cases and corpus, on hand-built catalogs: no SQL Server is needed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "tests/support/guard_corpus.h"

#include <cmocka.h>

static const char *with_single_blanks(struct arena *arena, struct text sql)
{
    struct buffer out = { .arena = arena };
    sql = text_trim(sql);
    for (size_t i = 0; i < sql.length; i++) {
        if (sql.data[i] != ' ' || sql.data[i - 1] != ' ')
            buffer_add_char(&out, sql.data[i]);
    }
    return buffer_text(&out).data;
}

/* What is wrong with the guard's answer to the case, or NULL. */
static const char *judge(struct arena *arena, const struct value *row)
{
    const struct value *args = value_get(row, "args"), *expect = value_get(row, "expect");
    const struct value *query = value_get(args, "query"), *codes = value_get(expect, "error");
    struct text sql = (query ? query : value_get(args, "statement"))->text;
    const struct guarded_database *shop =
        guard_shop(ENGINE_SQLSERVER, text_is(value_get(row, "database")->text, "guarded"));
    enum guard_mode mode = query ? GUARD_READS : GUARD_WRITES;
    struct verdict verdict;
    struct error error;
    bool passes = value_get(expect, "by_text")
                      ? guard_check_text(arena, &shop->policy, sql, mode, &verdict, &error)
                      : guard_check(arena, shop, sql, mode, &verdict, &error);
    if (!passes && (codes == NULL || !text_is(codes->items[0].text, error_code_name(error.code))))
        return arena_printf(arena, "%s: %s", error_code_name(error.code), error.message);
    if (passes && codes != NULL)
        return "it passed";
    const struct value *runs = value_get(expect, "runs");
    const char *written = runs && passes ? with_single_blanks(arena, verdict.text) : NULL;
    return written && !text_is(runs->text, written) ? written : NULL;
}

static void answers_each_case(void **state)
{
    (void)state;
    struct arena *arena = arena_create(ARENA_UNBOUNDED);
    struct value cases = read_json_lines(arena, SLUICE_TESTS_DIR "/cases/guards.sqlserver.jsonl");
    size_t failures = 0;
    for (size_t i = 0; i < cases.count; i++) {
        const char *fault = judge(arena, &cases.items[i]);
        if (fault != NULL)
            print_error("%s: %s\n", value_as_string(value_get(&cases.items[i], "name")), fault);
        failures += fault != NULL;
    }
    assert_true(cases.count > 200);
    assert_int_equal(failures, 0);
    arena_destroy(arena);
}

static void passes_the_corpus_under_an_allowlist_and_masks(void **state)
{
    (void)state;
    const char *folder = getenv("SLUICE_TEST_CORPUS");
    if (folder == NULL)
        skip();
    struct arena *arena = arena_create(ARENA_UNBOUNDED);
    struct corpus corpus = corpus_load(arena_printf(arena, "%s/queries.jsonl", folder));
    size_t passed = 0;
    for (size_t i = 0; i < corpus.count; i++) {
        const struct corpus_query *query = &corpus.queries[i];
        struct verdict verdict;
        struct error error;
        if (query->database->policy.engine != ENGINE_SQLSERVER)
            continue;
        if (guard_check(arena, query->database, query->sql, GUARD_READS, &verdict, &error))
            passed++;
        else
            print_error("%s\n    %s\n", error.message, query->sql.data);
    }
    assert_int_equal(passed, 465);
    corpus_free(&corpus);
    arena_destroy(arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_each_case),
        cmocka_unit_test(passes_the_corpus_under_an_allowlist_and_masks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
