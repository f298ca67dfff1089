/* Reads every partition of a Kafka topic, outside any group. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "queue/kafka/kafka.h"

#define MAX_BATCH_ENTRIES 1000
#define RECOUNT_EVERY_NS (5 * NS_PER_SECOND)

struct topic_reader {
    struct feed feed;
    int64_t *positions; /* by partition: the next offset to read */
    int partitions;
    int64_t next_recount_ns;
    bool has_read;
};

/* Each partition's first offset at or after a time; or at RD_KAFKA_OFFSET_BEGINNING or _END.
 * The admin client asks, since the reader's own connection is busy waiting for records. */
static rd_kafka_topic_partition_list_t *
ask_offsets(const struct queue_reader *reader, int partitions, int64_t when, struct error *error)
{
    struct kafka *kafka = reader->queue->state;
    rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_new(partitions);
    for (int32_t partition = 0; partition < partitions; partition++)
        rd_kafka_topic_partition_list_add(offsets, reader->name, partition)->offset = when;
    rd_kafka_resp_err_t fault =
        rd_kafka_offsets_for_times(kafka->admin, offsets, REQUEST_TIMEOUT_MS);
    for (int i = 0; i < offsets->cnt && fault == 0; i++)
        fault = offsets->elems[i].err;
    if (fault == 0)
        return offsets;
    rd_kafka_topic_partition_list_destroy(offsets);
    kafka_fail(reader->queue, fault, error, "give the offsets of %s", reader->name);
    return NULL;
}

/* Sets the positions of the partitions from state->partitions on, where the broker has one. */
static bool place(const struct queue_reader *reader, int partitions, int64_t when,
                  struct error *error)
{
    struct topic_reader *state = reader->state;
    rd_kafka_topic_partition_list_t *offsets = ask_offsets(reader, partitions, when, error);
    if (offsets == NULL)
        return false;
    for (int i = 0; i < offsets->cnt; i++) {
        const rd_kafka_topic_partition_t *found = &offsets->elems[i];
        if (found->partition >= state->partitions && found->offset >= 0)
            state->positions[found->partition] = found->offset;
    }
    rd_kafka_topic_partition_list_destroy(offsets);
    return true;
}

/* Starts on the partitions that are new to this reader. */
static bool cover_partitions(const struct queue_reader *reader, int64_t from, struct error *error)
{
    struct kafka *kafka = reader->queue->state;
    struct topic_reader *state = reader->state;
    struct topic_facts facts;
    state->next_recount_ns = clock_now_ns() + RECOUNT_EVERY_NS;
    rd_kafka_resp_err_t fault = topic_look_up(kafka->admin, kafka->topics[reader->topic], &facts);
    if (fault != 0 || facts.fault != 0)
        return kafka_fail(reader->queue, fault != 0 ? fault : facts.fault, error,
                          "show the topic %s", reader->name);
    if (facts.partitions <= state->partitions)
        return true;
    int64_t *more = realloc(state->positions, (size_t)facts.partitions * sizeof *more);
    if (more == NULL)
        return error_out_of_memory(error);
    state->positions = more;
    memset(more + state->partitions, 0,
           (size_t)(facts.partitions - state->partitions) * sizeof *more);
    /* A partition with nothing since `from` is read from its end as it was before we asked. */
    int64_t edge = from == QUEUE_FROM_START ? RD_KAFKA_OFFSET_BEGINNING : RD_KAFKA_OFFSET_END;
    if (!place(reader, facts.partitions, edge, error) ||
        (from > 0 && !place(reader, facts.partitions, from, error)))
        return false;
    for (; state->partitions < facts.partitions; state->partitions++) {
        if (rd_kafka_consume_start_queue(state->feed.topic, state->partitions,
                                         more[state->partitions], state->feed.records) != 0)
            return kafka_fail(reader->queue, rd_kafka_last_error(), error, "read %s", reader->name);
    }
    return true;
}

