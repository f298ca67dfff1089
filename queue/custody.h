/* The deliveries that this worker has been handed and has not completed. Any thread. */
#ifndef SLUICE_QUEUE_CUSTODY_H
#define SLUICE_QUEUE_CUSTODY_H

#include "base/clock.h"
#include "queue/queue.h"

/* A receipt's words. The first two name the job at its broker, and are never both zero. */
enum { RECEIPT_MAJOR, RECEIPT_MINOR, RECEIPT_BYTES, RECEIPT_FLAGS };

#define CUSTODY_MAX_JOBS 4096
#define CUSTODY_MAX_BYTES ((size_t)24 << 20)

struct custody {
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t released;
    size_t count;
    size_t bytes;
    bool is_alone;
    struct custody_slot {
        uint64_t major, minor;
    } slots[2 * CUSTODY_MAX_JOBS];
};

void custody_init(struct custody *custody);
void custody_destroy(struct custody *custody);

/* How many more jobs may be handed out, waiting up to wait_ms for that to be any. */
size_t custody_room(struct custody *custody, int64_t wait_ms);
/* Whether nothing is held, waiting up to wait_ms for that. */
bool custody_is_empty(struct custody *custody, int64_t wait_ms);
bool custody_holds(struct custody *custody, const struct receipt *receipt);
/* False when the job is held already. The caller stays within custody_room. */
bool custody_take(struct custody *custody, const struct delivery *delivery);
void custody_release(struct custody *custody, const struct completion *completions, size_t count);

#endif
