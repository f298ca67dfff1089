/* Bounds SQLite's memory. SQLite heeds an interrupt only between rows, so a stopped statement is
 * also refused large blocks: that ends a long chain of calls on large values. */
#include "engines/sqlite/session.h"

/* For all connections together. Past the first, page caches stop growing. */
#define SOFT_HEAP_BYTES (INT64_C(32) << 20)
#define HARD_HEAP_BYTES (INT64_C(96) << 20)
/* More than any page, so that a rollback always gets what it needs. */
#define LARGE_BLOCK_BYTES (128 << 10)

static sqlite3_mem_methods underlying;
static _Thread_local const struct connection *running;

static void *allocate(int size)
{
    if (size > LARGE_BLOCK_BYTES && running != NULL && running->stop != STOP_NONE)
        return NULL;
    return underlying.xMalloc(size);
}

void lite_bound_memory(void)
{
    if (sqlite3_config(SQLITE_CONFIG_GETMALLOC, &underlying) == SQLITE_OK) {
        sqlite3_mem_methods methods = underlying;
        methods.xMalloc = allocate;
        sqlite3_config(SQLITE_CONFIG_MALLOC, &methods);
    }
    sqlite3_hard_heap_limit64(HARD_HEAP_BYTES);
    sqlite3_soft_heap_limit64(SOFT_HEAP_BYTES);
}

void lite_charge_memory_to(const struct connection *connection)
{
    running = connection;
}
