/* This worker's membership of the consumer group, and the upkeep of the streams. */
#include "queue/redis/redis.h"

/* Measuring the audit stream walks all of it. Together the workers give that 1/200 of Redis. */
#define MEASURE_PAUSE_FACTOR 200
/* Of a consumer that holds nothing; a live one is heard from several times a second. */
#define FORGET_CONSUMER_AFTER_MS INT64_C(5000)

static const char join_script[] =
    "local made = redis.pcall('XINFO', 'GROUPS', KEYS[1])\n"
    "for i = 2, #KEYS do\n"
    "  if redis.call('EXISTS', KEYS[i]) == 0 then\n"
    "    redis.pcall('XADD', KEYS[i], 'MAXLEN', 0, '*', '', '')\n"
    "  end\n"
    "end\n"
    "for _, group in ipairs(made) do if group[2] == ARGV[1] then return 0 end end\n"
    "return redis.call('XGROUP', 'CREATE', KEYS[1], ARGV[1], 0, 'MKSTREAM')\n";

/* What the worker still holds looks long abandoned, so another takes it at once, and this
 * delivery does not count against it. */
static const char leave_script[] =
    "local jobs, group, me = KEYS[1], ARGV[1], ARGV[2]\n"
    "local held = redis.call('XPENDING', jobs, group, '-', '+', 100000, me)\n"
    "for _, job in ipairs(held) do\n"
    "  redis.call('XCLAIM', jobs, group, me, 0, job[1], 'TIME', 1,\n"
    "             'RETRYCOUNT', math.max(job[4] - 1, 0), 'JUSTID')\n"
    "end\n"
    "if #held == 0 then redis.call('XGROUP', 'DELCONSUMER', jobs, group, me) end\n";

enum { SEEN_BACKLOG, SEEN_AUDIT_LENGTH, SEEN_CONSUMERS, SEEN_REPLY_GROUPS };

static const char upkeep_script[] =
    "local jobs, replies, audit, dead, control = unpack(KEYS)\n"
    "local group, me, renew_ms, forget_ms, reply_ms, audit_ms, control_ms = unpack(ARGV)\n"
    "local time = redis.call('TIME')\n"
    "local now = time[1] * 1000 + math.floor(time[2] / 1000)\n"
    "local function ago(ms) return string.format('%.0f-0', math.max(now - ms, 0)) end\n"
    "local function list(...)\n"
    "  local records = {}\n"
    "  for i, flat in ipairs(redis.call('XINFO', ...)) do\n"
    "    records[i] = {}\n"
    "    for at = 1, #flat, 2 do records[i][flat[at]] = flat[at + 1] end\n"
    "  end\n"
    "  return records\n"
    "end\n"
    "local function is_stream(key) return redis.call('TYPE', key).ok == 'stream' end\n"
    "local function older(a, b)\n"
    "  local a1, a2 = a:match('(%d+)-(%d+)')\n"
    "  local b1, b2 = b:match('(%d+)-(%d+)')\n"
    "  if a1 == b1 then a1, b1 = a2, b2 end\n"
    "  return tonumber(a1) < tonumber(b1) and a or b\n"
    "end\n"
    /* The oldest entry that a group may still need. */
    "local function needed(key, of)\n"
    "  local ms, serial = of['last-delivered-id']:match('(%d+)-(%d+)')\n"
    "  local unread = #serial > 15 and ms .. '-0' or string.format('%s-%.0f', ms, serial + 1)\n"
    "  if of.pending == 0 then return unread end\n"
    "  return older(unread, redis.call('XPENDING', key, of.name)[2])\n"
    "end\n"
    /* A read of history past every id shows that we live, and delivers nothing. */
    "redis.call('XREADGROUP', 'GROUP', group, me, 'STREAMS', jobs, '18446744073709551615-0')\n"
    "for _, job in ipairs(redis.call('XPENDING', jobs, group, 'IDLE', renew_ms, '-', '+',\n"
    "                                100000, me)) do\n"
    "  redis.call('XCLAIM', jobs, group, me, 0, job[1], 'JUSTID')\n"
    "end\n"
    "local consumers = list('CONSUMERS', jobs, group)\n"
    "for _, other in ipairs(consumers) do\n"
    "  if other.pending == 0 and other.idle > tonumber(forget_ms) then\n"
    "    redis.call('XGROUP', 'DELCONSUMER', jobs, group, other.name)\n"
    "  end\n"
    "end\n"
    "local backlog = 0\n"
    "for _, ours in ipairs(list('GROUPS', jobs)) do\n"
    "  if ours.name == group then\n"
    "    redis.call('XTRIM', jobs, 'MINID', needed(jobs, ours))\n"
    "    backlog = math.max(redis.call('XLEN', jobs) - ours.pending, 0)\n"
    "    backlog = math.min(backlog, ours.lag or backlog)\n"
    "  end\n"
    "end\n"
    "local reply_groups = 0\n"
    "if is_stream(replies) then\n"
    "  redis.call('XTRIM', replies, 'MINID', ago(reply_ms))\n"
    "  reply_groups = #redis.call('XINFO', 'GROUPS', replies)\n"
    "  if reply_groups > 0 then redis.call('PERSIST', replies) end\n"
    "end\n"
    "for key, ms in pairs({[dead] = audit_ms, [control] = control_ms}) do\n"
    "  if is_stream(key) then redis.call('XTRIM', key, 'MINID', ago(ms)) end\n"
    "end\n"
    "if is_stream(audit) then\n"
    "  local keep = ago(audit_ms)\n"
    "  for _, auditor in ipairs(list('GROUPS', audit)) do\n"
    "    keep = older(keep, needed(audit, auditor))\n"
    "  end\n"
    "  redis.call('XTRIM', audit, 'MINID', keep)\n"
    "elseif redis.call('EXISTS', audit) == 1 then\n"
    "  return redis.error_reply('WRONGTYPE ' .. audit .. ' is not a stream')\n"
    "end\n"
    "return {backlog, redis.call('XLEN', audit), #consumers, reply_groups}\n";

