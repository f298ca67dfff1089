/* This worker in the consumer group: partitions come and go, and offsets are committed.
 *
 * Jobs arrive on a queue of their own, apart from the group's events, so that a worker with no
 * room still takes part in a rebalance without pausing or dropping what it has fetched. */
#include <stdlib.h>

#include "base/log.h"
#include "queue/kafka/kafka.h"

#define COMMIT_EVERY_NS (100 * NS_PER_MS)
#define POLL_EVERY_NS NS_PER_SECOND
/* How long running jobs get to finish before their partition moves and they run twice. */
#define HANDOVER_WAIT_MS 1000
#define GOODBYE_POLL_MS 10
#define UNSUBSCRIBE_WAIT_NS (10 * NS_PER_SECOND)
#define CLOSE_WAIT_NS (3 * NS_PER_SECOND)
/* librdkafka looks for the group's coordinator for ever, and reports nothing meanwhile. */
#define COORDINATOR_WAIT_NS (15 * NS_PER_SECOND)
#define JOIN_GROUP_API_KEY 11
#define LEAVE_GROUP_API_KEY 13

static struct membership *membership_of(struct queue *queue)
{
    return &((struct kafka *)queue->state)->membership;
}

struct tally *membership_tally(const struct membership *membership, int64_t partition)
{
    return partition >= 0 && (size_t)partition < membership->tally_count
               ? membership->tallies[partition]
               : NULL;
}

int64_t membership_end_offset(struct queue *queue, int32_t partition)
{
    int64_t start = -1, end = -1;
    rd_kafka_get_watermark_offsets(membership_of(queue)->feed.client, queue->topics[TOPIC_JOBS],
                                   partition, &start, &end);
    return end;
}

/* True once no commit is under way and the last one has not just failed. */
static bool collect_commit(struct membership *membership, int wait_ms)
{
    if (!membership->is_committing)
        return true;
    rd_kafka_event_t *answer = rd_kafka_queue_poll(membership->commits, wait_ms);
    if (answer == NULL)
        return false;
    membership->is_committing = false;
    rd_kafka_resp_err_t fault = rd_kafka_event_error(answer);
    const rd_kafka_topic_partition_list_t *offsets = rd_kafka_event_topic_partition_list(answer);
    for (int i = 0; offsets != NULL && i < offsets->cnt && fault == 0; i++)
        fault = offsets->elems[i].err;
    rd_kafka_event_destroy(answer);
    if (fault == 0)
        return true;
    log_debug("commit_failed", "Kafka refused a commit: %s", rd_kafka_err2str(fault));
    pthread_mutex_lock(&membership->lock);
    for (size_t i = 0; i < membership->tally_count; i++) {
        if (membership->tallies[i] != NULL)
            membership->tallies[i]->is_changed = true;
    }
    pthread_mutex_unlock(&membership->lock);
    return false;
}

static void add_offset(rd_kafka_topic_partition_list_t *offsets, const char *topic,
                       int32_t partition, struct tally *tally, bool is_leaving)
{
    struct buffer note = { 0 };
    int64_t offset = tally_write_note(tally, is_leaving, &note);
    if (offset >= 0 && !note.failed) {
        rd_kafka_topic_partition_t *entry =
            rd_kafka_topic_partition_list_add(offsets, topic, partition);
        entry->offset = offset;
        entry->metadata = memcpy(rd_kafka_mem_malloc(NULL, note.length), note.data, note.length);
        entry->metadata_size = note.length;
        tally->is_changed = false;
    }
    buffer_free(&note);
}

/* Sends what has changed, and the last word on the partitions in `leaving`, which may be NULL. */
static bool send_commit(struct queue *queue, const rd_kafka_topic_partition_list_t *leaving)
{
    struct membership *membership = membership_of(queue);
    const char *topic = queue->topics[TOPIC_JOBS];
    rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_new(0);
    pthread_mutex_lock(&membership->lock);
    membership->backlog = 0;
    for (int32_t partition = 0; (size_t)partition < membership->tally_count; partition++) {
        struct tally *tally = membership->tallies[partition];
        if (tally == NULL)
            continue;
        bool is_leaving =
            leaving != NULL && rd_kafka_topic_partition_list_find(leaving, topic, partition);
        if (tally->is_changed || is_leaving)
            add_offset(offsets, topic, partition, tally, is_leaving);
        int64_t ahead = membership_end_offset(queue, partition) -
                        (tally->next >= 0 ? tally->next : tally->start);
        membership->backlog += ahead > 0 ? ahead : 0;
    }
    pthread_mutex_unlock(&membership->lock);
    bool is_sent = offsets->cnt == 0 || rd_kafka_commit_queue(membership->feed.client, offsets,
                                                              membership->commits, NULL, NULL) == 0;
    membership->is_committing = is_sent && offsets->cnt > 0;
    membership->next_commit_ns = clock_now_ns() + COMMIT_EVERY_NS;
    rd_kafka_topic_partition_list_destroy(offsets);
    return is_sent;
}

