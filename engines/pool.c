/* Opens, keeps and closes connections. */
#include <stdlib.h>

#include "engines/lease.h"

#define IDLE_LIFETIME_NS (300 * NS_PER_SECOND)
/* A failure to connect stands for some multiple of the time that it took. */
#define FAILURE_LIFETIME_FACTOR 4
#define LONGEST_FAILURE_LIFETIME_NS NS_PER_SECOND
#define PROBE_WAIT_NS (250 * NS_PER_MS)
#define FULL_SERVER_WAIT_NS NS_PER_SECOND

struct link {
    struct watch watch; /* first, so that a watch is its link */
    struct pool *pool;
    struct link *next_idle;
    int64_t idle_since_ns; /* 0 until pool_maintain has seen it idle */
};

struct pool {
    struct arena *arena;
    struct target target;
    const struct engine *engine;
    struct ledger_state ledger;
    atomic_int references;
    atomic_int holders; /* each link, and all the references as one */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct link *idle; /* last in, first out: the warmest connection serves */
    int64_t idle_count;
    int64_t busy_count;
    bool is_down;
    struct error failure;
    int64_t fail_until_ns;
    int64_t probe_started_ns; /* 0 unless one caller is trying a database that was down */
};

static void drop_holder(struct pool *pool)
{
    if (atomic_fetch_sub(&pool->holders, 1) != 1)
        return;
    pthread_mutex_destroy(&pool->lock);
    pthread_cond_destroy(&pool->changed);
    arena_destroy(pool->arena);
}

static void destroy_link(struct watch *watch)
{
    struct link *link = (struct link *)watch;
    link->pool->engine->disconnect(watch->connection);
    drop_holder(link->pool);
    free(link);
}

static struct link *open_link(struct pool *pool, struct error *error)
{
    struct link *link = calloc(1, sizeof(*link));
    if (link == NULL) {
        error_out_of_memory(error);
        return NULL;
    }
    struct connection *connection = pool->engine->connect(&pool->target, error);
    if (connection != NULL) {
        connection->engine = pool->engine;
        if (watch_attach(&link->watch, connection, destroy_link, error)) {
            link->pool = pool;
            atomic_fetch_add(&pool->holders, 1);
            return link;
        }
        pool->engine->disconnect(connection);
    }
    free(link);
    return NULL;
}

/* Closes the connections that have been idle since `before_ns`. */
static void close_idle(struct pool *pool, int64_t now_ns, int64_t before_ns)
{
    struct link *closing = NULL;
    pthread_mutex_lock(&pool->lock);
    for (struct link **at = &pool->idle; *at != NULL;) {
        struct link *link = *at;
        if (link->idle_since_ns == 0)
            link->idle_since_ns = now_ns;
        if (link->idle_since_ns > before_ns) {
            at = &link->next_idle;
            continue;
        }
        *at = link->next_idle;
        link->next_idle = closing;
        closing = link;
        pool->idle_count--;
    }
    pthread_mutex_unlock(&pool->lock);
    while (closing != NULL) {
        struct link *link = closing;
        closing = link->next_idle;
        watch_retire(&link->watch);
    }
}

/* The next three are called with the lock held. */

static struct link *take_idle(struct pool *pool)
{
    struct link *link = pool->idle;
    if (link != NULL) {
        pool->idle = link->next_idle;
        pool->idle_count--;
    }
    return link;
}

/* While a database is down, one caller at a time tries it. The others wait a moment for the
 * result, so that they do not fail just as it comes back. */
static bool may_connect(struct pool *pool)
{
    while (
        pool->probe_started_ns != 0 &&
        clock_cond_wait_until(&pool->changed, &pool->lock, pool->probe_started_ns + PROBE_WAIT_NS))
        continue;
    return !pool->is_down || (pool->probe_started_ns == 0 && clock_now_ns() >= pool->fail_until_ns);
}

/* Lets go of the lock meanwhile. */
static struct link *connect_link(struct pool *pool, struct error *error)
{
    int64_t started_ns = clock_now_ns();
    bool is_probe = pool->is_down;
    if (is_probe)
        pool->probe_started_ns = started_ns;
    pthread_mutex_unlock(&pool->lock);
    struct link *link = open_link(pool, error);
    int64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&pool->lock);

    if (is_probe)
        pool->probe_started_ns = 0;
    pool->is_down = link == NULL;
    if (pool->is_down) {
        int64_t lifetime_ns = FAILURE_LIFETIME_FACTOR * (now_ns - started_ns);
        if (lifetime_ns > LONGEST_FAILURE_LIFETIME_NS)
            lifetime_ns = LONGEST_FAILURE_LIFETIME_NS;
        pool->failure = *error;
        pool->fail_until_ns = now_ns + lifetime_ns;
    }
    pthread_cond_broadcast(&pool->changed);
    return link;
}

