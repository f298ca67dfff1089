#include "engines/mysql/prepared.h"

struct prepared *prepared_cache_take(struct prepared_cache *cache, struct text key)
{
    uint64_t hash = text_hash(key);
    struct prepared *oldest = &cache->entries[0];
    for (size_t i = 0; i < PREPARED_PER_CONNECTION; i++) {
        struct prepared *entry = &cache->entries[i];
        if (entry->hash == hash &&
            text_equals((struct text){ entry->key.data, entry->key.length }, key)) {
            entry->last_use = ++cache->uses;
            return entry;
        }
        if (entry->last_use < oldest->last_use)
            oldest = entry;
    }
    oldest->key.length = 0;
    oldest->hash = hash;
    oldest->last_use = ++cache->uses;
    return oldest;
}

void prepared_remember(struct prepared *entry, struct text key)
{
    buffer_add(&entry->key, key);
}

void prepared_forget(struct prepared *entry)
{
    if (entry->handle)
        mysql_stmt_close(entry->handle);
    buffer_free(&entry->key);
    *entry = (struct prepared){ 0 };
}

void prepared_cache_clear(struct prepared_cache *cache)
{
    for (size_t i = 0; i < PREPARED_PER_CONNECTION; i++)
        prepared_forget(&cache->entries[i]);
}
