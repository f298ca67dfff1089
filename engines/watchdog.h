/* One thread that stops the calls that run too long, are cancelled or fetch too large a row. */
#ifndef SLUICE_ENGINES_WATCHDOG_H
#define SLUICE_ENGINES_WATCHDOG_H

#include <sys/queue.h>

#include "base/clock.h"
#include "engines/engine.h"

struct watch_bounds {
    const struct halt *halt; /* or NULL */
    int64_t stop_at_ns;
    int64_t max_row_bytes;
    bool has_right_of_way; /* over other large rows in transit */
};

/* What the watchdog knows of the call in progress. */
struct watched_call {
    struct watch_bounds bounds;
    bool is_abandoned;
    bool is_cut;
    bool was_crowded_out;    /* its row was within the limit, but too many were in transit */
    int64_t interrupt_at_ns; /* 0 while the call may go on */
    int64_t cut_at_ns;
    bool is_measured;
    uint64_t rows_seen;
    int64_t row_start; /* bytes read from the socket when rows_seen last moved */
};

/* One for each connection. Only watchdog.c touches the members. */
struct watch {
    LIST_ENTRY(watch) others; /* under the watchdog's lock */
    struct connection *connection;
    void (*destroy)(struct watch *watch);
    atomic_bool is_active;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t interrupt_returned;
    struct watched_call call;
    bool is_interrupting;
    bool is_retired;
};

/* Starts the watchdog if need be. `destroy` closes the connection and frees the watch. */
bool watch_attach(struct watch *watch, struct connection *connection,
                  void (*destroy)(struct watch *watch), struct error *error);
/* Calls `destroy`, now or once an interrupt has returned. */
void watch_retire(struct watch *watch);

/* Around each call into an adapter. After watch_end, either no interrupt is under way or the
 * connection is broken. It says why the call was stopped. */
void watch_begin(struct watch *watch, struct watch_bounds bounds);
enum stop_reason watch_end(struct watch *watch);
/* Why a call under these bounds may not go on. */
enum stop_reason watch_verdict(const struct watch_bounds *bounds, int64_t now_ns);

/* False while an interrupt is still under way. */
bool watchdog_stop(void);

#endif
