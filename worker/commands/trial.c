#include "worker/commands/trial.h"

#include <stdlib.h>

#include "base/encoding.h"
#include "base/file.h"
#include "policy/policy.h"

/* The database's own name, as far as a key can spell it. */
static const char *make_key(struct arena *arena, const char *name)
{
    const char *slash = name ? strrchr(name, '/') : NULL;
    struct text stem = text_of(slash ? slash + 1 : name);
    char *key = arena_copy(arena, utf8_clip(stem, MAX_DATABASE_KEY_LENGTH));
    for (char *at = key; at != NULL && *at != '\0'; at++) {
        *at = (char)(*at == '_' ? '-' : *at == '.' ? '\0' : ascii_lower(*at));
        if (*at == '\0')
            break;
    }
    return key != NULL && policy_is_database_key(key) ? key : "db";
}

static bool place_file(struct config *config, const char *path, struct value *database,
                       struct error *error)
{
    char *whole = realpath(path, NULL);
    if (whole == NULL)
        return error_set(error, ERROR_BAD_CONFIG, "Cannot open %s: %m.", path);
    config->worker.workspace = file_directory_of(config->arena, whole);
    value_put_string(config->arena, database, "file",
                     arena_strdup(config->arena, strrchr(whole, '/') + 1));
    free(whole);
    return true;
}

static struct value nest(struct arena *arena, const char *key, struct value inner)
{
    struct value outer = value_object();
    value_put(arena, &outer, key, inner);
    return outer;
}

static bool configure(struct config *config, const char *variable, const char *agent,
                      struct error *error)
{
    struct arena *arena = config->arena;
    /* Someone may have put the URL itself here, so a name that cannot be one is not repeated. */
    if (strpbrk(variable, ":/@=") != NULL)
        return error_set(error, ERROR_USAGE,
                         "--url-env takes the name of a variable that holds the URL.");
    struct text url = text_trim(text_of(getenv(variable)));
    if (url.length == 0)
        return error_set(error, ERROR_BAD_CONFIG,
                         "The variable %s is not set. Put the database's URL in it.", variable);
    struct endpoint endpoint = { 0 };
    if (!endpoint_read_url(arena, url, &endpoint, error))
        return error_prefix(error, "%s: ", variable);

    struct value database = value_object();
    value_put_string(arena, &database, "engine", engine_names[endpoint.engine]);
    value_put(arena, &database, "ai_queries", value_bool(true));
    value_put(arena, &database, "adhoc_sql", value_bool(true));
    if (endpoint.engine != ENGINE_SQLITE)
        value_put_string(arena, &database, "login", arena_printf(arena, "env:%s", variable));
    else if (!place_file(config, endpoint.database, &database, error))
        return false;

    const char *key = make_key(arena, endpoint.database);
    struct value policy = nest(arena, "databases", nest(arena, key, database));
    value_put(arena, &policy, "agents",
              nest(arena, agent, nest(arena, "databases", nest(arena, key, value_object()))));
    config->policy_text = json_text(arena, &policy).data;
    config->queue.url = "memory://";
    config->worker.listen = "off";
    config->network_rule.allows_private = true;
    return !arena_is_exhausted(arena) || error_out_of_memory(error);
}

struct links *trial_links(const char *variable, const char *agent, struct error *error)
{
    struct config *config = config_create_default(error);
    if (config != NULL && configure(config, variable, agent, error)) {
        log_configure(LOG_LEVEL_WARNING, LOG_FORMAT_AUTO);
        return links_open(config, error);
    }
    config_destroy(config);
    return NULL;
}
