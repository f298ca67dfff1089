/* Audit records, dead letters, replies and acknowledgements, as one transaction.
 *
 * The writes are plain XADDs, since Lua would copy and hash every byte. But a transaction carries
 * on after a command fails, so a script at its end checks the streams, and only then acknowledges.
 * If the audit stream took nothing, it takes the replies back before anybody can see them. */
#include <stdio.h>

#include "base/log.h"
#include "queue/redis/redis.h"

/* Keeps the script's arguments within Lua's stack. */
#define MAX_TRANSACTION_JOBS 512

/* Bits of `progress`. */
enum {
    WROTE_AUDIT = 1,
    WROTE_DEAD = 2,
    WROTE_REPLY = 4,
    REPLY_REFUSED = 8, /* by its own stream alone, so the job is buried instead */
    ACKNOWLEDGED = 16,
};

/* KEYS: jobs, audit, then the other streams written. ARGV: the group, then for each of the others
 * its count of replies and its time to live, then the ids. An XADD that Redis has queued fails only
 * on a key of another type or on a stream that has used the last id. */
static const char finish_script[] =
    "local function broken(key)\n"
    " local top = redis.pcall('XRANGE', key, '18446744073709551615-18446744073709551615', '+')\n"
    " return top.err or top[1]\n"
    "end\n"
    "local unaudited, failed = broken(KEYS[2])\n"
    "for i = 3, #KEYS do\n"
    " local key, count, ttl = KEYS[i], ARGV[2 * i - 4], ARGV[2 * i - 3]\n"
    " if broken(key) then failed = true\n"
    " elseif unaudited then\n"
    "  for _, entry in ipairs(redis.call('XREVRANGE', key, '+', '-', 'COUNT', count) or {}) do\n"
    "   redis.call('XDEL', key, entry[1])\n"
    "  end\n"
    " elseif ttl ~= '0' then\n"
    "  redis.call('PEXPIRE', key, ttl)\n"
    "  local oldest = math.max(redis.call('TIME')[1] * 1000 - ttl, 0)\n"
    "  redis.call('XTRIM', key, 'MINID', string.format('%.0f', oldest))\n"
    " end\n"
    "end\n"
    "if unaudited then return -1 elseif failed then return 0 end\n"
    "if ARGV[2 * #KEYS - 2] then\n"
    " redis.call('XACK', KEYS[1], ARGV[1], unpack(ARGV, 2 * #KEYS - 2))\n"
    "end\n"
    "return 1\n";

enum { FINISH_UNAUDITED = -1, FINISH_DONE = 1 };

/* Buries a job whose bytes we do not have. */
static const char bury_script[] =
    "local entry = redis.call('XRANGE', KEYS[1], ARGV[1], ARGV[1])[1]\n"
    "local fields, job = entry and entry[2] or {}, ''\n"
    "for at = 2, #fields, 2 do if #fields[at] > #job then job = fields[at] end end\n"
    "return redis.call('XADD', KEYS[2], '*', 'job', job, 'reason', ARGV[2])\n";

struct transaction {
    struct queue *queue;
    struct link *link;
    struct completion *completions;
    size_t count;
    /* The XADDs in the order sent. */
    struct write {
        struct completion *of;
        unsigned kind; /* a WROTE_ bit */
    } writes[3 * MAX_TRANSACTION_JOBS];
    size_t write_count;
    /* The streams written, but for the audit stream. */
    struct stream {
        struct text name;
        int64_t replies;
    } streams[MAX_TRANSACTION_JOBS + 1];
    size_t stream_count;
    bool found_refusal; /* so another try will get further */
};

static bool is_clipped(const struct completion *done)
{
    return done->receipt != NULL && (done->receipt->words[RECEIPT_FLAGS] & RECEIPT_CLIPPED) != 0;
}

static bool awaits_copy(const struct completion *done)
{
    if (done->receipt == NULL || (done->progress & WROTE_DEAD) != 0)
        return false;
    return done->dead_reason.length > 0 ? is_clipped(done) : (done->progress & REPLY_REFUSED) != 0;
}

static bool may_acknowledge(const struct completion *done)
{
    return done->receipt != NULL && (done->progress & ACKNOWLEDGED) == 0 && !awaits_copy(done);
}

static struct stream *note_stream(struct transaction *transaction, struct text name)
{
    for (size_t i = transaction->stream_count; i-- > 0;) {
        if (text_equals(transaction->streams[i].name, name))
            return &transaction->streams[i];
    }
    transaction->streams[transaction->stream_count] = (struct stream){ name, 0 };
    return &transaction->streams[transaction->stream_count++];
}

