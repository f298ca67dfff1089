#include "worker/registry.h"

bool registry_init(struct registry *registry)
{
    *registry = (struct registry){ .arena = arena_create(ARENA_UNBOUNDED) };
    pthread_mutex_init(&registry->lock, NULL);
    return registry->arena != NULL;
}

void registry_free(struct registry *registry)
{
    arena_destroy(registry->arena);
}

void *registry_get(struct registry *registry, struct text name, size_t size)
{
    void *record = map_get(&registry->by_name, name);
    if (record != NULL)
        return record;
    record = arena_alloc(registry->arena, size);
    name.data = arena_copy(registry->arena, name);
    struct registry_entry *entry =
        record && name.data ? ARENA_PUSH(registry->arena, registry->entries, registry->count)
                            : NULL;
    if (entry == NULL)
        return NULL;
    *entry = (struct registry_entry){ name, record };
    if (map_put(registry->arena, &registry->by_name, name, record))
        return record;
    registry->count--;
    return NULL;
}