static void begin_script(struct queue *queue, struct link *link, const char *script,
                         size_t key_count, size_t argument_count)
{
    link_begin(link, 5 + key_count + argument_count);
    link_add(link, TEXT("EVAL"));
    link_add(link, text_of(script));
    link_add_integer(link, (int64_t)key_count);
    for (size_t i = 0; i < key_count; i++)
        link_add(link, text_of(queue->topics[i]));
    link_add(link, TEXT(GROUP));
    link_add(link, text_of(queue->settings.consumer));
}

void redis_begin_script(struct queue *queue, struct link *link, const char *script,
                        size_t argument_count)
{
    begin_script(queue, link, script, 1, argument_count);
}

bool redis_join(struct queue *queue, struct link *link, struct error *error)
{
    struct redis *redis = queue->state;
    if (link->context != NULL)
        return true;
    if (!link_open(link, error))
        return false;
    redis->has_joined = true;
    begin_script(queue, link, join_script, TOPIC_COUNT, 0);
    return link_confirm(link, error);
}

void redis_leave(struct queue *queue)
{
    struct redis *redis = queue->state;
    struct link *link = &redis->upkeep.link;
    /* Without an open link Redis is down, and waiting for it would only delay the exit. */
    if (!redis->has_joined || link->context == NULL)
        return;
    struct error ignored;
    redis_begin_script(queue, link, leave_script, 0);
    link_confirm(link, &ignored);
}

static bool measure_audit(struct queue *queue, int64_t length, int64_t consumers,
                          struct error *error)
{
    struct redis_upkeep *upkeep = &((struct redis *)queue->state)->upkeep;
    int64_t start_ns = clock_now_ns();
    if (length > 0 && upkeep->audit_length > 0 && start_ns < upkeep->next_measure_ns) {
        /* Between measurements the size follows the length, and our own writes add to it. */
        double growth = (double)length / (double)upkeep->audit_length;
        int64_t estimate = (int64_t)((double)upkeep->audit_bytes * growth);
        if (growth < 1 || estimate > health_status(&queue->health).audit_bytes)
            health_set_audit_bytes(&queue->health, estimate);
        return true;
    }
    upkeep->audit_bytes = 0;
    upkeep->audit_length = length;
    if (length > 0) {
        LINK_COMMAND(&upkeep->link, "MEMORY", "USAGE", queue->topics[TOPIC_AUDIT], "SAMPLES", "0");
        redisReply *usage = link_expect(&upkeep->link, error);
        if (usage == NULL)
            return false;
        upkeep->audit_bytes = reply_integer(usage);
        freeReplyObject(usage);
    }
    int64_t end_ns = clock_now_ns();
    upkeep->next_measure_ns = end_ns + (end_ns - start_ns) * MEASURE_PAUSE_FACTOR * consumers;
    health_set_audit_bytes(&queue->health, upkeep->audit_bytes);
    return true;
}

static bool run_upkeep(struct queue *queue, struct error *error)
{
    struct redis *redis = queue->state;
    const struct queue_settings *settings = &queue->settings;
    struct link *link = &redis->upkeep.link;
    if (!redis_join(queue, link, error))
        return false;
    begin_script(queue, link, upkeep_script, TOPIC_COUNT, 5);
    link_add_integer(link, settings->reclaim_after_ms / 4);
    link_add_integer(link, FORGET_CONSUMER_AFTER_MS);
    link_add_integer(link, settings->reply_ttl_ms);
    link_add_integer(link, settings->audit_retention_ms);
    link_add_integer(link, CONTROL_RETENTION_MS);
    /* Changes nothing by now, and is refused whenever XADD would be: full, read-only, no disk. */
    LINK_COMMAND(link, "XGROUP", "CREATECONSUMER", queue->topics[TOPIC_JOBS], GROUP,
                 settings->consumer);

    redisReply *seen = link_expect(link, error);
    if (seen == NULL)
        return false;
    health_set_backlog(&queue->health, reply_integer(reply_at(seen, SEEN_BACKLOG)));
    redis->replies_have_groups = reply_integer(reply_at(seen, SEEN_REPLY_GROUPS)) > 0;
    int64_t audit_length = reply_integer(reply_at(seen, SEEN_AUDIT_LENGTH));
    int64_t consumers = reply_integer(reply_at(seen, SEEN_CONSUMERS));
    freeReplyObject(seen);
    return link_confirm(link, error) && measure_audit(queue, audit_length, consumers, error);
}

bool redis_maintain(struct queue *queue, struct error *error)
{
    struct redis *redis = queue->state;
    /* A new link mends a lost group or a failover before anybody is told of it. */
    bool was_open = redis->upkeep.link.context != NULL;
    return run_upkeep(queue, error) || (was_open && run_upkeep(queue, error));
}