/* A server that takes no more connections may still serve on those that it has. */
static struct link *await_busy_link(struct pool *pool)
{
    int64_t until_ns = clock_now_ns() + FULL_SERVER_WAIT_NS;
    while (pool->idle == NULL && pool->busy_count > 0 &&
           clock_cond_wait_until(&pool->changed, &pool->lock, until_ns))
        continue;
    return take_idle(pool);
}

bool lease_connect(struct lease *lease, struct error *error)
{
    if (lease->connection != NULL && !lease->connection->is_broken)
        return true;
    lease_end(lease);

    struct pool *pool = lease->pool;
    pthread_mutex_lock(&pool->lock);
    struct link *link = take_idle(pool);
    if (link == NULL && may_connect(pool))
        link = connect_link(pool, error);
    if (link == NULL)
        link = await_busy_link(pool);
    if (link != NULL)
        pool->busy_count++;
    else
        *error = pool->failure;
    pthread_mutex_unlock(&pool->lock);

    lease->connection = link ? link->watch.connection : NULL;
    return link != NULL;
}

void lease_end(struct lease *lease)
{
    if (lease->connection == NULL)
        return;
    struct pool *pool = lease->pool;
    struct link *link = (struct link *)lease->connection->watch;
    pthread_mutex_lock(&pool->lock);
    bool is_kept = !lease->connection->is_broken && pool->idle_count < pool->target.pool_size;
    pool->busy_count--;
    if (is_kept) {
        link->idle_since_ns = 0;
        link->next_idle = pool->idle;
        pool->idle = link;
        pool->idle_count++;
    }
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    if (!is_kept)
        watch_retire(&link->watch);
    lease->connection = NULL;
}

bool lease_was_lost(struct lease *lease, const struct error *error)
{
    if (error->cause != CAUSE_CONNECTION_LOST)
        return false;
    lease_end(lease);
    close_idle(lease->pool, 1, INT64_MAX);
    return true;
}

static bool copy_target(struct arena *arena, const struct target *from, struct target *to)
{
    *to = *from;
    to->ca_file = arena_strdup(arena, from->ca_file);
    to->schema = arena_strdup(arena, from->schema);
    to->workspace = arena_strdup(arena, from->workspace);
    to->other_schemas = (struct name_list){ 0 };
    for (size_t i = 0; i < from->other_schemas.count; i++)
        name_list_add(arena, &to->other_schemas, arena_strdup(arena, from->other_schemas.items[i]));
    return endpoint_copy(arena, &from->endpoint, &to->endpoint) && !arena_is_exhausted(arena);
}

struct pool *pool_create(const struct target *target, struct error *error)
{
    struct arena *arena = arena_create(ARENA_UNBOUNDED);
    struct pool *pool = arena ? ARENA_NEW(arena, struct pool) : NULL;
    if (pool == NULL || !copy_target(arena, target, &pool->target)) {
        if (arena != NULL)
            arena_destroy(arena);
        error_out_of_memory(error);
        return NULL;
    }
    pool->arena = arena;
    pool->engine = engine_of(target->endpoint.engine);
    atomic_init(&pool->references, 1);
    atomic_init(&pool->holders, 1);
    pthread_mutex_init(&pool->lock, NULL);
    clock_cond_init(&pool->changed);
    return pool;
}

struct pool *pool_retain(struct pool *pool)
{
    atomic_fetch_add(&pool->references, 1);
    return pool;
}

void pool_release(struct pool *pool)
{
    if (pool == NULL || atomic_fetch_sub(&pool->references, 1) != 1)
        return;
    close_idle(pool, 1, INT64_MAX);
    drop_holder(pool);
}

void pool_maintain(struct pool *pool)
{
    int64_t now_ns = clock_now_ns();
    close_idle(pool, now_ns, now_ns - IDLE_LIFETIME_NS);
}

struct pool_counts pool_counts(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    struct pool_counts counts = { pool->idle_count + pool->busy_count, pool->busy_count };
    pthread_mutex_unlock(&pool->lock);
    return counts;
}

const struct target *pool_target(const struct pool *pool)
{
    return &pool->target;
}

struct ledger_state *pool_ledger_state(struct pool *pool)
{
    return &pool->ledger;
}
