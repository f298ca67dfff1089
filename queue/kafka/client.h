/* librdkafka clients made from the queue's settings, and the words for their faults. */
#ifndef SLUICE_QUEUE_KAFKA_CLIENT_H
#define SLUICE_QUEUE_KAFKA_CLIENT_H

#include <librdkafka/rdkafka.h>

#include "queue/adapter.h"

#define REQUEST_TIMEOUT_MS 5000
/* What the topics that we create allow. */
#define MAX_RECORD_BYTES (16 << 20)

enum client_role {
    ROLE_ADMIN,     /* metadata, topics and queue_append */
    ROLE_PUBLISHER, /* completions */
    ROLE_MEMBER,    /* jobs, in the group */
    ROLE_READER,    /* any topic, outside groups */
};

/* The client's opaque is the queue. */
rd_kafka_conf_t *kafka_client_configure(struct queue *queue, enum client_role role,
                                        struct error *error);
/* Takes `conf`, which may be NULL after a failed kafka_client_configure. */
rd_kafka_t *kafka_client_start(rd_kafka_conf_t *conf, enum client_role role, struct error *error);
int64_t kafka_client_setting(rd_kafka_t *client, const char *name);

/* "Kafka at … could not <doing>: …", with what librdkafka last logged and a hint. Returns false. */
bool kafka_fail(struct queue *queue, rd_kafka_resp_err_t code, struct error *error,
                const char *doing, ...) PRINTF_LIKE(4, 5);

/* Prefetched records of one topic, for one thread. */
struct feed {
    rd_kafka_t *client;
    rd_kafka_topic_t *topic;
    rd_kafka_queue_t *records;
    size_t run_count, run_bytes; /* since it was last empty */
};

/* Takes the client, also on failure. */
bool feed_open(struct feed *feed, rd_kafka_t *client, const char *topic, struct error *error);
void feed_close(struct feed *feed);
/* A record or an error, for rd_kafka_message_destroy; or NULL. */
rd_kafka_message_t *feed_next(struct feed *feed, int64_t wait_ms);

static inline struct text record_value(const rd_kafka_message_t *record)
{
    return (struct text){ record->payload != NULL ? record->payload : "", record->len };
}

int64_t record_unix_ms(const rd_kafka_message_t *record);

#endif
