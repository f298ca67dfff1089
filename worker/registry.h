/* Records by name that are made on first use and kept as long as the worker. The names come from
 * the policy, never from a job, which bounds them. Any thread. */
#ifndef SLUICE_WORKER_REGISTRY_H
#define SLUICE_WORKER_REGISTRY_H

#include <pthread.h>

#include "base/map.h"

struct registry {
    pthread_mutex_t lock; /* held around every call below; its owner may guard records with it */
    struct arena *arena;
    struct map by_name;
    struct registry_entry *entries; /* in the order they were made */
    size_t count;
};

struct registry_entry {
    struct text name;
    void *record;
};

bool registry_init(struct registry *registry);
void registry_free(struct registry *registry);
/* A new record is zeroed. NULL when memory ran out. */
void *registry_get(struct registry *registry, struct text name, size_t size);

#endif
