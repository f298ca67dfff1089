/* Keeps a fixed number of jobs in flight on Redis or Kafka, through the stock client, and prints
 * what it measured as JSON.
 *
 *     load redis|kafka PORT PREFIX json|msgpack IN_FLIGHT SECONDS JOB EXPECTED
 *
 * In JOB, {id} stands for a unique id and {key} for a random key. A reply without EXPECTED in it
 * counts as failed. */
#include <hiredis.h>
#include <inttypes.h>
#include <librdkafka/rdkafka.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/number.h"

#define KEYS 100000
#define PATIENCE_NS (30 * NS_PER_SECOND)

struct load {
    const char *port, *job, *expected;
    const char *jobs_topic, *replies_topic;
    bool is_msgpack;
    struct arena *arena;
    struct buffer body;
    struct buffer run_tag; /* starts every id of this run */
    uint64_t random;

    int64_t owed; /* jobs to send, to be back at the number in flight */
    int64_t ends_ns;
    int64_t *times_ns; /* by job: when it was sent, and then how long it took */
    size_t sent, answered, failed;
};

static void require(bool condition, const char *what)
{
    if (!condition) {
        (void)fprintf(stderr, "load: %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static void pack(struct load *load)
{
    struct arena *arena = arena_create(ARENA_UNBOUNDED);
    struct value job;
    struct error error;
    require(arena && json_decode(arena, buffer_text(&load->body), &job, &error), "bad job");
    load->body.length = 0;
    msgpack_encode(&load->body, &job);
    arena_destroy(arena);
}

/* Empty when no more is owed. */
static struct text next_job(struct load *load)
{
    int64_t now_ns = clock_now_ns();
    if (load->owed == 0 || now_ns >= load->ends_ns)
        return TEXT("");
    load->owed--;
    load->random = load->random * UINT64_C(6364136223846793005) + 1;
    load->body.length = 0;
    for (struct text rest = text_of(load->job); rest.length > 0;) {
        size_t taken = 1 + strcspn(rest.data + 1, "{");
        if (text_starts_with(rest, "{id}")) {
            buffer_add(&load->body, buffer_text(&load->run_tag));
            buffer_add_integer(&load->body, (int64_t)load->sent);
            taken = strlen("{id}");
        } else if (text_starts_with(rest, "{key}")) {
            buffer_add_integer(&load->body, (int64_t)(load->random >> 33) % KEYS + 1);
            taken = strlen("{key}");
        } else {
            buffer_add(&load->body, (struct text){ rest.data, taken });
        }
        rest = text_after(rest, taken);
    }
    if (load->is_msgpack)
        pack(load);
    int64_t *time = ARENA_PUSH(load->arena, load->times_ns, load->sent);
    require(time != NULL, "out of memory");
    *time = now_ns;
    return buffer_text(&load->body);
}

static void take_reply(struct load *load, struct text id, struct text reply)
{
    uint64_t number;
    if (!text_starts_with(id, load->run_tag.data) ||
        !number_to_uint64(text_after(id, load->run_tag.length), &number) || number >= load->sent)
        return;
    load->times_ns[number] = clock_now_ns() - load->times_ns[number];
    load->answered++;
    load->owed++;
    if (memmem(reply.data, reply.length, load->expected, strlen(load->expected)) == NULL &&
        load->failed++ == 0)
        (void)fprintf(stderr, "load: unexpected reply: %.*s\n", TEXT_ARGS(utf8_clip(reply, 400)));
}

static bool is_running(const struct load *load)
{
    int64_t now_ns = clock_now_ns();
    require(now_ns < load->ends_ns + PATIENCE_NS, "some jobs were never answered");
    return now_ns < load->ends_ns || load->answered < load->sent;
}

static struct text text_of_reply(const redisReply *reply)
{
    return (struct text){ reply->str, reply->len };
}

static void take_entries(struct load *load, const redisReply *entries, char last_id[64])
{
    for (size_t i = 0; i < entries->elements; i++) {
        redisReply **fields = entries->element[i]->element[1]->element;
        take_reply(load, text_of_reply(fields[1]), text_of_reply(fields[3]));
    }
    (void)snprintf(last_id, 64, "%s", entries->element[entries->elements - 1]->element[0]->str);
}

static int64_t run_on_redis(struct load *load, int64_t duration_ns)
{
    redisContext *redis = redisConnect("127.0.0.1", (int)strtol(load->port, NULL, 10));
    require(redis != NULL && redis->err == 0, "cannot connect to Redis");
    redis->reader->maxbuf = 0;
    char last_id[64] = "0";
    int64_t began_ns = clock_now_ns();
    load->ends_ns = began_ns + duration_ns;
    while (is_running(load)) {
        size_t commands = 2;
        for (struct text job; (job = next_job(load)).length > 0; commands++)
            redisAppendCommand(redis, "XADD %s * job %b", load->jobs_topic, job.data, job.length);
        /* Thousands of large replies a second would otherwise fill the machine. */
        redisAppendCommand(redis, "XTRIM %s MINID ~ %s", load->replies_topic, last_id);
        redisAppendCommand(redis, "XREAD BLOCK 100 STREAMS %s %s", load->replies_topic, last_id);
        while (commands-- > 0) {
            redisReply *reply;
            require(redisGetReply(redis, (void **)&reply) == REDIS_OK, redis->errstr);
            require(reply->type != REDIS_REPLY_ERROR, reply->str);
            if (commands == 0 && reply->type == REDIS_REPLY_ARRAY)
                take_entries(load, reply->element[0]->element[1], last_id);
            freeReplyObject(reply);
        }
    }
    redisFree(redis);
    return clock_now_ns() - began_ns;
}

static rd_kafka_t *open_kafka(const struct load *load, rd_kafka_type_t type)
{
    const char *settings[][2] = {
        { "bootstrap.servers", arena_printf(load->arena, "127.0.0.1:%s", load->port) },
        { "socket.nagle.disable", "true" },
        { "log_level", "0" },
        /* A busy client batches its jobs, and one that has a single job does not wait. */
        { type == RD_KAFKA_PRODUCER ? "linger.ms" : "group.id", load->owed > 1 ? "1" : "0" },
    };
    char fault[256] = "";
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (size_t i = 0; i < ARRAY_LENGTH(settings); i++)
        require(rd_kafka_conf_set(conf, settings[i][0], settings[i][1], fault, sizeof fault) ==
                    RD_KAFKA_CONF_OK,
                fault);
    rd_kafka_t *kafka = rd_kafka_new(type, conf, fault, sizeof fault);
    require(kafka != NULL, fault);
    return kafka;
}

static void read_from_the_end(const struct load *load, rd_kafka_t *consumer)
{
    rd_kafka_topic_partition_list_t *partitions = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(consumer, load->replies_topic, NULL);
    const struct rd_kafka_metadata *metadata;
    require(rd_kafka_metadata(consumer, 0, topic, &metadata, 10000) == 0, "no metadata");
    for (int i = 0; i < metadata->topics[0].partition_cnt; i++) {
        int64_t first,
            *end = &rd_kafka_topic_partition_list_add(partitions, load->replies_topic, i)->offset;
        require(rd_kafka_query_watermark_offsets(consumer, load->replies_topic, i, &first, end,
                                                 10000) == 0,
                "no offsets");
    }
    rd_kafka_metadata_destroy(metadata);
    rd_kafka_topic_destroy(topic);
    rd_kafka_assign(consumer, partitions);
    rd_kafka_topic_partition_list_destroy(partitions);
}

static int64_t run_on_kafka(struct load *load, int64_t duration_ns)
{
    rd_kafka_t *producer = open_kafka(load, RD_KAFKA_PRODUCER);
    rd_kafka_t *consumer = open_kafka(load, RD_KAFKA_CONSUMER);
    rd_kafka_topic_t *jobs = rd_kafka_topic_new(producer, load->jobs_topic, NULL);
    read_from_the_end(load, consumer);
    clock_sleep_ms(1100); /* a new client may wait a second before its first fetch or metadata */
    int64_t began_ns = clock_now_ns();
    load->ends_ns = began_ns + duration_ns;
    while (is_running(load)) {
        for (struct text job; (job = next_job(load)).length > 0;)
            require(rd_kafka_produce(jobs, RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY,
                                     (void *)job.data, job.length, NULL, 0, NULL) == 0,
                    "cannot produce");
        rd_kafka_message_t *reply;
        for (int wait_ms = 100; (reply = rd_kafka_consumer_poll(consumer, wait_ms)); wait_ms = 0) {
            take_reply(load, (struct text){ reply->key, reply->key_len },
                       (struct text){ reply->payload, reply->len });
            rd_kafka_message_destroy(reply);
        }
    }
    return clock_now_ns() - began_ns;
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static double percentile_ms(const struct load *load, size_t percent)
{
    size_t at = load->sent * percent / 100;
    return (double)load->times_ns[at] / NS_PER_MS;
}

int main(int argc, char **argv)
{
    require(argc == 9, "usage: load BROKER PORT PREFIX ENCODING IN_FLIGHT SECONDS JOB EXPECTED");
    /* The client shares the machine, so it should not map each large reply afresh. */
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    static struct load load;
    load.arena = load.body.arena = load.run_tag.arena = arena_create(ARENA_UNBOUNDED);
    require(load.arena != NULL, "out of memory");
    load.port = argv[2];
    load.jobs_topic = arena_printf(load.arena, "%s.jobs", argv[3]);
    load.replies_topic = arena_printf(load.arena, "%s.replies", argv[3]);
    load.is_msgpack = strcmp(argv[4], "msgpack") == 0;
    load.owed = strtol(argv[5], NULL, 10);
    load.job = argv[7];
    load.expected = argv[8];
    load.random = (uint64_t)clock_unix_us();
    buffer_printf(&load.run_tag, "8f0c2a6e-5d1b-%" PRIx64 "-", load.random);
    buffer_text(&load.run_tag);

    int64_t duration_ns = (int64_t)(strtod(argv[6], NULL) * NS_PER_SECOND);
    int64_t took_ns =
        (strcmp(argv[1], "kafka") == 0 ? run_on_kafka : run_on_redis)(&load, duration_ns);
    require(load.sent > 0, "nothing was sent");
    qsort(load.times_ns, load.sent, sizeof *load.times_ns, compare_times);
    printf("{\"calls\":%zu,\"failed\":%zu,\"seconds\":%f,\"median_ms\":%f,\"p99_ms\":%f}\n",
           load.answered, load.failed, (double)took_ns / NS_PER_SECOND, percentile_ms(&load, 50),
           percentile_ms(&load, 99));
    return EXIT_SUCCESS;
}
