/* The guard's cost on a corpus, with an allowlist on and a masked column in every table.
 * Each figure covers both passes, the rewriting, and wiping the arena. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "tests/support/guard_corpus.h"

#define ROUNDS 21

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static int64_t quantile(int64_t *times, size_t count, size_t percent)
{
    qsort(times, count, sizeof(*times), compare_times);
    return times[count * percent / 100];
}

static int64_t time_query(struct arena *arena, const struct guarded_database *database,
                          struct text sql)
{
    int64_t times[ROUNDS];
    for (size_t i = 0; i < ROUNDS; i++) {
        struct verdict verdict;
        struct error error;
        int64_t start = clock_now_ns();
        if (!guard_check(arena, database, sql, GUARD_READS, &verdict, &error)) {
            fprintf(stderr, "%s\n%.*s\n", error.message, TEXT_ARGS(sql));
            exit(1);
        }
        arena_reset(arena);
        times[i] = clock_now_ns() - start;
    }
    return quantile(times, ROUNDS, 50);
}

static void report_engine(struct arena *arena, const struct corpus *corpus, enum engine_kind engine)
{
    int64_t *times = arena_array(corpus->arena, corpus->count + 1, sizeof(*times));
    size_t count = 0;
    for (size_t i = 0; i < corpus->count; i++) {
        const struct corpus_query *query = &corpus->queries[i];
        if (query->database->policy.engine == engine)
            times[count++] = time_query(arena, query->database, query->sql);
    }
    if (count == 0)
        return;
    struct text one_row = TEXT("SELECT id, total, status FROM orders WHERE id = 7");
    printf("%-10s %8zu %10.2f %8.2f %11.2f\n", engine_names[engine], count,
           (double)quantile(times, count, 50) / 1e3, (double)quantile(times, count, 99) / 1e3,
           (double)time_query(arena, guard_shop(engine, true), one_row) / 1e3);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "Usage: guard_bench CORPUS/queries.jsonl\n");
        return 2;
    }
    struct corpus corpus = corpus_load(argv[1]);
    struct arena *arena = arena_create(ARENA_UNBOUNDED);
    printf("%-10s %8s %10s %8s %11s\n", "engine", "queries", "median_us", "p99_us", "one_row_us");
    for (enum engine_kind engine = 0; engine < ENGINE_KIND_COUNT; engine++)
        report_engine(arena, &corpus, engine);
    arena_destroy(arena);
    corpus_free(&corpus);
    return 0;
}