static bool commit_and_wait(struct queue *queue, const rd_kafka_topic_partition_list_t *leaving)
{
    struct membership *membership = membership_of(queue);
    collect_commit(membership, REQUEST_TIMEOUT_MS);
    return !membership->is_committing && send_commit(queue, leaving) &&
           collect_commit(membership, REQUEST_TIMEOUT_MS);
}

/* A commit that crosses a rebalance carries the old generation, and librdkafka answers its refusal
 * by giving up every partition. So none is sent between a JoinGroup and its assignment. */
bool membership_commit_now(struct queue *queue)
{
    return !membership_of(queue)->is_rebalancing && commit_and_wait(queue, NULL);
}

/* With the lock held. */
static void drop_partition(struct membership *membership, int32_t partition)
{
    struct tally *tally = membership_tally(membership, partition);
    if (tally == NULL)
        return;
    tally_destroy(tally);
    free(tally);
    membership->tallies[partition] = NULL;
    if (membership->waiting != NULL && membership->waiting->partition == partition) {
        rd_kafka_message_destroy(membership->waiting);
        membership->waiting = NULL;
    }
}

/* With the lock held. */
static bool add_partition(struct membership *membership, const rd_kafka_topic_partition_t *given)
{
    size_t at = (size_t)given->partition;
    if (at >= membership->tally_count) {
        struct tally **more = realloc(membership->tallies, (at + 1) * sizeof(struct tally *));
        if (more == NULL)
            return false;
        membership->tallies = more;
        while (membership->tally_count <= at)
            more[membership->tally_count++] = NULL;
    }
    drop_partition(membership, given->partition);
    if ((membership->tallies[at] = malloc(sizeof(struct tally))) == NULL)
        return false;
    tally_init(membership->tallies[at], given->offset,
               (struct text){ given->metadata, given->metadata_size });
    return true;
}

static void gain(struct queue *queue, const rd_kafka_topic_partition_list_t *partitions)
{
    struct membership *membership = membership_of(queue);
    rd_kafka_t *client = membership->feed.client;
    /* Without the notes, deliveries are counted afresh, which condemns no job. */
    rd_kafka_topic_partition_list_t *notes = rd_kafka_topic_partition_list_copy(partitions);
    if (notes->cnt > 0)
        rd_kafka_committed(client, notes, REQUEST_TIMEOUT_MS);
    pthread_mutex_lock(&membership->lock);
    membership->refusal = RD_KAFKA_RESP_ERR_NO_ERROR;
    membership->was_assigned = true;
    for (int i = 0; i < notes->cnt; i++) {
        const rd_kafka_topic_partition_t *given = &notes->elems[i];
        rd_kafka_queue_t *own =
            rd_kafka_queue_get_partition(client, given->topic, given->partition);
        if (own != NULL) {
            rd_kafka_queue_forward(own, membership->feed.records);
            rd_kafka_queue_destroy(own);
        }
        if (own == NULL || !add_partition(membership, given))
            membership->must_restart = true;
    }
    pthread_mutex_unlock(&membership->lock);
    rd_kafka_topic_partition_list_destroy(notes);
}

static void lose(struct queue *queue, const rd_kafka_topic_partition_list_t *partitions)
{
    struct membership *membership = membership_of(queue);
    if (!rd_kafka_assignment_lost(membership->feed.client)) {
        custody_is_empty(&queue->custody, HANDOVER_WAIT_MS);
        commit_and_wait(queue, partitions);
    }
    pthread_mutex_lock(&membership->lock);
    for (int i = 0; i < partitions->cnt; i++)
        drop_partition(membership, partitions->elems[i].partition);
    pthread_mutex_unlock(&membership->lock);
}