static void add_write(struct transaction *transaction, struct write write, struct text stream,
                      const struct text *fields, size_t field_count)
{
    link_begin(transaction->link, 3 + field_count);
    link_add(transaction->link, TEXT("XADD"));
    link_add(transaction->link, stream);
    link_add(transaction->link, TEXT("*"));
    for (size_t i = 0; i < field_count; i++)
        link_add(transaction->link, fields[i]);
    transaction->writes[transaction->write_count++] = write;
}

static void add_writes(struct transaction *transaction, struct completion *done)
{
    const char *const *topics = transaction->queue->topics;
    if (done->audit.length > 0 && (done->progress & WROTE_AUDIT) == 0)
        add_write(transaction, (struct write){ done, WROTE_AUDIT }, text_of(topics[TOPIC_AUDIT]),
                  (struct text[]){ TEXT("record"), done->audit }, 2);
    if (done->dead_reason.length > 0 && (done->progress & WROTE_DEAD) == 0 && !is_clipped(done)) {
        struct stream *dead = note_stream(transaction, text_of(topics[TOPIC_DEAD]));
        add_write(
            transaction, (struct write){ done, WROTE_DEAD }, dead->name,
            (struct text[]){ TEXT("job"), done->dead_body, TEXT("reason"), done->dead_reason }, 4);
    }
    if (done->reply.length > 0 && (done->progress & (WROTE_REPLY | REPLY_REFUSED)) == 0) {
        note_stream(transaction, done->reply_to)->replies++;
        add_write(transaction, (struct write){ done, WROTE_REPLY }, done->reply_to,
                  (struct text[]){ TEXT("id"), done->job_id, TEXT("reply"), done->reply }, 4);
    }
}

/* Expiry would take a reader's group with it, so the shared stream is then only trimmed. */
static int64_t time_to_live(struct queue *queue, const struct stream *stream)
{
    struct redis *redis = queue->state;
    bool is_kept = stream->replies == 0 || (redis->replies_have_groups &&
                                            text_is(stream->name, queue->topics[TOPIC_REPLIES]));
    return is_kept ? 0 : queue->settings.reply_ttl_ms;
}

static void add_finish(struct transaction *transaction)
{
    struct queue *queue = transaction->queue;
    struct link *link = transaction->link;
    size_t id_count = 0;
    for (size_t i = 0; i < transaction->count; i++)
        id_count += may_acknowledge(&transaction->completions[i]);

    link_begin(link, 6 + 3 * transaction->stream_count + id_count);
    link_add(link, TEXT("EVAL"));
    link_add(link, (struct text){ finish_script, sizeof finish_script - 1 });
    link_add_integer(link, (int64_t)transaction->stream_count + 2);
    link_add(link, text_of(queue->topics[TOPIC_JOBS]));
    link_add(link, text_of(queue->topics[TOPIC_AUDIT]));
    for (size_t i = 0; i < transaction->stream_count; i++)
        link_add(link, transaction->streams[i].name);
    link_add(link, TEXT(GROUP));
    for (size_t i = 0; i < transaction->stream_count; i++) {
        link_add_integer(link, transaction->streams[i].replies);
        link_add_integer(link, time_to_live(queue, &transaction->streams[i]));
    }
    for (size_t i = 0; i < transaction->count; i++) {
        struct entry_id id;
        if (may_acknowledge(&transaction->completions[i]))
            link_add(link, entry_id_format(&id, transaction->completions[i].receipt));
    }
}

/* Whether the fault lies with one reply stream, and not with the broker. */
static bool blame_reply_stream(struct transaction *transaction, struct write write,
                               const redisReply *refusal)
{
    bool is_denied_key = text_starts_with(reply_text(refusal), "NOPERM") &&
                         !text_is(write.of->reply_to, transaction->queue->topics[TOPIC_REPLIES]);
    bool is_unfit_key = text_starts_with(reply_text(refusal), "WRONGTYPE") ||
                        strstr(refusal->str, "last possible ID") != NULL;
    if (write.kind != WROTE_REPLY || !(is_denied_key || is_unfit_key))
        return false;
    log_warning("reply_refused", "Redis refused a reply on %.*s, so its job goes to %s: %s",
                TEXT_ARGS(write.of->reply_to), transaction->queue->topics[TOPIC_DEAD],
                refusal->str);
    write.of->progress |= REPLY_REFUSED;
    transaction->found_refusal = true;
    return true;
}

