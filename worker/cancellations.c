#include "worker/cancellations.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/map.h"
#include "policy/policy.h"

#define MAX_GENERATION_BYTES ((size_t)8 << 20)

/* Maps agent and id to the time at which they are forgotten. */
struct generation {
    struct arena *arena;
    struct map ends_by_job;
};

/* The older generation is dropped whole when the newer is full or old enough. */
struct cancellations {
    _Atomic int64_t last_end_ns; /* so that most jobs need not take the lock */
    pthread_mutex_t lock;        /* guards the rest */
    int64_t rotated_ns;
    struct generation newer;
    struct generation older;
};

struct job_key {
    char bytes[2 * (MAX_NAME_BYTES + 1)];
};

static struct text make_key(struct job_key *key, const char *agent, const char *id)
{
    char *end = mempcpy(key->bytes, agent, strnlen(agent, MAX_NAME_BYTES));
    *end++ = '\0';
    end = mempcpy(end, id, strnlen(id, MAX_NAME_BYTES + 1));
    return (struct text){ key->bytes, (size_t)(end - key->bytes) };
}

struct cancellations *cancellations_create(void)
{
    struct cancellations *cancellations = calloc(1, sizeof *cancellations);
    if (cancellations != NULL)
        pthread_mutex_init(&cancellations->lock, NULL);
    return cancellations;
}

void cancellations_destroy(struct cancellations *cancellations)
{
    if (cancellations == NULL)
        return;
    arena_destroy(cancellations->newer.arena);
    arena_destroy(cancellations->older.arena);
    free(cancellations);
}

void cancellations_add(struct cancellations *cancellations, const char *agent, const char *id)
{
    static const int64_t memory_ns = CANCELLATION_MEMORY_MS * NS_PER_MS;
    int64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&cancellations->lock);
    struct generation *newer = &cancellations->newer;
    if (newer->arena == NULL || arena_size(newer->arena) > MAX_GENERATION_BYTES ||
        now_ns > cancellations->rotated_ns + memory_ns) {
        arena_destroy(cancellations->older.arena);
        cancellations->older = *newer;
        *newer = (struct generation){ arena_create(ARENA_UNBOUNDED) };
        cancellations->rotated_ns = now_ns;
    }
    struct job_key storage;
    struct text key = make_key(&storage, agent, id);
    int64_t *end_ns = newer->arena ? ARENA_NEW(newer->arena, int64_t) : NULL;
    if (end_ns != NULL && (key.data = arena_copy(newer->arena, key)) != NULL) {
        cancellations->last_end_ns = *end_ns = now_ns + memory_ns;
        map_put(newer->arena, &newer->ends_by_job, key, end_ns);
    }
    pthread_mutex_unlock(&cancellations->lock);
}

bool cancellations_has(struct cancellations *cancellations, const char *agent, const char *id)
{
    if (cancellations->last_end_ns == 0 || clock_now_ns() > cancellations->last_end_ns)
        return false;
    struct job_key storage;
    struct text key = make_key(&storage, agent, id);
    pthread_mutex_lock(&cancellations->lock);
    const int64_t *end_ns = map_get(&cancellations->newer.ends_by_job, key);
    if (end_ns == NULL)
        end_ns = map_get(&cancellations->older.ends_by_job, key);
    bool has = end_ns != NULL && clock_now_ns() <= *end_ns;
    pthread_mutex_unlock(&cancellations->lock);
    return has;
}
