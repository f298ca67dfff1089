/* The front: picks the adapter, and keeps the rules that hold on every broker. */
#include <stdio.h>
#include <stdlib.h>

#include "queue/adapter.h"

#define MAX_PREFIX_BYTES 128

static const struct scheme {
    const char *start;
    const struct queue_adapter *adapter;
    bool tls;
} schemes[] = {
    { "redis://", &redis_adapter, false },
    { "rediss://", &redis_adapter, true },
    { "kafka://", &kafka_adapter, false },
    { "memory://", &memory_adapter, false },
};

static const char *const topic_suffixes[TOPIC_COUNT] = {
    [TOPIC_JOBS] = "jobs", [TOPIC_REPLIES] = "replies", [TOPIC_AUDIT] = "audit",
    [TOPIC_DEAD] = "dead", [TOPIC_CONTROL] = "control",
};

static const struct scheme *find_scheme(const char *url)
{
    for (size_t i = 0; url != NULL && i < ARRAY_LENGTH(schemes); i++) {
        struct text start = utf8_clip(text_of(url), strlen(schemes[i].start));
        if (text_is_folded(start, schemes[i].start))
            return &schemes[i];
    }
    return NULL;
}

struct text queue_address(const struct queue *queue)
{
    const char *url = queue->settings.url;
    return text_trim(text_of(url + strlen(find_scheme(url)->start)));
}

bool queue_has_tls_files(const struct queue_settings *settings)
{
    return settings->ca_file != NULL || settings->cert_file != NULL || settings->key_file != NULL;
}

static bool check_settings(const struct queue_settings *settings, struct error *error)
{
    /* The URL may hold a password, so no message quotes it. */
    if (find_scheme(settings->url) == NULL) {
        error_set(error, ERROR_BAD_CONFIG,
                  "queue.url must start with redis://, rediss:// or kafka://.");
        return error_hint(error, "For example: redis://127.0.0.1:6379");
    }
    size_t prefix_length = text_of(settings->prefix).length;
    if (prefix_length == 0 || prefix_length > MAX_PREFIX_BYTES)
        return error_set(error, ERROR_BAD_CONFIG, "queue.prefix must have 1 to %d bytes.",
                         MAX_PREFIX_BYTES);
    if ((settings->cert_file == NULL) != (settings->key_file == NULL))
        return error_set(error, ERROR_BAD_CONFIG,
                         "queue.cert_file and queue.key_file must be set together.");
    return true;
}

struct queue *queue_open(const struct queue_settings *settings, struct error *error)
{
    if (!check_settings(settings, error))
        return NULL;
    struct queue *queue = calloc(1, sizeof *queue);
    if (queue == NULL || (queue->arena = arena_create(ARENA_UNBOUNDED)) == NULL) {
        free(queue);
        error_out_of_memory(error);
        return NULL;
    }
    const struct scheme *scheme = find_scheme(settings->url);
    queue->adapter = scheme->adapter;
    queue->settings = *settings;
    queue->settings.tls |= scheme->tls || queue_has_tls_files(settings);
    health_init(&queue->health, settings->audit_max_bytes);
    custody_init(&queue->custody);
    for (size_t i = 0; i < TOPIC_COUNT; i++)
        queue->topics[i] = arena_printf(queue->arena, "%s.%s", settings->prefix, topic_suffixes[i]);

    if (arena_is_exhausted(queue->arena))
        error_out_of_memory(error);
    else if (queue->adapter->open(queue, error))
        return queue;
    queue_close(queue);
    return NULL;
}

void queue_close(struct queue *queue)
{
    if (queue == NULL)
        return;
    if (queue->state != NULL)
        queue->adapter->close(queue);
    custody_destroy(&queue->custody);
    health_destroy(&queue->health);
    arena_destroy(queue->arena);
    free(queue);
}

enum delivery_kind delivery_kind_of(unsigned attempt)
{
    if (attempt >= FIRST_ATTEMPT_POISON)
        return DELIVERY_POISON;
    return attempt >= FIRST_ATTEMPT_ALONE ? DELIVERY_ALONE : DELIVERY_ORDINARY;
}

void queue_hand_out(struct queue *queue, const struct intake *intake, struct delivery *delivery)
{
    delivery->receipt.words[RECEIPT_BYTES] = delivery->body.length;
    if (custody_take(&queue->custody, delivery))
        intake->accept(intake->context, delivery);
}

bool queue_receive(struct queue *queue, size_t most, int64_t wait_ms,
                   void (*accept)(void *context, const struct delivery *delivery), void *context,
                   struct error *error)
{
    struct intake intake = { .accept = accept, .context = context };
    if (most > 0 && health_is_ready(&queue->health, wait_ms)) {
        size_t room = custody_room(&queue->custody, wait_ms);
        intake.most = most < room ? most : room;
        intake.wait_ms = room > 0 ? wait_ms : 0;
    }
    return queue->adapter->receive(queue, &intake, error);
}

bool queue_complete(struct queue *queue, struct completion *completions, size_t count,
                    struct error *error)
{
    return count == 0 || queue->adapter->complete(queue, completions, count, error);
}

void queue_maintain(struct queue *queue)
{
    struct error error;
    health_report(&queue->health, queue->adapter->maintain(queue, &error) ? NULL : &error);
}

struct queue_status queue_status(struct queue *queue)
{
    return health_status(&queue->health);
}

size_t queue_message_limit(struct queue *queue)
{
    return queue->adapter->message_limit(queue);
}

bool queue_append(struct queue *queue, enum topic topic, struct text key, struct text body,
                  struct error *error)
{
    return queue->adapter->append(queue, topic, key, body, error);
}

struct queue_reader *queue_reader_open(struct queue *queue, enum topic topic, const char *suffix,
                                       int64_t from, struct error *error)
{
    struct queue_reader *reader = calloc(1, sizeof *reader);
    if (reader == NULL) {
        error_out_of_memory(error);
        return NULL;
    }
    reader->queue = queue;
    reader->topic = topic;
    reader->is_private = suffix != NULL && queue->adapter->has_private_replies;
    snprintf(reader->name, sizeof reader->name, "%s%s%s", queue->topics[topic],
             reader->is_private ? "." : "", reader->is_private ? suffix : "");
    if (queue->adapter->reader_open(reader, from, error))
        return reader;
    queue_reader_close(reader);
    return NULL;
}

const char *queue_reader_topic(const struct queue_reader *reader)
{
    return reader->name;
}

bool queue_reader_read(struct queue_reader *reader, int64_t wait_ms,
                       void (*accept)(void *context, const struct entry *entry), void *context,
                       bool *at_end, struct error *error)
{
    struct reading reading = { .wait_ms = wait_ms, .accept = accept, .context = context };
    bool read = reader->queue->adapter->reader_read(reader, &reading, error);
    if (at_end != NULL)
        *at_end = read && reading.at_end;
    return read;
}

void queue_reader_close(struct queue_reader *reader)
{
    if (reader != NULL && reader->state != NULL)
        reader->queue->adapter->reader_close(reader);
    free(reader);
}

bool queue_remove_dead(struct queue *queue, const char *position, struct error *error)
{
    return queue->adapter->remove_dead(queue, position, error);
}

bool queue_inspect(struct queue *queue, struct arena *arena, struct queue_report *report,
                   struct error *error)
{
    *report = (struct queue_report){ .consumers = -1 };
    if (!queue->adapter->inspect(queue, arena, report, error))
        return false;
    return !arena_is_exhausted(arena) || error_out_of_memory(error);
}