/* Reads what Redis says as it queues MULTI, the writes and the script. */
static bool read_queueing(struct transaction *transaction, struct error *error)
{
    if (!link_confirm(transaction->link, error))
        return false;
    for (size_t i = 0; i <= transaction->write_count; i++) {
        redisReply *reply = link_read(transaction->link, error);
        if (reply == NULL)
            return false;
        bool goes_on = reply->type != REDIS_REPLY_ERROR ||
                       (i < transaction->write_count &&
                        blame_reply_stream(transaction, transaction->writes[i], reply)) ||
                       link_refused(transaction->link, reply, error);
        freeReplyObject(reply);
        if (!goes_on)
            return false;
    }
    return true;
}

static bool judge_results(struct transaction *transaction, const redisReply *results,
                          struct error *error)
{
    const redisReply *finish = reply_at(results, transaction->write_count);
    bool is_verdict = finish != NULL && finish->type == REDIS_REPLY_INTEGER;
    bool kept_replies = !is_verdict || finish->integer != FINISH_UNAUDITED;
    const redisReply *refusal = NULL;
    int64_t audit_bytes = 0;
    for (size_t i = 0; i < transaction->write_count && i < reply_count(results); i++) {
        struct write write = transaction->writes[i];
        const redisReply *result = reply_at(results, i);
        if (result->type == REDIS_REPLY_ERROR) {
            if (!blame_reply_stream(transaction, write, result) && refusal == NULL)
                refusal = result;
        } else if (write.kind != WROTE_REPLY || kept_replies) {
            write.of->progress |= write.kind;
            audit_bytes += write.kind == WROTE_AUDIT ? (int64_t)write.of->audit.length : 0;
        }
    }
    health_add_audit_bytes(&transaction->queue->health, audit_bytes);
    if (refusal != NULL || !is_verdict || finish->integer != FINISH_DONE)
        return link_refused(transaction->link, refusal != NULL ? refusal : finish, error);
    for (size_t i = 0; i < transaction->count; i++) {
        if (may_acknowledge(&transaction->completions[i]))
            transaction->completions[i].progress |= ACKNOWLEDGED;
    }
    return true;
}

static bool transact(struct transaction *transaction, struct error *error)
{
    struct link *link = transaction->link;
    transaction->write_count = transaction->stream_count = 0;
    transaction->found_refusal = false;
    if (!link_open(link, error))
        return false;
    LINK_COMMAND(link, "MULTI");
    for (size_t i = 0; i < transaction->count; i++)
        add_writes(transaction, &transaction->completions[i]);
    add_finish(transaction);
    LINK_COMMAND(link, "EXEC");

    redisReply *results = read_queueing(transaction, error) ? link_expect(link, error) : NULL;
    if (results == NULL)
        return false;
    bool done = judge_results(transaction, results, error);
    freeReplyObject(results);
    return done;
}

static bool copy_to_dead(struct transaction *transaction, struct completion *done,
                         struct error *error)
{
    const char *const *topics = transaction->queue->topics;
    char reason[1024];
    if (done->dead_reason.length > 0)
        snprintf(reason, sizeof reason, "%.*s", TEXT_ARGS(done->dead_reason));
    else
        snprintf(reason, sizeof reason, "The job ran, but Redis refused its reply on %.*s.",
                 TEXT_ARGS(done->reply_to));
    struct entry_id id;
    LINK_COMMAND(transaction->link, "EVAL", bury_script, "2", topics[TOPIC_JOBS],
                 topics[TOPIC_DEAD], entry_id_format(&id, done->receipt).data, reason);
    if (!link_confirm(transaction->link, error))
        return false;
    done->progress |= WROTE_DEAD;
    return true;
}

static bool complete_some(struct transaction *transaction, struct error *error)
{
    /* An idle link may have been closed, or may lead to yesterday's primary. */
    bool may_be_stale = transaction->link->context != NULL;
    while (!transact(transaction, error)) {
        if (!transaction->found_refusal && !may_be_stale)
            return false;
        may_be_stale = false;
    }
    bool copied = false;
    for (size_t i = 0; i < transaction->count; i++) {
        if (!awaits_copy(&transaction->completions[i]))
            continue;
        if (!copy_to_dead(transaction, &transaction->completions[i], error))
            return false;
        copied = true;
    }
    return !copied || transact(transaction, error);
}

bool redis_complete(struct queue *queue, struct completion *completions, size_t count,
                    struct error *error)
{
    struct transaction transaction; /* large, and filled as it is used */
    transaction.queue = queue;
    transaction.link = &((struct redis *)queue->state)->publisher;
    for (size_t at = 0; at < count; at += MAX_TRANSACTION_JOBS) {
        transaction.completions = completions + at;
        transaction.count = count - at < MAX_TRANSACTION_JOBS ? count - at : MAX_TRANSACTION_JOBS;
        if (!complete_some(&transaction, error))
            return false;
    }
    custody_release(&queue->custody, completions, count);
    return true;
}
