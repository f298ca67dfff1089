#include "vault/ticker.h"

#include <stdlib.h>

#include "base/clock.h"

struct ticker {
    int64_t (*tick)(void *context);
    void *context;
    pthread_t thread;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    bool is_woken;
    bool is_stopping;
};

static void *run(void *argument)
{
    struct ticker *ticker = argument;
    for (bool is_stopping = false; !is_stopping;) {
        int64_t pause_ms = ticker->tick(ticker->context);
        int64_t until_ns = clock_now_ns() + pause_ms * NS_PER_MS;
        pthread_mutex_lock(&ticker->lock);
        while (!ticker->is_woken && !ticker->is_stopping &&
               clock_cond_wait_until(&ticker->changed, &ticker->lock, until_ns))
            continue;
        ticker->is_woken = false;
        is_stopping = ticker->is_stopping;
        pthread_mutex_unlock(&ticker->lock);
    }
    return NULL;
}

static void release(struct ticker *ticker)
{
    pthread_cond_destroy(&ticker->changed);
    pthread_mutex_destroy(&ticker->lock);
    free(ticker);
}

struct ticker *ticker_start(int64_t (*tick)(void *context), void *context, struct error *error)
{
    struct ticker *ticker = malloc(sizeof *ticker);
    if (ticker == NULL) {
        error_out_of_memory(error);
        return NULL;
    }
    *ticker = (struct ticker){ .tick = tick, .context = context };
    pthread_mutex_init(&ticker->lock, NULL);
    clock_cond_init(&ticker->changed);
    if (pthread_create(&ticker->thread, NULL, run, ticker) == 0)
        return ticker;
    release(ticker);
    error_set(error, ERROR_INTERNAL, "A thread could not be started.");
    return NULL;
}

static void raise_flag(struct ticker *ticker, bool *flag)
{
    pthread_mutex_lock(&ticker->lock);
    *flag = true;
    pthread_cond_signal(&ticker->changed);
    pthread_mutex_unlock(&ticker->lock);
}

void ticker_wake(struct ticker *ticker)
{
    raise_flag(ticker, &ticker->is_woken);
}

void ticker_stop(struct ticker *ticker)
{
    if (ticker == NULL)
        return;
    raise_flag(ticker, &ticker->is_stopping);
    pthread_join(ticker->thread, NULL);
    release(ticker);
}
