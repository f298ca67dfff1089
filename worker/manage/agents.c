/* Operations on agents and their grants. */
#include "worker/manage/operations.h"

#include "worker/manage/change.h"

static struct value describe_grant(struct arena *arena, const struct grant *grant)
{
    struct value shown = value_object();
    value_put(arena, &shown, "allow_write", value_bool(grant->allow_write));
    value_put(arena, &shown, "since_version", value_number(arena, grant->since_version));
    if (grant->narrows_tools)
        value_put(arena, &shown, "tools", value_names(arena, grant->tools));
    return shown;
}

static struct value describe_agent(struct arena *arena, const struct agent_policy *agent)
{
    struct value grants = value_object();
    for (size_t i = 0; i < agent->grant_count; i++)
        value_put(arena, &grants, agent->grants[i].key, describe_grant(arena, &agent->grants[i]));
    struct value shown = value_object();
    value_put_string(arena, &shown, "name", agent->name);
    value_put(arena, &shown, "version", value_number(arena, agent->version));
    value_put(arena, &shown, "max_databases", value_number(arena, agent->max_databases));
    if (agent->rate_limit.calls > 0) {
        struct value limit = value_object();
        value_put(arena, &limit, "calls", value_number(arena, agent->rate_limit.calls));
        value_put(arena, &limit, "per_ms", value_number(arena, agent->rate_limit.per_ms));
        value_put(arena, &shown, "rate_limit", limit);
    }
    value_put(arena, &shown, "databases", grants);
    return value_copy(arena, &shown);
}

bool agent_list(struct errand *errand, struct error *error)
{
    struct policy *policy = errand_load_policy(errand, error);
    if (policy == NULL)
        return false;
    struct value agents = value_array();
    for (size_t i = 0; i < policy->agent_count; i++)
        value_append(errand->arena, &agents, describe_agent(errand->arena, &policy->agents[i]));
    errand_put(errand, "agents", agents);
    policy_release(policy);
    return true;
}

bool agent_show(struct errand *errand, struct error *error)
{
    struct policy *policy = errand_load_policy(errand, error);
    const struct agent_policy *agent = policy ? errand_agent(errand, policy, error) : NULL;
    if (agent != NULL)
        errand->result = describe_agent(errand->arena, agent);
    policy_release(policy);
    return agent != NULL;
}

static struct value *entry_of(struct errand *errand, struct value *document)
{
    return document_section(errand->arena, document_section(errand->arena, document, "agents"),
                            errand->agent);
}

static void warn_of_idle_grant(struct errand *errand, const struct grant *grant)
{
    if (!grant->database->ai_queries)
        errand_warn(errand, "%s answers no agent until `sluice db set %s ai_queries=true`.",
                    grant->key, grant->key);
    if (grant->allow_write && !grant->database->writable)
        errand_warn(errand, "%s takes no write until `sluice db set %s writable=true`.", grant->key,
                    grant->key);
}

static bool change_agent(struct errand *errand, const struct change *change, struct error *error)
{
    if (errand->agent[0] == '\0')
        return error_set(error, ERROR_USAGE, "The agent's name is empty.");
    struct policy *after = change_policy(errand, change, error);
    if (after == NULL)
        return false;
    const struct agent_policy *agent = policy_agent(after, errand->agent);
    const struct grant *grant = errand->key ? agent_grant(agent, errand->key) : NULL;
    struct value shown = describe_agent(errand->arena, agent);
    document_merge(errand->arena, &shown, &errand->result);
    errand->result = shown;
    if (grant != NULL)
        warn_of_idle_grant(errand, grant);
    policy_release(after);
    return true;
}

static bool edit_settings(struct errand *errand, const struct policy *before,
                          struct value *document, const void *context, struct error *error)
{
    (void)before, (void)context, (void)error;
    document_merge(errand->arena, entry_of(errand, document), &errand->input);
    return true;
}

bool agent_set(struct errand *errand, struct error *error)
{
    static const char *const known[] = { "max_databases", "rate_limit", NULL };
    return errand_check_input(errand, known, error) &&
           change_agent(errand, &(struct change){ "agent set", edit_settings }, error);
}

/* Attaching what is attached changes the grant's settings, and no version. */
static bool edit_attachment(struct errand *errand, const struct policy *before,
                            struct value *document, const void *context, struct error *error)
{
    (void)context;
    struct arena *arena = errand->arena;
    const struct agent_policy *agent = policy_agent(before, errand->agent);
    bool is_new = agent_grant(agent, errand->key) == NULL;
    if (errand_database(errand, before, error) == NULL)
        return false;
    if (is_new && agent != NULL && (int64_t)agent->grant_count >= agent->max_databases) {
        error_set(error, ERROR_LIMIT_EXCEEDED, "%s already has its limit of %lld databases.",
                  agent->name, (long long)agent->max_databases);
        return error_hint(error, "Detach one, or run `sluice agent set %s max_databases=N`.",
                          agent->name);
    }
    struct value version = value_number(arena, (agent ? agent->version : 0) + 1);
    struct value *entry = entry_of(errand, document);
    if (is_new && entry != NULL)
        value_set(arena, entry, "version", version);
    struct value *grant =
        document_section(arena, document_section(arena, entry, "databases"), errand->key);
    if (grant == NULL)
        return error_out_of_memory(error);
    value_set(arena, grant, "allow_write", value_bool(false));
    document_merge(arena, grant, &errand->input);
    if (is_new)
        value_set(arena, grant, "since_version", version);
    return true;
}

bool agent_attach(struct errand *errand, struct error *error)
{
    static const char *const known[] = { "allow_write", "tools", NULL };
    return errand_check_input(errand, known, error) &&
           change_agent(errand, &(struct change){ "agent attach", edit_attachment }, error);
}

static bool edit_detachment(struct errand *errand, const struct policy *before,
                            struct value *document, const void *context, struct error *error)
{
    (void)context;
    const struct agent_policy *agent = errand_agent(errand, before, error);
    if (agent == NULL || errand_database(errand, before, error) == NULL)
        return false;
    if (agent_grant(agent, errand->key) == NULL) {
        error_set(error, ERROR_NOT_FOUND, "%s is not attached to %s.", errand->key, agent->name);
        return error_hint(error, "`sluice agent list %s` shows its databases.", agent->name);
    }
    struct value *entry = entry_of(errand, document);
    value_remove(value_get(entry, "databases"), errand->key);
    if (agent->version > 0) /* it may have been known only from that grant */
        value_set(errand->arena, entry, "version", value_number(errand->arena, agent->version));
    return true;
}

bool agent_detach(struct errand *errand, struct error *error)
{
    return change_agent(errand, &(struct change){ "agent detach", edit_detachment }, error);
}
