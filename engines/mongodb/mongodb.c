#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engines/mongodb/adapter.h"

/* The driver names a file of counters in /dev/shm as it is loaded, in every command. A killed
 * process would leave it there, and the next one with the same id would print a warning. */
__attribute__((constructor)) static void unlink_driver_counters(void)
{
    char name[32];
    snprintf(name, sizeof(name), "/mongoc-%d", (int)getpid());
    shm_unlink(name);
}

static void start(void)
{
    mongoc_log_set_handler(NULL, NULL); /* the default one prints logins' troubles to stdout */
    mongoc_init();
    unlink_driver_counters(); /* newer drivers make the file only now */
}

const struct engine mongodb_engine = {
    .start = start,
    .stop = mongoc_cleanup,
    .connect = mongo_connect,
    .disconnect = mongo_disconnect,
    .read = mongo_read,
    .write = mongo_write,
    .rollback = mongo_rollback,
    .load_catalog = mongo_load_catalog,
    .interrupt = mongo_interrupt,
    .ledger = {
        .create_statement = "db." LEDGER_TABLE ".createIndex({created_at: 1})",
        .create = mongo_ledger_create,
        .commit_with = mongo_ledger_commit_with,
        .insert = mongo_ledger_insert,
        .settle = mongo_ledger_settle,
        .find = mongo_ledger_find,
        .prune = mongo_ledger_prune,
    },
};
