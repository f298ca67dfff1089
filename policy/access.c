#include "policy/access.h"

#include "base/buffer.h"

static enum access_level level_of(const struct caller *caller,
                                  const struct database_policy *database)
{
    const enum access_level *own =
        caller->user ? map_get(&database->user_levels, text_of(caller->user)) : NULL;
    return own ? *own : database->default_access;
}

static bool is_held(const struct caller *caller, const struct grant *grant)
{
    return grant->since_version <= caller->agent_version;
}

bool access_is_open(const struct caller *caller, const struct grant *grant)
{
    return is_held(caller, grant) && grant->database->ai_queries &&
           level_of(caller, grant->database) != ACCESS_NONE;
}

static bool hint_open_databases(const struct caller *caller, struct error *error)
{
    struct buffer keys = { 0 };
    for (size_t i = 0; i < caller->agent->grant_count; i++) {
        const struct grant *grant = &caller->agent->grants[i];
        if (access_is_open(caller, grant))
            buffer_printf(&keys, "%s%s", keys.length ? ", " : "", grant->key);
    }
    if (keys.length > 0)
        error_hint(error, "Set database to one of: %s.", buffer_text(&keys).data);
    buffer_free(&keys);
    return false;
}

/* A closed grant counts only when there is no open one, and then explains its own refusal. */
static const struct grant *find_only_grant(const struct caller *caller, struct error *error)
{
    const struct grant *held = NULL, *open = NULL;
    for (size_t i = 0; i < caller->agent->grant_count; i++) {
        const struct grant *grant = &caller->agent->grants[i];
        if (is_held(caller, grant))
            held = grant;
        if (!access_is_open(caller, grant))
            continue;
        if (open != NULL) {
            error_set(error, ERROR_BAD_ARGS,
                      "The argument \"database\" is missing, and this agent has several.");
            hint_open_databases(caller, error);
            return NULL;
        }
        open = grant;
    }
    if (held == NULL)
        error_set(error, ERROR_ACCESS_DENIED, "Agent \"%s\" has no database.", caller->agent->name);
    return open ? open : held;
}

const struct grant *access_find_grant(const struct caller *caller, const char *key,
                                      struct error *error)
{
    if (key == NULL)
        return find_only_grant(caller, error);
    for (size_t i = 0; i < caller->agent->grant_count; i++) {
        const struct grant *grant = &caller->agent->grants[i];
        if (strcmp(grant->key, key) == 0 && is_held(caller, grant))
            return grant;
    }
    /* The same words whether or not the database exists. */
    error_set(error, ERROR_ACCESS_DENIED, "Agent \"%s\" has no database \"%.64s\".",
              caller->agent->name, key);
    hint_open_databases(caller, error);
    return NULL;
}

static bool check_write(const struct caller *caller, const struct grant *grant, struct error *error)
{
    if (!grant->database->writable)
        error_set(error, ERROR_READ_ONLY, "Database \"%s\" is read-only: it is not writable.",
                  grant->key);
    else if (!grant->allow_write)
        error_set(error, ERROR_READ_ONLY,
                  "Agent \"%s\" may only read \"%s\": its grant lacks allow_write.",
                  caller->agent->name, grant->key);
    else if (level_of(caller, grant->database) != ACCESS_READWRITE)
        error_set(error, ERROR_READ_ONLY, "This user may only read \"%s\".", grant->key);
    else
        return true;
    return error_hint(error, "Answer with reads, or ask an administrator for write access.");
}

bool access_check(const struct caller *caller, const struct grant *grant, unsigned needs,
                  struct error *error)
{
    const struct database_policy *database = grant->database;
    if (needs == 0 || !is_held(caller, grant))
        return error_set(error, ERROR_ACCESS_DENIED, "This call is granted to nobody.");
    if (!database->ai_queries) {
        error_set(error, ERROR_ACCESS_DENIED, "Database \"%s\" is closed to agents.", grant->key);
        return error_hint(error, "An administrator opens it with ai_queries: true.");
    }
    if (level_of(caller, database) == ACCESS_NONE)
        return error_set(error, ERROR_ACCESS_DENIED, "%s has no access to database \"%s\".",
                         caller->user ? "This user" : "A job without a user", grant->key);
    if ((needs & NEED_ADHOC) && !database->adhoc_sql) {
        error_set(error, ERROR_ACCESS_DENIED,
                  "Database \"%s\" takes no ad-hoc queries: adhoc_sql is off.", grant->key);
        return error_hint(error, "Use its table tools and templates.");
    }
    return !(needs & NEED_WRITE) || check_write(caller, grant, error);
}
