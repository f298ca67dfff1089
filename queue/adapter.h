/* What a broker's adapter gives the front, and what the front gives every adapter. */
#ifndef SLUICE_QUEUE_ADAPTER_H
#define SLUICE_QUEUE_ADAPTER_H

#include "queue/custody.h"
#include "queue/health.h"

#define TOPIC_COUNT (TOPIC_CONTROL + 1)
#define MAX_TOPIC_NAME_BYTES 249
/* Notices matter for moments; readers open five minutes back. */
#define CONTROL_RETENTION_MS (600 * MS_PER_SECOND)
/* An adapter ends a batch of jobs once it has this many bytes. */
#define BATCH_BYTES ((size_t)4 << 20)

/* The delivery on which a job first runs alone, and the one on which it is given up. */
#define FIRST_ATTEMPT_ALONE 3U
#define FIRST_ATTEMPT_POISON 5U

struct queue {
    const struct queue_adapter *adapter;
    void *state; /* the adapter's */
    struct arena *arena;
    struct queue_settings settings;
    const char *topics[TOPIC_COUNT];
    struct health health;
    struct custody custody;
};

struct queue_reader {
    struct queue *queue;
    void *state; /* the adapter's */
    enum topic topic;
    bool is_private;
    char name[MAX_TOPIC_NAME_BYTES + 1];
};

/* One call of queue_receive. */
struct intake {
    size_t most;
    int64_t wait_ms;
    void (*accept)(void *context, const struct delivery *delivery);
    void *context;
};

/* One call of queue_reader_read. */
struct reading {
    int64_t wait_ms;
    void (*accept)(void *context, const struct entry *entry);
    void *context;
    bool at_end;
};

/* Each function serves the queue_* function of its name. `close` and `reader_close` also follow
 * an open that failed after it set `state`. */
struct queue_adapter {
    bool has_private_replies;
    bool (*open)(struct queue *queue, struct error *error);
    void (*close)(struct queue *queue);
    bool (*receive)(struct queue *queue, const struct intake *intake, struct error *error);
    /* Calls custody_release once the jobs are done with. */
    bool (*complete)(struct queue *queue, struct completion *completions, size_t count,
                     struct error *error);
    /* False when the broker would not take our writes. */
    bool (*maintain)(struct queue *queue, struct error *error);
    size_t (*message_limit)(struct queue *queue);
    bool (*append)(struct queue *queue, enum topic topic, struct text key, struct text body,
                   struct error *error);
    bool (*reader_open)(struct queue_reader *reader, int64_t from, struct error *error);
    bool (*reader_read)(struct queue_reader *reader, struct reading *reading, struct error *error);
    void (*reader_close)(struct queue_reader *reader);
    bool (*remove_dead)(struct queue *queue, const char *position, struct error *error);
    bool (*inspect)(struct queue *queue, struct arena *arena, struct queue_report *report,
                    struct error *error);
};

extern const struct queue_adapter redis_adapter;
extern const struct queue_adapter kafka_adapter;
extern const struct queue_adapter memory_adapter;

enum delivery_kind delivery_kind_of(unsigned attempt);
/* Gives the worker a job, unless it still holds that job. */
void queue_hand_out(struct queue *queue, const struct intake *intake, struct delivery *delivery);
/* What follows the scheme in queue.url. */
struct text queue_address(const struct queue *queue);
bool queue_has_tls_files(const struct queue_settings *settings);

#endif
