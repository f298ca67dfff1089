#include "policy/document.h"

struct sections {
    int64_t format;
    const struct value *databases;
    const struct value *agents;
    const struct value *templates;
};

static const struct setting section_settings[] = {
    { "databases", SETTING_VALUE, offsetof(struct sections, databases) },
    { "agents", SETTING_VALUE, offsetof(struct sections, agents) },
    { "templates", SETTING_VALUE, offsetof(struct sections, templates) },
    { "format", SETTING_INTEGER, offsetof(struct sections, format), "1", .least = 1,
      .most = POLICY_FORMAT },
    { 0 },
};

bool document_expect_mapping(const struct settings_reader *reader, const struct value *value,
                             const char *what, struct error *error)
{
    return value == NULL || value->kind == VALUE_OBJECT ||
           settings_fail(reader, value, error, "%s must be a mapping (\"name: …\"), not %s.", what,
                         value->kind == VALUE_ARRAY ? "a list" : value_kind_name(value));
}

const struct database_policy *document_find_database(const struct settings_reader *reader,
                                                     const struct policy *policy, const char *key,
                                                     const char *user, uint32_t line,
                                                     struct error *error)
{
    const struct database_policy *database = policy_database(policy, key);
    if (database != NULL)
        return database;
    struct nearest nearest = { .wanted = text_of(key) };
    for (size_t i = 0; i < policy->database_count; i++)
        nearest_offer(&nearest, policy->databases[i].key);
    settings_fail(reader, AT_LINE(line), error, "%s names the unknown database \"%s\".%s%s%s", user,
                  key, nearest.best ? " Did you mean \"" : "", nearest.best ? nearest.best : "",
                  nearest.best ? "\"?" : "");
    return NULL;
}

static size_t count_of(const struct value *section)
{
    return value_is(section, VALUE_OBJECT) ? section->count : 0;
}

static bool read_section(const struct settings_reader *reader, struct policy *policy,
                         const struct value *section, const char *name,
                         bool (*read_entry)(const struct settings_reader *, struct policy *,
                                            const struct member *, struct error *),
                         struct error *error)
{
    if (!document_expect_mapping(reader, section, name, error))
        return false;
    for (size_t i = 0; i < count_of(section); i++) {
        if (!read_entry(reader, policy, &section->members[i], error))
            return false;
    }
    return true;
}

bool document_read(const struct settings_reader *reader, struct policy *policy, struct error *error)
{
    /* Asked first, because a later format's keys would otherwise be reported as typos. */
    const struct value *format = value_get(&policy->document, "format");
    struct sections sections = { 0 };
    if (value_as_int64(format, &sections.format) && sections.format > POLICY_FORMAT)
        return settings_fail(reader, format, error,
                             "This policy has format %s, and this sluice reads up to %d. "
                             "Upgrade sluice.",
                             format->text.data, POLICY_FORMAT);
    if (!settings_read(reader, section_settings, &policy->document, "", &sections, error))
        return false;

    struct arena *arena = policy->arena;
    policy->databases = arena_array(arena, count_of(sections.databases), sizeof *policy->databases);
    policy->agents = arena_array(arena, count_of(sections.agents), sizeof *policy->agents);
    policy->templates = arena_array(arena, count_of(sections.templates), sizeof *policy->templates);
    if (arena_is_exhausted(arena))
        return error_out_of_memory(error);
    return read_section(reader, policy, sections.databases, "databases", document_read_database,
                        error) &&
           read_section(reader, policy, sections.agents, "agents", document_read_agent, error) &&
           read_section(reader, policy, sections.templates, "templates", document_read_template,
                        error) &&
           (!arena_is_exhausted(arena) || error_out_of_memory(error));
}