static void on_rebalance(rd_kafka_t *client, rd_kafka_resp_err_t change,
                         rd_kafka_topic_partition_list_t *partitions, void *queue)
{
    bool is_gain = change == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    log_info("rebalance", "This worker %s %d partitions.", is_gain ? "gains" : "gives up",
             partitions->cnt);
    if (is_gain)
        gain(queue, partitions);
    else
        lose(queue, partitions);
    membership_of(queue)->is_rebalancing = !is_gain;
    /* queue.options may have chosen an eager assignor. */
    if (!text_is(text_of(rd_kafka_rebalance_protocol(client)), "COOPERATIVE")) {
        rd_kafka_assign(client, is_gain ? partitions : NULL);
        return;
    }
    rd_kafka_error_t *fault = is_gain ? rd_kafka_incremental_assign(client, partitions)
                                      : rd_kafka_incremental_unassign(client, partitions);
    if (fault != NULL) {
        membership_of(queue)->must_restart = true;
        rd_kafka_error_destroy(fault);
    }
}

/* librdkafka's threads, as are the next two. */
static rd_kafka_resp_err_t on_request(rd_kafka_t *client, int socket, const char *broker,
                                      int32_t broker_id, int16_t api_key, int16_t api_version,
                                      int32_t serial, size_t size, void *opaque)
{
    (void)client, (void)socket, (void)broker, (void)broker_id;
    (void)api_version, (void)serial, (void)size;
    struct membership *membership = opaque;
    if (api_key == JOIN_GROUP_API_KEY)
        membership->has_joined = membership->is_member = membership->is_rebalancing = true;
    if (api_key == LEAVE_GROUP_API_KEY)
        membership->is_member = false;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t on_new(rd_kafka_t *client, const rd_kafka_conf_t *conf, void *membership,
                                  char *why, size_t why_size)
{
    (void)conf, (void)why, (void)why_size;
    return rd_kafka_interceptor_add_on_request_sent(client, "sluice", on_request, membership);
}

static void on_event(rd_kafka_t *client, void *opaque)
{
    (void)client;
    struct membership *membership = opaque;
    membership->has_events = true;
    rd_kafka_queue_yield(membership->feed.records);
}

static bool join(struct queue *queue, struct error *error)
{
    struct membership *membership = membership_of(queue);
    rd_kafka_conf_t *conf = kafka_client_configure(queue, ROLE_MEMBER, error);
    if (conf == NULL)
        return false;
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
    rd_kafka_conf_interceptor_add_on_new(conf, "sluice", on_new, membership);
    rd_kafka_t *client = kafka_client_start(conf, ROLE_MEMBER, error);
    if (!feed_open(&membership->feed, client, queue->topics[TOPIC_JOBS], error)) {
        feed_close(&membership->feed);
        return false;
    }
    rd_kafka_poll_set_consumer(client);
    membership->commits = rd_kafka_queue_new(client);
    membership->events = rd_kafka_queue_get_consumer(client);
    rd_kafka_queue_cb_event_enable(membership->events, on_event, membership);

    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, queue->topics[TOPIC_JOBS], RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t fault = rd_kafka_subscribe(client, topics);
    rd_kafka_topic_partition_list_destroy(topics);
    membership->subscribed_ns = clock_now_ns();
    membership->must_restart = fault != 0;
    return fault == 0 || kafka_fail(queue, fault, error, "be subscribed to");
}

static void forget_partitions(struct membership *membership)
{
    pthread_mutex_lock(&membership->lock);
    for (size_t i = 0; i < membership->tally_count; i++)
        drop_partition(membership, (int32_t)i);
    free(membership->tallies);
    membership->tallies = NULL;
    membership->tally_count = 0;
    pthread_mutex_unlock(&membership->lock);
    membership->is_committing = false;
}

static void destroy_client(struct membership *membership, bool is_closed)
{
    rd_kafka_queue_destroy(membership->events);
    rd_kafka_queue_destroy(membership->commits);
    /* Destroying a client that could not close waits a whole session timeout for the broker, and
     * librdkafka 2.0 aborts on one that joined and was never assigned. Those are only silenced. */
    if (!is_closed || (membership->has_joined && !membership->was_assigned)) {
        rd_kafka_set_log_level(membership->feed.client, 0);
        membership->feed.client = NULL;
    }
    feed_close(&membership->feed);
    membership->has_joined = membership->was_assigned = false;
}

static void restart(struct membership *membership)
{
    rd_kafka_queue_cb_event_enable(membership->events, NULL, NULL);
    rd_kafka_consumer_close(membership->feed.client);
    forget_partitions(membership);
    destroy_client(membership, true);
}

/* Closing alone tells the broker nothing during a rebalance or without partitions, and the group
 * would then wait a session timeout for us. */
static void unsubscribe(struct queue *queue)
{
    struct membership *membership = membership_of(queue);
    int64_t until_ns = clock_now_ns() + UNSUBSCRIBE_WAIT_NS;
    rd_kafka_unsubscribe(membership->feed.client);
    while (membership->is_member && clock_now_ns() < until_ns) {
        rd_kafka_message_t *event =
            rd_kafka_consumer_poll(membership->feed.client, GOODBYE_POLL_MS);
        if (event != NULL)
            rd_kafka_message_destroy(event);
    }
}

void membership_leave(struct queue *queue)
{
    struct membership *membership = membership_of(queue);
    rd_kafka_t *client = membership->feed.client;
    if (client == NULL)
        return;
    rd_kafka_queue_cb_event_enable(membership->events, NULL, NULL);
    if (health_status(&queue->health).ready)
        unsubscribe(queue);
    rd_kafka_queue_t *events = rd_kafka_queue_new(client);
    rd_kafka_error_t *fault = rd_kafka_consumer_close_queue(client, events);
    int64_t until_ns = clock_now_ns() + CLOSE_WAIT_NS;
    while (fault == NULL && !rd_kafka_consumer_closed(client) && clock_now_ns() < until_ns)
        rd_kafka_queue_poll_callback(events, GOODBYE_POLL_MS);
    forget_partitions(membership);
    rd_kafka_queue_destroy(events);
    destroy_client(membership, fault != NULL || rd_kafka_consumer_closed(client));
    if (fault != NULL)
        rd_kafka_error_destroy(fault);
}

/* A missing coordinator is only inferred, so it gives way to what the broker has said. */
static void set_refusal(struct membership *membership, rd_kafka_resp_err_t refusal)
{
    pthread_mutex_lock(&membership->lock);
    if (membership->refusal == 0 || refusal != RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE)
        membership->refusal = refusal;
    pthread_mutex_unlock(&membership->lock);
}

static void note_fault(struct membership *membership, const rd_kafka_message_t *event)
{
    log_warning("kafka_group", "%s", rd_kafka_message_errstr(event));
    membership->must_restart |= event->err == RD_KAFKA_RESP_ERR__FATAL;
    if (event->err != RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED &&
        event->err != RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT &&
        event->err != RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL)
        return;
    set_refusal(membership, event->err);
}

static void serve_events(struct membership *membership)
{
    membership->has_events = false;
    do {
        rd_kafka_message_t *event = rd_kafka_consumer_poll(membership->feed.client, 0);
        if (event == NULL)
            continue;
        /* A job here would be passed over, so its partition is read again from the commit. */
        if (event->err == 0)
            membership->must_restart = true;
        else
            note_fault(membership, event);
        rd_kafka_message_destroy(event);
    } while (rd_kafka_queue_length(membership->events) > 0 && !membership->must_restart);
}

bool membership_serve(struct queue *queue, struct error *error)
{
    struct membership *membership = membership_of(queue);
    if (membership->feed.client == NULL && !join(queue, error))
        return false;
    int64_t now_ns = clock_now_ns();
    if (membership->has_events || now_ns >= membership->next_poll_ns) {
        membership->next_poll_ns = now_ns + POLL_EVERY_NS;
        serve_events(membership);
    }
    if (!membership->has_joined && !membership->was_assigned &&
        now_ns - membership->subscribed_ns > COORDINATOR_WAIT_NS)
        set_refusal(membership, RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE);
    if (membership->must_restart) {
        restart(membership);
        return kafka_fail(queue, RD_KAFKA_RESP_ERR__FATAL, error, "keep this worker in its group");
    }
    if (now_ns >= membership->next_commit_ns && !membership->is_rebalancing &&
        collect_commit(membership, 0)) {
        kafka_pass_markers(queue);
        send_commit(queue, NULL);
    }
    return true;
}