bool kafka_reader_open(struct queue_reader *reader, int64_t from, struct error *error)
{
    struct queue *queue = reader->queue;
    struct topic_reader *state = reader->state = calloc(1, sizeof *state);
    if (state == NULL)
        return error_out_of_memory(error);
    if (!topic_need(queue, reader->topic, error))
        return false;
    rd_kafka_t *client =
        kafka_client_start(kafka_client_configure(queue, ROLE_READER, error), ROLE_READER, error);
    if (!feed_open(&state->feed, client, reader->name, error))
        return false;
    /* Left to itself, the client would look for the partitions' leaders only a second later. */
    topic_look_up(client, state->feed.topic, &(struct topic_facts){ 0 });
    return cover_partitions(reader, from, error);
}

static struct text header_of(const rd_kafka_message_t *record, const char *name)
{
    rd_kafka_headers_t *headers = NULL;
    const void *value = NULL;
    size_t size = 0;
    if (rd_kafka_message_headers(record, &headers) != 0 ||
        rd_kafka_header_get_last(headers, name, &value, &size) != 0)
        return TEXT("");
    return (struct text){ value, size };
}

static void hand_over(const struct queue_reader *reader, const struct reading *reading,
                      const rd_kafka_message_t *record)
{
    char position[48];
    snprintf(position, sizeof position, "%" PRId32 "-%" PRId64, record->partition, record->offset);
    struct entry entry = {
        .body = record_value(record),
        .key = { record->key, record->key_len },
        .position = position,
        .unix_ms = record_unix_ms(record),
    };
    if (reader->topic == TOPIC_DEAD) {
        entry.reason = header_of(record, HEADER_REASON);
        entry.part = header_of(record, HEADER_PART);
        entry.removes = header_of(record, HEADER_REMOVES);
    }
    reading->accept(reading->context, &entry);
}

static bool check_end(const struct queue_reader *reader, struct reading *reading,
                      struct error *error)
{
    struct topic_reader *state = reader->state;
    if (clock_now_ns() >= state->next_recount_ns &&
        !cover_partitions(reader, QUEUE_FROM_START, error))
        return false;
    rd_kafka_topic_partition_list_t *ends =
        ask_offsets(reader, state->partitions, RD_KAFKA_OFFSET_END, error);
    if (ends == NULL)
        return false;
    reading->at_end = true;
    for (int i = 0; i < ends->cnt; i++)
        reading->at_end &= state->positions[ends->elems[i].partition] >= ends->elems[i].offset;
    rd_kafka_topic_partition_list_destroy(ends);
    return true;
}

bool kafka_reader_read(struct queue_reader *reader, struct reading *reading, struct error *error)
{
    struct topic_reader *state = reader->state;
    /* The first call says at once that there is nothing to catch up on. */
    int64_t wait_ms = state->has_read ? reading->wait_ms : 0;
    state->has_read = true;
    size_t count = 0, bytes = 0;
    for (; count < MAX_BATCH_ENTRIES && bytes < BATCH_BYTES; wait_ms = 0) {
        rd_kafka_message_t *record = feed_next(&state->feed, wait_ms);
        if (record == NULL) {
            /* Replies are awaited one by one, and nobody needs to hear of their end each time. */
            bool is_hurried = reader->topic == TOPIC_REPLIES && wait_ms == 0 &&
                              reading->wait_ms > 0 && clock_now_ns() < state->next_recount_ns;
            return is_hurried || check_end(reader, reading, error);
        }
        rd_kafka_resp_err_t fault = record->err;
        bool is_edge = fault == RD_KAFKA_RESP_ERR__PARTITION_EOF;
        if (fault == 0 || is_edge)
            state->positions[record->partition] = record->offset + !is_edge;
        if (fault == 0) {
            hand_over(reader, reading, record);
            count++;
            bytes += record->len;
        }
        rd_kafka_message_destroy(record);
        if (fault != 0 && !is_edge)
            return kafka_fail(reader->queue, fault, error, "read %s", reader->name);
    }
    return true;
}

void kafka_reader_close(struct queue_reader *reader)
{
    struct topic_reader *state = reader->state;
    for (int32_t partition = 0; partition < state->partitions; partition++)
        rd_kafka_consume_stop(state->feed.topic, partition);
    feed_close(&state->feed);
    free(state->positions);
    free(state);
}
