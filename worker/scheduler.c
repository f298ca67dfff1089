#include "worker/scheduler.h"

#include <semaphore.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "worker/read_ahead.h"

#define EXPRESS_RUNNERS 6
/* A job takes up to a hundred times its size while it runs, so large ones take turns. A lane may
 * always run one, and so a stalled database holds half of the worker's share at most. */
#define MAX_LARGE_BYTES_IN_LANE ((size_t)512 << 10)
#define MAX_LARGE_BYTES (2 * MAX_JOB_BYTES)
#ifdef SLUICE_SANITIZED
#define RUNNER_STACK_BYTES ((size_t)16 << 20)
#else
#define RUNNER_STACK_BYTES ((size_t)2 << 20)
#endif

struct runner {
    struct scheduler *scheduler;
    pthread_t thread;
    sem_t wake;
    struct job *job; /* under the lock; NULL on waking means stop */
    int64_t since_ns;
    struct runner *next; /* in the idle stack, or in a list to wake */
};

struct scheduler {
    void (*run)(void *context, struct job *job);
    void (*finish)(void *context, struct job *job, enum workload rest);
    void *context;
    int64_t concurrency;

    pthread_mutex_t lock; /* guards the rest, and every lane */
    pthread_cond_t has_room;
    struct lane general;
    struct lane express[2];     /* the second for writes, whose ledger may be out of reach */
    struct lane *waiting_lanes; /* those with jobs; one that starts a job moves to the end */
    struct runner *idle;        /* the last to finish comes first: its memory is warm */
    size_t waiting;
    int64_t running;
    size_t held_bytes;
    size_t large_bytes;
    bool is_stopping;
    struct read_ahead ahead;

    size_t runner_count;
    struct runner runners[];
};

static void enqueue(struct scheduler *scheduler, struct lane *lane, struct job *job)
{
    if (lane->first_turn == NULL) {
        struct lane **end = &scheduler->waiting_lanes;
        while (*end != NULL)
            end = &(*end)->next_waiting;
        *end = lane;
        lane->next_waiting = NULL;
    }
    lane_push(lane, job);
}

static int64_t idle_runners(const struct scheduler *scheduler)
{
    return scheduler->concurrency -
           (scheduler->running - scheduler->express[0].running - scheduler->express[1].running);
}

static bool has_memory_for(const struct scheduler *scheduler, const struct lane *lane, size_t bytes)
{
    return bytes == 0 ||
           (scheduler->large_bytes + bytes <= MAX_LARGE_BYTES &&
            (lane->large_bytes == 0 || lane->large_bytes + bytes <= MAX_LARGE_BYTES_IN_LANE));
}

static bool may_start(const struct scheduler *scheduler, const struct lane *lane)
{
    if (lane->running >= lane->limit ||
        !has_memory_for(scheduler, lane, lane->first_turn->large_bytes))
        return false;
    if (lane->is_express)
        return true;
    /* Several stalled databases must not take the last runners from one that has none. */
    int64_t idle = idle_runners(scheduler);
    bool is_crowded = lane->running > 0 && lane->running < scheduler->concurrency - idle;
    return idle > (is_crowded ? scheduler->concurrency / 8 : 0);
}

static struct lane **find_startable(struct scheduler *scheduler)
{
    struct lane **link = &scheduler->waiting_lanes;
    while (*link != NULL && !may_start(scheduler, *link))
        link = &(*link)->next_waiting;
    return *link != NULL && !scheduler->is_stopping ? link : NULL;
}

static void assign(struct scheduler *scheduler, struct lane **link, struct runner *runner,
                   int64_t now_ns)
{
    struct lane *lane = *link;
    runner->job = lane_pop(lane);
    runner->since_ns = now_ns;
    lane->running++;
    lane->large_bytes += runner->job->large_bytes;
    scheduler->large_bytes += runner->job->large_bytes;
    scheduler->running++;
    if (--scheduler->waiting == read_ahead_low_mark(&scheduler->ahead))
        pthread_cond_signal(&scheduler->has_room);

    *link = lane->next_waiting;
    lane->next_waiting = NULL;
    if (lane->first_turn != NULL) {
        while (*link != NULL)
            link = &(*link)->next_waiting;
        *link = lane;
    }
}

static void *run_jobs(void *context);

