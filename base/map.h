/* A hash table from text to pointers, which lives in an arena and borrows its keys. */
#ifndef SLUICE_BASE_MAP_H
#define SLUICE_BASE_MAP_H

#include "base/arena.h"

/* `{ 0 }` is empty. */
struct map {
    struct map_slot *slots;
    size_t capacity;
    size_t count;
};

void *map_get(const struct map *map, struct text key);
/* Replaces an earlier item. `item` is not NULL. */
bool map_put(struct arena *arena, struct map *map, struct text key, const void *item);

#endif
