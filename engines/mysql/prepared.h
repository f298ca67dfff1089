/* One connection's prepared statements, of which the least recently used makes way. */
#ifndef SLUICE_ENGINES_MYSQL_PREPARED_H
#define SLUICE_ENGINES_MYSQL_PREPARED_H

#include <mysql.h>

#include "base/buffer.h"

/* Small, because all of a server's clients share max_prepared_stmt_count. */
#define PREPARED_PER_CONNECTION 32

struct prepared {
    MYSQL_STMT *handle;
    struct buffer key; /* empty unless `handle` is prepared and may be used again */
    uint64_t hash;
    uint64_t last_use;
};

struct prepared_cache {
    struct prepared entries[PREPARED_PER_CONNECTION];
    uint64_t uses;
};

/* The entry that has this key, else one to prepare anew, whose key is empty. */
struct prepared *prepared_cache_take(struct prepared_cache *cache, struct text key);
void prepared_remember(struct prepared *entry, struct text key);
/* Closes the handle, after reading any rows that it has left. */
void prepared_forget(struct prepared *entry);
void prepared_cache_clear(struct prepared_cache *cache);

#endif