static struct runner *find_runner(struct scheduler *scheduler)
{
    struct runner *runner = scheduler->idle;
    if (runner != NULL) {
        scheduler->idle = runner->next;
        return runner;
    }
    if (scheduler->runner_count == (size_t)scheduler->concurrency + EXPRESS_RUNNERS)
        return NULL;
    runner = &scheduler->runners[scheduler->runner_count];
    runner->scheduler = scheduler;
    sem_init(&runner->wake, 0, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, RUNNER_STACK_BYTES);
    bool is_started = pthread_create(&runner->thread, &attributes, run_jobs, runner) == 0;
    pthread_attr_destroy(&attributes);
    if (!is_started) {
        log_warning("no_thread", "Cannot start another runner thread, so jobs wait longer.");
        return NULL;
    }
    scheduler->runner_count++;
    return runner;
}

/* Starts every job that can start. Runners are woken after the lock is let go, and need not take
 * it. */
static void dispatch_and_unlock(struct scheduler *scheduler, int64_t now_ns)
{
    struct runner *chosen = NULL, **end = &chosen, *runner;
    for (struct lane **link;
         (link = find_startable(scheduler)) && (runner = find_runner(scheduler));) {
        assign(scheduler, link, runner, now_ns);
        runner->next = NULL;
        *end = runner;
        end = &runner->next;
    }
    pthread_mutex_unlock(&scheduler->lock);
    while ((runner = chosen) != NULL) {
        chosen = runner->next;
        sem_post(&runner->wake);
    }
}

/* Called with the lock, which it lets go. False when the runner has gone idle. */
static bool take_next_and_unlock(struct runner *runner, int64_t now_ns)
{
    struct scheduler *scheduler = runner->scheduler;
    struct lane **link = find_startable(scheduler);
    if (link != NULL) {
        assign(scheduler, link, runner, now_ns);
    } else {
        runner->next = scheduler->idle;
        scheduler->idle = runner;
    }
    dispatch_and_unlock(scheduler, now_ns);
    return link != NULL;
}

static enum workload free_place(struct scheduler *scheduler, const struct job *job)
{
    job->lane->running--;
    job->lane->large_bytes -= job->large_bytes;
    scheduler->large_bytes -= job->large_bytes;
    scheduler->running--;
    scheduler->held_bytes -= job->held_bytes;
    scheduler->ahead.finished_in_period++;
    if (scheduler->running == 0 && scheduler->waiting == 0)
        return WORKLOAD_NONE;
    return job->lane->first_turn != NULL && scheduler->waiting > (size_t)job->lane->limit
               ? WORKLOAD_BACKLOG
               : WORKLOAD_SOME;
}

/* False when the runner has gone idle. */
static bool run_job(struct runner *runner, struct job *job)
{
    struct scheduler *scheduler = runner->scheduler;
    scheduler->run(scheduler->context, job);

    int64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&scheduler->lock);
    runner->job = NULL;
    enum workload rest = free_place(scheduler, job);
    if (rest != WORKLOAD_NONE) {
        bool has_job = take_next_and_unlock(runner, now_ns);
        scheduler->finish(scheduler->context, job, rest);
        return has_job;
    }
    /* Now `finish` may take its time, so the runner is not offered for a job until afterwards. */
    pthread_mutex_unlock(&scheduler->lock);
    scheduler->finish(scheduler->context, job, rest);
    pthread_mutex_lock(&scheduler->lock);
    return take_next_and_unlock(runner, clock_now_ns());
}

static void *run_jobs(void *context)
{
    struct runner *runner = context;
    pthread_setname_np(pthread_self(), "runner");
    for (bool has_job = false;; has_job = run_job(runner, runner->job)) {
        while (!has_job && sem_wait(&runner->wake) != 0)
            continue;
        if (runner->job == NULL)
            return NULL;
    }
}

struct scheduler *
scheduler_create(int64_t concurrency, void (*run)(void *context, struct job *job),
                 void (*finish)(void *context, struct job *job, enum workload rest), void *context)
{
    size_t runners = (size_t)concurrency + EXPRESS_RUNNERS;
    struct scheduler *scheduler = calloc(1, sizeof *scheduler + runners * sizeof(struct runner));
    if (scheduler == NULL)
        return NULL;
    scheduler->run = run;
    scheduler->finish = finish;
    scheduler->context = context;
    scheduler->concurrency = concurrency;
    scheduler->general.limit = concurrency / 4 + 1;
    for (size_t i = 0; i < ARRAY_LENGTH(scheduler->express); i++) {
        scheduler->express[i].limit = EXPRESS_RUNNERS / 2;
        scheduler->express[i].is_express = true;
    }
    pthread_mutex_init(&scheduler->lock, NULL);
    clock_cond_init(&scheduler->has_room);
    return scheduler;
}

