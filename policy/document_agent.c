#include "base/clock.h"
#include "base/number.h"
#include "policy/document.h"

#define MAX_VERSION (INT64_C(1) << 53)

struct agent_entry {
    int64_t version;
    int64_t max_databases;
    const struct value *rate_limit;
    const struct value *databases;
};

static const struct setting agent_settings[] = {
    { "databases", SETTING_VALUE, offsetof(struct agent_entry, databases) },
    { "version", SETTING_INTEGER, offsetof(struct agent_entry, version), .most = MAX_VERSION },
    { "max_databases", SETTING_INTEGER, offsetof(struct agent_entry, max_databases), "10",
      .least = 1, .most = 10000 },
    { "rate_limit", SETTING_VALUE, offsetof(struct agent_entry, rate_limit) },
    { 0 },
};

static const struct setting grant_settings[] = {
    { "allow_write", SETTING_BOOL, offsetof(struct grant, allow_write) },
    { "tools", SETTING_NAMES, offsetof(struct grant, tools) },
    { "since_version", SETTING_INTEGER, offsetof(struct grant, since_version),
      .most = MAX_VERSION },
    { 0 },
};

/* A second's worth, or a period such as "s", "minute" or "10s". */
static bool read_period(struct text text, int64_t *ms)
{
    static const struct {
        const char *names[3];
        int64_t ms;
    } periods[] = {
        { { "s", "sec", "second" }, 1000 },
        { { "m", "min", "minute" }, 60000 },
        { { "h", "hr", "hour" }, 3600000 },
        { { "d", "day", "day" }, 86400000 },
    };
    for (size_t i = 0; i < ARRAY_LENGTH(periods); i++) {
        for (size_t j = 0; j < ARRAY_LENGTH(periods[i].names); j++) {
            if (text_is_folded(text, periods[i].names[j])) {
                *ms = periods[i].ms;
                return true;
            }
        }
    }
    return clock_parse_duration(text, ms) && *ms > 0 && *ms <= MS_PER_DAY;
}

static bool read_rate_limit(const struct value *value, struct rate_limit *limit)
{
    if (value->kind != VALUE_NUMBER && value->kind != VALUE_STRING)
        return false;
    struct text calls = value->text;
    const char *slash = memchr(calls.data, '/', calls.length);
    limit->per_ms = MS_PER_SECOND;
    if (slash != NULL) {
        calls.length = (size_t)(slash - calls.data);
        if (!read_period(text_trim(text_after(value->text, calls.length + 1)), &limit->per_ms))
            return false;
    }
    return number_to_int64(text_trim(calls), &limit->calls) && limit->calls > 0 &&
           limit->calls <= 1000000000;
}

static bool read_grant(const struct settings_reader *reader, const struct policy *policy,
                       struct agent_policy *agent, const struct member *entry, const char *path,
                       struct error *error)
{
    struct grant *grant = ARENA_PUSH(reader->arena, agent->grants, agent->grant_count);
    if (grant == NULL)
        return error_out_of_memory(error);
    grant->key = entry->key.data;
    grant->narrows_tools = value_get(&entry->value, "tools") != NULL;
    grant->database = document_find_database(reader, policy, grant->key, path, entry->line, error);
    if (grant->database == NULL ||
        !settings_read(reader, grant_settings, &entry->value,
                       arena_printf(reader->arena, "%s.%s", path, grant->key), grant, error))
        return false;
    if (grant->since_version > agent->version)
        agent->version = grant->since_version;
    return true;
}

static bool read_grants(const struct settings_reader *reader, const struct policy *policy,
                        struct agent_policy *agent, const struct value *grants, struct error *error)
{
    const char *path = arena_printf(reader->arena, "agents.%s.databases", agent->name);
    if (path == NULL)
        return error_out_of_memory(error);
    if (!document_expect_mapping(reader, grants, path, error))
        return false;
    if (grants != NULL && grants->count > (size_t)agent->max_databases)
        return settings_fail(reader, grants, error,
                             "%s has %zu databases, and the limit is %d. Raise the agent's "
                             "max_databases.",
                             path, grants->count, (int)agent->max_databases);
    for (size_t i = 0; grants != NULL && i < grants->count; i++) {
        if (!read_grant(reader, policy, agent, &grants->members[i], path, error))
            return false;
    }
    return true;
}

bool document_read_agent(const struct settings_reader *reader, struct policy *policy,
                         const struct member *entry, struct error *error)
{
    if (entry->key.length == 0 || entry->key.length > MAX_NAME_BYTES)
        return settings_fail(reader, AT_LINE(entry->line), error,
                             "An agent's name must have 1 to %d bytes.", MAX_NAME_BYTES);
    struct agent_entry read = { 0 };
    const char *path = arena_printf(reader->arena, "agents.%s", entry->key.data);
    if (!settings_read(reader, agent_settings, &entry->value, path, &read, error))
        return false;

    struct agent_policy *agent = &policy->agents[policy->agent_count++];
    *agent = (struct agent_policy){ entry->key.data, read.version, read.max_databases };
    map_put(reader->arena, &policy->agents_by_name, entry->key, agent);
    if (read.rate_limit != NULL && !read_rate_limit(read.rate_limit, &agent->rate_limit))
        return settings_fail(reader, read.rate_limit, error,
                             "%s.rate_limit must be calls and a period, such as 20/s or 600/min.",
                             path);
    return read_grants(reader, policy, agent, read.databases, error);
}
