/* Linked into ThreadSanitizer builds. librdkafka uses C11 threads, which glibc serves without
 * passing through the pthread functions that the sanitizer watches, so its threads would crash and
 * its locks go unseen. glibc's C11 types are the pthread types, byte for byte. */
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <threads.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr) */

struct start {
    thrd_start_t run;
    void *argument;
};

static int outcome(int code)
{
    return code == 0 ? thrd_success : code == ETIMEDOUT ? thrd_timedout : thrd_error;
}

static void *begin(void *context)
{
    struct start start = *(struct start *)context;
    free(context);
    return (void *)(intptr_t)start.run(start.argument);
}

int thrd_create(thrd_t *thread, thrd_start_t run, void *argument)
{
    struct start *start = malloc(sizeof *start);
    if (start == NULL)
        return thrd_nomem;
    *start = (struct start){ run, argument };
    int code = pthread_create(thread, NULL, begin, start);
    if (code != 0)
        free(start);
    return outcome(code);
}

int thrd_join(thrd_t thread, int *result)
{
    void *returned = NULL;
    int code = pthread_join(thread, &returned);
    if (result != NULL)
        *result = (int)(intptr_t)returned;
    return outcome(code);
}

void call_once(once_flag *flag, void (*run)(void))
{
    pthread_once((pthread_once_t *)flag, run);
}

int mtx_lock(mtx_t *lock)
{
    return outcome(pthread_mutex_lock((pthread_mutex_t *)lock));
}

int mtx_unlock(mtx_t *lock)
{
    return outcome(pthread_mutex_unlock((pthread_mutex_t *)lock));
}

int cnd_wait(cnd_t *condition, mtx_t *lock)
{
    return outcome(pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)lock));
}

int cnd_timedwait(cnd_t *condition, mtx_t *lock, const struct timespec *until)
{
    return outcome(
        pthread_cond_timedwait((pthread_cond_t *)condition, (pthread_mutex_t *)lock, until));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr) */