void scheduler_stop(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    scheduler->is_stopping = true;
    pthread_mutex_unlock(&scheduler->lock);
    while (scheduler_counts(scheduler).running > 0)
        clock_sleep_ms(5);
    for (size_t i = 0; i < scheduler->runner_count; i++) {
        sem_post(&scheduler->runners[i].wake);
        pthread_join(scheduler->runners[i].thread, NULL);
    }
}

void scheduler_destroy(struct scheduler *scheduler)
{
    if (scheduler == NULL)
        return;
    for (struct lane *lane = scheduler->waiting_lanes; lane != NULL; lane = lane->next_waiting) {
        for (struct job *job; (job = lane_pop(lane)) != NULL;)
            job_destroy(job);
    }
    free(scheduler);
}

struct lane *scheduler_general_lane(struct scheduler *scheduler)
{
    return &scheduler->general;
}

struct lane *scheduler_express_lane(struct scheduler *scheduler, const struct job *job)
{
    return &scheduler->express[job->may_write];
}

static size_t measure_room(struct scheduler *scheduler)
{
    struct holdings held = { scheduler->waiting, (size_t)scheduler->running, scheduler->held_bytes,
                             idle_runners(scheduler) > 0 };
    return read_ahead_room(&scheduler->ahead, held, clock_now_ns());
}

size_t scheduler_wait_for_room(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    size_t room = measure_room(scheduler);
    if (room == 0) {
        clock_cond_wait_until(&scheduler->has_room, &scheduler->lock,
                              scheduler->ahead.period_start_ns + READ_AHEAD_PERIOD_NS);
        room = measure_room(scheduler);
    }
    pthread_mutex_unlock(&scheduler->lock);
    return room;
}

void scheduler_submit(struct scheduler *scheduler, struct job *jobs)
{
    if (jobs == NULL)
        return;
    int64_t now_ns = jobs->received_ns;
    pthread_mutex_lock(&scheduler->lock);
    for (struct job *job = jobs, *next; job != NULL; job = next) {
        next = job->next;
        job->held_bytes = arena_size(job->arena);
        job->large_bytes =
            job->is_outline && job->error.code == ERROR_NONE ? job->delivery.body.length : 0;
        scheduler->held_bytes += job->held_bytes;
        if (job->lane->first_turn == NULL && job->kind == JOB_DELIVERED)
            read_ahead_note_free_lane(&scheduler->ahead, scheduler->waiting, now_ns);
        scheduler->waiting++;
        enqueue(scheduler, job->lane, job);
    }
    dispatch_and_unlock(scheduler, now_ns);
}

static void cancel_if_named(struct job *job, const char *agent, const char *id)
{
    if (job != NULL && id != NULL && job->id != NULL && job->agent != NULL &&
        strcmp(job->id, id) == 0 && strcmp(job->agent, agent) == 0)
        job->halt.cancelled = true;
}

/* Cancels the named job, if any, and moves every halted one to the express lane. */
static void sweep(struct scheduler *scheduler, const char *agent, const char *id)
{
    int64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&scheduler->lock);
    for (size_t i = 0; i < scheduler->runner_count; i++)
        cancel_if_named(scheduler->runners[i].job, agent, id);

    struct job *all = NULL, **end = &all;
    for (struct lane *lane = scheduler->waiting_lanes; lane != NULL; lane = lane->next_waiting) {
        while ((*end = lane_pop(lane)) != NULL)
            end = &(*end)->next;
    }
    scheduler->waiting_lanes = NULL;
    for (struct job *job = all, *next; job != NULL; job = next) {
        next = job->next;
        cancel_if_named(job, agent, id);
        enqueue(scheduler,
                job_is_halted(job, now_ns) ? scheduler_express_lane(scheduler, job) : job->lane,
                job);
    }
    dispatch_and_unlock(scheduler, now_ns);
}

void scheduler_cancel(struct scheduler *scheduler, const char *agent, const char *id)
{
    sweep(scheduler, agent, id);
}

void scheduler_expire(struct scheduler *scheduler)
{
    sweep(scheduler, NULL, NULL);
}

struct scheduler_counts scheduler_counts(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    struct scheduler_counts counts = { scheduler->waiting, (size_t)scheduler->running };
    for (size_t i = 0; i < scheduler->runner_count; i++) {
        const struct runner *runner = &scheduler->runners[i];
        if (runner->job != NULL &&
            (counts.oldest_start_ns == 0 || runner->since_ns < counts.oldest_start_ns))
            counts.oldest_start_ns = runner->since_ns;
    }
    pthread_mutex_unlock(&scheduler->lock);
    return counts;
}
