/* An engine's bare driver: eight threads that each run a prepared range query on `orders` and look
 * at every cell. It prints what it measured as JSON.
 *
 *     bare URL ROWS SECONDS
 */
#include <mongoc/mongoc.h>
#include <mysql.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/endpoint.h"

#define THREADS 8
#define KEYS 100000
#define COLUMNS 8
#define CELL_BYTES 256

static const char *url;
static struct endpoint endpoint;
static const char *query;
static int rows;
static int64_t ends_ns;
static atomic_long calls, failed;

/* Counts the call that gave `rows_seen`, unless that is negative. False when time is up. */
static bool next_key(int *key, int rows_seen)
{
    if (rows_seen >= 0) {
        calls++;
        failed += rows_seen != rows;
    }
    int64_t now_ns = clock_now_ns();
    *key = (int)(text_hash((struct text){ (const char *)&now_ns, sizeof now_ns }) % KEYS) + 1;
    return now_ns < ends_ns;
}

static void *run_mysql(void *unused)
{
    MYSQL *mysql = mysql_init(NULL);
    if (!mysql_real_connect(mysql, endpoint.hosts[0].name, endpoint.username, endpoint.password,
                            endpoint.database, (unsigned)endpoint.hosts[0].port, NULL, 0))
        abort();
    int key;
    char cells[COLUMNS][CELL_BYTES];
    MYSQL_BIND keys[2] = { { .buffer_type = MYSQL_TYPE_LONG, .buffer = &key },
                           { .buffer_type = MYSQL_TYPE_LONG, .buffer = &key } };
    MYSQL_BIND results[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++)
        results[i] = (MYSQL_BIND){ .buffer_type = MYSQL_TYPE_STRING,
                                   .buffer = cells[i],
                                   .buffer_length = CELL_BYTES };
    MYSQL_STMT *statement = mysql_stmt_init(mysql);
    if (mysql_stmt_prepare(statement, query, strlen(query)) ||
        mysql_stmt_bind_param(statement, keys) || mysql_stmt_bind_result(statement, results))
        abort();
    for (int seen = -1; next_key(&key, seen);) {
        mysql_stmt_execute(statement);
        for (seen = 0; mysql_stmt_fetch(statement) == 0;)
            seen++;
    }
    mysql_stmt_close(statement);
    mysql_close(mysql);
    return unused;
}

static void *run_sqlite(void *unused)
{
    sqlite3 *database;
    sqlite3_stmt *statement;
    if (sqlite3_open_v2(endpoint.database, &database, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX,
                        NULL) ||
        sqlite3_prepare_v2(database, query, -1, &statement, NULL))
        abort();
    for (int key, seen = -1; next_key(&key, seen); sqlite3_reset(statement)) {
        sqlite3_bind_int(statement, 1, key);
        sqlite3_bind_int(statement, 2, key);
        for (seen = 0; sqlite3_step(statement) == SQLITE_ROW; seen++) {
            for (int i = 0; i < COLUMNS; i++)
                sqlite3_column_text(statement, i);
        }
    }
    sqlite3_finalize(statement);
    sqlite3_close(database);
    return unused;
}

static void *run_mongodb(void *unused)
{
    mongoc_client_t *client = mongoc_client_new(url);
    mongoc_collection_t *orders = mongoc_client_get_collection(client, endpoint.database, "orders");
    bson_t *options = BCON_NEW("batchSize", BCON_INT32(rows + 1));
    for (int key, seen = -1; next_key(&key, seen);) {
        bson_t *filter = rows == 1 ? BCON_NEW("_id", BCON_INT32(key))
                                   : BCON_NEW("_id", "{", "$gte", BCON_INT32(key), "$lt",
                                              BCON_INT32(key + rows), "}");
        mongoc_cursor_t *cursor = mongoc_collection_find_with_opts(orders, filter, options, NULL);
        const bson_t *document;
        for (seen = 0; mongoc_cursor_next(cursor, &document); seen++)
            bson_count_keys(document);
        mongoc_cursor_destroy(cursor);
        bson_destroy(filter);
    }
    bson_destroy(options);
    mongoc_collection_destroy(orders);
    mongoc_client_destroy(client);
    return unused;
}

int main(int argc, char **argv)
{
    static void *(*const drivers[ENGINE_KIND_COUNT])(void *) = {
        [ENGINE_MYSQL] = run_mysql,
        [ENGINE_SQLITE] = run_sqlite,
        [ENGINE_MONGODB] = run_mongodb,
    };
    static struct arena *arena;
    struct error error;
    arena = arena_create(ARENA_UNBOUNDED);
    if (argc != 4 || !arena || !endpoint_read_url(arena, text_of(argv[1]), &endpoint, &error) ||
        !drivers[endpoint.engine]) {
        (void)fputs("usage: bare URL ROWS SECONDS\n", stderr);
        return EXIT_FAILURE;
    }
    url = argv[1];
    rows = (int)strtol(argv[2], NULL, 10);
    query = rows == 1
                ? "SELECT * FROM orders WHERE id = ?"
                : arena_printf(arena, "SELECT * FROM orders WHERE id >= ? AND id < ? + %d", rows);
    mongoc_init();
    mysql_library_init(0, NULL, NULL);
    int64_t began_ns = clock_now_ns();
    ends_ns = began_ns + (int64_t)(strtod(argv[3], NULL) * NS_PER_SECOND);
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, drivers[endpoint.engine], NULL) != 0)
            abort();
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("{\"calls\":%ld,\"failed\":%ld,\"seconds\":%f}\n", calls, failed,
           (double)(clock_now_ns() - began_ns) / NS_PER_SECOND);
    return EXIT_SUCCESS;
}
